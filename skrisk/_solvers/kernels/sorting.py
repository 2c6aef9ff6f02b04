"""Order many numbers by sorting whole numbers, which is several times faster than ``argsort``."""

from typing import Any

import numpy as np

from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Floats, Ints

_FEWEST_VALUES = 2000


def in_ascending_order(values: Floats) -> tuple[Ints, Floats]:
    """The positions and the values, with NaN last. Ties keep their order."""
    if len(values) < _FEWEST_VALUES:
        order = np.argsort(values, kind="stable").astype(np.uint32)
        return order, values[order]
    mask = np.uint64((1 << len(values).bit_length()) - 1)
    keys = _keys(np.ascontiguousarray(values, dtype=float).view(np.uint64), mask)
    keys.sort()
    ordered = values.take(order := np.bitwise_and(keys, mask, keys).view(np.int64))
    if (ordered[1:] < ordered[:-1]).any():
        # Only values that agree in their leading digits are out of place, so this is quick.
        mended = np.argsort(ordered, kind="stable")
        order, ordered = order[mended], ordered[mended]
    return order.astype(np.uint32), ordered


def n_at_most(ascending: Floats, values: Floats) -> Ints:
    """How many of ``ascending`` are at most each value. A search in order wastes no guess."""
    (order, ordered), counts = in_ascending_order(values), np.empty(len(values), np.intp)
    counts[order] = np.searchsorted(ascending, ordered, side="right")
    return counts


@compiled
def _keys(bits: Any, mask: Any) -> Any:
    """Each float's leading bits, and in those of ``mask`` its position."""
    sign, infinity, keys = np.uint64(1 << 63), np.uint64(0x7FF << 52), np.empty_like(bits)
    for at in range(len(bits)):
        # With these bits flipped, whole numbers are in the order of the floats.
        is_negative = (sign < bits[at]) & (bits[at] <= (sign | infinity))
        keys[at] = (~bits[at] if is_negative else bits[at] | sign) & ~mask | np.uint64(at)
    return keys
