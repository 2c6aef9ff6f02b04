"""Tables that stand on another's rows, or on columns that have been read."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._data.assembly import as_pandas
from skrisk._data.cells import as_factor
from skrisk._data.columns import Column, Factor, Numeric
from skrisk._data.frame_rows import take_frame_rows
from skrisk._data.partitioned import PartitionedTable
from skrisk._data.table import Table
from skrisk._typing import Ints, TableLike


class ColumnTable(Table):
    """Columns that have been read. Its ``source``, a pandas frame, is made only if asked for."""

    def __init__(self, columns: Iterable[Column], n_rows: int) -> None:
        self._columns = list(columns)
        self.argument, self.is_sparse, self.is_pandas, self.is_frame = "data", False, True, True
        self.n_rows, self.n_columns = n_rows, len(self._columns)
        self.names = [column.name for column in self._columns]
        self._declare({}, set())

    @cached_property
    def source(self) -> Any:
        return as_pandas(self._columns, range(self.n_rows))

    def stores_numbers(self) -> list[bool]:
        return [isinstance(column, Numeric) for column in self._columns]

    def read(self, position: int, kind: str = "auto") -> Column:
        column = self._columns[position]
        if isinstance(column, Numeric):
            return as_factor(column) if kind == "factor" else column
        return super().read(position, kind) if kind == "numeric" else column

    def stored_matrix(self) -> None:
        return None

    def stored_column(self, position: int) -> NDArray[Any] | None:
        column = self._columns[position]
        return column.values if isinstance(column, Numeric) else None

    def preview(self, rows: Ints, positions: Sequence[int] | Ints) -> NDArray[Any]:
        columns = (self._columns[at] for at in positions)
        return np.array([x.values[rows] for x in columns if isinstance(x, Numeric)], float).T


class _Rows(Table):
    """Some rows of a table. Text is read as in the whole table, where rare values count too."""

    def __init__(self, whole: Table, rows: Ints) -> None:
        self._whole, self._rows = whole, rows
        self.argument, self.is_sparse = whole.argument, whole.is_sparse
        self.is_pandas, self.is_frame = whole.is_pandas, whole.is_frame
        self.n_rows, self.n_columns, self.names = len(rows), whole.n_columns, whole.names
        self._declare(whole.references, whole.declared)
        self.missing_codes = whole.missing_codes
        self._inherited = set(whole.possible_factors())

    @cached_property
    def source(self) -> Any:
        if self.is_pandas:
            return take_frame_rows(self._whole.source, self._rows)
        return self._whole.take_rows(self._rows)

    def take_rows(self, rows: Ints) -> TableLike:
        """A few of these rows need no copy of all."""
        return self._whole.take_rows(self._rows[rows])

    def settling(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._whole.settling()

    def stores_numbers(self) -> list[bool]:
        return self._whole.stores_numbers()

    def read(self, position: int, kind: str = "auto") -> Column:
        if position in self._inherited and kind in ("auto", "factor"):
            column = self._whole.column(position, strict=False)
            if isinstance(column, Factor) or kind == "auto":
                return column.take(self._rows)
        return super().read(position, kind)


def take_table(table: Table, rows: Ints) -> Table:
    if isinstance(table, PartitionedTable):
        return table.subset(rows)
    if isinstance(table, ColumnTable):
        return ColumnTable(
            (table.column(at).take(rows) for at in range(table.n_columns)), len(rows)
        )
    return _Rows(table, rows)
