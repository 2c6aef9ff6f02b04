"""A part of a parsed file, which gives its value only as the type that the format asks for."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from skrisk._typing import Floats

# Far past any real coefficient or variance, and small enough that products cannot overflow.
_LARGEST = 1e300


class DamageError(Exception):
    """The data break the format. The message says where, and quotes nothing."""


@dataclass(frozen=True)
class Field:
    value: Any
    path: str = ""

    def require(self, is_true: object, expected: str) -> None:
        if not is_true:
            raise DamageError(f"{self.path or 'the whole'} must be {expected}")

    def __getitem__(self, key: str) -> "Field":
        self.require(isinstance(self.value, dict) and key in self.value, f"an object with {key!r}")
        return Field(self.value[key], f"{self.path}.{key}" if self.path else key)

    def get(self, key: str) -> "Field":
        """A key that is left out where it is not needed."""
        return self[key] if key in self.value else Field(None)

    def __bool__(self) -> bool:
        return self.value is not None

    def only(self, *keys: str) -> None:
        """An unknown key may stand for a step that this release would skip."""
        is_known = isinstance(self.value, dict) and set(self.value) <= set(keys)
        self.require(is_known, f"an object with no other keys than {', '.join(keys)}")

    def items(self, length: int | None = None) -> list["Field"]:
        self.require(isinstance(self.value, list), "a list")
        self.require(length in (None, len(self.value)), f"a list of {length}")
        return [Field(item, f"{self.path}[{at}]") for at, item in enumerate(self.value)]

    def text(self, among: Collection[str] | None = None, expected: str = "") -> str:
        self.require(isinstance(self.value, str), "text")
        self.require(among is None or self.value in among, expected or f"one of {among}")
        return str(self.value)

    def texts(self) -> list[str]:
        is_list = isinstance(self.value, list) and set(map(type, self.value)) <= {str}
        self.require(
            is_list and len(set(self.value)) == len(self.value), "a list of distinct texts"
        )
        return list(self.value)

    def number(self, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        self.require(is_number, "a number")
        self.require(least <= self.value <= most, f"between {least:g} and {most:g}")
        return float(self.value)

    def range(self) -> tuple[float, float]:
        low, high = self.array(2).tolist()
        self.require(low <= high, "in order")
        return low, high

    def whole(self, least: int, most: int) -> int:
        self.require((number := self.number(least, most)).is_integer(), "a whole number")
        return int(number)

    def array(self, *shape: int | None, least: float = -_LARGEST, nulls: bool = False) -> Floats:
        """Nested lists of numbers. A size of None is free, and a null becomes NaN."""
        cells, sizes = [self.value], list[int]()
        for size in shape:
            self.require(set(map(type, cells)) <= {list}, f"lists nested {len(shape)} deep")
            lengths = set(map(len, cells)) | ({size} if size is not None else set())
            self.require(len(lengths) <= 1, f"of shape {shape}".replace("None", "any"))
            cells, sizes = list(chain.from_iterable(cells)), [*sizes, max(lengths, default=0)]
        allowed = {int, float, type(None)} if nulls else {int, float}
        self.require(set(map(type, cells)) <= allowed, "made of numbers")
        try:
            values = np.array(cells, dtype=float)
        except OverflowError:
            values = np.array([np.inf])
        n_usable = np.count_nonzero((values >= least) & (values <= _LARGEST))
        self.require(n_usable == len(cells) - nulls * cells.count(None), f"finite, from {least:g}")
        return values.reshape(sizes)
