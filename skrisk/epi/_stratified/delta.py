"""Stratified 2 x 2 tables under a design or imputations: functions of the cells' totals.

The exact and small-sample variances of ``_strata`` hold only for counts of independent people.
"""

from dataclasses import dataclass

import numpy as np

from skrisk._cohort import Cohort
from skrisk._inference import ChiSquare, Estimates, pool, wald_interval
from skrisk._typing import Floats, Ints
from skrisk.epi._descriptive import totals as _totals
from skrisk.epi._descriptive.compare import NO_TEST
from skrisk.epi._stratified import counts as _strata
from skrisk.epi._stratified.counts import OddsRatio

# The signs of the cells' logarithms in a log odds ratio.
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])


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
    def of(cls, cohort: Cohort, completions: list[Ints], n_strata: int) -> "EstimatedCells":
        """From each row's cell in every completed table, pooled by Rubin's rules if several."""
        each = (_totals.cell_totals(cohort, cells, 4 * n_strata) for cells in completions)
        sampling, strata = cohort.sampling, completions[0] // 4
        complete_df = sampling.df if sampling.is_complex else cohort.weights.sample_size - 1
        totals = pool(list(each), df=complete_df) if len(completions) > 1 else next(each)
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

    def totals_at(self, cells: Ints) -> Estimates:
        return self.totals.take(cells)

    def _function(self, value: Floats | float, gradients: Floats) -> Estimates:
        values = np.atleast_1d(value)
        return self.totals.transformed(np.nan_to_num(gradients).reshape(len(values), -1), values)

    def _log_ratios(self) -> Estimates:
        cells = np.where(self.counts > 0, self.counts, np.nan)
        gradients = np.eye(len(cells))[:, :, None, None] * np.nan_to_num(_SIGNS / cells)
        return self._function(np.sum(_SIGNS * np.log(cells), axis=(1, 2)), gradients)

    def by_stratum(self) -> list[OddsRatio]:
        ratios = zip(odds_ratios(self._log_ratios(), self.df), self.counts, strict=True)
        return [ratio if table.all() else self._with_empty_cell(table) for ratio, table in ratios]

    def _with_empty_cell(self, table: Floats) -> OddsRatio:
        """Firth's profile interval needs independent people. The empty cell dominates its width."""
        return OddsRatio() if self.has_design else _strata.odds_ratio(table)

    def crude(self) -> OddsRatio:
        cells = self.counts.sum(axis=0)
        if not cells.all():
            return self._with_empty_cell(cells)
        gradient = np.broadcast_to(_SIGNS / cells, self.counts.shape)
        return odds_ratios(self._function(np.sum(_SIGNS * np.log(cells)), gradient))[0]

    def mantel_haenszel(self) -> OddsRatio:
        counts = self.counts
        sizes = counts.sum(axis=(1, 2), keepdims=True)
        partner = counts[:, ::-1, ::-1] / sizes
        value, gradient = 0.0, np.zeros(counts.shape)
        for sign in (1, -1):
            slopes = partner * (sign == _SIGNS)
            products = np.sum(counts * slopes, axis=(1, 2), keepdims=True) / 2
            if not (total := products.sum()):
                return OddsRatio()
            value += sign * np.log(total)
            gradient += sign * (slopes - products / sizes) / total
        return odds_ratios(self._function(value, gradient * self.inflation[:, None, None]))[0]

    def homogeneity(self) -> tuple[ChiSquare, str]:
        ratios = self._log_ratios()
        return _totals.equality_test(ratios, ratios.estimated(self.df > 0))

    def associations(self) -> list[tuple[str, float]]:
        positions = np.arange(self.counts.size).reshape(self.counts.shape)
        by_exposure = self.totals.transformed(np.kron(np.eye(2 * len(positions)), [1.0, 1.0]))
        tests = (
            _totals.rao_scott(by_exposure, positions[:, :, 0] // 2),
            _totals.rao_scott(self.totals, positions[:, 0]),
        )
        return [NO_TEST if np.isnan(test.p) else ("Rao-Scott", test.p) for test in tests]

    def standardized_risks(self) -> Estimates:
        used = self.counts.sum(axis=2).all(axis=1)
        counts, gradients = self.counts[used], np.zeros((2, *self.counts.shape))
        sizes = counts.sum(axis=2)
        risks, shares = counts[:, :, 1] / sizes, sizes.sum(axis=1) / sizes.sum()
        risk = shares @ risks
        for exposed, own in enumerate(risks.T):
            gradients[exposed, used] = ((own - risk[exposed]) / sizes.sum())[:, None, None]
            within = (np.arange(2) - own[:, None]) * (shares / sizes[:, exposed])[:, None]
            gradients[exposed, used, exposed] += within
        return self._function(risk, gradients)


def odds_ratios(logs: Estimates, most_df: Floats | float = np.inf) -> list[OddsRatio]:
    lower, upper, p = wald_interval(logs.coef, logs.se, np.minimum(logs.interval_df, most_df))
    with np.errstate(over="ignore"):
        rows = np.vstack([np.exp([logs.coef, lower, upper]), p]).T
    return [OddsRatio(*row) for row in rows.tolist()]
