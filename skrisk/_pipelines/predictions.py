"""Any fitted model's predictions of the event, as they are or recalibrated."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from skrisk._data import Table
from skrisk._outcomes import Outcome, event_position, has_person_time, kind_of
from skrisk._pipelines.walk import Chain, is_ours, parts
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError

# A survival forest predicts every event time for each row, so rows go in batches.
_BATCH_CELLS = 1 << 22
# Risks of exactly 0 or 1 have no log odds.
_MARGIN = np.finfo(float).eps


def predicted_kind(y: object, estimators: Any) -> type[Outcome]:
    """The kind of ``y`` for an estimator, or a list of them among which skrisk's own decide."""
    listed = estimators if isinstance(estimators, list) else [estimators]
    regressors = [x for x in listed if isinstance(x, BaseEstimator) and is_regressor(x)]
    models = sorted(map(_last_regressor, regressors), key=is_ours, reverse=True)
    kind = kind_of(y, next(iter(models), None))
    if has_person_time(y) and (others := [x for x in models if kind_of(None, x) is not kind]):
        raise InputError(
            f"person_time needs a model of rates, such as Poisson(), not {type(others[0]).__name__}"
            ". Leave it out, or use such a model."
        )
    return kind


def _last_regressor(estimator: Any) -> Any:
    """skrisk's own, if there is one inside, even of a search that has not been fitted."""
    inside = (x for x in parts(estimator) if is_ours(x) and is_regressor(x))
    return next(inside, Chain.of(estimator).model)


def is_survival(fitted: Any) -> bool:
    """Whether the model is one of follow-up, whose ``predict`` is higher for an earlier event."""
    model = Chain.of(fitted).model
    return _has_curves(model) or type(model).__module__.startswith("sksurv.")


def gives_risks(fitted: Any, horizon: float | None = None) -> bool:
    """Whether the model gives the probability of the event, by ``horizon`` if there is one."""
    if horizon is None:
        return hasattr(fitted, "predict_proba")
    return _has_curves(Chain.of(fitted).model)


def _has_curves(model: Any) -> bool:
    return hasattr(model, "predict_risk") or hasattr(model, "predict_survival_function")


def risk_by(fitted: Any, X: TableLike, horizon: float) -> Floats:
    """Each row's risk of the event by ``horizon``, from our models or scikit-survival's."""
    chain = Chain.of(fitted)
    model, rows = chain.model, chain.transform(X)
    if hasattr(model, "predict_risk"):
        return np.asarray(model.predict_risk(rows, [horizon]), dtype=float)[:, 0]
    if not _has_curves(model):
        raise InputError(
            f"{type(model).__name__} gives no risk by a horizon. Use a model of follow-up that has "
            "predict_risk or predict_survival_function, or leave horizon out."
        )
    if not hasattr(model, "unique_times_"):
        return np.array([1 - curve(horizon) for curve in model.predict_survival_function(rows)])
    times, table = model.unique_times_, Table(rows)
    if not 0 < horizon <= times[-1]:
        raise InputError(
            f"horizon must lie within the model's follow-up, which ends at {times[-1]:g}, not "
            f"{horizon!r}. Choose an earlier one."
        )
    if horizon < times[0]:
        return np.zeros(table.n_rows)
    at, n_cells = np.searchsorted(times, horizon, "right") - 1, table.n_rows * len(times)
    batches = np.array_split(
        np.arange(table.n_rows), min(table.n_rows, 1 + n_cells // _BATCH_CELLS)
    )
    survival = [
        model.predict_survival_function(table.take_rows(batch), return_array=True)[:, at].copy()
        for batch in batches
    ]
    return np.asarray(np.clip(1 - np.concatenate(survival), 0, 1))


def event_scores(fitted: Any, X: TableLike, event: int | None, horizon: float | None) -> Floats:
    """The risk of the event or, from a model without risks, a score that rises with it.

    ``event`` is the event's place in ``classes_``, or None with follow-up.
    """
    if event is None:
        has_risks = horizon is not None and gives_risks(fitted, horizon)
        scores = risk_by(fitted, X, horizon) if horizon and has_risks else fitted.predict(X)
    elif gives_risks(fitted):
        scores = np.asarray(fitted.predict_proba(X))[:, event]
    else:
        scores = np.ravel(fitted.decision_function(X)) * (1 if event else -1)
    if unusable := int(np.count_nonzero(~np.isfinite(scores))):
        raise InputError(f"The model predicts NaN or infinity for {unusable:,} row(s).")
    return np.ascontiguousarray(scores, dtype=float)


def _is_binary(model: "Recalibrated") -> bool:
    return model.horizon is None and not is_regressor(model.estimator)


class Recalibrated(BaseEstimator):
    """A fitted model with ``logit(risk)`` replaced by ``intercept + slope * logit(risk)``.

    :func:`~skrisk.validation.external_validate` makes one. It is fitted from the start, and stays
    as it is when cloned or fitted again. For a regressor, the line moves its prediction or, for a
    count, the logarithm of that.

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

    @property
    def _outcome_kind(self) -> type[Outcome]:
        return predicted_kind(None, self.estimator)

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

    @available_if(lambda self: _is_binary(self) and hasattr(self.estimator, "contributions"))  # type: ignore[untyped-decorator]
    def contributions(self, X: TableLike) -> Any:
        """Return the estimator's, times the slope."""
        return self.slope * self.estimator.contributions(X)

    @available_if(_is_binary)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each class in ``classes_``, shape (n_rows, 2)."""
        return np.asarray(expit(np.outer(self._log_odds(X), [-1, 1])))

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return the more probable class, the mean or, with follow-up, the log odds of the risk."""
        if self.horizon is None and not _is_binary(self):
            predicted = event_scores(self.estimator, X, None, None)
            if self._outcome_kind.measures[0].is_ratio:
                return np.asarray(np.exp(self.intercept) * predicted**self.slope)
            return np.asarray(self.intercept + self.slope * predicted)
        log_odds = self._log_odds(X)
        return self.classes_[(log_odds > 0).astype(int)] if _is_binary(self) else log_odds

    @available_if(lambda model: model.horizon is not None)  # type: ignore[untyped-decorator]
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
        elif self.horizon is None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
