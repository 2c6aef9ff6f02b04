"""Options as they are typed in a shell: read them from the command line, and write them back."""

import shlex
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping, Sequence
from functools import partial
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
from skrisk._version import __version__


def parse(arguments: Sequence[str]) -> Namespace:
    """The command that the arguments name, with its options."""
    command = DEFAULT_COMMAND
    if arguments and arguments[0] in COMMANDS:
        command, *arguments = arguments
    options, typed = options_of(command), vars(_parser(command).parse_args(arguments))
    for name in typed:
        if options[name].value.shape == "pairs":
            typed[name] = dict(typed[name])
    return settled(command, typed)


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
                # argparse would convert a suppressed default as if it had been typed.
                optional = {} if option.is_required else {"nargs": "?", "default": None}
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
    several = {} if value.shape == "one" else {"nargs": "+", "action": "extend"}
    return {"help": text, "metavar": value.shown, "type": partial(_read, value), **several}


def _read(value: Value, text: str) -> object:
    try:
        if value.shape != "pairs":
            return value.read(text)
        name, own = text.split("=", 1)
        return name, value.read(own)
    except ValueError:
        raise ArgumentTypeError(f"give {value.wanted or value.shown}, not {text!r}") from None
