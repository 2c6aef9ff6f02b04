"""The values at which a column's partial dependence is evaluated, and their weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._data import Numeric, Table, stored_cells, with_cells, with_numbers
from skrisk._typing import Floats, Ints, TableLike
from skrisk.exceptions import InputError

_POINTS = 50
_FEWEST_QUANTILES = 10
_FIRM_POINTS = 51


@dataclass(frozen=True)
class Grid:
    """Values of the column at ``position``, and the share of the rows that each stands for.

    ``donors`` holds a row that has each value, so that cells of any dtype can be copied as they
    are. It is None for numbers that no row has.
    """

    position: int
    values: NDArray[Any]
    shares: Floats
    donors: Ints | None
    is_numeric: bool

    def substitute(self, table: Table, rows: Ints, points: Ints) -> TableLike:
        """A copy of ``rows``, each with the column set to its entry of ``points``."""
        if self.donors is None:
            return with_numbers(table, rows, self.position, self.values[points])
        return with_cells(table, rows, self.position, self.donors[points])

    def on_imputed(self, given: Table, imputed: Table) -> "Grid":
        """The grid on the imputed rows, where a missing value becomes a typical imputed one."""
        if self.donors is None or not pd.isna(self.values[-1]):
            return self
        lost = np.flatnonzero(given.read(self.position).missing)
        column = imputed.read(self.position)
        if isinstance(column, Numeric):
            typical = np.abs(column.values[lost] - column.values[lost].mean()).argmin()
        else:
            typical = np.argmax(column.codes[lost] == np.bincount(column.codes[lost]).argmax())
        return replace(self, donors=np.append(self.donors[:-1], lost[typical]))


def make_grid(
    table: Table, position: int, weights: Floats, *, method: str, is_factor: bool
) -> Grid:
    """The grid of one column; ``weights`` are positive and sum to one."""
    try:
        column = table.read(position, "factor" if is_factor else "auto")
    except InputError:
        # IDs, dates and untidy text are for the estimator to judge. They get quantiles of
        # their sorted cells.
        column = None
    if isinstance(column, Numeric):
        keys = column.values
    else:
        cells = stored_cells(table, position)
        keys = np.where(cells.codes < 0, np.nan, cells.codes)
    is_numeric, missing = isinstance(column, Numeric), np.isnan(keys)
    distinct, shares = _distinct(keys, weights)
    if method == "firm" and is_numeric and len(distinct):
        return _even_grid(position, distinct.astype(float), keys)
    if len(distinct) > _POINTS and (is_numeric or column is None):
        points, shares = _quantiles(shares)
        distinct = distinct[points]
    donors = _donors(keys, distinct)
    if missing.all() or (missing.any() and method != "firm"):
        donors, shares = np.append(donors, missing.argmax()), np.append(shares, weights @ missing)
    if method == "firm":
        shares = np.ones(len(donors))
    if is_numeric:
        values = keys[donors].astype(float)
    else:
        values = np.fromiter([*cells.values, None], dtype=object)[cells.codes[donors]]
    return Grid(position, values, shares / shares.sum(), donors, is_numeric)


def _distinct(keys: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The keys in increasing order, NaN left out, and the total weight of each."""
    # Sorting is several times as fast as finding the order.
    order = np.argsort(keys) if np.ptp(weights) else None
    ordered = np.sort(keys) if order is None else keys[order]
    ordered = ordered[: np.searchsorted(ordered, ordered.dtype.type(np.nan))]
    starts = np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))
    if order is None:
        return ordered[starts], np.diff(starts, append=len(ordered)) * weights[0]
    return ordered[starts], np.add.reduceat(weights[order[: len(ordered)]], starts)


def _donors(keys: Floats, wanted: Floats) -> Ints:
    """The first row that has each of these keys."""
    return np.array([np.argmax(keys == key) for key in wanted.astype(keys.dtype)], dtype=int)


def _quantiles(shares: Floats) -> tuple[Ints, Floats]:
    """Choose among many sorted values: the common ones, and quantiles of the others."""
    # The margin keeps rounding from deciding about a value whose share is exactly the limit.
    is_common = shares > shares.sum() / _POINTS * (1 + 1e-9)
    common, others = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    cumulative = np.cumsum(shares[others])
    n_pairs = round(_POINTS / 2 * cumulative[-1] / shares.sum() + 1e-9)
    even = np.linspace(0, 1, max(_FEWEST_QUANTILES, 2 * n_pairs) + 1)
    # Slices are narrower in the tails, which hold most of the variance of a skewed variable.
    edges = (even - 0.1 * np.sin(2 * np.pi * even)) * cumulative[-1]
    medians = others[np.searchsorted(cumulative, (edges[:-1] + edges[1:]) / 2)]
    # The lowest and highest values may be gross errors, so they stand for no other row.
    chosen = np.concatenate([common, medians.clip(1, len(shares) - 2)])
    points, slot = np.unique(chosen, return_inverse=True)
    masses = np.concatenate([shares[common], np.diff(edges)])
    return points, np.bincount(slot, masses).astype(float)


def _even_grid(position: int, distinct: Floats, keys: Floats) -> Grid:
    values = np.linspace(distinct[0], distinct[-1], min(len(distinct), _FIRM_POINTS))
    at = np.searchsorted(distinct, values)
    observed = _donors(keys, values) if np.array_equal(distinct[at], values) else None
    return Grid(position, values, np.full(len(values), 1 / len(values)), observed, True)
