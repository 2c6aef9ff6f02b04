"""Estimates from 2 x 2 tables, ``counts[stratum, exposed, case]``.

Independent people get the classical methods. Totals that are themselves estimates, under a design
or from imputations, get the delta method. Bands of a continuous variable get a model with its
spline, as within a band the exposed may still be the older.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from scipy.stats import nchypergeom_fisher

from skrisk._cohort import Cohort
from skrisk._data import Factor, Numeric
from skrisk._inference import ChiSquare, Estimates, Fit, pooled, wald_interval
from skrisk._inference.estimands import Estimand, differences, shares
from skrisk._solvers.families import LogisticFamily
from skrisk._terms import FactorTerm, MainTerm, ModelTerms, NumberTerm, Values
from skrisk._typing import Bools, Floats, Ints
from skrisk.epi._descriptive.compare import agreeing, count_test, rao_scott
from skrisk.epi._exposure.g_formula import predicted_means

# The signs of the cells' logarithms in a log odds ratio.
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
_STEP = 1e-30


@dataclass(frozen=True)
class OddsRatio:
    """An odds ratio with its 95% confidence interval; NaN where there is no estimate.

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

    def risks_at(self, groups: Ints) -> Estimates:
        """As Poisson counts, the cells give any ratio its usual variance."""
        counts = self.counts.reshape(-1, 2)[groups].ravel()
        return _risks(Estimates(counts, np.diag(counts)))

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
        """The unexposed and exposed risk, with a covariance that is unbiased in small strata."""
        sizes, risks, mix = _within_strata(self.counts)
        risk = mix @ risks
        # A lone row shows no variance, so it gets that of its whole exposure group.
        noise = np.where(
            sizes > 1, risks * (1 - risks) / np.maximum(sizes - 1, 1), risk * (1 - risk)
        )
        # The mix of strata is an estimate too. The spread that it acts on already holds some noise.
        between = ((risks - risk).T * mix) @ (risks - risk) / sizes.sum()
        return Estimates(risk, between + np.diag(mix * (mix - (1 - mix) / sizes.sum()) @ noise))


def _within_strata(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Of the strata with exposed and unexposed rows: their sizes, risks and shares of the rows."""
    counts = counts[counts.real.sum(axis=2).all(axis=1)]
    sizes = counts.sum(axis=2)
    return sizes, counts[:, :, 1] / sizes, sizes.sum(axis=1) / sizes.sum()


def _risks(totals: Estimates) -> Estimates:
    """From the controls and the cases of each group, which is ``2 * stratum + exposed``."""
    return shares(totals, 2).take(slice(1, None, 2))


def is_informative(counts: Floats) -> Bools:
    """Whether a table has exposed and unexposed rows, and cases and controls."""
    return np.asarray(counts.sum(axis=-1).all(axis=-1) & counts.sum(axis=-2).all(axis=-1))


def odds_ratio(table: Floats) -> OddsRatio:
    """One table's odds ratio, with Woolf's interval."""
    if not is_informative(table):
        return OddsRatio()
    exposed, case = np.nonzero(table)
    family = LogisticFamily(1.0 * case, 1.0 * table[exposed, case])
    model = Fit.of_arrays(1.0 * exposed[:, None], family)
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


@dataclass(frozen=True, eq=False)
class EstimatedCells:
    """The ``totals`` of the cells [stratum, exposed, case], flattened.

    ``df`` caps each stratum's degrees of freedom, and is 0 where it shows no variance.
    ``inflation`` corrects the pooled ratio's variance for small strata.
    """

    totals: Estimates
    df: Floats
    inflation: Floats
    has_design: bool

    @classmethod
    def of(cls, cohort: Cohort, completions: list[Ints], n_strata: int) -> Self:
        """From each row's cell in every completed table, pooled by Rubin's rules if several."""
        sampling, strata = cohort.sampling, completions[0] // 4
        complete_df = sampling.df if sampling.is_complex else cohort.weights.sample_size - 1
        each = [Estimand.totals(sampling, x, 4 * n_strata, x // 2 % 2) for x in completions]
        totals = pooled([x.estimates for x in each], complete_df)
        df = np.full(n_strata, np.inf)
        if sampling.is_complex:
            by_arm = sampling.domain_sizes(completions[0] // 2, 2 * n_strata)[0]
            varies = by_arm.reshape(-1, 2).min(axis=1) > 1
            df = sampling.domain_sizes(strata, n_strata)[1] * varies
        n_rows = np.bincount(strata, cohort.weights.people, n_strata).clip(min=2)
        inflation = np.ones(n_strata) if sampling.is_clustered else np.sqrt(n_rows / (n_rows - 1))
        return cls(totals, df, inflation, sampling.is_complex)

    @property
    def counts(self) -> Floats:
        return self.totals.coef.reshape(-1, 2, 2)

    def risks_at(self, groups: Ints) -> Estimates:
        return _risks(self.totals.take(np.add.outer(2 * groups, np.arange(2)).ravel()))

    def _function(self, function: Callable[[Floats], Any]) -> Estimates:
        """The delta method for a function of the counts, with exact slopes by a complex step."""
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.eye(self.counts.size).reshape(-1, *self.counts.shape) * _STEP * 1j
            slopes = np.array([function(self.counts + step).imag / _STEP for step in steps])
            values = np.atleast_1d(function(self.counts))
        is_known = np.isfinite(values)
        slopes = np.where(is_known, slopes.reshape(len(steps), -1), 0)
        return self.totals.transformed(slopes.T, np.where(is_known, values, np.nan))

    def by_stratum(self) -> list[OddsRatio]:
        ratios = zip(odds_ratios(self._function(_log_ratios), self.df), self.counts, strict=True)
        return [ratio if table.all() else self._with_empty_cell(table) for ratio, table in ratios]

    def _with_empty_cell(self, table: Floats) -> OddsRatio:
        """Firth's profile interval needs independent people. The empty cell dominates its width."""
        return OddsRatio() if self.has_design else odds_ratio(table)

    def crude(self) -> OddsRatio:
        if not (cells := self.counts.sum(axis=0)).all():
            return self._with_empty_cell(cells)
        return odds_ratios(self._function(lambda x: _log_ratios(x.sum(axis=0))))[0]

    def mantel_haenszel(self) -> OddsRatio:
        def log_ratio(counts: Floats) -> Any:
            counts = self.counts + (counts - self.counts) * self.inflation[:, None, None]
            products = counts[:, 0] * counts[:, 1, ::-1] / counts.sum(axis=(1, 2))[:, None]
            return np.log(products.sum(axis=0)) @ [1, -1]

        return odds_ratios(self._function(log_ratio))[0]

    def homogeneity(self) -> tuple[ChiSquare, str]:
        return wald_homogeneity(self._function(_log_ratios).take(np.flatnonzero(self.df > 0)))

    def associations(self) -> list[tuple[str, float]]:
        positions = np.arange(self.counts.size).reshape(self.counts.shape)
        by_exposure = self.totals.transformed(np.kron(np.eye(2 * len(positions)), [1.0, 1.0]))
        return [
            rao_scott(by_exposure, positions[:, :, 0] // 2),
            rao_scott(self.totals, positions[:, 0]),
        ]

    def standardized_risks(self) -> Estimates:
        def risks(counts: Floats) -> Floats:
            _, within, mix = _within_strata(counts)
            return mix @ within

        return self._function(risks)


def _log_ratios(counts: Floats) -> Floats:
    return np.asarray(np.sum(_SIGNS * np.log(counts), axis=(-2, -1)))


def wald_homogeneity(log_ratios: Estimates) -> tuple[ChiSquare, str]:
    """The test that those of the ratios that exist are equal, and its name."""
    if len(known := log_ratios.estimated()) < 2:
        return ChiSquare(), "none"
    return differences(log_ratios.take(known)).test(hotelling=True), "Wald"


def odds_ratios(logs: Estimates, most_df: Floats | float = np.inf) -> list[OddsRatio]:
    lower, upper, p = wald_interval(logs.coef, logs.se, np.minimum(logs.interval_df, most_df))
    with np.errstate(over="ignore"):
        rows = np.vstack([np.exp([logs.coef, lower, upper]), p]).T
    return [OddsRatio(*row) for row in rows.tolist()]


@dataclass(frozen=True, eq=False)
class ModelledCells:
    """What two logistic models say of the cells.

    Both have the bands and the spline. The exposure has one coefficient, ``common``, in the first,
    and one ``by_band`` in the second, which also gives the standardised ``risks`` and each band's
    unexposed and exposed ``band_risks``.
    """

    common: Estimates
    by_band: Estimates
    risks: Estimates
    band_risks: Estimates
    firth: tuple[bool, bool]

    @classmethod
    def of(cls, counts: Floats, cohorts: Sequence[Cohort], bands: Factor, curve: MainTerm) -> Self:
        """Each cohort's columns are the exposure and the variable; ``bands`` has all their rows."""
        codes = bands.codes.reshape(len(cohorts), -1)
        fitted = [
            _fit(x, replace(bands, codes=own), curve) for x, own in zip(cohorts, codes, strict=True)
        ]
        df = fitted[0][1][1].complete_df
        common, by_band, risks, band_risks = (
            pooled(each, df) for each in zip(*(x for x, _ in fitted), strict=True)
        )
        by_band = replace(by_band, coef=np.where(is_informative(counts), by_band.coef, np.nan))
        is_mixed = counts.all(axis=2).ravel()
        band_risks = replace(band_risks, coef=np.where(is_mixed, band_risks.coef, np.nan))
        firth = any(fits[0].firth for _, fits in fitted), any(fits[1].firth for _, fits in fitted)
        return cls(common, by_band, risks, band_risks, firth)

    def risks_at(self, groups: Ints) -> Estimates:
        return self.band_risks.take(groups)

    def by_stratum(self) -> list[OddsRatio]:
        ratios = odds_ratios(self.by_band)
        return [x if np.isnan(x.odds_ratio) else replace(x, firth=self.firth[1]) for x in ratios]

    def mantel_haenszel(self) -> OddsRatio:
        return replace(odds_ratios(self.common)[0], firth=self.firth[0])

    def homogeneity(self) -> tuple[ChiSquare, str]:
        return wald_homogeneity(self.by_band)

    def standardized_risks(self) -> Estimates:
        return self.risks


def _fit(cohort: Cohort, bands: Factor, curve: MainTerm) -> tuple[list[Estimates], tuple[Fit, Fit]]:
    """One completed cohort's four sets of estimates, and its two fits."""
    (exposure, number), n_bands = cohort.columns, len(bands.levels)
    assert isinstance(exposure, Factor)
    # The names are the model's own, so that none can clash with the user's.
    bands, exposed = replace(bands, name="band"), 1.0 * exposure.codes
    base = [FactorTerm.learn(bands), replace(curve, name="number")]
    members = {f"exposed in {at}": 1.0 * (bands.codes == at) for at in range(n_bands)}
    within = [Numeric(name, exposed * rows) for name, rows in members.items()]
    columns = [bands, replace(number, name="number")]
    shared = cohort.with_columns([*columns, Numeric("exposed", exposed)])
    common = Fit.of(ModelTerms((*base, NumberTerm("exposed"))), shared)
    cohort = cohort.with_columns([*columns, *within])
    design = ModelTerms((*base, *map(NumberTerm, members)))
    fit, values = Fit.of(design, cohort), design.read(cohort.table)
    settings = [values | {name: x * rows for name, rows in members.items()} for x in (0, 1)]

    def risks(settings: Sequence[Values], within: Floats | float) -> Estimates:
        weights = cohort.weights.values[:, None] * within
        each, through_model = predicted_means(
            fit, design, cohort, settings, weights / weights.sum(0)
        )
        return (Estimand.mean(each, cohort.sampling, within) + through_model).estimates

    in_band = np.repeat(np.transpose(list(members.values())), 2, axis=1)
    slopes = common.slopes.take([-1]), fit.slopes.take(slice(-n_bands, None))
    return [*slopes, risks(settings, 1.0), risks(settings * n_bands, in_band)], (common, fit)
