"""A model read from a file."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from skrisk._data import Table
from skrisk._estimator import accuracy
from skrisk._pipelines import FlatModel, Recalibrated
from skrisk._text import listing
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.linear_model import bare_model
from skrisk.sampling import Correction

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _passed_on(method: _Method) -> _Method:
    """The method exists if the model inside has it, which is how other code tells the families."""
    return cast(_Method, available_if(lambda self: hasattr(self._last, method.__name__))(method))


class LoadedModel(BaseEstimator):
    """A model from :func:`load_model` or :func:`published_model`, which only predicts.

    It takes its columns by name from any pandas or polars frame, from a dict of one person's values
    or from a list of such dicts; those of an array are ``x0``, ``x1``, and so on. It is fitted from
    the start, and stays as it is when cloned.

    Attributes
    ----------
    feature_names_in_ : ndarray of str
        The columns that it needs.
    classes_ : ndarray of shape (2,)
        Those of a logistic model.
    term_names_, coef_, intercept_
        As in the saved model, without the terms that have no effect. They include a logistic
        model's recalibration and, unless it is matched, the shift of a ``ResampledClassifier``.
    """

    is_frozen = True

    def __init__(self, flat: FlatModel) -> None:
        self.flat = flat

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        family = self.flat.family.replace("cox", "Cox").replace("poisson", "Poisson")
        return f"<LoadedModel: {family}, of {listing(self.flat.columns) or 'no column'}>"

    @property
    def flat_(self) -> FlatModel:
        return self.flat

    @cached_property
    def _linear(self) -> Any:
        return bare_model(self.flat.family, self.flat.predictor, self.flat.classes)

    @property
    def _outcome_kind(self) -> Any:
        return self._linear._outcome_kind

    @property
    def _last(self) -> Any:
        if (line := self.flat.recalibration) is None:
            return self._linear
        return Recalibrated(self._linear, line.intercept, line.slope, line.horizon)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.array(self.flat.columns, dtype=object)

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self._linear.classes_)

    @property
    def term_names_(self) -> NDArray[Any]:
        return np.array(self.flat.predictor.design.coef_names, dtype=object)

    @property
    def coef_(self) -> Floats:
        return np.array(self._linear.coef_)

    @property
    def intercept_(self) -> Floats:
        return np.array(self._linear.intercept_)

    def _rows(self, X: TableLike) -> TableLike:
        return self.flat.read(X)[0]

    def require_levels(self, X: TableLike) -> None:
        """Refuse a cohort that lacks a level for which a published model has a coefficient."""
        design, table = self.flat.predictor.design, Table(self._rows(X), may_be_empty=True)
        for at, term in design.factors.items():
            term.require_in(table.factor(at), self.flat.predictor.coef[0, design.slices[at]])

    def fit(self, X: TableLike, y: VectorLike = None, **options: Any) -> Self:
        """Refuse: a file holds no options to fit by."""
        raise InputError(
            "A loaded model cannot be fitted again. Use it to predict, or pass it to "
            "validation.external_validate; to refit, start from the original estimator."
        )

    def predict(self, X: TableLike, **options: VectorLike) -> NDArray[Any]:
        """Return each row's class, mean or rate or, with follow-up, its log relative hazard."""
        if self.flat.classes is None or options:
            return np.asarray(self._last.predict(self._rows(X), **options))
        event, least = self.flat.threshold or (1, np.nextafter(0.5, 1))
        return self.classes_[np.where(self.predict_proba(X)[:, event] >= least, event, 1 - event)]

    @_passed_on
    def decision_function(self, X: TableLike) -> Floats:
        """Return the log odds of ``classes_[1]``, shape (n_rows,)."""
        rows, matched = self.flat.read(X)
        if self.flat.correction is None:
            return np.asarray(self._linear.decision_function(rows))
        correction = Correction.from_data(self.flat.correction, self.flat.matched)
        table = Table(matched, may_be_empty=True)
        return correction.log_odds(self._linear.predict_proba(rows), table)

    @_passed_on
    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each class in ``classes_``, shape (n_rows, 2)."""
        return np.asarray(expit(np.outer(self.decision_function(X), [-1, 1])))

    @_passed_on
    def predict_log_proba(self, X: TableLike) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return np.asarray(log_expit(np.outer(self.decision_function(X), [-1, 1])))

    @_passed_on
    def predict_risk(self, X: TableLike, times: VectorLike, **options: Any) -> Floats:
        """Return absolute risks, shape (n_rows, n_times), as ``Cox.predict_risk`` does."""
        return np.asarray(self._last.predict_risk(self._rows(X), times, **options))

    @_passed_on
    def predict_survival_function(self, X: TableLike, return_array: bool = False) -> NDArray[Any]:
        """Return one function of time a row, as ``Cox.predict_survival_function`` does."""
        return np.asarray(self._last.predict_survival_function(self._rows(X), return_array))

    @_passed_on
    def predict_interval(self, X: TableLike, *times: VectorLike, **options: Any) -> pd.DataFrame:
        """Return risks with 95% intervals, as ``Logistic`` and ``Cox`` do.

        The intervals take imputed values as known. A penalised or recalibrated model has none.
        """
        if self.flat.predictor.covariance is None:
            raise InputError(
                "The file has no covariance, as its model is penalised, recalibrated or matched, "
                "or was saved with intervals=False. Save an unpenalised model to get intervals."
            )
        return self._last.predict_interval(self._rows(X), *times, **options)

    def contributions(self, X: TableLike) -> pd.DataFrame:
        """Split each row's linear predictor among the variables, as ``Logistic`` and ``Cox`` do."""
        if self.flat.correction is not None:
            raise InputError(
                "The file does not hold the mean of its matched or recalibrated sample's shift. "
                "Call contributions on the ResampledClassifier itself."
            )
        return self._linear.contributions(self._rows(X))

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Return the accuracy, the share of the deviance explained, or Harrell's concordance."""
        if self.flat.classes is None:
            return float(self._linear.score(self._rows(X), y, sample_weight))
        return accuracy(self, X, y, sample_weight)

    def summary(self, **options: Any) -> pd.DataFrame:
        """Tabulate the coefficients, with Wald intervals if the file has their covariance."""
        return self._linear.summary(**options)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        takes_missing = all(x.takes_missing for x in self.flat.predictor.design.main if x.width)
        tags.input_tags.string = True
        tags.input_tags.allow_nan = bool(self.flat.imputer) or takes_missing
        if self.flat.regression:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        if self.flat.classes is not None:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
