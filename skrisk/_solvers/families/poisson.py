"""The Poisson likelihood with the log link."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skrisk._solvers.families.base import Evaluation, Family, RowLosses
from skrisk._solvers.families.gaussian import MeanLosses
from skrisk._typing import Floats

# A floor on the curvature lets a step return from a rate so low that its variance vanishes.
_LEAST_VARIANCE = 1e-14


@dataclass(frozen=True)
class PoissonFamily(Family):
    """Independent counts; the linear predictor is the log rate, and the offset log person-time.

    The log-likelihood is minus half the deviance, which keeps its digits under large counts.
    """

    evaluates_many = may_be_overdispersed = True

    def evaluate(self, eta: Floats) -> Evaluation:
        mean = np.exp(eta)
        errors = self.y - mean
        loglik: Any = (self.y * (eta - self._log_y) + errors) @ self.weights
        variance = np.maximum(mean, _LEAST_VARIANCE * self.y)
        return Evaluation(loglik, self.weights * errors, self.weights * variance)

    @cached_property
    def _log_y(self) -> Floats:
        return np.log(np.where(self.y > 0, self.y, 1))

    @cached_property
    def null_intercept(self) -> float:
        if not (events := self.weights @ self.y):
            return 0.0
        if self.offset is None:
            return float(np.log(events / self.weights.sum()))
        return float(np.log(events) - logsumexp(self.offset, b=self.weights))

    @cached_property
    def unbounded(self) -> Floats:
        return np.where(self.y == 0, -1.0, 0.0)

    def row_losses(self) -> RowLosses:
        return MeanLosses.of(self, self._log_y)
