"""What any analysis may ask of an outcome. No caller asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from skrisk._checks import Question
from skrisk._data.columns import Column, Factor
from skrisk._sampling import Weights
from skrisk._solvers.families import Family
from skrisk._text import listing
from skrisk._typing import Bools, Floats, Ints, VectorLike
from skrisk.exceptions import InputError

#: From some rows and linear predictors for them, minus their log-likelihoods up to a constant.
RowLoss: TypeAlias = Callable[[Ints, Floats], Floats]
#: How predicted means are judged, besides by the share of the deviance that they explain.
MEAN_PERFORMANCE = ("rmse", "slope", "intercept")
_Kind = TypeVar("_Kind", bound="Outcome")


class RoleReader(Protocol):
    """A table whose columns have been given roles, such as "outcome" and "time"."""

    #: What the columns leave open, to be refused in one message.
    questions: list[Question]

    def has(self, role: str) -> bool: ...

    def read(self, role: str, kind: str) -> Column: ...

    def refuse_codes(self, role: str) -> None: ...


@dataclass(frozen=True)
class EffectMeasure:
    """What the coefficients of one family estimate.

    Attributes
    ----------
    name : str
        That of a table's column, such as "odds_ratio".
    scale : str
        What the linear predictor is, such as "log odds".
    regression : str
        Its model, for the methods of a report.
    mean : function
        The inverse of the link: from linear predictors to risks, rates or means.
    is_ratio : bool
        Whether coefficients are its logarithms. Otherwise it is a difference, and they are itself.
    needs_sandwich : bool
        Whether tables distrust the model's own variance.
    survives_undersampling : bool
        Whether the coefficients hold without weights when rows are sampled by their outcome.
    checks : tuple of str
        The assumptions that a table tests, besides linearity.
    """

    name: str
    scale: str
    regression: str
    family: Callable[..., Family]
    mean: Callable[[Floats], Floats]
    is_ratio: bool = True
    needs_sandwich: bool = False
    survives_undersampling: bool = False
    checks: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def null(self) -> float:
        """Its value where there is no effect."""
        return float(self.is_ratio)

    def from_coef(self, coef: Floats) -> Floats:
        return np.exp(coef) if self.is_ratio else coef


@dataclass(frozen=True)
class Wording:
    """How messages and reports speak of a kind of outcome."""

    kind: str
    #: The last word in the names of its estimators.
    model: str
    #: How to pass one, as the remedy in a refusal.
    remedy: str = ""
    predictor: str = "a regressor"
    case: str = "event"
    had_event: str = "had the event"
    #: The rows that are not ``is_high``, and those that are.
    groups: tuple[str, str] = ("Lower", "Higher")
    #: What a row that was left out lacks.
    unknown: str = "outcome"
    #: For the methods: what stands for it in the imputation of other variables.
    imputed_from: str = "the outcome"
    #: The rows that inform a fit, without strata and with them.
    informative: tuple[str, str] = ("rows", "rows")


def refuse_unknown(name: str, is_missing: Bools) -> None:
    if count := int(np.count_nonzero(is_missing)):
        raise InputError(f"{name} is missing (NaN) in {count:,} row(s). Drop those rows.")


def require_one_per_row(y: Sized, n_rows: int) -> None:
    if len(y) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(y):,}. Give one "
            "outcome per row."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(ABC):
    """One response ``y`` for each row. The defaults suit a continuous one in independent rows."""

    #: The default comes first.
    measures: ClassVar[tuple[EffectMeasure, ...]]
    words: ClassVar[Wording]
    #: The options of tables that only some kinds take, and this one does.
    options: ClassVar[tuple[str, ...]] = ()
    #: The fields with a value for each row.
    per_row: ClassVar[tuple[str, ...]] = ("y",)

    name: str = "y"
    measure_name: str | None = None

    if TYPE_CHECKING:

        @property
        def y(self) -> Floats: ...

    @classmethod
    @abstractmethod
    def from_y(cls, y: VectorLike, weights: Floats, event: object, *, directed: bool) -> Self:
        """From an estimator's ``y``. Unless ``directed``, the second class is the event."""

    @classmethod
    @abstractmethod
    def from_columns(cls, columns: RoleReader, event: object, censored: object) -> Self:
        """From a table's columns. Rows with a missing value are dropped afterwards."""

    @classmethod
    def read_observed(cls, y: VectorLike, event: object) -> tuple[VectorLike, object]:
        """The ``y`` and ``event`` that ``from_y`` takes, from those that a metric was given."""
        return y, event

    @classmethod
    def sampling_classes(
        cls, y: VectorLike, n_rows: int
    ) -> tuple[NDArray[Any], Ints, list[Column]]:
        """For an undersampler: the classes, each row's position in them, and the rest of ``y``."""
        raise InputError(f"y is {cls.words.kind}, which has no classes to undersample.")

    def take(self, rows: Ints | Bools) -> Self:
        fields: dict[str, Any] = {name: getattr(self, name) for name in self.per_row}
        return replace(self, **{name: x[rows] for name, x in fields.items() if x is not None})

    def require(self, kind: type[_Kind], subject: str, otherwise: str = "") -> _Kind:
        """This outcome, for a ``subject`` that has a meaning for one kind only."""
        if not isinstance(self, kind):
            raise InputError(
                f"{subject} needs {kind.words.kind}, but {self.name!r} is {self.words.kind}. "
                f"{kind.words.remedy} {otherwise}".strip()
            )
        return self

    # Its values

    @property
    def labels(self) -> NDArray[Any]:
        """The ``y`` that estimators take."""
        return self.y

    @property
    def plain_labels(self) -> NDArray[Any]:
        """The ``y`` that metrics take without ``event``."""
        return self.labels

    def for_scorers(self, weights: Floats) -> tuple[NDArray[Any], Floats]:
        """The ``y`` and ``sample_weight`` by which scikit-learn's scorers judge ``predict``."""
        return self.labels, weights

    def as_estimators_read(self) -> Self:
        """The outcome that an estimator finds in ``labels``."""
        return replace(self, measure_name=None)

    def columns(self) -> dict[str, NDArray[Any]]:
        """All that is known of each row's outcome, by role."""
        return {"outcome": self.y}

    @property
    def events(self) -> Floats:
        """How many events each row had."""
        return np.zeros(len(self.y))

    def totals(self) -> dict[str, Floats]:
        """By the name of a table's column, what each row adds to it."""
        return {}

    def notes(self) -> list[str]:
        """What a table of its ``measure`` has to say of this outcome."""
        return []

    # Its models

    @property
    def measure(self) -> EffectMeasure:
        return next((x for x in self.measures if x.name == self.measure_name), self.measures[0])

    def with_measure(self, name: str | None) -> Self:
        names = [measure.name for measure in self.measures]
        if name is not None and name not in names:
            raise InputError(
                f"measure={name!r} does not fit {self.name!r}, which is {self.words.kind}. Choose "
                f"from {listing(names)}, or check time= and person_time=, which decide its kind."
            )
        return replace(self, measure_name=name)

    def family(self, weights: Floats, strata: Ints | None = None, **ties: Any) -> Family:
        """The likelihood that gives ``measure``, with any offset; ``ties`` are Cox's options."""
        return self.measure.family(self.y, weights)

    def competing(self) -> dict[str, Self]:
        """By their labels, the same rows with each competing cause as the event."""
        return {}

    def matched_sets(self, strata: Factor | None) -> Factor | None:
        """The strata, if a fit conditions on the number of cases in each."""
        return None

    def variance_function(self, mean: float) -> float:
        """The variance of ``y`` at this mean, up to the dispersion."""
        return 1.0

    def row_loss(self, family: Family, eta: Floats) -> RowLoss:
        """The loss near the predictors ``eta``; by default, its quadratic approximation."""
        at = family.at(eta)
        slope, curvature = at.residuals / family.weights, at.curvature / family.weights
        return lambda rows, new: (
            (step := new - eta[rows]) * (curvature[rows] * step / 2 - slope[rows])
        )

    # How much it can support

    def needed_rows(self) -> dict[str, Bools]:
        """By name, the kinds of row without which there is no estimate."""
        return {"rows": np.ones(len(self.y), dtype=bool)}

    def effective_size(self, weights: Floats | Bools | None = None) -> float:
        """The weight of the scarcest ``needed_rows``, which limits the terms of a model."""
        needed = self.needed_rows().values()
        return min(float(np.sum(x if weights is None else weights * x)) for x in needed)

    def lacking(self, weights: Floats | None = None) -> str:
        """The first of ``needed_rows`` that has no weight, if any."""
        has_weight = True if weights is None else weights > 0
        empty = (name for name, rows in self.needed_rows().items() if not (rows & has_weight).any())
        return next(empty, "")

    @property
    def is_high(self) -> Bools:
        """The two strata within which folds are dealt and donors are sought."""
        return np.asarray(self.y > np.median(self.y))

    def imputation_predictors(
        self, weights: Weights, strata: Factor | None
    ) -> tuple[list[Floats], list[Floats], list[Column]]:
        """The ``outcome``, ``modifiers`` and ``design`` of the imputation's ``Context``."""
        return [self.y], [self.y], []

    # Judging predictions of it

    @property
    def event_column(self) -> int | None:
        """The event's column of ``predict_proba``; None if ``predict`` gives the scores."""
        return None

    def performance(self, horizon: float | None = None) -> tuple[str, ...]:
        """The names of its measures of performance; the first is that of discrimination."""
        return "r2", *MEAN_PERFORMANCE

    def expected(self, predicted: Floats) -> Floats:
        """The mean of ``y``, from a regressor's predictions: one for each row, or for all."""
        return predicted

    def link(self, predicted: Floats) -> Floats:
        """Those predictions as linear predictors."""
        return predicted

    def deviances(self, predicted: Floats) -> Floats:
        """How badly they fit each row."""
        return np.square(self.y - predicted)

    def require_risks(self, horizon: float | None) -> None:
        """Refuse to judge risks of an event, unless it is known who had it."""
        raise InputError(f"y is {self.words.kind}, so it has no cases by which to judge risks.")

    def require_model(self, estimator: object, argument: str = "estimator") -> None:
        """Refuse an estimator that does not predict this kind of outcome."""
        if hasattr(estimator, "predict_proba") or not hasattr(estimator, "predict"):
            raise InputError(
                f"y is {self.words.kind}, so {argument} must be {self.words.predictor}, such as "
                f"{self.words.model}(), or a pipeline that ends in one."
            )

    def until(self, horizon: float | None) -> Self:
        """The outcome as it was known at ``horizon``, if there is one."""
        self.read_horizon(horizon)
        return self

    @overload
    def read_horizon(self, horizon: None) -> None: ...
    @overload
    def read_horizon(self, horizon: float) -> float: ...
    def read_horizon(self, horizon: float | None) -> float | None:
        """Refuse a horizon about which the outcome says nothing."""
        return None if horizon is None else self._read_horizon(horizon)

    def _read_horizon(self, horizon: object) -> float:
        raise InputError(
            f"horizon needs times, but y is {self.words.kind}. Pass "
            "skrisk.follow_up(time, status) as y, or leave horizon out."
        )
