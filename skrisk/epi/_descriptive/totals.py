"""Weighted totals and ratios by group, with the variances of the study's design."""

import numpy as np
from scipy import sparse

from skrisk._cohort import Cohort
from skrisk._inference import ChiSquare, Estimates
from skrisk._text import Notes
from skrisk._typing import Floats, Ints

#: The covariance of a table's cells is a square matrix of them all.
MAX_CELLS = 2_000


def design_notes(cohort: Cohort) -> Notes:
    """Say how weights and clusters enter a descriptive table."""
    notes = Notes()
    if not cohort.weights.are_frequencies:
        notes.add("Counts are of the participants; all other figures are weighted.")
    if cohort.sampling.is_complex:
        notes.add(
            f"Intervals and tests allow for the design, which has {cohort.sampling.df:,} degrees "
            "of freedom."
        )
    return notes


def cohort_notes(cohort: Cohort) -> Notes:
    """Also say, first, how many rows were left out."""
    return Notes(dict.fromkeys([*cohort.counts.notes(), *design_notes(cohort)]))


def cell_totals(cohort: Cohort, cells: Ints, n_cells: int) -> Estimates:
    """The weight in each cell, on the scale of the sample size. Code -1 is in none."""
    weights = cohort.weights.counts
    totals = np.bincount(cells + 1, weights, n_cells + 1)[1:].astype(float)
    return _estimates(cohort, totals, weights, cells)


def group_ratios(
    cohort: Cohort, groups: Ints, n_groups: int, above: Floats, below: Floats | float = 1.0
) -> Estimates:
    """By group, the weighted sum of ``above`` over that of ``below``. Code -1 is in none.

    A group within one cluster shows no variance, so it has NaN.
    """
    above, below = (np.where(groups >= 0, x, 0) * cohort.weights.counts for x in (above, below))
    sums, totals = (np.bincount(groups + 1, x, n_groups + 1)[1:] for x in (above, below))
    totals = np.where(totals > 0, totals, np.nan)
    influence = np.nan_to_num((above - (sums / totals)[groups] * below) / totals[groups])
    estimates = _estimates(cohort, sums / totals, influence, groups)
    if cohort.sampling.is_complex:
        alone = np.flatnonzero(cohort.sampling.domain_sizes(groups, n_groups)[0] < 2)
        estimates.covariance[alone, alone] = np.nan
    return estimates


def _estimates(cohort: Cohort, values: Floats, influence: Floats, codes: Ints) -> Estimates:
    """Each row has influence on the one estimate that its code names."""
    rows = np.flatnonzero(codes >= 0)
    matrix = sparse.csr_array(
        (influence[rows], codes[rows], np.arange(len(rows) + 1)), (len(rows), len(values))
    )
    sampling = cohort.sampling.take(rows)
    return Estimates(values, sampling.variance(matrix), sampling.df)


def contrasts(estimates: Estimates) -> Estimates:
    """Each later estimate less the first; without a variance if either lacks one."""
    size = len(estimates.coef) - 1
    result = estimates.transformed(np.column_stack([-np.ones(size), np.eye(size)]))
    unknown = np.isnan(estimates.covariance.diagonal())
    at = np.flatnonzero(unknown[1:] | unknown[0])
    result.covariance[at, at] = np.nan
    return result


def equality_test(estimates: Estimates, at: Ints) -> tuple[ChiSquare, str]:
    """The test that these estimates are equal, and its name."""
    if len(at) < 2:
        return ChiSquare(), "none"
    return contrasts(estimates.take(at)).test(hotelling=True), "Wald"


def rao_scott(totals: Estimates, positions: Ints) -> ChiSquare:
    """Rao and Scott's second-order test that the table at ``positions`` is independent."""
    counts = totals.coef[positions]
    positions = positions[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(positions.shape) < 2 or not totals.df > 0:
        return ChiSquare()
    cells, size = totals.take(positions.ravel()), counts.sum()
    shares = cells.coef.reshape(positions.shape) / size
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    pearson, p = np.sum((shares - expected) ** 2 / expected), shares.ravel()
    interaction = np.kron(*(np.vstack([-np.ones(k - 1), np.eye(k - 1)]) for k in shares.shape))
    scaled = interaction / np.where(p > 0, p, np.inf)[:, None]
    of_totals = (scaled - p @ scaled) / size
    design_effects = np.linalg.pinv(interaction.T @ scaled, hermitian=True) @ (
        of_totals.T @ cells.covariance @ of_totals
    )
    if not (trace := np.trace(design_effects)) > 1e-12 / size:
        return ChiSquare()
    df = trace**2 / np.sum(design_effects * design_effects.T)
    return ChiSquare(float(df * pearson / trace), float(df), float(df * totals.df))
