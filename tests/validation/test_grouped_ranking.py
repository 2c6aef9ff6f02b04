"""Correlated variables are ranked together, and rare or separating ones by likelihood ratios."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.multitest import multipletests

from benchmarks.simulations import grouping
from skrisk import plot
from skrisk.linear_model import AdaptiveLassoLogistic, GroupLassoLogistic, Logistic
from skrisk.preprocessing import FeatureScreen
from skrisk.validation import rank_factors

pytestmark = pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")


def drawn(generator, seed=0, **options):
    X = generator(np.random.default_rng(seed), **options)
    return X, X.pop("y")


@pytest.mark.parametrize("name", [x for x in grouping.GROUPED if x.startswith(("adip", "lipids"))])
def test_a_group_that_matters_is_found_under_every_variation(name):
    assert grouping.GROUPED[name][2] & set(grouping.grouped_ranking(name, 2).ranked)


@pytest.mark.parametrize(
    "model",
    [
        Logistic(),
        AdaptiveLassoLogistic(),
        make_pipeline(FeatureScreen(), GroupLassoLogistic()),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=["plain", "lasso", "screened", "by halves"],
)
def test_weight_and_bmi_are_named_together_in_any_order(model):
    X, y = drawn(grouping.weight_and_bmi, correlation=0.99)
    for columns in X.columns, X.columns[::-1]:
        result = rank_factors(model, X[columns], y, scale="logit", n_resamples=20, random_state=0)
        table = result.summary()
        assert result.groups == [["bmi", "weight"]]
        assert table["group"].dropna().to_dict() == dict.fromkeys(result.ranked, "bmi or weight")
        assert table.loc["bmi"].equals(table.loc["weight"])
        assert table.loc["bmi", "lower"] < 0.4 < table.loc["bmi", "upper"] < 0.6


def test_enough_rows_tell_the_members_apart():
    result = rank_factors(Logistic(), *drawn(grouping.weight_and_bmi, n=20_000, correlation=0.9))
    assert result.groups == [["bmi"]]
    assert result.summary()["group"].isna().all()


def test_a_lipid_panel_names_only_those_that_stand_in_for_ldl():
    X, y = drawn(grouping.lipids, 1, error=0.03)
    table = rank_factors(Logistic(), X, y, scale="logit").summary()
    assert table["group"].dropna().to_dict() == dict.fromkeys(["ldl", "total"], "ldl or total")
    assert table.loc["ldl", "lower"] < 0.45 * 0.9 < table.loc["ldl", "upper"] < 0.6


def test_unrelated_variables_get_likelihood_ratio_tests_and_holms_correction():
    X, y = drawn(grouping.many_weak)
    table = rank_factors(Logistic(), X, y, scale="logit").summary().loc[X.columns]
    expected = Logistic().fit(X, y).term_tests()["lr_p"]
    np.testing.assert_allclose(np.log(table["p"]), np.log(expected), rtol=0.02, atol=1e-3)
    np.testing.assert_allclose(table["p_adjusted"], multipletests(table["p"], method="holm")[1])
    assert table["group"].isna().all()


@pytest.mark.parametrize("design", [{}, {"sample_weight": np.linspace(1, 3, 2000)}])
def test_two_cases_of_a_rare_code_are_no_finding(design):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(2000, 19))).add_prefix("x"), np.arange(2000) % 100 == 0
    X["code"] = np.isin(np.arange(2000), [0, 1000, *range(1, 11)]).astype(int)
    assert 20 * Logistic().fit(X, y, **design).summary().loc["code", "p"] < 0.05
    assert rank_factors(Logistic(), X, y, **design).ranked == []


@pytest.mark.parametrize("model", [Logistic(), GroupLassoLogistic()], ids=["plain", "lasso"])
@pytest.mark.parametrize("design", [{}, {"groups": np.arange(200) // 4}])
def test_a_variable_that_separates_the_outcome_is_ranked(model, design):
    X = np.random.default_rng(0).normal(size=(200, 3))
    result = rank_factors(model, X, X[:, 1] > 0.5, **design)
    assert result.ranked == ["x1"]
    assert result.lower["x1"] > 0.3


def test_the_plot_has_one_row_for_a_group():
    result = rank_factors(Logistic(), *drawn(grouping.weight_and_bmi, correlation=0.99))
    ax = plot.factor_ranking(result, Figure().subplots(), labels={"bmi": "BMI"})
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert (names[0], len(names)) == ("1. BMI or weight", 4)
