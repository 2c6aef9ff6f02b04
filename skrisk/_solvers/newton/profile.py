"""Profile likelihood: intervals and ratio tests from fits with some coefficients held fixed."""

from functools import cached_property

import numpy as np

from skrisk._solvers.newton.ascent import Point, cholesky, inverse_root
from skrisk._solvers.newton.likelihood import Likelihood, climb
from skrisk._typing import Floats, Ints

# A constrained maximum's Newton decrement, and the last step towards a limit in standard errors.
# The first pair gives limits to eight digits; where refits are slow, the second gives four.
_PRECISE, _QUICK = (1e-11, 1e-5), (1e-5, 1e-2)
_SLOW_WORK = 1e8
_MAX_ROOT_STEPS, _MAX_STEPS = 60, 200
# The search is given up once more constrained fits than this have not converged.
_MOST_FAILURES = 3


class Profile:
    """The likelihood around its centred maximum ``coef``. Terms are positions in ``[1, X]``.

    With Firth's penalty a fixed term keeps its column in the determinant (Heinze and Schemper
    2002), so every fit maximises the same function over a plane.
    """

    def __init__(self, likelihood: Likelihood, coef: Floats, *, firth: bool) -> None:
        terms = likelihood.terms
        self._firth, self._objective = firth, likelihood.objective(firth=firth)
        self._safe_share, self._failures = likelihood.safe_share, 0
        self._top = self._objective(coef)
        is_slow = (terms.n_rows + terms.size) * terms.size**2 > _SLOW_WORK
        self._decrement, self._last_step = _QUICK if is_slow else _PRECISE
        self._whitener = inverse_root(self._top.root).T
        self._to_input = terms.coef_to_input(np.eye(terms.size))

    @cached_property
    def _origin(self) -> Point:
        return self._objective(np.zeros_like(self._top.coef))

    @property
    def has_failed(self) -> bool:
        """Whether the likelihood has proved too flat or too extreme; all results are then NaN."""
        return self._failures > _MOST_FAILURES

    def _axes(self, terms: Ints) -> tuple[Floats, Floats]:
        """Directions, one standard error long, that change these terms and that leave them."""
        basis = np.linalg.qr((self._to_input[terms] @ self._whitener).T, mode="complete").Q
        axes = self._whitener @ basis
        return axes[:, : len(terms)], axes[:, len(terms) :]

    def _maximum(self, start: Point, free: Floats) -> Point:
        """The highest point of the plane through ``start`` that ``free`` spans."""
        if not free.size:
            return start
        latest = start

        def within(point: Point, position: Floats) -> Point:
            half = free.T @ point.root
            return Point(position, point.value, point.gradient @ free, cholesky(half @ half.T))

        def objective(position: Floats) -> Point:
            nonlocal latest
            latest = self._objective(start.coef + free @ position)
            return within(latest, position)

        def limit(position: Floats, step: Floats) -> float:
            return self._safe_share(start.coef + free @ position, free @ step)

        first = within(start, np.zeros(free.shape[1]))
        best, converged = climb(
            objective, first, self._decrement, limit, firth=self._firth, max_iter=_MAX_STEPS
        )
        self._failures += not converged
        return latest if converged else self._objective(start.coef + free @ best.coef)

    def deviance(self, terms: Ints) -> float:
        """The likelihood-ratio statistic for these terms being all zero."""
        if self.has_failed:
            return np.nan
        moving, free = self._axes(terms)
        fixed = self._to_input[terms]
        shift = moving @ np.linalg.solve(fixed @ moving, fixed @ self._top.coef)
        start = self._objective(self._top.coef - shift)
        best = self._maximum(start if start.value > self._origin.value else self._origin, free)
        return max(2 * (self._top.value - best.value), 0)

    def limits(self, term: int, z: float) -> tuple[float, float]:
        """The values of one coefficient at which the deviance is z²."""
        moving, free = self._axes(np.array([term]))
        ends = [
            self._to_input[term] @ (self._top.coef + self._reach(way, free, z) * way)
            for way in (moving[:, 0], -moving[:, 0])
        ]
        return float(np.min(ends)), float(np.max(ends))

    def _reach(self, way: Floats, free: Floats, z: float) -> float:
        """How far along ``way`` the profile falls by z²/2, by bracketed Newton steps."""
        near, far, distance, point, reached = 0.0, np.inf, z, self._top, 0.0
        for _ in range(_MAX_ROOT_STEPS):
            if self.has_failed:
                break
            start = self._objective(point.coef + (distance - reached) * way)
            point, reached = self._maximum(start, free), distance
            # The root of the deviance is nearly linear in the distance.
            root = np.sqrt(max(2 * (self._top.value - point.value), 0))
            near, far = (distance, far) if root < z else (near, distance)
            descent = -float(point.gradient @ way)
            step = (z - root) * root / descent if descent > 0 and root > 0 else np.inf
            if abs(step) < self._last_step or far - near < 1e-9:
                return float(np.clip(distance + step, near, far))
            distance = min(distance + step, 2 * distance)
            if not near < distance < far:
                distance = (near + far) / 2
        return np.nan
