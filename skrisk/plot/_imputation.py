"""The chains of a multiple imputation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd

from skrisk._options import documented
from skrisk.epi import ImputedData
from skrisk.exceptions import InputError
from skrisk.plot._arguments import DRAWING, Labels, is_table, labelled, leading, wrong_kind
from skrisk.plot._canvas import COLOURS, name_axes, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STATISTICS = {"mean": "Mean", "sd": "SD"}


@documented(DRAWING)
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
    ax : matplotlib Axes, optional
        A panel for each variable takes its place. By default a new figure, sized to the content.
    statistic : {"mean", "sd"}, default="mean"
        What to draw of the imputed values.
    max_features : int or None, default=12
        Draw only the first so many variables. The last axis label says if some are left out.

    Returns
    -------
    list of matplotlib Axes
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
