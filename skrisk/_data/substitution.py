"""Read and overwrite columns as they are stored, keeping a table's library, index and dtypes."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skrisk._data.cells import Cells
from skrisk._data.table import Table
from skrisk._typing import Floats, Ints, TableLike


def stored_cells(table: Table, position: int) -> Cells:
    """A column's distinct values, in declared or sorted order, neither cleaned nor refused."""
    column = native_column(table, position)
    if table.is_frame and not table.is_pandas:
        is_enum = column.dtype == nw.Enum
        dtype = pd.CategoricalDtype(list(column.dtype.categories)) if is_enum else object
        column = pd.Series(column.to_list(), dtype=dtype)
    try:
        codes, distinct = pd.factorize(column, sort=True)
    except (TypeError, NotImplementedError):
        # Lists and mixed objects can be neither hashed nor sorted, but their text can.
        codes, distinct = pd.factorize(np.array([repr(cell) for cell in column]), sort=True)
    return Cells(codes, distinct.tolist())


def with_cells(table: Table, rows: Ints, position: int, donors: Ints) -> TableLike:
    """A copy of ``rows`` in which one column holds the cells of the rows ``donors``."""
    column = native_column(table, position)
    cells = column.take(donors) if table.is_pandas else column[donors]
    return _with_column(table, rows, position, cells)


def with_numbers(table: Table, rows: Ints, position: int, numbers: Floats) -> TableLike:
    """A copy of ``rows`` in which one column holds ``numbers``; it becomes float if it was not."""
    dtype, cells = native_column(table, position).dtype, numbers
    if table.is_pandas:
        cells = pd.Series(numbers, dtype=dtype if dtype.kind == "f" else float)
    elif table.is_frame:
        backend = nw.get_native_namespace(table.source)
        series: Any = nw.new_series(table.names[position], numbers, backend=backend)
        cells = series.cast(dtype) if dtype.is_float() else series
    elif dtype.kind != "f" and not table.is_sparse:
        table = Table(table.source[rows].astype(float if dtype.kind in "iub" else object))
        rows = np.arange(len(rows))
    return _with_column(table, rows, position, cells)


def native_column(table: Table, position: int) -> Any:
    """A column as its own library holds it."""
    if table.is_pandas:
        return table.source.iloc[:, position]
    if table.is_frame:
        return nw.from_native(table.source, eager_only=True).get_column(table.names[position])
    column = table.source[:, [position]].toarray() if table.is_sparse else table.source[:, position]
    return column.ravel()


def _with_column(table: Table, rows: Ints, position: int, cells: Any) -> TableLike:
    copy = table.take_rows(rows)
    if table.is_pandas:
        # pandas returns a view when every row is taken in order.
        copy = copy.copy(deep=False)
        copy.isetitem(position, cells.set_axis(copy.index))
        return copy
    if table.is_frame:
        return nw.from_native(copy, eager_only=True).with_columns(cells).to_native()
    if table.is_sparse:
        parts = [copy[:, :position], type(copy)(cells[:, None]), copy[:, position + 1 :]]
        return sparse.hstack(parts, format=copy.format)
    copy[:, position] = cells
    return copy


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


def row_labels(table: Table, positions: Ints) -> pd.Index:
    """A pandas table's own index; for other tables, the rows' ``positions`` in the input."""
    return table.index().copy(deep=True) if table.is_pandas else pd.Index(positions)
