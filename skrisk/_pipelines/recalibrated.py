"""A fitted model whose risks are moved to fit another population."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if

from skrisk._outcomes import event_position
from skrisk._pipelines.predictions import event_scores
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError

# Risks of exactly 0 or 1 have no log odds.
_MARGIN = np.finfo(float).eps


def _is_binary(model: "Recalibrated") -> bool:
    return model.horizon is None


class Recalibrated(BaseEstimator):
    """A fitted model with ``logit(risk)`` replaced by ``intercept + slope * logit(risk)``.

    :func:`~skrisk.validation.external_validate` makes one. It is fitted from the start, and stays
    as it is when cloned or fitted again.

    Parameters
    ----------
    estimator : fitted model or pipeline
        The model that gives the original risks.
    intercept, slope : float
        The calibration line.
    horizon : float, optional
        With follow-up, the one time by which it predicts.
    event : label, optional
        For a classifier, the class whose risk the line describes; by default 1, True or "yes".
    """

    is_frozen = True

    def __init__(
        self,
        estimator: Any,
        intercept: float,
        slope: float,
        horizon: float | None = None,
        event: object = None,
    ) -> None:
        self.estimator, self.intercept, self.slope = estimator, intercept, slope
        self.horizon, self.event = horizon, event

    @property
    def classes_(self) -> NDArray[Any]:
        """The classifier's labels."""
        return np.asarray(self.estimator.classes_)

    def fit(self, X: TableLike, y: VectorLike = None, **options: Any) -> Self:
        """Do nothing."""
        return self

    def _log_odds(self, X: TableLike) -> Floats:
        event = event_position(self.classes_, self.event) if _is_binary(self) else None
        risk = event_scores(self.estimator, X, event, self.horizon).clip(
            min=_MARGIN**2, max=1 - _MARGIN
        )
        return np.asarray((self.intercept + self.slope * logit(risk)) * (-1 if event == 0 else 1))

    @available_if(_is_binary)  # type: ignore[untyped-decorator]
    def decision_function(self, X: TableLike) -> Floats:
        """Return the log odds of ``classes_[1]``, shape (n_rows,)."""
        return self._log_odds(X)

    @available_if(_is_binary)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each class in ``classes_``, shape (n_rows, 2)."""
        return np.asarray(expit(np.outer(self._log_odds(X), [-1, 1])))

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return the more probable class or, with follow-up, the log odds by the horizon."""
        log_odds = self._log_odds(X)
        return self.classes_[(log_odds > 0).astype(int)] if _is_binary(self) else log_odds

    @available_if(lambda model: not _is_binary(model))  # type: ignore[untyped-decorator]
    def predict_risk(self, X: TableLike, times: VectorLike = None) -> Floats:
        """Return the risk by ``horizon``, the only one of ``times``, shape (n_rows, 1)."""
        if times is not None and np.ravel(times).tolist() != [self.horizon]:
            raise InputError(
                f"This model was recalibrated for risks by {self.horizon:g} alone, not by "
                f"{times!r}. Run external_validate with that horizon."
            )
        return np.asarray(expit(self._log_odds(X))[:, None])

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if _is_binary(self):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
