"""Newton directions for a small table, where NumPy's time goes to its calls and not the cells.

Descent would take a call for each coordinate. Douglas-Rachford splitting moves all coordinates of
all penalties in a few: it alternates the penalty's proximal step with that of the quadratic.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skrisk._solvers.path.groups import Groups
from skrisk._solvers.path.hessian_model import SUPPORT_ROUNDS, step_on_support
from skrisk._solvers.path.loss import Loss
from skrisk._typing import Floats

# With more coordinates, compiled descent is many times as fast.
_MOST_COORDINATES = 120
# A step gets as many Hessians as so many products pay for, between these numbers.
_HESSIAN_WORK, _FEWEST_HESSIANS, _MOST_HESSIANS = 4e6, 3, 10
# Splitting is quickest at 2, but only sure to converge below it.
_RELAXATION = 1.9
# Violations are measured after so many iterations, and so many times before Newton's steps help.
_ITERATIONS, _CHECKS = 5, 20
# Where the Hessian is singular, this share of its diagonal stands for its typical eigenvalue.
_LEAST_WEIGHT = 0.1


def suits_splitting(loss: Loss) -> bool:
    return loss.is_small and loss.size <= _MOST_COORDINATES


class SmallModel:
    """Runs of neighbouring models share the exact Hessian of the middle one."""

    #: Half of these penalties are opened at once.
    widest = 256

    def __init__(self, loss: Loss, groups: Groups) -> None:
        self.loss, self.groups = loss, groups
        count = loss.has_intercept * _HESSIAN_WORK / (loss.blocks.n_rows + loss.size) / loss.size**2
        self.n_hessians = int(min(max(count, _FEWEST_HESSIANS), _MOST_HESSIANS))

    def minimise(self, thetas: Floats, gradients: Floats, alphas: Floats, limits: Floats) -> Floats:
        count, length = len(thetas), -(-len(thetas) // self.n_hessians)
        runs = np.minimum(np.arange(count + -count % length), count - 1).reshape(-1, length)
        hessians = self.loss.hessians(thetas[runs[:, length // 2]])
        diagonals = np.einsum("kii->ki", hessians)
        # Rounding, or fewer rows than coordinates, must not leave a direction without curvature.
        diagonals += self.loss.rounding * (np.abs(diagonals) + self.loss.variance)
        models = (values[runs] for values in (thetas, gradients, alphas, limits))
        return by_splitting(self.groups, hessians, *models).reshape(runs.size, -1)[:count]


def by_splitting(
    groups: Groups, hessians: Floats, starts: Floats, bases: Floats, alphas: Floats, limits: Floats
) -> Floats:
    """Minimise quadratics whose gradients at ``starts`` are ``bases``, with their penalties.

    Arrays are by Hessian, then model, then coordinate or group.
    """

    def judge(thetas: Floats) -> tuple[Floats, Any]:
        gradients = bases + (thetas - starts) @ hessians
        return gradients, (groups.violations(thetas, gradients, alphas) > limits).any(axis=-1)

    diagonals, size = np.einsum("kii->ki", hessians), hessians.shape[1]
    # The best weight lies midway between the eigenvalues, in their logarithms.
    logs = np.linalg.slogdet(hessians)[1] - np.log(diagonals).sum(axis=1)
    shares = np.maximum(np.exp(2 * logs / size), _LEAST_WEIGHT)
    by_group = (groups.sums(diagonals) / groups.sizes * shares[:, None])[:, None]
    weights, proximal = groups.spread(by_group), _proximal_step(groups, alphas, by_group)
    inverses = np.linalg.inv(hessians + weights * np.eye(size))
    pull = _RELAXATION * weights.mT * inverses
    fixed = _RELAXATION * (starts - bases @ inverses) - starts @ pull
    thetas = proximal(point := starts - bases / weights)
    for _ in range(_CHECKS):
        for _ in range(_ITERATIONS):
            point += (thetas + thetas - point) @ pull + fixed - _RELAXATION * thetas
            thetas = proximal(point)
        gradients, is_open = judge(thetas)
        if not is_open.any():
            break
    # Splitting is no descent, so a model may even meet its limits and be no better.
    rises = ((bases + gradients) * (thetas - starts)).sum(axis=-1) / 2
    relief = groups.penalties(starts, alphas) * (1 + 1e-14) - groups.penalties(thetas, alphas)
    if not (is_open.any() | (is_worse := rises > relief).any()):
        return thetas
    thetas[is_worse], is_open = starts[is_worse], is_open | is_worse
    # A short step lets groups in, and Newton's goes on over those that are.
    bounds = np.maximum.reduceat(np.abs(hessians).sum(axis=1), groups.starts[:-1], axis=1)[:, None]
    weights, proximal = groups.spread(bounds), _proximal_step(groups, alphas, bounds)
    for _ in range(SUPPORT_ROUNDS):
        thetas[is_open] = proximal(thetas - judge(thetas)[0] / weights)[is_open]
        gradients = judge(thetas)[0]
        for at in zip(*np.nonzero(is_open), strict=True):
            step_on_support(groups, hessians[at[0]], thetas[at], gradients[at], alphas[at])
        if not (is_open := judge(thetas)[1]).any():
            break
    return thetas


def _proximal_step(groups: Groups, alphas: Floats, weights: Floats) -> Callable[[Floats], Floats]:
    """From a point, the model with the least penalty plus half its weighted squared distance."""
    reach, ridge = (alphas[..., None] * (own / weights) for own in groups.weights[:2])
    least, shrinks = -reach if groups.are_single else reach + 1e-300, 1 / (1 + ridge)

    def of_singles(point: Floats) -> Floats:
        found = point - np.maximum(np.minimum(point, reach), least)
        return np.asarray(found * shrinks) if groups.has_ridge else found

    def of_groups(point: Floats) -> Floats:
        norms = np.maximum(groups.norms(point), least)
        return point * groups.spread((norms - reach) / norms * shrinks)

    return of_singles if groups.are_single else of_groups
