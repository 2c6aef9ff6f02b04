import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skrisk import validation
from skrisk.exceptions import InputError, ResamplingWarning
from skrisk.linear_model import Logistic
from tests.validation.cohorts import clinic, normals


def every_summary(**options):
    X, y = normals(200, 4)
    model = make_pipeline(SelectFromModel(ExtraTreesClassifier(3)), Logistic())
    options["random_state"] = 0
    results = [
        validation.bootstrap_validate(model, X, y, n_resamples=6, **options),
        validation.stability(model, X, y, n_resamples=6, **options),
        validation.split_inference(model, X, y, n_splits=6, **options),
        validation.confirm_with_boosting(model, X, y, **options),
        validation.rank_factors(LogisticRegression(), X, y, n_resamples=6, **options),
        validation.screen_interactions(X, y, n_pairs=3, **options),
        validation.compare_models({"model": model, "score": 0}, X, y, cv=3, **options),
    ]
    return [result.summary() for result in results]


@pytest.fixture(scope="module")
def one_job():
    return every_summary(n_jobs=1)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


def assert_identical(actual, expected):
    for left, right in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(left, right, check_exact=True)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_two_jobs_give_identical_results(one_job, backend):
    with joblib.parallel_config(backend=backend):
        assert_identical(every_summary(n_jobs=2), one_job)


def test_frames_reach_other_processes(as_frame):
    X, y = clinic()
    X = as_frame(X.drop(columns="bmi"))
    one, two = (
        validation.stability(Logistic(), X, y, n_resamples=4, n_jobs=n_jobs, random_state=0)
        for n_jobs in (1, 2)
    )
    assert_identical([two.summary()], [one.summary()])


def test_dask_gives_identical_results(one_job, client):
    with joblib.parallel_config(backend="dask"):
        assert_identical(every_summary(), one_job)


class Tracked(pd.DataFrame):
    """Counts how often each process unpickles it."""

    n_arrivals = 0

    def __setstate__(self, state):
        Tracked.n_arrivals += 1
        super().__setstate__(state)


def arrivals():
    return Tracked.n_arrivals


def test_dask_receives_the_data_once_per_worker(client):
    X, y = normals(2000)
    with joblib.parallel_config(backend="dask"):
        validation.bootstrap_validate(ExtraTreesClassifier(2), Tracked(X), y, n_resamples=40)
    assert max(client.run(arrivals).values()) == 1


class Fragile(DummyClassifier):
    """Raises unless enough of the rows that it needs are drawn."""

    def __init__(self, needs=1, error=ArithmeticError):
        super().__init__()
        self.needs, self.error = needs, error

    def fit(self, X, y):
        if np.isin([0, 1], X[:, 0]).sum() < self.needs:
            raise self.error("a row is gone")
        return super().fit(X, y)


NUMBERED = np.arange(100.0)[:, None], np.arange(100) % 2


def test_failures_are_counted_and_reported():
    with pytest.warns(ResamplingWarning, match="of 200 resamples failed.*a row is gone"):
        result = validation.bootstrap_validate(Fragile(), *NUMBERED, random_state=0)
    report = result.resampling
    assert 10 < report.n_failed == len(report.failures) <= 40
    assert sorted([*report.failures.index, *result.replicates.index]) == list(range(200))
    assert set(report.failures) == {"ArithmeticError: a row is gone"}


def test_too_many_failures_are_an_error():
    with pytest.raises(InputError, match=r"Too many.*a row is gone"):
        validation.bootstrap_validate(Fragile(2), *NUMBERED, random_state=0)


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemError])
def test_an_interrupt_is_not_a_failure(interrupt):
    with pytest.raises(interrupt):
        validation.bootstrap_validate(Fragile(2, interrupt), *NUMBERED, random_state=0)
    with pytest.raises(interrupt):
        validation.compare_models({"fragile": Fragile(3, interrupt)}, *NUMBERED)


@pytest.mark.parametrize(
    "function",
    [
        validation.bootstrap_validate,
        validation.stability,
        validation.split_inference,
        validation.confirm_with_boosting,
    ],
)
def test_bad_data_is_reported_before_any_resample(function):
    with pytest.raises(InputError, match=r"^X has missing values.*'bmi'"):
        function(Logistic(), *clinic())


def test_warnings_in_resamples_are_counted():
    X, y = clinic(200)
    X = X.drop(columns="bmi").assign(site=["rare", "rare", *["usual"] * 198])
    y = np.r_[0, 1, y[2:]]
    report = validation.bootstrap_validate(Logistic(), X, y, n_resamples=30, random_state=0)
    assert report.resampling.n_failed == 0
    assert report.resampling.warnings["UnseenLevelWarning"] > 0


def test_no_resample_leaves_a_value_for_every_row():
    """Each leaves its predictions of 2,000 rows, for their instability."""
    X, y = normals(60_000, 2)
    peaks = []
    for n_resamples in (5, 60):
        tracemalloc.start()
        validation.bootstrap_validate(DummyClassifier(), X, y, n_resamples=n_resamples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3 * y.nbytes


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_is_shown_on_request(capsys, verbose):
    validation.bootstrap_validate(Logistic(), *normals(), n_resamples=3, verbose=verbose)
    assert ("3/3" in capsys.readouterr().err) == verbose


def test_dask_goes_on_after_too_many_failures(client):
    with joblib.parallel_config(backend="dask"):
        with pytest.raises(InputError, match="Too many"):
            validation.bootstrap_validate(Fragile(2), *NUMBERED, random_state=0)
        result = validation.bootstrap_validate(Fragile(0), *NUMBERED, n_resamples=10)
    assert len(result.replicates) == 10


def test_only_a_resample_may_lack_the_values_for_a_spline():
    dose, y = np.arange(200.0) % 3, np.arange(200) % 2
    options = {"n_resamples": 10, "random_state": 0}
    with pytest.raises(InputError, match="too few distinct values"):
        validation.bootstrap_validate(Logistic(splines=[0]), dose[:, None], y, **options)
    dose[:2] = 3
    result = validation.bootstrap_validate(
        Logistic(splines={0: [0, 1, 2, 3]}), dose[:, None], y, **options
    )
    assert result.resampling.n_failed == 0
