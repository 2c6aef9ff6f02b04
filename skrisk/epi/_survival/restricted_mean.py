"""The restricted mean survival time: the area under a Kaplan-Meier curve, up to a horizon."""

from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns
from skrisk._inference.estimands import Estimand, against_first
from skrisk._options import COLUMNS, RateOptions, documented
from skrisk._outcomes import read_moment
from skrisk._terms import MOST_BANDS
from skrisk._text import Noted, issued
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._descriptive.crude import by_group
from skrisk.epi._survival.curves import Followed, refuse_competing
from skrisk.exceptions import InputError


@documented(COLUMNS)
def restricted_mean(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    horizon: float,
    **options: Unpack[RateOptions],
) -> pd.DataFrame:
    """Estimate each group's restricted mean survival time (RMST), and compare it with the first's.

    It is the mean time free of the event up to ``horizon``, and needs no proportional hazards.
    The groups are not adjusted for confounders, except through ``weights``.

    Parameters
    ----------
    outcome : str or int
        Whether follow-up ended in the event. Competing causes are refused.
    horizon : float
        The end of the period, within the follow-up of every group.

    Returns
    -------
    DataFrame
        By group: ``n``, ``cases``, ``reference``, the ``mean`` with its ``se`` and 95% confidence
        interval from ``lower`` to ``upper``, the ``difference`` with ``difference_se``,
        ``difference_lower`` and ``difference_upper``, and ``p``. ``attrs`` has ``n``, ``cases``,
        ``rows_left_out``, ``cases_left_out``, ``horizon``, ``time`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [1, 5, 2, 5], "died": [1, 0, 1, 0], "arm": list("aabb")})
    >>> epi.restricted_mean(data, "years", "died", "arm", horizon=4)[["mean", "difference"]]
         mean  difference
    arm
    a     2.5         0.0
    b     3.0         0.5
    """
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*estimate_restricted_mean(cohort, horizon))


def estimate_restricted_mean(cohort: Cohort, horizon: float) -> Noted[pd.DataFrame]:
    followed = Followed(cohort, None)
    cohort, outcome, groups = followed.cohort, followed.outcome, followed.groups
    refuse_competing(outcome)
    horizon = outcome.read_horizon(read_moment(horizon, "horizon"))
    if len(groups.levels) > MOST_BANDS:
        raise InputError(f"by makes {len(groups.levels):,} groups; the limit is {MOST_BANDS}.")
    members = groups.codes[:, None] == np.arange(len(groups.levels))
    means, influence = np.zeros(len(groups.levels)), np.zeros(members.shape)
    for code, life in enumerate(x.life for x in followed.members):
        if life.times[-1] < horizon and life.survival[-1] > 0:
            raise InputError(
                f"horizon={horizon:g} is past the last follow-up in {outcome.time_name!r} where "
                f"{groups.name} is {groups.levels[code]!r}. Choose an earlier one."
            )
        widths = np.diff(np.minimum(life.times, horizon), append=horizon)
        means[code] = widths @ life.survival
        influence[members[:, code], code] = -life.influence(widths)
    found = Estimand(means, influence, cohort.sampling).corrected(1.0 * members).estimates
    lower, upper = found.intervals()[:2].clip(0, horizon)
    names = "difference", "difference_se", "difference_lower", "difference_upper", "p"
    columns = {"reference": np.arange(len(means)) == 0, "mean": means, "se": found.se}
    columns |= {"lower": lower, "upper": upper}
    columns |= zip(names, against_first(found), strict=True)
    notes = followed.notes
    notes.add(f"Means are of the time free of the event, up to time {horizon:g}.")
    if outcome.entry is not None and outcome.entry.min() > 0:
        notes.add(f"They assume no event before the first entry, at {outcome.entry.min():g}.")
    return by_group(cohort, columns, notes, horizon=horizon, time=outcome.time_name)
