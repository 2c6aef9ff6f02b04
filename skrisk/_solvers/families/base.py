"""What a solver may ask of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from skrisk._solvers.kernels.squares import scaled_rows, weighted_square
from skrisk._solvers.rows.partitions import refuse_gathering
from skrisk._typing import Floats, Ints, Matrix

#: Each call makes one pass: it yields slices of rows and their terms, dense or in compressed rows.
RowBlocks: TypeAlias = Callable[[], Iterable[tuple[slice, Matrix]]]
#: Each item is a block, and the same rows of everything that is given per row.
Stream: TypeAlias = Iterator[tuple[Any, ...]]


@dataclass(frozen=True)
class SharedBlocks:
    """Blocks that threads or machines share out, for which ``total`` runs ``add_up``.

    Only ``local`` ones can be iterated too.
    """

    total: Callable[..., Floats]
    local: Iterable[tuple[slice, Matrix]] | None = None

    def __iter__(self) -> Iterator[tuple[slice, Matrix]]:
        return refuse_gathering() if self.local is None else iter(self.local)


def add_up(
    blocks: RowBlocks, task: Callable[[Stream], Floats], *per_row: Any, height: int = 0
) -> Floats:
    """One pass of a task whose results add up, and have ``height`` rows besides squares."""
    if isinstance(found := blocks(), SharedBlocks):
        return found.total(task, *per_row, height=height)
    return task((block, *(values[rows] for values in per_row)) for rows, block in found)


@dataclass(frozen=True)
class Evaluation:
    """A log-likelihood at some linear predictors. Everything includes the rows' weights.

    ``residuals`` are its derivatives in the linear predictors. Where rows are independent,
    ``curvature`` is minus the second derivatives; elsewhere it bounds them, and a subclass corrects
    the two methods.
    """

    loglik: float
    residuals: Floats
    curvature: Floats

    def information(self, blocks: RowBlocks) -> Floats:
        """Minus the Hessian in the blocks' coefficients, in one pass."""
        return np.asarray(
            sum(weighted_square(block, self.curvature[rows]) for rows, block in blocks())
        )

    def scores(self, blocks: RowBlocks) -> Iterator[tuple[slice, Matrix]]:
        """Each row's part in the gradient of those coefficients: its score residuals."""
        return applied(blocks, *self._score_rule(blocks))

    def _score_rule(self, blocks: RowBlocks) -> tuple[Any, ...]:
        """The function from a block to its scores, and then what it takes per row."""
        return scaled_rows, self.residuals

    def score_sums(self, blocks: RowBlocks, factors: Floats) -> tuple[Floats, Floats]:
        """The sum of the scores, and that of their outer products times ``factors``."""
        rule, *per_row = self._score_rule(blocks)
        sums = add_up(blocks, partial(_score_sums, rule), factors, *per_row)
        return sums[0], sums[1:]


def applied(
    blocks: RowBlocks, rule: Callable[..., Matrix], *per_row: Any
) -> Iterator[tuple[slice, Matrix]]:
    return ((rows, rule(block, *(x[rows] for x in per_row))) for rows, block in blocks())


def _score_sums(rule: Callable[..., Floats], stream: Stream) -> Floats:
    parts = ((rule(block, *per_row), factors) for block, factors, *per_row in stream)
    return np.asarray(
        sum(np.vstack([x.sum(axis=0), weighted_square(x, factors)]) for x, factors in parts)
    )


@dataclass(frozen=True, eq=False)
class Outcomes(ABC):
    """A family's rows as the path solver takes them: a block at a time, for many models at once.

    ``values`` are the rows' linear predictors less ``intercepts``, with one model in each lane.
    Losses are means: a row counts by its share, which is its weight times ``unit``. Where rows
    depend on one another, a first pass adds them to a table by ``tally``, which ``Family.settle``
    turns into the ``table`` that the second pass reads.
    """

    unit: float
    weights: Floats
    y: Floats

    def __getitem__(self, rows: slice | Ints) -> Self:
        unit, *per_row = vars(self).values()
        return type(self)(unit, *[values[rows] for values in per_row])

    @abstractmethod
    def to_residuals(
        self, values: Floats, intercepts: Floats, table: Floats, losses: Floats
    ) -> None:
        """Turn ``values`` into the losses' derivatives; add to ``losses`` what is unsettled."""

    @abstractmethod
    def curvature(self, eta: Floats, table: Floats) -> Floats:
        """``Evaluation.curvature`` of the mean loss, for the model in the table's first lane."""

    def tally(self, values: Floats, intercepts: Floats, table: Floats) -> None:
        raise NotImplementedError

    def tally_terms(self, block: Matrix, eta: Floats, table: Floats) -> None:
        """Add the block's terms to the table from which ``Family.shared_curvature`` works."""
        raise NotImplementedError


@dataclass(frozen=True)
class Family(ABC):
    """Outcomes ``y``, 1 for a case and else 0, and weights. A row of weight 0 is as if absent."""

    y: Floats
    weights: Floats

    has_intercept: ClassVar[bool] = False

    @abstractmethod
    def at(self, eta: Floats) -> Evaluation:
        """The log-likelihood and its derivatives at these linear predictors."""

    @property
    def null_intercept(self) -> float:
        """The linear predictor of the model without terms."""
        return 0.0

    def at_null(self) -> Evaluation:
        return self.at(np.full(len(self.y), self.null_intercept))

    @property
    def n_cases(self) -> float:
        """The weight of the rows that limit what can be estimated."""
        return float(self.weights @ self.y)

    def reweighted(self, weights: Floats) -> Self:
        """The same outcomes under other weights, such as a fold's or a resample's."""
        return replace(self, weights=weights)

    # Only the path solver and LSA need the rest.

    def outcomes(self) -> Outcomes:
        raise NotImplementedError

    @property
    def n_cells(self) -> int:
        """The length of the table that ``Outcomes.tally`` fills; 0 if rows are independent."""
        return 0

    def settle(self, table: Floats, precision: DTypeLike) -> Floats:
        """Prepare the table of all rows, in place, for the second pass; return the losses."""
        raise NotImplementedError

    def shared_curvature(self, table: Floats) -> Floats:
        """By how much the Hessian falls short of the terms' square under the rows' curvature."""
        raise NotImplementedError

    def intercept_excess(self, slopes: Floats) -> Floats:
        """From the mean losses' slopes in the intercept, a gap that is about its excess."""
        raise NotImplementedError
