"""Least squares: the normal likelihood with the identity link."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skrisk._solvers.families.base import Evaluation, Family, RowLosses
from skrisk._solvers.kernels.losses import mean_residuals
from skrisk._typing import Floats


@dataclass(frozen=True)
class GaussianFamily(Family):
    """Independent continuous outcomes; the linear predictor is the mean."""

    has_dispersion = is_quadratic = evaluates_many = True

    def evaluate(self, eta: Floats) -> Evaluation:
        errors = self.y - eta
        curvature = np.broadcast_to(self.weights, eta.shape) if eta.ndim > 1 else self.weights
        loglik: Any = np.square(errors) @ self.weights / -2
        return Evaluation(loglik, self.weights * errors, curvature)

    @cached_property
    def null_intercept(self) -> float:
        y = self.y if self.offset is None else self.y - self.offset
        return float(np.average(y, weights=self.weights))

    @cached_property
    def unbounded(self) -> Floats:
        return np.zeros(len(self.y))

    def row_losses(self) -> RowLosses:
        return MeanLosses.of(self)


@dataclass(frozen=True, eq=False)
class MeanLosses(RowLosses):
    """Those of least squares or, with ``log_y``, of counts."""

    y: Floats
    offsets: Floats
    log_y: Floats | None

    @classmethod
    def of(cls, family: Family, log_y: Floats | None = None) -> "MeanLosses":
        offsets = np.zeros(len(family.y)) if family.offset is None else family.offset
        per_row = [np.require(x, float, ["C", "W"]) for x in (family.weights, family.y, offsets)]
        return cls(1 / float(family.weights.sum()), per_row[0], per_row[1], per_row[2], log_y)

    def to_residuals(
        self, values: Floats, intercepts: Floats, table: Floats, losses: Floats
    ) -> None:
        outcomes = self.y, self.offsets, self.log_y
        mean_residuals(values, intercepts, *outcomes, self.weights, self.unit, losses)

    def curvature(self, eta: Floats, table: Floats) -> Floats:
        shares = self.weights * self.unit
        return (
            shares if self.log_y is None else shares * np.exp((eta + self.offsets) * (shares > 0))
        )
