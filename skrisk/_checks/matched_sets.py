"""Recognise matched sets among the factors: a coefficient for each would bias every other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skrisk._checks.candidates import Candidates
from skrisk._data import Factor
from skrisk._data.limits import MAX_SQUARE_TERMS
from skrisk._text.questions import Answer, Question, warn_of

# In sets of m, a coefficient for each inflates the others by about m / (m - 1).
_LARGEST_SET, _LARGEST_TINY_SET = 20, 4
_FEWEST_SETS, _FEWEST_TINY_SETS = 10, 20


def matched_sets(candidates: Candidates) -> Iterator[Question]:
    """Factors whose many small levels have equal numbers of cases, or are tiny."""
    frequencies, is_case = candidates.frequencies, candidates.is_case
    factors = [x for x in candidates.columns if isinstance(x, Factor)]
    # No answer would help a model that is refused for its size.
    if is_case is None or sum(len(x.levels) - 1 for x in factors) > MAX_SQUARE_TERMS:
        return
    option = next((x for x in ("matched", "strata") if x in candidates.options), "cluster")
    for column in (factor for factor in factors if len(factor.levels) >= _FEWEST_SETS):
        sizes, n_cases = column.counts(frequencies), column.counts(frequencies * is_case)
        if len(sizes := sizes[sizes > 0]) < _FEWEST_SETS:
            continue
        # The size of the level that the average participant is in.
        size, by_n_cases = sizes @ sizes / sizes.sum(), np.unique_counts(n_cases[n_cases > 0])
        is_matched = size <= _LARGEST_SET and by_n_cases.counts.max(initial=0) >= 0.8 * len(sizes)
        is_tiny = size <= _LARGEST_TINY_SET and len(sizes) >= _FEWEST_TINY_SETS
        if is_tiny or (is_matched and option == "matched"):
            yield Question(
                column.name,
                "sets",
                f"looks like matched sets: {len(sizes):,} levels of about {size:.0f} rows. As a "
                "factor it exaggerates every ratio",
                (Answer("it is", option, column.name),),
                "Remove it from the features.",
            )


def warn_of_sets(candidates: Candidates) -> None:
    """For unpenalised estimators, which fit what they are asked to."""
    advice = "epi.odds_ratio_table fits matched sets." if "matched" in candidates.options else ""
    questions = (replace(question, advice=advice) for question in matched_sets(candidates))
    warn_of(questions, "It is fitted as a factor.", UserWarning)
