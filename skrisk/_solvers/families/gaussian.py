"""Least squares: the normal likelihood with the identity link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skrisk._solvers.families.base import Evaluation, Family
from skrisk._typing import Floats


@dataclass(frozen=True)
class GaussianFamily(Family):
    """Independent continuous outcomes; the linear predictor is the mean."""

    has_dispersion = True

    def evaluate(self, eta: Floats) -> Evaluation:
        errors = self.y - eta
        residuals = self.weights * errors
        return Evaluation(-float(residuals @ errors) / 2, residuals, self.weights)

    @cached_property
    def null_intercept(self) -> float:
        y = self.y if self.offset is None else self.y - self.offset
        return float(np.average(y, weights=self.weights))

    @cached_property
    def unbounded(self) -> Floats:
        return np.zeros(len(self.y))
