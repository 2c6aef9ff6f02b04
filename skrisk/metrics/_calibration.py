"""How well predicted risks agree with observed outcomes."""

from dataclasses import dataclass
from numbers import Integral
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._inference import Estimates
from skrisk._inference.performance import (
    WeightedOutcome,
    brier,
    calibration_line,
    calibration_shift,
    dense_ranks,
)
from skrisk._options import PREDICTIONS, MetricOptions, documented
from skrisk._typing import Floats, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._input import Sample, limits, proportion


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of :func:`calibration`.

    Attributes
    ----------
    slope, intercept : float
        Fitted jointly; 1 and 0 are ideal. A slope below 1 means that risks are too extreme.
    in_the_large : float
        The intercept with the slope fixed at 1. Below 0, risks are too high on average.
    brier : float
        The mean squared difference between risk and outcome.
    intervals : DataFrame
        A row for each of the four figures above; columns ``estimate``, ``lower``, ``upper``.
    curve : DataFrame
        By group of risk: mean ``predicted`` risk, ``observed`` share of cases with its
        interval ``lower`` to ``upper``, ``n`` and ``n_cases``. At a horizon, ``observed`` is the
        group's cumulative incidence, and NaN if nobody in it is followed that long.
    spiegelhalter_z, spiegelhalter_p : float
        Spiegelhalter's test that the risks are the true ones.
    n_clipped : int
        Risks of exactly 0 or 1, which were moved inwards to give finite log odds.
    reason : str or None
        Why ``slope`` and ``intercept`` are NaN.
    """

    slope: float
    intercept: float
    in_the_large: float
    brier: float
    intervals: pd.DataFrame
    curve: pd.DataFrame
    spiegelhalter_z: float
    spiegelhalter_p: float
    n_clipped: int
    reason: str | None


@documented(PREDICTIONS)
def calibration(
    y: VectorLike, risk: VectorLike, *, n_bins: int = 10, **options: Unpack[MetricOptions]
) -> Calibration:
    """Measure calibration by the model ``logit P(case) = intercept + slope * logit(risk)``.

    Parameters
    ----------
    n_bins : int, default=10
        The curve's groups, of about equal size. Equal risks share a group, so there may be fewer.

    Returns
    -------
    Calibration
        ``slope``, ``intercept``, ``in_the_large``, ``brier``, their 95% ``intervals``, and
        the ``curve``.

    References
    ----------
    Cox (1958), Biometrika.

    Examples
    --------
    >>> result = calibration([0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.9] * 4)
    >>> round(result.slope, 2), round(result.brier, 2)
    (0.5, 0.21)
    """
    if not isinstance(n_bins, Integral) or n_bins < 1:
        raise InputError(f"n_bins must be a whole number of at least 1, not {n_bins!r}.")
    sample = Sample.read(y, {"risk": risk}, **options)
    actual = sample.actual.given(values := sample.risk(risk, "risk"))
    line, reason = calibration_line(actual, values)
    rows = {
        "slope": limits(line)[1],
        "intercept": limits(line)[0],
        "in_the_large": limits(calibration_shift(actual, values))[0],
        "brier": limits(actual.estimates([brier(actual, values)]), 0, 1)[0],
    }
    test = _spiegelhalter(actual, values)
    return Calibration(
        **{name: row[0] for name, row in rows.items()},
        intervals=pd.DataFrame.from_dict(rows, "index", columns=["estimate", "lower", "upper"]),
        curve=_curve(actual, values, int(n_bins)),
        spiegelhalter_z=test.coef.item() / (test.se.item() or np.nan),
        spiegelhalter_p=test.intervals()[2].item() if test.se.item() else np.nan,
        n_clipped=int(np.count_nonzero((values == 0) | (values == 1))),
        reason=reason,
    )


def _spiegelhalter(actual: WeightedOutcome, risk: Floats) -> Estimates:
    """The Brier score less what true risks would give, with its variance."""
    excess = actual.mean((actual.is_case - risk) * (1 - 2 * risk))
    if not actual.is_simple:
        return actual.estimates([excess])
    variance = actual.counts @ ((1 - 2 * risk) ** 2 * risk * (1 - risk)) / actual.counts.sum() ** 2
    return Estimates(np.array([excess.value]), np.array([[variance]]))


def _curve(actual: WeightedOutcome, risk: Floats, n_bins: int) -> pd.DataFrame:
    ranks, weights = dense_ranks(risk), actual.weights.values
    by_rank = np.bincount(ranks, weights)
    mid_share = (np.cumsum(by_rank) - by_rank / 2) / by_rank.sum()
    n_bins = min(n_bins, round(actual.weights.people.sum()))
    groups = dense_ranks(np.floor(mid_share * n_bins))[ranks]
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    curve = pd.DataFrame(
        [_observed(actual.take(rows)) for rows in members], columns=["observed", "lower", "upper"]
    )
    curve.insert(0, "predicted", np.bincount(groups, weights * risk) / np.bincount(groups, weights))
    n, n_cases = (np.bincount(groups, actual.weights.people * rows) for rows in (1, actual.is_case))
    return curve.assign(n=n.round().astype(int), n_cases=n_cases.round().astype(int))


def _observed(group: WeightedOutcome) -> tuple[float, float, float]:
    """With the group's own censoring weights, this is its Aalen-Johansen estimate."""
    if not group.reaches_horizon:
        return np.nan, np.nan, np.nan
    return proportion(group, group.is_case, np.ones(len(group.is_case), dtype=bool))
