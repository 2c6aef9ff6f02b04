"""Likelihood-ratio statistics of many groups of terms, at the cost of a few fits in all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skrisk._solvers.newton.maximum import Maximum, climb_from
from skrisk._solvers.newton.profile import Profile
from skrisk._typing import Floats, Ints

# The linear predictors of the models that are climbed together take at most 128 MB.
_BATCH_CELLS = 1 << 24
# The statistic's error is a fraction of the last decrement, which is this share of the statistic.
_DECREMENT = 3e-8
# A model whose decrement falls more slowly than this is better off with its own information.
_SLOWEST = 0.5


def deviances(maximum: Maximum, groups: Sequence[Ints]) -> Floats:
    """Twice the fall of the likelihood without each group of unaliased positions in ``[1, X]``."""
    terms = maximum.likelihood.terms
    if not groups:
        return np.empty(0)
    with terms.threads():
        if maximum.firth:
            profile = Profile(maximum.likelihood, maximum.point.coef, firth=True)
            return np.array([profile.deviance(group) for group in groups])
        places = [np.searchsorted(terms.columns, group - 1) + 1 for group in groups]
        found, step = np.full(len(groups), np.nan), max(8, _BATCH_CELLS // terms.n_rows)
        is_batched = maximum.converged and not terms.is_partitioned
        for start in range(0, len(groups) if is_batched else 0, step):
            found[start : start + step] = _climbed_together(maximum, places[start : start + step])
        for at in np.flatnonzero(np.isnan(found)):
            found[at] = _refitted(maximum, places[at])
    return np.asarray(np.maximum(found, 0))


def _climbed_together(maximum: Maximum, groups: Sequence[Ints]) -> Floats:
    """Step with the whole model's information, so that one pass serves all; NaN if that is slow."""
    likelihood, top = maximum.likelihood, maximum.point
    along = [np.linalg.solve(top.covariance[np.ix_(at, at)], top.covariance[at]) for at in groups]

    def held(moves: Floats, models: Ints) -> Floats:
        """The nearest vectors that are zero at each model's group."""
        pairs = zip(moves, models, strict=True)
        return np.array([move - move[groups[at]] @ along[at] for move, at in pairs])

    moving, found = np.arange(len(groups)), np.full(len(groups), np.nan)
    coefs, previous = held(np.tile(top.coef, (len(groups), 1)), moving), np.inf
    while len(moving):
        rows, values = np.ascontiguousarray(likelihood.eta(coefs.T).T), np.empty(len(moving))
        for model, eta in enumerate(rows):
            at = likelihood.family.at(eta)
            values[model], eta[:] = at.loglik, at.residuals
        gradients = likelihood.gradient(rows.T).T
        steps = held(gradients @ top.covariance, moving)
        decrements = np.sum(steps * gradients, axis=1)
        statistics = 2 * (top.value - values) - decrements
        is_done = np.isfinite(values) & (decrements < _DECREMENT * np.maximum(statistics, 1))
        found[moving[is_done]] = statistics[is_done]
        goes_on = ~is_done & np.isfinite(values) & (decrements < _SLOWEST * previous)
        moving, coefs, previous = moving[goes_on], (coefs + steps)[goes_on], decrements[goes_on]
    return found


def _refitted(maximum: Maximum, group: Ints) -> float:
    whole = maximum.likelihood
    keep = ~np.isin(np.arange(whole.terms.size), group)
    reduced = replace(whole, terms=whole.terms.subset(keep))
    start = reduced.plain(maximum.point.coef[keep] * (not maximum.separated))
    found = climb_from(reduced, start)
    is_top = found.converged or found.separated
    return 2 * (maximum.point.value - found.point.value) if is_top else np.nan
