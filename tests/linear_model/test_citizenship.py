"""The unpenalised models in other people's code."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from skrisk import follow_up
from skrisk.exceptions import InputError
from skrisk.linear_model import Cox, Logistic, RobustLogistic
from tests.r_reference import assert_close
from tests.versions import faulty_checks

MODELS = [Logistic, RobustLogistic, Cox]


def simulate(estimator=Logistic, n_rows=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "site": rng.choice(list("abc"), n_rows),
            "noise": rng.normal(size=n_rows),
            "age": rng.normal(size=n_rows),
            "rare": np.arange(n_rows) < 6,
        },
        [f"patient-{row}" for row in range(n_rows)],
    )
    time = rng.exponential(np.exp(-X["age"] - 2 * (X["site"] == "c")))
    is_case = (time < 0.3) & ~X["rare"].to_numpy()
    return X, follow_up(np.minimum(time, 0.3).round(2), is_case) if estimator is Cox else is_case


def predictions(model, X):
    return model.predict_interval(X, *[0.2] * isinstance(model, Cox))


class Validated(Logistic):
    """The tag that admits a table without columns also turns off the checks of bad input."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.no_validation = False
        return tags


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.AliasedTermsWarning")
@parametrize_with_checks([Validated()], expected_failed_checks=faulty_checks)
def test_scikit_learns_checks_of_bad_input(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
@pytest.mark.parametrize("estimator", MODELS)
@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize("library", ["pickle", "skops.io"])
def test_a_stored_model_has_no_rows_yet_predicts_and_summarises(estimator, separated, library):
    store, (X, y) = pytest.importorskip(library), simulate(estimator)
    X = X if separated else X.drop(columns="rare")
    model = estimator(splines=["age"], interactions=[("noise", "site")]).fit(X, y)
    stored = store.dumps(model)
    trust = {} if store is pickle else {"trusted": store.get_untrusted_types(data=stored)}
    loaded = store.loads(stored, **trust)
    assert b"patient" not in stored
    assert not any(value.tobytes() in stored for value in X["noise"].to_numpy())
    assert loaded.firth_ == separated
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(predictions(loaded, X), predictions(model, X))

    def by_row(fitted):
        return fitted.flags_ if estimator is RobustLogistic else fitted.diagnostics()

    with pytest.raises(InputError, match="with_rows"):
        by_row(loaded)
    with pytest.raises(InputError, match="not the rows"):
        loaded.with_rows(X[1:], y[1:])
    pd.testing.assert_frame_equal(by_row(loaded.with_rows(X, y)), by_row(model))


@pytest.mark.parametrize("estimator", MODELS)
def test_a_pickle_does_not_grow_with_the_rows(estimator):
    X, y = simulate(estimator, 20_000)
    assert len(pickle.dumps(estimator().fit(X.drop(columns="rare"), y))) < 6000


def test_changed_rows_of_a_large_table_are_asked_for():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150_000, 30)).astype(np.float32), rng.random(150_000) < 0.3
    model = Logistic().fit(X, y)
    assert len(model.linearity_test()) == 30
    X[:, 0] *= 2
    with pytest.raises(InputError, match="X has changed"):
        model.term_tests()


@pytest.mark.parametrize("estimator", MODELS)
def test_a_failed_refit_changes_nothing(estimator):
    X, y = simulate(estimator)
    X = X.drop(columns="rare")
    model = estimator().fit(X, y)
    before = model.summary(), predictions(model, X)
    with pytest.raises(InputError, match="missing"):
        model.fit(X[["age"]].assign(gaps=np.nan), y)
    assert model.summary().equals(before[0])
    assert predictions(model, X).equals(before[1])


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("estimator", [Logistic, RobustLogistic])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_after_a_selector_that_keeps_nothing_the_risk_is_the_prevalence(estimator, output):
    X, y = simulate()
    model = make_pipeline(SelectKBest(k=0).set_output(transform=output), estimator())
    assert_close(model.fit(X[["age"]], y).predict_proba(X[["age"]])[:, 1], y.mean(), 1e-9)


@pytest.mark.parametrize("estimator", MODELS)
def test_select_from_model_chooses_by_column(estimator):
    X, y = simulate(estimator)
    X = X.drop(columns="rare")
    selector = SelectFromModel(estimator(), importance_getter="feature_importances_")
    assert list(selector.fit(X, y).get_feature_names_out()) == ["site", "age"]


def test_rfe_works_on_numbers():
    X, y = simulate()
    X = X.drop(columns="rare").assign(site=X["site"].map({"a": 0, "b": 1, "c": 2}))
    assert RFE(Logistic(), n_features_to_select=2).fit(X, y).support_.tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shaps_linear_explainer_is_right_on_continuous_variables():
    shap, (X, y) = pytest.importorskip("shap"), simulate()
    X = X[["age"]].assign(code=1 + (X["site"] == "c"))[:100]
    model = Logistic().fit(X, y[:100])
    explanation = shap.LinearExplainer(model, X)(X)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_close(total, model.decision_function(X), 1e-9)


def test_coefficients_that_are_set_by_hand_are_used():
    X, y = simulate()
    model = Logistic().fit(X[["age"]], y)
    model.intercept_ -= model.intercept_[0] + 1
    model.coef_ = [[2.0]]
    assert_close(model.decision_function(X[["age"]]), 2 * X["age"] - 1, 1e-12)


def test_overlapping_fits_leave_the_thread_count_alone():
    X, y = simulate()
    with threadpool_limits(2):
        before = threadpool_info()
        threads = [threading.Thread(target=Logistic().fit, args=(X[["age"]], y)) for _ in range(8)]
        for step in ("start", "join"):
            for thread in threads:
                getattr(thread, step)()
        assert threadpool_info()[: len(before)] == before
