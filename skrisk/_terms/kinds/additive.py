"""The terms of an additive model, which have an effect at each knot or level, and if missing.

Their coefficients are too many for a likelihood alone, so each says how they vary a priori.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skrisk._data.columns import Column, Factor, Numeric
from skrisk._data.ranges import rough_share, warn_if_blank
from skrisk._data.scales import require_usable_scale
from skrisk._data.table import Table
from skrisk._sampling import Weights
from skrisk._solvers.additive import LINE, MISSING, WAVE, CodedColumn
from skrisk._terms.kinds.base import MainTerm, Values, as_floats
from skrisk._terms.kinds.factor import FactorTerm
from skrisk._typing import Floats, Ints

_MOST_KNOTS = 16
# A knot is the mean of so many people's values, or a value that they share.
_PEOPLE_PER_KNOT = 5
# Knots are evenly spaced in normal scores up to this one, with one more at each extreme.
_OUTER_SCORE = 2.5
# For the fit, values are rounded to so many steps between two knots, which fit in a byte.
_STEPS = 16
# Standardising a nearly constant column would allow its few other rows any effect.
_LEAST_VARIANCE = 0.01
_DECLARED = ("missing_share", float), ("detection_limits", bool), ("missing_codes", tuple)


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveTerm(MainTerm):
    """The last coefficient is the effect of a missing value, which had about ``missing_share``.

    No imputer comes before it, so it keeps the user's declarations on its column itself.
    """

    takes_missing = True
    is_continuous = False
    missing_share: float
    missing_codes: tuple[str, ...]
    detection_limits: bool

    @property
    def points(self) -> list[str]:
        """The knots or levels, as text."""
        raise NotImplementedError

    @property
    def coef_names(self) -> list[str]:
        return [*(f"{self.name}[{point}]" for point in self.points), f"{self.name} (missing)"]

    @property
    def width(self) -> int:
        return len(self.points) + 1

    def words(self, labels: Mapping[str, str]) -> list[str]:
        return [f"{labels.get(self.name, self.name)}: {x}" for x in (*self.points, "missing")]

    def encode(self, column: Column) -> NDArray[Any]:
        if self.missing_share < 1:
            warn_if_blank(column, self.missing_share, "every row gets the same effect")
        return super().encode(column)

    def expand(self, values: Values) -> Floats:
        return np.column_stack([self.effect(values, unit) for unit in np.eye(self.width)])

    pieces = MainTerm.pieces

    def coded(self, column: Column, shares: Floats, n_waves: int) -> tuple[CodedColumn, Floats]:
        """The training rows as the solver takes them, and the mean of each coefficient's column."""
        codes, columns, means = self._coded(column, shares)
        known = means[:-1] / (means[:-1].sum() or 1)
        directions, kinds = self._directions(known, n_waves)
        basis = np.vstack([directions - known @ directions, np.zeros(len(kinds))])
        if means[-1] > 0 and means[:-1].any():
            basis = np.column_stack([basis, np.eye(self.width)[-1] - means[-1]])
            kinds = [*kinds, MISSING]
        return CodedColumn(codes, columns @ basis, np.array(kinds, int), basis), means

    def _coded(self, column: Column, shares: Floats) -> tuple[Ints, Floats, Floats]:
        """Each row's code, the term's columns at each code, and their exact means."""
        raise NotImplementedError

    def _directions(self, shares: Floats, n_waves: int) -> tuple[Floats, list[int]]:
        """Columns of effects at the knots or levels, which have ``shares``, and their kinds."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CurveTerm(AdditiveTerm):
    """Straight between the effects at neighbouring ``knots``, and flat beyond the outer ones."""

    kind = "curve"
    stored = (*_DECLARED, ("knots", as_floats))
    knots: Floats

    @cached_property
    def points(self) -> list[str]:
        texts = ([f"{knot:.{digits}g}" for knot in self.knots] for digits in range(6, 18))
        return next(own for own in texts if len(set(own)) == len(own))

    def effect(self, values: Values, coef: Floats) -> Floats:
        x = values[self.name]
        return np.where(np.isnan(x), coef[-1], np.interp(x, self.knots, coef[:-1]))

    def _coded(self, column: Column, shares: Floats) -> tuple[Ints, Floats, Floats]:
        size = len(self.knots)
        # A missing value takes the place after the last knot.
        places = self.effect({self.name: MainTerm.encode(self, column)}, np.arange(size + 1.0))
        below = places.astype(np.intp)
        above = np.bincount(below, shares * (places - below), size + 1)
        means = np.bincount(below, shares, size + 1) - above + np.roll(above, 1)
        # Rounding twice keeps the column's unit from deciding which way a tie goes.
        steps = np.rint((places * _STEPS).round(4)).clip(max=(size - 1) * _STEPS + 1)
        grid = np.append(np.arange((size - 1) * _STEPS + 1) / _STEPS, size)
        columns = np.maximum(1 - np.abs(grid[:, None] - np.arange(size + 1)), 0)
        return steps.astype(np.uint8), columns, means

    def _directions(self, shares: Floats, n_waves: int) -> tuple[Floats, list[int]]:
        """A line in the normal score, then ever faster and smaller waves."""
        if np.count_nonzero(shares) < 2:
            return np.empty((len(shares), 0)), []
        ranks = np.cumsum(shares) - shares / 2
        scores = ndtri(ranks.clip(1e-9, 1 - 1e-9))
        # Ranks alone would leave the tails without waves, and scores the middle.
        along = (ranks + (scores - scores[0]) / np.ptp(scores)) / 2
        speeds = np.arange(1, min(n_waves, len(shares) - 2) + 1)
        waves = np.cos(np.pi * np.outer(along, speeds)) / speeds
        line = (scores - shares @ scores) / (np.ptp(scores) if len(shares) == 2 else 1)
        line /= np.sqrt(shares @ line**2 + _LEAST_VARIANCE)
        return np.column_stack([line, waves]), [LINE, *[WAVE] * len(speeds)]


@dataclass(frozen=True, eq=False)
class LevelsTerm(AdditiveTerm, FactorTerm):
    """A factor without a reference level. A level that training did not see has the effect 0."""

    kind = "levels"
    stored = (*FactorTerm.stored, *_DECLARED)

    @property
    def points(self) -> list[str]:
        return list(self.levels)

    def effect(self, values: Values, coef: Floats) -> Floats:
        return np.insert(coef, -1, 0).take(values[self.name])

    def _coded(self, column: Column, shares: Floats) -> tuple[Ints, Floats, Floats]:
        codes = FactorTerm.encode(self, column) % self.width
        means = np.bincount(codes, shares, self.width).astype(float)
        return codes.astype(np.min_scalar_type(self.width)), np.eye(self.width), means

    def _directions(self, shares: Floats, n_waves: int) -> tuple[Floats, list[int]]:
        """Together the levels weigh as one line, so that two of them are the same as a flag."""
        scale = 1 / np.sqrt(shares @ (1 - shares) + 2 * _LEAST_VARIANCE)
        size = len(shares) * (len(shares) > 1)
        return scale * np.eye(len(shares), size), [LINE] * size


def additive_term(table: Table, position: int, weights: Weights) -> AdditiveTerm:
    """The term of a training column."""
    require_usable_scale(column := table.column(position))
    missing, shares = column.missing, weights.shares
    own: dict[str, Any] = {
        "missing_share": 1.0 if missing.all() else rough_share(float(shares[missing].sum())),
        "missing_codes": tuple(sorted(table.missing_codes.get(position, ()))),
        "detection_limits": column.name in table.detection_limits,
    }
    if isinstance(column, Factor) and not missing.all():
        factor = FactorTerm.learn(column.used(), shares)
        return LevelsTerm(factor.name, factor.levels, factor.shares, **own)
    if isinstance(column, Factor):
        # Text may yet come, and a level without an effect lets the column be read as such.
        return LevelsTerm(column.name, column.levels[:1] or ("(none)",), np.ones(1), **own)
    return CurveTerm(column.name, _knots(column.take(~missing), weights.people[~missing]), **own)


def _knots(column: Numeric, people: Floats) -> Floats:
    """No participant's own value: each is shared by several, or the mean of neighbouring ones."""
    if (people == 1).all():
        distinct, counts = np.unique(column.values, return_counts=True)
    else:
        distinct, codes = np.unique(column.values, return_inverse=True)
        counts = np.bincount(codes, people)
    if not len(distinct := distinct.astype(float)):
        return np.zeros(1)
    if len(distinct) <= _MOST_KNOTS and counts.min() >= _PEOPLE_PER_KNOT:
        return distinct
    ends = np.append(0, np.cumsum(counts))
    n_groups = max(int(ends[-1]) // _PEOPLE_PER_KNOT, 2)
    reach = min(_OUTER_SCORE, -ndtri(0.5 / n_groups))
    ranks = ndtr(np.linspace(-reach, reach, _MOST_KNOTS - 2)[: _MOST_KNOTS // 2 - 1])
    lower = np.append(0, ranks * n_groups).astype(int)
    size, middle = ends[-1] / n_groups, distinct[len(distinct) // 2]
    first = np.union1d(lower, n_groups - 1 - lower) * size
    totals = np.append(0, np.cumsum(counts * (distinct - middle)))
    means = (np.interp(first + size, ends, totals) - np.interp(first, ends, totals)) / size + middle
    # Tied values are their own mean, whatever the rounding.
    low, high = (distinct[np.searchsorted(ends, first + x) - 1] for x in (1e-6, size - 1e-6))
    return np.unique(means.clip(low, high))
