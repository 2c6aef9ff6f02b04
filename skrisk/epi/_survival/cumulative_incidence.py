"""The risk of one cause over time, where others compete with it."""

from dataclasses import dataclass
from typing import Any, Unpack

from skrisk._cohort import Cohort, Columns
from skrisk._options import COLUMNS, FollowUpOptions, documented
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._survival.curves import Curves, Followed, Group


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
    followed = Followed(cohort, start)
    curves = [_curve(member) for member in followed.members]
    competing = [curve["competing"].sum() for curve in curves]
    return CumulativeIncidence(**followed.fields(curves, competing=competing))


def _curve(group: Group) -> dict[str, Any]:
    life = group.life
    se, lower, upper = group.limits(1 - life.incidence, life.jackknife(group.sampling), "log-log")
    estimates = {"incidence": life.incidence, "se": se, "lower": 1 - upper, "upper": 1 - lower}
    return group.counts() | estimates | {"event_free": life.survival}
