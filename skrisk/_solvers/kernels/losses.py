"""The built-in families' losses of many models at once, one in each lane."""

import math

import numpy as np
from numpy.typing import DTypeLike

from skrisk._solvers.kernels.jit import compiled
from skrisk._solvers.kernels.vectors import (
    EXPONENT_LIMITS,
    length,
    load,
    maximum,
    minimum,
    store,
    where_positive,
    zeros,
)
from skrisk._typing import Floats, Ints

#: Smaller odds are nothing to float64, and their products would go subnormal in float32.
EXTREME_LOG_ODDS = 40.0
#: The spare cell of a table of risk sets that holds the sum of the cases' linear predictors.
CASES = 1
# So many rows' losses add up accurately in float32.
_RUN = 64


def least_total(precision: DTypeLike) -> float:
    """Below this, a risk set's total has lost digits to the range of ``exp``."""
    limits = np.finfo(precision)
    return float(2.0 ** -EXPONENT_LIMITS[limits.bits] / float(limits.eps))


@compiled
def logistic_residuals(
    values: Floats, intercepts: Floats, y: Floats, weights: Floats, unit: float, losses: Floats
) -> None:
    """The intercept is added last, as it would cost every partial sum a digit."""
    zero, width = zeros(values, 1), values.shape[1]
    all_odds = np.empty((_RUN, length(zero)), values.dtype)
    signs, shares = np.empty(_RUN, values.dtype), np.empty(_RUN, values.dtype)
    for first in range(0, len(values), _RUN):
        cases, counts = y[first : first + _RUN], weights[first:]
        for k in range(len(cases)):
            signs[k], shares[k] = 1 - 2 * cases[k], counts[k] * unit
        for lane in range(0, width, length(zero)):
            intercept, loss, start = load(intercepts, lane, zero), zero, first * width + lane
            # In two short loops the processor overlaps rows, which doubles the speed.
            for k in range(len(cases)):
                size = abs(load(values, start + k * width, zero) + intercept)
                store(all_odds, k * length(zero), math.exp(zero - minimum(size, EXTREME_LOG_ODDS)))
            for k in range(len(cases)):
                wrongness = (load(values, start + k * width, zero) + intercept) * signs[k]
                odds = load(all_odds, k * length(zero), zero)
                loss += (math.log1p(odds) + maximum(wrongness, 0)) * shares[k]
                miss = where_positive(wrongness, 1, odds) / (odds + 1)
                store(values, start + k * width, miss * (signs[k] * shares[k]))
            store(losses, lane, load(losses, lane, zero) + loss)


@compiled
def mean_residuals(
    values: Floats, intercepts: Floats, y: Floats, offsets: Floats, log_y: Floats | None,
    weights: Floats, unit: float, losses: Floats,
) -> None:  # fmt: skip
    """Half the deviance of least squares or, given ``log_y``, of counts."""
    zero, width = zeros(values, 1), values.shape[1]
    for first in range(0, len(values), _RUN):
        for lane in range(0, width, length(zero)):
            intercept, loss = load(intercepts, lane, zero), zero
            for row in range(first, min(first + _RUN, len(values))):
                place, share = row * width + lane, weights[row] * unit
                # A row of weight 0 must not overflow.
                eta = load(values, place, zero) + (intercept + offsets[row]) if share else zero
                if log_y is None:
                    error = eta - y[row]
                    loss += error * error * (share / 2)
                else:
                    error = math.exp(eta) - y[row]
                    loss += (error - (eta - log_y[row]) * y[row]) * share
                store(values, place, error * share)
            store(losses, lane, load(losses, lane, zero) + loss)


@compiled
def tally_risks(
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
                place = CASES * width + lane
                store(table, place, load(table, place, zero) + eta * share)


@compiled
def to_hazards(
    table: Floats, step_edges: Ints, cases: Floats, losses: Floats, least: Floats
) -> None:
    """Put each slot's hazard in its first cell, and its events' part of that in the second."""
    zero, width = zeros(table, 1), table.shape[1]
    for slot in range(len(cases)):
        count = step_edges[slot + 1] - step_edges[slot]
        weight = cases[slot] / count
        for lane in range(0, width, length(zero)):
            place = (2 * slot + 2) * width + lane
            others, tied = maximum(load(table, place, zero), 0), load(table, place + width, zero)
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
            store(least, lane, minimum(so_far, total))


@compiled
def cox_residuals(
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
