"""A resample is a vector of weights, and gets the model that a separate refit would."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skrisk import epi, follow_up, metrics, validation
from skrisk.exceptions import InputError
from skrisk.linear_model import (
    AdaptiveLassoLogistic,
    Cox,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
)
from skrisk.preprocessing import FeatureScreen, FrameImputer

RNG, N = np.random.default_rng(0), 600
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"]).assign(
    site=RNG.choice([*"pqr"], N), grade=RNG.integers(1, 4, N)
)
Y = (X["a"] + X["b"] ** 2 + (X["site"] == "q") + RNG.logistic(size=N) > 1.5).to_numpy()
FOLLOWED = follow_up(RNG.exponential(np.exp(-X["a"])), RNG.random(N) < 0.6)
PSU, STRATUM, WEIGHT = np.arange(N) // 15, np.arange(N) // 60, RNG.uniform(1, 3, N)
DESIGNS = {
    "plain": {},
    "weights": {"sample_weight": WEIGHT},
    "clusters": {"sample_weight": WEIGHT, "groups": PSU},
}


def separately(model):
    """The same model as a user's subclass, which is refitted on a frame of repeated rows."""
    return type("Subclass", (type(model),), {"__module__": __name__})(**model.get_params())


def replicates(model, table, y, **options):
    result = validation.bootstrap_validate(
        model, table, y, n_resamples=4, random_state=0, **options
    )
    assert result.resampling.n_failed == 0
    return result.replicates


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "model",
    [
        Logistic(splines=["b"], categorical_features=["grade"], reference={"site": "r"}),
        Logistic(class_weight="balanced"),
        AdaptiveLassoLogistic(tol=1e-8),
        GroupLassoLogistic(splines=["b"], tol=1e-8),
        ElasticNetLogistic(criterion="cv", alphas=8, tol=1e-8),
        Cox(ties="breslow", strata="site"),
        GroupLassoCox(ties="breslow", tol=1e-8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_weights_give_the_model_of_repeated_rows(model, design):
    y, options = (FOLLOWED, {"horizon": 0.5}) if hasattr(model, "ties") else (Y, {})
    own, expected = (
        replicates(x, X, y, **options, **DESIGNS[design]) for x in (model, separately(model))
    )
    pd.testing.assert_frame_equal(own, expected, atol=1e-5, rtol=0)


def test_every_step_of_a_pipeline_is_refitted_likewise(as_frame):
    coded = X["c"].where(np.arange(N) % 9 > 0, 999)
    table = as_frame(X.assign(a=X["a"].where(np.arange(N) % 7 > 0), c=coded, twin=X["b"] * 2))
    codes = {"missing_codes": {"c": [999]}}
    steps = [FeatureScreen(**codes), FrameImputer(**codes), GroupLassoLogistic(tol=1e-8)]
    own, expected = (
        replicates(make_pipeline(*steps, x), table, Y) for x in (Logistic(), separately(Logistic()))
    )
    pd.testing.assert_frame_equal(own, expected, atol=1e-5, rtol=0)


def test_the_model_of_all_rows_is_that_of_fit():
    labels = np.where(Y, "case", "control")
    model = make_pipeline(FrameImputer(), Logistic(splines=["b"]))
    found = validation.bootstrap_validate(model, X, labels, event="case", n_resamples=3).estimator
    np.testing.assert_allclose(found.predict_proba(X), model.fit(X, labels).predict_proba(X))
    assert found.feature_names_in_.tolist() == X.columns.tolist()


def test_inside_a_search_resamples_read_factors_as_the_whole_table_does(as_frame):
    table = X[["a"]].assign(stage=np.where(np.arange(N) == 0, "3a", (np.arange(N) % 3).astype(str)))
    search = GridSearchCV(GroupLassoLogistic(reference={"stage": "1"}), {"alpha": [0.02]}, cv=2)
    with pytest.warns(UserWarning, match="3a"):
        replicates(search, as_frame(table), Y)


@pytest.mark.parametrize("model", [Logistic, Cox])
def test_a_model_with_survey_strata_has_the_standard_errors_of_the_table(model):
    data = X.assign(w=WEIGHT, psu=PSU % 4, stratum=STRATUM, y=Y, time=np.exp(X["c"]))
    design = {"weights": "w", "cluster": "psu", "survey_strata": "stratum", "splines": None}
    if model is Cox:
        y = follow_up(data["time"], Y)
        table = epi.hazard_ratio_table(data, "time", "y", ["a", "b"], per=1, **design)
    else:
        y, table = Y, epi.odds_ratio_table(data, "y", ["a", "b"], per=1, **design)
    found = model().fit(X[["a", "b"]], y, WEIGHT, PSU % 4, STRATUM).summary()
    for column in "lower", "upper", "p":
        np.testing.assert_allclose(found.loc[["a", "b"], column], table.loc[["a", "b"], column])


def test_strata_that_explain_the_outcome_narrow_the_intervals():
    level = np.linspace(-2, 2, 10)[STRATUM]
    y, table = level + np.random.default_rng(1).logistic(size=N) > 0, X[["a"]].assign(level=level)
    risk = 1 / (1 + np.exp(-level))

    def widths(**strata):
        brier = metrics.calibration(y, risk / 2, cluster=PSU, **strata).intervals.loc["brier"]
        return brier["upper"] - brier["lower"]

    assert widths(survey_strata=STRATUM) < 0.7 * widths()
    model = Logistic().fit(table, y)
    outside = validation.external_validate(model, table, y, groups=PSU, survey_strata=STRATUM)
    expected = metrics.auc_interval(
        y, model.predict_proba(table)[:, 1], cluster=PSU, survey_strata=STRATUM
    )
    assert outside.summary().loc["auc", "lower"] == pytest.approx(expected.lower)


def test_every_loop_takes_a_survey_with_two_clusters_to_a_stratum():
    design = {"sample_weight": WEIGHT, "groups": PSU, "survey_strata": PSU // 2, "random_state": 0}
    lasso, numbers = GroupLassoLogistic(), X[["a", "b", "c"]]
    for model in lasso, LogisticRegression():
        found = validation.bootstrap_validate(model, numbers, Y, n_resamples=8, **design).summary()
        assert 0.5 < found.loc["auc", "lower"] < found.loc["auc", "upper"] < 1
    assert validation.stability(lasso, X, Y, n_resamples=4, **design).selections["a"].all()
    assert validation.split_inference(lasso, X, Y, n_splits=4, **design).variables["p"]["a"] < 0.01
    assert validation.rank_factors(lasso, X, Y, **design).ranked[0] == "a"
    assert "a" in validation.confirm_with_boosting(lasso, X, Y, **design).confirmed
    assert validation.screen_interactions(X, Y, n_pairs=2, **design).auc.notna().all()
    for cv in 3, 0.4:
        compared = validation.compare_models({"lasso": lasso, "c": "c"}, X, Y, cv=cv, **design)
        assert compared.differences["p"].item() < 0.05
        assert np.isfinite(compared.calibration("lasso").slope)


def test_halves_of_clusters_differ_though_no_two_have_the_same_share_of_cases():
    clusters = np.repeat(np.arange(12), 50)
    y = np.tile(np.arange(50), 12) < 10 + 2 * clusters
    result = validation.stability(Logistic(), X, y, groups=clusters, n_resamples=8, random_state=0)
    assert len(result.importances.round(9).drop_duplicates()) > 4


@pytest.mark.parametrize(
    ("strata", "message"),
    [
        (STRATUM[1:], "one label for each of the 600 rows"),
        (np.where(PSU == 0, np.nan, STRATUM), "missing in 15 row"),
        (np.minimum(PSU, 1), "has one cluster"),
    ],
)
def test_unusable_survey_strata_are_refused(strata, message):
    with pytest.raises(InputError, match=message):
        Logistic().fit(X, Y, cluster=PSU, survey_strata=strata)
