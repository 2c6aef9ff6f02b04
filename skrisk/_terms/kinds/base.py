"""What every kind of term provides, and the two simplest kinds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skrisk._data.columns import Column, Numeric
from skrisk._typing import Floats

#: By column name, numbers or training-level codes, as ``MainTerm.encode`` gives them.
Values: TypeAlias = Mapping[str, NDArray[Any]]
#: The fields that a model file holds, and how each is read back.
Stored: TypeAlias = tuple[tuple[str, Callable[[Any], Any]], ...]

_KINDS: dict[str, type["Term"]] = {}
as_floats = partial(np.array, dtype=float)


class Term:
    """A part of a linear predictor, with ``width`` coefficients. Subclasses name their ``kind``.

    Other packages ask a term what it does, never what class it has.
    """

    kind: ClassVar[str]
    #: Whether the column defines strata, and so has no coefficient.
    is_stratum: ClassVar[bool] = False
    name: str

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that the term reads."""
        return (self.name,)

    @property
    def coef_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def width(self) -> int:
        return len(self.coef_names)

    @property
    def is_continuous(self) -> bool:
        """Whether it is the effect of one continuous variable, whose line comes first."""
        return False

    @property
    def is_nonlinear(self) -> bool:
        """Whether further coefficients follow that line, as in a spline."""
        return self.is_continuous and self.width > 1

    def uses_nonlinearity(self, coef: Floats) -> bool:
        return self.is_nonlinear and bool(coef[1:].any())

    @property
    def level_rows(self) -> dict[str, str]:
        """By the name of its row in a table, each level of a factor, the reference first."""
        return {}

    def words(self, labels: Mapping[str, str]) -> list[str]:
        """Each coefficient in words, with ``labels`` in place of column names."""
        return [labels.get(self.name, self.name)] * self.width

    def expand(self, values: Values) -> Floats:
        """The term's columns of the model matrix, shape (n_rows, width)."""
        raise NotImplementedError

    def pieces(self, values: Values) -> list[Any]:
        """The same columns for a ``Source``, in their most compact form. Levels are known."""
        return list(self.expand(values).T)

    def effect(self, values: Values, coef: Floats) -> Floats:
        """``expand(values) @ coef``, for the term's own coefficients."""
        return self.expand(values) @ coef

    def to_data(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class MainTerm(Term):
    """The term of one input column, which is read as ``reads`` says."""

    reads: ClassVar[str] = "numeric"
    takes_missing: ClassVar[bool] = False
    stored: ClassVar[Stored] = ()
    name: str

    @property
    def is_continuous(self) -> bool:
        return self.reads == "numeric" and self.width > 0

    def encode(self, column: Column) -> NDArray[Any]:
        assert isinstance(column, Numeric)
        return column.values

    def spread(self, coef: Floats, sd: Floats) -> float:
        """The standard deviation of the effect in the training rows, given that of each column."""
        return float(np.abs(coef) @ sd)

    def column_covariance(self, values: Values, shares: Floats) -> Floats:
        """That of the term's columns, over rows whose ``shares`` sum to one."""
        columns = self.expand(values)
        centred = columns - shares @ columns
        return centred.T * shares @ centred

    @property
    def breakpoints(self) -> list[float]:
        """Where the pieces of a non-linear term join, which are its ``knots`` if it has any."""
        return list(map(float, getattr(self, "knots", ())))

    def average_slope(self) -> Floats | None:
        """The contrast, shape (1, width), that gives a non-linear term's best straight line."""
        return None

    def typical_values(self) -> Floats | None:
        """Values that stand in for the training rows, if the term knows any."""
        return None

    def to_data(self) -> dict[str, Any]:
        own = {key: np.asarray(getattr(self, key), object).tolist() for key, _ in self.stored}
        return {"kind": self.kind, "column": self.name} | own

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(data["column"], **{key: read(data[key]) for key, read in cls.stored})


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


def term_from_data(data: Mapping[str, Any]) -> Term:
    return _KINDS[data["kind"]].from_data(data)
