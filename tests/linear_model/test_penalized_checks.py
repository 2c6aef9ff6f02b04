"""The penalised models in other people's code."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn import clone, config_context
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrisk import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    ElasticNetCox,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
    follow_up,
)
from skrisk.exceptions import InputError
from tests.versions import faulty_checks

LOGISTIC = [AdaptiveLassoLogistic(), GroupLassoLogistic(), ElasticNetLogistic()]
MODELS = [*LOGISTIC, AdaptiveLassoCox(), GroupLassoCox(splines="auto"), ElasticNetCox(alphas=10)]


def simulate(model=None, n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), n_rows)})
    X[["noise", "age"]] = rng.normal(size=(n_rows, 2))
    time = rng.exponential(np.exp(-X["age"] - 2 * (X["site"] == "c")))
    return X, follow_up(time.clip(max=0.3), time < 0.3) if hasattr(model, "ties") else time < 0.3


# Many checks fit noise, where selecting nothing is right.
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [*LOGISTIC, GroupLassoLogistic(criterion="bic")], expected_failed_checks=faulty_checks
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_skops_round_trip(model):
    skops = pytest.importorskip("skops.io")
    X, y = simulate(model)
    stored = skops.dumps(model := clone(model).fit(X, y))
    loaded = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_failed_refit_changes_nothing_and_columns_are_ranked_whole(model):
    X, y = simulate(model)
    model = clone(model).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(InputError, match="missing"):
        model.fit(X[["age"]].mask(X["age"] > 1), y)
    np.testing.assert_array_equal(model.predict(X), expected)
    best = SelectFromModel(
        model, max_features=2, threshold=0, importance_getter="feature_importances_"
    ).fit(X, y)
    assert list(best.get_feature_names_out()) == ["site", "age"]


@pytest.mark.filterwarnings("ignore:No features were selected")
def test_an_optuna_study_survives_a_selector_that_keeps_nothing():
    optuna = pytest.importorskip("optuna")
    X, y = simulate()

    def objective(trial):
        selector = GroupLassoLogistic(alpha=trial.suggest_categorical("alpha", [10.0, 0.01]))
        pipeline = make_pipeline(selector, Logistic())
        return cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc", error_score="raise").mean()

    sampler = optuna.samplers.GridSampler({"alpha": [10.0, 0.01]})
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective)
    empty, fitted = sorted(trial.value for trial in study.trials)
    assert empty == 0.5
    assert fitted > 0.8


# SHAP's colour maps use calls that matplotlib is retiring.
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shaps_linear_explainer_is_right_on_dummy_columns():
    shap = pytest.importorskip("shap")
    X, y = simulate()
    encoded = pd.get_dummies(X, drop_first=True, dtype=float)[:100]
    model = ElasticNetLogistic(alpha=0.01).fit(encoded, y[:100])
    explainer = shap.LinearExplainer(model, encoded)
    parts = explainer.shap_values(encoded).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(parts, model.decision_function(encoded), atol=1e-9)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_folds_under_the_multiprocessing_backend(n_jobs):
    X, y = simulate()
    with parallel_config(backend="multiprocessing"):
        model = ElasticNetLogistic(n_jobs=n_jobs).fit(X, y)
    np.testing.assert_array_equal(model.coef_, ElasticNetLogistic().fit(X, y).coef_)


def test_clusters_are_routed_through_a_search():
    X, y = simulate()
    who = np.arange(len(X)) // 4
    with config_context(enable_metadata_routing=True):
        model = GroupLassoLogistic().set_fit_request(cluster=True)
        search = GridSearchCV(model, {"adaptive": [True]}, cv=GroupKFold(2))
        search.fit(X, y, groups=who, cluster=who)
    expected = GroupLassoLogistic(adaptive=True).fit(X, y, cluster=who)
    np.testing.assert_array_equal(search.best_estimator_.criterion_path_, expected.criterion_path_)


@pytest.mark.parametrize(
    "groups", [[0, 1, -1], np.array([0, 1, -1.0]), {"site": 0, "noise": 0, "age": -1}]
)
def test_a_group_of_minus_one_is_refused(groups):
    with pytest.raises(InputError, match=r"-1 for 'age'.*penalty_factor=\{'age': 0\}"):
        GroupLassoLogistic(groups=groups).fit(*simulate())
