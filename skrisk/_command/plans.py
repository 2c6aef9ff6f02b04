"""Read a plan: a study's options as a TOML file. Nothing in it is ever run as code."""

import tomllib
from argparse import Namespace
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from skrisk._command.options import DEFAULT_COMMAND, STUDIES, Option, Section, given, options_of
from skrisk.exceptions import InputError

_MOST_BYTES = 1_000_000


def read_plan(name: str) -> tuple[str, dict[str, Any]]:
    """A plan's command and its options, with paths that no longer depend on the plan's folder."""
    path = Path(name)
    keys = _parsed(path)
    if (command := keys.pop("study", None)) not in STUDIES:
        raise InputError(
            f"'{path}' must say which study it is: study = "
            + " or ".join(f'"{name}"' for name in STUDIES)
            + "."
        )
    if not isinstance(cohort := keys.pop("cohort", {}), dict):
        raise InputError(f"In '{path}', cohort must be a table, under the heading [cohort].")
    of_cohort = options_of(command, Section.COHORT)
    others = {name: x for name, x in options_of(command).items() if name not in of_cohort}
    values = {name: x.default for name, x in others.items() if x.value.is_path and x.default}
    for table, options, where in (keys, others, ""), (cohort, of_cohort, " in [cohort]"):
        for key, value in table.items():
            if key not in options:
                raise InputError(f"'{path}' has {key!r}{where}. {_hint(key, options, command)}")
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


def _hint(key: str, known: Collection[str], command: str) -> str:
    """Where a key belongs, or else the nearest one."""
    of_cohort = options_of(command, Section.COHORT)
    if key in options_of(command):
        return (
            f"It belongs {'under [cohort]' if key in of_cohort else 'above the first [heading]'}."
        )
    if others := [name for name in STUDIES if key in options_of(name)]:
        return f"That is an option of the study {others[0]!r}, and not of {command!r}."
    every = [*known, "study", "cohort", *options_of(command)]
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
