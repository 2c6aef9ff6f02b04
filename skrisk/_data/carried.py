"""Declarations that travel with a table, from one step of a pipeline to the next.

They are plain lists and dicts by column name: a frame has them in ``attrs``, where pandas keeps
them through selections, and an array in its dtype's metadata.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skrisk._typing import TableLike

_KEY = "skrisk"


def carried(source: TableLike) -> Mapping[str, Any]:
    """The declarations that an earlier step left with this table."""
    is_array = isinstance(source, np.ndarray)
    holder = source.dtype.metadata if is_array else getattr(source, "attrs", None)
    return holder.get(_KEY, {}) if isinstance(holder, Mapping) else {}


def carrying(output: TableLike, **declarations: Any) -> TableLike:
    """A table that skrisk has just made, with these declarations in place of any earlier ones."""
    if not (any(declarations.values()) or carried(output)):
        return output
    if isinstance(output, np.ndarray):
        return output.view(np.dtype(output.dtype.str, metadata={_KEY: declarations}))
    if hasattr(output, "__dict__"):
        output.attrs = {**getattr(output, "attrs", {}), _KEY: declarations}
    return output
