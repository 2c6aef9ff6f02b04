"""Find the subset of one class that resembles it most: the best of many, improved by swaps."""

from typing import Any

import numpy as np
from scipy import sparse

from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Bools, Floats, Ints
from skrisk.sampling._candidates import MOST_AT_ONCE, Membership
from skrisk.sampling._variables import ClassVariables, Variable

BALANCE_COLUMNS = ["variable", "test", "statistic", "p", "standardized_difference"]
# Each batch of subsets reads the table anew. This many cells take 200 MB.
_BATCH_CELLS = 1 << 25
_POOL_CELLS = 1 << 23
_FEWEST_OFFERED = 4000
_MOST_SWEEPS = 20
# A swap must gain this much, which keeps rounding from deciding between equally good rows.
_LEAST_GAIN = 1e-4
# In a small class, NumPy judges so many swaps at once, and goes on after the first that it makes.
_SWAPS_AHEAD = 48


def most_representative(
    variables: ClassVariables, n_candidates: int, refine: bool, rng: np.random.Generator
) -> tuple[Ints, list[tuple[Any, ...]]]:
    """Return the subset and, per variable, a record with the fields of ``BALANCE_COLUMNS``."""
    plan = variables.plan
    draw_rng, swap_rng = rng.spawn(2)
    if plan.n_kept == plan.n_rows:
        return _best_finalist(variables, [np.arange(plan.n_rows, dtype=np.uint32)])
    best = _best_candidate(variables, n_candidates, draw_rng)
    finalists = [_swap_rows(variables, best, swap_rng), best] if refine else [best]
    return _best_finalist(variables, finalists)


def _best_candidate(variables: ClassVariables, n_candidates: int, rng: np.random.Generator) -> Ints:
    plan = variables.plan
    batch = int(np.clip(_BATCH_CELLS // plan.n_kept, 1, MOST_AT_ONCE))
    best_score = -1.0
    for done in range(0, n_candidates, batch):
        subsets = plan.draw(min(batch, n_candidates - done), rng)
        # The first of equally good subsets wins, whatever the order of the columns.
        scores = _scores(variables, plan.membership(subsets)).round(10)
        if scores.max() > best_score:
            best, best_score = subsets[np.argmax(scores)].copy(), scores.max()
    return np.asarray(best)


def _scores(variables: ClassVariables, subsets: Membership) -> Floats:
    each = variables.each(lambda variable: variable.compare(subsets)[1])
    return sum(each, np.zeros(subsets.n_subsets))


def _best_finalist(
    variables: ClassVariables, finalists: list[Ints]
) -> tuple[Ints, list[tuple[Any, ...]]]:
    subsets = np.stack(finalists)
    membership = variables.plan.membership(subsets)
    is_kept = np.zeros((len(subsets), variables.plan.n_rows), dtype=bool)
    np.put_along_axis(is_kept, subsets, True, axis=1)

    def records(variable: Variable) -> list[tuple[Any, ...]]:
        differences = map(variable.standardized_difference, is_kept)
        figures = zip(*variable.compare(membership), differences, strict=True)
        return [(variable.name, variable.test, *map(float, own)) for own in figures]

    by_variable = list(variables.each(records))
    p = BALANCE_COLUMNS.index("p")
    scores = [sum(own[at][p] for own in by_variable) for at in range(len(subsets))]
    winner = int(np.argmax(np.round(scores, 10)))
    return subsets[winner], [own[winner] for own in by_variable]


def _swap_rows(variables: ClassVariables, subset: Ints, rng: np.random.Generator) -> Ints:
    """Swap while the subset's totals move closer, in squares, to what the class leads to expect.

    The p-values themselves are a poor guide: they are flat near 1, and a swap seldom changes a
    largest gap.
    """
    plan = variables.plan
    is_kept = np.zeros(plan.n_rows, dtype=bool)
    is_kept[subset] = True
    inside, outside = _pool(is_kept, variables.cells_per_row, rng)
    pool = np.concatenate([inside, outside])
    amounts, excess = _contributions(variables, pool, is_kept)
    ends = np.cumsum(plan.sizes)
    bounds = len(inside) + np.searchsorted(outside, np.append(0, ends))
    strata = np.searchsorted(ends, inside, side="right")
    first, n_offered = bounds[strata], np.diff(bounds)[strata]
    swappable, slots = np.flatnonzero(n_offered), np.arange(len(pool))
    is_small = plan.is_small() and np.prod(amounts.shape) <= _POOL_CELLS
    stored = amounts.indptr, amounts.indices, amounts.data
    cells: Any = [amounts.astype(float).toarray()] if is_small else stored
    try_swaps: Any = _try_swaps if is_small else _try_sparse_swaps
    for _ in range(_MOST_SWEEPS if len(swappable) else 0):
        leaving = rng.choice(swappable, max(len(pool), _FEWEST_OFFERED))
        entering = first[leaving] + (rng.random(len(leaving)) * n_offered[leaving]).astype(int)
        before = excess @ excess
        try_swaps(*cells, excess, slots, leaving, entering)
        if excess @ excess >= 0.99 * before:
            break
    is_kept[pool[slots]] = np.arange(len(pool)) < len(inside)
    return np.flatnonzero(is_kept).astype(np.uint32)


def _pool(is_kept: Bools, cells_per_row: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows that may leave and those that may enter: random ones, as many as memory allows."""
    inside, outside = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    most = int(np.clip(_POOL_CELLS / max(1, 2 * cells_per_row), 500, 10_000))
    n_offered = min(max(2 * len(inside), _FEWEST_OFFERED), most, len(outside))
    return (
        np.sort(rng.choice(inside, min(len(inside), most), replace=False)),
        np.sort(rng.choice(outside, n_offered, replace=False)),
    )


def _contributions(variables: ClassVariables, pool: Ints, is_kept: Bools) -> tuple[Any, Floats]:
    """What each row of the pool adds to each total, and the subset's excess in each."""
    place = np.full(len(is_kept), -1, dtype=np.int32)
    place[pool] = np.arange(len(pool))
    is_pooled, surplus = place >= 0, is_kept - variables.plan.fractions
    places, columns, amounts = [place[:0]], [place[:0]], [np.zeros(0, np.float32)]
    excess: list[Any] = [np.zeros(0)]
    n_totals = 0

    def contribution(variable: Variable) -> tuple[Floats, Ints, Ints, Floats]:
        totals = variable.totals()
        pooled = np.flatnonzero(is_pooled.take(totals.rows))
        sums = np.bincount(totals.which, totals.amounts * surplus.take(totals.rows)).astype(float)
        return sums, place[totals.rows[pooled]], totals.which[pooled], totals.amounts[pooled]

    for sums, own_places, which, own_amounts in variables.each(contribution):
        excess.append(sums)
        places.append(own_places.astype(np.int32, copy=False))
        columns.append(n_totals + which.astype(np.int32))
        amounts.append(own_amounts.astype(np.float32))
        n_totals += len(excess[-1])
    entries = np.concatenate(amounts), (np.concatenate(places), np.concatenate(columns))
    return sparse.csr_array(entries, shape=(len(pool), n_totals)), np.concatenate(excess)


def _try_swaps(amounts: Floats, excess: Floats, slots: Ints, leaving: Ints, entering: Ints) -> None:
    """Exchange the rows in each pair of slots if that lowers the sum of squared excesses."""
    done = 0
    while done < len(leaving):
        old, new = (slots[own[done : done + _SWAPS_AHEAD]] for own in (leaving, entering))
        moves = amounts[new] - amounts[old]
        improves = np.einsum("ij,ij->i", moves, moves + 2 * excess) < -_LEAST_GAIN
        if improves[at := improves.argmax()]:
            excess += moves[at]
            slots[leaving[done + at]], slots[entering[done + at]] = new[at], old[at]
        done += int(at) + 1 if improves[at] else _SWAPS_AHEAD


@compiled
def _try_sparse_swaps(
    starts: Any, which: Any, amounts: Any, excess: Any, slots: Any, leaving: Any, entering: Any
) -> None:
    removed = np.zeros(len(excess))
    for trial in range(len(leaving)):
        old, new = slots[leaving[trial]], slots[entering[trial]]
        change = 0.0
        for at in range(starts[old], starts[old + 1]):
            removed[which[at]] = amounts[at]
            change += amounts[at] * (amounts[at] - 2.0 * excess[which[at]])
        for at in range(starts[new], starts[new + 1]):
            change += amounts[at] * (amounts[at] + 2.0 * (excess[which[at]] - removed[which[at]]))
        improves = change < -_LEAST_GAIN
        for at in range(starts[old], starts[old + 1]):
            removed[which[at]] = 0.0
            if improves:
                excess[which[at]] -= amounts[at]
        if improves:
            for at in range(starts[new], starts[new + 1]):
                excess[which[at]] += amounts[at]
            slots[leaving[trial]], slots[entering[trial]] = new, old
