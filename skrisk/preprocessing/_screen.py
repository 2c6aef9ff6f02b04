"""Drop mostly missing and near-duplicate columns."""

from collections.abc import Iterable, Mapping
from itertools import compress
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skrisk._checks import code_questions, fill_skipped, find_skipped, warn_of, warn_of_patterns
from skrisk._cohort import Cohort
from skrisk._data import Column, MissingCodes, Table, require_square_fits
from skrisk._data.sklearn_private import Interval
from skrisk._estimator import (
    CohortStep,
    FitReport,
    FrameSelectorMixin,
    all_or_nothing,
    read_features,
)
from skrisk._options import ReadingOptions, documented, only
from skrisk._solvers.warm_start import WarmStarts
from skrisk._typing import Bools, ColumnKey, Floats, TableLike, VectorLike
from skrisk.exceptions import MissingCodeWarning
from skrisk.preprocessing._similarity import Similarities, share_only_a_code

_PAIRS_AT_ONCE = 1 << 20


@documented(ReadingOptions)
class FeatureScreen(FrameSelectorMixin, CohortStep, BaseEstimator):
    """Drop columns that are mostly missing or nearly repeat another, and say why.

    The outcome is never looked at. Among near-duplicates the most complete column stays, and
    among equally complete ones the first.

    Parameters
    ----------
    max_missing : float, default=0.75
        Drop a column if more than this share of it is missing.
    max_correlation : float, default=0.95
        Drop a column whose correlation with a kept one is above this: the absolute Pearson
        correlation for continuous and binary variables, Cramér's V for other factors, on the rows
        where both are present. 1 keeps every duplicate.
    missing_codes : dict, optional
        By column, the values that stand for a missing one; an empty list says that none does.
        They count as missing here, and are passed on as they are.
    blanks : dict, optional
        For a column that is blank wherever another has some levels, "not applicable" or
        "unmeasured". Blanks that do not apply are not counted as missing.

    Attributes
    ----------
    dropped_ : DataFrame
        One row per dropped column: the ``reason`` (``"missing"`` or ``"duplicate"``), its share
        ``missing``, the kept column that it is a ``duplicate_of``, and their ``correlation``.
    support_ : ndarray of bool, shape (n_columns,)
        Whether each column is kept.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"kg": [60, 70, 80, 95], "lb": [132, 154, 176, 209], "psa": None})
    >>> FeatureScreen().fit(X).dropped_[["reason", "missing", "correlation"]]
            reason  missing  correlation
    lb   duplicate      0.0          1.0
    psa    missing      1.0          NaN
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_missing": [Interval(Real, 0, 1, closed="both")],
        "max_correlation": [Interval(Real, 0, 1, closed="both")],
        "categorical_features": ["array-like", str, None],
        "missing_codes": [dict, None],
        "blanks": [dict, None],
        "detection_limits": ["array-like", str, None],
    }

    def __init__(
        self,
        *,
        max_missing: float = 0.75,
        max_correlation: float = 0.95,
        categorical_features: Iterable[ColumnKey] | None = None,
        missing_codes: MissingCodes | None = None,
        blanks: Mapping[Any, str] | None = None,
        detection_limits: Iterable[ColumnKey] | None = None,
    ) -> None:
        self.max_missing = max_missing
        self.max_correlation = max_correlation
        self.categorical_features = categorical_features
        self.missing_codes = missing_codes
        self.blanks = blanks
        self.detection_limits = detection_limits

    @all_or_nothing
    def fit(self, X: TableLike, y: VectorLike | None = None) -> Self:
        """Find the columns of ``X`` to drop. ``y`` is not used."""
        self._validate_params()
        self._screen(read_features(self, X, reset=True))
        return self

    def _fit_cohort(
        self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool = False
    ) -> FitReport:
        self._validate_params()
        table = read_features(self, cohort.table, reset=True)
        # The screen takes no weights, so a row that stands for several is repeated.
        rows = np.repeat(np.arange(cohort.n_rows), cohort.weights.people.astype(int))
        self._screen(table if len(rows) == cohort.n_rows else cohort.take(rows).table)
        return FitReport()

    def _screen(self, table: Table) -> None:
        table = table.declaring(reference=None, **only(ReadingOptions, vars(self)))
        if self.max_correlation < 1:
            remedy = "Screen blocks of columns, or set max_correlation=1."
            require_square_fits(table.n_columns, "FeatureScreen", remedy)
        warn_of(code_questions(table), "The values are used as they stand.", MissingCodeWarning)
        columns = [table.column(at) for at in range(table.n_columns)]
        filled = fill_skipped(columns, find_skipped(columns))
        missing = np.array([column.missing.mean() for column in filled])
        if not table.checked:
            dropped = list(compress(columns, missing > self.max_missing))
            warn_of_patterns(dropped, columns, "Without that, it is dropped as mostly missing.")
        duplicates = self._find_duplicates(columns, missing) if self.max_correlation < 1 else {}
        self.support_ = missing <= self.max_missing
        self.support_[list(duplicates)] = False
        self._dropped = [
            (table.names[at], "duplicate", float(missing[at]), *duplicates[at])
            if at in duplicates
            else (table.names[at], "missing", float(missing[at]), np.nan, np.nan)
            for at in np.flatnonzero(~self.support_).tolist()
        ]

    @property
    def dropped_(self) -> pd.DataFrame:
        columns = ["reason", "missing", "duplicate_of", "correlation"]
        names, rows = [row[0] for row in self._dropped], [row[1:] for row in self._dropped]
        return pd.DataFrame(rows, names, columns)

    def _find_duplicates(
        self, columns: list[Column], missing: Floats
    ) -> dict[int, tuple[str, float]]:
        """For each duplicate's position, the kept column most like it and their correlation."""
        order = [at for at in np.argsort(missing, kind="stable") if missing[at] <= self.max_missing]
        similarities = Similarities([columns[at] for at in order], self.max_correlation)
        is_kept, duplicates = np.zeros(len(order), dtype=bool), {}
        step = max(1, _PAIRS_AT_ONCE // max(1, len(order)))
        for start in range(0, len(order), step):
            block = np.arange(start, min(start + step, len(order)))
            others = np.append(np.flatnonzero(is_kept), block) if start else block
            for rank, row in zip(block, similarities.between(block, others), strict=True):
                with_kept = row * is_kept[others]
                nearest = int(with_kept.argmax())
                pair = columns[order[rank]], columns[order[others[nearest]]]
                is_kept[rank] = with_kept[nearest] <= self.max_correlation or share_only_a_code(
                    *pair, self.max_correlation
                )
                if not is_kept[rank]:
                    duplicates[int(order[rank])] = pair[1].name, float(with_kept[nearest])
        return duplicates

    def _declared(self, table: Table) -> Table:
        codes = table.by_position(self.missing_codes, "missing_codes")
        real: dict[int, list[object]] = {at: [] for at, x in codes.items() if not np.size(x)}
        return table.declaring(None, None, real, blanks=self.blanks)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "support_")
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
