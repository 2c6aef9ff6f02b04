"""How often each variable is selected, and how much its importance and rank vary."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._options import documented, only
from skrisk._pipelines import Refitter, gives_risks, half, is_survival
from skrisk._text import Notes
from skrisk._typing import Bools, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.inspection import pdp_importance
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
from skrisk.validation._tracing import Trace

_PDP_ROWS = 500


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of :func:`stability`.

    Attributes
    ----------
    estimator : estimator
        The model fitted on the whole cohort.
    selections, importances : DataFrame
        A row per fitted resample and a column per input column.
    importance : {"model", "pdp"}
        The measure that was used.
    resampling : Resampling
        The failures and warnings of the refits.
    """

    estimator: Any
    selections: pd.DataFrame = field(repr=False)
    importances: pd.DataFrame = field(repr=False)
    importance: str
    resampling: Resampling = field(repr=False)
    _summary: pd.DataFrame

    @classmethod
    def of(
        cls,
        estimator: Any,
        cohort: Cohort,
        *,
        n_resamples: int = 100,
        importance: str = "auto",
        horizon: float | None = None,
        notes: Notes | None = None,
        **options: Unpack[LoopOptions],
    ) -> Self:
        """``stability`` on a cohort that has been read.

        :meta private:
        """
        require_count(n_resamples, "n_resamples", 2)
        require_refittable(estimator)
        if importance not in ("auto", "pdp"):
            raise InputError(f"importance must be 'auto' or 'pdp', not {importance!r}.")
        require_each_class(cohort := by_participant(cohort), 4, "stability")
        horizon = cohort.outcome.read_horizon(horizon)
        with Loop.start(notes, **options) as loop:
            model, refitter = Refitter.of(estimator, cohort).whole(
                rng := loop.generator(), loop.notes
            )
            table, use_pdp = cohort.table, importance == "pdp" or horizon is not None
            if not use_pdp and (gives_risks(model) or is_survival(model)):
                use_pdp = Trace.on(model, table).own_importances(table) is None
            measure = partial(_measure, cohort, use_pdp, horizon)
            selected, sizes = measure(model, np.ones(cohort.n_rows), rng)
            kept, resampling = loop.refit(
                refitter, partial(half, cohort), measure, n_resamples, "Stability"
            )
        index, names = pd.Index(list(kept), name="resample"), pd.Index(table.names, name="variable")
        selections, importances = (
            pd.DataFrame(np.array(part), index, names) for part in zip(*kept.values(), strict=True)
        )
        summary = _summarise(selected, pd.Series(sizes, names), selections, importances)
        used = "pdp" if use_pdp else "model"
        return cls(model, selections, importances, used, resampling, summary)

    def summary(self) -> pd.DataFrame:
        """Tabulate the variables, the most often selected first.

        Returns
        -------
        DataFrame
            ``frequency`` is the share of refits that selected the variable. ``selected``,
            ``importance`` and ``rank`` (1 is the most important) come from the whole cohort.
            ``importance_lower``, ``importance_upper``, ``rank_lower`` and ``rank_upper`` span
            95% of the refits.
        """
        return self._summary.copy()


@documented(VALIDATED)
def stability(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    n_resamples: int = 100,
    importance: Literal["auto", "pdp"] = "auto",
    horizon: float | None = None,
    **options: Unpack[ResamplingOptions],
) -> Stability:
    """Refit on random halves of the cohort, and see which variables keep their place.

    Halves vary about the whole cohort as much as bootstrap resamples do, but have no repeated
    rows, which would make noise variables look stable.

    Parameters
    ----------
    estimator : model, selector or pipeline
        Its selection is traced back to the columns of ``X``.
    y : array-like of shape (n_rows,)
        A binary outcome, or :func:`~skrisk.follow_up`. Each half keeps its share of cases.
    n_resamples : int, default=100
        The number of refits.
    importance : {"auto", "pdp"}, default="auto"
        "auto" is the model's own measure: for a linear model, the standard deviation of the
        variable's whole effect, curved or not. "pdp", also used when the model has none, is
        :func:`~skrisk.inspection.pdp_importance` on at most 500 rows.
    horizon : float, optional
        With follow-up, importance becomes that of partial dependence on the risk by this time.

    Returns
    -------
    Stability
        Its ``summary()`` has a row per variable.

    References
    ----------
    Meinshausen and Bühlmann (2010), Journal of the Royal Statistical Society B.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.feature_selection import SelectKBest
    >>> X, y = make_classification(300, 5, n_redundant=0, shuffle=False, random_state=0)
    >>> table = stability(SelectKBest(k=1), X, y, n_resamples=10, random_state=0).summary()
    >>> float(table["frequency"].iloc[0])
    1.0
    """
    cohort = read_cohort(X, y, estimator, options)
    return Stability.of(
        estimator,
        cohort,
        n_resamples=n_resamples,
        importance=importance,
        horizon=horizon,
        **only(LoopOptions, options),
    )


def _measure(
    cohort: Cohort, use_pdp: bool, horizon: float | None, model: Any, times: Floats, rng: Rng
) -> tuple[Bools, Floats]:
    table, rows = cohort.table, np.flatnonzero(times)
    trace = Trace.on(model, table, rows)
    selected = trace.selected
    if not use_pdp:
        own = trace.own_importances(table, rows)
        return selected, np.full(len(selected), np.nan) if own is None else own
    sizes = pd.Series(0.0, table.names)
    if features := sizes.index[selected].tolist():
        rows = np.sort(rng.permutation(rows)[:_PDP_ROWS])
        options: dict[str, Any] = {"horizon": horizon, "sample_weight": cohort.weights.values[rows]}
        result = pdp_importance(model, table.take_rows(rows), features=features, **options)
        sizes.update(result.importances)
    return selected, sizes.to_numpy()


def _summarise(
    selected: Bools, sizes: pd.Series, selections: pd.DataFrame, importances: pd.DataFrame
) -> pd.DataFrame:
    # Tied variables, such as all that were dropped, might hold any of the ranks that they share.
    best, worst = (importances.rank(axis=1, ascending=False, method=end) for end in ("min", "max"))
    table = pd.DataFrame(
        {
            "frequency": selections.mean(),
            "selected": selected,
            "importance": sizes,
            "importance_lower": importances.quantile(0.025),
            "importance_upper": importances.quantile(0.975),
            "rank": sizes.rank(ascending=False),
            "rank_lower": best.quantile(0.025, interpolation="lower"),
            "rank_upper": worst.quantile(0.975, interpolation="higher"),
        }
    )
    return table.sort_values(["frequency", "importance"], ascending=False, kind="stable")
