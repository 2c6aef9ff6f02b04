"""How the rows were sampled: clusters, such as people, families or centres, within strata."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skrisk._data.columns import Factor
from skrisk._sampling.weights import Weights
from skrisk._text import listing
from skrisk._typing import Bools, Ints, VectorLike
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Survey:
    """Each row's sampling unit, and the stratum of every unit of the whole design.

    A unit is a cluster or, unless ``is_clustered``, a row. Some of the rows are thus a domain:
    units without rows still count, as zeros.
    """

    units: Ints
    strata: Ints
    is_clustered: bool

    @classmethod
    def of(
        cls, weights: Weights, clusters: Ints | None, strata: Factor | None = None
    ) -> "Survey | None":
        """The design, or None where rows are independent and equally likely to be sampled."""
        if clusters is None and strata is None and weights.are_frequencies:
            return None
        units = np.arange(len(weights.values)) if clusters is None else clusters
        if strata is None:
            return cls(units, np.zeros(units.max() + 1, dtype=int), clusters is not None)
        # Surveys number their clusters afresh in each stratum.
        pairs, units = np.unique(units * len(strata.levels) + strata.codes, return_inverse=True)
        of_unit = pairs % len(strata.levels)
        if lonely := [strata.levels[at] for at in np.flatnonzero(np.bincount(of_unit) == 1)]:
            raise InputError(
                f"Stratum {listing(lonely)} of survey_strata {strata.name!r} has one "
                f"{'row' if clusters is None else 'cluster'}, so its variance is unknown. Merge it "
                "with a similar stratum. For a subgroup, pass the whole survey with by=."
            )
        return cls(units, of_unit, clusters is not None)

    def take(self, rows: Ints | Bools) -> "Survey":
        return replace(self, units=self.units[rows])

    @property
    def df(self) -> int:
        """Units minus strata, among those with rows."""
        has_rows = np.bincount(self.units, minlength=len(self.strata)) > 0
        return int(has_rows.sum() - np.count_nonzero(np.bincount(self.strata[has_rows])))


def read_clusters(labels: VectorLike, n_rows: int, name: str = "groups") -> Ints:
    """Number the clusters by first appearance. Unlike a factor's levels, they may be any IDs."""
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must hold one label for each of the {n_rows:,} rows, but has shape "
            f"{values.shape}. Pass the column itself, such as data['family']."
        )
    codes, distinct = pd.factorize(
        values if values.dtype.kind in "fiu" else np.asarray(labels, "O")
    )
    if distinct.dtype == object:
        stripped = [(x.strip() or None) if isinstance(x, str) else x for x in distinct]
        merged, distinct = pd.factorize(pd.Series(stripped, dtype=object))
        codes = np.append(merged, -1)[codes]
    if missing := int(np.count_nonzero(codes < 0)):
        raise InputError(f"{name} is missing in {missing:,} row(s). Give every row a label.")
    if len(distinct) < 2:
        raise InputError(f"{name} has one label for all rows. Leave it out, or give several.")
    return np.asarray(codes)
