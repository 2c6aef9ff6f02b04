"""An exclusion criterion: one column, one comparison and one value. None is ever run as code."""

import operator
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from skrisk._checks import code_questions, refuse
from skrisk._data import Factor, Table, label_of, stored_cells
from skrisk._data.columns import quote_levels
from skrisk._data.dates import read_date
from skrisk._data.text import is_number
from skrisk._typing import Bools, Floats
from skrisk.exceptions import InputError

_COMPARISONS = {
    **{"<=": operator.le, ">=": operator.ge, "≤": operator.le, "≥": operator.ge},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "=": operator.eq},
}
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_CONDITION = re.compile(
    rf"(?P<column>{_QUOTED}|.+?) ?(?:(?P<sign>{'|'.join(_COMPARISONS)}) ?(?P<value>.+)"
    "| is (?P<state>(?:not )?missing))"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


@dataclass(frozen=True)
class Condition:
    """``sign`` is a comparison with ``value``, or "missing" or "not missing"."""

    position: int
    sign: str
    value: str

    @classmethod
    def read(cls, text: object, table: Table) -> Self:
        if not (match := isinstance(text, str) and _CONDITION.fullmatch(text.strip())):
            raise InputError(
                "A condition in exclude= is one column, one comparison and a value, such as "
                f"'age < 40' or 'sex == male', or is like 'bmi is missing'. {text!r} is neither."
            )
        position = table.position(_unquoted(match["column"].strip()), "exclude")
        value = label_of(_unquoted((match["value"] or "").strip()))
        return cls(position, match["sign"] or match["state"], value)

    @property
    def compares_dates(self) -> bool:
        return bool(_DATE.fullmatch(self.value))

    def test(self, table: Table, dates: Floats | None) -> tuple[Bools, Bools]:
        """The rows that meet it, and those of which a missing value leaves that unknown."""
        if self.sign not in _COMPARISONS:
            cells, codes = stored_cells(table, self.position), table.missing_codes
            blanks = {"", *codes.get(self.position, ())}
            is_missing = np.array([*(label_of(x) in blanks for x in cells.values), True])
            holds = is_missing[cells.codes] == (self.sign == "missing")
            return holds, np.zeros_like(holds)
        if dates is None:
            values, value = self._on_one_scale(table)
        else:
            values, value = dates, read_date(self.value, "A condition on dates")
        return _COMPARISONS[self.sign](values, value) & ~np.isnan(values), np.isnan(values)

    def _on_one_scale(self, table: Table) -> tuple[Floats, float]:
        """The column and the value as numbers, which for a factor are places among its levels."""
        column = table.column(self.position)
        refuse(code_questions(table, [self.position]))
        asks_order = _COMPARISONS[self.sign] not in (operator.eq, operator.ne)
        if isinstance(column, Factor) and asks_order and all(map(is_number, column.levels)):
            column = table.read(self.position, "numeric")
        if not isinstance(column, Factor):
            if not is_number(self.value):
                raise self._error(column.name, "a number")
            return column.values, float(self.value)
        levels = (column.order or ()) if asks_order else column.levels
        if not levels:
            raise self._error(column.name, "== or != and a level, as its levels have no order")
        [level] = Factor("", np.zeros(1, int), (self.value,)).spelt_as(levels).levels
        if level not in levels:
            raise self._error(column.name, f"one of {quote_levels(levels)}")
        codes = column.recoded(levels).codes
        return np.where(codes < 0, np.nan, codes), levels.index(level)

    def _error(self, name: str, wanted: str) -> InputError:
        return InputError(
            f"A condition in exclude= compares {name!r} with {self.value!r}, but needs {wanted}. "
            "Each condition has one comparison, so give any other as a criterion of its own."
        )
