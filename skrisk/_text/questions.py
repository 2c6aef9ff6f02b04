"""Open questions about a table, as data: what was seen, and the declarations that answer it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skrisk._text.messages import warn
from skrisk.exceptions import InputError

_MOST_IN_A_WARNING = 10


@dataclass(frozen=True)
class Answer:
    """One reading of a column, and its declaration: if ``when``, pass ``option=value``."""

    when: str
    option: str
    value: object

    def __str__(self) -> str:
        return f"If {self.when}, pass {self.option}={self.value!r}."


@dataclass(frozen=True)
class Question:
    """A column that has two readings, or none.

    Attributes
    ----------
    kind : str
        "codes", "cells", "date", "id", "blanks", "leak", "time" or "sets".
    seen : str
        What was seen, as it goes on after the column's name. It quotes nothing that names anybody.
    advice : str
        The remedies that are no declaration, such as dropping the column.
    """

    column: str
    kind: str
    seen: str
    answers: tuple[Answer, ...] = ()
    advice: str = ""

    def __str__(self) -> str:
        sentences = [f"Column {self.column!r} {self.seen}.", self.advice, *map(str, self.answers)]
        return " ".join(filter(None, sentences))


class OpenQuestionsError(InputError):
    """The table cannot be analysed until its ``questions`` are answered."""

    questions: Sequence[Question] = ()

    @classmethod
    def of(cls, *questions: Question) -> "OpenQuestionsError":
        numbered = (f"{number}. {question}" for number, question in enumerate(questions, 1))
        heading = f"The table leaves {len(questions)} questions open."
        error = cls("\n".join([heading, *numbered]) if questions[1:] else str(questions[0]))
        error.questions = questions
        return error


def refuse(questions: Iterable[Question]) -> None:
    """For tables and studies: all questions in one message."""
    if listed := list(questions):
        raise OpenQuestionsError.of(*listed)


def warn_of(questions: Iterable[Question], outcome: str, category: type[Warning]) -> None:
    """For estimators, which go on. ``outcome`` says what they do without an answer."""
    if listed := list(questions):
        shown, rest = listed[:_MOST_IN_A_WARNING], listed[_MOST_IN_A_WARNING:]
        more = [f"So do {len(rest):,} more columns."] if rest else []
        warn(" ".join([*map(str, shown), *more, outcome]), category)
