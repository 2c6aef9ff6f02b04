"""Cut a continuous variable into bands, at its quantiles or at given values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np

from skrisk._data.columns import Factor, Numeric
from skrisk._data.readers import read_vector
from skrisk._sampling.weights import quantiles
from skrisk._typing import Floats, VectorLike
from skrisk.exceptions import InputError

#: A variable with no more values than this is a set of levels.
FEW_VALUES = 5
MOST_BANDS = 100


def read_values(values: VectorLike, name: str) -> Floats:
    """One or more values of a continuous variable, given as the option ``name``."""
    column = read_vector(np.atleast_1d(values), name, "numeric")
    if not (isinstance(column, Numeric) and column.values.size) or column.missing.any():
        raise InputError(f"{name} must hold at least one number, and none that is missing.")
    return column.values.astype(float)


@dataclass(frozen=True)
class Distribution:
    """The observed values of a continuous variable, with their frequency weights."""

    name: str
    values: Floats
    people: Floats

    @classmethod
    def of(cls, column: Numeric, people: Floats) -> Self:
        values = column.values[~column.missing].astype(float)
        if not len(values) or not np.ptp(values):
            raise InputError(
                f"Column {column.name!r} has one value, so there is nothing to compare."
            )
        return cls(column.name, values, people[~column.missing])

    def quantiles(self, shares: Sequence[float] | Floats) -> Floats:
        return quantiles(self.values, np.asarray(shares), self.people)


@dataclass(frozen=True)
class Bands:
    """Ascending intervals between ``edges``; an edge belongs to the band on its ``side``."""

    name: str
    edges: Floats
    labels: tuple[str, ...]
    side: Any = "left"

    @classmethod
    def of_values(cls, found: Distribution) -> Self:
        values = np.unique(found.values)
        return cls(found.name, (values[1:] + values[:-1]) / 2, tuple(written(values)))

    @classmethod
    def of_quantiles(cls, found: Distribution, option: int | VectorLike) -> Self:
        """Tied quantiles are merged, and the bands then have no numbers."""
        if isinstance(option, Integral) and 2 <= int(option) <= MOST_BANDS:
            shares = np.arange(1, int(option)) / int(option)
        else:
            shares = np.setdiff1d(read_values(option, "quantiles"), [0, 1])
        if not (0 < len(shares) < MOST_BANDS and 0 < shares[0] <= shares[-1] < 1):
            raise InputError(
                f"quantiles must be a number of bands from 2 to {MOST_BANDS}, or shares between 0 "
                f"and 1 at which to cut, not {option!r}."
            )
        distinct, cuts = np.unique(found.values), found.quantiles(shares)
        cuts = np.where(cuts < distinct[-1], cuts, distinct[-2])
        edges = cuts[np.unique(np.searchsorted(distinct, cuts, "right"), return_index=True)[1]]
        ends = written(edges, 4)
        labels = [
            f"\N{LESS-THAN OR EQUAL TO}{ends[0]}",
            *(f">{a} to {b}" for a, b in pairwise(ends)),
        ]
        labels.append(f">{ends[-1]}")
        if len(edges) == len(shares):
            labels = [f"Q{at} ({label})" for at, label in enumerate(labels, 1)]
        return cls(found.name, edges, tuple(labels))

    @classmethod
    def of_cuts(cls, found: Distribution, cuts: VectorLike) -> Self:
        edges = np.unique(read_values(cuts, "cuts"))
        ends = written(edges)
        labels = [f"<{ends[0]}", *(f"{a} to <{b}" for a, b in pairwise(ends))]
        labels.append(f"\N{GREATER-THAN OR EQUAL TO}{ends[-1]}")
        bands = cls(found.name, edges, tuple(labels), "right")
        sizes = np.bincount(bands.codes(found.values), minlength=len(labels))
        if len(labels) > MOST_BANDS or not sizes.all():
            raise InputError(
                f"cuts must make at most {MOST_BANDS} bands of {found.name!r}, each with some "
                "rows. List only the inner edges, such as [25, 30]."
            )
        return bands

    def codes(self, values: Floats) -> Any:
        # A value stored in float32 must fall on the edge that it was written as.
        is_single = self.side == "right" and np.array_equal(values, values.astype(np.float32), True)
        edges = self.edges.astype(np.float32) if is_single else self.edges
        return np.where(np.isnan(values), -1, np.searchsorted(edges, values, self.side))

    def medians(self, found: Distribution) -> dict[str, float]:
        members = (self.codes(found.values) == at for at in range(len(self.labels)))
        medians = (quantiles(found.values[x], np.array([0.5]), found.people[x]) for x in members)
        return {label: float(x[0]) for label, x in zip(self.labels, medians, strict=True)}

    def factor(self, values: Floats) -> Factor:
        return Factor(self.name, self.codes(values), self.labels, order=self.labels)


def written(values: Floats, fewest: int = 6) -> list[str]:
    """The numbers with so many significant digits, or more to tell them apart or to reach 1."""
    n_whole = len(f"{np.abs(values).max(initial=0):.0f}")
    for digits in range(min(max(fewest, n_whole), 17), 18):
        texts = [np.format_float_positional(x, digits, False, False, "-") for x in values]
        if len(set(texts)) == len(texts):
            break
    return texts
