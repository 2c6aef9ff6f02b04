"""Simulated biobanks: many correlated variables, few effects and a rare outcome."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy.special import ndtri

from skrisk._data.sklearn_private import Interval, validate_params
from skrisk._outcomes import follow_up as as_follow_up
from skrisk._typing import Floats, Ints, Seed
from skrisk.datasets._draws import COHORT_CONSTRAINTS, count_cases, excess_liability, generator
from skrisk.exceptions import InputError

_BLOCK_COLUMNS = 20
_CHUNK_CELLS = 1 << 17
_DAYS_TO_CLOSE = (5 * 365, 15 * 365)
_CONSTRAINTS = {
    **COHORT_CONSTRAINTS,
    "n_features": [Interval(Integral, 1, None, closed="left")],
    "n_informative": [Interval(Integral, 0, None, closed="left")],
}


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def make_biobank(
    n_samples: int = 100_000,
    n_features: int = 931,
    *,
    prevalence: float = 0.02,
    n_informative: int = 40,
    follow_up: bool = False,
    dtype: DTypeLike = np.float64,
    as_frame: bool = False,
    return_coef: bool = False,
    random_state: Seed = None,
) -> tuple[Any, ...]:
    """Simulate a biobank: many correlated variables, few effects and a rare outcome.

    Columns are standard normal, with correlation 0.36 inside each block of 20. Every second one
    is then cut to 0/1, with between 2% and 50% ones. The outcome follows a logistic model whose
    k-th effect, counting from 0, is ``0.5 * 0.93**k``, with a random sign and on a random column.

    Parameters
    ----------
    n_samples : int, default=100000
        The number of rows.
    n_features : int, default=931
        The number of columns.
    prevalence : float, default=0.02
        The share of cases, exact up to rounding. There is at least one case and one control.
    n_informative : int, default=40
        The number of columns with an effect, if there are that many.
    follow_up : bool, default=False
        Make ``y`` a ``skrisk.follow_up`` in whole days, and the effects log hazard ratios.
        Follow-up closes after 5 to 15 years, at random.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of ``X``. A seed gives the same cohort in both.
    as_frame : bool, default=False
        Return a DataFrame with columns ``x0``, ``x1``, ... and a Series.
    return_coef : bool, default=False
        Return the true coefficients too.
    random_state : int, RandomState or None, default=None
        Seeds the simulation.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The variables, in C order. Nothing else of this size is allocated.
    y : ndarray of shape (n_samples,)
        The outcome: 0 or 1, or a structured array with ``follow_up``.
    coef : ndarray of shape (n_features,)
        The log odds ratio, or log hazard ratio, per unit of each column; only with ``return_coef``.

    Examples
    --------
    >>> from skrisk.datasets import make_biobank
    >>> X, y = make_biobank(1000, 60, random_state=0)
    >>> X.shape, int(y.sum())
    ((1000, 60), 20)
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InputError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    rng = generator(random_state)
    coef = _effects(n_features, n_informative, rng)
    cuts = -ndtri(rng.uniform(0.02, 0.5, n_features // 2))
    X, log_odds = np.empty((n_samples, n_features), dtype), np.empty(n_samples)
    step = max(1, _CHUNK_CELLS // n_features)
    for start in range(0, n_samples, step):
        chunk = _correlated_normals(min(step, n_samples - start), n_features, rng)
        chunk[:, 1::2] = chunk[:, 1::2] > cuts
        X[start : start + step], log_odds[start : start + step] = chunk, chunk @ coef
    y, days = _outcome(log_odds, prevalence, follow_up, rng)
    if as_frame:
        names = [f"x{position}" for position in range(n_features)]
        X, y = pd.DataFrame(X, columns=names, copy=False), pd.Series(y, name="case")
    cohort = X, y if days is None else as_follow_up(days, y)
    return (*cohort, coef) if return_coef else cohort


@validate_params(  # type: ignore[untyped-decorator]
    {**_CONSTRAINTS, "missing": [Interval(Real, 0, 1, closed="left")]},
    prefer_skip_nested_validation=True,
)
def make_biobank_frame(
    n_samples: int = 50_000,
    n_features: int = 200,
    *,
    prevalence: float = 0.05,
    n_informative: int = 40,
    missing: float = 0.1,
    follow_up: bool = False,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Simulate a biobank's export: mixed variables in small types, with missing values.

    The variables and effects are those of ``make_biobank``, but every tenth column is a factor of
    3 to 8 equally common levels, whose effect rises evenly from the first level to the last.

    Parameters
    ----------
    n_samples : int, default=50000
    n_features : int, default=200
    prevalence : float, default=0.05
        The share of cases, exact up to rounding.
    n_informative : int, default=40
        The number of columns with an effect, if there are that many.
    missing : float, default=0.1
        The share of values that every third column lacks, completely at random.
    follow_up : bool, default=False
        Add ``days``, to the event or to censoring; the effects are then log hazard ratios.
    random_state : int, RandomState or None, default=None
        Seeds the simulation.

    Returns
    -------
    DataFrame
        ``case`` (0 or 1), ``days`` if asked for, and columns named by kind and position: float32
        ``number0``, int8 ``flag1`` (nullable if incomplete), categorical ``factor9``, and so on.
        ``attrs["effects"]`` has the true effect of each column that has one: per unit, or of a
        factor's last level against its first.

    Examples
    --------
    >>> from skrisk.datasets import make_biobank_frame
    >>> data = make_biobank_frame(1000, 30, random_state=0)
    >>> data.shape, int(data["case"].sum()), int(data.isna().any().sum())
    ((1000, 31), 50, 10)
    """
    rng = generator(random_state)
    coef, log_ratio, columns = _effects(n_features, n_informative, rng), np.zeros(n_samples), {}
    for at, effect in enumerate(coef):
        if at % _BLOCK_COLUMNS == 0:
            shared = 0.6 * rng.standard_normal(n_samples, np.float32)
        kind, values, column = _variable(
            at, shared + 0.8 * rng.standard_normal(n_samples, np.float32), rng
        )
        log_ratio += effect * values
        if missing and at % 3 == 2:
            column = pd.array(column, "Int8") if kind == "flag" else column
            column[rng.random(n_samples, np.float32) < missing] = np.nan
        columns[f"{kind}{at}"] = column
    y, days = _outcome(log_ratio, prevalence, follow_up, rng)
    outcome = {"case": y.astype(np.int8)} | ({} if days is None else {"days": days})
    data = pd.DataFrame(outcome | columns, copy=False)
    data.attrs["effects"] = {name: float(x) for name, x in zip(columns, coef, strict=True) if x}
    return data


def _variable(position: int, latent: Floats, rng: np.random.Generator) -> tuple[str, Any, Any]:
    """A column's kind, the values that its effect multiplies, and the column as stored."""
    if position % 10 == 9:
        n_levels = int(rng.integers(3, 9))
        codes = np.searchsorted(ndtri(np.arange(1, n_levels) / n_levels), latent)
        return (
            "factor",
            codes / (n_levels - 1),
            pd.Categorical.from_codes(codes, list("abcdefgh"[:n_levels])),
        )
    if position % 2:
        flags = (latent > -ndtri(rng.uniform(0.02, 0.5))).astype(np.int8)
        return "flag", flags, flags
    return "number", latent, latent


def _effects(n_features: int, n_informative: int, rng: np.random.Generator) -> Floats:
    informative, coef = rng.permutation(n_features)[:n_informative], np.zeros(n_features)
    coef[informative] = rng.choice([-0.5, 0.5], len(informative))
    coef[informative] *= 0.93 ** np.arange(len(informative))
    return coef


def _outcome(
    log_ratio: Floats, prevalence: float, follow_up: bool, rng: np.random.Generator
) -> tuple[Ints, Ints | None]:
    """Who is a case and, with ``follow_up``, the days to the event or to the close of follow-up."""
    if not follow_up:
        return (excess_liability(log_ratio, prevalence, rng) > 0).astype(np.int64), None
    close = rng.uniform(*_DAYS_TO_CLOSE, len(log_ratio))
    progress = rng.exponential(np.exp(-log_ratio)) / close
    # The constant baseline hazard is the one that gives the share of events that was asked for.
    progress /= np.sort(progress)[count_cases(prevalence, len(close)) - 1 :][:2].mean()
    return (progress < 1).astype(np.int64), np.ceil(close * progress.clip(max=1)).astype(np.int32)


def _correlated_normals(n_rows: int, n_columns: int, rng: np.random.Generator) -> Floats:
    blocks = np.arange(n_columns) // _BLOCK_COLUMNS
    values = rng.standard_normal((n_rows, n_columns))
    values *= 0.8
    values += rng.normal(0, 0.6, (n_rows, blocks[-1] + 1)).take(blocks, axis=1)
    return values
