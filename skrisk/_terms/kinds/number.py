"""A straight line in one column, and the place of a column that has no coefficient."""

import numpy as np

from skrisk._terms.kinds.base import MainTerm, Values
from skrisk._typing import Floats


class NumberTerm(MainTerm):
    kind = "number"
    width = 1

    @property
    def coef_names(self) -> list[str]:
        return [self.name]

    def expand(self, values: Values) -> Floats:
        return np.asarray(values[self.name], dtype=float)[:, None]

    def pieces(self, values: Values) -> list[Floats]:
        return [values[self.name]]

    def effect(self, values: Values, coef: Floats) -> Floats:
        return np.asarray(np.multiply(values[self.name], coef[0], dtype=float))


class OmittedTerm(MainTerm):
    """A column with another role, such as the strata of a Cox model. It is never read."""

    kind = "omitted"
    is_stratum = True

    @property
    def coef_names(self) -> list[str]:
        return []
