"""Put a factor's levels in order, with a fit reference first."""

import re
from collections.abc import Mapping, Sequence

from skrisk._data.states import absent_level, scale_order, unknown_levels
from skrisk._data.text import is_number

# A minus sign counts only where it cannot be the dash of a range.
_NUMBER = re.compile(
    r"(?:(?<![\w%.])(?<![\d%] )[-\u2212])?(?:\d{1,3}(?:,\d{3})+|\d+|(?<!\w)\.\d+)(?:[.,]\d+)?k?"
)
_BELOW = re.compile(r"[<≤]|\b(under|below|less|fewer|younger|lower|up to|at most|lt|le)\b")
_ABOVE = re.compile(r"[>≥+]|\b(over|above|more|older|greater|higher|plus|up|at least|gt|ge)\b")
_FILLER = re.compile(
    r"\b(than|or|and|to|thru|through|from|between|equal|inf|of|old|st|nd|rd|th)\b|[\W_]"
)
_DAYS = {"min": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.4, "year": 365.25}
_PERIOD = re.compile(rf"\b({'|'.join(_DAYS)})(?:ute)?s?\b")
_NOTHING = re.compile(r"(?i)(none|never|no|zero|nil)\b\D*|non\D*")
# As R's cut writes a band, where the comma is no part of a number: (100,200]  [1e+03,Inf)
_LIMIT = r"(-?(?:\d+(?:\.\d+)?(?:e[+-]\d+)?|inf))"
_INTERVAL = re.compile(rf"[(\[]{_LIMIT}, ?{_LIMIT}[)\]]")
# A band with a name: Low (<5)
_NAMED = re.compile(r"[^\W\d][^(]*\((.*\d.*)\)")
# A reference with fewer rows makes every ratio of its factor unstable.
_FEWEST_IN_REFERENCE = 5


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """Numbers and bands, such as "<40", "40-49" and "65+", from the lowest; else None."""
    if all(map(is_number, levels)):
        return sorted(levels, key=float)
    nothing = [level for level in levels if _NOTHING.fullmatch(level)]
    named = [level for level in levels if level not in nothing]
    bands = [_band(level) for level in named]
    if len(bands) < 2 or None in bands:
        return None
    keys, units, are_bands = zip(*(band for band in bands if band), strict=True)
    if len({unit for unit in units if unit}) > 1 or not any(are_bands):
        return None
    if len({key[-1] for key in keys} - {0}) > 1:
        keys = tuple((key[0] * key[-1], *key[1:]) for key in keys)
    return nothing + [level for _, level in sorted(zip(keys, named, strict=True))]


def _bands_first(levels: list[str]) -> list[str]:
    """Bands beside a few levels in words, such as "Other", which have no place among them."""
    words = [x for x in levels if not (_NUMBER.search(x) or _NOTHING.fullmatch(x))]
    rest = [level for level in levels if level not in words]
    order = natural_order(rest) if 0 < len(words) < len(rest) else None
    return order + words if order else levels


def _band(level: str) -> tuple[tuple[float, ...], str, bool] | None:
    """A key to sort by, the words that remain, and whether it is more than a numbered name."""
    text = level.casefold()[:100]
    if interval := _INTERVAL.fullmatch(text):
        return (float(interval[1]), 0, float(interval[2]), 0), "", True
    if (named := _NAMED.fullmatch(text)) and not is_number(named[1]):
        text = named[1]
    if not 1 <= len(found := _NUMBER.findall(text)) <= 2:
        return None
    numbers, words = list(map(_value, found)), _NUMBER.sub(" ", text)
    side = -1 if _BELOW.search(words) or "-inf" in words else int(bool(_ABOVE.search(words)))
    period = _PERIOD.search(words)
    unit = _FILLER.sub("", _PERIOD.sub(" ", _ABOVE.sub(" ", _BELOW.sub(" ", words))))
    key = numbers[0], side * (len(found) == 1), numbers[-1], _DAYS[period[1]] if period else 0
    return key, unit.removesuffix("s"), bool(side) or len(found) == 2 or text[0].isdigit()


def _value(text: str) -> float:
    digits = re.sub(r",(?=\d{3}(?!\d))", "", text).replace(",", ".").replace("\u2212", "-")
    return float(digits.removesuffix("k")) * (1000 if text.endswith("k") else 1)


def arrange(
    levels: Sequence[str], counts: Mapping[str, int] | None, *, is_ordinal: bool
) -> tuple[list[str], list[str] | None]:
    """The levels with the default reference first, and their real order if they have one.

    ``counts`` has the rows of each level. It is None where the user chose the levels' sequence.
    """
    unknown = set(unknown_levels(levels))
    known = [x for x in (levels if counts is None else sorted(levels)) if x not in unknown]
    order = known if is_ordinal else natural_order(known) or scale_order(known)
    if counts is None:
        return list(levels) if known[:1] == levels[:1] else [*known, *sorted(unknown)], order
    first = None if order else absent_level(known)
    listed = order or (sorted(known, key=lambda x: x != first) if first else _bands_first(known))
    # A flag keeps its meaning, and a table of counts has few rows at every level.
    if listed and listed not in (["0", "1"], ["False", "True"]):
        least = max(_FEWEST_IN_REFERENCE, 2 * counts[listed[0]])
        if counts[listed[0]] < _FEWEST_IN_REFERENCE:
            first = next((level for level in listed if counts[level] >= least), None)
            listed = sorted(listed, key=lambda level: level != first)
    return [*listed, *sorted(unknown)], order
