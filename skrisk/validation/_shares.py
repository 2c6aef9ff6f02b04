"""The share of a linear model's standardised coefficients by category of variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrisk._data import Table
from skrisk._text import listing
from skrisk._typing import TableLike
from skrisk.exceptions import InputError
from skrisk.validation._tracing import Trace


def coefficient_shares(estimator: Any, X: TableLike, categories: Mapping[Any, Any]) -> pd.DataFrame:
    """Share out a fitted linear model's standardised coefficients among kinds of variable.

    A number counts as its absolute coefficient times its standard deviation. A factor counts as
    the standard deviation of its effect, whatever its coding. Interactions are not counted.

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
