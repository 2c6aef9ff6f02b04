"""A model as the plain values of a file, and what those say of each column that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._inference import Baseline
from skrisk._pipelines import FlatModel, without_intervals
from skrisk._terms import PowersTerm


def model_data(flat: FlatModel) -> dict[str, Any]:
    predictor, classes = flat.predictor, flat.classes
    return {
        "family": flat.family,
        "columns": flat.columns,
        "imputation": flat.imputer.to_data() if flat.imputer else [],
        "terms": predictor.design.to_data(),
        "coefficient_names": predictor.design.coef_names,
        "coefficients": _listed(predictor.coef),
        "intercept": float(predictor.intercept),
        "classes": None if classes is None else [np.asarray(x).item() for x in classes],
        "threshold": flat.threshold and dict(zip(("event", "risk"), flat.threshold, strict=True)),
        "correction": flat.correction,
        "baseline": predictor.baseline and _baseline_data(predictor.baseline),
        "recalibration": flat.recalibration and asdict(flat.recalibration),
        "means": _listed(predictor.means),
        "scales": _listed(predictor.scales),
        "df": float(predictor.df) if np.isfinite(predictor.df) else None,
        "covariance": _listed(predictor.covariance),
    } | _ranges_data(predictor.ranges)


def _ranges_data(ranges: NDArray[Any] | None) -> dict[str, Any]:
    if ranges is None or np.isnan(ranges).all():
        return {}
    return {"ranges": [None if np.isnan(ends[0]) else ends for ends in ranges.tolist()]}


def _baseline_data(baseline: Baseline) -> dict[str, Any]:
    strata = [
        {
            "stratum": label,
            "last": hazards.last,
            "times": _listed(hazards.times),
            "increments": _listed(hazards.increments),
            "variances": _listed(hazards.variances),
            "stretches": _listed(hazards.stretches),
            "means": _listed(hazards.means),
        }
        | ({"tabulated": True} if hazards.is_tabulated else {})
        for label, hazards in baseline.strata.items()
    ]
    return {"centres": _listed(baseline.centres), "strata": strata}


def _listed(values: NDArray[Any] | None) -> Any:
    """JSON has no NaN; null stands for it."""
    if values is None:
        return None
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()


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
