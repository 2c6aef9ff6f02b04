"""Ratio tables under weights, clusters, surveys, matching and the kinds of follow-up."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.discrete.conditional_models import ConditionalLogit

from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from tests.r_reference import assert_close, cases, each_case, load


def plain_table(case, data=None, **options):
    """The table of a stored case, as R fits it, without its reference rows."""
    data, time = load(case) if data is None else data, case["options"].get("time")
    options = {"splines": None, "per": 1, **options}
    if time is None:
        table = epi.odds_ratio_table(data, case["outcome"], case["features"], **options)
    else:
        table = epi.hazard_ratio_table(data, time, case["outcome"], case["features"], **options)
    return table.assign(coef=np.log(table[table.attrs["measure"]]))[~table["reference"]]


def stored(results, name, table):
    return np.array([results[name][term] for term in table.index])


@each_case("survey")
def test_surveys_and_domains_match_r(case):
    options, expected = case["options"], case["results"]
    domain = options.get("domain", {})
    table = plain_table(
        case,
        weights=options["weights"],
        cluster=options["psu"],
        survey_strata=options["strata"],
        by=domain.get("column"),
    )
    table = table.loc[domain["level"]] if domain else table
    coef, se, df = (
        stored(expected, "coef", table),
        stored(expected, "se", table),
        expected["design_df"],
    )
    assert_close(table[["coef", "se"]].T, [coef, se], 1e-7)
    assert_close(np.log(table["upper"]), coef + stats.t.ppf(0.975, df) * se, 1e-7)
    for term, p in table["variable_p"].items():
        test = expected["term_tests"][table.attrs["variables"][term]]
        assert_close(p, stats.f.sf(test["f"], test["df1"], df), 1e-7)


@each_case("clustered")
def test_clusters_match_r(case):
    table = plain_table(case, cluster="id", variance="plain")
    for name in ("coef", "se"):
        assert_close(table[name], stored(case["results"], name, table), 1e-7)


@each_case("cox")
def test_entry_strata_and_weights_match_coxph(case):
    names = ("entry", "strata", "ties", "weights", "cluster")
    options = {name: case["options"][name] for name in names if name in case["options"]}
    table, expected = plain_table(case, variance="plain", **options), case["results"]
    assert_close(table["coef"], stored(expected, "coef", table), 1e-7)
    se = stored(expected, "se", table)
    if {"weights", "cluster"} & set(options):
        size = load(case)[options["cluster"]].nunique() if "cluster" in options else case["n"]
        se = stored(expected, "se_robust", table) * np.sqrt(size / (size - 1))
    assert_close(table["se"], se, 1e-7)
    if "weights" not in options:
        tests = expected["zph_by_column"]["km"]
        assert_close(table["ph_p"], [tests[term]["p"] for term in table.index], 1e-7)


def test_competing_causes_are_censored_for_the_hazard():
    data = load(cases("competing")["mgus2"])
    table = epi.hazard_ratio_table(data, "first_months", "cause", ["age", "sex"])
    recoded = data.assign(cause=data["cause"] == 1)
    expected = epi.hazard_ratio_table(recoded, "first_months", "cause", ["age", "sex"])
    pd.testing.assert_frame_equal(table, expected)
    assert "cause-specific" in table.attrs["notes"][0]


def test_late_entry_on_the_scale_of_age_is_no_effect():
    rng = np.random.default_rng(0)
    exposed = rng.integers(2, size=4000)
    entry, death = rng.uniform(40, 55, 4000) + 15 * exposed, rng.weibull(6, 4000) * 80
    data = pd.DataFrame({"exposed": exposed, "entry": entry, "age": death, "died": 1})
    data = data[death > entry]
    row = epi.hazard_ratio_table(data, "age", "died", "exposed", entry="entry").iloc[0]
    assert 0.9 < row["lower"] < 1 < row["upper"] < 1.15
    assert row["person_time"] == pytest.approx((data["age"] - data["entry"]).sum())


@pytest.mark.parametrize("time", [None, "time"])
def test_counts_equal_repeated_rows(lung, time):
    data = lung.assign(n=np.arange(len(lung)) % 3, time=lung["time"] // 50)
    case = {"outcome": "death", "features": ["age", "ecog"], "options": {"time": time}}
    options = {"by": "sex", "splines": ["age"]}
    repeated = plain_table(case, data.loc[data.index.repeat(data["n"])], **options)
    counted = plain_table(case, data, counts="n", **options)
    names = repeated.columns.difference(["ph_p", "variable_ph_p"])
    pd.testing.assert_frame_equal(counted[names], repeated[names], rtol=1e-6)


def test_the_scale_of_sampling_weights_does_not_matter(birthwt):
    small, large = (
        epi.odds_ratio_table(
            birthwt.assign(w=birthwt["w"] * k), "low", ["age", "race"], weights="w"
        )
        for k in (0.1, 20_000)
    )
    pd.testing.assert_frame_equal(small, large)
    assert small.loc["age", "n"] == len(birthwt)


def test_traits_of_repeated_visits_are_not_significant():
    rng, traits = np.random.default_rng(0), [f"trait{at}" for at in range(5)]
    tables = (
        epi.odds_ratio_table(cohorts.visits(rng, 100, 6), "y", traits, cluster="patient_id")
        for _ in range(40)
    )
    assert 0.02 <= np.mean([table["p"] < 0.05 for table in tables]) <= 0.09


def matched(n_sets, size, n_cases, seed=0):
    """Sets that share a strong confounder; ``x`` doubles the odds."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=(n_sets, 1))
    x, z = 1 * (rng.logistic(size=(n_sets, size)) < level), rng.normal(size=(n_sets, size))
    order = np.argsort(np.argsort(-np.log(2) * x - 0.3 * z - rng.gumbel(size=x.shape)))
    columns = {"set": np.arange(n_sets)[:, None] + 0 * x, "level": level + 0 * x, "x": x, "z": z}
    return pd.DataFrame({k: v.ravel() for k, v in (columns | {"y": order < n_cases}).items()})


def test_matched_pairs_give_the_ratio_of_discordant_pairs(as_frame):
    data = matched(3000, 2, 1)
    gaps = data[data["y"]]["x"].to_numpy() - data[~data["y"]]["x"].to_numpy()
    up, down = np.sum(gaps > 0), np.sum(gaps < 0)
    named = as_frame(
        data.assign(set="pair " + data["set"].astype(str)).sample(frac=1, random_state=0)
    )
    row = epi.odds_ratio_table(named, "y", ["x"], matched="set").iloc[0]
    assert_close(row[["odds_ratio", "se"]], [up / down, np.sqrt(1 / up + 1 / down)], 1e-8)
    assert row["lower"] < 2 < row["upper"]


def test_several_cases_a_set_match_statsmodels():
    data = matched(60, 7, 3)
    table = epi.odds_ratio_table(data, "y", ["x", "z"], matched="set")
    peer = ConditionalLogit(1 * data["y"], data[["x", "z"]], groups=data["set"]).fit(
        method="newton"
    )
    assert_close([np.log(table["odds_ratio"]), table["se"]], [peer.params, peer.bse], 1e-5)


def test_a_matching_variable_has_no_ratio():
    data = matched(60, 3, 1)
    with pytest.warns(AliasedTermsWarning, match="'level'"):
        table = epi.odds_ratio_table(data, "y", ["level", "x"], matched="set")
    alone = epi.odds_ratio_table(data, "y", ["x"], matched="set")
    assert_close(table["odds_ratio"], [np.nan, alone["odds_ratio"].item()], 1e-8)


def test_pairs_that_all_point_one_way_get_firths_estimate():
    data = pd.DataFrame({"set": np.arange(12) // 2, "y": [1, 0] * 6, "x": [1, 0] * 6})
    with pytest.warns(SeparationWarning):
        table = epi.odds_ratio_table(data, "y", ["x"], matched="set")
    assert_close(table.loc["x", ["odds_ratio", "firth"]], [6.5 / 0.5, 1], 1e-6)


def test_weighted_sets_are_the_sampling_units():
    data = matched(80, 3, 1).assign(w=lambda x: 1 + x["set"] % 3)
    table = epi.odds_ratio_table(data, "y", ["x", "z"], matched="set", weights="w")
    copies = pd.concat(
        data[data["w"] > k].assign(copy=lambda x, k=k: 3 * x["set"] + k) for k in range(3)
    )
    expected = epi.odds_ratio_table(
        copies, "y", ["x", "z"], matched="copy", cluster="set", variance="plain"
    )
    assert_close(table[["odds_ratio", "se", "p"]], expected[["odds_ratio", "se", "p"]], 1e-7)


@pytest.mark.parametrize(("size", "n_cases"), [(2, 1), (5, 1), (10, 2)])
@pytest.mark.parametrize("kind", ["category", "declared", "text"])
def test_sets_as_a_factor_are_refused(size, n_cases, kind):
    data = matched(150, size, n_cases)
    labels = {"category": data["set"].astype("category"), "text": "s" + data["set"].astype(str)}
    options = {"categorical_features": "set"} if kind == "declared" else {}
    with pytest.raises(InputError, match=r"'set'.*matched="):
        epi.odds_ratio_table(
            data.assign(set=labels.get(kind, data["set"])), "y", ["x", "set"], **options
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matched": "set", "counts": "n"}, "people or sets"),
        ({"matched": "set", "weights": "n"}, "weights varies within"),
        ({"matched": "set", "cluster": "n"}, "cluster varies within"),
        ({"matched": "row"}, "both a case and a control"),
        ({"firth": "yes"}, "firth must be"),
        ({"missing": "mean"}, "'impute' or 'drop'"),
        ({"weights": "x"}, "'x' is given as both"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, message):
    data = matched(30, 2, 1).assign(n=[1, 2] * 30, row=range(60))
    with pytest.raises(InputError, match=message):
        epi.odds_ratio_table(data, "y", ["x"], **options)


def test_a_subgroup_without_mixed_sets_is_an_explained_gap():
    data = matched(40, 2, 1)
    data["group"] = np.where((data["set"] < 5) & data["y"], "apart", "rest")
    data.loc[(data["set"] == 9) & ~data["y"], "group"] = "apart"
    with pytest.warns(SeparationWarning, match="apart: No odds ratios.*both a case and a control"):
        table = epi.odds_ratio_table(data, "y", ["z"], matched="set", by="group")
    assert table["odds_ratio"].isna().tolist() == [True, False]
