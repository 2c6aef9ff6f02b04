"""A ratio as a smooth function of a continuous variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk._outcomes import MEASURES
from skrisk._text import format_value, p_phrase
from skrisk.epi import DoseResponse
from skrisk.plot._arguments import DRAWING, PANELS, Labels, labelled, wrong_kind
from skrisk.plot._canvas import (
    PALE,
    Axes,
    Entry,
    curve_axes,
    legend_beside,
    legend_name,
    line_style,
    name_axes,
    panels,
    shade,
)
from skrisk.plot._ratio_axis import RATIOS, effect_axis
from skrisk.plot._text import wrap

# The share of the axes' height that the tallest bar of the distribution takes.
_BARS = 0.12


@documented(DRAWING)
def dose_response(result: DoseResponse, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw the ratio along a continuous variable, with its 95% band, above its distribution.

    Parameters
    ----------
    result : DoseResponse
        From ``epi.dose_response``, with or without subgroups.
    """
    if not isinstance(result, DoseResponse):
        raise wrong_kind("dose_response", "the result of epi.dose_response", result)
    name = labelled(result.exposure, labels)
    ax = curve_axes(ax, list(_curves(result)))
    entries = _draw(ax, result)
    scale = " (log scale)" * MEASURES[result.measure].is_ratio
    name_axes(ax, wrap(name, 50, 3), RATIOS[result.measure] + scale)
    by = result.curve.index.names[0] if result.curve.index.nlevels > 1 else ""
    legend_beside(ax, entries, legend_name(labelled(by, labels)))
    return ax


@documented(PANELS)
def shapes(
    results: Sequence[DoseResponse] | Mapping[str, DoseResponse],
    ax: Axes | None = None,
    *,
    labels: Labels = None,
) -> list[Axes]:
    """Draw several dose-response curves as small panels, each with its own axes.

    Parameters
    ----------
    results : list or dict of DoseResponse
        From ``epi.dose_response``, without subgroups.
    """
    curves = list(results.values()) if isinstance(results, Mapping) else results
    are_curves = isinstance(curves, Sequence) and all(isinstance(x, DoseResponse) for x in curves)
    if not (are_curves and curves and all(x.curve.index.nlevels == 1 for x in curves)):
        raise wrong_kind("shapes", "a list of results of epi.dose_response without by=", results)
    axes = panels(ax, [labelled(result.exposure, labels) for result in curves])
    for panel, result in zip(axes, curves, strict=True):
        _draw(panel, result)
        name_axes(panel, "", RATIOS[result.measure])
        panel.locator_params(axis="x", nbins=4)
    return axes


def _curves(result: DoseResponse) -> dict[str, pd.DataFrame]:
    if result.curve.index.nlevels == 1:
        return {RATIOS[result.measure]: result.curve}
    return {group: x.droplevel(0) for group, x in result.curve.groupby(level=0, sort=False)}


def _draw(ax: Axes, result: DoseResponse) -> list[Entry]:
    entries: list[Entry] = []
    for number, (name, curve) in enumerate(_curves(result).items()):
        curve, style = curve.sort_index(), line_style(number)
        marker = "o" if len(curve) < 10 else None
        (line,) = ax.plot(curve.iloc[:, 0], label=name, marker=marker, markersize=3, **style)
        band = shade(ax, curve.index, curve["lower"], curve["upper"], style["color"])
        overall, curved = (
            p[name] if isinstance(p, pd.Series) else p for p in (result.overall_p, result.bend_p)
        )
        tests = f"Overall {p_phrase(overall)}"
        tests += "" if np.isnan(curved) else f"\nNon-linearity {p_phrase(curved)}"
        entries.append(((band, line), legend_name(name, tests)))
    ax.margins(x=0.01)
    ax.set_xlim(ax.get_xlim())
    estimates = result.curve[[result.curve.columns[0], "lower", "upper"]].to_numpy(float).T
    effect_axis(ax, "y", estimates, result.measure)
    (low, high), measure = ax.get_ylim(), MEASURES[result.measure]
    ax.set_ylim(low * (low / high) ** _BARS if measure.is_ratio else low - (high - low) * _BARS)
    (dot,) = ax.plot([result.against], [measure.null], "D", color="black", markersize=4)
    bins = result.distribution
    heights = _BARS * bins["n"] / bins["n"].max()
    place: dict[str, Any] = {"align": "edge", "transform": ax.get_xaxis_transform(), "zorder": 0}
    bars = ax.bar(bins["left"], heights, bins["right"] - bins["left"], color=PALE, **place)
    return [*entries, (dot, f"Reference: {format_value(result.against)}"), (bars, "Distribution")]
