"""Rows that stay in Dask's partitions. Functions go to the rows, and only their results come back.

Nothing is kept on a worker between passes that Dask cannot make again, so it may lose any of them.
"""

import pickle
import weakref
import zlib
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NoReturn

import numpy as np

from skrisk._typing import Bools, Floats
from skrisk.exceptions import InputError

# Sums are added in a tree, so that no machine holds more than this many.
_BRANCHES = 8
# The median of so many rows is as good a centre as any.
_TYPICAL_ROWS = 63


def refuse_gathering(what: str = "This") -> NoReturn:
    raise InputError(
        f"{what} needs the rows on one machine, and skrisk never gathers a Dask array or frame. "
        "On partitions, Logistic, Cox and the penalised models fit and predict. For anything else, "
        "call compute() on the data, or on a sample that fits in memory."
    )


def sent(value: Any) -> Any:
    """One node of a graph, for ``received``. Outcomes and unit weights shrink to a bit a row."""
    import cloudpickle
    from dask.delayed import delayed

    return delayed(zlib.compress(cloudpickle.dumps(value), 1), pure=False)


def received(message: bytes) -> Any:
    return pickle.loads(zlib.decompress(message))


class Partitions:
    """Delayed ``chunks`` of rows, which a function sees after ``convert``; none is empty."""

    def __init__(
        self,
        chunks: Sequence[Any],
        lengths: Sequence[int],
        convert: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self._chunks = [chunk for chunk, length in zip(chunks, lengths, strict=True) if length]
        self._lengths, self._convert = [int(length) for length in lengths if length], convert
        edges = np.cumsum([0, *self._lengths]).tolist()
        self._rows, self.n_rows = list(map(slice, edges[:-1], edges[1:])), edges[-1]
        self._placed: dict[int, list[Any]] = {}

    def mapped(self, function: Callable[[Any], Any]) -> "Partitions":
        return Partitions(self._chunks, self._lengths, [*self._convert, function])

    def where(self, is_kept: Bools) -> "Partitions":
        from dask.delayed import delayed

        chunks = map(delayed(_kept), self._chunks, self._place(is_kept))
        return Partitions(list(chunks), [is_kept[rows].sum() for rows in self._rows], self._convert)

    def _place(self, values: Any) -> list[Any]:
        """Send each partition its rows of ``values``, once for as long as that object lives."""
        if isinstance(values, range):
            return [sent(values[rows]) for rows in self._rows]
        if id(values) not in self._placed:
            self._placed[id(values)] = [sent(values[rows]).persist() for rows in self._rows]
            weakref.finalize(values, _forget, weakref.ref(self), id(values))
        return self._placed[id(values)]

    def _tasks(self, function: Callable[..., Any], per_row: Sequence[Any]) -> list[Any]:
        from dask.delayed import delayed

        call = partial(delayed(_call), sent((self._convert, function)))
        return list(map(call, self._chunks, *map(self._place, per_row)))

    def each(self, function: Callable[..., Any], *per_row: Any) -> list[Any]:
        """One pass: ``function`` of each partition and its rows of everything in ``per_row``."""
        from dask.base import compute

        return list(compute(*self._tasks(function, per_row)))

    def total(self, function: Callable[..., Any], *per_row: Any) -> Floats:
        """The sum of ``each``, formed on the workers in a fixed order."""
        from dask.delayed import delayed

        parts = self._tasks(function, per_row)
        while len(parts) > 1:
            starts = range(0, len(parts), _BRANCHES)
            parts = [delayed(_sum)(*parts[start : start + _BRANCHES]) for start in starts]
        return np.array(parts[0].compute())

    def in_largest(self, function: Callable[..., Any], weights: Floats | None = None) -> Any:
        """``function`` of the one partition with the most rows, or the most that have weight."""
        from dask.delayed import delayed

        if weights is None:
            at, extra = int(np.argmax(self._lengths)), []
        else:
            at = int(np.argmax([np.count_nonzero(weights[rows]) for rows in self._rows]))
            extra = [sent(weights[self._rows[at]] > 0)]
        return delayed(_call)(sent((self._convert, function)), self._chunks[at], *extra).compute()


def _forget(owner: "weakref.ref[Partitions]", key: int) -> None:
    if (partitions := owner()) is not None:
        del partitions._placed[key]


def _kept(chunk: Any, is_kept: bytes) -> Any:
    return chunk[received(is_kept)]


def _call(message: bytes, chunk: Any, *per_row: bytes) -> Any:
    convert, function = received(message)
    for step in convert:
        chunk = step(chunk)
    return function(chunk, *map(received, per_row))


def _sum(*parts: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(reduce(add, parts))


class PartitionedSource:
    """Terms whose ``partitions`` are each a ``DenseSource``."""

    is_partitioned = True
    is_sparse = is_by_column = is_small = False

    def __init__(self, partitions: Partitions, n_terms: int) -> None:
        self.partitions, self.shape = partitions, (partitions.n_rows, n_terms)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> NoReturn:
        refuse_gathering()

    def typical(self, weights: Floats) -> Floats:
        """Each term's median in some rows that have weight."""
        return np.array(self.partitions.in_largest(_typical, weights))


def _typical(source: Any, has_weight: Bools) -> Floats:
    rows = np.flatnonzero(has_weight)
    sample = np.sort(source[rows[:: len(rows) // _TYPICAL_ROWS + 1]], axis=0)
    return np.asarray(sample[len(sample) // 2], float)
