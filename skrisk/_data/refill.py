"""Copy a frame with other cells in some columns, keeping its library, index and dtypes."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
from numpy.typing import NDArray

from skrisk._data.substitution import native_column
from skrisk._data.table import Table
from skrisk._typing import Ints, TableLike


def refilled(
    table: Table, donors: Iterable[tuple[int, Ints]], numbers: Mapping[int, NDArray[Any]]
) -> TableLike:
    """By position, a column takes the cells of the rows ``donors``, or becomes ``numbers``."""
    if table.is_pandas:
        # This copy shares the other columns only where pandas copies on writing.
        frame = table.source.assign()
        for position, rows in donors:
            frame.isetitem(
                position, native_column(table, position).take(rows).set_axis(frame.index)
            )
        for position, values in numbers.items():
            frame.isetitem(position, values)
        return frame
    frame = nw.from_native(table.source, eager_only=True)
    columns = [native_column(table, position)[rows] for position, rows in donors]
    columns += [
        nw.new_series(table.names[position], values, backend=frame.implementation)
        for position, values in numbers.items()
    ]
    return frame.with_columns(columns).to_native()
