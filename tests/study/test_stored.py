"""The study still finds what skrisk 0.2.0 found in three small cohorts."""

import json
from functools import cache
from pathlib import Path

import pytest

from tests.study import stored

BEFORE = json.loads(Path(__file__).with_name("results_0_2.json").read_text())
EXACT = "flow missing baseline odds_ratios hazard_ratios"
EXACT += " subgroup_odds_ratios vif rates"
each_cohort = pytest.mark.parametrize("kind", BEFORE)


@cache
def now(kind):
    return stored.results(stored.fitted(kind, variance="plain"))


def assert_holds(kind, table, columns, **tolerance):
    for column in columns:
        # On purpose, no model of the exposure is adjusted for what the lasso chose.
        before = {x: y for x, y in BEFORE[kind][table][column].items() if "Selected" not in x}
        expected = pytest.approx(before, **tolerance)
        assert now(kind)[table][column] == expected, (table, column)


@each_cohort
def test_tables_are_the_same(kind):
    # On purpose, the diagnostics now take in the incomplete rows.
    for table in set(EXACT.split()) & set(BEFORE[kind]) - ({"vif"} if kind == "missing" else set()):
        assert_holds(kind, table, BEFORE[kind][table], rel=1e-5, abs=1e-9)


@each_cohort
def test_the_exposures_estimates_move_little(kind):
    """On purpose, confounders are splines, and each level has its own baseline hazard."""
    measure = "hazard_ratio" if kind == "follow-up" else "odds_ratio"
    assert_holds(kind, "exposure_table", ["n", "cases"], abs=0)
    assert_holds(kind, "exposure_table", [measure, "se"], rel=0.04)
    assert_holds(kind, "standardized_risks", ["risk", "risk_difference"], abs=0.03)


@each_cohort
def test_the_same_variables_are_selected_and_ranked(kind):
    assert_holds(kind, "findings", ["selected", "rank"], abs=0)
    assert_holds(kind, "findings", ["importance"], abs=0.01)
    # A share of eight halves has a standard error of up to 0.18.
    assert_holds(kind, "findings", ["stability"], abs=0.4)


@each_cohort
def test_the_equation_has_the_same_terms_and_is_no_longer_shrunk(kind):
    """On purpose, the lasso returns the unpenalised refit that its criterion scored."""
    before, after = (x["equation"]["coef"] for x in (BEFORE[kind], now(kind)))
    assert list(after) == list(before)
    assert all(0.999 < after[term] / before[term] < 1.3 for term in before)


@each_cohort
def test_validation_is_within_monte_carlo_error(kind):
    for model in "full", "reduced":
        before, after = (x[f"validation {model}"]["estimate"] for x in (BEFORE[kind], now(kind)))
        assert after["auc"] == pytest.approx(before["auc"], abs=0.03)
        assert after["brier"] == pytest.approx(before["brier"], abs=0.015)
    assert_holds(kind, "comparison", ["auc", "brier"], abs=0.02)
