"""Sensitivity, specificity, predictive values and accuracy, at one threshold or at all."""

from numbers import Real
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._data import Factor, label_of, read_vector
from skrisk._inference.performance import WeightedOutcome, require_complete
from skrisk._options import PREDICTIONS, CaseOptions, MetricOptions, RowOptions, documented
from skrisk._text import listing
from skrisk._typing import Bools, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._input import Sample, proportion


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
