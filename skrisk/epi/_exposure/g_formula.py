"""The g-formula: what a model predicts for each row, had everybody each of several exposures.

``settings`` are versions of the cohort's columns, as ``design.read`` gives them. The caller adds up
the predictions with ``factors``, shape (n_rows, n_settings). Beside the predictions comes what the
coefficients and baseline hazards add to the uncertainty of those sums, as an estimand of zero.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq

from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._inference.baseline_fit import hazard_influence
from skrisk._inference.estimands import Estimand
from skrisk._solvers.families import CoxEvaluation
from skrisk._solvers.kernels.incidence import product_limit, product_limit_slopes
from skrisk._terms import ModelTerms, Values
from skrisk._typing import Floats, Ints

# Competing causes cost rows times steps. Pooling times into so many moves a risk by about 0.01%.
_MOST_STEPS = 2_000


def predicted_means(
    fit: Fit, design: ModelTerms, cohort: Cohort, settings: Sequence[Values], factors: Floats
) -> tuple[Floats, Estimand]:
    """From a logistic or linear model."""
    outcome, shares, coef = cohort.outcome, cohort.weights.shares, fit.coef.copy()
    mean = outcome.measure.mean
    if fit.firth:
        # Firth's penalty pulls risks towards one half; a refitted intercept undoes that.
        eta, prevalence = fit.linear_predictor, shares @ outcome.y
        coef[0] += brentq(lambda shift: shares @ mean(eta + shift) - prevalence, -50, 50)
    etas = [coef[0] + design.total_effect(x, coef[1:], len(shares)) for x in settings]
    means: Any = mean(np.transpose(etas))
    pulls = factors * outcome.variance_function(means)
    slopes = [[x.sum(), *_totals(design, own, x)] for own, x in zip(settings, pulls.T, strict=True)]
    nothing = Estimand(np.zeros(len(settings)), np.zeros(means.shape), cohort.sampling)
    return means, nothing.allowing_for(fit, np.array(slopes))


def predicted_risks(
    fits: Sequence[Fit],
    design: ModelTerms,
    cohort: Cohort,
    settings: Sequence[tuple[Values, Ints]],
    factors: Floats,
    window: tuple[float, float],
) -> tuple[Floats, Estimand]:
    """From Cox models, within ``window``: the event's, then each competing cause's.

    Each setting comes with the rows' strata under it.
    """
    observed = design.read(cohort.table)
    fitted = [fit.family.at(design.total_effect(observed, fit.coef, cohort.n_rows)) for fit in fits]
    causes = [at for at in fitted if isinstance(at, CoxEvaluation)]
    risks, through_baselines = np.zeros((2, len(settings), cohort.n_rows))
    gradients = np.zeros((len(fits), len(settings), design.n_coefs))
    for setting, ((values, strata), shares) in enumerate(zip(settings, factors.T, strict=True)):
        eta = [design.total_effect(values, fit.coef, cohort.n_rows) for fit in fits]
        relative = np.exp(np.minimum(np.subtract(eta, [[at.shift] for at in causes]), 300))
        risks[setting], by_eta, by_slot = _risks_by_stratum(
            strata, shares, causes, relative, window
        )
        for at, pulls, slopes, own in zip(causes, by_eta, by_slot, gradients, strict=True):
            gained, expected = hazard_influence(at, slopes[at.sets.slot] * at.hazard)
            through_baselines[setting] += gained - expected
            own[setting] = _totals(design, values, shares * pulls)
            own[setting] -= _totals(design, observed, expected)
    through_models = Estimand(np.zeros(len(settings)), through_baselines.T, cohort.sampling)
    for fit, own in zip(fits, gradients, strict=True):
        through_models = through_models.allowing_for(fit, own)
    return risks.T, through_models


def _totals(design: ModelTerms, values: Values, by_row: Floats) -> Floats:
    return np.concatenate([[], *(by_row @ x.expand(values) for x in design.terms if x.width)])


def _risks_by_stratum(
    strata: Ints,
    shares: Floats,
    causes: Sequence[CoxEvaluation],
    relative: Floats,
    window: tuple[float, float],
) -> tuple[Floats, Floats, Sequence[Floats]]:
    """Each row's risk, its slopes in the predictors, and the sum's slopes in the increments."""
    risks, by_eta = np.zeros(len(strata)), np.zeros(relative.shape)
    hazards = [np.bincount(at.sets.slot, at.hazard) for at in causes]
    by_slot = [np.zeros(len(hazard)) for hazard in hazards]
    within = [(at.sets.time > window[0]) & (at.sets.time <= window[1]) for at in causes]
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        slots = [x & (at.sets.stratum == stratum) for x, at in zip(within, causes, strict=True)]
        own = [at.sets.time[x] for x, at in zip(slots, causes, strict=True)]
        times = np.unique(np.concatenate(own))
        n_steps = min(len(times), _MOST_STEPS)
        places = [np.searchsorted(times, x) * n_steps // max(len(times), 1) for x in own]
        parts = zip(places, hazards, slots, strict=True)
        increments = np.array([np.bincount(at, x[kept], n_steps) for at, x, kept in parts], float)
        own_rows = relative.take(rows, axis=1)
        risks[rows], by_eta[:, rows], slopes = _risks(own_rows, increments, shares[rows])
        for cause, found in enumerate(by_slot):
            found[slots[cause]] = slopes[cause, places[cause]]
    return risks, by_eta, by_slot


def _risks(relative: Floats, increments: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """With one cause a risk is ``1 - exp(-H)``, and with several the product limit."""
    if len(relative) > 1:
        risks = product_limit(relative, increments, 0, np.array([increments.shape[1]])).ravel()
        whole = np.zeros(increments.shape[1], int), np.zeros(increments.shape)
        by_eta, by_step, _ = product_limit_slopes(relative, increments, 0, risks, shares, *whole, 1)
        return risks, by_eta.sum(axis=1), by_step
    total = relative * increments.sum()
    survival = np.exp(-total)
    slope = (survival * relative) @ shares
    return -np.expm1(-total[0]), survival * total, np.full(increments.shape, slope)
