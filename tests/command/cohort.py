"""One simulated cohort, which the tests save in many ways."""

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from skrisk import epi

N = 300
_rng = np.random.default_rng(0)
COHORT = pd.DataFrame(
    {
        "age": _rng.integers(35, 80, N),
        "smoker": _rng.integers(2, size=N),
        "health": _rng.integers(1, 5, N),
    }
)
_eta = -2.5 + 0.05 * (COHORT["age"] - 55) + 0.9 * COHORT["smoker"] + 0.5 * COHORT["health"]
COHORT["ill"] = (_rng.logistic(size=N) < _eta).astype(int)
HEALTH = dict(enumerate(["Very good", "Good", "Fair", "Bad"], 1))


def assert_ratios(table, data=COHORT, **options):
    features = list(data.columns.drop("ill"))
    expected = epi.odds_ratio_table(data, "ill", features, splines=None, missing="drop", **options)
    assert_frame_equal(table, expected)
