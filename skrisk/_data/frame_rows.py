"""Copy a resample's rows of a large pandas frame quickly."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._solvers.kernels.jit import compiled
from skrisk._solvers.threads import LONG_ROWS, in_order
from skrisk._typing import Ints

_TASKS = 8


def take_frame_rows(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """As ``frame.take(rows)``, but in threads, and into one array for each NumPy dtype.

    The system hands out one large array several times as fast as a thousand columns.
    """
    if len(rows) < LONG_ROWS or type(frame) is not pd.DataFrame or len(set(frame.dtypes)) < 2:
        return frame.take(rows)
    index = frame.index.take(rows)
    # The index has checked the positions.
    places = (rows % len(frame)).astype(np.min_scalar_type(max(len(frame), 1 << 16)))
    columns = [column for _, column in frame.items()]
    dtypes = [column.dtype for column in columns]
    cells = {at: _cells(column) for at, column in enumerate(columns) if _is_plain(dtypes[at])}
    kinds = Counter(values.dtype for values in cells.values())
    spaces = {x: iter(np.empty((count, len(rows)), x)) for x, count in kinds.items()}
    outs = {at: next(spaces[values.dtype]) for at, values in cells.items()}

    def fill(some: list[int]) -> None:
        for at in some:
            bits = f"u{outs[at].itemsize}"
            _take(cells[at].view(bits), places, outs[at].view(bits))

    def finished(at: int) -> Any:
        if at not in outs:
            return pd.Series(columns[at].array.take(rows), index, dtypes[at], copy=False)
        if isinstance(dtypes[at], pd.CategoricalDtype):
            return pd.Categorical.from_codes(outs[at], dtype=dtypes[at], validate=False)
        return outs[at]

    # Threads that called pandas would mostly wait for the interpreter.
    list(in_order(fill, [list(cells)[start::_TASKS] for start in range(_TASKS)]))
    taken = {at: finished(at) for at in range(len(columns))}
    found = pd.DataFrame(taken, index, copy=False).set_axis(frame.columns, axis=1)
    return found.__finalize__(frame)


def _is_plain(dtype: Any) -> bool:
    is_number = isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype.itemsize <= 8
    return is_number or isinstance(dtype, pd.CategoricalDtype)


def _cells(column: pd.Series) -> NDArray[Any]:
    values = column.array
    return np.asarray(values.codes if isinstance(values, pd.Categorical) else values)


@compiled
def _take(cells: Ints, rows: Ints, out: Ints) -> None:
    for at in range(len(rows)):
        out[at] = cells[rows[at]]
