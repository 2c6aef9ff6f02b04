"""Read any fitted model's predictions of the event."""

from typing import Any

import numpy as np

from skrisk._data import Table
from skrisk._pipelines.walk import Chain
from skrisk._typing import Floats, TableLike
from skrisk.exceptions import InputError

# A survival forest predicts every event time for each row, so rows go in batches.
_BATCH_CELLS = 1 << 22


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
