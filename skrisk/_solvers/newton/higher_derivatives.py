"""Products with a likelihood's second and third derivatives in the linear predictors.

The logistic and Cox families have formulas. Any other is differenced, which is slower.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from skrisk._solvers.families import CoxEvaluation, Evaluation, Family, LogisticFamily
from skrisk._solvers.kernels.squares import scaled_rows
from skrisk._solvers.newton.ascent import inverse, inverse_root
from skrisk._solvers.newton.centred import CentredTerms
from skrisk._typing import Floats

# A move of the linear predictors at which rounding and truncation both cost about eight digits.
_MOVE = 5e-4


def curved(family: Family, eta: Floats, at: Evaluation, columns: Floats) -> tuple[Any, ...]:
    """Minus the Hessian in the linear predictors, times ``columns`` (n_rows, k).

    It comes as a function of some rows of ``columns``, and then what else that takes per row.
    """
    if type(at) is Evaluation:
        return scaled_rows, at.curvature
    if isinstance(at, CoxEvaluation):
        return at.curved(columns)
    sides = (_either_side(family, eta, column) for column in columns.T)
    whole = np.array([(back - forth) / (2 * step) for step, back, forth in sides]).T
    return (lambda _, own: own), whole


def firth_penalty(
    terms: CentredTerms, family: Family, eta: Floats, at: Evaluation, root: Floats
) -> Evaluation:
    """Half the log determinant of the information, whose Cholesky factor is ``root``.

    Its curvature is only that of a logistic model's added half cases and controls, or else zero.
    """
    penalty = float(np.log(np.abs(root.diagonal())).sum())
    if isinstance(family, LogisticFamily):
        leverage, risk = (
            at.curvature * terms.squares(root),
            expit(eta if family.offset is None else eta + family.offset),
        )
        return Evaluation(penalty, leverage * (0.5 - risk), leverage * risk * (1 - risk))
    if isinstance(at, CoxEvaluation):
        return Evaluation(penalty, _cox_pull(terms, at, root), np.zeros(len(eta)))
    if type(at) is Evaluation:
        step = _MOVE * family.scale
        slopes = (family.at(eta + step).curvature - family.at(eta - step).curvature) / (2 * step)
        return Evaluation(penalty, terms.squares(root) * slopes / 2, np.zeros(len(eta)))
    pull = np.zeros(len(eta))
    for direction in inverse_root(root)[int(not family.has_intercept) :]:
        step, back, forth = _either_side(family, eta, terms.times(direction))
        pull -= (back + forth - 2 * at.residuals) / (2 * step**2)
    return Evaluation(penalty, pull, np.zeros(len(eta)))


def _either_side(family: Family, eta: Floats, column: Floats) -> tuple[float, Floats, Floats]:
    step = _MOVE / float(np.abs(column).max() or 1)
    return step, family.at(eta - step * column).residuals, family.at(eta + step * column).residuals


def _cox_pull(terms: CentredTerms, at: CoxEvaluation, root: Floats) -> Floats:
    """A row raises the determinant by how far it lies from its risk sets' means, above average."""
    sets, hazard, squares = at.sets, at.hazard, terms.squares(root)
    means = at.means(terms.blocks)
    turned = means @ inverse(root)
    usual = sets.totals(at.risks * squares) / at.totals - 2 * np.einsum("ij,ij->i", means, turned)
    drift = sets.cumulated([(slice(None), hazard[:, None] * turned)], terms.size)
    across = (block * sets.at_rows(drift, rows) for rows, block in terms.short_blocks())
    inner = np.concatenate([products.sum(axis=1) for products in across])
    return np.asarray(
        (at.curvature * squares - at.risks * (2 * inner + sets.exposure(hazard * usual))) / 2
    )
