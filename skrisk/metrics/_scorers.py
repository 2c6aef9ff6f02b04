"""Scorers for ``GridSearchCV``, ``cross_validate`` and ``TunedThresholdClassifierCV``."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, make_scorer

from skrisk._inference import performance
from skrisk._outcomes import event_position
from skrisk._pipelines import risk_by
from skrisk._text import listing, require_choice
from skrisk._typing import Bools, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._decisions import (
    fractions,
    quantile_odds_ratio,
    read_positives,
    read_thresholds,
)
from skrisk.metrics._discrimination import C_METHODS, measure_concordance
from skrisk.metrics._input import Sample

_OF_LABELS = ("sensitivity", "specificity", "ppv", "npv")
_OF_DECISIONS = (*_OF_LABELS, "net_benefit")
_OF_RISKS = (
    "neg_calibration_slope_error",
    "neg_calibration_in_the_large_error",
    "risk_quantile_odds_ratio",
)
# scikit-learn has these for yes/no outcomes; "roc_auc" is its name for the first.
_AT_A_HORIZON = ("auc", "roc_auc", "neg_brier_score")


def get_scorer(
    name: str,
    *,
    event: object = None,
    horizon: float | None = None,
    censoring: str = "conditional",
    threshold: float | None = None,
    quantile: float = 0.95,
    method: str = "harrell",
) -> "Scorer":
    """Make a scikit-learn scorer, for which higher is better. It accepts ``sample_weight``.

    Parameters
    ----------
    name : str
        ``"sensitivity"``, ``"specificity"``, ``"ppv"`` and ``"npv"`` judge ``predict``.
        ``"neg_calibration_slope_error"`` (minus the slope's distance from 1),
        ``"neg_calibration_in_the_large_error"`` (minus that intercept's distance from 0),
        ``"risk_quantile_odds_ratio"`` and ``"net_benefit"`` judge ``predict_proba``. With
        ``horizon`` they all judge the risk by then, as do ``"auc"`` and ``"neg_brier_score"``.
        ``"concordance"`` judges a survival model's ``predict``.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to 1, True or "yes".
    horizon : float, optional
        With a ``follow_up`` as ``y``, the time by which a case has the event. The model needs
        ``predict_risk`` or ``predict_survival_function``.
    censoring : {"conditional", "marginal"}, default="conditional"
        Whether the weights at the horizon come from a Cox model of censoring on the normal scores
        of the predictions, or from its Kaplan-Meier curve.
    threshold : float, optional
        The risk at which ``"net_benefit"`` acts and, with ``horizon``, at which a row is called
        positive; by default the prevalence of the scored rows.
    quantile : float, default=0.95
        The quantile of ``"risk_quantile_odds_ratio"``.
    method : {"harrell", "uno"}, default="harrell"
        The kind of ``"concordance"``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``. It gives NaN where the figure does not exist.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0], [1], [2]], ["alive", "alive", "dead"]
    >>> get_scorer("specificity", event="dead")(DummyClassifier().fit(X, y), X, y)
    1.0
    """
    names = (*_OF_DECISIONS, *_OF_RISKS, "concordance")
    if name not in names + (() if horizon is None else _AT_A_HORIZON):
        raise InputError(
            f"name must be one of {listing(names, 9)}, not {name!r}. With horizon= there are "
            "'auc' and 'neg_brier_score' too; for a yes/no outcome, scikit-learn has those."
        )
    performance.require_upper_quantile(quantile)
    require_choice("method", method, C_METHODS)
    performance.is_conditional(
        censoring, np.inf if horizon is None and method == "uno" else horizon
    )
    if quantile != 0.95 and name != "risk_quantile_odds_ratio":
        raise InputError(f"quantile applies to 'risk_quantile_odds_ratio', not to {name!r}.")
    if method != "harrell" and name != "concordance":
        raise InputError(f"method applies to 'concordance', not to {name!r}.")
    if threshold is not None:
        if name not in (("net_benefit",) if horizon is None else _OF_DECISIONS):
            raise InputError(
                f"threshold applies to 'net_benefit', not to {name!r}. To move the cut of "
                "predict, wrap the model in scikit-learn's FixedThresholdClassifier."
            )
        if len(read_thresholds(threshold, "threshold")) > 1:
            raise InputError("threshold takes one risk. Make a scorer for each.")
    return Scorer(name, event, horizon, threshold, quantile, method, censoring)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A scorer that makes its own predictions.

    scikit-learn's scorers in a dict share one column of ``predict_proba``, whatever their
    ``pos_label``, so a neighbour could swap the risk for its complement.
    """

    name: str
    event: object
    horizon: float | None
    threshold: float | None
    quantile: float
    method: str
    censoring: str = "conditional"
    # Any scorer that takes sample_weight can keep the requests for it.
    _routing: Any = field(default_factory=lambda: make_scorer(accuracy_score), repr=False)

    def __call__(
        self, estimator: Any, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None
    ) -> float:
        sample = self._read(y, sample_weight)
        if self.name == "concordance":
            return measure_concordance(sample, estimator.predict(X), self.method).value
        actual = sample.actual
        if actual.censoring is not None:
            predicted = risk_by(estimator, X, actual.censoring.horizon)
            risk = sample.risk(predicted, "The predicted risk")
        elif self.name in _OF_LABELS:
            return self._of_labels(sample, estimator.predict(X))
        else:
            column = event_position(estimator.classes_, self.event)
            risk = sample.risk(estimator.predict_proba(X)[:, column], "predict_proba")
        return self._of_risks(actual.given(risk), risk)

    def _read(self, y: VectorLike, sample_weight: VectorLike | None) -> Sample:
        return Sample.read_for_values(
            y, {}, sample_weight, event=self.event, horizon=self.horizon, censoring=self.censoring
        )

    def _cut(self, actual: performance.WeightedOutcome) -> float:
        return actual.prevalence if self.threshold is None else self.threshold

    def _of_labels(self, sample: Sample, predicted: VectorLike) -> float:
        actual = sample.actual
        return self._of_decisions(actual, read_positives(sample, actual, predicted, None))

    def _of_decisions(self, actual: performance.WeightedOutcome, is_positive: Bools) -> float:
        if self.name == "net_benefit":
            return performance.benefit(actual, is_positive, self._cut(actual)).value
        return actual.share(*fractions(actual.is_case, is_positive)[self.name]).value

    def _of_risks(self, actual: performance.WeightedOutcome, risk: Floats) -> float:
        if self.name in _OF_DECISIONS:
            return self._of_decisions(actual, risk >= self._cut(actual))
        if self.name == "risk_quantile_odds_ratio":
            return quantile_odds_ratio(actual, risk, self.quantile).odds_ratio
        if self.name == "neg_calibration_slope_error":
            return -abs(float(performance.calibration_line(actual, risk)[0].coef[1]) - 1)
        if self.name == "neg_calibration_in_the_large_error":
            return -abs(performance.calibration_shift(actual, risk).coef.item())
        if self.name == "neg_brier_score":
            return -performance.brier(actual, risk).value
        return performance.auc(actual.is_case, performance.dense_ranks(risk), actual.counts)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask for ``sample_weight`` under scikit-learn's metadata routing."""
        self._routing.set_score_request(**requests)
        return self

    def get_metadata_routing(self) -> Any:
        """What ``set_score_request`` has asked for."""
        return self._routing.get_metadata_routing()

    # The rest is what scikit-learn's searches and its threshold tuner look for on a scorer.

    _sign = 1

    def _get_metadata_request(self) -> Any:
        return self.get_metadata_routing()

    def _accept_sample_weight(self) -> bool:
        return True

    @property
    def _kwargs(self) -> dict[str, object]:
        """With ``pos_label``, the tuned threshold is one on the event's own probability."""
        return {} if self.event is None else {"pos_label": self.event}

    def _score_func(
        self,
        y: VectorLike,
        predicted: VectorLike,
        sample_weight: VectorLike | None = None,
        pos_label: object = None,
    ) -> float:
        if self.name not in _OF_DECISIONS:
            raise InputError(
                f"{self.name!r} judges risks, so no threshold changes it. Tune a threshold by one "
                f"of {listing(_OF_DECISIONS)}."
            )
        return self._of_labels(self._read(y, sample_weight), predicted)
