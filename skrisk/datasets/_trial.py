"""A simulated prevention trial with known effects."""

from typing import Any

import numpy as np
import pandas as pd

from skrisk._data.sklearn_private import validate_params
from skrisk._typing import Seed
from skrisk.datasets._draws import COHORT_CONSTRAINTS, excess_liability, generator

# VITAL's margins by race. The last two rows are fitted to its shares of participants under 65
# (38%, 70%, 45%) and with a BMI above 25 (65%, 85%, 75%).
_RACES = ["white", "black", "hispanic"]
_RACE_SHARE = np.array([0.751, 0.206, 0.043])
_FEMALE_SHARE = np.array([0.48, 0.62, 0.35])
_SMOKER_SHARE = np.array([0.05, 0.14, 0.06])
_MEAN_YEARS_OVER_50 = np.array([17.9, 12.1, 16.9])
_MEDIAN_BMI = np.array([26.85, 30.2, 28.3])
_FOLLOW_UP_YEARS = 5.0


@validate_params(COHORT_CONSTRAINTS, prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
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
    random_state : int, RandomState or None, default=None
        Seeds the simulation.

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
    rng = generator(random_state)
    X = _participants(n_samples, rng)
    log_odds = (
        0.04 * X["age"]
        + 0.02 * X["bmi"]
        + 0.40 * (X["sex"] == "male")
        + 0.45 * (X["smoking"] == "yes")
        - 0.20 * (X["race"] != "white")
    )
    excess = excess_liability(log_odds.to_numpy(), prevalence, rng)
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
