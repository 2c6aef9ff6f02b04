"""Crude and adjusted ratios side by side, for any family of model."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from skrisk._inference import ChiSquare
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._text import Notes, listing
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.layout import Layout, by_subgroup, stacked
from skrisk.epi._regression.model import Effect, Measure, Model
from skrisk.epi._regression.nonlinearity import (
    bend_p,
    curves_of,
    find_curves,
    fit_with_bends,
    shared_curves,
)


def ratio_table(
    analysis: Analysis, units: Mapping[str, float], time_transform: str
) -> pd.DataFrame:
    """Tabulate every feature, within each subgroup."""
    layout = Layout(analysis.terms.values(), units)
    names, notes = layout.names, Notes()
    measures: dict[str, Measure] = {}
    if analysis.is_timed:
        measures["drift"] = lambda fit, design, cohort: [fit.drift(time_transform)]
    whole = None if analysis.is_split else find_curves(analysis, names, measures)
    curved = shared_curves(analysis, names) if whole is None else curves_of(whole)
    if curved:
        notes.add(
            f"{listing(curved, 20)}: adjusted for as a curve. The ratio shown is an average slope, "
            "and the p for the variable tests the whole curve; a dose-response curve gives its "
            "shape."
        )

    def tabulate(subgroup: Analysis, notes: Notes) -> pd.DataFrame:
        model = whole or fit_with_bends(subgroup, names, curved, measures)
        notes.extend(model.notes)
        table = _table(subgroup, layout, model)
        return _with_proportionality(table, layout, model, time_transform) if measures else table

    table = stacked(analysis, by_subgroup(analysis, tabulate, notes))
    table.attrs |= layout.attrs | analysis.attrs(notes)
    return table


def _table(analysis: Analysis, layout: Layout, model: Model) -> pd.DataFrame:
    names, curved = layout.names, curves_of(model)
    adjusted = _with_average_slopes(analysis, model.effects(names), names, curved)

    def alone(name: str) -> Effect:
        own = [name] if name in curved else []
        effects = analysis.fit(analysis.design([name], own)).effects([name])
        return _with_average_slopes(analysis, effects, [name], own)[name]

    with serial_blas():
        found = in_order(alone, names, pays=analysis.cohort.n_rows >= LONG_ROWS)
        crude = dict(zip(names, found, strict=True))
    sides = [layout.ratios(analysis.measure, effects) for effects in (crude, adjusted)]
    described, bends = layout.describe(analysis.completed), bend_p(analysis, model)
    table = pd.concat([described, sides[0].add_prefix("crude_"), sides[1]], axis=1)
    table.attrs["curves"] = {name: analysis.curves[name].knots.tolist() for name in curved}
    return table.assign(
        sparse=table.pop("sparse"),
        bend_p=layout.by_variable([bends.get(name, np.nan) for name in names]),
        bends=layout.by_variable([name in curved for name in names]),
    )


def _with_average_slopes(
    analysis: Analysis, effects: Mapping[str, Effect], names: list[str], curved: Collection[str]
) -> dict[str, Effect]:
    """A curve's own row has the slope that it gets as a line, the other terms unchanged."""
    found = dict(effects)
    for name in curved:
        line = analysis.fit(analysis.design(names, set(curved) - {name})).effects([name])[name]
        found[name] = replace(line, variable_p=effects[name].variable_p)
    return found


def _with_proportionality(
    table: pd.DataFrame, layout: Layout, model: Model, transform: str
) -> pd.DataFrame:
    def test(own: slice) -> ChiSquare:
        return model.measures["drift"][0].test(own) if model.measures else ChiSquare()

    by_coef, by_variable = [], []
    for name, term in zip(layout.names, layout.terms, strict=True):
        own = model.slice_of(name)
        by_variable.append(test(own).p)
        singles = [slice(at, at + 1) for at in range(own.start, own.stop)]
        found = by_variable[-1:] if term.width == 1 else [test(at).p for at in singles]
        by_coef += [np.nan] * term.width if name in model.unreferenced else found
    table = table.assign(
        ph_p=layout.by_coef(by_coef), variable_ph_p=layout.by_variable(by_variable)
    )
    overall = test(slice(None))
    table.attrs["loglik"] = model.loglik
    table.attrs["proportional_hazards"] = {
        "method": f"Grambsch-Therneau exact score test, {transform} transform of time",
        "chisq": overall.chisq,
        "df": overall.df,
        "p": overall.p,
    }
    return table
