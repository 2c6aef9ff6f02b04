"""Table 2, and standardised risks."""

import numpy as np
import pandas as pd
import pytest

import skrisk
from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from tests.r_reference import assert_close, cases, each_case, load

ESTIMATES = ["n", "cases", "se", "lower", "upper", "p", "variable_p"]
MODELS = {"Model 1": ["age"], "Model 2": ["age", "race"]}


def test_each_model_is_a_ratio_table_of_the_quartiles(birthwt, as_frame):
    table = epi.exposure_table(as_frame(birthwt), "low", "lwt", MODELS)
    data = birthwt.assign(band=pd.qcut(birthwt["lwt"], 4))
    data["median"] = data.groupby("band", observed=True)["lwt"].transform("median")
    for title, names in {"Crude": [], **MODELS}.items():
        expected = epi.odds_ratio_table(data, "low", ["band", *names])[:4]
        assert_close(
            table.loc[title, ["odds_ratio", *ESTIMATES]], expected[["odds_ratio", *ESTIMATES]], 1e-8
        )
        trend = epi.odds_ratio_table(data, "low", ["median", *names])["p"].iloc[0]
        assert_close(table.loc[title, "trend_p"], [trend] * 4, 1e-8)
    text = epi.format_table(table, labels={"lwt": "Weight"})
    assert text.index[[0, 1, -1]].tolist() == [
        "Weight: Q1 (≤110)",
        "Weight: Q2 (>110 to 121)",
        "p for trend",
    ]
    assert text.columns.tolist() == [
        "Cases/N",
        *(f"{x}: odds ratio (95% CI)" for x in ["Crude", *MODELS]),
    ]
    assert text.iloc[-1, -1] == epi.format_p(trend)


def test_cuts_another_reference_and_follow_up_by_subgroup(lung):
    table = epi.exposure_table(
        lung, "death", "age", ["ecog"], cuts=[60, 70], against=65, time="time", by="sex"
    )
    band = pd.cut(lung["age"], [0, 60, 70, 99], right=False, labels=list("abc"))
    expected = epi.hazard_ratio_table(
        lung.assign(band=band), "time", "death", ["ecog", "band"], by="sex", reference={"band": "b"}
    )
    names = ["hazard_ratio", "person_time", *ESTIMATES]
    assert_close(table.loc[("female", "Adjusted"), names], expected.loc["female", names][3:], 1e-8)
    text = epi.format_table(table).loc["male"]
    assert text.index.tolist() == ["age[60 to <70]", "age[<60]", "age[≥70]", "p for trend"]


def test_a_trend_needs_an_order_and_ignores_the_reference(lung):
    def trend(values, **options):
        return epi.exposure_table(lung.assign(x=values), "death", "x", **options)["trend_p"].iloc[0]

    codes = lung["ecog"].cat.codes
    expected = epi.odds_ratio_table(lung.assign(x=codes), "death", "x")["p"].item()
    assert trend(lung["ecog"].cat.as_ordered(), reference={"x": "ecog1"}) == pytest.approx(expected)
    assert trend(codes) == pytest.approx(expected)
    assert np.isnan(trend(codes.map({0: "red", 1: "green", 2: "blue"})))


def test_the_trend_of_tumour_grade_is_the_same_against_any_grade(birthwt):
    gbsg = load(cases("survival")["gbsg"])
    gbsg["grade"] = gbsg["grade"].cat.codes + 1
    options = {"time": "rfstime", "categorical_features": ["grade"]}
    for first in (1, 2):
        table = epi.exposure_table(gbsg, "status", "grade", reference={"grade": first}, **options)
        assert table["trend_p"].iloc[0] == pytest.approx(8e-6, rel=0.07)
    assert epi.exposure_table(birthwt.astype({"race": str}), "low", "race")["trend_p"].isna().all()


def test_tied_quantiles_are_merged(birthwt):
    table = epi.exposure_table(birthwt.assign(dose=(birthwt["age"] - 25).clip(0)), "low", "dose")
    assert table.loc["Crude"].index.tolist() == ["dose[≤0]", "dose[>0 to 1]", "dose[>1]"]
    assert table["n"].sum() == len(birthwt)


def test_every_model_allows_for_gaps_curves_and_clusters():
    rng = np.random.default_rng(1)
    data = cohorts.u_shape(rng).assign(family=np.arange(4000) // 4, w=rng.uniform(1, 2, 4000))
    data["bmi"] = data["bmi"].mask(rng.random(4000) < 0.1)
    options = {"cluster": "family", "weights": "w"}
    table = epi.exposure_table(data, "y", "pill", ["bmi"], **options).xs("pill[1]", level="term")
    assert (
        table.loc["Adjusted", "lower"]
        < 1
        < table.loc["Adjusted", "upper"]
        < table.loc["Crude", "lower"]
    )
    risks = epi.standardized_risks(data, "y", "pill", ["bmi"], **options).loc["1"]
    assert risks["risk_difference_lower"] < 0 < risks["risk_difference_upper"] < 0.05


@each_case("standardised")
def test_standardised_risks_match_r(case):
    expected = case["results"]
    exposure = case["options"]["exposure"]
    adjust = [x for x in case["features"] if x != exposure]
    table = epi.standardized_risks(load(case), case["outcome"], exposure, adjust, splines=None)
    table["log_risk_ratio"], table["log_risk_ratio_se"] = (
        np.log(table["risk_ratio"]),
        table["risk_ratio_se"],
    )
    for name in ("risk", "risk_difference", "log_risk_ratio"):
        for level, own in expected[name].items():
            found = table.loc[level, [name, f"{name}_se"]]
            assert_close(found, [own["estimate"], own["se_unconditional"]], 1e-7)
    found = [table.attrs[f"attributable_fraction{part}"] for part in ("", "_se")]
    assert_close(found, [expected["paf"]["estimate"], expected["paf"]["se_unconditional"]], 1e-7)


@pytest.fixture
def followed():
    """Two strata, late entry, tied times and a competing cause."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.choice(["a", "b"], 60), "z": rng.normal(size=60), "site": np.arange(60) % 2}
    )
    time = np.ceil(rng.exponential(10 * np.exp(-0.3 * data["z"]))) + 1
    return data.assign(
        t=time, entry=rng.choice([0, 1.5], 60), cause=rng.choice(3, 60, p=[0.4, 0.4, 0.2])
    )


@pytest.mark.parametrize("has_competing", [False, True])
def test_risks_by_a_horizon_are_the_mean_predictions_with_the_jackknifes_variance(
    followed, has_competing
):
    data = followed.assign(cause=followed["cause"] % (3 if has_competing else 2), w=1.0)
    options = {"time": "t", "horizon": 6, "entry": "entry", "strata": "site", "ties": "breslow"}

    def risks(data, **more):
        return epi.standardized_risks(data, "cause", "x", ["z"], splines=None, **options, **more)

    table, X = risks(data), data[["x", "z", "site"]]
    y = skrisk.follow_up(data["t"], data["cause"], entry=data["entry"])
    model = skrisk.linear_model.Cox(strata=["x", "site"], ties="breslow").fit(X, y)
    assert_close(table["risk"], [model.predict_risk(X.assign(x=x), [6]).mean() for x in "ab"], 1e-9)
    moved = [
        risks(data.assign(w=1 + 1e-4 * (data.index == row)), weights="w")["risk"]
        for row in data.index
    ]
    influence = (np.array(moved) - table["risk"].to_numpy()) / 1e-4
    np.testing.assert_allclose(table["risk_se"], np.linalg.norm(influence, axis=0), rtol=1e-3)


def test_a_saturated_model_gives_the_stratified_risks(birthwt):
    table = epi.standardized_risks(
        birthwt, "low", "smoke", ["race"], interactions=[("smoke", "race")]
    )
    cells = birthwt.pivot_table("low", "race", "smoke", observed=True)
    assert_close(table["risk"], birthwt["race"].value_counts(normalize=True) @ cells, 1e-8)
    text = epi.format_table(table)
    assert text.columns.tolist() == [
        "Cases/N",
        "Risk, % (95% CI)",
        "Risk difference, points (95% CI)",
        "Risk ratio (95% CI)",
    ]
    assert text.iloc[0, 1].startswith(f"{100 * table['risk'].iloc[0]:.1f} (")
    assert text.iloc[0, 2:].tolist() == ["0 (reference)", "1 (reference)"]
    assert f"{100 * table.attrs['attributable_fraction']:.1f}" in text.attrs["notes"][0]


def test_a_number_is_set_to_values_on_its_curve():
    data = cohorts.u_shape(np.random.default_rng(0), 8000)
    table = epi.standardized_risks(data, "y", "bmi", ["smoker"], at=[27, 19, 35])
    truth = np.mean(1 / (1 + np.exp(3 - np.array([[0], [2], [2]]) - np.log([1, 2]))), axis=1)
    assert table.index.tolist() == [27, 19, 35]
    np.testing.assert_allclose(table["risk"], truth, rtol=0.2)


def test_counts_equal_repeated_rows(birthwt):
    repeated = birthwt.loc[birthwt.index.repeat(birthwt["w"])]
    for compute in (epi.standardized_risks, epi.exposure_table):
        counted = compute(birthwt, "low", "lwt", ["race"], counts="w", splines=None)
        pd.testing.assert_frame_equal(
            counted, compute(repeated, "low", "lwt", ["race"], splines=None)
        )


def test_a_level_without_cases_is_not_certain_to_have_none(from_cells):
    with pytest.warns(SeparationWarning):
        table = epi.standardized_risks(from_cells((0, 20, 30, 70)), "y", "x")
    assert table.loc["1", "risk_upper"] > 0.15
    assert table.attrs["observed_risk"] == pytest.approx(0.25)


def test_an_exposure_that_a_confounder_determines_has_no_risks(birthwt):
    with pytest.warns(AliasedTermsWarning):
        table = epi.standardized_risks(
            birthwt.assign(copy=birthwt["smoke"]), "low", "smoke", "copy"
        )
    assert table["risk"].isna().all()


def test_start_and_stop_rows_are_not_standardised():
    options = {"time": "stop", "entry": "start", "cluster": "id", "horizon": 100}
    with pytest.raises(InputError, match="one row a person"):
        epi.standardized_risks(
            load(cases("cox")["heart_start_stop_cluster"]), "death", "surgery", **options
        )


@pytest.mark.parametrize(
    ("compute", "exposure", "options", "message"),
    [
        (epi.exposure_table, "sex", {"quantiles": 3}, "'sex' is a factor"),
        (epi.exposure_table, "age", {"quantiles": 1}, "quantiles must"),
        (epi.exposure_table, "age", {"quantiles": 3, "cuts": 60}, "not both"),
        (epi.exposure_table, "age", {"cuts": [0, 60]}, "inner edges"),
        (epi.exposure_table, "age", {"splines": ["age"]}, "dose_response"),
        (epi.exposure_table, "age", {"adjust": {"Crude": ["sex"]}}, "Rename"),
        (epi.standardized_risks, "sex", {"time": "time"}, "horizon="),
        (epi.standardized_risks, "sex", {"horizon": 100}, "time="),
        (epi.standardized_risks, "sex", {"time": "time", "horizon": 5000}, "past the last"),
        (epi.standardized_risks, "sex", {"time": "time", "horizon": 0}, "positive"),
        (epi.standardized_risks, "sex", {"matched": "ecog"}, "no risks"),
        (epi.standardized_risks, "sex", {"at": [1]}, "'sex' is a factor"),
        (
            epi.standardized_risks,
            "sex",
            {"interactions": [("sex", "age")]},
            "pairs of the model's variables",
        ),
    ],
)
def test_bad_options_are_named(lung, compute, exposure, options, message):
    with pytest.raises(InputError, match=message):
        compute(lung, "death", exposure, **options)


def test_an_unknown_keyword_is_not_ignored(lung):
    with pytest.raises(TypeError, match=r"exposure_table.*'weight'"):
        epi.exposure_table(lung, "death", "sex", weight="age")


def test_cuts_are_written_as_given_and_hold_in_single_precision(birthwt):
    data = birthwt.assign(x=np.float32(birthwt["age"] / 10), pay=birthwt["lwt"] * 100)
    assert epi.exposure_table(data, "low", "x", cuts=2.3)["n"].iloc[0] == (data["age"] < 23).sum()
    assert epi.exposure_table(data, "low", "pay", cuts=12345.5).index[0][1] == "pay[<12345.5]"


@pytest.mark.parametrize("table", [epi.exposure_table, epi.dose_response, epi.standardized_risks])
def test_an_exposure_among_its_own_confounders_is_refused(table):
    data = pd.DataFrame({"ill": [0, 1] * 20, "age": range(40), "sex": list("fmmf") * 10})
    with pytest.raises(InputError, match="'age' is among its own confounders"):
        table(data, "ill", "age", ["sex", 1])
