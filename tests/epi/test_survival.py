from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from statsmodels.duration.hazard_regression import PHReg

from skrisk import epi
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from tests.r_reference import assert_close, each_case, load

ESTIMATES = ["hazard_ratio", "lower", "upper", "p"]


@each_case("survival")
@pytest.mark.parametrize("interval", ["log", "log-log"])
def test_curves_match_survfit(case, interval, as_frame):
    options, expected = case["options"], case["results"]
    result = epi.kaplan_meier(
        as_frame(load(case)), options["time"], case["outcome"], options["group"], interval=interval
    )
    for group, stored in expected["km"].items():
        found, bands = result.at(options["times"]).loc[group], stored[interval.replace("-", "_")]
        for name in ("at_risk", "survival", "se"):
            assert_close(found[name], stored[name], 1e-7)
        for side in ("lower", "upper"):
            # R leaves log-log limits undefined before the first event.
            assert_close(found[side], [1 if x is None else x for x in bands[side]], 1e-7)
        row = [stored["n"], stored["events"], expected["logrank"]["expected"][group]]
        medians = [stored["median"], bands["median_lower"], bands["median_upper"]]
        assert_close(result.groups.loc[group], row + medians, 1e-7)
    test = [expected["logrank"][name] for name in ("chisq", "df", "p")]
    assert_close([*astuple(result.logrank)[:2], result.logrank.p], test, 1e-7)


@each_case("survival")
@pytest.mark.parametrize("transform", ["km", "rank", "identity", "log"])
def test_hazard_ratios_match_coxph_and_cox_zph(case, transform):
    expected, columns = case["results"], (case["options"]["time"], case["outcome"])
    options = {"time_transform": transform, "missing": "drop", "splines": None}
    table = epi.hazard_ratio_table(load(case), *columns, case["features"], **options)
    terms = table[~table["reference"]]
    assert list(terms.index) == case["design_columns"]
    for name, stored in zip(ESTIMATES, ["hr", "hr_lower", "hr_upper", "p"], strict=True):
        assert_close(terms[name], list(expected["cox"][stored].values()), 1e-7)
    assert_close(table.attrs["loglik"], expected["cox"]["loglik"], 1e-7)
    by_term, by_variable = expected["zph_by_column"][transform], expected["zph_by_term"][transform]
    assert_close(terms["ph_p"], [by_term[term]["p"] for term in terms.index], 1e-7)
    variables = table.attrs["variables"].values()
    assert_close(table["variable_ph_p"], [by_variable[name]["p"] for name in variables], 1e-7)
    method, *overall = table.attrs["proportional_hazards"].values()
    assert_close(overall, list(by_variable["GLOBAL"].values()), 1e-7)
    assert transform in method


def test_crude_ratios_and_variable_tests_match_statsmodels(lung):
    lung["time"] //= 100
    table = epi.hazard_ratio_table(lung, "time", "death", ["age", "ecog"], per={"age": 10})
    terms = pd.get_dummies(lung[["age", "ecog"]], drop_first=True, dtype=float)
    crude, full = (
        PHReg(lung["time"], x, lung["death"], ties="efron").fit() for x in (terms[["age"]], terms)
    )
    assert_close(table.loc["age", "crude_hazard_ratio"], np.exp(10 * crude.params[0]), 1e-7)
    assert_close(table["variable_p"].iloc[-1], chi2.sf(2 * (full.llf - crude.llf), 2), 1e-7)
    assert table.loc["age", "person_time"] == lung["time"].sum()


def test_numbers_at_risk_and_the_end_of_follow_up():
    data = pd.DataFrame({"t": [1, 2, 2, 3, 0.5], "y": [1, 1, 0, 0, 0], "arm": list("aaaab")})
    result = epi.kaplan_meier(data, "t", "y", "arm")
    assert result.at_risk([0, 2, 2.5, 9]).to_numpy().tolist() == [[4, 3, 1, 0], [1, 0, 0, 0]]
    assert_close(result.at([9, 3, 0]).loc["a", "survival"], [np.nan, 0.5, 1], 1e-12)
    assert np.isnan(result.logrank.p)
    groups = epi.kaplan_meier(data.assign(n=10), "t", "y", "arm", counts="n").groups
    assert epi.format_table(groups).loc["b", "Median (95% CI)"] == "not reached"


def test_median_without_censoring_is_the_sample_median():
    result = epi.kaplan_meier(pd.DataFrame({"t": [1, 2, 4, 9], "y": 1}), "t", "y")
    assert result.groups.loc["all", "median"] == 3


@pytest.mark.parametrize("level", ["ecog0", "ecog2_plus"])
def test_a_level_without_events_gets_firths_estimate_or_an_explained_gap(level, lung):
    lung.loc[lung["ecog"] == level, "death"] = 0
    columns = "time", "death", ["age", "ecog"]
    with pytest.warns(SeparationWarning, match="'ecog'.*Firth"):
        row = epi.hazard_ratio_table(lung, *columns).loc["ecog[ecog2_plus]"]
    assert row["firth"]
    assert row["lower"] > 10 if level == "ecog0" else row["upper"] < 0.2
    with pytest.warns(SeparationWarning, match=r"ecog\[ecog2_plus\]"):
        table = epi.hazard_ratio_table(lung, *columns, time_transform="log", firth=False)
    for name in ("hazard_ratio", "crude_hazard_ratio"):
        assert table[name].isna().tolist() == [False, False, level == "ecog0", True]
    rest = epi.hazard_ratio_table(lung[lung["ecog"] != level], *columns, time_transform="log")
    names = [*ESTIMATES, "ph_p"]
    assert_close(table.loc["age", names], rest.loc["age", names], 1e-6)


def test_a_perfect_predictor_of_the_order_has_no_estimate(lung):
    with pytest.warns(SeparationWarning, match="'copy'"):
        table = epi.hazard_ratio_table(
            lung.assign(copy=lung["time"]), "time", "death", ["copy"], firth=False
        )
    assert table[ESTIMATES].isna().all(axis=None)


def test_aliased_terms_and_awkward_scales(lung):
    clean = epi.hazard_ratio_table(lung, "time", "death", ["age", "sex"])
    data = lung.assign(age=lung["age"] + 1e9, copy=lung["age"] * 1e-8, one=1)
    with pytest.warns(AliasedTermsWarning, match="'copy', 'one'"):
        table = epi.hazard_ratio_table(data, "time", "death", ["age", "sex", "copy", "one"])
    assert_close(table.iloc[:3], clean, 1e-7)
    assert table["hazard_ratio"].iloc[3:].isna().all()
    assert table.loc["copy", "crude_p"] == pytest.approx(clean.loc["age", "crude_p"])


def test_bad_times_and_options_are_refused(lung):
    with pytest.raises(InputError, match="'time' is negative"):
        epi.kaplan_meier(lung.assign(time=lung["time"] - 10), "time", "death")
    with pytest.raises(InputError, match="interval"):
        epi.kaplan_meier(lung, "time", "death", interval="plain")
    with pytest.raises(InputError, match="time 0"):
        epi.hazard_ratio_table(lung.assign(time=0), "time", "death", "age", time_transform="log")


def test_times_from_a_subtraction_keep_their_ties():
    rng = np.random.default_rng(0)
    entry, years = rng.integers(400, 800, 150) / 10, rng.integers(0, 20, 150) / 10
    exact = pd.DataFrame({"t": years, "y": rng.random(150) < 0.7, "g": rng.choice(["a", "b"], 150)})
    computed = exact.assign(t=(entry + years) - entry)
    assert computed["t"].nunique() > exact["t"].nunique()
    for tabulate in (
        lambda data: epi.hazard_ratio_table(data, "t", "y", ["g"]),
        lambda data: epi.kaplan_meier(data, "t", "y", "g").groups,
        lambda data: epi.kaplan_meier(data, "t", "y", "g").at(np.arange(21) / 10),
    ):
        pd.testing.assert_frame_equal(tabulate(computed), tabulate(exact), rtol=1e-10)


@pytest.mark.parametrize("times", [1e-12 * np.arange(1, 6), 1e10 + np.arange(5)])
def test_distinct_times_stay_distinct_on_any_scale(times):
    curves = epi.kaplan_meier(pd.DataFrame({"t": times, "y": 1}), "t", "y")
    assert curves.curves["events"].tolist() == [0, 1, 1, 1, 1, 1]
    with pytest.raises(InputError, match="at least one number"):
        curves.at_risk([])


def test_no_hazard_ratio_against_a_reference_that_left_before_the_first_event():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(["a", "b", "c"], 20), "x": rng.normal(size=60)})
    data = data.assign(t=np.where(data["g"] == "a", 0.5, 1 + rng.exponential(size=60)))
    with pytest.warns(AliasedTermsWarning, match=r"against 'g\[a\]', which has no rows at risk"):
        table = epi.hazard_ratio_table(data.assign(y=data["t"] > 1), "t", "y", ["g", "x"])
    for name in ("hazard_ratio", "crude_hazard_ratio", "p"):
        assert table[name].isna().tolist() == [True, True, True, False]
