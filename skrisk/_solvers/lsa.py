"""The adaptive lasso by least squares approximation (Wang and Leng 2007)."""

import numpy as np
from scipy.linalg import lapack

from skrisk._solvers.newton.ascent import cholesky, solve
from skrisk._solvers.path import Basis, Penalty, Solutions, StopRule, never
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.path.refits import refit
from skrisk._solvers.policy import TRUSTED_ERROR
from skrisk._typing import Floats


class LeastSquaresApproximation:
    """Minimise ``(theta - mle)' H (theta - mle) / 2 + alpha * sum(l1 * |theta|)`` exactly.

    ``H`` is the Hessian of the mean loss at the maximum likelihood estimate. The methods mirror
    those of ``Problem``; ``losses`` are the quadratic form. Groups that are not allowed stay at
    zero, whatever their estimate.
    """

    def __init__(
        self, basis: Basis, penalty: Penalty, mle: Floats, *, low_precision: bool = False
    ) -> None:
        self.basis, self.penalty, self.low_precision = basis, penalty, low_precision
        dtype = np.float32 if low_precision and basis.suits_float32 else np.float64
        coordinates = np.flatnonzero(penalty.is_allowed)
        self._places = np.concatenate([[0], coordinates + 1])
        self._loss = loss = Loss(basis, coordinates, dtype, keep=True)
        is_own = np.append(True, penalty.is_allowed)
        if len(estimated := np.flatnonzero(is_own | (mle != 0))) > len(self._places):
            loss = Loss(basis, estimated[1:] - 1, dtype, keep=False)
        is_own, mle = is_own[estimated], mle[estimated]
        hessian = loss.hessian(mle).astype(float)
        self._hessian, self._mle, self._least = hessian[np.ix_(is_own, is_own)], mle[is_own], 0.0
        if not is_own.all():
            self._mle = np.linalg.solve(self._hessian, hessian[is_own] @ mle)
        if basis.family.has_dispersion:
            # Only a dispersion needs to know how well the best of these models fits.
            self._least = float(self._loss.evaluate(self._mle[None])[0][0])
        weights = np.concatenate([[0], penalty.l1[coordinates]])
        self.knots, self._corners = _homotopy(self._hessian, self._mle, weights)
        self.alpha_max = float(self.knots[0])

    def path(self, alphas: Floats, tol: float, is_enough: StopRule = never) -> Solutions:
        place = np.interp(-alphas, -self.knots, np.arange(len(self.knots)))
        before, part = np.floor(place).astype(int), (place % 1)[:, None]
        thetas = (1 - part) * self._corners[before] + part * self._corners[
            np.ceil(place).astype(int)
        ]
        path = Solutions.empty(alphas, len(self.penalty.l1) + 1)
        path.thetas[:, self._places], path.converged[:] = thetas, True
        errors = thetas - self._mle
        path.losses[:] = self._least + np.sum((errors @ self._hessian) * errors, axis=1) / 2
        return path

    def is_trusted(self, alpha: float, sample_size: float) -> bool:
        """Whether the approximate score is close to the true one, at this penalty's model."""
        theta = self.path(np.array([alpha], dtype=float), 0.0).thetas[0, self._places]
        error = self._loss.evaluate(theta[None])[1][0] - self._hessian @ (theta - self._mle)
        # The intercept is refitted afterwards, which takes up its share of the error.
        along = self._hessian[0] / self._hessian[0, 0]
        error -= along * error[0]
        information = self._hessian.diagonal() - along * self._hessian[0]
        variances = information[1:] * self.basis.family.null_dispersion / sample_size
        return bool(np.all(error[1:] ** 2 <= TRUSTED_ERROR**2 * variances))

    def recalibrated(self, thetas: Floats) -> Floats:
        """Refit the intercepts with the slopes fixed, so that predictions are right on average."""
        loss, family = self._loss, self.basis.family
        if not loss.has_intercept:
            return thetas
        tol = (1e-11 * (1 + 1e-3 * family.off_centre) * loss.scale) ** 2 * loss.variance
        tol = max(tol, (loss.rounding * loss.scale) ** 2 * loss.variance)
        owns = [np.zeros(1, int)] * len(thetas)
        models = refit(loss, thetas[:, self._places], owns, self._hessian, tol)[0]
        return np.column_stack([models[:, 0], thetas[:, 1:]])


def _homotopy(hessian: Floats, centre: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The knots of the piecewise-linear path, down to zero, and the solution at each."""
    size, pull = len(centre), hessian @ centre
    active = np.flatnonzero(weights == 0).tolist()
    lower = cholesky(hessian[np.ix_(active, active)])
    corners: dict[float, Floats] = {}
    signs, alpha = np.zeros(size), np.inf
    while alpha > 0:
        # On this stretch, theta = fixed - alpha * rate.
        fixed, rate = lines = np.zeros((2, size))
        lines[:, active] = solve(lower, np.array([pull, weights * signs]).T[active]).T
        residual, lean = pull - hessian @ fixed, hessian @ rate
        side = np.sign(residual)
        with np.errstate(divide="ignore", invalid="ignore"):
            events = np.where(weights > side * lean, np.abs(residual) / (weights - side * lean), 0)
            events[active] = np.where(signs * rate < 0, fixed / rate, 0)[active]
        changing = int(np.argmax(events))
        following = max(0.0, float(events[changing]))
        # Tied events share a knot.
        alpha = following if following < alpha * (1 - 1e-12) else alpha
        theta = corners.setdefault(alpha, fixed - alpha * rate)
        if alpha == 0:
            break
        if changing in active:
            active.remove(changing)
            theta[changing] = signs[changing] = 0
            lower = cholesky(hessian[np.ix_(active, active)])
        else:
            row = lapack.dtrtrs(lower, hessian[changing, active], lower=True)[0]
            before, lower = lower, np.zeros((len(row) + 1,) * 2, order="F")
            lower[:-1, :-1], lower[-1, :-1] = before, row
            lower[-1, -1] = np.sqrt(hessian[changing, changing] - row @ row)
            active.append(changing)
            signs[changing] = side[changing]
    return np.array(list(corners)), np.array(list(corners.values()))
