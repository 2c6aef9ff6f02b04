"""The performance of predicted risks, in a whole cohort and within its subgroups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skrisk import metrics
from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Table, read_vector, require_aligned
from skrisk._inference.performance import WeightedOutcome, log_observed_to_expected
from skrisk._terms import FEW_VALUES, MOST_BANDS, Bands, Distribution
from skrisk._typing import Floats
from skrisk.exceptions import InputError
from skrisk.validation._input import metric_options

# With fewer cases, or controls, an AUC's interval is about 0.4 wide.
FEWEST_JUDGED = 10
_BY_SUBGROUP = {"auc": "", "slope": "slope_", "observed_to_expected": "observed_to_expected_"}
_MISSING = "(missing)"


def judged(
    cohort: Cohort, risk: Floats, horizon: float | None, censoring: str
) -> tuple[pd.DataFrame, metrics.Calibration, WeightedOutcome]:
    """The figures by metric with their intervals, the calibration, and who counted as a case."""
    actual = WeightedOutcome.of(cohort, horizon, censoring).given(risk)
    outcome, options = cohort.outcome.plain_labels, metric_options(cohort, horizon, censoring)
    auc = metrics.auc_interval(outcome, risk, **options)
    calibration = metrics.calibration(outcome, risk, **options)
    ratio = actual.estimates([log_observed_to_expected(actual, risk)])
    rows = {
        "auc": [auc.auc, auc.lower, auc.upper],
        **{name: calibration.intervals.loc[name] for name in ("brier", "slope", "intercept")},
        "observed_to_expected": np.exp([ratio.coef[0], *ratio.intervals()[:2, 0]]),
    }
    index, columns = pd.Index(rows, name="metric"), ["estimate", "lower", "upper"]
    return pd.DataFrame(np.array(list(rows.values())), index, columns), calibration, actual


def read_subgroups(by: Any, cohort: Cohort) -> list[Column]:
    """The names of columns of ``X``, a frame of others, or one value for each row."""
    table = cohort.input_table
    if by is None:
        return []
    if np.ndim(by) == 0 or (isinstance(by, list | tuple) and len(by) != table.n_rows):
        columns = [table.column(at) for at in table.positions(by, "by")]
    else:
        require_aligned(X=table.source, by=by)
        if np.ndim(by) == 1:
            columns = [read_vector(by, str(getattr(by, "name", None) or "by"))]
        else:
            columns = list(map((given := Table(by, "by")).column, range(given.n_columns)))
    return [column.take(cohort.rows) for column in columns]


def subgroup_levels(column: Column, people: Floats) -> Factor:
    """A factor's levels, a few values or the tertiles; and one more level if any is missing."""
    if not isinstance(column, Factor):
        found = Distribution.of(column, people)
        is_few = len(np.unique(found.values)) <= FEW_VALUES
        bands = Bands.of_values(found) if is_few else Bands.of_quantiles(found, 3)
        column = bands.factor(column.values)
    if (size := len((column := column.used()).levels)) > MOST_BANDS:
        raise InputError(
            f"The subgroup variable {column.name!r} has {size:,} levels; the limit is "
            f"{MOST_BANDS}. Pool its levels, or leave it out."
        )
    return Factor(column.name, column.codes % (size + 1), (*column.levels, _MISSING)).used()


def by_subgroup(
    cohort: Cohort, risk: Floats, by: Sequence[Column], horizon: float | None, censoring: str
) -> pd.DataFrame:
    rows, people = {}, cohort.weights.people
    is_case = WeightedOutcome.of(cohort, horizon, censoring).is_case
    for factor in (subgroup_levels(column, people) for column in by):
        for code, level in enumerate(factor.levels):
            own = factor.codes == code
            counts = {"n": round(people @ own), "cases": round(people @ (own & is_case))}
            try:
                figures = _figures(cohort.take(own), risk[own], counts["cases"], horizon, censoring)
            except InputError as error:
                figures = {"reason": str(error)}
            rows[factor.name, level] = counts | figures
    names = [x for name, stem in _BY_SUBGROUP.items() for x in (name, *_limits(stem))]
    index = pd.MultiIndex.from_tuples(rows, names=["subgroup", "level"])
    return pd.DataFrame(list(rows.values()), index, ["n", "cases", *names, "reason"])


def _limits(stem: str) -> list[str]:
    return [f"{stem}lower", f"{stem}upper"]


def _figures(
    part: Cohort, risk: Floats, n_cases: int, horizon: float | None, censoring: str
) -> dict[str, Any]:
    n_controls = 0
    if n_cases >= FEWEST_JUDGED:
        actual = WeightedOutcome.of(part, horizon, censoring)
        n_controls = actual.n_people(~actual.is_case)
    if n_controls < FEWEST_JUDGED:
        scarce = "cases" if n_cases < FEWEST_JUDGED else "controls"
        return {"reason": f"Too small to judge: it has fewer than {FEWEST_JUDGED} {scarce}."}
    table, calibration, _ = judged(part, risk, horizon, censoring)
    return {"reason": calibration.reason or ""} | {
        column: value
        for name, stem in _BY_SUBGROUP.items()
        for column, value in zip([name, *_limits(stem)], table.loc[name], strict=True)
    }
