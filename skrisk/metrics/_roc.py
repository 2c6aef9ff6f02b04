"""The points of the ROC and precision-recall curves."""

from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._options import PREDICTIONS, CaseOptions, RowOptions, documented
from skrisk._typing import VectorLike
from skrisk.metrics._input import Sample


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
    actual, known = sample.actual, sample.actual.counts > 0
    cuts, ranks = np.unique(-sample.score(score, "score")[known], return_inverse=True)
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
