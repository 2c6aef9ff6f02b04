"""Read the ``cv`` of a comparison: folds in which no row is tested twice."""

from numbers import Integral
from typing import Any

import numpy as np

from skrisk._cohort import Cohort
from skrisk._inference.performance import WeightedOutcome
from skrisk._pipelines import holdout, partition, seeded, splits_by_group
from skrisk._typing import Ints
from skrisk.exceptions import InputError
from skrisk.validation._input import require_count, require_each_class

Split = tuple[Ints, Ints]


def read_splits(
    cv: Any, cohort: Cohort, n_given: int, horizon: float | None, rng: np.random.Generator
) -> list[Split]:
    """Positions in the cohort. A list of splits counts the ``n_given`` rows of the input."""
    require_each_class(cohort, 4, "compare_models")
    try:
        splits = _splits(cv, cohort, n_given, rng)
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a test share between 0 and 1, a splitter, or a list "
            f"of (train, test) row positions. {error}"
        ) from None
    if not splits:
        raise InputError("cv gives no splits. Pass a number of folds, or a fresh list of splits.")
    for train, test in splits:
        _check(cohort, train, test, horizon)
    if np.bincount(np.concatenate([test for _, test in splits])).max() > 1:
        raise InputError(
            "cv tests some rows more than once. Use one round of folds, or a single split."
        )
    return splits


def _splits(cv: Any, cohort: Cohort, n_given: int, rng: np.random.Generator) -> list[Split]:
    if isinstance(cv, Integral):
        require_count(cv, "cv", 2)
        require_each_class(cohort, 2 * int(cv), f"cv={cv}")
        parts = partition(cohort, int(cv), rng)
        return [(np.flatnonzero(parts != at), np.flatnonzero(parts == at)) for at in range(int(cv))]
    if isinstance(cv, float) and 0 < cv < 1:
        is_test = holdout(cohort, cv, rng)
        return [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    if hasattr(cv, "test_fold"):
        cv = cv.split()
    elif hasattr(cv, "get_n_splits"):
        if splits_by_group(cv) and not cohort.sampling.is_clustered:
            raise InputError(f"cv={type(cv).__name__} splits by cluster. Pass groups= as well.")
        outcome, groups = cohort.outcome, cohort.sampling.units if splits_by_group(cv) else None
        labels = outcome.as_estimators_read().is_high
        return list(seeded(cv, rng).split(cohort.table.source, labels, groups))
    given = np.arange(n_given)

    def among(rows: Ints) -> Ints:
        is_same = np.array_equal(cohort.rows, given)
        return given[rows] if is_same else np.flatnonzero(np.isin(cohort.rows, given[rows]))

    return [(among(train), among(test)) for train, test in cv]


def _check(cohort: Cohort, train: Ints, test: Ints, horizon: float | None) -> None:
    fewest = cohort.outcome.take(test).effective_size()
    if horizon is not None:
        actual = WeightedOutcome.of(cohort, horizon).take(test)
        is_case = actual.is_case[(actual.counts > 0) & actual.reaches_horizon]
        fewest = np.bincount(is_case, minlength=2).min()
    if fewest < 2:
        raise InputError(
            "A test set of cv has fewer than two cases or two controls. Use fewer, stratified "
            f"folds{'' if horizon is None else ', or a horizon that more rows reach'}."
        )
    if np.isin(cohort.sampling.units[test], cohort.sampling.units[train]).any():
        raise InputError(
            f"cv puts the same {'group' if cohort.sampling.is_clustered else 'row'} in a "
            "training set and in its test set. Pass a number of folds, or a splitter that parts "
            "them."
        )
