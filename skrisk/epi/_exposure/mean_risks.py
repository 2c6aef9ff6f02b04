"""A model's mean risk had everybody each of several exposures, with its unconditional variance.

The variance allows for the coefficients, the baseline hazards and the sample of people.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit
from skrisk._solvers.families import CoxEvaluation
from skrisk._solvers.kernels.jit import compiled
from skrisk._terms import ModelTerms, Values
from skrisk._typing import Bools, Floats


@dataclass(frozen=True)
class _Mean:
    """A mean risk, each row's influence at fixed coefficients, and its gradient in each fit's."""

    value: float
    influence: Floats
    gradients: Sequence[Floats]


def logistic_risks(
    fit: Fit, design: ModelTerms, cohort: Cohort, settings: Sequence[Values]
) -> Estimates:
    """``settings`` are versions of the cohort's columns, as ``design.read`` gives them."""
    shares, intercept, slopes = cohort.weights.shares, fit.coef[0], fit.coef[1:]
    if fit.firth:
        # Firth's penalty pulls risks towards one half; a refitted intercept undoes that.
        eta, prevalence = fit.linear_predictor, shares @ cohort.outcome.y
        intercept += brentq(lambda shift: shares @ expit(eta + shift) - prevalence, -50, 50)
    means = []
    for values in settings:
        risks = expit(intercept + design.total_effect(values, slopes, cohort.n_rows))
        pulls, mean = shares * risks * (1 - risks), float(shares @ risks)
        gradient = np.append(pulls.sum(), _totals(design, values, pulls))
        means.append(_Mean(mean, shares * (risks - mean), [gradient]))
    return _estimates(means, [fit], cohort)


def cox_risks(
    fits: Sequence[Fit],
    design: ModelTerms,
    cohort: Cohort,
    settings: Sequence[Values],
    window: tuple[float, float],
) -> Estimates:
    """The risk within ``window``; ``fits`` has the event's hazard, then each competing cause's."""
    observed, shares, means = design.read(cohort.table), cohort.weights.shares, []
    at = [fit.family.at(design.total_effect(observed, fit.coef, cohort.n_rows)) for fit in fits]
    hazards = [_Baseline(x, window) for x in at if isinstance(x, CoxEvaluation)]
    for values in settings:
        eta = [design.total_effect(values, fit.coef, cohort.n_rows) for fit in fits]
        relative = np.exp(np.minimum(np.transpose(eta) - [x.at.shift for x in hazards], 300))
        risks, by_eta, by_slot = _risks_by_stratum(cohort, hazards, relative)
        mean = float(shares @ risks)
        influence, gradients = shares * (risks - mean), []
        for baseline, pulls, slopes in zip(hazards, by_eta.T, by_slot, strict=True):
            gained, expected = baseline.influence(slopes)
            influence += gained - expected
            gradient = _totals(design, values, shares * pulls) - _totals(design, observed, expected)
            gradients.append(gradient)
        means.append(_Mean(mean, influence, gradients))
    return _estimates(means, fits, cohort)


def _totals(design: ModelTerms, values: Values, by_row: Floats) -> Floats:
    return np.concatenate([by_row @ term.expand(values) for term in design.terms])


def _estimates(means: Sequence[_Mean], fits: Sequence[Fit], cohort: Cohort) -> Estimates:
    influence, added = np.column_stack([mean.influence for mean in means]), 0.0
    for at, fit in enumerate(fits):
        gradients = np.array([mean.gradients[at] for mean in means])
        if fit.firth:
            # A level without cases has next to no residuals, but is far from certain.
            added += gradients @ np.nan_to_num(fit.estimates.covariance) @ gradients.T
        else:
            influence += fit.influence(gradients)
    covariance = cohort.sampling.variance(influence) + added
    return Estimates(np.array([mean.value for mean in means]), covariance, fits[0].estimates.df)


class _Baseline:
    """One cause's hazard at each of its event times, for a row whose predictor is the shift."""

    def __init__(self, at: CoxEvaluation, window: tuple[float, float]) -> None:
        self.at, self.sets = at, at.sets
        self.increments = np.bincount(at.sets.slot, at.hazard)
        self.is_within = (at.sets.time > window[0]) & (at.sets.time <= window[1])

    def slots(self, stratum: int) -> Bools:
        return np.asarray(self.is_within & (self.sets.stratum == stratum))

    def influence(self, slopes: Floats) -> tuple[Floats, Floats]:
        """What each row adds to ``slopes @ increments`` by its event, and takes while at risk."""
        at, sets = self.at, self.sets
        slots, is_event = np.divmod(sets.exit_cell.astype(int), 2)
        per_case = np.append(0, slopes * self.increments / sets.n_cases)
        gained = is_event * (at.residuals + at.curvature) * per_case[slots]
        return gained, at.risks * sets.exposure(slopes[sets.slot] * at.hazard / at.totals)


def _risks_by_stratum(
    cohort: Cohort, hazards: Sequence[_Baseline], relative: Floats
) -> tuple[Floats, Floats, Sequence[Floats]]:
    """Each row's risk, its slopes in the predictors, and the mean's slopes in the increments."""
    strata = np.zeros(cohort.n_rows, int) if cohort.strata is None else cohort.strata.codes
    risks, by_eta = np.zeros(cohort.n_rows), np.zeros(relative.shape)
    by_slot = [np.zeros(len(baseline.increments)) for baseline in hazards]
    for stratum in np.unique(strata):
        rows, slots = np.flatnonzero(strata == stratum), [x.slots(stratum) for x in hazards]
        own = [x.sets.time[at] for x, at in zip(hazards, slots, strict=True)]
        times = np.unique(np.concatenate(own))
        places, increments = (
            [np.searchsorted(times, x) for x in own],
            np.zeros((len(times), len(own))),
        )
        for cause, baseline in enumerate(hazards):
            increments[places[cause], cause] = baseline.increments[slots[cause]]
        compute = _incidences if len(hazards) > 1 else _failures
        risks[rows], by_eta[rows], slopes = compute(
            relative[rows], increments, cohort.weights.shares[rows]
        )
        for cause, found in enumerate(by_slot):
            found[slots[cause]] = slopes[places[cause], cause]
    return risks, by_eta, by_slot


def _failures(
    relative: Floats, increments: Floats, shares: Floats
) -> tuple[Floats, Floats, Floats]:
    """With one cause, a risk is ``1 - exp(-H)``."""
    total = relative * increments.sum()
    survival = np.exp(-total)
    slope = shares @ (survival * relative)
    return -np.expm1(-total[:, 0]), survival * total, np.full(increments.shape, slope)


@compiled
def _incidences(
    relative: Floats, increments: Floats, shares: Floats
) -> tuple[Floats, Floats, Floats]:
    """The first cause's product-limit incidence. Hazards that add to over 1 are scaled to 1."""
    n_times, n_causes = increments.shape
    risks, by_eta, slopes = np.zeros(len(relative)), np.zeros(relative.shape), 0 * increments
    alive, totals = np.ones(n_times + 1), np.zeros(n_times)
    for row in range(len(relative)):
        for at in range(n_times):
            totals[at] = 0
            for cause in range(n_causes):
                totals[at] += relative[row, cause] * increments[at, cause]
            alive[at + 1] = alive[at] * max(1 - totals[at], 0)
        # The risk from a time on, of one who has reached it.
        later = 0.0
        for at in range(n_times - 1, -1, -1):
            own, scale = relative[row, 0] * increments[at, 0], 1.0
            if totals[at] > 1:
                later, scale = own / totals[at], 1 / totals[at]
            for cause in range(n_causes):
                slope = alive[at] * scale * ((cause == 0) - later) * relative[row, cause]
                slopes[at, cause] += shares[row] * slope
                by_eta[row, cause] += slope * increments[at, cause]
            if totals[at] <= 1:
                later = own + (1 - totals[at]) * later
        risks[row] = later
    return risks, by_eta, slopes
