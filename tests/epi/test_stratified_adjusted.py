"""Stratified analyses with missing values, and within bands of a number."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from skrisk import epi
from skrisk.exceptions import InputError
from tests.r_reference import assert_close


def simulate(n, seed=0, effect=0.0):
    """Age strongly raises both the exposure and the risk."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    exposed = rng.logistic(size=n) < 2 * z
    ill = rng.logistic(size=n) < -1.5 + 1.5 * z + effect * exposed
    return pd.DataFrame({"age": 55 + 10 * z, "x": exposed.astype(int), "y": ill.astype(int)})


def test_bands_of_a_number_leave_no_confounding():
    data = simulate(40_000)
    banded = epi.stratified_analysis(data.assign(age=pd.qcut(data["age"], 4)), "y", "x", "age")
    assert banded.mantel_haenszel.lower > 1.1
    result = epi.stratified_analysis(data, "y", "x", "age", quantiles=4)
    assert (
        result.mantel_haenszel.lower
        < 1
        < result.mantel_haenszel.upper
        < banded.mantel_haenszel.lower
    )
    assert (
        result.strata.iloc[:, :4].to_numpy().tolist()
        == banded.strata.iloc[:, :4].to_numpy().tolist()
    )
    assert result.strata["odds_ratio"].between(0.8, 1.25).all()
    assert result.standardized.loc["risk_ratio", "estimate"] == pytest.approx(1, abs=0.05)
    assert result.reri["reri"].abs().max() < banded.reri["reri"].max() / 2
    assert result.verdict == "confounding"
    assert "as a spline" in result.notes()[0]


def test_bands_match_a_logistic_model_with_a_natural_spline():
    data = simulate(3000, effect=0.5)
    result = epi.stratified_analysis(data, "y", "x", "age", quantiles=3)
    low, *inner, high = data["age"].quantile([0.05, 0.35, 0.65, 0.95])
    curve = f"cr(age, knots={inner}, lower_bound={low}, upper_bound={high}, constraints='center')"
    data["band"] = pd.qcut(data["age"], 3, labels=False)
    common, each = (
        smf.logit(f"y ~ C(band) + {curve} + {x}", data).fit(disp=0) for x in ("x", "C(band):x")
    )
    assert_close(astuple(result.mantel_haenszel)[1:3], np.exp(common.conf_int().loc["x"]), 1e-7)
    assert_close(result.strata[["lower", "upper"]], np.exp(each.conf_int()[-3:]), 1e-7)
    risks = pd.concat([each.predict(data.assign(x=x)) for x in (0, 1)], axis=1)
    assert_close(result.standardized["estimate"][:2], risks.mean(), 1e-7)
    (r00, r01), (r10, r11), _ = risks.groupby(data["band"]).mean().to_numpy()
    assert result.reri["reri"].iloc[0] == pytest.approx((r11 - r10 - r01) / r00 + 1)


def test_gaps_that_go_with_exposure_and_outcome_are_imputed():
    data = simulate(6000, effect=0.7)
    data["old"] = data["age"] > 55
    expected = epi.stratified_analysis(data, "y", "x", "old").mantel_haenszel
    is_lost = np.random.default_rng(1).random(len(data)) < np.where(data["x"] & data["y"], 0.7, 0.1)
    data["old"] = data["old"].astype("boolean").mask(is_lost)
    dropped = epi.stratified_analysis(data, "y", "x", "old", missing="drop")
    assert dropped.mantel_haenszel.upper < expected.lower
    result = epi.stratified_analysis(data, "y", "x", "old")
    assert (result.n, result.rows_left_out, dropped.n_imputations) == (6000, 0, 1)
    assert result.n_imputations >= 5
    assert result.mantel_haenszel.odds_ratio == pytest.approx(expected.odds_ratio, rel=0.06)


def test_completed_frames_are_pooled_by_rubins_rules():
    data = simulate(4000, effect=0.7).assign(g=lambda x: np.where(x["age"] > 55, "old", "young"))
    frames = list(
        epi.impute(
            data.assign(g=data["g"].mask(data.index % 3 == 0)), "y", ["x", "g"], n_imputations=8
        )
    )
    ratios = [epi.stratified_analysis(frame, "y", "x", "g").mantel_haenszel for frame in frames]
    logs = np.log([astuple(x)[:3] for x in ratios])
    se = np.sqrt(np.mean((np.ptp(logs, axis=1) / 3.92) ** 2) + 9 / 8 * logs[:, 0].var(ddof=1))
    pooled = epi.stratified_analysis(frames, "y", "x", "g").mantel_haenszel
    assert np.log(pooled.odds_ratio) == pytest.approx(logs[:, 0].mean(), abs=0.002)
    assert np.log(pooled.upper / pooled.lower) / 3.92 == pytest.approx(se, rel=0.03)


def test_bands_gaps_weights_and_clusters_together():
    data = simulate(3000).assign(w=lambda x: 1.5 + x.index % 2, family=lambda x: x.index // 3)
    data["age"] = data["age"].mask(data.index % 5 == 0)
    result = epi.stratified_analysis(
        data, "y", "x", "age", quantiles=4, weights="w", cluster="family"
    )
    assert result.mantel_haenszel.lower < 1 < result.mantel_haenszel.upper < result.crude.lower
    assert result.n == 3000
    assert result.strata.notna().all(axis=None)


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("g", {"quantiles": 4}, "one numeric column"),
        (["age", "g"], {"quantiles": 4}, "one numeric column"),
        ("age", {"quantiles": 1}, "quantiles must"),
        ("one", {"quantiles": 4}, "one value"),
        ("g", {"missing": "ignore"}, "missing must"),
    ],
)
def test_unusable_options_are_named(by, options, message):
    data = simulate(100).assign(g=["a", "b"] * 50, one=3.5)
    with pytest.raises(InputError, match=message):
        epi.stratified_analysis(data, "y", "x", by, **options)
