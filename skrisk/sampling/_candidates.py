"""Many random subsets of one class, stored so that a variable is tested on all of them at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skrisk._solvers.kernels import prefetch
from skrisk._solvers.kernels.jit import compiled, shared
from skrisk._typing import Floats, Ints

MOST_AT_ONCE = np.iinfo(np.uint16).max
_LOOK_AHEAD = 8
# Up to so many rows times subsets, and counting at least the usual subsets, nothing is compiled.
_SMALL_CELLS, _USUAL_SUBSETS = 6_000_000, 1_000


@dataclass(frozen=True)
class Plan:
    """Take ``quotas[s]`` of the ``sizes[s]`` rows of each stratum; rows are sorted by stratum."""

    sizes: Ints
    quotas: Ints

    @cached_property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def n_kept(self) -> int:
        return int(self.quotas.sum())

    @cached_property
    def fractions(self) -> Floats:
        """Each row's sampling fraction. So weighted, the class is what a subset should resemble."""
        return np.repeat(self.quotas / self.sizes, self.sizes)

    def is_small(self, n_subsets: int = 0) -> bool:
        return self.n_rows * max(n_subsets, _USUAL_SUBSETS) <= _SMALL_CELLS

    def draw(self, n_subsets: int, rng: np.random.Generator) -> Ints:
        """Draw subsets, shape (n_subsets, n_kept). The first do not depend on how many follow."""
        subsets = np.empty((n_subsets, self.n_kept), dtype=np.uint32)
        if self.is_small(n_subsets):
            taken = np.zeros(n_subsets * self.n_rows, bool), np.arange(n_subsets) * self.n_rows, 1
            _floyd(rng.random(subsets.shape).T, self.sizes, self.quotas, *taken, subsets.T)
        else:
            _draw(rng, self.sizes, self.quotas, np.zeros(self.n_rows, dtype=np.uint16), subsets)
        return subsets

    def membership(self, subsets: Ints) -> "Membership":
        return (Membership if self.is_small(len(subsets)) else _Listed)(subsets, self.n_rows)


class Membership:
    """Whether each row is in each subset."""

    def __init__(self, subsets: Ints, n_rows: int) -> None:
        self.n_subsets, self.n_kept = subsets.shape
        self._is_held = np.zeros((n_rows, self.n_subsets), dtype=np.uint16)
        self._is_held[subsets.T, np.arange(self.n_subsets)] = 1

    def count(self, rows: Ints) -> Floats:
        """How many of ``rows`` each subset holds."""
        return np.asarray(self._is_held[rows].sum(axis=0, dtype=np.uint16), float)

    def largest_gap(self, sizes: Floats, rows: Ints, values: Floats, shares: Floats) -> Floats:
        """Per subset, how far its distribution function strays from the class's over a tail.

        ``rows`` run from the end of the tail inwards. ``values`` and ``shares`` (of the class)
        are theirs, and ``sizes`` are the subsets' numbers of rows with a value.
        """
        ends = np.flatnonzero(np.append(values[1:] != values[:-1], len(rows) > 0))
        gaps = self._is_held[rows].cumsum(axis=0, dtype=np.uint16)[ends] / np.maximum(sizes, 1)
        gaps -= np.cumsum(shares)[ends, None]
        return np.asarray(np.abs(gaps, gaps).max(axis=0, initial=0))


class _Listed(Membership):
    """For each row of a large class, only the subsets that hold it.

    One walk over a variable's sorted rows then gives every subset's distribution function, so
    that no subset is ever sorted.
    """

    def __init__(self, subsets: Ints, n_rows: int) -> None:
        self.n_subsets, self.n_kept = subsets.shape
        self._starts = np.zeros(n_rows + 2, dtype=np.uint32)
        self._holders = np.empty(subsets.size, dtype=np.uint16)
        _invert(subsets, self._starts, self._holders)

    def count(self, rows: Ints) -> Floats:
        counts = np.zeros(self.n_subsets)
        _count(self._starts, self._holders, np.ascontiguousarray(rows), counts)
        return counts

    def largest_gap(self, sizes: Floats, rows: Ints, values: Floats, shares: Floats) -> Floats:
        state = np.zeros((self.n_subsets, 3))
        state[:, 0] = 1 / np.maximum(sizes, 1)
        rows, values = np.ascontiguousarray(rows), np.ascontiguousarray(values)
        shares = np.ascontiguousarray(shares)
        reached = _walk_tail(self._starts, self._holders, rows, values, shares, state)
        return np.asarray(np.maximum(state[:, 2], reached - state[:, 1]))


# Indices in the kernels are unsigned, which spares numba's check for negative ones.


@shared
def _floyd(
    uniforms: Any, sizes: Any, quotas: Any, marks: Any, offset: Any, mark: int, subset: Any
) -> None:
    """Floyd's algorithm for a subset without repeats, in each stratum.

    Outside a kernel, each of ``uniforms`` and ``offset`` may be a vector, for as many subsets.
    """
    first, filled = 0, 0
    for stratum in range(len(sizes)):
        for last in range(sizes[stratum] - quotas[stratum], sizes[stratum]):
            row = first + np.int64(uniforms[filled] * (last + 1))
            row += (marks[np.uint32(offset + row)] == mark) * (first + last - row)
            marks[np.uint32(offset + row)], subset[filled] = mark, row
            filled += 1
        first += sizes[stratum]


@compiled
def _draw(rng: Any, sizes: Any, quotas: Any, marks: Any, subsets: Any) -> None:
    for at in range(len(subsets)):
        _floyd(rng.random(subsets.shape[1]), sizes, quotas, marks, 0, at + 1, subsets[at])


@compiled
def _invert(subsets: Any, starts: Any, holders: Any) -> None:
    """A counting sort, after which row r is in ``holders[starts[r]:starts[r + 1]]``."""
    for subset in range(len(subsets)):
        for row in subsets[subset]:
            starts[row + 2] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for subset in range(len(subsets)):
        for row in subsets[subset]:
            holders[starts[row + 1]] = subset
            starts[row + 1] += 1


@compiled
def _count(starts: Any, holders: Any, rows: Any, counts: Any) -> None:
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            counts[holders[np.uint32(at)]] += 1


@compiled
def _walk_tail(starts: Any, holders: Any, rows: Any, values: Any, shares: Any, state: Any) -> Any:
    """Per subset, ``state`` holds one row's share, the share passed and the largest gap."""
    before, after, end, last = 0.0, 0.0, 0, len(rows) - 1
    for step in range(len(rows)):
        # Rows come in no order, so their holders are asked for ahead, and before that their place.
        far, near = rows[min(step + 2 * _LOOK_AHEAD, last)], rows[min(step + _LOOK_AHEAD, last)]
        prefetch(np.intp(starts.ctypes.data) + 4 * far)
        for line in range(3):
            prefetch(np.intp(holders.ctypes.data) + 2 * starts[near] + 64 * line)
        if step == end:
            before = after
            while end < len(rows) and values[end] == values[step]:
                after += shares[end]
                end += 1
        for at in range(starts[rows[step]], starts[rows[step] + 1]):
            subset = holders[np.uint32(at)]
            passed = state[subset, 1] + state[subset, 0]
            gap = max(before - state[subset, 1], passed - after)
            state[subset, 1], state[subset, 2] = passed, max(state[subset, 2], gap)
    return after
