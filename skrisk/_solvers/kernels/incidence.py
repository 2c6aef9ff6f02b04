"""Cumulative incidence from cause-specific hazards, row by row, and its derivatives."""

import numpy as np

from skrisk._solvers.kernels.jit import compiled, inlined
from skrisk._typing import Floats, Ints

# The rows that move through time together, in vector registers and the first cache.
_ROWS = 256


@inlined
def _advance(own: Floats, increments: Floats, time: int, cause: int, state: Floats) -> None:
    """Pass one event time. ``state`` has rows of those event-free, the incidence and the hazard."""
    free, incidence, total = state[0], state[1], state[2]
    total[:] = 0
    for other in range(len(own)):
        increment = increments[other, time]
        for row in range(len(total)):
            total[row] += own[other, row] * increment
    increment = increments[cause, time]
    for row in range(len(total)):
        incidence[row] += free[row] * own[cause, row] * increment / max(total[row], 1.0)
        free[row] *= max(1 - total[row], 0.0)


@compiled
def product_limit(relative: Floats, increments: Floats, cause: int, stops: Ints) -> Floats:
    """Each row's incidence of one cause after each of the ascending numbers of ``stops``.

    ``relative`` (causes, rows) multiplies the baseline ``increments`` (causes, event times). Where
    a row's hazards add up to more than one, all who are left are shared among the causes.
    """
    found = np.empty((len(stops), relative.shape[1]))
    for first in range(0, relative.shape[1], _ROWS):
        own = relative[:, first : first + _ROWS].copy()
        state, done = np.zeros((3, own.shape[1])), 0
        state[0] = 1
        for at in range(len(stops)):
            for time in range(done, stops[at]):
                _advance(own, increments, time, cause, state)
            done = stops[at]
            for row in range(own.shape[1]):
                found[at, first + row] = state[1, row]
    return found.T


@compiled
def product_limit_slopes(
    relative: Floats, increments: Floats, cause: int, risks: Floats, shares: Floats,
    stretches: Ints, variances: Floats, exact: int,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    """The slopes of ``risks``, which are the incidences of ``cause`` after all event times.

    Returns each row's in its log hazards, by cause and ascending stretch of the times; those of
    ``shares @ risks`` in the increments; and each row's variance from the increments' own. Unless
    ``exact``, a factor ``1 - h`` has the slope of ``exp(-h)``, as in R's riskRegression.
    """
    n_stretches = stretches[-1] + 1 if len(stretches) else 0
    by_row, noise = np.zeros((len(relative), n_stretches, len(risks))), np.zeros(len(risks))
    by_increment = np.zeros(increments.shape)
    for first in range(0, len(risks), _ROWS):
        rows = slice(first, first + _ROWS)
        own, final, weights = relative[:, rows].copy(), risks[rows], shares[rows]
        state, loss, squares = np.zeros((3, len(final))), np.empty(len(final)), noise[rows]
        state[0] = 1
        for time in range(increments.shape[1]):
            gain = state[0].copy()
            _advance(own, increments, time, cause, state)
            for row in range(len(final)):
                # A higher hazard now takes from the later risk or, once it passes 1, from this.
                total, now = exact * state[2, row], own[cause, row] * increments[cause, time]
                gain[row] /= max(total, 1.0)
                later = (final[row] - state[1, row]) / (1 - total)
                loss[row] = later if total < 1 else gain[row] * now / total
            for other in range(len(own)):
                increment, variance = increments[other, time], variances[other, time]
                slopes, weighted = by_row[other, stretches[time], rows], 0.0
                for row in range(len(final)):
                    slope = ((other == cause) * gain[row] - loss[row]) * own[other, row]
                    slopes[row] += slope * increment
                    squares[row] += slope * slope * variance
                    weighted += weights[row] * slope
                by_increment[other, time] += weighted
    return by_row, by_increment, noise
