"""Users' names as plain text: wrapped, never read as mathematics, in a font that has them."""

import textwrap
from typing import Any

from skrisk._text import text_width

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
