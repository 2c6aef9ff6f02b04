"""The predictors of an imputation model, computed from a chain's current values when needed.

No model matrix is kept, so that a chain's memory is that of the incomplete columns alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skrisk._solvers.kernels.jit import compiled
from skrisk._typing import Bools, Floats, Ints

#: Each column's values or level codes, with none missing.
State: TypeAlias = Sequence[NDArray[Any]]

# A megabyte of float32, which stays in the processor's cache. Long tables take up to four.
_BLOCK_CELLS = 1 << 18
_FEWEST_BLOCK_ROWS = 2048
_MOST_BLOCK_ROWS = 1 << 15
# Beyond so many standard deviations a curve goes on straight, so that outliers do not rule it.
_CURVE_REACH = 2.5


@dataclass(frozen=True)
class Level:
    """Whether a column has a certain code or value."""

    column: int
    value: float

    def write(self, values: NDArray[Any], out: Floats) -> None:
        _equal(values, self.value, out)


@dataclass(frozen=True, eq=False)
class Score:
    """A number for each of a factor's codes."""

    column: int
    by_code: Floats

    def write(self, values: NDArray[Any], out: Floats) -> None:
        out[:] = self.by_code[values]


@dataclass(frozen=True)
class Line:
    """A continuous variable in standard units."""

    column: int
    centre: float = 0.0
    scale: float = 1.0

    def write(self, values: NDArray[Any], out: Floats) -> None:
        _standardize(values, self.centre, 1 / self.scale, out)


@dataclass(frozen=True)
class Curvature:
    """A U-shaped or S-shaped function of a variable, less its linear part, in standard units."""

    column: int
    line: Line
    is_u: bool
    intercept: float = 0.0
    slope: float = 0.0
    scale: float = 1.0

    @classmethod
    def learn(cls, line: Line, values: NDArray[Any], *, is_u: bool) -> "Curvature | None":
        """None where the values are too few to show non-linearity."""
        curve, (z, raw) = cls(line.column, line, is_u), np.empty((2, len(values)), dtype=np.float32)
        line.write(values, z)
        curve.write(values, raw)
        slope = (z - z.mean()) @ raw / (len(z) * z.var() or 1)
        rest = raw - slope * z
        if rest.std() < 1e-3:
            return None
        return replace(
            curve, intercept=float(rest.mean()), slope=float(slope), scale=float(rest.std())
        )

    def write(self, values: NDArray[Any], out: Floats) -> None:
        self.line.write(values, out)
        _curve(out, self.is_u, self.intercept, self.slope, 1 / self.scale)


@compiled
def _equal(values: Any, value: float, out: Any) -> None:
    for row in range(len(out)):
        out[row] = values[row] == value


@compiled
def _standardize(values: Any, centre: float, factor: float, out: Any) -> None:
    for row in range(len(out)):
        out[row] = (values[row] - centre) * factor


@compiled
def _curve(z: Any, is_u: bool, intercept: float, slope: float, factor: float) -> None:
    a, b, c = np.float32(intercept), np.float32(slope), np.float32(factor)
    reach, one = np.float32(_CURVE_REACH), np.float32(1)
    for row in range(len(z)):
        inner = min(max(z[row], -reach), reach)
        shape = inner * (z[row] + z[row] - inner) if is_u else z[row] / (one + abs(z[row]))
        z[row] = (shape - b * z[row] - a) * c


#: A product of parts. The empty product is the intercept.
Feature: TypeAlias = tuple[Level | Score | Line | Curvature, ...]


def blocks(
    features: Sequence[Feature], state: State, rows: Ints | None = None
) -> Iterator[tuple[slice, Floats]]:
    """Yield the features of some rows at a time, shape (n_features, n), in one reused array."""
    n_rows = len(state[0] if rows is None else rows)
    step = max(_BLOCK_CELLS, min(8 * n_rows, 4 * _BLOCK_CELLS)) // len(features)
    step = min(max(step, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
    buffer = np.empty((len(features) + 1) * min(step, n_rows), dtype=np.float32)
    for start in range(0, n_rows, step):
        own = slice(start, min(start + step, n_rows))
        taken = own if rows is None else rows[own]
        block = buffer[: (len(features) + 1) * (own.stop - start)].reshape(len(features) + 1, -1)
        spare = block[-1]
        for out, parts in zip(block, features, strict=False):
            if not parts:
                out[:] = 1
                continue
            parts[0].write(state[parts[0].column][taken], out)
            for part in parts[1:]:
                part.write(state[part.column][taken], spare)
                out *= spare
        yield own, block[:-1]


def restricted(features: Sequence[Feature], state: State, rows: Ints) -> State:
    """Some rows of the columns that the features read. The other columns are not to be read."""
    used = {0} | {part.column for feature in features for part in feature}
    return [values.take(rows) if at in used else values for at, values in enumerate(state)]


def with_weight(state: State, weights: Floats) -> tuple[State, Floats]:
    """Without the rows of weight zero at the end, if they are many."""
    count = len(weights) - int(np.argmax(weights[::-1] > 0))
    if 2 * count > len(weights):
        return state, weights
    return [values[:count] for values in state], weights[:count]


def spaced(is_wanted: Bools, most: int) -> Ints:
    """Evenly spaced rows among those wanted."""
    rows = np.flatnonzero(is_wanted)
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def cross_products(features: Sequence[Feature], state: State, weights: Floats | Bools) -> Floats:
    total = np.zeros((len(features), len(features)))
    for rows, block in blocks(features, state):
        block *= np.sqrt(weights[rows], dtype=np.float32)
        total += block @ block.T
    return total


def predictions(
    features: Sequence[Feature], state: State, coef: Floats, rows: Ints | None = None
) -> Floats:
    """``coef`` of shape (n_responses, n_features) times the features: (n_responses, n_rows)."""
    coef = coef.astype(np.float32)
    return np.hstack([coef @ block for _, block in blocks(features, state, rows)])


def least_squares(products: Floats, n_features: int) -> tuple[Floats, Floats]:
    """Regress the last rows of cross-products on the first. Returns coefficients and spreads."""
    total, own = products[0, 0], slice(n_features)
    # A slight ridge covers float32's rounding, copies of columns and levels without rows.
    ridge = np.diag(1e-5 * (total + np.diag(products)[own]))
    cross = products[own, n_features:]
    coef = np.linalg.solve(products[own, own] + ridge, cross)
    left = np.diag(products)[n_features:] - np.sum(coef * cross, axis=0)
    return coef.T, np.sqrt(np.maximum(left / total, 1e-6))
