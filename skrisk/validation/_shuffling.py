"""How much worse boosting predicts held-out rows when one variable is shuffled among alike rows."""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from skrisk._cohort import Cohort
from skrisk._data import Numeric
from skrisk._outcomes import RowLoss
from skrisk._typing import Bools, Floats, Ints
from skrisk.validation._trees import Binned, Tree, boost
from skrisk.validation._variables import Variable, standardised

BLOCK_ROWS = 4
_DEPTH = 2
# The regressions that say which rows are alike gain nothing from more rows than this.
_RIDGE_ROWS = 20_000
# A variable can stand in for one on which it has this standardised slope.
_NEIGHBOUR_SLOPE = 0.1
# Squares are cut off here, so that outliers do not decide which rows are alike.
_LARGEST_DEVIATE = 3


@dataclass(frozen=True, eq=False)
class Stages:
    """Rows in the random ``order`` of ``binned``; part ``k`` ends at ``ends[k]``."""

    cohort: Cohort
    variables: list[Variable]
    binned: Binned
    order: Ints
    ends: Ints

    def score(self, stage: int, _: np.random.Generator) -> Floats:
        """By variable: the rise in loss in part ``stage + 1``, and two variances of it.

        The model has seen only earlier parts, so the stages' sums are uncorrelated and their
        variances add. With ordinary folds, a chance association would count from both its sides.
        """
        start, stop = self.ends[stage : stage + 2]
        train, test = self.order[:start], self.order[start:stop]
        trees, eta = boost(self.binned, self.cohort.take(train).family(), _DEPTH)
        held_out = _HeldOut.of(
            self.cohort.take(test), self.binned.codes[:, start:stop], eta[start:stop]
        )
        used = sorted(set().union(*(tree.columns for tree in trees)))
        sums = np.zeros((len(self.variables), 3))
        for position, blocks in zip(used, _alike(self.variables, used, train, test), strict=True):
            own = [tree for tree in trees if position in tree.columns]
            sums[position] = held_out.rise(own, position, blocks)
        return sums


@dataclass(frozen=True, eq=False)
class _HeldOut:
    cohort: Cohort
    codes: Ints
    eta: Floats
    loss: RowLoss

    @classmethod
    def of(cls, cohort: Cohort, codes: Ints, eta: Floats) -> "_HeldOut":
        return cls(cohort, codes, eta, cohort.outcome.row_loss(cohort.family(), eta))

    def _losses(self, rows: Ints, change: Floats | float) -> Floats:
        return self.loss(rows, self.eta[rows] + change)

    def rise(self, trees: list[Tree], position: int, blocks: Ints) -> tuple[float, float, float]:
        """Rotate one variable within blocks of rows.

        For noise, the true order is any of a block's rotations with equal chance, which gives the
        first variance. The second, from the rises by block or by cluster, guards against a long
        upper tail and allows for the design.
        """
        codes = {at: self.codes[at][blocks] for tree in trees for at in tree.columns}
        weights = self.cohort.weights.shares[blocks] * self.cohort.n_rows
        before, true = sum(tree.predict(codes) for tree in trees), self._losses(blocks, 0.0)
        rises = np.zeros((BLOCK_ROWS, *blocks.shape))
        for shift in range(1, BLOCK_ROWS):
            moved = ChainMap({position: np.roll(codes[position], shift, axis=1)}, codes)
            after = self._losses(blocks, sum(tree.predict(moved) for tree in trees) - before)
            # The donor's weight makes the shuffled values those of the population.
            rises[shift] = (after - true) * weights * np.roll(weights, shift, axis=1)
        by_row = rises.mean(axis=0)
        totals = by_row.sum(axis=1)
        if self.cohort.sampling.is_clustered:
            totals = np.bincount(self.cohort.sampling.units[blocks].ravel(), by_row.ravel())
        return (
            float(by_row.sum()),
            float(rises.sum(axis=2).var(axis=0).sum()),
            float(totals @ totals),
        )


def _alike(variables: list[Variable], used: list[int], train: Ints, test: Ints) -> Iterator[Ints]:
    """For each variable ``used``, blocks of test rows in which the others predict it alike.

    A row is left out if it lacks the variable, or one that it could stand in for.
    """
    if not used:
        return
    known, owners = _predictors(variables, used, train[:_RIDGE_ROWS])
    precision = linalg.inv(known.T @ known + known.shape[1] * np.eye(known.shape[1]))
    slopes = np.column_stack(
        [_ridge_slopes(known, precision, owners == at, variables[at].term.width) for at in used]
    )
    parts = np.array_split(test, 1 + len(test) // _RIDGE_ROWS)
    expected = np.vstack([_predictors(variables, used, rows)[0] @ slopes for rows in parts])
    gaps = {at: variables[at].column.take(test).missing for at in used}
    least = max(_NEIGHBOUR_SLOPE, 4 / np.sqrt(len(known)))
    for position, own, predicted in zip(used, slopes.T, expected.T, strict=True):
        needed = {position, *owners[np.abs(own) > least].tolist()}.intersection(used)
        rows = np.flatnonzero(~np.any([gaps[at] for at in needed], axis=0))
        rows = rows[: len(rows) // BLOCK_ROWS * BLOCK_ROWS]
        # Rounding keeps ties in their random order, whatever the last digits of the arithmetic.
        yield rows[np.argsort(predicted[rows].round(9), kind="stable")].reshape(-1, BLOCK_ROWS)


def _predictors(variables: list[Variable], used: list[int], rows: Ints) -> tuple[Floats, Ints]:
    """Every variable's terms, the squares of the numbers ``used``, and each column's variable."""
    blocks = [standardised(variable.expand(rows)) for variable in variables]
    for at in used:
        if isinstance(variables[at].column, Numeric):
            square = np.minimum(blocks[at] ** 2, _LARGEST_DEVIATE**2)
            square[variables[at].column.take(rows).missing] = np.nan
            blocks[at] = np.hstack([blocks[at], standardised(square)])
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    # Thin blocks are slow to join side by side in C order.
    return np.vstack([block.T for block in blocks]).T, owners


def _ridge_slopes(known: Floats, precision: Floats, is_own: Bools, width: int) -> Floats:
    """Those of a number on the other variables; for a factor, of its best predicted contrast."""
    slopes = -linalg.solve(precision[np.ix_(is_own, is_own)], precision[is_own]).T[:, :width]
    slopes[is_own] = 0
    if width == 1:
        return np.asarray(slopes[:, 0])
    predicted = known @ slopes
    return np.asarray(slopes @ np.linalg.eigh(predicted.T @ predicted)[1][:, -1])
