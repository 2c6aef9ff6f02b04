"""The flow diagram of a study's participants."""

from typing import Any

import pandas as pd

from skrisk._options import documented
from skrisk.plot._arguments import DRAWING, is_table, wrong_kind
from skrisk.plot._canvas import GREY, LINE, Axes, axes_for, n_lines, plain, wrap

_LEFT_OUT, _ARM = "left out: ", "arm: "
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
        with "left out: " is drawn at the side, and those that start with "arm: " side by side at
        the bottom.
    """
    if not is_table(table, ["rows", "cases"]):
        raise wrong_kind("flow", "a study's flow_", table)
    stages = [(str(stage), n, cases) for stage, n, cases in table[["rows", "cases"]].itertuples()]
    boxes = [(x[0].startswith(_LEFT_OUT), _text(*x)) for x in stages if not x[0].startswith(_ARM)]
    arms = [(x[0].removeprefix(_ARM), *x[1:]) for x in stages if x[0].startswith(_ARM)]
    below = [_text(*x, letters=min(2 * _LETTERS // len(arms) - 2, _LETTERS)) for x in arms]
    lines: list[float] = [n_lines(text) for _, text in boxes]
    lines += [max(map(n_lines, below)) + _GAP] if below else []
    depth = sum(lines) + len(lines) * (_PADDING + 2 * _GAP)
    inches = 0.2 + depth * LINE / 72
    ax = axes_for(ax, 6.7, inches, inches)
    shift = 0 if any(is_aside for is_aside, _ in boxes) else 0.25
    ax.set(xlim=(-shift, 1 - shift), ylim=(depth, -_GAP))
    ax.set_axis_off()
    top, last_main, spine = 0.0, None, sum(_MAIN) / 2
    for is_aside, text in boxes:
        bottom = _box(ax, _SIDE if is_aside else _MAIN, top, n_lines(text), text)
        if is_aside:
            _arrow(ax, (spine, (top + bottom) / 2), (_SIDE[0], (top + bottom) / 2))
        else:
            if last_main is not None:
                _arrow(ax, (spine, last_main), (spine, top))
            last_main = bottom
        top = bottom + 2 * _GAP
    for at, text in enumerate(below):
        left, right = at / len(below) + 0.01 - shift, (at + 1) / len(below) - 0.01 - shift
        _box(ax, (left, right), top + _GAP, max(map(n_lines, below)), text)
        middle, bar = (left + right) / 2, top - _GAP
        ax.plot([spine, spine, middle], [last_main or 0, bar, bar], color=GREY, lw=1)
        _arrow(ax, (middle, bar), (middle, top + _GAP))
    return ax


def _text(stage: str, rows: float, cases: float, letters: int = _LETTERS) -> str:
    counts = f"n = {rows:,.0f}" + (f"; cases: {cases:,.0f}" if cases > 0 else "")
    return f"{wrap(stage[:1].upper() + stage[1:], letters)}\n{counts}"


def _box(ax: Axes, edges: tuple[float, float], top: float, height: int, text: str) -> float:
    """Return its bottom."""
    (left, right), bottom = edges, top + height + _PADDING
    ax.fill([left, right, right, left], [top, top, bottom, bottom], fc="none", ec=GREY, lw=0.9)
    ax.text((left + right) / 2, (top + bottom) / 2, text, ha="center", va="center", **plain())
    return bottom


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style: dict[str, Any] = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)
