"""The concordance of a score with the order of events."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from skrisk._inference import performance
from skrisk._options import RowOptions, documented
from skrisk._typing import TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._input import Sample, limits


@dataclass(frozen=True)
class Concordance:
    """The result of :func:`concordance`.

    Attributes
    ----------
    estimate : float
        The share of comparable pairs in which the earlier event has the higher score.
    se, lower, upper : float
        Its standard error, by the infinitesimal jackknife, and 95% limits.
    n_cases : int
        The events, up to the horizon if there is one.
    reason : str or None
        Why there is no estimate or no interval.
    """

    estimate: float
    se: float
    lower: float
    upper: float
    n_cases: int
    reason: str | None


@documented()
def concordance(
    y: VectorLike,
    score: VectorLike,
    *,
    method: str = "harrell",
    horizon: float | None = None,
    censoring: str | TableLike = "conditional",
    **options: Unpack[RowOptions],
) -> Concordance:
    """Estimate Harrell's or Uno's C with a 95% interval, in O(n log n).

    Each event is compared with the rows then at risk: those that have entered, and last longer or
    are censored at that time. Tied scores count one half. A competing event ends a row's time at
    risk, so C judges the event's own hazard.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        From ``skrisk.follow_up``, or scikit-survival's.
    score : array-like of shape (n_rows,)
        Higher means an earlier event, as from a Cox model's ``predict``.
    method : {"harrell", "uno"}, default="harrell"
        Uno's weights the pairs so that C does not depend on the censoring. It does not take
        delayed entry.
    horizon : float, optional
        Compare only the events up to this time.
    censoring : {"conditional", "marginal"} or array-like, default="conditional"
        The source of Uno's weights up to a horizon, as in :func:`auc_interval`. Without a horizon
        it is the Kaplan-Meier curve, and Harrell's C has no weights.

    Returns
    -------
    Concordance
        ``estimate``, ``se``, ``lower`` and ``upper``.

    References
    ----------
    Harrell, Califf, Pryor, Lee and Rosati (1982), JAMA. Uno, Cai, Pencina, D'Agostino and Wei
    (2011), Statistics in Medicine.

    Examples
    --------
    >>> from skrisk import follow_up
    >>> concordance(follow_up([1, 2, 3, 4], [1, 1, 0, 1]), [9, 5, 7, 1]).estimate
    0.8
    """
    require_method(method)
    sample = Sample.read(y, {"score": score}, horizon=horizon, censoring=censoring, **options)
    cohort, measure = sample.cohort, measure_concordance(sample, score, method)
    actual = performance.WeightedOutcome(cohort.outcome, cohort.sampling)
    estimates = actual.estimates([measure], bessel=False)
    (estimate, lower, upper), se, reason = limits(estimates, 0, 1)[0], estimates.se.item(), None
    cases = cohort.outcome.until(horizon).events > 0
    if np.isnan(estimate):
        reason = "No event has another row at risk, so there is no pair to compare."
    elif actual.n_units(cases) < 2 or min(estimate, 1 - estimate) < 1e-12:
        se = lower = upper = np.nan
        reason = (
            "There is one event or cluster of events, or all pairs agree, so no variance shows."
        )
    return Concordance(estimate, se, lower, upper, actual.n_people(cases), reason)


def require_method(method: object) -> None:
    if method not in ("harrell", "uno"):
        raise InputError(f"method must be 'harrell' or 'uno', not {method!r}.")


def measure_concordance(sample: Sample, score: VectorLike, method: str) -> performance.Measure:
    cohort, horizon, values = sample.cohort, sample.horizon, sample.score(score, "score")
    if (censoring_on := sample.shared) is None:
        # Uno's C has weights without a horizon too.
        end = np.inf if horizon is None and method == "uno" else horizon
        censoring_on = values if performance.is_conditional(sample.censoring, end) else None
    return performance.concordance(
        cohort.outcome,
        values,
        cohort.weights.counts,
        method=method,
        horizon=horizon,
        censoring_on=censoring_on,
    )
