"""Impute missing values for prediction, without losing a frame's names and factors."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skrisk._checks import code_questions, find_skipped, warn_of, warn_of_patterns
from skrisk._cohort import Cohort
from skrisk._data import (
    Column,
    Factor,
    MissingCodes,
    Numeric,
    Table,
    as_configured,
    require_usable_scale,
    shaped_like,
)
from skrisk._data.columns import indicator_name
from skrisk._data.ranges import extremes, rough_ranges, rough_share, warn_if_blank, warn_of_outside
from skrisk._data.sklearn_private import StrOptions
from skrisk._estimator import CohortStep, FitReport, all_or_nothing, read_features
from skrisk._options import MODEL_PARAMETERS, ReadingOptions, documented, only
from skrisk._sampling import Weights, read_weights
from skrisk._solvers.threads import serial_blas
from skrisk._solvers.warm_start import WarmStarts
from skrisk._text import listing
from skrisk._typing import ColumnKey, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError, MissingCodeWarning
from skrisk.preprocessing._fill import Fill, learn_regressions


@documented(ReadingOptions, MODEL_PARAMETERS)
class FrameImputer(OneToOneFeatureMixin, TransformerMixin, CohortStep, BaseEstimator):
    """Impute each missing value by its expectation or likeliest level, given the other columns.

    The outcome is never looked at, so new rows are imputed as the training rows were. That suits
    prediction; for ratios and their intervals, use :func:`skrisk.epi.impute`.

    A frame comes back as the same kind of frame, with its names and index. Continuous variables
    become floats, and factors categoricals with the same reference level. ``transform`` warns of
    values far outside those of the training rows, and of a column that is wholly blank.

    Parameters
    ----------
    strategy : {"regression", "simple"}, default="regression"
        "regression" predicts each column from the few others that tell most about it, by linear
        or multinomial regression. "simple" takes the median, or the commonest level.
    add_indicator : bool, default=False
        For each column with missing values in training, add ``missingindicator_<name>``, which is
        1 where the value was missing.

    Attributes
    ----------
    statistics_ : Series
        By column, the value that is imputed where no other column tells more. NaN marks a column
        without any training value, which ``transform`` sets to 0 throughout.
    predictors_ : dict
        By column, the other columns from which it is imputed.
    levels_ : dict
        The training levels of each factor, by column name.
    indicators_ : dict
        By column, the name of its indicator, if it has one.
    notes_ : list of str
        Which blanks were declared not to apply.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"kg": [50, 60, 70, 80, 90, None], "lb": [110, 132, 154, 176, 198, 220]})
    >>> FrameImputer().fit_transform(X)["kg"].round(1).tolist()
    [50.0, 60.0, 70.0, 80.0, 90.0, 100.0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "strategy": [StrOptions({"regression", "simple"})],
        "add_indicator": ["boolean"],
        "categorical_features": ["array-like", str, None],
        "missing_codes": [dict, None],
        "blanks": [dict, None],
        "detection_limits": ["array-like", str, None],
        "weight_kind": [StrOptions({"sampling", "counts"}), None],
    }

    def __init__(
        self,
        *,
        strategy: str = "regression",
        add_indicator: bool = False,
        categorical_features: Iterable[ColumnKey] | None = None,
        missing_codes: MissingCodes | None = None,
        blanks: Mapping[Any, str] | None = None,
        detection_limits: Iterable[ColumnKey] | None = None,
        weight_kind: str | None = None,
    ) -> None:
        self.strategy = strategy
        self.add_indicator = add_indicator
        self.categorical_features = categorical_features
        self.missing_codes = missing_codes
        self.blanks = blanks
        self.detection_limits = detection_limits
        self.weight_kind = weight_kind

    @all_or_nothing
    def fit(
        self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None
    ) -> Self:
        """Learn to impute each column of ``X``, also the complete ones. ``y`` is not used."""
        self._validate_params()
        table = read_features(self, X, reset=True)
        self._learn(table, read_weights(sample_weight, table.n_rows, self.weight_kind))
        return self

    def _fit_cohort(
        self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool = False
    ) -> FitReport:
        self._validate_params()
        self._learn(read_features(self, cohort.table, reset=True), cohort.weights)
        return FitReport()

    def _learn(self, table: Table, weights: Weights) -> None:
        table = table.declaring(reference=None, **only(ReadingOptions, vars(self)))
        warn_of(code_questions(table), "The values are used as they stand.", MissingCodeWarning)
        columns = [table.column(at) for at in range(table.n_columns)]
        if table.checked:
            # A part of a table has the levels of all of it.
            columns = [x.used() if isinstance(x, Factor) else x for x in columns]
        else:
            warn_of_patterns(columns, columns, "Without that, its blanks are imputed.")
        if not (has_weight := weights.values > 0).all():
            columns, weights = [x.take(has_weight) for x in columns], weights.take(has_weight)
        if self.strategy == "simple":
            self.fills_ = {x.name: _simple_fill(x, weights.values) for x in columns}
        else:
            with serial_blas():
                self.fills_ = _regression_fills(columns, weights)
        for skipped in find_skipped(columns, weights.values):
            self.fills_[skipped.column] = replace(self.fills_[skipped.column], skipped=skipped)
        self._assays = set(table.detection_limits)
        incomplete = (x.name for x in columns if self.add_indicator and x.missing.any())
        self.indicators_ = {name: indicator_name(name) for name in incomplete}
        if taken := set(self.indicators_.values()).intersection(table.names):
            raise InputError(f"X has a column {listing(taken)} already. Rename it, or drop it.")
        self.fills_ = _with_ranges(self.fills_, columns, weights.shares)
        self._codes = {table.names[at]: sorted(x) for at, x in table.missing_codes.items()}

    def transform(self, X: TableLike) -> TableLike:
        """Return a new table of the same kind, with the missing values imputed.

        ``X`` has the columns seen in ``fit``, in the same order. Any indicators come last.
        """
        check_is_fitted(self)
        table = self._as_declared(read_features(self, X, reset=False))
        output = shaped_like(table, self._imputed(table))
        if table.is_pandas and table.has_names and not hasattr(self, "feature_names_in_"):
            # As in scikit-learn, the output has the names of the training columns.
            output.columns = self.get_feature_names_out()
        return table.carry(as_configured(self, output), range(table.n_columns))

    def _transform_cohort(self, cohort: Cohort) -> Cohort:
        return cohort.with_columns(self._imputed(self._as_declared(cohort.table)))

    def _as_declared(self, table: Table) -> Table:
        codes = {at: self._codes[x] for at, x in enumerate(self.fills_) if x in self._codes}
        assays = [at for at, name in enumerate(self.fills_) if name in self._assays]
        if not (codes or assays):
            return table
        return table.declaring(None, None, codes, detection_limits=assays)

    def _imputed(self, table: Table) -> Iterator[Column]:
        fills = list(self.fills_.values())
        columns = {fill.name: _read(table, at, fill) for at, fill in enumerate(fills)}
        if not table.checked:
            _warn_of_changes(fills, columns)
        indicators = [
            Numeric(indicator, columns[name].missing.astype(np.float32))
            for name, indicator in self.indicators_.items()
        ]
        imputed = deque(
            replace(fill.apply(columns), name=name)
            for fill, name in zip(fills, table.names, strict=True)
        )
        # Each column is let go as it is copied out, so that a large table is not held twice.
        columns.clear()
        return chain((imputed.popleft() for _ in fills), indicators)

    def get_feature_names_out(self, input_features: VectorLike | None = None) -> NDArray[Any]:
        """Return the names of the input columns, then those of the indicators."""
        names = super().get_feature_names_out(input_features)
        marked = (x for x, own in zip(names, self.fills_, strict=True) if own in self.indicators_)
        return np.array([*names, *map(indicator_name, marked)], dtype=object)

    @property
    def statistics_(self) -> pd.Series:
        fills = self.fills_.values()
        typical = [np.nan if fill.typical is None else fill.typical for fill in fills]
        return pd.Series(typical, list(self.fills_), dtype=object)

    @property
    def predictors_(self) -> dict[str, list[str]]:
        return {name: fill.needs for name, fill in self.fills_.items()}

    @property
    def levels_(self) -> dict[str, tuple[str, ...]]:
        return {name: x.levels for name, x in self.fills_.items() if x.levels is not None}

    @property
    def notes_(self) -> list[str]:
        return [fill.skipped.note for fill in self.fills_.values() if fill.skipped]

    def to_data(self, columns: Iterable[str] | None = None) -> list[dict[str, Any]]:
        """The fitted state as plain values: a dict for each of ``columns`` and those they need."""
        check_is_fitted(self)
        wanted = set(self.fills_ if columns is None else columns)
        needed = wanted.union(*(self.fills_[name].needs for name in wanted))
        return [
            (fill if name in wanted else fill.alone()).to_data()
            | {"missing_codes": self._codes.get(name, [])}
            | ({"detection_limits": True} if name in self._assays else {})
            | ({"indicator": True} if name in self.indicators_ else {})
            for name, fill in self.fills_.items()
            if name in needed
        ]

    @classmethod
    def from_data(cls, data: Sequence[Mapping[str, Any]]) -> Self:
        """A fitted imputer for just the columns that ``to_data`` wrote."""
        codes = {x["column"]: list(x["missing_codes"]) for x in data if x["missing_codes"]}
        assays = [x["column"] for x in data if x.get("detection_limits")]
        imputer = cls(missing_codes=codes or None, detection_limits=assays or None)
        imputer._assays = set(assays)
        marked = [x["column"] for x in data if x.get("indicator")]
        imputer.indicators_ = {name: indicator_name(name) for name in marked}
        imputer.fills_, imputer._codes = {x["column"]: Fill.from_data(x) for x in data}, codes
        imputer.n_features_in_ = len(data)
        imputer.feature_names_in_ = np.array(list(imputer.fills_), dtype=object)
        return imputer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _read(table: Table, position: int, fill: Fill) -> Column:
    if fill.typical is None:
        return Numeric(fill.name, np.zeros(table.n_rows))
    column = table.read(position, "numeric" if fill.levels is None else "factor")
    return fill.conformed(column)


def _extremes(columns: Iterable[Column]) -> Floats:
    ends = [extremes(x.values) if isinstance(x, Numeric) else np.full(2, np.nan) for x in columns]
    return np.reshape(ends, (-1, 2))


def _with_ranges(
    fills: Mapping[str, Fill], columns: Sequence[Column], shares: Floats
) -> dict[str, Fill]:
    """Add what new rows are compared with."""
    ranges = rough_ranges(_extremes(columns)).tolist()
    return {
        column.name: replace(
            fills[column.name],
            range=None if np.isnan(low) else (low, high),
            missing_share=rough_share(shares[column.missing].sum()),
        )
        for column, (low, high) in zip(columns, ranges, strict=True)
    }


def _warn_of_changes(fills: Sequence[Fill], columns: Mapping[str, Column]) -> None:
    ranges = np.reshape([fill.range or [np.nan] * 2 for fill in fills], (-1, 2))
    warn_of_outside(list(columns), _extremes(columns.values()), ranges)
    for fill in fills:
        column, skipped = columns[fill.name], fill.skipped
        # Under a skip pattern, a column is rightly blank for those who were not asked.
        if not skipped or skipped.filled(column, columns[skipped.gate]).missing.any():
            # Model files of format 1 do not say how often a column was missing.
            warn_if_blank(column, fill.missing_share or 0.5, "every value is imputed")


def _simple_fill(column: Column, weights: Floats) -> Fill:
    if (missing := column.missing).all():
        return Fill(column.name, None, None)
    if isinstance(column, Factor):
        return Fill(column.name, column.levels, column.levels[column.counts(weights).argmax()])
    values, weights = column.values[~missing].astype(float), weights[~missing]
    if (weights == weights[0]).all():
        return Fill(column.name, None, float(np.median(values)))
    lower, upper = (
        np.quantile(sign * values, 0.5, weights=weights, method="inverted_cdf") for sign in (1, -1)
    )
    return Fill(column.name, None, float(lower / 2 - upper / 2))


def _regression_fills(columns: Sequence[Column], weights: Weights) -> dict[str, Fill]:
    for column in columns:
        require_usable_scale(column)
    regressions, fills = learn_regressions(columns, weights.counts), {}
    for column in columns:
        name, known = column.name, ~column.missing
        if isinstance(column, Factor) or not known.any():
            fill = _simple_fill(column, weights.values)
        else:
            values, shares = column.values[known], weights.shares[known]
            # Only these bounds are kept: the least and greatest values are participants' own.
            is_positive, is_share = values.min() >= 0, values.max() <= 1
            limits = 0.0 if is_positive else None, 1.0 if is_positive and is_share else None
            fill = Fill(name, None, float(shares @ values / shares.sum()), limits)
        fills[name] = replace(fill, regression=regressions.get(name))
    return fills
