"""Plots of a scan: volcano, Manhattan, heat map, and the quantiles of its p-values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import beta

from skrisk._options import documented
from skrisk._outcomes import MEASURES
from skrisk.epi import disclosable, term_labels
from skrisk.epi.on_cohorts import FALSE_DISCOVERY_RATE, categories_of, pairs_of
from skrisk.exceptions import InputError
from skrisk.plot import _canvas as canvas
from skrisk.plot._arguments import DRAWING, Labels, is_table, labelled, leading, wrong_kind
from skrisk.plot._canvas import COLOURS, GREY, GUIDE, LINE, PALE, Axes, wrap
from skrisk.plot._rows import effect_axis

_HEIGHT = "\N{MINUS SIGN}log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO} p"
_LEAST_P = 1e-300
_MOST_NAMED, _MOST_BANDS, _MOST_OUTCOMES, _MOST_VECTOR_POINTS = 5, 20, 20, 2000
_LARGEST_Z = 8.0
_RESULTS = """
    Parameters
    ----------
    results : DataFrame
        From ``epi.scan``.
    """


def _tested(results: pd.DataFrame, function: str) -> pd.DataFrame:
    """The rows that have a test, with its ``height``."""
    is_scan = is_table(results, ["p", "q", "se"]) and "exposure" in results
    if not (is_scan and results.index.nlevels > 1):
        raise wrong_kind(function, "the result of epi.scan", results)
    table = disclosable(results).dropna(subset=["p", "se"])
    if table.empty:
        raise InputError("No pair of this scan has a test. Its column 'reason' says why.")
    return table.assign(height=-np.log10(table["p"].clip(_LEAST_P)))


def _measure(table: pd.DataFrame) -> str:
    return next(name for name in MEASURES if name in table)


def _outcomes(table: pd.DataFrame, labels: Labels) -> list[str]:
    """Each row's outcome, with its subgroup."""
    return [", ".join([labelled(outcome, labels), *group]) for *group, outcome, _ in table.index]


def _points(ax: Axes, x: Any, y: Any, colour: str, size: float = 3) -> Any:
    is_raster = len(x) > _MOST_VECTOR_POINTS
    return ax.plot(x, y, "o", color=colour, ms=size, markeredgewidth=0, rasterized=is_raster)[0]


def _heights(ax: Axes, table: pd.DataFrame) -> None:
    """The axis of p-values, with a line below the least of the discoveries."""
    ax.set_ylim(0, 1.06 * max(table["height"].max(), 2))
    if (is_found := table["q"] < FALSE_DISCOVERY_RATE).any():
        ax.axhline(table["height"][is_found].min(), **GUIDE)


@documented(_RESULTS, DRAWING)
def volcano(results: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw each pair's p-value against its estimate, and name the leading discoveries.

    Points on or above the line have q < 0.05. A factor has one for each level.
    """
    table = _tested(results, "volcano")
    measure, found = _measure(table), table[table["q"] < FALSE_DISCOVERY_RATE]
    top, terms = found.sort_values("p", kind="stable")[:_MOST_NAMED], term_labels(table, labels)
    names = [
        f"{x} and {terms[y[-1]]}" for x, y in zip(_outcomes(top, labels), top.index, strict=True)
    ]
    ax, rest = canvas.curve_axes(ax, [*names, "", ""]), table[table["q"] >= FALSE_DISCOVERY_RATE]
    entries = [
        (_points(ax, rest[measure], rest["height"], PALE), "q \N{GREATER-THAN OR EQUAL TO} 0.05"),
        (_points(ax, found[measure], found["height"], GREY), "q < 0.05"),
    ]
    for at, (name, x, y) in enumerate(zip(names, top[measure], top["height"], strict=True)):
        entries.append((ax.plot(x, y, **canvas.marker_style(at))[0], canvas.legend_name(name)))
    _heights(ax, table)
    canvas.name_axes(ax, effect_axis(ax, "x", table[measure].to_numpy()[None], measure), _HEIGHT)
    canvas.legend_beside(ax, entries)
    return ax


@documented(_RESULTS, DRAWING)
def manhattan(
    results: pd.DataFrame,
    ax: Axes | None = None,
    *,
    categories: Mapping[str, Any] | None = None,
    labels: Labels = None,
) -> Axes:
    """Draw each pair's p-value, in bands by category. Points on or above the line have q < 0.05.

    Parameters
    ----------
    categories : dict, optional
        By the name of a category, its exposures or its outcomes. The default is a column
        ``category``, or else a band for each outcome. Beyond 20, the last ones share a band.
    """
    table = pairs_of(_tested(results, "manhattan"))
    if categories is not None:
        table = table.assign(category=categories_of(results, categories).loc[table.index])
    codes, names = pd.factorize(table.get("category", pd.Series(_outcomes(table, labels))))
    if "category" in table:
        used = table["category"].astype("category").cat.remove_unused_categories().cat
        codes, names = used.codes.to_numpy(), used.categories
    names = [wrap(name, 24, 1) for name in names]
    if len(names) > _MOST_BANDS:
        codes = np.minimum(codes, _MOST_BANDS - 1)
        names[_MOST_BANDS - 1 :] = [f"{len(names) - _MOST_BANDS + 1:,} more"]
    height = 3 + 0.06 * max(map(len, names))
    ax = canvas.axes_for(ax, 7.5, height, height)
    # A small category still has room for its name.
    widths = np.maximum(np.bincount(codes), len(codes) / 10)
    starts = np.cumsum(widths) - widths
    for code, (start, width) in enumerate(zip(starts, widths, strict=True)):
        own = table[codes == code]
        keys = own["exposure"] if own["exposure"].nunique() > 1 else own.index
        places, exposures = pd.factorize(keys)
        x = start + width * (0.04 + 0.92 * (places + 0.5) / len(exposures))
        _points(ax, x, own["height"], COLOURS[code % 2], 3.5)
    ax.set_xticks(starts + widths / 2, names, rotation=90 * (len(names) > 2), **canvas.plain())
    ax.set_xlim(0, widths.sum())
    _heights(ax, table)
    canvas.name_axes(ax, "", _HEIGHT)
    return ax


@documented(_RESULTS, DRAWING)
def heat_map(
    results: pd.DataFrame,
    ax: Axes | None = None,
    *,
    max_features: int | None = 50,
    labels: Labels = None,
) -> Axes:
    """Draw the leading exposures by the 20 leading outcomes. A dot marks q < 0.05.

    The colour is the estimate in standard errors, which does not depend on an exposure's unit. A
    grey cell has no estimate.
    """
    table = _tested(results, "heat_map")
    measure, words = _measure(table), term_labels(table, labels)
    coef = np.log(table[measure]) if MEASURES[measure].is_ratio else table[measure]
    cells = table[["p", "q"]].assign(z=coef / table["se"], name=_outcomes(table, labels))
    least = cells.groupby("term", sort=False)[["p"]].min()
    rows, note = leading(least.sort_values("p", kind="stable"), max_features)
    outcomes = cells.groupby(cells.index.names[:-1], sort=False).agg({"p": "min", "name": "first"})
    shown = outcomes[outcomes["p"].rank(method="first") <= _MOST_OUTCOMES]
    z, q = (cells[x].unstack("term").T.reindex(rows.index, columns=shown.index) for x in "zq")
    names = [wrap(name, 24, 1) for name in shown["name"]]
    height = max(1 + 0.06 * max(map(len, names)) + len(rows) * (LINE + 1) / 72, 3.2)
    ax = canvas.axes_for(ax, 7.5, height, height)
    reach = min(float(np.nanmax(np.abs(z))), _LARGEST_Z) or 1
    mesh = ax.pcolormesh(z, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors="white", lw=0.5)
    y, x = np.nonzero(q.to_numpy() < FALSE_DISCOVERY_RATE)
    ax.plot(x + 0.5, y + 0.5, "o", color="black", markeredgecolor="white", markersize=4)
    ax.set_xticks(
        np.arange(len(names)) + 0.5, names, rotation=90 * (len(names) > 1), **canvas.plain()
    )
    terms = [wrap(words[x], 34, 1) for x in rows.index]
    ax.set_yticks(np.arange(len(rows)) + 0.5, terms, **canvas.plain())
    ax.set(ylim=(len(rows), 0), facecolor=PALE)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(mesh, ax.inset_axes((1.03, 0.2, 0.03, 0.6)), extend="both")
    bar.set_label("Estimate / standard error", **canvas.plain())
    bar.ax.tick_params(labelsize=canvas.plain()["fontsize"])
    if len(shown) < len(outcomes):
        note += f"\n(top {len(shown)} of {len(outcomes):,} outcomes)"
    canvas.name_axes(ax, note.strip().replace("variables", "terms"))
    return ax


@documented(_RESULTS, DRAWING)
def p_value_quantiles(results: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the Q-Q plot of a scan's p-values, against those expected without any association.

    The band holds each quantile with 95% probability, if the tests are independent.
    """
    observed = np.sort(pairs_of(_tested(results, "p_value_quantiles"))["height"])[::-1]
    ax, count = canvas.axes_for(ax, 5.5, 3.5), len(observed)
    ranks = np.unique(np.geomspace(1, count, 200).round())
    lower, upper = -np.log10(beta.ppf([[0.975], [0.025]], ranks, count + 1 - ranks))
    canvas.shade(ax, expected := -np.log10(ranks / (count + 1)), lower, upper, GREY)
    ax.plot(expected, expected, **GUIDE)
    _points(ax, -np.log10(np.arange(1, count + 1) / (count + 1)), observed, COLOURS[0])
    ax.set(xlim=(0, None), ylim=(0, None))
    canvas.name_axes(ax, f"Expected {_HEIGHT}", f"Observed {_HEIGHT}")
    return ax
