"""DeLong's interval and paired test for the area under the ROC curve."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from skrisk._inference import Estimates, wald_interval
from skrisk._inference.performance import aucs
from skrisk._options import PREDICTIONS, MetricOptions, documented
from skrisk._typing import VectorLike
from skrisk.metrics._input import Sample, limits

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
        The 95% limits; NaN when there is no interval.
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
        The 95% limits of the difference.
    z, p : float
        The test statistic and its two-sided p-value.
    reason : str or None
        Why the limits and the test are NaN.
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
        The ``difference`` (``a`` minus ``b``), its ``lower`` and ``upper`` limits, and ``p``.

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
