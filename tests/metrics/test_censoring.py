"""Weights for censoring that depend on the predicted risk."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import cohorts
from skrisk import Cox, follow_up, metrics, plot, validation
from skrisk.exceptions import InputError

DATA = cohorts.dropout(np.random.default_rng(0), 40_000)
Y, RISK, IS_CASE = follow_up(DATA["years"], DATA["y"]), DATA["risk"], DATA["failure"] <= 5
X = DATA[["frailty", "pressure"]]
FIGURES = {
    "auc": (lambda y, **x: metrics.auc_interval(y, RISK, **x).auc, 0.01),
    "slope": (lambda y, **x: metrics.calibration(y, RISK, **x).slope, 0.08),
    "curve": (lambda y, **x: metrics.calibration(y, RISK, n_bins=2, **x).curve["observed"], 0.01),
    "sensitivity": (
        lambda y, **x: metrics.classification_table(y, RISK, threshold=0.3, **x)["estimate"],
        0.015,
    ),
    "benefit": (lambda y, **x: metrics.net_benefit(y, RISK, thresholds=0.2, **x), 0.008),
    "top": (
        lambda y, **x: metrics.risk_quantile_odds_ratio(y, RISK, quantile=0.7, **x).odds_ratio,
        0.7,
    ),
    "roc": (lambda y, **x: metrics.roc_table(y, RISK, **x)["ppv"].iloc[-1], 0.008),
}


@pytest.mark.parametrize(("figure", "tolerance"), FIGURES.values(), ids=FIGURES)
def test_informative_dropout_biases_only_the_marginal_weights(figure, tolerance):
    def error(**options):
        return np.abs(np.asarray(figure(Y, horizon=5, **options) - figure(IS_CASE))).max()

    assert error() < tolerance < error(censoring="marginal")


def test_so_for_unos_concordance():
    uncensored = follow_up(DATA["failure"], np.ones(len(DATA)))
    truth, conditional, marginal = (
        metrics.concordance(y, RISK, method="uno", horizon=5, censoring=censoring).estimate
        for y, censoring in [(uncensored, "marginal"), (Y, "conditional"), (Y, "marginal")]
    )
    assert abs(conditional - truth) < 0.004 < abs(marginal - truth)


def test_so_for_scorers_and_validations():
    model, rows = Cox().fit(X[:4000], Y[:4000]), slice(12_000)

    def slopes(**options):
        given, options = (X[rows], Y[rows]), {"horizon": 5, **options}
        compared = validation.compare_models({"cox": Cox()}, *given, cv=2, **options)
        resampled = validation.bootstrap_validate(Cox(), *given, n_resamples=3, **options)
        return [
            1 - metrics.get_scorer("neg_calibration_slope_error", **options)(model, *given),
            validation.external_validate(model, *given, **options).calibration.slope,
            compared.summary().loc["cox", "slope"],
            resampled.summary().loc["slope", "apparent"],
        ]

    np.testing.assert_allclose(slopes(), 1, atol=0.1)
    assert min(slopes(censoring="marginal")) > 1.15


def test_the_standard_error_is_the_jackknifes():
    data = DATA[:250].assign(years=lambda data: data["years"].round(2))
    y, risk = follow_up(data["years"], data["y"]), data["risk"].to_numpy()
    score = metrics.get_scorer("auc", horizon=3)
    model = type("Fixed", (), {"predict_risk": lambda _, X, times: X[:, None]})()
    others = [score(model, np.delete(risk, at), np.delete(y, at)) for at in range(250)]
    found = metrics.auc_interval(y, risk, horizon=3).se
    assert found == pytest.approx(np.std(others) * np.sqrt(249), rel=0.05)


@pytest.mark.parametrize("decimals", [0, 6])
def test_equal_predictions_give_the_marginal_weights_and_counts_repeated_rows(decimals):
    data = DATA[:300].assign(years=lambda data: data["years"].round(decimals), n=np.arange(300) % 3)

    def table(data, **options):
        y = follow_up(data["years"], data["y"])
        return metrics.calibration(y, data["risk"], horizon=4, **options).intervals

    flat, marginal = table(data, censoring=np.ones(300)), table(data, censoring="marginal")
    np.testing.assert_allclose(flat["estimate"], marginal["estimate"], rtol=1e-9)
    counted = table(data, sample_weight=data["n"], weight_kind="counts")
    pd.testing.assert_frame_equal(counted, table(data.loc[data.index.repeat(data["n"])]))


def test_compared_models_share_one_model_of_censoring():
    noise = np.random.default_rng(1).random(len(DATA))
    paired = metrics.compare_auc(Y, noise, DATA["pressure"], horizon=5, censoring=RISK)
    assert paired.auc_b == pytest.approx(metrics.auc_interval(IS_CASE, X["pressure"]).auc, abs=0.01)
    risks, y = pd.DataFrame({"true": RISK, "noise": noise})[:3000], Y[:3000]
    compared = validation.compare_models(dict(risks.items()), X[:3000], y, cv=2, horizon=5)
    shared = metrics.net_benefit(y, risks["noise"], horizon=5, censoring=risks)
    pd.testing.assert_frame_equal(compared.net_benefit("noise"), shared)
    assert shared["treat_all"].equals(compared.net_benefit("true")["treat_all"])
    paired = metrics.compare_auc(y, *risks.to_numpy().T, horizon=5)
    assert paired.auc_b == metrics.auc_interval(y, risks["noise"], horizon=5, censoring=risks).auc
    apart = {name: metrics.net_benefit(y, risk, horizon=5) for name, risk in risks.items()}
    legend = plot.decision_curve(apart).get_legend()
    assert any("censoring models" in text.get_text() for text in legend.get_texts())


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y, {"horizon": 5, "censoring": "km"}, "'conditional' or 'marginal', not 'km'"),
        (Y, {"horizon": 5, "censoring": None}, "'conditional' or 'marginal'"),
        (Y, {"horizon": 5, "censoring": [0.1, 0.2]}, "censoring has 2 values"),
        (IS_CASE, {"censoring": "marginal"}, "horizon="),
        (IS_CASE, {"censoring": RISK}, "horizon="),
    ],
)
def test_censoring_is_refused_where_it_means_nothing(y, options, message):
    with pytest.raises(InputError, match=message):
        metrics.auc_interval(y, RISK, **options)
