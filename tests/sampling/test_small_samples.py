"""A sample of few rows is not judged as if it were the cohort."""

import numpy as np
import pytest

from skrisk import Logistic, ResampledClassifier
from skrisk.exceptions import InputError


def test_whole_weights_are_refused_by_the_size_of_the_cohort_and_not_of_the_sample():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(60, 1)), np.arange(60) % 4 == 0, rng.integers(20, 900, 60)
    plain, declared = (
        ResampledClassifier(Logistic(weight_kind=kind), random_state=0)
        for kind in (None, "sampling")
    )
    risks = plain.fit(X, y, weights).predict_proba(X)
    assert plain.n_kept_ <= 45
    np.testing.assert_allclose(risks, declared.fit(X, y, weights).predict_proba(X))
    with pytest.raises(InputError, match="weight_kind="):
        plain.fit(X[:40], y[:40], weights[:40])
