import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import clone
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier

from benchmarks.simulations.cohorts import late_drug
from skrisk import follow_up
from skrisk.epi import points_table
from skrisk.exceptions import InputError
from skrisk.linear_model import Cox, Logistic
from skrisk.sampling import ResampledClassifier
from skrisk.validation import compare_models, external_validate
from tests.r_reference import assert_close, each_case, load, load_xy
from tests.validation.cohorts import normals, oversampled, simulated


@each_case("validate")
def test_agrees_with_rms(case, as_frame):
    X, y, _ = load_xy(case)
    model = Logistic().fit(as_frame(X[::2]), y[::2].to_numpy())
    result = external_validate(model, as_frame(X[1::2]), y[1::2].to_numpy())
    table, stored = result.summary(), case["results"]["holdout"]
    names = ["auc", "brier", "slope", "intercept"]
    assert (list(table.index), list(table)) == (
        [*names, "observed_to_expected"],
        ["estimate", "lower", "upper"],
    )
    assert_close(table.loc[names, "estimate"], [stored[name] for name in names], 1e-7)
    assert_close(result.calibration.in_the_large, stored["calibration_in_the_large"], 1e-7)
    expected = model.predict_proba(as_frame(X[1::2]))[:, 1].sum()
    assert_close(table.loc["observed_to_expected", "estimate"], y[1::2].sum() / expected, 1e-12)


class Stored(BaseEstimator):
    """A model whose risk is the first column."""

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def predict_risk(self, X, times):
        return X.to_numpy()


@each_case("survival_metrics")
def test_agrees_with_risk_regression(case):
    data, options = load(case), case["options"]
    y = follow_up(data[options["time"]], data[options.get("cause") or case["outcome"]])
    as_in_r = {"horizon": options["horizon"], "censoring": "marginal"}
    for name in case["features"]:
        table = external_validate(Stored(), data[[name]], y, **as_in_r).summary()
        stored = {metric: case["results"][metric][name] for metric in ("auc", "brier")}
        for metric in ("auc", "brier"):
            assert_close(table.loc[metric, "estimate"], stored[metric]["estimate"], 1e-8)
        assert_close(
            table.loc["auc", ["lower", "upper"]],
            [stored["auc"]["lower"], stored["auc"]["upper"]],
            1e-4,
        )


@pytest.mark.parametrize("labels", [np.array([0, 1]), np.array(["well", "ill"])])
def test_recalibration_mends_the_line_and_leaves_the_model(labels):
    (X, y), event = normals(2000, effect=0.4), labels[1]
    old_X, old_y = normals(seed=1)
    model = Logistic().fit(old_X, labels[old_y])
    before, result = model.coef_.copy(), external_validate(model, X, labels[y], event=event)
    assert result.summary().loc["slope", "upper"] < 0.7
    mended = clone(result.recalibrated).fit(old_X, old_y)
    table = external_validate(mended, X, labels[y], event=event).summary()["estimate"]
    assert_close(table[["slope", "intercept", "observed_to_expected"]], [1, 0, 1], 1e-7)
    assert_close(expit(mended.decision_function(X)), mended.predict_proba(X)[:, 1], 1e-12)
    assert np.mean(mended.predict(X) == labels[y]) > 0.65
    assert compare_models({"m": mended}, X, labels[y], event=event).summary()[
        "slope"
    ].item() == pytest.approx(1)
    np.testing.assert_array_equal(model.coef_, before)


def test_recalibration_at_a_horizon():
    model, (X, y) = Cox().fit(*simulated(late_drug, 0)), simulated(late_drug, 1, rate=0.06)
    result = external_validate(model, X, y, horizon=5)
    assert 1.4 < result.summary().loc["observed_to_expected", "lower"] < 2
    assert result.concordance.lower > 0.55
    table = external_validate(result.recalibrated, X, y, horizon=5).summary()["estimate"]
    assert_close(table[["slope", "intercept"]], [1, 0], 1e-7)
    with pytest.raises(InputError, match="recalibrated for risks by 5"):
        result.recalibrated.predict_risk(X, [3])


def test_weights_and_clusters():
    population, (X, y, weights) = oversampled()
    model = Logistic().fit(*population)
    truth = external_validate(model, *population, thresholds=[0.2])
    result = external_validate(model, X, y, sample_weight=weights, thresholds=[0.2])
    table = result.summary()
    assert truth.summary()["estimate"].between(table["lower"], table["upper"]).all()
    assert (
        truth.net_benefit["net_benefit"]
        .between(result.net_benefit["lower"], result.net_benefit["upper"])
        .all()
    )
    copies = np.repeat(np.arange(len(y)), 3)
    tripled = external_validate(
        model, X.iloc[copies], y[copies], sample_weight=weights[copies], groups=copies
    )
    pd.testing.assert_frame_equal(tripled.summary(), table, rtol=1e-3)
    assert len(pickle.dumps(result)) < 20_000


def test_a_constant_risk_is_shifted():
    X, y = normals()
    result = external_validate(DummyClassifier().fit(X, np.arange(300) < 10), X, y)
    assert_close(result.recalibrated.predict_proba(X)[:, 1], np.full(300, y.mean()), 1e-8)


def test_bad_input_is_refused():
    (X, y), (table, followed) = normals(), simulated(late_drug, 0, n=300)
    with pytest.raises(NotFittedError):
        external_validate(Logistic(), X, y)
    for model, data, options, message in [
        (RidgeClassifier().fit(X, y), (X, y), {}, "predict_proba"),
        (Logistic().fit(X, y), (X, y), {"horizon": 1}, "horizon needs times"),
        (Logistic().fit(X, y), (X, followed), {"horizon": 1}, "not one of follow-up"),
        (Cox().fit(table, followed), (table, followed), {}, "horizon="),
        (Cox().fit(table, followed), (table, y), {}, "follow_up"),
    ]:
        with pytest.raises(InputError, match=message):
            external_validate(model, *data, **options)


def test_another_cohort_has_its_own_columns_and_coding(as_frame):
    data = late_drug(np.random.default_rng(0), 600)
    X, y = data[["age", "drug"]], data["y"]
    words, model = y.map({0: "control", 1: "case"}), Logistic().fit(X, y)
    expected = external_validate(model, X, y)
    found = external_validate(model, as_frame(data.iloc[:, ::-1]), words, event="case")
    pd.testing.assert_frame_equal(found.summary(), expected.summary())
    assert_close(found.recalibrated.predict_proba(X), expected.recalibrated.predict_proba(X), 1e-12)
    assert points_table(model, X, words, event="case").risks.equals(points_table(model, X, y).risks)
    own = ResampledClassifier(Logistic(), event="case", random_state=0).fit(X, words)
    assert external_validate(own, X, words).summary().loc["auc", "estimate"] > 0.6
    assert points_table(own).risks["risk"].iloc[0] < y.mean()


def test_a_model_whose_class_1_is_this_outcomes_0_is_refused():
    x = np.random.default_rng(0).normal(size=(2, 400))
    X, is_ill = x[:1].T, x.sum(axis=0) > 1
    with pytest.raises(InputError, match="class 1 is the event"):
        external_validate(Logistic().fit(X, 1 * is_ill), X, 1 - is_ill, event=0)
    same_coding = external_validate(Logistic().fit(X, 1 - is_ill), X, 1 - is_ill, event=0)
    assert same_coding.summary().loc["auc", "estimate"] > 0.8


def _bent(n=6000):
    """A straight model of a cohort in which the risk is a fifth higher in one site."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n), "site": rng.choice(["a", "b"], n)})
    X.loc[:39, "site"], X.loc[40:299, "site"] = "tiny", None
    truth = 1 / (1 + np.exp(2 - X["x"] - 0.4 * X["x"] ** 2)) * np.where(X["site"] == "b", 1, 0.6)
    y = rng.random(n) < truth
    return Logistic().fit(X[["x"]], y), X, y


def test_each_subgroup_is_judged_as_a_cohort_unless_it_is_too_small():
    model, X, y = _bent()
    table = external_validate(model, X, y, by=["site", "x"]).subgroups
    assert table.loc["site"].index.tolist() == ["a", "b", "tiny", "(missing)"]
    assert table.loc["x", "n"].tolist() == [2000] * 3
    alone = external_validate(model, X[X["site"] == "b"], y[X["site"] == "b"]).summary()
    row = table.loc["site", "b"]
    assert row[["auc", "lower", "upper"]].tolist() == pytest.approx(alone.loc["auc"].tolist())
    assert row["observed_to_expected_lower"] > 1.1
    assert table.loc["site", "tiny"].dropna().index.tolist() == ["n", "cases", "reason"]
    assert "fewer than 10 cases" in table.loc[("site", "tiny"), "reason"]
    given = external_validate(model, X[["x"]], y, by=X["site"]).subgroups
    pd.testing.assert_frame_equal(given, table.loc[["site"]])


def test_the_smooth_curve_shows_what_the_slope_hides():
    model, X, y = _bent()
    found, risk = external_validate(model, X, y), model.predict_proba(X[["x"]])[:, 1]
    truth = 0.8 / (1 + np.exp(2 - X["x"] - 0.4 * X["x"] ** 2))
    assert found.calibration.slope == pytest.approx(1)
    assert found.calibration_error["ici"] == pytest.approx(np.abs(truth - risk).mean(), rel=0.3)
    lowest = found.smooth_calibration.iloc[0]
    assert lowest["lower"] > 2 * lowest["predicted"]
