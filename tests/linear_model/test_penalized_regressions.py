"""Penalised linear and Poisson regression. Data other than R's references are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrisk import load_model, save_model
from skrisk.linear_model import (
    AdaptiveLassoLinear,
    AdaptiveLassoPoisson,
    ElasticNetLinear,
    ElasticNetPoisson,
    GroupLassoLinear,
    GroupLassoPoisson,
    Linear,
    Poisson,
)
from tests.r_reference import assert_close, cases, load

LINEAR = [AdaptiveLassoLinear(), GroupLassoLinear(), ElasticNetLinear(alphas=20, cv=3)]
POISSON = [AdaptiveLassoPoisson(), GroupLassoPoisson(), ElasticNetPoisson(alphas=20, cv=3)]


def simulated(model, n_rows=400, n_noise=3, shape=np.inf, seed=0):
    """X, y and the other arguments of ``fit``; counts are negative binomial of this ``shape``."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"site": rng.choice(list("abc"), n_rows), "age": rng.normal(50, 10, n_rows)})
    noise = pd.DataFrame(rng.normal(size=(n_rows, n_noise))).add_prefix("noise")
    X, effect = X.join(noise), 0.06 * X["age"] + (X["site"] == "c")
    if "Linear" in type(model).__name__:
        return X, rng.normal(10 * effect, 4), {}
    years = rng.uniform(0.5, 4, n_rows)
    frailty = 1 if np.isinf(shape) else rng.gamma(shape, 1 / shape, n_rows)
    return X, rng.poisson(years * frailty * np.exp(effect - 3)), {"person_time": years}


@pytest.mark.parametrize("copies", [1, 30], ids=["small", "compiled"])
@pytest.mark.parametrize(
    ("kind", "case"),
    [
        (ElasticNetLinear, cases("linear")["pbc_albumin"]),
        (ElasticNetPoisson, cases("poisson")["mgus2_rate_ratio"]),
    ],
)
def test_the_path_is_glmnets(kind, case, copies):
    data, expected = pd.concat([load(case)] * copies, ignore_index=True), case["results"]["lasso"]
    time = {key: data[name] for key, name in case["options"].items() if key == "person_time"}
    model = kind(l1_ratio=1, alphas=expected["lambda"], criterion="bic", tol=1e-9)
    model.fit(data[case["features"]], data[case["outcome"]], **time)
    assert_close(model.coef_path_.T, list(expected["coef"].values()), 1e-6)
    assert_close(model.intercept_path_, expected["intercept"], 1e-6)


@pytest.mark.parametrize("criterion", ["auto", "aic", "bic", "ebic", "cv"])
@pytest.mark.parametrize("model", LINEAR + POISSON, ids=repr)
def test_every_criterion_finds_the_effects_and_counts_are_repeated_rows(model, criterion):
    X, y, time = simulated(model)
    model = clone(model).set_params(criterion=criterion, cv=None, alphas=20)
    assert {"site", "age"} <= set(model.fit(X, y, **time).selected_features_)
    assert model.score(X, y, **time) > 0.5
    if criterion != "cv":
        rows = np.repeat(np.arange(400), counts := np.arange(400) % 3)
        repeated = model.fit(X.iloc[rows], y[rows], **{k: x[rows] for k, x in time.items()}).coef_
        counted = model.set_params(weight_kind="counts").fit(X, y, counts, **time).coef_
        np.testing.assert_allclose(counted, repeated, atol=1e-6)


@pytest.mark.parametrize(("model", "plain"), [(LINEAR[1], Linear()), (POISSON[1], Poisson())])
def test_copies_within_clusters_count_once_and_the_choice_is_refitted(model, plain):
    X, y, time = simulated(model, n_noise=15)
    rows = np.repeat(np.arange(400), 10)
    copied = X.iloc[rows], y[rows], {key: x[rows] for key, x in time.items()}
    assert len(clone(model).fit(*copied[:2], **copied[2]).selected_features_) > 2
    model = clone(model).fit(*copied[:2], cluster=rows, **copied[2])
    assert list(model.selected_features_) == ["site", "age"]
    expected = plain.fit(X[["site", "age"]], y, **time).predict(X[["site", "age"]])
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-7)


@pytest.mark.parametrize("model", LINEAR, ids=repr)
@pytest.mark.parametrize(("shift", "unit"), [(1e6, 1), (0, 1e-6), (0, 1e6)])
def test_the_outcomes_origin_and_unit_change_nothing(model, shift, unit):
    X, y, _ = simulated(model)
    moved = clone(model).fit(X, shift + unit * y).coef_ / unit
    np.testing.assert_allclose(moved, clone(model).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("model", POISSON[:2], ids=repr)
def test_overdispersed_counts_let_no_more_noise_in(model):
    tables = [simulated(model, n_noise=20, shape=1, seed=seed) for seed in range(10)]
    kept = [
        sum(len(x.fit(X, y, **time).selected_features_) - 2 for X, y, time in tables)
        for x in (clone(model), clone(model).set_params(criterion="bic"))
    ]
    assert 0 <= kept[0] <= 4 < 40 < kept[1]


@pytest.mark.parametrize("model", LINEAR[:2], ids=repr)
def test_more_columns_than_rows_do_not_give_a_perfect_fit(model):
    X, y, _ = simulated(model, n_rows=50, n_noise=100)
    assert {"age"} <= set(clone(model).fit(X, y).selected_features_) <= {"site", "age"}


def test_a_scorer_judges_rates_by_their_person_time():
    X, y, time = simulated(POISSON[2])
    own = clone(POISSON[2]).fit(X, y, **time)
    scored = clone(own).set_params(scoring="neg_mean_poisson_deviance").fit(X, y, **time)
    ratios = scored.criterion_path_ * time["person_time"].mean() / (2 * own.criterion_path_)
    np.testing.assert_allclose(ratios, 1, atol=0.02)


@pytest.mark.parametrize("model", [LINEAR[0], POISSON[1], POISSON[2]], ids=repr)
def test_partitions_give_the_model_of_the_whole_table(model):
    dask = pytest.importorskip("dask.array")
    X, y, time = simulated(model)
    X = X.drop(columns="site").to_numpy()
    model = clone(model).set_params(alphas=4)
    parts = {key: dask.from_array(x, 200) for key, x in time.items()}
    lazy = clone(model).fit(dask.from_array(X, (200, -1)), dask.from_array(y, 200), **parts)
    np.testing.assert_allclose(lazy.coef_, model.fit(X, y, **time).coef_, atol=1e-7)


@pytest.mark.parametrize("model", [LINEAR[2], POISSON[0]], ids=repr)
def test_a_model_file_predicts_the_same(model, tmp_path):
    X, y, time = simulated(model)
    save_model(model := clone(model).fit(X, y, **time), tmp_path / "model.json")
    np.testing.assert_allclose(load_model(tmp_path / "model.json").predict(X), model.predict(X))


# Many checks fit noise, where selecting nothing is right.
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(LINEAR + POISSON)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
