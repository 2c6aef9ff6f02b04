import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.interpolate import CubicSpline
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from skrisk.linear_model import Logistic, RobustLogistic
from tests.r_reference import assert_close, cases, each_case, load_xy
from tests.versions import faulty_checks


def values(mapping):
    return list(mapping.values())


@pytest.fixture
def birthwt():
    return load_xy(cases("glm")["birthwt"])[:2]


@pytest.fixture
def zero_cell():
    return pd.DataFrame({"exposed": ["yes"] * 5 + ["no"] * 20}), [1] * 15 + [0] * 10


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.AliasedTermsWarning")
@parametrize_with_checks([Logistic(), RobustLogistic()], expected_failed_checks=faulty_checks)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_case("glm")
def test_estimates_and_tests_match_glm(case):
    X, y, weights = load_xy(case)
    model, expected = Logistic(weight_kind="counts").fit(X, y, weights), case["results"]
    table = model.summary()
    assert list(table.index) == list(expected["coef"])
    for name in ("coef", "se", "p"):
        assert_close(table[name], values(expected[name]), 1e-7)
    for interval in ("wald", "profile"):
        table = model.summary(interval=interval)
        for side in ("lower", "upper"):
            assert_close(np.log(table[side]), values(expected[f"{interval}_{side}"]), 1e-7)
    tests = model.term_tests()
    for name, stored in expected["term_tests"].items():
        for kind in ("wald", "lr"):
            found = tests.loc[name, [f"{kind}_chisq", "df", f"{kind}_p"]]
            assert_close(found, values(stored[kind]), 1e-7)
    for name in ("loglik", "null_loglik", "aic"):
        assert_close(getattr(model, f"{name}_"), expected[name], 1e-7)
    # R counts rows in BIC where skrisk counts people.
    people_per_row = 1 if weights is None else weights.mean()
    assert_close(model.bic_, expected["bic"] + len(table) * np.log(people_per_row), 1e-7)


@each_case("glm")
def test_diagnostics_match_glm(case):
    model = Logistic(weight_kind="counts").fit(*load_xy(case))
    expected = case["results"]["first_20_rows"]
    table = model.diagnostics().head(20)
    names = {"risk": "fitted", "leverage": "hat", "cooks_distance": "cooks"}
    for name in (*names, "pearson_residual", "deviance_residual"):
        assert_close(table[name], expected[names.get(name, name)], 1e-7)
    assert_close(model.dfbeta().head(20).T, values(expected["dfbeta_one_step"]), 1e-7)


@each_case("firth")
def test_firth_matches_logistf(case):
    model, expected = Logistic(firth=True).fit(*load_xy(case)), case["results"]
    table = model.summary()
    for name, stored in {"coef": "coef", "se": "se_fisher", "p": "p"}.items():
        assert_close(table[name], values(expected[stored]), 1e-7)
    for side in ("lower", "upper"):
        assert_close(np.log(table[side]), values(expected[f"profile_{side}"]), 1e-7)
    assert_close(model.loglik_, expected["loglik"], 1e-7)
    assert model.separating_features_ == (["dia"] if case["id"] == "sex2_separated" else [])


@pytest.mark.parametrize("estimator", [Logistic, RobustLogistic])
def test_zero_cell_is_named_and_gets_firths_odds_ratio(estimator, zero_cell, as_frame):
    with pytest.warns(SeparationWarning, match="Quasi-complete separation by 'exposed'.* 5 row"):
        model = estimator().fit(as_frame(zero_cell[0]), zero_cell[1])
    row = model.summary().loc["exposed[yes]"]
    assert row["odds_ratio"] == pytest.approx(11)
    assert (row["lower"] > 1) == (row["p"] < 0.05)
    assert row["upper"] < 2000


def test_without_firth_infinite_estimates_are_blank():
    X, y, _ = load_xy(cases("firth")["sex2_separated"])
    with pytest.warns(SeparationWarning, match="'dia'.*blank"):
        model = Logistic(firth=False).fit(X, y)
    assert not model.converged_
    table, rest = model.summary(), X["dia"] == "no"
    assert table.loc["dia[yes]"].isna().all()
    assert_close(table.drop("dia[yes]"), Logistic().fit(X[rest], y[rest]).summary(), 1e-4)
    with pytest.raises(InputError, match="firth='auto'"):
        model.summary(interval="profile")


def test_complete_separation(birthwt):
    X = birthwt[0]
    with pytest.warns(SeparationWarning, match="Complete separation by 'lwt':"):
        table = Logistic().fit(X[["age", "lwt"]], X["lwt"] > 120).summary()
    assert table.loc["lwt", "lower"] > 1
    assert table.loc["lwt", "p"] < 1e-10


@pytest.mark.parametrize("estimator", [Logistic, RobustLogistic])
def test_aliased_terms_have_no_estimate(estimator, birthwt):
    X, y = birthwt
    with pytest.warns(AliasedTermsWarning, match="'copy', 'one'"):
        model = estimator().fit(X.assign(copy=X["age"], one=1), y)
    table = model.summary()
    assert table.loc[["copy", "one"]].isna().all(axis=None)
    assert_close(table.iloc[:-2], estimator().fit(X, y).summary(), 1e-8)
    if estimator is Logistic:
        for result in (model.term_tests(), model.vif(), model.summary(interval="profile")):
            assert result.iloc[:, -1].isna().tolist()[-3:] == [False, True, True]


def test_event_turns_the_table_round(birthwt):
    X, y = birthwt
    model, plain = Logistic().fit(X, y.map({1: "case", 0: "control"})), Logistic().fit(X, y)
    with pytest.raises(InputError, match="event="):
        model.summary()
    for method in ("summary", "diagnostics", "dfbeta"):
        assert_close(getattr(model, method)(event="case"), getattr(plain, method)(), 1e-8)


@pytest.mark.parametrize("firth", [False, True])
def test_frequencies_equal_repeated_rows(firth, birthwt):
    X, y = birthwt[0][["age", "race"]], birthwt[1]
    counts = np.arange(len(y)) % 4
    rows = X.index.repeat(counts)
    weighted = Logistic(firth=firth, weight_kind="counts").fit(X, y, counts)
    repeated = Logistic(firth=firth).fit(X.loc[rows], y[rows])
    for method in ("summary", "term_tests", "vif", "linearity_test"):
        assert_close(getattr(weighted, method)(), getattr(repeated, method)(), 1e-7)
    assert weighted.bic_ == pytest.approx(repeated.bic_)
    assert weighted.diagnostics().index.equals(X.index[counts > 0])


def test_sampling_weights_get_sandwich_errors_whatever_their_scale(birthwt):
    X, y = birthwt[0][["age", "lwt"]], birthwt[1].to_numpy()
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = Logistic().fit(X, y, weights)
    terms, risk = sm.add_constant(X.to_numpy()), model.predict_proba(X)[:, 1]
    bread = np.linalg.inv(terms.T * (weights * risk * (1 - risk)) @ terms)
    meat = terms.T * (weights * (y - risk)) ** 2 @ terms * len(y) / (len(y) - 1)
    np.testing.assert_allclose(model.covariance_, bread @ meat @ bread, rtol=1e-7)
    assert_close(Logistic().fit(X, y, 1000 * weights).summary(), model.summary(), 1e-8)
    assert model.term_tests()["lr_p"].isna().all()
    with pytest.raises(InputError, match="sampling weights"):
        model.summary(interval="profile")


def test_sandwich_errors_do_not_collapse_under_separation(zero_cell):
    frequencies = Logistic(firth=True).fit(*zero_cell).summary()
    sampled = Logistic(firth=True).fit(*zero_cell, np.full(25, 1.5)).summary()
    np.testing.assert_allclose(sampled["se"], frequencies["se"], rtol=0.15)


@pytest.mark.parametrize("firth", [False, True])
def test_awkward_scales_change_no_inference(firth, birthwt):
    X, y = birthwt[0][["age", "lwt", "race"]], birthwt[1]
    clean = Logistic(firth=firth).fit(X, y)
    awkward = Logistic(firth=firth).fit(X.assign(age=X["age"] + 1e9, lwt=X["lwt"] * 1e-8), y)
    for method in ("term_tests", "diagnostics", "vif", "linearity_test"):
        assert_close(getattr(awkward, method)(), getattr(clean, method)(), 1e-6)
    found, expected = (model.summary(interval="profile").loc["age"] for model in (awkward, clean))
    assert_close(found, expected, 1e-6)


def test_vif_is_that_of_the_weighted_regression(birthwt):
    X, y = birthwt
    model = Logistic().fit(X, y)
    terms = pd.get_dummies(X, drop_first=True, dtype=float).assign(one=1.0)
    r2 = sm.WLS(terms.pop("age"), terms, model.predict_proba(X).prod(axis=1)).fit().rsquared
    assert model.vif().loc["age", "vif"] == pytest.approx(1 / (1 - r2))
    assert_close(Logistic(reference={"race": "other"}).fit(X, y).vif(), model.vif(), 1e-9)


def test_linearity_test_compares_with_a_natural_spline(birthwt):
    X, y = birthwt
    model = Logistic().fit(X, y)
    knots = np.quantile(X["lwt"], [0.05, 0.35, 0.65, 0.95])
    spline = CubicSpline(knots, np.eye(4)[:, 1:3], bc_type="natural")
    inside = X[["lwt"]].clip(knots[0], knots[-1]).to_numpy()
    curves = spline(inside[:, 0]) + spline(inside[:, 0], 1) * (X[["lwt"]].to_numpy() - inside)
    wider = Logistic().fit(X.assign(a=curves[:, 0], b=curves[:, 1]), y)
    table = model.linearity_test()
    assert list(table.index) == ["age", "lwt"]
    assert_close(table.loc["lwt", ["chisq", "df"]], [2 * (wider.loglik_ - model.loglik_), 2], 1e-7)


def test_a_fitted_model_owns_its_data(birthwt):
    X, y = birthwt[0][["age", "lwt"]].to_numpy(float, copy=True), birthwt[1].to_numpy(copy=True)
    model = Logistic().fit(X, y)
    before = model.summary(interval="profile")
    X[:], y[:] = 0, 0
    assert model.summary(interval="profile").equals(before)


def test_intercept_only_model():
    model = Logistic().fit(pd.DataFrame({"site": ["a"] * 10}), [1] * 3 + [0] * 7)
    assert model.summary(interval="profile")["odds_ratio"].item() == pytest.approx(3 / 7)
    assert model.vif()["vif"].isna().all()
    assert model.linearity_test().empty


def test_misuse_is_refused(birthwt):
    with pytest.raises(NotFittedError):
        Logistic().term_tests()
    with pytest.raises(InputError, match="'wald' or 'profile'"):
        Logistic().fit(*birthwt).summary(interval="exact")
    with pytest.raises(InputError, match="10,001 terms"):
        Logistic().fit(np.zeros((2, 10_001)), [0, 1])


def test_a_splines_spread_does_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"x": rng.lognormal(size=6000)}), rng.integers(2, size=6000)
    first, second = (Logistic(splines=["x"]).fit(X[::way], y[::way]) for way in (1, -1))
    np.testing.assert_allclose(first.design_.main[0].covariance, second.design_.main[0].covariance)
