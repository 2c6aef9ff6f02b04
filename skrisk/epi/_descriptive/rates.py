"""Events over person-time, by group."""

from dataclasses import asdict
from numbers import Real
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv, gammaincinv

from skrisk._cohort import Cohort, Columns
from skrisk._inference import Estimates, wald_interval
from skrisk._options import COLUMNS, FollowUpOptions, documented
from skrisk._outcomes import TimeToEvent
from skrisk._text import listing
from skrisk._typing import ColumnKey, Floats, TableLike
from skrisk.epi._descriptive import totals as _totals
from skrisk.exceptions import InputError

_FIGURES = ("rate", "lower", "upper", "rate_ratio", "rate_ratio_lower", "rate_ratio_upper", "p")


@documented(COLUMNS)
def rate_table(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    per: float = 1,
    **options: Unpack[FollowUpOptions],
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
        limits ``lower`` and ``upper``, and the ``rate_ratio`` with ``rate_ratio_lower``,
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
    cohort = Cohort.from_roles(
        data, outcome=outcome, time=time, groups={"by": by}, **options
    ).complete()
    followed, groups, people = cohort.outcome, cohort.grouping("by"), cohort.weights.people
    assert isinstance(followed, TimeToEvent)
    exposure = followed.time - (0 if followed.entry is None else followed.entry)
    n, cases, person_time = (groups.counts(people * x) for x in (1, followed.y, exposure))
    if not person_time.all():
        raise InputError(
            f"{followed.time_name!r} is zero throughout "
            f"{listing(np.array(groups.levels)[person_time == 0].tolist())}, so there is no rate. "
            "Pool or drop those rows."
        )
    notes = cohort.counts.notes() + _totals.design_notes(cohort)
    if not cohort.sampling.is_complex:
        figures = _exact(cases, person_time)
    else:
        rates = _totals.group_ratios(cohort, groups.codes, len(n), followed.y, exposure)
        figures = _by_design(rates, cohort.sampling.domain_sizes(groups.codes, len(n))[1])
        if np.isnan(figures[1]).any():
            notes.append(
                "A group without cases, or within one cluster, has no design-based limits."
            )
    figures[:3] *= per
    figures[3:, 0] = 1 if cases[0] else np.nan, np.nan, np.nan, np.nan
    columns = {
        "n": n.round().astype(int),
        "cases": cases.round().astype(int),
        "person_time": person_time,
        "reference": np.arange(len(n)) == 0,
        **dict(zip(_FIGURES, figures, strict=True)),
    }
    table = pd.DataFrame(columns, pd.Index(groups.levels, name=groups.name))
    table.attrs = asdict(cohort.counts) | {
        "per": float(per),
        "time": followed.time_name,
        "notes": notes,
    }
    return table


def _exact(cases: Floats, person_time: Floats) -> Floats:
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


def _by_design(rates: Estimates, df_by_group: Floats) -> Floats:
    values = np.where(rates.coef > 0, rates.coef, np.nan)
    logs = Estimates(np.log(values), rates.covariance / np.outer(values, values), rates.df)
    limits = np.exp(wald_interval(logs.coef, logs.se, df_by_group)[:2])
    lower, upper, p = np.column_stack([np.full(3, np.nan), _totals.contrasts(logs).intervals()])
    return np.vstack([rates.coef, limits, rates.coef / values[0], np.exp([lower, upper]), p])
