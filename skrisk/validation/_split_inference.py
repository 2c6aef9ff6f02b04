"""Valid intervals and p-values for selected variables, by repeated sample splitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import stats

from skrisk._cohort import Cohort, Columns, is_complete
from skrisk._data import Factor, References, Table
from skrisk._imputation import impute_cohort
from skrisk._inference import Estimates
from skrisk._inference.pooling import pooled
from skrisk._options import documented, only
from skrisk._pipelines import Refitter, half
from skrisk._terms import ModelTerms
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.validation._engine import Loop, Resampling, Rng
from skrisk.validation._input import (
    VALIDATED,
    LoopOptions,
    ResamplingOptions,
    by_participant,
    followed_to,
    read_cohort,
    require_count,
    require_each_class,
    require_refittable,
)
from skrisk.validation._tracing import Trace
from skrisk.validation._variables import (
    declaring,
    fit_matrix,
    guarded_slopes,
    joint_test,
    variables_at,
)

_RECORD = ["split", "variable", "term", "coef", "se", "dof", "p_variable", "n_selected", "n_rows"]
# Each split draws its own imputations, so few are needed.
_N_IMPUTATIONS = 5
_SUMMARY = ["variable", "frequency", "coef", "odds_ratio", "lower", "upper", "p", "p_adjusted"]


@dataclass(frozen=True, eq=False)
class SplitInference:
    """The result of :func:`split_inference`.

    Attributes
    ----------
    variables : DataFrame
        For every input column: whether it is ``selected`` on the whole cohort, its ``frequency``
        of selection on halves, and ``p`` and ``p_adjusted`` for all of its terms together.
    splits : DataFrame
        A row per split and selected term: ``coef`` and ``se`` from the other half, the
        ``n_selected`` variables, and the ``n_rows`` of that half that are complete in them.
    resampling : Resampling
        The failures and warnings of the splits.
    """

    variables: pd.DataFrame = field(repr=False)
    splits: pd.DataFrame = field(repr=False)
    resampling: Resampling = field(repr=False)
    _summary: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Tabulate the terms of the variables selected in at least half of the splits.

        Returns
        -------
        DataFrame
            By term: its ``variable`` and that one's ``frequency`` of selection, the median
            ``coef`` and ``odds_ratio`` (or ``hazard_ratio``), the 95% confidence interval from
            ``lower`` to ``upper``, ``p``, and ``p_adjusted`` for the number of terms selected. A
            spline's row has its average slope.
        """
        return self._summary.copy()


@documented(VALIDATED)
def split_inference(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    n_splits: int = 50,
    horizon: float | None = None,
    event: object = None,
    categorical_features: Columns | None = None,
    reference: References | None = None,
    **options: Unpack[ResamplingOptions],
) -> SplitInference:
    """Select variables on half of the rows and estimate their effects on the other half.

    Repeated splits are combined by twice the median p-value, a split that did not select the
    variable counting as 1. The interval holds the ratios that this test does not reject.

    Parameters
    ----------
    estimator : selector, model or pipeline
        Only its choice among the columns of ``X`` is used, and a skrisk model's curves and strata.
        They go into an unpenalised logistic or Cox model on the other half, whose missing values
        are multiply imputed.
    n_splits : int, default=50
        The number of random splits. One gives exact error rates, but depends much on the seed.
    horizon : float, optional
        With follow-up, events after this time are censored.
    categorical_features : list of names or positions, optional
        Integer-coded factors, besides those that a skrisk model in ``estimator`` declares.
    reference : mapping, optional
        Reference levels by column, in place of that model's.

    Returns
    -------
    SplitInference
        Its ``summary()`` is by term, its ``variables`` by column.

    References
    ----------
    Meinshausen, Meier and Bühlmann (2009), Journal of the American Statistical Association.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 10))
    >>> y = X[:, 3] + rng.logistic(size=400) > 0
    >>> table = split_inference(SelectKBest(k=2), X, y, n_splits=10, random_state=0).summary()
    >>> table.index[table["p"] < 0.05].tolist()
    ['x3']
    """
    cohort = read_cohort(X, y, estimator, options, event=event, directed=True)
    require_count(n_splits, "n_splits", 1)
    require_refittable(estimator)
    cohort = followed_to(by_participant(cohort), horizon)
    require_each_class(cohort, 4, "split_inference")
    table = cohort.table
    with Loop.start(None, **only(LoopOptions, options)) as loop:
        model, refitter = Refitter.of(estimator, cohort).whole(loop.generator(), loop.notes)
        trace = Trace.on(model, table)
        cohort = declaring(cohort, categorical_features, reference, trace)
        variables_at(cohort, {*np.flatnonzero(trace.selected), *cohort.table.references})
        records, resampling = loop.refit(
            refitter, partial(half, cohort), partial(_split, cohort), n_splits, "Splits"
        )
    splits = pd.DataFrame([(at, *x) for at in records for x in records[at]], columns=_RECORD)
    n_fitted = n_splits - resampling.n_failed
    variables = _by_variable(splits, n_fitted, table)
    variables.insert(0, "selected", trace.selected)
    summary = _by_term(splits, n_fitted, variables["frequency"])
    summary = summary.rename(columns={"odds_ratio": cohort.outcome.measure.name})
    return SplitInference(variables, splits, resampling, summary)


def _split(cohort: Cohort, model: Any, times: Floats, rng: Rng) -> list[tuple[Any, ...]]:
    """One ``_RECORD`` per term that ``model`` selected on its half, without the split's number."""
    trace, second = Trace.on(model, cohort.table, np.flatnonzero(times)), np.flatnonzero(times == 0)
    positions = np.setdiff1d(np.flatnonzero(trace.selected), cohort.strata_positions)
    columns = [x.column.take(second) for x in variables_at(cohort, positions) if x.term.width]
    if not (columns := [column for column in columns if not column.missing.all()]):
        return []
    other = cohort.part(second).with_columns(columns)
    design = _design(other, {cohort.table.names[at] for at in trace.curved})
    slopes, records = _estimate(design, other, rng), []
    n_complete = int(is_complete(columns, other.n_rows).sum())
    for column, term, block in zip(columns, design.main, design.slices, strict=True):
        own, names = slopes.take(block), term.coef_names
        if (contrast := term.average_slope()) is not None:
            # The curve's average slope means the same as a line's in other splits.
            own, names = own.transformed(contrast), names[:1]
        estimates = np.array([own.coef, own.se, own.interval_df])
        # Without rows at the reference level, the terms would be contrasts with another level.
        if isinstance(column, Factor) and column.codes.all():
            estimates[:2] = np.nan
        shared = (joint_test(slopes, block)[1], len(columns), n_complete)
        for name, *figures in zip(names, *estimates, strict=True):
            records.append((term.name, name, *figures, *shared))
    return records


def _design(half: Cohort, curved: set[str]) -> ModelTerms:
    """Curves for those of ``curved`` that have enough distinct values in this half."""
    terms = {term.name: term for term in ModelTerms.learn(half, keep_empty_levels=True).main}
    if names := [name for name in terms if name in curved]:
        terms |= {
            term.name: term for term in ModelTerms.learn(half.select(names), splines="auto").main
        }
    return ModelTerms(tuple(terms.values()))


def _estimate(design: ModelTerms, half: Cohort, rng: np.random.Generator) -> Estimates:
    """The half's own missing values are imputed from the half alone."""
    curved = [term.name for term in design.main if term.is_nonlinear]
    cohorts: Sequence[Cohort] = [half]
    if any(column.missing.any() for column in half.columns):
        seed = int(rng.integers(2**31))
        cohorts = impute_cohort(
            half, splines=curved, n_imputations=_N_IMPUTATIONS, random_state=seed
        )
    estimates, start = [], None
    for completed in cohorts:
        fit = fit_matrix(design.source(completed.table), completed, start=start)
        estimates.append(guarded_slopes(fit, design.slices))
        start = fit.coef
    return pooled(estimates, fit.complete_df)


def _majority(values: Floats, n_splits: int, otherwise: float) -> float:
    """The least value that half of the splits reach; those without one count as ``otherwise``."""
    present = np.sort(values[~np.isnan(values)])
    middle = (n_splits - 1) // 2
    return float(present[middle]) if middle < len(present) else otherwise


def _price(n_splits: int) -> float:
    """By Markov's inequality, k of n p-values are at most p with chance at most p * n / k."""
    return n_splits / ((n_splits + 1) // 2)


def _combined_p(p: Any, n_splits: int) -> float:
    return min(1.0, _price(n_splits) * _majority(np.asarray(p, dtype=float), n_splits, 1.0))


def _by_variable(splits: pd.DataFrame, n_splits: int, table: Table) -> pd.DataFrame:
    index = pd.Index(table.names, name="variable")
    variables = pd.DataFrame({"frequency": 0.0, "p": 1.0, "p_adjusted": 1.0}, index)
    for name, rows in splits.drop_duplicates(["split", "variable"]).groupby("variable"):
        variables.loc[name] = [
            len(rows) / n_splits,
            _combined_p(rows["p_variable"], n_splits),
            _combined_p(rows["p_variable"] * rows["n_selected"], n_splits),
        ]
    return variables


def _by_term(splits: pd.DataFrame, n_splits: int, frequency: pd.Series) -> pd.DataFrame:
    splits = splits.assign(n_terms=splits.groupby("split")["term"].transform("size"))
    combined = {
        term: (variable, share, *_combine_term(rows, n_splits))
        for variable, share in frequency[frequency >= 0.5].items()
        for term, rows in splits[splits["variable"] == variable].groupby("term", sort=False)
    }
    table = pd.DataFrame(combined.values(), pd.Index(combined, name="term"), _SUMMARY)
    return table.astype(dict.fromkeys(_SUMMARY[1:], float))


def _combine_term(rows: pd.DataFrame, n_splits: int) -> tuple[float, ...]:
    coef, se, dof, n_terms = rows[["coef", "se", "dof", "n_terms"]].to_numpy(dtype=float).T
    margin = stats.t.isf(0.025 / _price(n_splits), dof) * se
    lower = -_majority(margin - coef, n_splits, np.inf)
    upper = _majority(coef + margin, n_splits, np.inf)
    # Splits that disagree about the sign are no evidence together.
    sides = [2 * stats.t.sf(sign * coef / se, dof) for sign in (1, -1)]
    p, adjusted = (min(_combined_p(side * k, n_splits) for side in sides) for k in (1, n_terms))
    median = rows["coef"].dropna().median()
    with np.errstate(over="ignore"):
        return median, *np.exp([median, lower, upper]), p, adjusted
