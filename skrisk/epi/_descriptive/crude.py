"""Crude risks and rates by group, each compared with the first."""

from dataclasses import asdict
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv, gammaincinv

from skrisk._cohort import Cohort, Columns
from skrisk._inference import Estimates, wald_interval
from skrisk._inference.estimands import Estimand, against_first, differences, logarithms
from skrisk._options import COLUMNS, ProportionOptions, RateOptions, documented
from skrisk._outcomes import TimeToEvent
from skrisk._text import Noted, Notes, issued, listing
from skrisk._typing import ColumnKey, Floats, TableLike
from skrisk.epi._descriptive.compare import (
    NO_TEST,
    agreeing,
    cohort_notes,
    count_test,
    proportion_limits,
)
from skrisk.exceptions import InputError

_FIGURES = ("rate", "lower", "upper", "rate_ratio", "rate_ratio_lower", "rate_ratio_upper", "p")


@documented()
def proportion_difference(
    data: TableLike,
    outcome: ColumnKey,
    by: Columns,
    *,
    correct: bool = True,
    **options: Unpack[ProportionOptions],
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
        By group: ``n``, ``cases``, ``reference``, ``proportion``, ``difference``, its interval
        ``lower`` to ``upper``, ``p`` and the name of the ``test``. ``attrs`` has ``n``,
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
    cohort = Cohort.from_roles(data, outcome=outcome, groups={"by": by}, **options)
    return issued(*compare_proportions(cohort, correct))


def compare_proportions(cohort: Cohort, correct: bool = True) -> Noted[pd.DataFrame]:
    cohort = cohort.complete(cohort.groups["by"])
    groups, y, people = cohort.grouping("by"), cohort.outcome.y, cohort.weights.people
    if len(groups.levels) < 2:
        raise InputError("by gives one group among the complete rows. A difference needs two.")
    cells = np.column_stack([groups.counts(people * (1 - y)), groups.counts(people * y)])
    shares = Estimand.ratios(cohort.sampling, groups.codes, len(cells), y).estimates
    limits, tests = (
        _design_differences(shares)
        if cohort.sampling.is_complex
        else _exact_differences(cells, correct)
    )
    columns = {
        "reference": np.arange(len(cells)) == 0,
        "proportion": shares.coef,
        "difference": np.append(0, limits[0]),
        "lower": np.append(np.nan, limits[1]),
        "upper": np.append(np.nan, limits[2]),
        "p": [np.nan, *(p for _, p in tests)],
        "test": ["", *(name for name, _ in tests)],
    }
    return by_group(cohort, columns, cohort_notes(cohort))


def _exact_differences(cells: Floats, correct: bool) -> tuple[Floats, list[tuple[str, float]]]:
    pairs = np.array([cells[[0, at]] for at in range(1, len(cells))])
    tests = [count_test(pair, correct=correct) for pair in pairs]
    p_values = np.array([p for _, p in tests])
    return agreeing(proportion_limits(pairs, correct=correct), p_values), tests


def _design_differences(shares: Estimates) -> tuple[Floats, list[tuple[str, float]]]:
    contrasts = differences(shares)
    lower, upper, p_values = np.where(contrasts.se > 0, contrasts.intervals(), np.nan)
    tests = [NO_TEST if np.isnan(p) else ("design t", p) for p in p_values]
    return np.clip([contrasts.coef, lower, upper], -1, 1), tests


@documented(COLUMNS)
def rate_table(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    per: float = 1,
    **options: Unpack[RateOptions],
) -> pd.DataFrame:
    """Tabulate crude incidence rates, and their ratios to the reference group's.

    Intervals are exact, from the Poisson distribution for a rate and the binomial for a ratio,
    and p is twice the smaller tail of that binomial. With weights or clusters they are all
    design-based, on the log scale.

    Parameters
    ----------
    per : float, default=1
        The person-time to which rates refer, such as 1000.

    Returns
    -------
    DataFrame
        By group: ``n``, ``cases``, ``person_time``, ``reference``, the ``rate`` with its 95%
        interval ``lower`` to ``upper``, and the ``rate_ratio`` with ``rate_ratio_lower``,
        ``rate_ratio_upper`` and ``p``. ``attrs`` has ``n``, ``cases``, ``rows_left_out``,
        ``cases_left_out``, ``per``, ``time`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [5, 5, 2, 3], "ill": [0, 1, 1, 1], "arm": list("aabb")})
    >>> epi.rate_table(data, "years", "ill", "arm", per=100)[["person_time", "rate", "rate_ratio"]]
         person_time  rate  rate_ratio
    arm
    a           10.0  10.0         1.0
    b            5.0  40.0         4.0
    """
    if isinstance(per, bool) or not (isinstance(per, Real) and 0 < per < np.inf):
        raise InputError(
            f"per must be a positive amount of person-time, such as 1000, not {per!r}."
        )
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*tabulate_rates(cohort, per))


def tabulate_rates(cohort: Cohort, per: float = 1) -> Noted[pd.DataFrame]:
    cohort = cohort.complete(cohort.groups.get("by", ()))
    followed = cohort.outcome.require(TimeToEvent, "A table of rates")
    groups, people, exposure = cohort.grouping("by"), cohort.weights.people, followed.person_time
    n, cases, person_time = (groups.counts(people * x) for x in (1, followed.y, exposure))
    if not person_time.all():
        raise InputError(
            f"{followed.time_name!r} is zero throughout "
            f"{listing(np.array(groups.levels)[person_time == 0].tolist())}, so there is no rate. "
            "Pool or drop those rows."
        )
    notes = cohort_notes(cohort)
    if not cohort.sampling.is_complex:
        figures = _exact_rates(cases, person_time)
    else:
        rates = Estimand.ratios(cohort.sampling, groups.codes, len(n), followed.y, exposure)
        df = cohort.sampling.domain_sizes(groups.codes, len(n))[1]
        figures = _design_rates(rates.estimates, df)
        if np.isnan(figures[1]).any():
            notes.add("A group without cases, or within one cluster, has no design-based interval.")
    figures[:3] *= per
    figures[3:, 0] = 1 if cases[0] else np.nan, np.nan, np.nan, np.nan
    columns = {
        "person_time": person_time,
        "reference": np.arange(len(n)) == 0,
        **dict(zip(_FIGURES, figures, strict=True)),
    }
    return by_group(cohort, columns, notes, per=float(per), time=followed.time_name)


def _exact_rates(cases: Floats, person_time: Floats) -> Floats:
    """Given their sum, a group's cases and the reference's are binomial."""
    limits = np.where(cases > 0, gammaincinv(cases, 0.025), 0), gammaincinv(cases + 1, 0.975)
    rates, base = np.array([cases, *limits]) / person_time, cases[0]
    lower = np.where(cases > 0, betaincinv(cases, base + 1, 0.025), 0)
    upper = betaincinv(cases + 1, base, 0.975) if base else np.ones(len(cases))
    expected = person_time / (person_time + person_time[0])
    as_many = np.where(cases > 0, betainc(cases, base + 1, expected), 1)
    as_few = betainc(base, cases + 1, 1 - expected) if base else 1
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = np.array([cases / base, lower / (1 - lower), upper / (1 - upper)])
    p = np.minimum(2 * np.minimum(as_many, as_few), 1)
    return np.vstack([rates, odds * person_time[0] / person_time, p])


def _design_rates(rates: Estimates, df_by_group: Floats) -> Floats:
    logs = logarithms(rates)
    limits = np.exp(wald_interval(logs.coef, logs.se, df_by_group)[:2])
    ratios = rates.coef / (rates.coef[0] or np.nan)
    return np.vstack([rates.coef, limits, ratios, against_first(logs, as_ratios=True)[2:]])


def by_group(
    cohort: Cohort, columns: dict[str, Any], notes: Notes, **attrs: Any
) -> Noted[pd.DataFrame]:
    groups, people = cohort.grouping("by"), cohort.weights.people
    n, cases = (groups.counts(x).round().astype(int) for x in (people, people * cohort.outcome.y))
    index = pd.Index(groups.levels, name=groups.name)
    table = pd.DataFrame({"n": n, "cases": cases, **columns}, index)
    table.attrs = {**asdict(cohort.counts), **attrs, "notes": list(notes)}
    return table, notes
