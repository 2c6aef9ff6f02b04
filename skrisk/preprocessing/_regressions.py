"""Learn, for each column, a regression on the few others that tell most about it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from skrisk._data import Column, Factor, Numeric
from skrisk._imputation import forward_selection, level_coefficients, spaced
from skrisk._typing import Floats, Ints
from skrisk.preprocessing._fill import Predictor, Regression, values_of
from skrisk.preprocessing._similarity import Scaled, correlations

_MOST_PREDICTORS = 12
_ROWS_PER_PREDICTOR = 3
_MOST_LEVELS = 30
# A useless column enters one regression in so many. Each that does is one more for users to supply.
_FALSE_ENTRIES = 0.05
# Below this share of the variance that is left, a column is not worth asking for.
_LEAST_GAIN = 0.002
# A column with few missing values is judged as if it had so many more, in random rows.
_PRIOR_MISSING = 10
# Rows to choose predictors, to fit an incomplete column, and to fit one that is complete here.
_CHOICE_ROWS, _FIT_ROWS, _SPARE_FIT_ROWS = 6000, 20_000, 2000
# Among more predictors, each column chooses from those that correlate with it most.
_MOST_COMPARED, _COLUMNS_AT_ONCE, _NEIGHBOURS = 1500, 100, 10


def learn_regressions(columns: Sequence[Column], weights: Floats) -> dict[str, Regression]:
    """By column name. ``weights`` sum to the sample size."""
    rows = _choice_rows(columns, len(weights))
    predictors = [predictor for column in columns for predictor in _predictors(column, weights)]
    named, found = {column.name: column for column in columns}, {}
    scaled = [Scaled.of(values_of(named[x], level, rows), weights[rows]) for x, level in predictors]
    n_rows = weights[rows].sum()
    for names, pool in _pools(predictors, scaled, weights[rows]):
        own = [scaled[at] for at in pool]
        correlation, shared = correlations(own, own, weights[rows])
        owners = np.array([predictors[at][0] for at in pool])
        for name in names:
            responses = np.flatnonzero(owners == name)
            picks = _choose(correlation, shared, responses, n_rows, len(predictors))
            if picks:
                model = Regression(
                    tuple(predictors[pool[at]] for at in picks),
                    np.array([own[at].centre for at in picks]),
                    np.array([own[at].spread for at in picks]),
                    _positive_definite(correlation[np.ix_(picks, picks)]),
                    np.empty((0, 0)),
                )
                found[name] = _fitted(model, named[name], named, weights)
    return found


def _choice_rows(columns: Sequence[Column], n_rows: int) -> Ints | slice:
    """Evenly spaced rows, and some more of each column that is rarely known."""
    if n_rows <= _CHOICE_ROWS:
        return slice(None)
    rows = spaced(np.ones(n_rows, dtype=bool), _CHOICE_ROWS)
    rare = [column for column in columns if column.take(rows).missing.mean() > 0.8]
    more = [spaced(~x.missing, _CHOICE_ROWS // max(5, len(rare))) for x in rare]
    return np.unique(np.concatenate([rows, *more]))


def _predictors(column: Column, weights: Floats) -> list[Predictor]:
    if isinstance(column, Numeric):
        return [(column.name, None)]
    order = np.argsort(-column.counts(weights), kind="stable")
    # With three or more levels, "the commonest or not" may be the one contrast that matters.
    return [(column.name, column.levels[at]) for at in order[len(order) <= 2 : _MOST_LEVELS]]


def _pools(
    predictors: Sequence[Predictor], scaled: Sequence[Scaled], weights: Floats
) -> Iterator[tuple[list[str], Ints]]:
    """Yield some columns, with their own predictors and those that they may choose."""
    names, owners = np.unique([name for name, _ in predictors], return_inverse=True)
    if 0 < len(predictors) <= _MOST_COMPARED:
        yield names.tolist(), np.arange(len(predictors))
        return
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        own = np.flatnonzero((owners >= start) & (owners < start + _COLUMNS_AT_ONCE))
        correlation, shared = correlations([scaled[at] for at in own.tolist()], scaled, weights)
        nearest = np.argpartition(-(correlation**2) * shared, _NEIGHBOURS)[:, :_NEIGHBOURS]
        yield names[start : start + _COLUMNS_AT_ONCE].tolist(), np.union1d(own, nearest)


def _choose(
    correlation: Floats, shared: Floats, responses: Ints, n_rows: float, n_candidates: int
) -> list[int]:
    n_shared = shared[responses[0]]
    most = min(_MOST_PREDICTORS, int(n_shared.max() + 1e-6) // _ROWS_PER_PREDICTOR)
    statistic = chdtri(len(responses), _FALSE_ENTRIES / n_candidates)
    # This is the likelihood ratio test, which few rows can pass if the relation is near exact.
    least = -len(responses) * np.expm1(-statistic / len(responses) / np.maximum(n_shared - 2, 1e-9))
    # A predictor that is absent where the column needs it counts as noisy, so others back it up.
    n_known = np.diag(shared)
    n_lost = n_rows - n_known[responses[0]]
    present = (n_known - n_shared + _PRIOR_MISSING * n_known / n_rows) / (n_lost + _PRIOR_MISSING)
    present[responses] = 1
    noise = 1 / np.maximum(present, 1e-6) - 1
    return forward_selection(correlation, responses, np.maximum(least, _LEAST_GAIN), most, noise)


def _positive_definite(correlation: Floats) -> Floats:
    """Correlations that come from different rows need not fit together."""
    values, vectors = np.linalg.eigh(correlation)
    floor = max(1e-4, -2 * values[0])
    return correlation if values[0] >= floor else vectors * np.maximum(values, floor) @ vectors.T


def _fitted(
    model: Regression, column: Column, named: dict[str, Column], weights: Floats
) -> Regression:
    known = ~column.missing
    rows = spaced(known, _SPARE_FIT_ROWS if known.all() else _FIT_ROWS)
    values = model.standardized(named, rows)
    if isinstance(column, Factor):
        coef = level_coefficients(values[1:], column.codes[rows], weights[rows], len(column.levels))
        return replace(model, coef=coef)
    weighted, target = values * weights[rows], column.values[rows].astype(float)
    slopes = np.linalg.lstsq(weighted @ values.T, weighted @ (target - target[0]), rcond=1e-10)[0]
    slopes[0] += target[0]
    return replace(model, coef=slopes[None])
