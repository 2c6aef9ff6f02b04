"""Many models that each add a few columns to one fitted model, and share its passes over the rows.

The information on the shared terms barely changes, so it is kept. That on the added columns is
exact: a pass multiplies the Hessian by those columns less their regression on the shared terms,
and what is left across the two corrects that regression for the next pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from skrisk._solvers.families import CoxFamily, Family, LogisticFamily
from skrisk._solvers.families.risk_sets import RiskSets
from skrisk._solvers.kernels import aligned_zeros
from skrisk._solvers.kernels.added import LANES, RUN, add_tiles
from skrisk._solvers.newton.ascent import Point, ascend_together, cholesky, inverse, solve
from skrisk._solvers.newton.centred import CentredTerms
from skrisk._solvers.newton.likelihood import curved
from skrisk._typing import Floats, Ints

# The error of the linear predictors at which the information is taken.
_ERROR = 1e-6
# The decrement at which a model without added columns, whose likelihood alone counts, is done,
# unless its step still moves a linear predictor so far, as under separation.
_DECREMENT, _MOVE = 1e-5, 0.1
# A model that is still open gets its own information on the shared terms in these passes.
_OWN_PASSES, _MOST_STEPS = (7, 10), 13
# The largest share of a column's information that the last pass may correct, and the least that
# the shared terms must leave it.
_MOST_CORRECTED, _LEAST_LEFT = 1e-5, 1e-7
# Aliased shared terms have no gradient, so this ridge holds them still.
_RIDGE = 1e-11
_SAMPLE_ROWS, _MOST_CASES, _TILES_AT_ONCE = 512, 20_000, 32


@dataclass(frozen=True, eq=False)
class Added:
    """The added columns' coefficients and covariance, and the likelihood ratio's chi-square."""

    coef: Floats
    covariance: Floats
    chisq: float


@dataclass(frozen=True, eq=False)
class SharedTerms:
    """The terms that all models have, whatever their outcome."""

    terms: CentredTerms

    @cached_property
    def reach(self) -> Floats:
        return np.asarray(np.abs(self.terms.extremes(np.ones(self.terms.n_rows))).max(axis=0))

    @cached_property
    def spread(self) -> tuple[Floats, Floats]:
        """The terms' means, and the Cholesky factor of their mean products."""
        products = self.terms.gram() / self.terms.total
        return products[0], cholesky(products + _RIDGE * np.diag(products.diagonal()))

    @cached_property
    def tiles(self) -> Floats:
        terms, step = self.terms, _TILES_AT_ONCE * RUN
        tiles = aligned_zeros(-(-terms.n_rows // RUN) * terms.size, RUN, float)
        tiles = tiles.reshape(-1, terms.size, RUN)
        for start in range(0, terms.n_rows, step):
            block = _padded(terms.take(slice(start, start + step)).T).reshape(terms.size, -1, RUN)
            tiles[start // RUN :][:_TILES_AT_ONCE] = block.swapaxes(0, 1)
        return tiles


class AddedColumns:
    """Blocks (width, n_rows), one for each model, centred and scaled for any number of outcomes.

    A model leaves out its ``absent`` rows, which are NaN in its block.
    """

    def __init__(self, blocks: Sequence[Floats], absent: Sequence[Ints], n_rows: int) -> None:
        edges = np.cumsum([0, *map(len, blocks)]).tolist()
        self.lines, self.absent = [range(*ends) for ends in pairwise(edges)], absent
        self.values = aligned_zeros(edges[-1], n_rows + -n_rows % RUN, float)
        self.scale, squares = np.ones(edges[-1]), np.empty(n_rows)
        columns = ((x, rows) for block, rows in zip(blocks, absent, strict=True) for x in block)
        for at, (column, rows) in enumerate(columns):
            sample, own = column[:: n_rows // _SAMPLE_ROWS + 1], self.values[at, :n_rows]
            centre = sample.mean(dtype=float) if not len(rows) else _typical(sample, column)
            with np.errstate(all="ignore"):
                np.square(np.subtract(column, centre, out=own, dtype=float), out=squares)
                squares[rows] = 0
                # Its size in the rows that hold its variance.
                size = np.sqrt(squares @ squares / squares.sum())
            self.scale[at] = size if 0 < size < np.inf else 1
            own *= 1 / self.scale[at]


def _typical(sample: Floats, column: Floats) -> float:
    known = sample[~np.isnan(sample)]
    return float(known.mean(dtype=float) if len(known) else np.fmin.reduce(column))


def _padded(lines: Sequence[Floats | Ints] | Floats, dtype: type = float) -> Floats:
    n_rows = len(lines[0])
    whole = aligned_zeros(len(lines), n_rows + -n_rows % RUN, dtype)
    for line, values in zip(whole, lines, strict=True):
        line[:n_rows] = values
    return whole


class Additions:
    """One outcome's models, which begin at its maximum on the shared terms."""

    def __init__(self, shared: SharedTerms, family: Family) -> None:
        self._shared, self._terms, self._family = shared, shared.terms, family
        self._is_compiled = (
            type(family) in (LogisticFamily, CoxFamily) and not shared.terms.is_small
        )
        self._rows, self._cells = _padded([family.weights, family.y]), None
        if isinstance(family, CoxFamily):
            exits, entries = family.sets.exit_cell, family.sets.entry_cell
            self._cells = _padded([exits, entries] if entries.any() else [exits], np.uint32)
        self._is_unweighted = bool(np.all((family.weights == 0) | (family.weights == 1)))
        sizes = self._terms.moments[1]
        self._ridge = np.diag(_RIDGE * family.n_cases * np.where(sizes, sizes, 1))
        null, self.base = np.append(family.null_intercept, np.zeros(len(sizes) - 1)), None
        for start in [self._guess(null), null] if self._is_compiled else [null]:
            model = _Model(range(0), -1, np.zeros(0, int), self._ridge, range(_MOST_STEPS * 2))
            base, converged = self._ascend([model], [start], np.zeros((0, 0)))[0]
            if converged:
                #: None unless the maximum is plainly a finite one.
                self.base = base
                break

    def _guess(self, null: Floats) -> Floats:
        """The maximum if terms were normal and cases rare, which needs only the cases' rows."""
        family, (means, lower) = self._family, self._shared.spread
        cases = np.flatnonzero(family.is_case & (family.weights > 0))
        cases = cases[:: len(cases) // _MOST_CASES + 1]
        away = np.average(self._terms.take(cases), 0, family.weights[cases]) - means
        coef = solve(lower, away)
        coef[0] -= coef @ away / 2
        return np.asarray(null + coef)

    def fit(self, columns: AddedColumns, chosen: Sequence[int]) -> dict[int, Added]:
        """Add each chosen block, but leave out those that need more care, as under separation."""
        assert self.base is not None
        base, n_rows, nulls = self.base, self._terms.n_rows, {}
        # Where it is cheap, the model without its missing rows has its own information at once.
        passes = (1, *_OWN_PASSES) if self._cells is None else _OWN_PASSES
        for at in chosen:
            if len(absent := columns.absent[at]):
                lower = base.cholesky * (1 - len(absent) / n_rows) ** 0.5
                nulls[at] = _Model(range(0), columns.lines[at][0], absent, lower, passes)
        ends = self._ascend([*nulls.values()], [base.coef] * len(nulls), columns.values)
        without = dict.fromkeys(chosen, (base, True)) | dict(zip(nulls, ends, strict=True))
        full = {
            at: _Model(
                columns.lines[at],
                nulls[at].mask if at in nulls else -1,
                columns.absent[at],
                null.cholesky,
                _OWN_PASSES,
            )
            for at, (null, converged) in without.items()
            if converged
        }
        ends = self._ascend([*full.values()], [without[at][0].coef for at in full], columns.values)
        own, found = slice(len(base.coef), None), {}
        for (at, model), (point, converged) in zip(full.items(), ends, strict=True):
            if converged and model.is_sound:
                scale, gain = columns.scale[model.lines], point.value - without[at][0].value
                covariance = inverse(point.cholesky[own, own]) / scale / scale[:, None]
                found[at] = Added(point.coef[own] / scale, covariance, 2 * gain)
        return found

    def _ascend(
        self, models: Sequence["_Model"], starts: Sequence[Floats], columns: Floats
    ) -> list[tuple[Point, bool]]:
        def evaluate(numbers: Sequence[int], coefs: list[Floats]) -> list[Point]:
            return self._pass([models[at] for at in numbers], coefs, columns)

        first = [
            np.concatenate([x, np.zeros(len(m.lines))]) for m, x in zip(models, starts, strict=True)
        ]
        with np.errstate(all="ignore"):
            return ascend_together(
                evaluate,
                evaluate(range(len(models)), first),
                tol=self._tolerance,
                max_iter=_MOST_STEPS,
                limit=self._safe_share,
                last_step=True,
            )

    def _tolerance(self, point: Point, step: Floats) -> float:
        if len(own := point.cholesky.diagonal()[self._terms.size :].tolist()):
            return float((_ERROR * min(own)) ** 2)
        return _DECREMENT * bool(np.abs(step) @ self._shared.reach < _MOVE)

    def _safe_share(self, coef: Floats, step: Floats) -> float:
        """Newton's step overshoots a rare exposure's ratio, which it takes for its logarithm."""
        length = max([1, *map(abs, step[self._terms.size :].tolist())])
        return 1.0 if length == 1 else float((1 + np.log(length)) / length)

    def _pass(
        self, models: Sequence["_Model"], coefs: Sequence[Floats], columns: Floats
    ) -> list[Point]:
        """The lines and their sums are those of ``add_tiles``."""
        lines = [model.begin(coef) for model, coef in zip(models, coefs, strict=True)]
        has_kernel = [
            self._is_compiled and not (model.is_exact and self._cells is not None)
            for model in models
        ]
        chosen = [(m, x) for m, x, has in zip(models, lines, has_kernel, strict=True) if has]
        compiled, points = iter(self._by_kernel(chosen, columns) if chosen else ()), []
        for model, coef, own, has in zip(models, coefs, lines, has_kernel, strict=True):
            sums, square = next(compiled) if has else self._by_numpy(model, own, columns)
            points.append(model.point(coef, sums, square + self._ridge if model.is_exact else None))
        return points

    def _by_numpy(self, model: "_Model", lines: Floats, columns: Floats) -> tuple[Floats, Floats]:
        terms, family = self._terms, self._family
        if len(model.absent):
            model.family = family = model.family or family.reweighted(self._weights(model))
        x = columns[model.lines, : terms.n_rows].reshape(-1, terms.n_rows)
        x[:, model.absent], values = 0, terms.times(lines[:, :-1].T)
        at = family.at(eta := values[:, 0] + lines[1:, -1] @ x)
        pushed, left = at.residuals[:, None], x.T - values[:, 1:]
        if not np.isfinite(at.loglik):
            return np.full((1, 1), np.nan), self._ridge
        if len(x):
            rule, *per_row = curved(family, eta, at, lambda: [(slice(None), left)])
            pushed = np.hstack([pushed, rule(left, *per_row)])
        sums = np.hstack(
            [terms.sums(pushed).T, np.full((len(lines), 1), at.loglik), pushed.T @ left]
        )
        return sums, at.information(terms.blocks) if model.is_exact else self._ridge

    def _weights(self, model: "_Model") -> Floats:
        weights = np.array(self._family.weights)
        weights[model.absent] = 0
        return weights

    def _by_kernel(
        self, chosen: Sequence[tuple["_Model", Floats]], columns: Floats
    ) -> list[tuple[Floats, Floats]]:
        models, heights = [model for model, _ in chosen], [len(lines) for _, lines in chosen]
        size, edges, family = self._terms.size, np.cumsum([0, *heights]), self._family
        sources = np.array([at for model in models for at in (model.mask, *model.lines)])
        coefs = np.concatenate([lines for _, lines in chosen])
        is_exact = np.array([model.is_exact for model in models])
        squared, width = np.where(is_exact, np.cumsum(is_exact) - 1, -1), size + max(heights)
        space = aligned_zeros(2 * max(heights) + 2, RUN, float)
        sums = aligned_zeros(len(coefs) * width, LANES, float).reshape(-1, width, LANES)
        squares = aligned_zeros(int(is_exact.sum()) * size**2, LANES, float)
        table, slices = np.zeros((len(coefs), family.n_cells)), [slice(*x) for x in pairwise(edges)]
        data = self._shared.tiles, columns, self._rows, self._cells, table, edges, sources, coefs
        add = partial(
            cast(Any, add_tiles), *data, squared, space, sums, squares, self._is_unweighted
        )
        if isinstance(family, CoxFamily):
            add(True)
            for model, own in zip(models, slices, strict=True):
                if len(model.absent) and model.sets is None:
                    model.sets = family.sets_under(self._weights(model))
                sums[own.start, size, 0] -= _to_hazards(model.sets or family.sets, table[own])
        add(False)
        # Only the lower half of a square is filled, and only that is factored.
        sums, squares = sums.sum(axis=2), squares.sum(axis=1).reshape(-1, size, size)
        return [
            (sums[own], self._ridge if at < 0 else squares[at])
            for own, at in zip(slices, squared, strict=True)
        ]


def _to_hazards(sets: RiskSets, table: Floats) -> float:
    """Turn a model's tallies into cumulative hazards, alone and times the columns' means.

    Returns the risk sets' part of minus the log-likelihood.
    """
    steps = sets.at_steps(sets.close(table.T))
    totals = np.where(sets.weight > 0, steps[:, 0], 1)
    steps *= (sets.weight / totals**2)[:, None]
    table[:] = sets.cumulated([(slice(None), steps)], len(table)).T
    return float(np.log(totals) @ sets.weight)


class _Model:
    """What one model has learnt of its information.

    ``lines`` are its columns, and ``mask`` one that is NaN in its ``absent`` rows, or -1.
    """

    def __init__(
        self, lines: range, mask: int, absent: Ints, lower: Floats, exact_passes: Sequence[int]
    ) -> None:
        self.lines, self.mask, self.absent = lines, mask, absent
        self._lower, self._exact_passes, self._n_passes = lower, exact_passes, 0
        self._coefs = np.zeros((1 + len(lines), len(lower) + 1))
        self.is_exact = self.is_sound = False
        self.family: Family | None = None
        self.sets: RiskSets | None = None

    def begin(self, coef: Floats) -> Floats:
        """Begin a pass; return its lines' coefficients."""
        self._n_passes, size = self._n_passes + 1, len(self._lower)
        self.is_exact = self._n_passes in self._exact_passes
        self._coefs[0, :size], self._coefs[1:, size] = coef[:size], coef[size:]
        return self._coefs

    def point(self, coef: Floats, sums: Floats, information: Floats | None) -> Point:
        size, slopes = len(self._lower), self._coefs[1:, :-1]
        if not np.isfinite(sums.sum()):
            return Point(coef, -np.inf, np.full_like(coef, np.nan), np.eye(len(coef)))
        if information is not None:
            self._lower = cholesky(information)
        loglik, gradient = sums[0, size], sums[0, :size]
        if not self.lines:
            return Point(coef, loglik, gradient, self._lower)
        across, own = sums[1:, :size], sums[:, size + 1 : len(coef) + 1]
        gradient = np.concatenate([gradient, own[0] + slopes @ gradient])
        change = solve(self._lower, across.T).T
        slopes += change
        left = own[1:] - (corrected := change @ across.T)
        lower = np.zeros((len(coef),) * 2, order="F")
        lower[:size, :size], lower[size:, size:] = self._lower, cholesky(left)
        lower[size:, :size] = slopes @ self._lower
        wholes = np.einsum("ij,ij->i", lower[size:], lower[size:])
        diagonals = (x.diagonal().tolist() for x in (lower[size:, size:], left, corrected))
        self.is_sound = all(
            plain > 0 and root**2 > max(part / _MOST_CORRECTED, _LEAST_LEFT * whole)
            for root, plain, part, whole in zip(*diagonals, wholes.tolist(), strict=True)
        )
        return Point(coef, loglik, gradient, lower)
