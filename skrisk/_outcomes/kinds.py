"""Which kind of outcome the user has declared. Nothing else decides it."""

from collections.abc import Mapping

from skrisk._outcomes.base import Outcome
from skrisk._outcomes.binary import Binary, is_follow_up
from skrisk._outcomes.time_to_event import TimeToEvent
from skrisk.exceptions import InputError

#: For each option that only some kinds take, what to say if another kind gets it.
_MISPLACED = {
    "entry": "entry and censored describe follow-up, so they need time= too.",
    "censored": "entry and censored describe follow-up, so they need time= too.",
    "strata": "strata and ties describe a Cox model, so they need time= too.",
    "ties": "strata and ties describe a Cox model, so they need time= too.",
    "matched": "matched is for a yes/no outcome. With time=, pass the sets as strata=.",
}


def kind_of(y: object) -> type[Outcome]:
    """The kind of an estimator's or a metric's ``y``."""
    return TimeToEvent if is_follow_up(y) else Binary


def declared_kind(options: Mapping[str, object]) -> type[Outcome]:
    """The kind that the options of a table or a study declare."""
    return Binary if options.get("time") is None else TimeToEvent


def refuse_misplaced(kind: type[Outcome], options: Mapping[str, object]) -> None:
    """Refuse the options, those that are not None, that belong to other kinds."""
    for option, message in _MISPLACED.items():
        if options.get(option) is not None and option not in kind.options:
            raise InputError(message)
