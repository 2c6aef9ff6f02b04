"""The study: its options, its results and its report."""

from collections.abc import Iterable, Mapping
from html import escape
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from skrisk._data import MissingCodes
from skrisk._data.sklearn_private import Interval, StrOptions
from skrisk._pipelines import risk_by
from skrisk._terms import Splines
from skrisk._typing import ColumnKey, Floats, Seed, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.study import _report
from skrisk.study._reading import read_participants
from skrisk.study._steps import run

_COLUMN = [str, Integral, None]
_COLUMNS = ["array-like", str, None]


class RiskFactorStudy(BaseEstimator):
    """Describe a cohort, then find, rank and check its risk factors, and write the report.

    The study chains skrisk's public parts: Table 1; odds or hazard ratios; selection by adaptive
    lasso, with its stability and boosting's confirmation; the ranking, beside the published one
    from an undersample; and validation of the reduced model against the full one. Every step
    allows for follow-up, missing values, curves, weights and clusters.

    Bad input is refused at once. A step that the data cannot support leaves its attribute None
    or empty, with the reason in ``skipped_`` and in the report, and the others go on. A fitted
    study holds rows, for its diagnostics; its report and ``pipeline_`` hold none.

    Parameters
    ----------
    outcome : str or int
        A column with two values or, with ``time``, why follow-up ended. Rows in which it is
        missing are left out, and counted.
    event : label, optional
        The outcome's value for a case. It defaults to 1, True or "yes".
    features : list of str or int, optional
        The candidate variables. The default is every column that has no other role.
    exposure : str or int, optional
        A factor or a number of special interest, for Table 2 and standardised risks.
    by : str or int, optional
        The column whose levels are subgroups.
    time, entry : str or int, optional
        When follow-up ended, and when it began. Every step is then about time to the event.
    censored : label or list of labels, optional
        As in :func:`~skrisk.follow_up`. Any further value of the outcome is a competing cause.
    horizon : float, optional
        The time by which risks are given and checked. The default is a round time below the
        median follow-up; with ``entry`` there is none.
    weights, counts, cluster, survey_strata : str or int, optional
        The columns of the sampling design, as in the tables.
    missing : {"impute", "drop"}, default="impute"
        Impute the candidates' missing values, or analyse the complete rows.
    missing_codes : dict, optional
        By column, the values that stand for a missing one, such as ``{"age": [999]}``.
    splines : "auto", list, dict or None, default="auto"
        The numbers whose effect may be a curve. "auto" lets the data decide.
    labels : dict, optional
        By column, its name in the report, such as ``{"sbp": "Systolic pressure, mmHg"}``.
    drop_flagged : bool, default=False
        Set aside the rows that the robust fit flags, from the training rows of the prediction
        models only. By default they are counted and kept. Not with ``time``.
    per : dict, optional
        The unit of odds and hazard ratios of numeric variables, such as ``{"age": 10}``.
    categorical_features : list of str or int, optional
        Numeric columns to treat as factors.
    reference : dict, optional
        The reference level of factors, by column.
    n_resamples : int, default=100
        The refits for stability, and for each bootstrap validation.
    n_jobs : int, optional
        Parallel jobs. The results do not depend on them.
    random_state : int or RandomState, optional
        Seeds every step. By default a seed is drawn, and stated in the report.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    findings_ : DataFrame
        By variable, in order of ``rank``: the ``odds_ratio`` or ``hazard_ratio`` of its ``term``
        (for a factor, the level that differs most surely), with ``lower``, ``upper``, ``per`` and
        whether it is ``adjusted``; the whole variable's ``p``; ``selected``, ``shape``,
        ``stability`` and ``confirmed``; ``importance`` with ``importance_lower`` and
        ``importance_upper``; and the published ``undersample_importance``.
    ranking_ : FactorRanking
        The headline. A variable that cannot be told from noise has no rank.
    pipeline_ : Pipeline
        The reduced model. It takes raw rows; its class 1 is the event, and with ``time`` it has
        ``predict_risk``.
    equation_ : DataFrame
        Its intercept and non-zero coefficients.
    features_, selected_features_ : list of str
        The candidates that remain, and those that ``selector_`` kept.
    excluded_ : dict
        By column, why it was set aside: by ``screen_``, or because it restates the outcome.
    flow_, missing_, baseline_, left_out_, chains_ : DataFrame
        Rows at each stage, missing values, Table 1, complete against incomplete rows, and the
        chains of the ``n_imputations_`` imputations.
    screen_ : FeatureScreen
    odds_ratios_, hazard_ratios_ : DataFrame
        One of the two. If the cases cannot support an adjusted model, it has only crude columns.
    exposure_table_, standardized_risks_, dose_response_ : DataFrame, DataFrame, DoseResponse
    stratified_ : dict of StratifiedAnalysis
        For a two-valued exposure without ``time``, by the variable that defines the strata.
    kaplan_meier_, cumulative_incidence_, rates_ : dict
        By the variable that defines the groups. Competing causes give cumulative incidences.
    logistic_, robust_ : Logistic, RobustLogistic
        Without ``time``, the straight model of all candidates in the complete rows.
    diagnostics_, vif_, linearity_ : DataFrame
        The checks of ``logistic_``.
    set_aside_ : DataFrame
        With ``drop_flagged``, the rows flagged in the imputed cohort, by outcome.
    selector_ : a group lasso or, without factors and curves, an adaptive lasso
    shapes_, curves_ : dict of str, dict of DoseResponse
        Each number's shape, and the curves of up to 12 selected ones.
    stand_ins_ : list of str
        What the lasso first took, but multiple imputation does not support. It is left out.
    stability_ : Stability
    boosting_ : BoostingConfirmation
    undersampled_, sampler_ : Pipeline, RepresentativeUnderSampler
        The model of the undersample. A logistic one's ``predict`` cuts at the prevalence.
    balance_, undersampled_odds_ratios_, undersampled_hazard_ratios_, classification_ : DataFrame
        The sample against its class, its ratios per unit beside the whole cohort's, and
        held-out sensitivity and specificity before and after undersampling.
    importance_, partial_dependence_ : Importance
        Of ``undersampled_``, on the log odds or log hazard, and as risks in the cohort.
    subgroups_, subgroup_odds_ratios_, subgroup_hazard_ratios_ : DataFrame
    subgroup_models_, subgroup_importance_ : dict of Pipeline, dict of Importance
        By level of ``by``, each from an undersample of that subgroup.
    validation_ : dict of BootstrapValidation
        For the ``"full"`` and the ``"reduced"`` model.
    comparison_ : ModelComparison
    calibration_, net_benefit_ : Calibration, DataFrame
        Of the reduced model's held-out risks.
    horizon_ : float or None
    notes_, skipped_ : dict
        By step: its warnings, and the reason why it did not run.
    seed_ : int
        The ``random_state`` that reproduces these results.

    Examples
    --------
    >>> from skrisk.datasets import load_nhanes
    >>> study = RiskFactorStudy("cancer", features=["age", "bmi"], n_resamples=5, random_state=0)
    >>> study.fit(load_nhanes()).selected_features_
    ['age']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "outcome": [str, Integral],
        "features": _COLUMNS,
        **dict.fromkeys(["exposure", "by", "time", "entry"], _COLUMN),
        **dict.fromkeys(["weights", "counts", "cluster", "survey_strata"], _COLUMN),
        "missing": [StrOptions({"impute", "drop"})],
        "drop_flagged": ["boolean"],
        "categorical_features": _COLUMNS,
        "n_resamples": [Interval(Integral, 2, None, closed="left")],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        outcome: ColumnKey,
        *,
        event: object = None,
        features: Iterable[ColumnKey] | None = None,
        exposure: ColumnKey | None = None,
        by: ColumnKey | None = None,
        time: ColumnKey | None = None,
        entry: ColumnKey | None = None,
        censored: object = None,
        horizon: float | None = None,
        weights: ColumnKey | None = None,
        counts: ColumnKey | None = None,
        cluster: ColumnKey | None = None,
        survey_strata: ColumnKey | None = None,
        missing: str = "impute",
        missing_codes: MissingCodes | None = None,
        splines: Splines = "auto",
        labels: Mapping[Any, str] | None = None,
        drop_flagged: bool = False,
        per: Mapping[Any, float] | None = None,
        categorical_features: Iterable[ColumnKey] | None = None,
        reference: Mapping[Any, object] | None = None,
        n_resamples: int = 100,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.outcome = outcome
        self.event = event
        self.features = features
        self.exposure = exposure
        self.by = by
        self.time = time
        self.entry = entry
        self.censored = censored
        self.horizon = horizon
        self.weights = weights
        self.counts = counts
        self.cluster = cluster
        self.survey_strata = survey_strata
        self.missing = missing
        self.missing_codes = missing_codes
        self.splines = splines
        self.labels = labels
        self.drop_flagged = drop_flagged
        self.per = per
        self.categorical_features = categorical_features
        self.reference = reference
        self.n_resamples = n_resamples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, data: TableLike) -> Self:
        """Run the study.

        Parameters
        ----------
        data : pandas or polars frame
            A row per participant, with the outcome among its columns. It is not changed.

        Returns
        -------
        self
        """
        self._validate_params()
        settings, seed = self.get_params(), self.random_state
        people = read_participants(data, settings)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        results = run(people, settings | {"random_state": int(seed)})
        model = results.checks.logistic
        diagnostics = None if model is None else model.diagnostics()
        own = {"seed_": int(seed), "diagnostics_": diagnostics, "horizon_": people.roles.horizon}
        for name, value in (results.attributes() | own).items():
            setattr(self, name, value)
        self._results = results
        return self

    def predict_proba(self, data: TableLike) -> Floats:
        """Predict with the reduced model.

        Parameters
        ----------
        data : pandas or polars frame
            It needs the columns in ``features_``, in any order. Values may be missing, and other
            columns are ignored.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The probabilities of no event and of the event; with ``time``, by ``horizon_``.
        """
        pipeline = self._model()
        if self.time is None:
            return np.asarray(pipeline.predict_proba(data))
        if self.horizon_ is None:
            raise InputError("The study has no horizon. Use predict_risk(data, times, start=...).")
        risk = risk_by(pipeline, data, self.horizon_)
        return np.column_stack([1 - risk, risk])

    def predict_risk(
        self, data: TableLike, times: VectorLike, *, start: float | None = None
    ) -> Floats:
        """Predict the risk by each of ``times``, as a Cox model's ``predict_risk`` does."""
        if self.time is None:
            raise InputError("predict_risk needs a study with time=. Use predict_proba.")
        return np.asarray(self._model().predict_risk(data, times, start=start))

    def _model(self) -> Any:
        check_is_fitted(self)
        if self.pipeline_ is None:
            raise InputError(f"The study has no model. {self.skipped_['selection']}")
        return self.pipeline_

    def report(self, path: str | PathLike[str]) -> Path:
        """Write the report as one self-contained HTML file, or as a Word file.

        Parameters
        ----------
        path : str or path
            Ending in ``.html`` or ``.docx``, in a folder that exists. An existing file is replaced
            once the new one is complete.

        Returns
        -------
        Path
            The file's absolute path.
        """
        check_is_fitted(self)
        return _report.write(self._results, path)

    def export(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the report's tables to a workbook and as CSV, and its figures as PDF, SVG, PNG.

        Parameters
        ----------
        folder : str or path
            It is made if need be. Files of the same name are replaced, and none is deleted.

        Returns
        -------
        list of Path
            The files that were written.
        """
        check_is_fitted(self)
        return _report.export(self._results, folder)

    def to_html(self) -> str:
        """Return the report's HTML."""
        check_is_fitted(self)
        return _report.as_html(self._results)

    def to_text(self) -> str:
        """Return the findings and the main tables as plain text."""
        check_is_fitted(self)
        return _report.as_text(self._results)

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        # A frame keeps the report's styles to itself, but cannot link to its own sections.
        return (
            '<iframe title="Risk factor study" style="width:100%;height:80vh;border:0" '
            f'srcdoc="{escape(_report.as_html(self._results, has_contents=False))}"></iframe>'
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "findings_")
