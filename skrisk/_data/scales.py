"""Refuse columns whose squares would leave the range of float64."""

import numpy as np

from skrisk._data.cells import unreadable
from skrisk._data.columns import Column, Numeric
from skrisk._data.limits import MAX_SCALE
from skrisk._data.table import Table
from skrisk._typing import Bools, Floats, Ints

_PREVIEW_ROWS = 64


def require_usable_scale(column: Column, *, may_be_tiny: bool = False) -> None:
    """Rows to predict ``may_be_tiny``: no spread is computed from them."""
    if isinstance(column, Numeric) and column.values.dtype != np.float32:
        largest = float(np.fmax.reduce(np.abs(column.values), initial=0))
        if largest > MAX_SCALE if may_be_tiny else _is_extreme(largest):
            raise unreadable(
                column.name,
                f"has a largest value of size {largest:.3g}; models need it between "
                f"{1 / MAX_SCALE:g} and {MAX_SCALE:g}",
                "Rescale the column, or take its logarithm.",
            )


def require_usable_scales(table: Table) -> None:
    """Check the columns that look extreme in a few rows, which spares a pass over the table."""
    for position in _suspects(table):
        require_usable_scale(table.read(int(position)))


def _suspects(table: Table) -> Ints:
    if table.is_sparse:
        stored = table.source.data
        if not _is_extreme(np.abs(stored[:: 1 + len(stored) // 100_000], dtype=float)).any():
            return np.arange(0)
        entries = table.source.tocoo()
        return np.unique(entries.col[_is_extreme(np.abs(entries.data))])
    numeric = np.flatnonzero(table.stores_numbers())
    if table.is_pandas and type(table) is Table:
        # Nothing narrower than float64 can hold an extreme value.
        sizes = np.array([getattr(dtype, "itemsize", 8) for dtype in table.source.dtypes])
        numeric = numeric[sizes[numeric] > 4]
    if not len(numeric):
        return numeric
    cells = table.preview(np.arange(0, table.n_rows, 1 + table.n_rows // _PREVIEW_ROWS), numeric)
    return numeric[_is_extreme(np.abs(cells)).any(axis=0)]


def _is_extreme(sizes: Floats | float) -> Bools:
    return np.asarray((sizes > MAX_SCALE) | ((sizes > 0) & (sizes < 1 / MAX_SCALE)))
