"""The mean outcome had a target population each level of an exposure, by three methods.

With ``m`` a model's predictions, ``t`` the target's weights and ``u`` inverse probability weights,
regression takes the mean of ``m`` under ``t``, and weighting that of ``y`` under ``u``. The doubly
robust estimate adds to the first the total of ``u * (y - m)`` over that of ``t``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._data import Factor
from skrisk._inference import Estimates, Fit, pooled
from skrisk._inference.estimands import Estimand
from skrisk._inference.life_table import LifeTable
from skrisk._outcomes import TimeToEvent
from skrisk._terms import FactorTerm, ModelTerms
from skrisk._text import Notes, listing
from skrisk._typing import Bools, Floats, Ints
from skrisk.epi._exposure.g_formula import predicted_means, predicted_risks
from skrisk.epi._exposure.propensity import Propensity, imbalances
from skrisk.epi._output.disclosure import are_few
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.model import unknown
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning

METHODS = {
    "regression": "standardisation of a regression model (the g-formula)",
    "ipw": "inverse probability weighting",
    "aipw": "augmented inverse probability weighting (doubly robust)",
}
# Shares of the target that have next to no chance of some level.
_WORTH_A_WARNING, _TOO_MANY = 0.1, 0.5


class _Baselines(FactorTerm):
    """A factor whose levels have baseline hazards of their own, in place of coefficients."""

    width = 0

    @property
    def coef_names(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """Estimates for one subgroup: at each setting of the exposure, and last with it as it is.

    Attributes
    ----------
    outcome_terms, exposure_terms : ModelTerms
        Those of the two models. The exposure is the last column of the first.
    values : array or None
        Those to which a continuous exposure is set.
    window : (float, float) or None
        With follow-up, the times between which risks run.
    fixes_cases : bool
        Whether the share of cases is known, and so no source of variance.
    checks : list
        For each completed cohort, what its weights achieve.
    """

    analysis: Analysis
    outcome_terms: ModelTerms
    exposure_terms: ModelTerms
    method: str
    target: str
    values: Floats | None
    window: tuple[float, float] | None
    fixes_cases: bool
    notes: Notes
    checks: list[tuple[Floats, ...]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.outcome_terms.names[-1]

    @property
    def levels(self) -> list[str]:
        return list(self.outcome_terms.main[-1].level_rows.values())

    @property
    def is_weighted(self) -> bool:
        return self.method != "regression" or self.target == "overlap"

    def estimate(self) -> Estimates:
        """Pooled over the completed cohorts."""
        completed = self.analysis.completed.select(self.outcome_terms.names)
        sampling, found = completed.first.sampling, list[Estimates]()
        for cohort in completed:
            found.append(self._of_cohort(cohort, is_first=not found))
        n_coefs = self.outcome_terms.n_coefs + 1
        df = sampling.df if sampling.is_complex else sampling.weights.sample_size - n_coefs
        return pooled(found, max(df, 1))

    def _of_cohort(self, cohort: Cohort, is_first: bool) -> Estimates:
        exposure = self.outcome_terms.main[-1].encode(cohort.columns[-1])
        size = 1 + len(self.levels if self.values is None else self.values)
        settings: Any = np.unique(exposure) if self.values is None else self.values
        if lack := cohort.outcome.lacking():
            self.notes.add(f"No estimates: there are no {lack}.", SeparationWarning)
            return unknown(size)
        if self.values is None and (
            len(settings) < 2 or (self.target == "exposed" and settings[0])
        ):
            text = f"No estimates: too few levels of {self.name!r} have rows."
            self.notes.add(text, AliasedTermsWarning)
            return unknown(size)
        if self.values is not None:
            found, is_known = self._estimand(cohort, exposure, settings, None)
            return _placed(found.estimates, np.arange(size), is_known, size)
        codes, propensity = np.searchsorted(settings, exposure), None
        if self.is_weighted:
            propensity = Propensity.of(self.exposure_terms, self._confounders(cohort), codes)
            self._check_overlap(propensity, settings)
            self._check_weights(cohort, propensity, settings)
        found, is_known = self._estimand(cohort, exposure, settings, propensity)
        if is_first and propensity is None and is_known.any() and self.exposure_terms.n_coefs:
            lines = self.analysis.design(self.exposure_terms.names)
            self._check_overlap(Propensity.of(lines, self._confounders(cohort), codes), settings)
        found = self._with_sparse_levels(found, cohort, codes, settings)
        return _placed(found.estimates, np.append(settings, size - 1), is_known, size)

    def _with_sparse_levels(
        self, found: Estimand, cohort: Cohort, codes: Ints, settings: Ints
    ) -> Estimand:
        """A level shows no variance within one cluster, and too little without cases."""
        if self.window is not None or self.method != "regression":
            outcome = cohort.outcome
            is_early = outcome.columns().get("time", 0) <= (self.window or (0, 0))[1]
            for kind, rows in outcome.needed_rows().items():
                if len(empty := settings[np.bincount(codes, rows & is_early) == 0]):
                    text = f"No {kind} in {listing([self.levels[x] for x in empty])}"
                    self.notes.add(f"{text}, so intervals are too narrow.", SeparationWarning)
        is_alone = np.append(cohort.sampling.domain_sizes(codes, len(settings))[0] < 2, False)
        return replace(found, added=found.added + np.diag(np.where(is_alone, np.nan, 0)))

    def _confounders(self, cohort: Cohort) -> Cohort:
        return cohort.select(self.exposure_terms.names)

    def _estimand(
        self, cohort: Cohort, exposure: Any, settings: Any, propensity: Propensity | None
    ) -> tuple[Estimand, Bools]:
        """Also which of the settings the data can speak of."""
        sampling, shares = cohort.sampling, cohort.weights.shares[:, None]
        target = 1.0 * (exposure[:, None] > 0) if self.target == "exposed" else np.ones_like(shares)
        weights: Floats = np.zeros((cohort.n_rows, len(settings) + 1))
        # Those of the logarithms of the two kinds of weight, in the log odds of exposure.
        target_slopes: Floats = np.zeros((1, len(settings) - 1))
        weight_slopes = target_slopes
        if propensity is not None and self.target == "overlap":
            target, target_slopes = propensity.tilt(self.target)
        if propensity is not None and self.method != "regression":
            inverse, weight_slopes = propensity.weights(self.target)
            weights = np.column_stack([inverse, target])
        by_target = Estimand(np.zeros(weights.shape[1]), 0 * weights, sampling)
        by_weights = through_models = by_target
        is_known = self._is_followed(cohort, exposure, settings)
        if self.method == "ipw":
            by_weights = Estimand.mean(self._responses(cohort, weights), sampling, weights)
        else:
            shares = shares / (shares.T @ target)
            factors = shares * (target - weights)
            means, through_models, is_fitted = self._predict(cohort, exposure, settings, factors)
            by_target, is_known = Estimand.mean(means, sampling, target), is_known & is_fitted
            if self.method == "aipw":
                parts = shares * weights * (self._responses(cohort, weights) - means)
                by_weights = Estimand(parts.sum(axis=0), parts, sampling)
                moved = by_target.influence - shares * target * by_weights.values
                by_target = replace(by_target, influence=moved)
        found = by_target.corrected(target) + through_models
        if self.method != "regression":
            found += by_weights.corrected(weights)
        if propensity is not None:
            # The weights of the exposure as it is are the target's.
            slopes = [*[weight_slopes] * len(settings), target_slopes]
            pulls = zip(by_target.influence.T, by_weights.influence.T, slopes, strict=True)
            by_odds = (a[:, None] * target_slopes + b[:, None] * own for a, b, own in pulls)
            through_propensity = np.transpose([propensity.influence(x) for x in by_odds])
            found = replace(found, influence=found.influence + through_propensity)
        # Corrected influence values belong to whole clusters, which may hold both classes.
        is_fixed = self.fixes_cases and not (sampling.is_corrected and sampling.is_clustered)
        return _given_cases(found, cohort) if is_fixed else found, is_known

    def _responses(self, cohort: Cohort, weights: Floats) -> Floats:
        """The outcome or, with follow-up, the pseudo-values of each weighted curve of risk."""
        if self.window is None:
            return cohort.outcome.y[:, None]
        outcome, found = cohort.outcome.require(TimeToEvent, "horizon"), np.zeros(weights.shape)
        for column, own in zip(found.T, weights.T * cohort.weights.shares, strict=True):
            rows = np.flatnonzero(own)
            life = LifeTable.of(outcome.take(rows), own[rows] / own.sum())
            steps = np.arange(len(life.times))
            at_horizon = 1.0 * (steps == np.searchsorted(life.times, self.window[1], "right") - 1)
            column[rows] = at_horizon @ life.incidence + life.influence(at_horizon) / life.weights
        return found

    def _predict(
        self, cohort: Cohort, exposure: Any, settings: Any, factors: Floats
    ) -> tuple[Floats, Estimand, Bools]:
        """As ``g_formula`` does; and whether the other columns leave the exposure an effect."""
        design, observed = self.outcome_terms, self.outcome_terms.read(cohort.table)
        versions = [
            *(observed | {self.name: np.full(cohort.n_rows, x)} for x in settings),
            observed,
        ]
        own, strata = design.slices[len(design.main) - 1], [_strata(cohort)] * len(versions)
        if has_baselines := self.window is not None and self.values is None:
            term, size = design.factors[len(design.main) - 1], len(self.levels)
            last = _Baselines(term.name, term.levels, term.shares)
            design = ModelTerms((*design.main[:-1], last), design.interactions)
            strata = [strata[0] * size + x[self.name] for x in versions]
            labels = tuple(map(str, range(strata[-1].max() + 1)))
            cohort = replace(cohort, strata=Factor(self.name, strata[-1], labels))
        fit = self._fit(design, cohort, "")
        n_estimated = np.isfinite(fit.slopes.coef[own][: None if self.values is None else 1]).sum()
        is_fitted = has_baselines or n_estimated >= (
            len(settings) - 1 if self.values is None else 1
        )
        if self.window is None:
            found = predicted_means(fit, design, cohort, versions, factors)
        else:
            causes = {label: x for label, x in cohort.competing().items() if x.n_cases}
            fits = [fit, *(self._fit(design, x, label) for label, x in causes.items())]
            pairs = list(zip(versions, strata, strict=True))
            found = predicted_risks(fits, design, cohort, pairs, factors, self.window)
        return *found, np.full(len(settings), is_fitted)

    def _fit(self, design: ModelTerms, cohort: Cohort, cause: str) -> Fit:
        # Unlike ratios, mean risks gain nothing from shrinkage where cases are few.
        fit = Fit.of(design, cohort, family=self.analysis.family(cohort), firth=self.analysis.firth)
        if fit.separated or not cause:
            self.notes.extend(fit.notes(design), cause and f"Competing cause {cause!r}: ")
        return fit

    def _is_followed(self, cohort: Cohort, exposure: Any, settings: Any) -> Bools:
        """Whether each setting's curves reach the horizon, or end in an event, in every stratum."""
        if self.window is None:
            return np.ones(len(settings), bool)
        outcome = cohort.outcome.require(TimeToEvent, "horizon")
        strata = _strata(cohort) * (self.method != "ipw")
        cells = [strata, exposure * (self.values is None)]
        last = pd.Series(outcome.time).groupby(cells).transform("max")
        is_open = (outcome.time == last) & (last < self.window[1]) & (outcome.cause == 0)
        is_short = is_open.groupby(cells).any().unstack(fill_value=True).any().to_numpy()
        if is_short.any():
            names = [self.levels[x] for x in settings[is_short]] if self.levels else []
            self.notes.add(
                f"No risks{' for ' * bool(names)}{listing(names)}: nobody is followed to the "
                f"horizon{' in some stratum' * bool(strata.any())}. Choose an earlier one.",
                AliasedTermsWarning,
            )
        return np.asarray(np.broadcast_to(~is_short, len(settings)))

    def _check_overlap(self, propensity: Propensity, settings: Ints) -> None:
        strata = self.analysis.cohort.strata
        names = [*self.exposure_terms.names, *([strata.name] if strata else [])]
        propensity.require_overlap(self.name, names)
        shares = propensity.unsupported(self.target)
        if shares.max() < _WORTH_A_WARNING or self.checks:
            return
        text = (
            f"Overlap is poor: given their confounders, {shares.max():.0%} of the target have next "
            f"to no chance that {self.name} is {self.levels[settings[shares.argmax()]]!r}"
        )
        remedy = "Narrow the cohort, pool levels, or pass target='overlap' or 'exposed'."
        if self.method == "regression":
            category = UserWarning if shares.max() > _TOO_MANY else None
            self.notes.add(f"{text}, so the model extrapolates. {remedy}", category)
        elif shares.max() > _TOO_MANY:
            raise InputError(f"{text}, so no weights can stand for them. {remedy}")
        else:
            self.notes.add(f"{text}, so the weights are unreliable. {remedy}", UserWarning)

    def _check_weights(self, cohort: Cohort, propensity: Propensity, settings: Ints) -> None:
        weights, people = propensity.weights(self.target)[0], cohort.weights.people
        names = self.exposure_terms.names
        before, after = (imbalances(cohort, names, x) for x in (propensity.has_level, weights))
        if are_few(people @ propensity.has_level).any():
            before = after = before * np.nan
        weights = weights * cohort.weights.values[:, None]
        effective = weights.sum(axis=0) ** 2 / (1 / people @ weights**2)
        at_levels = np.eye(len(self.levels))[:, settings]
        histograms = at_levels @ propensity.histograms(people)
        self.checks.append((before, after, at_levels @ effective, histograms))

    def diagnostics(self) -> tuple[Floats, dict[str, Any]]:
        """Each level's effective sample size, and the ``balance`` and ``overlap`` as plain data."""
        if not self.checks:
            return np.full(len(self.levels), np.nan), {"balance": {}, "overlap": {}}
        *sides, effective, histograms = (np.mean(x, axis=0) for x in zip(*self.checks, strict=True))
        by_name = (dict(zip(self.exposure_terms.names, x.tolist(), strict=True)) for x in sides)
        return effective, {
            "balance": dict(zip(("before", "after"), by_name, strict=True)),
            "overlap": dict(zip(self.levels, histograms.round().astype(int).tolist(), strict=True)),
        }


def _strata(cohort: Cohort) -> Ints:
    return (
        np.zeros(cohort.n_rows, int) if cohort.strata is None else cohort.strata.codes.astype(int)
    )


def _placed(found: Estimates, at: Sequence[int] | Ints, is_known: Bools, size: int) -> Estimates:
    """The estimates at their places among all levels; the others have none."""
    placed, known = found.transformed(np.eye(size)[:, at]), np.array(at)[np.append(is_known, True)]
    return replace(placed, coef=np.where(np.isin(np.arange(size), known), placed.coef, np.nan))


def _given_cases(found: Estimand, cohort: Cohort) -> Estimand:
    """More weight for one case means less for the others, and likewise among the controls."""
    y = cohort.outcome.y
    classes = np.column_stack([1 - y, y])
    shares = classes * cohort.weights.values[:, None] / (cohort.weights.values @ classes)
    return replace(found, influence=found.influence - shares @ (classes.T @ found.influence))
