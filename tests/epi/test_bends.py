"""Curves in the ratio tables, and the curve of one exposure."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.exceptions import InputError
from tests.r_reference import assert_close, each_case, load

FEATURES = ["bmi", "smoker", "pill", "noise0"]


@each_case("splines")
def test_dose_response_matches_rms(case):
    expected, time = case["results"]["splines"], case["options"].get("time")
    knots = {name: own["knots"] for name, own in expected.items()}
    for name, own in expected.items():
        is_default = all(x["knots"] == x["quantile_knots"] for x in expected.values())
        result = epi.dose_response(
            load(case),
            case["outcome"],
            name,
            [x for x in case["features"] if x != name],
            at=own["grid"],
            time=time,
            splines=[x for x in knots if x != name] if is_default else knots,
        )
        assert_close([result.against, *result.knots], [own["reference"], *own["knots"]], 1e-9)
        assert_close(np.log(result.curve["ratio"]), own["contrast"], 1e-6)
        assert_close(result.curve["se"], own["se"], 1e-6)
        tests = [own["overall"]["p"], own["nonlinear"]["p"]]
        assert_close([result.overall_p, result.bend_p], tests, 1e-6)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_u_shape_is_adjusted_for(gaps):
    rng = np.random.default_rng(1)
    data = cohorts.u_shape(rng)
    data["bmi"] = data["bmi"].mask(rng.random(len(data)) < gaps)
    table, lines = (epi.odds_ratio_table(data, "y", FEATURES, splines=x) for x in ("auto", None))
    assert table["bends"].tolist() == [True, False, False, False]
    assert table.loc["pill", "lower"] < 1 < table.loc["pill", "upper"]
    assert lines.loc["pill", "lower"] > 1.8
    assert max(*table.loc["bmi", ["variable_p", "bend_p"]], lines.loc["bmi", "bend_p"]) < 1e-6
    assert_close(table.loc["bmi", ["odds_ratio", "p"]], lines.loc["bmi", ["odds_ratio", "p"]], 1e-7)
    assert epi.format_table(table).loc["bmi", "Adjusted odds ratio (95% CI)"].endswith("slope")
    assert "'bmi'" in table.attrs["notes"][-1]


def test_a_bend_is_not_echoed_by_a_correlated_number():
    rng = np.random.default_rng(0)
    data = cohorts.u_shape(rng)
    data["waist"] = data["bmi"] + 2 * rng.normal(size=len(data))
    table = epi.odds_ratio_table(data, "y", ["waist", "bmi"])
    assert list(table.attrs["curves"]) == ["bmi"]


def test_straight_effects_are_left_alone_among_many_numbers():
    rng, changed = np.random.default_rng(0), 0
    for _ in range(30):
        data = pd.DataFrame(rng.lognormal(0, 0.5, (1000, 12))).add_prefix("x")
        data["y"] = rng.logistic(size=1000) < data["x0"] - data["x1"] - 1.5
        changed += epi.odds_ratio_table(data, "y", data.columns[:-1])["bends"].any()
    assert changed <= 1


def test_subgroups_share_the_curves_of_a_clustered_follow_up():
    rng = np.random.default_rng(0)
    data = cohorts.u_shape(rng, 3000).assign(family=np.arange(3000) // 2)
    failure = rng.exponential(np.exp(-0.4 * ((data["bmi"] - 27) / 4) ** 2))
    data = data.assign(t=np.minimum(failure, 0.3), y=failure < 0.3)
    options = {"by": "smoker", "cluster": "family"}
    table = epi.hazard_ratio_table(data, "t", "y", ["bmi", "pill"], **options)
    assert table["bends"].tolist() == [True, False] * 2
    assert (table.xs("pill", level="term")["p"] > 0.05).all()
    assert list(table.attrs["proportional_hazards"]) == ["0", "1"]
    result = epi.dose_response(
        data, "y", "bmi", "pill", time="t", at=[19, 35], against=27, **options
    )
    alone = epi.dose_response(
        data[data["smoker"] == 1],
        "y",
        "bmi",
        "pill",
        time="t",
        at=[19, 35],
        against=27,
        splines={"bmi": result.knots},
    )
    assert_close(result.curve.loc["1", "ratio"], alone.curve["ratio"], 1e-8)
    assert (result.curve["lower"] > 3).all()
    assert (result.bend_p[["0", "1"]] < 1e-6).all()


def test_the_default_curve_and_its_journal_form(birthwt):
    result = epi.dose_response(birthwt, "low", "lwt", ["race"])
    assert result.curve.loc[121].tolist() == [1, 0, 1, 1]
    assert birthwt["lwt"].min() < result.curve.index[0] < result.curve.index[-1] < 250
    inside = birthwt["lwt"].between(
        result.distribution["left"].min(), result.distribution["right"].max()
    )
    assert result.distribution["n"].sum() == inside.sum()
    result = epi.dose_response(birthwt, "low", "lwt", at=[100, 120, 300], against=120)
    text = epi.format_table(result, labels={"lwt": "Weight (lb)"})
    assert (text.index.name, *text.index) == ("Weight (lb)", "100", "120", "300")
    assert text.loc["120"].to_dict() == {"Odds ratio (95% CI)": "1 (reference)"}
    assert epi.format_p(result.bend_p) in text.attrs["notes"][0]
    assert "extrapolation" in result.notes()[0]


@pytest.mark.parametrize(
    ("exposure", "options", "message"),
    [
        ("race", {}, "'race'"),
        ("w", {}, "'w'.*too few"),
        ("age", {"splines": ["lwt"]}, "'lwt', not among the features"),
        ("age", {"at": ["old"]}, "at"),
        ("age", {"against": [20, 30]}, "one number"),
        ("age", {"by": "age"}, "both exposure and by"),
        ("age", {"strata": "race"}, "need time="),
    ],
)
def test_what_has_no_curve_is_refused(birthwt, exposure, options, message):
    with pytest.raises(InputError, match=message):
        epi.dose_response(birthwt, "low", exposure, **options)
