"""What a model does with each variable, in everybody and in one person."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk._pipelines import flatten
from skrisk._text import format_value, listing
from skrisk._typing import Floats
from skrisk.exceptions import InputError
from skrisk.plot._arguments import DRAWING, PANELS, Labels, labelled, leading, wrong_kind
from skrisk.plot._canvas import COLOURS, GUIDE, Axes, line_style, marker_style, name_axes, panels
from skrisk.plot._rows import RowAxes
from skrisk.plot._text import plain, wrap

_MOST_LEVELS, _FEW_KNOTS = 8, 6
# A positive variable whose last knot is so many times the middle one gets a log axis.
_SKEWED = 8


@documented(PANELS)
def effects(
    model: Any,
    ax: Axes | None = None,
    *,
    features: Iterable[str] | str | None = None,
    max_features: int | None = 12,
    labels: Labels = None,
) -> list[Axes]:
    """Draw each variable's effect in an additive model, all on one scale, the strongest first.

    Zero is the average training row. A factor shows its eight commonest levels. The effect of a
    missing value, if the model has one, is written above the panel.

    Parameters
    ----------
    model : AdditiveLogistic or AdditiveCox
        Fitted; also at the end of a pipeline, or loaded from a file.
    features : list of str, optional
        The variables to draw, in this order.
    max_features : int or None, default=12
        Draw only so many. The last axis label says if some are left out.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skrisk import AdditiveLogistic, datasets, plot
    >>> model = AdditiveLogistic().fit(*datasets.load_nhanes(return_X_y=True))
    >>> plot.effects(model, Figure().add_subplot(), max_features=2)[0].get_title()
    'age'
    """
    expected = wrong_kind("effects", "a fitted AdditiveLogistic or AdditiveCox", model)
    if not hasattr(model, "predict"):
        raise expected
    predictor = flatten(model, "plot.effects").predictor
    design, coef, means = predictor.design, predictor.coef[0], predictor.means
    own = {x.name: (x, at) for x, at in zip(design.main, design.slices, strict=False) if x.width}
    if means is None or not (own and all(term.takes_missing for term, _ in own.values())):
        raise expected
    names = sorted(own, key=lambda name: -means[own[name][1]] @ coef[own[name][1]] ** 2)
    if features is not None:
        names = [features] if isinstance(features, str) else list(features)
        if not (names and set(names) <= set(own)):
            raise InputError(f"features must name some of {listing(own, 12)}, not {features!r}.")
    shown, note = leading(pd.DataFrame(index=names), max_features)
    drawn = [own[name] for name in shown.index]
    missing = [f"Missing: {x:+.2f}" if (x := coef[at][-1]) else "" for _, at in drawn]
    axes = panels(ax, [labelled(name, labels) for name in shown.index], missing)
    scale = "Log odds" if predictor.baseline is None else "Log hazard"
    for panel, (term, at) in zip(axes, drawn, strict=True):
        if term.breakpoints:
            _draw_curve(panel, np.array(term.breakpoints), coef[at][:-1])
        else:
            _draw_levels(panel, list(term.level_rows.values()), coef[at][:-1], means[at][:-1])
        panel.axhline(0, **GUIDE)
        name_axes(panel, note.strip() if panel is axes[-1] else "", scale)
    limits = np.array([panel.get_ylim() for panel in axes])
    for panel in axes:
        panel.set_ylim(limits.min(), limits.max())
    return axes


def _draw_curve(ax: Axes, knots: Floats, heights: Floats) -> None:
    if len(knots) > _FEW_KNOTS:
        # The outer knots are the most extreme values, and outliers would squeeze the rest.
        reach = (knots[-2] - knots[1]) / 2
        is_near = (knots > knots[1] - reach) & (knots < knots[-2] + reach)
        knots, heights = knots[is_near], heights[is_near]
    ax.plot(knots, heights, marker="o", markersize=2.5, **line_style(0))
    if knots[0] > 0 and knots[-1] > _SKEWED * np.median(knots):
        ax.set_xscale("log")
        ticks = [float(f"{x:.1g}") for x in np.geomspace(knots[0], knots[-1], 4)]
        ax.set_xticks(ticks, [f"{x:g}" for x in ticks])
        ax.minorticks_off()
    elif len(knots) <= 3:
        ax.set_xticks(knots)
    else:
        ax.locator_params(axis="x", nbins=4)


def _draw_levels(ax: Axes, levels: list[str], heights: Floats, shares: Floats) -> None:
    kept = np.sort(np.argsort(-shares, kind="stable")[:_MOST_LEVELS])
    names = [wrap(levels[at], 16, 1) for at in kept]
    is_crowded = len(names) * max(map(len, names), default=0) > 20
    turned: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.plot(heights[kept], **marker_style(0))
    ax.set_xticks(range(len(kept)), names, **plain(7.5), **turned if is_crowded else {})
    ax.set_xlim(-0.5, len(kept) - 0.5)


@documented(DRAWING)
def contributions(
    row: pd.Series | pd.DataFrame,
    ax: Axes | None = None,
    *,
    values: pd.Series | pd.DataFrame | None = None,
    max_features: int | None = 15,
    labels: Labels = None,
) -> Axes:
    """Draw what raises and what lowers one person's prediction, the largest first.

    Parameters
    ----------
    row : Series or DataFrame
        One row of a model's ``contributions``.
    values : Series or DataFrame, optional
        That person's row of ``X``, to write beside the names.
    max_features : int or None, default=15
        Draw only so many variables. One more bar is the sum of the others.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skrisk import AdditiveLogistic, datasets, plot
    >>> X, y = datasets.load_nhanes(return_X_y=True)
    >>> row = AdditiveLogistic().fit(X, y).contributions(X[:1])
    >>> ax = plot.contributions(row, Figure().add_subplot(), values=X[:1])
    >>> ax.get_yticklabels()[0].get_text()
    'age = 66'
    """
    parts = _one_row(row, "one row of a model's contributions, such as .iloc[0]")
    if not (parts.dtype.kind == "f" and len(parts) and np.isfinite(parts).all()):
        raise wrong_kind("contributions", "one row of a model's contributions", row)
    cells = {} if values is None else _one_row(values, "one row of X as values").to_dict()
    parts = parts.iloc[np.argsort(-parts.abs().to_numpy(), kind="stable")]
    sizes = leading(parts.to_frame(), max_features)[0].iloc[:, 0]
    names = [labelled(x, labels) + (_value(cells[x]) if x in cells else "") for x in sizes.index]
    widths = sizes.tolist()
    if n_others := len(parts) - len(sizes):
        names, widths = [*names, f"{n_others:,} more"], [*widths, parts.sum() - sizes.sum()]
    figures = [f"{width:+z.2f}" for width in widths]
    rows = RowAxes.draw(ax, names, figures=["Effect", *figures])
    rows.stripe()
    rows.ax.barh(rows.y, widths, 0.9, color=[COLOURS[int(width > 0)] for width in widths])
    rows.ax.axvline(0, **GUIDE)
    rows.write_beside("Effect", figures)
    total = f"Linear predictor against the average training row\n(in all, {parts.sum():+z.2f})"
    name_axes(rows.ax, total)
    return rows.ax


def _one_row(given: object, expected: str) -> pd.Series:
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        return given.iloc[0]
    if not isinstance(given, pd.Series):
        raise wrong_kind("contributions", expected, given)
    return given


def _value(cell: Any) -> str:
    return " (missing)" if pd.isna(cell) else f" = {format_value(cell)}"
