"""The unpenalised losses of several sets of groups, found together in a few passes."""

import numpy as np

from skrisk._solvers.newton.ascent import cholesky, inverse
from skrisk._solvers.path import Basis
from skrisk._solvers.path.loss import Loss
from skrisk._typing import Bools, Floats

# Under separation the loss never stops falling, but by then it is all but zero.
_MOST_STEPS = 60
# The Hessian only sets first directions, which this many rows a coordinate do well enough.
_ROWS_PER_COORDINATE = 200
# Coordinates are standardised, so this is a large change in a linear predictor.
_LONGEST_STEP = 3.0


def refit_losses(
    basis: Basis, supports: Bools, starts: Floats, tol: float, dtype: type = float
) -> Floats:
    """Each row of ``supports`` marks groups; return their least mean loss, to about ``tol``.

    All models start from one Hessian, which each corrects for itself (BFGS).
    """
    is_free = np.insert(np.repeat(supports, basis.sizes, axis=1), 0, True, axis=1)
    places = np.flatnonzero(is_free.any(axis=0))
    loss = Loss(basis, places[1:] - 1, dtype, keep=True)
    thetas, owns = starts[:, places].copy(), [np.flatnonzero(row[places]) for row in is_free]
    share = min(1.0, _ROWS_PER_COORDINATE * loss.size / len(basis.source))
    hessian = loss.hessian(thetas[len(thetas) // 2], share).astype(float)
    hessian += max(1e-9, loss.rounding) * basis.variance * np.eye(loss.size)
    inverses = [inverse(cholesky(hessian[np.ix_(own, own)])) for own in owns]
    losses, gradients = loss.evaluate(thetas)
    damping = np.ones(len(thetas))
    for _ in range(_MOST_STEPS):
        steps = np.zeros_like(thetas)
        for step, gradient, own, matrix in zip(steps, gradients, owns, inverses, strict=True):
            step[own] = -matrix @ gradient[own]
        lanes = np.flatnonzero(-np.sum(steps * gradients, axis=1) * damping > tol)
        if not lanes.size:
            break
        steps *= (damping / np.maximum(1, np.abs(steps).max(axis=1) / _LONGEST_STEP))[:, None]
        trials = zip(lanes, *loss.evaluate(thetas[lanes] + steps[lanes]), strict=True)
        for lane, value, gradient in trials:
            if value < losses[lane]:
                own = owns[lane]
                _correct(inverses[lane], steps[lane, own], (gradient - gradients[lane])[own])
                thetas[lane] += steps[lane]
                losses[lane], gradients[lane], damping[lane] = value, gradient, 1
            else:
                damping[lane] /= 4
    return losses


def _correct(matrix: Floats, step: Floats, change: Floats) -> None:
    """Update an inverse Hessian, in place, for the gradient's ``change`` over ``step``."""
    if (curvature := step @ change) > 0:
        pushed = matrix @ change / curvature
        half = np.outer(step, (1 + pushed @ change) / (2 * curvature) * step - pushed)
        matrix += half + half.T
