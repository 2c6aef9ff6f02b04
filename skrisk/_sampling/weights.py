"""Read weights, which are either frequency weights or sampling weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skrisk._data.limits import MAX_WEIGHT
from skrisk._data.readers import read_numbers
from skrisk._typing import Bools, Floats, Ints, VectorLike
from skrisk.exceptions import InputError

# scikit-learn checks that weights equal repeated rows on up to 45 of them.
_FEW_ROWS, _SMALL_COUNT = 45, 10


@dataclass(frozen=True)
class Weights:
    """One non-negative weight per row; all ones when none were given.

    ``repeats`` holds frequency weights that were then multiplied by sampling weights.
    """

    values: Floats
    are_frequencies: bool
    repeats: Floats | None = None

    def take(self, rows: Ints | Bools) -> "Weights":
        repeats = None if self.repeats is None else self.repeats[rows]
        return Weights(self.values[rows], self.are_frequencies, repeats)

    def times(self, factors: Floats) -> "Weights":
        """Sampling weights for the same people."""
        people = self.people
        return Weights(self.values * factors, False, people if (people > 1).any() else None)

    def repeated(self, times: Floats) -> "Weights":
        """As if each row came so many ``times``. Any fraction is a sampling weight."""
        copies = np.rint(times)
        if self.are_frequencies and (copies == times).all():
            return Weights(self.values * times, True)
        people = self.people * copies
        return Weights(self.values * times, False, people if (people > 1).any() else None)

    @property
    def people(self) -> Floats:
        """How many participants each row stands for in the sample."""
        if self.are_frequencies:
            return self.values
        return np.ones(len(self.values)) if self.repeats is None else self.repeats

    @cached_property
    def sample_size(self) -> float:
        """The n of criteria and tests: the sum of frequencies, else Kish's effective size."""
        if self.are_frequencies:
            return float(self.values.sum())
        return float(1 / (np.square(self.shares) / self.people).sum())

    @cached_property
    def shares(self) -> Floats:
        """The weights scaled to sum to one."""
        return np.asarray(self.values / self.values.sum())

    @property
    def counts(self) -> Floats:
        """The weights scaled to sum to ``sample_size``."""
        return self.values if self.are_frequencies else self.shares * self.sample_size


def quantiles(
    values: Floats, shares: Sequence[float] | Floats, counts: Floats | None = None
) -> Floats:
    """Linearly interpolated quantiles, as if each row were repeated ``counts`` times."""
    if counts is None or counts.sum() <= 4 * len(counts):
        # Sorting values is several times as fast as sorting their positions.
        repeated = values if counts is None else np.repeat(values, counts.astype(int))
        ordered, ends = np.sort(repeated), None
    else:
        order = np.argsort(values)
        ordered, ends = values[order], np.cumsum(counts[order])
    place = np.asarray(shares) * ((len(ordered) if ends is None else ends[-1]) - 1)
    places = np.array([np.floor(place), np.ceil(place)], dtype=int)
    places = places if ends is None else np.searchsorted(ends, places + 0.5)
    low, high = ordered[places].astype(float)
    return np.asarray(low + place % 1 * (high - low))


def read_weights(
    weights: VectorLike | None, n_rows: int, kind: str | None = None, name: str = "sample_weight"
) -> Weights:
    """``kind`` is "counts" or "sampling". Undeclared, all but 0 and 1 are sampling weights."""
    if kind not in (None, "counts", "sampling"):
        raise InputError(f"weight_kind must be 'sampling', 'counts' or None, not {kind!r}.")
    if weights is None:
        return Weights(np.ones(n_rows), True)
    values = read_numbers(np.full(n_rows, weights) if np.isscalar(weights) else weights, name)
    if len(values) != n_rows:
        raise InputError(
            f"{name} has {len(values):,} values for {n_rows:,} rows. Give one per row."
        )
    if unusable := int(np.count_nonzero(~(values >= 0))):
        raise InputError(
            f"{name} is negative or missing in {unusable:,} row(s). Give every row a weight of "
            "zero or more."
        )
    if values.max(initial=0) > MAX_WEIGHT:
        raise InputError(
            f"{name} reaches {values.max():g}; the limit is {MAX_WEIGHT:g}. Rescale it."
        )
    if not values.any():
        raise InputError(f"{name} is zero in every row. Give some rows a positive weight.")
    if kind == "counts" and (values % 1).any():
        raise InputError(
            f"{name} is given as counts of people, but is not whole in every row. Give it as "
            "sampling weights instead."
        )
    return Weights(
        values, kind == "counts" or (kind is None and bool(np.isin(values, (0, 1)).all()))
    )


def refuse_undeclared_counts(weights: Weights) -> None:
    """A few rows with large whole weights may well be the cells of a cross table."""
    if _are_few_and_whole(weights) and weights.values.max() > _SMALL_COUNT:
        raise InputError(
            "sample_weight holds whole numbers for a few rows. Say with weight_kind= whether they "
            "are 'counts' of people or 'sampling' weights."
        )


def as_repeats(weights: Weights) -> Weights:
    """scikit-learn's rule, that a whole weight is a repeated row, for the tables that it checks."""
    return Weights(weights.values, True) if _are_few_and_whole(weights) else weights


def _are_few_and_whole(weights: Weights) -> bool:
    values = weights.values
    return bool(
        not weights.are_frequencies
        and np.count_nonzero(values) <= _FEW_ROWS
        and not (values % 1).any()
    )
