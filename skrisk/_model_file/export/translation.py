"""Turn the values of a model file into a formula, part by part as docs/model-file.md has them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from skrisk._data import label_of
from skrisk._data.columns import indicator_name
from skrisk._model_file.export.formula import (
    Expression,
    Formula,
    Regression,
    Variable,
    case,
    clipped,
    product,
    total,
)
from skrisk._model_file.writing import inputs_of, strata_of
from skrisk._terms import PowersTerm, term_from_data
from skrisk._typing import Floats
from skrisk.exceptions import InputError

Data: TypeAlias = Mapping[str, Any]
Variables: TypeAlias = Mapping[str, Variable]

_MARGIN = float(np.finfo(float).eps)


def formula_of(model: Data, event: int, n_steps: Sequence[int]) -> Formula:
    """The risk of class ``event`` or, with follow-up, after each stratum's ``n_steps`` times.

    For a regressor, the mean or the rate.
    """
    formula = Formula(inputs_of(model))
    raw = {x.column: Variable(x.name, x.levels) for x in formula.inputs}
    imputed = raw | dict(_imputed(formula, model["imputation"], raw))
    etas = [_linear_predictor(model, coef, imputed) for coef in model["coefficients"]]
    if model["baseline"]:
        formula.result = _risk_by_horizon(formula, model, etas, imputed, n_steps)
        return formula
    eta = etas[0]
    if model["classes"] is None:
        formula.result = formula.exp(eta) if model["family"] == "poisson" else eta
        return formula
    if correction := model["correction"]:
        if margin := correction["margin"]:
            eta = formula.logit(formula.expit(eta), margin, 1 - margin)
        offset = _offset(formula, correction, imputed if correction["filled"] else raw)
        eta = total([product(correction["slope"], eta), offset])
    formula.result = formula.expit(product(1.0 if event else -1.0, eta))
    return formula


# The terms


def _linear_predictor(model: Data, coef: Sequence[float], variables: Variables) -> Expression:
    ends = np.cumsum([term_from_data(term).width for term in model["terms"]], dtype=int)
    parts = zip(model["terms"], np.split(np.array(coef), ends[:-1]), strict=False)
    return total([model["intercept"], *(_effect(term, own, variables) for term, own in parts)])


def _effect(term: Data, coef: Floats, variables: Variables) -> Expression:
    if not len(coef):
        return 0.0
    if term["kind"] == "interaction":
        rows = coef.reshape(term_from_data(term["left"]).width, -1)
        return total(
            product(_effect(term["left"], unit, variables), _effect(term["right"], row, variables))
            for unit, row in zip(np.eye(len(rows)), rows, strict=True)
        )
    return _EFFECTS[term["kind"]](term, coef.tolist(), variables[term["column"]])


def _line(term: Data, coef: list[float], x: Variable) -> Expression:
    return product(coef[0], x.number())


def _levels(term: Data, coef: list[float], x: Variable) -> Expression:
    average = float(np.dot(term["shares"][1:], coef)) if "shares" in term else None
    return x.by_level(dict(zip(term["levels"], [0.0, *coef], strict=True)), average)


def _spline(term: Data, coef: list[float], x: Variable) -> Expression:
    *inner, a, b = knots = term["knots"]
    at_a = -np.dot(coef[1:], b - np.array(inner)) / (b - a)
    weights = np.array([*coef[1:], at_a, -sum(coef[1:]) - at_a]) / (b - knots[0]) ** 2
    cubes = [
        case([(["<", knot, x.number()], ["*", weight, ["^", ["-", x.number(), knot], 3.0]])], 0.0)
        for knot, weight in zip(knots, weights.tolist(), strict=True)
        if weight
    ]
    return total([["*", coef[0], x.number()], *cubes])


def _powers(term: Data, coef: list[float], x: Variable) -> Expression:
    own = PowersTerm.from_data(term)
    value = x.number() if own.scale == 1 else ["/", x.number(), own.scale]
    effect = total(
        product(weight, ["^", value, power] if power else 1.0, *[["ln", value]] * n_logs)
        for weight, (power, n_logs) in zip(coef, own.factors, strict=True)
    )
    is_allowed = ["<" if own.needs == "positive" else "<=", 0.0, x.number()]
    return case([(is_allowed, effect)], None) if own.needs else effect


def _curve(term: Data, coef: list[float], x: Variable) -> Expression:
    knots, value = term["knots"], x.number()
    slopes = (np.diff(coef[:-1]) / np.diff(knots)).tolist()
    pieces = [
        (["<", value, end], total([height, product(slope, ["-", value, start])]))
        for start, end, height, slope in zip(knots, knots[1:], coef, slopes, strict=False)
    ]
    ends = [(["missing", x.name], coef[-1]), (["<=", value, knots[0]], coef[0])]
    return case([*ends, *pieces], coef[-2])


def _levels_or_missing(term: Data, coef: list[float], x: Variable) -> Expression:
    known = x.by_level(dict(zip(term["levels"], coef, strict=False)), 0.0)
    return case([(["missing", x.name], coef[-1])], known)


_EFFECTS: dict[str, Callable[[Data, list[float], Variable], Expression]] = {
    "number": _line,
    "factor": _levels,
    "listed": _levels,
    "spline": _spline,
    "powers": _powers,
    "curve": _curve,
    "levels": _levels_or_missing,
}


# Imputation


def _imputed(
    formula: Formula, fills: Sequence[Data], raw: Variables
) -> Iterator[tuple[str, Variable]]:
    for fill in fills:
        x = raw[fill["column"]]
        if fill.get("indicator"):
            marked = formula.step(case([(["missing", x.name], 1.0)], 0.0), "is_missing")
            yield indicator_name(fill["column"]), Variable(marked)
        if fill["typical"] is None:
            yield fill["column"], Variable(formula.step(0.0))
            continue
        value: Expression = _as_stored(fill["typical"], x)
        if regression := fill["regression"]:
            scores = _scores(formula, x, regression, raw)
            value = clipped(scores[0], *fill["limits"]) if x.levels is None else _highest(scores)
        if skipped := fill["skipped"]:
            gate, answer = raw[skipped["gate"]], _as_stored(skipped["fill"], x)
            levels = {label_of(k): 1.0 for k in skipped["levels"] if k is not None}
            closed = [["=", gate.by_level(levels, 0.0), 1.0]]
            closed += [["missing", gate.name]] * (None in skipped["levels"])
            value = case([(condition, answer) for condition in closed], value)
        step = formula.step(case([(["missing", x.name], value)], x.name), "imputed")
        yield fill["column"], replace(x, name=step)


def _as_stored(value: Any, x: Variable) -> float:
    return float(value if x.levels is None else x.levels.index(value))


def _scores(formula: Formula, target: Variable, regression: Data, raw: Variables) -> list[str]:
    predictors: list[Expression] = []
    means, scales = regression["means"], regression["scales"]
    for own, mean, scale in zip(regression["predictors"], means, scales, strict=True):
        x, level = raw[own["column"]], own["level"]
        value = x.number() if level is None else x.by_level({level: 1.0}, 0.0)
        predictors.append(["/", ["-", value, mean], scale])
    coef, correlation = np.array(regression["coef"]), regression["correlation"]
    rows = np.column_stack([coef[:, 0], coef[:, 1:] @ correlation]).tolist()
    scores = {f"{target.name}_score{at}": row for at, row in enumerate(rows)}
    formula.regressions.append(Regression(target.name, predictors, correlation, scores))
    return list(scores)


def _highest(scores: Sequence[str]) -> Expression:
    """The place of the first score that no later one exceeds."""
    wins = [["and", *(["<=", x, own] for x in scores[at + 1 :])] for at, own in enumerate(scores)]
    return case([(win, float(at)) for at, win in enumerate(wins[:-1])], len(scores) - 1.0)


# From the linear predictor to a risk


def _offset(formula: Formula, correction: Data, variables: Variables) -> Expression:
    if not (matched := correction["matched"]):
        return float(correction["offset"])
    codes, effects = [], [correction["offset"]]
    for column in matched["columns"]:
        x, levels = variables[column["column"]], column["levels"]
        if levels is None:
            bins = [(["<=", x.number(), cut], at + 1.0) for at, cut in enumerate(column["cuts"])]
            code = case(bins, len(bins) + 1.0)
        else:
            code = x.by_level({k: at + 1.0 for at, k in enumerate(levels)}, len(levels) + 1.0)
        codes.append(formula.step(case([(["missing", x.name], 0.0)], code), "code"))
        effects.append(
            case([(["=", codes[-1], at], b) for at, b in enumerate(column["effects"])], 0)
        )
    known = [
        ["and", *map(list, zip("=" * len(x), codes, x, strict=True))] for x in matched["strata"]
    ]
    return case(zip(known, matched["offsets"], strict=True), total(effects))


def _is_level(x: Variable, level: str) -> Expression:
    return ["=", x.by_level({level: 1.0}, 0.0), 1.0]


def _risk_by_horizon(
    formula: Formula,
    model: Data,
    etas: Sequence[Expression],
    variables: Variables,
    n_steps: Sequence[int],
) -> Expression:
    baseline = model["baseline"]
    columns = [variables[term["column"]] for term in model["terms"] if term["kind"] == "omitted"]
    if columns[1:] and any(", " in levels[-1] for levels in strata_of(model)):
        raise InputError(
            "export_model cannot tell this model's strata apart, as they have several columns and "
            "a level holds a comma. Join them into one column, and fit the model again."
        )
    pairs = zip(etas, baseline["centres"], strict=True)
    relative = [formula.step(formula.exp(total([eta, -centre])), "hazard") for eta, centre in pairs]
    increments = [
        np.array(stratum["increments"])[:, :count]
        for stratum, count in zip(baseline["strata"], n_steps, strict=True)
    ]

    def by_stratum(values: Sequence[float]) -> Expression:
        tests = [["and", *map(_is_level, columns, own)] for own in strata_of(model)]
        return case(zip(tests, values, strict=True), None) if columns else values[0]

    if len(relative) == 1:
        cumulative = formula.step(
            ["*", by_stratum([float(x.sum()) for x in increments]), *relative]
        )
        # 1 - exp(-x) loses the digits of a tiny risk, which its series keeps.
        series = ["*", cumulative, ["-", 1.0, ["/", cumulative, 2.0]]]
        exact = ["-", 1.0, formula.exp(["*", -1.0, cumulative])]
        risk = case([(["<", cumulative, math.sqrt(_MARGIN) * 100], series)], exact)
    else:
        # A first time without any hazard gives every stratum a row.
        formula.hazards = [[[0.0] * len(relative), *x.T.tolist()] for x in increments]
        risk = ["incidence", formula.step(by_stratum(range(len(increments))), "stratum"), *relative]
    if line := model["recalibration"]:
        log_odds = formula.logit(risk, _MARGIN**2, 1 - _MARGIN)
        return formula.expit(total([line["intercept"], product(line["slope"], log_odds)]))
    return risk
