"""An outcome that is followed over time, and may be censored."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._checks import time_questions
from skrisk._data import read_numbers
from skrisk._data.columns import Column, Factor, Numeric, label_of, quote_levels
from skrisk._data.lazy_rows import derived
from skrisk._data.readers import read_vector, require_aligned
from skrisk._data.states import plain_state, unknown_levels
from skrisk._data.text import is_number
from skrisk._outcomes.base import (
    EffectMeasure,
    Outcome,
    RoleReader,
    RowLoss,
    Wording,
    refuse_unknown,
    require_one_per_row,
)
from skrisk._outcomes.binary import RISK_PERFORMANCE, event_indicator
from skrisk._sampling import Weights
from skrisk._solvers.families import CoxFamily, Family
from skrisk._text import listing
from skrisk._typing import Bools, Floats, Ints, VectorLike
from skrisk.exceptions import InputError

#: Times closer than this share of their size differ by rounding error alone.
TIME_TOLERANCE = 1e-9
_MOST_CAUSES = 10


def _risk(log_cumulative_hazard: Floats) -> Floats:
    return np.asarray(-np.expm1(-np.exp(np.minimum(log_cumulative_hazard, 30))))


HAZARD_RATIO = EffectMeasure(
    "hazard_ratio",
    "log hazard",
    "Cox regression (Cox 1972), with Efron's method for ties (Efron 1977)",
    CoxFamily,
    _risk,
    checks=("proportional_hazards",),
)


@dataclass(frozen=True, eq=False)
class TimeToEvent(Outcome):
    """When each row's follow-up ended, and why: 0 censored, 1 the event, 2 and up other causes.

    A row is at risk at ``t`` when ``entry < t <= time``; without ``entry``, from the start.
    ``causes`` has the label of cause 1, 2, ...
    """

    measures = (HAZARD_RATIO,)
    options = ("time", "entry", "censored", "strata", "ties", "firth")
    per_row = ("time", "cause", "entry")
    words = Wording(
        "a follow-up outcome",
        "Cox",
        predictor="a model of follow-up",
        remedy="Pass skrisk.follow_up(time, status) as y or, to a table, name the column of time=.",
        groups=("Others", "Cases"),
        unknown="outcome or follow-up",
        imputed_from="the event and the cumulative hazard (White and Royston 2009)",
        informative=("rows at risk", "rows at risk"),
    )

    time: Floats
    cause: Ints
    entry: Floats | None = None
    causes: tuple[str, ...] = ("1",)
    time_name: str = "time"

    @classmethod
    def of(
        cls, time: Column, status: Column, entry: Column | None, event: object, censored: object
    ) -> Self:
        """From columns that have been read. A row without a status counts as censored."""
        assert isinstance(status, Factor)
        if len({len(column.missing) for column in (time, status, entry or time)}) > 1:
            raise InputError("time, status and entry differ in length. Give one of each per row.")
        times, entries = _read_times(time, entry)
        causes = _causes(status, event, censored)
        cause = np.array([*causes, 0])[status.codes]
        labels = [
            status.levels[causes.index(number)] if number in causes else ""
            for number in range(1, max([1, *causes]) + 1)
        ]
        return cls(times, cause, entries, tuple(labels), time.name, name=status.name)

    @classmethod
    def from_columns(cls, columns: RoleReader, event: object, censored: object) -> Self:
        time, status = columns.read("time", "days"), columns.read("outcome", "factor")
        if len(cast(Factor, status).levels) > 2:
            # A code would be taken for a competing cause.
            columns.refuse_codes("outcome")
        entry = columns.read("entry", "days") if columns.has("entry") else None
        outcome = cls.of(time, status, entry, event, censored)
        is_censored = (outcome.cause == 0) & ~status.missing
        columns.questions += time_questions(cast(Numeric, time), outcome.is_case, is_censored)
        return outcome

    @classmethod
    def from_y(cls, y: VectorLike, weights: Floats, event: object, *, directed: bool) -> Self:
        outcome = cls.read(y, len(weights))
        if event is not None:
            raise InputError("y is a follow-up outcome, so name its event in follow_up(event=...).")
        if outcome.lacking(weights):
            raise InputError(
                f"y has no events in {len(weights):,} sample(s) of positive weight. Check event= "
                "in follow_up, and the filter."
            )
        return outcome

    @classmethod
    def read(cls, y: VectorLike, n_rows: int) -> Self:
        """From what ``follow_up`` returns, or scikit-survival's array."""
        names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
        others = set(names[2:]) <= {"entry", "cause"}
        if len(names) < 2 or y.dtype[0].kind != "b" or not others or y.ndim != 1:
            raise InputError(
                "This requires y to be passed as a follow-up outcome, but the target y is "
                f"{'None' if y is None else 'not one'}. Make it with skrisk.follow_up(time, "
                "status); for an outcome of yes or no, use a logistic model."
            )
        require_one_per_row(y, n_rows)
        time = read_vector(y[names[1]], names[1], "days")
        entry = read_vector(y["entry"], "entry", "days") if "entry" in names[2:] else None
        _require_known([time, entry or time])
        cause = y["cause" if "cause" in names[2:] else names[0]].astype(int)
        times, entries = _read_times(time, entry)
        labels = tuple(str(number + 1) for number in range(cause.max(initial=1)))
        return cls(times, cause, entries, labels, time_name=time.name)

    @property
    def is_case(self) -> Bools:
        return np.asarray(self.cause == 1)

    @property
    def y(self) -> Floats:
        return self.is_case.astype(float)

    events, is_high = y, is_case

    @property
    def person_time(self) -> Floats:
        return self.time if self.entry is None else self.time - self.entry

    @property
    def event_label(self) -> str:
        return self.causes[0]

    @property
    def has_competing(self) -> bool:
        return bool(self.cause.max(initial=0) > 1)

    @property
    def labels(self) -> NDArray[Any]:
        """The structured array that estimators take; scikit-survival's in the plain case."""
        fields: dict[str, NDArray[Any]] = {"event": self.is_case, "time": self.time}
        fields |= {} if self.entry is None else {"entry": self.entry}
        fields |= {"cause": self.cause} if len(self.causes) > 1 else {}
        array = np.empty(len(self.time), [(name, x.dtype) for name, x in fields.items()])
        for name, values in fields.items():
            array[name] = values
        return array

    @classmethod
    def sampling_classes(
        cls, y: VectorLike, n_rows: int
    ) -> tuple[NDArray[Any], Ints, list[Column]]:
        outcome = cls.read(y, n_rows)
        others: list[Column] = [Numeric("(time)", outcome.time)]
        if outcome.entry is not None:
            others.append(Numeric("(entry)", outcome.entry))
        if outcome.has_competing:
            others.append(Factor("(cause)", outcome.cause, ("censored", *outcome.causes)))
        return *np.unique(outcome.is_case.astype(int), return_inverse=True), others

    def columns(self) -> dict[str, NDArray[Any]]:
        known = {"outcome": self.is_case.astype(int), "time": self.time, "cause": self.cause}
        return known if self.entry is None else known | {"entry": self.entry}

    def totals(self) -> dict[str, Floats]:
        return {"cases": self.y, "person_time": self.person_time}

    def notes(self) -> list[str]:
        note = f"Other causes compete with {self.event_label!r}: hazards are cause-specific."
        return [note] if self.has_competing else []

    def family(self, weights: Floats, strata: Ints | None = None, **ties: Any) -> Family:
        return self.measure.family(
            self.y, weights, time=self.time, entry=self.entry, strata=strata, **ties
        )

    def competing(self) -> dict[str, Self]:
        return {
            label: replace(self, cause=(self.cause == cause).astype(int), causes=(label,))
            for cause, label in enumerate(self.causes[1 : self.cause.max(initial=1)], 2)
        }

    def variance_function(self, mean: float) -> float:
        return mean * (1 - mean)

    def row_loss(self, family: Family, eta: Floats) -> RowLoss:
        """That of a Poisson count, with the baseline hazard held fixed."""
        y, baseline = self.y, family.at(eta).curvature / family.weights / np.exp(eta)
        return lambda rows, new: baseline[rows] * np.exp(new) - y[rows] * new

    def needed_rows(self) -> dict[str, Bools]:
        return {"cases": self.is_case}

    def imputation_predictors(
        self, weights: Weights, strata: Factor | None
    ) -> tuple[list[Floats], list[Floats], list[Column]]:
        """Each cause, and its Nelson-Aalen cumulative hazard (White and Royston 2009)."""
        codes, causes = None if strata is None else strata.codes, self.competing().values()
        families = [x.family(weights.counts, codes, ties="breslow") for x in (self, *causes)]
        events = [x.y for x in families]
        hazards = [x.at_null().curvature / x.weights for x in families]
        design: list[Column] = [] if strata is None else [strata]
        design += [] if self.entry is None else [Numeric("entry", self.entry)]
        return [*events, *hazards], [events[0] - hazards[0], hazards[0]], design

    def performance(self, horizon: float | None = None) -> tuple[str, ...]:
        return (*(() if horizon is None else RISK_PERFORMANCE), "concordance")

    def require_risks(self, horizon: float | None) -> None:
        if horizon is None:
            raise InputError(
                "y is followed over time, so who counts as a case depends on when. Give the "
                "time by which risks are judged as horizon=, or use metrics.concordance."
            )

    def until(self, horizon: float | None) -> Self:
        if (end := self.read_horizon(horizon)) is None:
            return self
        cause = np.where(self.time <= end, self.cause, 0)
        return replace(self, time=self.time.clip(max=end), cause=cause)

    def _read_horizon(self, horizon: object) -> float:
        time = read_moment(horizon, "horizon")
        if time > self.time.max() * (1 + TIME_TOLERANCE):
            raise InputError(
                f"horizon={time:g} is past the last follow-up in {self.time_name!r}. Choose an "
                "earlier one, in the same unit."
            )
        if not np.any(self.is_case & (self.time <= time * (1 + TIME_TOLERANCE))):
            raise InputError(
                f"There are no events in {self.name!r} by horizon={time:g}. Choose a later one, in "
                f"the unit of {self.time_name!r}."
            )
        return time


def follow_up(
    time: VectorLike,
    status: VectorLike,
    *,
    event: object = None,
    censored: object = None,
    entry: VectorLike | None = None,
) -> NDArray[np.void]:
    """Make the outcome ``y`` of a cohort that is followed over time.

    Parameters
    ----------
    time : array-like of shape (n_rows,)
        When follow-up ended; zero or more. Durations are read as days.
    status : array-like of shape (n_rows,)
        Why it ended. A value that is neither ``event`` nor ``censored`` is a competing cause.
    event : label, optional
        The status of the event. It defaults to 1, True or "yes".
    censored : label or list of labels, optional
        The status of censoring. It defaults to 0, False, "no" or "censored" or, with two values,
        to the one that is not the event.
    entry : array-like of shape (n_rows,), optional
        When each row came under observation, on the scale of ``time``. With a model's
        ``cluster``, a person may have several rows of start and stop.

    Returns
    -------
    structured array of shape (n_rows,)
        The fields ``event`` and ``time``, as in scikit-survival; ``entry`` if given; and with
        competing causes ``cause``: 0 for censoring, 1 for the event, then the others in order.

    Examples
    --------
    >>> from skrisk import follow_up
    >>> follow_up([2.5, 4, 1], ["dead", "alive", "dead"], event="dead").tolist()
    [(True, 2.5), (False, 4.0), (True, 1.0)]
    """
    require_aligned(time=time, status=status, entry=entry)
    return derived(partial(_labels, event=event, censored=censored), time, status, entry)


def _labels(
    time: VectorLike, status: VectorLike, entry: VectorLike | None, event: object, censored: object
) -> NDArray[np.void]:
    def read(values: VectorLike, default: str, kind: str) -> Column:
        name = getattr(values, "name", None)
        return read_vector(values, name if name and isinstance(name, str) else default, kind)

    times, states = read(time, "time", "days"), read(status, "status", "factor")
    entries = None if entry is None else read(entry, "entry", "days")
    _require_known([times, states, entries or times])
    return TimeToEvent.of(times, states, entries, event, censored).labels


def read_moment(value: object, name: str) -> float:
    """One time, as a number or a duration."""
    is_one = np.ndim(value) == 0 and not isinstance(value, bool | str)  # type: ignore[arg-type]
    if not (is_one and (time := read_numbers(pd.Series([value]), name, "days").item()) >= 0):
        raise InputError(
            f"{name} must be one time of zero or more, in the unit of the follow-up, not {value!r}."
        )
    return float(time)


def _require_known(columns: list[Column]) -> None:
    for column in columns:
        refuse_unknown(repr(column.name), column.missing)


def _causes(status: Factor, event: object, censored: object) -> list[int]:
    """Per level of the status, 0 for censoring, 1 for the event, and a number for any other."""
    levels, name = list(status.levels), status.name
    if len(levels) > _MOST_CAUSES + 1:
        raise InputError(
            f"The outcome {name!r} has {len(levels):,} values; the limit is {_MOST_CAUSES} causes "
            "and censoring. Pool the rare causes, and check that time and status are not swapped."
        )
    if censored is None and len(levels) <= 2:
        is_said = [level.casefold() == "censored" for level in levels]
        if event is None and any(is_said):
            return [int(not said) for said in is_said]
        each = Factor(name, np.arange(len(levels)), status.levels)
        return [int(flag) for flag in event_indicator(each, event)]
    ended = _named(levels, censored, 0, name, "censored")
    others = [level for level in levels if level not in ended]
    cases = others if event is None and len(others) < 2 else _named(levels, event, 1, name, "event")
    if set(cases) & set(ended):
        raise InputError(f"event and censored both name {listing(cases)} of {name!r}. Change one.")
    competing = [level for level in others if level not in cases]
    negative = [level for level in competing if is_number(level) and float(level) < 0]
    if unknown := unknown_levels(competing) or negative:
        raise InputError(
            f"The outcome {name!r} has the value {listing(unknown)}, which would count as a "
            "competing cause. Make it missing, name it in censored=, or rename it if it is a cause."
        )
    return [0 if x in ended else 1 if x in cases else 2 + competing.index(x) for x in levels]


def _named(levels: list[str], option: Any, state: int, name: str, argument: str) -> list[str]:
    """The levels that ``event`` (state 1) or ``censored`` (state 0) names, or means by default."""
    usual = [
        level
        for level in levels
        if plain_state(level) == state or (level.casefold(), state) == ("censored", 0)
    ]
    if option is None and not usual:
        raise InputError(
            f"The outcome {name!r} is coded {quote_levels(levels)}. Name the value that marks a "
            "case with event=, and the one for censoring with censored=; any other is a competing "
            "cause."
        )
    if option is None:
        return usual
    found = []
    for label in map(label_of, option if isinstance(option, list | tuple | set) else [option]):
        if label not in levels and plain_state(label) != state:
            raise InputError(
                f"{argument}={option!r} is not a value of the outcome {name!r}. Choose one of "
                f"{quote_levels(levels)}."
            )
        found += [label] if label in levels else usual
    return found


def _read_times(time: Column, entry: Column | None) -> tuple[Floats, Floats | None]:
    columns = [column for column in (time, entry) if isinstance(column, Numeric)]
    for column in columns:
        if negative := int(np.sum(column.values < 0)):
            raise InputError(
                f"The follow-up time {column.name!r} is negative in {negative:,} row(s). Correct "
                "those rows or drop them."
            )
    times = _with_ties(np.array([column.values for column in columns], dtype=float))
    if entry is None:
        return times[0], None
    if early := int(np.sum(times[0] <= times[1])):
        raise InputError(
            f"The exit {time.name!r} is not after the entry {entry.name!r} in {early:,} row(s). "
            "Give both on one scale, and correct or drop those rows; for an exit on the day of "
            "entry, add half a day."
        )
    return times[0], times[1]


def _with_ties(times: Floats) -> Floats:
    """Restore the ties that subtraction breaks: 65.3 - 65.1 is not 70.4 - 70.2 in binary."""
    known = ~np.isnan(times)
    distinct = np.unique(times[known])
    if len(distinct) > 1:
        is_apart = np.diff(distinct) > TIME_TOLERANCE * np.minimum(distinct[1:], np.ptp(distinct))
        if not is_apart.all():
            firsts = distinct[np.append(True, is_apart)]
            times[known] = firsts[np.searchsorted(firsts, times[known], side="right") - 1]
    return times
