"""Additive models for prediction, which take the raw table and need no tuning."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from skrisk._cohort import Cohort, Columns
from skrisk._data import MissingCodes
from skrisk._estimator import FitReport
from skrisk._options import MODEL_PARAMETERS, documented
from skrisk._solvers.additive import CodedColumn, CodedMatrix, fit_ridge
from skrisk._solvers.families import Family
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._solvers.warm_start import WarmStarts
from skrisk._terms import AdditiveTerm, ModelTerms
from skrisk._typing import Floats
from skrisk.exceptions import InputError
from skrisk.linear_model._base import LinearModel
from skrisk.linear_model._cox_model import CoxModel
from skrisk.linear_model._logistic_model import LogisticModel

_MOST_WAVES = 6
# Curves get fewer waves where these would bring the coefficients beyond the first number.
_USUAL_COEFS, _MOST_COEFS = 2_500, 5_000


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveModel(LinearModel):
    """Each continuous variable gets a curve through at most 16 of its quantiles, each factor an
    effect for every level, and each column an effect of being missing. All are centred on the
    training rows and shrunk towards zero, by ridge penalties that empirical Bayes estimates from
    the data. Nothing is random, and no variable is dropped: for a short list, use a lasso.

    Parameters
    ----------
    missing_codes : dict, optional
        By column, the values that stand for a missing one; an empty list says that none does.
    detection_limits : list of names or positions, optional
        Columns in which "<3.66" counts as half that limit, and ">1210" as that limit.

    Attributes
    ----------
    coef_, term_names_ : ndarray
        The effect at each knot, such as ``age[45]``, at each level, and of a missing value. A
        curve is straight between its knots and flat beyond them.
    feature_importances_ : ndarray of shape (n_features,)
        The standard deviation of each column's effect on the linear predictor.
    df_ : float
        The effective number of coefficients.

    References
    ----------
    MacKay (1992), Neural Computation 4, 415-447.
    """

    # Every level has an effect of its own, so none is a reference.
    reference: ClassVar[None] = None  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = LinearModel._parameter_constraints | {
        "missing_codes": [dict, None],
        "detection_limits": ["array-like", str, None],
    }
    missing_codes: MissingCodes | None = None
    detection_limits: Columns | None = None

    def _as_declared(self, cohort: Cohort) -> Cohort:
        codes, assays = self.missing_codes, self.detection_limits
        table = cohort.table.declaring(None, None, codes, detection_limits=assays)
        return super()._as_declared(replace(cohort, table=table))

    def _learn_terms(self, cohort: Cohort) -> ModelTerms:
        with serial_blas():
            return ModelTerms.additive(cohort)

    def _fit_terms(self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool) -> FitReport:
        design, families = self.design_, self._families(cohort)
        places = [at for at, term in enumerate(design.main) if term.width]
        shares, n_waves = cohort.weights.shares, _n_waves(design)

        def coded(at: int) -> tuple[CodedColumn, Floats]:
            term = cast(AdditiveTerm, design.main[at])
            return term.coded(cohort.table.read(at, term.reads), shares, n_waves)

        first = int(families[0].has_intercept)
        coefs, means = np.zeros((len(families), first + design.n_coefs)), np.zeros(design.n_coefs)
        with serial_blas():
            found = list(in_order(coded, places, pays=cohort.n_rows >= LONG_ROWS))
            matrix = CodedMatrix([column for column, _ in found], cohort.n_rows)
            fits = {
                cause: fit_ridge(matrix, family, _design_effects(matrix, family, cohort))
                for cause, family in enumerate(families)
                if family.n_cases or not cause
            }
        (event, self.df_), self.feature_importances_ = fits[0], np.zeros(len(design.main))
        coefs[0, :first] = event[:first]
        for at, (column, own_means), own in zip(places, found, matrix.slices, strict=True):
            means[design.slices[at]] = own_means
            for cause, (coef, _) in fits.items():
                coefs[cause, first:][design.slices[at]] = column.basis @ coef[own]
            by_code = np.bincount(column.codes, shares, len(column.table))
            self.feature_importances_[at] = np.sqrt(by_code @ (column.table @ event[own]) ** 2)
        self._adopt(replace(self._predictor(cohort, coefs), means=means))
        return FitReport()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _n_waves(design: ModelTerms) -> int:
    curves = [term for term in design.main if term.breakpoints]
    fewest = len(curves) + sum(len(term.levels) for term in design.factors.values())
    if fewest > _MOST_COEFS:
        raise InputError(
            f"X has {fewest:,} continuous variables and levels; an additive model takes "
            f"{_MOST_COEFS:,}. Select columns first, pool rare levels, or use an elastic net."
        )
    n_curved = sum(len(term.breakpoints) > 2 for term in curves)
    return int(np.clip((_USUAL_COEFS - fewest) // max(n_curved, 1), 0, _MOST_WAVES))


def _design_effects(matrix: CodedMatrix, family: Family, cohort: Cohort) -> Floats:
    """For each coefficient, by how much clusters inflate the variance of its group's scores."""
    if not cohort.is_clustered:
        return np.ones(matrix.size - 1)
    simple, inverse_counts = np.zeros(matrix.size), 1 / cohort.weights.counts

    def scores() -> Any:
        for rows, block in family.at_null().scores(matrix.blocks):
            simple[:] += inverse_counts[rows] @ block**2
            yield block

    designed = cohort.sampling.variance(scores(), diagonal=True)
    inflated, plain = (np.bincount(matrix.groups, x[1:]) for x in (designed, simple))
    return np.asarray(np.maximum(inflated / np.maximum(plain, 1e-12), 1)[matrix.groups])


@documented(AdditiveModel.__doc__, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveLogistic(AdditiveModel, LogisticModel):
    """A penalised additive logistic model of a raw table, with text and missing values.

    Examples
    --------
    >>> from skrisk.datasets import load_nhanes
    >>> X, y = load_nhanes(return_X_y=True)
    >>> model = AdditiveLogistic().fit(X, y)
    >>> model.contributions(X).std().idxmax()
    'age'
    """


@documented(AdditiveModel.__doc__, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveCox(AdditiveModel, CoxModel):
    """A penalised additive Cox model of a raw table, with text and missing values.

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> X, y = load_nhefs(return_X_y=True)
    >>> AdditiveCox().fit(X, y).predict_risk(X[:2], [5, 10]).shape
    (2, 2)
    """
