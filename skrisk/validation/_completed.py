"""A cohort as one or several complete ones, each made when it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from skrisk._checks import warn_of_patterns
from skrisk._cohort import Cohort, Columns
from skrisk._data import Column, Factor, NotAVariableError, Table, shaped_like, stored_cells
from skrisk._imputation import Completed, impute_cohort
from skrisk._typing import TableLike
from skrisk.exceptions import InputError

# So many cases and controls show whether a column is the outcome.
_PREVIEW = 200


def completed_cohorts(
    X: TableLike, features: Columns | None, read: Callable[[Table], Cohort], seed: int
) -> Sequence[Cohort]:
    """``X`` is a sequence of completed tables, or one table whose missing values are imputed."""
    if isinstance(X, Sequence) and len(X) and len(getattr(head := X[0], "shape", ())) == 2:
        first = read(_chosen(head, features))
        _refuse_outcome(first)
        others = (_like(first, read, features, X[at]) for at in range(1, len(X)))
        if not _readable(first):
            return [first, *others]
        return Completed.of(chain([first], others)).then(partial(_as_given, first.table))
    cohort = read(_chosen(X, features))
    if not any(column.missing.any() for column in _readable(cohort)):
        return [cohort]
    if not cohort.table.checked:
        remedy = "Its blanks are imputed. Declare it in epi.impute, and pass those frames as X."
        warn_of_patterns(cohort.columns, cohort.columns, remedy)
    return impute_cohort(cohort, random_state=seed).then(partial(_as_given, cohort.table))


def _chosen(X: TableLike, features: Columns | None) -> Table:
    table = Table(X)
    return (
        table
        if features is None
        else Table(table.take_columns(table.positions(features, "features")))
    )


def _refuse_outcome(cohort: Cohort) -> None:
    """The frames of ``epi.impute`` hold the outcome too."""
    is_high = cohort.outcome.is_high
    rows = np.concatenate([np.flatnonzero(side)[:_PREVIEW] for side in (is_high, ~is_high)])
    table, is_high = Table(cohort.table.take_rows(rows)), is_high[rows]
    for position, name in enumerate(table.names):
        codes = stored_cells(table, position).codes
        if np.array_equal(codes == codes[0], is_high) and not is_high.all():
            raise InputError(f"Column {name!r} is the outcome. Name the variables in features=.")


def _like(
    first: Cohort, read: Callable[[Table], Cohort], features: Columns | None, X: TableLike
) -> Cohort:
    table = _chosen(X, features)
    if table.names != first.table.names:
        raise InputError("The completed tables in X differ in their columns. Give each the same.")
    factors = [at for at, column in enumerate(_readable(first)) if isinstance(column, Factor)]
    return read(table.declaring(factors, None))


def _readable(cohort: Cohort) -> list[Column]:
    """None of a table that is sparse or has IDs, dates or free text: the estimator reads that."""
    try:
        return [] if cohort.table.is_sparse else cohort.columns
    except NotAVariableError:
        return []


def _as_given(given: Table, completed: Cohort) -> Cohort:
    """The estimator gets the kind of table that the user gave."""
    return replace(completed, table=Table(shaped_like(given, completed.columns)))
