"""Weights by which the rows with a known state at a horizon stand in for the censored ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skrisk._inference.life_table import LifeTable, share
from skrisk._inference.performance.censoring_model import CensoringModel, normal_scores
from skrisk._outcomes import TIME_TOLERANCE, TimeToEvent
from skrisk._text import require_choice
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError

# A pair's weight is interpolated in time between so many sweeps through the pairs.
_N_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Censoring:
    """Inverse probability of censoring weights.

    They are from the Kaplan-Meier curve of censoring or, with ``scores`` of shape (n_scores,
    n_rows), from a Cox model of it. The table's weights add up to the sample size.
    """

    life: LifeTable
    horizon: float
    scores: Floats | None = None

    def given(self, predictions: Floats) -> "Censoring":
        """With a model of censoring on one column of predictions, or on several."""
        columns = predictions.reshape(len(predictions), -1)
        return replace(self, scores=normal_scores(columns, self.life.weights))

    @cached_property
    def _n_steps(self) -> int:
        """The steps up to and including the horizon."""
        return int(np.searchsorted(self.life.times, self.horizon * (1 + TIME_TOLERANCE), "right"))

    @cached_property
    def is_case(self) -> Bools:
        return np.asarray((self.life.end == 1) & (self.life.last < self._n_steps))

    @cached_property
    def _escaped(self) -> Ints:
        """How many steps each row had to last uncensored for its state to be known; else -1."""
        life, n_steps = self.life, self._n_steps
        is_at_horizon = life.times[n_steps - 1] >= self.horizon * (1 - TIME_TOLERANCE)
        if is_at_horizon and life.ends[0, n_steps - 1] > life.ends[:, n_steps:].sum():
            # The study closes at the horizon, and those who reach it are known to be event-free.
            n_steps -= 1
        return np.where(life.last >= n_steps, n_steps, np.where(life.end > 0, life.last, -1))

    @cached_property
    def _marginal(self) -> Floats:
        inverse = np.concatenate([[1], share(1.0, self.life.uncensored), [0]])
        return np.asarray(inverse[self._escaped])

    @property
    def marginal_risk(self) -> float:
        """The cumulative incidence by the horizon, which no prediction changes."""
        return float(self.life.incidence[self._n_steps - 1])

    @cached_property
    def reaches_horizon(self) -> bool:
        """False for a subset or resample whose last row is censored before the horizon."""
        return bool(self.life.weights @ self._marginal > (1 - 1e-9) * self.life.weights.sum())

    @cached_property
    def _censoring_steps(self) -> Ints:
        return np.flatnonzero(self.life.ends[0, : max(self._escaped.max(), 0)])

    @cached_property
    def _model(self) -> CensoringModel | None:
        life, steps, is_censored = self.life, self._censoring_steps, self._escaped < 0
        if self.scores is None or not (len(steps) and self.reaches_horizon):
            return None
        so_far = np.append(0, np.cumsum(np.bincount(steps, minlength=len(life.times))))
        n_steps = so_far[np.where(is_censored, life.last + 1, self._escaped)]
        return CensoringModel(self.scores, n_steps, is_censored, life.weights)

    def _over_marginal(self, model: CensoringModel, n_steps: Ints | int) -> Floats:
        """Each row's weight after so many of the model's steps, over the Kaplan-Meier curve's.

        It is truncated at the root of the sample size (Ionides 2008), so that no one row rules.
        """
        curve = np.append(0, np.log(self.life.uncensored[self._censoring_steps]))
        logs = model.ratios * model.baseline[n_steps] + curve[n_steps]
        return np.asarray(np.exp(np.minimum(logs, np.log(self.life.weights.sum()) / 2)))

    @cached_property
    def weights(self) -> Floats:
        """Their weighted mean is 1, if any row reaches the horizon."""
        if (model := self._model) is None:
            return self._marginal
        weights = self._marginal * self._over_marginal(model, model.n_steps)
        return np.asarray(weights / np.average(weights, weights=self.life.weights))

    def pair_factors(self) -> Iterator[tuple[Floats | float, Floats | float]]:
        """What multiplies Uno's weight of a pair: a sum of the row's factor times the case's."""
        if (model := self._model) is None:
            yield 1.0, 1.0
            return
        hazard, own = model.baseline, self._over_marginal(model, model.n_steps)
        nodes = np.unique(np.searchsorted(hazard, np.linspace(0, hazard[-1], _N_SWEEPS)))
        for node, hat in zip(nodes, np.eye(len(nodes)), strict=True):
            nearness = np.interp(hazard[model.n_steps], hazard[nodes], hat)
            yield self._over_marginal(model, node), own * nearness

    def influence(self, terms: Floats) -> Floats:
        """Each row's influence, through the weights, on the sum of weighted ``terms``."""
        life = self.life
        if (model := self._model) is not None:
            # What scales the weights to a mean of 1 is an estimate too.
            evenly = terms.sum() * life.weights / life.weights.sum()
            own = model.influence(terms - evenly * self.weights)
            return np.asarray(own + evenly * (1 - self.weights))
        by_steps = np.bincount(self._escaped + 1, terms, len(life.times) + 2)[2:]
        leverage = share(np.cumsum(by_steps[::-1], dtype=np.float64)[::-1], life.at_risk)
        expected = np.cumsum(leverage * share(life.ends[0], life.at_risk))
        own = leverage[life.last] * (life.end == 0)
        return np.asarray(life.weights * (own - expected[life.last]))


def refuse_delayed_entry(outcome: TimeToEvent) -> None:
    if outcome.entry is not None and outcome.entry.any():
        raise InputError(
            "Weights for censoring need everybody to be followed from time 0, but y has delayed "
            "entry. Count time from each person's entry, follow_up(time - entry, status), or use "
            "Harrell's metrics.concordance, which takes entry."
        )


def is_conditional(censoring: object, horizon: float | None) -> bool:
    """Read the option ``censoring``."""
    require_choice("censoring", censoring, ("conditional", "marginal"))
    if censoring == "marginal" and horizon is None:
        raise InputError("censoring is about the weights at a horizon. Give horizon= too.")
    return censoring == "conditional"
