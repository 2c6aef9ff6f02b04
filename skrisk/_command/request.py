"""What a reader of files is asked for, and what it gives back."""

from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from skrisk._checks import Answer, Question
from skrisk._command.options import given, options_of
from skrisk._data import label_of


@dataclass(frozen=True)
class Request:
    """A file, the flags for reading it, and what is known of its columns before it is opened.

    Attributes
    ----------
    needs : names
        Columns that the file must have. They show which row is the header.
    factors : dict
        Columns whose cells name levels, each with the levels that a model knows, or with none.
    continuous : names
        Columns that a model takes as continuous variables, whatever labels their values have.
    used : names, optional
        The only columns that are analysed. By default, all are that ``--ignore`` does not name.
    verbatim : bool
        Interpret no cell, as they are to be copied.
    """

    path: Path
    options: Namespace
    needs: Sequence[str] = ()
    factors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    continuous: Collection[str] = ()
    used: Collection[str] | None = None
    verbatim: bool = False

    @classmethod
    def of(cls, options: Namespace, needed: str | None) -> Self:
        declared = options_of(options.command)
        factors = [value for name, value in given(options).items() if declared[name].names_factors]
        needs = [] if needed is None else [needed]
        return cls(Path(options.file), options, needs, dict.fromkeys(_words(factors), ()))

    @property
    def words(self) -> set[str]:
        """Every text in the options, and so every column that they name."""
        return _words(list(given(self.options).values()))

    def uses(self, name: str) -> bool:
        is_ignored = name in (self.options.ignore or ())
        return not is_ignored and (self.used is None or name in self.used)

    @property
    def missing_marks(self) -> list[str]:
        """The text that stands for a missing value in any column."""
        return ["", *(self.options.na or ["NA"])]

    def missing_codes(self, name: str) -> Sequence[float | str] | None:
        """None if nothing is declared, and empty if the column's values are declared real."""
        return (self.options.missing_codes or {}).get(name)

    def code_question(self, name: str, seen: str, codes: Iterable[object]) -> Question:
        """Ask whether ``codes`` stand for missing values, beside those that are declared."""
        every = list(map(label_of, [*(self.missing_codes(name) or ()), *codes]))
        answers = (
            Answer("those values are missing", "missing_codes", {name: every}),
            Answer("they are real", "missing_codes", {name: []}),
        )
        return Question(name, "codes", seen, answers)


def _words(value: object) -> set[str]:
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return set().union(*map(_words, items)) if isinstance(items, list) else {str(value)}


@dataclass
class FileTable:
    """A file's table, its own label for each column, and what the user must know of the reading.

    A format that ``is_all_text`` does not say which of its cells are numbers.
    """

    data: pd.DataFrame
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    is_all_text: bool = False
