"""The size of an estimated curve, less what its own noise adds, with an interval and a test."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr, ndtr, ndtri, stdtr

from skrisk._inference import Estimates, critical_value
from skrisk._typing import Floats


class Size(NamedTuple):
    """Standard deviations of a curve over its variable's distribution."""

    importance: float = 0.0
    lower: float = 0.0
    upper: float = 0.0
    apparent: float = 0.0
    noise: float = 0.0


@dataclass(frozen=True)
class CurveVariance:
    """A curve's variance over its variable's distribution, as estimated: ``value``.

    Where the true one is ``t ** 2``, the estimate has mean ``t ** 2 + noise`` and variance
    ``2 * noise_spread + 4 * t ** 2 * along``. It is referred to the scaled noncentral chi-square
    with those moments, which is exact for a single coefficient.
    """

    value: float
    noise: float
    noise_spread: float
    along: float
    df: float

    @classmethod
    def of(cls, estimates: Estimates, metric: Floats, df: float) -> "CurveVariance":
        """For a curve whose variance is ``coef @ metric @ coef``."""
        coef, product = np.nan_to_num(estimates.coef), metric @ np.nan_to_num(estimates.covariance)
        value, noise = max(float(coef @ metric @ coef), 0), float(np.trace(product))
        spread = float(np.sum(product * product.T))
        along = float(coef @ product @ metric @ coef) / value if value else spread / (noise or 1)
        return cls(value, noise, spread, max(along, 0), df)

    def p(self, value: float | None = None) -> float:
        """The chance that noise alone gives this much."""
        value = self.value if value is None else value
        if not self.noise_spread > 0:
            return float(not value)
        scale = self.noise_spread / self.noise
        tail = chdtrc(self.noise / scale, value / scale)
        # The noise is itself estimated, so the tail's normal deviate is read as Student's t.
        return float(2 * stdtr(self.df, ndtri(tail / 2)))

    def size(self) -> Size:
        apparent, noise = np.sqrt([self.value, max(self.noise, 0)])
        importance = np.sqrt(max(self.value - self.noise, 0))
        limits = self._interval() if self.noise_spread > 0 else (apparent, apparent)
        return Size(
            importance, min(limits[0], importance), max(limits[1], importance), apparent, noise
        )

    def _scale(self, t: float) -> float:
        return (self.noise_spread + 2 * t * t * self.along) / (self.noise + 2 * t * t)

    def _below(self, t: float) -> float:
        """The chance of a smaller value than was found, if the true size is ``t``."""
        scale = self._scale(t)
        return float(chndtr(self.value / scale, self.noise / scale, t * t / scale))

    def _interval(self) -> tuple[float, float]:
        z, apparent = float(critical_value(self.df)), np.sqrt(self.value)
        reach, unit = apparent + 2 * z * np.sqrt(self.noise), np.sqrt(self._scale(0))
        if self.value > 1e6 * self.noise:
            return apparent - z * np.sqrt(self.along), apparent + z * np.sqrt(self.along)

        def too_high(t: float) -> float:
            # A size has no sign, so near zero both tails of the curve count as large values.
            return float(1 - self._below(t) - ndtr(-z) - ndtr(-z - 2 * t / unit))

        def too_low(t: float) -> float:
            return float(ndtr(-z) - self._below(t))

        lower, upper = (
            brentq(excess, 0, reach, xtol=1e-4 * unit) if excess(0) < 0 else 0.0
            for excess in (too_high, too_low)
        )
        # A curve that is flatter than noise by chance does not prove that there is no effect.
        return lower, max(upper, z * unit)
