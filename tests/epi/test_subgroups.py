"""Effects within subgroups, and tests of interaction."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from skrisk import epi, plot
from skrisk.exceptions import InputError, SeparationWarning
from tests.r_reference import assert_close, each_case, load


def cohort(n=1500, seed=0):
    """The effect of x is 1 in women and 0 in men."""
    rng = np.random.default_rng(seed)
    z, female = rng.normal(size=n), rng.integers(2, size=n)
    x = 1 * (rng.logistic(size=n) < z)
    eta = x * female + 0.5 * z
    data = pd.DataFrame({"x": x, "age": 60 + 8 * z, "sex": np.where(female, "f", "m")})
    return data.assign(
        y=rng.logistic(size=n) < eta - 1.5,
        change=eta + rng.normal(size=n),
        falls=rng.poisson(np.exp(eta)),
        years=rng.uniform(1, 2, n),
    )


@each_case("subgroups")
def test_matches_r(case, as_frame):
    options, expected = case["options"], case["results"]
    exposure, *adjust = case["features"]
    table = epi.subgroup_table(
        as_frame(load(case)), case["outcome"], exposure, options["by"], adjust,
        time=options.get("time"), splines=None,
    )  # fmt: skip
    table["log_ratio"] = np.log(table[table.attrs["measure"]])
    assert table.index[0] == ("All", "All")
    assert_close(table.iloc[0][["log_ratio", "se"]], list(expected["overall"].values()), 1e-6)
    for name, own in expected["by"].items():
        rows = table.loc[name]
        for level, values in own["levels"].items():
            assert_close(rows.loc[level, ["log_ratio", "se"]], list(values.values()), 1e-6)
        assert_close(rows["interaction_p"], own["interaction"]["p"], 1e-6)
        reri = own.get("reri", {"estimate": np.nan, "se": np.nan})
        assert_close(rows[["reri", "reri_se"]].iloc[-1], list(reri.values()), 1e-6)
        assert rows["exposed_cases"].sum() + rows["unexposed_cases"].sum() == table.attrs["cases"]


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"measure": "risk_ratio"}),
        ("change", {"measure": "mean_difference"}),
        ("falls", {"person_time": "years"}),
    ],
)
def test_each_level_is_its_own_model_under_every_measure(outcome, options):
    data, options = cohort(), options | {"splines": None}
    table = epi.subgroup_table(data, outcome, "x", ["sex", "age"], ["age"], **options)
    names = [table.attrs["measure"], "se", "lower", "p"]
    oldest = data["age"] > data["age"].quantile(2 / 3)
    for at, rows in (1, data["sex"] == "f"), (-1, oldest):
        alone = epi.exposure_table(data[rows], outcome, "x", ["age"], **options).iloc[-1]
        assert_close(table.iloc[at][names], alone[names], 1e-7)
    assert table.loc["sex", "interaction_p"].max() < 0.01
    assert table.loc["sex", "reri"].isna().all() == (outcome == "change")


def test_clusters_that_span_subgroups_give_the_test_of_one_saturated_model():
    data = cohort().assign(site=np.arange(1500) % 30)
    data["change"] += data["x"] * np.random.default_rng(0).normal(0, 2, 30)[data["site"]]
    options = {"cluster": "site", "variance": "plain"}
    table = epi.subgroup_table(data, "change", "x", "sex", measure="mean_difference", **options)
    joint = epi.mean_difference_table(
        data, "change", ["x", "sex"], interactions=[("x", "sex")], **options
    )
    assert table["interaction_p"].iloc[-1] == pytest.approx(joint["p"].iloc[-1], rel=1e-6)


def test_missing_subgroups_are_imputed_with_the_interaction():
    data = cohort(3000).assign(w=lambda x: 1.5 + x.index % 2, family=lambda x: x.index // 3)
    data = data.assign(
        **{x: data[x].mask(data.index % k == 0) for x, k in [("sex", 5), ("age", 7)]}
    )
    options = {"measure": "mean_difference", "weights": "w", "cluster": "family"}
    table = epi.subgroup_table(data, "change", "x", ["sex", "age"], ["age"], **options)
    assert_close(table.loc["sex", "mean_difference"], [1, 0], 0.15)
    assert table.loc["sex", "interaction_p"].max() < 1e-6 < 0.01 < table["interaction_p"].iloc[-1]
    assert table.loc["age", "n"].sum() == data["age"].count()


def test_an_exposure_of_three_levels_or_a_continuous_one(birthwt):
    table = epi.subgroup_table(birthwt, "low", "race", "smoke")
    assert table.index[-1] == ("smoke", "yes", "race[other]")
    other = epi.subgroup_table(birthwt, "low", "race", "smoke", reference={"race": "black"})
    assert table["interaction_p"].iloc[-1] == pytest.approx(other["interaction_p"].iloc[-1])
    slopes = epi.subgroup_table(birthwt, "low", "age", "smoke")["odds_ratio"]
    assert_close(
        slopes[1:], epi.odds_ratio_table(birthwt, "low", "age", by="smoke")["odds_ratio"], 1e-8
    )


def test_a_subgroup_without_cases_is_left_out_of_the_test():
    data = cohort()
    expected = epi.subgroup_table(data, "y", "x", "sex")["interaction_p"].iloc[-1]
    data = pd.concat([data, data[:30].assign(sex="unknown", y=False)])
    with pytest.warns(SeparationWarning, match="sex is unknown"):
        table = epi.subgroup_table(data, "y", "x", "sex")
    assert table["interaction_p"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("subgroups", "options", "message"),
    [
        ("smoke", {}, "not the exposure"),
        ([], {}, "at least one"),
        ("race", {"adjust": ["age", "smoke"]}, "its own confounders"),
        ("race", {"by": "ui"}, "in subgroups"),
        ("race", {"hazard": "subdistribution"}, "follow-up"),
    ],
)
def test_bad_options_are_named(birthwt, subgroups, options, message):
    with pytest.raises(InputError, match=message):
        epi.subgroup_table(birthwt, "low", "smoke", subgroups, **options)


def test_the_printed_table_and_its_forest_have_cases_by_arm(birthwt):
    table = epi.subgroup_table(birthwt, "low", "smoke", ["ui", "age"], ["lwt"])
    text = epi.format_table(table, labels={"smoke": "Smoker", "ui": "Irritability"})
    assert text.columns[:2].tolist() == ["Smoker: yes, cases/N", "Smoker: no, cases/N"]
    assert text.iloc[0, :2].tolist() == ["30/74", "29/115"]
    p = epi.format_p(table["interaction_p"].iloc[1])
    assert text.loc["Irritability", "p for interaction"].tolist() == [p, ""]
    ax = plot.forest(table, Figure().add_subplot())
    assert [x.get_text() for x in ax.get_yticklabels()][:4] == ["All", "ui", "no", "yes"]
    assert {"30/74", p} <= {x.get_text() for x in ax.texts}
    (dots,) = (line for line in ax.lines if line.get_label() == "Adjusted")
    assert_close(pd.Series(dots.get_xdata()).dropna(), table["odds_ratio"], 1e-12)


def test_no_mean_of_fewer_than_five_people_is_printed():
    data = cohort(200).assign(g=["a"] * 4 + ["b"] * 96 + ["c"] * 100, x=[0, 1] * 100)
    for table in (
        epi.subgroup_table(data, "change", "x", "g", measure="mean_difference"),
        epi.standardized_means(data, "change", "g"),
        epi.restricted_mean(data, "years", "y", "g", horizon=1.1),
    ):
        shown = epi.disclosable(table).filter(like="mean")
        shown.index = shown.index.get_level_values(-1)
        assert shown.loc["a"].isna().all()
        assert shown.loc["c"].notna().any()
