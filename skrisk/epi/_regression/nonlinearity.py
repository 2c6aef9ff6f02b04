"""Decide which continuous variables a model adjusts for as splines."""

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

#: The chance that a model of straight lines gets any spline, however many variables it has.
FALSE_SPLINE_RATE = 0.02
_CASES_PER_COEF = 10
# Below this R-squared on the other terms, a missed non-linearity moves none by half an error.
_CONFOUNDING = 0.05


def fit_testing_lines(
    analysis: Analysis,
    names: Sequence[str],
    curved: Collection[str],
    extras: Mapping[str, Extra] | None = None,
) -> Model:
    """Fit these splines, and test each other variable's non-linearity by one step from that fit."""
    extras = {"nonlinearity": partial(_added_nonlinearity, analysis.curves), **(extras or {})}
    return analysis.fit(analysis.design(names, curved), extras)


def nonlinearity_p(analysis: Analysis, model: Model) -> dict[str, float]:
    """By variable, Wald's test of a spline's non-linearity, or for a line the score test."""
    lines, tests = _lines(analysis.curves, model.design), model.extras.get("nonlinearity", [])
    found = {name: added.test().p for name, added in zip(lines, tests, strict=False)}
    for term, own in zip(model.design.main, model.design.slices, strict=False):
        if term.is_nonlinear:
            found[term.name] = model.slopes.test(slice(own.start + 1, own.stop)).p
    return found


def splines_of(model: Model) -> list[str]:
    return [term.name for term in model.design.main if term.is_nonlinear]


def select_splines(
    analysis: Analysis, names: Sequence[str], extras: Mapping[str, Extra] | None = None
) -> Model:
    """The model in which each non-linear variable is a spline.

    A spline enters by its score test and stays by its Wald test. The second guards against skewed
    values, and against non-linearity that only echoes a correlated variable's.
    """
    model = fit_testing_lines(analysis, names, analysis.declared, extras)
    untried = _lines(analysis.curves, model.design) if analysis.selects_splines else []
    threshold, found = FALSE_SPLINE_RATE / max(len(untried), 1), list[str]()
    p = nonlinearity_p(analysis, model)
    while entering := [name for name in untried if p.get(name, 1) < threshold]:
        untried, found = [name for name in untried if name not in entering], found + entering
        while True:
            model = fit_testing_lines(analysis, names, {*analysis.declared, *found}, extras)
            p = {
                name: np.nan_to_num(x, nan=1) for name, x in nonlinearity_p(analysis, model).items()
            }
            weakest = max(found, key=lambda name: p.get(name, 1), default="")
            if not found or p.get(weakest, 1) < threshold:
                break
            found.remove(weakest)
    return model


def shared_splines(analysis: Analysis, names: Sequence[str]) -> list[str]:
    """The splines of the whole cohort, so that every subgroup is adjusted alike."""
    if not analysis.selects_splines or not set(names) & set(analysis.curves) - analysis.declared:
        return [name for name in names if name in analysis.declared]
    if analysis.is_split:
        groups, base = analysis.cohort.grouping("by"), analysis.completed.base
        completed = replace(analysis.completed, base=base.with_columns([*base.columns, groups]))
        term, names = ModelTerms.learn(base.with_columns([groups])).main[0], [groups.name, *names]
        analysis = replace(analysis, completed=completed).with_term(term)
    return splines_of(select_splines(analysis, names))


def supports(size: float, design: ModelTerms) -> bool:
    """Whether so many cases are enough for these terms."""
    return size >= _CASES_PER_COEF * design.n_coefs


def flexible(analysis: Analysis, names: Sequence[str]) -> list[str]:
    """Those of the variables that may be splines."""
    allowed = analysis.curves if analysis.selects_splines else analysis.declared
    return [name for name in names if name in allowed]


def _fewest_cases(analysis: Analysis) -> float:
    cohort, groups = analysis.cohort, analysis.cohort.grouping("by")
    needed = cohort.outcome.needed_rows().values()
    return float(min(groups.counts(cohort.weights.people * rows).min() for rows in needed))


def confounder_splines(
    analysis: Analysis, names: Sequence[str], whole: Collection[str] | None = None
) -> list[str]:
    """The splines of one exposure's model: all, with no test first, if the cases allow.

    Otherwise they are those that the whole cohort needs, which ``whole`` may already hold.
    """
    every = flexible(analysis, names)
    if supports(_fewest_cases(analysis), analysis.design(names, every)):
        return every
    if whole is not None and set(whole) < set(every):
        return list(whole)
    untested = confounding_splines(analysis, names)
    return shared_splines(replace(analysis, declared=analysis.declared | untested), names)


def confounding_splines(analysis: Analysis, names: Sequence[str]) -> frozenset[str]:
    """The variables whose non-linearity would bias another term even if too mild to detect.

    That bias, in standard errors, is the non-linearity's z times its correlation with the term.
    So the choice needs no look at the outcome. The most correlated come first, while cases last.
    """
    candidates = [x for x in flexible(analysis, names) if x not in analysis.declared]
    design, size = analysis.design(names), _fewest_cases(analysis)
    if not candidates or len(design.main) < 2 or not supports(size, design):
        return frozenset()
    cohort = analysis.completed.select(design.names).first
    values, root = design.read(cohort.table), np.sqrt(cohort.weights.shares)[:, None]
    lines = design.expand(values, cohort.n_rows)
    lines -= cohort.weights.shares @ lines
    lines *= root
    lines /= np.maximum(np.linalg.norm(lines, axis=0), 1e-300)
    inverse, explained = np.linalg.pinv(lines.T @ lines, 1e-10, hermitian=True), {}
    for name in candidates:
        own, added = lines[:, design.starts[design.names.index(name)]], analysis.curves[name]
        rest = added.expand(values)[:, 1:]
        rest = root * (rest - cohort.weights.shares @ rest)
        rest -= np.outer(own, own @ rest)
        across = lines.T @ rest
        shares = np.sum(across * (inverse @ across), axis=0) / np.maximum((rest**2).sum(0), 1e-300)
        explained[name] = shares.max() - design.n_coefs / cohort.weights.sample_size
    chosen = list(analysis.declared)
    for name in sorted(candidates, key=lambda x: -explained[x]):
        if explained[name] > _CONFOUNDING and supports(
            size, analysis.design(names, [*chosen, name])
        ):
            chosen.append(name)
    return frozenset(chosen) - analysis.declared


def spline_note(names: Collection[str]) -> str:
    return f"Restricted cubic splines were used for {listing(names, 20)}."


def _lines(curves: Mapping[str, MainTerm], design: ModelTerms) -> list[str]:
    return [x.name for x in design.main if x.name in curves and not x.is_nonlinear]


def _added_nonlinearity(
    curves: Mapping[str, MainTerm], fit: Fit, design: ModelTerms, cohort: Cohort
) -> list[Estimates]:
    values, lines = design.read(cohort.table), _lines(curves, design)
    if np.isnan(fit.slopes.coef).all():
        return [unknown(curves[name].width - 1) for name in lines]
    return fit.one_step(curves[name].expand(values)[:, 1:] for name in lines)
