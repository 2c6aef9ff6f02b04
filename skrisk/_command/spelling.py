"""Turn text into numbers under the declared decimal and thousands marks, and under no others.

The input layer would read plain numbers from text too, but far more slowly. Whatever it might
read otherwise, such as a code with leading zeros, reaches it as text.
"""

import re
from collections.abc import Sequence
from enum import IntFlag, auto

import pandas as pd
from duckdb import DuckDBPyRelation

from skrisk._command.request import Request
from skrisk._text import listing, sql_text
from skrisk.exceptions import InputError

# A detection limit, such as <3,66, has the marks of the numbers around it.
_START, _END = r"\s*[<>≤≥= ]*[-+]?", r"([eE][-+]?\d+)?\s*"
_WITH_POINT, _THREE_DECIMALS = r"[\d,]*\.\d+(\.\d+,\d+|,\d+)?", r"[1-9]\d{0,2}\.\d{3}"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# Longer whole numbers lose digits as floats.
_MOST_DIGITS = 15


class _Seen(IntFlag):
    """The kinds of cell that a column holds."""

    WORD = auto()
    WHOLE = auto()
    #: Digits with a leading zero, or too many for a quantity.
    CODE = auto()
    FRACTION = auto()
    #: 1.250, which is a fraction or a number of thousands.
    AMBIGUOUS = auto()
    #: A number with a point that the declared marks do not allow.
    CONTRARY = auto()


def with_numbers(
    cells: DuckDBPyRelation, names: Sequence[str], request: Request, separator: str
) -> pd.DataFrame:
    """The text columns ``cells``, which are called ``names``, as numbers where all cells are."""
    columns, seen = dict(zip(names, cells.columns, strict=True)), {}
    if asked := [name for name in names if name not in request.factors]:
        # With the columns stacked, a wide table needs no longer a query than a narrow one.
        row = ", ".join(columns[name] for name in asked)
        stacked = cells.project(f"unnest(range({len(asked)})) AS place, unnest([{row}]) AS cell")
        stacked = stacked.project(f"*, {_plain_if_number('cell', request)} AS plain")
        kinds = stacked.aggregate(f"place, bit_or({_kind(request)})", "place")
        seen = {asked[at]: _Seen(bits) for at, bits in sorted(kinds.fetchall())}
    _refuse_other_marks({x: seen[x] for x in seen if request.uses(x)}, request, separator)
    values = (_value(columns[name], seen.get(name), request) for name in names)
    return cells.project(", ".join(f"{sql} AS c{at}" for at, sql in enumerate(values))).df()


def _matches(cell: str, number: str) -> str:
    return f"regexp_full_match({cell}, {sql_text(_START + number + _END)})"


def _is_missing(cell: str, request: Request) -> str:
    return f"trim({cell}) IN ({', '.join(map(sql_text, request.missing_marks))})"


def _thousands(request: Request) -> str:
    """Nobody can see which space a file has, so one stands for all."""
    mark: str = request.options.thousands or ""
    if len(mark) > 1 or mark.isalnum() or mark == (request.options.decimal or "."):
        raise InputError(
            f"--thousands takes one mark, other than the decimal mark, and {mark!r} is not one. "
            "For numbers such as 1.250,5 give --decimal , --thousands ."
        )
    return _SPACES if mark.isspace() else mark


def _plain(number: str, request: Request) -> str:
    """SQL for a number with a decimal point and no thousands marks."""
    for mark in _thousands(request):
        number = f"replace({number}, {sql_text(mark)}, '')"
    return f"replace({number}, ',', '.')" if request.options.decimal == "," else number


def _plain_if_number(cell: str, request: Request) -> str:
    if (plain := _plain(cell, request)) == cell:
        return cell
    whole = r"\d*"
    if marks := _thousands(request):
        # India groups by two digits, above the last three.
        mark = f"[{re.escape(marks) if len(marks) == 1 else marks}]"
        whole = rf"(\d*|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"
    is_number = _matches(cell, rf"{whole}([{request.options.decimal or '.'}]\d+)?")
    return f"if({is_number}, {plain}, {cell})"


def _kind(request: Request) -> str:
    """SQL for the kind of a ``cell``, given its ``plain`` spelling. Cheap tests come first."""
    is_contrary = f"{request.options.decimal == ','} AND contains(cell, '.') AND plain = cell"
    return f"""CASE
        WHEN cell IS NULL THEN 0
        WHEN {is_contrary} AND {_matches("cell", _WITH_POINT)} THEN {_Seen.CONTRARY:d}
        WHEN try_cast(plain AS DOUBLE) IS NULL OR contains(plain, '_')
            THEN if({_is_missing("cell", request)}, 0, {_Seen.WORD:d})
        WHEN cell LIKE '%.___' AND {_matches("cell", _THREE_DECIMALS)} THEN {_Seen.AMBIGUOUS:d}
        WHEN contains(plain, '.') THEN {_Seen.FRACTION:d}
        WHEN starts_with(plain, '0') AND plain <> '0' OR strlen(plain) > {_MOST_DIGITS}
            THEN {_Seen.CODE:d}
        ELSE {_Seen.WHOLE:d} END"""


def _value(cell: str, seen: _Seen | None, request: Request) -> str:
    """SQL for a column: numbers, unless a cell is a word or the column may hold codes."""
    if seen is None or seen & (_Seen.WORD | _Seen.CONTRARY) or seen & ~_Seen.WHOLE == _Seen.CODE:
        text = cell if seen is None else _plain_if_number(cell, request)
        return f"if({_is_missing(cell, request)}, NULL, {text})"
    return f"try_cast({_plain(cell, request)} AS DOUBLE)"


def _refuse_other_marks(seen: dict[str, _Seen], request: Request, separator: str) -> None:
    if contrary := [name for name, kinds in seen.items() if _Seen.CONTRARY in kinds]:
        remedy = (
            "They do not mark thousands, as --thousands says, so write all numbers one way"
            if request.options.thousands
            else "If they mark thousands, add --thousands . and otherwise write all numbers one way"
        )
        raise InputError(
            f"--decimal says that the decimal mark is a comma, but numbers in {listing(contrary)} "
            f"have points. {remedy}. Name a column of codes in --categorical-features."
        )
    if request.options.decimal or request.options.thousands or separator == ",":
        return
    # Semicolons are the separator wherever a point marks thousands.
    doubtful = [
        name
        for name, kinds in seen.items()
        if kinds & (_Seen.AMBIGUOUS | _Seen.FRACTION) == _Seen.AMBIGUOUS
        and (separator == ";" or _Seen.WHOLE in kinds)
    ]
    if doubtful:
        raise InputError(
            f"In {listing(doubtful)}, every point has three digits after it, so it may mark "
            "thousands. If it does, give --decimal , --thousands . and otherwise give --decimal ."
        )
