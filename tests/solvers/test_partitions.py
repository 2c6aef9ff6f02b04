"""Fits on Dask partitions, against the same rows in memory. Data are simulated."""

import os
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

import skrisk
from skrisk import epi, metrics, validation
from skrisk._solvers.rows.partitions import Partitions
from skrisk.exceptions import InputError, MissingCodeWarning, SeparationWarning

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

# One partition is empty, one has a single row, and the last has no case and only one site.
EDGES = [0, 1000, 1000, 1001, 1200]


@pytest.fixture(autouse=True)
def _in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), EDGES[-1]
    is_last = np.arange(n) >= EDGES[-2]
    frame = pd.DataFrame(
        {
            "age": rng.normal(60, 8, n),
            "dose": rng.gamma(2, size=n).astype(np.float32),
            "site": np.where(is_last, "west", rng.choice(["north", "east", "west"], n)),
            "grade": pd.Categorical(rng.choice(["low", "high"], n), ["low", "unused", "high"]),
            "smoker": rng.random(n) < 0.3,
            "stage": rng.integers(1, 4, n).astype(np.int8),
        }
    )
    eta = 0.06 * (frame["age"] - 60) + 0.8 * frame["smoker"] + 0.7 * (frame["site"] == "east")
    case = (rng.random(n) < expit(eta - 1)) & ~is_last
    time = np.ceil(100 * rng.exponential(size=n) / np.exp(eta))
    weights = rng.choice([0, 0.5, 1, 3.2], n)
    return frame.assign(case=case.astype(int), time=time, weight=weights)


def cut(frame):
    parts = [frame.iloc[a:b] for a, b in pairwise(EDGES)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0])


def features(frame):
    return frame.drop(columns=["case", "time", "weight"])


def outcome(model, frame):
    is_cox = hasattr(model, "ties")
    return skrisk.follow_up(frame["time"], frame["case"]) if is_cox else frame["case"]


def assert_same_fit(model, people, *, weighted=False):
    local, spread = (
        clone(model).fit(features(x), outcome(model, x), x["weight"] if weighted else None)
        for x in (people, cut(people))
    )
    pd.testing.assert_frame_equal(spread.summary(), local.summary(), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(spread.feature_importances_, local.feature_importances_, atol=1e-7)
    return local, spread


SHORT = {"alphas": 6, "alpha_min_ratio": 0.15}
MODELS = [
    (skrisk.Logistic(categorical_features=["stage"], reference={"site": "west"}), False),
    (skrisk.Logistic(interactions=[("age", "site")], class_weight="balanced"), True),
    (skrisk.Cox(strata="stage"), True),
    (skrisk.ElasticNetLogistic(cv=StratifiedKFold(2), **SHORT), True),
    (skrisk.AdaptiveLassoLogistic(criterion="bic"), False),
    (skrisk.GroupLassoLogistic(interactions=[("age", "smoker")], **SHORT), True),
    (skrisk.ElasticNetCox(cv=2, ties="breslow", **SHORT), False),
    (skrisk.AdaptiveLassoCox(), False),
    (skrisk.GroupLassoCox(strata="grade", penalty_factor={"dose": 0}, **SHORT), True),
]


@pytest.mark.parametrize(("model", "weighted"), MODELS)
def test_partitions_give_the_fit_in_memory(model, weighted, people):
    local, spread = assert_same_fit(model, people, weighted=weighted)
    X, is_cox = features(people), hasattr(model, "ties")
    calls = [("predict", ()), ("predict_risk", ([20, 50],)) if is_cox else ("predict_proba", ())]
    for name, arguments in calls:
        lazy = getattr(spread, name)(cut(X), *arguments)
        assert isinstance(lazy, da.Array)
        np.testing.assert_allclose(lazy.compute(), getattr(local, name)(X, *arguments), atol=1e-6)


@pytest.mark.parametrize("model", [skrisk.Linear, skrisk.Poisson])
@pytest.mark.parametrize("partitioned", [cut, lambda people: merged(people)])
def test_so_do_those_of_a_continuous_outcome_and_a_count(model, partitioned, people):
    def fit(frame, **options):
        if model is skrisk.Linear:
            return model(**options).fit(features(frame), frame["time"], frame["weight"])
        return model(**options).fit(features(frame), frame["case"], person_time=frame["time"])

    local, spread = fit(people), fit(partitioned(people))
    pd.testing.assert_frame_equal(spread.summary(), local.summary(), rtol=1e-6, atol=1e-8)
    X = features(people)
    np.testing.assert_allclose(spread.predict(cut(X)).compute(), local.predict(X), rtol=1e-6)
    if model is skrisk.Linear:
        with pytest.raises(InputError, match="variance='corrected'"):
            fit(cut(people), variance="corrected")


def merged(people):
    left, right = people.iloc[:, :3].reset_index(), people.iloc[::-1, 3:].reset_index()
    parts = (dd.from_pandas(x.reset_index(drop=True), 4) for x in (left, right))
    return next(parts).merge(next(parts), on="index", shuffle_method="disk").drop(columns="index")


def reordered(people):
    return cut(people).map_partitions(lambda part: part.sample(frac=1))


@pytest.mark.parametrize(
    ("model", "unordered"),
    [
        (skrisk.Logistic(), merged),
        (skrisk.Cox(), merged),
        (skrisk.GroupLassoLogistic(**SHORT), reordered),
        (skrisk.Cox(), reordered),
    ],
)
def test_rows_without_a_fixed_order_are_paired_rightly(model, unordered, people):
    local, spread = (
        clone(model).fit(features(x), outcome(model, x), x["weight"])
        for x in (people, unordered(people))
    )
    pd.testing.assert_frame_equal(spread.summary(), local.summary(), rtol=1e-6, atol=1e-8)
    lazy = unordered(people)
    with pytest.raises(InputError, match=r"no fixed order.*persist"):
        clone(model).fit(features(lazy), outcome(model, lazy.compute()))
    if not hasattr(model, "ties"):
        expected = local.score(features(people), people["case"])
        assert spread.score(features(lazy), lazy["case"]) == expected


def test_a_level_without_cases_gets_firths_estimate(people):
    rare = np.where((people["case"] == 0) & (people.index % 40 == 0), "south", people["site"])
    X, y = pd.DataFrame({"site": rare}), people["case"]
    with pytest.warns(SeparationWarning, match="site"):
        local, spread = (skrisk.Logistic().fit(x, y) for x in (X, dd.from_pandas(X, 2)))
    assert spread.firth_
    np.testing.assert_allclose(spread.coef_, local.coef_, atol=1e-6)


def test_counts_and_tests_by_variable_need_no_rows(people):
    counted = people.assign(weight=np.ceil(people["weight"]))
    fits = assert_same_fit(skrisk.Logistic(weight_kind="counts"), counted, weighted=True)
    pd.testing.assert_frame_equal(*(fit.term_tests() for fit in fits), rtol=1e-5)


def test_bad_cells_in_any_partition_are_named(people):
    model, rows = skrisk.ElasticNetLogistic(), people.index
    for changes, message in [
        ({"age": people["age"].mask(rows.isin([5, 1100]))}, r"'age' \(2\)"),
        ({"site": people["site"].mask(rows == 1000)}, r"'site' \(1\)"),
        ({"age": people["age"].mask(rows == 1100, np.inf)}, "'age' holds infinity"),
        ({"site": rows.map("P{}".format)}, "'site' looks like an ID"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(cut(features(people.assign(**changes))), people["case"])
    with pytest.raises(InputError, match="inconsistent numbers"):
        model.fit(cut(features(people)), people["case"][:-1])
    coded = features(people.assign(age=people["age"].mask(rows % 30 == 0, 999)))
    with pytest.warns(MissingCodeWarning, match="'age'"):
        skrisk.Logistic().fit(cut(coded), people["case"])


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: skrisk.RobustLogistic().fit(X, y),
        lambda X, y: skrisk.Logistic(splines=["age"]).fit(X, y),
        lambda X, y: skrisk.Logistic().fit(X, y, cluster=y),
        lambda X, y: skrisk.Logistic().fit(X, y).predict_interval(X),
        lambda X, y: skrisk.Logistic().fit(X, y).diagnostics(),
        lambda X, y: skrisk.ElasticNetLogistic(scoring="roc_auc").fit(X, y),
        lambda X, y: skrisk.RepresentativeUnderSampler().fit_resample(X, y),
        lambda X, y: skrisk.preprocessing.FrameImputer().fit(X),
        lambda X, y: skrisk.RiskFactorStudy("smoker").fit(X),
        lambda X, y: validation.bootstrap_validate(skrisk.Logistic(), X, y),
        lambda X, y: epi.odds_ratio_table(X, "smoker", ["age"]),
        lambda X, y: metrics.auc_interval(y, X["age"]),
    ],
)
def test_what_needs_the_rows_refuses_to_gather_them(call, people):
    spread = cut(people)
    with pytest.raises(InputError, match="never gathers"):
        call(features(spread), spread["case"])


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def block(seed, n_rows=25_000, n_columns=100):
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns))


def made_on_the_workers(n_blocks, n_rows):
    blocks = [dask.delayed(block)(seed, n_rows) for seed in range(n_blocks)]
    X = da.concatenate([da.from_delayed(part, (n_rows, 100), float) for part in blocks]).persist()
    noise = da.random.default_rng(0).logistic(size=len(X), chunks=n_rows)
    return X, (X[:, 0] - X[:, 1] + noise > 2).astype(int)


def test_the_client_holds_less_than_a_quarter_of_the_table(client):
    models = (
        skrisk.Logistic(),
        skrisk.ElasticNetLogistic(alphas=3, alpha_min_ratio=0.5, criterion="bic"),
    )
    with dask.config.set(scheduler=client):
        X, y = made_on_the_workers(4, 25_000)
        for model in models:
            clone(model).fit(X[:25_000], y[:25_000])
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < X.nbytes / 4
        X, y = dask.compute(X, y)
    for model in models:
        np.testing.assert_allclose(model.coef_, clone(model).fit(X, y).coef_, atol=1e-6)


def test_a_worker_killed_during_the_fit_changes_nothing(client, monkeypatch):
    model, total, passes = (
        skrisk.ElasticNetLogistic(alphas=8, criterion="bic"),
        Partitions.total,
        [],
    )

    def killing(self, *arguments):
        passes.append(len(passes))
        if len(passes) == 5:
            doomed = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[doomed], 9)
        return total(self, *arguments)

    with dask.config.set(scheduler=client):
        X, y = made_on_the_workers(4, 1000)
        undisturbed, before = clone(model).fit(X, y), set(client.run(os.getpid).values())
        monkeypatch.setattr(Partitions, "total", killing)
        model.fit(X, y)
    assert before - set(client.run(os.getpid).values())
    np.testing.assert_array_equal(model.coef_path_, undisturbed.coef_path_)
