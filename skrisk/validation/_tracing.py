"""Trace what a fitted pipeline uses, and how much, back to the columns that it was given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from skrisk._data import Table
from skrisk._pipelines import Chain, column_origins, members
from skrisk._terms import MainTerm, ModelTerms
from skrisk._text import listing
from skrisk._typing import Bools, Floats, Ints, Matrix, TableLike
from skrisk.exceptions import InputError

_PROBE_ROWS = 5


@dataclass(frozen=True, eq=False)
class Trace(Chain):
    """A chain that knows where its columns come from.

    ``origins`` is sparse, with a row per column that reaches the model and a positive entry for
    each input column that it was made from. ``probe`` holds a few rows of the input.
    """

    origins: Matrix
    probe: TableLike

    @classmethod
    def on(cls, fitted: Any, table: Table, rows: Ints | None = None) -> "Trace":
        """Trace an estimator that was fitted on these ``rows`` of ``table``, or on all."""
        rows = np.arange(table.n_rows) if rows is None else rows
        if not (chain := Chain.of(fitted)).transformers and not members(chain.model):
            # Nothing will look at cells, and a frame of a wide table's takes long to make.
            trace = cls._from_probe(fitted, np.empty((0, table.n_columns)))
            if len(names := getattr(fitted, "feature_names_in_", table.names)) < table.n_columns:
                # A loaded or published model takes only its own columns.
                own = table.positions(names, "The model")
                return replace(trace, origins=sparse.csr_array(trace.origins)[own])
            return trace
        # Neighbouring rows often lack the same column, and an imputer would warn of that.
        probe = table.take_rows(rows[:: max(len(rows) // _PROBE_ROWS, 1)][:_PROBE_ROWS])
        return cls._from_probe(fitted, probe)

    @classmethod
    def _from_probe(cls, fitted: Any, probe: TableLike) -> "Trace":
        chain = Chain.of(fitted)
        model = chain.model
        if hasattr(model, "transform") and not (
            hasattr(model, "get_support") or hasattr(model, "predict")
        ):
            raise InputError(
                f"The estimator ends in {type(model).__name__}, which selects nothing. End it in "
                "a classifier or a feature selector."
            )
        origins = column_origins(chain.transformers, probe)
        return cls(chain.transformers, model, chain.wrappers, origins, probe)

    @property
    def selected(self) -> Bools:
        """Whether each input column reaches the model and is used by it."""
        if inner := members(self.model):
            probe = self.transform(self.probe)
            used = np.any([self._from_probe(member, probe).selected for member in inner], axis=0)
        else:
            used = _used(self.model, self.origins.shape[0])
        return np.asarray(used.astype(float) @ self.origins > 0)

    @property
    def strata(self) -> tuple[int, ...]:
        """The input columns by which a skrisk Cox model is stratified."""
        return tuple(self._inputs_where(lambda term, _: term.is_stratum))

    @property
    def curved(self) -> list[int]:
        """The input columns to which a skrisk step gives a curve."""
        return self._inputs_where(lambda term, coef: term.uses_nonlinearity(coef))

    def _inputs_where(self, is_wanted: Callable[[MainTerm, Floats], Any]) -> list[int]:
        found: set[int] = set()
        for depth, step in enumerate([*self.transformers, self.model]):
            if isinstance(design := getattr(step, "design_", None), ModelTerms):
                coef, terms = np.ravel(step.coef_), zip(design.main, design.slices, strict=False)
                if places := [at for at, (x, own) in enumerate(terms) if is_wanted(x, coef[own])]:
                    origins = column_origins(self.transformers[:depth], self.probe)
                    found.update(origins[places].indices.tolist())
        return sorted(found)

    @property
    def mixes_columns(self) -> bool:
        return bool((np.diff(self.origins.indptr) > 1).any())

    def linear_importances(self, table: Table, rows: Ints | None = None) -> Floats | None:
        """Per input column, the standard deviation of its part of a linear predictor."""
        is_ours = hasattr(self.model, "design_")
        if self.mixes_columns or not (is_ours or _has_slopes(self.model, self.origins.shape[0])):
            return None
        n_parts = np.bincount(self.origins.indices, minlength=table.n_columns)
        if is_ours and n_parts.max() <= 1:
            return np.asarray(self.model.feature_importances_ @ self.origins)
        given = table.source if rows is None else table.take_rows(rows)
        effects = _effects(self.model, self.transform(given)) @ self.origins
        if sparse.issparse(effects):
            return np.asarray(np.sqrt(mean_variance_axis(effects.tocsr(), 0)[1]))
        return np.asarray(effects.std(axis=0))

    def own_importances(self, table: Table, rows: Ints | None = None) -> Floats | None:
        """The model's own measure by input column, or None if it has none that can be traced."""
        if (linear := self.linear_importances(table, rows)) is not None or self.mixes_columns:
            return linear
        for name in ("feature_importances_", "scores_"):
            values = np.asarray(_attribute(self.model, name, []))
            if values.shape == self.origins.shape[:1]:
                return np.asarray(np.nan_to_num(values) @ self.origins)
        return None


def _attribute(model: Any, name: str, default: Any) -> Any:
    # scikit-survival's forests have feature_importances_ only to say that it is not implemented.
    try:
        return getattr(model, name, default)
    except NotImplementedError:
        return default


def _used(model: Any, n_columns: int) -> Bools:
    if hasattr(model, "get_support"):
        return np.asarray(model.get_support())
    if _has_slopes(model, n_columns):
        return np.asarray(np.ravel(model.coef_) != 0)
    return np.asarray(_attribute(model, "feature_importances_", np.ones(n_columns)) != 0)


def _has_slopes(model: Any, n_columns: int) -> bool:
    shape = getattr(getattr(model, "coef_", None), "shape", None)
    is_dense = shape in ((n_columns,), (1, n_columns)) and not sparse.issparse(model.coef_)
    return is_dense and not hasattr(model, "design_")


def _effects(model: Any, data: TableLike) -> Matrix:
    """Each column's part of the linear predictor, row by row."""
    coef = np.ravel(model.coef_)
    if sparse.issparse(data):
        return sparse.csr_array(data) @ sparse.diags_array(coef)
    if not hasattr(model, "design_"):
        return np.asarray(data, dtype=float) * coef
    design, values = model.design_, model.design_.read(Table(data))
    pairs = zip(design.main, design.slices, strict=False)
    return np.column_stack([term.effect(values, coef[own]) for term, own in pairs])


def coefficient_shares(estimator: Any, X: TableLike, categories: Mapping[Any, Any]) -> pd.DataFrame:
    """Share out a fitted linear model's standardised coefficients among kinds of variable.

    A continuous variable counts as its absolute coefficient times its standard deviation, and a
    factor as the standard deviation of its effect. Interactions are not counted.

    Parameters
    ----------
    estimator : fitted linear model, or a pipeline or search that ends in one
        Its coefficients are traced back to the columns of ``X``.
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        The rows that it was fitted on.
    categories : mapping or Series
        The category of each column, by name or position. Columns that the model does not use
        may be left out.

    Returns
    -------
    DataFrame
        By category, largest first: ``share``, the ``total`` behind it, and the ``n_variables``
        that the model uses.

    Examples
    --------
    >>> from skrisk.linear_model import Logistic
    >>> X = pd.DataFrame({"age": [40, 50, 60, 70] * 3, "smoker": ["no", "no", "yes"] * 4})
    >>> model = Logistic().fit(X, [0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 1, 0])
    >>> table = coefficient_shares(model, X, {"age": "demographic", "smoker": "lifestyle"})
    >>> round(float(table["share"].sum()), 6)
    1.0
    """
    check_is_fitted(estimator)
    if not isinstance(categories, Mapping | pd.Series):
        raise InputError("categories must map columns to categories, such as {'bmi': 'medical'}.")
    table = Table(X)
    trace = Trace.on(estimator, table)
    # Predicting makes the estimator check that these are the columns that it was fitted on.
    estimator.predict(table.take_rows(np.arange(1)))
    if (sizes := trace.linear_importances(table)) is None:
        raise InputError(
            f"{type(trace.model).__name__} has no coefficients that each belong to one column of "
            "X. Use pdp_importance for such a model."
        )
    labels = {table.position(key, "categories"): label for key, label in categories.items()}
    if unlabelled := [table.names[at] for at in np.flatnonzero(sizes) if at not in labels]:
        raise InputError(f"categories lacks {listing(unlabelled)}, which the model uses. Add them.")
    parts = pd.DataFrame({"total": sizes, "n_variables": sizes > 0}).iloc[list(labels)]
    shares = parts.groupby(pd.Index(labels.values(), name="category"), sort=False).sum()
    shares.insert(0, "share", shares["total"] / sizes.sum())
    return shares.sort_values("share", ascending=False, kind="stable")
