"""What the simulated cohorts share."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_random_state

from skrisk._data.sklearn_private import Interval
from skrisk._typing import Floats, Seed

COHORT_CONSTRAINTS = {
    "n_samples": [Interval(Integral, 2, None, closed="left")],
    "prevalence": [Interval(Real, 0, 1, closed="neither")],
    "random_state": ["random_state"],
}


def count_cases(prevalence: float, n_rows: int) -> int:
    return int(np.clip(round(prevalence * n_rows), 1, n_rows - 1))


def excess_liability(log_odds: Floats, prevalence: float, rng: np.random.Generator) -> Floats:
    """The logistic model's latent variable, less the cut above which the asked share lies."""
    liability = log_odds + rng.logistic(size=len(log_odds))
    n_cases = count_cases(prevalence, len(liability))
    return np.asarray(liability - np.sort(liability)[-n_cases - 1 :][:2].mean())


def generator(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31, dtype=np.int64))
