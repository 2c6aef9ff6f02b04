"""How a Cox model's coefficients drift with time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from skrisk._options import documented
from skrisk._text import listing, p_phrase
from skrisk.exceptions import InputError
from skrisk.linear_model import Cox
from skrisk.plot._arguments import DRAWING, Labels, term_words, wrong_kind
from skrisk.plot._canvas import GREY, GUIDE, line_style, name_axes, panels, shade

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12
# The share of residuals at each end that may lie off the axis, so that the curve can be seen.
_TAIL = 0.05


@documented(DRAWING)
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
    ax : matplotlib Axes, optional
        A panel for each term takes its place. By default a new figure, sized to the content.
    terms : list of str, optional
        The terms to draw. By default all, if there are at most 12.

    Returns
    -------
    list of matplotlib Axes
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
