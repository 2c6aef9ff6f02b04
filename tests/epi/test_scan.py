import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from scipy.special import expit
from scipy.stats import false_discovery_control

from skrisk import epi
from skrisk.exceptions import InputError, SeparationWarning
from tests.r_reference import assert_close, each_case, load

ADJUST = ["age", "sex"]
EXPOSURES = ["near_age", "skewed", "flag", "diet", "incomplete", "of_women"]


def cohort(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    age, female = rng.normal(60, 8, n), rng.random(n) < 0.5
    data = pd.DataFrame(
        {
            "age": age,
            "sex": np.where(female, "female", "male"),
            "near_age": 2000 + age + rng.normal(0, 2, n),
            "skewed": rng.lognormal(size=n),
            "flag": 1 * (rng.random(n) < 0.05),
            "diet": pd.Series(rng.choice(["fish", "meat", "plants"], n)).mask(rng.random(n) < 0.1),
            "incomplete": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "of_women": np.where(female, rng.normal(size=n), np.nan),
            "w": rng.uniform(0.5, 3, n),
            "site": rng.integers(40, size=n),
            "region": rng.choice(["north", "south"], n),
            "set": np.arange(n) // 6,
            "times": rng.integers(1, 4, n),
        }
    )
    eta = 0.05 * (age - 60) + 1.2 * data["flag"] + 0.1 * data["skewed"] + 0.3 * female
    failure, end = rng.exponential(25 * np.exp(-eta)), rng.uniform(3, 9, n)
    return data.assign(
        ill=1 * (failure < end),
        ending=np.where(failure < end, 1, 2 * (rng.random(n) < 0.2)),
        years=np.minimum(failure, end).round(1) + 0.1,
        entered=rng.uniform(0, 0.09, n),
        falls=rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        gain=eta + rng.normal(size=n),
        other=pd.Series(1 * (rng.random(n) < expit(-2))).mask(rng.random(n) < 0.1),
    )


@each_case("scan")
def test_it_agrees_with_r(case):
    adjust = case["options"]["adjust"]
    data = load(case).dropna(subset=case["features"])
    found = epi.scan(data, case["outcome"], list(case["results"]), adjust, splines=None)
    for expected in case["results"].values():
        rows = found.loc[case["outcome"]].loc[list(expected["coef"])]
        assert (rows["n"] == case["n"]).all()
        assert_close(np.log(rows["odds_ratio"]), list(expected["coef"].values()), 1e-7)
        np.testing.assert_allclose(rows["se"], list(expected["se"].values()), 1e-6)
        np.testing.assert_allclose(rows["p"], expected["likelihood_ratio"]["p"], 1e-6)
        np.testing.assert_allclose(rows["q"], expected["q"], 1e-6)


@pytest.mark.parametrize(
    ("measure", "outcome", "options"),
    [
        ("odds_ratio", "ill", {}),
        ("odds_ratio", "ill", {"counts": "times"}),
        ("odds_ratio", "ill", {"matched": "set"}),
        ("odds_ratio", "other", {"weights": "w", "cluster": "site"}),
        ("hazard_ratio", "ill", {"time": "years"}),
        ("hazard_ratio", "ending", {"time": "years", "entry": "entered", "strata": "region"}),
        ("hazard_ratio", "ill", {"time": "years", "cluster": "site", "ties": "breslow"}),
        ("hazard_ratio", "ending", {"time": "years", "hazard": "subdistribution"}),
        ("risk_ratio", "ill", {}),
        ("rate_ratio", "falls", {"person_time": "years", "variance": "plain"}),
        ("mean_difference", "gain", {"weights": "w", "survey_strata": "region"}),
    ],
)
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.AliasedTermsWarning")
def test_each_pair_has_the_estimate_of_its_table(measure, outcome, options):
    data, options = cohort(), options | {"splines": None, "missing": "drop"}
    found = epi.scan(data, [outcome], EXPOSURES, ADJUST, measure=measure, **options).loc[outcome]
    for name in EXPOSURES:
        # The table would ask what the blanks of men mean.
        own = {"blanks": {name: "unmeasured"}} if name == "of_women" else {}
        features, rows = [*ADJUST, name], found[found["exposure"] == name]
        table = getattr(epi, f"{measure}_table")(
            data, outcome=outcome, features=features, **options | own
        )
        columns = [measure, "se", "lower", "upper"]
        np.testing.assert_allclose(rows[columns], table.loc[rows.index, columns], 1e-6)
        assert (rows["n"] == table.attrs["n"]).all()
        is_robust = {"weights", "cluster", "hazard"} & {*options}
        if name == "diet" and measure in ("odds_ratio", "hazard_ratio") and not is_robust:
            np.testing.assert_allclose(rows["p"], table.loc[rows.index, "variable_p"], 1e-6)


def test_long_tables_splines_and_workers_change_no_estimate():
    data, knots = cohort(40_000), {"age": [50, 60, 70]}
    found = epi.scan(data, ["ill", "other"], ["flag", "incomplete"], ADJUST, splines=knots)
    table = epi.odds_ratio_table(
        data, "other", [*ADJUST, "incomplete"], splines=knots, missing="drop"
    )
    for column in ("odds_ratio", "se"):
        expected = table.loc["incomplete", column]
        assert found.loc[("other", "incomplete"), column] == pytest.approx(expected, 1e-6)
    with parallel_config("sequential"):
        alone = epi.scan(data, ["ill", "other"], ["flag", "incomplete"], ADJUST, splines=knots)
    pd.testing.assert_frame_equal(found, alone, check_exact=True)


@pytest.mark.parametrize("options", [{}, {"time": "years", "entry": "entered", "strata": "region"}])
def test_the_compiled_passes_of_a_long_table_give_the_tables_estimates(options):
    data, options = cohort(20_001), options | {"splines": None, "missing": "drop"}
    data["ill"] = data["ill"].mask(data.index % 9 == 0)
    found = epi.scan(data, "ill", EXPOSURES, ADJUST, **options).loc["ill"]
    measure = found.attrs["measure"]
    for name in ("near_age", "flag", "diet"):
        rows = found[found["exposure"] == name]
        table = getattr(epi, f"{measure}_table")(
            data, outcome="ill", features=[*ADJUST, name], **options
        )
        columns = [measure, "se"]
        np.testing.assert_allclose(rows[columns], table.loc[rows.index, columns], 1e-6)
    np.testing.assert_allclose(rows["p"], table.loc[rows.index, "variable_p"], 1e-6)


def test_a_confounder_is_a_spline_by_default():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.normal(size=3000)})
    data["ill"] = 1 * (rng.random(3000) < expit(data["age"] ** 2 - 2))
    data["drug"] = 1 * (rng.random(3000) < expit(data["age"] ** 2 - 1))
    assert epi.scan(data, "ill", "drug", "age", splines=None)["p"].item() < 1e-10
    assert epi.scan(data, "ill", "drug", "age")["p"].item() > 0.05


def test_a_bad_pair_gets_a_reason_and_stays_out_of_q():
    data = cohort().assign(constant=3.0, blank=np.nan, months=lambda x: 12 * x["age"], never=0)
    data["scarce"] = 1 * (data.index < 3)
    exposures = ["constant", "blank", "months", "age", "ill", "flag", "diet", "skewed"]
    found = epi.scan(data, ["ill", "scarce", "never"], exposures, ADJUST)
    reasons = found.loc["ill", "reason"]
    assert "constant" in reasons["constant"]
    assert "fewer than 5" in reasons["blank"]
    assert "is the outcome" in reasons["ill"]
    assert reasons[["months", "age"]].str.contains("adjustment").all()
    assert found.loc[["scarce", "never"], "reason"].ne("").all()
    assert found.loc[found["reason"] != "", ["odds_ratio", "p", "q"]].isna().all(axis=None)
    tested = found.dropna(subset="p").drop_duplicates("exposure")
    assert tested["exposure"].tolist() == ["flag", "diet", "skewed"]
    np.testing.assert_allclose(tested["q"], false_discovery_control(tested["p"]))


def test_separation_gets_firths_estimate_and_test():
    data = cohort().assign(spared=lambda x: 1 * ((x["ill"] == 0) & (x.index % 30 == 0)))
    row = epi.scan(data, "ill", "spared", ADJUST, splines=None).iloc[0]
    with pytest.warns(SeparationWarning):
        table = epi.odds_ratio_table(data, "ill", [*ADJUST, "spared"], splines=None)
    columns = ["odds_ratio", "se", "lower", "upper", "p"]
    assert row["firth"]
    np.testing.assert_allclose(
        row[columns].astype(float), table.loc["spared", columns].astype(float), 1e-6
    )


@pytest.mark.parametrize("options", [{}, {"time": "years"}])
def test_an_outcome_of_one_sex_gets_the_tables_estimates(options):
    data = cohort().assign(ill=lambda x: x["ill"] * (x["sex"] == "female"))
    options = options | {"splines": None, "missing": "drop"}
    found = epi.scan(data, "ill", ["flag", "incomplete", "of_women"], ADJUST, **options).loc["ill"]
    assert found["firth"].tolist() == [True, True, False]
    measure = found.attrs["measure"]
    for name in ("flag", "incomplete"):
        with pytest.warns(SeparationWarning):
            table = getattr(epi, f"{measure}_table")(
                data, outcome="ill", features=[*ADJUST, name], **options
            )
        for column in (measure, "se", "p"):
            assert found.loc[name, column] == pytest.approx(table.loc[name, column], 1e-5)


def test_dask_workers_give_the_same_table():
    arguments = cohort(300), ["ill", "other"], EXPOSURES, ADJUST
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    local |= {"processes": False, "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        Client(cluster) as client,
    ):
        with parallel_config("dask"):
            found = epi.scan(*arguments)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0
    pd.testing.assert_frame_equal(found, epi.scan(*arguments), check_exact=True)


def test_an_outcome_without_any_value_or_case_in_a_subgroup_is_blank():
    data = cohort().assign(ill=lambda x: x["ill"].where(x["sex"] == "male"), unknown=np.nan)
    found = epi.scan(data, ["ill", "unknown"], "flag", "age", by="sex", time="years")
    assert found["p"].notna().groupby(["sex", "outcome"]).any().to_dict() == {
        (sex, name): (sex, name) == ("male", "ill")
        for sex in ("female", "male")
        for name in ("ill", "unknown")
    }


def test_each_outcome_has_its_own_follow_up():
    data, rng = cohort(), np.random.default_rng(1)
    start = pd.Timestamp("2010-01-01")
    dates = {
        name: (start + pd.to_timedelta(rng.integers(-200, 3000, len(data)), "D")).where(
            rng.random(len(data)) < 0.2
        )
        for name in ("stroke_date", "cancer_date")
    }
    table = data[[*ADJUST, "flag"]].assign(start=start, end=pd.Timestamp("2019-01-01"), **dates)
    events = {"stroke": "stroke_date", "cancer": "cancer_date"}
    built = epi.build_cohort(table, start="start", end="end", events=events)
    found = epi.scan(built, list(events), None, ADJUST, splines=None)
    for name in events:
        expected = epi.hazard_ratio_table(
            built.data, f"{name}_years", name, [*ADJUST, "flag"], splines=None
        )
        assert found.loc[(name, "flag"), "n"] == expected.attrs["n"] < len(data)
        assert found.loc[(name, "flag"), "se"] == pytest.approx(expected.loc["flag", "se"], 1e-6)
    for time in (["stroke_years", "cancer_years"], dict(reversed(built.times.items()))):
        again = epi.scan(built.data, list(events), "flag", ADJUST, time=time, splines=None)
        pd.testing.assert_frame_equal(found, again)


def test_subgroups_and_units():
    data = cohort()
    found = epi.scan(data, "ill", "skewed", "age", by="sex", per={"skewed": 2}, splines=None)
    alone = epi.scan(data[data["sex"] == "male"], "ill", "skewed", "age", splines=None)
    assert found.index.names == ["sex", "outcome", "term"]
    assert found.loc["male", "odds_ratio"].item() == pytest.approx(alone["odds_ratio"].item() ** 2)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"measure": "risk_ratio"}])
def test_the_robust_test_holds_its_level_for_rare_exposures(options):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(1 * (rng.random((3000, 150)) < 0.02)).add_prefix("flag")
    data = flags.assign(ill=1 * (rng.random(3000) < 0.04), w=rng.uniform(0.5, 2, 3000))
    assert (epi.scan(data, "ill", list(flags), **options)["p"] < 0.05).sum() <= 12


def test_a_mean_of_fewer_than_five_is_not_given():
    data = cohort().assign(one=lambda x: 1 * (x.index == 0))
    data.loc[:2, "diet"] = "vegan"
    found = epi.scan(data, "gain", ["one", "diet"], measure="mean_difference").loc["gain"]
    assert found["mean_difference"].isna().tolist() == [True, False, False, True]
    assert found.loc[["one", "diet[vegan]"], "reason"].str.contains("fewer than 5").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "impute"}, "imputes nothing"),
        ({"time": ["years", "years"]}, "2 columns for 1 outcomes"),
        ({"time": "skewed"}, "both time and exposures"),
        ({"adjust": "ill"}, "both outcomes and adjust"),
        ({"per": {"age": 10}}, "not among the exposures"),
        ({"ties": "breslow"}, "time="),
        ({"outcomes": "gain"}, "measure"),
        ({"exposures": ["coded", "dates"]}, r"(?s)2 questions.*missing_codes"),
    ],
)
def test_bad_input_is_refused(options, message):
    data = cohort().assign(dates=pd.date_range("2000", periods=1200))
    data["coded"] = data["skewed"].mask(data.index < 40, -9)
    with pytest.raises(InputError, match=message):
        epi.scan(data, **{"outcomes": "ill", "exposures": "skewed"} | options)


def test_too_many_pairs_are_refused_at_once():
    data = pd.DataFrame(np.zeros((20, 2100))).add_prefix("x")
    with pytest.raises(InputError, match="limit is 1,000,000"):
        epi.scan(data, list(data)[:1050], list(data)[1050:])


def test_a_formatted_scan_keeps_small_p_values():
    found = epi.scan(cohort().assign(one=1), "ill", ["flag", "diet", "one"], ADJUST)
    text = epi.format_table(found, labels={"diet": "Diet"}).loc["ill"]
    assert text.columns.tolist() == ["Cases/N", "Odds ratio (95% CI)", "p", "q", "Reason"]
    assert text.loc["flag", "p"] == f"{found['p'].iloc[0]:.1e}"
    assert text.index[1].startswith("Diet: ")
