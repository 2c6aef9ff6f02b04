"""Count concordant pairs in one sweep through time, in O(n log n)."""

from dataclasses import dataclass

import numpy as np

from skrisk._solvers.kernels.jit import compiled_when_busy, shared
from skrisk._typing import Bools, Floats, Ints

# What happens at one time, in order: tied events do not meet each other, but do meet the rows
# censored then, and not the rows that enter then.
_FAILS, _IS_COMPARED, _IS_CENSORED, _ENTERS = range(4)


@dataclass(frozen=True, eq=False)
class Sweep:
    """What happens to which ``rows``, in the order of time, and every row's rank."""

    rows: Ints
    actions: Ints
    ranks: Ints

    @classmethod
    def of(
        cls,
        time: Floats,
        is_case: Bools,
        ranks: Ints,
        entry: Floats | None = None,
        strata: Ints | None = None,
    ) -> "Sweep":
        n_rows, cases = len(time), np.flatnonzero(is_case)
        # Only the order against cases matters, and few ranks keep the trees in the cache.
        is_met = np.zeros(ranks.max() + 1, np.int64)
        is_met[ranks[cases]] = 1
        moments = time if entry is None else np.append(time, entry)
        steps = np.unique(moments, return_inverse=True)[1] + 1
        steps = steps.reshape(2, n_rows) if entry is not None else np.array([steps, 0 * steps])
        if strata is not None:
            steps += (int(steps.max()) + 1) * strata.astype(np.int64)
        exits, entries = 4 * steps
        leaves = exits + np.where(is_case, _FAILS, _IS_CENSORED)
        actions = np.concatenate([leaves, exits[cases] + _IS_COMPARED, entries + _ENTERS])
        rows = np.concatenate([np.arange(n_rows), cases, np.arange(n_rows)])
        # NumPy sorts 16 bits by counting.
        if actions.max() < 1 << 16:
            order = np.argsort(actions.astype(np.uint16), kind="stable")
        else:
            order = np.argsort(actions)
        return cls(rows[order], actions[order] & 3, (2 * np.cumsum(is_met) - is_met)[ranks])

    def count(self, weights: Floats, case_weights: Floats) -> tuple[Floats, Floats]:
        """For each row, the weight of its concordant pairs and of all its pairs.

        A case and a row still at risk in its stratum form a pair, which weighs the one's
        ``case_weights`` times the other's ``weights``. It is concordant if the case has the higher
        rank, and half so on a tie. Each pair is counted for both of its rows.
        """
        return _sweep(self.rows, self.actions, self.ranks, weights, case_weights)


@compiled_when_busy(lambda rows, *_: 20 * len(rows))
def _sweep(
    rows: Ints, actions: Ints, ranks: Ints, weights: Floats, case_weights: Floats
) -> tuple[Floats, Floats]:
    """Two Fenwick trees hold, by rank, the rows at risk and the cases so far."""
    at_risk, cases = np.zeros(ranks.max() + 2), np.zeros(ranks.max() + 2)
    concordant, pairs = np.zeros(len(ranks)), np.zeros(len(ranks))
    n_at_risk, total_at_risk, total_cases = 0, 0.0, 0.0
    for at in range(len(rows)):
        row = rows[at]
        if not weights[row]:
            continue
        if actions[at] != _IS_COMPARED:
            # A row meets the cases up to its exit, less those up to its entry.
            change = 1 if actions[at] == _ENTERS else -1
            weight = change * weights[row]
            concordant[row] -= weight * (total_cases - _below(cases, ranks[row]))
            pairs[row] -= weight * total_cases
            _add(at_risk, ranks[row], weight)
            n_at_risk, total_at_risk = n_at_risk + change, total_at_risk + weight
        elif n_at_risk:
            concordant[row] += case_weights[row] * _below(at_risk, ranks[row])
            pairs[row] += case_weights[row] * total_at_risk
            _add(cases, ranks[row], case_weights[row])
            total_cases += case_weights[row]
    return concordant, pairs


@shared
def _add(tree: Floats, rank: int, weight: float) -> None:
    node = rank + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@shared
def _below(tree: Floats, rank: int) -> float:
    """The weight at lower ranks, and half of that at ``rank``."""
    total = 0.0
    for node in (rank, rank + 1):
        while node > 0:
            total += tree[node]
            node -= node & -node
    return total / 2
