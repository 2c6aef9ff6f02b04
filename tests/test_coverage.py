import pytest

from benchmarks.simulations.inference import logistic, rates, strata, survival, trial

N_RUNS = 300


@pytest.mark.parametrize("experiment", [logistic, strata, trial, survival])
def test_intervals_cover_and_tests_keep_their_size(experiment):
    found = rates(experiment, N_RUNS)
    is_error = found.index.str.match("test|false")
    errors = found.where(is_error, 1 - found)
    # More than 25 errors have a chance of 0.5% at a true rate of 5%, and of 81% at one of 10%.
    assert (errors * N_RUNS).round().max() <= 25
    assert errors.mean() < 0.065
