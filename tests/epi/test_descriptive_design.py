"""Weights, counts and clusters in Table 1, proportions and strata."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from skrisk import epi
from skrisk.exceptions import InputError
from tests.r_reference import assert_close, cases, each_case, load

NHANES = {"weights": "weight", "cluster": "psu", "survey_strata": "stratum"}


@each_case("survey")
def test_table_one_matches_the_survey_package(case, as_frame):
    options, data = case["options"], load(case)
    design = {
        "weights": options["weights"],
        "cluster": options.get("psu"),
        "survey_strata": options.get("strata"),
    }
    if domain := options.get("domain"):
        data[case["outcome"]] = data[case["outcome"]].where(
            data[domain["column"]] == domain["level"]
        )
    table = epi.baseline_table(as_frame(data), case["outcome"], features=case["features"], **design)
    for name, expected in case["results"]["table1"].items():
        is_factor = "rao_scott" in expected
        for group, suffix in {"all": "", "0": "[0]", "1": "[1]"}.items():
            for statistic, stored in expected[group].items():
                terms = [f"{name}[{level}]" for level in stored] if is_factor else [name]
                assert_close(
                    table.loc[terms, statistic + suffix],
                    list(stored.values()) if is_factor else stored,
                    1e-7,
                )
        test = expected["rao_scott" if is_factor else "t_test"]
        assert table.loc[terms[0], "p"] == pytest.approx(test["p"], rel=1e-6)
        assert table.loc[terms[0], "test"] == ("Rao-Scott" if is_factor else "design t")
    assert table.attrs["n"] == case["results"]["n_used"]


@pytest.mark.parametrize("by", ["smoke", "race"])
def test_counts_are_repeated_rows(birthwt, by):
    data = birthwt.assign(w=birthwt.index % 4, lwt=birthwt["lwt"].where(birthwt.index % 9 > 0))
    repeated = data.loc[data.index.repeat(data["w"])].drop(columns="w")
    for tabulate in (
        lambda data, **x: epi.baseline_table(data, by, **x),
        lambda data, **x: epi.left_out_table(data, ["lwt", by], **x),
        lambda data, **x: epi.proportion_difference(data, "low", by, **x),
        lambda data, **x: epi.stratified_analysis(data, "low", "ui", by, **x).strata,
        lambda data, **x: epi.stratified_analysis(data, "low", "ui", by, **x).standardized,
    ):
        pd.testing.assert_frame_equal(tabulate(data, counts="w"), tabulate(repeated), rtol=1e-9)


def test_weights_that_balance_the_groups_remove_the_standardised_difference():
    rng = np.random.default_rng(0)
    age = rng.normal(size=20_000)
    chance = expit(0.7 * age)
    treated = rng.random(len(age)) < chance
    data = pd.DataFrame(
        {
            "age": age,
            "old": age > 0,
            "treated": treated,
            "w": 1 / np.where(treated, chance, 1 - chance),
        }
    )
    crude, weighted = (
        epi.baseline_table(data, "treated", features=["age", "old"], weights=x) for x in (None, "w")
    )
    assert crude["standardized_difference"].min() > 0.4
    assert weighted["standardized_difference"].max() < 0.04
    assert_close(
        weighted.loc["age", ["median[True]", "q3[False]", "sd[True]"]], [0, 0.674, 1], 0.04
    )
    assert weighted.filter(like="n[").iloc[:, 0].equals(crude.filter(like="n[").iloc[:, 0])


def test_design_estimates_agree_across_tables():
    case = cases("survey")["nhanes"]
    data, expected = load(case), case["results"]["table1"]["sex"]
    data["female"] = data["sex"] == "female"
    row = epi.proportion_difference(data, "female", "high_chol", **NHANES).loc["1"]
    assert row["proportion"] == pytest.approx(expected["1"]["proportion"]["female"])
    described = epi.baseline_table(data, "high_chol", features="sex", **NHANES).loc["sex[female]"]
    assert_close(
        row[["difference", "lower", "upper"]], described[["difference", "lower", "upper"]], 1e-10
    )
    result = epi.stratified_analysis(data, "high_chol", "sex", "race", **NHANES)
    assert result.associations["test"].eq("Rao-Scott").all()
    assert result.associations.loc["exposure", "p"] == pytest.approx(
        epi.baseline_table(data, "race", features="sex", **NHANES)["p"].iloc[0]
    )


def test_strata_under_a_design_approach_the_classical_results(from_cells):
    data = from_cells((300, 700, 200, 900), (500, 400, 300, 600), (100, 200, 90, 400))
    expected = epi.stratified_analysis(data, "y", "x", "z")
    tripled = data.assign(person=data.index).loc[data.index.repeat(3)]
    for found in (
        epi.stratified_analysis(data.assign(w=5000), "y", "x", "z", weights="w"),
        epi.stratified_analysis(tripled, "y", "x", "z", cluster="person"),
    ):
        for name in ("crude", "mantel_haenszel"):
            assert_close(
                astuple(getattr(found, name))[:3], astuple(getattr(expected, name))[:3], 1e-3
            )
        assert_close(found.strata.iloc[:, 4:7], expected.strata.iloc[:, 4:7], 2e-3)
        assert_close(found.standardized, expected.standardized, 1e-3)
        assert_close(found.reri, expected.reri, 2e-3)
        assert found.interaction.chisq == pytest.approx(expected.interaction.chisq, rel=0.02)


@pytest.mark.parametrize("design", [{"weights": "w"}, {"cluster": "pair"}])
def test_pairs_under_a_design_keep_their_variance(from_cells, design):
    data = from_cells(*[(1, 0, 0, 1)] * 120, *[(0, 1, 1, 0)] * 60, *[(1, 0, 1, 0)] * 50)
    data = data.assign(w=2.5, pair=data["z"])
    found = epi.stratified_analysis(
        data, "y", "x", "z", categorical_features="z", **design
    ).mantel_haenszel
    assert found.odds_ratio == pytest.approx(2)
    assert np.log(found.upper / 2) == pytest.approx(1.96 * np.sqrt(1 / 120 + 1 / 60), rel=0.02)


def test_groups_that_are_single_clusters_get_no_test(birthwt):
    data = birthwt.assign(site=birthwt["race"])
    table = epi.baseline_table(data, "race", features=["age", "smoke"], cluster="site")
    assert table["test"].eq("none").all()
    assert table["se[white]"].isna().all()
    assert epi.proportion_difference(data, "low", "race", cluster="site")["lower"].isna().all()
    result = epi.stratified_analysis(data, "low", "smoke", "race", cluster="site")
    assert result.strata["lower"].isna().all()
    assert any("one cluster" in note for note in result.notes())


def test_degenerate_columns_under_a_design(birthwt):
    data = birthwt[["smoke"]].assign(
        w=1.5 + birthwt.index % 3, constant=0.1, unknown=np.nan, word="a"
    )
    data["partial"] = birthwt["age"].where(data["smoke"] == "yes")
    data["half"] = birthwt["race"].where(data["smoke"] == "yes")
    table = epi.baseline_table(data, "smoke", weights="w")
    assert table["test"].eq("none").all()
    assert table.loc["constant", ["mean", "se"]].tolist() == [0.1, 0]


@pytest.mark.parametrize(
    "tabulate",
    [
        lambda data, **x: epi.baseline_table(data, "sex", features="age", **x),
        lambda data, **x: epi.left_out_table(data, ["age"], **x),
        lambda data, **x: epi.proportion_difference(data, "death", "sex", **x),
        lambda data, **x: epi.stratified_analysis(data, "death", "sex", "ecog", **x),
        lambda data, **x: epi.cumulative_incidence(data, "time", "death", "sex", **x),
        lambda data, **x: epi.rate_table(data, "time", "death", "sex", **x),
    ],
)
def test_unusable_designs_are_named(lung, tabulate):
    data = lung.assign(w=lung.index - 1, site=lung.index % 5, region=lung.index % 5 > 0)
    with pytest.raises(InputError, match="'w' is negative"):
        tabulate(data, weights="w")
    with pytest.raises(InputError, match="'region' has one cluster"):
        tabulate(data, cluster="site", survey_strata="region")


def test_three_groups_match_further_results_of_the_survey_package():
    # From svyglm, regTermTest, svyvar and svychisq of survey 4.5.
    data = load(cases("survey")["retinopathy_cox"])
    data["band"] = pd.cut(data["risk"], [0, 8, 10, 20])
    data["laser"] = data["laser"].mask((data["risk"] <= 8) & (data["laser"] == "argon"))
    design = {"weights": "w", "cluster": "id", "survey_strata": "type"}
    table = epi.baseline_table(data, "band", features=["age", "laser"], **design)
    assert_close(table.loc["age", ["p", "sd"]], [0.46939716, 14.576179], 1e-7)
    assert table["p"].iloc[-1] == pytest.approx(3.675459423e-05)
    rates = epi.rate_table(data, "futime", "status", "band", **design)
    logs = np.log(rates[["rate_ratio", "rate_ratio_upper"]].to_numpy()[1:].T)
    se = (logs[1] - logs[0]) / stats.t.ppf(0.975, 195)
    assert_close([logs[0], se], [[0.4282437149, 0.2508289155], [0.3214874326, 0.3595660856]], 1e-4)
    shares = epi.proportion_difference(data, "status", "band", **design)[1:]
    se = (shares["upper"] - shares["difference"]) / stats.t.ppf(0.975, 195)
    assert_close(
        [shares["difference"], se],
        [[0.1394692877, 0.0845851011], [0.08371431989, 0.09673121708]],
        1e-7,
    )


def test_few_clusters_are_corrected_for_leverage_as_in_a_model():
    rng = np.random.default_rng(0)
    site = rng.choice(8, 300, p=np.arange(1, 9) / 36)
    data = pd.DataFrame({"site": site, "arm": site % 2, "ill": 1 * (rng.random(300) < 0.3)})
    data = data.assign(age=rng.normal(site), years=rng.uniform(1, 2, 300), all="one")
    for variance in "auto", "plain":
        design = {"cluster": "site", "variance": variance}
        age, ill = (epi.mean_difference_table(data, x, "arm", **design) for x in ("age", "ill"))
        table = epi.baseline_table(data, "arm", features=["age", "ill"], **design)
        shares = epi.proportion_difference(data, "ill", "arm", **design).loc["1"]
        rates = epi.rate_table(data, "years", "ill", "arm", **design).loc["1"]
        crude = epi.stratified_analysis(data, "ill", "arm", "all", **design).crude
        found = [
            np.hypot(*table.loc["age", ["se[0]", "se[1]"]]),
            *(x["upper"] - x["difference"] for x in (table.loc["ill[1]"], shares)),
            *np.log(
                [rates["rate_ratio_upper"] / rates["rate_ratio"], crude.upper / crude.odds_ratio]
            ),
        ]
        rate = epi.rate_ratio_table(data, "ill", "arm", person_time="years", **design)
        odds = epi.odds_ratio_table(data, "ill", "arm", **design)
        reaches = [stats.t.isf(0.025, 7) * x["se"].item() for x in (ill, ill, rate, odds)]
        # The tables also centre the clusters' corrected totals.
        assert found == pytest.approx([age["se"].item(), *reaches], rel=0.02)
