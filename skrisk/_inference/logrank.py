"""The log-rank test that groups share a hazard, and Gray's that they share an incidence."""

import numpy as np
from scipy.linalg import lapack

from skrisk._data import Factor
from skrisk._inference.estimates import ChiSquare, quadratic_test
from skrisk._inference.life_table import LifeTable, before, share
from skrisk._sampling import Sampling
from skrisk._solvers.kernels.jit import compiled_when_busy
from skrisk._typing import Bools, Floats, Ints

#: Under a design, the test needs an influence value for every row and group.
MAX_DESIGN_GROUPS = 100
#: Gray's variance takes time in proportion to the cube of the number of groups.
MAX_GRAY_GROUPS = 20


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
    return _excess_test(excess, covariance, expected.sum(), sampling.df)


def gray(life: LifeTable, groups: Factor, sampling: Sampling) -> ChiSquare:
    """Gray's (1988) test: by his variance or, under a complex design, its influence values."""
    members = [groups.codes == code for code in range(len(groups.levels))]
    lives, events = [life.weighted(life.weights * rows) for rows in members], life.ends[1]
    # Those at risk, had nobody had any event; and those whom the event has not yet removed.
    sizes = np.array([share(x.at_risk, before(x.survival, 1)) for x in lives])
    at_risk = sizes * [1 - before(x.incidence, 0) for x in lives]
    expected = at_risk @ share(events, at_risk.sum(axis=0))
    excess = groups.counts(life.weights * (life.end == 1)) - expected
    total = sizes.sum(axis=0)
    free = 1 - np.cumsum(increments := share(events, total))
    covariance: Floats = np.zeros((len(lives), len(lives)))
    terms = np.zeros((len(life.end), len(lives)))
    for code, (rows, own) in enumerate(zip(members, lives, strict=True)):
        # How an event, and a competing one, in this group moves each excess: at once, and later.
        directly = ((np.arange(len(lives)) == code)[:, None] - sizes * share(1.0, total)) * sizes[
            code
        ]
        passed = np.cumsum(directly * share(increments, before(free, 1)), axis=1)
        later, ratio = passed[:, -1:] - passed, share(free, own.survival)
        pulls = np.array([directly + (1 - ratio) * later, -ratio * later]) * share(1.0, sizes[code])
        ends = sizes[code] * increments, own.ends[2]
        ties = (events, total * before(own.survival, 1)), (own.ends[2], own.at_risk)
        for end, (pull, count, (tied, among)) in enumerate(zip(pulls, ends, ties, strict=True), 1):
            covariance += pull * count * (1 - share(np.maximum(tied - 1, 0), among - 1)) @ pull.T
            if sampling.is_complex:
                due = np.transpose([_during(life, x) for x in pull * share(count, own.at_risk)])
                terms[rows] += ((life.end == end)[:, None] * pull.T[life.last] - due)[rows]
    if sampling.is_complex:
        covariance = sampling.variance(life.weights[:, None] * terms)
    return _excess_test(excess, covariance, events.sum(), sampling.df)


def _excess_test(excess: Floats, covariance: Floats, n_events: float, df: float) -> ChiSquare:
    # The excesses add up to zero, and so do those of groups that are never at risk with the rest.
    scale = max(covariance.diagonal().max(), 0)
    _, pivots, rank, _ = lapack.dpstrf(covariance, tol=1e-10 * scale)
    kept = pivots[: min(rank, len(excess) - 1)] - 1
    if not len(kept) or scale < 1e-12 * n_events:
        return ChiSquare()
    return quadratic_test(excess[kept], covariance[np.ix_(kept, kept)], df)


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


@compiled_when_busy(lambda codes, changes, remaining, n_groups: len(codes) * (2 * n_groups + 2))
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
