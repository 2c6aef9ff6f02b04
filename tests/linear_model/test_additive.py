import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import skrisk
from skrisk import AdditiveCox, AdditiveLogistic, follow_up, load_model, metrics, plot, save_model
from skrisk.exceptions import BlankColumnWarning, InputError, OutOfRangeWarning, UnseenLevelWarning
from skrisk.preprocessing import FrameImputer
from tests.versions import faulty_checks


def simulate(n=2000, seed=0):
    """A U shape, a skewed marker that is measured in the sick, a factor, and noise."""
    rng = np.random.default_rng(seed)
    z, site = rng.normal(size=(3, n)), rng.choice(["north", "south", "west"], n)
    is_measured = rng.random(n) < 0.7
    eta = -2.5 + 0.5 * z[0] ** 2 + is_measured * (0.8 + 0.7 * z[1]) + 0.6 * (site == "west")
    marker = np.where(is_measured, np.exp(2 * z[1]), np.nan)
    X = pd.DataFrame({"bmi": 27 + 4 * z[0], "marker": marker, "site": site, "noise": z[2]})
    time = rng.exponential(np.exp(-eta))
    return X, rng.random(n) < expit(eta), follow_up(time.clip(max=2), time < 2), eta


@pytest.fixture(scope="module")
def fitted():
    X, y, followed, _ = simulate()
    return X, AdditiveLogistic().fit(X, y), AdditiveCox().fit(X, followed)


@parametrize_with_checks([AdditiveLogistic()], expected_failed_checks=faulty_checks)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.OutOfRangeWarning")
def test_the_true_risks_are_nearly_recovered(fitted):
    _, logistic, cox = fitted
    X, y, _, eta = simulate(10_000, seed=1)
    assert np.std(logistic.decision_function(X) - eta) < 0.35 < eta.std() / 2.5
    assert np.std(cox.predict(X) - eta) < 0.25
    assert metrics.calibration(y, logistic.predict_proba(X)[:, 1]).slope == pytest.approx(1, 0.12)
    assert cox.predict_risk(X, 1).mean() == pytest.approx(-np.expm1(-np.exp(eta)).mean(), abs=0.02)
    assert logistic.feature_importances_[3] < 0.1


def test_many_weak_effects_reach_ridge_and_noise_is_shrunk():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_000, 40))
    eta = -2.15 + 0.12 * X[:, :30].sum(axis=1)
    y = rng.random(len(X)) < expit(eta)
    score = AdditiveLogistic().fit(X[:3000], y[:3000]).decision_function(X[3000:])
    assert roc_auc_score(y[3000:], score) > 0.635
    noise = AdditiveLogistic().fit(X[:3000], rng.permutation(y)[:3000])
    assert noise.decision_function(X[3000:]).std() < 0.25
    wide = AdditiveLogistic().fit(rng.normal(size=(200, 100)), rng.random(200) < 0.3)
    assert wide.df_ < 15


def test_a_long_table_gives_the_model_of_its_counts():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(3000, 100)), np.full(3000, 15)
    y = X[:, 0] + X[:, 1] ** 2 + rng.logistic(size=3000) > 2
    exact = AdditiveLogistic(weight_kind="counts").fit(X, y, counts).decision_function(X)
    sampled = AdditiveLogistic().fit(X.repeat(15, axis=0), y.repeat(15)).decision_function(X)
    assert np.std(sampled - exact) < 0.01 * exact.std()


def test_copies_in_a_cluster_add_no_information():
    X, y, *_ = simulate(300)
    rows = np.arange(300).repeat(8)
    once = AdditiveLogistic().fit(X, y).df_
    assert AdditiveLogistic().fit(X.iloc[rows], y[rows]).df_ > 1.6 * once
    clustered = AdditiveLogistic().fit(X.iloc[rows], y[rows], cluster=rows)
    assert clustered.df_ == pytest.approx(once, rel=0.15)


def test_sampling_weights_give_the_populations_risk():
    X, y, *_ = simulate()
    kept = y | (np.arange(len(y)) % 3 == 0)
    model = AdditiveLogistic().fit(X[kept], y[kept], np.where(y, 0.5, 1.5)[kept])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_a_flag_and_its_text_are_the_same(as_frame):
    X, y, *_ = simulate(400)
    flag, text = X.assign(site=1 * (X["site"] == "west")), X.assign(site=X["site"] == "west")
    found = [AdditiveLogistic().fit(x, y).predict_proba(x) for x in map(as_frame, (flag, text))]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_strata_and_competing_causes():
    X, _, followed, _ = simulate(600)
    cause = np.where(followed["event"], 1 + (X["noise"] > 0.5), 0)
    model = AdditiveCox(strata="site").fit(X, follow_up(followed["time"], cause, event=1))
    assert list(model.contributions(X)) == ["bmi", "marker", "noise"]
    for number in 1, 2:
        risk = model.predict_risk(X, 1, cause=number)[:, 0]
        observed = (cause == number) & (followed["time"] <= 1)
        assert risk.mean() == pytest.approx(observed.mean(), abs=0.015)
    assert risk[X["noise"] > 1].mean() > 3 * risk[X["noise"] < 0].mean()


def test_a_file_predicts_alike_and_holds_nobodys_value(fitted, tmp_path):
    X, *models = fitted
    for model, method in zip(models, ["decision_function", "predict"], strict=True):
        loaded = load_model(path := save_model(model, tmp_path / "model.json"))
        np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
        pd.testing.assert_frame_equal(loaded.contributions(X), model.contributions(X))
        file = json.loads(path.read_text())
        knots = [knot for term in file["terms"] for knot in term.get("knots", ())]
        assert (file["format"], len(knots)) == (2, 48)
        assert not np.isin(knots, X[["bmi", "marker", "noise"]]).any()
    assert len(pickle.dumps(models[0])) < 20_000


def test_declarations_hold_for_new_rows_and_in_files(tmp_path):
    X, y, *_ = simulate(400)
    clean = X.assign(bmi=X["bmi"].mask(X.index % 9 == 0), marker=X["marker"].round(3))
    clean["marker"] = clean["marker"].mask(clean["marker"] < 0.2, 0.1)
    text = clean["marker"].map(str).replace({"0.1": "<0.2", "nan": None})
    raw = clean.assign(bmi=clean["bmi"].fillna(999), marker=text)
    model = AdditiveLogistic(missing_codes={"bmi": [999]}, detection_limits=["marker"]).fit(raw, y)
    expected = AdditiveLogistic().fit(clean, y).predict_proba(clean)
    for each in model, load_model(save_model(model, tmp_path / "model.json")):
        np.testing.assert_allclose(each.predict_proba(raw), expected)


def test_input_unlike_the_training_rows(fitted):
    X, model, _ = fitted
    new = X[:20]
    with pytest.warns(UnseenLevelWarning, match="'site'"):
        assert not model.contributions(new.assign(site="east"))["site"].round(12).any()
    with pytest.warns(BlankColumnWarning, match="'bmi'"):
        assert not model.contributions(new.assign(bmi=np.nan))["bmi"].round(12).any()
    with pytest.warns(OutOfRangeWarning, match="'bmi' holds 999"):
        model.predict(new.assign(bmi=999))


def test_degenerate_columns_have_no_effect():
    X, y, *_ = simulate(200)
    wide = X.assign(one=1.0, none=np.nan, word="a", blank=pd.Categorical([None] * 200, ["a"]))
    found = AdditiveLogistic().fit(wide, y).decision_function(wide)
    np.testing.assert_allclose(found, AdditiveLogistic().fit(X, y).decision_function(X), atol=1e-9)


def test_too_wide_a_table_is_refused():
    with pytest.raises(InputError, match="takes 5,000"):
        AdditiveLogistic().fit(np.eye(4, 5001), [0, 1, 0, 1])


@pytest.mark.parametrize(
    "model",
    [
        AdditiveLogistic(),
        AdditiveCox(),
        skrisk.Logistic(splines=["bmi"], interactions=[("site", "noise")]),
        skrisk.RobustLogistic(),
        skrisk.GroupLassoLogistic(splines=["bmi"]),
        skrisk.GroupLassoLogistic(interactions="all", alpha=0.001),
        skrisk.ElasticNetLogistic(alpha=0.01),
        skrisk.Cox(),
        skrisk.AdaptiveLassoCox(),
        skrisk.ResampledClassifier(skrisk.Logistic(), random_state=0),
        skrisk.ResampledClassifier(
            skrisk.Logistic(), skrisk.RepresentativeUnderSampler(match="site"), random_state=0
        ),
    ],
    ids=repr,
)
def test_contributions_add_up_to_the_centred_predictor(model):
    X, y, followed, _ = simulate(500)
    X = X.drop(columns="marker").set_axis(X.index + 7)
    model.fit(X, followed if hasattr(model, "ties") else y)
    eta = getattr(model, "decision_function", model.predict)(X)
    parts = model.contributions(X)
    assert list(parts)[:3] == list(X)
    assert parts.index.equals(X.index)
    np.testing.assert_allclose(parts.sum(axis=1), eta - eta.mean(), atol=1e-6)
    np.testing.assert_allclose(parts.mean(), 0, atol=1e-6)


def test_the_parts_of_an_interaction_do_not_depend_on_a_columns_zero():
    X, y, *_ = simulate(500)
    tables = X[["bmi", "noise"]], X[["bmi", "noise"]] + [2000, 50]
    parts = [skrisk.Logistic(interactions="all").fit(x, y).contributions(x) for x in tables]
    np.testing.assert_allclose(*parts, atol=1e-6)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shap_explains_a_table_with_text(fitted):
    shap, (X, model, _) = pytest.importorskip("shap"), fitted
    found = shap.KernelExplainer(model.decision_function, X[:10]).shap_values(X[:2], silent=True)
    expected = model.contributions(X[:2]) - model.contributions(X[:10]).mean()
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_the_manuals_recipe_for_shaps_generic_explainer(fitted, tmp_path):
    _, (X, model, _) = pytest.importorskip("shap"), fitted
    page = (Path(__file__).parents[2] / "docs" / "prediction.md").read_text(encoding="utf-8")
    loaded = skrisk.load_model(skrisk.save_model(model, tmp_path / "model.json"))
    exec(page.partition("```py\n")[2].partition("```")[0], names := {"X": X, "model": loaded})
    expected = model.contributions(X[:1]) - model.contributions(names["background"]).mean()
    np.testing.assert_allclose(names["explanation"].values, expected, atol=1e-8)


def test_the_plots_show_the_models_own_numbers(fitted):
    from matplotlib.figure import Figure

    X, model, _ = fitted
    curve, levels = plot.effects(model, Figure().add_subplot(), features=["bmi", "site"])
    knots, heights = curve.lines[0].get_data()
    rows = X.iloc[[0] * len(knots)].assign(bmi=knots)
    np.testing.assert_allclose(heights, model.contributions(rows)["bmi"], atol=1e-12)
    assert [x.get_text() for x in levels.get_xticklabels()] == ["north", "south", "west"]
    row = model.contributions(X).iloc[5]
    ax = plot.contributions(row, Figure().add_subplot(), values=X.iloc[5], max_features=2)
    assert sum(bar.get_width() for bar in ax.containers[0]) == pytest.approx(row.sum())
    assert ax.get_yticklabels()[-1].get_text() == "2 more"
    with pytest.raises(InputError, match="AdditiveLogistic"):
        plot.effects(skrisk.Logistic().fit(X[["bmi"]], X["noise"] > 0))
    with pytest.raises(InputError, match="one row"):
        plot.contributions(model.contributions(X))


@pytest.mark.parametrize("is_array", [False, True])
def test_the_imputers_indicators_reach_a_model_and_its_file(is_array, as_frame, tmp_path):
    X, y, *_ = simulate(600)
    X = X.assign(marker=np.log(X["marker"])).drop(columns="site")
    X = X.to_numpy() if is_array else as_frame(X)
    model = make_pipeline(FrameImputer(add_indicator=True), skrisk.Logistic()).fit(X, y)
    name = model[0].get_feature_names_out()[-1]
    assert name == ("missingindicator_x1" if is_array else "missingindicator_marker")
    assert (np.asarray(model[0].transform(X))[:, -1] == np.isnan(np.asarray(X)[:, 1])).all()
    assert model[-1].coef_[0, -1] < -0.5
    loaded = load_model(save_model(model, tmp_path / "model.json"))
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    assert len(skrisk.pdp_importance(model, X).importances) == 3


@pytest.mark.parametrize("has_imputer", [False, True])
def test_the_validations_take_the_model(has_imputer):
    X, y, *_ = simulate(800)
    model = make_pipeline(FrameImputer(add_indicator=True), AdditiveLogistic())
    model = model if has_imputer else model[-1]
    ranks = skrisk.validation.rank_factors(model, X, y, n_resamples=10, random_state=0).summary()
    assert ranks["rank"].notna().to_dict().items() >= {("bmi", True), ("noise", False)}
    importances = skrisk.pdp_importance(model.fit(X, y), X).importances
    assert importances.index[-1] == "noise"


def test_a_points_score_has_a_band_for_missing_values(fitted):
    X, model, _ = fitted
    score = skrisk.epi.points_table(model, X, cuts={"marker": [0.1, 0.3, 1, 3, 10]})
    assert "missing" in score.points.loc["marker"].index
    assert np.corrcoef(score.score(X), model.decision_function(X))[0, 1] > 0.93
