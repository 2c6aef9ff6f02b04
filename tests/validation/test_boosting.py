from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest

from benchmarks.simulations.cohorts import proxy, u_shape, visits
from skrisk.exceptions import InputError
from skrisk.linear_model import AdaptiveLassoLogistic, GroupLassoLogistic
from skrisk.validation import confirm_with_boosting, screen_interactions
from tests.validation.cohorts import clinic, encoded, families, normals, simulated


def noise(rng, n, age):
    return pd.DataFrame(
        {
            "age": age,
            "skewed": rng.lognormal(0, 2, n),
            "rare": rng.random(n) < 0.03,
            "levels": pd.Categorical(rng.integers(30, size=n)),
            "gappy": np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
            "like_age": 0.8 * age + 0.6 * rng.normal(size=n),
        }
    )


def test_noise_of_every_type_is_confirmed_no_more_than_stated():
    rng, tables = np.random.default_rng(0), []
    for seed in range(60):
        X = noise(rng, 800, rng.normal(size=800))
        y = 1.5 * X["age"] + rng.logistic(size=800) > 1
        tables.append(confirm_with_boosting(DummyClassifier(), X, y, random_state=seed).summary())
    assert all(table.loc["age", "confirmed"] for table in tables)
    assert sum(table["confirmed"].drop("age").any() for table in tables) <= 6
    assert (pd.concat(tables).drop("age")["p"] < 0.05).mean() <= 0.08


def test_the_table_shows_where_boosting_and_the_lasso_agree():
    X, _ = normals(1500)
    y = X[:, 0] + X[:, 1] ** 2 + np.random.default_rng(1).logistic(size=1500) > 1
    result = confirm_with_boosting(AdaptiveLassoLogistic(), X, y, random_state=0)
    table = result.summary()
    assert table["agreement"].sort_index().tolist() == ["both", "boosting only", *["neither"] * 3]
    assert sorted(result.confirmed) == ["x0", "x1"]
    assert (table["confirmed"] == (table["importance"] > table["baseline"])).all()
    assert table["rank"].is_monotonic_increasing


def test_text_missing_and_degenerate_columns(as_frame):
    X, y = clinic(1000)
    X = as_frame(X.assign(constant=1.0, one_level="a", empty=np.nan))
    model = encoded(SelectKBest(k=2)).set_params(columntransformer__remainder="drop")
    table = confirm_with_boosting(model, X, y, random_state=0).summary()
    assert table.index[table["confirmed"]].tolist() == ["age", "smoking"]
    assert (table.loc[["constant", "one_level", "empty"], "p"] == 1).all()
    assert len(screen_interactions(X, y, random_state=0).summary()) == 6


def test_a_factor_with_more_levels_than_boosting_takes():
    X, y = normals(1500, 2)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(code=np.arange(1500) % 300)
    options = {"categorical_features": ["code"], "random_state": 0}
    assert sorted(confirm_with_boosting(DummyClassifier(), X, y, **options).confirmed) == ["a", "b"]


def test_groups_stop_relatives_from_confirming_noise():
    X, y, groups = families(60, 12)
    assert confirm_with_boosting(DummyClassifier(), X, y, random_state=0).confirmed
    options = {"groups": groups, "random_state": 0}
    assert not confirm_with_boosting(DummyClassifier(), X, y, **options).confirmed


def test_visits_confirm_what_varies_by_visit_and_no_trait():
    confirmed = []
    for seed in range(8):
        X, y = simulated(visits, seed)
        options = {"groups": X.pop("patient_id"), "random_state": seed}
        confirmed += confirm_with_boosting(DummyClassifier(), X, y, **options).confirmed
    assert confirmed.count("pressure") == 8
    # At most 5% of the 40 traits.
    assert len(confirmed) <= 8 + 2


def test_gaps_that_go_with_the_outcome_are_reported_and_confirm_nothing():
    X, y = normals(3000, 3)
    rng = np.random.default_rng(1)
    X = pd.DataFrame(X, columns=["a", "b", "lab"]).assign(kind=rng.choice([*"pqr"], 3000))
    for name, chance in {"lab": 0.1 + 0.5 * y, "kind": 0.1 + 0.5 * y, "b": 0.2}.items():
        X[name] = X[name].mask(rng.random(3000) < chance)
    result = confirm_with_boosting(DummyClassifier(), X, y, random_state=0)
    assert sorted(result.confirmed) == ["a", "b"]
    assert sorted(result.informative_missingness) == ["kind", "lab"]
    assert np.isnan(result.summary().loc["a", "missingness_p"])


@pytest.mark.parametrize(
    ("generator", "true", "false"), [(proxy, "lab", "proxy"), (u_shape, "bmi", "pill")]
)
def test_a_stand_in_is_not_confirmed(generator, true, false):
    for seed in range(3):
        X, y = simulated(generator, seed)
        confirmed = confirm_with_boosting(DummyClassifier(), X, y, random_state=0).confirmed
        assert true in confirmed
        assert false not in confirmed


def test_a_third_variables_curve_is_no_interaction_of_its_correlates():
    rng, n_wrong = np.random.default_rng(0), 0
    for seed in range(10):
        z = rng.normal(size=3000)
        X = np.column_stack([z, 0.7 * z[:, None] + 0.7 * rng.normal(size=(3000, 2))])
        y = 0.7 * z**2 + rng.logistic(size=3000) > 2
        n_wrong += bool(screen_interactions(X, y, n_pairs=3, random_state=seed).significant)
    assert n_wrong <= 1


def test_a_true_interaction_is_found_on_other_rows_and_raises_the_auc():
    X, _ = clinic(3000)
    effect = (X["age"] - 60) / 10 * np.where(X["smoking"] == "never", 1, -0.5)
    y = effect + np.random.default_rng(1).logistic(size=3000) > 1
    result = screen_interactions(X, y, n_pairs=3, random_state=0)
    top = result.summary().iloc[0]
    assert result.significant == [("age", "smoking")]
    assert (top["df"], top["p_adjusted"]) == (2, 3 * top["p"])
    assert top["auc_change"] == pytest.approx(result.auc["difference"])
    assert result.auc["lower"] > 0.05
    assert sorted([*result.proposing_rows, *result.testing_rows]) == list(range(3000))
    GroupLassoLogistic(interactions=result.significant, alphas=3).fit(X.drop(columns="bmi"), y)


def test_the_testing_half_plays_no_part_in_the_proposal():
    X, y = normals(400, 6)
    first = screen_interactions(X, y, n_pairs=3, random_state=0)
    X[first.testing_rows] = np.random.default_rng(1).permuted(X[first.testing_rows], axis=0)
    second = screen_interactions(X, y, n_pairs=3, random_state=0)
    scores = [result.summary()["score"].sort_index() for result in (first, second)]
    pd.testing.assert_series_equal(*scores)


def test_a_curved_main_effect_is_no_interaction():
    rng, n_wrong = np.random.default_rng(0), 0
    for seed in range(20):
        X = noise(rng, 1500, rng.normal(size=1500)).drop(columns="levels")
        y = X["age"] + X["age"] ** 2 + rng.logistic(size=1500) > 2
        n_wrong += bool(screen_interactions(X, y, n_pairs=3, random_state=seed).significant)
    assert n_wrong <= 2


@pytest.mark.parametrize(
    "function", [screen_interactions, partial(confirm_with_boosting, DummyClassifier())]
)
def test_bad_input_is_refused(function):
    X, y = clinic()
    with pytest.raises(InputError, match="'id' looks like an ID"):
        function(X.assign(id=X.index), y)
    with pytest.raises(InputError, match="alpha"):
        function(X, y, alpha=5)
    with pytest.raises(InputError, match="at least 10 rows"):
        function(X, np.arange(len(y)) < 5)
    with pytest.raises(InputError, match="sparse"):
        function(sparse.csr_array(X[["age"]]), y)


def test_interactions_need_two_columns_and_enough_rows():
    with pytest.raises(InputError, match="no pair"):
        screen_interactions(normals()[0][:, :1], normals()[1])
    with pytest.raises(InputError, match="Select variables first"):
        screen_interactions(*normals(100, 50))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_screening_refuses_a_column_that_cannot_be_squared(scale):
    X, y = normals(p=3)
    with pytest.raises(InputError, match=r"'x2'.*Rescale"):
        screen_interactions(X * [1, 1, scale], y)
