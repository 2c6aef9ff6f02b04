"""The partial likelihood of many models at once: sums by event time, then residuals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from skrisk._solvers.families.base import RowLosses
from skrisk._solvers.families.risk_sets import RiskSets, add_rows
from skrisk._solvers.kernels.jit import compiled
from skrisk._solvers.kernels.vectors import EXPONENT_LIMITS, length, load, store, zeros
from skrisk._typing import Floats, Ints, Matrix

# The spare cell that holds the sum of the cases' linear predictors.
_CASES = 1


@dataclass(frozen=True, eq=False)
class CoxLosses(RowLosses):
    """The cells are those of ``RiskSets``, and 0 for a row that is never at risk."""

    exits: Ints
    entries: Ints

    def tally(self, values: Floats, intercepts: Floats, table: Floats) -> None:
        _tally(values, intercepts, self.weights, self.unit, self.exits, self.entries, table)

    def to_residuals(
        self, values: Floats, intercepts: Floats, table: Floats, losses: Floats
    ) -> None:
        _to_residuals(values, intercepts, self.weights, self.unit, self.exits, self.entries, table)

    def _risks(self, eta: Floats) -> Floats:
        return np.asarray(
            self.weights * self.unit * np.exp(np.where(self.exits, eta, -np.inf), dtype=float)
        )

    def curvature(self, eta: Floats, table: Floats) -> Floats:
        hazards = table[self.exits, 0] - table[self.entries, 0]
        return np.asarray(self._risks(eta) * np.maximum(hazards, 0))

    def tally_terms(self, block: Matrix, eta: Floats, table: Floats) -> None:
        add_rows(table, self.exits, self.entries, block, self._risks(eta))


def settle(sets: RiskSets, unit: float, table: Floats, precision: DTypeLike) -> Floats:
    """Turn sums of risks into cumulative hazards. A model beyond the range of ``exp`` gets NaN."""
    limits = np.finfo(precision)
    losses, least = -table[_CASES] - sets.n_cases.sum() * unit * math.log(unit), table[0] + np.inf
    _to_hazards(sets.close(table), sets.step_edges, sets.n_cases * unit, losses, least)
    sets.run_on(table)
    is_lost = ~(least * limits.eps > 2.0 ** -EXPONENT_LIMITS[limits.bits])
    losses[is_lost], table[:, is_lost] = np.nan, np.nan
    return np.asarray(losses)


@compiled
def _tally(
    values: Floats, intercepts: Floats, weights: Floats, unit: float,
    exits: Ints, entries: Ints, table: Floats,
) -> None:  # fmt: skip
    zero, width = zeros(values, 1), values.shape[1]
    for row in range(len(values)):
        leaves, enters, share = exits[row] * width, entries[row] * width, weights[row] * unit
        for lane in range(0, width if leaves else 0, length(zero)):
            eta = load(values, row * width + lane, zero) + load(intercepts, lane, zero)
            risk = math.exp(eta) * share
            store(table, leaves + lane, load(table, leaves + lane, zero) + risk)
            if enters:
                store(table, enters + lane, load(table, enters + lane, zero) - risk)
            if exits[row] % 2:
                place = _CASES * width + lane
                store(table, place, load(table, place, zero) + eta * share)


@compiled
def _to_hazards(
    table: Floats, step_edges: Ints, cases: Floats, losses: Floats, least: Floats
) -> None:
    """Put each slot's hazard in its first cell, and its events' part of that in the second."""
    zero, width = zeros(table, 1), table.shape[1]
    for slot in range(len(cases)):
        count = step_edges[slot + 1] - step_edges[slot]
        weight = cases[slot] / count
        for lane in range(0, width, length(zero)):
            place = (2 * slot + 2) * width + lane
            others, tied = max(load(table, place, zero), 0), load(table, place + width, zero)
            logs = hazard = own = total = zero
            for step in range(count):
                remaining = 1 - step / count
                total = others + tied * remaining
                increment = weight / total
                logs += math.log(total)
                hazard += increment
                own += increment * remaining
            store(table, place, hazard)
            store(table, place + width, own)
            store(losses, lane, load(losses, lane, zero) + logs * weight)
            # A total that is not finite makes this NaN, for good.
            so_far = load(least, lane, zero) + total * 0
            store(least, lane, min(so_far, total))


@compiled
def _to_residuals(
    values: Floats, intercepts: Floats, weights: Floats, unit: float,
    exits: Ints, entries: Ints, table: Floats,
) -> None:  # fmt: skip
    zero, width = zeros(values, 1), values.shape[1]
    for row in range(len(values)):
        leaves, enters, share = exits[row] * width, entries[row] * width, weights[row] * unit
        for lane in range(0, width, length(zero)):
            place = row * width + lane
            if not leaves:
                store(values, place, zero)
                continue
            risk = math.exp(load(values, place, zero) + load(intercepts, lane, zero))
            hazard = load(table, leaves + lane, zero) - load(table, enters + lane, zero)
            store(values, place, (risk * hazard - exits[row] % 2) * share)
