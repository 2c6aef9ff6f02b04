"""Importance and the partial dependence curves that it comes from."""

from typing import Any

import pandas as pd

from skrisk._data import label_of
from skrisk._options import documented
from skrisk._text import listing
from skrisk.exceptions import InputError
from skrisk.inspection import Importance
from skrisk.plot._arguments import DRAWING, Labels, labelled, leading, wrong_kind
from skrisk.plot._canvas import (
    COLOURS,
    PALE,
    Axes,
    Entry,
    curve_axes,
    legend_below,
    legend_beside,
    legend_name,
    line_style,
    marker_style,
    name_axes,
    swatch,
)
from skrisk.plot._rows import RowAxes
from skrisk.plot._text import SCALES, by_time, wrap

_OVERALL, _MISSING = "Overall", "(missing)"
_OVERALL_LINE: dict[str, Any] = {"color": "#A8A8A8", "linewidth": 3.5, "zorder": 1}


@documented(DRAWING)
def importance(
    result: Importance,
    ax: Axes | None = None,
    *,
    max_features: int | None = 50,
    labels: Labels = None,
) -> Axes:
    """Draw each variable's overall importance as a bar, and each subgroup's as a marker.

    Parameters
    ----------
    result : Importance
        From ``pdp_importance``. Compare subgroups with ``scale="logit"``.
    """
    _require_importance(result, "importance")
    table, note = leading(result.by_subgroup, max_features)
    legend = [_OVERALL, *result.subgroups] if result.subgroups else []
    rows = RowAxes.draw(
        ax,
        [labelled(name, labels) for name in table.index],
        n_series=max(table.shape[1], 1),
        legend=legend,
    )
    overall, colour = result.importances.iloc[: len(table)], PALE if legend else COLOURS[0]
    bars = rows.ax.barh(rows.y, overall, rows.spread + 0.9, color=colour, label=_OVERALL)
    entries = rows.dots(table)
    rows.ax.set_xlim(left=0)
    rows.ax.locator_params(axis="x", nbins=5)
    name_axes(rows.ax, f"Importance ({SCALES[result.scale]}){note}")
    if legend:
        legend_below(rows.ax, [(bars, _OVERALL), *entries])
    return rows.ax


@documented(DRAWING)
def partial_dependence(
    result: Importance, feature: str, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Draw the mean prediction as one variable changes, overall and in each subgroup.

    A continuous variable gives curves, with the prediction for a missing value as a marker at
    the right edge. A factor gives a row per level.

    Parameters
    ----------
    result : Importance
        From ``pdp_importance``.
    feature : str
        The name of one of the result's variables.
    """
    _require_importance(result, "partial_dependence")
    name = feature if isinstance(feature, str) else str(feature)
    if name not in result.curves:
        raise InputError(f"feature must name one of {listing(result.curves)}, not {feature!r}.")
    parts = [(_OVERALL, result), *result.subgroups.items()]
    curves = [(label, part.curves[name].set_index("value")["prediction"]) for label, part in parts]
    scale, by = SCALES[result.scale], by_time(result.horizon)
    event = "" if result.event in (1, None) else f" of {result.event}"
    draw = _draw_curves if result.curves[name]["value"].dtype.kind == "f" else _draw_levels
    return draw(
        ax, labelled(name, labels), wrap(f"Mean predicted {scale}{event}{by}", 40, 2), curves
    )


def _require_importance(result: object, function: str) -> None:
    if not isinstance(result, Importance):
        raise wrong_kind(function, "the result of pdp_importance", result)


def _draw_curves(
    ax: Axes | None, feature: str, response: str, curves: list[tuple[str, pd.Series]]
) -> Axes:
    has_subgroups, has_missing = len(curves) > 1, curves[0][1].index.hasnans
    ax = curve_axes(ax, [label for label, _ in curves] if has_subgroups or has_missing else [])
    entries: list[Entry] = []
    for number, (label, curve) in enumerate(curves, -has_subgroups):
        style, known = _OVERALL_LINE if number < 0 else line_style(number), curve.index.notna()
        marker = "o" if known.sum() <= 5 else None
        (line,) = ax.plot(curve[known], label=label, marker=marker, markersize=4, **style)
        entries.append((line, legend_name(label)))
        for value in curve[~known]:
            (cross,) = ax.plot([1], [value], "x", transform=ax.get_yaxis_transform())
            cross.set(color=line.get_color(), clip_on=False, label=_MISSING)
            ax.update_datalim([(0, value)], updatex=False)
    ax.autoscale_view()
    name_axes(ax, wrap(feature, 55), response)
    if has_missing:
        entries.append((swatch(color="black", marker="x"), "Value missing"))
    if len(entries) > 1:
        legend_beside(ax, entries)
    return ax


def _draw_levels(
    ax: Axes | None, feature: str, response: str, curves: list[tuple[str, pd.Series]]
) -> Axes:
    labels = [label for label, _ in curves]
    named = [x.rename(lambda v: _MISSING if pd.isna(v) else label_of(v)) for _, x in curves]
    table = pd.concat(named, axis=1, sort=False).set_axis(labels, axis=1)
    overall, subgroups = table.iloc[:, 0], table.iloc[:, 1:]
    legend = labels if len(labels) > 1 else []
    names = [f"{feature}: {level}" for level in table.index]
    rows = RowAxes.draw(ax, names, n_series=max(len(labels) - 1, 1), legend=legend)
    name_axes(rows.ax, response)
    rows.ax.locator_params(axis="x", nbins=5)
    entries = rows.dots(subgroups)
    if legend:
        reach = rows.spread / 2 + 0.4
        bars = rows.ax.vlines(overall, rows.y - reach, rows.y + reach, **_OVERALL_LINE)
        legend_below(rows.ax, [(bars, _OVERALL), *entries])
    else:
        rows.ax.plot(overall.to_numpy(), rows.y, label=_OVERALL, **marker_style(0))
    return rows.ax
