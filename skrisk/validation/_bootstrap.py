"""Bootstrap validation: apparent, optimism-corrected and out-of-bag performance."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._inference.performance import RESAMPLED, WeightedOutcome
from skrisk._pipelines import Chain, gives_risks
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._text import listing
from skrisk._typing import Bools, Floats, Seed, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.validation._engine import Loop, Resampling
from skrisk.validation._input import (
    read_cohort,
    require_count,
    require_each_class,
    require_refittable,
)
from skrisk.validation._optimism import CITATIONS, summarise
from skrisk.validation._refit import holds_out_rows, predict_scores, refit, refit_drawn

_ROWS = pd.Index(["resample", "cohort", "out_of_bag"], name="rows")


@dataclass(frozen=True, eq=False)
class BootstrapValidation:
    """The result of :func:`bootstrap_validate`.

    Attributes
    ----------
    estimator : estimator
        The model fitted on the whole cohort, which is the one that the figures describe.
    replicates : DataFrame
        A row per fitted resample. Columns are pairs: the rows scored (``resample``, ``cohort`` or
        ``out_of_bag``) and the metric. NaN marks a figure that does not exist on those rows.
    predictions : DataFrame
        By row position: ``outcome`` (1 for the event), the ``apparent`` prediction, and the mean
        prediction of the refits that left the row ``out_of_bag`` (NaN if none did). Where they
        apply, also ``time``, ``cause`` and ``weight``.
    method : {".632+", "out_of_bag", "corrected"}
        The estimator behind ``estimate``; ``citation`` has its source.
    horizon : float or None
        With follow-up, the time by which the risks are.
    distinct_rows : bool
        Whether the refits saw each drawn row once, because the estimator holds out rows itself.
    resampling : Resampling
        The failures and warnings of the refits.
    """

    estimator: Any
    replicates: pd.DataFrame = field(repr=False)
    predictions: pd.DataFrame = field(repr=False)
    method: str
    horizon: float | None
    distinct_rows: bool
    resampling: Resampling = field(repr=False)
    _summary: pd.DataFrame

    @property
    def citation(self) -> str:
        """The paper to cite for ``method``."""
        return CITATIONS[self.method]

    def summary(self) -> pd.DataFrame:
        """Tabulate the performance.

        Returns
        -------
        DataFrame
            Rows ``auc``, ``brier``, ``slope`` and ``intercept`` and, with follow-up, Harrell's
            ``concordance``; columns ``apparent``, ``corrected``, ``out_of_bag``, and the figure to
            report, ``estimate``, with its 95% limits ``lower`` and ``upper``.
        """
        return self._summary.copy()


def bootstrap_validate(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    n_resamples: int = 200,
    method: Literal["auto", ".632+", "out_of_bag", "corrected"] = "auto",
    horizon: float | None = None,
    sample_weight: VectorLike | None = None,
    weight_kind: str | None = None,
    groups: VectorLike | None = None,
    event: object = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> BootstrapValidation:
    """Estimate how a model fitted on this cohort will perform on new rows.

    The whole estimator is refitted on each bootstrap resample.

    Parameters
    ----------
    estimator : classifier, model of follow-up, or pipeline
        Put every step that learns from the data inside it. One that gives no risks gets
        only an AUC.
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Anything that the estimator takes.
    y : array-like of shape (n_rows,)
        A binary outcome, or :func:`~skrisk.follow_up`.
    n_resamples : int, default=200
        The number of refits.
    method : {"auto", ".632+", "out_of_bag", "corrected"}, default="auto"
        What ``estimate`` is. "auto" is Efron and Tibshirani's .632+ for a linear model, and for
        any other the out-of-bag figure, since the rest flatter a model that memorises rows.
        "corrected" is Harrell's correction for optimism.
    horizon : float, optional
        With follow-up, the time by which risks are judged. Without it there is only a concordance.
    sample_weight : array-like of shape (n_rows,), optional
        Used in every fit and every figure.
    weight_kind : {"sampling", "counts"}, optional
        What the weights are; by default, what a skrisk model was told.
    groups : array-like of shape (n_rows,), optional
        The cluster of each row. Clusters are drawn whole.
    event : label, optional
        The value of ``y`` that marks a case. It defaults to 1, True or "yes".
    n_jobs : int, optional
        Parallel jobs. The result does not depend on them.
    random_state : int or RandomState, optional
        Seeds the resamples, and every part of the estimator that has no seed of its own.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    BootstrapValidation
        Its ``summary()`` has the figures.

    References
    ----------
    Efron and Tibshirani (1997), Journal of the American Statistical Association.

    Harrell, Lee and Mark (1996), Statistics in Medicine.

    Examples
    --------
    >>> from skrisk.datasets import make_cohort
    >>> from skrisk.linear_model import Logistic
    >>> X, y = make_cohort(2000, return_X_y=True, random_state=0)
    >>> table = bootstrap_validate(Logistic(), X, y, n_resamples=20, random_state=0).summary()
    >>> bool(table.loc["auc", "estimate"] < table.loc["auc", "apparent"])
    True
    """
    require_count(n_resamples, "n_resamples", 2)
    require_refittable(estimator)
    if method not in ("auto", *CITATIONS):
        raise InputError(f"method must be 'auto' or one of {listing(CITATIONS)}, not {method!r}.")
    cohort = read_cohort(
        X, y, groups, sample_weight, weight_kind, estimator, event=event, directed=True
    )
    require_each_class(cohort, 2, "bootstrap_validate")
    cohort.outcome.require_model(estimator)
    horizon = cohort.outcome.read_horizon(horizon)
    judge = _Judge(cohort, WeightedOutcome.at(cohort, horizon), horizon)
    with Loop.start(random_state, n_jobs, verbose) as loop:
        model = refit(estimator, cohort, None, loop.generator())
        scores, distinct = predict_scores(model, cohort, horizon), holds_out_rows(estimator)
        tally = _Tally(cohort.n_rows)
        task = partial(_replicate, estimator, judge, distinct)
        resampling = loop.run(task, n_resamples, "Bootstrap", collect=tally.add)
    metrics = pd.Index(judge.names, name="metric")
    replicates = pd.DataFrame(
        np.array(list(tally.figures.values())),
        pd.Index(list(tally.figures), name="resample"),
        pd.MultiIndex.from_product([_ROWS, metrics]),
    )
    apparent = pd.Series(judge.figures(model, scores, np.ones((1, len(scores))))[0], metrics)
    is_linear = hasattr(Chain.of(model).model, "coef_")
    chosen = method if method != "auto" else ".632+" if is_linear else "out_of_bag"
    table = summarise(
        apparent, replicates, chosen, distinct, judge.chance(scores), cohort.sampling.df
    )
    if not np.ptp(scores):
        # A model that selected nothing orders no rows, even if some refits do.
        figure = ["estimate", "lower", "upper"]
        table.loc[metrics.intersection(["auc", "concordance"]), figure] = 0.5
        table.loc[metrics.intersection(["slope", "intercept"]), figure] = np.nan
    predictions = _predictions(cohort, scores, tally)
    return BootstrapValidation(
        model, replicates, predictions, chosen, horizon, distinct, resampling, table
    )


@dataclass(frozen=True, eq=False)
class _Judge:
    """Scores predictions of a cohort's rows."""

    cohort: Cohort
    actual: WeightedOutcome
    horizon: float | None

    @property
    def names(self) -> list[str]:
        return list(self.cohort.outcome.performance(self.horizon))

    def figures(self, model: Any, scores: Floats, counts: Floats) -> Floats:
        """A row of figures for each row of ``counts``, which says how often each row is drawn."""
        given = self.actual, scores, counts, gives_risks(model, self.horizon)
        tasks, pays = dict.fromkeys(RESAMPLED[x] for x in self.names), len(scores) >= LONG_ROWS
        with serial_blas():
            return np.hstack(list(in_order(lambda task: task(*given), list(tasks), pays=pays)))

    def chance(self, risks: Floats) -> pd.Series:
        """Each figure if the same predictions were dealt to the rows at random."""
        share, shares = self.actual.prevalence, self.cohort.weights.shares
        brier = share - 2 * share * (shares @ risks) + shares @ risks**2
        return pd.Series({"auc": 0.5, "concordance": 0.5, "slope": 0.0, "brier": brier})


def _replicate(
    estimator: Any, judge: _Judge, distinct: bool, _: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Bools]:
    """Refit once. Returns the figures on each of ``_ROWS``, the scores and the rows left out."""
    counts = judge.cohort.sampling.resample(rng).astype(int)
    if distinct:
        counts = np.minimum(counts, 1)
    weights = np.array([counts, np.ones(len(counts)), counts == 0], dtype=float)
    with refit_drawn(estimator, judge.cohort, counts, rng) as model:
        scores = predict_scores(model, judge.cohort, judge.horizon)
        return judge.figures(model, scores, weights), scores, counts == 0


class _Tally:
    """Running totals, so that no refit's predictions are kept."""

    def __init__(self, n_rows: int) -> None:
        self.figures: dict[int, Floats] = {}
        self.score_sums, self.times_out = np.zeros((2, n_rows))

    def add(self, number: int, replicate: tuple[Floats, Floats, Bools]) -> None:
        table, scores, is_out = replicate
        self.figures[number] = table.ravel()
        self.score_sums += scores * is_out
        self.times_out += is_out


def _predictions(cohort: Cohort, apparent: Floats, tally: _Tally) -> pd.DataFrame:
    known = cohort.outcome.columns()
    columns = {
        "outcome": known["outcome"],
        "apparent": apparent,
        "out_of_bag": tally.score_sums / np.where(tally.times_out > 0, tally.times_out, np.nan),
    } | known
    if not cohort.weights.are_frequencies:
        columns["weight"] = cohort.weights.values
    return pd.DataFrame(columns, cohort.rows)
