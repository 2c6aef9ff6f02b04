"""No formatted or written table describes fewer than five people, directly or by subtraction."""

import numpy as np
import pandas as pd
import pytest

from skrisk import epi

DASH = "\N{EN DASH}"


@pytest.fixture
def data():
    """Simulated. The first person alone lacks a BMI, and lives on the island."""
    rng, n = np.random.default_rng(0), 400
    data = pd.DataFrame({"income": rng.normal(50, 9, n), "bmi": rng.normal(26, 4, n)})
    data["sex"], data["ill"] = rng.choice(["f", "m"], n), rng.integers(2, size=n)
    data["town"] = rng.choice(["east", "north", "west"], n, p=[0.5, 0.1, 0.4])
    data["years"] = rng.uniform(1, 9, n)
    data.loc[0, ["income", "bmi", "town", "years", "ill"]] = 87.654, np.nan, "island", 4.321, 1
    return data


def written(table, folder):
    return pd.read_csv(epi.write_tables(folder / "table.csv", table), index_col=0)


def test_one_incomplete_row_is_not_described_nor_found_by_subtraction(data, tmp_path):
    table = epi.left_out_table(data, ["income", "sex", "bmi"])
    file, text = written(table, tmp_path), epi.format_table(table)
    by_group = file.filter(regex=r"^(?!missing).*\[|difference|^(lower|upper|p)$")
    assert by_group.drop("bmi").isna().all(axis=None)
    assert file.loc["income", "mean"] == pytest.approx(data["income"].mean())
    assert text.loc["income", ["analysed (n=399)", "left out (n=1)"]].tolist() == [DASH] * 2
    assert "fewer than 5 people" in text.attrs["notes"][-1]
    assert table.loc["income", "mean[left out]"] == 87.654


def test_only_the_next_smallest_group_is_withheld_with_the_few(data, tmp_path):
    file = written(epi.baseline_table(data, "town", features=["income"]), tmp_path)
    assert file.filter(like="mean[").iloc[0].dropna().index.tolist() == ["mean[east]", "mean[west]"]


def test_a_variable_that_is_known_for_few_is_not_described(data):
    data.loc[3:, ["income", "sex"]] = None
    text = epi.format_table(epi.baseline_table(data, None, features=["income", "sex", "bmi"]))
    assert (text["Overall (n=400)"].drop("bmi") == DASH).all()
    assert text.loc["bmi", "Overall (n=400)"] != DASH


def test_five_people_are_described(data):
    data.loc[:4, "town"] = "island"
    assert DASH not in epi.format_table(epi.baseline_table(data, "town", features="income")).values


def test_one_persons_follow_up_is_in_no_rate_median_or_person_time(data, tmp_path):
    rates = epi.rate_table(data, "years", "ill", "town")
    file = written(rates, tmp_path)
    assert file["cases"].equals(rates["cases"])
    for column in "person_time", "rate", "lower", "upper", "rate_ratio":
        assert file[column].dropna().index.tolist() == ["east", "west"]
    assert epi.format_table(rates).loc["island", "Person time"] == DASH
    assert (
        epi.format_table(epi.kaplan_meier(data, "years", "ill", "town").groups).loc[
            "island", "Median (95% CI)"
        ]
        == DASH
    )
    ratios = epi.hazard_ratio_table(data, "years", "ill", features=["town", "sex"])
    assert written(ratios, tmp_path)["person_time"].isna().sum() == 2


def test_no_rate_ratio_gives_away_a_withheld_reference(data, tmp_path):
    rates = epi.rate_table(data, "years", "ill", "town", reference={"town": "north"})
    assert written(rates, tmp_path)["rate_ratio"].isna().all()


def test_no_other_test_or_model_repeats_what_is_withheld():
    rng = np.random.default_rng(0)
    arms = ["a"] * 30 + ["b"] * 3 + ["a"] * 30 + ["b"] * 20
    data = pd.DataFrame({"arm": arms, "sex": ["m"] * 33 + ["f"] * 50, "falls": rng.poisson(2, 83)})
    data["age"], data["years"] = rng.uniform(1, 2, (2, 83))
    shown = epi.disclosable(epi.mean_difference_table(data[:33], "age", ["arm"]))
    assert shown.filter(regex="(^|_)(variable_)?p$").isna().all(axis=None)
    table = epi.exposure_table(data, "falls", "arm", ["age"], person_time="years", by="sex")
    assert epi.disclosable(table).xs("arm[b]", level="term")["person_time"].isna().all()
