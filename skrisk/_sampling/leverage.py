"""Mancl and DeRouen's (2001) correction of a sandwich variance, which for single rows is HC3.

A fit is drawn towards each cluster by that cluster's leverage, so its residuals are too small.
Everything here is in coordinates in which the information is the identity. With ``R`` a cluster's
rows of a root of that information, its total score ``u`` becomes ``inv(I - R'R) @ u``: one Newton
step towards the estimate without the cluster.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from skrisk._typing import Floats, Ints

#: From the positions of some rows, their scores and their rows of the root.
RowReader: TypeAlias = Callable[[Ints], tuple[Floats, Floats]]

# So many cells of a matrix stay in the processor's cache.
_CELLS_AT_ONCE = 1 << 18
# With more leverage than this in some direction, a cluster alone decides it and has no residual.
_ALL_LEVERAGE = 1 - 1e-7


def corrected_totals(
    read: RowReader, width: int, units: Ints, copies: Floats, *, are_rows: bool
) -> Iterator[tuple[Ints, Floats]]:
    """Yield the first rows of some units, and those units' corrected totals.

    ``copies`` says by row how many like units its own stands for. If the units ``are_rows``, one
    that has no residual is given one of the size that the model expects.
    """
    for members in _alike_in_size(units, width):
        scores, roots = (x.reshape(*members.shape, width) for x in read(members.ravel()))
        roots /= np.sqrt(copies[members[:, :1, None]])
        totals, leverage = scores.sum(axis=1), np.einsum("gij,gij->g", roots, roots)
        # Leverages add up to the width, so that few units are among these.
        is_high = leverage > 0.5
        exact = _by_eigenvalues(totals[is_high], roots[is_high], are_rows=are_rows)
        roots[is_high] = 0
        found = _solved(totals, roots)
        found[is_high] = exact
        yield members[:, 0], found


def _alike_in_size(units: Ints, width: int) -> Iterator[Ints]:
    """Matrices of row positions, with one unit in each row."""
    sizes = np.bincount(units)
    order = np.argsort(sizes[units] * len(sizes) + units, kind="stable")
    distinct, counts = np.unique(sizes[sizes > 0], return_counts=True)
    for size, rows in zip(distinct, np.split(order, np.cumsum(distinct * counts)), strict=False):
        members, step = rows.reshape(-1, size), max(1, _CELLS_AT_ONCE // (size * width))
        yield from (members[start : start + step] for start in range(0, len(members), step))


def _solved(totals: Floats, roots: Floats) -> Floats:
    """For a unit with fewer rows than terms, Woodbury's identity gives the smaller system."""
    (size, width), across = roots.shape[1:], roots.swapaxes(1, 2)
    if size == 1:
        # Not just totals / (1 - leverage): in Cox's model a row's score is no multiple of its root.
        root = roots[:, 0]
        along, leverage = (np.einsum("gj,gj->g", root, x) for x in (totals, root))
        return np.asarray(totals + root * (along / (1 - leverage))[:, None])
    if size >= width:
        return np.linalg.solve(np.eye(width) - across @ roots, totals[..., None])[..., 0]
    inner = np.linalg.solve(np.eye(size) - roots @ across, roots @ totals[..., None])
    return np.asarray(totals + (across @ inner)[..., 0])


def _by_eigenvalues(totals: Floats, roots: Floats, *, are_rows: bool) -> Floats:
    """The same, but for the directions that a unit alone decides."""
    _, singular, axes = np.linalg.svd(roots, full_matrices=False)
    leverage, along = singular**2, np.einsum("gij,gj->gi", axes, totals)
    is_alone = leverage > _ALL_LEVERAGE
    added = np.where(is_alone, are_rows, along * leverage / np.where(is_alone, 1, 1 - leverage))
    return np.asarray(totals + np.einsum("gij,gi->gj", axes, added))
