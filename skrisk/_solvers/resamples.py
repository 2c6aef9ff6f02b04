"""Passes over a cohort's rows that serve many resamples, each of which has its own likelihood.

The whole cohort's Hessian only steers. Every resample goes on, by its exact gradients, to the
precision of a separate refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from skrisk._solvers.families import Family, Stream
from skrisk._solvers.newton.ascent import Point, ascend_together, cholesky, inverse_cholesky
from skrisk._solvers.path import Basis
from skrisk._solvers.path.blocks import Blocks
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.quasi_newton import scored_decrement
from skrisk._solvers.rows.sources import DenseSource, Source
from skrisk._solvers.threads import in_order
from skrisk._solvers.warm_start import FARTHEST, MOST_STEPS, WarmStart
from skrisk._typing import Bools, Floats, Ints

# From so many rows times terms, resamples share their passes; from so many, in low precision.
_FEWEST_CELLS, _ROUNDED_CELLS = 50_000, 1_000_000
# With fewer rows a coordinate, the whole cohort's Hessian is a poor guide to a resample's.
_FEWEST_ROWS = 10
# A Hessian from so many rows a coordinate is nearer to the whole cohort's than a resample's is.
_HESSIAN_ROWS = 100
# Where passes are cheap, the last decrement is this much smaller: two more digits.
_FINER = 1e-4
# Under separation, every step moves some rows' linear predictors by twice this or more.
_LAST_MOVE = 0.25


def can_share(source: Source) -> bool:
    """Whether resamples of these rows gain from shared passes."""
    n_rows, n_terms = source.shape
    is_tall = n_rows * n_terms >= _FEWEST_CELLS and n_rows >= _FEWEST_ROWS * n_terms
    return isinstance(source, DenseSource) and is_tall


def is_long(source: Source) -> bool:
    return bool(np.prod(source.shape) >= _ROUNDED_CELLS)


def _precision(basis: Basis) -> type:
    return np.float32 if is_long(basis.source) and basis.suits_float32 else np.float64


@dataclass(frozen=True, eq=False)
class Resample:
    """The ``rows`` that were drawn, and their likelihood, whose weights say how often."""

    rows: Ints
    family: Family


class SharedLoss(Loss):
    """Each resample's mean loss, in some coordinates of the whole cohort's basis."""

    def __init__(self, basis: Basis, coordinates: Ints) -> None:
        super().__init__(basis, coordinates, _precision(basis), keep=False)

    def predictors(self, thetas: Floats) -> Floats:
        """A row of all the cohort's linear predictors for each model."""
        return self.by_terms(self._to_blocks(thetas))

    def by_terms(self, models: Floats) -> Floats:
        """The same, from intercepts and the coefficients of the blocks' standardised terms."""
        models = models.astype(self.dtype)
        blocks, used = self.blocks, np.flatnonzero(models[:, 1:].any(axis=0))
        if 2 * len(used) < blocks.width:
            blocks, models = blocks.part(used), models[:, np.append(0, used + 1)]
        found = np.empty((len(models), blocks.n_rows), self.dtype)
        list(blocks.each(partial(_predict, models), found.T))
        return found

    def at(self, resamples: Sequence[Resample], etas: Floats) -> tuple[Floats, Floats]:
        """Each resample's loss and gradient at its row of ``etas``, which are overwritten."""

        def to_derivatives(at: int) -> float:
            rows, family, eta = resamples[at].rows, resamples[at].family, etas[at]
            found, total = family.at(eta.take(rows).astype(float)), family.weights.sum()
            eta[:] = 0
            with np.errstate(over="ignore"):
                eta[rows] = found.residuals / -total
            return float(-found.loglik / total)

        losses = np.array(list(in_order(to_derivatives, range(len(resamples)))))
        gradients = self._from_blocks(_sums(self.blocks, etas))
        gradients[:, 0] *= self.has_intercept
        return losses, gradients


def _predict(models: Floats, stream: Stream) -> None:
    for block, out in stream:
        np.matmul(models, block.T, out=out.T)


def _sums(blocks: Blocks, values: Floats) -> Floats:
    """The blocks' columns, added up under each row of ``values``."""

    def task(stream: Stream) -> Floats:
        return np.asarray(sum((own.T @ block).astype(float) for block, own in stream))

    return blocks.total(task, values.T, size=len(values) * blocks.width // 16)


@dataclass(frozen=True, eq=False)
class SharedFits:
    """What the resamples of a cohort have in common. Models have all of the basis's coordinates.

    ``hessian`` is the whole cohort's, in the intercept and the allowed ``coordinates``.
    """

    basis: Basis
    coordinates: Ints
    hessian: Floats

    @classmethod
    def of(
        cls, basis: Basis, allowed: Bools, theta: Floats, start: WarmStart | None = None
    ) -> Self:
        """The Hessian is the warm start's, if that has one, and else the one at ``theta``."""
        coordinates = np.flatnonzero(np.repeat(allowed, basis.sizes))
        if start is not None and start.cholesky is not None:
            lower: Floats = start.cholesky.astype(_precision(basis))
            hessian: Floats = lower @ lower.T * float(basis.variance)
            np.einsum("ii->i", hessian)[1:] -= start.ridge
        else:
            share = _HESSIAN_ROWS * len(coordinates) / len(basis.source)
            loss = Loss(basis, coordinates, _precision(basis), keep=False)
            hessian = loss.hessian(theta[np.append(0, coordinates + 1)], min(share, 1.0))
        np.einsum("ii->i", hessian)[:] += 1e-5 * basis.variance
        return cls(basis, coordinates, hessian)

    @cached_property
    def places(self) -> Ints:
        return np.append(0, self.coordinates + 1)

    @property
    def dtype(self) -> type:
        return _precision(self.basis)

    @cached_property
    def loss(self) -> SharedLoss:
        return SharedLoss(self.basis, self.coordinates)

    def widened(self, thetas: Floats) -> Floats:
        """Models or gradients in ``places``, with zeros at all others."""
        found = np.zeros((len(thetas), self.basis.starts[-1] + 1))
        found[:, self.places] = thetas
        return found

    def at(self, resamples: Sequence[Resample], theta: Floats) -> tuple[Floats, Floats]:
        """Each resample's loss and gradient at one model."""
        eta = self.loss.predictors(theta[None, self.places])
        losses, gradients = self.loss.at(resamples, eta.repeat(len(resamples), 0))
        return losses, self.widened(gradients)

    def lack_cases(self, resamples: Sequence[Resample]) -> Bools:
        """Which have an indicator that all of their cases have, or none; see ``is_one_sided``."""
        basis, terms = self.basis, self.basis.terms_of(self.coordinates)[0]
        mean, variance, size = basis.centre[terms], basis.sd[terms] ** 2, len(basis.scale)
        terms = terms[np.abs(mean * (1 - mean) - variance) < 1e-9 * variance]
        cases = np.zeros((len(resamples), len(basis.source)), np.float32)
        for row, resample in zip(cases, resamples, strict=True):
            row[resample.rows] = resample.family.is_case
        counts = _sums(
            Blocks(basis.source, terms, np.zeros(size), np.ones(size), np.float32), cases
        )
        return np.asarray(((counts[:, 1:] == 0) | (counts[:, 1:] == counts[:, :1])).any(axis=1))

    def maxima(
        self,
        resamples: Sequence[Resample],
        start: Floats,
        ridges: Floats,
        pulls: Floats | None = None,
    ) -> tuple[Floats, Bools]:
        """Each resample's unpenalised or ridge model, and whether it was found near ``start``.

        ``pulls`` are the gradients of a penalty that is taken as linear, by resample.
        """
        loss, start, ridge = self.loss, start[self.places], float(np.median(ridges))
        is_slope, first = np.arange(len(start)) > 0, loss.predictors(start[None])
        # In these axes the Hessian is the identity, so that one product turns all gradients.
        axes = self._axes(ridge)
        moves, unit = np.zeros(len(resamples)), np.ones(len(start))
        last = np.zeros((len(resamples), len(start)))

        def points(models: Sequence[int], coefs: Sequence[Floats]) -> list[Point]:
            steps = np.array(coefs, self.dtype) @ axes
            thetas, models = start + steps, list(models)
            last[models] = thetas
            etas = loss.predictors(thetas) if steps.any() else first.repeat(len(models), 0)
            moves[models] = [np.abs(eta - first[0]).max() for eta in etas]
            losses, gradients = loss.at([resamples[at] for at in models], etas)
            shrunk = ridges[models, None] * thetas * is_slope
            losses, gradients = losses + np.sum(shrunk * thetas, axis=1) / 2, gradients + shrunk
            if pulls is not None:
                own = pulls[models][:, self.places]
                losses, gradients = losses + np.sum(own * steps, axis=1), gradients + own
            values = np.where(np.isfinite(losses), -losses, -np.inf)
            slopes = (gradients.astype(self.dtype) @ -axes.T).astype(float)
            return [Point(*point, unit) for point in zip(coefs, values, slopes, strict=True)]

        tol = scored_decrement(self.basis, len(self.coordinates))
        tol *= 1 if is_long(self.basis.source) else _FINER
        starts = points(range(len(resamples)), [0 * unit] * len(resamples))
        ends = ascend_together(
            points, starts, tol=tol, max_iter=2 * MOST_STEPS, memory=2 * MOST_STEPS, last_step=True
        )
        thetas = start + np.array([end.coef for end, _ in ends], self.dtype) @ axes
        # Under a penalty no move is on its way to infinity; otherwise one that has all but ended.
        is_near = (moves < FARTHEST * loss.scale) | (ridges > 0) | (pulls is not None)
        if (is_far := ~is_near).any():
            last_moves = np.abs(loss.predictors((thetas - last)[is_far])).max(axis=1)
            is_near[is_far] = last_moves < _LAST_MOVE * loss.scale
        return self.widened(thetas), is_near & [converged for _, converged in ends]

    def _axes(self, ridge: float) -> Floats:
        hessian = self.hessian.astype(float)
        np.einsum("ii->i", hessian)[1:] += ridge
        return inverse_cholesky(cholesky(hessian)).astype(self.dtype)

    def gather(self, rows: Ints, terms: Ints, n_spare: int) -> Floats:
        """Some standardised terms of some rows, one term in each row, and spare rows after them."""
        basis = self.basis
        found: Floats = np.empty((len(terms) + n_spare, len(rows)), self.dtype)
        blocks = Blocks(basis.source, terms, basis.centre, basis.scale, self.dtype)
        for block, span in blocks.stream(range(blocks.n_rows)):
            own = slice(*rows.searchsorted([span.start, span.stop]))
            found[: len(terms), own] = block.T[1:].take(rows[own] - span.start, axis=1)
        return found
