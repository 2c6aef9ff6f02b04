"""The influence plot of a logistic model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk.linear_model import Logistic
from skrisk.plot._arguments import DRAWING, is_table, wrong_kind
from skrisk.plot._canvas import GREY, GUIDE, Entry, axes_for, legend_below, marker_style, name_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ["outcome", "leverage", "standardized_residual", "cooks_distance"]


@documented(DRAWING)
def influence(model: Logistic | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each row's residual against its leverage; a marker's area grows with Cook's distance.

    No row is named: look the large ones up in ``diagnostics()``. A row that alone determines a
    coefficient has no residual, and is drawn as a vertical line at its leverage.

    Parameters
    ----------
    model : Logistic or DataFrame
        A fitted model, or its ``diagnostics()``, which is where to name the ``event``.

    Returns
    -------
    matplotlib Axes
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
    from matplotlib.lines import Line2D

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
        entries.append((Line2D([], [], **style), name))
    return entries
