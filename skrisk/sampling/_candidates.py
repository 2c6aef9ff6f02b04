"""Many random subsets of one class, stored so that a variable is tested on all of them at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skrisk._solvers.kernels import prefetch
from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Floats, Ints

MOST_AT_ONCE = np.iinfo(np.uint16).max
_LOOK_AHEAD = 8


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

    def draw(self, n_subsets: int, rng: np.random.Generator) -> Ints:
        """Draw subsets, shape (n_subsets, n_kept). The first do not depend on how many follow."""
        subsets = np.empty((n_subsets, self.n_kept), dtype=np.uint32)
        _draw(rng, self.sizes, self.quotas, np.zeros(self.n_rows, dtype=np.uint16), subsets)
        return subsets


class Membership:
    """For each row, the subsets that hold it.

    One walk over a variable's sorted rows then gives every subset's distribution function, so
    that no subset is ever sorted.
    """

    def __init__(self, subsets: Ints, n_rows: int) -> None:
        self.n_subsets, self.n_kept = subsets.shape
        self._starts = np.zeros(n_rows + 2, dtype=np.uint32)
        self._holders = np.empty(subsets.size, dtype=np.uint16)
        _invert(subsets, self._starts, self._holders)

    def count(self, rows: Ints) -> Floats:
        """How many of ``rows`` each subset holds."""
        counts = np.zeros(self.n_subsets)
        _count(self._starts, self._holders, np.ascontiguousarray(rows), counts)
        return counts

    def largest_gap(self, rows: Ints, values: Floats, shares: Floats, sizes: Floats) -> Floats:
        """Per subset, how far its distribution function strays from the class's over a tail.

        ``rows`` run from the end of the tail inwards. ``values`` and ``shares`` (of the class)
        are theirs, and ``sizes`` are the subsets' numbers of rows with a value.
        """
        state = np.zeros((self.n_subsets, 3))
        state[:, 0] = 1 / np.maximum(sizes, 1)
        rows, values = np.ascontiguousarray(rows), np.ascontiguousarray(values)
        shares = np.ascontiguousarray(shares)
        reached = _walk_tail(self._starts, self._holders, rows, values, shares, state)
        return np.asarray(np.maximum(state[:, 2], reached - state[:, 1]))


# Indices in the kernels are unsigned, which spares numba's check for negative ones.


@compiled
def _draw(rng: Any, sizes: Any, quotas: Any, taken_by: Any, subsets: Any) -> None:
    """Floyd's algorithm for a subset without repeats, in each stratum."""
    for subset in range(len(subsets)):
        first, filled = 0, 0
        for stratum in range(len(sizes)):
            for last in range(sizes[stratum] - quotas[stratum], sizes[stratum]):
                row = np.uint32(first + int(rng.random() * (last + 1)))
                if taken_by[row] == subset + 1:
                    row = np.uint32(first + last)
                taken_by[row] = subset + 1
                subsets[subset, filled] = row
                filled += 1
            first += sizes[stratum]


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
