"""A model from the coefficients that a paper prints."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from skrisk._data import label_of
from skrisk._inference import Baseline, Hazards, Predictor
from skrisk._model_file.loaded import LoadedModel
from skrisk._pipelines import FlatModel
from skrisk._terms import (
    InteractionTerm,
    ListedTerm,
    MainTerm,
    ModelTerms,
    NumberTerm,
    PowersTerm,
    require_distinct_terms,
)
from skrisk._text import listing
from skrisk._typing import Floats
from skrisk.exceptions import InputError


def published_model(
    coefficients: Mapping[Any, Any],
    *,
    powers: Mapping[str, Sequence[float]] | None = None,
    scales: Mapping[str, float] | None = None,
    centres: Mapping[str, Sequence[float] | float] | None = None,
    intercept: float | None = None,
    baseline_survival: Mapping[float, float] | None = None,
    mean_predictor: float | None = None,
    ranges: Mapping[str, Sequence[float]] | None = None,
) -> LoadedModel:
    """Make a model of a published risk score, to validate, recalibrate, compare, save or export.

    With an ``intercept`` the risk is ``1 / (1 + exp(-intercept - lp))``, where ``lp`` adds up each
    coefficient times its term. With a ``baseline_survival`` S it is
    ``1 - S ** exp(lp - mean_predictor)``.

    Parameters
    ----------
    coefficients : dict
        By column, on the scale of log odds or log hazards. A continuous variable has a number, or
        a list with one for each of its ``powers``. A factor has a dict of all its levels, the
        reference with 0. A pair of columns is their interaction: a dict by level for each factor
        in it, holding the coefficients of any continuous variable.
    powers : dict, optional
        By column, those of a fractional polynomial. 0 is the logarithm, and a repeated power is
        multiplied by the logarithm. The default is a straight line.
    scales : dict, optional
        By column, what it is divided by before the powers are taken, such as ``{"age": 10}``.
    centres : dict, optional
        By column, what is subtracted from each of its terms, after the powers are taken.
    intercept : float, optional
        That of a logistic model.
    baseline_survival : dict, optional
        By time, that of a survival model, such as ``{10: 0.95}``. Risks are for those times only.
    mean_predictor : float, optional
        The ``lp`` to which the baseline survival belongs. The default is 0.
    ranges : dict, optional
        By column, the lowest and highest value that the score is meant for. Predictions warn far
        outside them, and an exported calculator refuses any value outside them.

    Returns
    -------
    LoadedModel
        It refuses a missing value, and a level that it does not list. Class 1 is the event.

    Examples
    --------
    >>> from skrisk import published_model
    >>> score = published_model(
    ...     {"age": [2.3], "sex": {"female": 0, "male": 0.3}}, powers={"age": [0]}, intercept=-12.1
    ... )
    >>> score.predict_proba({"age": 60, "sex": "male"}).round(3)
    array([[0.916, 0.084]])
    """
    if not (isinstance(coefficients, Mapping) and coefficients):
        raise InputError("coefficients must be a dict by column, such as {'age': 0.05}.")
    if (intercept is None) == (baseline_survival is None):
        raise InputError(
            "Give either intercept=, for a logistic model, or baseline_survival=, for a model of "
            "time to an event."
        )
    if mean_predictor is not None and baseline_survival is None:
        raise InputError("mean_predictor goes with baseline_survival=. Put it into the intercept.")
    own = {name: value for name, value in coefficients.items() if isinstance(name, str)}
    options = {"powers": powers, "scales": scales, "centres": centres, "ranges": ranges}
    by_column = _by_column(options, [x for x in own if not isinstance(own[x], Mapping)])
    variables = {name: _variable(name, own[name], by_column.get(name, {})) for name in own}
    coefs = _coefficients(coefficients, variables)
    constant = float(coefs.pop(()))
    pairs = [names for names in coefs if len(names) == 2]
    design = ModelTerms(
        tuple(x.term for x in variables.values()),
        tuple(InteractionTerm(variables[a].term, variables[b].term) for a, b in pairs),
    )
    require_distinct_terms(design.coef_names)
    in_order = [*((name,) for name in variables), *pairs]
    coef = np.concatenate([coefs[names].ravel() for names in in_order])[None]
    limits = np.array([x.range for x in variables.values()])
    if baseline_survival is None:
        constant += _numbers(intercept, "intercept", 1)[0]
        return LoadedModel(
            FlatModel(Predictor(design, coef, constant, ranges=limits), np.array([0, 1]))
        )
    centre = _numbers(mean_predictor or 0, "mean_predictor", 1) - constant
    baseline = Baseline(centre, {"all": _hazards(baseline_survival)})
    return LoadedModel(FlatModel(Predictor(design, coef, baseline=baseline, ranges=limits)))


@dataclass(frozen=True, eq=False)
class _Variable:
    """``basis`` turns the paper's coefficients into a constant, followed by those of ``term``."""

    term: MainTerm
    basis: Floats
    levels: tuple[str, ...] = ()
    range: Sequence[float] = (np.nan, np.nan)


def _numbers(value: Any, what: str, size: int | None = None) -> Floats:
    values = np.ravel(np.array(value, dtype=object))
    is_numbers = all(isinstance(x, int | float | np.number) for x in values)
    if not (is_numbers and len(values) and np.isfinite(values.astype(float)).all()):
        raise InputError(f"{what} must be finite numbers, not {value!r}.")
    if size not in (None, len(values)):
        raise InputError(f"{what} needs {size} number(s), but has {len(values)}.")
    return values.astype(float)


def _by_column(options: Mapping[str, Any], continuous: list[str]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {name: {} for name in continuous}
    for option, values in options.items():
        if not isinstance(values, Mapping | None):
            raise InputError(f"{option} must be a dict by column, not {values!r}.")
        for name, value in (values or {}).items():
            if name not in found:
                raise InputError(
                    f"{option} names {name!r}, but the continuous variables in coefficients are "
                    f"{listing(continuous, 10) or 'none'}."
                )
            found[name][option] = value
    return found


def _variable(name: str, value: Any, options: Mapping[str, Any]) -> _Variable:
    if isinstance(value, Mapping):
        levels = tuple(map(label_of, sorted(value, key=lambda level: np.any(value[level]))))
        if len(set(levels) - {""}) < max(len(levels), 1):
            raise InputError(f"The levels of {name!r} must be distinct, and there must be some.")
        basis = np.eye(len(levels))
        basis[1:, 0] = -1
        return _Variable(ListedTerm.from_data({"column": name, "levels": levels}), basis, levels)
    powers = tuple(_numbers(options.get("powers", 1), f"The powers of {name!r}").tolist())
    [scale] = _numbers(options.get("scales", 1), f"The scale of {name!r}", 1).tolist()
    size = len(powers)
    centres = _numbers(options.get("centres", [0] * size), f"centres, for {name!r},", size)
    low, high = np.nan, np.nan
    if "ranges" in options:
        low, high = _numbers(options["ranges"], f"The range of {name!r}", 2)
    if scale <= 0 or low >= high:
        raise InputError(f"For {name!r}, a scale must be positive, and a range be low then high.")
    term = NumberTerm(name) if (powers, scale) == ((1,), 1) else PowersTerm(name, powers, scale)
    return _Variable(term, np.vstack([-centres, np.eye(size)]), range=(low, high))


def _coefficients(
    given: Mapping[Any, Any], variables: Mapping[str, _Variable]
) -> dict[tuple[str, ...], Floats]:
    """By no, one or two columns, their coefficients once references and centres are taken out."""
    found: dict[tuple[str, ...], Floats] = {}
    for key, value in given.items():
        names = key if isinstance(key, tuple) and len(set(key)) == len(key) == 2 else (key,)
        if not set(names) <= variables.keys():
            raise InputError(
                "A key of coefficients is a column's name, or a pair of columns that each have an "
                f"entry of their own, if only 0. {key!r} is neither."
            )
        names = tuple(sorted(names, key=lambda name: not variables[name].levels))
        sides = [variables[name] for name in names]
        printed = _array(value, sides, f"The coefficient of {key!r}")
        cells = reduce(np.kron, [side.basis for side in sides]) @ printed
        cells = cells.reshape([len(side.basis) for side in sides])
        for part in (x for size in range(len(names) + 1) for x in combinations(names, size)):
            own = cells[tuple(slice(1, None) if name in part else 0 for name in names)]
            found[part] = found.get(part, 0) + own
    if any(len(names) == 2 and names[::-1] in found for names in found):
        raise InputError("coefficients has an interaction twice, in both orders. Keep one.")
    return found


def _array(value: Any, sides: Sequence[_Variable], what: str) -> Floats:
    """Nested dicts of levels and lists of numbers, laid flat. A level that is left out has 0."""
    size = int(np.prod([side.basis.shape[1] for side in sides]))
    if not (sides and (levels := sides[0].levels)):
        return _numbers(value, f"{what}, with one number for each of its powers,", size)
    by_level = {label_of(k): x for k, x in value.items()} if isinstance(value, Mapping) else {"": 0}
    if by_level.keys() - set(levels):
        raise InputError(f"{what} must be a dict by the levels {listing(levels, 10)}.")
    parts: Iterable[Floats] = (
        _array(by_level[x], sides[1:], what) if x in by_level else np.zeros(size // len(levels))
        for x in levels
    )
    return np.concatenate(list(parts))


def _hazards(survival: Any) -> Hazards:
    if not (isinstance(survival, Mapping) and survival):
        raise InputError("baseline_survival must be a dict by time, such as {10: 0.95}.")
    times, shares = (_numbers(list(x), "baseline_survival") for x in (survival, survival.values()))
    times, shares = np.sort(times), shares[np.argsort(times)]
    if times[0] <= 0 or shares[-1] <= 0 or np.any(np.diff(shares, prepend=1) > 0):
        raise InputError(
            "baseline_survival needs positive times, each with a survival between 0 and 1 that "
            "does not rise with time, such as {5: 0.98, 10: 0.95}."
        )
    increments = np.diff(-np.log(shares), prepend=0)[None]
    return Hazards(times, increments, float(times[-1]), is_tabulated=True)
