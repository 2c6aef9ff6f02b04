"""Find the few values of a continuous variable that lie far from all others, as wrong units do."""

from collections.abc import Iterable

import numpy as np

from skrisk._data import Column, Numeric
from skrisk._typing import Floats

# Outliers are at most this share of a column, and beyond a gap so many times the others' range.
_MOST_OUTLIERS, _GAP = 0.02, 2
_FEWEST_ROWS, _FEWEST_VALUES = 50, 5
_PREVIEW_ROWS = 2000


def count_outliers(columns: Iterable[Column]) -> dict[str, int]:
    """By column that has any. They are kept, since nothing but the user knows them to be wrong."""
    counts = {x.name: _n_outliers(x.values) for x in columns if isinstance(x, Numeric)}
    return {name: count for name, count in counts.items() if count}


def _n_outliers(values: Floats) -> int:
    preview = values[:: 1 + len(values) // _PREVIEW_ROWS]
    if len(preview := np.sort(preview[~np.isnan(preview)])) < _FEWEST_ROWS:
        return 0
    low, high = preview[[len(preview) // 10, -1 - len(preview) // 10]]
    # Most columns end too near their middle to be worth sorting.
    if max(np.fmax.reduce(values) - high, low - np.fmin.reduce(values)) <= _GAP * (high - low):
        return 0
    ordered = np.sort(values[~np.isnan(values)])
    if np.count_nonzero(np.diff(ordered)) < _FEWEST_VALUES:
        return 0
    return _n_beyond_gap(ordered) + _n_beyond_gap(-ordered[::-1])


def _n_beyond_gap(ordered: Floats) -> int:
    """At the upper end. The others' range leaves out what may be outliers at the lower end."""
    most = max(3, int(_MOST_OUTLIERS * len(ordered)))
    top = ordered[-most - 1 :]
    spans = top[:-1] - ordered[most]
    is_gap = (np.diff(top) > _GAP * spans) & (spans > 0)
    return most - int(is_gap.argmax()) if is_gap.any() else 0
