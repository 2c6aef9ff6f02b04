"""What every model of a continuous outcome, or of a count, shares: predictions of its mean."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.validation import check_is_fitted

from skrisk._cohort import Cohort
from skrisk._data import is_dask, row_labels
from skrisk._data.lazy_rows import in_fixed_order
from skrisk._inference import Predictor, critical_value
from skrisk._outcomes import Continuous, Count, read_person_time, with_person_time
from skrisk._text import warn
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.linear_model._base import LinearModel


@dataclass(kw_only=True, repr=False, eq=False)
class RegressionModel(RegressorMixin, LinearModel):
    """A regressor whose mean is a function of its linear predictor."""

    def _adopt(self, predictor: Predictor) -> None:
        super()._adopt(predictor)
        self.intercept_ = predictor.intercept

    def predict(self, X: TableLike) -> Floats:
        """Return each row's expected outcome; for a count, in one unit of person-time."""
        if is_dask(X):
            return self._lazily(self.predict, X, np.empty(0))
        table = self._read_features(X)
        return self._outcome_kind.measures[0].mean(self.predictor_.linear_predictor(table))

    def predict_interval(self, X: TableLike) -> pd.DataFrame:
        """Predict means or rates with 95% confidence intervals. A penalised model has none.

        An interval is that of the mean of all who are like the row, not of one person's outcome.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_features)

        Returns
        -------
        DataFrame
            By row: ``mean``, ``se``, ``lower`` and ``upper``.
        """
        table, measure = self._read_features(X), self._outcome_kind.measures[0]
        eta, se = self.predictor_.linear_predictor(table), self.predictor_.standard_errors(table)
        reach = critical_value(self.predictor_.df) * se
        mean, lower, upper = measure.mean(np.array([eta, eta - reach, eta + reach]))
        columns = {"mean": mean, "se": se * mean**measure.is_ratio, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, row_labels(table, np.arange(table.n_rows)))

    def summary(self, *, interval: str | None = None) -> pd.DataFrame:
        """Tabulate coefficients, and mean differences or rate ratios, by term.

        Parameters
        ----------
        interval : {"wald", "profile"}, optional
            As for ``Logistic``. A linear model has only "wald", from Student's t.

        Returns
        -------
        DataFrame
            By term, ``(Intercept)`` first: ``coef`` and ``mean_difference`` or ``rate_ratio`` and,
            unless the model is penalised, ``se``, the 95% confidence interval ``lower`` to
            ``upper``, and ``p``.
        """
        check_is_fitted(self)
        return self._summary(interval=interval)


@dataclass(kw_only=True, repr=False, eq=False)
class ContinuousModel(RegressionModel):
    """A model whose mean is linear in its terms."""

    _outcome_kind = Continuous


@dataclass(kw_only=True, repr=False, eq=False)
class CountModel(RegressionModel):
    """A model whose log rate is linear in its terms."""

    _outcome_kind = Count
    _was_given_time = False

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        cluster: VectorLike | None = None,
        survey_strata: VectorLike | None = None,
        person_time: VectorLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, sample_weight, cluster, survey_strata
            As for ``Logistic``.
        y : array-like of shape (n_rows,)
            The numbers of events.
        person_time : array-like of shape (n_rows,), optional
            How long each row was observed; its logarithm is the offset. Durations are read as days.

        Returns
        -------
        self
        """
        super().fit(X, with_person_time(y, person_time), sample_weight, cluster, survey_strata)
        self._was_given_time = person_time is not None
        return self

    def predict(self, X: TableLike, person_time: VectorLike | None = None) -> Floats:
        """Return each row's rate or, given its ``person_time``, its expected number of events."""
        if person_time is None:
            return super().predict(X)
        X, person_time = in_fixed_order(X, person_time)
        rates = np.asarray(super().predict(X))
        return np.asarray(rates * read_person_time(person_time, len(rates)))

    def score(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        person_time: VectorLike | None = None,
    ) -> float:
        """Return the share of the Poisson deviance that the model explains."""
        if self._was_given_time and person_time is None:
            warn(
                "The model was fitted with person_time but is scored without, as if each row had "
                "one unit. Pass it or, in a search, enable metadata routing and call "
                "set_fit_request(person_time=True).set_score_request(person_time=True).",
                UserWarning,
            )
        X, y, sample_weight = in_fixed_order(X, with_person_time(y, person_time), sample_weight)
        cohort = Cohort.read(
            None, y, outcomes=Count, sample_weight=sample_weight, weight_kind="sampling"
        )
        rates = np.asarray(self.predict(X))
        observed, weights = cohort.outcome.for_scorers(cohort.weights.values)
        return float(d2_tweedie_score(observed, rates[cohort.rows], sample_weight=weights, power=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
