"""Predictive mean matching: a missing value is that of a row with a like prediction.

Rows are matched on the predicted mean and the predicted spread, and cases with cases. A match on
the mean alone would flatten every U-shaped relation, with the outcome or with another column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skrisk._imputation.features import (
    Feature,
    State,
    cross_products,
    least_squares,
    predictions,
    with_weight,
)
from skrisk._solvers.kernels.jit import compiled
from skrisk._solvers.kernels.sorting import in_ascending_order
from skrisk._typing import Bools, Floats, Ints

# Of so many neighbours in predicted mean, about the nearer half in mean and spread are donors.
# They are a quarter of a small pool: more would blur the match, and fewer the draw's uncertainty.
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 12, 64
# In residual standard deviations. A donor further away is taken only if none is nearer.
_CALIPER = 0.5
_FEWEST_OF_CLASS = 10
# Shares among a few donors must sum to one, which mutes their luck and would narrow the intervals.
# A power of it restores the variance between imputations, as found by simulation.
_FEW_DONORS, _FEW_DONORS_LUCK = 20, 4.0
# Breaks ties at random, and is too small to reorder anything that matters.
_JITTER = 0.01


@dataclass(frozen=True, eq=False)
class RowWeights:
    """Each row's weight, 0 if it lends no value; the bootstrap's factor in that; and its class."""

    weights: Floats
    luck: Floats
    is_high: Bools

    def take(self, rows: Ints) -> "RowWeights":
        return RowWeights(self.weights[rows], self.luck[rows], self.is_high[rows])


def match(
    features: Sequence[Feature],
    responses: Sequence[Feature],
    state: State,
    rows: RowWeights,
    missing: Ints,
    rng: np.random.Generator,
) -> Ints:
    """A donor for each ``missing`` row, among those with a positive weight."""
    weights, luck, is_high = rows.weights, rows.luck, rows.is_high
    products = cross_products([*features, *responses], *with_weight(state, weights))
    coef, spreads = least_squares(products, len(features))
    scores = predictions(features, state, coef / spreads[:, None])
    mean, spread = scores[0], scores[-1] * (len(responses) > 1)
    mean += _JITTER * rng.random(len(mean), dtype=np.float32)
    donors, is_donor = np.full(len(missing), -1), weights > 0

    def serve(pool: Ints, open_at: Ints, reach: float) -> None:
        if not len(open_at):
            return
        pool = pool[in_ascending_order(mean[pool])[0]]
        open_at = open_at[in_ascending_order(mean[missing[open_at]])[0]]
        own, chances = missing[open_at], rng.random(len(open_at))
        lenders = mean[pool], spread[pool], weights[pool], luck[pool]
        found = _nearest(lenders, mean[own], spread[own], chances, reach)
        donors[open_at] = np.where(found < 0, -1, pool[found])

    for is_own in (is_high, ~is_high):
        if len(pool := np.flatnonzero(is_donor & is_own)) >= _FEWEST_OF_CLASS:
            serve(pool, np.flatnonzero(is_own[missing]), _CALIPER)
    serve(np.flatnonzero(is_donor), np.flatnonzero(donors < 0), np.inf)
    return donors


@compiled
def _nearest(lenders: Any, mean: Any, spread: Any, chances: Any, reach: float) -> Any:
    """Draw by weight among each row's nearest donors; -1 if no mean is within ``reach``."""
    means, spreads, weights, luck = lenders
    found = np.full(len(mean), -1)
    size = min(max(len(means) // 4, _FEWEST_NEIGHBOURS), _MOST_NEIGHBOURS, len(means))
    distances, above = np.empty(size, dtype=np.float32), 0
    # Compared as whole numbers, distances have a minimum that vector instructions can find.
    bits = distances.view(np.int32)
    for row in range(len(mean)):
        while above < len(means) - 1 and means[above] < mean[row]:
            above += 1
        if min(abs(means[above] - mean[row]), abs(means[max(above - 1, 0)] - mean[row])) > reach:
            continue
        first = min(max(above - size // 2, 0), len(means) - size)
        near, spread_near, weight = means[first:], spreads[first:], weights[first:]
        total, lowest = np.float32(0), np.int32(np.iinfo(np.int32).max)
        for at in range(size):
            distances[at] = (near[at] - mean[row]) ** 2 + (spread_near[at] - spread[row]) ** 2
            total += distances[at]
        for at in range(size):
            lowest = min(lowest, bits[at])
        least = np.int32(lowest).view(np.float32)
        limit = np.float32(2 * least + np.minimum(0.5 * total / size, _CALIPER**2))
        n_near, left = 0, np.float32(0)
        for at in range(size):
            n_near += distances[at] <= limit
            distances[at] = weight[at] * (distances[at] <= limit)
        for at in range(size if n_near < _FEW_DONORS else 0):
            if distances[at] > 0:
                distances[at] *= luck[first + at] ** np.float32(_FEW_DONORS_LUCK / n_near)
        for at in range(size):
            left += distances[at]
        left *= np.float32(chances[row])
        for at in range(size):
            found[row] = first + at if distances[at] > 0 else found[row]
            left -= distances[at]
            if left < 0:
                break
    return found
