"""The options of the validation functions, which refit an estimator on parts of a cohort."""

from typing import Annotated, TypedDict

from skrisk._options import Option
from skrisk._typing import Seed, VectorLike

#: The arguments that come before the options.
VALIDATED = """
    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Anything that the estimator takes.
    y : array-like of shape (n_rows,)
        A binary outcome, or :func:`~skrisk.follow_up`.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to 1, True or "yes".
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
