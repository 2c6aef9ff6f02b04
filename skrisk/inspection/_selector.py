"""Select the columns with the largest partial dependence importance."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import ClassifierTags, get_tags
from sklearn.utils.validation import check_is_fitted

from skrisk._cohort import Cohort
from skrisk._data import Table, stored_cells, with_cells
from skrisk._data.sklearn_private import HasMethods, Interval
from skrisk._estimator import FrameSelectorMixin, all_or_nothing, read_features
from skrisk._pipelines import fit_with, predicted_kind
from skrisk._typing import Bools, Floats, Ints, TableLike, VectorLike
from skrisk.exceptions import AliasedTermsWarning
from skrisk.inspection._importance import pdp_importance

_COLUMN_OPTIONS = frozenset(
    {
        "categorical_features",
        "features",
        "groups",
        "interaction_cst",
        "interactions",
        "match",
        "monotonic_cst",
        "penalty_factor",
        "reference",
        "splines",
        "strata",
        "transformers",
    }
)


class PDPSelector(FrameSelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Keep the input columns with the largest :func:`pdp_importance` in a fitted model.

    Parameters
    ----------
    estimator : binary classifier, regressor, model of follow-up, or pipeline
        It is cloned and fitted. A classifier needs ``predict_proba``.
    max_features : int, default=10
        The most columns to keep. A column that the model does not use is never kept.
    step : int or float, optional
        Drop this many columns at a time, or this share of those left, and refit after each
        drop. By default one fit decides.
    horizon : float, optional
        With follow-up, rank by the risk by this time; by default, by the log hazard.

    Attributes
    ----------
    estimator_ : estimator
        The last fit, which decided the selection.
    importances_ : Series
        Each column's importance in the last fit that it took part in, best column first.
    ranking_ : ndarray of shape (n_columns,)
        1 for the columns kept, 2 for those dropped last, and so on.
    support_ : ndarray of bool, shape (n_columns,)
        Whether each column is kept.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = pd.DataFrame({"bmi": [22, 30, 30, 22], "age": [40, 50, 60, 70]})
    >>> PDPSelector(LogisticRegression(), max_features=1).fit(X, [0, 0, 1, 1]).selected_features_
    array(['age'], dtype=object)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit"])],
        "max_features": [Interval(Integral, 1, None, closed="left")],
        "step": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="neither"),
            None,
        ],
        "horizon": [Interval(Real, 0, None, closed="neither"), None],
    }

    def __init__(
        self,
        estimator: Any,
        *,
        max_features: int = 10,
        step: float | None = None,
        horizon: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.max_features = max_features
        self.step = step
        self.horizon = horizon

    @all_or_nothing
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        cluster: VectorLike | None = None,
    ) -> Self:
        """Fit the estimator and rank the columns on the training rows.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            Whatever ``estimator`` takes.
        y : array-like of shape (n_rows,)
            Two classes, or follow-up.
        sample_weight : array-like of shape (n_rows,), optional
            Used in the fit and in the importances.
        cluster : array-like of shape (n_rows,), optional
            Handed to the steps of ``estimator`` that take it.

        Returns
        -------
        self
        """
        self._validate_params()
        table = read_features(self, X, reset=True)
        # Whether weights are counts is for the estimator to judge; importances need only shares.
        design: dict[str, Any] = {
            "sample_weight": sample_weight,
            "weight_kind": "sampling",
            "cluster": cluster,
        }
        cohort = Cohort.read(table, y, outcomes=predicted_kind(y, self.estimator), **design)
        table = cohort.table
        weights = None if sample_weight is None else cohort.weights.values
        kept, scores = np.arange(table.n_columns), np.zeros(table.n_columns)
        ranking = np.ones(table.n_columns, dtype=int)
        while True:
            scores[kept] = self._fit_and_score(cohort, kept, weights)
            best_first = kept[np.argsort(-scores[kept], kind="stable")]
            n_kept = self._next_size(len(kept))
            if is_last := n_kept <= self.max_features:
                n_kept = min(n_kept, int(np.count_nonzero(scores[kept])))
            if n_kept < len(kept):
                ranking[np.setdiff1d(np.arange(table.n_columns), best_first[:n_kept])] += 1
            kept = np.sort(best_first[:n_kept])
            if is_last:
                break
        self.ranking_, self.support_ = ranking, ranking == 1
        order = np.lexsort((-scores, ranking))
        self._importances = {table.names[at]: float(scores[at]) for at in order}
        return self

    @property
    def importances_(self) -> pd.Series:
        # skops cannot store a Series.
        return pd.Series(self._importances, name="importance")

    def _next_size(self, n_columns: int) -> int:
        if self.step is None:
            return int(self.max_features)
        n_dropped = int(self.step if self.step >= 1 else max(1, self.step * n_columns))
        return max(int(self.max_features), n_columns - n_dropped)

    def _fit_and_score(self, cohort: Cohort, kept: Ints, weights: Floats | None) -> Floats:
        """Fit ``estimator_`` on the columns ``kept`` and return their importances."""
        self.estimator_ = clone(self.estimator)
        table, cluster = cohort.table, cohort.sampling.clusters
        X, positions = table.source, kept
        with warnings.catch_warnings():
            if len(kept) < table.n_columns and _refers_to_columns(self.estimator):
                warnings.simplefilter("ignore", AliasedTermsWarning)
                X = _hold_others_constant(self.estimator_, table, kept)
            elif len(kept) < table.n_columns:
                X, positions = table.take_columns(kept), np.arange(len(kept))
            fit_with(self.estimator_, X, cohort.outcome.labels, weights=weights, cluster=cluster)
        result = pdp_importance(
            self.estimator_, X, features=positions, horizon=self.horizon, sample_weight=weights
        )
        names = Table(X).names
        return np.asarray(result.importances[[names[at] for at in positions]])

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "support_")
        return np.asarray(self.support_)

    def _refuses_missing(self) -> bool:
        # A pipeline's tags do not say whether it imputes.
        options = {key.rpartition("__")[2] for key in self.estimator.get_params()}
        return "steps" not in options and super()._refuses_missing()

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.target_tags.required = True
        if inner.estimator_type != "regressor":
            tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.string = inner.input_tags.string
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _refers_to_columns(estimator: Any) -> bool:
    """Whether an option names columns, so that removing one would break or shift it."""
    for key, value in estimator.get_params().items():
        option = key.rpartition("__")[2]
        if option == "transformers" and all(callable(columns) for *_, columns in value):
            continue
        is_keyword = isinstance(value, str) and value in ("from_dtype", "all", "auto", "pairwise")
        if option in _COLUMN_OPTIONS and value is not None and not is_keyword:
            return True
    return False


def _hold_others_constant(estimator: Any, table: Table, kept: Ints) -> TableLike:
    """Silence the dropped columns in place of removing them, and forget their reference levels."""
    for key, value in estimator.get_params().items():
        if key.rpartition("__")[2] == "reference" and isinstance(value, Mapping):
            dropped = {*range(table.n_columns)} - {*kept}
            gone = dropped | {table.names[at] for at in dropped}
            estimator.set_params(**{key: {k: v for k, v in value.items() if k not in gone}})
    rows = np.arange(table.n_rows)
    for position in np.setdiff1d(np.arange(table.n_columns), kept).tolist():
        donor = np.argmax(stored_cells(table, position).codes >= 0)
        table = Table(with_cells(table, rows, position, np.full_like(rows, donor)))
    return table.source
