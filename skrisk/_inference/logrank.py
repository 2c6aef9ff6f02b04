"""The log-rank test that groups share the event's hazard."""

import numpy as np
from scipy.linalg import lapack

from skrisk._data import Factor
from skrisk._inference.estimates import ChiSquare, quadratic_test
from skrisk._inference.life_table import LifeTable, share
from skrisk._sampling import Sampling
from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Bools, Floats, Ints

#: Under a design, the test needs an influence value for every row and group.
MAX_DESIGN_GROUPS = 100


def expected_events(life: LifeTable, groups: Factor) -> Floats:
    """Each group's events, were the hazards equal."""
    return groups.counts(life.weights * _during(life, life.hazard))


def logrank(life: LifeTable, groups: Factor, sampling: Sampling) -> ChiSquare:
    """The score test: by the hypergeometric variance or, under a complex design, the sandwich."""
    expected = expected_events(life, groups)
    excess = groups.counts(life.weights * (life.end == 1)) - expected
    if not sampling.is_complex:
        covariance = _hypergeometric(life, groups)
    elif len(groups.levels) > MAX_DESIGN_GROUPS:
        return ChiSquare()
    else:
        terms = [_score_terms(life, groups.codes == code) for code in range(len(groups.levels))]
        covariance = sampling.variance(np.column_stack(terms))
    # The excesses add up to zero, and so do those of groups that are never at risk with the rest.
    scale = max(covariance.diagonal().max(), 0)
    _, pivots, rank, _ = lapack.dpstrf(covariance, tol=1e-10 * scale)
    kept = pivots[: min(rank, len(excess) - 1)] - 1
    if not len(kept) or scale < 1e-12 * expected.sum():
        return ChiSquare()
    return quadratic_test(excess[kept], covariance[np.ix_(kept, kept)], sampling.df)


def _during(life: LifeTable, steps: Floats) -> Floats:
    """For each row, the sum of ``steps`` while it is at risk."""
    total = np.append(0, np.cumsum(steps))
    return np.asarray(total[life.last + 1] - total[life.first])


def _score_terms(life: LifeTable, is_member: Bools) -> Floats:
    members = share(life.weighted(life.weights * is_member).at_risk, life.at_risk)
    observed = (life.end == 1) * (is_member - members[life.last])
    expected = is_member * _during(life, life.hazard) - _during(life, life.hazard * members)
    return np.asarray(life.weights * (observed - expected))


def _hypergeometric(life: LifeTable, groups: Factor) -> Floats:
    events, at_risk = life.ends[1], life.at_risk
    spread = share(events * (at_risk - events), at_risk**2 * (at_risk - 1))
    steps = np.concatenate([life.first, life.last + 1])
    order = np.argsort(steps, kind="stable")
    products = _products(
        np.tile(groups.codes, 2)[order],
        np.concatenate([life.weights, -life.weights])[order],
        np.append(np.cumsum(spread[::-1])[::-1], 0)[steps[order]],
        len(groups.levels),
    )
    return np.asarray(np.diag(products.sum(axis=1)) - products)


@compiled
def _products(codes: Ints, changes: Floats, remaining: Floats, n_groups: int) -> Floats:
    """The sum over steps of ``spread * outer(at_risk, at_risk)``, from the changes in at_risk."""
    at_risk, half = np.zeros(n_groups), np.zeros((n_groups, n_groups))
    for at in range(len(codes)):
        group = codes[at]
        at_risk[group] += changes[at] / 2
        for other in range(n_groups):
            half[group, other] += remaining[at] * changes[at] * at_risk[other]
        at_risk[group] += changes[at] / 2
    return half + half.T
