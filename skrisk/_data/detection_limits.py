"""Measurements beyond a detection limit, which laboratories report as "<3.66" or ">1210"."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from skrisk._data.cells import Cells
from skrisk._data.columns import label_of
from skrisk._data.text import AT_LIMIT


def _read(cell: object) -> tuple[int, object]:
    """-1 for a cell below a limit, 1 for one above and else 0; and the value that it counts as."""
    if not (isinstance(cell, str) and (found := AT_LIMIT.fullmatch(label_of(cell)))):
        return 0, cell
    limit = float(found[2])
    return (-1, limit / 2) if found[1] in "<≤" else (1, limit)


def with_limits_as_values(cells: Cells, codes: Collection[str]) -> Cells:
    """A value below a limit counts as half of it, and one above a limit as the limit."""
    values = [cell if label_of(cell) in codes else _read(cell)[1] for cell in cells.values]
    return replace(cells, values=values)


def count_beyond_limits(cells: Cells) -> tuple[int, int]:
    """The rows below a limit, and those above one."""
    sides = np.array([*(_read(cell)[0] for cell in cells.values), 0])[cells.codes]
    return int(np.count_nonzero(sides < 0)), int(np.count_nonzero(sides > 0))
