"""Check a fitted regressor on another cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._data import Column
from skrisk._inference.performance import WeightedOutcome, mean_intervals
from skrisk._pipelines import Recalibrated
from skrisk._typing import Floats
from skrisk.validation._subgroups import FEWEST_JUDGED, subgroup_levels


@dataclass(frozen=True, eq=False)
class ExternalRegression:
    """The result of :func:`external_validate` for a continuous outcome or a count.

    Attributes
    ----------
    subgroups : DataFrame or None
        With ``by``, by subgroup and level: ``n``, and each figure of ``summary`` with its
        ``_lower`` and ``_upper``; blank with fewer than ten rows, or ten with an event.
    recalibrated : Recalibrated
        The model with its predictions moved onto this cohort's calibration line or, if that has no
        positive slope, shifted to the right mean. It has yet to be validated itself.
    n_rows : int
    """

    subgroups: pd.DataFrame | None = field(repr=False)
    recalibrated: Recalibrated = field(repr=False)
    n_rows: int
    _summary: pd.DataFrame

    @classmethod
    def of(cls, model: Any, cohort: Cohort, predicted: Floats, by: Sequence[Column]) -> Self:
        """Judge the model's predictions of these rows.

        :meta private:
        """
        table, outcome, weights = _figures(cohort, predicted), cohort.outcome, cohort.weights.counts
        line = table["estimate"][["intercept", "slope"]].tolist()
        if not line[1] > 0:
            totals = np.array([weights @ outcome.y, weights @ outcome.expected(predicted)])
            is_ratio, (observed, expected) = outcome.measure.is_ratio, totals / weights.sum()
            line = [np.log(observed / expected) if is_ratio else observed - expected, 1.0]
        subgroups = _by_subgroup(cohort, predicted, by) if by else None
        return cls(subgroups, Recalibrated(model, *line), cohort.counts.n, table)

    def summary(self) -> pd.DataFrame:
        """Tabulate the performance.

        Returns
        -------
        DataFrame
            Rows ``r2`` (for a count ``d2``), ``rmse``, the calibration ``slope`` and ``intercept``,
            and ``mean_error``, observed less predicted; columns ``estimate``, ``lower``, ``upper``.
        """
        return self._summary.copy()


def _figures(cohort: Cohort, predicted: Floats) -> pd.DataFrame:
    index = pd.Index([*cohort.outcome.performance(), "mean_error"], name="metric")
    is_enough = cohort.outcome.effective_size(cohort.weights.people) >= FEWEST_JUDGED
    figures = mean_intervals(WeightedOutcome.at(cohort), predicted) if is_enough else np.nan
    return pd.DataFrame(figures, index, ["estimate", "lower", "upper"])


def _by_subgroup(cohort: Cohort, predicted: Floats, by: Sequence[Column]) -> pd.DataFrame:
    rows = {}
    for factor in (subgroup_levels(column, cohort.weights.people) for column in by):
        for code, level in enumerate(factor.levels):
            part = cohort.take(own := factor.codes == code)
            rows[factor.name, level] = {"n": part.counts.n} | {
                name + suffix: value
                for name, values in _figures(part, predicted[own]).iterrows()
                for suffix, value in zip(("", "_lower", "_upper"), values, strict=True)
            }
    index = pd.MultiIndex.from_tuples(rows, names=["subgroup", "level"])
    return pd.DataFrame(list(rows.values()), index)
