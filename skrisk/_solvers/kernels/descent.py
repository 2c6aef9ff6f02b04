"""Compiled block descent on a penalised quadratic.

A model's coordinates are grouped by ``starts``. ``weights`` has rows l1 and l2, and the penalty is
``alpha * sum(l1 * norm + l2 * norm ** 2 / 2)``. ``limits`` are the violations allowed. The
descents take one vector of models, a lane each, and ``bases``: their gradients at the start.
"""

import math
from typing import Any

import numpy as np

from skrisk._solvers.kernels.jit import compiled, within_kernels
from skrisk._solvers.kernels.products import add_strip, dot_column
from skrisk._solvers.kernels.vectors import (
    any_positive,
    length,
    load,
    maximum,
    minimum,
    store,
    where_positive,
    zeros,
)
from skrisk._typing import Bools, Floats, Ints

# A group whose gradient is within this share of its penalty may enter as others move.
_NEAR = 0.1
# An orthonormal group needs a few steps; what is left after these, the next sweep takes up.
_PROXIMAL_STEPS = 30
# Two strips of six rows; each move must be passed on to the rest of its batch.
_BATCH = 12
# Momentum pauses while a violation is so many times its lowest.
_SETBACK = 4


@within_kernels
def _relax(
    low: int, size: int, l1: Any, l2: Any, limit: Any, band: Floats, bound: float,
    thetas: Floats, work: Floats,
) -> tuple[Any, bool]:  # fmt: skip
    """Move one group towards its minimum by proximal steps, in the lanes that violate ``limit``.

    ``work`` has three parts, a row for each of the largest group's coordinates: the gradient, the
    move that is returned, and scratch. ``band[j, k]`` is the Hessian between coordinate j and the
    k-th of its group, and ``bound`` at least half that block's largest eigenvalue. Returns the
    violations before the move, and whether the group is in or close to entering in any lane.
    """
    width, zero = length(l1), l1 * 0
    first, moves, scratch = low * width, work.size // 3, 2 * (work.size // 3)
    norm = excess = zero
    for at in range(0, size * width, width):
        norm += load(thetas, first + at, zero) * load(thetas, first + at, zero)
        store(work, moves + at, zero)
    shrink = where_positive(norm, l2 + l1 / math.sqrt(norm), 0)
    for at in range(0, size * width, width):
        slope = load(work, at, zero) + shrink * load(thetas, first + at, zero)
        excess += slope * slope
    violation = math.sqrt(excess) - where_positive(norm, 0, l1)
    is_near, is_over = any_positive(norm + maximum(violation + _NEAR * l1, 0)), violation - limit
    enough = zero
    for iteration in range(_PROXIMAL_STEPS if any_positive(is_over) else 0):
        norm = change = zero
        for k in range(size):
            slope = load(work, k * width, zero)
            for other in range(size if iteration else 0):
                slope += load(work, moves + other * width, zero) * band[low + k, other]
            pull = load(thetas, first + k * width, zero) * bound - slope
            store(work, scratch + k * width, pull)
            norm += pull * pull
        shrink = where_positive(norm - l1 * l1, (1 - l1 / math.sqrt(norm)) / (l2 + bound), 0)
        for at in range(0, size * width, width):
            before = load(thetas, first + at, zero)
            after = where_positive(is_over, shrink * load(work, scratch + at, zero), before)
            store(thetas, first + at, after)
            store(work, moves + at, load(work, moves + at, zero) + (after - before))
            change += (after - before) * (after - before)
        if iteration == 0:
            enough = change * 1e-3
        if size == 1 or not any_positive(change - enough):
            break
    return violation, is_near


@compiled
def descend_on_hessian(
    hessian: Floats, band: Floats, bounds: Floats, starts: Ints, weights: Floats,
    thetas: Floats, bases: Floats, alphas: Floats, limits: Floats, changes: Floats, max_sweeps: int,
    momentum: float,
) -> Bools:  # fmt: skip
    """Minimise the quadratic models in place; say which lanes got there.

    ``changes``, zero at first, holds how far the coordinates that have ``moved`` did so. Sweeps
    visit the groups close to entering until they settle. Then one visits all, and moves only those
    over their limit: if there is none, the models are solved. ``momentum`` is Nesterov's, for
    groups of one coordinate.
    """
    zero, largest, n_groups, cells = (
        zeros(changes, 1),
        band.shape[1],
        len(starts) - 1,
        hessian.ravel(),
    )
    width, alpha = length(zero), load(alphas, 0, zero)
    work, gradients = np.zeros((3 * largest, width)), np.zeros((_BATCH + largest, width))
    moved, rows = np.zeros(len(changes), np.int64), np.zeros(len(gradients), np.int64)
    slots, n_moved, is_near = np.zeros(n_groups, np.int64), 0, np.ones(n_groups, np.bool_)
    is_full, worst, lowest, earlier = True, alpha, alpha, np.zeros_like(changes)
    for sweep in range(max_sweeps):
        worst, is_full, at, n_rows = alpha * 0, is_full or sweep == max_sweeps - 1, 0, 0
        for group in range(n_groups):
            if not (is_full or is_near[group]):
                continue
            if at == n_rows:
                # The next groups' gradients, which share the reading of the changes.
                at, n_rows, later = 0, 0, group
                while later < n_groups and n_rows < _BATCH:
                    for j in range(starts[later], starts[later + int(is_full or is_near[later])]):
                        store(gradients, n_rows * width, load(bases, j * width, zero))
                        rows[n_rows], n_rows = j * len(hessian), n_rows + 1
                    later += 1
                add_strip(zero, cells, rows, moved, changes, gradients[:n_rows], 0, n_moved, 0)
            low, size = starts[group], starts[group + 1] - starts[group]
            for k in range(size):
                store(work, k * width, load(gradients, (at + k) * width, zero))
            l1, l2 = alpha * weights[0, group], alpha * weights[1, group]
            limit, at = load(limits, group * width, zero), at + size
            bar = limit * (1.0 if is_full else 0.5)
            violation, is_near[group] = _relax(
                low, size, l1, l2, bar, band, bounds[group], thetas, work
            )
            worst = maximum(worst, violation - limit)
            if not any_positive(violation - bar):
                continue
            if not slots[group]:
                slots[group] = n_moved = n_moved + size
            for k in range(size):
                move, slot = load(work, (largest + k) * width, zero), slots[group] - size + k
                moved[slot] = low + k
                store(changes, slot * width, load(changes, slot * width, zero) + move)
                for row in range(at, n_rows):
                    pushed = move * cells[rows[row] + low + k]
                    store(gradients, row * width, load(gradients, row * width, zero) + pushed)
        if is_full and not any_positive(worst):
            break
        is_full = not any_positive(worst)
        if momentum and not is_full and sweep < max_sweeps - 2:
            # A lane that is solved, or has lost ground, takes a plain sweep.
            lowest = minimum(lowest, worst) if sweep else worst
            is_gaining = minimum(worst, _SETBACK * lowest - worst)
            share = where_positive(is_gaining, momentum * sweep / (sweep + 3), 0)
            _coast(thetas, changes, earlier, moved[:n_moved], share)
    store(work, 0, worst)
    is_solved: Bools = work[0] <= 0
    return is_solved


@within_kernels
def _coast(thetas: Floats, changes: Floats, earlier: Floats, moved: Ints, share: Any) -> None:
    """Go on by a share of the move since the ``earlier`` sweep, unless that changes a sign."""
    width = length(share)
    for slot, j in enumerate(moved):
        theta, change = load(thetas, j * width, share), load(changes, slot * width, share)
        move = (change - load(earlier, slot * width, share)) * share
        move = where_positive(theta * (theta + move), move, 0)
        store(earlier, slot * width, change)
        store(thetas, j * width, theta + move)
        store(changes, slot * width, change + move)


@compiled
def descend_on_rows(
    cells: Floats, rows: Ints, edges: Ints, curvature: Floats,
    means: Floats, band: Floats, bounds: Floats, starts: Ints, weights: Floats,
    thetas: Floats, bases: Floats, alphas: Floats, limits: Floats, shifts: Floats, max_sweeps: int,
) -> bool:  # fmt: skip
    """Minimise quadratic models whose Hessian is never formed, with the intercept profiled out.

    ``shifts``, zero at first, holds the change in the rows' residuals. After the first sweep,
    groups far from entering are skipped: the next pass over the rows checks them.
    """
    zero, largest = zeros(shifts, 1), band.shape[1]
    width, alpha, mass = length(zero), load(alphas, 0, zero), 0.0
    for row in range(len(curvature)):
        mass += curvature[row]
    work, rounded = np.zeros((3 * largest, width)), np.zeros(width, cells.dtype)
    is_near, total = np.ones(len(starts), np.bool_), alpha * 0
    for _ in range(max_sweeps):
        is_settled = True
        for group in range(1, len(starts) - 1):
            if not is_near[group]:
                continue
            low, size = starts[group], starts[group + 1] - starts[group]
            for j in range(low, low + size):
                gradient = load(bases, j * width, zero) - total * means[j]
                store(
                    work,
                    (j - low) * width,
                    dot_column(cells, rows, edges[j], edges[j + 1], shifts, gradient),
                )
            l1, l2, limit = (
                alpha * weights[0, group],
                alpha * weights[1, group],
                load(limits, group * width, zero),
            )
            # A column that has just been read is in the cache, so even a small move pays.
            bar = limit * 0.15
            violation, is_near[group] = _relax(
                low, size, l1, l2, bar, band, bounds[group], thetas, work
            )
            is_settled &= not any_positive(violation - limit)
            for j in range(low, low + size * any_positive(violation - bar)):
                store(rounded, 0, load(work, (largest + j - low) * width, zero))
                move = load(rounded, 0, zero)
                total += move * (means[j] * mass)
                for cell in range(np.uint64(edges[j]), np.uint64(edges[j + 1])):
                    at = np.uint32(rows[cell])
                    shift = load(shifts, at * width, zero) + move * (cells[cell] * curvature[at])
                    store(shifts, at * width, shift)
        if is_settled:
            return True
    return False


@compiled
def secant_corrections(steps: Floats, changes: Floats, expected: Floats) -> None:
    """Turn gradient changes, seen and expected, into the factors of successive BFGS updates.

    Afterwards ``changes.T @ changes - expected.T @ expected`` is to be added to the Hessian.
    """
    size = steps.shape[1]
    pair = np.empty(2, steps.dtype)
    for k in range(len(steps)):
        step, target = steps[k], expected[k]
        for earlier in range(k + 1):
            seen, foreseen = changes[earlier], expected[earlier]
            pair[0], pair[1] = 0, 0
            first, second = pair[0], pair[1]
            for j in range(size):
                first += seen[j] * step[j]
                second += foreseen[j] * step[j]
            if earlier < k:
                for j in range(size):
                    target[j] += first * seen[j] - second * foreseen[j]
                continue
            # A step over which the curvature changed tenfold says little about any one point.
            is_sound = second > 1e-30 and 0.1 * second < first < 10 * second
            for j in range(size):
                seen[j] *= 1 / math.sqrt(first) if is_sound else 0.0
                foreseen[j] *= 1 / math.sqrt(second) if is_sound else 0.0
