"""What follows from cutting a score: accuracy, net benefit, and the odds ratio of the highest."""

from dataclasses import dataclass
from numbers import Real
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._data import Factor, label_of, read_numbers, read_vector
from skrisk._inference import wald_interval
from skrisk._inference.performance import (
    WeightedOutcome,
    benefit,
    benefit_curve,
    require_complete,
    require_upper_quantile,
)
from skrisk._options import PREDICTIONS, CaseOptions, MetricOptions, RowOptions, documented
from skrisk._text import listing
from skrisk._typing import Bools, Floats, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._input import Sample, limits, proportion


@documented(PREDICTIONS)
def classification_table(
    y: VectorLike,
    predicted: VectorLike,
    *,
    threshold: float | None = None,
    **options: Unpack[MetricOptions],
) -> pd.DataFrame:
    """Tabulate sensitivity, specificity, PPV, NPV and accuracy with Wilson's 95% intervals.

    Parameters
    ----------
    predicted : array-like of shape (n_rows,)
        Predicted labels, coded like ``y``, or risks of the event. With ``threshold``, any score.
    threshold : float, optional
        Rows at or above it are called positive. By default risks are cut at the prevalence in
        ``y``, since a cut at 0.5 finds almost no case of a rare outcome.

    Returns
    -------
    DataFrame
        Rows ``sensitivity``, ``specificity``, ``ppv``, ``npv`` and ``accuracy``; columns
        ``estimate``, ``lower``, ``upper``, and the fraction's ``count`` and ``total``. A
        fraction of no rows is NaN. With weights or a horizon, the counts are weighted.

    Examples
    --------
    >>> classification_table([0, 0, 1, 1], [0, 1, 1, 1]).round(2)
                 estimate  lower  upper  count  total
    metric
    sensitivity      1.00   0.34   1.00      2      2
    specificity      0.50   0.09   0.91      1      2
    ppv              0.67   0.21   0.94      2      3
    npv              1.00   0.21   1.00      1      1
    accuracy         0.75   0.30   0.95      3      4
    """
    sample = Sample.read(y, {"predicted": predicted}, **options)
    actual = sample.actual
    if actual.censoring is not None:
        actual = actual.given(sample.score(predicted, "predicted"))
    parts = fractions(actual.is_case, read_positives(sample, actual, predicted, threshold))
    weights = actual.counts * (actual.weights.values.sum() / actual.weights.sample_size)
    rows = [
        (*proportion(actual, part, whole), weights @ (part & whole), weights @ whole)
        for part, whole in parts.values()
    ]
    names = ["estimate", "lower", "upper", "count", "total"]
    table = pd.DataFrame(rows, pd.Index(list(parts), name="metric"), names)
    are_whole = actual.censoring is None and actual.weights.are_frequencies
    return table.astype({"count": int, "total": int}) if are_whole else table


def fractions(is_case: Bools, is_positive: Bools) -> dict[str, tuple[Bools, Bools]]:
    """By metric, the rows that are right, and those among which their share is taken."""
    is_right = is_case == is_positive
    wholes = {
        "sensitivity": is_case,
        "specificity": ~is_case,
        "ppv": is_positive,
        "npv": ~is_positive,
        "accuracy": np.ones(len(is_case), dtype=bool),
    }
    return {name: (is_right, whole) for name, whole in wholes.items()}


def read_positives(
    sample: Sample, actual: WeightedOutcome, predicted: VectorLike, threshold: float | None
) -> Bools:
    """Whether each row is predicted to be a case."""
    if threshold is not None:
        if not isinstance(threshold, Real) or np.isnan(threshold):
            raise InputError(f"threshold must be a number or None, not {threshold!r}.")
        return sample.score(predicted, "predicted") >= threshold
    rows = sample.cohort.rows
    outcome = None if actual.censoring else read_vector(sample.y, "y", "factor")
    if not (isinstance(outcome, Factor) and _holds_labels(predicted, outcome)):
        return sample.risk(predicted, "predicted") >= actual.prevalence
    labels = read_vector(predicted, "predicted", "factor")
    assert isinstance(labels, Factor)
    require_complete(labels.missing, "predicted", len(outcome.codes))
    if unknown := [level for level in labels.levels if level not in outcome.levels]:
        raise InputError(
            f"predicted has {len(unknown):,} labels that y does not. Code it like y, with "
            f"{listing(outcome.levels)}."
        )
    return np.isin(labels.recoded(outcome.levels).codes[rows], outcome.codes[rows][actual.is_case])


def _holds_labels(predicted: VectorLike, outcome: Factor) -> bool:
    """Tell labels from risks. Booleans that are not the outcome's labels are risks of 0 and 1."""
    if np.ndim(predicted) == 2 and np.shape(predicted)[1] > 1:
        return False
    column = read_vector(predicted, "predicted")
    if isinstance(column, Factor):
        is_flag = set(column.levels) <= {"False", "True"}
        return not is_flag or set(column.levels) <= set(outcome.levels)
    return all(label_of(value) in outcome.levels for value in np.unique(column.values))


@documented(PREDICTIONS, RowOptions)
def roc_table(
    y: VectorLike,
    score: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    **options: Unpack[CaseOptions],
) -> pd.DataFrame:
    """Tabulate sensitivity, specificity and PPV at every cut of a score.

    Returns
    -------
    DataFrame
        ``sensitivity``, ``specificity`` and ``ppv`` when rows at or above the threshold are called
        positive. The thresholds fall from infinity, where ``ppv`` is NaN.

    Examples
    --------
    >>> roc_table([0, 1, 0, 1], [1, 2, 2, 3]).round(2)
               sensitivity  specificity   ppv
    threshold
    inf                0.0          1.0   NaN
    3.0                0.5          1.0  1.00
    2.0                1.0          0.5  0.67
    1.0                1.0          0.0  0.50
    """
    sample = Sample.read_for_values(y, {"score": score}, sample_weight, **options)
    actual = sample.actual.given(values := sample.score(score, "score"))
    cuts, ranks = np.unique(-values[known := actual.counts > 0], return_inverse=True)
    true, false = (
        np.cumsum(np.bincount(ranks + 1, (actual.counts * rows)[known]))
        for rows in (actual.is_case, ~actual.is_case)
    )
    columns = {
        "sensitivity": true / true[-1],
        "specificity": 1 - false / false[-1],
        "ppv": true / np.append(np.nan, (true + false)[1:]),
    }
    return pd.DataFrame(columns, pd.Index(np.append(np.inf, -cuts), name="threshold"))


@documented(PREDICTIONS)
def net_benefit(
    y: VectorLike,
    risk: VectorLike,
    *,
    thresholds: VectorLike | None = None,
    intervals: bool = False,
    **options: Unpack[MetricOptions],
) -> pd.DataFrame:
    """Compute the net benefit of acting on everyone whose risk is at least a threshold.

    At threshold ``t`` it is ``(true positives - false positives * t / (1 - t)) / n``.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcome, at the prevalence of the population of interest.
    thresholds : float or array-like, optional
        Risks from 0 up to, but not including, 1. The default is 99 equal steps up to ten times
        the prevalence, or to 0.99 if that is less.
    intervals : bool, default=False
        Add its 95% confidence interval. ``cluster`` or ``survey_strata`` implies it.

    Returns
    -------
    DataFrame
        ``net_benefit``, ``treat_all`` and ``treat_none``, indexed by threshold; with
        ``intervals``, also ``lower`` and ``upper``.

    References
    ----------
    Vickers and Elkin (2006), Medical Decision Making.

    Examples
    --------
    >>> net_benefit([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], thresholds=[0.2, 0.5])
               net_benefit  treat_all  treat_none
    threshold
    0.2             0.4375      0.375         0.0
    0.5             0.2500      0.000         0.0
    """
    sample = Sample.read(y, {"risk": risk}, **options)
    actual = sample.actual.given(values := sample.risk(risk, "risk"))
    # This is the same for all models of one cohort, whatever their weights for censoring.
    crude = actual.prevalence if actual.censoring is None else actual.censoring.marginal_risk
    if thresholds is None:
        thresholds = np.arange(1, 100) * min(1, 10 * crude / 0.99) / 100
    cuts = read_thresholds(thresholds, "thresholds")
    columns = {
        "net_benefit": benefit_curve(actual, values, cuts),
        "treat_all": (actual.prevalence - cuts) / (1 - cuts),
        "treat_none": 0.0,
    }
    table = pd.DataFrame(columns, index=pd.Index(cuts, name="threshold"))
    table.attrs["crude_risk"] = crude
    if intervals or options["cluster"] is not None or options["survey_strata"] is not None:
        estimates = (actual.estimates([benefit(actual, values >= cut, cut)]) for cut in cuts)
        table[["lower", "upper"]] = [limits(each, high=1)[0][1:] for each in estimates]
    return table


def read_thresholds(thresholds: VectorLike, name: str) -> Floats:
    values = read_numbers(np.atleast_1d(thresholds), name)
    if not (values.size and np.all((values >= 0) & (values < 1))):
        raise InputError(f"{name} takes risks of at least 0 and below 1, such as 0.05 for 5%.")
    return values


@dataclass(frozen=True, eq=False)
class QuantileOddsRatio:
    """The result of :func:`risk_quantile_odds_ratio`.

    Attributes
    ----------
    odds_ratio, lower, upper : float
        The odds ratio and its 95% confidence interval: Woolf's, for independent yes/no outcomes.
    quantile : float
        The quantile that was asked for.
    counts : DataFrame
        Rows ``high`` and ``low``; columns ``cases`` and ``controls``. Sampling weights are
        scaled to the effective sample size.
    reason : str or None
        Why the odds ratio is NaN, or why one half was added to each count.
    """

    odds_ratio: float
    lower: float
    upper: float
    quantile: float
    counts: pd.DataFrame
    reason: str | None


@documented(PREDICTIONS)
def risk_quantile_odds_ratio(
    y: VectorLike, score: VectorLike, *, quantile: float = 0.95, **options: Unpack[MetricOptions]
) -> QuantileOddsRatio:
    """Compare the odds of the event above a quantile of the score with those below its median.

    Rows that tie with a cut are left out, unless that would leave their group empty.

    Parameters
    ----------
    score : array-like of shape (n_rows,)
        Higher means the event. Only the order matters.
    quantile : float, default=0.95
        At least 0.5 and below 1; the default takes the top 5%.

    Returns
    -------
    QuantileOddsRatio
        ``odds_ratio``, ``lower``, ``upper`` and the ``counts`` behind them.

    Examples
    --------
    >>> y = [1, 0, 0, 0, 0, 0, 1, 0, 1, 1]
    >>> risk_quantile_odds_ratio(y, range(10), quantile=0.7).odds_ratio
    8.0
    """
    require_upper_quantile(quantile)
    sample = Sample.read(y, {"score": score}, **options)
    return quantile_odds_ratio(sample.actual, sample.score(score, "score"), quantile)


def quantile_odds_ratio(
    actual: WeightedOutcome, score: Floats, quantile: float
) -> QuantileOddsRatio:
    actual = actual.given(score)
    high, low = _groups(score, actual.weights.counts, quantile)
    members = np.array([[rows & actual.is_case, rows & ~actual.is_case] for rows in (high, low)])
    cells = members @ actual.counts
    if actual.censoring is None and actual.weights.are_frequencies:
        cells = cells.round().astype(int)
    counts = pd.DataFrame(cells, index=["high", "low"], columns=["cases", "controls"])
    reason = None
    if (high & low).any():
        reason = "The scores tie from the median to the quantile, so the two groups overlap."
    elif not cells.sum(axis=0).all():
        reason = "The two groups together have no cases, or no controls."
    if reason:
        return QuantileOddsRatio(np.nan, np.nan, np.nan, quantile, counts, reason)
    if not cells.all():
        cells, reason = cells + 0.5, "A count is zero, so one half was added to each."
    ratio = float(cells[0, 0] / cells[0, 1] * cells[1, 1] / cells[1, 0])
    variance, df = np.sum(1 / cells), np.inf
    if not actual.is_simple:
        terms = actual.counts * np.tensordot([[1, -1], [-1, 1]] / cells, members)
        robust = actual.estimates([actual.measure(np.log(ratio), terms)])
        # The sandwich sees nothing of an empty cell, whose half count adds 2 to the variance.
        variance, df = robust.covariance.item() + 2 * np.sum(counts.to_numpy() == 0), robust.df
    lower, upper = np.exp(wald_interval(np.log(ratio), variance**0.5, df)[:2]).tolist()
    return QuantileOddsRatio(ratio, lower, upper, quantile, counts, reason)


def _groups(score: Floats, weights: Floats, quantile: float) -> tuple[Bools, Bools]:
    """Cut at the scores next to the interpolated quantiles, which gives the same groups."""
    order = np.argsort(score)
    cumulative = np.cumsum(weights[order])
    last = cumulative[-1] - 1
    ranks = [np.floor(last * quantile + 1e-9), np.ceil(last / 2)]
    positions = np.searchsorted(cumulative, ranks, side="right").clip(max=len(score) - 1)
    top, median = score[order[positions]]
    high = score > top if score.max() > top else score == top
    return high, score < median if score.min() < median else score == median
