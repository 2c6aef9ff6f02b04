"""Scorers of survival models, ours and scikit-survival's."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrisk import follow_up, metrics
from skrisk.exceptions import InputError
from skrisk.linear_model import Cox, ElasticNetCox
from tests.metrics.test_follow_up import simulate
from tests.r_reference import assert_close


def cohort(competing):
    time, status, risk, _ = simulate(400, competing=competing)
    X = np.column_stack([np.log(risk), np.random.default_rng(1).normal(size=len(risk))])
    return X, follow_up(time, status)


def test_scorers_give_the_metrics_of_the_risk_by_the_horizon():
    X, y = cohort(competing=0.1)
    model = make_pipeline(StandardScaler(), Cox()).fit(X[:100], y[:100])
    risk = model[-1].predict_risk(model[0].transform(X), 2)
    options = {"horizon": 2, "sample_weight": 0.5 + np.arange(len(y)) % 3}
    line = metrics.calibration(y, risk, **options)
    table = metrics.classification_table(y, risk, **options)
    expected = {
        **table["estimate"].drop("accuracy"),
        "auc": metrics.auc_interval(y, risk, **options).auc,
        "neg_brier_score": -line.brier,
        "neg_calibration_slope_error": -abs(line.slope - 1),
        "neg_calibration_in_the_large_error": -abs(line.in_the_large),
        "risk_quantile_odds_ratio": metrics.risk_quantile_odds_ratio(y, risk, **options).odds_ratio,
        "concordance": metrics.concordance(y, model.predict(X), **options).estimate,
    }
    for name, value in expected.items():
        scorer = pickle.loads(pickle.dumps(metrics.get_scorer(name, horizon=2)))
        assert scorer(model, X, y, options["sample_weight"]) == pytest.approx(value), name
    benefit = metrics.get_scorer("net_benefit", horizon=2, threshold=0.2)(model, X, y)
    assert benefit == pytest.approx(
        metrics.net_benefit(y, risk, thresholds=0.2, horizon=2).iloc[0, 0]
    )


def test_a_search_of_our_models_prefers_the_penalty_that_keeps_the_effect():
    X, y = cohort(competing=0.1)
    scoring = {name: metrics.get_scorer(name, horizon=2) for name in ("auc", "neg_brier_score")}
    search = GridSearchCV(
        ElasticNetCox(), {"alpha": [10, 0.01]}, scoring=scoring, refit="neg_brier_score", cv=2
    ).fit(X, y)
    assert search.best_params_ == {"alpha": 0.01}
    assert search.cv_results_["mean_test_auc"][0] == 0.5
    ours = cross_val_score(Cox(), X, y, scoring=metrics.get_scorer("concordance"), cv=2)
    assert_close(ours, cross_val_score(Cox(), X, y, cv=2), 1e-12)


def test_scikit_survivals_forest_in_a_search():
    forest = pytest.importorskip("sksurv.ensemble").RandomSurvivalForest(10, random_state=0)
    theirs = pytest.importorskip("sksurv.metrics")
    X, y = cohort(competing=0)
    scoring = {"c": metrics.get_scorer("concordance"), "auc": metrics.get_scorer("auc", horizon=2)}
    search = GridSearchCV(
        forest, {"min_samples_leaf": [200, 20]}, scoring=scoring, refit="auc", cv=2
    ).fit(X, y)
    assert search.best_params_ == {"min_samples_leaf": 20}
    best = search.best_estimator_
    assert scoring["c"](best, X, y) == pytest.approx(best.score(X, y))
    risk = [1 - curve(2) for curve in best.predict_survival_function(X)]
    assert metrics.get_scorer("auc", horizon=2, censoring="marginal")(best, X, y) == pytest.approx(
        theirs.cumulative_dynamic_auc(y, y, risk, 2)[0][0]
    )


def test_scorers_without_a_horizon_refuse_follow_up():
    X, y = cohort(competing=0)
    with pytest.raises(InputError, match="horizon="):
        metrics.get_scorer("net_benefit")(Cox().fit(X, y), X, y)
