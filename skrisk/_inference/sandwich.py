"""The one variance from influence values, for weights, clusters and stratified surveys.

A row's influence is how far it moves an estimate, its weight included: for a weighted mean,
``w * (x - mean) / sum(w)``. Sampling units are taken as drawn with replacement within strata.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from skrisk._sampling import Survey
from skrisk._solvers.families import Evaluation, RowBlocks
from skrisk._solvers.kernels.group_sums import add_to_groups, group_totals
from skrisk._solvers.kernels.squares import scaled_rows, weighted_square
from skrisk._typing import Floats, Ints, Matrix

_UNITS_AT_ONCE = 4096


def sandwich(
    influence: Matrix | Iterable[Matrix],
    survey: Survey | None,
    counts: Floats | None = None,
    *,
    diagonal: bool = False,
) -> Floats:
    """The covariance of estimates, or with ``diagonal`` only their variances.

    ``influence`` has shape (n_rows, n_estimates), and may come as consecutive blocks of rows.
    Without a ``survey`` the rows are independent people or, with ``counts``, that many each.
    """
    square = _column_squares if diagonal else weighted_square
    blocks = _with_rows([influence] if hasattr(influence, "shape") else influence)
    total: Any = 0
    if survey is None:
        for rows, block in blocks:
            people = np.ones(block.shape[0]) if counts is None else counts[rows]
            total += square(block, 1 / np.where(people, people, 1))
        return np.asarray(total)
    n_units = np.bincount(survey.strata)
    inflation, stratum_totals = n_units / np.maximum(n_units - 1, 1), 0
    for units, totals in _unit_totals(blocks, survey.units):
        if len(strata := survey.strata[units]):
            total += square(totals, inflation[strata])
            stratum_totals += (
                group_totals(totals, strata, len(n_units))
                if len(n_units) > 1
                else (np.ones(len(units)) @ totals)[None]
            )
    return np.asarray(total - square(stratum_totals, inflation / np.maximum(n_units, 1)))


def score_sandwich(
    at: Evaluation, blocks: RowBlocks, survey: Survey | None, counts: Floats | None = None
) -> Floats:
    """``sandwich`` of a likelihood's scores from two sums alone, for rows without clusters."""
    people = np.ones(len(at.residuals)) if survey or counts is None else np.where(counts, counts, 1)
    total, square = at.score_sums(blocks, 1 / people)
    if survey is None:
        return square
    n_units = len(survey.strata)
    return (square - np.outer(total, total) / n_units) * (n_units / max(n_units - 1, 1))


def _column_squares(values: Matrix, weights: Floats) -> Floats:
    return np.asarray((scaled_rows(values, weights) * values).sum(axis=0))


def _with_rows(blocks: Iterable[Matrix]) -> Iterator[tuple[slice, Matrix]]:
    stop = 0
    for block in blocks:
        start, stop = stop, stop + block.shape[0]
        yield slice(start, stop), block


def _unit_totals(
    blocks: Iterable[tuple[slice, Matrix]], units: Ints
) -> Iterator[tuple[Ints, Matrix]]:
    """Yield units with their totals. Only those with several rows are held between blocks."""
    is_shared = np.bincount(units) > 1
    shared, place, held = np.flatnonzero(is_shared), np.cumsum(is_shared) - 1, None
    for rows, block in blocks:
        own = units[rows]
        if not (waits := is_shared[own]).any():
            yield own, block
        elif len(own) == len(units):
            yield np.arange(len(is_shared)), group_totals(block, own, len(is_shared))
        else:
            held = np.zeros((len(shared), block.shape[1])) if held is None else held
            add_to_groups(held, place[own[waits]], block if waits.all() else block[waits])
            yield own[~waits], block[~waits]
    if held is not None:
        for start in range(0, len(shared), _UNITS_AT_ONCE):
            yield shared[start : start + _UNITS_AT_ONCE], held[start : start + _UNITS_AT_ONCE]
