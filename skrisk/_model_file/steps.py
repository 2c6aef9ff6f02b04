"""Check the steps around the linear predictor: imputation before it, and a correction after."""

from typing import Any, TypeAlias

import numpy as np

from skrisk._model_file.fields import Field
from skrisk.preprocessing import FrameImputer

#: By column, a factor's levels, or None for a number.
_Levels: TypeAlias = dict[str, set[str] | None]

_FILL_KEYS = ("column", "levels", "typical", "limits", "skipped", "regression", "missing_codes")
FILL_KEYS_OF_FORMAT_2 = ("range", "missing_share")
# Each row's gaps cost the cube of this.
_MOST_PREDICTORS = 500


def read_imputer(field: Field, columns: list[str]) -> FrameImputer | None:
    fills = field.items()
    levels = {x["column"].text(): set(x["levels"].texts()) if x["levels"] else None for x in fills}
    field.require(len(levels) == len(fills), "one entry for each column")
    field.require(not fills or set(columns) <= set(levels), "given for each term's column")
    for fill in fills:
        fill.only(*_FILL_KEYS, *FILL_KEYS_OF_FORMAT_2)
        own = levels[fill["column"].value]
        if fill["typical"] or own is not None:
            _check_value(fill["typical"], own)
        low, high = fill["limits"].array(2, nulls=True)
        fill["limits"].require(not low > high, "in order")
        fill["missing_codes"].texts()
        if "range" in fill.value:
            fill["range"].range()
        if "missing_share" in fill.value:
            fill["missing_share"].number(0, 1)
        if fill["skipped"]:
            _check_skipped(fill["skipped"], own, levels)
        if fill["regression"]:
            _check_regression(fill["regression"], 1 if own is None else len(own), levels)
    return FrameImputer.from_data(field.value) if fills else None


def read_correction(field: Field) -> dict[str, Any]:
    field.only("offset", "slope", "margin", "matched", "filled")
    field["offset"].number()
    field["slope"].number()
    field["margin"].number(0, 0.5)
    field["filled"].require(isinstance(field["filled"].value, bool), "true or false")
    if matched := field["matched"]:
        matched.only("columns", "strata", "offsets")
        columns = matched["columns"].items()
        names = {column["column"].text() for column in columns}
        matched["columns"].require(0 < len(names) == len(columns), "distinct")
        sizes = [_n_codes(column) for column in columns]
        strata = matched["strata"].array(None, len(columns), least=0)
        are_codes = np.all((strata < sizes) & (strata % 1 == 0))
        is_distinct = 0 < len(strata) == len(np.unique(strata, axis=0))
        matched["strata"].require(are_codes and is_distinct, "distinct combinations of codes")
        matched["offsets"].array(len(strata))
    return dict(field.value)


def _n_codes(column: Field) -> int:
    column.only("column", "levels", "cuts", "effects")
    if column["levels"]:
        size = len(column["levels"].texts())
    else:
        size = len(cuts := column["cuts"].array(None))
        column["cuts"].require(np.all(np.diff(cuts) > 0), "rising")
    return len(column["effects"].array(size + 2))


def _check_value(field: Field, own: set[str] | None) -> None:
    if own is None:
        field.number()
    else:
        field.text(own, "a level of its column")


def _check_skipped(field: Field, own: set[str] | None, levels: _Levels) -> None:
    field.only("gate", "levels", "fill")
    _check_value(field["fill"], own)
    gate = levels[field["gate"].text(levels, "a column that is filled")]
    for level in filter(None, field["levels"].items()):
        _check_value(level, gate)


def _check_regression(field: Field, n_scores: int, levels: _Levels) -> None:
    field.only("predictors", "means", "scales", "correlation", "coef")
    size = len(predictors := field["predictors"].items())
    field["predictors"].require(size <= _MOST_PREDICTORS, f"at most {_MOST_PREDICTORS}")
    for predictor in predictors:
        predictor.only("column", "level")
        if (own := levels[predictor["column"].text(levels, "a column that is filled")]) is None:
            predictor["level"].require(not predictor["level"], "null for a number")
        else:
            _check_value(predictor["level"], own)
    field["means"].array(size)
    field["scales"].array(size, least=np.finfo(float).tiny)
    field["coef"].array(n_scores, size + 1)
    correlation = field["correlation"].array(size, size, least=-2)
    is_sound = np.all(correlation <= 2) and np.allclose(correlation, correlation.T)
    is_sound = is_sound and np.all(np.linalg.eigvalsh(correlation) > 1e-12)
    field["correlation"].require(is_sound, "a matrix of correlations")
