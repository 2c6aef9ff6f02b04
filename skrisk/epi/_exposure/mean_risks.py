"""The g-formula: a model's mean risk had everybody each of several exposures.

The variance allows for the coefficients, the baseline hazards and the sample of people.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._inference.baseline_fit import hazard_influence
from skrisk._inference.estimands import Estimand
from skrisk._solvers.families import CoxEvaluation
from skrisk._solvers.kernels.incidence import product_limit, product_limit_slopes
from skrisk._terms import ModelTerms, Values
from skrisk._typing import Floats


def logistic_risks(
    fit: Fit,
    design: ModelTerms,
    cohort: Cohort,
    settings: Sequence[Values],
    within: Floats | float = 1.0,
) -> Estimand:
    """``settings`` are versions of ``design.read``'s columns; ``within`` picks each one's rows."""
    shares, coef = cohort.weights.shares, fit.coef.copy()
    if fit.firth:
        # Firth's penalty pulls risks towards one half; a refitted intercept undoes that.
        eta, prevalence = fit.linear_predictor, shares @ cohort.outcome.y
        coef[0] += brentq(lambda shift: shares @ expit(eta + shift) - prevalence, -50, 50)
    etas = [coef[0] + design.total_effect(x, coef[1:], len(shares)) for x in settings]
    risks, weights = expit(np.transpose(etas)), shares[:, None] * within
    pulls = weights / weights.sum(axis=0) * risks * (1 - risks)
    slopes = [[x.sum(), *_totals(design, own, x)] for own, x in zip(settings, pulls.T, strict=True)]
    return Estimand.mean(risks, cohort.sampling, within).allowing_for(fit, np.array(slopes))


def cox_risks(
    fits: Sequence[Fit],
    design: ModelTerms,
    cohort: Cohort,
    settings: Sequence[Values],
    window: tuple[float, float],
) -> Estimand:
    """The risk within ``window``; ``fits`` has the event's hazard, then each competing cause's."""
    observed, shares = design.read(cohort.table), cohort.weights.shares
    fitted = [fit.family.at(design.total_effect(observed, fit.coef, cohort.n_rows)) for fit in fits]
    causes = [at for at in fitted if isinstance(at, CoxEvaluation)]
    risks, through_baselines = np.zeros((2, len(settings), cohort.n_rows))
    gradients = np.zeros((len(fits), len(settings), design.n_coefs))
    for setting, values in enumerate(settings):
        eta = [design.total_effect(values, fit.coef, cohort.n_rows) for fit in fits]
        relative = np.exp(np.minimum(np.subtract(eta, [[at.shift] for at in causes]), 300))
        risks[setting], by_eta, by_slot = _risks_by_stratum(cohort, causes, relative, window)
        for at, pulls, slopes, own in zip(causes, by_eta, by_slot, gradients, strict=True):
            gained, expected = hazard_influence(at, slopes[at.sets.slot] * at.hazard)
            through_baselines[setting] += gained - expected
            own[setting] = _totals(design, values, shares * pulls) - _totals(
                design, observed, expected
            )
    means = Estimand.mean(risks.T, cohort.sampling)
    means = replace(means, influence=means.influence + through_baselines.T)
    for fit, own in zip(fits, gradients, strict=True):
        means = means.allowing_for(fit, own)
    return means


def _totals(design: ModelTerms, values: Values, by_row: Floats) -> Floats:
    return np.concatenate([by_row @ term.expand(values) for term in design.terms])


def _risks_by_stratum(
    cohort: Cohort, causes: Sequence[CoxEvaluation], relative: Floats, window: tuple[float, float]
) -> tuple[Floats, Floats, Sequence[Floats]]:
    """Each row's risk, its slopes in the predictors, and the mean's slopes in the increments."""
    strata = np.zeros(cohort.n_rows, int) if cohort.strata is None else cohort.strata.codes
    risks, by_eta = np.zeros(cohort.n_rows), np.zeros(relative.shape)
    hazards = [np.bincount(at.sets.slot, at.hazard) for at in causes]
    by_slot = [np.zeros(len(hazard)) for hazard in hazards]
    within = [(at.sets.time > window[0]) & (at.sets.time <= window[1]) for at in causes]
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        slots = [x & (at.sets.stratum == stratum) for x, at in zip(within, causes, strict=True)]
        own = [at.sets.time[x] for x, at in zip(slots, causes, strict=True)]
        times = np.unique(np.concatenate(own))
        places = [np.searchsorted(times, x) for x in own]
        increments = np.zeros((len(causes), len(times)))
        for cause, hazard in enumerate(hazards):
            increments[cause, places[cause]] = hazard[slots[cause]]
        risks[rows], by_eta[:, rows], slopes = _risks(
            relative.take(rows, axis=1), increments, cohort.weights.shares[rows]
        )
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
