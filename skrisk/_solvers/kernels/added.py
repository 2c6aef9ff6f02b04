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
    folded_product,
    length,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    total,
    where_positive,
    zeros,
)
from skrisk._typing import Floats, Ints

#: The rows of a tile, whose terms stay in the first cache while every model uses them.
RUN = 128
#: Every sum is kept in so many parts.
LANES = 8
_VECTORS = RUN // LANES


@compiled
def add_tiles(
    tiles: Floats, columns: Floats, rows: Floats, cells: Ints | None, table: Floats,
    edges: Ints, sources: Ints, coefs: Floats, squared: Ints,
    space: Floats, sums: Floats, squares: Floats, is_unweighted: bool, tallies: bool,
) -> None:  # fmt: skip
    """Add up each line's products with the terms, the log-likelihood and its model's columns.

    ``rows`` has the weights and the outcomes. ``edges`` bound each model's lines, and ``sources``
    has each line's column; a model leaves out the rows in which that of its first line is NaN.
    The last of a line's ``coefs`` is its column's. ``squared`` is the place in ``squares`` for a
    model's information on the terms, or -1. A Cox model has exit and entry ``cells``: one pass
    ``tallies`` its risk sets in ``table``, and the next finds the hazards there.
    """
    wide, size, half = zeros(tiles, _VECTORS), tiles.shape[1], len(space) // 2
    weights, curvature = (half - 1) * RUN, (len(space) - 1) * RUN
    share = size * RUN // len(coefs)
    for tile in range(len(tiles)):
        start, terms = tile * RUN, tile * size * RUN
        for model in range(len(edges) - 1):
            first, height = edges[model], edges[model + 1] - edges[model]
            store(space, weights, load(rows, start, wide))
            if sources[first] >= 0:
                x = load(columns, sources[first] * columns.shape[1] + start, wide)
                store(space, weights, where_positive(abs(x) + 1, load(rows, start, wide), 0))
            for line in range(height):
                # Each line asks for its share of the next tile.
                for ahead in range((first + line) * share, (first + line + 1) * share, LANES):
                    prefetch(tiles.ctypes.data + 8 * (terms + size * RUN + ahead))
                value = wide
                for k in range(size):
                    value += load(tiles, terms + k * RUN, wide) * coefs[first + line, k]
                store(space, line * RUN, value)
                if line:
                    place = sources[first + line] * columns.shape[1] + start
                    for ahead in range(RUN, 2 * RUN, LANES):
                        prefetch(columns.ctypes.data + 8 * (place + ahead))
                    _add_column(columns, place, coefs[first + line, size], space, line)
            if cells is None:
                sums[first, size, 0] += _logistic(rows, start, space, height, is_unweighted)
            else:
                found = _cox(rows, start, space, height, cells, table, first, tallies)
                sums[first, size, 0] += found
                if tallies:
                    continue
            for line in range(height):
                value, out = load(space, (half + line) * RUN, wide), (first + line) * sums.shape[1]
                for k in range(size):
                    _add_product(sums, out + k, value, load(tiles, terms + k * RUN, wide))
                for k in range(1, height):
                    _add_product(sums, out + size + k, value, load(space, k * RUN, wide))
            for j in range(size if squared[model] >= 0 else 0):
                value = load(space, curvature, wide) * load(tiles, terms + j * RUN, wide)
                out = (squared[model] * size + j) * size
                for k in range(j + 1):
                    _add_product(squares, out + k, value, load(tiles, terms + k * RUN, wide))


@inlined
def _add_product(sums: Floats, place: int, left: Any, right: Any) -> None:
    product = folded_product(left, right)
    store(sums, place * LANES, load(sums, place * LANES, product) + product)


@inlined
def _add_column(columns: Floats, place: int, coef: float, space: Floats, line: int) -> None:
    zero = zeros(space, 4)
    for at in range(0, RUN, length(zero)):
        x = load(columns, place + at, zero)
        x = where_positive(abs(x) + 1, x, 0)
        store(space, at, load(space, at, zero) + x * coef)
        store(space, line * RUN + at, x - load(space, line * RUN + at, zero))


@inlined
def _logistic(rows: Floats, start: int, space: Floats, height: int, is_unweighted: bool) -> Any:
    """Put the residuals, and the curvature times each column, in the second half of ``space``.

    Under weights of 0 and 1, several rows share a logarithm.
    """
    zero, half = zeros(space, 4), len(space) // 2 * RUN
    loss, product = zero, zero + 1
    for at in range(0, RUN, length(zero)):
        size = minimum(abs(load(space, at, zero)), EXTREME_LOG_ODDS)
        store(space, half + at, math.exp(zero - size))
    for at in range(0, RUN, length(zero)):
        sign = load(rows, rows.shape[1] + start + at, zero) * 2 - 1
        weight, odds = load(space, half - RUN + at, zero), load(space, half + at, zero)
        wrongness, larger = zero - load(space, at, zero) * sign, 1 / (odds + 1)
        loss += maximum(wrongness, 0) * weight
        if is_unweighted:
            product *= odds * weight + 1
        else:
            loss += math.log1p(odds) * weight
        store(space, half + at, where_positive(wrongness, 1, odds) * larger * (sign * weight))
        curvature = odds * larger * larger * weight
        store(space, 2 * half - RUN + at, curvature)
        for line in range(RUN, height * RUN, RUN):
            store(space, half + line + at, curvature * load(space, line + at, zero))
    return -total(loss + math.log(product))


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
