"""Tables of odds ratios and of hazard ratios."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from skrisk._cohort import Columns
from skrisk._data import MissingCodes, References
from skrisk._inference import require_time_transform
from skrisk._terms import Splines
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.layout import round_units
from skrisk.epi._regression.ratio_table import ratio_table
from skrisk.exceptions import InputError


def odds_ratio_table(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    features: Columns,
    *,
    event: object = None,
    per: References | Literal[1] | None = None,
    by: Columns | None = None,
    matched: ColumnKey | None = None,
    weights: ColumnKey | None = None,
    counts: ColumnKey | None = None,
    cluster: ColumnKey | None = None,
    survey_strata: ColumnKey | None = None,
    missing: str = "impute",
    missing_codes: MissingCodes | None = None,
    splines: Splines = "auto",
    firth: bool | Literal["auto"] = "auto",
    categorical_features: Columns | None = None,
    reference: References | None = None,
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
    event : label, optional
        The outcome's value for a case. It defaults to 1, True or "yes".
    per : dict or 1, optional
        The unit of numeric features, such as ``{"age": 10}``, or 1 for all. The default is 1, or
        a round unit near the standard deviation if that is above 32 or below 0.16. R's plain
        model, ``missing="drop", splines=None``, keeps R's unit of 1.
    by : str, int or list, optional
        Fit separately within each level of this column, or each combination of these. Each is a
        domain of the whole design.
    matched : str or int, optional
        The column of matched sets, for conditional logistic regression.
    weights : str or int, optional
        The column of sampling weights.
    counts : str or int, optional
        The column that says how many people each row stands for.
    cluster : str or int, optional
        The column of sampling units, or of the people whom several rows describe.
    survey_strata : str or int, optional
        The column of strata within which the units were sampled.
    missing : {"impute", "drop"}, default="impute"
        Impute the features several times and pool by Rubin's rules, or use the complete rows.
    missing_codes : dict, optional
        By column, the values that mean "missing", such as ``{"age": [999]}``.
    splines : "auto", None, list or dict, default="auto"
        The numbers that are curves: those that bend, none, or those named. A dict gives each
        its number of knots, or the knots.
    firth : "auto" or bool, default="auto"
        Whether to use Firth's penalised likelihood. "auto" does so under separation, and in a
        model of five or more coefficients with fewer than four cases for each, unless R's plain
        model is asked for.
    categorical_features : list of str or int, optional
        Numeric columns to treat as factors.
    reference : dict, optional
        The reference level of factors, by column.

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
    return _table(**locals())


def hazard_ratio_table(
    data: TableLike | Sequence[TableLike],
    time: ColumnKey,
    outcome: ColumnKey,
    features: Columns,
    *,
    event: object = None,
    censored: object = None,
    entry: ColumnKey | None = None,
    strata: Columns | None = None,
    ties: str = "efron",
    time_transform: str = "km",
    per: References | Literal[1] | None = None,
    by: Columns | None = None,
    weights: ColumnKey | None = None,
    counts: ColumnKey | None = None,
    cluster: ColumnKey | None = None,
    survey_strata: ColumnKey | None = None,
    missing: str = "impute",
    missing_codes: MissingCodes | None = None,
    splines: Splines = "auto",
    firth: bool | Literal["auto"] = "auto",
    categorical_features: Columns | None = None,
    reference: References | None = None,
) -> pd.DataFrame:
    """Tabulate crude and mutually adjusted hazard ratios, and test proportional hazards.

    Both come from Cox models of the same rows; ``missing="drop", splines=None`` gives R's plain
    ``coxph``. Proportionality in the adjusted model is tested by Grambsch and Therneau's (1994)
    score test in its exact form, as by R's ``cox.zph``.

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of them
        Several frames are imputations of one table, such as those of ``impute``.
    time : str or int
        The time to the event or to censoring; zero or more. Durations are read as days.
    outcome : str or int
        How follow-up ended. Any value but ``event`` and ``censored`` is a competing cause, and
        the hazard ratios are then cause-specific.
    features : list of str or int
    event : label, optional
        The outcome's value for an event. It defaults to 1, True or "yes".
    censored : label, optional
        The outcome's value for censoring. It defaults to 0, False or "no".
    entry : str or int, optional
        The time from which a row is at risk. With ``cluster``, a person can have several rows.
    strata : str, int or list, optional
        Columns whose levels each have their own baseline hazard.
    ties : {"efron", "breslow"}, default="efron"
    time_transform : {"km", "rank", "identity", "log"}, default="km"
        The scale of time along which the test looks for a drift in the hazard ratio.
    per, by, weights, counts, cluster, survey_strata : optional
        As in ``odds_ratio_table``.
    missing, missing_codes, splines, firth, categorical_features, reference : optional
        As in ``odds_ratio_table``.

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
    return _table(**locals())


def _table(time_transform: str = "km", **options: Any) -> pd.DataFrame:
    analysis = Analysis.read(**options)
    cohort = analysis.completed.observed
    units = dict.fromkeys(analysis.terms, 1.0) if analysis.is_plain else round_units(cohort)
    return ratio_table(analysis, units | dict(cohort.per), time_transform)
