"""Checks of a fit: influence, proportional hazards, and the chains of an imputation."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk._text import listing, p_phrase
from skrisk.epi import ImputedData
from skrisk.exceptions import InputError
from skrisk.linear_model import Cox, Logistic
from skrisk.plot._arguments import (
    DRAWING,
    PANELS,
    Labels,
    is_table,
    labelled,
    leading,
    term_words,
    wrong_kind,
)
from skrisk.plot._canvas import (
    COLOURS,
    GREY,
    GUIDE,
    Axes,
    Entry,
    axes_for,
    legend_below,
    line_style,
    marker_style,
    name_axes,
    panels,
    shade,
    swatch,
)

_COLUMNS = ["outcome", "leverage", "standardized_residual", "cooks_distance"]
_MOST_PANELS = 12
# The share of residuals at each end that may lie off the axis, so that the curve can be seen.
_TAIL = 0.05
_STATISTICS = {"mean": "Mean", "sd": "SD"}


@documented(DRAWING)
def influence(model: Logistic | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each row's residual against its leverage; a marker's area grows with Cook's distance.

    No row is named: look the large ones up in ``diagnostics()``. A row that alone determines a
    coefficient has no residual, and is drawn as a vertical line at its leverage.

    Parameters
    ----------
    model : Logistic or DataFrame
        A fitted model, or its ``diagnostics()``, which is where to name the ``event``.
    """
    table = model.diagnostics() if isinstance(model, Logistic) else model
    if not is_table(table, _COLUMNS):
        raise wrong_kind("influence", "a fitted Logistic or its diagnostics()", model)
    ax = axes_for(ax, 7, 4.8)
    is_drawn = np.isfinite(table["standardized_residual"].to_numpy())
    entries = _draw_rows(ax, table[is_drawn])
    if not is_drawn.all():
        leverage = table.loc[~is_drawn, "leverage"].round(6).unique()
        lines = ax.vlines(leverage, 0, 1, transform=ax.get_xaxis_transform(), color=GREY)
        entries.append((lines, f"No residual: {np.sum(~is_drawn):,} row(s)"))
    ax.axhline(0, **GUIDE)
    name_axes(ax, "Leverage", "Standardised deviance residual")
    legend_below(ax, entries)
    return ax


def _draw_rows(ax: Axes, table: pd.DataFrame) -> list[Entry]:
    distance = table["cooks_distance"].to_numpy()
    largest = distance[np.isfinite(distance)].max(initial=0) or 1
    areas = 5 + 150 * np.minimum(distance / largest, 1)
    entries: list[Entry] = []
    for outcome, name in enumerate(["Controls", "Cases"]):
        style, rows = marker_style(outcome), table["outcome"].to_numpy() == outcome
        ax.scatter(
            table.loc[rows, "leverage"],
            table.loc[rows, "standardized_residual"],
            areas[rows],
            color=style["color"],
            marker=style["marker"],
            alpha=0.5,
            linewidths=0,
            label=name,
            # A vector file would otherwise hold one element per row.
            rasterized=len(table) > 1000,
        )
        entries.append((swatch(**style), name))
    return entries


@documented(PANELS)
def schoenfeld_residuals(
    model: Cox,
    ax: Axes | None = None,
    *,
    terms: Iterable[str] | str | None = None,
    labels: Labels = None,
) -> list[Axes]:
    """Draw each term's scaled Schoenfeld residuals over time, with their smooth and its 95% band.

    Under proportional hazards the smooth follows the dotted line, which is the coefficient. The
    most extreme 5% of the residuals at each end may lie off the axis. The p-value tests the
    whole variable.

    Parameters
    ----------
    model : Cox
        Fitted in this process: a pickled model holds no rows, and so no residuals.
    terms : list of str, optional
        The terms to draw. By default all, if there are at most 12.
    """
    if not isinstance(model, Cox):
        raise wrong_kind("schoenfeld_residuals", "a fitted Cox", model)
    residuals = model.schoenfeld_residuals(scaled=True).dropna(axis=1, how="all")
    drawn = list(residuals) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if (
        not drawn
        or not set(drawn) <= set(residuals)
        or (terms is None and len(drawn) > _MOST_PANELS)
    ):
        raise InputError(f"terms must name some of the model's terms: {listing(residuals, 12)}.")
    curves, coef = model.coef_over_time(), model.summary()["coef"]
    design, tests = model.design_, model.proportional_hazards_test()["p"]
    variables = {name: term.name for term in design.terms for name in term.coef_names}
    words = term_words(design, labels)
    axes = panels(ax, [words[x] for x in drawn], [p_phrase(tests[variables[x]]) for x in drawn])
    for panel, term in zip(axes, drawn, strict=True):
        values, curve, style = residuals[term], curves.loc[term], line_style(0)
        (dots,) = panel.plot(values, ".", color=GREY, alpha=0.3, markersize=3, label="Residuals")
        dots.set_rasterized(len(values) > 1000)
        panel.plot(curve["coef"], label="Smooth", **style)
        shade(panel, curve.index, curve["lower"], curve["upper"], style["color"])
        panel.axhline(coef[term], **GUIDE)
        seen = [*values.quantile([_TAIL, 1 - _TAIL]), curve["lower"].min(), curve["upper"].max()]
        low, high = np.nanmin(seen), np.nanmax(seen)
        panel.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        panel.locator_params(nbins=4)
        name_axes(panel, "Time", "Log hazard ratio")
    return axes


@documented(PANELS)
def imputation_chains(
    result: ImputedData | pd.DataFrame,
    ax: Axes | None = None,
    *,
    statistic: Literal["mean", "sd"] = "mean",
    max_features: int | None = 12,
    labels: Labels = None,
) -> list[Axes]:
    """Draw each variable's imputed values by sweep, with a line for each imputation.

    Chains that have settled cross each other freely, and show no trend in their last sweeps.

    Parameters
    ----------
    result : ImputedData or DataFrame
        From ``epi.impute``, or its ``chains``.
    statistic : {"mean", "sd"}, default="mean"
        What to draw of the imputed values.
    max_features : int or None, default=12
        Draw only the first so many variables. The last axis label says if some are left out.
    """
    from matplotlib.ticker import MaxNLocator

    chains = result.chains if isinstance(result, ImputedData) else result
    if isinstance(result, ImputedData) and chains.empty:
        raise InputError("No value was imputed, so there is no chain to draw.")
    if not is_table(chains, ["imputation", "sweep", *_STATISTICS]):
        raise wrong_kind("imputation_chains", "the result of epi.impute, or its chains", result)
    if statistic not in _STATISTICS:
        raise InputError(f"statistic must be 'mean' or 'sd', not {statistic!r}.")
    variables, note = leading(chains.drop_duplicates("variable"), max_features)
    names = variables["variable"]
    axes = panels(ax, [labelled(name, labels) for name in names])
    for panel, name in zip(axes, names, strict=True):
        for at, (_, chain) in enumerate(chains[chains["variable"] == name].groupby("imputation")):
            colour = COLOURS[at % len(COLOURS)]
            panel.plot(chain["sweep"], chain[statistic], ".-", color=colour, lw=0.8, ms=2.5)
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        panel.ticklabel_format(axis="y", useOffset=False)
        last = note.replace("top", "first") if panel is axes[-1] else ""
        name_axes(panel, f"Sweep{last}", _STATISTICS[statistic])
    return axes
