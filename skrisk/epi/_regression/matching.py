"""Matched sets: they are conditioned on, as a coefficient for each would bias every other."""

from dataclasses import replace

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Factor
from skrisk._outcomes import Binary
from skrisk._sampling import Survey
from skrisk._typing import Bools
from skrisk.epi._regression.completed import Completed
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
    sets, survey = cohort.strata, cohort.survey
    if sets is None or not isinstance(cohort.outcome, Binary):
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
    if survey is not None:
        cohort = replace(cohort, survey=_survey_of_sets(cohort, sets, survey))
    remarks = [f"Odds ratios are conditional on {is_mixed.sum():,} matched sets of {sets.name!r}."]
    if n_idle := int(sizes[~is_mixed].sum()):
        remarks.append(
            f"{n_idle:,} row(s) are in sets without a case or a control, and add nothing."
        )
    return replace(completed, base=cohort, remarks=[*completed.remarks, *remarks])


def _survey_of_sets(cohort: Cohort, sets: Factor, survey: Survey) -> Survey:
    _, firsts, codes = np.unique(sets.codes, return_index=True, return_inverse=True)
    strata = survey.strata[survey.units]
    shared = {"weights": cohort.weights.values, "survey_strata": strata}
    for role, values in (
        shared | ({"cluster": survey.units} if survey.is_clustered else {})
    ).items():
        if (values != values[firsts][codes]).any():
            raise InputError(
                f"{role} varies within matched sets of {sets.name!r}. A set is sampled as a "
                "whole, so give its members one value."
            )
    return survey if survey.is_clustered else Survey(codes, strata[firsts], True)
