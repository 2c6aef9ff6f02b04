"""The products of two columns' terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from skrisk._terms.kinds.base import Term, Values, term_from_data
from skrisk._typing import Floats


@dataclass(frozen=True, eq=False)
class InteractionTerm(Term):
    """Each column of ``left`` times each of ``right``, those of ``right`` running fastest."""

    kind = "interaction"
    left: Term
    right: Term
    name: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", f"{self.left.name}:{self.right.name}")

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.left.columns, *self.right.columns)

    @property
    def coef_names(self) -> list[str]:
        return [f"{a}:{b}" for a in self.left.coef_names for b in self.right.coef_names]

    @property
    def width(self) -> int:
        return self.left.width * self.right.width

    def words(self, labels: Mapping[str, str]) -> list[str]:
        left, right = self.left.words(labels), self.right.words(labels)
        return [f"{a} \N{MULTIPLICATION SIGN} {b}" for a in left for b in right]

    def expand(self, values: Values) -> Floats:
        left, right = self.left.expand(values), self.right.expand(values)
        return (left[:, :, None] * right[:, None, :]).reshape(len(left), self.width)

    def effect(self, values: Values, coef: Floats) -> Floats:
        pairs = zip(self.left.expand(values).T, coef.reshape(self.left.width, -1), strict=True)
        return np.asarray(sum(left * self.right.effect(values, slopes) for left, slopes in pairs))

    def to_data(self) -> dict[str, Any]:
        return {"kind": self.kind, "left": self.left.to_data(), "right": self.right.to_data()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(term_from_data(data["left"]), term_from_data(data["right"]))
