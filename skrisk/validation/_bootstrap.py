"""Bootstrap validation: apparent, optimism-corrected and out-of-bag performance."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._inference.performance import BY_CHANCE, RESAMPLED, WeightedOutcome
from skrisk._options import documented, only
from skrisk._pipelines import Chain, Refitter, gives_risks, holds_out_rows
from skrisk._sampling import Sampling
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._text import Notes, listing
from skrisk._typing import Bools, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.validation._engine import Loop, Resampling, Rng
from skrisk.validation._input import (
    VALIDATED,
    LoopOptions,
    ResamplingOptions,
    by_participant,
    read_cohort,
    require_count,
    require_each_class,
    require_refittable,
)
from skrisk.validation._optimism import CITATIONS, summarise

_ROWS = pd.Index(["resample", "cohort", "out_of_bag"], name="rows")
_FOLLOWED_ROWS = 2000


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
    instability : DataFrame
        How much a person's prediction varies between the refits. By tenth of the apparent one, the
        means of it (``predicted``), of the ``lower`` and ``upper`` ends of its middle 95%, and of
        its ``absolute_difference`` from the refits'. Large cohorts are followed in 2,000 rows.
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
    instability: pd.DataFrame = field(repr=False)
    method: str
    horizon: float | None
    distinct_rows: bool
    resampling: Resampling = field(repr=False)
    _summary: pd.DataFrame

    @classmethod
    def of(
        cls,
        estimator: Any,
        cohort: Cohort,
        *,
        n_resamples: int = 200,
        method: str = "auto",
        horizon: float | None = None,
        censoring: str = "conditional",
        notes: Notes | None = None,
        **options: Unpack[LoopOptions],
    ) -> Self:
        """``bootstrap_validate`` on a cohort that has been read.

        :meta private:
        """
        require_count(n_resamples, "n_resamples", 2)
        require_refittable(estimator)
        if method not in ("auto", *CITATIONS):
            raise InputError(
                f"method must be 'auto' or one of {listing(CITATIONS)}, not {method!r}."
            )
        require_each_class(cohort := by_participant(cohort), 2, "bootstrap_validate")
        cohort.outcome.require_model(estimator)
        horizon, distinct = cohort.outcome.read_horizon(horizon), holds_out_rows(estimator)
        actual = WeightedOutcome.at(cohort, horizon, censoring)
        with Loop.start(notes, **options) as loop:
            model, refitter = Refitter.of(estimator, cohort).whole(loop.generator(), loop.notes)
            scores, judge = refitter.scores(model, horizon), _Judge(refitter, actual, horizon)
            draw, tally = partial(_draw, cohort.sampling, distinct), _Tally(scores)
            figures, resampling = loop.refit(
                refitter, draw, judge.replicate, n_resamples, "Bootstrap", tally.add
            )
        metrics = pd.Index(judge.names, name="metric")
        replicates = pd.DataFrame(
            np.array(list(figures.values())),
            pd.Index(list(figures), name="resample"),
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
        by_row = _predictions(cohort, scores, tally), tally.instability(cohort.weights.shares)
        return cls(model, replicates, *by_row, chosen, horizon, distinct, resampling, table)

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
            ``concordance``, up to any horizon; for a regressor, ``r2`` or ``d2`` and ``rmse``
            replace the first two.
            Columns ``apparent``, ``corrected``, ``out_of_bag``, and the figure to report,
            ``estimate``, with its 95% confidence interval from ``lower`` to ``upper``.
        """
        return self._summary.copy()


@documented(VALIDATED)
def bootstrap_validate(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    n_resamples: int = 200,
    method: Literal["auto", ".632+", "out_of_bag", "corrected"] = "auto",
    horizon: float | None = None,
    censoring: str = "conditional",
    event: object = None,
    **options: Unpack[ResamplingOptions],
) -> BootstrapValidation:
    """Estimate how a model fitted on this cohort will perform on new rows.

    The whole estimator is refitted on each bootstrap resample.

    Parameters
    ----------
    estimator : classifier, model of follow-up, or pipeline
        Put every step that learns from the data inside it. One that gives no risks gets
        only an AUC.
    n_resamples : int, default=200
        The number of refits.
    method : {"auto", ".632+", "out_of_bag", "corrected"}, default="auto"
        What ``estimate`` is. "auto" is Efron and Tibshirani's .632+ for a linear model, and for
        any other the out-of-bag figure, since the rest flatter a model that memorises rows.
        "corrected" is Harrell's correction for optimism.
    horizon : float, optional
        With follow-up, the time by which risks are judged. Without it there is only a concordance.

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
    cohort = read_cohort(X, y, estimator, options, event=event, directed=True)
    return BootstrapValidation.of(
        estimator,
        cohort,
        n_resamples=n_resamples,
        method=method,
        horizon=horizon,
        censoring=censoring,
        **only(LoopOptions, options),
    )


@dataclass(frozen=True, eq=False)
class _Judge:
    """Scores predictions of a cohort's rows."""

    refitter: Refitter
    actual: WeightedOutcome
    horizon: float | None

    @property
    def names(self) -> list[str]:
        return list(self.refitter.cohort.outcome.performance(self.horizon))

    def figures(self, model: Any, scores: Floats, counts: Floats) -> Floats:
        """A row of figures for each row of ``counts``, which says how often each row is drawn."""
        given = self.actual, scores, counts, gives_risks(model, self.horizon)
        tasks, pays = [RESAMPLED[x] for x in self.names if x in RESAMPLED], len(scores) >= LONG_ROWS
        with serial_blas():
            return np.hstack(list(in_order(lambda task: task(*given), tasks, pays=pays)))

    def chance(self, scores: Floats) -> pd.Series:
        """Each figure if the same predictions were dealt to the rows at random."""
        figures = BY_CHANCE[self.names[0]](self.actual, scores)
        return pd.Series({"concordance": 0.5} | dict(zip(self.names, figures, strict=False)))

    def replicate(self, model: Any, times: Floats, _: Rng) -> tuple[Floats, Floats, Bools]:
        """A refit's figures on each of ``_ROWS``, its scores and the rows that it left out."""
        scores = self.refitter.scores(model, self.horizon)
        counts = np.array([times, np.ones(len(times)), times == 0])
        return self.figures(model, scores, counts), scores, times == 0


def _draw(sampling: Sampling, distinct: bool, rng: Rng) -> Floats:
    times = sampling.resample(rng)
    return np.sign(times) if distinct else times


class _Tally:
    """Running totals, and the refits' predictions of some rows spread over the apparent ones."""

    def __init__(self, apparent: Floats) -> None:
        self.score_sums, self.times_out = np.zeros((2, len(apparent)))
        step = -(-len(apparent) // _FOLLOWED_ROWS)
        self._rows = np.argsort(apparent, kind="stable")[step // 2 :: step]
        self._scores = [apparent[self._rows]]

    def add(self, replicate: tuple[Floats, Floats, Bools]) -> Floats:
        table, scores, is_out = replicate
        self.score_sums += scores * is_out
        self.times_out += is_out
        self._scores.append(scores[self._rows])
        return table.ravel()

    def instability(self, shares: Floats) -> pd.DataFrame:
        apparent, *refits = self._scores
        differences = np.abs(refits - apparent).mean(axis=0)
        figures = np.array([apparent, *np.quantile(refits, [0.025, 0.975], axis=0), differences])
        # No group is of fewer than five people.
        groups = np.array_split(np.arange(len(apparent)), min(max(len(apparent) // 5, 1), 10))
        means = [np.average(figures[:, x], axis=1, weights=shares[self._rows[x]]) for x in groups]
        return pd.DataFrame(means, columns=["predicted", "lower", "upper", "absolute_difference"])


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
