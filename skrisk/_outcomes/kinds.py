"""Which kind of outcome the user has declared. Nothing else decides it."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator, is_regressor

from skrisk._outcomes.amounts import Continuous, Count, has_person_time
from skrisk._outcomes.base import EffectMeasure, Outcome
from skrisk._outcomes.binary import Binary, is_follow_up
from skrisk._outcomes.time_to_event import TimeToEvent
from skrisk._text import require_choice
from skrisk.exceptions import InputError

_KINDS: tuple[type[Outcome], ...] = Binary, TimeToEvent, Continuous, Count
#: Every effect measure, by name.
MEASURES: dict[str, EffectMeasure] = {x.name: x for kind in _KINDS for x in kind.measures}
#: For each option that only some kinds take, what to say if another kind gets it.
_MISPLACED = {
    "entry": "entry and censored describe follow-up, so they need time= too.",
    "censored": "entry and censored describe follow-up, so they need time= too.",
    "strata": "strata and ties describe a Cox model, so they need time= too.",
    "ties": "strata and ties describe a Cox model, so they need time= too.",
    "matched": "matched is for a yes/no outcome and its odds ratios. With time=, pass the sets as "
    "strata=; for any other measure of a matched cohort, as cluster=.",
    "firth": "firth=True has no meaning for a continuous outcome. Leave it out.",
}


def kind_of(y: object, model: Any = None) -> type[Outcome]:
    """The kind of a metric's ``y``, or of the one that ``model`` takes."""
    if has_person_time(y):
        return Count
    if is_follow_up(y):
        return TimeToEvent
    if not (isinstance(model, BaseEstimator) and is_regressor(model)):
        return Binary
    return getattr(model, "_outcome_kind", Continuous)


def declared_kind(options: Mapping[str, object]) -> type[Outcome]:
    """The kind that ``measure``, ``time`` and ``person_time`` declare to a table or a study."""
    if (measure := options.get("measure")) is not None:
        require_choice("measure", measure, MEASURES)
    has_time, has_person_time = (options.get(x) is not None for x in ("time", "person_time"))
    if has_time and has_person_time:
        raise InputError("Give time (for hazard ratios) or person_time (for rates), not both.")
    if has_time or has_person_time:
        return TimeToEvent if has_time else Count
    kind = next((kind for kind in _KINDS for x in kind.measures if x.name == measure), Binary)
    if kind is TimeToEvent:
        raise InputError(
            f"measure={measure!r} does not fit {options.get('outcome')!r}, which has no follow-up. "
            "Name the column of time=."
        )
    return kind


def refuse_misplaced(kind: type[Outcome], options: Mapping[str, object]) -> None:
    """Refuse the options, those that are not None, that belong to other kinds or measures."""
    measure = MEASURES.get(str(options.get("measure")), kind.measures[0])
    # Only the odds ratio is the same within matched sets as without them.
    taken = set(kind.options) - (set() if measure.survives_undersampling else {"matched"})
    for option, message in _MISPLACED.items():
        if options.get(option) is not None and option not in taken:
            raise InputError(message)
