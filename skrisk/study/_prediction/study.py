"""The study of a prediction model: its options and its steps."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, Unpack

from skrisk._data.sklearn_private import HasMethods, Interval, StrOptions
from skrisk._options import documented
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi import BuiltCohort
from skrisk.study._base import ATTRIBUTES, COLUMNS, Study, ValidatedOptions
from skrisk.study._prediction.outline import outline
from skrisk.study._prediction.reading import read_sample
from skrisk.study._prediction.results import PredictionResults
from skrisk.study._prediction.steps import describe_samples, develop, validate_externally
from skrisk.study._report import Outline
from skrisk.study._steps import Step


@documented(ATTRIBUTES)
class PredictionStudy(Study):
    """Develop a risk model, or take a fixed one, validate it, and report as TRIPOD+AI asks.

    The model is fitted on all rows. The bootstrap gives its discrimination and how much a person's
    risk varies between samples. Cross-validation gives its calibration, net benefit and performance
    in subgroups, and compares it with gradient boosting and with a model of ten variables.

    Parameters
    ----------
    outcome : str or int
        A column with two values or, with ``time``, why follow-up ended.
    features : list of str or int, optional
        The predictors, all of which are kept. The default is what a fixed model reads, or else
        every other column that is neither mostly missing nor a near-duplicate.
    model : {"additive", "full", "selected"} or estimator, optional
        By default ``AdditiveLogistic`` or ``AdditiveCox``. "full" is the unpenalised regression on
        every predictor, and "selected" the adaptive lasso. An estimator is refitted; unless it is a
        pipeline, it gets imputed values and indicators of levels as it needs them. A loaded or
        published model, or a ``FrozenEstimator``, is fixed, and is only validated.
    subgroups : list of str or int, default=()
        The variables within whose levels, or tertiles, performance is reported too.
    splines : "auto", list, dict or None, default="auto"
        For "full" and "selected", the continuous variables that may be splines. Under "auto" the
        full model makes them all splines if that leaves ten cases for each coefficient.
    missing : {"impute", "drop"}, default="impute"
        Keep incomplete rows, or leave them out. The additive model estimates the effect of being
        missing; others follow a ``FrameImputer``, which never sees the outcome.
    variance : {"auto", "corrected", "plain"}, default="auto"
        With clusters or weights, the kind of robust standard errors of an unpenalised ``model_``.
    n_resamples : int, default=100
        The refits of the bootstrap.

    Attributes
    ----------
    model_ : Pipeline
        It takes raw rows. Its class 1 is the event, and with ``time`` it has ``predict_risk``.
        A pickled study keeps it, with any rows that an estimator such as nearest neighbours holds.
    validation_ : BootstrapValidation
        For a fixed model, its ``ExternalValidation`` in ``data``.
    held_out_, external_ : ExternalValidation
        The figures of the cross-validated risks, and of those in the ``external`` cohort.
    subgroups_ : DataFrame
        Those of ``held_out_``. The external cohort's are ``external_.subgroups``.
    comparison_ : ModelComparison
    ten_features_ : list of str
        Those that the lasso takes first, if there are more than ten.
    sample_size_ : SampleSize
        What an unpenalised model of the same candidates and performance would need.
    populations_ : DataFrame
        The two cohorts side by side.

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> study = PredictionStudy("death", ["age", "sex"], n_resamples=5, random_state=0)
    >>> print(study.fit(load_nhefs()).validation_.summary().loc["auc", "estimate"].round(1))
    0.8
    """

    _steps = (
        Step("description sample second", describe_samples),
        Step("internal", develop, runs_alone=True),
        Step("external", validate_externally),
    )
    _results = PredictionResults
    _holds_rows = ("comparison_",)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = Study._parameter_constraints | {
        "outcome": [str, Integral],
        "features": COLUMNS,
        "model": [StrOptions({"additive", "full", "selected"}), HasMethods(["fit"]), None],
        "subgroups": COLUMNS,
        "censoring": [StrOptions({"conditional", "marginal"})],
        "n_resamples": [Interval(Integral, 2, None, closed="left")],
    }

    model_: Any
    plan_: dict[str, Any]

    def __init__(
        self,
        outcome: ColumnKey,
        features: Iterable[ColumnKey] | None = None,
        *,
        model: Any = None,
        subgroups: Iterable[ColumnKey] = (),
        n_resamples: int = 100,
        **options: Unpack[ValidatedOptions],
    ) -> None:
        self.outcome = outcome
        self.features = features
        self.model = model
        self.subgroups = subgroups
        self.n_resamples = n_resamples
        self.__dict__.update(options)

    def fit(
        self, data: TableLike | BuiltCohort, external: TableLike | BuiltCohort | None = None
    ) -> Self:
        """Run the study.

        Parameters
        ----------
        data : pandas or polars frame, or the result of ``epi.build_cohort``
            A row per participant, with the outcome among its columns. It is not changed.
        external : the same, optional
            Another cohort in which to validate the model, with the outcome and the predictors
            named and coded alike. Weights, clusters and subgroups apply if it has their columns.

        Returns
        -------
        self
        """
        self._run(data, external=external)
        if external is not None:
            self.plan_["external"] = "external.csv"
        return self

    def _read(self, data: TableLike, options: Mapping[str, Any]) -> dict[str, Any]:
        sample = read_sample(data, options)
        return {"sample": sample, "roles": sample.people.roles}

    def _outline_for(self, results: PredictionResults) -> Outline:
        return outline(is_fixed=results.kind == "fixed")
