"""Compiled loops over terms whose columns lie anywhere in memory, in whatever dtype they have.

A row of ``places`` has a term's address, its stride in bytes, its kind and, for an indicator, the
code that it marks, for a product the other column's address, or for a spline that of its knots.
Addresses let one compiled loop serve every frame. A stretch of a column is read once, and each of
its terms is worked out in registers, in the precision of the rows that the loop takes or gives.

A ``layout`` is ``places``, the first row, the terms, and their centres and scales.
"""

from typing import Any, TypeAlias

import numpy as np

from skrisk._solvers.kernels.jit import compiled, inlined, shared, within_kernels
from skrisk._solvers.kernels.vectors import (
    length,
    load,
    maximum,
    minimum,
    pointer,
    prefetch,
    store,
    total,
    where_positive,
    zeros,
)
from skrisk._typing import Floats, Ints

Layout: TypeAlias = tuple[Ints, int, Ints, Floats, Floats]

#: The dtypes that columns may have, in the order of the branches that read them.
DTYPES = tuple(map(np.dtype, ("f4", "i1", "u1", "i2", "i4", "i8", "f8")))
#: The kind of a term that is the product of two float64 columns.
PRODUCT = len(DTYPES)
#: Added to a column's kind, it makes the term one of that column's spline.
SPLINE = PRODUCT + 1
# The first so many dtypes lose nothing in float32.
_N_NARROW = 4
# A stretch of a column, and what it is multiplied with, share the first cache.
_STRETCH = 1024
# Memory is asked for so many terms ahead, as the processor would not foresee another column.
_AHEAD = 3


def spline_term(values: Floats, knots: Floats) -> Floats:
    """One term of a restricted cubic spline, by NumPy; ``knots`` are a ``SplinePart``'s."""
    distance = (values - knots[0]) / knots[3]
    return np.asarray(_cubic(distance, *_cubic_shape(knots)) * knots[3])


@shared
def _cubic_shape(knots: Any) -> tuple[float, float, float]:
    own, inner, last, span = knots[0], knots[1], knots[2], knots[3]
    return (inner - own) / span, (last - own) / span, (last - own) / (last - inner)


@shared
def _cubic(distance: Any, middle: float, end: float, reach: float) -> Any:
    within = minimum(distance, end)
    a, b = maximum(within, 0), maximum(within - middle, 0)
    # Continuing along the tangent spares far values a difference of huge cubes.
    return a * a * a + (distance - within) * (3 * end * middle) - b * reach * b * b


@within_kernels
def _space(count: int, like: Floats) -> Floats:
    """Rows of zeros for a stretch each, whose vectors do not straddle cache lines."""
    memory = np.zeros(count * _STRETCH + 16, like.dtype)
    start = -np.intp(memory.ctypes.data) % 64 // memory.itemsize
    return memory[start : start + count * _STRETCH].reshape(count, _STRETCH)


@inlined
def _convert(values: Any, step: int, base: Any, unit: Any, column: Floats, size: int) -> None:
    if step == 1:
        for row in range(size):
            column[row] = (values[row] - base) * unit
    else:
        for row in range(size):
            column[row] = (values[np.uint64(row * step)] - base) * unit


@within_kernels
def _read(
    start: int, stride: int, kind: int, other: int, base: float, unit: float,
    column: Floats, size: int,
) -> tuple[float, float]:  # fmt: skip
    """Fill ``column`` with ``(values - base) * unit``; return the two as they were rounded."""
    low, short = column.dtype.type(base), column.dtype.type(unit)
    if kind == 0:
        _convert(pointer(start, np.float32), stride // 4, low, short, column, size)
    elif kind == 1:
        _convert(pointer(start, np.int8), stride, low, short, column, size)
    elif kind == 2:
        _convert(pointer(start, np.uint8), stride, low, short, column, size)
    elif kind == 3:
        _convert(pointer(start, np.int16), stride // 2, low, short, column, size)
    elif kind == 4:
        _convert(pointer(start, np.int32), stride // 4, base, unit, column, size)
    elif kind == 5:
        _convert(pointer(start, np.int64), stride // 8, base, unit, column, size)
    elif kind == 6:
        _convert(pointer(start, np.float64), stride // 8, base, unit, column, size)
    else:
        left, right = pointer(start, np.float64), pointer(other, np.float64)
        for row in range(size):
            column[row] = (left[row] * right[row] - base) * unit
    return (np.float64(low), np.float64(short)) if kind < _N_NARROW else (base, unit)


@inlined
def _visit(layout: Layout, j: int, start: int, column: Floats, size: int, held: Any) -> Any:
    """Have ``column`` hold that of term j. Return what it holds, and the rule for ``_term``."""
    places, first_row, terms, centres, scales = layout
    term, later, first = terms[j], terms[min(j + _AHEAD, len(terms) - 1)], first_row + start
    address, stride, detail = places[term, 0], places[term, 1], places[term, 3]
    kind, is_spline = places[term, 2] % SPLINE, places[term, 2] >= SPLINE
    level = 0 if is_spline or kind == PRODUCT else detail
    centre, scale, knots = centres[j], scales[j], pointer(detail, np.float64)
    zero, step = (knots[0], 1 / knots[3]) if is_spline else (0.0, 1.0) if level else (centre, scale)
    wanted = address, stride, kind, detail * (kind == PRODUCT), level > 0
    if j == 0 or wanted != held[0]:
        cells, other, unit = address + first * stride, detail + first * 8, step if step else 1.0
        held = wanted, _read(cells, stride, kind, other, zero, unit, column, size)
    ahead, (base, unit) = (places[later, 0] + first * places[later, 1], places[later, 1]), held[1]
    line = (zero - base) * unit, step / unit
    cubic = _cubic_shape(knots) if is_spline else (0.0, 0.0, 0.0)
    ends = scale * knots[3] if is_spline else (1 - centre) * scale, -centre * scale
    return held, (ahead, level, line, cubic, ends)


#: What a column holds before the first visit.
_NOTHING = (0, 0, 0, 0, False), (0.0, 1.0)


@inlined
def _term(column: Floats, row: int, rule: Any) -> Any:
    """Two vectors of the standardised term, so that no sum waits for the one before it."""
    (ahead, stride), level, (zero, step), (middle, end, reach), (high, low) = rule
    values = load(column, row, zeros(column, 2))
    for part in range(0, length(values), 16):
        prefetch(ahead + (row + part) * stride)
    if level:
        return where_positive(abs(values - level), low, high)
    distance = (values - zero) * step
    if not reach:
        return distance
    return _cubic(distance, middle, end, reach) * high + low


@compiled
def gather_by_column(layout: Layout, out: Floats) -> None:
    """Fill ``out`` (1 + terms, rows) with ones and the standardised terms."""
    space, n_rows, held = _space(2, out), out.shape[1], _NOTHING
    column, last, step = space[0], space[1], length(zeros(out, 2))
    for row in range(n_rows):
        out[0, row] = 1
    for start in range(0, n_rows, _STRETCH):
        size = min(_STRETCH, n_rows - start)
        whole = size - size % step
        for j in range(len(out) - 1):
            held, rule = _visit(layout, j, start, column, size, held)
            for row in range(0, whole, step):
                store(out, (j + 1) * n_rows + start + row, _term(column, row, rule))
            if whole < size:
                store(last, 0, _term(column, whole, rule))
                for row in range(size - whole):
                    out[j + 1, start + whole + row] = last[row]


@compiled
def add_terms(layout: Layout, coef: Floats, out: Floats) -> None:
    """Add the terms times ``coef`` to ``out``."""
    space, held = _space(2, out), _NOTHING
    column, sums, zero = space[0], space[1], zeros(space, 2)
    for start in range(0, len(out), _STRETCH):
        size = min(_STRETCH, len(out) - start)
        sums.fill(0)
        for j in range(len(coef)):
            (held, rule), factor = _visit(layout, j, start, column, size, held), coef[j]
            for row in range(0, size, length(zero)):
                store(sums, row, load(sums, row, zero) + _term(column, row, rule) * factor)
        for row in range(size):
            out[start + row] += sums[row]


@within_kernels
def _take_stretch(values: Floats, start: int, space: Floats) -> int:
    """Copy rows of ``values``, and fill them up with zeros; return how long they were."""
    size = min(_STRETCH, values.shape[1] - start)
    for k in range(len(values)):
        _convert(values[k, start:], 1, 0, 1, space[k], size)
        for row in range(size, _STRETCH):
            space[k, row] = 0
    return size


@compiled
def term_sums(layout: Layout, values: Floats, out: Floats) -> None:
    """Add to ``out`` the terms' sums under the one row of ``values``."""
    space, held = _space(2, values), _NOTHING
    column, zero = space[1], zeros(space, 2)
    for start in range(0, values.shape[1], _STRETCH):
        size = _take_stretch(values, start, space)
        for j in range(len(out)):
            (held, rule), found = _visit(layout, j, start, column, size, held), zero
            for row in range(0, size, length(zero)):
                found += _term(column, row, rule) * load(space, row, zero)
            out[j] += total(found)


@compiled
def term_moments(layout: Layout, values: Floats, out: Floats) -> None:
    """Add to ``out`` those sums under up to five rows, and last the squares' under the first."""
    space, held = _space(6, values), _NOTHING
    column, zero, has_more = space[5], zeros(space, 2), len(values) > 1
    for start in range(0, values.shape[1], _STRETCH):
        size = _take_stretch(values, start, space)
        for j in range(out.shape[1]):
            held, rule = _visit(layout, j, start, column, size, held)
            sum0 = sum1 = sum2 = sum3 = sum4 = squares = zero
            for row in range(0, size, length(zero)):
                term = _term(column, row, rule)
                weighted = term * load(space, row, zero)
                sum0 += weighted
                squares += weighted * term
                if has_more:
                    sum1 += term * load(space, _STRETCH + row, zero)
                    sum2 += term * load(space, 2 * _STRETCH + row, zero)
                    sum3 += term * load(space, 3 * _STRETCH + row, zero)
                    sum4 += term * load(space, 4 * _STRETCH + row, zero)
            sums = total(sum0), total(sum1), total(sum2), total(sum3), total(sum4)
            for k in range(len(values)):
                out[k, j] += sums[k]
            out[len(values), j] += total(squares)


@compiled
def group_squares(layout: Layout, edges: Ints, weights: Floats, out: Floats) -> None:
    """Add to row j of ``out`` the weighted products of term j with those of its group up to it.

    Group g has the terms from ``edges[g]`` to ``edges[g + 1]``.
    """
    space, held = _space(2 + out.shape[1], weights), _NOTHING
    column, zero = space[1], zeros(space, 2)
    for start in range(0, weights.shape[1], _STRETCH):
        size = _take_stretch(weights, start, space)
        for group in range(len(edges) - 1):
            for j in range(edges[group], edges[group + 1]):
                held, rule = _visit(layout, j, start, column, size, held)
                rank, found = j - edges[group], zero
                own = (2 + rank) * _STRETCH
                for row in range(0, size, length(zero)):
                    term = _term(column, row, rule)
                    store(space, own + row, term)
                    found += term * load(space, row, zero) * term
                out[j, rank] += total(found)
                for other in range(rank):
                    found, at = zero, (2 + other) * _STRETCH
                    for row in range(0, size, length(zero)):
                        weighted = load(space, own + row, zero) * load(space, row, zero)
                        found += weighted * load(space, at + row, zero)
                    out[j, other] += total(found)
