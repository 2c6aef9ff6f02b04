"""Recognise matched sets among the factors: a coefficient for each would bias every other."""

import numpy as np

from skrisk._cohort.cohort import Cohort
from skrisk._data.columns import Column, Factor
from skrisk._outcomes.binary import Binary
from skrisk._terms.model_terms import ModelTerms
from skrisk._text import warn
from skrisk.exceptions import InputError

# In sets of m, a coefficient for each inflates the others by about m / (m - 1).
_LARGEST_SET, _LARGEST_TINY_SET = 20, 4
_FEWEST_SETS, _FEWEST_TINY_SETS = 10, 20


def refuse_sets_as_factors(cohort: Cohort) -> None:
    option = "matched" if isinstance(cohort.outcome, Binary) else "strata"
    for column in cohort.columns:
        if reason := _why_sets(column, cohort):
            raise InputError(
                f"{reason} Remove it from the features and pass {option}={column.name!r}."
            )


def warn_of_sets(cohort: Cohort, design: ModelTerms) -> None:
    """For unpenalised estimators, which fit what they are asked to."""
    if cohort.table.is_partitioned:
        return
    is_binary = isinstance(cohort.outcome, Binary)
    remedy = "epi.odds_ratio_table with matched" if is_binary else "strata"
    for position, term in design.factors.items():
        if len(term.levels) >= _FEWEST_SETS:
            column = cohort.table.column(position)
            if reason := _why_sets(column, cohort):
                warn(f"{reason} Use {remedy}={column.name!r}.", UserWarning)


def _why_sets(column: Column, cohort: Cohort) -> str | None:
    """Its many small levels have equal numbers of cases, or are tiny."""
    if not (isinstance(column, Factor) and len(column.levels) >= _FEWEST_SETS):
        return None
    people = cohort.weights.people
    sizes, n_cases = column.counts(people), column.counts(people * cohort.outcome.y)
    # The size of the level that the average person is in.
    size, by_n_cases = sizes @ sizes / sizes.sum(), np.unique_counts(n_cases[n_cases > 0])
    is_matched = size <= _LARGEST_SET and by_n_cases.counts.max(initial=0) >= 0.8 * len(sizes)
    is_tiny = size <= _LARGEST_TINY_SET and len(sizes) >= _FEWEST_TINY_SETS
    if not (is_tiny or (is_matched and isinstance(cohort.outcome, Binary))):
        return None
    return (
        f"Column {column.name!r} looks like matched sets: {len(sizes):,} levels of about "
        f"{size:.0f} rows. As a factor it exaggerates every ratio."
    )
