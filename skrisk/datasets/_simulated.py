"""Simulated cohorts with known effects: a prevention trial, and biobanks."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy.special import ndtri
from sklearn.utils import check_random_state

from skrisk._data.sklearn_private import Interval, validate_params
from skrisk._options import documented
from skrisk._outcomes import follow_up as as_follow_up
from skrisk._typing import Floats, Ints, Seed
from skrisk.exceptions import InputError

# VITAL's margins by race. The last two rows are fitted to its shares of participants under 65
# (38%, 70%, 45%) and with a BMI above 25 (65%, 85%, 75%).
_RACES = ["white", "black", "hispanic"]
_RACE_SHARE = np.array([0.751, 0.206, 0.043])
_FEMALE_SHARE = np.array([0.48, 0.62, 0.35])
_SMOKER_SHARE = np.array([0.05, 0.14, 0.06])
_MEAN_YEARS_OVER_50 = np.array([17.9, 12.1, 16.9])
_MEDIAN_BMI = np.array([26.85, 30.2, 28.3])
_FOLLOW_UP_YEARS = 5.0
_BLOCK_COLUMNS = 20
_CHUNK_CELLS = 1 << 17
_DAYS_TO_CLOSE = (5 * 365, 15 * 365)
_CONSTRAINTS = {
    "n_samples": [Interval(Integral, 2, None, closed="left")],
    "prevalence": [Interval(Real, 0, 1, closed="neither")],
    "n_features": [Interval(Integral, 1, None, closed="left")],
    "n_informative": [Interval(Integral, 0, None, closed="left")],
    "missing": [Interval(Real, 0, 1, closed="left")],
    "random_state": ["random_state"],
}
_SHARED = """
    Parameters
    ----------
    n_informative : int, default=40
        The number of columns with an effect, if there are that many.
    random_state : int, RandomState or None, default=None
        Seeds the simulation.
    """


@documented(_SHARED)
@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def make_cohort(
    n_samples: int = 23_245,
    *,
    prevalence: float = 0.063,
    follow_up: bool = False,
    return_X_y: bool = False,
    random_state: Seed = None,
) -> Any:
    """Simulate a cancer prevention trial with known effects.

    The margins are those of the VITAL trial; the rows and the effects are simulated. The log odds
    of cancer are a constant plus::

        0.04 age + 0.02 bmi + 0.40 sex[male] + 0.45 smoking[yes]
        - 0.20 race[black] - 0.20 race[hispanic] + 0 treatment[active]

    Parameters
    ----------
    n_samples : int, default=23245
        The number of participants.
    prevalence : float, default=0.063
        The share of cases, exact up to rounding. There is at least one case and one control.
    follow_up : bool, default=False
        Add ``time``: years to the diagnosis, or 5 for those without one. It gives the outcome
        away, so it is never part of ``X``.
    return_X_y : bool, default=False
        Return the variables and the outcome apart.

    Returns
    -------
    data : DataFrame of shape (n_samples, 7) or (n_samples, 8)
        ``cancer`` (0 or 1), ``age`` (whole years), ``bmi``, and the categorical ``sex``,
        ``smoking``, ``race`` and ``treatment``. With ``return_X_y``, the tuple ``(X, y)``, or
        ``(X, y, time)`` if ``follow_up`` is set too.

    Examples
    --------
    >>> from skrisk.datasets import make_cohort
    >>> X, y = make_cohort(return_X_y=True, random_state=0)
    >>> list(X.columns), int(y.sum())
    (['age', 'bmi', 'sex', 'smoking', 'race', 'treatment'], 1464)
    """
    rng = _generator(random_state)
    X = _participants(n_samples, rng)
    log_odds = (
        0.04 * X["age"]
        + 0.02 * X["bmi"]
        + 0.40 * (X["sex"] == "male")
        + 0.45 * (X["smoking"] == "yes")
        - 0.20 * (X["race"] != "white")
    )
    excess = _excess_liability(log_odds.to_numpy(), prevalence, rng)
    parts = [X, pd.Series(excess > 0, name="cancer", dtype=np.int64)]
    if follow_up:
        # The odds of a diagnosis by time t are then proportional to t.
        parts.append(pd.Series(_FOLLOW_UP_YEARS * np.exp(-excess.clip(min=0)), name="time"))
    return tuple(parts) if return_X_y else pd.concat([parts[1], X, *parts[2:]], axis=1)


def _participants(n_samples: int, rng: np.random.Generator) -> pd.DataFrame:
    race = rng.choice(len(_RACES), n_samples, p=_RACE_SHARE)
    is_male = rng.random(n_samples) >= _FEMALE_SHARE[race]
    smokes = rng.random(n_samples) < _SMOKER_SHARE[race]
    years_over_50 = _MEAN_YEARS_OVER_50[race] * np.where(is_male, 0.92, 1.08)
    age = 50 + rng.gamma(5, years_over_50 / 5)
    factor = pd.Categorical.from_codes
    columns = {
        "age": age.clip(max=100).round().astype(np.int64),
        "bmi": (_MEDIAN_BMI[race] * rng.lognormal(0, 0.18, n_samples)).round(1),
        "sex": factor(is_male.astype(int), ["female", "male"]),
        "smoking": factor(smokes.astype(int), ["no", "yes"]),
        "race": factor(race, _RACES),
        "treatment": factor(rng.permutation(n_samples) % 2, ["placebo", "active"]),
    }
    return pd.DataFrame(columns)


@documented(_SHARED)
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
    n_samples, n_features : int, default=100000, 931
    prevalence : float, default=0.02
        The share of cases, exact up to rounding. There is at least one case and one control.
    follow_up : bool, default=False
        Make ``y`` a ``skrisk.follow_up`` in whole days, and the effects log hazard ratios.
        Follow-up closes after 5 to 15 years, at random.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of ``X``. A seed gives the same cohort in both.
    as_frame : bool, default=False
        Return a DataFrame with columns ``x0``, ``x1``, ... and a Series.
    return_coef : bool, default=False
        Return the true coefficients too.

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
    rng = _generator(random_state)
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


@documented(_SHARED)
@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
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
    n_samples, n_features : int, default=50000, 200
    prevalence : float, default=0.05
        The share of cases, exact up to rounding.
    missing : float, default=0.1
        The share of values that every third column lacks, completely at random.
    follow_up : bool, default=False
        Add ``days``, to the event or to censoring; the effects are then log hazard ratios.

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
    rng = _generator(random_state)
    coef, log_ratio, columns = _effects(n_features, n_informative, rng), np.zeros(n_samples), {}
    for at, effect in enumerate(coef):
        if at % _BLOCK_COLUMNS == 0:
            shared = 0.6 * rng.standard_normal(n_samples, np.float32)
        latent = shared + 0.8 * rng.standard_normal(n_samples, np.float32)
        kind, values, column = _variable(at, latent, rng)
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
        factor = pd.Categorical.from_codes(codes, list("abcdefgh"[:n_levels]))
        return "factor", codes / (n_levels - 1), factor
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
        return (_excess_liability(log_ratio, prevalence, rng) > 0).astype(np.int64), None
    close = rng.uniform(*_DAYS_TO_CLOSE, len(log_ratio))
    progress = rng.exponential(np.exp(-log_ratio)) / close
    # The constant baseline hazard is the one that gives the share of events that was asked for.
    progress /= np.sort(progress)[_count_cases(prevalence, len(close)) - 1 :][:2].mean()
    return (progress < 1).astype(np.int64), np.ceil(close * progress.clip(max=1)).astype(np.int32)


def _correlated_normals(n_rows: int, n_columns: int, rng: np.random.Generator) -> Floats:
    blocks = np.arange(n_columns) // _BLOCK_COLUMNS
    values = rng.standard_normal((n_rows, n_columns))
    values *= 0.8
    values += rng.normal(0, 0.6, (n_rows, blocks[-1] + 1)).take(blocks, axis=1)
    return values


def _count_cases(prevalence: float, n_rows: int) -> int:
    return int(np.clip(round(prevalence * n_rows), 1, n_rows - 1))


def _excess_liability(log_odds: Floats, prevalence: float, rng: np.random.Generator) -> Floats:
    """The logistic model's latent variable, less the cut above which the asked share lies."""
    liability = log_odds + rng.logistic(size=len(log_odds))
    n_cases = _count_cases(prevalence, len(liability))
    return np.asarray(liability - np.sort(liability)[-n_cases - 1 :][:2].mean())


def _generator(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31, dtype=np.int64))
