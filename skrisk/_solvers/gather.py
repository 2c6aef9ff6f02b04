"""Compiled loops that read a matrix of the caller's where it lies, dense by row or sparse."""

import numpy as np

from skrisk._solvers.jit import compiled
from skrisk._solvers.vectors import prefetch
from skrisk._typing import Floats, Ints

# Once a run of cells has been read so far, the processor fetches the rest by itself.
_FORESEEN_BYTES = 2048


@compiled
def gather_by_row(cells: Floats, terms: Ints, centre: Floats, scale: Floats, out: Floats) -> None:
    """Fill ``out`` (rows, 1 + terms) with ones and the standardised ``cells`` (rows, columns)."""
    size = len(terms)
    for row in range(out.shape[0]):
        source, target = cells[row], out[row, 1:]
        out[row, 0] = 1
        if size and terms[-1] - terms[0] == size - 1:
            first = terms[0]
            if 2 * size < cells.shape[1]:
                # The processor would not foresee the jump to the next row of a strip.
                ahead = (
                    np.intp(cells.ctypes.data)
                    + (row + 1) * cells.strides[0]
                    + first * cells.itemsize
                )
                for at in range(0, min(size * cells.itemsize, _FORESEEN_BYTES), 64):
                    prefetch(ahead + at)
            for j in range(size):
                target[j] = (source[np.uint64(first + j)] - centre[j]) * scale[j]
        else:
            for j in range(size):
                target[j] = (source[np.uint64(terms[j])] - centre[j]) * scale[j]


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
