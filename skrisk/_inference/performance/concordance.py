"""Harrell's and Uno's concordance, with each row's influence on it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skrisk._inference.estimates import Estimates
from skrisk._inference.life_table import LifeTable, before, share
from skrisk._inference.performance.auc import dense_ranks
from skrisk._inference.performance.censoring import Censoring, refuse_delayed_entry
from skrisk._inference.performance.weighted import Measure, WeightedOutcome
from skrisk._outcomes import TIME_TOLERANCE, Outcome, TimeToEvent
from skrisk._solvers.kernels.pairs import Sweep
from skrisk._typing import Floats, Ints


def concordance(
    outcome: Outcome,
    score: Floats,
    weights: Floats,
    *,
    strata: Ints | None = None,
    method: str = "harrell",
    horizon: float | None = None,
    censoring_on: Floats | None = None,
) -> Measure:
    """The share of pairs in which the earlier event has the higher score; NaN without pairs.

    A competing event ends a row's time at risk. Uno's weights are taken as known. Up to a
    horizon they can depend on the predictions ``censoring_on`` (Gerds et al. 2013).
    """
    instead = "For a yes/no outcome it equals the AUC, so use auc_interval."
    outcome, rows = (
        outcome.require(TimeToEvent, "concordance", instead),
        np.flatnonzero(weights > 0),
    )
    outcome, influence = outcome.take(rows), np.zeros(len(weights))
    counts, factors = weights[rows], None
    case_weights = weights = counts / counts.max()
    if method == "uno":
        refuse_delayed_entry(outcome)
        life = LifeTable.of(outcome, counts)
        case_weights = share(weights, before(life.uncensored, 1)[life.last] ** 2)
        if horizon is not None and censoring_on is not None:
            censoring = Censoring(life, outcome.read_horizon(horizon))
            factors = censoring.given(censoring_on[rows]).pair_factors()
    if horizon is not None:
        last = outcome.read_horizon(horizon) * (1 + TIME_TOLERANCE)
        case_weights = case_weights * (outcome.time <= last)
    strata = None if strata is None else strata[rows]
    measure = _measure(_sweep(outcome, score[rows], strata), weights, case_weights, factors)
    influence[rows] = measure.influence
    return Measure(measure.value, influence)


def _sweep(outcome: TimeToEvent, score: Floats, strata: Ints | None = None) -> Sweep:
    return Sweep.of(outcome.time, outcome.is_case, dense_ranks(score), outcome.entry, strata)


def _measure(
    sweep: Sweep, weights: Floats, case_weights: Floats, factors: Iterable[Any] | None = None
) -> Measure:
    counts = (sweep.count(weights * a, case_weights * b) for a, b in factors or [(1.0, 1.0)])
    concordant, pairs = np.asarray(sum(map(np.array, counts)))
    total = pairs.sum() or np.nan
    value = float(np.clip(concordant.sum() / total, 0, 1))
    return Measure(value, 2 * (concordant - value * pairs) / total)


def concordances_by_fold(
    actual: WeightedOutcome, scores: Floats, folds: Ints
) -> tuple[Estimates, Floats]:
    """Harrell's value for each column of ``scores``, from pairs within folds; and by fold."""
    weights = actual.weights
    shares = np.bincount(folds, weights.shares)
    by_fold, influence = np.zeros((len(shares), scores.shape[1])), np.zeros(scores.shape)
    for fold, model in np.ndindex(by_fold.shape):
        measure = concordance(actual.outcome, scores[:, model], weights.values * (folds == fold))
        by_fold[fold, model] = measure.value
        influence[:, model] += shares[fold] * measure.influence
    return actual.estimates(
        list(map(Measure, shares @ by_fold, influence.T)), bessel=False
    ), by_fold


def concordances(outcome: Outcome, score: Floats, weights: Floats) -> Floats:
    """Harrell's value alone under each row of ``weights``, for which the rows are sorted once."""
    sweep = _sweep(outcome.require(TimeToEvent, "concordance"), score)
    scaled = (own / (own.max() or 1) for own in weights)
    return np.array([_measure(sweep, own, own).value for own in scaled])
