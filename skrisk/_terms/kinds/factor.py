"""An indicator for each level of a factor but the reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from skrisk._data.columns import Column, Factor
from skrisk._data.text import may_quote
from skrisk._solvers.rows.sources import Codes
from skrisk._terms.kinds.base import MainTerm, Stored, Values, as_floats
from skrisk._text import listing, warn
from skrisk._typing import Floats, Ints
from skrisk.exceptions import UnseenLevelWarning


@dataclass(frozen=True, eq=False)
class FactorTerm(MainTerm):
    """The training ``levels``, reference first, and their ``shares`` of the training rows.

    A level that training did not see has the code after the last, and the average effect.
    """

    kind = "factor"
    reads = "factor"
    stored: ClassVar[Stored] = (("levels", tuple), ("shares", as_floats))
    levels: tuple[str, ...]
    shares: Floats

    @classmethod
    def learn(cls, column: Factor, weights: Floats | None = None) -> Self:
        counts = column.counts(weights)
        return cls(column.name, column.levels, counts / (counts.sum() or 1))

    @property
    def level_names(self) -> list[str]:
        """The name of each level as a row of a table, the reference included."""
        return [f"{self.name}[{level}]" for level in self.levels]

    @property
    def level_rows(self) -> dict[str, str]:
        return dict(zip(self.level_names, self.levels, strict=True))

    @property
    def coef_names(self) -> list[str]:
        return self.level_names[1:]

    @property
    def width(self) -> int:
        return len(self.levels) - 1

    def words(self, labels: Mapping[str, str]) -> list[str]:
        return [f"{labels.get(self.name, self.name)}: {level}" for level in self.levels[1:]]

    def encode(self, column: Column) -> Ints:
        assert isinstance(column, Factor)
        if column.levels == self.levels:
            return column.codes
        column = column.used().spelt_as(self.levels)
        position = {level: at for at, level in enumerate(self.levels)}
        if unseen := [level for level in column.levels if level not in position]:
            named = listing(unseen) if may_quote(column.levels) else f"{len(unseen):,} of them"
            warn(
                f"Column {self.name!r} has levels that the training rows did not: "
                f"{named}. Those rows get the column's average training effect.",
                UnseenLevelWarning,
            )
        table = [position.get(level, len(self.levels)) for level in column.levels]
        return np.array([*table, -1], dtype=np.int32)[column.codes]

    def require_in(self, column: Column, coef: Floats) -> None:
        """Check a whole new cohort. Levels that were learnt from rows need not be in it."""

    def expand(self, values: Values) -> Floats:
        codes = values[self.name]
        indicators = (np.arange(1, len(self.levels))[:, None] == codes).astype(float).T
        indicators[codes == len(self.levels)] = self.shares[1:]
        return np.asarray(indicators)

    def pieces(self, values: Values) -> list[Any]:
        return [Codes(values[self.name], len(self.levels))]

    def effect(self, values: Values, coef: Floats) -> Floats:
        return np.concatenate([[0], coef, [self.shares[1:] @ coef]]).take(values[self.name])

    def spread(self, coef: Floats, sd: Floats) -> float:
        return float(np.sqrt(self.shares @ (np.append(0, coef) - self.shares[1:] @ coef) ** 2))

    def column_covariance(self, values: Values, shares: Floats) -> Floats:
        own = Factor(self.name, values[self.name], self.levels).counts(shares)[1:]
        return np.diag(own) - np.outer(own, own)
