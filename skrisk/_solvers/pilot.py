"""The first estimate that adaptive penalties and Yuan-Lin degrees of freedom are measured by."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from skrisk._solvers import precedents
from skrisk._solvers.ascent import Point, ascend, solve
from skrisk._solvers.newton import Maximum, maximize
from skrisk._solvers.partitions import PartitionedSource
from skrisk._solvers.path import Basis, Penalty, Problem
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.sources import DenseSource, Source, SparseSource
from skrisk._typing import Bools, Floats, Ints, Matrix

# Beyond this, one Hessian and its factor cost more than the whole path: where the cases are few
# for the coordinates, and where they are not, so that a dense table is large.
_MOST_COORDINATES, _MOST_WITH_CASES = 2_000, 6_000
# With fewer cases a coordinate, ridge gives better weights than maximum likelihood.
_CASES_PER_COORDINATE = 4
# Rows times squared coordinates at which Firth's fit takes about a second.
_FIRTH_WORK = 1e9
# The ridge acts as a prior under which all terms together give the linear predictor this variance.
_PRIOR_VARIANCE = 9.0
# A Hessian from so many rows a coordinate gains nearly a digit a step.
_ROWS_PER_COORDINATE = 50
# At this error of the linear predictors, the Hessian is usually as good as at the maximum.
_ROUGH_ERROR = 0.01
# A Hessian costs about as much as this many steps. Most maxima take one round, heavy tails many.
_STEPS_A_ROUND, _ROUNDS = 8, 25


@dataclass(frozen=True)
class Pilot:
    """A model in a basis's coordinates, and its ``kind``: "mle", "firth" or "ridge"."""

    theta: Floats
    kind: str


def fit_pilot(
    basis: Basis, allowed: Bools, sample_size: float, *, needs_mle: bool, precise: bool
) -> Pilot:
    """Maximum likelihood where it is unique and finite; else Firth's; else ridge.

    With few cases a term the first two are mostly noise, so ridge is taken at once unless the
    method ``needs_mle``. Without ``precise``, a large problem is solved to about four digits.
    """
    coordinates = np.flatnonzero(np.repeat(allowed, basis.sizes))
    size, theta = len(coordinates), np.zeros(basis.starts[-1] + 1)
    n_cases = round(sample_size * basis.family.n_cases / basis.family.weights.sum(), 6)
    has_cases = n_cases >= _CASES_PER_COORDINATE * size
    most = _MOST_WITH_CASES if has_cases and not basis.source.is_sparse else _MOST_COORDINATES
    if (has_cases or needs_mle) and size <= min(most, sample_size / 2):
        if _is_small(basis, coordinates):
            fit = _fit_small(basis, coordinates, sample_size, firth="auto" if has_cases else False)
            is_usable = fit.converged and not fit.aliased.any()
            estimate, kind = fit.model if is_usable else None, "firth" if fit.firth else "mle"
        else:
            estimate, kind = _large_mle(basis, coordinates, precise), "mle"
        if estimate is not None:
            theta[np.append(0, coordinates + 1)] = estimate
            return Pilot(theta, kind)
    ridge = Problem(basis, Penalty(np.where(allowed, 0, np.inf), np.ones(len(allowed))), 100)
    theta[0] = basis.family.null_intercept
    alpha = size / (_PRIOR_VARIANCE * sample_size)
    return Pilot(ridge.refine(alpha, theta, 1e-9 if precise else 1e-4).thetas[0], "ridge")


def lacks_mle(basis: Basis, groups: Bools) -> bool:
    """Whether these groups alone separate the outcome or, if they are many, may do so."""
    coordinates = np.flatnonzero(np.repeat(groups, basis.sizes))
    if _is_small(basis, coordinates):
        return _fit_small(basis, coordinates, len(basis.source), firth=False).separated
    return len(coordinates) > _MOST_COORDINATES or _large_mle(basis, coordinates, False) is None


def _is_small(basis: Basis, coordinates: Ints) -> bool:
    """Whether Firth's fit and the exact search for separation are quick."""
    return len(coordinates) <= 150 and len(basis.source) * len(coordinates) ** 2 <= _FIRTH_WORK


def _fit_small(
    basis: Basis, coordinates: Ints, sample_size: float, firth: bool | Literal["auto"]
) -> Maximum:
    family = basis.family.reweighted(basis.shares * sample_size)
    terms, transform = basis.terms_of(coordinates)
    layout = terms, basis.centre[terms], basis.scale[terms], transform
    if isinstance(basis.source, PartitionedSource):
        parts = basis.source.partitions.mapped(
            lambda x: DenseSource(_Coordinates(x, *layout)[:], len(x))
        )
        return maximize(PartitionedSource(parts, len(coordinates)), family, firth=firth)
    return maximize(_Coordinates(basis.source, *layout), family, firth=firth)


class _Coordinates:
    """Some coordinates' values, made on demand for the rows that are indexed."""

    def __init__(
        self, source: Source, terms: Ints, centre: Floats, scale: Floats, transform: Matrix | None
    ) -> None:
        self._source, self._terms = source, terms
        if isinstance(source, SparseSource):
            self._source, self._terms = SparseSource(source.matrix[:, terms]), np.arange(len(terms))
        self._centre, self._scale, self._transform = centre, scale, transform
        self.shape = (len(source), len(terms) if transform is None else transform.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Ints) -> Floats:
        source, terms, span = self._source, self._terms, range(len(self))
        if isinstance(source, DenseSource) and isinstance(rows, slice):
            out, rows = (
                np.empty(len(span[rows]) * (len(terms) + 1)),
                slice(*rows.indices(len(span))),
            )
            values = source.block(rows, terms, self._centre, self._scale, out)[:, 1:]
        else:
            values = (source[rows][:, terms] - self._centre) * self._scale
        return np.asarray(values if self._transform is None else values @ self._transform)


def _large_mle(basis: Basis, coordinates: Ints, precise: bool) -> Floats | None:
    """Climb by gradients, with a few rough Hessians; None without a unique, finite maximum."""
    terms = basis.terms_of(coordinates)[0]
    if len(terms) == len(coordinates) and basis.is_one_sided(terms):
        return None
    kind = "pilot", type(basis.family), coordinates.tobytes(), terms.tobytes()
    spreads = np.append(basis.variance, basis.sd[terms])
    like = precedents.find(kind, lambda: spreads)
    if like and (near := _near(like, basis, coordinates)) is not None:
        return near
    loss, factors = Loss(basis, coordinates, float, keep=True), _Factors(basis, coordinates)

    def climb(point: Point, error: float, steps: int) -> tuple[Point, bool]:
        tol = error**2 * basis.variance
        return ascend(partial(_at, loss, point.root), point, tol=tol, max_iter=steps, memory=steps)

    theta = np.append(basis.family.null_intercept, np.zeros(len(coordinates)))
    if (root := factors.at(theta, only_steers=True)) is None:
        return None
    point = _at(loss, root, theta)
    for count in range(_ROUNDS):
        point = climb(point, _ROUGH_ERROR * 0.03**count, _STEPS_A_ROUND)[0]
        if (root := factors.at(point.coef)) is None:
            return None
        point = Point(point.coef, point.value, point.gradient, root)
        # Under separation, a Newton step moves some rows' linear predictors apart by 1 or more.
        if loss.largest_predictor(solve(root, point.gradient)) < 0.25:
            top, converged = climb(point, 1e-10 if precise else 1e-4, 4 * _STEPS_A_ROUND)
            if converged:
                precedents.keep(precedents.Precedent(kind, spreads, top.coef, root))
                return top.coef + solve(root, top.gradient)
    return None


def _near(like: precedents.Precedent, basis: Basis, coordinates: Ints) -> Floats | None:
    dtype = np.float32 if basis.source.is_by_column and basis.suits_float32 else float
    loss = Loss(basis, coordinates, dtype, keep=True)
    # Only each coordinate's own error counts here, and they share the linear predictor's.
    tol = precedents.CLIMB_ERROR**2 * basis.variance * max(1, len(coordinates) / 100)
    top = precedents.climb(partial(_at, loss, like.root), like.coef, tol, loss.largest_predictor)
    return None if top is None else top.coef + solve(like.root, top.gradient)


def _at(loss: Loss, root: Floats, theta: Floats) -> Point:
    (value,), (gradient,) = loss.evaluate(theta[None])
    return Point(theta, -value if np.isfinite(value) else -np.inf, -gradient, root)


class _Factors:
    """Cholesky factors of the Hessian, which are cheap ones as long as it is clearly regular."""

    def __init__(self, basis: Basis, coordinates: Ints) -> None:
        self._variance, self._loss = basis.variance, partial(Loss, basis, coordinates, keep=False)
        share = _ROWS_PER_COORDINATE * len(coordinates) / len(basis.source)
        self._share = share if share < 0.7 else None
        # A sample cannot show what risk sets take from the information.
        sampled = None if basis.family.n_cells else self._share
        # Each way has its dtype, its share of the rows, and the least eigenvalue that it resolves.
        self._ways = [(np.float32, sampled, 2e-5), (np.float64, None, 1e-10)]

    def at(self, theta: Floats, *, only_steers: bool = False) -> Floats | None:
        for dtype, share, least in self._ways.copy():
            taken = self._share if only_steers and dtype is np.float32 else share
            hessian = self._loss(dtype).hessian(theta, taken).astype(float)
            root, failed = lapack.dpotrf(hessian, lower=True)
            scale = np.sqrt(np.maximum(hessian.diagonal(), self._variance))
            if not failed and lapack.dpocon(root / scale[:, None], 1.0, uplo="L")[0] > least:
                return np.asarray(root)
            del self._ways[0]
        return None
