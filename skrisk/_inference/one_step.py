"""What adding terms to a fit would show, by one Newton step and so without any refit."""

from collections.abc import Iterable, Iterator

import numpy as np

from skrisk._design import Survey
from skrisk._inference.estimates import Estimates
from skrisk._inference.sandwich import sandwich
from skrisk._solvers.ascent import cholesky, inverse
from skrisk._solvers.centred import independent_columns
from skrisk._solvers.families import Evaluation
from skrisk._solvers.higher_derivatives import curved
from skrisk._solvers.newton import Maximum
from skrisk._solvers.sources import DenseSource
from skrisk._typing import Floats

# The added columns that share a pass over the model's terms take at most 200 MB. With fewer
# than some dozens, reading those terms takes longer than multiplying them.
_BATCH_CELLS = 25_000_000
_BATCH_COLUMNS = 64


def one_step(
    fit: Maximum,
    blocks: Iterable[Floats],
    survey: Survey | None,
    people: Floats | None,
    *,
    is_robust: bool,
) -> Iterator[Estimates]:
    """The coefficients of each block (n_rows, k), added alone. Their test is the score test."""
    likelihood, df = fit.likelihood, np.inf if survey is None else survey.df
    terms, eta = likelihood.terms, likelihood.eta(fit.point.coef)
    at = likelihood.family.at(eta)
    for columns, slices in _batches(blocks, terms.weights / terms.total):
        bent = curved(likelihood.family, eta, at, columns)
        cross = likelihood.gradient(bent)
        slopes, size = fit.point.covariance @ cross, _squares(columns, at.curvature)
        score = at.residuals @ columns - fit.point.gradient @ slopes
        information, meat = columns.T @ bent - cross.T @ slopes, None
        if is_robust:
            meat = sandwich(_scores(at, columns - terms.times(slopes)), survey, people)
        for own in slices:
            bread = _inverse(information[own, own], size[own])
            coef = np.where(bread.diagonal() > 0, bread @ score[own], np.nan)
            yield Estimates(coef, bread if meat is None else bread @ meat[own, own] @ bread, df)


def _scores(at: Evaluation, columns: Floats) -> Iterator[Floats]:
    return (scores for _, scores in at.scores(lambda: [(slice(0, len(columns)), columns)]))


def _inverse(information: Floats, size: Floats) -> Floats:
    """Zero for the columns that add nothing. The information, a difference, has lost digits."""
    scale = 1 / np.sqrt(1e3 * np.where(size, size, 1))
    found = np.zeros_like(information)
    if len(scale) and (kept := independent_columns(information * scale * scale[:, None])).any():
        found[np.ix_(kept, kept)] = inverse(cholesky(information[np.ix_(kept, kept)]))
    return found


def _squares(columns: Floats, weights: Floats) -> Floats:
    layout = np.arange(width := columns.shape[1]), np.zeros(width), np.ones(width)
    block = DenseSource(columns, len(columns)).column_block(slice(None), *layout)
    return block.moments(weights[None])[1, 1:]


def _batches(blocks: Iterable[Floats], shares: Floats) -> Iterator[tuple[Floats, list[slice]]]:
    """Centred blocks side by side, each batch in the memory of the one before."""
    most = max(1, min(_BATCH_COLUMNS, _BATCH_CELLS // len(shares)))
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
