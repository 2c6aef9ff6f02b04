"""Strata that are bands of a number, with the number adjusted for as a curve within them.

Bands alone leave confounding: within one, the exposed may still be the older.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Factor, Numeric
from skrisk._inference import ChiSquare, Estimates, Fit, pooled
from skrisk._terms import FactorTerm, MainTerm, ModelTerms, NumberTerm, Values
from skrisk._typing import Floats, Ints
from skrisk.epi._exposure.mean_risks import logistic_risks, predicted
from skrisk.epi._stratified.cells import (
    CountedCells,
    EstimatedCells,
    OddsRatio,
    is_informative,
    odds_ratios,
    wald_homogeneity,
)


@dataclass(frozen=True, eq=False)
class ModelledCells:
    """What two logistic models say of the ``tallied`` cells.

    Both have the bands and the curve. The exposure has one coefficient, ``common``, in the first,
    and one ``by_band`` in the second, which also gives the standardised ``risks`` and each band's
    unexposed and exposed ``band_risks``.
    """

    tallied: CountedCells | EstimatedCells
    common: Estimates
    by_band: Estimates
    risks: Estimates
    band_risks: Estimates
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
        common, by_band, risks, band_risks = (
            pooled(each, df) for each in zip(*(x for x, _ in fitted), strict=True)
        )
        by_band = replace(
            by_band, coef=np.where(is_informative(tallied.counts), by_band.coef, np.nan)
        )
        is_mixed = tallied.counts.all(axis=2).ravel()
        band_risks = replace(band_risks, coef=np.where(is_mixed, band_risks.coef, np.nan))
        firth = any(fits[0].firth for _, fits in fitted), any(fits[1].firth for _, fits in fitted)
        return cls(tallied, common, by_band, risks, band_risks, firth)

    @property
    def counts(self) -> Floats:
        return self.tallied.counts

    def risks_at(self, groups: Ints) -> Estimates:
        return self.band_risks.take(groups)

    def by_stratum(self) -> list[OddsRatio]:
        ratios = odds_ratios(self.by_band)
        return [x if np.isnan(x.odds_ratio) else replace(x, firth=self.firth[1]) for x in ratios]

    def crude(self) -> OddsRatio:
        return self.tallied.crude()

    def mantel_haenszel(self) -> OddsRatio:
        return replace(odds_ratios(self.common)[0], firth=self.firth[0])

    def homogeneity(self) -> tuple[ChiSquare, str]:
        return wald_homogeneity(self.by_band)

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
    found = [
        common.slopes.take([-1]),
        fit.slopes.take(slice(-n_bands, None)),
        logistic_risks(fit, design, cohort, settings).estimates,
        _band_risks(fit, design, settings, [x * cohort.weights.values for x in members.values()]),
    ]
    return found, (common, fit)


def _band_risks(
    fit: Fit, design: ModelTerms, settings: list[Values], weights: list[Floats]
) -> Estimates:
    """Each band's mean risk in each setting, given its rows; ``weights`` are 0 outside the band."""
    values, gradients = [], []
    for own, setting in product(weights, settings):
        risks, gradient = predicted(fit.coef, design, setting, own / own.sum())
        values.append(np.average(risks, weights=own))
        gradients.append(gradient * fit.has_estimate)
    return fit.estimates.transformed(np.array(gradients), np.array(values))
