"""The one Newton and quasi-Newton loop, for a single function or for many that share passes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from skrisk._typing import Floats

_MAX_BACKTRACKS = 60
# A decrement this small that has stopped falling is the rounding error of the gradient.
_NEGLIGIBLE_DECREMENT = 1e-10
_PATIENCE = 10
# A search that runs into overflow this often is after a maximum beyond floating point.
_MOST_OVERFLOWS = 30


@dataclass(frozen=True)
class Point:
    """A function at ``coef``; ``cholesky`` is the lower factor of about minus its Hessian."""

    coef: Floats
    value: float
    gradient: Floats
    cholesky: Floats

    @cached_property
    def covariance(self) -> Floats:
        return inverse(self.cholesky)

    def newton_step(self, gradient: Floats) -> Floats:
        return solve(self.cholesky, gradient)


Objective: TypeAlias = Callable[[Floats], Point]
#: A search yields each position to be evaluated, and is sent the point there.
_Search: TypeAlias = Generator[Floats, Point, tuple[Point, bool]]
#: From a position and a step, the share of that step that may be tried.
StepLimit: TypeAlias = Callable[[Floats, Floats], float]


def cholesky(matrix: Floats) -> Floats:
    """The lower Cholesky factor, after the least ridge that rounding makes necessary."""
    lower, failed = lapack.dpotrf(matrix, lower=True)
    for ridge in (1e-13, 1e-10, 1e-7, 1e-4, 1.0):
        if not failed:
            break
        lower, failed = lapack.dpotrf(
            matrix + np.diag(ridge * np.abs(matrix.diagonal()) + 1e-150), lower=True
        )
    # Rounding has left nothing but the scale, which still gives a direction to move in.
    return np.diag(np.sqrt(np.abs(matrix.diagonal()) + 1e-150)) if failed else np.asarray(lower)


def solve(lower: Floats, right: Floats) -> Floats:
    """Solve ``lower @ lower.T @ x = right``. A ``lower`` of one dimension is a diagonal."""
    if lower.ndim == 1:
        return right / lower**2
    return np.asarray(lapack.dpotrs(lower, right, lower=True)[0])


def inverse_cholesky(lower: Floats) -> Floats:
    return np.asarray(lapack.dtrtri(lower, lower=True)[0])


def inverse(lower: Floats) -> Floats:
    """The inverse of ``lower @ lower.T``."""
    half = lapack.dpotri(lower, lower=True)[0]
    # Mirrored in strips, which spares a large matrix a second copy.
    for start in range(0, len(half), 256):
        strip = slice(start, start + 256)
        half[strip, start:] += np.triu(half[start:, strip].T, 1)
    return np.asarray(half.T)


def ascend(objective: Objective, point: Point, **options: Any) -> tuple[Point, bool]:
    """Maximise from ``point``, and say whether that converged. ``options`` are ``_search``'s."""
    return ascend_together(lambda _, coefs: map(objective, coefs), [point], **options)[0]


def ascend_together(
    objectives: Callable[[list[int], list[Floats]], Iterable[Point]],
    points: Sequence[Point],
    **options: Any,
) -> list[tuple[Point, bool]]:
    """``ascend`` for many functions. Each call gets the numbers and positions of the open ones."""
    searches = [_search(point, **options) for point in points]
    ends: dict[int, tuple[Point, bool]] = {}
    reached: dict[int, Any] = dict.fromkeys(range(len(points)))
    while True:
        trials = {}
        for number, point in reached.items():
            try:
                trials[number] = searches[number].send(point)
            except StopIteration as end:
                ends[number] = end.value
        if not trials:
            return [ends[number] for number in range(len(points))]
        reached = dict(zip(trials, objectives(list(trials), list(trials.values())), strict=True))


def _search(
    point: Point,
    *,
    tol: float | Callable[[Point, Floats], float],
    max_iter: int,
    memory: int = 0,
    limit: StepLimit | None = None,
    last_step: bool = False,
) -> _Search:
    """Take steps, with backtracking, until the Newton decrement is at most ``tol``.

    That may depend on the point and its step. Where ``Point.cholesky`` is only approximate,
    ``memory`` past steps correct it as in L-BFGS. With ``last_step``, the step that is too small
    to matter is taken too, but not evaluated.
    """
    history: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
    lowest, overflows = (np.inf, 0), 0
    for iteration in range(max_iter + 1):
        step = _direction(point, history)
        decrement = float(step @ point.gradient)
        lowest = min(lowest, (decrement, iteration))
        has_stalled = iteration - lowest[1] >= _PATIENCE
        enough = tol(point, step) if callable(tol) else tol
        if 0 <= decrement <= (max(enough, _NEGLIGIBLE_DECREMENT) if has_stalled else enough):
            if last_step:
                point = replace(point, coef=point.coef + step, value=point.value + decrement / 2)
            return point, True
        if not np.isfinite(decrement) or iteration == max_iter or overflows > _MOST_OVERFLOWS:
            break
        if limit is not None:
            step = step * limit(point.coef, step)
        for _ in range(_MAX_BACKTRACKS):
            if not enough / 100 < (promised := float(step @ point.gradient)) < np.inf:
                return point, False
            trial = yield point.coef + step
            overflows += not np.isfinite(gain := trial.value - point.value)
            if abs(gain) < 1e-7 + 1e-11 * abs(point.value):
                # Close to the top, the slopes at both ends measure the gain better than the values.
                gain = (promised + float(step @ trial.gradient)) / 2
            if gain >= 0.1 * promised:
                break
            step = step * (0.5 if gain > -10 * promised and gain > -abs(point.value) else 0.1)
        else:
            break
        moved, change = trial.coef - point.coef, point.gradient - trial.gradient
        if memory and moved @ change > 0:
            history.append((moved, change))
        else:
            history.clear()
        point = trial
    return point, False


def _direction(point: Point, history: deque[tuple[Floats, Floats]]) -> Floats:
    gradient, shares = point.gradient, []
    for moved, change in reversed(history):
        shares.append(moved @ gradient / (moved @ change))
        gradient = gradient - shares[-1] * change
    step = point.newton_step(gradient)
    for moved, change in history:
        step = step + (shares.pop() - change @ step / (moved @ change)) * moved
    return step
