"""Cumulative incidence from cause-specific hazards, row by row."""

import numpy as np

from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Floats, Ints

# The rows that move through time together, in vector registers and the first cache.
_ROWS = 256


@compiled
def product_limit(relative: Floats, increments: Floats, cause: int, stops: Ints) -> Floats:
    """Each row's incidence of one cause after each of the ascending numbers of ``stops``.

    ``relative`` (causes, rows) multiplies the baseline ``increments`` (causes, event times). Where
    a row's hazards add up to more than one, all who are left are shared among the causes.
    """
    n_causes, n_rows = relative.shape
    found = np.empty((len(stops), n_rows))
    for first in range(0, n_rows, _ROWS):
        own = relative[:, first : first + _ROWS].copy()
        size, done = own.shape[1], 0
        free, incidence, total = np.ones(size), np.zeros(size), np.empty(size)
        for at in range(len(stops)):
            for time in range(done, stops[at]):
                total[:] = 0
                for other in range(n_causes):
                    increment = increments[other, time]
                    for row in range(size):
                        total[row] += own[other, row] * increment
                increment = increments[cause, time]
                for row in range(size):
                    incidence[row] += free[row] * own[cause, row] * increment / max(total[row], 1.0)
                    free[row] *= max(1 - total[row], 0.0)
            found[at, first : first + size], done = incidence, stops[at]
    return found.T
