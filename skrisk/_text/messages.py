"""Helpers for error messages and warnings."""

import inspect
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

from skrisk.exceptions import InputError

_PACKAGE = str(Path(__file__).parents[1])


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(item) for item in items]
    shown = ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in quoted[:most])
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most:,} more"


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse any other value. One that may be a column is named only by its type."""
    if not (isinstance(value, str) and value in choices):
        shown = repr(value) if isinstance(value, str | float | int | None) else type(value).__name__
        either = " or ".join(map(repr, choices))
        wanted = either if len(choices) < 3 else f"one of {listing(choices, 9)}"
        raise InputError(f"{option} must be {wanted}, not {shown}.")


def sql_text(text: str, quote: str = "'") -> str:
    """A string in standard SQL or, between double quotes, a name."""
    return quote + text.replace(quote, 2 * quote) + quote


def without_values(error: Exception) -> str:
    """scikit-learn's message about an array, less the cells that it prints."""
    return re.sub(r"(?s):?\s+array=.*(?=Reshape your data)|\n\[.*", ". ", str(error)).strip()


def text_width(text: str) -> int:
    """The width of the longest line, in ordinary letters."""
    return max(
        sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)
        for line in text.split("\n")
    )


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first caller outside skrisk."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
