"""The result of a stratified analysis, and its verdict in words."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skrisk._cohort import RowCounts
from skrisk._inference import ChiSquare
from skrisk._text import format_interval, format_p, listing
from skrisk.epi._stratified.cells import OddsRatio

_SIGNIFICANCE = 0.05
_MATERIAL_CHANGE = 0.1


@dataclass(frozen=True, eq=False)
class StratifiedAnalysis(RowCounts):
    """One exposure's effect, crude and within the strata of other variables.

    Attributes
    ----------
    exposure, unexposed, by : str
        The exposed term, such as ``smoke[yes]``, its reference, and the strata's name.
    crude, mantel_haenszel : OddsRatio
        With ``quantiles``, the second is the odds ratio of a logistic model.
    strata : DataFrame
        By stratum: ``exposed_cases``, ``exposed_controls``, ``unexposed_cases``,
        ``unexposed_controls``, ``odds_ratio``, ``lower``, ``upper``, ``p`` and ``firth``.
    standardized : DataFrame
        ``estimate``, ``lower`` and ``upper`` of ``risk_unexposed``, ``risk_exposed``,
        ``risk_difference``, ``risk_ratio`` and the marginal ``odds_ratio``, standardised to the
        cohort's mix of strata.
    associations : DataFrame
        ``p`` and ``test`` for the strata's association with the ``exposure``, and with the
        ``outcome`` among the unexposed.
    interaction : ChiSquare
        The test of equal odds ratios, named by ``interaction_method``.
    interaction_method : str
    reri : DataFrame
        By stratum, against the first: the relative excess risk due to interaction, ``reri``,
        ``lower`` and ``upper``. The ``odds_`` twins use odds ratios, for case-control studies.
    n_imputations : int
        The completed tables that were pooled; 1 if nothing was imputed. The counts in ``strata``
        are their rounded means.
    is_modelled : bool
        Whether the strata are bands of a number that is also adjusted for as a curve.
    n, cases, rows_left_out, cases_left_out : int
    """

    exposure: str
    unexposed: str
    by: str
    crude: OddsRatio
    mantel_haenszel: OddsRatio
    strata: pd.DataFrame
    standardized: pd.DataFrame
    associations: pd.DataFrame
    interaction: ChiSquare
    interaction_method: str
    reri: pd.DataFrame
    n_imputations: int
    is_modelled: bool
    _notes: tuple[str, ...] = field(repr=False)

    @property
    def interaction_p(self) -> float:
        """The p-value of ``interaction``."""
        return self.interaction.p

    @property
    def change(self) -> float:
        """The crude odds ratio over the standardised marginal one, minus 1."""
        return float(self.crude.odds_ratio / self.standardized.loc["odds_ratio", "estimate"] - 1)

    @property
    def _differs(self) -> bool:
        return bool(abs(np.log1p(self.change)) > np.log1p(_MATERIAL_CHANGE))

    @property
    def confounding(self) -> bool:
        """Whether the two differ by over 10%, and the strata differ in exposure at p < 0.05."""
        return self._differs and bool(self.associations.loc["exposure", "p"] < _SIGNIFICANCE)

    @property
    def effect_modification(self) -> bool:
        """Whether ``interaction_p`` is below 0.05."""
        return self.interaction_p < _SIGNIFICANCE

    @property
    def verdict(self) -> str:
        """One of "confounding", "effect modification", "both", "neither" and "undetermined"."""
        if self.confounding:
            return "both" if self.effect_modification else "confounding"
        if self.effect_modification:
            return "effect modification"
        return "undetermined" if np.isnan([self.change, self.interaction_p]).any() else "neither"

    @property
    def conclusion(self) -> str:
        """The verdict and its grounds, in plain words."""
        finding = {
            "both": "show both confounding and effect modification",
            "neither": "show neither confounding nor effect modification",
            "undetermined": "are too sparse to settle confounding and effect modification",
        }.get(self.verdict, f"show {self.verdict}")
        return (
            f"For {self.exposure} against {self.unexposed}, the data {finding} by {self.by}. "
            f"{self._on_confounding()} {self._on_modification()} Whether {self.by} lies on the "
            "causal path from exposure to outcome is for you to judge; if it does, it is no "
            "confounder, and adjusting for it hides part of the effect."
        )

    def _on_confounding(self) -> str:
        if np.isnan(self.change):
            return "There is no standardised odds ratio to compare with the crude one."
        crude = format_interval(self.crude.odds_ratio, self.crude.lower, self.crude.upper)
        standardized = format_interval(*self.standardized.loc["odds_ratio"])
        text = (
            f"The crude odds ratio is {crude} and the standardised one {standardized}: they differ"
        )
        if not self._differs:
            return f"{text} by no more than 10%."
        if self.confounding:
            return f"{text} by over 10%."
        return f"{text} by over 10%, but the imbalance in exposure between strata may be chance."

    def _on_modification(self) -> str:
        if np.isnan(self.interaction_p):
            return "Too few strata have an odds ratio to compare them."
        p = f"interaction p {format_p(self.interaction_p)}"
        if self.effect_modification:
            return f"The odds ratio varies between strata ({p}), so report it for each."
        return f"The strata are compatible with one odds ratio ({p}), though that test is weak."

    def notes(self) -> list[str]:
        """Say what was left out, and explain every gap and every Firth estimate."""
        strata = self.strata
        one_sided = ~strata.iloc[:, :4].to_numpy().reshape(-1, 2, 2).any(axis=2).all(axis=1)
        caveats = {
            "Firth's odds ratio, as a cell is empty": strata["firth"],
            "No odds ratio, for lack of cases, controls, exposed or unexposed rows": (
                strata["odds_ratio"].isna()
            ),
            "No limits, as the exposed or the unexposed lie within one cluster": (
                strata["odds_ratio"].notna() & strata["lower"].isna()
            ),
            "Not in the standardised risks, for lack of exposed or unexposed rows": (
                one_sided & (not self.is_modelled)
            ),
            "Given no effect in the standardised risks, for lack of exposed or unexposed rows": (
                one_sided & self.is_modelled
            ),
        }
        texts = [
            f"{text}: {listing(strata.index[where], 10)}."
            for text, where in caveats.items()
            if where.any()
        ]
        if np.isnan(self.mantel_haenszel.odds_ratio):
            texts.append("No Mantel-Haenszel odds ratio: empty cells make it zero or infinite.")
        if self.reri.isna().any(axis=None) or self.standardized.isna().any(axis=None):
            texts.append("Measures that rest on a group without cases or controls are blank.")
        return [*self._notes, *texts]
