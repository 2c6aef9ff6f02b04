"""What the validation functions take: their shared options, and how those are read and checked."""

from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any, TypedDict

import numpy as np
from sklearn.model_selection import PredefinedSplit

from skrisk._checks import warn_of_codes
from skrisk._cohort import Cohort
from skrisk._options import Option
from skrisk._outcomes import TimeToEvent, with_person_time
from skrisk._pipelines import is_ours, own_params, parts, predicted_kind
from skrisk._sampling import Weights
from skrisk._typing import Floats, Seed, TableLike, VectorLike
from skrisk.exceptions import InputError

_MAX_PEOPLE = 20_000_000
_MAX_CELLS = 500_000_000
#: The arguments that come before the options.
VALIDATED = """
    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Anything that the estimator takes.
    y : array-like of shape (n_rows,)
        A binary outcome, :func:`~skrisk.follow_up`, or the numbers that a regressor predicts.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to 1, True or "yes".
    censoring : {"conditional", "marginal"}, default="conditional"
        At a horizon, whether the weights come from a Cox model of censoring on the normal scores
        of the predictions, which compared models share, or from its Kaplan-Meier curve.
    """


class DesignOptions(TypedDict, total=False):
    """How the rows were sampled."""

    sample_weight: Annotated[
        VectorLike | None,
        Option("array-like of shape (n_rows,)", "Used in every fit and every figure."),
    ]
    weight_kind: Annotated[
        str | None,
        Option(
            '{"sampling", "counts"}',
            "Whether those are sampling weights or frequency weights; by default, what a skrisk "
            "model that is refitted was told.",
        ),
    ]
    person_time: Annotated[
        VectorLike | None,
        Option("array-like of shape (n_rows,)", "How long each row of a count was observed."),
    ]
    groups: Annotated[
        VectorLike | None,
        Option(
            "array-like of shape (n_rows,)",
            "The cluster of each row. Resamples keep clusters whole, and confidence intervals and "
            "tests allow for them.",
        ),
    ]
    survey_strata: Annotated[
        VectorLike | None,
        Option(
            "array-like of shape (n_rows,)",
            "The stratum within which each row's cluster was sampled. Resamples are drawn within "
            "strata.",
        ),
    ]


class LoopOptions(TypedDict, total=False):
    """How the resamples are run."""

    n_jobs: Annotated[
        int | None, Option("int", "Parallel jobs. The result does not depend on them.")
    ]
    random_state: Annotated[
        Seed,
        Option(
            "int or RandomState",
            "Seeds all that is drawn at random, and every part of an estimator that has no seed of "
            "its own.",
        ),
    ]
    verbose: Annotated[bool, Option("bool", "Show a progress bar.", False)]


class ResamplingOptions(DesignOptions, LoopOptions, total=False):
    """What every function that resamples takes."""


def read_cohort(
    X: TableLike,
    y: VectorLike,
    estimator: Any,
    options: DesignOptions,
    *,
    variance: str = "auto",
    fitted: Any = None,
    **outcome: Any,
) -> Cohort:
    """Weights, variance and missing-value codes are by default what ``estimator`` declares.

    The kind of outcome is the one that it predicts, or else the ``fitted`` model.
    """
    declared = (own_params(part).get("weight_kind") for part in parts(estimator))
    y = with_person_time(y, options["person_time"])
    cohort = Cohort.read(
        X,
        y,
        outcomes=predicted_kind(y, estimator if fitted is None else fitted),
        sample_weight=options["sample_weight"],
        weight_kind=options["weight_kind"] or next(filter(None, declared), None),
        cluster=options["groups"],
        cluster_name="groups",
        survey_strata=options["survey_strata"],
        **outcome,
    )
    told = (own_params(part).get("variance", "auto") for part in parts(estimator) if is_ours(part))
    sampling = cohort.sampling.with_variance(next((x for x in told if x != "auto"), "auto"))
    sampling = sampling.with_variance(variance)
    if cohort.outcome.measure.needs_sandwich:
        sampling = sampling.with_sandwich()
    cohort = replace(cohort, sampling=sampling)
    return cohort if estimator is None else _with_codes(cohort, estimator)


def by_participant(cohort: Cohort) -> Cohort:
    """Resampling needs a row for each participant, in place of frequency weights."""
    people = cohort.weights.people
    if (people == 1).all():
        return cohort
    if people.sum() > min(_MAX_PEOPLE, _MAX_CELLS / cohort.table.n_columns):
        raise InputError(
            f"sample_weight counts {people.sum():,.0f} people, and resampling needs a row for "
            f"each; the limits are {_MAX_PEOPLE:,} rows and {_MAX_CELLS:,} cells. If these are "
            "survey weights, pass weight_kind='sampling'."
        )
    rows = np.repeat(np.arange(cohort.n_rows), people.round().astype(int))
    cohort, weights = cohort.take(rows), Weights(np.ones(len(rows)), True)
    return replace(cohort, sampling=replace(cohort.sampling, weights=weights))


def _with_codes(cohort: Cohort, estimator: Any) -> Cohort:
    """Take the estimator's word on codes for missing values; refits do not look for any."""
    table, declared = cohort.table, (own_params(x).get("missing_codes") for x in parts(estimator))
    if codes := next(filter(None, declared), None):
        # A later step may name a column that an earlier one makes.
        own = {key: codes[key] for key in codes if not isinstance(key, str) or key in table.names}
        return replace(cohort, table=table.declaring(None, None, own))
    # Columns that are no variables are for the estimator to judge.
    with suppress(InputError):
        warn_of_codes(table)
    return cohort


def metric_options(
    cohort: Cohort, horizon: float | None, censoring: str | Floats = "conditional"
) -> dict[str, Any]:
    """The horizon and the cohort's weights and clusters, as the metrics take them."""
    weights, sampling = cohort.weights, cohort.sampling
    # The metrics refuse a stratum of which these rows show only one unit.
    if (strata := sampling.strata) is not None:
        strata = None if 1 in sampling.domain_sizes(strata, strata.max() + 1)[0] else strata
    return {
        "horizon": horizon,
        "censoring": censoring,
        "sample_weight": weights.values,
        "weight_kind": "counts" if weights.are_frequencies else "sampling",
        "cluster": sampling.clusters,
        "survey_strata": strata,
    }


def followed_to(cohort: Cohort, horizon: float | None) -> Cohort:
    """The cohort with its follow-up censored at ``horizon``, if there is one."""
    if (end := cohort.outcome.read_horizon(horizon)) is None:
        return cohort
    outcome = cohort.outcome.require(TimeToEvent, "horizon").until(end)
    cohort = replace(cohort, outcome=outcome)
    return cohort if outcome.entry is None else cohort.take(outcome.entry < end)


def require_each_class(cohort: Cohort, least: int, method: str) -> None:
    unit = "group" if cohort.sampling.is_clustered else "row"
    for name, rows in cohort.outcome.needed_rows().items():
        if (count := np.count_nonzero(np.bincount(cohort.sampling.units[rows]))) < least:
            raise InputError(
                f"{method} needs at least {least} {unit}s with {name} in y, but there are {count}. "
                "Use a larger cohort."
            )


def require_refittable(estimator: Any, argument: str = "estimator") -> None:
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("fit", "get_params")
    ):
        raise InputError(
            f"{argument} must be an instance of a scikit-learn estimator, such as Logistic(), "
            f"not {estimator!r:.60}."
        )
    for part in parts(estimator):
        cv = own_params(part).get("cv")
        if isinstance(cv, PredefinedSplit) or not (
            cv is None or isinstance(cv, Integral | str) or hasattr(cv, "split")
        ):
            raise InputError(
                f"The cv of {type(part).__name__} lists row positions, which mean other rows in "
                "each resample. Give it a number of folds or a splitter."
            )


def require_count(value: object, name: str, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_error_rate(alpha: object) -> None:
    if not (isinstance(alpha, float) and 0 < alpha < 0.5):
        raise InputError(f"alpha is an error rate between 0 and 0.5, such as 0.05, not {alpha!r}.")
