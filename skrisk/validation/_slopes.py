"""The unpenalised fits and the tests that validation makes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit, Positions, pool
from skrisk._inference.performance import (
    DISCRIMINATION,
    WeightedOutcome,
)
from skrisk._typing import Floats, Ints, Matrix
from skrisk.exceptions import InputError


def fit_matrix(
    matrix: Matrix, cohort: Cohort, ties: str = "efron", start: Floats | None = None
) -> Fit:
    """Fit the cohort's outcome on ``matrix``, by Firth's method under separation."""
    cohort.require_cases()
    fit = Fit.of_arrays(matrix, cohort.family(ties), cohort.sampling, start=start)
    if not fit.converged:
        raise InputError("The unpenalised model did not converge. Pool sparse levels.")
    return fit


def guarded_slopes(fit: Fit, blocks: Iterable[slice]) -> Estimates:
    """The slopes, no block of them more certain than it would be if the rows were independent.

    The sandwich is far too small for a term that few clusters inform. Under unequal weights the
    model's own covariance bounds nothing.
    """
    slopes = fit.slopes
    if not fit.is_robust or np.ptp(fit.family.weights):
        return slopes
    first, covariance = int(fit.family.has_intercept), slopes.covariance.copy()
    floor = fit.model_covariance[first:, first:]
    for block in blocks:
        if len(kept := slopes.estimated(block)):
            cells = np.ix_(kept, kept)
            ratios, directions = linalg.eigh(covariance[cells], floor[cells])
            root = floor[cells] @ directions * np.sqrt(np.maximum(1 - ratios, 0))
            covariance[cells] += root @ root.T
    return replace(slopes, covariance=covariance, df=max(slopes.df, 1))


def combined(estimates: Sequence[Estimates], fit: Fit) -> Estimates:
    """The estimates of one complete cohort, or those of several imputations by Rubin's rules."""
    return estimates[0] if len(estimates) == 1 else pool(estimates, fit.complete_df)


def joint_test(slopes: Estimates, at: Positions = slice(None)) -> tuple[int, float]:
    """The degrees of freedom and p-value of some slopes; 1 where there is no test."""
    test = slopes.test(at, hotelling=True)
    return int(test.df), float(np.nan_to_num(test.p, nan=1))


def discrimination(
    cohort: Cohort, scores: Floats, folds: Ints, horizon: float | None
) -> tuple[Estimates, Floats]:
    """Each score's first measure of performance, such as the AUC: overall and by fold."""
    name = cohort.outcome.performance(horizon)[0]
    return DISCRIMINATION[name](WeightedOutcome.at(cohort, horizon), scores, folds)


def difference(estimates: Estimates, a: int, b: int) -> tuple[float, ...]:
    """Estimate ``a`` less estimate ``b``, its 95% limits and the two-sided p-value."""
    unit = np.eye(len(estimates.coef))
    contrast = estimates.transformed(unit[[a]] - unit[[b]])
    change = float(contrast.coef[0])
    if contrast.se[0] < 1e-15:
        return (0.0, 0.0, 0.0, 1.0) if change == 0 else (change, np.nan, np.nan, np.nan)
    return change, *contrast.intervals()[:, 0].tolist()
