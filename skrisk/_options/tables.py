"""The options of the tables and studies, which name columns of one frame."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict

from skrisk._cohort import Columns
from skrisk._data import MissingCodes, References
from skrisk._options.documented import Option
from skrisk._terms import Interactions, Splines
from skrisk._typing import ColumnKey

#: The arguments that come before the options.
COLUMNS = """
    Parameters
    ----------
    data : pandas or polars frame
    time : str or int
        The time to the event or to censoring; zero or more. Durations are read as days.
    outcome : str or int
        How follow-up ended. Any value but ``event`` and ``censored`` is a competing cause.
    by : str, int or list, optional
        The column, or columns, whose levels are the groups.
    """


class SamplingOptions(TypedDict, total=False):
    weights: Annotated[
        ColumnKey | None,
        Option("str or int", "The column of sampling weights. Variances are then design-based."),
    ]
    counts: Annotated[
        ColumnKey | None,
        Option("str or int", "The column of frequency weights: how many people a row stands for."),
    ]
    cluster: Annotated[
        ColumnKey | None,
        Option(
            "str or int",
            "The column of sampling units, or of the people whom several rows describe. Standard "
            "errors are then cluster-robust.",
        ),
    ]
    survey_strata: Annotated[
        ColumnKey | None,
        Option("str or int", "The column of strata within which the units were sampled."),
    ]


class ReadingOptions(TypedDict, total=False):
    missing_codes: Annotated[
        MissingCodes | None,
        Option(
            "dict",
            'By column, the values that mean "missing", such as ``{"age": [999]}``. An empty list '
            "says that none does.",
        ),
    ]
    blanks: Annotated[
        Mapping[Any, str] | None,
        Option(
            "dict",
            'For each column that is blank wherever another has some levels, "not applicable" (a '
            'skip pattern, whose blanks get one fixed value) or "unmeasured" (they are imputed).',
        ),
    ]
    detection_limits: Annotated[
        Columns | None,
        Option(
            "list of str or int",
            'Columns in which "<3.66" counts as half that limit, and ">1210" as that limit.',
        ),
    ]
    categorical_features: Annotated[
        Columns | None, Option("list of str or int", "Numeric columns to treat as factors.")
    ]
    reference: Annotated[
        References | None,
        Option("dict", "By column, a factor's reference level, which is listed first."),
    ]


class TableOptions(SamplingOptions, ReadingOptions, total=False):
    """What every table takes. ``Cohort.from_roles`` reads these, and the next two groups."""


class OutcomeOptions(TableOptions, total=False):
    event: Annotated[
        object, Option("label", 'The outcome\'s value for a case. It defaults to 1, True or "yes".')
    ]


class FollowUpOptions(OutcomeOptions, total=False):
    censored: Annotated[
        object,
        Option("label", 'The outcome\'s value for censoring. It defaults to 0, False or "no".'),
    ]
    entry: Annotated[
        ColumnKey | None,
        Option(
            "str or int",
            "The time from which a row is at risk (left truncation), on the scale of ``time``. "
            "With ``cluster``, a person can have several rows.",
        ),
    ]


class MissingOptions(OutcomeOptions, total=False):
    missing: Annotated[
        str,
        Option(
            '{"impute", "drop"}',
            "Use multiple imputation and pool by Rubin's rules, or do a complete-case analysis.",
            "impute",
        ),
    ]


class VarianceOptions(TypedDict, total=False):
    variance: Annotated[
        str,
        Option(
            '{"auto", "corrected", "plain"}',
            'The kind of robust standard errors, where there are any. "corrected" allows for the '
            'leverage of each cluster or row (Mancl and DeRouen; HC3), and "plain" is R\'s '
            '``vcovCL`` and ``svyglm``. "auto" is plain with ``survey_strata`` or with weights '
            "alone, and otherwise corrected.",
            "auto",
        ),
    ]


class _Measure(TypedDict, total=False):
    measure: Annotated[
        str | None,
        Option(
            '{"odds_ratio", "risk_ratio", "hazard_ratio", "rate_ratio", "mean_difference"}',
            "What is estimated. The default is the hazard ratio with ``time``, the rate ratio with "
            '``person_time``, and otherwise the odds ratio. "mean_difference" declares a '
            "continuous outcome.",
        ),
    ]


class MeasureOptions(_Measure, total=False):
    person_time: Annotated[
        ColumnKey | None,
        Option("str or int", "How long each row was observed, for an outcome that is a count."),
    ]


class StratifiedOptions(MissingOptions, VarianceOptions, total=False):
    pass


class RegressionOptions(StratifiedOptions, total=False):
    """What every table of adjusted estimates takes."""

    by: Annotated[
        Columns | None,
        Option(
            "str, int or list",
            "Fit separately within each level of this column, or each combination of these. Each "
            "is a domain of the whole design.",
        ),
    ]
    splines: Annotated[
        Splines,
        Option(
            '"auto", None, list or dict',
            "The continuous variables to fit as restricted cubic splines: none, or those named. A "
            'dict gives each its number of knots, or the knots. "auto" takes all the confounders '
            "of one exposure if the cases allow, and otherwise those that need it.",
            "auto",
        ),
    ]
    firth: Annotated[
        bool | Literal["auto"],
        Option(
            '"auto" or bool',
            'Whether to use Firth\'s penalised likelihood. "auto" does so under separation, and in '
            "a model of five or more coefficients with fewer than four cases for each, unless R's "
            "plain model is asked for.",
            "auto",
        ),
    ]


class MatchedOptions(TypedDict, total=False):
    matched: Annotated[
        ColumnKey | None,
        Option("str or int", "The column of matched sets, for conditional logistic regression."),
    ]


class StrataOptions(FollowUpOptions, total=False):
    strata: Annotated[
        Columns | None,
        Option("str, int or list", "Columns whose levels each have their own baseline hazard."),
    ]


class ImputationOptions(StrataOptions, MatchedOptions, MeasureOptions, total=False):
    pass


class CoxOptions(StrataOptions, total=False):
    ties: Annotated[
        str, Option('{"efron", "breslow"}', "How tied event times are handled.", "efron")
    ]


class RatioOptions(RegressionOptions, total=False):
    """What the tables of crude and mutually adjusted estimates take."""

    per: Annotated[
        References | Literal[1] | None,
        Option(
            "dict or 1",
            'The unit of continuous variables, such as ``{"age": 10}``, or 1 for all. The default '
            "is 1, or a round unit near the standard deviation if that is above 32 or below 0.16. "
            "R's plain model, ``missing=\"drop\", splines=None``, keeps R's unit of 1.",
        ),
    ]
    interactions: Annotated[
        Interactions,
        Option(
            'list of pairs of features, or "all"',
            "Products to add to the adjusted model, each with rows of its own. A continuous "
            "variable enters them as a line.",
        ),
    ]


class OddsRatioOptions(RatioOptions, MatchedOptions, total=False):
    pass


class HazardOptions(TypedDict, total=False):
    hazard: Annotated[
        str,
        Option(
            '{"cause_specific", "subdistribution"}',
            "Under competing causes, the hazard to model: that among those still free of every "
            "cause, or Fine and Gray's, which governs the cumulative incidence.",
            "cause_specific",
        ),
    ]


class BaselineOptions(TableOptions, VarianceOptions, total=False):
    pass


class ProportionOptions(OutcomeOptions, VarianceOptions, total=False):
    pass


class RateOptions(FollowUpOptions, VarianceOptions, total=False):
    pass


class HazardRatioOptions(RatioOptions, CoxOptions, HazardOptions, total=False):
    pass


class RiskOptions(RegressionOptions, MatchedOptions, CoxOptions, total=False):
    """What the analyses of an event take, with follow-up or without."""

    time: Annotated[
        ColumnKey | None,
        Option("str or int", "The time to the event or to censoring, for a Cox model."),
    ]


class ExposureOptions(RiskOptions, MeasureOptions, HazardOptions, total=False):
    """What the analyses of one exposure take, whatever their outcome."""


class ScanStudyOptions(
    StrataOptions, MatchedOptions, VarianceOptions, _Measure, HazardOptions, total=False
):
    by: Annotated[
        Columns | None,
        Option("str, int or list", "Scan separately within each level, or combination of levels."),
    ]
    splines: Annotated[
        Splines,
        Option(
            '"auto", None, list or dict',
            "The continuous variables in ``adjust`` to fit as restricted cubic splines, whose "
            "knots are placed once: all, none, or those named, as in the ratio tables.",
            "auto",
        ),
    ]
    per: Annotated[
        References | Literal[1] | None,
        Option(
            "dict or 1",
            "The unit of continuous exposures, as in the ratio tables. With ``splines=None`` it is "
            "1 by default.",
        ),
    ]


class ScanOptions(ScanStudyOptions, CoxOptions, total=False):
    firth: Annotated[
        bool | Literal["auto"],
        Option(
            '"auto" or bool',
            'Whether to use Firth\'s penalised likelihood. "auto" does so under separation.',
            "auto",
        ),
    ]
    missing: Annotated[
        str, Option('{"drop"}', "A scan is a complete-case analysis of each pair.", "drop")
    ]
