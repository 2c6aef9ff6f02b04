"""Unpenalised linear and Poisson regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from skrisk._inference import Fit
from skrisk._options import ESTIMATES, MODEL_PARAMETERS, documented
from skrisk.linear_model import _diagnostics
from skrisk.linear_model._maximum_likelihood import MaximumLikelihoodModel
from skrisk.linear_model._regression_model import ContinuousModel, CountModel


@dataclass(kw_only=True, repr=False, eq=False)
class _Regression(MaximumLikelihoodModel):
    def diagnostics(self) -> pd.DataFrame:
        """Measure how badly each training row is fitted and how far it moves the fit.

        Returns
        -------
        DataFrame
            One row per training row with positive weight, under its pandas label or its position:
            ``outcome``, ``fitted``, ``leverage``, ``pearson_residual``, ``standardized_residual``
            (that over ``sqrt(1 - leverage)``) and ``cooks_distance``.
        """
        rows = self._rows()
        columns = _diagnostics.mean_diagnostics(rows.fits[0], self._outcome_kind.measures[0].mean)
        return pd.DataFrame(columns, rows.labels.copy())


@documented(ESTIMATES, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class Linear(_Regression, ContinuousModel):
    """Linear regression by least squares, as R's ``lm``, with confidence intervals and tests.

    Intervals are Student's, and ``term_tests`` gives F tests. They assume equal variances unless
    there are sampling weights or clusters; ``epi.mean_difference_table`` never does.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Mean differences, in the input's units; 0 for aliased terms.
    intercept_ : float
    sigma_, r2_ : float
        The residual standard deviation, and the share of the variance that is explained.
    loglik_, null_loglik_, aic_, bic_ : float
        As in R, the variance counts as a parameter.

    Examples
    --------
    >>> from skrisk.linear_model import Linear
    >>> X = pd.DataFrame({"smoker": ["no", "no", "no", "yes", "yes", "yes"]})
    >>> Linear().fit(X, [70, 72, 74, 66, 68, 70]).summary().round(2)
                 coef    se  mean_difference  lower  upper     p
    term
    (Intercept)  72.0  1.15             72.0  68.79  75.21  0.00
    smoker[yes]  -4.0  1.63             -4.0  -8.53   0.53  0.07
    """

    firth: ClassVar[bool] = False  # type: ignore[misc]

    def _store_criteria(self, fit: Fit) -> None:
        family, size = fit.family, fit.family.n_observations
        residual, total = -2 * family.dispersion * np.array([fit.loglik, family.at_null().loglik])
        self.sigma_ = float(np.sqrt(family.dispersion)) if fit.residual_df > 0 else np.nan
        self.r2_ = float(1 - residual / total) if total else np.nan
        with np.errstate(divide="ignore"):
            logliks = -size / 2 * (np.log(2 * np.pi * np.abs([residual, total]) / size) + 1)
        self._store_likelihoods(fit, *logliks)


@documented(ESTIMATES, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class Poisson(_Regression, CountModel):
    """Poisson regression of counts or rates, as R's ``glm``, with confidence intervals and tests.

    Without sampling weights or clusters its standard errors are too small for overdispersed counts,
    which ``dispersion_`` shows. Those of ``epi.rate_ratio_table`` are not.

    Parameters
    ----------
    firth : "auto" or bool, default="auto"
        Whether to use Firth's penalised likelihood. "auto" does so, with a warning, when maximum
        likelihood has no finite solution, as when a level has no events.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Log rate ratios, in the input's units; 0 for aliased terms.
    intercept_ : float
    dispersion_ : float
        Pearson's chi-square over its degrees of freedom; near 1 for Poisson counts.
    loglik_, null_loglik_, aic_, bic_ : float

    Examples
    --------
    >>> from skrisk.linear_model import Poisson
    >>> X = pd.DataFrame({"smoker": ["no", "yes"]})
    >>> Poisson().fit(X, [20, 45], person_time=[1000, 750]).summary().round(3)
                  coef     se  rate_ratio  lower  upper    p
    term
    (Intercept) -3.912  0.224        0.02  0.013  0.031  0.0
    smoker[yes]  1.099  0.269        3.00  1.772  5.080  0.0
    """

    def _store_criteria(self, fit: Fit) -> None:
        family, y = fit.family, fit.family.y
        self.dispersion_ = fit.evaluation.pearson / df if (df := fit.residual_df) > 0 else np.nan
        saturated = float(family.weights @ (xlogy(y, y) - y - gammaln(y + 1)))
        self._store_likelihoods(fit, saturated + fit.loglik, saturated + family.at_null().loglik)
