import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from skrisk._cohort import Cohort
from skrisk._pipelines import fold_weights, holdout, partition
from skrisk.exceptions import InputError

RNG = np.random.default_rng(0)
X, Y, CLUSTER = RNG.normal(size=(200, 1)), RNG.random(200) < 0.2, RNG.integers(40, size=200)
WEIGHTS = RNG.uniform(0.5, 2, 200) * (np.arange(200) % 10 > 0)
COHORT = Cohort.read(X, Y, sample_weight=WEIGHTS, cluster=CLUSTER)


def is_constant_in_clusters(values):
    return (
        len(set(zip(COHORT.sampling.units, values, strict=True))) == COHORT.sampling.units.max() + 1
    )


def test_draws_keep_clusters_whole():
    rng = np.random.default_rng(1)
    for draw in COHORT.sampling.resample(rng), partition(COHORT, 3, rng), holdout(COHORT, 0.3, rng):
        assert is_constant_in_clusters(draw)
        assert len(set(draw)) > 1


@pytest.mark.parametrize("cv", [4, GroupKFold(4), KFold(4), StratifiedKFold(4)])
def test_folds_keep_clusters_whole_and_test_each_row_once(cv):
    folds = list(fold_weights(cv, COHORT))
    assert len(folds) == 4
    np.testing.assert_allclose(sum(test for _, test in folds), COHORT.weights.values)
    for train, test in folds:
        assert is_constant_in_clusters(test > 0)
        np.testing.assert_allclose(train.values + test, COHORT.weights.values)


def test_a_splitter_by_group_needs_clusters():
    with pytest.raises(InputError, match="cluster="):
        list(fold_weights(GroupKFold(), Cohort.read(X, Y)))
