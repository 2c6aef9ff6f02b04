"""Checks by variable: the stability of a selection and balance, and overlap."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrisk._options import documented
from skrisk.exceptions import InputError
from skrisk.plot._arguments import DRAWING, Labels, is_table, labelled, leading, wrong_kind
from skrisk.plot._canvas import (
    COLOURS,
    GUIDE,
    Axes,
    curve_axes,
    legend_below,
    legend_beside,
    legend_name,
    line_style,
    name_axes,
    percent_ticks,
)
from skrisk.plot._rows import RowAxes
from skrisk.sampling import RepresentativeUnderSampler, ResampledClassifier
from skrisk.validation import Stability

_DIFFERENCE = "standardized_difference"
_USUAL_LIMIT = 0.1


@documented(DRAWING)
def stability(
    result: Stability,
    ax: Axes | None = None,
    *,
    max_features: int | None = 50,
    labels: Labels = None,
) -> Axes:
    """Draw how often each variable was selected; filled bars were selected on the whole cohort.

    Parameters
    ----------
    result : Stability
        From ``validation.stability``.
    """
    if not isinstance(result, Stability):
        raise wrong_kind("stability", "the result of validation.stability", result)
    table, note = leading(result.summary(), max_features)
    names = [labelled(name, labels) for name in table.index]
    fills = {"Selected on the whole cohort": COLOURS[0], "Not selected": "white"}
    rows, entries = RowAxes.draw(ax, names, legend=fills), []
    rows.stripe()
    is_selected = table["selected"].to_numpy(bool)
    for (name, fill), at in zip(fills.items(), [is_selected, ~is_selected], strict=True):
        if at.any():
            shares = table["frequency"][at]
            bars = rows.ax.barh(rows.y[at], shares, 0.9, fc=fill, ec=COLOURS[0], label=name)
            entries.append((bars, name))
    rows.ax.set_xlim(0, 1.01)
    name_axes(rows.ax, f"Share of {len(result.selections):,} refits that selected it{note}")
    legend_below(rows.ax, entries)
    return rows.ax


@documented(DRAWING)
def balance(
    sampler: RepresentativeUnderSampler | ResampledClassifier | pd.DataFrame,
    ax: Axes | None = None,
    *,
    max_features: int | None = 50,
    labels: Labels = None,
) -> Axes:
    """Draw standardised differences: before and after weighting, or of a sample from its class.

    The worst comes first. A line marks 0.1, the usual limit of a negligible difference.

    Parameters
    ----------
    sampler : RepresentativeUnderSampler, ResampledClassifier or DataFrame
        A sampler after ``fit_resample``, a fitted classifier that has one, or its ``balance_``;
        or a weighted result of ``epi.standardized_risks`` or ``epi.standardized_means``.
    """
    if isinstance(sampler, pd.DataFrame) and "balance" in sampler.attrs:
        table = pd.DataFrame(_of_one_group(sampler, "balance"), dtype=float)
        table = table.rename(columns=lambda side: f"{side.capitalize()} weighting")
    else:
        classes = _balance_table(sampler).groupby("class", sort=False)[_DIFFERENCE]
        table = pd.DataFrame({f"Class {label}": values for label, values in classes})
    order = np.argsort(-table.max(axis=1).to_numpy(), kind="stable")
    table, note = leading(table.iloc[order], max_features)
    table = table.where(np.isfinite(table))
    names = [
        labelled(name, labels) + ("" if is_drawn else " (no finite value)")
        for name, is_drawn in table.notna().all(axis=1).items()
    ]
    rows = RowAxes.draw(ax, names, n_series=table.shape[1], legend=table.columns)
    entries = rows.dots(table)
    limit = rows.ax.axvline(_USUAL_LIMIT, **GUIDE)
    rows.ax.set_xlim(0, 1.08 * max(_USUAL_LIMIT, table.max(axis=None)))
    rows.ax.locator_params(axis="x", nbins=5)
    name_axes(rows.ax, f"Absolute standardised difference{note}")
    legend_below(rows.ax, [*(entries if len(entries) > 1 else []), (limit, "Usual limit")])
    return rows.ax


@documented(DRAWING)
def overlap(table: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw the distribution of the propensity score at each level of the exposure.

    Where one level has participants and another has none, an estimate rests on extrapolation.

    Parameters
    ----------
    table : DataFrame
        A weighted result of ``epi.standardized_risks`` or ``epi.standardized_means``.
    """
    if not (isinstance(table, pd.DataFrame) and "overlap" in table.attrs):
        raise wrong_kind("overlap", "standardised risks or means by method='ipw' or 'aipw'", table)
    histograms, entries = _of_one_group(table, "overlap"), []
    ax = curve_axes(ax, list(histograms))
    for number, (level, counts) in enumerate(histograms.items()):
        edges, style = np.linspace(0, 1, len(counts) + 1), line_style(number)
        shares = np.divide(counts, max(sum(counts), 1))
        ax.stairs(shares, edges, fill=True, color=style["color"], alpha=0.15)
        entries.append((ax.stairs(shares, edges, label=level, **style), legend_name(level)))
    ax.set_xlim(0, 1)
    percent_ticks(ax.yaxis)
    name_axes(ax, "Propensity score (chance of exposure)", "Share of the level's participants")
    legend_beside(ax, entries, legend_name(labelled(table.attrs["exposure"], labels)))
    return ax


def _of_one_group(table: pd.DataFrame, name: str) -> dict[str, Any]:
    if table.index.nlevels > 1:
        raise InputError(f"plot.{name} draws one population. Make the table without by.")
    if not any((found := dict(table.attrs[name])).values()):
        raise InputError(f"The table has no {name} to draw. Name some confounders in adjust.")
    return found


def _balance_table(given: object) -> pd.DataFrame:
    if isinstance(given, ResampledClassifier):
        check_is_fitted(given)
        given = given.sampler_
    if isinstance(given, RepresentativeUnderSampler):
        if not hasattr(given, "balance_"):
            raise InputError("The sampler has drawn no sample yet. Call fit_resample first.")
        given = given.balance_
    if not (isinstance(given, pd.DataFrame) and {_DIFFERENCE, "class"} <= set(given.columns)):
        raise wrong_kind("balance", "a RepresentativeUnderSampler or its balance_", given)
    if not is_table(given, [_DIFFERENCE]):
        raise InputError("balance_ is empty: the sampler reduced no class or scored no variable.")
    return given
