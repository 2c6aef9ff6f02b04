"""Differences of proportions between groups."""

from dataclasses import asdict
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns
from skrisk._inference import Estimates
from skrisk._options import OutcomeOptions, documented
from skrisk._typing import ColumnKey, Floats, TableLike
from skrisk.epi._descriptive import totals as _totals
from skrisk.epi._descriptive.compare import NO_TEST, agreeing, count_test, proportion_limits
from skrisk.exceptions import InputError


@documented()
def proportion_difference(
    data: TableLike,
    outcome: ColumnKey,
    by: Columns,
    *,
    correct: bool = True,
    **options: Unpack[OutcomeOptions],
) -> pd.DataFrame:
    """Compare each group's proportion of cases with that of the reference group.

    The interval and test are those of R's ``prop.test``. Where an expected count is below 5 they
    are Newcombe's (1998) score interval and Fisher's exact test. With weights or clusters
    both are design-based. The interval excludes zero exactly when p is below 0.05: where the two
    would disagree, the limit nearer zero is the test-based one.

    Parameters
    ----------
    data : pandas or polars frame
    outcome : str or int
        A column with two values.
    by : str, int or list
        The column, or columns, whose levels are the groups.
    correct : bool, default=True
        Whether to apply Yates's continuity correction, which also widens the interval.

    Returns
    -------
    DataFrame
        By group: ``n``, ``cases``, ``reference``, ``proportion``, ``difference``, its 95% limits
        ``lower`` and ``upper``, ``p`` and the name of the ``test``. ``attrs`` has ``n``,
        ``cases``, ``rows_left_out``, ``cases_left_out`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"arm": ["a"] * 50 + ["b"] * 50, "ill": [0] * 40 + [1, 1, 0] * 20})
    >>> epi.proportion_difference(data, "ill", "arm")[["proportion", "difference"]]
         proportion  difference
    arm
    a          0.14        0.00
    b          0.66        0.52
    """
    cohort = Cohort.from_roles(data, outcome=outcome, groups={"by": by}, **options).complete()
    groups, y, people = cohort.grouping("by"), cohort.outcome.y, cohort.weights.people
    if len(groups.levels) < 2:
        raise InputError("by gives one group among the complete rows. A difference needs two.")
    cells = np.column_stack([groups.counts(people * (1 - y)), groups.counts(people * y)])
    shares = _totals.group_ratios(cohort, groups.codes, len(cells), y)
    limits, tests = _by_design(shares) if cohort.sampling.is_complex else _exact(cells, correct)
    columns = {
        "n": cells.sum(axis=1).round().astype(int),
        "cases": cells[:, 1].round().astype(int),
        "reference": np.arange(len(cells)) == 0,
        "proportion": shares.coef,
        "difference": np.append(0, limits[0]),
        "lower": np.append(np.nan, limits[1]),
        "upper": np.append(np.nan, limits[2]),
        "p": [np.nan, *(p for _, p in tests)],
        "test": ["", *(name for name, _ in tests)],
    }
    table = pd.DataFrame(columns, pd.Index(groups.levels, name=groups.name))
    notes = cohort.counts.notes() + _totals.design_notes(cohort)
    table.attrs = {**asdict(cohort.counts), "notes": notes}
    return table


def _exact(cells: Floats, correct: bool) -> tuple[Floats, list[tuple[str, float]]]:
    pairs = np.array([cells[[0, at]] for at in range(1, len(cells))])
    tests = [count_test(pair, correct=correct) for pair in pairs]
    return agreeing(
        proportion_limits(pairs, correct=correct), np.array([p for _, p in tests])
    ), tests


def _by_design(shares: Estimates) -> tuple[Floats, list[tuple[str, float]]]:
    gaps = _totals.contrasts(shares)
    lower, upper, p_values = np.where(gaps.se > 0, gaps.intervals(), np.nan)
    tests = [NO_TEST if np.isnan(p) else ("design t", p) for p in p_values]
    return np.clip([gaps.coef, lower, upper], -1, 1), tests
