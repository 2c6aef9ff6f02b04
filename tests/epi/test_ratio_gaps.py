"""Ratio tables with missing values."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.exceptions import InputError
from tests.epi.test_ratio_designs import plain_table, stored
from tests.r_reference import assert_close, cases, each_case, load


def frames_of(case):
    return [frame for _, frame in load(case).groupby("imputation")]


@each_case("pooled")
def test_completed_frames_are_pooled_as_by_mice(case, as_frame):
    table, expected = plain_table(case, list(map(as_frame, frames_of(case)))), case["results"]
    table[["lower", "upper"]] = np.log(table[["lower", "upper"]])
    for name in ("coef", "se", "lower", "upper", "p", "fmi"):
        assert_close(table[name], stored(expected, name, table), 1e-7)
    for term, p in table["variable_p"].items():
        test = expected["d1"].get(table.attrs["variables"][term], {"p": expected["p"][term]})
        assert_close(p, test["p"], 1e-7)
    assert (table.attrs["n"], table.attrs["n_imputations"]) == (case["n"] / 5, 5)


def test_the_default_agrees_with_mice_and_repeats():
    case = cases("imputation")["pbc"]
    data, expected = load(case), case["results"]
    before, table = data.copy(), plain_table(case, data)
    error = stored(expected, "mc_se", table) * np.sqrt(1 + 100 / table.attrs["n_imputations"])
    assert (np.abs(table["coef"] - stored(expected, "coef", table)) < 4 * error).all()
    frames = epi.impute(data, "death", case["features"])
    pd.testing.assert_frame_equal(table, plain_table(case, frames), check_exact=False)
    pd.testing.assert_frame_equal(data, before)


def test_gaps_that_go_with_the_outcome_do_not_bias():
    rng = np.random.default_rng(0)
    data = cohorts.missing_lab(rng, 20_000)
    imputed, dropped = (
        epi.odds_ratio_table(data, "y", ["lab", "smoker"], missing=missing)
        for missing in ("impute", "drop")
    )
    assert imputed.loc["smoker", "lower"] < 2 < imputed.loc["smoker", "upper"] < 2.3
    assert dropped.loc["smoker", "upper"] < 0.8
    assert imputed.loc["lab", "fmi"] > 0.2
    assert (imputed.attrs["n"], imputed.loc["smoker", "crude_fmi"]) == (20_000, 0)
    assert "Missing information" in epi.format_table(imputed)


def test_scattered_gaps_cost_no_rows():
    data = cohorts.scattered(np.random.default_rng(0))
    table = epi.odds_ratio_table(data, "y", data.columns.drop("y"))
    assert (table["n"] == 5000).all()
    assert (table["p"].filter(like="true") < 1e-4).all()


SKIPS = dict.fromkeys(["per_day", "heavy"], "not applicable")


@pytest.mark.parametrize(
    "prepare", [lambda x: x, lambda x: epi.impute(x, "y", blanks=SKIPS), lambda x: [x, x]]
)
def test_a_question_that_does_not_apply_is_neither_imputed_nor_dropped(prepare):
    data = cohorts.skipped_question(np.random.default_rng(0), 10_000)
    heavy = np.where(data["per_day"] > 15, "yes", "no")
    data["heavy"] = pd.Series(heavy).where(data["smoker"] == "yes")
    table = epi.odds_ratio_table(
        prepare(data), "y", ["smoker", "per_day"], per={"per_day": 10}, blanks=SKIPS
    )
    for term, truth in {"smoker[yes]": 2, "per_day": 1.5}.items():
        assert table.loc[term, "lower"] < truth < table.loc[term, "upper"]
    table = epi.odds_ratio_table(prepare(data), "y", ["heavy", "smoker"], blanks=SKIPS)
    asked = epi.odds_ratio_table(data.dropna(), "y", ["heavy"])
    names = ["n", "cases", "crude_odds_ratio", "crude_p", "odds_ratio"]
    assert_close(table[names][:2], asked[names], 1e-7)


def test_an_imputed_subgroup_differs_between_imputations():
    case = cases("pooled")["pbc_logistic"]
    frames = frames_of(case)
    table = epi.odds_ratio_table(frames, "death", ["age"], by="hepato")
    each = [epi.odds_ratio_table(x, "death", ["age"], by="hepato") for x in frames]
    assert_close(np.log(table["odds_ratio"]), np.log([x["odds_ratio"] for x in each]).mean(0), 1e-9)
    levels = np.array([x["hepato"] for x in frames])
    assert table["n"].tolist() == [(levels == x).all(axis=0).sum() for x in ("no", "yes")]


def test_codes_for_missing_values_must_be_declared(birthwt):
    data = birthwt.assign(age=birthwt["age"].mask(birthwt.index % 20 == 0, 999))
    with pytest.raises(InputError, match=r"'age'.*999.*missing_codes"):
        epi.odds_ratio_table(data, "low", ["age", "smoke"])
    table = epi.odds_ratio_table(data, "low", ["age", "smoke"], missing_codes={"age": [999]})
    blanked = data.assign(age=data["age"].mask(data["age"] == 999))
    pd.testing.assert_frame_equal(table, epi.odds_ratio_table(blanked, "low", ["age", "smoke"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(age=x["age"] + 1), "observed cells of 'age'"),
        (lambda x: x.assign(age=x["age"].mask(x.index % 9 == 0, 50)), "observed cells of 'age'"),
        (lambda x: x.assign(age=x["age"].mask(x["age"] == x["age"].max(), 50)), "cells of 'age'"),
        (lambda x: x[::-1], "outcome of 'death'"),
        (lambda x: x[1:], "rows with a known 'death'"),
        (lambda x: x.assign(log_copper=x["log_copper"].mask(x.index % 50 == 0)), "'log_copper'"),
        (lambda x: x.assign(chol=x["chol"].cat.codes), "levels of 'chol'"),
    ],
)
def test_frames_that_are_not_imputations_of_one_table_are_refused(change, message):
    frames = frames_of(cases("pooled")["pbc_logistic"])
    frames[2] = change(frames[2])
    with pytest.raises(InputError, match=message):
        epi.odds_ratio_table(frames, "death", ["age", "log_copper", "chol"])
