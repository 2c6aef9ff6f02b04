"""Tables of odds ratios and of hazard ratios."""

from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from skrisk._cohort import Columns
from skrisk._inference import require_time_transform
from skrisk._options import COLUMNS, HazardRatioOptions, OddsRatioOptions, documented
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.layout import round_units
from skrisk.epi._regression.ratio_table import ratio_table
from skrisk.exceptions import InputError


@documented()
def odds_ratio_table(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    features: Columns,
    **options: Unpack[OddsRatioOptions],
) -> pd.DataFrame:
    """Tabulate crude and mutually adjusted odds ratios, with 95% intervals.

    Both come from logistic models of the same rows. By default gaps are imputed and numbers that
    bend are adjusted for as curves; ``missing="drop", splines=None`` gives R's plain ``glm``.

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of them
        Several frames are imputations of one table, such as those of ``impute``.
    outcome : str or int
        A column with two values. Rows without it are left out.
    features : list of str or int

    Returns
    -------
    DataFrame
        Indexed by term, or with ``by`` by subgroup and term: ``n``, ``cases``, ``reference``,
        ``per``; the adjusted ``odds_ratio``, ``se`` (of its logarithm), ``lower``, ``upper``,
        ``p``, ``variable_p`` (for the whole variable), ``firth`` and ``fmi`` (the fraction of
        missing information); the same eight with the prefix ``crude_``; ``sparse`` (under five
        cases or controls in the level or its reference); and for numbers ``bend_p`` and
        ``bends``. ``attrs`` has ``n``, ``cases``, ``rows_left_out``, ``cases_left_out``,
        ``n_imputations``, each term's ``variables`` and ``levels``, the knots of the ``curves``
        (with ``by``, by subgroup),
        and ``notes``, which say what was done and explain every gap.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> smoker = ["no"] * 40 + ["yes"] * 20
    >>> data = pd.DataFrame({"smoker": smoker, "ill": [0] * 30 + [1, 1, 0] * 10})
    >>> epi.odds_ratio_table(data, "ill", ["smoker"])[["n", "cases", "odds_ratio"]].round(2)
                  n  cases  odds_ratio
    term
    smoker[no]   40      7        1.00
    smoker[yes]  20     13        8.76
    """
    return _table(data, outcome=outcome, features=features, **options)


@documented(COLUMNS)
def hazard_ratio_table(
    data: TableLike | Sequence[TableLike],
    time: ColumnKey,
    outcome: ColumnKey,
    features: Columns,
    *,
    time_transform: str = "km",
    **options: Unpack[HazardRatioOptions],
) -> pd.DataFrame:
    """Tabulate crude and mutually adjusted hazard ratios, and test proportional hazards.

    Both come from Cox models of the same rows; ``missing="drop", splines=None`` gives R's plain
    ``coxph``. Proportionality in the adjusted model is tested by Grambsch and Therneau's (1994)
    score test in its exact form, as by R's ``cox.zph``.

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of them
        Several frames are imputations of one table, such as those of ``impute``.
    outcome : str or int
        How follow-up ended. Any value but ``event`` and ``censored`` is a competing cause, and
        the hazard ratios are then cause-specific.
    features : list of str or int
    time_transform : {"km", "rank", "identity", "log"}, default="km"
        The scale of time along which the test looks for a drift in the hazard ratio.

    Returns
    -------
    DataFrame
        As ``odds_ratio_table``, with ``hazard_ratio``, ``person_time``, and the proportionality
        tests ``ph_p`` and ``variable_ph_p``. ``attrs`` also has ``loglik`` and
        ``proportional_hazards``, the global test's ``method``, ``chisq``, ``df`` and ``p``; with
        ``by``, each by subgroup.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": range(1, 9), "died": 1, "dose": [3, 2, 3, 1, 2, 0, 1, 0]})
    >>> table = epi.hazard_ratio_table(data, "years", "died", ["dose"])
    >>> bool(table.loc["dose", "hazard_ratio"] > 1)
    True
    """
    require_time_transform(time_transform)
    if time is None:
        raise InputError("time must name a column. Without follow-up, use odds_ratio_table.")
    return _table(data, time_transform, time=time, outcome=outcome, features=features, **options)


def _table(
    data: TableLike | Sequence[TableLike], time_transform: str = "km", **options: Any
) -> pd.DataFrame:
    analysis = Analysis.read(data, **options)
    cohort = analysis.completed.observed
    units = dict.fromkeys(analysis.terms, 1.0) if analysis.is_plain else round_units(cohort)
    return ratio_table(analysis, units | dict(cohort.per), time_transform)
