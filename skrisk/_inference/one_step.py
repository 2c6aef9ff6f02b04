"""What adding terms to a fit would show, by one Newton step and so without any refit."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import starmap
from operator import iadd
from typing import Any

import numpy as np

from skrisk._inference.estimates import Estimates
from skrisk._sampling import Sampling
from skrisk._solvers.families import Evaluation, RowBlocks, Stream, add_up
from skrisk._solvers.kernels.products import transposed_times
from skrisk._solvers.newton.ascent import cholesky, inverse, inverse_cholesky
from skrisk._solvers.newton.centred import CentredTerms, fit_float32, independent_columns
from skrisk._solvers.newton.likelihood import curved
from skrisk._solvers.newton.maximum import Maximum
from skrisk._typing import Floats, Matrix

# The added columns that share a pass over the model's terms take at most 400 MB. With fewer
# than some dozens, reading those terms takes longer than multiplying them.
_BATCH_CELLS = 50_000_000
_FEWEST_COLUMNS, _MOST_COLUMNS = 32, 128
# A column that the model inflates by less than this keeps four digits of its test in float32.
_CLEAR_INFLATION = 1e4


def one_step(
    fit: Maximum,
    blocks: Iterable[Floats],
    sampling: Sampling,
    *,
    low_precision: bool,
    floored: bool = False,
) -> Iterator[Estimates]:
    """The coefficients of each block (n_rows, k), added alone. Their test is the score test.

    If ``floored``, the rows' part of a robust variance is at least what the model expects.
    """
    likelihood, df = fit.likelihood, sampling.df
    terms, eta = likelihood.terms, likelihood.eta(fit.point.coef)
    at = likelihood.family.at(eta)

    def beyond_model(columns: Floats, slices: list[slice], rule: Any, way: CentredTerms) -> Any:
        task, width = partial(_products, rule[0], way.is_small), columns.shape[1]
        sums = add_up(way.blocks, task, columns, at.residuals, at.curvature, *rule[1:])
        (score, size), square, cross = sums[:2], sums[2 : 2 + width], sums[2 + width :]
        cross[0] *= likelihood.family.has_intercept
        slopes = fit.point.covariance @ cross
        information = square - cross.T @ slopes
        breads = [_inverse(information[own, own], size[own]) for own in slices]
        inflation = size * np.concatenate([bread.diagonal() for bread in breads])
        is_clear = np.all((inflation > 0) & (inflation < _CLEAR_INFLATION))
        return (score, slopes, breads), is_clear and fit_float32(size / terms.total)

    for columns, slices in _batches(blocks, terms.weights / terms.total, terms.size // 4):
        rule = curved(likelihood.family, eta, at, _as_blocks(columns))
        work = partial(beyond_model, columns, slices, rule)
        score, slopes, breads = terms.in_enough_precision(work, tries_low=low_precision)
        score, meat = score - fit.point.gradient @ slopes, None
        if sampling.is_robust:
            meat = sampling.variance(_scores(at, left := columns - terms.times(slopes)))
            if floored and not likelihood.family.has_dispersion:
                meat += _unseen_variance(at, terms.weights, left, sampling)
        for own, bread in zip(slices, breads, strict=True):
            coef = np.where(bread.diagonal() > 0, bread @ score[own], np.nan)
            yield Estimates(coef, bread if meat is None else bread @ meat[own, own] @ bread, df)


def _unseen_variance(
    at: Evaluation, weights: Floats, columns: Floats, sampling: Sampling
) -> Floats:
    """A rare exposure that has no case by chance has no residuals, and so seems to be certain."""
    seen, expected = np.array([at.residuals**2, at.curvature * weights]) / sampling.people_per_row
    lack = expected * (seen.sum() / expected.sum()) - seen
    lower = cholesky(columns.T * expected @ columns)
    whitened = columns @ inverse_cholesky(lower).T
    sizes, axes = np.linalg.eigh(whitened.T * lack @ whitened)
    return np.asarray(lower @ (axes * np.maximum(sizes, 0)) @ axes.T @ lower.T)


def _products(rule: Callable[..., Floats], is_small: bool, stream: Stream) -> Floats:
    """The added columns' scores and sizes, and their information with themselves and the model."""

    def of_block(
        block: Matrix, columns: Floats, residuals: Floats, curvature: Floats, *per_row: Any
    ) -> Floats:
        pushed, sizes = rule(columns, *per_row), curvature @ np.square(columns)
        cross = block.T @ pushed if is_small else transposed_times(block, pushed)
        return np.vstack([residuals @ columns, sizes, columns.T @ pushed, cross])

    return np.asarray(reduce(iadd, starmap(of_block, stream)))


def _scores(at: Evaluation, columns: Floats) -> Iterator[Floats]:
    return (scores for _, scores in at.scores(_as_blocks(columns)))


def _as_blocks(columns: Floats) -> RowBlocks:
    return lambda: [(slice(0, len(columns)), columns)]


def _inverse(information: Floats, size: Floats) -> Floats:
    """Zero for the columns that add nothing. The information, a difference, has lost digits."""
    scale = 1 / np.sqrt(1e3 * np.where(size, size, 1))
    found = np.zeros_like(information)
    if len(scale) and (kept := independent_columns(information * scale * scale[:, None])).any():
        found[np.ix_(kept, kept)] = inverse(cholesky(information[np.ix_(kept, kept)]))
    return found


def _batches(
    blocks: Iterable[Floats], shares: Floats, wanted: int
) -> Iterator[tuple[Floats, list[slice]]]:
    """Centred blocks side by side, each batch in the memory of the one before."""
    most = min(max(wanted, _FEWEST_COLUMNS), _MOST_COLUMNS, _BATCH_CELLS // len(shares))
    space, slices, filled = np.empty((0, len(shares))), list[slice](), 0
    for block in blocks:
        if filled + (width := block.shape[1]) > len(space):
            if slices:
                yield space[:filled].T, slices
            slices, filled = [], 0
            if len(space) < max(most, width):
                space = np.empty((max(most, width), len(shares)))
        slices.append(slice(filled, filled := filled + width))
        np.subtract(block.T, (shares @ block)[:, None], out=space[slices[-1]])
    if slices:
        yield space[:filled].T, slices
