"""Selection by refits, with curves, under weights and clusters, and for follow-up."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import comb, expit
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline

from benchmarks.simulations import cohorts
from benchmarks.simulations.selection import few_centres, fits, shares, straight, zou
from skrisk import follow_up
from skrisk.exceptions import InputError
from skrisk.linear_model import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    Cox,
    ElasticNetCox,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
)

LOGISTIC = [AdaptiveLassoLogistic(), GroupLassoLogistic(), ElasticNetLogistic(criterion="auto")]
COX = [
    AdaptiveLassoCox(method="lsa"),
    AdaptiveLassoCox(method="exact"),
    GroupLassoCox(adaptive=True),
    ElasticNetCox(criterion="auto"),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


@pytest.fixture(scope="module")
def followed():
    """Age and site raise the event's hazard, and frailty that of a competing cause."""
    rng, n = np.random.default_rng(0), 900
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["age", "frailty", "noise"])
    X["site"], X["sex"] = rng.choice(["north", "west"], n), rng.choice(["f", "m"], n)
    hazards = np.exp([0.7 * X["age"] + (X["site"] == "west"), X["frailty"]]) / 10
    times = np.ceil([rng.uniform(3, 12, n), *rng.exponential(1 / hazards)] * np.array(4)) / 4
    return X, times.min(axis=0), times.argmin(axis=0)


@pytest.fixture(scope="module")
def censored(followed):
    X, time, cause = followed
    return X, follow_up(time, cause == 1)


@each(LOGISTIC)
def test_auto_is_the_extended_bic_of_the_refit(model):
    X, y, _ = zou(np.random.default_rng(1), 400, 12)
    model = clone(model).fit(X, y)
    best = model.criterion_path_.argmin()
    assert model.alphas_[best] == model.alpha_
    kept = model.coef_path_ != 0
    assert best + 1 == len(kept) or (kept[best] != kept[best + 1]).any()
    k, n_cases = kept[best].sum(), min(y.sum(), 400 - y.sum())
    has_intercept = getattr(model, "method_", None) != "lsa"
    price = (k + has_intercept) * np.log(n_cases) + 2 * np.log(comb(12, k))
    assert k <= 4
    deviance = -2 * Logistic().fit(X[:, kept[best]], y).loglik_
    assert model.criterion_path_[best] == pytest.approx(deviance + price, abs=1e-3)


def test_auto_finds_a_pair_that_matters_only_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 10))
    X[:, 1] = X[:, 0] + 0.15 * X[:, 1]
    y = rng.random(3000) < expit(6 * (X[:, 0] - X[:, 1]))
    assert list(AdaptiveLassoLogistic().fit(X, y).selected_features_) == ["x0", "x1"]
    assert {"x0", "x1"} <= set(GroupLassoLogistic().fit(X, y).selected_features_)


@each([GroupLassoLogistic(), GroupLassoLogistic(adaptive=True)])
@pytest.mark.parametrize("n_true", [3, 45])
def test_ending_the_path_early_changes_no_choice(model, n_true):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 140))
    y = rng.random(4000) < expit(0.3 * X[:, :n_true].sum(axis=1))
    early = clone(model).fit(X, y)
    grid = early.alphas_[0] * (early.alphas_[1] / early.alphas_[0]) ** np.arange(100)
    whole = clone(model).set_params(alphas=grid).fit(X, y)
    assert len(early.alphas_) < 100 or n_true == 45
    assert early.get_support()[:n_true].all()
    np.testing.assert_allclose(early.coef_, whole.coef_, atol=1e-6)


def test_a_u_shape_is_a_curve_and_its_stand_in_is_dropped():
    model = GroupLassoLogistic(adaptive=True, splines="auto")
    found = shares(model, cohorts.u_shape, 10)
    assert found.loc["bmi", "curve"] == found.loc["smoker", "selected"] == 1
    assert found.loc["pill", "selected"] <= 0.1
    assert model.shapes_[["bmi", "smoker", "noise0"]].tolist() == ["curve", "line", "none"]
    assert model.feature_importances_.argmax() == 0


def test_straight_effects_stay_straight():
    for fit, _ in fits(GroupLassoLogistic(adaptive=True, splines="auto"), straight, 8):
        assert fit.shapes_.tolist() == ["line"] * 3 + ["none"] * 3


@pytest.mark.parametrize(
    ("splines", "forced", "shape"),
    [("auto", {"x5": 0}, "line"), ("auto", {"x5'": 0}, "curve"), (["x5"], {"x5": 0}, "curve")],
)
def test_what_is_forced_of_a_curve(splines, forced, shape):
    X, y, _ = straight(np.random.default_rng(0), 1500)
    model = GroupLassoLogistic(splines=splines, penalty_factor=forced).fit(X, y)
    assert model.shapes_["x5"] == shape


def test_without_a_penalty_curves_and_interactions_are_maximum_likelihood():
    data = cohorts.u_shape(np.random.default_rng(0), 1500)
    y, terms = data.pop("y"), {"splines": {"bmi": 5}, "interactions": [("bmi", "smoker")]}
    model = GroupLassoLogistic(alpha=1e-10, **terms).fit(data, y)
    expected = Logistic(**terms).fit(data, y).predict_proba(data)
    np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-6)


def test_kept_groups_have_the_users_labels():
    X, y, _ = zou(np.random.default_rng(0), 1000)
    groups = ["diet", "diet", "sleep", "work", "home", "home", "age", "town"]
    model = GroupLassoLogistic(groups=groups, adaptive=True).fit(X, y)
    assert model.selected_groups_ == ["diet", "work", "age"]


@each(LOGISTIC)
def test_traits_of_patients_are_not_selected_for_their_visits(model):
    found = shares(clone(model), cohorts.visits, 12, "patient_id")["selected"]
    assert found.pop("pressure") == 1
    assert found.mean() <= 0.05


def test_chance_differences_between_centres_do_not_crowd_out_an_effect():
    found = shares(GroupLassoLogistic(adaptive=True), few_centres, 10, "centre")["selected"]
    assert found.pop("smoker") == 1
    assert found.mean() <= 0.05


@each(LOGISTIC)
def test_copies_of_a_row_in_one_cluster_add_nothing(model):
    X, y, _ = zou(np.random.default_rng(0), 500, 20)
    rows = np.repeat(np.arange(500), 6)
    once, copied = clone(model).fit(X, y), clone(model).fit(X[rows], y[rows], cluster=rows)
    assert list(copied.selected_features_) == list(once.selected_features_)
    assert copied.criterion_path_.min() == pytest.approx(once.criterion_path_.min(), rel=0.02)
    fixed = clone(model).set_params(alpha=0.01)
    expected = clone(fixed).fit(X[rows], y[rows]).coef_
    np.testing.assert_array_equal(fixed.fit(X[rows], y[rows], cluster=rows).coef_, expected)


@pytest.mark.parametrize("criterion", ["auto", "bic"])
def test_weighting_the_cases_adds_no_evidence(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 30))
    y = rng.random(3000) < expit(X[:, :3].sum(axis=1) * 0.6 - 2.6)
    model = AdaptiveLassoLogistic(criterion=criterion)
    for weight in 9, 9.01:
        kept = model.fit(X, y, np.where(y, weight, 1)).selected_features_
        assert list(kept) == ["x0", "x1", "x2"]
    by_class = clone(model).set_params(class_weight={True: 9.01}).fit(X, y)
    np.testing.assert_allclose(by_class.coef_, model.coef_, atol=1e-8)


def test_a_sample_of_the_controls_keeps_the_evidence_of_every_case():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 5))
    y = rng.random(60_000) < expit(0.4 * X[:, 0] - 5.3)
    rows = y | (rng.random(60_000) < 0.01)
    model = AdaptiveLassoLogistic().fit(X[rows], y[rows], np.where(y[rows], 1, 100))
    assert list(model.selected_features_) == ["x0"]


@pytest.mark.parametrize("cv", [None, GroupKFold(3), KFold(3, shuffle=True, random_state=0)])
def test_folds_keep_clusters_whole(cv):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(200), 8)
    X, y = rng.normal(size=(200, 60))[who], (rng.random(200) < 0.3)[who]
    assert ElasticNetLogistic(cv=cv, alphas=20).fit(X, y, cluster=who).get_support().sum() <= 12


@pytest.mark.parametrize("ensemble", [BaggingClassifier, AdaBoostClassifier])
def test_ensembles(ensemble):
    X, y, _ = zou(np.random.default_rng(0), 400)
    model = ensemble(AdaptiveLassoLogistic(), n_estimators=4, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.85


@pytest.mark.filterwarnings("ignore:No features were selected")
@each([*LOGISTIC, ElasticNetLogistic(), ElasticNetLogistic(max_features=2)])
def test_after_a_selector_that_kept_nothing(model):
    X, y, _ = zou(np.random.default_rng(0), 100)
    pipeline = make_pipeline(GroupLassoLogistic(alpha=10), clone(model)).fit(X, y)
    np.testing.assert_allclose(pipeline.predict_proba(X)[:, 1], y.mean())


@each(COX)
def test_cox_models_select_the_events_variables_and_model_each_cause(model, followed):
    X, time, cause = followed
    y = follow_up(time, cause, event=1)
    model = clone(model).fit(X, y)
    assert list(model.selected_features_) == ["age", "site"]
    assert model.summary(cause=2).query("coef != 0").index.tolist() == ["frailty"]
    expected = Cox().fit(X, y).predict_risk(X, [5])
    assert np.abs(model.predict_risk(X, [5]) - expected).mean() < 0.035
    assert len(pickle.dumps(model)) < 30_000


@each(COX)
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_without_a_penalty_they_are_cox_regression(model, followed, ties):
    X, time, cause = followed
    y = follow_up(time, cause, event=1, entry=time * np.linspace(0, 0.6, len(X)))
    weights, options = (
        np.tile([0.5, 1, 2.5], 300),
        {"ties": ties, "strata": "sex", "splines": ["age"]},
    )
    model = clone(model).set_params(alpha=0, **options).fit(X, y, weights)
    expected = Cox(**options).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    np.testing.assert_allclose(model.predict_risk(X, [4]), expected.predict_risk(X, [4]), atol=1e-7)


def test_strata_pass_to_the_next_model_unselected(censored):
    pipeline = make_pipeline(GroupLassoCox(strata="sex"), Cox(strata="sex")).fit(*censored)
    assert list(pipeline[0].selected_features_) == ["age", "site"]
    assert list(pipeline[1].feature_names_in_) == ["age", "site", "sex"]


def test_cross_validated_partial_likelihood(censored):
    X, y = censored
    folds = list(KFold(3).split(X))
    model = ElasticNetCox(alphas=[0.02], cv=folds, ties="breslow", tol=1e-9).fit(X, y)

    def loglik(eta, y):
        at_risk = (y["time"] >= y["time"][:, None]) @ np.exp(eta)
        return (eta - np.log(at_risk)) @ y["event"]

    losses = []
    for train, test in folds:
        eta = ElasticNetCox(alpha=0.02, ties="breslow").fit(X.iloc[train], y[train]).predict(X)
        losses.append((loglik(eta[train], y[train]) - loglik(eta, y)) / len(test))
    assert model.criterion_path_[0] == pytest.approx(np.mean(losses), abs=1e-7)


def test_a_cox_scorer_equals_a_grid_search(censored):
    def scoring(model, X, y):
        return model.score(X, y) - model.predict_risk(X, [3]).mean()

    alphas, options = [0.05, 0.005], {"cv": KFold(3), "scoring": scoring}
    search = GridSearchCV(ElasticNetCox(), {"alpha": alphas}, **options).fit(*censored)
    model = ElasticNetCox(alphas=alphas, tol=1e-9, **options).fit(*censored)
    np.testing.assert_allclose(-model.criterion_path_, search.cv_results_["mean_test_score"], 1e-6)


def test_max_features_limits_the_columns_of_every_cause(followed):
    X, time, cause = followed
    model = ElasticNetCox(max_features=2).fit(X, follow_up(time, cause, event=1))
    assert list(model.selected_features_) == ["age", "site"]
    assert not model.summary(cause=2).loc["frailty", "coef"]


def test_a_rare_competing_cause_needs_no_folds(followed):
    X, time, cause = followed
    cause = np.where(np.arange(len(X)) == np.argmax(cause == 2), 2, cause % 2)
    risks = ElasticNetCox().fit(X, follow_up(time, cause, event=1)).predict_risk(X, [9], cause=2)
    assert 0 < risks.mean() < 0.01


@each(COX)
def test_cox_models_take_sparse_input(model, censored):
    X, y = pd.get_dummies(censored[0], drop_first=True, dtype=float).to_numpy(), censored[1]
    expected = clone(model).fit(X, y).coef_
    np.testing.assert_allclose(clone(model).fit(sparse.csr_array(X), y).coef_, expected, atol=1e-6)


def test_a_drug_given_late_is_not_selected():
    for seed in range(5):
        data = cohorts.late_drug(np.random.default_rng(seed))
        y = follow_up(data.pop("years"), data.pop("y"))
        model = GroupLassoCox(adaptive=True, splines="auto").fit(data, y)
        assert model.shapes_[["age", "drug"]].tolist() == ["line", "none"]


def test_splitting_follow_up_into_rows_changes_no_selection(censored):
    X, y = censored
    rows, cuts = np.repeat(np.arange(len(X)), 2), np.outer(y["time"], [0, 0.5, 1])
    split = follow_up(
        cuts[:, 1:].ravel(), np.outer(y["event"], [0, 1]).ravel(), entry=cuts[:, :2].ravel()
    )
    whole = GroupLassoCox().fit(X, y)
    model = GroupLassoCox().fit(X.iloc[rows], split, cluster=rows)
    assert list(model.selected_features_) == list(whole.selected_features_) == ["age", "site"]


def test_the_other_kind_of_outcome_is_refused(censored):
    X, y = censored
    for fit in partial(GroupLassoCox().fit, X, y["event"]), partial(GroupLassoLogistic().fit, X, y):
        with pytest.raises(InputError, match=r"follow.up"):
            fit()
