"""Give the library's remedies as flags, by their options' names and never by their wording."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace

from skrisk._checks import OpenQuestionsError, Question
from skrisk._command.flags import as_typed
from skrisk._command.options import Option, Section, flag, options_of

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
