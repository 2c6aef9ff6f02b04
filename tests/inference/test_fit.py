import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize

from benchmarks.simulations import designs
from skrisk import follow_up
from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._solvers.families import ConditionalFamily, CoxFamily, LogisticFamily
from skrisk._solvers.newton import centred
from skrisk._terms import ModelTerms
from skrisk.exceptions import InputError, SeparationWarning
from skrisk.linear_model import Cox, Logistic
from tests.r_reference import assert_close

FAMILIES = ["logistic", "cox", "conditional"]


def simulate(kind, n_rows=400, n_columns=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    time = rng.exponential(np.exp(-1.5 * X[:, 0] - 0.2 * X[:, 1]))
    y, ones = 1.0 * (time < 0.4), np.ones(n_rows)
    return X, {
        "logistic": LogisticFamily(y, ones),
        "cox": CoxFamily(y, ones, time=np.minimum(time, 0.4).round(2)),
        "conditional": ConditionalFamily(y, ones, strata=np.arange(n_rows) // 5),
    }[kind]


@pytest.mark.parametrize("kind", FAMILIES)
def test_tests_fitted_together_equal_refits(kind):
    X, family = simulate(kind)
    fit, groups = Fit.of_arrays(X, family), [[0], [1], [2, 3], [0, 1, 2, 3, 4]]
    falls = [fit.loglik - Fit.of_arrays(np.delete(X, x, axis=1), family).loglik for x in groups]
    assert_close([test.chisq for test in fit.tests(groups)], 2 * np.array(falls), 1e-7)


@pytest.mark.parametrize("kind", FAMILIES)
def test_one_step_is_newtons_step_in_the_wider_model(kind):
    X, family = simulate(kind)
    fit, wider = Fit.of_arrays(X[:, :3], family), Fit.of_arrays(X, family).likelihood
    point = wider.plain(np.append(fit.point.coef, [0, 0]))
    added, aliased, empty = fit.one_step([X[:, 3:], 2 * X[:, :1] + 1, X[:, :0]])
    assert_close(added.coef, (point.covariance @ point.gradient)[4:], 1e-6)
    assert_close(added.covariance, point.covariance[4:, 4:], 1e-6)
    assert np.isnan(aliased.coef).all()
    assert aliased.test().df == empty.test().df == 0


@pytest.mark.parametrize("timed", [False, True])
def test_one_step_takes_copies_in_a_cluster_for_one_row(timed):
    X, family = simulate("cox")
    y, found = follow_up(family.time, family.y) if timed else family.y, []
    for rows in np.arange(400), np.arange(400).repeat(3):
        cohort = Cohort.read(X[rows, :3], y[rows], outcomes="any", cluster=rows)
        fit = Fit.of(ModelTerms.learn(cohort), cohort, ties="breslow")
        found.append(fit.one_step([X[rows, 3:]])[0].test().p)
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_start_changes_no_estimate(kind):
    X, family = simulate(kind)
    cold = Fit.of_arrays(X, family)
    for start in 1.1 * cold.coef, -50 * cold.coef:
        assert_close(Fit.of_arrays(X, family, start=start).coef, cold.coef, 1e-9)


def test_firth_by_differences_maximises_the_penalised_likelihood():
    X, family = simulate("conditional", 100, 2)
    X[:, 1] = (1 - family.y) * (np.arange(100) < 25)
    fit = Fit.of_arrays(X, family)

    def loss(coef):
        point = fit.likelihood.plain(np.append(0, coef))
        return -point.value - np.log(point.cholesky.diagonal()).sum()

    assert (fit.firth, fit.converged) == (True, True)
    assert_close(fit.coef, minimize(loss, [0, 0], tol=1e-9).x, 1e-5)


def test_a_term_that_orders_all_events_is_left_blank():
    time = np.arange(1.0, 201) ** 2
    with pytest.warns(SeparationWarning, match="blank.*'x0'"):
        model = Cox(firth=True).fit(time[:, None], follow_up(time, np.ones(200)))
    assert model.summary().isna().all(axis=None)


@pytest.mark.parametrize(
    ("n_rows", "n_cases", "n_terms", "is_firth"),
    [(189, 59, 40, True), (189, 130, 40, True), (189, 59, 11, False), (100, 8, 3, False)],
)
def test_tables_take_firths_estimates_where_cases_are_few(n_rows, n_cases, n_terms, is_firth):
    X = np.random.default_rng(0).normal(size=(n_rows, n_terms))
    cohort = Cohort.read(X, np.arange(n_rows) < n_cases)
    design = ModelTerms.learn(cohort)
    fit = Fit.of(design, cohort, firth="cautious")
    assert fit.firth == any("fewer than 4 cases" in note for note in fit.notes(design)) == is_firth
    assert not Logistic().fit(X, cohort.outcome.y).firth_


@pytest.mark.parametrize("ratio", ["odds", "hazard"])
def test_few_cases_keep_their_level(ratio):
    rng = np.random.default_rng(0)
    rates = pd.DataFrame([designs.few_cases(rng, 80, 25, 16, [ratio]) for _ in range(12)]).mean()
    assert rates[f"{ratio} ratios, tables"] <= 0.07
    assert rates[f"{ratio} ratios, tables"] < rates[f"{ratio} ratios, plain"]


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
@pytest.mark.parametrize(
    ("estimator", "empty", "design"),
    [(Logistic, None, "cluster"), (Logistic, 0, "sample_weight"), (Cox, 7, "cluster")],
)
def test_a_factor_of_many_levels_gives_the_results_of_its_indicators(estimator, empty, design):
    """The table is large enough for the factor to be kept sparse."""
    rng, n = np.random.default_rng(0), 40_000
    X = pd.DataFrame({"x": rng.normal(9, size=n), "site": pd.Categorical(np.arange(n) % 110)})
    time = rng.exponential(np.exp(9 - X["x"])).round(1)
    is_case = (time < 0.5) & (X["site"] != empty).to_numpy()
    y = follow_up(np.minimum(time, 0.5), is_case) if estimator is Cox else is_case
    given = {design: rng.integers(1, 3000, n)}
    dense = estimator().fit(pd.get_dummies(X, drop_first=True).to_numpy(float), y, **given)
    thin = estimator().fit(X, y, **given)
    assert thin.separating_features_ == ["site"] * (empty is not None)
    assert_close(thin.summary(interval="wald"), dense.summary(interval="wald"), 1e-6)


def test_many_aliased_columns_are_found_at_once():
    X = np.random.default_rng(0).normal(size=(700, 320))
    X[:, 100], X[:, 319] = X[:, 6:50].sum(axis=1), X[:, 99] - X[:, 2]
    gram = np.corrcoef(X, rowvar=False)
    gram[5] = gram[:, 5] = 0
    assert np.flatnonzero(~centred.independent_columns(gram)).tolist() == [5, 100, 319]


def test_a_wide_factor_is_never_made_dense():
    rng = np.random.default_rng(0)
    codes, y = np.arange(60_000) % 500, rng.random(60_000) < 0.4
    for X in (
        pd.DataFrame({"site": pd.Categorical(codes)}),
        sparse.eye(500, format="csr")[codes, 1:],
    ):
        # Compiling takes memory too.
        Logistic().fit(X, y)
        tracemalloc.start()
        model = Logistic().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 60_000 * 500 * 8 / 10
        assert_close(model.predict_proba(X[:500])[:, 1], np.bincount(codes, y) / 120, 1e-9)


def test_firths_estimates_for_too_many_terms_are_refused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: pd.Categorical(rng.integers(2000, size=40_000)) for name in "abc"})
    with pytest.raises(InputError, match="limit for those is 4,000"):
        Logistic().fit(X, rng.random(40_000) < 0.03)
