"""What the models select, on the simulated designs and on awkward tables."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from group_lasso import LogisticGroupLasso
from scipy import sparse
from scipy.special import comb, expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold

from benchmarks.optimality import worst_violation
from benchmarks.simulations.selection import DESIGNS, factors, protective, rates, snps, zou
from skrisk import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    Cox,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
    follow_up,
)
from skrisk.datasets import make_biobank
from skrisk.exceptions import InputError, SeparationWarning, UnseenLevelWarning

MODELS = {
    "adaptive": AdaptiveLassoLogistic(),
    "exact": AdaptiveLassoLogistic(method="exact"),
    "group": GroupLassoLogistic(),
    "adaptive group": GroupLassoLogistic(adaptive=True),
    "elastic net": ElasticNetLogistic(criterion="bic"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 4)), columns=["age", "bmi", "noise", "more"])
    X["site"] = rng.choice(["north", "south", "west"], 600)
    log_odds = X["age"] + 0.7 * X["bmi"] + 1.5 * (X["site"] == "west") - 1.5
    return X, (rng.random(600) < expit(log_odds)).to_numpy().astype(int)


@pytest.mark.parametrize(
    ("estimator", "simulate", "runs", "measure", "least"),
    [
        (AdaptiveLassoLogistic(criterion="bic"), partial(zou, n=200), 150, "exact", 0.72),
        (AdaptiveLassoLogistic(), DESIGNS["200 x 8"], 60, "exact", 0.8),
        (AdaptiveLassoLogistic(), DESIGNS["200 x 400"], 15, "exact", 0.85),
        (AdaptiveLassoLogistic(), DESIGNS["2,000 x 40"], 20, "exact", 0.95),
        (AdaptiveLassoLogistic(), partial(zou, n=1000), 40, "exact", 0.88),
        (AdaptiveLassoLogistic(), partial(zou, n=1000), 20, "lsa", 0.8),
        (AdaptiveLassoLogistic(), partial(zou, n=200, p=40), 20, "all", 0.95),
        (
            AdaptiveLassoLogistic(criterion="bic"),
            partial(zou, n=200, p=40, true=(0, 1, 2)),
            40,
            "all",
            0.95,
        ),
        (AdaptiveLassoLogistic(), protective, 20, "all", 0.95),
        (GroupLassoLogistic(), factors, 30, "exact", 0.6),
        (GroupLassoLogistic(adaptive=True), factors, 30, "exact", 0.93),
    ],
)
def test_selection_rates(estimator, simulate, runs, measure, least):
    assert rates(estimator, simulate, runs)[measure] >= least


def test_only_a_true_interaction_is_kept():
    model = GroupLassoLogistic(interactions=[("snp1", "snp2")])
    for strength, share in (0, 0), (1.2, 1):
        found = rates(model, partial(snps, interaction=strength), 8)
        assert (found["all"], found["interaction"]) == (1, share)
    assert model.selected_interactions_ == [("snp1", "snp2")]
    assert model.term_names_[-1] == "snp1[aa]:snp2[aa]"


@pytest.mark.parametrize("shift", [0, 2000, 1e9])
def test_interactions_reach_maximum_likelihood_whatever_the_means(cohort, shift):
    X, y = cohort
    terms = pd.get_dummies(X, dtype=float, drop_first=True)
    for name in "bmi", "site_south", "site_west":
        terms[f"age:{name}"] = terms["age"] * terms[name]
    X = X.assign(age=X["age"] + shift)
    pairs = [("age", "bmi"), ("site", "age")]
    model = GroupLassoLogistic(alpha=1e-10, interactions=pairs).fit(X, y)
    expected = Logistic().fit(terms, y).predict_proba(terms)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_a_pure_interaction_selects_both_parents():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    y = np.random.default_rng(1).random(2000) < expit(1.5 * X["a"] * X["c"])
    model = GroupLassoLogistic(interactions="all", adaptive=True).fit(X, y)
    assert model.selected_interactions_ == [("a", "c")]
    assert list(model.transform(X)) == ["a", "c"]
    assert model.feature_importances_ == pytest.approx([1.5, 0, 1.5], abs=0.25)


def test_one_snp_coded_twice(model):
    X, y, _ = snps(np.random.default_rng(0), 0)
    X["dominant"] = X["snp1"] != "AA"
    assert {"snp1", "dominant"} & set(model.fit(X, y).selected_features_)


def test_complete_separation_selects_the_separating_column(model):
    X = np.random.default_rng(0).normal(size=(200, 5))
    assert model.fit(X, X[:, 2] > 0).feature_importances_.argmax() == 2
    assert model.score(X, X[:, 2] > 0) > 0.97


def test_constants_get_zero_and_copies_change_nothing(model, cohort):
    X, y = cohort
    if isinstance(model, ElasticNetLogistic):
        model.set_params(l1_ratio=1)
    expected = model.fit(X, y).predict_proba(X)
    wider = X.assign(constant=0.1, text="same", months=3 - 12 * X["age"])
    np.testing.assert_allclose(model.fit(wider, y).predict_proba(wider), expected, atol=1e-7)
    assert not model.feature_importances_[-3:].any()


def test_a_full_one_hot_block(model, cohort):
    X, y = cohort
    kept = set(model.fit(pd.get_dummies(X), y).selected_features_)
    assert {"age", "bmi", "site_west"} <= kept


def test_groups_of_indicators_equal_the_factor(cohort):
    X, y = cohort
    expected = GroupLassoLogistic().fit(X, y).predict_proba(X)
    encoded = pd.get_dummies(X, dtype=float)
    for table in encoded, sparse.csr_array(encoded):
        model = GroupLassoLogistic(groups=["a", "b", "n", "m", "s", "s", "s"]).fit(table, y)
        np.testing.assert_allclose(model.predict_proba(table), expected, atol=1e-7)


def test_groups_of_one_are_the_lasso(cohort):
    X, y = cohort[0].drop(columns="site"), cohort[1]
    lasso = ElasticNetLogistic(l1_ratio=1, criterion="auto").fit(X, y)
    np.testing.assert_allclose(GroupLassoLogistic().fit(X, y).coef_path_, lasso.coef_path_)


@pytest.mark.filterwarnings("ignore:::group_lasso")
def test_group_lasso_agrees_with_the_group_lasso_package():
    X, y, _ = zou(np.random.default_rng(0), 300, 9)
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(300)
    groups = np.array([0, 0, 0, 1, 2, 2, 3, 3, 3])
    # It fits a column of coefficients per class, so its penalty acts as root 2 times ours.
    options = {"l1_reg": 0, "n_iter": 1000, "tol": 1e-7, "supress_warning": True}
    peer = LogisticGroupLasso(groups, 0.08 / np.sqrt(2), random_state=0, **options).fit(X, y)
    model = GroupLassoLogistic(alpha=0.08, groups=groups).fit(X, y)
    theirs = np.diff(peer.intercept_.ravel()), np.diff(peer.coef_).T
    # The package's own violation of the optimality conditions sets how close the two can be.
    assert worst_violation(X, y, np.array([0.08]), *theirs, groups=groups) < 1e-3
    np.testing.assert_allclose(model.coef_, theirs[1], atol=1e-4)
    assert list(model.get_support()) == list(theirs[1][0] != 0) != [True] * 9


def test_yuan_lin_degrees_of_freedom(cohort):
    X, y = cohort
    model = GroupLassoLogistic(criterion="bic").fit(X, y)
    ratios = model.feature_importances_ / Logistic().fit(X, y).feature_importances_
    df = 1 + np.count_nonzero(ratios) + ratios[-1]
    deviance = -2 * model.predict_log_proba(X)[np.arange(600), y].sum()
    assert model.criterion_path_.min() == pytest.approx(deviance + np.log(600) * df, abs=1e-6)


def test_ebic_charges_for_the_number_of_models(cohort):
    bic, ebic = (
        ElasticNetLogistic(criterion=name, tol=1e-9).fit(*cohort) for name in ("bic", "ebic")
    )
    charge = 2 * np.log(comb(6, np.count_nonzero(bic.coef_path_, axis=1)))
    np.testing.assert_allclose(ebic.criterion_path_ - bic.criterion_path_, charge, atol=1e-6)


def test_own_alphas_give_the_same_path(model, cohort):
    again = clone(model.fit(*cohort)).set_params(alphas=model.alphas_).fit(*cohort)
    np.testing.assert_array_equal(again.coef_path_, model.coef_path_)
    fixed = clone(model).set_params(alpha=model.alpha_).fit(*cohort)
    (on_path,) = model.coef_path_[model.alphas_ == model.alpha_]
    np.testing.assert_allclose(fixed.coef_[0], on_path, atol=1e-7)


def test_a_huge_penalty_leaves_the_prevalence_and_forced_columns(model, cohort):
    X, y = cohort
    model.set_params(alpha=1e6)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X)[:, 1], y.mean())
    model.set_params(penalty_factor={"noise": 0, "site": 0}).fit(X, y)
    assert list(model.selected_features_) == ["noise", "site"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean())


def test_an_infinite_penalty_factor_excludes(model, cohort):
    assert "age" not in model.set_params(penalty_factor={0: np.inf}).fit(*cohort).selected_features_


def test_a_forced_column_that_separates_is_named(cohort):
    X, y = cohort
    X = X.assign(biopsy=y * (np.arange(600) < 40))
    with pytest.warns(SeparationWarning, match="biopsy"):
        GroupLassoLogistic(penalty_factor={"biopsy": 0}).fit(X, y)


def test_lsa_without_a_maximum_says_so():
    X = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.warns(SeparationWarning, match="exact method"):
        assert AdaptiveLassoLogistic(method="lsa").fit(X, X[:, 0] > 0).method_ == "exact"


@pytest.mark.parametrize("gamma", [0.5, 1, 2])
def test_the_exact_adaptive_lasso_is_a_weighted_lasso(cohort, gamma):
    X, y = pd.get_dummies(cohort[0], drop_first=True, dtype=float), cohort[1]
    weights = Logistic().fit(X, y).feature_importances_ ** -gamma
    lasso = ElasticNetLogistic(alpha=0.004, l1_ratio=1, penalty_factor=weights).fit(X, y)
    adaptive = AdaptiveLassoLogistic(alpha=0.004, method="exact", gamma=gamma).fit(X, y)
    np.testing.assert_allclose(adaptive.coef_, lasso.coef_, atol=1e-7)


def test_frequency_weights_are_repeated_rows(model, cohort):
    X, y = cohort
    counts = np.random.default_rng(0).integers(0, 4, 600)
    rows = np.repeat(np.arange(600), counts)
    repeated = clone(model).fit(X.iloc[rows], y[rows])
    model.set_params(weight_kind="counts").fit(X, y, counts)
    np.testing.assert_allclose(model.coef_, repeated.coef_, atol=1e-7)
    assert model.criterion_path_.min() == pytest.approx(repeated.criterion_path_.min())


def test_sampling_weights_count_by_their_effective_size(model, cohort):
    expected = clone(model).fit(*cohort)
    model.fit(*cohort, np.full(600, 1234.5))
    assert model.criterion_path_.min() == pytest.approx(expected.criterion_path_.min())


def test_units_and_storage_change_nothing(model, cohort, as_frame):
    X, y = cohort
    expected = clone(model).fit(X, y).predict_proba(X)
    moved = as_frame(X.assign(age=X["age"] * 1e-8, noise=X["noise"] * 1e8, bmi=X["bmi"] + 1e9))
    np.testing.assert_allclose(model.fit(moved, y).predict_proba(moved), expected, atol=1e-6)
    numbers = pd.get_dummies(X, drop_first=True, dtype=float).assign(bmi=X["bmi"] + 1e6).to_numpy()
    expected = clone(model).fit(numbers, y).predict_proba(numbers)
    for table in sparse.csr_matrix(numbers), sparse.coo_array(numbers), numbers[:, ::-1]:
        np.testing.assert_allclose(model.fit(table, y).predict_proba(table), expected, atol=1e-6)


def test_a_factor_with_many_levels_equals_its_indicators():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"clinic": rng.integers(250, size=4000), "age": rng.normal(size=4000)})
    y = rng.random(4000) < expit(X["age"] + 3 * (X["clinic"] == 7) - 1)
    model = ElasticNetLogistic(alpha=0.005)
    expected = clone(model).fit(pd.get_dummies(X, columns=["clinic"], drop_first=True), y).coef_[0]
    model.set_params(categorical_features=["clinic"]).fit(X, y)
    np.testing.assert_allclose(model.coef_[0], np.roll(expected, -1), atol=1e-7)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_cross_validation_equals_a_grid_search(model, cohort, scoring):
    if getattr(model, "method", None) == "auto":
        model.set_params(method="lsa")
    alphas, folds = [0.05, 0.01, 0.002], StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"alpha": alphas}, cv=folds, scoring=scoring).fit(*cohort)
    model.set_params(alphas=alphas, criterion="cv", cv=folds, scoring=scoring, tol=1e-8, n_jobs=2)
    expected = -search.cv_results_["mean_test_score"]
    np.testing.assert_allclose(model.fit(*cohort).criterion_path_, expected, atol=1e-7)


def test_a_level_missing_from_a_training_fold_gets_the_average(cohort):
    X, y = cohort
    X.loc[:1, "site"] = "east"
    model = GroupLassoLogistic(alphas=[0.01], criterion="cv", cv=StratifiedKFold(3), tol=1e-8).fit(
        X, y
    )
    search = GridSearchCV(GroupLassoLogistic(), {"alpha": [0.01]}, cv=3, scoring="neg_log_loss")
    with pytest.warns(UnseenLevelWarning):
        search.fit(X, y)
    assert model.criterion_path_[0] == pytest.approx(-search.best_score_, abs=1e-7)


def test_cross_validation_of_sorted_rows_keeps_the_effect():
    exposed = np.repeat([0.0, 1.0], 1500)
    y = np.random.default_rng(0).random(3000) < expit(0.8 * exposed - 2)
    assert ElasticNetLogistic().fit(exposed[:, None], y).coef_[0, 0] == pytest.approx(0.8, abs=0.2)


def test_cross_validation_of_a_table_of_counts_splits_people():
    model = ElasticNetLogistic(weight_kind="counts")
    model.fit([[1], [1], [0], [0]], [1, 0, 1, 0], [300, 700, 100, 900])
    assert model.coef_[0, 0] == pytest.approx(np.log(300 * 900 / 700 / 100), abs=0.03)


def test_a_tiny_penalty_factor_is_nearly_none(model, cohort):
    X, y = cohort
    model.set_params(penalty_factor={"age": 1e-12}).fit(X, y)
    assert {"age", "bmi", "site"} <= set(model.selected_features_)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-8)


def test_one_large_column_does_not_end_an_unstandardised_path_early(cohort):
    X, y = cohort
    ridge = ElasticNetLogistic(l1_ratio=0, standardize=False, cv=2)
    assert ridge.fit(X.assign(noise=X["noise"] * 1e5), y).coef_[0, 0] > 0.8


def test_a_fixed_penalty_far_from_the_maximum_leaves_the_approximation():
    X, y, _ = zou(np.random.default_rng(0), 2000)
    model = AdaptiveLassoLogistic(alpha=100, penalty_factor={0: 0}).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(Logistic().fit(X[:, :1], y).coef_[0, 0])


def test_groups_by_name_follow_the_names(cohort):
    groups = pd.Series({"site": 0, "more": 1, "noise": 2, "bmi": 3, "age": 1})
    assert "more" in GroupLassoLogistic(groups=groups).fit(*cohort).selected_features_


@pytest.mark.parametrize("seed", range(4))
def test_max_features_goes_below_the_usual_grid(seed):
    X, y, _ = zou(np.random.default_rng(seed), 2000, 11)
    assert ElasticNetLogistic(max_features=10).fit(X, y).get_support().sum() == 10


def test_the_one_se_rule(cohort):
    best, simple = (ElasticNetLogistic(one_se=rule).fit(*cohort) for rule in (False, True))
    index = best.criterion_path_.argmin()
    within = best.criterion_path_ <= best.criterion_path_[index] + best.criterion_se_path_[index]
    assert simple.alpha_ == best.alphas_[within].max() > best.alpha_ == best.alphas_[index]


@pytest.mark.parametrize("alphas", [100, 5, [1e-4]])
@pytest.mark.parametrize("seed", range(3))
def test_max_features_is_met_exactly_and_as_late_as_possible(alphas, seed):
    X, y = make_biobank(3000, 300, prevalence=0.1, random_state=seed)
    model = ElasticNetLogistic(max_features=10, alphas=alphas).fit(X, y)
    assert model.get_support().sum() == model.criterion_path_.max() == 10
    assert model.alphas_[-1] == model.alpha_
    assert ElasticNetLogistic(alpha=0.998 * model.alpha_).fit(X, y).get_support().sum() > 10


def test_max_features_counts_columns_and_ties_give_fewer(cohort):
    X, y = cohort
    model = ElasticNetLogistic(max_features=3)
    assert list(model.fit(X, y).selected_features_) == ["age", "bmi", "site"]
    twins = X.assign(twin=X["bmi"])[["age", "bmi", "twin"]]
    assert list(model.set_params(max_features=2).fit(twins, y).selected_features_) == ["age"]
    assert model.set_params(max_features=9).fit(X, y).get_support().all()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ElasticNetLogistic(max_features=2, alpha=0.1), "leave alpha as None"),
        (ElasticNetLogistic(max_features=2, l1_ratio=0), "l1_ratio above 0"),
        (ElasticNetLogistic(max_features=1, penalty_factor={0: 0, 1: 0}), "Raise max_features"),
        (ElasticNetLogistic(alphas=[0.1, -1]), "alphas must be"),
        (ElasticNetLogistic(penalty_factor={"Age": 0}), "Did you mean 'age'"),
        (ElasticNetLogistic(penalty_factor={"age": -1}), "penalty_factor for 'age'"),
        (ElasticNetLogistic(penalty_factor=[1, 2]), "2 values for 5 columns"),
        (ElasticNetLogistic(cv=[([0, 1], [9999])]), "among the 600 rows"),
        (ElasticNetLogistic(cv=GroupKFold(3)), "cluster="),
        (ElasticNetLogistic(max_features=2, cv=3), "Leave cv out"),
        (ElasticNetLogistic(criterion="bic", cv=5), "set criterion='cv'"),
        (AdaptiveLassoLogistic(scoring="roc_auc"), "Leave scoring out"),
        (GroupLassoLogistic(one_se=True), "Leave one_se out"),
        (GroupLassoLogistic(splines=["site"]), "splines names 'site'"),
        (GroupLassoLogistic(groups=[0, 1]), "each of the 5 columns"),
        (GroupLassoLogistic(groups=[[0], [1], [2], [3], [4]]), "each of the 5 columns"),
        (GroupLassoLogistic(groups=[0, 0, 1, 2, 3], penalty_factor={0: 0, 1: 2}), "one value"),
        (GroupLassoLogistic(interactions=["age", "bmi"]), "pairs of the model's variables"),
    ],
)
def test_bad_options_name_the_remedy(estimator, message, cohort):
    with pytest.raises(InputError, match=message):
        estimator.fit(*cohort)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "lasso",
    [
        GroupLassoLogistic(),
        AdaptiveLassoLogistic(),
        ElasticNetLogistic(criterion="auto"),
        GroupLassoCox(),
        AdaptiveLassoCox(),
    ],
    ids=repr,
)
def test_auto_returns_the_refit_that_it_scored(lasso, weighted, cohort):
    (X, y), rng, plain = cohort, np.random.default_rng(1), Logistic()
    X, weights = X.drop(columns="site"), rng.uniform(0.5, 2, len(y)) if weighted else None
    if hasattr(lasso, "ties"):
        y, plain = follow_up(rng.uniform(1, 2, len(y)), y), Cox()
    lasso = clone(lasso).fit(X, y, weights)
    assert (lasso.refit_, list(lasso.selected_features_)) == ("mle", ["age", "bmi"])
    refit = plain.fit(X[["age", "bmi"]], y, weights)
    np.testing.assert_allclose(lasso.coef_.ravel(), [*refit.coef_.ravel(), 0, 0], atol=1e-6)
    (on_path,) = lasso.coef_path_[lasso.alphas_ == lasso.alpha_]
    assert np.abs(on_path).sum() < np.abs(lasso.coef_).sum()


def test_the_refit_is_firths_under_separation(cohort):
    X, y = cohort[0][["age", "noise"]], cohort[0]["age"] > 0.5
    lasso = GroupLassoLogistic().fit(X, y)
    assert lasso.refit_ == "firth"
    expected = Logistic(firth=True).fit(X[["age"]], y).predict_proba(X[["age"]])
    np.testing.assert_allclose(lasso.predict_proba(X), expected, atol=1e-5)
