"""Add up the rows of a matrix that share a code."""

import numpy as np
from scipy import sparse

from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Floats, Ints, Matrix


def group_totals(values: Matrix, codes: Ints, n_groups: int) -> Matrix:
    """One row per group; sparse if ``values`` is."""
    n_rows = len(codes)
    members = sparse.csc_array((np.ones(n_rows), codes, np.arange(n_rows + 1)), (n_groups, n_rows))
    return members @ values


def add_to_groups(totals: Floats, codes: Ints, values: Floats) -> None:
    """Add dense rows to ``totals`` in place, at no cost for the groups that have none."""
    _add(totals, codes.astype(np.intp, copy=False), np.ascontiguousarray(values, dtype=float))


@compiled
def count_codes(codes: Ints, n_codes: int) -> Ints:
    """How often each code occurs, not counting -1; several times as fast as ``bincount``."""
    # With four tallies, a row need not wait for the one before it.
    counts = np.zeros((4, n_codes + 1), np.int64)
    for row in range(len(codes)):
        counts[row & 3, np.uint64(codes[row] + 1)] += 1
    return np.asarray(counts.sum(axis=0)[1:])


@compiled
def weigh_codes(codes: Ints, weights: Floats, n_codes: int) -> Floats:
    """Likewise the total weight of each code."""
    totals = np.zeros((4, n_codes + 1))
    for row in range(len(codes)):
        totals[row & 3, np.uint64(codes[row] + 1)] += weights[row]
    return np.asarray(totals.sum(axis=0)[1:])


@compiled
def _add(totals: Floats, codes: Ints, values: Floats) -> None:
    for row in range(len(codes)):
        total, own = totals[codes[row]], values[row]
        for column in range(len(own)):
            total[column] += own[column]
