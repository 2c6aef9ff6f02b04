"""Matched sets: they are conditioned on, as a coefficient for each would bias every other."""

from dataclasses import replace

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Factor
from skrisk._imputation import Completed
from skrisk._sampling import Sampling, Survey
from skrisk._typing import Bools
from skrisk.exceptions import InputError

#: The exact likelihood keeps a few numbers for each of a set's rows times its cases.
MAX_SET_CELLS = 5_000_000


def mixed_sets(cohort: Cohort, sets: Factor) -> Bools:
    """The sets with both a case and a control; no others say anything."""
    n_cases = sets.counts(cohort.outcome.y)
    return np.asarray((n_cases > 0) & (n_cases < sets.counts()))


def with_matched_sets(completed: Completed) -> Completed:
    """Check the sets of a yes/no outcome. Under sampling weights they are the sampling units."""
    cohort = completed.base
    if (sets := cohort.outcome.matched_sets(cohort.strata)) is None:
        return completed
    sizes, n_cases = sets.counts(), sets.counts(cohort.outcome.y)
    is_mixed = mixed_sets(cohort, sets)
    if not is_mixed.any():
        raise InputError(
            f"No matched set of {sets.name!r} has both a case and a control. Give the members of "
            "a set one label."
        )
    if (sizes * n_cases)[is_mixed].max() > MAX_SET_CELLS:
        raise InputError(
            f"A matched set of {sets.name!r} has more than {MAX_SET_CELLS:,} rows times cases, "
            "which is the limit. Sets so large can be a factor among the features instead."
        )
    if cohort.sampling.is_complex:
        cohort = replace(cohort, sampling=_sampling_of_sets(cohort.sampling, sets))
    return replace(completed, base=cohort)


def matching_notes(cohort: Cohort) -> list[str]:
    if (sets := cohort.outcome.matched_sets(cohort.strata)) is None:
        return []
    is_mixed = mixed_sets(cohort, sets)
    notes = [f"Odds ratios are conditional on {is_mixed.sum():,} matched sets of {sets.name!r}."]
    if n_idle := int(sets.counts()[~is_mixed].sum()):
        notes.append(f"{n_idle:,} row(s) are in sets without a case or a control, and add nothing.")
    return notes


def _sampling_of_sets(sampling: Sampling, sets: Factor) -> Sampling:
    _, firsts, codes = np.unique(sets.codes, return_index=True, return_inverse=True)
    weights, strata = sampling.weights, sampling.strata
    shared = {"weights": weights.values, "survey_strata": strata, "cluster": sampling.clusters}
    for role, values in shared.items():
        if values is not None and (values != values[firsts][codes]).any():
            raise InputError(
                f"{role} varies within matched sets of {sets.name!r}. A set is sampled as a "
                "whole, so give its members one value."
            )
    if sampling.is_clustered:
        return sampling
    of_set = np.zeros_like(firsts) if strata is None else strata[firsts]
    kind = "corrected" if sampling.is_corrected else "plain"
    return Survey(weights, codes, of_set, True, variance_kind=kind)
