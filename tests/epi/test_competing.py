"""Fine and Gray's model, Gray's test, and restricted means."""

import numpy as np
import pandas as pd
import pytest

from skrisk import epi
from skrisk.exceptions import InputError
from tests.r_reference import assert_close, cases, each_case, load

PLAIN = {"hazard": "subdistribution", "splines": None, "missing": "drop"}


@pytest.fixture
def mgus():
    return load(cases("finegray")["mgus2_ties"])[:400]


@each_case("finegray")
def test_matches_cmprsk(case):
    data, options, expected = load(case), case["options"], case["results"]
    table = epi.hazard_ratio_table(data, options["time"], "cause", case["features"], **PLAIN)
    table, se = table.loc[list(expected["coef"])], np.array(list(expected["se"].values()))
    errors = (np.log(table["hazard_ratio"]) - list(expected["coef"].values())) / se
    assert errors.abs().max() < (1e-5 if "untied" in case["id"] else 0.02)
    np.testing.assert_allclose(table["se"], se, rtol=0.01)
    gray = epi.cumulative_incidence(data, options["time"], "cause", options["group"]).gray
    assert_close([gray.chisq, gray.df, gray.p], list(expected["gray"].values()), 1e-9)


@pytest.mark.parametrize("options", [{}, {"strata": "period"}, {"firth": True}])
def test_with_censoring_only_at_the_end_a_competing_cause_stays_at_risk(mgus, options):
    data = mgus[(mgus["cause"] > 0) | (mgus["first_months"] > 100)].assign(
        id=lambda x: x.index // 2
    )
    data["cause"] = data["cause"].where(data["first_months"] <= 100, 0)
    data["t"] = data["first_months"].clip(upper=101)
    options = options | {"cluster": "id", "weights": "w", "splines": None}
    found = epi.hazard_ratio_table(
        data, "t", "cause", ["age", "sex"], hazard="subdistribution", **options
    )
    kept = data.assign(t=data["t"].mask(data["cause"] == 2, 101), cause=data["cause"] == 1)
    expected = epi.hazard_ratio_table(kept, "t", "cause", ["age", "sex"], **options)
    assert_close(found[["hazard_ratio", "se"]], expected[["hazard_ratio", "se"]], 1e-7)


def test_counts_equal_repeated_rows(mgus):
    given = (mgus, {"counts": "w"}), (mgus.loc[mgus.index.repeat(mgus["w"])], {})
    shared = {"time": "first_months", "outcome": "cause"}
    tables = [epi.exposure_table(x, exposure="sex", **shared, **PLAIN, **y) for x, y in given]
    pd.testing.assert_frame_equal(*tables)
    tests = [epi.cumulative_incidence(x, by="sex", **shared, **y).gray.p for x, y in given]
    assert tests[0] == pytest.approx(tests[1])


def test_grays_test_allows_for_clusters(mgus):
    twice = pd.concat([mgus, mgus]).reset_index()
    found = epi.cumulative_incidence(twice, "first_months", "cause", "sex", cluster="index")
    expected = epi.cumulative_incidence(mgus, "first_months", "cause", "sex")
    assert found.gray.chisq == pytest.approx(expected.gray.chisq, rel=0.1)


def test_delayed_entry_is_refused(mgus):
    with pytest.raises(InputError, match="delayed entry"):
        epi.hazard_ratio_table(
            mgus.assign(e=0.5), "first_months", "cause", "sex", entry="e", **PLAIN
        )


@each_case("restricted_mean")
def test_restricted_means_match_survfit(case, as_frame):
    data, options, expected = load(case), case["options"], case["results"]
    given = options["time"], case["outcome"], case["features"]
    table = epi.restricted_mean(as_frame(data), *given, horizon=options["horizon"])
    for name, values in expected.items():
        assert_close(table[name], list(values.values()), 1e-9)
    assert table["difference_se"].iloc[1] == pytest.approx(np.hypot(*table["se"]))
    twice = pd.concat([data, data]).reset_index()
    clustered = epi.restricted_mean(twice, *given, horizon=options["horizon"], cluster="index")
    np.testing.assert_allclose(clustered[["mean", "se"]], table[["mean", "se"]], rtol=0.005)


def test_a_restricted_mean_needs_follow_up_to_the_horizon_and_one_cause(lung, mgus):
    with pytest.raises(InputError, match="where sex is 'female'"):
        epi.restricted_mean(lung, "time", "death", "sex", horizon=1000)
    with pytest.raises(InputError, match="competing cause"):
        epi.restricted_mean(mgus, "first_months", "cause", "sex", horizon=100)


def test_a_restricted_mean_warns_if_its_curve_ends_before_most_enter():
    data = pd.DataFrame({"entry": [0] + [2] * 8, "years": [1, *range(3, 11)], "died": 1})
    with pytest.warns(UserWarning, match="had an event before others entered"):
        epi.restricted_mean(data, "years", "died", horizon=8, entry="entry")


def test_a_weighted_mean_is_corrected_for_the_leverage_of_its_rows_on_request():
    years, weights = np.random.default_rng(0).lognormal(size=(2, 30))
    data = pd.DataFrame({"years": years, "died": 1, "w": weights})
    options = {"horizon": years.max(), "weights": "w", "variance": "corrected"}
    mean, se = epi.restricted_mean(data, "years", "died", **options)[["mean", "se"]].iloc[0]
    without_each = (weights @ years - weights * years) / (weights.sum() - weights)
    assert se == pytest.approx(np.sqrt(np.sum((without_each - without_each.mean()) ** 2)))
    assert mean == pytest.approx(np.average(years, weights=weights))
