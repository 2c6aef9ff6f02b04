"""Kaplan-Meier curves, medians, numbers at risk and the log-rank test."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from skrisk._cohort import Cohort, Columns
from skrisk._options import COLUMNS, FollowUpOptions, documented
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
    followed = Followed(cohort, start)
    if followed.outcome.has_competing:
        raise InputError(
            f"The outcome {followed.outcome.name!r} has {len(followed.outcome.causes) + 1} "
            "values, so some rows end in a competing cause, and Kaplan-Meier would overstate the "
            "risk. Use cumulative_incidence. For survival free of every cause, make them one event."
        )
    curves = [_curve(member, interval) for member in followed.members]
    medians = {
        name: [
            _median(x.life.times, curve[source])
            for x, curve in zip(followed.members, curves, strict=True)
        ]
        for name, source in {"median": "survival", "lower": "lower", "upper": "upper"}.items()
    }
    return KaplanMeier(**followed.fields(curves, **medians))


def _curve(group: Group, interval: str) -> dict[str, Any]:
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
