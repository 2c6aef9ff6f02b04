"""Options as flags in a shell, or as keys of a TOML plan. Nothing in either is run as code."""

import re
import shlex
import tomllib
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from skrisk._command.options import (
    COMMANDS,
    DEFAULT_COMMAND,
    STUDIES,
    Option,
    Section,
    Value,
    flag,
    given,
    options_of,
    settled,
)
from skrisk._version import __version__
from skrisk.exceptions import InputError

_MOST_BYTES = 1_000_000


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


def read_plan(name: str) -> tuple[str, dict[str, Any]]:
    """A plan's command and its options, with paths that no longer depend on the plan's folder."""
    path = Path(name)
    keys = _parsed(path)
    if (command := keys.pop("study", None)) not in STUDIES:
        studies = " or ".join(f'"{name}"' for name in STUDIES)
        raise InputError(f"'{path}' must say which study it is: study = {studies}.")
    if not isinstance(cohort := keys.pop("cohort", {}), dict):
        raise InputError(f"In '{path}', cohort must be a table, under the heading [cohort].")
    of_cohort = options_of(command, Section.COHORT)
    others = {name: x for name, x in options_of(command).items() if name not in of_cohort}
    values = {name: x.default for name, x in others.items() if x.value.is_path and x.default}
    for table, options, where in (keys, others, ""), (cohort, of_cohort, " in [cohort]"):
        for key, value in table.items():
            if key not in options:
                raise InputError(f"'{path}' has {key!r}{where}. {_hint(key, command)}")
            try:
                values[key] = options[key].value.of(value)
            except ValueError as error:
                raise InputError(f"For {key}{where} in '{path}', {error}.") from None
    if "file" not in values and command != DEFAULT_COMMAND:
        raise InputError(f"'{path}' names no table. Add a line such as file = \"cohort.csv\".")
    return command, _with_paths(values, others, lambda own: path.parent.absolute() / own)


def _parsed(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no plan '{path}'. skrisk describe FILE --plan writes one.")
    if path.suffix.lower() != ".toml" or path.stat().st_size > _MOST_BYTES:
        raise InputError(f"'{path}' is no plan, which is a .toml file of at most 1 MB.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise InputError(f"'{path}' is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"'{path}' is not valid TOML: {error}. Text needs straight quotation marks, and a path "
            "forward slashes."
        ) from None


def _hint(key: str, command: str) -> str:
    """Where a key belongs, or else the nearest one."""
    if key in options_of(command, Section.COHORT):
        return "It belongs under [cohort]."
    if key in options_of(command):
        return "It belongs above the first [heading]."
    if others := [name for name in STUDIES if key in options_of(name)]:
        return f"That is an option of the study {others[0]!r}, and not of {command!r}."
    every = ["study", "cohort", *options_of(command)]
    if nearest := get_close_matches(key.lower().replace("-", "_"), every, 1):
        return f"That is no option. Did you mean {nearest[0]!r}?"
    return f"That is no option; skrisk {command} --help lists them."


def _with_paths(
    values: Mapping[str, Any], options: Mapping[str, Option], change: Any
) -> dict[str, Any]:
    def changed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [changed(name, item) for item in value]
        if "\0" in value:
            raise InputError(f"{name} holds a character that no file's name can have.")
        return str(change(Path(value)))

    paths = [name for name in values if name in options and options[name].value.is_path]
    return dict(values) | {name: changed(name, values[name]) for name in paths}


def complete_plan(plan: dict[str, Any], options: Namespace) -> None:
    """Add to a study's plan how its file was read and what was written, without any folder."""
    own = given(options, Section.INPUT, Section.FURTHER, Section.OUTPUT, Section.READING)
    own.pop("quiet", None)
    if options.missing_codes:
        own["missing_codes"] = options.missing_codes
    if "model_file" in own:
        del plan["model"]
    if options.file is None:
        del plan["file"]
    plan.update(_with_paths(own, options_of(options.command), lambda path: path.name))
