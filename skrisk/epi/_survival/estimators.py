"""Kaplan-Meier curves of survival, and Aalen-Johansen curves of risk under competing causes."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from skrisk._cohort import Cohort, Columns
from skrisk._options import COLUMNS, FollowUpOptions, documented
from skrisk._text import Noted, issued
from skrisk._typing import ColumnKey, Floats, TableLike
from skrisk.epi._survival.curves import Curves, Followed, Group
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class KaplanMeier(Curves):
    """Survival curves by group; without ``by`` there is one group, "all".

    Attributes
    ----------
    curves : DataFrame
        By group and time (``start``, then each time at which a row enters or leaves):
        ``at_risk`` just before it, ``events``, ``censored``, and from then on ``survival``, its
        ``se``, ``lower`` and ``upper``.
    groups : DataFrame
        By group: ``n``, ``events``, ``expected`` (were the hazards equal), and the ``median``
        time with its limits ``lower`` and ``upper``; NaN where a curve stays above one half.
    logrank : ChiSquare
        ``chisq``, ``df`` and ``p``; NaN with fewer than two groups at risk.
    time : str
        The name of the time column.
    start : float
        Where the curves begin.
    n, cases, rows_left_out, cases_left_out : int
    """

    _ESTIMATE = _EVENT_FREE = "survival"


@documented(COLUMNS)
def kaplan_meier(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    start: float | None = None,
    interval: str = "log-log",
    **options: Unpack[FollowUpOptions],
) -> KaplanMeier:
    """Estimate survival by Kaplan and Meier's (1958) product limit, and compare groups.

    Parameters
    ----------
    outcome : str or int
        Whether follow-up ended in the event. For competing causes, use ``cumulative_incidence``.
    start : float, optional
        Begin the curves here, among those without an event by then.
    interval : {"log-log", "log"}, default="log-log"
        The scale of the pointwise 95% intervals, from Greenwood's variance or the design's. R's
        default is "log".

    Returns
    -------
    KaplanMeier

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [1, 2, 2, 3], "died": [1, 1, 0, 1]})
    >>> epi.kaplan_meier(data, "years", "died").at(2)[["at_risk", "survival"]]
                at_risk  survival
    group time
    all   2.0         3       0.5
    """
    if interval not in ("log-log", "log"):
        raise InputError(f"interval must be 'log-log' or 'log', not {interval!r}.")
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*estimate_survival(cohort, start, interval))


def estimate_survival(
    cohort: Cohort, start: float | None = None, interval: str = "log-log"
) -> Noted[KaplanMeier]:
    followed = Followed(cohort, start)
    if followed.outcome.has_competing:
        raise InputError(
            f"The outcome {followed.outcome.name!r} has {len(followed.outcome.causes) + 1} "
            "values, so some rows end in a competing cause, and Kaplan-Meier would overstate the "
            "risk. Use cumulative_incidence. For survival free of every cause, make them one event."
        )
    curves = [_survival(member, interval) for member in followed.members]
    medians = {
        name: [
            _median(x.life.times, curve[source])
            for x, curve in zip(followed.members, curves, strict=True)
        ]
        for name, source in {"median": "survival", "lower": "lower", "upper": "upper"}.items()
    }
    return KaplanMeier(**followed.fields(curves, **medians)), followed.notes


def _survival(group: Group, interval: str) -> dict[str, Any]:
    life, counts = group.life, group.counts()
    del counts["competing"]
    variance = life.jackknife(group.sampling) if group.sampling.is_complex else life.greenwood()
    se, lower, upper = group.limits(life.survival, variance, interval)
    return counts | {"survival": life.survival, "se": se, "lower": lower, "upper": upper}


def _median(times: Floats, curve: Floats) -> float:
    """Where a curve first reaches one half; the middle of a stretch at exactly one half."""
    reached, passed = times[curve <= 0.5 + 1e-9], times[curve < 0.5 - 1e-9]
    if not len(reached):
        return np.nan
    return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


@dataclass(frozen=True, eq=False)
class CumulativeIncidence(Curves):
    """Curves of risk by group; without ``by`` there is one group, "all".

    Attributes
    ----------
    curves : DataFrame
        By group and time (``start``, then each time at which a row enters or leaves):
        ``at_risk`` just before it, ``events``, ``competing`` events, ``censored``, and from then
        on the ``incidence``, its ``se``, ``lower`` and ``upper``, and ``event_free``, the chance
        of no event of any cause.
    groups : DataFrame
        By group: ``n``, ``events``, ``expected`` (were the hazards equal) and ``competing``.
    logrank : ChiSquare
        The test that the event's own hazard is the same in all groups. It is not Gray's test:
        the curves can differ through a competing cause alone.
    time : str
        The name of the time column.
    start : float
        Where the curves begin.
    n, cases, rows_left_out, cases_left_out : int
    """

    _ESTIMATE, _EVENT_FREE = "incidence", "event_free"


@documented(COLUMNS)
def cumulative_incidence(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    start: float | None = None,
    **options: Unpack[FollowUpOptions],
) -> CumulativeIncidence:
    """Estimate the risk of the event by Aalen and Johansen's (1978) method.

    Standard errors are the infinitesimal jackknife's, as in R's ``survfit``, and the pointwise 95%
    intervals are made on the complementary log-log scale. Without a competing cause, the risk is
    one minus Kaplan-Meier's survival.

    Parameters
    ----------
    start : float, optional
        Begin the curves here, among those without an event by then.

    Returns
    -------
    CumulativeIncidence

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [1, 2, 3, 4], "status": [2, 1, 0, 1]})
    >>> epi.cumulative_incidence(data, "years", "status").at(3)[["at_risk", "incidence"]]
                at_risk  incidence
    group time
    all   3.0         2       0.25
    """
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*estimate_incidence(cohort, start))


def estimate_incidence(cohort: Cohort, start: float | None = None) -> Noted[CumulativeIncidence]:
    followed = Followed(cohort, start)
    curves = [_incidence(member) for member in followed.members]
    competing = [curve["competing"].sum() for curve in curves]
    return CumulativeIncidence(**followed.fields(curves, competing=competing)), followed.notes


def _incidence(group: Group) -> dict[str, Any]:
    life = group.life
    se, lower, upper = group.limits(1 - life.incidence, life.jackknife(group.sampling), "log-log")
    estimates = {"incidence": life.incidence, "se": se, "lower": 1 - upper, "upper": 1 - lower}
    return group.counts() | estimates | {"event_free": life.survival}
