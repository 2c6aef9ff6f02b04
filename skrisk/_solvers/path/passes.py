"""A family's mean loss and its derivatives, in the coefficients of some blocks' columns."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

import numpy as np

from skrisk._solvers.families import Family, Outcomes, Stream
from skrisk._solvers.path.blocks import Blocks, Square
from skrisk._solvers.path.products import add_transposed, times
from skrisk._solvers.sources import COLUMN_ROWS
from skrisk._solvers.threads import in_order
from skrisk._solvers.vectors import aligned_zeros, in_lanes, lanes_of
from skrisk._typing import Floats, Ints, Matrix

# More models than this in one pass push their coefficients out of the second cache.
_MOST_LANES = 128
# The tables of sums by event time may always have this many numbers, 16 MB.
_SMALL_TABLE = 1 << 21
# Beyond this width the sums of a block of whole rows do not stay in the cache; a strip's do.
_WIDE, _STRIP = 4_000, 1_000
# Separate columns are read quickly only in long runs, which a wide block has no room for.
_WIDE_BY_COLUMN, _STRIP_BY_COLUMN = 500, 63
_NO_TABLE = np.empty((0, 0))


@dataclass(frozen=True)
class _Lanes:
    """Models side by side: their intercepts, and their coefficients of the ``used`` columns."""

    intercepts: Floats
    used: Ints
    coefs: Floats
    is_single: bool

    @classmethod
    def of(cls, models: Floats, blocks: Blocks) -> "_Lanes":
        used, dtype = np.flatnonzero(models[:, 1:].any(axis=0)) + 1, blocks.dtype
        count = -(-len(models) // lanes_of(dtype)) * lanes_of(dtype)
        lanes = in_lanes(models[:, np.append(0, used)], count, dtype)
        # BLAS's long sums, which serve a single model, are too rough in float32.
        is_single = len(models) == 1 and (dtype == np.float64 or blocks.are_columns)
        return cls(lanes[0], used, lanes[1:], is_single)

    def zeros(self, n_rows: int) -> Floats:
        return aligned_zeros(n_rows, len(self.intercepts), float)

    def values(self, stream: Stream) -> Stream:
        """Put before each item of a stream its block's products, which are valid until the next."""
        space = self.coefs[:0]
        for block, *per_row in stream:
            if len(space) < block.shape[0]:
                space = aligned_zeros(block.shape[0], len(self.intercepts), self.coefs.dtype)
            yield times(block, self.used, self.coefs, space, self.is_single), block, *per_row


@dataclass(frozen=True)
class Passes:
    """Models are rows of coefficients. Each method reads every row once, or twice for risk sets."""

    blocks: Blocks
    family: Family
    outcomes: Outcomes

    def _batches(self, models: Floats) -> list[Floats]:
        step = lanes_of(self.blocks.dtype)
        if not self.blocks.source.is_sparse:
            room = max(_SMALL_TABLE, self.blocks.n_cells // 4) // max(1, self.family.n_cells)
            step = int(np.clip(room // step * step, step, _MOST_LANES))
        return [models[start : start + step] for start in range(0, len(models), step)]

    def _tally(self, lanes: _Lanes) -> tuple[Floats, Floats]:
        """The settled table and its part of the losses."""
        if not (n_cells := self.family.n_cells):
            return _NO_TABLE, lanes.zeros(1)[0]
        blocks, used = self.blocks.narrowed(lanes.used)
        blocks = blocks.for_vectors() if lanes.is_single else blocks
        task = partial(_tally, replace(lanes, used=used), n_cells)
        table = blocks.total(task, self.outcomes, size=n_cells * len(lanes.intercepts))
        with np.errstate(all="ignore"):
            return table, self.family.settle(table, blocks.dtype)

    def losses(self, models: Floats) -> Floats:
        found = []
        for batch in self._batches(models):
            lanes = _Lanes.of(batch, self.blocks)
            table, losses = self._tally(lanes)
            if not table.size:
                losses = self.blocks.total(partial(_losses, lanes), self.outcomes)
            found.append(losses[: len(batch)])
        return np.concatenate(found)

    def gradients(self, models: Floats) -> Floats:
        """Per model, its loss and then its gradient."""

        def of_batch(batch: Floats) -> Floats:
            lanes, width = _Lanes.of(batch, self.blocks), self.blocks.width
            table, losses = self._tally(lanes)
            is_at_hand = not (self.blocks.is_stored or self.blocks.source.is_partitioned)
            is_by_column = self.blocks.source.is_by_column
            is_wide = width > max(_WIDE_BY_COLUMN if is_by_column else _WIDE, 2 * len(lanes.used))
            if is_at_hand and is_wide and not (is_by_column and lanes.is_single):
                sums = self._by_strips(lanes, table)
            else:
                task = partial(_gradients, lanes, width, table)
                blocks = self.blocks.for_vectors() if lanes.is_single else self.blocks
                sums = blocks.total(task, self.outcomes, size=width * len(losses) // 4)
            sums[0] += losses
            return sums[:, : len(batch)].T

        # A sparse matrix is one block, so there the threads share out the models.
        run = in_order if self.blocks.source.is_sparse else map
        return np.concatenate(list(run(of_batch, self._batches(models))))

    def _by_strips(self, lanes: _Lanes, table: Floats) -> Floats:
        """The same sums for a wide table: every residual, then a strip of columns at a time."""
        blocks, sums = self.blocks, lanes.zeros(1 + self.blocks.width)
        narrow, used = blocks.narrowed(lanes.used)
        residuals = aligned_zeros(blocks.n_rows, len(lanes.intercepts), blocks.dtype)
        for values, _, outcomes, out in replace(lanes, used=used).values(
            narrow.stream(self.outcomes, residuals)
        ):
            outcomes.to_residuals(values, lanes.intercepts, table, sums[0])
            out[:] = values

        is_narrow = blocks.source.is_by_column and blocks.n_rows > COLUMN_ROWS
        step = _STRIP_BY_COLUMN if is_narrow else _STRIP

        def of_strip(start: int) -> None:
            strip = blocks.part(slice(start, start + step))
            found = lanes.zeros(strip.width)
            for block, values in strip.stream(residuals):
                add_transposed(block, values, found, lanes.is_single)
            sums[1], sums[2 + start :][:step] = found[0], found[1:]

        list(in_order(of_strip, range(0, blocks.width - 1, step)))
        return sums

    def _table_at(self, model: Floats) -> Floats:
        if not self.family.n_cells:
            return _NO_TABLE
        return self._tally(_Lanes.of(model[None], self.blocks))[0][:, :1].copy()

    def curvature(self, model: Floats, eta: Floats) -> Floats:
        """Each row's curvature under one model, whose linear predictors are ``eta``."""
        with np.errstate(all="ignore"):
            return self.outcomes.curvature(eta, self._table_at(model))

    def square(self, model: Floats, share: float, *, is_exact: bool) -> Floats:
        """The columns' square under the rows' curvature; if ``is_exact``, the Hessian."""
        width, n_cells = self.blocks.width, self.family.n_cells * is_exact
        coef = model.astype(self.blocks.dtype)
        task = partial(_square, coef, self._table_at(model), share, n_cells)
        size = int(width * (width / share / 4 + n_cells))
        found = self.blocks.total(task, self.outcomes, size=size)
        if not n_cells:
            return found
        with np.errstate(all="ignore"):
            return found[:width] - self.family.shared_curvature(found[width:])


def _tally(lanes: _Lanes, n_cells: int, stream: Stream) -> Floats:
    table = lanes.zeros(n_cells)
    for values, _, outcomes in lanes.values(stream):
        outcomes.tally(values, lanes.intercepts, table)
    return table


def _losses(lanes: _Lanes, stream: Stream) -> Floats:
    losses = lanes.zeros(1)[0]
    for values, _, outcomes in lanes.values(starmap(_counted, stream)):
        outcomes.to_residuals(values, lanes.intercepts, _NO_TABLE, losses)
    return np.asarray(losses)


def _counted(block: Matrix, outcomes: Outcomes) -> tuple[Matrix, Outcomes]:
    """Without the rows of weight zero, where they are most: as in a fold's test rows."""
    rows = np.flatnonzero(outcomes.weights)
    if isinstance(block, np.ndarray) and 2 * len(rows) < len(block):
        return np.ascontiguousarray(block[rows]), outcomes[rows]
    return block, outcomes


def _gradients(lanes: _Lanes, width: int, table: Floats, stream: Stream) -> Floats:
    sums = lanes.zeros(1 + width)
    for values, block, outcomes in lanes.values(stream):
        outcomes.to_residuals(values, lanes.intercepts, table, sums[0])
        add_transposed(block, values, sums[1:], lanes.is_single)
    return sums


def _square(coef: Floats, table: Floats, share: float, n_cells: int, stream: Stream) -> Floats:
    square, terms = Square(len(coef), coef.dtype, share), np.zeros((n_cells, len(coef)))
    for block, outcomes in stream:
        eta = block @ coef
        square.add(block, outcomes.curvature(eta, table))
        if n_cells:
            outcomes.tally_terms(block, eta, terms)
    return np.vstack([square.total(), terms]) if n_cells else square.total()
