"""Open questions for the command's user: answers as flags, and a first plan that lists them.

Remedies become flags by their options' names, and never by their wording.
"""

import ast
import json
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd

from skrisk._checks import Answer, OpenQuestionsError, Question, open_questions, read_or_ask
from skrisk._command.flags import as_typed
from skrisk._command.options import Option, Section, flag, given, options_of
from skrisk._data import Column, Factor, Table
from skrisk._data.text import may_quote
from skrisk._text import format_value, listing, replacing
from skrisk.epi import are_few

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LITERAL = (
    rf"{_QUOTED}|\[(?:{_QUOTED}|[^]'\"])*]|\{{(?:{_QUOTED}|[^}}'\"])*}}"
    r"|-?\d+(?:\.\d+)?|None|True|False"
)
# Quoted names and cells are matched first, so that they stay as they are.
_KEYWORD = re.compile(rf"(?<!\w)(?:{_QUOTED})|(?<![-\w./])([a-z_]+)(?:(=)({_LITERAL})?|(?![\w/]))")
# The library leaves reading files to pandas, and so uses its keyword.
_PANDAS_KEYWORDS = {"na_values": "na"}
# Where a column is merely open to two readings, leaving it out is no remedy to suggest.
KINDS_TO_IGNORE = ("cells", "date", "id", "leak", "sets")
_DECLARATIONS = "categorical_features", "reference", "missing_codes", "blanks", "detection_limits"
_UNREAD = {"date": "dates", "id": "ID or free text"}
_TO_FILL_IN = {
    "outcome": '# outcome = "COLUMN"',
    "time": '# time = "COLUMN"  # With follow-up.',
    "exposure": '# exposure = "COLUMN"  # For what one exposure does, also set study = "exposure".',
}
_FROM_DATES = """
# Follow-up from dates. Headings such as this one must come after all other keys.
# [cohort]
# start = "COLUMN"
# end = "COLUMN"
# events.OUTCOME = "COLUMN"
# competing = "COLUMN"
# exclude."Under 40" = "age < 40"
"""


def explained(error: Exception, command: str) -> str:
    """An error's message, with the answers that this command can give to its questions."""
    if not (isinstance(error, OpenQuestionsError) and error.questions):
        return in_flags(str(error), command)
    return str(OpenQuestionsError.of(*(_in_shell(each, command) for each in error.questions)))


def _in_shell(question: Question, command: str) -> Question:
    options = options_of(command)
    sentences = [in_flags(question.advice, command)]
    if question.kind in KINDS_TO_IGNORE and "features" in options:
        sentences += [f"To leave it out, give {as_typed(options['ignore'], question.column)}."]
    sentences += [
        f"If {answer.when}, give {as_typed(options[answer.option], answer.value)}."
        for answer in question.answers
        if answer.option in options
    ]
    return replace(question, advice=" ".join(filter(None, sentences)), answers=())


def in_flags(text: str, command: str) -> str:
    """Write ``name=value``, ``name=`` and ``a_name`` as flags, if the command has that option."""
    options = options_of(command, *(section for section in Section if section != Section.INPUT))
    return _KEYWORD.sub(lambda match: _as_flag(match, options), text)


def _as_flag(match: re.Match[str], options: Mapping[str, Option]) -> str:
    name, sign, literal = match.groups()
    option = options.get(_PANDAS_KEYWORDS.get(name, name))
    if option is None or not (sign or "_" in name):
        return match[0]
    if literal is None:
        return flag(option.name)
    try:
        return as_typed(option, ast.literal_eval(literal))
    except (ValueError, SyntaxError):
        return f"{flag(option.name)} {literal}"


def description(
    data: pd.DataFrame, labels: Mapping[str, str], options: Namespace
) -> tuple[list[str], list[Question]]:
    """The lines of a table with a row for each column, and the questions that they leave open."""
    table = Table(data).declaring(**{name: getattr(options, name) for name in _DECLARATIONS})
    for role in _TO_FILL_IN:
        table.positions(getattr(options, role), role)
    rows, doubts = [("column", "read as", "missing", "values")], list[Question]()
    for at, name in enumerate(table.names):
        column, questions = read_or_ask(table, at)
        if column is None:
            kind, values = _UNREAD.get(questions[0].kind, "unreadable"), ""
        else:
            kind, values = _kind(column), _values(column)
            doubts += _may_be_codes(column)
        n_missing = data.iloc[:, at].isna().sum() if column is None else column.missing.sum()
        shown = f"{name} ({labels[name]})" if name in labels else name
        rows.append((shown, kind, f"{n_missing:,}", values))
    first, second, third, _ = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    lines = [f"{a:{first}}  {b:{second}}  {c:>{third}}  {d}".rstrip() for a, b, c, d in rows]
    return lines, [*open_questions(table), *doubts]


def _few_values(column: Column) -> list[str]:
    """Those of a continuous variable, if they are few and none describes just a few people."""
    if isinstance(column, Factor):
        return []
    distinct, counts = np.unique(column.values[~column.missing], return_counts=True)
    return [] if len(distinct) > 10 or are_few(counts).any() else [f"{x:g}" for x in distinct]


def _kind(column: Column) -> str:
    if isinstance(column, Factor):
        return "factor"
    return "binary" if len(_few_values(column)) == 2 else "continuous"


def _may_be_codes(column: Column) -> Iterator[Question]:
    """A study takes these as they are, so it is only here that the user is asked."""
    if len(values := _few_values(column)) > 2:
        seen = f"has only the values {', '.join(values)}, and is taken as a continuous variable"
        answer = Answer("they stand for levels", "categorical_features", [column.name])
        yield Question(column.name, "levels", seen, (answer,))


def _values(column: Column) -> str:
    """Levels or quartiles, and never an extreme, which is one participant's."""
    if are_few(np.count_nonzero(~column.missing)) or column.missing.all():
        return ""
    if isinstance(column, Factor):
        levels = column.used().levels
        if not may_quote(levels):
            return f"{len(levels):,} levels"
        others = f", {listing(levels[1:])}" if levels[1:] else ""
        return f"{levels[0]!r} (reference){others}" + "; ordered" * (len(column.order or ()) > 2)
    if few := _few_values(column):
        return ", ".join(few)
    quartiles = np.quantile(column.values[~column.missing], [0.5, 0.25, 0.75])
    return "median {} (quartiles {} to {})".format(*map(format_value, quartiles))


def write_first_plan(path: Path, options: Namespace, questions: Sequence[Question]) -> None:
    """Every comment that starts with a key is valid TOML once its # is deleted."""
    command = "exposure" if options.exposure else "factors"
    values = given(options, Section.OUTCOME, Section.STUDY, Section.READING)
    file = Path(os.path.relpath(Path(options.file).resolve(), path.parent)).as_posix()
    lines = ["# Complete this plan, then: skrisk run " + _toml(path.name), ""]
    lines += [f"study = {_toml(command)}", f"file = {_toml(file)}", 'output = ["report.html"]']
    lines += [_TO_FILL_IN[role] for role in _TO_FILL_IN if role not in values]
    lines += ['# adjust = ["COLUMN", "COLUMN"]  # The confounders.'] * (command == "exposure")
    # TOML takes a key once, so answers that add to a list are gathered under it.
    lists = {k: [f"  {_toml(x)}," for x in v] for k, v in values.items() if isinstance(v, list)}
    lines += [line for name in values if name not in lists for line in _keys(name, values[name])]
    for question in questions:
        said = wrap(f"Column {question.column!r} {question.seen}.", 98)
        lines += ["", *(f"# {line}" for line in said)]
        for answer in _answers(question, command):
            if isinstance(answer.value, list):
                doubts = (f"  # {_toml(x)},  # If {answer.when}." for x in answer.value)
                lists.setdefault(answer.option, []).extend(doubts)
                lines.append(f"# If {answer.when}, confirm it in {answer.option}, below.")
            else:
                keys = _keys(answer.option, answer.value)
                lines += [f"# {line}  # If {answer.when}." for line in keys]
    for name, items in lists.items():
        lines += ["", f"{name} = [", *items, "]"]
    has_dates = any(question.kind == "date" for question in questions)
    with replacing(path) as draft:
        draft.write_text("\n".join(lines) + "\n" + _FROM_DATES * has_dates, encoding="utf-8")


def _answers(question: Question, command: str) -> Iterator[Answer]:
    if question.kind in KINDS_TO_IGNORE:
        yield Answer("it is to be left out", "ignore", [question.column])
    yield from (answer for answer in question.answers if answer.option in options_of(command))


def _toml(value: Any) -> str:
    """JSON's texts, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _keys(name: str, value: object) -> list[str]:
    if not isinstance(value, Mapping):
        return [f"{name} = {_toml(value)}"]
    keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value)
    return [f"{name}.{key} = {_toml(x)}" for key, x in zip(keys, value.values(), strict=True)]
