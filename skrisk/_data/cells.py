"""Decide what stored cells are: numbers, a factor, or something that is no variable."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import cast

import numpy as np

from skrisk._data.columns import (
    SAS_ZERO,
    Column,
    Factor,
    NotAVariableError,
    Numeric,
    infinity_error,
    label_of,
    quote_levels,
    recode,
)
from skrisk._data.levels import arrange
from skrisk._data.limits import MAX_LEVELS
from skrisk._data.text import (
    AT_LIMIT,
    are_dates,
    are_ids,
    are_names,
    are_padded_codes,
    are_serial_numbers,
    are_spoilt_numbers,
    is_anonymous,
    is_number,
    may_quote,
    separator_hint,
)
from skrisk._solvers.kernels.group_sums import count_codes
from skrisk._text import listing
from skrisk._text.questions import Answer, OpenQuestionsError, Question
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError

#: The name of the categories of a pandas categorical that skrisk made. Where the reference is not
#: the lowest level, their name is the levels' real order instead.
FINAL_LEVELS = "levels"
_PREVIEW = 5 * MAX_LEVELS
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x9f]")
_LETTERED_MISSING = re.compile(r"\.[a-z]")
_WITH_COMMA = re.compile(r"-?[\d. ]*,[\d,.]+")
_NAMES_A_VALUE = re.compile(r"[<>≤≥+]|[^\W\d_]{3}|\w \w")


@dataclass(frozen=True)
class Cells:
    """A column as stored: its distinct ``values`` and, per row, a position in them or -1.

    A ``categorical`` column is a factor whatever it holds, and its dtype may declare an order.
    It ``is_final`` if skrisk made it, from a factor that it had read and checked.
    """

    codes: Ints
    values: list[object]
    categorical: bool = False
    keeps_order: bool = False
    is_ordinal: bool = False
    is_final: bool = False
    order: tuple[str, ...] | None = None


def date_error(name: str) -> InputError:
    advice = (
        "Convert it to a number, such as age, or drop it. For follow-up from dates, a cohort is "
        "built with start=, end= and events= (epi.build_cohort)."
    )
    return NotAVariableError.of(Question(name, "date", "holds dates or times", advice=advice))


def unreadable(name: str, seen: str, advice: str, *answers: Answer) -> InputError:
    return OpenQuestionsError.of(Question(name, "cells", seen, answers, advice))


def no_variable(name: str, seen: str, advice: str) -> InputError:
    return NotAVariableError.of(Question(name, "cells", seen, advice=advice))


def as_numeric(name: str, values: Floats) -> Numeric:
    if infinite := int(np.count_nonzero(np.isinf(values))):
        raise infinity_error(name, infinite)
    if values.dtype != np.float32 and (is_zero := values == SAS_ZERO).any():
        values = np.where(is_zero, 0, values)
    return Numeric(name, values)


def as_factor(column: Numeric) -> Factor:
    """Take each distinct number as a level."""
    values, codes = np.unique(column.values, return_inverse=True)
    cells = Cells(np.where(column.missing, -1, codes), list(values))
    return replace(cast(Factor, interpret(column.name, cells, kind="factor")), blanks=column.blanks)


def interpret(name: str, cells: Cells, *, kind: str, codes: Collection[str] = ()) -> Column:
    """Read stored cells as ``kind``: "numeric", "factor", or "auto" to decide from the cells.

    ``codes`` stand for missing values.
    """
    rows_per_value = count_codes(cells.codes, len(cells.values))
    used = rows_per_value > 0
    may_be_numbers = kind == "numeric" or (kind == "auto" and not cells.categorical)
    if may_be_numbers:
        _refuse_objects(name, cells.values)
    if used.sum() > _PREVIEW:
        _refuse_from_preview(name, cells, used, kind, codes)
    labels = [_label(x, codes) if use else "" for x, use in zip(cells.values, used, strict=True)]
    levels = [label for label in dict.fromkeys(labels) if label]
    rows_per_level = Counter[str]()
    for label, count in zip(labels, rows_per_value.tolist(), strict=True):
        rows_per_level[label] += count
    n_present = rows_per_level.total() - rows_per_level[""]
    is_id = (kind == "auto" and not cells.is_final) and (
        are_ids(len(levels), n_present, is_categorical=cells.categorical)
        or are_names(name, levels, n_present)
    )
    if may_be_numbers:
        if not _all_numbers(levels, kind):
            _refuse_disguised(name, levels, kind)
        elif kind == "numeric" or not _are_codes(cells, levels, is_id):
            return _numbers(name, cells.codes, labels)
    elif kind == "auto":
        if _are_numbers_left(cells, levels, codes):
            return _numbers(name, cells.codes, labels)
        _refuse_labelled_numbers(name, cells, levels)
    if is_id:
        raise _id_error(name, len(levels), n_present)
    if len(levels) > MAX_LEVELS:
        raise _too_many_levels_error(name, len(levels))
    _refuse_control_characters(name, levels)
    if may_be_numbers:
        _refuse_variants(name, levels)
    # Categories in the order of the alphabet may be pandas's doing, and not the user's.
    is_chosen = cells.is_ordinal or cells.is_final or cells.values != sorted(cells.values, key=str)
    counts = None if cells.keeps_order and is_chosen else rows_per_level
    levels, order = arrange(levels, counts, is_ordinal=cells.is_ordinal)
    every = recode(cells.codes, labels, levels)
    return Factor(
        name, every, tuple(levels), order=cells.order or (tuple(order) if order else None)
    )


def _label(value: object, codes: Collection[str]) -> str:
    """A cell's label, or "" if it is missing."""
    label = label_of(value)
    return "" if label in codes or _LETTERED_MISSING.fullmatch(label) else label


def _are_numbers_left(cells: Cells, levels: list[str], codes: Collection[str]) -> bool:
    """Whether only labels of missing values, such as "Refused", made a measurement categorical."""
    had_words = any(label_of(x) in codes and isinstance(x, str) for x in cells.values)
    return had_words and len(levels) > 10 and all(map(is_number, levels))


def _refuse_labelled_numbers(name: str, cells: Cells, levels: list[str]) -> None:
    """Stata and SPSS label a few values of a measurement, which pandas makes categorical."""
    words = [level for level in levels if not is_number(level)]
    has_numbers = any(isinstance(value, Real) for value in cells.values)
    is_measured = len(levels) - len(words) > max(10 if has_numbers else 20, 2 * len(words))
    if is_measured and words and (has_numbers or all(map(_NAMES_A_VALUE.search, words))):
        raise unreadable(
            name,
            f"holds numbers, of which some have a label: {quote_levels(words)}",
            "Load the file without its labels (convert_categoricals=False), or name a label that "
            "means a missing value in missing_codes=.",
            Answer("all are levels", "categorical_features", [name]),
            *_limits_answer(name, words),
        )


def _refuse_control_characters(name: str, levels: list[str]) -> None:
    if damaged := [level for level in levels if _CONTROL.search(level)]:
        where = listing(damaged, 3) if may_quote(levels) else f"{len(damaged):,} of its values"
        advice = "Remove it, or load the file with the right encoding=."
        raise unreadable(name, f"has a control character in {where}", advice)


def _refuse_from_preview(
    name: str, cells: Cells, used: Bools, kind: str, codes: Collection[str]
) -> None:
    """Spare the cleaning of millions of cells when the first are already too many for a factor."""
    labels = (_label(cells.values[at], codes) for at in np.flatnonzero(used)[:_PREVIEW])
    levels = [label for label in dict.fromkeys(labels) if label]
    if len(levels) <= MAX_LEVELS or (kind != "factor" and _all_numbers(levels, kind)):
        return
    count, n_rows = int(used.sum()), int(np.count_nonzero(cells.codes >= 0))
    if kind != "factor":
        _refuse_disguised(name, levels, kind)
        if are_ids(count, n_rows, is_categorical=cells.categorical):
            raise _id_error(name, count, n_rows)
    raise _too_many_levels_error(name, count)


def _are_codes(cells: Cells, levels: list[str], is_id: bool) -> bool:
    is_serial = is_id and isinstance(cells.values[0], str) and are_serial_numbers(levels)
    return is_serial or are_padded_codes(levels)


def _all_numbers(levels: list[str], kind: str) -> bool:
    booleans = ("False", "True") if kind == "numeric" else ()
    return all(is_number(level) or level in booleans for level in levels)


def _numbers(name: str, codes: Ints, labels: list[str]) -> Numeric:
    words = {"": "nan", "False": "0", "True": "1"}
    table = np.array([*(float(words.get(label, label)) for label in labels), np.nan])
    return as_numeric(name, table[codes])


def _refuse_objects(name: str, values: list[object]) -> None:
    for kind in set(map(type, values)):
        if issubclass(kind, datetime.date | datetime.time | datetime.timedelta | np.datetime64):
            raise date_error(name)
        if not issubclass(kind, str | bytes | Real | Decimal | np.bool_):
            advice = "Convert them to numbers or text, or drop the column."
            raise no_variable(name, f"holds {kind.__name__} objects", advice)


def _refuse_disguised(name: str, levels: list[str], kind: str) -> None:
    """Refuse text that is really dates, or numbers with a few cells that do not parse."""
    if are_dates(levels):
        raise date_error(name)
    if kind == "numeric" or are_spoilt_numbers(levels):
        raise _mixed_error(name, levels)


def _mixed_error(name: str, levels: list[str]) -> InputError:
    odd = [level for level in levels if not is_number(level)]
    shown = [level for level in odd if is_anonymous(level)]
    if odd and all(map(AT_LIMIT.fullmatch, odd)):
        seen = f"should hold numbers, but some cells are bounds: {listing(shown) or 'such as <5'}"
        bands = Answer("they are levels", "categorical_features", [name])
        return unreadable(name, seen, "", *_limits_answer(name, odd), bands)
    has_commas = odd and all(_WITH_COMMA.fullmatch(level) for level in odd[:100])
    cause = ". They have decimal commas, or commas between thousands" if has_commas else ""
    return unreadable(
        name,
        "should hold numbers, but some cells are not plain numbers: "
        f"{listing(shown) or 'text, which is not quoted here'}{cause}",
        "Correct them, name those that mean a missing value in missing_codes=, or load the file "
        f"with the right na_values=, decimal= or thousands=.{separator_hint([name])}",
        Answer("they are levels", "categorical_features", [name]),
    )


def _limits_answer(name: str, labels: list[str]) -> list[Answer]:
    answer = Answer("they are beyond a detection limit", "detection_limits", [name])
    return [answer] if any(map(AT_LIMIT.fullmatch, labels)) else []


def _id_error(name: str, count: int, n_rows: int) -> InputError:
    seen = f"looks like an ID or free text: it has {count:,} distinct values in {n_rows:,} rows"
    answers = (
        Answer("people have several rows", "cluster", name),
        Answer("it holds matched sets", "matched", name),
        Answer("it is a factor", "categorical_features", [name]),
    )
    advice = f"Drop it.{separator_hint([name])}"
    return NotAVariableError.of(Question(name, "id", seen, answers, advice))


def _too_many_levels_error(name: str, count: int) -> InputError:
    seen = f"has {count:,} levels; the limit is {MAX_LEVELS:,}"
    return no_variable(name, seen, "Pool its rare levels, or drop it.")


def _refuse_variants(name: str, levels: list[str]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).casefold().rstrip(".").replace(" ", "")
        if (first := seen.setdefault(plain, level)) != level:
            pair = f"levels {first!r} and {level!r}," if may_quote(levels) else "two levels"
            raise unreadable(
                name,
                f"has {pair} which differ only in letter case, spaces, character width or a final "
                "full stop",
                "Spell them one way.",
                Answer("they really differ, as genotypes do", "categorical_features", [name]),
            )


def _beyond_limit(cell: object) -> tuple[int, object]:
    """-1 for a cell below a limit, 1 for one above and else 0; and the value that it counts as."""
    if not (isinstance(cell, str) and (found := AT_LIMIT.fullmatch(label_of(cell)))):
        return 0, cell
    limit = float(found[2])
    return (-1, limit / 2) if found[1] in "<≤" else (1, limit)


def with_limits_as_values(cells: Cells, codes: Collection[str]) -> Cells:
    """A value below a limit counts as half of it, and one above a limit as the limit."""
    values = [cell if label_of(cell) in codes else _beyond_limit(cell)[1] for cell in cells.values]
    return replace(cells, values=values)


def sides_of_limits(cells: Cells) -> Ints:
    """By row, -1 below a limit, 1 above one and else 0."""
    return np.array([*(_beyond_limit(cell)[0] for cell in cells.values), 0])[cells.codes]
