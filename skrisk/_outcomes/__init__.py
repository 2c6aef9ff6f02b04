"""The kinds of outcome."""

from skrisk._outcomes.binary import (
    Binary,
    binary_labels,
    class_labels,
    event_indicator,
    event_position,
    is_follow_up,
    predicted_class,
)
from skrisk._outcomes.time_to_event import TIME_TOLERANCE, TimeToEvent, follow_up
