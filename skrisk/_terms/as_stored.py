"""Long columns that a model can use as they lie, so that reading them would only be a cost.

They keep their small dtypes, in which arithmetic could overflow.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._data.columns import Factor, label_of
from skrisk._data.table import Table
from skrisk._solvers.threads import LONG_ROWS
from skrisk._terms.kinds import FactorTerm, MainTerm, NumberTerm


def stored_values(table: Table, position: int, term: MainTerm) -> NDArray[Any] | None:
    """What ``term`` would encode, if the column holds just that and no missing value."""
    if not _is_plain(table, position):
        return None
    if isinstance(term, FactorTerm):
        factor = _stored_factor(table, position, term.levels)
        return None if factor is None else factor.codes
    if (values := table.stored_column(position)) is None or values.dtype.kind != "f":
        return values
    with np.errstate(all="ignore"):
        # One product shows any value that is missing or infinite.
        return values if values.dtype == np.float32 and np.isfinite(values @ values) else None


def stored_numbers(table: Table, terms: Sequence[MainTerm]) -> dict[int, NDArray[Any]]:
    """By position, the columns of straight lines; their values are yet to be checked."""
    lines = (at for at, x in enumerate(terms) if isinstance(x, NumberTerm) and _is_plain(table, at))
    return {at: values for at in lines if (values := table.stored_column(at)) is not None}


def _is_plain(table: Table, position: int) -> bool:
    is_long = table.n_rows >= LONG_ROWS and not table.is_sparse
    return is_long and position not in table.missing_codes


def _stored_factor(table: Table, position: int, levels: tuple[str, ...]) -> Factor | None:
    cells = (
        table.source.iloc[:, position].array if type(table) is Table and table.is_pandas else None
    )
    if not isinstance(cells, pd.Categorical) or tuple(map(label_of, cells.categories)) != levels:
        return None
    return Factor(table.names[position], cells.codes, levels) if cells.codes.min() >= 0 else None
