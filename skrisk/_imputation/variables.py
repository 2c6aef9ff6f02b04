"""A column as the imputation sees it: its known values, its features and its gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._data import Column, Factor
from skrisk._imputation.features import Curvature, Feature, Level, Line, Score
from skrisk._typing import Bools, Ints

# As predictors, rarer levels than these count as the commonest.
_MOST_LEVELS = 100
_MOST_RESPONSES = 8
# Enough values for a centre, a spread and the shape of a bend.
_SHAPE_VALUES = 5000


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """``values`` are numbers or codes. A factor or flag has ``levels``, the commonest first."""

    name: str
    values: NDArray[Any]
    typical: float
    levels: NDArray[Any] | None
    main: list[Feature]
    bends: list[Feature]

    @classmethod
    def of(cls, position: int, column: Column, *, as_line: bool = False) -> "CodedColumn":
        if isinstance(column, Factor):
            counts = column.counts()
            order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            return cls._of_levels(position, column.name, column.codes, order)
        values = np.ascontiguousarray(column.values)
        known = values[~missing] if (missing := column.missing).any() else values
        low, high = known.min(), known.max()
        n_low, n_high = np.count_nonzero(known == low), np.count_nonzero(known == high)
        if low == high or (n_low + n_high == len(known) and not as_line):
            order = np.unique([low, high])[:: 1 if n_low >= n_high else -1]
            return cls._of_levels(position, column.name, values, order)
        line = Line(position, float(known.mean(dtype=float)), float(known.std(dtype=float)))
        some = known[:: len(known) // _SHAPE_VALUES + 1]
        bends = [Curvature.learn(line, some, is_u=is_u) for is_u in (True, False)]
        return cls(column.name, values, line.centre, None, [(line,)], [(x,) for x in bends if x])

    @classmethod
    def _of_levels(
        cls, position: int, name: str, values: NDArray[Any], levels: NDArray[Any]
    ) -> "CodedColumn":
        main: list[Feature] = [
            (Level(position, float(x)),) for x in levels[1:_MOST_LEVELS].tolist()
        ]
        return cls(name, values, levels[0].item() if len(levels) else -1, levels, main, [])

    @property
    def missing(self) -> Bools:
        return np.asarray(
            np.isnan(self.values) if self.values.dtype.kind == "f" else self.values < 0
        )

    @cached_property
    def responses(self) -> list[Feature]:
        """What a model of this variable predicts: its mean and spread, or its levels."""
        if self.levels is None or len(self.main) <= _MOST_RESPONSES:
            return [*self.main, *self.bends[:1]]
        # What tells many levels apart also predicts a few arbitrary scores of them.
        scores = np.random.default_rng(0).normal(size=(_MOST_RESPONSES, self.levels.max() + 1))
        return [(Score(self.main[0][0].column, by_code),) for by_code in scores]

    def plugged(self, rows: Ints | slice = slice(None)) -> NDArray[Any]:
        """A copy of some rows, with a typical value in each gap."""
        return np.where(self.missing[rows], self.typical, self.values[rows])

    def ranks(self, values: NDArray[Any]) -> Ints:
        """Each value's position in ``levels``."""
        assert self.levels is not None
        if len(self.levels) <= 2:
            return np.asarray(values != self.levels[0]).view(np.int8)
        table = np.zeros(self.levels.max() + 1, dtype=np.int16)
        table[self.levels] = np.arange(len(self.levels))
        return np.asarray(table[values])
