"""Read columns of dates as days since 1970, the same from every format and spelling."""

import datetime
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from skrisk._data.columns import label_of
from skrisk._data.substitution import stored_cells
from skrisk._data.table import Table
from skrisk._text import listing, require_choice
from skrisk._typing import Floats
from skrisk.exceptions import InputError

DAYS_PER_YEAR = 365.25
DATE_ORDERS = ("day-first", "month-first")
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_DAY, _YEAR, _GAP = r"(?P<day>\d\d?)", r"(?P<year>\d{4})", "[-/., ]*"
_SPELLINGS = [
    re.compile(rf"{date}(?:[t :]\d\d?:.*)?")
    for date in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}[-/., ]+{_YEAR}",
        rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",
    )
]


def read_dates(table: Table, positions: Iterable[int], order: str | None) -> dict[int, Floats]:
    """By position, each row's day, or NaN. Times of day are dropped.

    Without an ``order``, the columns must together leave only one reading of 01/02/2020.
    """
    if order is not None:
        require_choice("date_order", order, DATE_ORDERS)
    cells = {at: stored_cells(table, at) for at in positions}
    days = {at: _days(x.values, table.missing_codes.get(at, ())) for at, x in cells.items()}
    reading = _reading({table.names[at]: x for at, x in days.items()}, order)
    return {at: np.append(days[at][:, reading], np.nan)[x.codes] for at, x in cells.items()}


def read_date(value: object, argument: str) -> float:
    day_first, month_first = _readings(value)
    if day_first != month_first or np.isinf(day_first):
        raise InputError(f"{argument} needs a date such as 2020-12-31, not {value!r}.")
    return day_first


def _days(values: Iterable[object], codes: Iterable[str]) -> Floats:
    missing = {"", *codes}
    readings = [
        (np.nan, np.nan) if pd.isna(value) or label_of(value) in missing else _readings(value)
        for value in values
    ]
    return np.reshape(readings, (-1, 2))


def _readings(value: object) -> tuple[float, float]:
    """A cell's day under each of ``DATE_ORDERS``, or infinity where it is no date."""
    text = label_of(value).lower()
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return np.inf, np.inf
    parts = match.groupdict()
    if "first" not in parts:
        return (_day(**parts),) * 2
    year, first, second = parts["year"], parts["first"], parts["second"]
    return _day(year, second, first), _day(year, first, second)


def _day(year: str, month: str, day: str) -> float:
    number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
    with suppress(ValueError):
        return datetime.date(int(year), number, int(day)).toordinal() - _EPOCH
    return np.inf


def _reading(days: Mapping[str, Floats], order: str | None) -> int:
    """The place in ``DATE_ORDERS`` of the order under which every cell is a date."""
    for name, both in days.items():
        if count := np.isinf(both).all(axis=1).sum():
            raise InputError(
                f"Column {name!r} should hold dates, but {count:,} of its distinct values are "
                "none. Write them as 2020-12-31, with four digits for the year; give numbers from "
                "a spreadsheet or a statistical package a date format; and name any that mean a "
                "missing value in missing_codes=."
            )
    against = [[name for name, x in days.items() if np.isinf(x[:, at]).any()] for at in (0, 1)]
    if order is not None:
        if contrary := against[at := DATE_ORDERS.index(order)]:
            raise InputError(
                f"Some dates in {listing(contrary)} cannot be {order}, as date_order says. Change "
                "it, or write all dates as 2020-12-31."
            )
        return at
    if all(against):
        raise InputError(
            f"Some dates in {listing(against[1])} can only be day-first, and some in "
            f"{listing(against[0])} only month-first. Write all dates as 2020-12-31."
        )
    doubtful = [name for name, x in days.items() if not np.array_equal(x[:, 0], x[:, 1], True)]
    if doubtful and not any(against):
        raise InputError(
            f"The dates in {listing(doubtful)} could be day-first or month-first. Say which with "
            "date_order='day-first' or date_order='month-first'."
        )
    return int(bool(against[0]))
