"""The odds ratio of the highest scores against the lower half."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._inference import wald_interval
from skrisk._inference.performance import WeightedOutcome, require_upper_quantile
from skrisk._options import PREDICTIONS, MetricOptions, documented
from skrisk._typing import Bools, Floats, VectorLike
from skrisk.metrics._input import Sample


@dataclass(frozen=True, eq=False)
class QuantileOddsRatio:
    """The result of :func:`risk_quantile_odds_ratio`.

    Attributes
    ----------
    odds_ratio, lower, upper : float
        The odds ratio and its 95% limits: Woolf's, for independent rows and a yes/no outcome.
    quantile : float
        The quantile that was asked for.
    counts : DataFrame
        Rows ``high`` and ``low``; columns ``cases`` and ``controls``. Sampling weights are
        scaled to the effective sample size.
    reason : str or None
        Why the odds ratio is NaN, or why one half was added to each count.
    """

    odds_ratio: float
    lower: float
    upper: float
    quantile: float
    counts: pd.DataFrame
    reason: str | None


@documented(PREDICTIONS)
def risk_quantile_odds_ratio(
    y: VectorLike, score: VectorLike, *, quantile: float = 0.95, **options: Unpack[MetricOptions]
) -> QuantileOddsRatio:
    """Compare the odds of the event above a quantile of the score with those below its median.

    Rows that tie with a cut are left out, unless that would leave their group empty.

    Parameters
    ----------
    score : array-like of shape (n_rows,)
        Higher means the event. Only the order matters.
    quantile : float, default=0.95
        At least 0.5 and below 1; the default takes the top 5%.

    Returns
    -------
    QuantileOddsRatio
        ``odds_ratio``, ``lower``, ``upper`` and the ``counts`` behind them.

    Examples
    --------
    >>> y = [1, 0, 0, 0, 0, 0, 1, 0, 1, 1]
    >>> risk_quantile_odds_ratio(y, range(10), quantile=0.7).odds_ratio
    8.0
    """
    require_upper_quantile(quantile)
    sample = Sample.read(y, {"score": score}, **options)
    return quantile_odds_ratio(sample.actual, sample.score(score, "score"), quantile)


def quantile_odds_ratio(
    actual: WeightedOutcome, score: Floats, quantile: float
) -> QuantileOddsRatio:
    actual = actual.given(score)
    high, low = _groups(score, actual.weights.counts, quantile)
    members = np.array([[rows & actual.is_case, rows & ~actual.is_case] for rows in (high, low)])
    cells = members @ actual.counts
    if actual.censoring is None and actual.weights.are_frequencies:
        cells = cells.round().astype(int)
    counts = pd.DataFrame(cells, index=["high", "low"], columns=["cases", "controls"])
    reason = None
    if (high & low).any():
        reason = "The scores tie from the median to the quantile, so the two groups overlap."
    elif not cells.sum(axis=0).all():
        reason = "The two groups together have no cases, or no controls."
    if reason:
        return QuantileOddsRatio(np.nan, np.nan, np.nan, quantile, counts, reason)
    if not cells.all():
        cells, reason = cells + 0.5, "A count is zero, so one half was added to each."
    ratio = float(cells[0, 0] / cells[0, 1] * cells[1, 1] / cells[1, 0])
    variance, df = np.sum(1 / cells), np.inf
    if not actual.is_simple:
        terms = actual.counts * np.tensordot([[1, -1], [-1, 1]] / cells, members)
        robust = actual.estimates([actual.measure(np.log(ratio), terms)])
        # The sandwich sees nothing of an empty cell, whose half count adds 2 to the variance.
        variance, df = robust.covariance.item() + 2 * np.sum(counts.to_numpy() == 0), robust.df
    lower, upper = np.exp(wald_interval(np.log(ratio), variance**0.5, df)[:2]).tolist()
    return QuantileOddsRatio(ratio, lower, upper, quantile, counts, reason)


def _groups(score: Floats, weights: Floats, quantile: float) -> tuple[Bools, Bools]:
    """Cut at the scores next to the interpolated quantiles, which gives the same groups."""
    order = np.argsort(score)
    cumulative = np.cumsum(weights[order])
    last = cumulative[-1] - 1
    ranks = [np.floor(last * quantile + 1e-9), np.ceil(last / 2)]
    positions = np.searchsorted(cumulative, ranks, side="right").clip(max=len(score) - 1)
    top, median = score[order[positions]]
    high = score > top if score.max() > top else score == top
    return high, score < median if score.min() < median else score == median
