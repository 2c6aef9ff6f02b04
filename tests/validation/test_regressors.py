"""Importance and validation for continuous outcomes and counts. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from skrisk import Linear, PDPImportance, PDPSelector, Poisson, pdp_importance, validation
from skrisk.exceptions import InputError
from skrisk.preprocessing import FrameImputer


def simulated(n_rows, seed=0, n_noise=2):
    """The counts are overdispersed."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2 + n_noise))).add_prefix("x")
    effect, years = 0.6 * X["x0"] + 0.3 * X["x1"], rng.uniform(0.5, 3, n_rows)
    counts = rng.poisson(years * np.exp(effect) * rng.gamma(3, 1 / 3, n_rows))
    return X, rng.normal(100 + 10 * effect, 6), counts, years


X, SCORES, COUNTS, YEARS = simulated(400, 2)
MODELS = pytest.mark.parametrize(
    ("model", "y", "given"),
    [(Linear(), SCORES, {}), (Poisson(), COUNTS, {"person_time": YEARS})],
    ids=["Linear", "Poisson"],
)


@MODELS
def test_partial_dependence_is_that_of_the_predictions(model, y, given):
    model = type(model)(splines=["x0"], interactions=[("x1", "x2")]).fit(X, y, **given)
    result = pdp_importance(model, X)
    assert (result.scale, list(result.importances.index[:2])) == ("mean", ["x0", "x1"])
    for name in "x0", "x1":
        curve = result.curves[name]
        expected = [model.predict(X.assign(**{name: x})).mean() for x in curve["value"]]
        np.testing.assert_allclose(curve["prediction"], expected, rtol=1e-9)
    assert PDPImportance("x0")(model, X, y) == pytest.approx(result.importances["x0"])
    with pytest.raises(InputError, match="Leave out scale"):
        pdp_importance(model, X, scale="logit")


def test_other_regressors_have_importances_too():
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    assert list(PDPSelector(tree, max_features=2).fit(X, SCORES).selected_features_) == ["x0", "x1"]
    curve = pdp_importance(tree.fit(X, SCORES), X).curves["x0"]
    expected = [tree.predict(X.assign(x0=x)).mean() for x in curve["value"]]
    np.testing.assert_allclose(curve["prediction"], expected)


@MODELS
def test_the_ranking_finds_the_factors_on_the_scale_of_the_predictions(model, y, given):
    result = validation.rank_factors(model, X, y, random_state=0, **given)
    assert result.ranked == ["x0", "x1"]
    apparent = pdp_importance(result.estimator, X).importances["x0"]
    assert result.lower["x0"] < result.importance["x0"] < result.upper["x0"]
    assert result.importance["x0"] == pytest.approx(apparent, rel=0.02)


def test_overdispersion_puts_no_noise_in_the_ranking():
    rng, X = np.random.default_rng(0), simulated(500, n_noise=18)[0]
    counts = rng.poisson(20 * np.exp(0.5 * X["x0"]) * rng.gamma(1, 1, len(X)))
    assert (Poisson().fit(X, counts).summary()["p"] < 0.001).sum() > 5
    assert validation.rank_factors(Poisson(), X, counts, random_state=0).ranked == ["x0"]


@MODELS
def test_stability_and_split_inference(model, y, given):
    pipeline = make_pipeline(FrameImputer(), model)
    table = validation.stability(pipeline, X, y, n_resamples=6, random_state=0, **given).summary()
    assert table.loc[["x0", "x1"], "rank_upper"].tolist() == [1, 2]
    selector = make_pipeline(PDPSelector(model, max_features=3), model)
    found = validation.split_inference(selector, X, y, n_splits=3, random_state=0, **given)
    assert set(found.variables.query("p < 0.05").index) == {"x0", "x1"}


def test_the_bootstrap_removes_the_optimism_of_many_terms():
    (X, y, counts, years), new = simulated(150, n_noise=25), simulated(20_000, 1, 25)
    result = validation.bootstrap_validate(Linear(), X, y, n_resamples=40, random_state=0)
    table, truth = result.summary(), result.estimator.score(*new[:2])
    assert list(table.index) == ["r2", "rmse", "slope", "intercept"]
    assert table.loc["r2", "apparent"] == pytest.approx(result.estimator.r2_)
    assert table.loc["slope", "apparent"] == pytest.approx(1)
    assert table.loc["r2", "lower"] < truth < table.loc["r2", "upper"]
    assert table.loc["r2", "estimate"] < table.loc["r2", "apparent"] - 0.1
    assert table.loc["rmse", "lower"] > table.loc["rmse", "apparent"] > 1
    rates = validation.bootstrap_validate(
        Poisson(), X, counts, person_time=years, n_resamples=20, random_state=0
    )
    truth = rates.estimator.score(new[0], new[2], person_time=new[3])
    row = rates.summary().loc["d2"]
    assert row["apparent"] == pytest.approx(rates.estimator.score(X, counts, person_time=years))
    assert row["lower"] < truth < row["upper"]


def test_models_are_compared_by_what_they_explain():
    models, cv = {"line": Linear(), "stump": DecisionTreeRegressor(max_depth=1)}, KFold(4)
    table = validation.compare_models(models, X, SCORES, cv=cv).summary()
    held_out = cross_val_predict(Linear(), X, SCORES, cv=cv)
    assert table.loc["line", "r2"] == pytest.approx(r2_score(SCORES, held_out))
    assert table.loc["line", "slope"] == pytest.approx(np.polyfit(held_out, SCORES, 1)[0])
    assert table.loc["stump", "difference_upper"] < 0
    with pytest.raises(InputError, match="person_time needs a model of rates"):
        validation.compare_models(models, X, COUNTS, person_time=YEARS)


def test_external_validation_of_rates():
    model, (new, _, counts, years) = Poisson().fit(X, COUNTS, person_time=YEARS), simulated(900, 1)
    result = validation.external_validate(model, new, 2 * counts, person_time=years)
    table, rates = result.summary(), model.predict(new)
    expected = d2_tweedie_score(2 * counts / years, rates, sample_weight=years, power=1)
    assert table.loc["d2", "estimate"] == pytest.approx(expected)
    line = sm.GLM(2 * counts, sm.add_constant(np.log(rates)), sm.families.Poisson(), exposure=years)
    np.testing.assert_allclose(table["estimate"][["intercept", "slope"]], line.fit().params)
    assert table.loc["mean_error", "lower"] > 0
    assert result.recalibrated.predict(new) @ years == pytest.approx(2 * counts.sum())
    by = pd.Series(np.where(new.index < 4, "few", "many"), name="site")
    again = validation.external_validate(
        result.recalibrated, new, 2 * counts, person_time=years, by=by
    )
    assert again.summary().loc["slope", "estimate"] == pytest.approx(1)
    assert again.subgroups.loc["site", "slope"].isna().to_dict() == {"few": True, "many": False}


def test_the_interval_of_an_external_r2_is_that_of_a_bootstrap():
    model, (new, y, *_) = Linear().fit(X, SCORES), simulated(900, 1)
    row = validation.external_validate(model, new, y).summary().loc["r2"]
    drawn, predicted = np.random.default_rng(0).integers(900, size=(400, 900)), model.predict(new)
    shares = 1 - np.mean((y - predicted)[drawn] ** 2, axis=1) / y[drawn].var(axis=1)
    assert row["upper"] - row["lower"] == pytest.approx(3.92 * shares.std(), rel=0.1)


def test_the_ranking_takes_the_variance_of_its_estimator_or_its_own():
    centre, (trait, chance) = np.arange(len(X)) // 50, np.random.default_rng(0).normal(size=(2, 8))
    given = X.assign(trait=trait[centre]), SCORES + (9 * trait + 3 * chance)[centre]
    corrected, plain, inherited = (
        validation.rank_factors(Linear(variance=own), *given, groups=centre, variance=asked)
        .summary()
        .loc["trait", "p"]
        for own, asked in [("auto", "auto"), ("auto", "plain"), ("plain", "auto")]
    )
    assert corrected > 2 * plain == 2 * inherited
