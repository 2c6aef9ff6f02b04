"""Draw a factor's missing levels from a logistic or multinomial model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from skrisk._imputation.features import Feature, Line, State, blocks, cross_products, with_weight
from skrisk._solvers.newton.ascent import Point, ascend, cholesky
from skrisk._typing import Floats, Ints

# The normal prior of a log odds ratio, per level or standard deviation. It ends separation.
_PRIOR_SD = 2.5
# Newton's method costs the square of this. Larger models are fitted as linear discriminants.
_MOST_COEFFICIENTS = 400
_MOST_STEPS = 30
_SHORT_STEP = 0.3
# The information only steers, for which so many rows of each level suffice.
_ROWS_PER_FEATURE, _STRIDE = 100, 7
# So many rows of the features, once for each level, stay in the processor's cache.
_STACKED_ROWS = 768


def draw_levels(
    features: Sequence[Feature],
    state: State,
    codes: Ints,
    weights: Floats,
    totals: Floats,
    missing: Ints,
    last: dict[Feature, Floats],
    rng: np.random.Generator,
) -> Ints:
    """A code for each ``missing`` row. ``last`` keeps the coefficients, to start the next sweep."""
    # The prior's centre is drawn, so that what no row tells stays uncertain.
    centre = rng.normal(0, _PRIOR_SD, (len(totals) - 1, len(features)))
    known, weights = with_weight(state, weights)
    coef = _fit(features, known, codes[: len(weights)], weights, totals, last, centre)
    drawn = np.empty(len(missing), dtype=int)
    for rows, block in blocks(features, state, missing):
        passed = np.cumsum(_chances(coef.astype(np.float32) @ block)[0], axis=0)
        drawn[rows] = np.sum(passed[:-1] < passed[-1] * rng.random(block.shape[1]), axis=0)
    return drawn


def level_coefficients(values: Floats, codes: Ints, weights: Floats, n_levels: int) -> Floats:
    """Each level's intercept and slopes on the rows of ``values``; the highest is likeliest."""
    features: list[Feature] = [(), *((Line(at),) for at in range(len(values)))]
    totals = np.bincount(codes, weights, n_levels).astype(float)
    centre = np.zeros((n_levels - 1, len(features)))
    coef = _fit(features, list(values), codes, weights.astype(np.float32), totals, {}, centre)
    return np.vstack([np.zeros(len(features)), coef])


def _fit(
    features: Sequence[Feature],
    state: State,
    codes: Ints,
    weights: Floats,
    totals: Floats,
    last: dict[Feature, Floats],
    centre: Floats,
) -> Floats:
    """The coefficients of each level's log odds against the first."""
    if centre.size > _MOST_COEFFICIENTS:
        return _discriminants(features, state, codes, weights, totals)
    last.setdefault((), np.log(totals[1:] + 0.5) - np.log(totals[0] + 0.5))
    start = np.transpose([last.get(feature, 0 * totals[1:]) for feature in features])
    coef = _multinomial(features, state, codes, weights, start, centre)
    last.update(zip(features, coef.T, strict=True))
    return coef


def _chances(log_odds: Floats) -> tuple[Floats, Floats]:
    """Each level's chance and its logarithm, from the log odds against the first."""
    scores = np.vstack([np.zeros_like(log_odds, shape=log_odds.shape[1]), log_odds])
    scores -= scores.max(axis=0)
    # The floor keeps products of chances clear of denormal numbers, which are slow.
    odds = np.exp(np.maximum(scores, -25))
    total = odds.sum(axis=0)
    return odds / total, scores - np.log(total)


def _multinomial(
    features: Sequence[Feature],
    state: State,
    codes: Ints,
    weights: Floats,
    coef: Floats,
    centre: Floats,
) -> Floats:
    """Newton's method from ``coef``, under a normal prior about ``centre``."""
    precision = np.full(coef.shape, _PRIOR_SD**-2)
    precision[:, 0], centre[:, 0] = 0.01, 0
    # Measured in squared standard errors, a step leaves about its square over the rows. After one
    # that is this short, a small part of a standard error is left in each coefficient.
    enough = max(coef.size, np.sqrt(0.1 * coef.size * (weights @ (codes > 0))))
    rarest = np.bincount(codes, weights > 0, len(coef) + 1).min()
    stride = (
        _STRIDE if len(coef) > 1 and rarest > _STRIDE * _ROWS_PER_FEATURE * len(features) else 1
    )
    last, is_known = Point(coef.ravel() + np.inf, -np.inf, np.empty(0), np.empty(0)), False

    def at(flat: Floats) -> Point:
        nonlocal last, is_known, stride
        # The information, which is most of the work, hardly changes over a short step.
        is_known, own = np.abs(flat - last.coef).max() < _SHORT_STEP, flat.reshape(coef.shape)
        loss, gradient, new = _derivatives(
            features, state, codes, weights, own, 0 if is_known else stride
        )
        pull = precision * (own - centre)
        value = -loss - float(np.sum(pull * (own - centre))) / 2
        lower = last.cholesky if is_known else cholesky(new + np.diag(precision.ravel()))
        point = Point(flat, value, (gradient - pull).ravel(), lower)
        if value >= last.value:
            last = point
        elif stride > 1:
            # The rows that were sampled may lack a rare predictor.
            last, stride = replace(last, coef=flat + np.inf), 1
        return point

    def tol(_: Point, step: Floats) -> float:
        return float((coef.size if is_known or stride > 1 else enough) * (np.abs(step).max() < 1))

    top = ascend(at, at(coef.ravel()), tol=tol, max_iter=_MOST_STEPS, last_step=True)[0]
    return top.coef.reshape(coef.shape)


def _derivatives(
    features: Sequence[Feature],
    state: State,
    codes: Ints,
    weights: Floats,
    coef: Floats,
    stride: int,
) -> tuple[float, Floats, Floats]:
    """The loss, the gradient of the log-likelihood and, given a ``stride``, the information."""
    n_odds, n_features = coef.shape
    loss, gradient = 0.0, np.zeros(coef.shape)
    diagonal, shared = np.zeros((n_odds, n_features, n_features)), np.zeros((coef.size, coef.size))
    for rows, block in blocks(features, state):
        chances, logs = _chances(coef.astype(np.float32) @ block)
        has_level, own = codes[rows] == np.arange(n_odds + 1)[:, None], weights[rows]
        loss -= float(np.sum(np.sum(logs * has_level, axis=0) * own, dtype=float))
        gradient += ((has_level - chances)[1:] * own) @ block.T
        if not stride:
            continue
        block, chances = np.ascontiguousarray(block[:, ::stride]), chances[:, ::stride]
        own = own[::stride] * stride
        if n_odds == 1:
            block *= np.sqrt(own * chances[0] * chances[1])
            diagonal += block @ block.T
            continue
        block *= np.sqrt(own)
        for start in range(0, block.shape[1], _STACKED_ROWS):
            part = slice(start, start + _STACKED_ROWS)
            scaled = (chances[1:, None, part] * block[:, part]).reshape(coef.size, -1)
            diagonal += (scaled @ block[:, part].T).reshape(diagonal.shape)
            shared += scaled @ scaled.T
    information = linalg.block_diag(*diagonal)
    # The margin covers float32's rounding.
    return loss, gradient, information - shared + 1e-5 * np.diag(np.diag(information))


def _discriminants(
    features: Sequence[Feature], state: State, codes: Ints, weights: Floats, totals: Floats
) -> Floats:
    """The multinomial coefficients that hold if features are normal within each level."""
    sums = np.zeros((len(totals), len(features) - 1))
    members = sparse.csc_array(
        (weights, codes, np.arange(len(codes) + 1)), (len(totals), len(codes))
    )
    for rows, block in blocks(features, state):
        sums += members[:, rows] @ block[1:].T
    mean, totals = sums.sum(axis=0) / totals.sum(), np.maximum(totals, 1e-12)
    shifts, shares = sums / totals[:, None] - mean, totals / totals.sum()
    second = cross_products(features, state, weights)[1:, 1:] / totals.sum()
    between = shifts.T * shares @ shifts
    within = second - np.outer(mean, mean) - between + np.diag(1e-3 * np.diag(second) + 1e-6)
    # A small level's means are mostly noise, unless levels differ much: shrink them accordingly.
    real = np.maximum(np.diag(between) - np.diag(within) * len(totals) / totals.sum(), 0)
    shifts *= real / (real + np.diag(within) / totals[:, None])
    slopes = np.linalg.solve(within, shifts.T).T
    intercepts = np.log(shares) - np.sum(slopes * (mean + shifts / 2), axis=1)
    coef = np.column_stack([intercepts, slopes])
    return np.asarray(coef[1:] - coef[0])
