"""Check a fitted model on another cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrisk import metrics
from skrisk._cohort import Cohort
from skrisk._data import Column, label_of
from skrisk._inference.performance import is_conditional, smooth_calibration
from skrisk._options import documented
from skrisk._outcomes import event_position, predicted_class
from skrisk._pipelines import NamedColumns, Recalibrated, event_scores, gives_risks, is_survival
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.validation._external_means import ExternalRegression
from skrisk.validation._input import (
    VALIDATED,
    DesignOptions,
    by_participant,
    metric_options,
    read_cohort,
    require_each_class,
)
from skrisk.validation._subgroups import FEWEST_JUDGED, by_subgroup, judged, read_subgroups


@dataclass(frozen=True, eq=False)
class ExternalValidation:
    """The result of :func:`external_validate`. It holds no participant's row.

    Attributes
    ----------
    calibration : Calibration
        As from :func:`~skrisk.metrics.calibration`, with the curve and ``in_the_large``.
    smooth_calibration : DataFrame
        By ``predicted`` risk, the ``observed`` one (95% CI ``lower`` to ``upper``), from a
        logistic regression on a restricted cubic spline of the log odds. Empty if none is found.
    calibration_error : Series
        The mean (``ici``), median (``e50``) and 90th percentile (``e90``) of the rows' distances
        between their predicted risk and that curve.
    subgroups : DataFrame or None
        By ``subgroup`` and ``level``: ``n`` and ``cases``; the ``auc`` from ``lower`` to ``upper``;
        ``slope`` and ``observed_to_expected``, each with ``_lower`` and ``_upper``. With fewer than
        ten cases or controls these are blank, and ``reason`` says so.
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
    smooth_calibration: pd.DataFrame = field(repr=False)
    calibration_error: pd.Series = field(repr=False)
    subgroups: pd.DataFrame | None = field(repr=False)
    recalibrated: Recalibrated | None = field(repr=False)
    horizon: float | None
    n_rows: int
    n_cases: int
    _summary: pd.DataFrame

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        risk: Floats,
        horizon: float | None,
        by: Sequence[Column] = (),
        censoring: str = "conditional",
        thresholds: VectorLike | None = None,
    ) -> Self:
        """Judge risks that were predicted without these rows.

        :meta private:
        """
        table, calibration, actual = judged(cohort, risk, horizon, censoring)
        outcome, options = cohort.outcome.plain_labels, metric_options(cohort, horizon, censoring)
        has_concordance = "concordance" in cohort.outcome.performance(horizon)
        curve, errors = smooth_calibration(actual, risk)
        return cls(
            calibration,
            metrics.net_benefit(outcome, risk, thresholds=thresholds, intervals=True, **options),
            metrics.concordance(outcome, risk, **options) if has_concordance else None,
            pd.DataFrame(curve.T, columns=["predicted", "observed", "lower", "upper"]),
            pd.Series(errors, ["ici", "e50", "e90"]),
            by_subgroup(cohort, risk, by, horizon, censoring) if by else None,
            None,
            horizon,
            cohort.counts.n,
            actual.n_people(actual.is_case),
            table,
        )

    def of_model(self, model: Any, event: object) -> Self:
        """The same, with the recalibration of the model that gave the risks.

        :meta private:
        """
        fit = self.calibration
        line = (fit.intercept, fit.slope) if fit.slope > 0 else (fit.in_the_large, 1.0)
        return replace(self, recalibrated=Recalibrated(model, *line, self.horizon, event))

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
    by: Any = None,
    horizon: float | None = None,
    censoring: str = "conditional",
    thresholds: VectorLike | None = None,
    event: object = None,
    **design: Unpack[DesignOptions],
) -> ExternalValidation | ExternalRegression:
    """Measure a fitted model's discrimination, calibration and net benefit in another cohort.

    Parameters
    ----------
    model : fitted classifier, model of follow-up, or pipeline
        It has to give risks. It is not refitted or changed.
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Rows that the model has never seen. A frame's columns are taken by name.
    by : str, list of str, array-like or frame, optional
        Subgroups in which to judge it too: columns of ``X``, or values for each row. Each variable
        is taken in turn, and one with more than five values by its tertiles.
    horizon : float, optional
        With follow-up, the time by which risks are judged.
    thresholds : array-like, optional
        The risks at which to give the net benefit, as in :func:`~skrisk.metrics.net_benefit`.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to the model's own ``event``, or to 1,
        True or "yes".

    Returns
    -------
    ExternalValidation, or for a regressor ExternalRegression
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
    cohort = read_cohort(X, y, None, design, fitted=model, event=event, directed=True)
    horizon, column = cohort.outcome.read_horizon(horizon), None
    if "rmse" in cohort.outcome.performance(horizon):
        cohort.outcome.require_model(model, "model")
        require_each_class(by_participant(cohort), FEWEST_JUDGED, "external_validate")
        if is_survival(model):
            raise InputError(f"The model is of follow-up, but y is {cohort.outcome.words.kind}.")
        if thresholds is not None:
            raise InputError("thresholds are risks, which a regressor does not give. Leave it out.")
        is_conditional(censoring, horizon)
        predicted = event_scores(model, _own_columns(model, cohort), None, None)
        return ExternalRegression.of(model, cohort, predicted, read_subgroups(by, cohort))
    cohort.outcome.require_risks(horizon)
    _require_risks(model, horizon)
    if cohort.outcome.event_column is not None:
        event = predicted_class(model.classes_, event)
        column = event_position(model.classes_, event)
    if hasattr(model, "require_levels"):
        model.require_levels(cohort.table.source)
    risk = event_scores(model, _own_columns(model, cohort), column, horizon)
    found = ExternalValidation.of(
        cohort, risk, horizon, read_subgroups(by, cohort), censoring, thresholds
    )
    if column == 0 and found.summary().loc["auc", "upper"] < 0.5:
        raise InputError(
            f"The model's risks of class {label_of(event)} fall with the outcome. In a study's "
            "model class 1 is the event, however the study's outcome was coded: code this outcome "
            "as 1 for the event too."
        )
    return found.of_model(model, event)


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
