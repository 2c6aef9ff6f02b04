"""Restore a matched number's effect within its bands.

Bands hold equal shares of the cases, so the one of lowest risk is wide. One shift for all of it
would give its young the risk of its old.
"""

from dataclasses import replace

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Numeric
from skrisk._inference import Fit
from skrisk._solvers.families import LogisticFamily
from skrisk._typing import Floats, Ints
from skrisk.sampling._correction import Correction

# A slope within the bands is added only if it is so many standard errors from zero.
_LEAST_Z = 2.0
_MOST_LOG_ODDS = 30


def within_bands(correction: Correction, chances: Floats, cohort: Cohort) -> Correction:
    """Cut the bands finer where the cohort shows a slope that the model and the shift leave."""
    assert correction.strata is not None
    for at, column in enumerate(correction.strata.read(cohort.table)):
        if isinstance(column, Numeric):
            correction = _refined(correction, at, column, chances, cohort)
    return correction


def _refined(
    correction: Correction, at: int, column: Numeric, chances: Floats, cohort: Cohort
) -> Correction:
    coarse, table = correction.strata, cohort.table
    assert coarse is not None
    assert correction.effects is not None
    fine = coarse.finer(at, table)
    if fine.sizes[at] == coarse.sizes[at]:
        return correction
    bands, parts, size = coarse.codes(table)[:, at], fine.codes(table)[:, at], fine.sizes[at]
    band_of = np.zeros(size, dtype=int)
    band_of[parts] = bands
    values = np.nan_to_num(column.values - np.nanmean(column.values, dtype=float))
    distances = _means(values, parts, size) - _means(values, bands, size)[band_of]
    distances /= np.abs(distances).max()
    # Each band has an intercept, which keeps its total risk as the slope spreads it.
    indicators = band_of[:, None] == np.unique(bands)[1:]
    terms = np.column_stack([distances, indicators])
    offset = correction.log_odds(chances, table).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    family = LogisticFamily(cohort.outcome.y, cohort.weights.counts)
    fit = Fit.of_arrays(terms[parts], replace(family, offset=offset))
    if not abs(fit.coef[1]) > _LEAST_Z * fit.estimates.se[1]:
        return correction
    changes = fit.coef[0] + terms @ np.nan_to_num(fit.coef[1:])
    offsets, effects = np.empty(len(fine.combinations)), list(correction.effects)
    offsets[fine.of(table)] = correction.offsets(table) + changes[parts]
    effects[at] = effects[at][band_of] + changes * (np.bincount(parts, minlength=size) > 0)
    return replace(correction, strata=fine, stratum_offsets=offsets, effects=effects)


def _means(values: Floats, codes: Ints, size: int) -> Floats:
    return np.bincount(codes, values, size) / np.maximum(np.bincount(codes, minlength=size), 1)
