"""Copy a resample's rows of a large pandas frame quickly."""

import numpy as np
import pandas as pd

from skrisk._solvers.jit import compiled
from skrisk._solvers.threads import LONG_ROWS, in_order
from skrisk._typing import Ints


def take_frame_rows(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """As ``frame.take(rows)``, but in threads, and into one array for each NumPy dtype.

    The system hands out one large array several times as fast as a thousand columns.
    """
    if len(rows) < LONG_ROWS or type(frame) is not pd.DataFrame or len(set(frame.dtypes)) < 2:
        return frame.take(rows)
    index = frame.index.take(rows)
    # The index has checked the positions.
    places = (rows % len(frame)).astype(np.min_scalar_type(max(len(frame), 1 << 16)))
    dtypes, columns = frame.dtypes.tolist(), [column for _, column in frame.items()]
    plain = {x for x in dtypes if isinstance(x, np.dtype) and x.kind in "fiub" and x.itemsize <= 8}
    spaces = {x: iter(np.empty((dtypes.count(x), len(rows)), x)) for x in plain}
    outs = [next(spaces[x]) if x in plain else None for x in dtypes]

    def take(at: int) -> pd.Series:
        if (out := outs[at]) is None:
            return pd.Series(columns[at].array.take(rows), index, dtypes[at], copy=False)
        bits = f"u{out.itemsize}"
        _take(columns[at].to_numpy().view(bits), places, out.view(bits))
        return pd.Series(out, index, copy=False)

    taken = dict(enumerate(in_order(take, range(len(columns)))))
    found = pd.DataFrame(taken, index, copy=False).set_axis(frame.columns, axis=1)
    return found.__finalize__(frame)


@compiled
def _take(cells: Ints, rows: Ints, out: Ints) -> None:
    for at in range(len(rows)):
        out[at] = cells[rows[at]]
