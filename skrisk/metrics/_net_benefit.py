"""The decision curve."""

from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._data import Numeric, read_vector
from skrisk._inference.performance import benefit, benefit_curve
from skrisk._options import PREDICTIONS, MetricOptions, documented
from skrisk._typing import Floats, VectorLike
from skrisk.exceptions import InputError
from skrisk.metrics._input import Sample, limits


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
        Add the 95% limits of the net benefit. ``cluster`` or ``survey_strata`` implies it.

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
    column = read_vector(np.atleast_1d(thresholds), name, "numeric")
    assert isinstance(column, Numeric)
    if not (column.values.size and np.all((column.values >= 0) & (column.values < 1))):
        raise InputError(f"{name} takes risks of at least 0 and below 1, such as 0.05 for 5%.")
    return column.values
