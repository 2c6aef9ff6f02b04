"""Folds and halves of a cohort, all of which keep clusters whole."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skrisk._cohort import Cohort
from skrisk._pipelines.fitting import splits_by_group
from skrisk._sampling import Weights
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError


def partition(cohort: Cohort, n_parts: int, rng: np.random.Generator) -> Ints:
    """Each row's part, at random, with the cases dealt evenly."""
    return cohort.sampling.folds(n_parts, _balance(cohort), rng)


def half(cohort: Cohort, rng: np.random.Generator) -> Floats:
    """A random half, as a resample: how many times it holds each row."""
    return cohort.sampling.half(_balance(cohort), rng)


def holdout(cohort: Cohort, share: float, rng: np.random.Generator) -> Bools:
    """Pick this share of the cases and of the controls."""
    return cohort.sampling.holdout(share, _balance(cohort), rng)


def _balance(cohort: Cohort) -> Floats:
    # Starting from the rarer class gives the same folds however the classes are labelled.
    y = cohort.outcome.y
    return -y if y.mean() <= 0.5 else y


def fold_weights(cv: Any, cohort: Cohort) -> Iterator[tuple[Weights, Floats]]:
    """Yield each fold's training and test weights."""
    is_count = cv is None or isinstance(cv, Integral)
    for train, test in (
        _dealt(5 if cv is None else int(cv), cohort) if is_count else _split(cv, cohort)
    ):
        if cohort.outcome.lacking(train):
            raise InputError(
                "A training fold of cv has only one class: y has too few cases or controls. Use "
                "stratified folds, criterion='bic' or a fixed alpha."
            )
        if test.any():
            yield replace(cohort.weights, values=train), test


def _dealt(n_folds: int, cohort: Cohort) -> Iterator[tuple[Floats, Floats]]:
    """Deal each class's people, or the clusters, to the folds in turn, in a fixed shuffled order.

    Unshuffled folds of a table sorted by a risk factor would each hold one slice of it, and whole
    rows of a table of counts would hold out a pattern's cases without its controls. Both select
    the empty model.
    """
    if n_folds < 2:
        raise InputError(f"cv must be at least 2 folds, not {n_folds}.")
    weights, people, is_high = cohort.weights.values, cohort.weights.people, cohort.outcome.is_high
    n_folds = max(2, min(n_folds, int(cohort.outcome.effective_size(people))))
    if cohort.sampling.is_clustered:
        parts = partition(cohort, n_folds, np.random.default_rng(0))
        yield from ((weights * (parts != at), weights * (parts == at)) for at in np.unique(parts))
        return
    order, last = np.random.RandomState(0).permutation(len(people)), np.empty(len(people))
    for side in ~is_high, is_high:
        rows = order[side[order]]
        last[rows] = np.cumsum(people[rows])
    for fold in range(n_folds):
        test = ((last + fold) // n_folds - (last - people + fold) // n_folds) * (weights / people)
        yield weights - test, test


def _split(cv: Any, cohort: Cohort) -> Iterator[list[Floats]]:
    """A splitter that knows nothing of groups is given the clusters in place of the rows."""
    if splits_by_group(cv) and not cohort.sampling.is_clustered:
        raise InputError(f"cv={type(cv).__name__} splits by cluster. Pass cluster= to fit as well.")
    table, units, n_rows = cohort.input_table, cohort.sampling.units, cohort.input_table.n_rows
    places, is_high, groups = cohort.rows, np.zeros(n_rows, dtype=bool), np.zeros(n_rows, dtype=int)
    is_high[places], groups[places] = cohort.outcome.is_high, units
    # Of partitions, splitters are shown only how many rows there are.
    X = np.empty((n_rows, 0)) if table.is_partitioned else table.source
    if cohort.sampling.is_clustered and hasattr(cv, "get_n_splits") and not _names_rows(cv):
        places, is_high = units, np.bincount(units, cohort.outcome.is_high) > 0
        X = is_high[:, None]
    positions, by_group = np.arange(len(is_high)), groups if splits_by_group(cv) else None
    try:
        for split in check_cv(cv, is_high, classifier=True).split(X, is_high, by_group):
            counts = [np.bincount(positions[part], minlength=len(positions)) for part in split]
            yield [count[places] * cohort.weights.values for count in counts]
    except (IndexError, ValueError) as error:
        raise InputError(f"cv gives no splits among the {n_rows:,} rows of X: {error}") from None


def _names_rows(cv: Any) -> bool:
    return splits_by_group(cv) or hasattr(cv, "test_fold")
