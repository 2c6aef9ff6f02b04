"""Columns that are blank exactly where another has some levels.

Either the question does not apply there, like the cigarettes a day of those who do not smoke, or
the value exists and was never measured. Only the user knows which, and says so with ``blanks``.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skrisk._checks.candidates import Candidates
from skrisk._data.columns import NOT_APPLICABLE, UNMEASURED, Column, Factor, Numeric
from skrisk._text import format_number, listing
from skrisk._text.questions import Answer, Question, warn_of
from skrisk._typing import Bools, Floats

# The column that decides who is asked, the gate, is sought in so many rows and checked in all.
_PREVIEW_ROWS = 4000
_MOST_GATE_LEVELS = 20
# A declared pattern may follow more levels, such as many sites, if each has so many rows.
_MOST_DECLARED_LEVELS, _ROWS_PER_LEVEL = 200, 20
_FEWEST_SKIPPED = 5
# Real questionnaires have a few answers from people who should have skipped the question.
_STRAY_SHARE = 0.01
# The chance that values missing at random fill a level. It is smaller where the user has not
# pointed to the column, as many pairs of columns are then tried.
_BY_CHANCE, _BY_CHANCE_IF_DECLARED = 1e-7, 1e-3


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
    #: The levels of a gate that has many may be labels of people.
    may_quote: bool = field(default=True, compare=False)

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
            return replace(column, values=np.where(rows, self.fill, column.values))
        code = column.levels.index(str(self.fill))
        return replace(column, codes=np.where(rows, code, column.codes))

    @property
    def pattern(self) -> str:
        levels = [_shown(level) for level in self.levels if level is not None]
        which = listing(levels) if self.may_quote else f"at one of {len(levels):,} of its values"
        return f"is blank wherever {self.gate!r} is {which}"

    @property
    def note(self) -> str:
        return (
            f"{self.declared(NOT_APPLICABLE)} Those rows count as {_shown(self.fill)!r} in it, and "
            f"the effect of {self.gate!r} is that at this value."
        )

    def declared(self, meaning: str | None) -> str:
        words = "not to apply" if meaning == NOT_APPLICABLE else meaning
        return f"{self.column!r} {self.pattern}, and was declared {words} there."

    def to_data(self) -> dict[str, Any]:
        return {"gate": self.gate, "levels": list(self.levels), "fill": self.fill}

    @classmethod
    def from_data(cls, column: str, data: Mapping[str, Any]) -> Self:
        levels = tuple(float(x) if isinstance(x, int) else x for x in data["levels"])
        return cls(column, data["gate"], levels, data["fill"])


def skip_patterns(candidates: Candidates) -> Iterator[Question]:
    """Ask what the blanks mean, wherever they follow a pattern that has not been declared."""
    return _asked(candidates.columns, [*candidates.columns, *candidates.groups])


def _asked(columns: Sequence[Column], among: Sequence[Column]) -> Iterator[Question]:
    for found in find_patterns([column for column in columns if column.blanks is None], among):
        answers = (
            Answer("it does not apply there", "blanks", {found.column: NOT_APPLICABLE}),
            Answer("it has values there that nobody took", "blanks", {found.column: UNMEASURED}),
        )
        yield Question(found.column, "blanks", found.pattern, answers)


def warn_of_patterns(columns: Sequence[Column], among: Sequence[Column], outcome: str) -> None:
    """For estimators, which take those blanks for missing values and go on."""
    warn_of(_asked(columns, among), outcome, UserWarning)


def absent_gates(candidates: Candidates) -> Iterator[Question]:
    """A model of a question that some rows skip needs the column that says who was asked."""
    names = {column.name for column in (*candidates.columns, *candidates.groups)}
    for column in candidates.columns:
        gate = candidates.gates.get(column.name, column.name)
        if column.blanks == NOT_APPLICABLE and column.missing.any() and gate not in names:
            seen = f"applies to some rows only, which {gate!r} tells"
            advice = f"Add {gate!r} to the model, or keep only those rows."
            yield Question(column.name, "blanks", seen, advice=advice)


def find_skipped(columns: Sequence[Column], weights: Floats | None = None) -> list[Skipped]:
    """Where, in these rows, the columns that are declared "not applicable" do not apply."""
    return find_patterns([x for x in columns if x.blanks == NOT_APPLICABLE], columns, weights)


def find_patterns(
    columns: Sequence[Column], gates: Iterable[Column], weights: Floats | None = None
) -> list[Skipped]:
    """Those of ``columns`` whose blanks lie where one of ``gates`` has certain levels."""
    incomplete = [column for column in columns if _has_enough_blanks(column)]
    if not incomplete:
        return []
    preview = slice(None, None, len(incomplete[0].missing) // _PREVIEW_ROWS + 1)
    blanks = np.array([column.missing[preview] for column in incomplete], dtype=np.float32)
    found: dict[str, tuple[int, Skipped]] = {}
    most = _MOST_GATE_LEVELS
    if all(column.blanks for column in incomplete):
        most = np.clip(len(incomplete[0].missing) // _ROWS_PER_LEVEL, most, _MOST_DECLARED_LEVELS)
    for gate in gates:
        if not (levels := _gate_levels(gate, preview, int(most))):
            continue
        indicators = np.array([_has_level(gate, level, preview) for level in levels], np.float32)
        sizes = indicators.sum(axis=1)
        is_blank = (blanks @ indicators.T >= (1 - 3 * _STRAY_SHARE) * sizes) & (sizes > 0)
        for at in np.flatnonzero(is_blank @ sizes >= np.maximum(blanks.sum(axis=1) / 40, 1)):
            column = incomplete[at]
            closed, n_blank = _closed_levels(column, gate, levels)
            if n_blank > found.get(column.name, (0,))[0]:
                fill, is_few = _fill_of(column, weights), len(levels) <= _MOST_GATE_LEVELS
                found[column.name] = n_blank, Skipped(column.name, gate.name, closed, fill, is_few)
    return [found[column.name][1] for column in incomplete if column.name in found]


def fill_skipped(columns: Sequence[Column], skipped: Iterable[Skipped]) -> list[Column]:
    """The same columns, with the blanks that do not apply filled."""
    named = {column.name: column for column in columns}
    filled = {x.column: x.filled(named[x.column], named[x.gate]) for x in skipped}
    return list((named | filled).values())


def _has_enough_blanks(column: Column) -> bool:
    missing = column.missing
    return bool(_FEWEST_SKIPPED <= np.count_nonzero(missing) <= len(missing) - _FEWEST_SKIPPED)


def _gate_levels(gate: Column, preview: slice, most: int) -> list[str | float]:
    """A factor's levels, the values of a code, or the zero of an amount such as births."""
    if isinstance(gate, Factor):
        return list(gate.levels) if len(gate.levels) <= most else []
    values = gate.values[preview]
    if len(np.unique(values[: 10 * most])) <= most:
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) <= most:
            return list(distinct.tolist())
    return [0.0] if (values == 0).any() else []


def _has_level(gate: Column, level: str | float | None, rows: slice = slice(None)) -> Bools:
    if level is None:
        return gate.missing[rows]
    if isinstance(gate, Factor):
        return np.asarray(gate.codes[rows] == gate.levels.index(str(level)))
    return np.asarray(gate.values[rows] == level)


def _closed_levels(
    column: Column, gate: Column, levels: Sequence[str | float]
) -> tuple[tuple[str | float | None, ...], int]:
    """The levels that skip the question, and the blanks that they explain: 0 if too few."""
    closed: dict[str | float | None, int] = {}
    blank = column.missing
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
    is_pattern = share_open**n_known < _BY_CHANCE_IF_DECLARED
    if column.blanks is None:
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
