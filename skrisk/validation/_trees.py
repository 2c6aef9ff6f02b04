"""Shallow gradient boosting of any likelihood, on columns that are binned once.

scikit-learn's booster has no Cox loss, learns from missingness, and copies the table as float64
for every fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._data import Column, Factor
from skrisk._solvers.families import Family
from skrisk._solvers.kernels.jit import compiled
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._typing import Bools, Floats, Ints

Bytes = NDArray[np.uint8]

_N_TREES = 50
_LEARNING_RATE = 0.15
# A leaf is shrunk as if it also held this much curvature and no gradient.
_RIDGE = 10.0
_N_BINS = 64
# Enough values to place the bins' edges.
_EDGE_ROWS = 20_000
# So many cells pay for waking a thread.
_TASK_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class Binned:
    """``codes`` has a row for each column; a factor's rarest levels share the last code."""

    codes: Bytes
    is_factor: Bools

    @classmethod
    def of(cls, columns: Sequence[Column], rows: Ints, rng: np.random.Generator) -> "Binned":
        """Missing values are drawn from other rows, so that no tree can learn from missingness."""
        codes = np.zeros((len(columns), len(rows)), dtype=np.uint8)

        def fill(at: int) -> Ints:
            column = columns[at].take(rows)
            if not (missing := column.missing).all():
                codes[at] = _codes(column, ~missing)
            return np.flatnonzero(missing)

        with serial_blas():
            for own, missing in zip(
                codes, in_order(fill, range(len(columns)), pays=len(rows) >= LONG_ROWS), strict=True
            ):
                if 0 < len(missing) < len(rows):
                    own[missing] = rng.choice(np.delete(own, missing), len(missing))
        return cls(codes, np.array([isinstance(column, Factor) for column in columns]))


def _codes(column: Column, known: Bools) -> Ints:
    if isinstance(column, Factor):
        by_frequency = np.argsort(np.argsort(-column.counts(), kind="stable"))
        return np.minimum(by_frequency, _N_BINS - 1)[column.codes]
    values = column.values[known]
    values = np.sort(values[:: 1 + len(values) // _EDGE_ROWS])
    edges = np.unique(values)
    if len(edges) >= _N_BINS:
        edges = np.unique(values[np.arange(1, _N_BINS) * len(values) // _N_BINS])
    return _count_below(edges, column.values)


@compiled
def _count_below(edges: Floats, values: Floats) -> Bytes:
    """As ``searchsorted``, whose branches cost more than comparing with so few edges."""
    counts = np.zeros(len(values), np.uint8)
    for start in range(0, len(values), 4096):
        some, found = values[start : start + 4096], counts[start : start + 4096]
        for edge in edges:
            for row in range(len(some)):
                found[row] += edge < some[row]
    return counts


@dataclass(frozen=True, eq=False)
class Tree:
    """A split of one ``column``, whose two sides are trees or values."""

    column: int
    goes_right: Bools
    sides: tuple[Any, Any]

    @property
    def columns(self) -> set[int]:
        return {self.column}.union(*(x.columns for x in self.sides if isinstance(x, Tree)))

    def predict(self, codes: Any) -> Floats:
        """``codes`` gives each column's codes by its position."""
        left, right = (x.predict(codes) if isinstance(x, Tree) else x for x in self.sides)
        return np.where(self.goes_right.take(codes[self.column]), right, left)


def boost(binned: Binned, family: Family, depth: int) -> tuple[list[Tree], Floats]:
    """Fit the first rows, as many as ``family`` has. Returns the trees, and all rows' scores."""
    rows, trees = np.arange(len(family.y), dtype=np.uint32), []
    eta = np.full(binned.codes.shape[1], family.null_intercept)
    family = family.reweighted(family.weights / family.weights.mean())
    for _ in range(_N_TREES):
        at = family.at(eta[: len(rows)])
        terms = np.column_stack([at.residuals, at.curvature])
        tree = _grow(binned, terms, rows, _sums(binned.codes, rows, terms), depth)
        if not isinstance(tree, Tree):
            break
        trees.append(tree)
        eta += tree.predict(binned.codes)
    return trees, eta


def _grow(binned: Binned, terms: Floats, rows: Ints, sums: Floats, depth: int) -> Tree | float:
    """``sums`` holds the rows' residuals and curvature by column and code."""
    # A factor's levels are cut in the order of their own leaf values.
    order = np.tile(np.arange(_N_BINS), (len(sums), 1))
    order[binned.is_factor] = np.argsort(_value(sums[binned.is_factor]), kind="stable")
    column, cut = _best_cut(sums, order)
    if column < 0:
        return float(_value(sums[0].sum(axis=0)))
    goes_right = np.argsort(order[column]) > cut
    if depth == 1:
        left, right = (_value(sums[column, side].sum(axis=0)) for side in (~goes_right, goes_right))
        return Tree(column, goes_right, (left, right))
    is_right = goes_right.take(binned.codes[column].take(rows))
    parts = rows[~is_right], rows[is_right]
    # Only the smaller side needs a pass over its rows.
    small = int(len(parts[1]) < len(parts[0]))
    own = _sums(binned.codes, parts[small], terms.take(parts[small], 0))
    a, b = (
        _grow(binned, terms, parts[at], own if at == small else sums - own, depth - 1)
        for at in (0, 1)
    )
    return Tree(column, goes_right, (a, b))


def _value(sums: Floats) -> Floats:
    return _LEARNING_RATE * sums[..., 0] / (sums[..., 1] + _RIDGE)


def _sums(codes: Bytes, rows: Ints, terms: Floats) -> Floats:
    sums = np.zeros((len(codes), _N_BINS, 2))
    # As one complex number, a residual and its curvature are added in one instruction.
    pairs, totals = terms.view(complex)[:, 0], sums.view(complex)[:, :, 0]
    step = 4 * -(-_TASK_CELLS // max(1, 4 * len(rows)))
    strips = [slice(start, start + step) for start in range(0, len(codes), step)]
    list(in_order(lambda own: _add_pairs(codes[own], rows, pairs, totals[own]), strips))
    return sums


@compiled
def _add_pairs(codes: Bytes, rows: Ints, pairs: Any, sums: Any) -> None:
    last = len(codes) - 1
    # A stretch of rows stays in the cache while every column passes over it.
    for start in range(0, len(rows), 8192):
        some, their = rows[start : start + 8192], pairs[start : start + 8192]
        # Taking four columns in turn, no addition waits for the one before it.
        for column in range(0, len(codes), 4):
            found = np.zeros((4, _N_BINS), np.complex128)
            a, b = codes[column], codes[min(column + 1, last)]
            c, d = codes[min(column + 2, last)], codes[min(column + 3, last)]
            for at in range(len(some)):
                row, pair = some[at], their[at]
                found[0, a[row]] += pair
                found[1, b[row]] += pair
                found[2, c[row]] += pair
                found[3, d[row]] += pair
            for own in range(min(4, len(codes) - column)):
                for code in range(_N_BINS):
                    sums[column + own, code] += found[own, code]


@compiled
def _best_cut(sums: Floats, order: Ints) -> tuple[int, int]:
    """The column and the last place on the left of the split that gains most; -1 if none does."""
    residual, curvature = sums[0, :, 0].sum(), sums[0, :, 1].sum()
    best, found = residual**2 / (curvature + _RIDGE) + 1e-9, (-1, -1)
    for column in range(len(sums)):
        r = c = 0.0
        for place in range(_N_BINS - 1):
            r += sums[column, order[column, place], 0]
            c += sums[column, order[column, place], 1]
            gain = r**2 / (c + _RIDGE) + (residual - r) ** 2 / (curvature - c + _RIDGE)
            if gain > best:
                best, found = gain, (column, place)
    return found
