"""scikit-learn's conventions: a fit that fails changes nothing, and columns are checked."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from skrisk._data.lazy_rows import in_fixed_order
from skrisk._data.partitioned import PartitionedTable
from skrisk._data.readers import is_dask, require_aligned
from skrisk._data.substitution import native_column
from skrisk._data.table import Table
from skrisk._outcomes.binary import class_labels
from skrisk._typing import TableLike, VectorLike
from skrisk.exceptions import InputError

_Method = TypeVar("_Method", bound=Callable[..., Any])


def read_features(estimator: Any, X: TableLike, *, reset: bool, takes_dask: bool = False) -> Table:
    """Wrap ``X``; record its columns on ``estimator`` or, with ``reset=False``, compare them."""
    # This tag is scikit-learn's only way to allow the output of a selector that kept nothing.
    is_partitioned, may_be_empty = takes_dask and is_dask(X), get_tags(estimator).no_validation
    if isinstance(X, Table):
        table = X
    else:
        table = PartitionedTable(X) if is_partitioned else Table(X, may_be_empty=may_be_empty)
    if table.is_sparse and not get_tags(estimator).input_tags.sparse:
        raise InputError(
            f"{type(estimator).__name__} does not take sparse input. Pass a frame or X.toarray()."
        )
    if isinstance(X, pd.DataFrame) and len({isinstance(label, str) for label in X.columns}) > 1:
        raise InputError(
            "X has column names of which only some are text. Convert them all with "
            "X.columns = X.columns.astype(str)."
        )
    columns: Any = np.empty((0, table.n_columns))
    if table is not X and (table.is_pandas or not table.is_frame):
        columns = table.source
    elif table.has_names:
        # Older scikit-learn sees no names on a polars 2 frame, and lets reordered columns pass.
        columns = pd.DataFrame(columns, columns=table.names)
    validate_data(estimator, columns, reset=reset, skip_check_array=True)
    return table


def refuse_design_features(table: Table, strata: Sequence[int], **design: VectorLike) -> None:
    """Refuse clusters or weights that were left among the columns of ``X`` that get terms."""
    if table.is_partitioned or not table.is_frame:
        return
    for role, given in design.items():
        if np.ndim(values := np.asarray(given)) != 1:
            continue
        # Numbers can equal a column by chance, so they must bear its name too.
        positions = set() if values.dtype.kind in "fiub" else set(table.possible_factors())
        if (name := getattr(given, "name", None)) in table.names:
            positions.add(table.names.index(name))
        for position in sorted(positions - set(strata)):
            if pd.Index(np.asarray(native_column(table, position))).equals(pd.Index(values)):
                raise InputError(
                    f"Column {table.names[position]!r} is both a column of X and {role}. Remove it "
                    "from X."
                )


def all_or_nothing(fit: _Method) -> _Method:
    """Restore the attributes if ``fit`` fails. It must replace them, never change them in place."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(estimator))
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(_Method, guarded)


def accuracy(model: Any, X: TableLike, y: VectorLike, sample_weight: VectorLike | None) -> float:
    require_aligned(X=X, y=y, sample_weight=sample_weight)
    X, y, sample_weight = in_fixed_order(X, y, sample_weight)
    predicted = np.asarray(model.predict(X))
    if not is_dask(y):
        classes, codes = class_labels(y, len(predicted))
        y = classes[codes]
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


class Classifier(ClassifierMixin):
    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Return the share of rows whose class is predicted rightly."""
        return accuracy(self, X, y, sample_weight)
