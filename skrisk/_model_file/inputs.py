"""What a model knows of each column that it reads, gathered from the parts of its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skrisk._model_file.writing import model_data
from skrisk._pipelines import FlatModel, without_intervals
from skrisk._terms import PowersTerm


@dataclass
class Input:
    """A factor with its ``levels``, or a continuous variable with its rough training ``range``.

    ``name`` is a short one for formulas. A value must be as ``needs`` says, such as "positive".
    """

    column: str
    name: str
    levels: tuple[str, ...] | None
    missing_codes: Sequence[str] = ()
    takes_missing: bool = False
    has_detection_limits: bool = False
    range: Sequence[float] | None = None
    needs: str | None = None


def model_inputs(flat: FlatModel) -> list[Input]:
    return inputs_of(model_data(without_intervals(flat)))


def inputs_of(model: Mapping[str, Any]) -> list[Input]:
    """Each column is read as the first part of the model to use it reads it."""
    main = [term for term in model["terms"] if "column" in term]
    ranges = dict(zip((term["column"] for term in main), model.get("ranges", ()), strict=False))
    matched = (model["correction"] or {}).get("matched") or {"columns": []}
    names = [term["column"] for term in main if term["kind"] == "omitted"]
    strata = [
        {"column": name, "levels": [levels[at] for levels in strata_of(model)]}
        for at, name in enumerate(names)
    ]
    found: dict[str, Input] = {}
    for part in [*model["imputation"], *strata, *main, *matched["columns"]]:
        name, levels = part["column"], part.get("levels")
        first = Input(name, f"x{len(found) + 1}", None if levels is None else ())
        if (own := found.setdefault(name, first)) is first:
            own.missing_codes = part.get("missing_codes", ())
            own.takes_missing = "missing_codes" in part
            own.has_detection_limits = part.get("detection_limits", False)
        if own.levels is not None:
            own.levels = tuple(dict.fromkeys([*own.levels, *(levels or ())]))
        own.range = own.range or part.get("range") or ranges.get(name)
        own.needs = own.needs or (PowersTerm.from_data(part).needs if "powers" in part else None)
    return [found[name] for name in model["columns"]]


def strata_of(model: Mapping[str, Any]) -> list[list[str]]:
    """Each stratum's level in each of its columns, if none but the last holds a comma."""
    n_columns = sum(term["kind"] == "omitted" for term in model["terms"])
    strata = (model["baseline"] or {}).get("strata", ())
    return [
        [*x["stratum"].split(", ", n_columns - 1), *[""] * n_columns][:n_columns] for x in strata
    ]
