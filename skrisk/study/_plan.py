"""What repeats a study: its plan for ``skrisk run``, whose keys are the class's keywords."""

import re
from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

import tomli_w

from skrisk.epi import BuiltCohort


def changed_settings(study: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """In the order of the signature, the options that are not at their default and can matter."""
    return {
        name: settings[name]
        for name, parameter in signature(study).parameters.items()
        if name not in ("n_jobs", "verbose") and _plain(settings[name]) != _plain(parameter.default)
    }


def plan_of(command: str, settings: Mapping[str, Any], built: BuiltCohort | None) -> dict[str, Any]:
    """The file's name is a placeholder, which the command replaces."""
    plan = {"study": command, "file": "cohort.csv", **settings}
    if built:
        plan["cohort"] = cohort = dict(built.plan)
        if codes := cohort.pop("missing_codes", None):
            plan["missing_codes"] = {**codes, **plan.get("missing_codes", {})}
    return dict(_plain(plan))


def as_toml(plan: Mapping[str, Any]) -> str:
    """With each list on one line."""
    text = re.sub(r"(?<=\[)\n +|,\n *(?=\])", "", tomli_w.dumps(plan))
    return re.sub(r",\n +", ", ", text).strip()


def _plain(value: Any) -> Any:
    """What TOML can hold. It has no None, which a plan spells "none"."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "fit"):
        return " ".join(repr(value).split())
    if isinstance(value, Mapping):
        return {str(key): _plain(x) for key, x in value.items()}
    if isinstance(value, Iterable):
        return [_plain(x) for x in value]
    return "none" if value is None else str(value)
