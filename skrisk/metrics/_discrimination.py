"""How well a score orders the rows: the AUC with DeLong's interval and test, and the C-index."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from skrisk._inference import Estimates, performance, wald_interval
from skrisk._inference.performance import aucs
from skrisk._options import PREDICTIONS, MetricOptions, RowOptions, documented
from skrisk._text import require_choice
from skrisk._typing import TableLike, VectorLike
from skrisk.metrics._input import Sample, limits

C_METHODS = "harrell", "uno"
_TOO_FEW = "A variance needs at least two cases and two controls, from different clusters."


@dataclass(frozen=True)
class AUCInterval:
    """The result of :func:`auc_interval`.

    Attributes
    ----------
    auc : float
        The chance that a case scores above a control, ties counting one half.
    variance : float
        The variance of ``auc``: DeLong's, for independent rows and a yes/no outcome.
    lower, upper : float
        The 95% confidence interval; NaN when there is no interval.
    n_cases, n_controls : int
        The people in each class; those censored before the horizon are in neither.
    reason : str or None
        Why there is no interval, or why it is not DeLong's.
    """

    auc: float
    variance: float
    lower: float
    upper: float
    n_cases: int
    n_controls: int
    reason: str | None

    @property
    def se(self) -> float:
        """The standard error of ``auc``."""
        return float(np.sqrt(self.variance))


@dataclass(frozen=True)
class AUCComparison:
    """The result of :func:`compare_auc`.

    Attributes
    ----------
    auc_a, auc_b : float
        The AUC of each score.
    difference, variance : float
        ``auc_a - auc_b`` and its variance.
    lower, upper : float
        The 95% confidence interval of the difference.
    z, p : float
        The test statistic and its two-sided p-value.
    reason : str or None
        Why the interval and the test are NaN.
    """

    auc_a: float
    auc_b: float
    difference: float
    variance: float
    lower: float
    upper: float
    z: float
    p: float
    reason: str | None

    @property
    def se(self) -> float:
        """The standard error of ``difference``."""
        return float(np.sqrt(self.variance))


@documented(PREDICTIONS)
def auc_interval(y: VectorLike, score: VectorLike, **options: Unpack[MetricOptions]) -> AUCInterval:
    """Estimate the area under the ROC curve with DeLong's 95% interval, in O(n log n).

    Returns
    -------
    AUCInterval
        ``auc``, ``variance``, ``lower``, ``upper``, and a ``reason`` if there is no interval.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics.

    Examples
    --------
    >>> result = auc_interval([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result.auc, round(result.variance, 3)
    (0.75, 0.125)
    """
    sample = Sample.read(y, {"score": score}, **options)
    actual, estimates = sample.actual, _aucs(sample, score=score)
    (auc, lower, upper), variance = limits(estimates, 0, 1)[0], estimates.covariance.item()
    classes = actual.is_case, ~actual.is_case
    n_cases, n_controls = map(actual.n_people, classes)
    reason = None
    if np.isnan(variance):
        reason = _TOO_FEW
    elif auc in (0, 1):
        # k disjoint case-control pairs are all in order with probability AUC ** k.
        bound = 0.025 ** (1 / min(map(actual.n_units, classes)))
        lower, upper = (bound, 1.0) if auc == 1 else (0.0, 1 - bound)
        reason = (
            "The scores separate cases from controls, so the variance is zero. The limits "
            "are an exact, conservative bound."
        )
    return AUCInterval(auc, variance, lower, upper, n_cases, n_controls, reason)


@documented(PREDICTIONS)
def compare_auc(
    y: VectorLike, a: VectorLike, b: VectorLike, **options: Unpack[MetricOptions]
) -> AUCComparison:
    """Compare the AUCs of two scores on the same rows by DeLong's paired test.

    Parameters
    ----------
    a, b : array-like of shape (n_rows,)
        Scores from models that were not fitted on these rows. Higher means the event.

    Returns
    -------
    AUCComparison
        The ``difference`` (``a`` minus ``b``), its interval ``lower`` to ``upper``, and ``p``.

    Examples
    --------
    >>> result = compare_auc([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4])
    >>> result.difference, round(result.p, 2)
    (0.25, 0.48)
    """
    sample = Sample.read(y, {"a": a, "b": b}, **options)
    estimates = _aucs(sample, a=a, b=b)
    (auc_a, auc_b), contrast = estimates.coef.tolist(), estimates.transformed(np.array([[1, -1]]))
    difference, lower, upper = limits(contrast, -1, 1)[0]
    variance = contrast.se.item() ** 2
    z, reason = np.nan, None
    if np.isnan(estimates.covariance).any():
        variance = lower = upper = np.nan
        reason = _TOO_FEW
    elif variance > 1e-14 * estimates.covariance.trace() + 1e-30:
        z = difference / variance**0.5
    elif difference == 0:
        z = 0.0
    else:
        lower = upper = np.nan
        reason = "The difference is the same in every row, so the variance is zero."
    p = float(wald_interval(z, 1.0, estimates.df)[2])
    return AUCComparison(auc_a, auc_b, difference, variance, lower, upper, z, p, reason)


def _aucs(sample: Sample, **scores: VectorLike) -> Estimates:
    actual = sample.actual
    columns = [sample.score(score, name) for name, score in scores.items()]
    estimates = aucs(actual, np.column_stack(columns))[0]
    if min(actual.n_units(actual.is_case), actual.n_units(~actual.is_case)) < 2:
        return replace(estimates, covariance=estimates.covariance * np.nan)
    return estimates


@dataclass(frozen=True)
class Concordance:
    """The result of :func:`concordance`.

    Attributes
    ----------
    estimate : float
        The share of comparable pairs in which the earlier event has the higher score.
    se, lower, upper : float
        Its standard error, by the infinitesimal jackknife, and 95% confidence interval.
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
    require_choice("method", method, C_METHODS)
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
