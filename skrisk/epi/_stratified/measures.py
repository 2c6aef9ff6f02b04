"""Standardised risks and the excess risk due to interaction, from any kind of cells."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from skrisk._inference import Estimates, critical_value
from skrisk._typing import Floats
from skrisk.epi._stratified.counts import CountedCells
from skrisk.epi._stratified.delta import EstimatedCells
from skrisk.epi._stratified.model import ModelledCells

Cells: TypeAlias = CountedCells | EstimatedCells | ModelledCells
# Its exponential can still be squared.
_LARGEST_LOG = 300


def standardize(cells: Cells) -> pd.DataFrame:
    """Risks had everybody, or nobody, been exposed, and their contrasts, by the delta method."""
    index = ["risk_unexposed", "risk_exposed", "risk_difference", "risk_ratio", "odds_ratio"]
    table = pd.DataFrame(np.nan, pd.Index(index, name="measure"), ["estimate", "lower", "upper"])
    counts = cells.counts[cells.counts.sum(axis=2).all(axis=1)]
    if not len(counts):
        return table
    risks = cells.standardized_risks()

    def limits(estimate: float, gradient: Floats) -> Floats:
        function = risks.transformed(gradient[None], np.array([estimate]))
        return np.append(estimate, function.intervals()[:2])

    risk, contrast, varies = risks.coef, np.array([-1.0, 1.0]), counts.any(axis=0).all(axis=1)
    inner = np.where(varies, risk, np.nan)
    log_odds, slope = np.log(inner / (1 - inner)), 1 / (inner * (1 - inner))
    table.iloc[:2] = [expit(limits(log_odds[at], np.eye(2)[at] * slope[at])) for at in (0, 1)]
    table.iloc[2] = np.clip(limits(contrast @ risk, contrast), -1, 1)
    table.iloc[:2, 0] = risk
    if risk.all():
        table.iloc[3] = np.exp(limits(contrast @ np.log(risk), contrast / risk))
    table.iloc[4] = np.exp(limits(contrast @ log_odds, contrast * slope))
    return table


def excess_risk(cells: Cells) -> pd.DataFrame:
    """RERI of each later stratum against the first, from risk ratios and from odds ratios."""
    rows = []
    for stratum in range(1, len(cells.counts)):
        totals = cells.totals_at(np.r_[0:4, 4 * stratum : 4 * stratum + 4])
        # A risk divides the cases by controls plus cases, and odds by the controls alone.
        rows.append([x for below in ([1, 1], [1, 0]) for x in _reri(_log_ratios(totals, below))])
    names = ["reri", "lower", "upper"]
    table = pd.DataFrame(rows, columns=names + [f"odds_{name}" for name in names], dtype=float)
    if isinstance(cells, EstimatedCells):
        table.iloc[np.minimum(cells.df[1:], cells.df[0]) == 0, [1, 2, 4, 5]] = np.nan
    return table


def _log_ratios(totals: Estimates, below: list[int]) -> Estimates:
    """Against those with neither: both, the stratum alone, and the exposure alone."""
    by_group = totals.coef.reshape(4, 2)
    cases, base = (np.where(x > 0, x, np.nan) for x in (by_group[:, 1], by_group @ below))
    slopes = np.nan_to_num(np.outer(1 / cases, [0, 1]) - np.outer(1 / base, below))
    levels = totals.transformed(
        (np.eye(4)[:, :, None] * slopes).reshape(4, 8), np.log(cases / base)
    )
    return levels.transformed(np.eye(4)[[3, 2, 1]] - np.eye(4)[0])


def _reri(logs: Estimates) -> tuple[float, float, float]:
    """RR11 - RR10 - RR01 + 1, with limits recovered from those of each ratio (Zou 2008)."""
    signs, ratios, se = np.array([1, -1, -1]), np.exp(logs.coef), logs.se
    estimate, reach, width = signs @ ratios + 1, [], critical_value(logs.interval_df)
    for side in (-width, width):
        # Each ratio's distance to its own limit, in that ratio's standard errors.
        gaps = ratios * np.expm1(np.minimum(side * signs * se, _LARGEST_LOG)) / np.where(se, se, 1)
        reach.append(np.sqrt(np.abs(gaps @ logs.covariance @ gaps)))
    return estimate, estimate - reach[0], estimate + reach[1]
