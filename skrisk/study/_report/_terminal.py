"""The study's main results as plain text."""

import textwrap
from collections.abc import Iterable
from itertools import zip_longest

from skrisk._text import text_width
from skrisk.study._report._document import Block, Paragraph, Table, printable

_WIDTH = 79
_NAME_WIDTH = 36
_MOST_ROWS = 60


def as_text(blocks: Iterable[Block]) -> str:
    """Figures are left out."""
    shown = (x for x in blocks if isinstance(x, Paragraph | Table))
    return "\n\n".join(_wrapped(x.text) if isinstance(x, Paragraph) else _table(x) for x in shown)


def _wrapped(text: str, width: int = _WIDTH, indent: str = "") -> str:
    return textwrap.fill(printable(text), width, initial_indent=indent, subsequent_indent=indent)


def _lines(cells: Iterable[str]) -> list[tuple[str, ...]]:
    """A row whose cells may have several lines."""
    return list(zip_longest(*(printable(cell).split("\n") for cell in cells), fillvalue=""))


def _table(table: Table) -> str:
    """Names to the left and figures to the right."""
    head, body = _lines(table.headings), []
    for row in table.rows[:_MOST_ROWS]:
        body += _lines([_wrapped(row.cells[0], _NAME_WIDTH, "  " * row.depth), *row.cells[1:]])
    widths = [max(map(text_width, column)) for column in zip(*head, *body, strict=True)]
    lines = []
    for line in [*head, tuple("-" * width for width in widths), *body]:
        pads = [" " * (width - text_width(cell)) for cell, width in zip(line, widths, strict=True)]
        figures = [pad + cell for pad, cell in zip(pads[1:], line[1:], strict=True)]
        lines.append("  ".join([line[0] + pads[0], *figures]).rstrip())
    if (n_more := len(table.rows) - _MOST_ROWS) > 0:
        lines.append(f"... and {n_more:,} more in the report")
    notes = [_wrapped(" ".join(table.notes))] if table.notes else []
    return "\n".join([_wrapped(table.caption), *lines, *notes])
