"""The options of the metrics and estimators, which take arrays beside the outcome ``y``."""

from typing import Annotated, TypedDict

from skrisk._options.documented import Option
from skrisk._typing import TableLike, VectorLike

#: The arguments of a metric that come before the options.
PREDICTIONS = """
    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcome.
    score : array-like of shape (n_rows,)
        Higher always means the event: an AUC below 0.5 is never flipped.
    risk : array-like of shape (n_rows,)
        The predicted probability of the event.
    """

#: What the unpenalised models tell of their fit.
ESTIMATES = """
    Attributes
    ----------
    term_names_ : ndarray of shape (n_terms,)
    feature_importances_ : ndarray of shape (n_features,)
        The standard deviation of each column's main effect on the linear predictor.
    covariance_ : ndarray
        In the order of ``summary``, and NaN for terms without an estimate. It is the robust
        (sandwich) estimate with sampling weights or clusters.
    firth_, separated_, converged_ : bool
        Whether the estimates are Firth's, maximum likelihood has none, and the search finished.
    separating_features_ : list of str
        The columns that predict some rows perfectly.
    aliased_terms_ : list of str
        Terms that are constant or determined by earlier ones.
    """

#: scikit-learn has an estimator declare its parameters itself, so only their texts are shared.
MODEL_PARAMETERS = """
    Parameters
    ----------
    splines : list of columns, or dict, optional
        Continuous variables to fit as restricted cubic splines with four knots. A dict gives each
        column's number of knots, or the knots.
    interactions : list of pairs of columns, or "all", optional
    weight_kind : {"sampling", "counts"}, optional
        Whether ``sample_weight`` holds sampling weights or frequency weights. Undeclared weights
        are sampling weights, unless the rows are plainly a table of counts.
    variance : {"auto", "corrected", "plain"}, default="auto"
        The kind of robust standard errors, with sampling weights or clusters. "corrected" allows
        for each cluster's leverage, and "plain" is R's ``vcovCL`` and ``svyglm``. "auto" corrects
        for clusters that have no survey strata.
    class_weight : dict or "balanced", optional
        Sampling weights by class. Risks are then those of a cohort with that many more cases.
    ties : {"efron", "breslow"}, default="efron"
        How tied event times are handled. As in R, a row is one event whatever its weight.
    strata : str, int or list, optional
        Columns of ``X`` whose levels each get a baseline hazard, and no term.
    categorical_features : list of str or int, optional
        Numeric columns to treat as factors. Text, categorical and boolean columns always are.
    reference : dict, optional
        The reference level of factors, by column. The default is the first declared category,
        else the first in sorted order.
    """


class CaseOptions(TypedDict, total=False):
    """Who counts as a case."""

    event: Annotated[
        object,
        Option("label", 'The value of ``y`` that marks a case. It defaults to 1, True or "yes".'),
    ]
    horizon: Annotated[
        float | None,
        Option(
            "float",
            "With a ``follow_up`` as ``y``, the time by which a case has the event. Rows are "
            "weighted for censoring, and those with a competing event are controls.",
        ),
    ]
    censoring: Annotated[
        str | TableLike,
        Option(
            '{"conditional", "marginal"} or array-like',
            "At a horizon, whether the weights come from a Cox model of censoring on the normal "
            "scores of the predictions, or from its Kaplan-Meier curve. A table with a column of "
            "predictions for each model makes several calls share one Cox model.",
            "conditional",
        ),
    ]


class RowOptions(TypedDict, total=False):
    """How the rows were sampled."""

    sample_weight: Annotated[
        VectorLike | None, Option("array-like of shape (n_rows,)", "The weight of each row.")
    ]
    weight_kind: Annotated[
        str | None,
        Option(
            '{"sampling", "counts"}',
            "Whether the weights are sampling weights or frequency weights, as for the models.",
        ),
    ]
    cluster: Annotated[
        VectorLike | None,
        Option(
            "array-like of shape (n_rows,)",
            "The person, family or centre of each row, which the intervals then allow for.",
        ),
    ]
    survey_strata: Annotated[
        VectorLike | None,
        Option("array-like of shape (n_rows,)", "The stratum within which each row was sampled."),
    ]


class MetricOptions(CaseOptions, RowOptions, total=False):
    """What every metric with a confidence interval takes."""
