"""How one column is filled for prediction. All of it is plain data, and none of it a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from skrisk._checks import Skipped
from skrisk._data import Column, Factor, Numeric
from skrisk._solvers.kernels.jit import compiled_when_busy
from skrisk._typing import Floats, Ints

#: A continuous variable's name and None, or a factor's name and one of its levels.
Predictor: TypeAlias = tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class Regression:
    """Scores that are linear in standardised ``predictors``.

    A predictor that is itself missing takes its conditional mean given the others, by their
    ``correlation``. ``coef`` has the intercept first, and one row for a continuous variable or
    one for each level of a factor.
    """

    predictors: tuple[Predictor, ...]
    means: Floats
    scales: Floats
    correlation: Floats
    coef: Floats

    def standardized(self, columns: Mapping[str, Column], rows: Ints) -> Floats:
        """A row of ones and the predictors in ``rows``, shape (n_predictors + 1, n_rows)."""
        values = np.ones((len(self.predictors) + 1, len(rows)))
        for out, (name, level) in zip(values[1:], self.predictors, strict=True):
            out[:] = values_of(columns[name], level, rows)
        values[1:] -= self.means[:, None]
        values[1:] /= self.scales[:, None]
        _fill_conditionally(values[1:], np.linalg.inv(self.correlation))
        return values

    def to_data(self) -> dict[str, Any]:
        predictors = [{"column": name, "level": level} for name, level in self.predictors]
        return {"predictors": predictors} | {key: getattr(self, key).tolist() for key in _ARRAYS}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        predictors = tuple((item["column"], item["level"]) for item in data["predictors"])
        return cls(predictors, *(np.array(data[key], dtype=float) for key in _ARRAYS))


_ARRAYS = ("means", "scales", "correlation", "coef")


@dataclass(frozen=True, eq=False)
class Fill:
    """A missing value is filled by ``skipped``, else by the ``regression``, else as ``typical``.

    ``levels`` are None for a continuous variable, which is kept within ``limits`` and had the
    rough ``range`` in training. ``typical`` is None for a column without any training value, which
    becomes 0 throughout. ``missing_share`` is that of the training rows, rounded up.
    """

    name: str
    levels: tuple[str, ...] | None
    typical: str | float | None
    limits: tuple[float | None, float | None] = (None, None)
    skipped: Skipped | None = None
    regression: Regression | None = None
    range: tuple[float, float] | None = None
    missing_share: float | None = None

    @property
    def needs(self) -> list[str]:
        """The other columns that are read."""
        names = [name for name, _ in self.regression.predictors] if self.regression else []
        return list(dict.fromkeys(names + ([self.skipped.gate] if self.skipped else [])))

    def alone(self) -> Self:
        return replace(self, skipped=None, regression=None)

    def conformed(self, column: Column) -> Column:
        """A factor with its training levels first, and then any new ones."""
        if isinstance(column, Numeric) or column.levels == self.levels:
            return column
        column = column.spelt_as(self.levels or ())
        return column.recoded(list(dict.fromkeys([*(self.levels or ()), *column.levels])))

    def apply(self, columns: Mapping[str, Column]) -> Column:
        """Fill the column, given itself and those that it ``needs``, all ``conformed``."""
        column = columns[self.name]
        if self.typical is None:
            return Numeric(self.name, np.zeros(len(column.missing)))
        if self.skipped:
            column = self.skipped.filled(column, columns[self.skipped.gate])
        if not len(rows := np.flatnonzero(column.missing)):
            return column
        model = self.regression
        scores = None if model is None else model.coef @ model.standardized(columns, rows)
        if isinstance(column, Factor):
            codes, typical = column.codes.copy(), column.levels.index(str(self.typical))
            codes[rows] = typical if scores is None else scores.argmax(axis=0)
            return replace(column, codes=codes)
        values, (low, high) = column.values.copy(), self.limits
        limits = -np.inf if low is None else low, np.inf if high is None else high
        values[rows] = self.typical if scores is None else np.clip(scores[0], *limits)
        return Numeric(self.name, values)

    def to_data(self) -> dict[str, Any]:
        known = {"range": self.range and list(self.range), "missing_share": self.missing_share}
        return {
            "column": self.name,
            "levels": None if self.levels is None else list(self.levels),
            "typical": self.typical,
            "limits": list(self.limits),
            "skipped": self.skipped and self.skipped.to_data(),
            "regression": self.regression and self.regression.to_data(),
        } | {key: value for key, value in known.items() if value is not None}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        name, levels, (low, high) = data["column"], data["levels"], data["limits"]
        return cls(
            name,
            None if levels is None else tuple(levels),
            data["typical"],
            (low, high),
            data["skipped"] and Skipped.from_data(name, data["skipped"]),
            data["regression"] and Regression.from_data(data["regression"]),
            tuple(data["range"]) if "range" in data else None,
            data.get("missing_share"),
        )


def values_of(column: Column, level: str | None, rows: Ints | slice) -> Floats:
    """A continuous variable, or the indicator of a level, with NaN where it is missing."""
    if isinstance(column, Numeric):
        return column.values[rows]
    levels: Sequence[str] = column.levels
    table = np.array([*(own == level for own in levels), np.nan], dtype=np.float32)
    return table[column.codes[rows]]


@compiled_when_busy(lambda values, _: values.size + 4 * len(values) * np.isnan(values).sum())
def _fill_conditionally(values: Any, precision: Any) -> None:
    """In each column of ``values``, set NaN to the mean of a standard normal given the others."""
    size = len(values)
    unknown, system = np.empty(size, dtype=np.int64), np.empty((size, size + 1))
    for row in range(values.shape[1]):
        n_unknown = 0
        for at in range(size):
            if np.isnan(values[at, row]):
                unknown[n_unknown], values[at, row] = at, 0.0
                n_unknown += 1
        for i in range(n_unknown):
            system[i, n_unknown] = 0.0
            for at in range(size):
                system[i, n_unknown] -= precision[unknown[i], at] * values[at, row]
            for j in range(n_unknown):
                system[i, j] = precision[unknown[i], unknown[j]]
        # Gauss-Jordan elimination, which needs no pivoting as the matrix is positive definite.
        for i in range(n_unknown):
            for other in range(n_unknown):
                ratio = system[other, i] / system[i, i] * (other != i)
                for j in range(i, n_unknown + 1):
                    system[other, j] -= ratio * system[i, j]
        for i in range(n_unknown):
            values[unknown[i], row] = system[i, n_unknown] / system[i, i]
