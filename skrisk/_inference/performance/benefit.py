"""The net benefit of acting on everybody whose risk reaches a threshold."""

import numpy as np

from skrisk._inference.performance.weighted import Measure, WeightedOutcome
from skrisk._typing import Bools, Floats


def benefit(actual: WeightedOutcome, is_treated: Bools, threshold: float) -> Measure:
    """A treated case gains 1, and a treated control costs the threshold's odds."""
    return actual.mean(is_treated * np.where(actual.is_case, 1, -threshold / (1 - threshold)))


def benefit_curve(actual: WeightedOutcome, risk: Floats, thresholds: Floats) -> Floats:
    """The values of ``benefit`` at many thresholds, from one sort."""
    order, counts = np.argsort(-risk), actual.counts
    n_treated = np.searchsorted(-risk[order], -thresholds, side="right")
    true, false = (
        np.append(0, np.cumsum((counts * rows)[order]))[n_treated]
        for rows in (actual.is_case, ~actual.is_case)
    )
    return np.asarray((true - false * thresholds / (1 - thresholds)) / counts.sum())
