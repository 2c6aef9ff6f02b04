"""Compiled loops that read a matrix of the caller's where it lies, dense by row or sparse."""

import numpy as np

from skrisk._solvers.kernels.jit import compiled, inlined
from skrisk._solvers.kernels.vectors import length, load, prefetch, store, zeros
from skrisk._typing import Floats, Ints

# Once a run of cells has been read so far, the processor fetches the rest by itself.
_FORESEEN_BYTES = 2048
# Four rows of so many columns stay in the first cache.
_STRIP = 512


@compiled
def gather_by_row(cells: Floats, terms: Ints, centre: Floats, scale: Floats, out: Floats) -> None:
    """Fill ``out`` (rows, 1 + terms) with ones and the standardised ``cells`` (rows, columns)."""
    size = len(terms)
    # Small integers need no float64: what rounding takes from a centre is given back at the end.
    count = size * (cells.itemsize < 4)
    near, factors = centre[:count].astype(out.dtype), scale[:count].astype(out.dtype)
    rest = ((near - centre[:count]) * scale[:count]).astype(out.dtype)
    for row in range(out.shape[0]):
        source, target = cells[row], out[row, 1:]
        out[row, 0] = 1
        if not size or terms[-1] - terms[0] != size - 1:
            for j in range(size):
                target[j] = (source[np.uint64(terms[j])] - centre[j]) * scale[j]
            continue
        first = terms[0]
        if 2 * size < cells.shape[1]:
            # The processor would not foresee the jump to the next row of a strip.
            _ask_for(cells, row + 1, first, min(size * cells.itemsize, _FORESEEN_BYTES))
        if cells.itemsize < 4:
            for j in range(size):
                value = out.dtype.type(source[np.uint64(first + j)])
                target[j] = (value - near[j]) * factors[j] + rest[j]
        else:
            for j in range(size):
                target[j] = (source[np.uint64(first + j)] - centre[j]) * scale[j]


@inlined
def _ask_for(cells: Floats, row: int, column: int, n_bytes: int) -> None:
    start = np.intp(cells.ctypes.data) + row * cells.strides[0] + column * cells.itemsize
    for at in range(0, n_bytes, 64):
        prefetch(start + at)


@compiled
def row_products(cells: Floats, used: Ints, centre: Floats, coef: Floats, out: Floats) -> None:
    """Add to ``out`` the centred ``cells`` times ``coef``, which is zero but in the ``used``."""
    for row in range(len(cells)):
        source, total = cells[row], 0.0
        if 4 * len(used) < len(coef):
            for j in used:
                total += (source[j] - centre[j]) * coef[j]
        else:
            for j in range(len(coef)):
                total += (source[j] - centre[j]) * coef[j]
        out[row] += total


@compiled
def row_moments(cells: Floats, centre: Floats, values: Floats, out: Floats) -> None:
    """Add the centred cells' sums under each row of ``values`` to that row of ``out``.

    If it has one row more, that gets their squares' sums under the first. ``values`` are filled up
    with zeros to a multiple of four, and ``out`` is whole vectors wide.
    """
    last, zero, width = len(cells) - 1, zeros(out, 1), out.shape[1]
    memory = np.zeros(4 * _STRIP + 8)
    terms = memory[-np.intp(memory.ctypes.data) % 64 // 8 :]
    for first in range(0, len(cells), 4):
        for start in range(0, len(centre), _STRIP):
            middle = centre[start : start + _STRIP]
            for at in range(4):
                source, target = cells[min(first + at, last), start:], terms[at * _STRIP :]
                for j in range(len(middle)):
                    target[j] = source[j] - middle[j]
            ahead = np.intp(cells.ctypes.data) + (first + 4) * cells.strides[0]
            for j in range(0, len(middle), length(zero)):
                for at in range(4):
                    prefetch(ahead + at * cells.strides[0] + (start + j) * cells.itemsize)
                a, b = load(terms, j, zero), load(terms, _STRIP + j, zero)
                c, d = load(terms, 2 * _STRIP + j, zero), load(terms, 3 * _STRIP + j, zero)
                for k in range(len(out)):
                    own, place = k, k * width + start + j
                    if k == len(values):
                        own, a, b, c, d = 0, a * a, b * b, c * c, d * d
                    sums = load(out, place, zero) + a * values[own, first]
                    sums += b * values[own, first + 1]
                    sums += c * values[own, first + 2]
                    store(out, place, sums + d * values[own, first + 3])


@compiled
def to_bytes(cells: Floats, out: Ints) -> bool:
    """Copy flat ``cells`` to int8; stop as soon as that would change one."""
    for start in range(0, len(cells), 4096):
        source, target, n_changed = cells[start : start + 4096], out[start:], 0
        for at in range(len(source)):
            value = source[at]
            whole = np.int32(value if abs(value) <= 127 else 0)
            n_changed += whole != value
            target[at] = whole
        if n_changed:
            return False
    return True


@compiled
def gather_columns(
    values: Floats, places: Ints, starts: Ints, terms: Ints, scale: Floats,
    edges: Ints, cells: Floats, rows: Ints,
) -> None:  # fmt: skip
    """Fill compressed columns with ones and the scaled ``terms`` of other such columns."""
    for row in range(edges[1]):
        cells[row], rows[row] = 1, row
    for j in range(len(terms)):
        source, target, factor = np.uint64(starts[terms[j]]), np.uint64(edges[j + 1]), scale[j]
        for cell in range(np.uint64(edges[j + 2] - edges[j + 1])):
            cells[target + cell] = values[source + cell] * factor
            rows[target + cell] = places[source + cell]
