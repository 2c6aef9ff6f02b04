"""A Dask array or frame as a table. Its rows stay where they lie; outcomes and weights do not."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._data.columns import Column
from skrisk._data.limits import MAX_LEVELS
from skrisk._data.readers import read_vector
from skrisk._data.table import Table
from skrisk._solvers.rows.partitions import (
    PartitionedSource,
    Partitions,
    received,
    refuse_gathering,
    sent,
)
from skrisk._solvers.rows.sources import DenseSource
from skrisk._text import Notes
from skrisk._typing import Floats, Ints, TableLike
from skrisk.exceptions import InputError

# A value is counted up to so many rows, which is enough to tell a factor from an ID.
_ENOUGH_ROWS = 100


def empty_like(X: TableLike) -> TableLike:
    """A table in memory with the columns of a Dask array or frame, and no rows."""
    if X.ndim != 2 or np.isnan(
        n_columns := len(X.columns) if hasattr(X, "columns") else X.shape[1]
    ):
        raise InputError(
            "X must be a Dask frame, or a two-dimensional Dask array whose number of columns is "
            "known."
        )
    if hasattr(X, "columns"):
        return pd.DataFrame(columns=X.columns).astype(X.dtypes.to_dict())
    return np.empty((0, n_columns), X.dtype)


def _chunks(X: TableLike) -> tuple[list[Any], list[float]]:
    """Delayed blocks of whole rows, and their lengths, which are NaN where not yet known."""
    if hasattr(X, "columns"):
        return (chunks := X.to_delayed()), [np.nan] * len(chunks)
    return list(X.rechunk({1: -1}).to_delayed().ravel()), list(X.chunks[0])


def _local(chunk: TableLike) -> Table:
    return Table(chunk, may_be_empty=True)


class PartitionedTable(Table):
    """``source`` has the columns and no rows. A column that may be a factor reads as its values."""

    is_partitioned = True

    def __init__(self, X: TableLike) -> None:
        from dask.base import compute
        from dask.delayed import delayed

        self.argument, self.is_sparse, self.source = "X", False, empty_like(X)
        self.is_pandas = self.is_frame = isinstance(self.source, pd.DataFrame)
        chunks, lengths = _chunks(X)
        counted = compute(*map(delayed(len), chunks)) if np.isnan(lengths).any() else lengths
        self._partitions = Partitions(chunks, list(map(int, counted)), [_local])
        self.n_rows, self.n_columns = self._partitions.n_rows, self.source.shape[1]
        if not self.n_rows:
            raise InputError("X has no rows. Check the filter or the files that produced it.")
        self.names = self._read_names()
        self._declare({}, set())

    def subset(self, rows: Ints) -> "PartitionedTable":
        """Some of the rows, in their order."""
        if np.any(np.diff(rows) <= 0):
            refuse_gathering("Resampling")
        table, is_kept = copy.copy(self), np.zeros(self.n_rows, bool)
        is_kept[rows] = True
        table._partitions, table.n_rows = self._partitions.where(is_kept), len(rows)
        return table

    @cached_property
    def _values(self) -> dict[int, pd.Series]:
        """The distinct values of each possible factor, the common ones repeated."""
        parts = self._partitions.each(partial(_counted, positions := self.possible_factors()))
        return {at: _merged([part[at] for part in parts]) for at in positions}

    def read(self, position: int, kind: str = "auto") -> Column:
        if position not in self.possible_factors():
            refuse_gathering()
        return read_vector(self._values[position], self.names[position], kind)

    def take_rows(self, rows: Ints) -> NoReturn:
        refuse_gathering()

    def take_columns(self, positions: Sequence[int] | Ints) -> TableLike:
        """Whole columns on this machine, for those that belong to the outcome, as strata do."""
        parts = self._partitions.each(lambda table: table.take_columns(positions))
        if not self.is_frame:
            return np.concatenate(parts)
        return pd.DataFrame({name: _joined([part[name] for part in parts]) for name in parts[0]})

    def each(self, function: Callable[[Table], Any]) -> list[Any]:
        return self._partitions.each(function)

    def in_largest(self, function: Callable[[Table], Any]) -> Any:
        """What looks at only some rows of a large table does so in one partition, and may warn."""
        declared = sorted(self._factors)

        def call(table: Table) -> tuple[Any, Notes]:
            with (notes := Notes()).catching():
                return function(table.declaring(declared, None)), notes

        result, notes = self._partitions.in_largest(call)
        notes.issue()
        return result

    def total(self, function: Callable[..., Floats], *per_row: Floats) -> Floats:
        """The sum over the partitions of ``function(table, *per_row)``."""
        return self._partitions.total(function, *per_row)

    def source_of(self, pieces: Callable[[Table], Any], n_terms: int) -> PartitionedSource:
        partitions = self._partitions.mapped(lambda table: DenseSource(pieces(table), table.n_rows))
        return PartitionedSource(partitions, n_terms)


def _counted(positions: Sequence[int], table: Table) -> dict[int, tuple[pd.Series, Ints]]:
    found: dict[int, tuple[pd.Series, Ints]] = {}
    for at in positions:
        stored = table.source.iloc[:, at] if table.is_pandas else pd.Series(table.source[:, at])
        try:
            codes, distinct = pd.factorize(stored)
        except (TypeError, NotImplementedError):
            table.read(at)
            raise
        # More values than this are numbers or an error, whatever the others are.
        counts = np.bincount(codes + 1)[1 : MAX_LEVELS + 2]
        found[at] = pd.Series(distinct[: len(counts)]), counts
    return found


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.Series(pd.api.types.union_categoricals([x for x in parts if len(x)] or parts[:1]))
    return pd.concat(parts, ignore_index=True)


def _merged(parts: Sequence[tuple[pd.Series, Ints]]) -> pd.Series:
    codes, distinct = pd.factorize(_joined([values for values, _ in parts]))
    counts = np.bincount(codes, np.concatenate([counts for _, counts in parts]))
    return pd.Series(distinct.repeat(np.minimum(counts, _ENOUGH_ROWS).astype(int)))


def lazily(method: Callable[[TableLike], Any], X: TableLike, empty: NDArray[Any]) -> Any:
    """A Dask array of what ``method`` gives for each partition; for no rows, that is ``empty``."""
    from dask.array import concatenate, from_delayed
    from dask.delayed import delayed

    call = partial(delayed(_applied), sent((method, empty)))
    parts = [
        from_delayed(call(chunk), (length, *empty.shape[1:]), meta=empty)
        for chunk, length in zip(*_chunks(X), strict=True)
    ]
    return concatenate(parts)


def _applied(message: bytes, chunk: TableLike) -> Any:
    method, empty = received(message)
    return method(chunk) if len(chunk) else empty
