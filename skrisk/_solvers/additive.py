"""Ridge regression on coded columns, with its variances estimated by empirical Bayes.

The coefficients of one kind in one column are a group, and are normal around zero. Their variance
is that of the kind, times a factor of the group's own, which is shrunk towards 1. Both maximise
Laplace's approximation of the marginal likelihood, by the fixed point of MacKay (1992).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skrisk._solvers.families import Evaluation, Family
from skrisk._solvers.kernels.squares import Square
from skrisk._solvers.newton.ascent import Point, ascend, cholesky, inverse_cholesky, solve
from skrisk._solvers.threads import LONG_ROWS, in_order
from skrisk._typing import Floats, Ints

#: The kinds of coefficient.
LINE, WAVE, MISSING = _KINDS = range(3)
# A kind's variance is shrunk by one degree of freedom towards this, shared among its groups, so
# that more columns of noise are not expected to explain more. A factor is shrunk to 1 by four.
_USUAL_TOTAL, _KIND_DF, _GROUP_DF = 0.2, 1.0, 4.0
# This much of a penalty defines the intercept of a family that has none.
_INTERCEPT_PRECISION = 1e-6
_MOST_ROUNDS, _UPDATES_A_ROUND, _STEPS_A_ROUND = 20, 3, 2
# The variances are settled once new ones move the model by this chi-square for each coefficient.
_SETTLED = 1e-3
_TOLERANCE = 1e-6
_BLOCK_ROWS, _COLUMNS_A_TASK = 2048, 16
# Beyond this many rows times squared coefficients, the Hessian comes from a sample of the rows.
_EXACT_WORK, _ROWS_PER_COEF = 2e10, 25


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """Row ``i`` has the terms ``table[codes[i]]``, whose coefficients are of these ``kinds``.

    ``basis`` turns those coefficients into the effects that a model keeps.
    """

    codes: Ints
    table: Floats
    kinds: Ints
    basis: Floats


class CodedMatrix:
    """An intercept and coded columns. A product with a vector costs one look-up for each cell."""

    def __init__(self, columns: Sequence[CodedColumn], n_rows: int) -> None:
        self.n_rows, widths = n_rows, [len(column.kinds) for column in columns]
        ends = np.cumsum([1, *widths]).tolist()
        self.size, self.slices = ends[-1], list(map(slice, ends, ends[1:]))
        self.kinds = np.concatenate([np.zeros(0, int), *(column.kinds for column in columns)])
        pairs = np.repeat(np.arange(len(columns)), widths) * len(_KINDS) + self.kinds
        self.groups = np.unique(pairs, return_inverse=True)[1]
        used = [(x, own) for x, own in zip(columns, self.slices, strict=True) if len(x.kinds)]
        starts = range(0, len(used), _COLUMNS_A_TASK)
        self._used, self._tasks = used, [used[at : at + _COLUMNS_A_TASK] for at in starts]

    def times(self, coef: Floats) -> Floats:
        def total(task: list[tuple[CodedColumn, slice]]) -> Floats:
            part = np.zeros(self.n_rows)
            for column, own in task:
                part += (column.table @ coef[own]).take(column.codes, mode="clip")
            return part

        parts = in_order(total, self._tasks, pays=self.n_rows >= LONG_ROWS)
        return sum(parts, np.full(self.n_rows, coef[0]))

    def sums(self, amounts: Floats) -> Floats:
        def totals(task: list[tuple[CodedColumn, slice]]) -> list[Floats]:
            return [np.bincount(x.codes, amounts, len(x.table)) @ x.table for x, _ in task]

        parts = in_order(totals, self._tasks, pays=self.n_rows >= LONG_ROWS)
        return np.concatenate([[amounts.sum()], *(sums for part in parts for sums in part)])

    def take(self, rows: Ints, dtype: type = float) -> Floats:
        block: Floats = np.ones((len(rows), self.size), dtype)
        for column, own in self._used:
            block[:, own] = column.table.take(column.codes[rows], axis=0)
        return block

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self.n_rows, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, self.n_rows)
            yield slice(start, stop), self.take(np.arange(start, stop))

    def information(self, at: Evaluation) -> Floats:
        """Exact or, for a large table, from rows drawn in proportion to their curvature."""
        n_drawn = max(int(_EXACT_WORK / self.size**2), _ROWS_PER_COEF * self.size)
        if n_drawn >= self.n_rows:
            return at.information(self.blocks)
        passed = np.cumsum(at.curvature)
        step = passed[-1] / n_drawn
        rows, times = np.unique(
            np.searchsorted(passed, step * (np.arange(n_drawn) + 0.5)), return_counts=True
        )

        def square(part: slice) -> Floats:
            total = Square(self.size, np.float32)
            total.add(self.take(rows[part], np.float32), step * times[part])
            return total.total()

        parts = [slice(at, at + 2 * _BLOCK_ROWS) for at in range(0, len(rows), 2 * _BLOCK_ROWS)]
        return sum(in_order(square, parts), np.zeros((self.size, self.size)))


def fit_ridge(matrix: CodedMatrix, family: Family, inflation: Floats) -> tuple[Floats, float]:
    """The intercept and coefficients, and the latter's effective number.

    ``inflation`` is each coefficient's design effect, by which the likelihood overstates what is
    known of it.
    """
    last: list[tuple[Floats, Evaluation, Floats]] = []

    def evaluated(coef: Floats) -> tuple[Evaluation, Floats]:
        if not (last and last[0][0] is coef):
            at = family.at(matrix.times(coef))
            last[:] = [(coef, at, matrix.sums(at.residuals))]
        return last[0][1:]

    def point(precision: Floats, factor: Floats, coef: Floats) -> Point:
        at, gradient = evaluated(coef)
        value = np.nan_to_num(at.loglik - precision @ coef**2 / 2, nan=-np.inf, neginf=-np.inf)
        return Point(coef, float(value), gradient - precision * coef, factor)

    coef = np.append(family.null_intercept, np.zeros(matrix.size - 1))
    prior = _Prior(matrix.kinds, matrix.groups, inflation)
    for number in range(_MOST_ROUNDS):
        at, gradient = evaluated(coef)
        information = matrix.information(at)
        for _ in range(_UPDATES_A_ROUND):
            df = prior.update(information, gradient + information @ coef)
        objective = partial(
            point, prior.precision, cholesky(information + np.diag(prior.precision))
        )
        start = objective(coef)
        move = start.gradient @ solve(start.cholesky, start.gradient)
        if move < _SETTLED * matrix.size or number == _MOST_ROUNDS - 1:
            break
        # Far from the maximum, a new Hessian is worth more than a second step.
        steps = _STEPS_A_ROUND if number else 1
        coef = ascend(objective, start, tol=_TOLERANCE, max_iter=steps, memory=steps)[0].coef
    tol = _TOLERANCE * matrix.size
    return ascend(objective, start, tol=tol, max_iter=200, memory=20, last_step=True)[0].coef, df


class _Prior:
    def __init__(self, kinds: Ints, groups: Ints, inflation: Floats) -> None:
        self._kinds, self._groups, self._inflation = kinds, groups, inflation
        n_groups = np.bincount(kinds, 1 / np.bincount(groups)[groups])
        self._usual: Floats = _USUAL_TOTAL / np.maximum(n_groups, 1)
        self._variances: Floats = self._usual[kinds]
        self._factors: Floats = np.ones(len(kinds))

    @property
    def precision(self) -> Floats:
        return np.append(_INTERCEPT_PRECISION, self._inflation / (self._variances * self._factors))

    def update(self, information: Floats, right: Floats) -> float:
        """One step on a quadratic log-likelihood. Returns the effective number of coefficients."""
        factor = cholesky(information + np.diag(precision := self.precision))
        squares, half = solve(factor, right)[1:] ** 2, inverse_cholesky(factor)
        df = (1 - precision * np.einsum("ij,ij->j", half, half))[1:]

        def pooled(by: Ints, amounts: Floats, usual: Floats | float, weight: float) -> Floats:
            totals = np.bincount(by, amounts) + weight * usual
            return np.asarray(totals / (np.bincount(by, df) + weight))[by]

        self._variances = pooled(self._kinds, squares / self._factors, self._usual, _KIND_DF)
        self._factors = pooled(self._groups, squares / self._variances, 1, _GROUP_DF)
        return float(df.sum())
