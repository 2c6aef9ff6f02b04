"""Blanks that mean "does not apply", such as the cigarettes a day of those who do not smoke."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skrisk._data import Column, Factor, Numeric
from skrisk._text import format_number, listing
from skrisk._typing import Bools, Floats

# Gates are sought in so many rows, and then checked in all.
_PREVIEW_ROWS = 4000
_MOST_GATE_LEVELS = 20
_FEWEST_SKIPPED = 5
# Real questionnaires have a few answers from people who should have skipped the question.
_STRAY_SHARE = 0.01
# The chance that gaps at random fill a level. It is small, as many pairs of columns are tried.
_BY_CHANCE = 1e-7


@dataclass(frozen=True)
class Skipped:
    """``column`` was not asked where ``gate`` has one of ``levels``; None stands for a blank gate.

    Those rows all get ``fill``: the mean of a number, or the reference of a factor or flag. In a
    model with both columns, the gate's effect is then that at this value.
    """

    column: str
    gate: str
    levels: tuple[str | float | None, ...]
    fill: str | float

    def is_closed(self, gate: Column) -> Bools:
        """The rows in which the question is not asked."""
        rows = gate.missing & (None in self.levels)
        if isinstance(gate, Factor):
            is_skipped = [level in self.levels for level in gate.levels]
            return np.asarray(rows | np.array([*is_skipped, False])[gate.codes])
        return rows | np.isin(gate.values, [x for x in self.levels if isinstance(x, float)])

    def rows(self, columns: Iterable[Column]) -> Bools:
        """The blanks that do not apply, among columns that have not been filled."""
        named = {column.name: column for column in columns}
        return named[self.column].missing & self.is_closed(named[self.gate])

    def filled(self, column: Column, gate: Column) -> Column:
        rows = column.missing & self.is_closed(gate)
        if isinstance(column, Numeric):
            return Numeric(column.name, np.where(rows, self.fill, column.values))
        code = column.levels.index(str(self.fill))
        return replace(column, codes=np.where(rows, code, column.codes))

    @property
    def note(self) -> str:
        levels = [_shown(level) for level in self.levels if level is not None]
        return (
            f"{self.column!r} is blank wherever {self.gate!r} is {listing(levels)}, so it was "
            f"taken not to apply there. Those rows count as {_shown(self.fill)!r} in it, and the "
            f"effect of {self.gate!r} is that at this value."
        )

    def to_data(self) -> dict[str, Any]:
        return {"gate": self.gate, "levels": list(self.levels), "fill": self.fill}

    @classmethod
    def from_data(cls, column: str, data: Mapping[str, Any]) -> Self:
        levels = tuple(float(x) if isinstance(x, int) else x for x in data["levels"])
        return cls(column, data["gate"], levels, data["fill"])


def find_skipped(columns: Sequence[Column], weights: Floats | None = None) -> list[Skipped]:
    """Find the columns whose blanks mostly lie where another has certain levels, and fill them."""
    incomplete = [column for column in columns if _has_enough_blanks(column)]
    if not incomplete:
        return []
    preview = slice(None, None, len(incomplete[0].missing) // _PREVIEW_ROWS + 1)
    blanks = np.array([column.missing[preview] for column in incomplete], dtype=np.float32)
    found: dict[str, tuple[int, Skipped]] = {}
    for gate in columns:
        if not (levels := _gate_levels(gate, preview)):
            continue
        indicators = np.array([_has_level(gate, level, preview) for level in levels], np.float32)
        sizes = indicators.sum(axis=1)
        is_blank = (blanks @ indicators.T >= (1 - 3 * _STRAY_SHARE) * sizes) & (sizes > 0)
        for at in np.flatnonzero(is_blank @ sizes >= np.maximum(blanks.sum(axis=1) / 40, 1)):
            column = incomplete[at]
            closed, n_blank = _closed_levels(column.missing, gate, levels)
            if n_blank > found.get(column.name, (0,))[0]:
                skipped = Skipped(column.name, gate.name, closed, _fill_of(column, weights))
                found[column.name] = n_blank, skipped
    return [found[column.name][1] for column in incomplete if column.name in found]


def fill_skipped(columns: Sequence[Column], skipped: Iterable[Skipped]) -> list[Column]:
    """The same columns, with the blanks that do not apply filled."""
    named = {column.name: column for column in columns}
    filled = {x.column: x.filled(named[x.column], named[x.gate]) for x in skipped}
    return list((named | filled).values())


def _has_enough_blanks(column: Column) -> bool:
    missing = column.missing
    return bool(_FEWEST_SKIPPED <= np.count_nonzero(missing) <= len(missing) - _FEWEST_SKIPPED)


def _gate_levels(gate: Column, preview: slice) -> list[str | float]:
    """A factor's levels, the values of a code, or the zero of an amount such as births."""
    if isinstance(gate, Factor):
        return list(gate.levels) if len(gate.levels) <= _MOST_GATE_LEVELS else []
    values = gate.values[preview]
    if len(np.unique(values[: 10 * _MOST_GATE_LEVELS])) <= _MOST_GATE_LEVELS:
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) <= _MOST_GATE_LEVELS:
            return list(distinct.tolist())
    return [0.0] if (values == 0).any() else []


def _has_level(gate: Column, level: str | float | None, rows: slice = slice(None)) -> Bools:
    if level is None:
        return gate.missing[rows]
    if isinstance(gate, Factor):
        return np.asarray(gate.codes[rows] == gate.levels.index(str(level)))
    return np.asarray(gate.values[rows] == level)


def _closed_levels(
    blank: Bools, gate: Column, levels: Sequence[str | float]
) -> tuple[tuple[str | float | None, ...], int]:
    """The levels that skip the question, and the blanks that they explain: 0 if too few."""
    closed: dict[str | float | None, int] = {}
    asked = np.ones(len(blank), dtype=bool)
    for level in [*levels, None]:
        rows = _has_level(gate, level)
        n_blank = int(np.count_nonzero(blank & rows))
        if n_blank and n_blank >= (1 - _STRAY_SHARE) * np.count_nonzero(rows):
            closed[level] = n_blank
            asked &= ~rows
    n_closed, n_open = sum(closed.values()), np.count_nonzero(blank & asked)
    # Columns that are merely missing together are explained by a blank gate alone.
    n_known = n_closed - closed.get(None, 0)
    share_open = (n_open + 1) / (np.count_nonzero(asked) + 2)
    is_pattern = n_open <= n_closed and share_open <= 0.5 and share_open**n_known < _BY_CHANCE
    is_common = n_known >= max(_FEWEST_SKIPPED, n_closed / 20)
    return tuple(closed), n_closed if is_pattern and is_common else 0


def _fill_of(column: Column, weights: Floats | None) -> str | float:
    if isinstance(column, Factor):
        return column.used().levels[0]
    known = ~column.missing
    values = column.values[known].astype(float)
    if np.isin(values, (values.min(), values.max())).all():
        return float(values.min())
    return float(np.average(values, weights=None if weights is None else weights[known]))


def _shown(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return str(int(value)) if float(value).is_integer() else format_number(value)
