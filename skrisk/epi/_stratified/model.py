"""Strata that are bands of a number, with the number adjusted for as a curve within them.

Bands alone leave confounding: within one, the exposed may still be the older.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from skrisk._cohort import Cohort
from skrisk._data import Factor, Numeric
from skrisk._inference import ChiSquare, Estimates, Fit, pool
from skrisk._terms import FactorTerm, MainTerm, ModelTerms, NumberTerm
from skrisk._typing import Floats, Ints
from skrisk.epi._descriptive import totals as _totals
from skrisk.epi._exposure.mean_risks import logistic_risks
from skrisk.epi._stratified.counts import CountedCells, OddsRatio, is_informative
from skrisk.epi._stratified.delta import EstimatedCells, odds_ratios


@dataclass(frozen=True, eq=False)
class ModelledCells:
    """What two logistic models say of the ``tallied`` cells.

    Both have the bands and the curve. The exposure has one coefficient, ``common``, in the first,
    and one ``by_band`` in the second, which also gives the standardised ``risks`` and each cell's
    share of its band and exposure, ``shares``.
    """

    tallied: CountedCells | EstimatedCells
    common: Estimates
    by_band: Estimates
    risks: Estimates
    shares: Estimates
    firth: tuple[bool, bool]

    @classmethod
    def of(
        cls,
        tallied: CountedCells | EstimatedCells,
        cohorts: Sequence[Cohort],
        bands: Factor,
        curve: MainTerm,
    ) -> "ModelledCells":
        """Each cohort's columns are the exposure and the number; ``bands`` has all their rows."""
        codes = bands.codes.reshape(len(cohorts), -1)
        fitted = [
            _fit(x, replace(bands, codes=own), curve) for x, own in zip(cohorts, codes, strict=True)
        ]
        df = fitted[0][1][1].complete_df
        common, by_band, risks, shares = (
            pool(each, df=df) if len(each) > 1 else each[0]
            for each in zip(*(x for x, _ in fitted), strict=True)
        )
        by_band = replace(
            by_band, coef=np.where(is_informative(tallied.counts), by_band.coef, np.nan)
        )
        shares = replace(shares, coef=shares.coef * (tallied.counts.ravel() > 0))
        firth = any(fits[0].firth for _, fits in fitted), any(fits[1].firth for _, fits in fitted)
        return cls(tallied, common, by_band, risks, shares, firth)

    @property
    def counts(self) -> Floats:
        return self.tallied.counts

    def totals_at(self, cells: Ints) -> Estimates:
        return self.shares.take(cells)

    def by_stratum(self) -> list[OddsRatio]:
        ratios = odds_ratios(self.by_band)
        return [x if np.isnan(x.odds_ratio) else replace(x, firth=self.firth[1]) for x in ratios]

    def crude(self) -> OddsRatio:
        return self.tallied.crude()

    def mantel_haenszel(self) -> OddsRatio:
        return replace(odds_ratios(self.common)[0], firth=self.firth[0])

    def homogeneity(self) -> tuple[ChiSquare, str]:
        return _totals.equality_test(self.by_band, self.by_band.estimated())

    def associations(self) -> list[tuple[str, float]]:
        return self.tallied.associations()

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
    cohort, design = (
        cohort.with_columns([*columns, *within]),
        ModelTerms((*base, *map(NumberTerm, members))),
    )
    fit, values = Fit.of(design, cohort), design.read(cohort.table)
    settings = [values | {name: x * rows for name, rows in members.items()} for x in (0, 1)]
    matrices = [design.expand(setting, cohort.n_rows) for setting in settings]
    found = [
        common.slopes.take([-1]),
        fit.slopes.take(slice(-n_bands, None)),
        logistic_risks(fit, design, cohort, settings),
        _shares(fit, matrices, list(members.values()), cohort.weights.values),
    ]
    return found, (common, fit)


def _shares(fit: Fit, matrices: list[Floats], members: list[Floats], weights: Floats) -> Estimates:
    """Each band's mean risk unexposed and exposed, with its complement, given its rows."""
    values, gradients = [], []
    for rows in members:
        shares = rows * weights / (rows @ weights)
        for matrix in matrices:
            risks = expit(fit.coef[0] + matrix @ fit.coef[1:])
            pulls = shares * risks * (1 - risks)
            gradient = np.append(pulls.sum(), pulls @ matrix) * fit.has_estimate
            values += [1 - shares @ risks, shares @ risks]
            gradients += [-gradient, gradient]
    return fit.estimates.transformed(np.array(gradients), np.array(values))
