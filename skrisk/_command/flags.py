"""Options as they are typed in a shell: read them from the command line, and write them back."""

import re
import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from skrisk._command.options import (
    COMMANDS,
    DEFAULT_COMMAND,
    Option,
    Section,
    Value,
    flag,
    options_of,
    settled,
)
from skrisk._command.plans import read_plan
from skrisk._version import __version__


def parse(arguments: Sequence[str]) -> Namespace:
    """The command that the arguments name, or that their plan does, with its options."""
    command, planned = DEFAULT_COMMAND, dict[str, Any]()
    if arguments and arguments[0] in COMMANDS:
        command, *arguments = arguments
    if command == "run":
        command, planned = read_plan(_parser(command).parse_args(arguments[:1]).plan)
        arguments = [planned["file"], *arguments[1:]] if "file" in planned else arguments[1:]
    parser, options = _parser(command), options_of(command)
    for name, typed in vars(parser.parse_args(arguments)).items():
        try:
            value = _read(options[name].value, typed)
        except ValueError as error:
            parser.error(f"argument {flag(name)}: {error}")
        is_more = isinstance(value, dict) and isinstance(planned.get(name), dict)
        planned[name] = planned[name] | value if is_more else value
    return settled(command, planned)


def _read(value: Value, typed: Any) -> object:
    if not isinstance(typed, list):
        return typed if not isinstance(typed, str) else value.of(typed)
    pairs = value.named or value
    matches = [re.fullmatch(f"(?s)({pairs.key})=(.*)", word) for word in typed]
    if not value.is_dict and not (value.named and any(matches)):
        return value.of(typed)
    # Where a name is optional, a value without one is its own.
    if not all(matches) and not (value.named and pairs.shape == "pairs"):
        raise ValueError(f"give {pairs.shown}, not {typed[matches.index(None)]!r}")
    split = dict(
        (x[1], x[2]) if x else (word, word) for x, word in zip(matches, typed, strict=True)
    )
    if pairs.shape == "lists":
        return pairs.of({name: list(filter(None, x.split(","))) for name, x in split.items()})
    return pairs.of(split)


def as_typed(option: Option, value: Any) -> str:
    """The flag that gives an option this value: ``--missing-codes age=998,999``."""
    if option.value.shape == "switch":
        return flag(option.name) if value else f"no {flag(option.name)}"
    if isinstance(value, Mapping):
        words = [f"{name}={','.join(_words(own))}" for name, own in value.items()]
    else:
        words = _words(value)
    return shlex.join([flag(option.name), *words])


def _words(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return ["none" if each is None else str(each) for each in values]


def _parser(name: str) -> ArgumentParser:
    command, is_default = COMMANDS[name], name == DEFAULT_COMMAND
    usages = [each.usage for each in COMMANDS.values()] if is_default else [command.usage]
    parser = ArgumentParser(
        "skrisk" if is_default else f"skrisk {name}",
        "\n       ".join(usages),
        command.description,
        f"Example: {command.example}",
        argument_default=SUPPRESS,
    )
    parser.add_argument("--version", action="version", version=f"skrisk {__version__}")
    for section in Section:
        group = parser.add_argument_group(section.value)
        for option in options_of(name, section).values():
            keywords = _keywords(option)
            if section is Section.INPUT:
                optional: dict[str, Any] = {} if option.is_required else {"nargs": "?"}
                group.add_argument(option.name, **keywords | optional)
            else:
                letters = [f"-{option.letter}"] if option.letter else []
                group.add_argument(*letters, flag(option.name), **keywords)
    return parser


def _keywords(option: Option) -> dict[str, Any]:
    value, text = option.value, option.help
    if option.default is not None:
        text += f" (default: {' '.join(_words(option.default))})"
    if value.shape == "switch":
        return {"help": text, "action": "store_true"}
    several = {} if value.shape == "one" and not value.named else {"nargs": "+", "action": "extend"}
    return {"help": text, "metavar": value.shown, **several}
