"""The risk of one cause over time, where others compete with it."""

from dataclasses import dataclass
from typing import Any

from skrisk._cohort import Cohort, Columns
from skrisk._data import MissingCodes, References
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


def cumulative_incidence(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    event: object = None,
    censored: object = None,
    entry: ColumnKey | None = None,
    start: float | None = None,
    weights: ColumnKey | None = None,
    counts: ColumnKey | None = None,
    cluster: ColumnKey | None = None,
    survey_strata: ColumnKey | None = None,
    missing_codes: MissingCodes | None = None,
    categorical_features: Columns | None = None,
    reference: References | None = None,
) -> CumulativeIncidence:
    """Estimate the risk of the event by Aalen and Johansen's (1978) method.

    Standard errors are the infinitesimal jackknife's, as in R's ``survfit``, and the pointwise 95%
    intervals are made on the complementary log-log scale. Without a competing cause, the risk is
    one minus Kaplan-Meier's survival.

    Parameters
    ----------
    data : pandas or polars frame
    time : str or int
        The time to the event or to censoring; zero or more.
    outcome : str or int
        How follow-up ended. Any value but ``event`` and ``censored`` is a competing cause.
    by : str, int or list, optional
        One curve per level of this column, or per combination of these.
    event : label, optional
        The outcome's value for an event. It defaults to 1, True or "yes".
    censored : label, optional
        The outcome's value for censoring. It defaults to 0, False or "no".
    entry : str or int, optional
        The time at which each row comes under observation, on the scale of ``time``.
    start : float, optional
        Begin the curves here, among those without an event by then.
    weights, counts : str or int, optional
        A column of sampling weights, or one of how many people each row stands for.
    cluster, survey_strata : str or int, optional
        The columns of the sampling design. With these or ``weights``, variances are design-based.
    missing_codes : dict, optional
        By column, the values that mean missing, such as ``{"age": [999]}``.
    categorical_features : list of str or int, optional
        Numeric columns to treat as factors.
    reference : dict, optional
        The level to list first, by column.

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
    cohort = Cohort.from_roles(
        data,
        outcome=outcome,
        event=event,
        censored=censored,
        time=time,
        entry=entry,
        groups={"by": by},
        weights=weights,
        counts=counts,
        cluster=cluster,
        survey_strata=survey_strata,
        missing_codes=missing_codes,
        categorical_features=categorical_features,
        reference=reference,
    )
    followed = Followed(cohort, start)
    curves = [_curve(member) for member in followed.members]
    competing = [curve["competing"].sum() for curve in curves]
    return CumulativeIncidence(**followed.fields(curves, competing=competing))


def _curve(group: Group) -> dict[str, Any]:
    life = group.life
    se, lower, upper = group.limits(1 - life.incidence, life.jackknife(group.survey), "log-log")
    estimates = {"incidence": life.incidence, "se": se, "lower": 1 - upper, "upper": 1 - lower}
    return group.counts() | estimates | {"event_free": life.survival}
