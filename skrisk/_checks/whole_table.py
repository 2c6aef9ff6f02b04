"""Ask about every column of a table, without stopping at the first that cannot be read."""

import numpy as np

from skrisk._checks.candidates import Candidates
from skrisk._checks.codes import code_questions
from skrisk._checks.identifiers import identifiers
from skrisk._checks.skip_patterns import skip_patterns
from skrisk._data import Column, Table, require_usable_scale
from skrisk._text.questions import OpenQuestionsError, Question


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
    candidates = Candidates(columns, np.ones(table.n_rows), named=declared)
    return [
        *(question for _, own in read for question in own),
        *identifiers(candidates),
        *skip_patterns(candidates),
    ]
