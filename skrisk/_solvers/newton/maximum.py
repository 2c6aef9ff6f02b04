"""The unpenalised fit of any family by Newton's method, with Firth's correction on request."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from skrisk._solvers.families import Family
from skrisk._solvers.newton.ascent import Point, ascend, cholesky
from skrisk._solvers.newton.centred import CentredTerms
from skrisk._solvers.newton.likelihood import Likelihood
from skrisk._solvers.newton.separation import is_separated
from skrisk._solvers.threads import serial_blas
from skrisk._solvers.warm_start import LAST_STEP_ERROR, WarmStart, resume
from skrisk._typing import Bools, Floats
from skrisk.exceptions import InputError

Firth: TypeAlias = bool | Literal["auto"]

#: Each of the twenty or so steps to Firth's estimate inverts the information: a minute in all.
MAX_FIRTH_TERMS = 4_000
# Those steps converge only linearly, so they stop at nine digits, not ten.
_FIRTH_SLACK = 1e2
_STEPS_BEFORE_SUSPICION = 12
# With more terms and cells than these, the information costs several times as much as the gradient.
_MANY_TERMS, _MANY_CELLS = 100, 1 << 20
# A move of the linear predictors that cuts a row's information to a hundred-millionth.
_FAR = 18.0
# A likelihood that only levels off is followed to this decrement, where rounding sets in.
_LEVEL_DECREMENT = 1e-11
# A variance this many times that of the model without terms shows that no information is left.
_LOST_INFORMATION = 1e10
# Rows times squared terms; and the variance, measured likewise, up to which float32 serves a test.
_SLOW_SQUARE, _FLOAT32_VARIANCE = 5e10, 1e5


@dataclass(frozen=True, eq=False)
class Maximum:
    """A fitted model.

    Attributes
    ----------
    point : Point
        The likelihood without any penalty, at the estimate. That is finite, but no estimate, if
        ``separated`` and not ``firth``.
    diverges : bool array of shape (1 + n_columns,)
        The coefficients that maximum likelihood was still moving when it was given up.
    firth : bool
        Whether the estimate maximises Firth's penalised likelihood.
    is_low_precision : bool
        Whether the point's information is only a warm start's, so that it gives no variances.
    """

    likelihood: Likelihood
    point: Point
    converged: bool
    diverges: Bools
    firth: bool = False
    is_low_precision: bool = False

    @property
    def model(self) -> Floats:
        """The coefficients of ``[1, X]``, in the units of ``X``; 0 where aliased."""
        return self.likelihood.terms.coef_to_input(self.point.coef)

    @property
    def aliased(self) -> Bools:
        """The columns that are constant, or determined by earlier ones."""
        return self.likelihood.terms.aliased

    @property
    def separated(self) -> bool:
        """Whether maximum likelihood has no finite solution."""
        return bool(self.diverges.any())

    @property
    def residual_df(self) -> float:
        """The observations less the coefficients."""
        terms, family = self.likelihood.terms, self.likelihood.family
        return family.n_observations - (terms.size - (not family.has_intercept))

    @property
    def warm_start(self) -> WarmStart | None:
        """For a fit of the same columns on much the same rows; None without an estimate."""
        if self.separated:
            # Other values need not separate, so no coefficient is known to diverge.
            unknown = np.zeros_like(self.diverges)
            return WarmStart(self.model, diverges=unknown) if self.firth else None
        terms = self.likelihood.terms
        if not (self.converged and _is_wide(terms)) or self.aliased.any():
            return WarmStart(self.model)
        factor = self.point.cholesky / _units(self.likelihood)
        if self.likelihood.family.has_intercept:
            factor[1:, 0] -= _off_centre(terms) * factor[0, 0]
        return WarmStart(self.model, factor)

    @property
    def has_slow_tests(self) -> bool:
        """Whether squares take seconds, and a score test in low precision may keep four digits."""
        terms = self.likelihood.terms
        is_slow = terms.n_rows * terms.size**2 > _SLOW_SQUARE
        return is_slow and bool(_inflation(self.likelihood, self.point).max() < _FLOAT32_VARIANCE)


_Fitted = TypeVar("_Fitted", bound=Maximum)


def maximize(
    X: Any,
    family: Family,
    *,
    firth: Firth = False,
    start: WarmStart | None = None,
    low_precision: bool = False,
) -> Maximum:
    """Maximise the likelihood; ``firth="auto"`` penalises it if it has no finite maximum.

    ``X`` is what ``CentredTerms`` takes, without an intercept column. ``start`` is that of a fit
    of the same columns. Near it, ``low_precision`` gives only the digits that predictions need.
    """
    weights = family.weights
    if not family.has_intercept:
        # A row that is in no risk set must not set a column's centre or scale.
        with serial_blas():
            weights = weights * (family.at_null().curvature > 0)
    terms = CentredTerms(X, weights if weights.any() else family.weights)
    with terms.threads():
        if family.has_dispersion:
            family = replace(family, dispersion=family.dispersion * family.null_dispersion)
        known = start.diverges if start and firth == "auto" else None
        is_quick = firth == "auto" and (_is_wide(terms) or known is not None)
        diverges = _one_sided(terms, family) if is_quick else np.zeros(1, dtype=bool)
        diverges = diverges if known is None else diverges | known
        if firth is True or diverges.any():
            _require_firth_fits(terms)
        likelihood = Likelihood(terms, family)
        if diverges.any():
            likelihood, first = _first_model(likelihood, None if known is None else start)
            diverges &= ~np.append(True, likelihood.terms.aliased)
            found = Maximum(likelihood, first, known is not None, diverges)
            if found.separated and (found := penalized(found)).firth:
                return found
        low_precision = low_precision and firth is not True
        found = _resumed(likelihood, start, low_precision) or maximum_from(
            *_first_model(likelihood, start)
        )
        if family.has_dispersion and not found.is_low_precision:
            found = _with_own_dispersion(found)
        return penalized(found) if (found.separated if firth == "auto" else firth) else found


def _with_own_dispersion(found: Maximum) -> Maximum:
    """Estimate the dispersion by Pearson's chi-square, so that variances and tests allow for it."""
    likelihood, point, family = found.likelihood, found.point, found.likelihood.family
    # What a perfect fit leaves is rounding.
    least = (np.finfo(float).eps * (1 + family.off_centre)) ** 2
    factor = max(likelihood.at(point.coef).pearson / max(found.residual_df, 1e-9), least)
    likelihood = replace(likelihood, family=replace(family, dispersion=family.dispersion * factor))
    point = Point(
        point.coef, point.value / factor, point.gradient / factor, point.cholesky / factor**0.5
    )
    return replace(found, likelihood=likelihood, point=point)


def penalized(plain: _Fitted) -> _Fitted:
    """Go on from maximum likelihood to Firth's estimate."""
    likelihood = plain.likelihood
    _require_firth_fits(likelihood.terms)
    with likelihood.terms.threads():
        start = likelihood.firth(plain.point.coef if plain.converged else _null_coef(likelihood))
        tol = likelihood.tol * _FIRTH_SLACK
        point, converged = likelihood.ascend(start, tol, firth=True)
        if plain.separated and not (converged or likelihood.family.has_intercept):
            # Where a term orders all events, even this estimate is beyond floating point.
            return plain
        return replace(plain, point=likelihood.plain(point.coef), converged=converged, firth=True)


def _is_wide(terms: CentredTerms) -> bool:
    return terms.size > _MANY_TERMS and terms.n_rows * terms.size > _MANY_CELLS


def _units(likelihood: Likelihood) -> Floats:
    """By row of the information's Cholesky factor, its scale."""
    curvature = likelihood.family.null_curvature * likelihood.terms.total
    return np.asarray(np.append(1, likelihood.terms.column_sd)[:, None] * np.sqrt(curvature))


def _off_centre(terms: CentredTerms) -> Floats:
    """How far each column's mean is from its centre, in standard deviations."""
    return np.asarray(terms.moments[0, 1:] / terms.column_sd)


def _resumed(
    likelihood: Likelihood, start: WarmStart | None, low_precision: bool
) -> Maximum | None:
    """The maximum by quasi-Newton steps on the Hessian of ``start``, if it is a regular one."""
    terms, family = likelihood.terms, likelihood.family
    if start is None or start.cholesky is None or not terms.column_sd.all():
        return None
    coef, lower = terms.coef_from_input(start.coef), start.cholesky.copy(order="F")
    coef[0] *= family.has_intercept
    lower[1:, 0] += family.has_intercept * _off_centre(terms) * lower[0, 0]
    lower *= _units(likelihood)
    stepped, tol = likelihood, likelihood.tol / 10
    if low_precision:
        stepped = replace(likelihood, terms=terms.in_low_precision())
        tol = LAST_STEP_ERROR**2 * likelihood.family.n_cases
    objective = partial(stepped.plain, lower=lower)
    top = resume(objective, coef, tol, lambda x: stepped.terms.largest_predictor(x) / family.scale)
    if top is None:
        return None
    if low_precision:
        steady = np.zeros(terms.size, dtype=bool)
        return Maximum(likelihood, top, True, steady, is_low_precision=True)
    exact = likelihood.plain(top.coef)
    # An aliased column has next to no information, and is found by starting afresh.
    is_regular = _inflation(likelihood, exact).sum() < _LOST_INFORMATION
    return _concluded(likelihood, exact) if is_regular else None


def _one_sided(terms: CentredTerms, family: Family) -> Bools:
    """The columns that all cases have at the centre, and some others to one side of it.

    Such is the indicator of a level without cases. Two passes find it, where Newton takes a dozen.
    """
    cases = family.is_case * terms.weights
    if not (found := terms.sums(cases) == 0).any():
        return np.asarray(found)
    low, high = terms.extremes(terms.weights)
    return np.asarray(found & ((low == 0) != (high == 0)) & ~terms.extremes(cases).any(axis=0))


def _require_firth_fits(terms: CentredTerms) -> None:
    if terms.size > MAX_FIRTH_TERMS:
        raise InputError(
            f"These {terms.size - 1:,} terms need Firth's estimates, for example because some "
            f"levels have no cases; the limit for those is {MAX_FIRTH_TERMS:,}. Pool rare levels, "
            "or use a penalised model."
        )


def _null_coef(likelihood: Likelihood) -> Floats:
    return np.append(likelihood.family.null_intercept, np.zeros(likelihood.terms.size - 1))


def _first_model(likelihood: Likelihood, start: WarmStart | None) -> tuple[Likelihood, Point]:
    likelihood, null = _null_model(likelihood)
    if start is None:
        return likelihood, null
    coef = likelihood.terms.coef_from_input(np.nan_to_num(start.coef))
    coef[0] *= likelihood.family.has_intercept
    warm = likelihood.plain(coef)
    return likelihood, warm if warm.value > null.value else null


def _null_model(likelihood: Likelihood) -> tuple[Likelihood, Point]:
    """Drop the aliased columns, and start from the model without terms."""
    terms, family = likelihood.terms, likelihood.family
    at = family.at_null()
    variance = float(at.curvature.sum()) / terms.total
    if family.has_intercept:
        keep = terms.independent(square := terms.gram())
        square *= variance
    else:
        # What is constant within strata is aliased too. This matrix has two digits less.
        square = likelihood.derivatives(at)[1]
        keep = terms.independent(square / max(100 * variance, 1e-6))
    likelihood = replace(likelihood, terms=terms.subset(keep))
    coef = _null_coef(likelihood)
    if (
        family.has_intercept
        and np.abs(at.curvature - variance * terms.weights).sum() > 1e-9 * variance * terms.total
    ):
        # As under an offset, the rows differ in their curvature.
        return likelihood, likelihood.plain(coef)
    lower = cholesky(square if keep.all() else square[np.ix_(keep, keep)])
    return likelihood, Point(coef, at.loglik, likelihood.gradient(at.residuals), lower)


def maximum_from(likelihood: Likelihood, point: Point) -> Maximum:
    """Go to the maximum of the plain likelihood, or until it is clear that there is none."""
    if _is_wide(likelihood.terms):
        point = likelihood.plain(_by_gradients(likelihood, point))
    return _concluded(likelihood, point)


def _concluded(likelihood: Likelihood, point: Point) -> Maximum:
    """Go on by Newton's steps, from a point with its exact information."""
    terms, tol = likelihood.terms, likelihood.tol
    steady = np.zeros(terms.n_columns + 1, dtype=bool)
    point, converged = ascend(likelihood.plain, point, tol=tol, max_iter=_STEPS_BEFORE_SUSPICION)
    step = _newton_step(point)
    separated = not _proves_overlap(likelihood, point, step) and is_separated(
        terms, likelihood.family, [point.coef, step]
    )
    if separated is None:
        # Independent rows keep enough digits to get past an outlier, which levels off too.
        level = tol if likelihood.family.has_intercept else _LEVEL_DECREMENT
        point = likelihood.ascend(point, level)[0]
    if separated is not False and (diverges := _diverging(likelihood, point)).any():
        return Maximum(likelihood, point, False, diverges)
    if separated:
        return Maximum(likelihood, point, False, ~steady)
    if not converged:
        point, converged = likelihood.ascend(point, tol)
    return Maximum(likelihood, point, converged, steady)


def _by_gradients(likelihood: Likelihood, point: Point) -> Floats:
    """Take quasi-Newton steps, for about as long as a few of Newton's steps would take."""
    cheap, terms = partial(likelihood.plain, lower=point.cholesky), likelihood.terms
    steps = 100 if terms.is_sparse else 30
    move = ascend(cheap, point, tol=likelihood.tol, max_iter=steps, memory=30)[0].coef - point.coef
    reach = terms.largest_predictor(move) / likelihood.family.scale
    # Far along a separating direction, rounding leaves no information to recognise it by.
    return np.asarray(point.coef + move * (1 if reach < _FAR else _FAR / 2 / reach))


def _newton_step(point: Point) -> Floats:
    """Cut where no information is left, so that products with it stay finite."""
    return np.clip(np.nan_to_num(point.newton_step(point.gradient), nan=1e100), -1e100, 1e100)


def _inflation(likelihood: Likelihood, point: Point) -> Floats:
    information = likelihood.terms.moments[1] * (likelihood.terms.total * likelihood.curvature)
    return np.asarray(point.covariance.diagonal() * information)


def _proves_overlap(likelihood: Likelihood, point: Point, step: Floats) -> bool:
    """Under separation every Newton step moves some rows' linear predictors apart by 1 or more.

    A smaller step thus rules it out, unless rounding has erased the separated rows, which
    shows as a direction with next to no information.
    """
    terms, family = likelihood.terms, likelihood.family
    if family.has_intercept and not family.unbounded.any():
        return True
    if not _inflation(likelihood, point).sum() < _LOST_INFORMATION:
        return False
    # The root mean square of the change bounds that of the lightest row.
    lightest = terms.weights.min(where=terms.weights > 0, initial=np.inf)
    if np.abs(step) @ np.sqrt(terms.moments[1] * terms.total / lightest) < 0.25:
        return True
    return terms.largest_predictor(step) < 0.25


def _diverging(likelihood: Likelihood, point: Point) -> Bools:
    """Where the likelihood only levels off, Newton's step stays long however small the gain."""
    terms = likelihood.terms
    step = terms.coef_to_input(_newton_step(point))
    reach = np.abs(terms.extremes(1.0 * (terms.weights > 0))).max(axis=0)
    is_steady = np.abs(step[terms.columns + 1]) * reach[1:] <= 0.01
    # A long step can also overshoot until no information is left.
    slopes = ~(is_steady & (_inflation(likelihood, point)[1:] < 1e3 * _LOST_INFORMATION))
    diverges = np.zeros(len(step), dtype=bool)
    diverges[0], diverges[terms.columns + 1] = slopes.any() and abs(step[0]) > 0.01, slopes
    return diverges
