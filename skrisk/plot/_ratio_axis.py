"""The axis of an effect measure: for ratios a log axis, with round ticks that include 1."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from skrisk._outcomes import MEASURES
from skrisk._typing import Floats
from skrisk.plot._canvas import GUIDE, Axes

#: By its column, the name of each measure.
RATIOS = {name: measure.words.capitalize() for name, measure in MEASURES.items()}
# One wild interval must not squeeze the others: the axis ends this far past the estimates.
_REACH, _FARTHEST = 5.0, 1e3
# Ticks that are closer than this share of a narrow axis would touch.
_LEAST_GAP = 1 / 7.5
_STEPS = [step * 10.0**power for power in range(-6, 0) for step in (1, 2, 5)]
_IN_A_DECADE = (1, 1.5, 2, 3, 5, 7), (1, 1.5, 2, 3, 5), (1, 2, 5), (1, 3), (1,)


def effect_axis(ax: Axes, side: Literal["x", "y"], estimates: Floats, measure: str) -> str:
    """As ``ratio_axis``, but a difference gets a linear axis. Returns the axis's name."""
    if MEASURES[measure].is_ratio:
        ratio_axis(ax, side, estimates)
        return f"{RATIOS[measure]} (log scale)"
    values = np.append(estimates[np.isfinite(estimates)], 0)
    margin = 0.06 * np.ptp(values) or 1
    ax.set(**{f"{side}lim": (values.min() - margin, values.max() + margin)})
    (ax.axvline if side == "x" else ax.axhline)(0, **GUIDE)
    return RATIOS[measure]


def ratio_axis(ax: Axes, side: Literal["x", "y"], estimates: Floats) -> None:
    """Fit the axis to rows of estimates, lower limits and upper limits, and draw the line at 1."""
    from matplotlib import ticker

    is_usable = np.isfinite(estimates) & (estimates > 0)
    points = np.clip(np.append(estimates[0, is_usable[0]], 1), 1 / _FARTHEST, _FARTHEST)
    values = np.append(estimates[is_usable], 1).clip(points.min() / _REACH, points.max() * _REACH)
    span = values.max() / values.min()
    margin = span**0.06 if span > 1 else 2
    low, high = values.min() / margin, values.max() * margin
    ax.set(**{f"{side}scale": "log", f"{side}lim": (low, high)})
    axis = ax.xaxis if side == "x" else ax.yaxis
    axis.set_major_locator(ticker.FixedLocator(list(_ticks(low, high))))
    axis.set_major_formatter("{x:.8g}")
    axis.set_minor_locator(ticker.NullLocator())
    (ax.axvline if side == "x" else ax.axhline)(1, **GUIDE)


def _ticks(low: float, high: float) -> Floats:
    for ladder in _ladders(high / low):
        ticks = ladder[(ladder >= low) & (ladder <= high)]
        if np.all(np.diff(np.log(ticks)) >= _LEAST_GAP * np.log(high / low)):
            break
    return ticks


def _ladders(span: float) -> Iterator[Floats]:
    """Sets of round ticks, from fine to coarse: evenly spaced ones suit only a short span."""
    if span < 3:
        yield from (1 + step * np.arange(-20, 21) for step in _STEPS)
    decades = 10.0 ** np.arange(-6, 7)
    yield from (np.outer(decades, ticks).ravel() for ticks in _IN_A_DECADE)
    yield decades[::2]
