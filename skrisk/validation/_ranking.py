"""Rank the variables by their importance beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns
from skrisk._inference import critical_value
from skrisk._inference.performance import WeightedOutcome
from skrisk._options import documented, only
from skrisk._pipelines import Refitter, UntraceableError
from skrisk._text import Notes
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.inspection import pdp_importance
from skrisk.validation._completed import completed_cohorts
from skrisk.validation._engine import Loop, Resampling
from skrisk.validation._input import (
    VALIDATED,
    LoopOptions,
    ResamplingOptions,
    by_participant,
    read_cohort,
    require_count,
    require_each_class,
    require_error_rate,
    require_refittable,
)
from skrisk.validation._noise import Size
from skrisk.validation._rank_by_halves import sizes_by_halves
from skrisk.validation._rank_by_terms import sizes_by_terms, used_terms
from skrisk.validation._tracing import Trace

# Where a curve needs a prediction for every row and value, it is averaged over this many rows.
_PDP_ROWS = 1000


def _column(name: str) -> Any:
    return property(lambda self: self.summary()[name], doc="That column of ``summary``.")


@dataclass(frozen=True, eq=False)
class FactorRanking:
    """The result of :func:`rank_factors`.

    Attributes
    ----------
    estimator : estimator
        The model fitted on the whole cohort, or on its first imputation.
    ranked : list of str
        The variables that can be told from noise, the most important first.
    curves : dict of DataFrame
        That model's partial dependence, as in :class:`~skrisk.inspection.Importance`.
    scale : {"probability", "logit", "log_hazard", "score"}
        That of the importances and the curves.
    horizon : float or None
        With follow-up, the time by which the risks are.
    alpha : float
        The bound on the chance of ranking any noise variable.
    n_imputations : int
        The completed cohorts that were pooled; 1 if nothing was missing.
    resampling : Resampling or None
        The failures and warnings of the refits on halves, if any were needed.
    """

    estimator: Any
    ranked: list[str]
    curves: dict[str, pd.DataFrame] = field(repr=False)
    scale: str
    horizon: float | None
    alpha: float
    n_imputations: int
    resampling: Resampling | None = field(repr=False)
    _summary: pd.DataFrame

    @classmethod
    def of(
        cls,
        estimator: Any,
        cohorts: Sequence[Cohort],
        *,
        scale: str = "auto",
        alpha: float = 0.05,
        n_resamples: int = 50,
        horizon: float | None = None,
        event: object = None,
        notes: Notes | None = None,
        **options: Unpack[LoopOptions],
    ) -> Self:
        """``rank_factors`` on the completed cohorts of one that has been read.

        :meta private:
        """
        require_count(n_resamples, "n_resamples", 5)
        require_error_rate(alpha)
        require_refittable(estimator)
        if scale == "logit" and horizon is not None:
            raise InputError(
                "With a horizon, importance is on the risk. Leave out scale or horizon."
            )
        if (cohorts[0].weights.people != 1).any():
            cohorts = list(map(by_participant, cohorts))
        cohort, resampling = cohorts[0], None
        with Loop.start(notes, **options) as loop:
            require_each_class(cohort, 4, "rank_factors")
            cohort.outcome.require_model(estimator)
            horizon = cohort.outcome.read_horizon(horizon)
            model, refitter = Refitter.of(estimator, cohort).whole(loop.generator(), loop.notes)
            how: dict[str, Any] = {
                "scale": scale,
                "horizon": horizon,
                "event": event,
                "sample_weight": cohort.weights.values,
            }
            shown = pdp_importance(model, cohort.table.source, max_rows=_PDP_ROWS, **how)
            trace = _trace(model, cohort)
            if trace and (terms := used_terms(trace, cohort)) is not None:
                sizes = sizes_by_terms(trace, terms, cohorts, shown)
            else:
                sizes, resampling = sizes_by_halves(
                    refitter, cohorts, shown, how, n_resamples, loop
                )
        table = _tabulate(sizes, cohort, alpha)
        if shown.scale == "probability":
            table = _with_level_error(table, cohort, horizon)
        ranked = table.index[table["rank"].notna()].tolist()
        curves = {name: shown.curves[name] for name in table.index}
        return cls(
            model, ranked, curves, shown.scale, horizon, alpha, len(cohorts), resampling, table
        )

    def summary(self) -> pd.DataFrame:
        """Tabulate the variables: those with a rank in its order, then the others.

        Returns
        -------
        DataFrame
            ``importance`` with its 95% limits ``lower`` and ``upper``, and ``rank``. A variable
            that cannot be told from noise has a rank of NaN and a lower limit of 0. ``apparent``
            is the importance before ``noise`` is taken from it; their squares subtract. ``p``
            tests against noise, and ``p_adjusted`` is Holm's.
        """
        return self._summary.copy()

    importance, lower, upper, rank = map(_column, ["importance", "lower", "upper", "rank"])


@documented(VALIDATED)
def rank_factors(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    features: Columns | None = None,
    scale: Literal["auto", "probability", "logit"] = "auto",
    alpha: float = 0.05,
    n_resamples: int = 50,
    horizon: float | None = None,
    event: object = None,
    **options: Unpack[ResamplingOptions],
) -> FactorRanking:
    """Rank variables by partial dependence importance, less what noise of their shape would get.

    An estimated curve is never flat, and the more levels or bends it has, the less so. The
    variance that its own estimation error adds is taken away. A variable is ranked only if what
    remains is more than chance, by Holm's rule over all variables.

    Parameters
    ----------
    estimator : classifier, model of follow-up, or pipeline
        It is cloned and fitted. The terms of a skrisk linear model are fitted without penalty,
        and their covariance gives the noise. Any other model is refitted on random halves.
    X : frame, array, sparse matrix, or sequence of completed frames
        Missing values are multiply imputed, so that neither gaps nor fills can earn a rank.
    features : list of names or positions, optional
        The columns of ``X`` that the estimator is given; by default all.
    scale : {"auto", "probability", "logit"}, default="auto"
        As in :func:`~skrisk.inspection.pdp_importance`.
    alpha : float, default=0.05
        The family-wise error rate: the chance of ranking any noise variable at all.
    n_resamples : int, default=50
        The number of halves, where they are needed.
    horizon : float, optional
        With follow-up, importance is on the risk by this time; by default, on the log hazard.
    event : label, optional
        The class that the curves show. Importances are the same for both.

    Returns
    -------
    FactorRanking
        Its ``summary()`` has a row per variable.

    Examples
    --------
    >>> from skrisk.linear_model import Logistic
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.normal(size=900), "site": rng.choice([*"abcdefghi"], 900)})
    >>> y = X["age"] + rng.logistic(size=900) > 1
    >>> rank_factors(Logistic(), X, y).summary()["rank"].to_dict()
    {'age': 1.0, 'site': nan}
    """
    require_refittable(estimator)
    with Loop.start(None, **only(LoopOptions, options)) as loop:
        seed = int(loop.generator().integers(2**31))
    cohorts = completed_cohorts(
        X, features, lambda table: by_participant(read_cohort(table, y, estimator, options)), seed
    )
    return FactorRanking.of(
        estimator,
        cohorts,
        scale=scale,
        alpha=alpha,
        n_resamples=n_resamples,
        horizon=horizon,
        event=event,
        **only(LoopOptions, options),
    )


def _trace(model: Any, cohort: Cohort) -> Trace | None:
    try:
        return Trace.on(model, cohort.table)
    except UntraceableError:
        return None


def _tabulate(sizes: dict[int, tuple[Size, float]], cohort: Cohort, alpha: float) -> pd.DataFrame:
    positions = sorted(sizes)
    index = pd.Index([cohort.table.names[at] for at in positions], name="variable")
    table = pd.DataFrame([sizes[at][0] for at in positions], index, Size._fields, float)
    table["p"] = [sizes[at][1] for at in positions]
    table["p_adjusted"] = _holm(table["p"].to_numpy())
    is_ranked = (table["p_adjusted"] < alpha) & (table["lower"] > 0)
    table["lower"] *= is_ranked
    table.insert(
        3, "rank", table["importance"].where(is_ranked).rank(ascending=False, method="first")
    )
    return table.sort_values(["rank", "importance"], ascending=[True, False], kind="stable")


def _holm(p: Floats) -> Floats:
    order = np.argsort(p, kind="stable")
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)[np.argsort(order)]


def _with_level_error(table: pd.DataFrame, cohort: Cohort, horizon: float | None) -> pd.DataFrame:
    """Differences of risk grow with the overall risk, whose error is independent of the curves'."""
    outcome = cohort.outcome.until(horizon)
    actual, variance = WeightedOutcome(outcome, cohort.sampling), outcome.variance_function
    level = actual.estimates([actual.mean(outcome.y)])
    mean, error = level.coef[0], critical_value(level.df) * level.se[0]
    # They grow as the variance function does, so this is its relative error.
    margin = abs(variance(mean + error) - variance(mean - error)) / 2 / (variance(mean) or 1)
    centre = table["importance"].where(table["importance"] > 0)
    for name, sign in {"lower": -1, "upper": 1}.items():
        reach = np.log(table[name].where(table[name] > 0) / centre)
        table[name] = (centre * np.exp(sign * np.hypot(reach, margin))).fillna(table[name])
    return table
