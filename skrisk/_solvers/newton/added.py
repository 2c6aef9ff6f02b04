"""Many models that each add a few columns to one fitted model, and share its passes over the rows.

The information on the shared terms barely changes, so it is kept. That on the added columns is
exact: a pass multiplies the Hessian by those columns less their regression on the shared terms,
and what is left across the two corrects that regression for the next pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skrisk._solvers.families import Evaluation, Family
from skrisk._solvers.newton.ascent import Point, ascend_together, cholesky, inverse, solve
from skrisk._solvers.newton.likelihood import curved
from skrisk._solvers.newton.maximum import Maximum
from skrisk._typing import Bools, Floats

# One model's part of a block stays in the cache, yet outlasts the interpreter's work on it.
_BLOCK_ROWS = 1 << 15
# The error of the linear predictors at which the information is taken.
_ERROR = 1e-6
# The decrement at which a model without added columns, whose likelihood alone counts, is done.
_DECREMENT = 1e-6
# A model that is still open after so many passes gets its own information on the shared terms.
_SHARED_PASSES, _MOST_STEPS = 5, 10
# The largest share of a column's information that the last pass may correct, and the least that
# the shared terms must leave it.
_MOST_CORRECTED, _LEAST_LEFT = 1e-5, 1e-7


@dataclass(frozen=True, eq=False)
class Added:
    """The added columns' coefficients and their covariance, and the log-likelihood."""

    coef: Floats
    covariance: Floats
    loglik: float


class Additions:
    """Fits that begin at the maximum ``base``, which must be a finite one."""

    def __init__(self, base: Maximum) -> None:
        self._base, terms, family = base, base.likelihood.terms, base.likelihood.family
        step = _BLOCK_ROWS if family.has_intercept else terms.n_rows
        self._slices = [slice(start, start + step) for start in range(0, terms.n_rows, step)]
        self._blocks = [terms.take(rows) for rows in self._slices]
        self._families = self._in_blocks(family)
        self._total = base.likelihood.at(base.point.coef).curvature.sum()

    def _in_blocks(self, family: Family) -> list[Family]:
        return [family[rows] for rows in self._slices] if self._slices[1:] else [family]

    def fit(self, additions: Sequence[tuple[Floats, Bools | None]]) -> list[list[Added] | None]:
        """Add each of the columns (width, n_rows), on the rows where they are known.

        A result has the model without them and that with them, or is None if it needs more care:
        under separation, for example. The columns are overwritten.
        """
        base, groups = self._base, []
        for columns, known in additions:
            family, families = base.likelihood.family, self._families
            if known is not None:
                families = self._in_blocks(family.reweighted(family.weights * known))
            lower = base.point.cholesky * (1 if known is None else known.mean() ** 0.5)
            widths = [columns] if known is None else [columns[:0], columns]
            groups.append([_Model(x, known, families, lower) for x in widths])
        models = [model for group in groups for model in group]

        def evaluate(numbers: Sequence[int], coefs: list[Floats]) -> list[Point]:
            return self._pass([models[at] for at in numbers], coefs)

        starts = [np.append(base.point.coef, np.zeros(model.width)) for model in models]
        ends = ascend_together(
            evaluate,
            evaluate(range(len(models)), starts),
            tol=self._tolerance,
            max_iter=_MOST_STEPS,
            limit=self._safe_share,
            last_step=True,
        )
        found = {model: model.result(*end) for model, end in zip(models, ends, strict=True)}
        null = Added(np.zeros(0), np.zeros((0, 0)), base.point.value)
        pairs = ([null, *(found[model] for model in group)][-2:] for group in groups)
        return [[x for x in pair if x] if all(pair) else None for pair in pairs]

    def _tolerance(self, point: Point, step: Floats) -> float:
        own = point.cholesky.diagonal()[len(self._base.point.coef) :] ** 2
        return float(_ERROR**2 * own.min(initial=self._total)) if len(own) else _DECREMENT

    def _safe_share(self, coef: Floats, step: Floats) -> float:
        """Newton's step overshoots a rare exposure's ratio, which it takes for its logarithm."""
        length = np.abs(step[len(self._base.point.coef) :]).max(initial=1)
        return float((1 + np.log(length)) / length)

    def _pass(self, models: Sequence["_Model"], coefs: Sequence[Floats]) -> list[Point]:
        """A model has a row for its linear predictor, and one for each added column."""
        size = len(self._base.point.coef)
        stacked = np.vstack([x for m, c in zip(models, coefs, strict=True) for x in m.rows(c)])
        ends = np.cumsum([1 + model.width for model in models])[:-1]
        across, space = (
            np.zeros((len(stacked), size)),
            np.empty(len(stacked) * len(self._blocks[0])),
        )
        for number, (rows, block) in enumerate(zip(self._slices, self._blocks, strict=True)):
            values = space[: len(stacked) * len(block)].reshape(len(stacked), -1)
            np.matmul(stacked, block.T, out=values)
            for model, coef, own in zip(models, coefs, np.split(values, ends), strict=True):
                model.visit(number, rows, block, coef[size:], own)
            across += values @ block
        return [m.point(*x) for m, *x in zip(models, coefs, np.split(across, ends), strict=True)]


class _Model:
    """One model's sums in a pass, and what it has learnt of its information."""

    def __init__(
        self, columns: Floats, known: Bools | None, families: list[Family], lower: Floats
    ) -> None:
        self.width, self._columns, self._families = len(columns), columns, families
        self._scale = np.array([_standardize(column, known) for column in columns])
        self._lower, self._slopes = lower, np.zeros((self.width, len(lower)))
        self._n_passes, self._is_sound = 0, True

    def rows(self, coef: Floats) -> tuple[Floats, Floats]:
        """Begin a pass; return the coefficients of the shared terms that it needs."""
        self._n_passes += 1
        self._loglik, self._score = 0.0, np.zeros(self.width)
        self._square, self._shared = np.zeros((self.width,) * 2), np.zeros_like(self._lower)
        return coef[: len(self._lower)], self._slopes

    def visit(self, number: int, rows: slice, block: Floats, coef: Floats, own: Floats) -> None:
        """Turn the block's products with ``rows`` into those that are summed across it."""
        family, columns, eta = self._families[number], self._columns[:, rows], own[0]
        if coef.any():
            eta += columns[0] * coef[0] if self.width == 1 else coef @ columns
        at: Evaluation = family.at(eta)
        self._loglik += at.loglik
        if not np.isfinite(at.loglik):
            return
        if self._n_passes > _SHARED_PASSES:
            self._shared += at.information(lambda: [(slice(None), block)])
        if self.width:
            left = np.subtract(columns, own[1:], out=own[1:]).T
            rule, *per_row = curved(family, eta, at, lambda: [(slice(None), left)])
            pushed = rule(left, *per_row)
            self._square += left.T @ pushed
            self._score += columns @ at.residuals
            own[1:] = pushed.T
        own[0] = at.residuals

    def point(self, coef: Floats, across: Floats) -> Point:
        size, has_intercept = len(self._lower), self._families[0].has_intercept
        if not np.isfinite(self._loglik):
            return Point(coef, -np.inf, np.zeros_like(coef), np.eye(len(coef)))
        if self._shared.any():
            if not has_intercept:
                self._shared[0], self._shared[:, 0] = np.eye(size)[[0, 0]]
            self._lower = cholesky(self._shared)
        across[:, 0] *= has_intercept
        lower = np.zeros((len(coef),) * 2)
        lower[:size, :size] = self._lower
        if self.width:
            change = solve(self._lower, across[1:].T).T
            self._slopes += change
            left = self._square - (corrected := change @ across[1:].T)
            lower[size:, :size], lower[size:, size:] = self._slopes @ self._lower, cholesky(left)
            own = np.where(left.diagonal() > 0, lower.diagonal()[size:] ** 2, 0)
            self._is_sound = bool(
                np.all(corrected.diagonal() < _MOST_CORRECTED * own)
                and np.all(own > _LEAST_LEFT * np.square(lower[size:]).sum(axis=1))
            )
        return Point(coef, self._loglik, np.append(across[0], self._score), lower)

    def result(self, point: Point, converged: bool) -> Added | None:
        if not (converged and self._is_sound):
            return None
        own, scale = slice(len(self._lower), None), self._scale
        covariance = inverse(point.cholesky[own, own]) if self.width else np.zeros((0, 0))
        return Added(point.coef[own] / scale, covariance / np.outer(scale, scale), point.value)


def _standardize(column: Floats, known: Bools | None) -> float:
    """Centre it, and scale it to its size in the rows that hold its variance; return that size."""
    if known is None:
        column -= column.mean()
    else:
        column[~known] = 0
        column -= known * (column.sum() / np.count_nonzero(known))
    squares = np.square(column)
    with np.errstate(all="ignore"):
        scale = float(np.nan_to_num(np.sqrt(squares @ squares / squares.sum()), posinf=0)) or 1.0
    column *= 1 / scale
    return scale
