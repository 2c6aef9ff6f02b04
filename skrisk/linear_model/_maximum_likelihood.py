"""What the models by maximum likelihood share: the fit, and tests and checks by variable."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from skrisk._checks import warn_of_sets
from skrisk._cohort import Cohort
from skrisk._data.sklearn_private import StrOptions
from skrisk._estimator import FitReport
from skrisk._inference import ChiSquare, Fit
from skrisk._solvers.newton.maximum import Firth
from skrisk._solvers.threads import serial_blas
from skrisk._solvers.warm_start import WarmStarts
from skrisk.exceptions import SeparationWarning
from skrisk.linear_model import _diagnostics
from skrisk.linear_model._resamples import SharedMaxima
from skrisk.linear_model._unpenalized import UnpenalizedModel


@dataclass(kw_only=True, repr=False, eq=False)
class MaximumLikelihoodModel(UnpenalizedModel):
    """A model that maximises its family's likelihood, or Firth's."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **UnpenalizedModel._parameter_constraints,
        "firth": ["boolean", StrOptions({"auto"})],
    }
    _takes_dask: ClassVar[bool] = True
    firth: Firth = "auto"

    def _fit_terms(self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool) -> FitReport:
        firth = self.firth if isinstance(self.firth, str) else bool(self.firth)
        fits = [
            Fit.of(
                self.design_,
                cohort,
                family=family,
                firth=firth if family.y.any() else False,
                start=starts.get(cause),
                low_precision=low_precision,
            )
            for cause, family in enumerate(self._families(cohort))
        ]
        if any(x.is_low_precision for x in fits):
            terms, coefs = fits[0].likelihood.terms, np.array([x.coef for x in fits])
            self._store_fit(cohort, coefs, terms.column_sd, means=terms.column_means)
            return FitReport(starts=starts)
        with serial_blas():
            notes = self._store_estimates(cohort, fits)
            self._store_criteria(fits[0])
        for text, category in notes.categories.items():
            if category is SeparationWarning and firth is True and all(x.firth for x in fits):
                notes.categories[text] = None
        if not (cohort.table.is_partitioned or low_precision):
            factors = [cohort.table.column(position) for position in self.design_.factors]
            warn_of_sets(cohort.candidates(factors))
        starts = {at: x for at, fit in enumerate(fits) if (x := fit.warm_start)}
        return FitReport(notes, starts, partial(SharedMaxima.of, self, cohort, fits))

    def _store_criteria(self, fit: Fit) -> None:
        self._store_likelihoods(fit, fit.loglik, fit.family.at_null().loglik)

    def _store_likelihoods(self, fit: Fit, loglik: float, null_loglik: float) -> None:
        family = fit.family
        n_estimates = int(np.sum(~fit.aliased)) + family.has_intercept + family.has_dispersion
        self.loglik_, self.null_loglik_ = float(loglik), float(null_loglik)
        self.aic_ = -2 * self.loglik_ + 2 * n_estimates
        self.bic_ = -2 * self.loglik_ + float(np.log(family.n_observations)) * n_estimates

    def _by_variable(self, rows: list[Any], columns: list[str]) -> pd.DataFrame:
        """Tabulate one row per term of the design, but for the strata."""
        index = pd.Index([term.name for term in self.design_.terms], name="variable")
        table = pd.DataFrame(rows, index, columns)
        return table.drop(table.index[self.predictor_.strata_positions])

    def term_tests(self) -> pd.DataFrame:
        """Test each variable, spline or interaction as a whole, given all the others.

        Returns
        -------
        DataFrame
            By variable: ``df``, ``wald_chisq``, ``wald_p``, ``lr_chisq`` and ``lr_p``. The
            likelihood ratio is penalised for a Firth fit. With sampling weights or clusters it is
            NaN, and ``wald_chisq / df`` is referred to F on the design's degrees of freedom.
            In a linear model that is the usual F test.
        """
        fit, groups = self._rows(sums_suffice=True).fits[0], self.design_.slices
        ratios = (
            fit.ratio_tests(groups) if fit.has_likelihood_ratios else [ChiSquare()] * len(groups)
        )
        rows = [
            (wald.df, wald.chisq, wald.p, ratio.chisq, ratio.p)
            for wald, ratio in zip(map(fit.wald_test, groups), ratios, strict=True)
        ]
        return self._by_variable(rows, ["df", "wald_chisq", "wald_p", "lr_chisq", "lr_p"])

    def vif(self) -> pd.DataFrame:
        """Measure how far correlation with the others inflates each variable's variance.

        Returns
        -------
        DataFrame
            By variable: ``df``, ``vif`` (for a factor, Fox and Monette's generalisation) and
            ``se_inflation``, ``vif ** (1 / (2 * df))``, which is comparable between variables.
        """
        fit = self._rows(sums_suffice=True).fits[0]
        rows = _diagnostics.variance_inflation(fit, self.design_.slices)
        table = self._by_variable(rows, ["df", "vif"])
        return table.assign(se_inflation=table["vif"] ** (0.5 / table["df"]))

    def linearity_test(self) -> pd.DataFrame:
        """Test each continuous variable's linear term against a restricted cubic spline.

        Returns
        -------
        DataFrame
            By variable with enough values: ``chisq``, ``df`` and ``p``. The test is a
            likelihood ratio, or Wald's with sampling weights or clusters; for a model matrix of
            over four million cells it is the score test. So is a spline's non-linearity tested.
        """
        fit, design = self._rows().fits[0], self.design_
        tests = _diagnostics.linearity_tests(fit, design)
        rows = {name: (test.chisq, test.df, test.p) for name, test in tests.items() if test.df}
        index = pd.Index(list(rows), name="variable")
        return pd.DataFrame(list(rows.values()), index, ["chisq", "df", "p"])

    def dfbeta(self) -> pd.DataFrame:
        """Approximate each coefficient minus its value without each training row.

        Returns
        -------
        DataFrame
            Rows as in ``diagnostics``, one column per term: the one-step estimate, unscaled. It is
            exact for least squares.
        """
        fit = (rows := self._rows()).fits[0]
        slack = _diagnostics.leverages(fit)[1][:, None] if fit.family.has_intercept else 1
        change = np.where(fit.has_estimate, fit.influence(by_row=True) / slack, np.nan)
        return pd.DataFrame(change, rows.labels.copy(), self._term_index())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
