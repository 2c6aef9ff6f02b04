"""Estimates from 2 x 2 tables. ``counts[stratum, exposed, case]`` holds them all."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import nchypergeom_fisher

from skrisk._inference import ChiSquare, Estimates, Fit
from skrisk._solvers.families import LogisticFamily
from skrisk._typing import Bools, Floats, Ints
from skrisk.epi._descriptive.compare import agreeing, count_test


@dataclass(frozen=True)
class OddsRatio:
    """An odds ratio with its 95% limits; NaN where there is no estimate.

    ``firth`` marks Firth's estimate with a profile interval, given where a cell is empty.
    """

    odds_ratio: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    p: float = np.nan
    firth: bool = False


@dataclass(frozen=True, eq=False)
class CountedCells:
    """Counts of independent people, for which the classical methods hold."""

    counts: Floats
    correct: bool

    def totals_at(self, cells: Ints) -> Estimates:
        """Some of the flattened cells. As Poisson counts they give any ratio its usual variance."""
        counts = self.counts.ravel()[cells]
        return Estimates(counts, np.diag(counts))

    def by_stratum(self) -> list[OddsRatio]:
        return [odds_ratio(table) for table in self.counts]

    def crude(self) -> OddsRatio:
        return odds_ratio(self.counts.sum(axis=0))

    def mantel_haenszel(self) -> OddsRatio:
        return _mantel_haenszel(self.counts, correct=self.correct)

    def homogeneity(self) -> tuple[ChiSquare, str]:
        return _homogeneity(self.counts, self.mantel_haenszel().odds_ratio)

    def associations(self) -> list[tuple[str, float]]:
        """The strata's tests against the exposure, and against the outcome in the unexposed."""
        tables = self.counts.sum(axis=2), self.counts[:, 0]
        return [count_test(table, correct=self.correct) for table in tables]

    def standardized_risks(self) -> Estimates:
        return Estimates(*_standardized_risks(self.counts[self.counts.sum(axis=2).all(axis=1)]))


def is_informative(counts: Floats) -> Bools:
    """Whether a table has exposed and unexposed rows, and cases and controls."""
    return np.asarray(counts.sum(axis=-1).all(axis=-1) & counts.sum(axis=-2).all(axis=-1))


def odds_ratio(table: Floats) -> OddsRatio:
    """One table's odds ratio, with Woolf's interval."""
    if not is_informative(table):
        return OddsRatio()
    model = Fit.of_counts(table)
    estimates = np.append(model.slopes.coef, model.intervals())
    ratio, lower, upper = np.exp(estimates[:3]).tolist()
    return OddsRatio(ratio, lower, upper, float(estimates[3]), model.firth)


def _mantel_haenszel(counts: Floats, *, correct: bool) -> OddsRatio:
    """The pooled odds ratio with Robins, Breslow and Greenland's interval, and the test."""
    from statsmodels.stats.contingency_tables import StratifiedTable

    counts = counts[is_informative(counts)]
    if not len(counts):
        return OddsRatio()
    sizes, by_exposure, by_outcome = counts.sum(axis=(1, 2)), counts.sum(axis=2), counts.sum(axis=1)
    excess = abs(np.sum(counts[:, 1, 1] - by_exposure[:, 1] * by_outcome[:, 1] / sizes))
    variance = np.sum(by_exposure.prod(axis=1) * by_outcome.prod(axis=1) / (sizes**3 - sizes**2))
    # As in R, and unlike statsmodels, the correction never carries the excess past zero.
    p = ChiSquare((excess - 0.5 * (correct and excess >= 0.5)) ** 2 / variance, 1).p
    if not (counts[:, 0, 0] @ counts[:, 1, 1] and counts[:, 0, 1] @ counts[:, 1, 0]):
        return OddsRatio(p=p)
    pooled = StratifiedTable(np.moveaxis(counts, 0, -1))
    logs = np.array([pooled.logodds_pooled, *pooled.logodds_pooled_confint()])
    lower, upper = np.exp(agreeing(logs, p, np.inf)[1:]).tolist()
    return OddsRatio(float(pooled.oddsratio_pooled), lower, upper, p)


def _homogeneity(counts: Floats, common: float) -> tuple[ChiSquare, str]:
    """Test that the strata share one odds ratio, about ``common``; also name the test."""
    counts = counts[is_informative(counts)]
    if len(counts) < 2 or np.isnan(common):
        return ChiSquare(), "none"
    by_exposure, by_outcome = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    sizes = counts.sum(axis=(1, 2), keepdims=True)
    if np.mean(by_exposure * by_outcome / sizes < 3) > 0.2:
        # With many small cells the likelihood ratio finds interaction where there is none.
        margins = (sizes[:, 0, 0], by_exposure[:, 1, 0], by_outcome[:, 0, 1])
        mean, variance = nchypergeom_fisher.stats(*(m.astype(int) for m in margins), common)
        excess = counts[:, 1, 1] - mean
        chisq = np.sum(excess**2 / variance) - excess.sum() ** 2 / variance.sum()
        return ChiSquare(float(chisq), len(counts) - 1), "Breslow-Day-Tarone, exact moments"
    stratum, exposed, case = np.nonzero(counts)
    terms = np.column_stack([exposed, stratum[:, None] == np.arange(1, len(counts))])
    family = LogisticFamily(1.0 * case, 1.0 * counts[stratum, exposed, case])
    shared = Fit.of_arrays(terms, family, firth=False)
    chisq = 2 * (xlogy(counts, counts / by_exposure).sum() - shared.loglik)
    return ChiSquare(max(float(chisq), 0), len(counts) - 1), "likelihood ratio"


def _standardized_risks(counts: Floats) -> tuple[Floats, Floats]:
    """The unexposed and exposed risk, and their covariance, which is unbiased in small strata."""
    sizes = counts.sum(axis=2)
    risks, shares = counts[:, :, 1] / sizes, sizes.sum(axis=1) / sizes.sum()
    risk = shares @ risks
    # A lone row shows no variance, so it gets that of its whole exposure group.
    noise = np.where(sizes > 1, risks * (1 - risks) / np.maximum(sizes - 1, 1), risk * (1 - risk))
    # The strata's shares are estimates too. The spread that they act on already holds some noise.
    between = ((risks - risk).T * shares) @ (risks - risk) / sizes.sum()
    return risk, between + np.diag(shares * (shares - (1 - shares) / sizes.sum()) @ noise)
