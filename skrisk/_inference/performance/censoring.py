"""Weights by which the rows with a known state at a horizon stand in for the censored ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skrisk._inference.life_table import LifeTable, share
from skrisk._outcomes import TIME_TOLERANCE, TimeToEvent, read_moment
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Censoring:
    """Inverse probabilities of escaping censoring, from its Kaplan-Meier curve."""

    life: LifeTable
    horizon: float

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
    def weights(self) -> Floats:
        inverse = np.concatenate([[1], share(1.0, self.life.uncensored), [0]])
        return np.asarray(inverse[self._escaped])

    def influence(self, terms: Floats) -> Floats:
        """Each row's influence, through the weights, on the sum of weighted ``terms``."""
        life = self.life
        by_steps = np.bincount(self._escaped + 1, terms, len(life.times) + 2)[2:]
        leverage = share(np.cumsum(by_steps[::-1], dtype=np.float64)[::-1], life.at_risk)
        expected = np.cumsum(leverage * share(life.ends[0], life.at_risk))
        own = leverage[life.last] * (life.end == 0)
        return np.asarray(life.weights * (own - expected[life.last]))


def read_horizon(horizon: object, outcome: TimeToEvent) -> float:
    return outcome.read_horizon(read_moment(horizon, "horizon")) or 0.0


def refuse_delayed_entry(outcome: TimeToEvent) -> None:
    if outcome.entry is not None and outcome.entry.any():
        raise InputError(
            "Weights for censoring need everybody to be followed from time 0, but y has delayed "
            "entry. Count time from each person's entry, follow_up(time - entry, status), or use "
            "Harrell's metrics.concordance, which takes entry."
        )
