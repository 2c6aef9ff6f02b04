"""From the log odds in a sample to those in its cohort. All of it is plain data, and no row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logit

from skrisk._cohort import Cohort
from skrisk._data import Numeric, Table
from skrisk._typing import Bools, Floats, Ints
from skrisk.sampling._strata import Strata
from skrisk.sampling._trend import Trend


@dataclass(frozen=True, eq=False)
class Correction:
    """``slope * logit(chance of the second class in the sample) + offset``.

    That chance is first kept ``margin`` away from 0 and 1. In a matched design the offset is the
    row's stratum's or, for a new combination, ``offset`` plus each column's effect by code.
    """

    offset: float
    slope: float = 1.0
    margin: float = 0.0
    strata: Strata | None = None
    stratum_offsets: Floats | None = None
    effects: list[Floats] | None = None

    @classmethod
    def of_fractions(
        cls,
        cohort: Cohort,
        strata: Strata | None,
        rows: Ints | None,
        is_second: Bools,
        weights: Floats,
    ) -> Self:
        """The exact shift, from the cohort's ``rows`` in the sample, their class and weights."""
        y, whole_weights = cohort.outcome.is_case, cohort.weights.values
        whole, kept = np.bincount(y, whole_weights, 2), np.bincount(is_second, weights, 2)
        offset = float(np.log(kept[0] / whole[0]) - np.log(kept[1] / whole[1]))
        if strata is None or rows is None:
            return cls(offset)
        of_row, size = strata.of(cohort.table), 2 * len(strata.combinations)
        by_stratum = np.bincount(2 * of_row + y, whole_weights, size).reshape(-1, 2)
        in_sample = np.bincount(2 * of_row[rows] + is_second, weights, size).reshape(-1, 2)
        # A class with no rows in a stratum has lost none of them.
        fractions = np.divide(
            in_sample, by_stratum, out=np.ones((size // 2, 2)), where=by_stratum > 0
        )
        trend = _trend(cohort, strata, of_row)
        sampled = np.full(size // 2, np.log(kept[1] / kept[0]))
        if fractions.all():
            offsets = np.log(fractions[:, 0] / fractions[:, 1])
        else:
            # Where only strata with cases are seen, their own odds are too high: smooth them all.
            has_both = in_sample.all(axis=1)
            sampled[has_both] = np.log(in_sample[has_both, 1] / in_sample[has_both, 0])
            offsets = trend.log_odds(strata.combinations) + trend.own - sampled
        effects = [
            _with_unseen(own, np.bincount(codes, by_stratum.sum(axis=1), size).astype(float))
            for own, codes, size in zip(
                trend.effects, strata.combinations.T, strata.sizes, strict=True
            )
        ]
        pooled = trend.intercept - float(np.log(kept[1] / kept[0]))
        return cls(pooled, strata=strata, stratum_offsets=offsets, effects=effects)

    def offsets(self, table: Table) -> Floats:
        if self.strata is None:
            return np.full(table.n_rows, self.offset)
        assert self.effects is not None
        assert self.stratum_offsets is not None
        codes = self.strata.codes(table)
        found = self.strata.find(codes)
        by_column = Trend(self.offset, self.effects, np.empty(0)).log_odds(codes)
        return np.where(found < 0, by_column, self.stratum_offsets[found])

    def sample_log_odds(self, chances: Floats) -> Floats:
        """From the two classes' chances, which keep more digits than one of them."""
        if self.margin:
            return np.asarray(logit(chances[:, 1].clip(self.margin, 1 - self.margin)))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(chances[:, 1]) - np.log(chances[:, 0]))

    def log_odds(self, chances: Floats, table: Table) -> Floats:
        return self.slope * self.sample_log_odds(chances) + self.offsets(table)

    def moved(self, intercept: float, slope: float) -> Self:
        by_stratum = None if self.stratum_offsets is None else self.stratum_offsets + intercept
        return replace(
            self, offset=self.offset + intercept, slope=slope, stratum_offsets=by_stratum
        )

    def to_data(self) -> dict[str, Any]:
        data = {"offset": self.offset, "slope": self.slope, "margin": self.margin}
        if self.strata is None or self.stratum_offsets is None or self.effects is None:
            return data | {"matched": None}
        matched = self.strata.to_data() | {"offsets": self.stratum_offsets.tolist()}
        for column, effects in zip(matched["columns"], self.effects, strict=True):
            column["effects"] = effects.tolist()
        return data | {"matched": matched}

    @classmethod
    def from_data(cls, data: Mapping[str, Any], names: list[str]) -> Self:
        """``names`` are the columns of the tables that will be predicted."""
        plain = cls(data["offset"], data["slope"], data["margin"])
        if (matched := data["matched"]) is None:
            return plain
        return replace(
            plain,
            strata=Strata.from_data(matched, names),
            stratum_offsets=np.array(matched["offsets"], dtype=float),
            effects=[np.array(column["effects"], dtype=float) for column in matched["columns"]],
        )


def _trend(cohort: Cohort, strata: Strata, of_row: Ints) -> Trend:
    counts, size = cohort.weights.counts, len(strata.combinations)
    people, cases = (
        np.bincount(of_row, counts * y, size).astype(float) for y in (1, cohort.outcome.y)
    )
    values = [
        np.bincount(of_row, counts * column.values, size) / people
        if isinstance(column, Numeric)
        else None
        for column in strata.read(cohort.table)
    ]
    return Trend.fit(strata.combinations, values, cases, people)


def _with_unseen(effects: Floats, sizes: Floats) -> Floats:
    """A code that no training row had gets the column's average effect."""
    padded = np.append(effects, np.zeros(len(sizes) - len(effects)))
    return np.where(sizes > 0, padded, np.average(padded, weights=sizes))
