"""A variable's distribution in one class, and how far subsets of the class are from it.

A variable lists only the rows that lack its commonest value, so a sparse column stays sparse.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from scipy.special import chdtrc, kolmogorov

from skrisk._data import Column, Factor, Numeric, Table, read_vector
from skrisk._solvers.kernels.sorting import in_ascending_order
from skrisk._solvers.threads import in_order
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError
from skrisk.sampling._candidates import Membership, Plan

_Result = TypeVar("_Result")

_MOST_BINS = 32
_KEPT_CELLS = 1 << 23


@dataclass(frozen=True)
class Totals:
    """Sums over rows that a subset should share with its class, as entries of a sparse matrix.

    Row ``rows[i]`` adds ``amounts[i]`` to total ``which[i]``.
    """

    rows: Ints
    which: Ints
    amounts: Floats


@dataclass(frozen=True)
class Levels:
    """A factor. ``rows`` are sorted by their level's code, ``codes``, which skips no number."""

    test: ClassVar[str] = "chi-square"
    name: str
    plan: Plan
    rows: Ints
    codes: Ints

    @cached_property
    def _shares(self) -> Floats:
        """Each level's share of the class, the commonest last."""
        shares = np.bincount(self.codes, self.plan.fractions[self.rows]) / self.plan.n_kept
        return np.append(shares, 1 - shares.sum())

    def compare(self, subsets: Membership) -> tuple[Floats, Floats]:
        """Pearson's goodness-of-fit statistic and its p-value, per subset."""
        statistic, rest = np.zeros(subsets.n_subsets), np.full(subsets.n_subsets, subsets.n_kept)
        if not len(self.rows):
            return statistic, statistic + 1
        expected = self._shares * subsets.n_kept
        ends = np.cumsum(np.bincount(self.codes))
        for level, rows in enumerate(np.split(self.rows, ends[:-1])):
            counts = subsets.count(rows)
            statistic += (counts - expected[level]) ** 2 / expected[level]
            rest = rest - counts
        statistic += (rest - expected[-1]) ** 2 / expected[-1]
        return statistic, chdtrc(len(expected) - 1, statistic)

    def standardized_difference(self, is_kept: Bools) -> float:
        """The largest over the levels' indicators."""
        if not len(self.rows):
            return 0.0
        kept = np.bincount(self.codes, is_kept[self.rows]) / self.plan.n_kept
        gaps = np.append(kept, 1 - kept.sum()) - self._shares
        return float(np.max(np.abs(gaps) / np.sqrt(self._shares * (1 - self._shares))))

    def totals(self) -> Totals:
        """The count of each level, in standard deviations."""
        shares = self._shares[:-1]
        return Totals(self.rows, self.codes, 1 / np.sqrt(shares * (1 - shares))[self.codes])


@dataclass(frozen=True)
class Numbers:
    """A numeric variable. ``rows`` are sorted by ``values``; other rows are ``mode`` or missing."""

    test: ClassVar[str] = "Kolmogorov-Smirnov"
    name: str
    plan: Plan
    rows: Ints
    values: Floats
    mode: float
    missing: Ints

    @cached_property
    def _n_below(self) -> int:
        return int(np.searchsorted(self.values, self.mode))

    @cached_property
    def _expected_present(self) -> float:
        return float(self.plan.n_kept - self.plan.fractions[self.missing].sum())

    @cached_property
    def _shares(self) -> Floats:
        fractions = self.plan.fractions
        own = fractions[self.rows] if len(self.plan.sizes) > 1 else fractions[: len(self.rows)]
        return own / self._expected_present

    @cached_property
    def _class_size(self) -> float:
        """The number of rows with a value; Kish's effective number if strata weight them."""
        squares = np.sum(self.plan.quotas**2 / self.plan.sizes)
        squares -= np.sum(self.plan.fractions[self.missing] ** 2)
        return float(self._expected_present**2 / squares)

    @cached_property
    def _standardized(self) -> tuple[Floats, float]:
        """The values and their mean, in standard deviations from the mode."""
        if not len(self.rows):
            return self.values, 0.0
        # Halving and rescaling keep the differences and their squares finite.
        offsets = self.values / 2 - self.mode / 2
        offsets /= max(-offsets[0], offsets[-1], np.finfo(float).tiny)
        mean = self._shares @ offsets
        variance = self._shares @ (offsets - mean) ** 2 + (1 - self._shares.sum()) * mean**2
        sd = np.sqrt(variance) or 1.0
        return offsets / sd, float(mean / sd)

    def compare(self, subsets: Membership) -> tuple[Floats, Floats]:
        """The two-sample statistic and its p-value in the limiting distribution, per subset."""
        sizes = subsets.n_kept - subsets.count(self.missing)
        lower, upper = np.s_[: self._n_below], np.s_[self._n_below :]
        columns: Any = self.rows, self.values, self._shares
        below = subsets.largest_gap(sizes, *(x[lower] for x in columns))
        above = subsets.largest_gap(sizes, *(x[upper][::-1] for x in columns))
        statistic = np.maximum(below, above)
        p = kolmogorov(np.sqrt(sizes * self._class_size / (sizes + self._class_size)) * statistic)
        return np.where(sizes > 0, statistic, np.nan), np.where(sizes > 0, p, 0)

    def standardized_difference(self, is_kept: Bools) -> float:
        values, mean = self._standardized
        n_present = self.plan.n_kept - np.count_nonzero(is_kept[self.missing])
        return (
            abs(float(values[is_kept[self.rows]].sum() / n_present) - mean) if n_present else np.nan
        )

    def totals(self) -> Totals:
        """The standardised sum, then the counts in quantile bins, which together weigh as much."""
        values, mean = self._standardized
        passed = np.cumsum(self._shares)
        passed[self._n_below :] += 1 - self._shares.sum()
        # Tied values share the bin of the first of them.
        is_first = np.diff(values, prepend=-np.inf) > 0
        passed = np.maximum.accumulate(np.where(is_first, passed, 0))
        n_bins = np.clip(self.plan.n_kept // 4, 2, _MOST_BINS)
        bins = 1 + (passed * n_bins).astype(int)
        which = np.append(np.zeros(len(values) + len(self.missing), int), bins)
        amounts = np.concatenate([values, np.full(len(self.missing), mean), np.ones(len(values))])
        return Totals(np.concatenate([self.rows, self.missing, self.rows]), which, amounts)


Variable: TypeAlias = Levels | Numbers


@dataclass(frozen=True)
class Scored:
    """The columns to score. If ``are_named``, one that is no variable is an error.

    ``extras`` are scored after them: the weights, and the times of a follow-up.
    """

    table: Table
    positions: list[int]
    factors: set[int]
    extras: list[Column]
    are_named: bool

    def read(self, position: int) -> Column:
        return self.table.read(position, "factor" if position in self.factors else "auto")


class ClassVariables:
    """The scored variables in some rows. Large tables are read anew, a column at a time."""

    def __init__(self, scored: Scored, rows: Ints, plan: Plan) -> None:
        self.plan = plan
        self._scored, self._rows = scored, rows
        self._kept: list[Variable] | None = None
        self.cells_per_row = float(len(scored.positions))
        if scored.table.is_sparse:
            self._sparse = scored.table.take_rows(rows).tocsc()
            self._sparse.sum_duplicates()
            self._sparse.eliminate_zeros()
            stored = np.diff(self._sparse.indptr)[scored.positions].sum()
            self.cells_per_row = stored / len(rows)
        is_small = self.cells_per_row * len(rows) <= _KEPT_CELLS
        self._kept = list(self.each(lambda variable: variable)) if is_small else None

    def each(self, function: Callable[[Variable], _Result]) -> Iterator[_Result]:
        """Apply ``function`` to every variable, in order; in threads if they are read anew."""
        if self._kept is not None:
            yield from map(function, self._kept)
            return
        sources: list[int | Column] = [*self._scored.positions, *self._scored.extras]
        for results in in_order(lambda source: list(map(function, self._read(source))), sources):
            yield from results

    def _read(self, source: int | Column) -> list[Variable]:
        if not isinstance(source, int):
            return self._of_column(source.take(self._rows))
        try:
            return self._read_position(source)
        except InputError:
            # Rows can be drawn whatever a column holds, so one that no model could read is carried.
            if self._scored.are_named or source in self._scored.factors:
                raise
        return []

    def _read_position(self, position: int) -> list[Variable]:
        table, is_factor = self._scored.table, position in self._scored.factors
        name = table.names[position]
        if table.is_sparse and not is_factor:
            own = slice(*self._sparse.indptr[position : position + 2])
            column = read_vector(self._sparse.data[own].astype(float), name)
            assert isinstance(column, Numeric)
            return _numbers(name, self.plan, self._sparse.indices[own], column.values)
        stored = None if is_factor or table.is_frame else table.stored_column(position)
        if stored is None:
            return self._of_column(self._scored.read(position).take(self._rows))
        # A column of an array is scattered in memory, so it is walked only once.
        return self._of_column(read_vector(np.ascontiguousarray(stored), name).take(self._rows))

    def _of_column(self, column: Column) -> list[Variable]:
        if isinstance(column, Factor):
            return [_levels(column.name, self.plan, column.codes + 1)]
        values = column.values.astype(float, copy=False)
        nonzero = np.flatnonzero(values != 0)
        is_full = len(nonzero) == len(values)
        return _numbers(column.name, self.plan, nonzero, values if is_full else values[nonzero])


def _levels(name: str, plan: Plan, codes: Ints) -> Levels:
    counts = np.bincount(codes)
    counts[np.argmax(counts)] = 0
    rows = np.flatnonzero(counts[codes])
    renumbered = (np.cumsum(counts > 0) - 1).astype(np.int16)[codes[rows]]
    order = np.argsort(renumbered, kind="stable")
    return Levels(name, plan, rows[order].astype(np.uint32), renumbered[order])


def _numbers(name: str, plan: Plan, rows: Ints, values: Floats) -> list[Variable]:
    """From a column's non-zero cells: the variable and, if some are missing, its missingness."""
    rows, mode = rows.astype(np.uint32), 0.0
    missing = rows[np.isnan(values)]
    if len(missing) == plan.n_rows:
        return [Levels(name, plan, missing[:0], np.zeros(0, int))]
    if 2 * len(rows) < plan.n_rows:
        order, values = _sorted(values, len(rows) - len(missing))
        rows = rows[order]
    else:
        if len(rows) < plan.n_rows:
            stored, values = values, np.zeros(plan.n_rows)
            values[rows] = stored
        rows, values = _sorted(values, plan.n_rows - len(missing))
        runs = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
        longest = int(np.argmax(np.diff(runs)))
        mode, run = values[runs[longest]], slice(*runs[longest : longest + 2])
        rows, values = np.delete(rows, run), np.delete(values, run)
    numbers = Numbers(name, plan, rows, values, mode, missing)
    if not len(missing):
        return [numbers]
    return [numbers, Levels(f"{name}[missing]", plan, missing, np.zeros(len(missing), int))]


def _sorted(values: Floats, n_present: int) -> tuple[Ints, Floats]:
    order, ordered = in_ascending_order(values)
    return order[:n_present], ordered[:n_present]
