"""The flow diagram of a study's participants."""

from typing import Any

import pandas as pd

from skrisk._options import documented
from skrisk.plot._arguments import DRAWING, is_table, wrong_kind
from skrisk.plot._canvas import GREY, Axes, axes_for
from skrisk.plot._text import LINE, n_lines, plain, wrap

_LEFT_OUT = "left out: "
# The boxes' edges, as shares of the width, and their padding and gaps, in lines of text.
_MAIN, _SIDE = (0.01, 0.49), (0.51, 0.99)
_PADDING, _GAP = 0.9, 0.7
_LETTERS = 44


@documented(DRAWING)
def flow(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the rows that remain at each stage, and beside them those that were left out.

    Parameters
    ----------
    table : DataFrame
        The ``rows`` and ``cases`` by stage, such as a study's ``flow_``. A stage whose name starts
        with "left out: " is drawn at the side.
    """
    if not is_table(table, ["rows", "cases"]):
        raise wrong_kind("flow", "a study's flow_", table)
    boxes = [
        _box(str(stage), rows, cases)
        for stage, rows, cases in table[["rows", "cases"]].itertuples()
    ]
    depth = sum(n_lines(text) + _PADDING + _GAP for _, text in boxes) + len(boxes) * _GAP
    inches = 0.2 + depth * LINE / 72
    ax = axes_for(ax, 6.7, inches, inches)
    shift = 0 if any(edges is _SIDE for edges, _ in boxes) else 0.25
    ax.set(xlim=(-shift, 1 - shift), ylim=(depth, -_GAP))
    ax.set_axis_off()
    top, last_main, spine = 0.0, None, sum(_MAIN) / 2
    for edges, text in boxes:
        bottom = top + n_lines(text) + _PADDING
        left, right = edges
        ax.fill([left, right, right, left], [top, top, bottom, bottom], fc="none", ec=GREY, lw=0.9)
        ax.text((left + right) / 2, (top + bottom) / 2, text, ha="center", va="center", **plain())
        if edges is _SIDE:
            _arrow(ax, (spine, (top + bottom) / 2), (left, (top + bottom) / 2))
        else:
            if last_main is not None:
                _arrow(ax, (spine, last_main), (spine, top))
            last_main = bottom
        top = bottom + 2 * _GAP
    return ax


def _box(stage: str, rows: float, cases: float) -> tuple[tuple[float, float], str]:
    is_aside = stage.startswith(_LEFT_OUT)
    counts = f"n = {rows:,.0f}" + (f"; cases: {cases:,.0f}" if cases > 0 else "")
    return (
        _SIDE if is_aside else _MAIN,
        f"{wrap(stage[:1].upper() + stage[1:], _LETTERS)}\n{counts}",
    )


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style: dict[str, Any] = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)
