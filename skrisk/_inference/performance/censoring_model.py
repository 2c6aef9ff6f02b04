"""A Cox model of censoring on the normal scores of the predictions that are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from skrisk._solvers.newton.ascent import Point, ascend, cholesky
from skrisk._typing import Bools, Floats, Ints

# A normal prior on each log hazard ratio, for equal predictions and a handful of censored rows.
_PRIOR_SD = 2.5


def normal_scores(predictions: Floats, weights: Floats) -> Floats:
    """Of each column's weighted mid-ranks; shape (n_columns, n_rows)."""
    scores = np.empty(predictions.shape[::-1])
    for out, values in zip(scores, predictions.T, strict=True):
        ranks = np.unique(values, return_inverse=True)[1]
        by_rank = np.bincount(ranks, weights)
        middles = (np.cumsum(by_rank) - by_rank / 2) / by_rank.sum()
        out[:] = ndtri(middles.clip(1e-12, 1 - 1e-12))[ranks]
    return scores


@dataclass(frozen=True, eq=False)
class CensoringModel:
    """Each row is at risk of censoring for its first ``n_steps``, and may be censored at the last.

    Somebody is censored at every step, and rows that are censored together are Breslow's ties.
    """

    scores: Floats
    n_steps: Ints
    is_censored: Bools
    weights: Floats

    def _at_risk(self, values: Floats) -> Floats:
        """By step, the sum over the rows that are at risk."""
        return np.cumsum(np.bincount(self.n_steps, values)[:0:-1])[::-1]

    def _censored(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.n_steps, values * self.is_censored)[1:], float)

    def _so_far(self, by_step: Floats) -> Floats:
        """By row, the sum over the steps at which it is at risk."""
        return np.append(0, np.cumsum(by_step))[self.n_steps]

    @cached_property
    def _n_censored(self) -> Floats:
        return self._censored(self.weights)

    def _risk_sets(self, ratios: Floats) -> tuple[Floats, Floats]:
        """By step, the total hazard ratio at risk, and the mean scores that it weights."""
        weighted = self.weights * ratios
        totals = self._at_risk(weighted)
        return totals, np.array([self._at_risk(weighted * x) for x in self.scores]) / totals

    def _partial_likelihood(self, coef: Floats) -> Point:
        z, d, eta = self.scores, self._n_censored, coef @ self.scores
        totals, means = self._risk_sets(ratios := np.exp(eta))
        observed = self.weights * self.is_censored
        expected = self.weights * ratios * self._so_far(d / totals)
        information = z * expected @ z.T - means * d @ means.T + np.eye(len(z)) / _PRIOR_SD**2
        value = observed @ eta - d @ np.log(totals) - coef @ coef / (2 * _PRIOR_SD**2)
        gradient = z @ (observed - expected) - coef / _PRIOR_SD**2
        return Point(coef, float(value), gradient, cholesky(information))

    @cached_property
    def _maximum(self) -> Point:
        start = self._partial_likelihood(np.zeros(len(self.scores)))
        with np.errstate(all="ignore"):
            return ascend(self._partial_likelihood, start, tol=1e-8, max_iter=50, last_step=True)[0]

    @cached_property
    def ratios(self) -> Floats:
        """Each row's hazard ratio of censoring."""
        return np.asarray(np.exp(self._maximum.coef @ self.scores))

    @cached_property
    def baseline(self) -> Floats:
        """The cumulative hazard after 0, 1, ... steps: Kaplan and Meier's if all ratios are 1.

        It is Kalbfleisch and Prentice's, with rows that are censored together at their mean ratio.
        """
        weighted = self.weights * self.ratios
        lost = self._censored(weighted)
        left = np.maximum(1 - lost / self._at_risk(weighted), 1e-300)
        return np.append(0, np.cumsum(-np.log(left) * self._n_censored / lost))

    def influence(self, terms: Floats) -> Floats:
        """Each row's influence, through the model, on a sum of terms over the chance uncensored."""
        ratios, (totals, means) = self.ratios, self._risk_sets(self.ratios)
        hazard, affected = self._n_censored / totals, self._at_risk(terms * ratios)
        slopes = self.scores @ (terms * ratios * self._so_far(hazard)) - means @ (affected * hazard)
        direction = self._maximum.newton_step(slopes)
        by_row, by_step = direction @ self.scores, affected / totals - direction @ means
        own = self.is_censored * (by_row + by_step[self.n_steps - 1])
        expected = ratios * (by_row * self._so_far(hazard) + self._so_far(by_step * hazard))
        return np.asarray(self.weights * (own - expected))
