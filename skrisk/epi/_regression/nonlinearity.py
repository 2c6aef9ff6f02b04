"""Decide which numbers a model adjusts for as curves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit
from skrisk._terms import MainTerm, ModelTerms
from skrisk._text import listing
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.model import Extra, Model, unknown

#: The chance that a model of straight lines gets any curve, however many numbers it has.
FALSE_CURVE_RATE = 0.02


def fit_with_bends(
    analysis: Analysis,
    names: Sequence[str],
    curved: Collection[str],
    extras: Mapping[str, Extra] | None = None,
) -> Model:
    """Fit these curves, and try each other number's bend by one step from that fit."""
    extras = {"bends": partial(_added_bends, analysis.curves), **(extras or {})}
    return analysis.fit(analysis.design(names, curved), extras)


def bend_p(analysis: Analysis, model: Model) -> dict[str, float]:
    """By number, Wald's test of a curve's bend, or the score test of adding one to a line."""
    lines, tests = _lines(analysis.curves, model.design), model.extras.get("bends", [])
    found = {name: added.test().p for name, added in zip(lines, tests, strict=False)}
    for term, own in zip(model.design.main, model.design.slices, strict=False):
        if term.is_nonlinear:
            found[term.name] = model.slopes.test(slice(own.start + 1, own.stop)).p
    return found


def curves_of(model: Model) -> list[str]:
    return [term.name for term in model.design.main if term.is_nonlinear]


def find_curves(
    analysis: Analysis, names: Sequence[str], extras: Mapping[str, Extra] | None = None
) -> Model:
    """The model in which each number that bends is a curve.

    A bend enters by its score test and stays by its Wald test. The second guards against skewed
    values, and against a bend that only echoes that of a correlated number.
    """
    model = fit_with_bends(analysis, names, analysis.declared, extras)
    untried = _lines(analysis.curves, model.design) if analysis.finds_curves else []
    threshold, found = FALSE_CURVE_RATE / max(len(untried), 1), list[str]()
    p = bend_p(analysis, model)
    while entering := [name for name in untried if p.get(name, 1) < threshold]:
        untried, found = [name for name in untried if name not in entering], found + entering
        while True:
            model = fit_with_bends(analysis, names, {*analysis.declared, *found}, extras)
            p = {name: np.nan_to_num(x, nan=1) for name, x in bend_p(analysis, model).items()}
            weakest = max(found, key=lambda name: p.get(name, 1), default="")
            if not found or p.get(weakest, 1) < threshold:
                break
            found.remove(weakest)
    return model


def shared_curves(analysis: Analysis, names: Sequence[str]) -> list[str]:
    """The curves of the whole cohort, so that every subgroup is adjusted alike."""
    if not analysis.finds_curves or not set(names) & set(analysis.curves) - analysis.declared:
        return [name for name in names if name in analysis.declared]
    if analysis.is_split:
        analysis, names = (
            _with_subgroup_term(analysis),
            [analysis.cohort.grouping("by").name, *names],
        )
    return curves_of(find_curves(analysis, names))


def curve_note(names: Collection[str]) -> str:
    return f"{listing(names, 20)}: adjusted for as a curve (a restricted cubic spline)."


def _with_subgroup_term(analysis: Analysis) -> Analysis:
    groups, base = analysis.cohort.grouping("by"), analysis.completed.base
    completed = replace(analysis.completed, base=base.with_columns([*base.columns, groups]))
    term = ModelTerms.learn(base.with_columns([groups])).main[0]
    return replace(analysis, completed=completed).with_term(term)


def _lines(curves: Mapping[str, MainTerm], design: ModelTerms) -> list[str]:
    return [x.name for x in design.main if x.name in curves and not x.is_nonlinear]


def _added_bends(
    curves: Mapping[str, MainTerm], fit: Fit, design: ModelTerms, cohort: Cohort
) -> list[Estimates]:
    values, lines = design.read(cohort.table), _lines(curves, design)
    if np.isnan(fit.slopes.coef).all():
        return [unknown(curves[name].width - 1) for name in lines]
    return fit.one_step(curves[name].expand(values)[:, 1:] for name in lines)
