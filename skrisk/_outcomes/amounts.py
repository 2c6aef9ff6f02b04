"""The outcomes that are numbers: a continuous measurement, and a count of events."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div
from sklearn.utils import column_or_1d

from skrisk._checks import time_questions
from skrisk._data import read_numbers
from skrisk._data.columns import Column, Factor, Numeric
from skrisk._data.lazy_rows import derived
from skrisk._data.readers import is_dask, require_aligned
from skrisk._data.scales import require_usable_scale
from skrisk._outcomes.base import (
    MEAN_PERFORMANCE,
    EffectMeasure,
    Outcome,
    RoleReader,
    RowLoss,
    Wording,
    refuse_unknown,
    require_one_per_row,
)
from skrisk._outcomes.binary import event_indicator, is_follow_up
from skrisk._sampling import Weights
from skrisk._solvers.families import Family, GaussianFamily, PoissonFamily
from skrisk._solvers.rows.partitions import refuse_gathering
from skrisk._typing import Bools, Floats, Ints, VectorLike
from skrisk.exceptions import InputError

# A forest can predict no events at all, which is judged as this share of the overall rate.
_LEAST_RATE = 1e-9
MEAN_DIFFERENCE = EffectMeasure(
    "mean_difference",
    "mean",
    "linear regression",
    GaussianFamily,
    mean=np.positive,
    is_ratio=False,
    needs_sandwich=True,
)
RATE_RATIO = EffectMeasure(
    "rate_ratio", "log rate", "Poisson regression", PoissonFamily, np.exp, needs_sandwich=True
)


@dataclass(frozen=True, eq=False)
class Continuous(Outcome):
    """A measurement, such as a blood pressure or a change in weight."""

    measures = (MEAN_DIFFERENCE,)
    words = Wording(
        "a continuous outcome",
        "Linear",
        remedy="Pass a regressor or, to a table, measure='mean_difference'.",
        groups=("Up to the median", "Above the median"),
    )

    y: Floats

    @classmethod
    def from_y(cls, y: VectorLike, weights: Floats, event: object, *, directed: bool) -> Self:
        _refuse_event(event, "y")
        return cls(_read_y(y, len(weights)))

    @classmethod
    def from_columns(cls, columns: RoleReader, event: object, censored: object) -> Self:
        column = columns.read("outcome", "auto")
        _refuse_event(event, column.name)
        if not isinstance(column, Numeric):
            raise InputError(
                f"A mean difference needs a continuous outcome, but {column.name!r} holds "
                "categories. Convert it to numbers or, for yes or no, use measure='risk_ratio'."
            )
        require_usable_scale(column)
        if len(known := column.values[~column.missing]) and not np.ptp(known):
            raise InputError(
                f"The outcome {column.name!r} has one value, so there is nothing to compare. Check "
                "the filter."
            )
        return cls(np.nan_to_num(column.values.astype(float)), name=column.name)


@dataclass(frozen=True, eq=False)
class Count(Outcome):
    """How many events each row had in its ``person_time``, which by default is the same for all."""

    measures = (RATE_RATIO,)
    options = ("person_time", "firth")
    per_row = ("y", "person_time")
    words = Wording(
        "a count",
        "Poisson",
        remedy="Pass a Poisson model or, to a table, measure='rate_ratio'.",
        had_event="had an event",
        groups=("Up to the median rate", "Above the median rate"),
        unknown="outcome or person-time",
        imputed_from="the count and the person-time",
    )

    y: Floats
    person_time: Floats | None = None

    @classmethod
    def from_y(cls, y: VectorLike, weights: Floats, event: object, *, directed: bool) -> Self:
        _refuse_event(event, "y")
        counts, time = (y["count"], y["person_time"]) if has_person_time(y) else (y, None)
        outcome = cls(_read_y(counts, len(weights)), time if time is None else np.array(time))
        _refuse_negative(outcome.y, str(getattr(y, "name", None) or "y"))
        if outcome.lacking(weights):
            raise InputError(
                f"y has no events in {len(weights):,} sample(s) of positive weight. Check the "
                "filter."
            )
        return outcome

    @classmethod
    def from_columns(cls, columns: RoleReader, event: object, censored: object) -> Self:
        column = columns.read("outcome", "auto" if event is None else "factor")
        is_factor, name = isinstance(column, Factor), column.name
        y = event_indicator(column, event) if is_factor else cast(Numeric, column).values
        y, is_known = np.nan_to_num(y.astype(float)), ~column.missing
        _refuse_negative(y, name)
        if fractions := int(np.count_nonzero(y % 1)):
            raise InputError(
                f"The count {name!r} is not a whole number in {fractions:,} row(s). Give the "
                "numbers of events, with their person_time=; for a continuous outcome, use "
                "measure='mean_difference'."
            )
        if is_known.any() and (y[is_known].min(), y.max()) == (1, 2):
            raise InputError(
                f"The outcome {name!r} is coded 1 and 2, which are labels rather than counts. Name "
                "the value that marks a case with event=."
            )
        if not columns.has("person_time"):
            return cls(y, name=name)
        time = cast(Numeric, columns.read("person_time", "days"))
        _require_positive(time.values[~time.missing & is_known], time.name)
        columns.questions += time_questions(time, y > 0, (y == 0) & is_known)
        return cls(y, time.values.astype(float), name=name)

    @property
    def exposure(self) -> Floats:
        """The person-time, or 1 for each row."""
        return np.ones(len(self.y)) if self.person_time is None else self.person_time

    @property
    def labels(self) -> NDArray[Any]:
        return self.y if self.person_time is None else _paired(self.y, self.person_time)

    def for_scorers(self, weights: Floats) -> tuple[NDArray[Any], Floats]:
        return self.y / self.exposure, weights * self.exposure

    def columns(self) -> dict[str, NDArray[Any]]:
        time = {} if self.person_time is None else {"person_time": self.person_time}
        return {"outcome": self.y, **time}

    @property
    def events(self) -> Floats:
        return self.y

    def totals(self) -> dict[str, Floats]:
        time = {} if self.person_time is None else {"person_time": self.person_time}
        return {"cases": self.y, **time}

    def family(self, weights: Floats, strata: Ints | None = None, **ties: Any) -> Family:
        offset = None if self.person_time is None else np.log(self.person_time)
        return PoissonFamily(self.y, weights, offset=offset)

    def variance_function(self, mean: float) -> float:
        return mean

    def row_loss(self, family: Family, eta: Floats) -> RowLoss:
        y, exposure = self.y, self.exposure
        return lambda rows, new: exposure[rows] * np.exp(new) - y[rows] * new

    def needed_rows(self) -> dict[str, Bools]:
        return {"events": self.y > 0}

    @property
    def is_high(self) -> Bools:
        rates = self.y / self.exposure
        return np.asarray(rates > np.median(rates))

    def performance(self, horizon: float | None = None) -> tuple[str, ...]:
        return "d2", *MEAN_PERFORMANCE

    def expected(self, predicted: Floats) -> Floats:
        least = _LEAST_RATE * float(self.y.sum() / self.exposure.sum())
        return np.asarray(self.exposure * predicted.clip(min=least))

    def link(self, predicted: Floats) -> Floats:
        return np.log(self.expected(predicted) / self.exposure)

    def deviances(self, predicted: Floats) -> Floats:
        return np.asarray(2 * kl_div(self.y, self.expected(predicted)))

    def imputation_predictors(
        self, weights: Weights, strata: Factor | None
    ) -> tuple[list[Floats], list[Floats], list[Column]]:
        """As for a constant hazard, whose cumulative hazard is the person-time."""
        if self.person_time is None:
            return super().imputation_predictors(weights, strata)
        expected = self.family(weights.counts).at_null().curvature / weights.counts
        return [self.y, expected], [self.y - expected, expected], []


def has_person_time(y: object) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names == ("count", "person_time")


def with_person_time(y: VectorLike, person_time: VectorLike | None) -> VectorLike:
    """Counts and their person-time as one ``y``, which folds and pipelines keep together."""
    if person_time is None:
        return y
    require_aligned(y=y, person_time=person_time)
    return derived(_read_pair, y, person_time)


def read_person_time(person_time: VectorLike, n_rows: int) -> Floats:
    """One for each row, or one number for all."""
    name = str(getattr(person_time, "name", None) or "person_time")
    values = person_time if np.ndim(person_time) else np.full(n_rows, person_time)
    if len(time := read_numbers(values, name, "days")) != n_rows:
        raise InputError(
            f"person_time has {len(time):,} values for {n_rows:,} rows. Give one per row."
        )
    _require_positive(time, name)
    return time


def _read_pair(y: VectorLike, person_time: VectorLike) -> NDArray[np.void]:
    counts = _read_y(y, len(y))
    _refuse_negative(counts, str(getattr(y, "name", None) or "y"))
    return _paired(counts, read_person_time(person_time, len(counts)))


def _paired(counts: Floats, person_time: Floats) -> NDArray[np.void]:
    array = np.empty(len(counts), [("count", float), ("person_time", float)])
    array["count"], array["person_time"] = counts, person_time
    return array


def _read_y(y: VectorLike, n_rows: int) -> Floats:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if is_follow_up(y):
        raise InputError(
            "y is a follow-up outcome, and this needs one number for each row. Use the Cox twin of "
            "the model."
        )
    if is_dask(y):
        refuse_gathering()
    name = str(getattr(y, "name", None) or "y")
    is_column = np.asarray(y).shape[1:] == (1,)
    values = read_numbers(column_or_1d(y, warn=True) if is_column else y, name)
    require_one_per_row(values, n_rows)
    refuse_unknown(name, np.isnan(values))
    require_usable_scale(Numeric(name, values))
    return values


def _refuse_event(event: object, name: str) -> None:
    if event is not None:
        raise InputError(
            f"event= names the value that marks a case, but {name!r} is analysed as a number. "
            "Leave event out."
        )


def _refuse_negative(counts: Floats, name: str) -> None:
    if negative := int(np.count_nonzero(counts < 0)):
        raise InputError(
            f"The count {name!r} is negative in {negative:,} row(s). Correct those rows, drop them "
            "or, in a table, declare a code in missing_codes=. For a continuous outcome, use "
            "Linear or measure='mean_difference'."
        )


def _require_positive(person_time: Floats, name: str) -> None:
    if unusable := int(np.count_nonzero(~(person_time > 0))):
        raise InputError(
            f"The person-time {name!r} is zero, negative or missing in {unusable:,} row(s), which "
            "then have no rate. Correct those rows or drop them."
        )
