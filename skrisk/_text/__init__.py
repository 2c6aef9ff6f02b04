"""Words and numbers for people to read: messages, notes, formatted values and their files."""

from skrisk._text.files import replacing, require_writable, writable_file
from skrisk._text.messages import (
    listing,
    require_choice,
    sql_text,
    text_width,
    warn,
    without_values,
)
from skrisk._text.notes import Noted, Notes, issued
from skrisk._text.numbers import (
    format_interval,
    format_mean,
    format_number,
    format_p,
    format_small_p,
    format_value,
    p_phrase,
    with_unit,
)
