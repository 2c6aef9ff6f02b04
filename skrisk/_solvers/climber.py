"""Maximise a large likelihood, plain or with a ridge, by gradients and a few rough Hessians."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from skrisk._solvers import precedents
from skrisk._solvers.newton.ascent import Point, ascend, cholesky, solve
from skrisk._solvers.path import Basis
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.precedents import Precedent
from skrisk._typing import Floats, Ints

# A Hessian from so many rows a coordinate gains nearly a digit a step.
_ROWS_PER_COORDINATE = 50
# At this error of the linear predictors, the Hessian is usually as good as at the maximum.
_ROUGH_ERROR = 0.01
# A Hessian costs about as much as this many steps. Most maxima take one round, heavy tails many.
_STEPS_A_ROUND, _ROUNDS = 8, 25
# A factor that was made for a ridge within this ratio steers well enough.
_LIKE_RIDGE = 3


@dataclass(frozen=True)
class Climber:
    """The intercept and ``coordinates``, to ten digits if ``precise`` and else to four.

    One that ``is_refit`` stops near a precedent once it has the digits that are scored.
    """

    basis: Basis
    coordinates: Ints
    precise: bool = False
    is_refit: bool = False

    @cached_property
    def _terms(self) -> Ints:
        return self.basis.terms_of(self.coordinates)[0]

    @property
    def _kind(self) -> Hashable:
        return "pilot", type(self.basis.family), self.coordinates.tobytes(), self._terms.tobytes()

    def _spreads(self) -> Floats:
        return np.append(self.basis.variance, self.basis.sd[self._terms])

    @property
    def _tol(self) -> float:
        return (1e-10 if self.precise else 1e-4) ** 2 * self.basis.variance

    def maximum(self, ridge: float = 0.0) -> Floats | None:
        """None without a unique, finite maximum."""
        is_full_rank = len(self._terms) == len(self.coordinates)
        if not ridge and is_full_rank and self.basis.is_one_sided(self._terms):
            return None
        # Terms that are collinear in the whole cohort are so in its resamples.
        if not ridge and self.is_refit and self._were_collinear():
            return None
        like = precedents.find(self._kind, self._spreads)
        # Only a plain maximum shows that there is one nearby.
        near = self._near(like, ridge) if like and (ridge or not like.ridge) else None
        return self._afresh(ridge) if near is None else near

    def _were_collinear(self) -> bool:
        return precedents.find(("collinear", self._kind), self._spreads) is not None

    def _near(self, like: Precedent, ridge: float) -> Floats | None:
        basis, tol, root = self.basis, self._tol, like.root
        is_rounded = self.is_refit and basis.source.is_by_column and basis.suits_float32
        if self.is_refit:
            # Only each coordinate's own error counts here, and they share the linear predictor's.
            tol = precedents.CLIMB_ERROR**2 * basis.variance * max(1, len(self.coordinates) / 100)
        if ridge > _LIKE_RIDGE * like.ridge:
            root = cholesky(_ridged(root @ root.T, ridge - like.ridge))
        loss = Loss(basis, self.coordinates, np.float32 if is_rounded else float, keep=True)
        # Under a ridge, no move is on its way to infinity.
        largest_move = None if ridge else loss.largest_predictor
        top = precedents.climb(partial(_at, loss, ridge, root), like.coef, tol, largest_move)
        return None if top is None else top.coef + solve(root, top.gradient)

    def _afresh(self, ridge: float) -> Floats | None:
        basis, factors = self.basis, _Factors(self.basis, self.coordinates, ridge)
        loss = Loss(basis, self.coordinates, float, keep=True)

        def climb(point: Point, tol: float, steps: int) -> tuple[Point, bool]:
            objective = partial(_at, loss, ridge, point.root)
            return ascend(objective, point, tol=tol, max_iter=steps, memory=steps)

        theta = np.append(basis.family.null_intercept, np.zeros(len(self.coordinates)))
        if (root := factors.at(theta, only_steers=True)) is None:
            if not self._were_collinear():
                kind = "collinear", self._kind
                precedents.keep(Precedent(kind, self._spreads(), theta, np.empty((0, 0))))
            return None
        point = _at(loss, ridge, root, theta)
        for count in range(_ROUNDS):
            tol = (_ROUGH_ERROR * 0.03**count) ** 2 * basis.variance
            point = climb(point, tol, _STEPS_A_ROUND)[0]
            if (root := factors.at(point.coef, only_steers=ridge > 0)) is None:
                return None
            point = Point(point.coef, point.value, point.gradient, root)
            # Under separation, a Newton step moves some rows' linear predictors apart by 1 or more.
            if ridge or loss.largest_predictor(solve(root, point.gradient)) < 0.25:
                top, converged = climb(point, self._tol, 4 * _STEPS_A_ROUND)
                if converged:
                    precedents.keep(Precedent(self._kind, self._spreads(), top.coef, root, ridge))
                    return top.coef + solve(root, top.gradient)
        return None


def _at(loss: Loss, ridge: float, root: Floats, theta: Floats) -> Point:
    (value,), (gradient,) = loss.evaluate(theta[None])
    value += ridge * (theta[1:] @ theta[1:]) / 2
    gradient[1:] += ridge * theta[1:]
    return Point(theta, -value if np.isfinite(value) else -np.inf, -gradient, root)


def _ridged(hessian: Floats, ridge: float) -> Floats:
    np.einsum("ii->i", hessian)[1:] += ridge
    return hessian


class _Factors:
    """Cholesky factors of the Hessian, which are cheap ones as long as it is clearly regular."""

    def __init__(self, basis: Basis, coordinates: Ints, ridge: float) -> None:
        self._variance, self._loss = basis.variance, partial(Loss, basis, coordinates, keep=False)
        share = _ROWS_PER_COORDINATE * len(coordinates) / len(basis.source)
        self._share, self._ridge = share if share < 0.7 else None, ridge
        # A sample cannot show what risk sets take from the information.
        sampled = None if basis.family.n_cells else self._share
        # Each way has its dtype, its share of the rows, and the least eigenvalue that it resolves.
        self._ways = [(np.float32, sampled, 2e-5), (np.float64, None, 1e-10)]

    def at(self, theta: Floats, *, only_steers: bool = False) -> Floats | None:
        for dtype, share, least in self._ways.copy():
            taken = self._share if only_steers and dtype is np.float32 else share
            hessian = _ridged(self._loss(dtype).hessian(theta, taken).astype(float), self._ridge)
            root, failed = lapack.dpotrf(hessian, lower=True)
            scale = np.sqrt(np.maximum(hessian.diagonal(), self._variance))
            if not failed and lapack.dpocon(root / scale[:, None], 1.0, uplo="L")[0] > least:
                return np.asarray(root)
            del self._ways[0]
        return None
