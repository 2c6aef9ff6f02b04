"""Tell a factor's labels from numbers, dates and IDs that arrived as text."""

import re
from collections import Counter
from collections.abc import Sequence

from skrisk._data.states import MISSING_MARKS, unknown_levels

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]?[iI]nf(inity)?")
# Numbers as locales and spreadsheets write them: 3,5  1 200  12%  $40  (3.2)
_FORMATTED = re.compile(
    r"[-+\u2212('$€£ ]*[.,]?\d+([.,'\u2019 ]\d+)*([eE][+-]?\d+)?[)%$€£ -]*|=\"[-\d.]+\""
)
_BOUNDED = re.compile(r"[<>≤≥=~ ]+[-\u2212]?[\d.,]+")
#: A laboratory's value beyond a detection limit. The groups are its side and the limit.
AT_LIMIT = re.compile(r"([<≤>≥])=? ?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)")
# A number with a bound or a unit, or a pair such as 120/80. The group is the unit.
_ANNOTATED = re.compile(r"[<>≤≥=~ ]*[-+\u2212]?[\d.,]+(?:[/:]\d+)* ?([^\d.,].*)?")
_RANGE = re.compile(r"[\d.]+ ?(-|\u2013|to) ?<?[\d.]+.*")
# Stages and capped counts: 3a  1b2  4+  >=3  5 or more  3-5
_GRADE = re.compile(r"(?i)(\d|10)( ?[a-e]\d?|s| ?\+| or more|-\d\d?)|(>=?|≥) ?(\d|10)")
_SMALL_COUNT = re.compile(r"\d|10")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|\d\d?[- /]?{_MONTH}[- /]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ]\d\d?:.*)?"
)
# Cells that can name nobody: a short number with marks or a unit, or one word in lower case.
_ANONYMOUS = re.compile(
    r"\W{0,3}\d{1,4}([.,/: ]\d{1,3}){0,2}\W{0,2}( ?[a-zµ][a-zA-Z/]{0,5})?|[a-z]{1,12}"
)
_MANY_LEVELS = 20
# Two or three words with capitals, as in "Ada King", "KING, Ada" and "A. King".
_NAME_PART = r"[^\W\d_a-z](?:[^\W\d_]|['\u2019-])*\.?"
_FULL_NAME = re.compile(
    rf"{_NAME_PART},?( (van|von|de[rnl]?|d[aiu]|la|le|bin|al))*( {_NAME_PART})? {_NAME_PART}"
)
_COLUMN_OF_NAMES = re.compile(
    r"(patient|pat|pt|participant|subject|person)?(first|last|full|sur|fore|given|family)?names?"
    r"|initials"
)
# A centre or a region with a name of two words has more rows than a person has visits.
_MOST_VISITS = 30


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label))


def is_anonymous(label: str) -> bool:
    """Whether a cell may be quoted in a message."""
    is_short_number = _ANONYMOUS.fullmatch(label) and not _DATE.fullmatch(label)
    is_word_for_none = label in ("ND", "LOD", "<LOD", "BDL") or unknown_levels([label])
    return bool(is_short_number and sum(map(str.isdigit, label)) <= 7) or bool(is_word_for_none)


def may_quote(levels: Sequence[object]) -> bool:
    """Whether a column's values may be listed in a message: they are few, and are not names."""
    labels = list(map(str, levels[: _MANY_LEVELS + 1]))
    return len(labels) <= _MANY_LEVELS and not (len(labels) > 4 and _are_full_names(labels))


def are_names(column: str, levels: Sequence[str], n_rows: int) -> bool:
    """Whether these are the names of people, of whom each may have several rows."""
    if len(levels) < max(_MANY_LEVELS / 2, n_rows / _MOST_VISITS):
        return False
    is_named_so = _COLUMN_OF_NAMES.fullmatch(re.sub(r"[\W_]", "", column.casefold()))
    return bool(is_named_so) or (len(levels) >= _MANY_LEVELS and _are_full_names(_sample(levels)))


def _are_full_names(levels: Sequence[str]) -> bool:
    return _count(_FULL_NAME, levels) > 0.7 * len(levels)


def separator_hint(names: Sequence[str]) -> str:
    """A sentence for an error, if these column names look like a header that was never split."""
    for separator in ";\t|,":
        if len(names) <= 3 and any(name.count(separator) > (separator == ",") for name in names):
            return (
                f" A column's name holds {separator!r}: if that is the file's separator, load it "
                f"with sep={separator!r}."
            )
    return ""


def are_padded_codes(levels: Sequence[str]) -> bool:
    """Digits with leading zeros, such as 01, 02, 10, are codes: no quantity is written so."""
    is_padded = any(len(level) > 1 and level[0] == "0" for level in levels)
    return is_padded and _are_digits_of_one_width(levels)


def are_serial_numbers(levels: Sequence[str]) -> bool:
    return _are_digits_of_one_width(levels) and len(levels[0]) >= 8


def _are_digits_of_one_width(levels: Sequence[str]) -> bool:
    return all(map(str.isdigit, levels)) and len(set(map(len, levels))) == 1


def are_dates(levels: Sequence[str]) -> bool:
    sample = _sample(levels)
    return _count(_DATE, sample) > len(sample) / 2


def are_spoilt_numbers(levels: Sequence[str]) -> bool:
    """Whether these are measurements of which some do not parse."""
    sample = _sample(levels)
    numbers = [level for level in sample if is_number(level) or _FORMATTED.fullmatch(level)]
    if _count(_SMALL_COUNT, numbers) == len(numbers) and _count(_GRADE, sample):
        numbers = []
    # Without numbers beside them, a few bounds are bands: <18, >=18.
    n_numbers = len(numbers) + _count(_BOUNDED, sample) if numbers else 0
    # Measurements share their unit; numbered labels such as "01 Alabama" do not.
    matches = (_ANNOTATED.fullmatch(level) for level in sample if not _RANGE.fullmatch(level))
    units = Counter(match[1] for match in matches if match)
    n_annotated = sum(count for count in units.values() if count > 1)
    return n_numbers > len(sample) / 2 or n_annotated > max(len(sample) / 2, _MANY_LEVELS)


def are_ids(n_levels: int, n_rows: int, *, is_categorical: bool) -> bool:
    all_distinct = n_levels == n_rows and n_levels >= 8
    mostly_distinct = n_levels > max(_MANY_LEVELS, n_rows / 2)
    repeated_visits = n_levels > max(100, n_rows / 5) and not is_categorical
    return all_distinct or mostly_distinct or repeated_visits


def _sample(levels: Sequence[str]) -> list[str]:
    marks = {*MISSING_MARKS, "missing"}
    content = [level for level in levels if level.casefold() not in marks]
    return [level[:100] for level in content[:: max(1, len(content) // 1000)]]


def _count(pattern: re.Pattern[str], levels: Sequence[str]) -> int:
    return sum(bool(pattern.fullmatch(level)) for level in levels)
