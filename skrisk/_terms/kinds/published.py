"""The terms of a model that was copied from a paper, and so has seen no rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skrisk._data.columns import Column, Factor, quote_levels
from skrisk._terms.kinds.base import MainTerm, Values
from skrisk._terms.kinds.factor import FactorTerm
from skrisk._text import listing
from skrisk._typing import Floats, Ints
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class PowersTerm(MainTerm):
    """A fractional polynomial of the column over its ``scale`` (Royston and Altman 1994).

    The power 0 is the logarithm, and each repeat of a power is multiplied by the logarithm again.
    """

    kind = "powers"
    stored = (("powers", lambda x: tuple(map(float, x))), ("scale", float))
    powers: tuple[float, ...]
    scale: float = 1.0

    @property
    def factors(self) -> list[tuple[float, int]]:
        """For each coefficient, the power of the value and that of its logarithm."""
        return [(x, self.powers[:at].count(x) + (x == 0)) for at, x in enumerate(self.powers)]

    @property
    def is_continuous(self) -> bool:
        # Its first column need not be a straight line.
        return False

    @property
    def needs(self) -> str | None:
        """What a value must be, if not any number will do."""
        if any(power < 0 or n_logs for power, n_logs in self.factors):
            return "positive"
        return "zero or more" if any(power % 1 for power in self.powers) else None

    @property
    def coef_names(self) -> list[str]:
        return self.words({})

    def words(self, labels: Mapping[str, str]) -> list[str]:
        x = labels.get(self.name, self.name)
        x = x if self.scale == 1 else f"({x}/{self.scale:g})"
        log = f"log{x}" if self.scale != 1 else f"log({x})"
        return [
            "*".join([x if power == 1 else f"{x}^{power:g}"] * (power != 0) + [log] * n_logs)
            for power, n_logs in self.factors
        ]

    def expand(self, values: Values) -> Floats:
        x = np.asarray(values[self.name], dtype=float) / self.scale
        if self.needs and (
            count := np.count_nonzero(x <= 0 if self.needs == "positive" else x < 0)
        ):
            raise InputError(
                f"The model takes a logarithm or a power of {self.name!r}, which must therefore be "
                f"{self.needs}, but {count:,} value(s) are not. Correct them or leave those rows "
                "out; they may be codes for a missing value."
            )
        return np.column_stack([x**p * (np.log(x) ** n if n else 1) for p, n in self.factors])


class ListedTerm(FactorTerm):
    """A factor that refuses any other level, as it knows no average effect to give one."""

    kind = "listed"
    stored = (("levels", tuple),)

    def encode(self, column: Column) -> Ints:
        assert isinstance(column, Factor)
        found = column.used().spelt_as(self.levels).levels
        if unknown := [level for level in found if level not in self.levels]:
            raise InputError(
                f"The published model has coefficients for {listing(self.levels, 10)} in "
                f"{self.name!r}, but the table has {quote_levels(unknown)}. Spell the levels one "
                "way, and list every level, the reference with 0."
            )
        return super().encode(column)

    def require_in(self, column: Column, coef: Floats) -> None:
        assert isinstance(column, Factor)
        self.encode(column)
        found = column.spelt_as(self.levels).levels
        if absent := [
            x for x, b in zip(self.levels[1:], coef, strict=True) if b and x not in found
        ]:
            raise InputError(
                f"The published model has a coefficient for {listing(absent)} in {self.name!r}, a "
                "level that the table lacks. Check how the column is coded. If nobody has that "
                "level, leave it out of the model, or make it a category of the column."
            )

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        size = len(data["levels"])
        return cls(data["column"], tuple(data["levels"]), np.full(size, 1 / size))
