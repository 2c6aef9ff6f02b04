"""Passes over a cohort's rows that serve many resamples, each of which has its own likelihood.

The whole cohort's Hessian only steers. Every resample goes on, by its exact gradients, to the
precision of a separate refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.sparse.linalg import spsolve

from skrisk._solvers.families import Family, Stream
from skrisk._solvers.newton.ascent import Point, ascend_together, cholesky, inverse_cholesky, solve
from skrisk._solvers.path import Basis, Penalty, Problem, Solutions, StopRule
from skrisk._solvers.path.blocks import Blocks
from skrisk._solvers.path.hessian_model import HessianModel
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.quasi_newton import scored_decrement
from skrisk._solvers.rows.sources import DenseSource, Source
from skrisk._solvers.threads import in_order
from skrisk._solvers.warm_start import FARTHEST, MOST_STEPS, WarmStart
from skrisk._typing import Bools, Floats, Ints

# On fewer rows times terms, a separate refit takes no longer than the interpreter does.
_FEWEST_CELLS = 1_000_000
# With fewer rows a coordinate, the whole cohort's Hessian is a poor guide to a resample's.
_FEWEST_ROWS = 10
# A Hessian from so many rows a coordinate is nearer to the whole cohort's than a resample's is.
_HESSIAN_ROWS = 100
# An approximate path takes steps of this ratio, so many at once, and at most so many in all.
STEP, _STEPS_AT_ONCE, _MOST_PENALTIES = 0.87, 16, 320


def is_large(source: Source) -> bool:
    """Whether resamples of these rows gain from shared passes."""
    n_rows, n_terms = source.shape
    is_tall = n_rows * n_terms >= _FEWEST_CELLS and n_rows >= _FEWEST_ROWS * n_terms
    return isinstance(source, DenseSource) and is_tall


def can_share(basis: Basis) -> bool:
    return is_large(basis.source) and basis.suits_float32


@dataclass(frozen=True, eq=False)
class Resample:
    """The ``rows`` that were drawn, and their likelihood, whose weights say how often."""

    rows: Ints
    family: Family


class SharedLoss(Loss):
    """Each resample's mean loss, in some coordinates of the whole cohort's basis."""

    def __init__(self, basis: Basis, coordinates: Ints) -> None:
        super().__init__(basis, coordinates, np.float32, keep=True)

    def predictors(self, thetas: Floats) -> Floats:
        """A row of all the cohort's linear predictors for each model."""
        models = self._to_blocks(thetas).astype(self.dtype)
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
            lower = start.cholesky.astype(np.float32)
            hessian = lower @ lower.T * np.float32(basis.variance)
            np.einsum("ii->i", hessian)[1:] -= start.ridge
        else:
            share = _HESSIAN_ROWS * len(coordinates) / len(basis.source)
            loss = Loss(basis, coordinates, np.float32, keep=False)
            hessian = loss.hessian(theta[np.append(0, coordinates + 1)], min(share, 1.0))
        np.einsum("ii->i", hessian)[:] += 1e-5 * basis.variance
        return cls(basis, coordinates, hessian)

    @cached_property
    def places(self) -> Ints:
        return np.append(0, self.coordinates + 1)

    def loss(self) -> SharedLoss:
        return SharedLoss(self.basis, self.coordinates)

    def widened(self, thetas: Floats) -> Floats:
        """Models or gradients in ``places``, with zeros at all others."""
        found = np.zeros((len(thetas), self.basis.starts[-1] + 1))
        found[:, self.places] = thetas
        return found

    def at(self, resamples: Sequence[Resample], thetas: Floats) -> tuple[Floats, Floats]:
        """Each resample's loss and gradient, at its own model or at the only one."""
        loss = self.loss()
        etas = loss.predictors(thetas[:, self.places])
        losses, gradients = loss.at(resamples, etas.repeat(len(resamples) // len(etas), 0))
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
        loss, start, ridge = self.loss(), start[self.places], float(np.median(ridges))
        is_slope, first = np.arange(len(start)) > 0, loss.predictors(start[None])
        # In these axes the Hessian is the identity, so that one product turns all gradients.
        axes = self._axes(ridge)
        moves, unit = np.zeros(len(resamples)), np.ones(len(start))

        def points(models: Sequence[int], coefs: Sequence[Floats]) -> list[Point]:
            steps = np.array(coefs, np.float32) @ axes
            thetas, models = start + steps, list(models)
            etas = loss.predictors(thetas) if steps.any() else first.repeat(len(models), 0)
            moves[models] = [np.abs(eta - first[0]).max() for eta in etas]
            losses, gradients = loss.at([resamples[at] for at in models], etas)
            shrunk = ridges[models, None] * thetas * is_slope
            losses, gradients = losses + np.sum(shrunk * thetas, axis=1) / 2, gradients + shrunk
            if pulls is not None:
                own = pulls[np.ix_(models, self.places)]
                losses, gradients = losses + np.sum(own * steps, axis=1), gradients + own
            values = np.where(np.isfinite(losses), -losses, -np.inf)
            slopes = (gradients.astype(np.float32) @ -axes.T).astype(float)
            return [Point(*point, unit) for point in zip(coefs, values, slopes, strict=True)]

        tol = scored_decrement(self.basis, len(self.coordinates))
        starts = points(range(len(resamples)), [0 * unit] * len(resamples))
        ends = ascend_together(
            points, starts, tol=tol, max_iter=MOST_STEPS, memory=MOST_STEPS, last_step=True
        )
        # Only under a penalty is no move on its way to infinity.
        is_near = (moves < FARTHEST * loss.scale) | (ridges > 0) | (pulls is not None)
        thetas = start + np.array([end.coef for end, _ in ends], np.float32) @ axes
        return self.widened(thetas), is_near & [converged for _, converged in ends]

    def _axes(self, ridge: float) -> Floats:
        hessian = self.hessian.astype(float)
        np.einsum("ii->i", hessian)[1:] += ridge
        return inverse_cholesky(cholesky(hessian)).astype(np.float32)

    def gather(self, rows: Ints, terms: Ints, n_spare: int) -> Floats:
        """Some standardised terms of some rows, one term in each row, and spare rows after them."""
        basis, found = self.basis, np.empty((len(terms) + n_spare, len(rows)), np.float32)
        blocks = Blocks(basis.source, terms, basis.centre, basis.scale, np.float32)
        for block, span in blocks.stream(range(blocks.n_rows)):
            own = slice(*rows.searchsorted([span.start, span.stop]))
            found[: len(terms), own] = block.T[1:].take(rows[own] - span.start, axis=1)
        return found


class Approximation(Problem):
    """A resample's problem, by its ``loss`` and ``gradient`` at ``centre`` and the whole cohort's Hessian.

    It needs no pass over the rows, and shows which groups and penalties can matter.
    """

    def __init__(
        self, shared: SharedFits, penalty: Penalty, centre: Floats, loss: float, gradient: Floats
    ) -> None:
        super().__init__(shared.basis, penalty, 0)
        self._shared, self._centre = shared, centre[shared.places]
        # The gradient and the loss at zero.
        self._pull = gradient[shared.places] - self._centre.astype(np.float32) @ shared.hessian
        self._level = loss - self._centre @ (self._pull + gradient[shared.places]) / 2

    def sketch(self, top: float, is_enough: StopRule) -> Solutions:
        """Roughly, the path from the penalty ``top`` until ``is_enough``."""
        shared, groups = self._shared, self._layout(self.penalty.is_allowed)[1]
        model = HessianModel(shared.loss(), groups)
        model.hessian, theta = shared.hessian, self._centre
        found = []
        for alphas in (top * STEP ** np.arange(_MOST_PENALTIES)).reshape(-1, _STEPS_AT_ONCE):
            starts, limits = np.tile(theta, (len(alphas), 1)), groups.limits(0.02 * alphas)
            slopes = np.tile(self._gradient(theta), (len(alphas), 1))
            thetas = model.minimise(starts, slopes, alphas, limits)
            stretch = Solutions.empty(alphas, 0)
            stretch = replace(stretch, thetas=shared.widened(thetas), losses=self._losses(thetas))
            found.append(stretch)
            if is_enough(stretch) or (theta := thetas[-1])[1:].all():
                break
        return Solutions(*map(np.concatenate, zip(*(vars(x).values() for x in found), strict=True)))

    def _gradient(self, theta: Floats) -> Floats:
        used = np.flatnonzero(theta)
        return np.asarray(self._pull + theta[used] @ self._shared.hessian[used])

    def _losses(self, thetas: Floats) -> Floats:
        used = np.flatnonzero(thetas.any(axis=0))
        own, hessian = thetas[:, used], self._shared.hessian[np.ix_(used, used)]
        return np.asarray(
            self._level + np.sum(own * (self._pull[used] + own @ hessian / 2), axis=1)
        )

    def refit_losses(self, supports: Bools) -> Floats:
        """The least loss of each set of groups."""
        is_free = np.insert(np.repeat(supports, self.basis.sizes, axis=1), 0, True, axis=1)
        is_free = is_free[:, self._shared.places]
        used = np.flatnonzero(is_free.any(axis=0))
        hessian, pull = self._shared.hessian[np.ix_(used, used)].astype(float), self._pull[used]
        owns = map(np.flatnonzero, is_free[:, used])
        gains = [pull[x] @ solve(cholesky(hessian[x][:, x]), pull[x]) / 2 for x in owns]
        return np.asarray(self._level - np.array(gains))


def to_coordinates(basis: Basis, intercept: float, coef: Floats) -> Floats:
    """The inverse of ``Basis.to_input``, for one model."""
    transform, theta = basis.transform, np.zeros(basis.starts[-1] + 1)
    theta[0] = intercept + coef @ basis.centre
    theta[1:] = spsolve((transform.T @ transform).tocsc(), transform.T @ (coef * basis.sd))
    return theta
