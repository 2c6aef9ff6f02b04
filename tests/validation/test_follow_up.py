import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.simulations.cohorts import late_drug
from skrisk import follow_up, metrics, validation
from skrisk.exceptions import InputError
from skrisk.inspection import pdp_importance
from skrisk.linear_model import AdaptiveLassoCox, Cox, Logistic
from skrisk.sampling import RepresentativeUnderSampler
from tests.validation.cohorts import simulated

X, Y = simulated(late_drug, 0)


def test_the_bootstrap_judges_risks_at_the_horizon():
    result = validation.bootstrap_validate(Cox(), X, Y, horizon=5, n_resamples=15, random_state=0)
    table, risk = result.summary(), result.estimator.predict_risk(X, [5])[:, 0]
    line = metrics.calibration(Y, risk, horizon=5)
    auc = metrics.auc_interval(Y, risk, horizon=5).auc
    c = metrics.concordance(Y, risk, horizon=5).estimate
    np.testing.assert_allclose(table["apparent"], [auc, line.brier, line.slope, line.intercept, c])
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert table.loc["auc", "estimate"] < auc


def test_delayed_entry_has_a_concordance():
    y = follow_up(Y["time"] + X["age"], Y["event"], entry=X["age"])
    table = validation.bootstrap_validate(Cox(), X[["drug"]], y, n_resamples=5).summary()
    assert table.index.tolist() == ["concordance"]
    assert table.loc["concordance", "estimate"] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("horizon", [None, 5])
def test_one_test_set_gives_the_metrics_figures(horizon):
    models = {"cox": Cox(), "drug": "drug"}
    result = validation.compare_models(models, X, Y, cv=0.5, horizon=horizon, random_state=0)
    row, score = result.summary().loc["cox"], result.predictions["cox"]
    if horizon is None:
        own = metrics.concordance(result.y, score)
        expected = own.estimate
    else:
        own = metrics.auc_interval(result.y, score, horizon=5, censoring=result.predictions)
        expected = own.auc
        assert row["slope"] == result.calibration("cox").slope
        curve = result.roc("cox")
        area = np.trapezoid(curve["sensitivity"], 1 - curve["specificity"])
        assert area == pytest.approx(expected)
        assert result.net_benefit("cox", [0.1]).equals(
            metrics.net_benefit(
                result.y, score, thresholds=[0.1], horizon=5, censoring=result.predictions
            )
        )
    assert row.index[0] == ("auc" if horizon else "concordance")
    np.testing.assert_allclose(row.iloc[:3], [expected, own.lower, own.upper], atol=1e-4)


def test_every_check_finds_age_and_not_the_late_drug():
    lasso, seed = AdaptiveLassoCox(), {"random_state": 0}
    frequency = validation.stability(lasso, X, Y, n_resamples=6, **seed).summary()["frequency"]
    assert (frequency["age"], frequency["drug"]) == (1, 0)
    table = validation.split_inference(Cox(), X, Y, n_splits=3, **seed).summary()
    assert table.loc["age", "hazard_ratio"] == pytest.approx(np.exp(0.05), abs=0.02)
    assert table.loc["drug", "lower"] < 1 < table.loc["drug", "upper"]
    assert validation.confirm_with_boosting(lasso, X, Y, **seed).confirmed == ["age"]
    assert validation.rank_factors(lasso, X, Y, horizon=5, **seed).ranked == ["age"]
    assert not validation.screen_interactions(X, Y, n_pairs=2, horizon=5, **seed).significant


def test_a_horizon_censors_later_events():
    cut = follow_up(Y["time"].clip(max=4), Y["event"] & (Y["time"] <= 4))
    one, other = (
        validation.split_inference(Cox(), X, y, n_splits=1, horizon=horizon, random_state=0)
        for y, horizon in ((Y, 4), (cut, None))
    )
    np.testing.assert_allclose(one.summary()["coef"], other.summary()["coef"])


def test_a_sampler_in_a_pipeline_weights_the_rows_that_it_keeps():
    model = make_sampling_pipeline(RepresentativeUnderSampler(), Cox())
    result = validation.compare_models({"sampled": model}, X, Y, cv=2, horizon=5, random_state=0)
    assert abs(result.summary().loc["sampled", "in_the_large"]) < 0.25


def test_a_models_strata_carry_over():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=2000)
    table = X[:2000].assign(site=site, local=site + 0.5 * rng.normal(size=2000))
    y = follow_up(rng.exponential(np.exp(-2 * site)), np.ones(2000))
    model = Cox(strata="site")
    assert (
        validation.split_inference(model, table, y, n_splits=1, random_state=0).variables.loc[
            "local", "p"
        ]
        > 0.01
    )
    ranking = validation.rank_factors(model, table, y, horizon=0.2)
    assert not ranking.ranked
    assert "site" not in ranking.summary().index


def test_a_random_survival_forest():
    ensemble = pytest.importorskip("sksurv.ensemble")
    forest = ensemble.RandomSurvivalForest(5, min_samples_leaf=30, random_state=0)
    model, seed = make_pipeline(StandardScaler(), forest), {"random_state": 0, "horizon": 0.5}
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 2))
    y = follow_up(rng.exponential(np.exp(-1.5 * table[:, 0])).round(1) + 0.1, rng.random(300) < 0.8)
    figures = validation.bootstrap_validate(model, table, y, n_resamples=4, **seed).summary()
    assert 0.75 < figures.loc["auc", "estimate"] < figures.loc["auc", "apparent"]
    assert (
        validation.compare_models({"forest": model}, table, y, cv=2, **seed)
        .summary()["brier"]
        .item()
        < 0.2
    )
    assert validation.stability(model, table, y, n_resamples=2).summary().index[0] == "x0"
    assert validation.rank_factors(model, table, y, n_resamples=8, **seed).ranked == ["x0"]
    model.fit(table, y)
    curves = model.predict_survival_function(table)
    expected = metrics.auc_interval(y, [1 - curve(0.5) for curve in curves], horizon=0.5).auc
    assert (
        validation.external_validate(model, table, y, horizon=0.5).summary().iloc[0, 0] == expected
    )
    assert pdp_importance(model, table, horizon=0.5).importances.index[0] == "x0"


def test_the_wrong_kind_of_model_is_refused():
    with pytest.raises(InputError, match="model of follow-up"):
        validation.bootstrap_validate(Logistic(), X, Y, horizon=5)
    with pytest.raises(InputError, match="follow_up"):
        validation.compare_models({"cox": Cox()}, X, Y["event"])
    with pytest.raises(InputError, match="horizon"):
        validation.bootstrap_validate(Cox(), X, Y, horizon=50)


def test_a_calendar_year_ranks_as_the_years_since_1990_do():
    rng, n = np.random.default_rng(0), 1500
    X = pd.DataFrame({"smoker": rng.integers(2, size=n), "year": rng.integers(1995, 2020, n)})
    failure = rng.exponential(20 / (3.0 ** X["smoker"] * 0.95 ** (X["year"] - 2007.0)))
    y = follow_up(failure.clip(max=10), failure < 10)
    by_year, since_1990 = (
        validation.rank_factors(Cox(), X - [0, origin], y, horizon=5, random_state=0).summary()
        for origin in (0, 1990)
    )
    pd.testing.assert_frame_equal(by_year, since_1990, rtol=1e-4)
    assert by_year["rank"].to_dict() == {"smoker": 1, "year": 2}
