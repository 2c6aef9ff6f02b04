"""What all plots share: the axes, one style, legends outside the data, and names as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

from skrisk._text import text_width
from skrisk.exceptions import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.axis import Axis
    from matplotlib.transforms import Transform
else:
    # The other modules take the name from here, so that none loads matplotlib before it draws.
    Axes = TypeVar("Axes")

FONT_SIZE = 9.0
#: The height of a line of text, in points.
LINE = 11.5
#: What a model's predictions are, by the ``scale`` of an importance.
SCALES = {
    "probability": "risk",
    "logit": "log odds",
    "mean": "outcome",
    "log_hazard": "log hazard",
    "score": "score",
}

_CJK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Source Han Sans",
    "WenQuanYi Zen Hei",
    "Hiragino Sans",
    "PingFang SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
    "Droid Sans Fallback",
)

# Okabe and Ito's palette, without the yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, PALE = "#666666", "#D0D0D0"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (2, 2)), "zorder": 1}
#: The points below the axes that tick labels and a one-line axis label take.
AXIS_DEPTH = 38

_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)))
_MARKERS = "os^DvPX<"
_LEGEND_WIDTH = 28
_PANEL_HEIGHT = 1.6
_MOST_VECTOR_POINTS = 4000

#: An artist, or a tuple of artists to overlay, and its name.
Entry = tuple[Any, str]


def plain(size: float = FONT_SIZE) -> dict[str, Any]:
    """Properties under which matplotlib draws a text as it is written."""
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    families = [*rcParams["font.family"], *(name for name in _CJK_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": size}


def bold(text: str, size: float = FONT_SIZE) -> dict[str, Any]:
    """Matplotlib complains of each fallback font that has no bold face, even if it is not used."""
    properties = plain(size) | {"fontweight": "bold"}
    if text.isascii():
        properties["fontfamily"] = properties["fontfamily"][:1]
    return properties


def wrap(name: object, width: int, most_lines: int = 5) -> str:
    """Break a name into lines. If it needs more, keep both ends, which tell names apart."""
    text = " ".join(str(name).split())
    if text_width(text) <= width:
        return text
    letters = width * len(text) // text_width(text)
    lines = textwrap.wrap(text, letters)
    if len(lines) > most_lines:
        start = text[: letters // 2] if most_lines == 1 else ""
        lines[most_lines - 1 :] = [f"{start}…{text[len(start) + 1 - letters :]}"]
    return "\n".join(lines)


def by_time(horizon: float | None) -> str:
    return "" if horizon is None else f" by time {horizon:g}"


def n_lines(text: str) -> int:
    return text.count("\n") + 1


def line_style(number: int) -> dict[str, Any]:
    """The cycles' lengths share no factor, so 35 lines all differ."""
    colour, dashes = COLOURS[number % len(COLOURS)], _DASHES[number % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.5}


def marker_style(number: int) -> dict[str, Any]:
    colour, marker = COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4.5, "linestyle": "none"}


def axes_for(ax: Axes | None, width: float, height: float, least_height: float = 2) -> Axes:
    """Style the caller's axes, or those of a new figure of this size in inches.

    A caller's figure that holds nothing else grows if it is under ``least_height``, at which
    its text would collide.
    """
    from matplotlib.figure import Figure

    require_axes(ax)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    figure = ax.figure
    if isinstance(figure, Figure) and figure.axes == [ax] and figure.get_figheight() < least_height:
        figure.set_figheight(height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    return ax


def require_axes(ax: object) -> None:
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes | None):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")


def curve_axes(ax: Axes | None, names: Sequence[object], below: float = 0) -> Axes:
    """Axes with room for a legend of these names, and for ``below`` points of text."""
    legend = sum(n_lines(legend_name(name)) + 1.4 for name in names) * LINE / 72
    height, least = max(3.5, 1 + legend) + below / 72, max(2, legend) + below / 72
    return axes_for(ax, 7.5 if names else 5.5, height, least)


def panels(ax: Axes | None, names: Sequence[object], below: Sequence[str] = ()) -> list[Axes]:
    """Put a grid of small axes in the place of ``ax``, each titled by a name and a line."""
    count = len(names)
    n_columns = 2 if count in (1, 2, 4) else 3
    n_rows = -(-count // n_columns)
    titles = [wrap(name, 66 // min(n_columns, count), 5) for name in names]
    titles = [
        f"{title}\n{line}".rstrip() for title, line in zip_longest(titles, below, fillvalue="")
    ]
    height = 0.3 + n_rows * (
        _PANEL_HEIGHT + 0.5 * (n_rows == 1) + max(map(n_lines, titles)) * LINE / 72
    )
    ax = axes_for(ax, 7.5, height, 0.75 * height)
    if (spec := ax.get_subplotspec()) is None:
        raise InputError("ax must come from add_subplot or subplots, for panels to take its place.")
    figure, grid = ax.figure, spec.subgridspec(n_rows, min(n_columns, count))
    ax.remove()
    axes = [axes_for(figure.add_subplot(grid[at]), 0, 0, 0) for at in range(count)]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, **plain())
    return axes


def shade(ax: Axes, x: Any, lower: Any, upper: Any, colour: str) -> Any:
    """The band of a curve's intervals."""
    band = ax.fill_between(x, lower, upper, color=colour, alpha=0.14, linewidth=0)
    band.set_rasterized(len(x) > _MOST_VECTOR_POINTS)
    return band


def swatch(**style: Any) -> Any:
    """A legend's handle that stands for no artist; without a marker it is blank."""
    from matplotlib.lines import Line2D

    style.setdefault("linestyle", "none")
    return Line2D([], [], **style)


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")


def room(ax: Axes) -> tuple[float, float]:
    """The width and height, in points, that the axes and their labels have between them."""
    require_axes(ax)
    spec, box = ax.get_subplotspec(), ax.get_position()
    width, height = (72 * pixels / ax.figure.dpi for pixels in ax.figure.bbox.size)
    if spec is None:
        return width * box.width, height * box.height
    n_rows, n_columns = spec.get_gridspec().get_geometry()
    return width * len(spec.colspan) / n_columns, height * len(spec.rowspan) / n_rows


def shifted(ax: Axes, transform: Transform, right: float = 0, down: float = 0) -> Transform:
    """Move by a distance in points, which holds however the layout resizes the axes."""
    from matplotlib.transforms import ScaledTranslation

    return transform + ScaledTranslation(right / 72, -down / 72, ax.figure.dpi_scale_trans)


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(x, **plain())
    ax.set_ylabel(y, **plain())


def legend_name(name: object, figures: str = "") -> str:
    return f"{wrap(name, _LEGEND_WIDTH)}\n{figures}".rstrip()


def legend_beside(ax: Axes, entries: Sequence[Entry], title: str = "") -> None:
    _legend(ax, entries, title, loc="upper left", bbox_to_anchor=(1.02, 1))


def legend_below(ax: Axes, entries: Sequence[Entry]) -> None:
    """For plots whose sides are taken by text."""
    widest = max(text_width(name) for _, name in entries)
    columns = int(0.5 * room(ax)[0] / (0.55 * FONT_SIZE * (widest + 6)))
    depth = AXIS_DEPTH + LINE * (n_lines(ax.get_xlabel()) - 1)
    place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": shifted(ax, ax.transAxes, down=depth)}
    _legend(ax, entries, "", loc="upper center", ncols=max(columns, 1), columnspacing=1, **place)


def _legend(ax: Axes, entries: Sequence[Entry], title: str, **place: Any) -> None:
    # The names go in afterwards, because legend() drops those that start with an underscore.
    handles, blanks = [handle for handle, _ in entries], [" "] * len(entries)
    style: Any = {"frameon": False, "alignment": "left", "handlelength": 2.5, "borderaxespad": 0}
    legend = ax.legend(handles, blanks, title=title, fontsize=FONT_SIZE, **style, **place)
    properties = plain()
    legend.get_title().set(**properties)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **properties)
