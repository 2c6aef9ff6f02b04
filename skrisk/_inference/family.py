"""Which likelihood a cohort's outcome has."""

from skrisk._cohort import Cohort
from skrisk._outcomes import TimeToEvent
from skrisk._solvers.families import ConditionalFamily, CoxFamily, Family, LogisticFamily


def family_of(
    cohort: Cohort, *, ties: str = "efron", cause: int = 1, are_counts: bool = False
) -> Family:
    """The likelihood of a cohort's outcome; for follow-up, that of one cause's hazard."""
    outcome, weights = cohort.outcome, cohort.weights.counts
    if not isinstance(outcome, TimeToEvent):
        if cohort.strata is not None:
            return ConditionalFamily(outcome.y, weights, strata=cohort.strata.codes)
        return LogisticFamily(outcome.y, weights)
    return CoxFamily(
        1.0 * (outcome.cause == cause),
        weights,
        time=outcome.time,
        entry=outcome.entry,
        strata=None if cohort.strata is None else cohort.strata.codes,
        ties=ties,
        are_counts=are_counts,
    )
