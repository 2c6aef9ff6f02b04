"""Check a fitted model on another cohort."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrisk import metrics
from skrisk._cohort import Cohort
from skrisk._data import label_of
from skrisk._inference.performance import WeightedOutcome, log_observed_to_expected
from skrisk._options import documented
from skrisk._outcomes import event_position, predicted_class
from skrisk._pipelines import NamedColumns, Recalibrated, event_scores, gives_risks, is_survival
from skrisk._typing import TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.validation._input import VALIDATED, DesignOptions, metric_options, read_cohort


@dataclass(frozen=True, eq=False)
class ExternalValidation:
    """The result of :func:`external_validate`. It holds no participant's row.

    Attributes
    ----------
    calibration : Calibration
        As from :func:`~skrisk.metrics.calibration`, with the curve and ``in_the_large``.
    net_benefit : DataFrame
        As from :func:`~skrisk.metrics.net_benefit`, with 95% confidence intervals.
    concordance : Concordance or None
        With follow-up, Harrell's C of the risks up to the horizon.
    recalibrated : Recalibrated
        The model with its risks moved onto this cohort's calibration line or, if that has no
        positive slope, shifted to the right mean. It has yet to be validated itself.
    horizon : float or None
        With follow-up, the time by which the risks are.
    n_rows, n_cases : int
        The participants, and those with the event (by the horizon).
    """

    calibration: metrics.Calibration = field(repr=False)
    net_benefit: pd.DataFrame = field(repr=False)
    concordance: metrics.Concordance | None = field(repr=False)
    recalibrated: Recalibrated = field(repr=False)
    horizon: float | None
    n_rows: int
    n_cases: int
    _summary: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Tabulate the performance.

        Returns
        -------
        DataFrame
            Rows ``auc``, ``brier``, ``slope``, ``intercept`` (fitted with the slope) and
            ``observed_to_expected``; columns ``estimate``, ``lower`` and ``upper``.
        """
        return self._summary.copy()


@documented(VALIDATED)
def external_validate(
    model: Any,
    X: TableLike,
    y: VectorLike,
    *,
    horizon: float | None = None,
    censoring: str = "conditional",
    thresholds: VectorLike | None = None,
    event: object = None,
    **design: Unpack[DesignOptions],
) -> ExternalValidation:
    """Measure a fitted model's discrimination, calibration and net benefit in another cohort.

    Parameters
    ----------
    model : fitted classifier, model of follow-up, or pipeline
        It has to give risks. It is not refitted or changed.
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Rows that the model has never seen. A frame's columns are taken by name.
    horizon : float, optional
        With follow-up, the time by which risks are judged.
    thresholds : array-like, optional
        The risks at which to give the net benefit, as in :func:`~skrisk.metrics.net_benefit`.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to the model's own ``event``, or to 1,
        True or "yes".

    Returns
    -------
    ExternalValidation
        Its ``summary()`` has the figures, and ``recalibrated`` the updated model.

    Examples
    --------
    >>> from skrisk.datasets import make_cohort
    >>> from skrisk.linear_model import Logistic
    >>> X, y = make_cohort(4000, return_X_y=True, random_state=0)
    >>> model = Logistic().fit(X[:2000], y[:2000])
    >>> external_validate(model, X[2000:], y[2000:]).summary().index.tolist()
    ['auc', 'brier', 'slope', 'intercept', 'observed_to_expected']
    """
    check_is_fitted(model)
    event = getattr(model, "event", None) if event is None else event
    cohort = read_cohort(X, y, None, design, event=event, directed=True)
    horizon, column = cohort.outcome.read_horizon(horizon), None
    actual = WeightedOutcome.of(cohort, horizon, censoring)
    _require_risks(model, horizon)
    if cohort.outcome.event_column is not None:
        event = predicted_class(model.classes_, event)
        column = event_position(model.classes_, event)
    risk = event_scores(model, _own_columns(model, cohort), column, horizon)
    outcome = cohort.outcome.plain_labels
    actual, options = actual.given(risk), metric_options(cohort, horizon, censoring)
    auc = metrics.auc_interval(outcome, risk, **options)
    if column == 0 and auc.upper < 0.5:
        raise InputError(
            f"The model's risks of class {label_of(event)} fall with the outcome. In a study's "
            "model class 1 is the event, however the study's outcome was coded: code this outcome "
            "as 1 for the event too."
        )
    calibration = metrics.calibration(outcome, risk, **options)
    ratio = actual.estimates([log_observed_to_expected(actual, risk)])
    rows = {
        "auc": [auc.auc, auc.lower, auc.upper],
        **{name: calibration.intervals.loc[name] for name in ("brier", "slope", "intercept")},
        "observed_to_expected": np.exp([ratio.coef[0], *ratio.intervals()[:2, 0]]),
    }
    line = (
        (calibration.intercept, calibration.slope)
        if calibration.slope > 0
        else (calibration.in_the_large, 1.0)
    )
    return ExternalValidation(
        calibration,
        metrics.net_benefit(outcome, risk, thresholds=thresholds, intervals=True, **options),
        metrics.concordance(outcome, risk, **options)
        if "concordance" in cohort.outcome.performance(horizon)
        else None,
        Recalibrated(model, *line, horizon, event),
        horizon,
        cohort.counts.n,
        actual.n_people(actual.is_case),
        pd.DataFrame(
            np.array(list(rows.values())),
            pd.Index(rows, name="metric"),
            ["estimate", "lower", "upper"],
        ),
    )


def _own_columns(model: Any, cohort: Cohort) -> TableLike:
    """Another cohort's table has other columns too, and in its own order."""
    table, names = cohort.table, list(getattr(model, "feature_names_in_", ()))
    if names and table.is_frame and names != list(table.names) and set(names) <= set(table.names):
        return NamedColumns(names).transform(table.source)
    return table.source


def _require_risks(model: Any, horizon: float | None) -> None:
    if horizon is not None and not is_survival(model):
        raise InputError(
            "y is followed over time, but the model is not one of follow-up. If its probabilities "
            "are risks by the horizon, pass them to metrics.calibration and metrics.auc_interval."
        )
    if not gives_risks(model, horizon):
        raise InputError(
            "The model gives no risks of this outcome. Pass a classifier with predict_proba or, "
            "for a model of follow-up, skrisk.follow_up(time, status) as y and a horizon."
        )
