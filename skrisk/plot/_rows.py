"""The layout of plots that have one named row per variable, term or model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrisk._text import text_width
from skrisk._typing import Bools, Floats
from skrisk.plot._canvas import (
    COLOURS,
    Axes,
    Entry,
    axes_for,
    legend_name,
    marker_style,
    room,
    shifted,
)
from skrisk.plot._text import FONT_SIZE, LINE, bold, n_lines, plain, wrap

_NAME_WIDTH = 40
_LETTER = 0.58 * FONT_SIZE
_GAP = 0.45
_SMALLEST_FONT = 5.0


@dataclass(frozen=True)
class RowAxes:
    """Axes whose y unit is a line of text; ``y`` is each row's middle, from the top down."""

    ax: Axes
    y: Floats
    spread: float
    font_size: float

    @classmethod
    def draw(
        cls,
        ax: Axes | None,
        names: Iterable[object],
        *,
        n_series: int = 1,
        legend: Iterable[object] = (),
        figures: Sequence[str] = ("",),
        inches: float = 4.8,
    ) -> RowAxes:
        """Name the rows, leaving room for a legend below and figures beside ``inches`` of plot."""
        margin = 60 + LINE * sum(n_lines(legend_name(name)) + 0.4 for name in legend)
        beside = _LETTER * max(map(text_width, figures))
        free = np.inf if ax is None else room(ax)[0] - beside
        width = int(np.clip(0.45 * free / _LETTER, 12, _NAME_WIDTH))
        labels = [wrap(name, width) for name in names]
        spread = min(0.45 * (n_series - 1), 0.3 * n_series)
        heights = np.maximum([n_lines(label) for label in labels], spread + 0.9) + _GAP
        needed = LINE * heights.sum()
        inches += (beside + _LETTER * max(map(text_width, labels))) / 72
        ax = axes_for(ax, inches, (max(needed, 60) + margin) / 72, (0.75 * needed + margin) / 72)
        size = np.clip(FONT_SIZE * 1.1 * (room(ax)[1] - margin) / needed, _SMALLEST_FONT, FONT_SIZE)
        y = np.cumsum(heights) - heights / 2
        ax.tick_params(axis="y", length=0, pad=6)
        ax.set_yticks(y, labels, **plain(size))
        ax.set_ylim(heights.sum() + _GAP, -_GAP)
        return cls(ax, y, spread, float(size))

    @classmethod
    def of_estimates(
        cls,
        ax: Axes | None,
        names: Iterable[object],
        values: Floats,
        heading: str,
        figures: Sequence[str],
    ) -> RowAxes:
        """The whole plot of one estimate to a row, with its figures beside it."""
        rows = cls.draw(ax, names, figures=[heading, *figures])
        rows.stripe()
        rows.intervals(values, heading, COLOURS[0])
        rows.write_beside(heading, figures)
        return rows

    def intervals(
        self,
        values: Floats,
        name: str,
        colour: str,
        *,
        at: Bools | slice = slice(None),
        is_hollow: bool = False,
    ) -> Any:
        """Draw columns of estimates, lower limits and upper limits in the rows ``at``."""
        estimate, lower, upper = values.T
        self.ax.hlines(self.y[at], lower, upper, colour, linewidth=1.2, label=name)
        self.ax.locator_params(axis="x", nbins=4)
        style = marker_style(0)
        style.update(color=colour, mfc="white" if is_hollow else colour)
        (dots,) = self.ax.plot(estimate, self.y[at], label=name, clip_on=False, zorder=3, **style)
        dots.set_in_layout(False)
        return dots

    def dodged(self, n_series: int) -> Floats:
        """Each series' own height within the rows, shape (n_series, n_rows)."""
        return self.y + np.linspace(-self.spread / 2, self.spread / 2, n_series)[:, None]

    def dots(self, table: pd.DataFrame) -> list[Entry]:
        """Draw each column of the table with a marker of its own."""
        self.stripe()
        entries = []
        for number, y in enumerate(self.dodged(table.shape[1])):
            values = table.iloc[:, number].to_numpy(float)
            (dots,) = self.ax.plot(values, y, clip_on=False, zorder=3, **marker_style(number))
            dots.set(label=str(table.columns[number]), in_layout=False)
            entries.append((dots, legend_name(table.columns[number])))
        return entries

    def stripe(self) -> None:
        """Shade every other row, which leads the eye from a name to its marks."""
        top = 0.0
        for number, middle in enumerate(self.y):
            bottom = 2 * middle - top
            if number % 2 == 0:
                self.ax.axhspan(top, bottom, color="#F3F3F3", linewidth=0, zorder=0)
            top = bottom

    def write_beside(self, heading: str, figures: Sequence[str], after: int = 0) -> None:
        """Write a column of text to the right of the axes, ``after`` so many letters."""
        ax, properties = self.ax, plain(self.font_size)
        beside = shifted(
            ax, ax.get_yaxis_transform(), right=10 + after * _LETTER * self.font_size / FONT_SIZE
        )
        ax.text(1, -_GAP, heading, transform=beside, va="bottom", **bold(heading, self.font_size))
        for y, text in zip(self.y, figures, strict=True):
            ax.text(1, y, text, transform=beside, va="center_baseline", **properties)
