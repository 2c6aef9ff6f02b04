from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.feature_selection import SelectFpr, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools import add_constant

from benchmarks.simulations.cohorts import missing_lab, u_shape
from skrisk._cohort import Cohort
from skrisk.exceptions import InputError
from skrisk.linear_model import AdaptiveLassoLogistic, Logistic
from skrisk.preprocessing import FrameImputer
from skrisk.validation import split_inference
from skrisk.validation._variables import fit_matrix, guarded_slopes
from tests.validation.cohorts import clinic, encoded, families, normals, simulated


def test_selected_noise_is_significant_about_five_percent_of_the_time():
    naive, split = [], []
    for seed in range(60):
        X, y = normals(300, 100, effect=0, seed=seed)
        selector = SelectKBest(k=4)
        naive += list(Logistic().fit(selector.fit_transform(X, y), y).summary()["p"][1:])
        split += list(split_inference(selector, X, y, n_splits=1, random_state=seed).summary()["p"])
    assert np.mean(np.array(naive) < 0.05) > 0.5
    assert 0.02 < np.mean(np.array(split) < 0.05) < 0.09


def test_repeated_splits_find_and_cover_true_effects():
    result = split_inference(
        AdaptiveLassoLogistic(), *normals(800, 10), n_splits=20, random_state=0
    )
    table = result.summary()
    assert table.index.tolist() == ["x0", "x1"]
    assert ((table["lower"] < np.e) & (np.e < table["upper"]) & (table["p_adjusted"] < 1e-4)).all()
    assert (result.variables["p"].iloc[2:] == 1).all()
    p = 2 * norm.sf(abs(result.splits["coef"] / result.splits["se"]))
    assert table.loc["x0", "p"] == pytest.approx(2 * np.sort(p[result.splits["term"] == "x0"])[9])


def test_intervals_and_p_values_agree():
    X, y = normals(400, 30, effect=0)
    y = X @ np.linspace(-0.8, 0.8, 30) + 2 * np.random.default_rng(1).logistic(size=400) > 0
    table = split_inference(SelectKBest(k=15), X, y, n_splits=9, random_state=0).summary()
    excludes_one = (table["lower"] > 1) | (table["upper"] < 1)
    assert 0 < excludes_one.sum() < len(table)
    assert (excludes_one == (table["p"] < 0.05)).all()
    assert table["odds_ratio"].between(table["lower"], table["upper"]).all()


def test_factors_missing_values_and_the_event(as_frame):
    X, y = clinic()
    result = split_inference(
        encoded(LogisticRegression(max_iter=500)),
        as_frame(X),
        np.where(y, "case", "control"),
        n_splits=3,
        event="case",
        reference={"smoking": "never"},
        random_state=0,
    )
    assert result.summary().loc["smoking[current]", "lower"] > 2
    assert result.variables.loc["smoking", "p_adjusted"] < 0.001
    assert result.splits["n_rows"].between(220, 260).all()


def test_a_models_factors_and_reference_levels_carry_over():
    X, y = normals(p=2)
    X = pd.DataFrame({"dose": np.digitize(X[:, 0], [-0.5, 0.5])})
    model = Logistic(categorical_features=["dose"], reference={"dose": 2})
    assert split_inference(model, X, y, n_splits=2).summary().index.tolist() == [
        "dose[0]",
        "dose[1]",
    ]


@pytest.mark.filterwarnings("ignore:No features were selected")
def test_nothing_selected_gives_an_empty_table():
    result = split_inference(SelectFpr(alpha=1e-9), *normals(effect=0), n_splits=3)
    assert result.summary().empty
    assert (result.variables["p"] == 1).all()


def test_groups_keep_the_error_rate():
    rates = []
    for clustered in (False, True):
        p = []
        for seed in range(20):
            X, y, groups = families(100, seed=seed)
            options = {"groups": groups if clustered else None, "random_state": seed}
            p += list(split_inference(SelectKBest(k=2), X, y, n_splits=1, **options).summary()["p"])
        rates.append(np.mean(np.array(p) < 0.05))
    assert rates[0] > 0.25
    assert rates[1] <= 0.1


def test_clustered_standard_errors_agree_with_statsmodels():
    X, y, groups = families()
    cohort = Cohort.read(X, y, cluster=groups)
    cohort = replace(cohort, sampling=cohort.sampling.with_variance("plain"))
    fit = guarded_slopes(fit_matrix(X, cohort), [slice(0, 1)])
    options = {"groups": groups, "use_correction": False}
    expected = Logit(y, add_constant(X)).fit(disp=0, cov_type="cluster", cov_kwds=options)
    np.testing.assert_allclose(fit.se, expected.bse[1:] * np.sqrt(60 / 59), rtol=1e-6)


def test_a_reference_for_a_number_is_refused():
    with pytest.raises(InputError, match="categorical_features"):
        split_inference(Logistic(), *normals(), reference={"x0": 1})


def test_gaps_that_go_with_the_outcome_do_not_bias_the_others():
    X, y = simulated(missing_lab, 0, n=8000)
    model = make_pipeline(FrameImputer(), Logistic())
    row = split_inference(model, X, y, n_splits=5, random_state=0).summary().loc["smoker"]
    assert row["odds_ratio"] == pytest.approx(2, rel=0.2)


def test_a_selected_curve_is_tested_and_adjusted_for_as_a_curve():
    X, y = simulated(u_shape, 0)
    result = split_inference(Logistic(splines=["bmi"]), X, y, n_splits=3, random_state=0)
    assert result.variables.loc["bmi", "p"] < 1e-6
    assert result.variables.loc["pill", "p"] > 0.05
    assert result.summary().index.tolist() == list(X)
