"""Ask about every column of a table, and hold its declarations to what it contains."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from skrisk._checks.candidates import Candidates
from skrisk._checks.codes import code_questions
from skrisk._checks.identifiers import identifiers
from skrisk._checks.skip_patterns import Skipped, find_patterns, skip_patterns
from skrisk._data import Column, Table, require_usable_scale, stored_cells
from skrisk._data.cells import sides_of_limits
from skrisk._text.questions import OpenQuestionsError, Question
from skrisk.exceptions import InputError


def read_or_ask(
    table: Table, position: int, *, is_modelled: bool = True
) -> tuple[Column | None, list[Question]]:
    """A column as a variable, unless it cannot be read as one, and the questions on its cells."""
    try:
        column = table.column(position, strict=False)
        if is_modelled:
            require_usable_scale(column)
    except OpenQuestionsError as error:
        return None, list(error.questions)
    return column, code_questions(table, [position], column)


def open_questions(table: Table) -> list[Question]:
    """All that can be asked before any column has a role."""
    read = [read_or_ask(table, position) for position in range(table.n_columns)]
    columns = [column for column, _ in read if column is not None]
    declared = {table.names[position] for position in table.declared}
    candidates = Candidates(columns, np.ones(table.n_rows), named=declared, declared=declared)
    return [
        *(question for _, own in read for question in own),
        *identifiers(candidates),
        *skip_patterns(candidates),
    ]


def confirm_blanks(table: Table, declared: Iterable[int], used: Sequence[Column]) -> list[Skipped]:
    """The declared patterns, by one of the ``used`` columns if possible. Each has to be there."""
    columns = list(_readable(table, declared))
    found = {pattern.column: pattern for pattern in find_patterns(columns, used)}
    elsewhere = [column for column in columns if column.name not in found]
    found |= {
        pattern.column: pattern
        for pattern in find_patterns(elsewhere, _readable(table, range(table.n_columns)))
    }
    if absent := [column.name for column in columns if column.name not in found]:
        raise InputError(
            f"blanks names {absent[0]!r}, but no other column has a level at which it is always "
            "blank. Remove it from blanks: its missing values need no declaration."
        )
    return list(found.values())


def confirm_limits(table: Table, used: Sequence[Column]) -> list[str]:
    """A note that counts the values beyond the limits. Refuses a column that has none."""
    notes, names = [], {column.name for column in used}
    for name in sorted(table.detection_limits):
        position = table.names.index(name)
        sides = sides_of_limits(stored_cells(table, position))
        below, above = (sides < 0).sum(), (sides > 0).sum()
        if not (below or above):
            raise InputError(
                f"detection_limits names {name!r}, which holds no value such as '<3.66' or "
                "'>1210'. Remove it from detection_limits."
            )
        parts = [f"{below:,} below a detection limit, which count as half the limit"] * bool(below)
        parts += [f"{above:,} above a detection limit, which count as the limit"] * bool(above)
        notes += [f"Of the values of {name!r}, there are {', and '.join(parts)}."] * (name in names)
    return notes


def _readable(table: Table, positions: Iterable[int]) -> Iterator[Column]:
    for position in positions:
        with suppress(InputError):
            yield table.column(position, strict=False)
