"""Confirm a selection with gradient boosting, against shuffled copies of each variable."""

from dataclasses import dataclass, field
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from scipy import stats

from skrisk._cohort import Cohort, Columns
from skrisk._options import documented, only
from skrisk._pipelines import Refitter, partition
from skrisk._text import Notes
from skrisk._typing import Bools, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.validation._engine import Loop, Resampling
from skrisk.validation._input import (
    by_participant,
    followed_to,
    read_cohort,
    require_each_class,
    require_error_rate,
    require_refittable,
)
from skrisk.validation._options import VALIDATED, LoopOptions, ResamplingOptions
from skrisk.validation._shuffling import BLOCK_ROWS, Stages
from skrisk.validation._slopes import fit_matrix, joint_test
from skrisk.validation._tracing import Trace
from skrisk.validation._trees import Binned
from skrisk.validation._variables import Variable, declaring, every_variable

_N_PARTS = 5
_LEAST_UNITS = _N_PARTS * BLOCK_ROWS
_AGREEMENT = np.array(["neither", "selector only", "boosting only", "both"])


@dataclass(frozen=True, eq=False)
class BoostingConfirmation:
    """The result of :func:`confirm_with_boosting`.

    Attributes
    ----------
    estimator : estimator
        The selector, fitted on the whole cohort.
    confirmed : list of str
        The variables that beat their noise baseline, the most important first.
    informative_missingness : list of str
        The variables whose gaps go with the outcome, by Bonferroni's rule. That confirms nothing.
    alpha : float
        The bound on the chance of confirming any noise variable.
    n_rows : int
        The held-out rows that were scored.
    resampling : Resampling
        The warnings of the boosted fits.
    """

    estimator: Any
    confirmed: list[str]
    informative_missingness: list[str]
    alpha: float
    n_rows: int
    resampling: Resampling = field(repr=False)
    _summary: pd.DataFrame

    @classmethod
    def of(
        cls,
        estimator: Any,
        cohort: Cohort,
        *,
        alpha: float = 0.05,
        horizon: float | None = None,
        categorical_features: Columns | None = None,
        notes: Notes | None = None,
        **options: Unpack[LoopOptions],
    ) -> Self:
        """``confirm_with_boosting`` on a cohort that has been read.

        :meta private:
        """
        require_error_rate(alpha)
        require_refittable(estimator)
        cohort = followed_to(by_participant(cohort), horizon)
        require_each_class(cohort, 2 * _N_PARTS, "confirm_with_boosting")
        if cohort.sampling.n_units < _LEAST_UNITS:
            raise InputError(
                f"confirm_with_boosting needs at least {_LEAST_UNITS} independent rows or groups, "
                f"and there are {cohort.sampling.n_units}. Use a larger cohort, or smaller "
                "groups."
            )
        with Loop.start(notes, **options) as loop:
            rng = loop.generator()
            parts = partition(cohort, _N_PARTS, rng)
            model = Refitter.of(estimator, cohort).whole(rng, loop.notes)[0]
            trace = Trace.on(model, cohort.table)
            cohort = declaring(cohort, categorical_features, None, trace)
            variables = every_variable(cohort, "confirm_with_boosting")
            order = np.lexsort((rng.permutation(cohort.n_rows), parts))
            binned = Binned.of([variable.column for variable in variables], order, rng)
            stages = Stages(cohort, variables, binned, order, np.cumsum(np.bincount(parts)))
            sums, resampling = loop.run(stages.score, _N_PARTS - 1, "Boosting", max_failed_share=0)
        n_rows = int(np.count_nonzero(parts))
        table = _summarise(np.sum(list(sums.values()), axis=0), n_rows, alpha, trace.selected)
        table["missingness_p"] = _missingness_p(cohort, variables)
        table.index = pd.Index(cohort.table.names, name="variable")
        table = table.sort_values("importance", ascending=False, kind="stable")
        confirmed = table.index[table["confirmed"]].tolist()
        informative = table.index[table["missingness_p"] * table["missingness_p"].count() < alpha]
        return cls(model, confirmed, informative.tolist(), alpha, n_rows, resampling, table)

    def summary(self) -> pd.DataFrame:
        """Tabulate the variables, the most important first.

        Returns
        -------
        DataFrame
            ``importance`` (the rise in held-out loss per row when the variable is shuffled)
            and its ``rank``; the ``baseline`` that noise stays under; ``p`` and Bonferroni's
            ``p_adjusted``; whether it is ``confirmed`` by boosting and ``selected`` by the
            estimator; and their ``agreement``: "both", "selector only", "boosting only" or
            "neither". ``missingness_p`` tests the variable's gaps against the outcome.
        """
        return self._summary.copy()


@documented(VALIDATED)
def confirm_with_boosting(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    alpha: float = 0.05,
    horizon: float | None = None,
    categorical_features: Columns | None = None,
    **options: Unpack[ResamplingOptions],
) -> BoostingConfirmation:
    """Rank the variables by gradient boosting, and set the result beside a selector's.

    A variable is confirmed when boosting predicts held-out rows better with its true values than
    with values shuffled among rows that are alike in the other variables. Each variable is thus
    compared with noise of its own type and number of levels.

    Parameters
    ----------
    estimator : selector, model or pipeline
        Usually a lasso. It is fitted on all rows, and plays no part in the boosting.
    X : frame or array of shape (n_rows, n_columns)
        Numbers and factors. A variable is judged by its observed values, never by its gaps.
    alpha : float, default=0.05
        The family-wise error rate: the chance of confirming any noise variable at all.
    horizon : float, optional
        With follow-up, events after this time are censored.
    categorical_features : list of names or positions, optional
        Integer-coded factors, besides those that a skrisk model in ``estimator`` declares.

    Returns
    -------
    BoostingConfirmation
        Its ``summary()`` has a row per variable.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 4))
    >>> y = 2 * X[:, 0] + 2 * X[:, 1] ** 2 + rng.logistic(size=600) > 2
    >>> table = confirm_with_boosting(SelectKBest(k=1), X, y, random_state=0).summary()
    >>> table.loc[["x0", "x1", "x2"], "agreement"].tolist()
    ['both', 'boosting only', 'neither']
    """
    cohort = read_cohort(X, y, estimator, options)
    return BoostingConfirmation.of(
        estimator,
        cohort,
        alpha=alpha,
        horizon=horizon,
        categorical_features=categorical_features,
        **only(LoopOptions, options),
    )


def _missingness_p(cohort: Cohort, variables: list[Variable]) -> Floats:
    """The crude score test of each variable's gaps against the outcome; NaN without gaps."""
    gappy = [at for at, variable in enumerate(variables) if variable.column.missing.any()]
    p = np.full(len(variables), np.nan)
    if gappy:
        empty = fit_matrix(np.empty((cohort.n_rows, 0)), cohort)
        steps = empty.one_step(1.0 * variables[at].column.missing[:, None] for at in gappy)
        p[gappy] = [joint_test(step)[1] for step in steps]
    return p


def _summarise(sums: Floats, n_rows: int, alpha: float, selected: Bools) -> pd.DataFrame:
    rise, se = sums[:, 0], np.sqrt(sums[:, 1:].max(axis=1))
    p = stats.norm.sf(np.divide(rise, se, out=np.full(len(se), -np.inf), where=se > 0))
    # The mean rise includes the true order, which is one of the rotations.
    per_row = BLOCK_ROWS / (BLOCK_ROWS - 1) / n_rows
    confirmed = p * len(p) < alpha
    return pd.DataFrame(
        {
            "importance": rise * per_row,
            "rank": stats.rankdata(-rise, "min").astype(int),
            "baseline": stats.norm.isf(alpha / len(p)) * se * per_row,
            "p": p,
            "p_adjusted": np.minimum(p * len(p), 1),
            "confirmed": confirmed,
            "selected": selected,
            "agreement": _AGREEMENT[selected + 2 * confirmed],
        }
    )
