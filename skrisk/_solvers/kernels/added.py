"""One pass for many logistic or Cox models that add a few columns each to the same terms.

Here a vector's lanes are rows of the table. A model has one line for its linear predictor and
residuals, and one for each added column less its regression on the shared terms.
"""

import math
from typing import Any

import numpy as np

from skrisk._solvers.kernels.jit import compiled, inlined
from skrisk._solvers.kernels.losses import EXTREME_LOG_ODDS
from skrisk._solvers.kernels.vectors import (
    length,
    load,
    maximum,
    minimum,
    store,
    total,
    where_positive,
    zeros,
)
from skrisk._typing import Bools, Floats, Ints

#: The rows of a tile, whose terms stay in the first cache while every model uses them.
RUN = 128
_VECTORS = RUN // 8


@compiled
def add_tiles(
    tiles: Floats, columns: Floats, rows: Floats, cells: Ints | None, table: Floats,
    edges: Ints, sources: Ints, coefs: Floats, is_exact: Bools,
    space: Floats, sums: Floats, squares: Floats, tallies: bool,
) -> None:  # fmt: skip
    """Add up each line's products with the terms, the log-likelihood and its model's columns.

    ``rows`` has the weights and the outcomes. ``edges`` bound each model's lines, and ``sources``
    has each line's column; a model leaves out the rows in which that of its first line is NaN.
    The last of a line's ``coefs`` is its column's. A Cox model has exit and entry ``cells``: one
    pass ``tallies`` its risk sets in ``table``, and the next finds the hazards there.
    """
    wide, size, half = zeros(tiles, _VECTORS), tiles.shape[1], len(space) // 2
    weights, curvature = (half - 1) * RUN, (len(space) - 1) * RUN
    for tile in range(len(tiles)):
        start, terms = tile * RUN, tile * size * RUN
        for model in range(len(edges) - 1):
            first, height = edges[model], edges[model + 1] - edges[model]
            store(space, weights, load(rows, start, wide))
            if sources[first] >= 0:
                x = load(columns, sources[first] * columns.shape[1] + start, wide)
                store(space, weights, where_positive(abs(x) + 1, load(rows, start, wide), 0))
            for line in range(height):
                value = wide
                for k in range(size):
                    value += load(tiles, terms + k * RUN, wide) * coefs[first + line, k]
                store(space, line * RUN, value)
                if line:
                    place = sources[first + line] * columns.shape[1] + start
                    _add_column(columns, place, coefs[first + line, size], space, line)
            if cells is None:
                sums[first, size] += _logistic(rows, start, space, height)
            else:
                sums[first, size] += _cox(rows, start, space, height, cells, table, first, tallies)
                if tallies:
                    continue
            for line in range(height):
                value = load(space, (half + line) * RUN, wide)
                for k in range(size):
                    sums[first + line, k] += total(value * load(tiles, terms + k * RUN, wide))
                for k in range(1, height):
                    sums[first + line, size + k] += total(value * load(space, k * RUN, wide))
            for j in range(size if is_exact[model] else 0):
                value = load(space, curvature, wide) * load(tiles, terms + j * RUN, wide)
                for k in range(j + 1):
                    squares[model, j, k] += total(value * load(tiles, terms + k * RUN, wide))


@inlined
def _add_column(columns: Floats, place: int, coef: float, space: Floats, line: int) -> None:
    zero = zeros(space, 4)
    for at in range(0, RUN, length(zero)):
        x = load(columns, place + at, zero)
        x = where_positive(abs(x) + 1, x, 0)
        store(space, at, load(space, at, zero) + x * coef)
        store(space, line * RUN + at, x - load(space, line * RUN + at, zero))


@inlined
def _logistic(rows: Floats, start: int, space: Floats, height: int) -> Any:
    """Put the residuals, and the curvature times each column, in the second half of ``space``."""
    zero, half = zeros(space, 4), len(space) // 2 * RUN
    loss = zero
    for at in range(0, RUN, length(zero)):
        size = minimum(abs(load(space, at, zero)), EXTREME_LOG_ODDS)
        store(space, half + at, math.exp(zero - size))
    for at in range(0, RUN, length(zero)):
        sign = load(rows, rows.shape[1] + start + at, zero) * 2 - 1
        weight, odds = load(space, half - RUN + at, zero), load(space, half + at, zero)
        wrongness, larger = zero - load(space, at, zero) * sign, 1 / (odds + 1)
        loss += (math.log1p(odds) + maximum(wrongness, 0)) * weight
        store(space, half + at, where_positive(wrongness, 1, odds) * larger * (sign * weight))
        curvature = odds * larger * larger * weight
        store(space, 2 * half - RUN + at, curvature)
        for line in range(RUN, height * RUN, RUN):
            store(space, half + line + at, curvature * load(space, line + at, zero))
    return -total(loss)


@inlined
def _cox(
    rows: Floats, start: int, space: Floats, height: int,
    cells: Ints, table: Floats, first: int, tallies: bool,
) -> Any:  # fmt: skip
    """Likewise, or else tally the risks and return the sum of the cases' linear predictors."""
    zero, half = zeros(space, 4), len(space) // 2
    found, out = zero, half * RUN
    for line in range(0 if tallies else height):
        for k in range(RUN):
            space[half + line, k] = table[first + line, cells[0, start + k]]
        for k in range(RUN if len(cells) > 1 else 0):
            space[half + line, k] -= table[first + line, cells[1, start + k]]
    for at in range(0, RUN, length(zero)):
        eta, weight = load(space, at, zero), load(space, out - RUN + at, zero)
        cases = load(rows, rows.shape[1] + start + at, zero) * weight
        risk, hazard = (
            where_positive(weight, math.exp(eta) * weight, 0),
            load(space, out + at, zero),
        )
        found += cases * eta
        store(space, out + at, risk if tallies else cases - risk * hazard)
        for line in range(RUN, height * RUN, RUN):
            left, shared = load(space, line + at, zero), load(space, out + line + at, zero)
            store(space, out + line + at, risk * (left if tallies else hazard * left - shared))
    for line in range(height if tallies else 0):
        for k in range(RUN):
            table[first + line, cells[0, start + k]] += space[half + line, k]
        for k in range(RUN if len(cells) > 1 else 0):
            table[first + line, cells[1, start + k]] -= space[half + line, k]
    return total(found) if tallies else np.float64(0)
