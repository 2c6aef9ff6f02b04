"""95% limits for estimates and for proportions."""

import numpy as np

from skrisk._inference import Estimates, critical_value
from skrisk._inference.performance import WeightedOutcome
from skrisk._typing import Bools


def limits(estimates: Estimates, low: float = -np.inf, high: float = np.inf) -> list[list[float]]:
    """Each estimate with its symmetric limits, cut to the range from ``low`` to ``high``."""
    return [
        list(map(float, row))
        for row in np.clip([estimates.coef, *estimates.intervals()[:2]], low, high).T
    ]


def proportion(actual: WeightedOutcome, part: Bools, whole: Bools) -> tuple[float, float, float]:
    """The share of ``whole`` that is in ``part``, with Wilson's limits; NaN if there are no rows.

    Under weights, clusters or censoring, the size in Wilson's formula is that of a simple sample
    with the same variance.
    """
    measure, counts = actual.share(part, whole), actual.counts * whole
    share, size, df = measure.value, counts.sum(), np.inf
    if np.isnan(share) or (actual.sampling.is_complex and actual.n_units(whole) < 2):
        return share, np.nan, np.nan
    if not actual.is_simple:
        variance = actual.estimates([measure], bessel=False).covariance.item()
        df = actual.sampling.take(whole).df
        if variance > 1e-20:
            size = share * (1 - share) / variance
        else:
            kish = size**2 / np.sum(counts**2 / actual.weights.people)
            size = min(kish, actual.n_units(whole))
    z = float(critical_value(df))
    centre = (share * size + z**2 / 2) / (size + z**2)
    margin = z * np.sqrt(size * share * (1 - share) + z**2 / 4) / (size + z**2)
    return (
        share,
        float(np.clip(centre - margin, 0, share)),
        float(np.clip(centre + margin, share, 1)),
    )
