import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn import config_context

from skrisk import AdaptiveLassoLogistic, GroupLassoLogistic, RiskFactorStudy, epi
from skrisk.exceptions import InputError

SCRIPT, MATH, WEIGHT = "<script>alert(1)</script>", "a$b$", "体重"
Study = partial(RiskFactorStudy, n_resamples=3, random_state=0)


def simulated(n_rows=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["dose", "noise"])
    return data.assign(ill=(2 * data["dose"] + rng.logistic(size=n_rows) > 1.5).astype(int))


@pytest.fixture(scope="module")
def cohort():
    rng, n = np.random.default_rng(0), 900
    data = pd.DataFrame({WEIGHT: rng.normal(70, 10, n), MATH: rng.choice(["no", "yes"], n)})
    data["site"] = np.where(np.arange(n) < 6, "tiny", rng.choice(["north", SCRIPT], n))
    data["noise"] = rng.normal(size=n)
    log_odds = 0.1 * (data[WEIGHT] - 70) + 1.2 * (data[MATH] == "yes") - 2.2
    data["status"] = np.where(rng.logistic(size=n) < log_odds, "case", "control")
    data["lb"], data["rare"] = 2.2 * data[WEIGHT], np.where(np.arange(n) < 50, 1.5, np.nan)
    data.loc[10:49, [WEIGHT, "lb"]] = data.loc[50:59, "status"] = np.nan
    return data.set_axis([f"p{row % 800}" for row in range(n)])


@pytest.fixture(scope="module")
def study(cohort):
    options = {"exposure": MATH, "by": "site", "per": {WEIGHT: 10}}
    return Study("status", event="case", **options).fit(cohort)


def test_finds_the_true_factors_of_the_named_event(study):
    found = study.findings_
    assert isinstance(study.selector_, GroupLassoLogistic)
    assert found.index[:2].tolist() == study.selected_features_ == [WEIGHT, MATH]
    assert found["selected"].tolist() == [True, True, False, False]
    assert found.loc[WEIGHT, "lower"] < np.e < found.loc[WEIGHT, "upper"]
    assert found.loc[WEIGHT, "confirmed"]
    assert found.loc[WEIGHT, "stability"] == 1


def test_accounts_for_every_row_and_column(study):
    assert study.flow_["rows"].tolist() == [900, 10, 890, 40, 850]
    assert study.left_out_.attrs["groups"] == {"analysed": 850, "left out": 40}
    assert study.screen_.dropped_["reason"].to_dict() == {"lb": "duplicate", "rare": "missing"}
    assert study.features_ == [WEIGHT, MATH, "site", "noise"]
    assert len(study.comparison_.outcome) == 890


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
def test_tables_are_those_of_the_parts_on_the_whole_cohort(study, cohort):
    options = {"features": study.features_, "event": "case", "per": {WEIGHT: 10}}
    expected = epi.odds_ratio_table(cohort, "status", **options)
    pd.testing.assert_frame_equal(study.odds_ratios_, expected)
    expected = epi.stratified_analysis(cohort, "status", MATH, "site", event="case")
    assert study.stratified_["site"].mantel_haenszel == expected.mantel_haenszel
    assert len(study.stratified_[WEIGHT].strata) == 4


def test_undersampling_trades_precision_for_sensitivity(study):
    se = study.undersampled_odds_ratios_.loc[WEIGHT].xs("se", level=1)
    assert se["undersample"] > se["whole cohort"]
    sensitivity = study.classification_["estimate"].xs("sensitivity", level="metric")
    assert sensitivity.iloc[0] < 0.5 < 0.6 < sensitivity["undersampled"]


def test_each_subgroup_has_its_own_balanced_sample(study):
    assert set(study.subgroup_models_) == {"north", SCRIPT}
    for level, model in study.subgroup_models_.items():
        assert len(model["model"].sampler_.sample_indices_) == 2 * study.subgroups_["cases"][level]
        assert study.subgroup_importance_[level].scale == "logit"
    assert "the 6 usable rows" in study.skipped_["subgroups: tiny"]


def test_predicts_raw_rows_by_the_printed_equation(study, cohort, as_frame):
    coef, filled = study.equation_["coef"], study.pipeline_[:-1].transform(cohort)[WEIGHT]
    assert filled[cohort[WEIGHT].isna()].to_numpy() == pytest.approx(70, abs=2)
    log_odds = (
        coef["(Intercept)"]
        + coef[WEIGHT] * cohort[WEIGHT].fillna(0)
        + coef[WEIGHT] * filled * cohort[WEIGHT].isna()
    )
    expected = expit(log_odds + coef[f"{MATH}[yes]"] * (cohort[MATH] == "yes"))
    rows = as_frame(cohort.iloc[:, ::-1].assign(visit=pd.Timestamp("2020")))
    for model in study, pickle.loads(pickle.dumps(study.pipeline_)):
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected)
    with pytest.raises(InputError, match="'noise', which is not a column"):
        study.predict_proba(cohort.drop(columns="noise"))


def test_the_stated_seed_reproduces_it_for_any_jobs_and_frame():
    data = simulated()
    first = Study("ill", splines=None, random_state=np.random.RandomState(1)).fit(data)
    with parallel_config("threading"):
        second = Study("ill", splines=None, random_state=first.seed_, n_jobs=2).fit(
            pl.from_pandas(data)
        )
    assert isinstance(first.selector_, AdaptiveLassoLogistic)
    assert first.to_html() == second.to_html()
    pd.testing.assert_frame_equal(data, simulated())


def test_flagged_rows_are_dropped_only_on_request_and_only_from_training():
    data = simulated()
    data.loc[:3, ["dose", "ill"]] = 15, 0
    kept, dropped = (
        Study("ill", splines=None, drop_flagged=drop).fit(data) for drop in (False, True)
    )
    assert kept.robust_.flagged_[:4].all()
    assert kept.set_aside_ is None
    expected = AdaptiveLassoLogistic().fit(
        *(part[~kept.robust_.flagged_] for part in (data[["dose", "noise"]], data["ill"]))
    )
    np.testing.assert_allclose(dropped.selector_.coef_, expected.coef_)
    assert dropped.selector_.coef_[0, 0] > 1.5 > kept.selector_.coef_[0, 0]
    assert len(dropped.comparison_.outcome) == len(data)
    pd.testing.assert_frame_equal(kept.odds_ratios_, dropped.odds_ratios_)


def test_weights_need_no_requests_under_metadata_routing():
    data = simulated().assign(weight=np.resize([1, 2.5, 4], 300))
    with config_context(enable_metadata_routing=True):
        routed = Study("ill", weights="weight", n_resamples=2).fit(data)
    assert not routed.skipped_
    assert routed.to_text() == Study("ill", weights="weight", n_resamples=2).fit(data).to_text()
    assert "The weighted prevalence (ill = 1) was" in routed.to_text()


def test_more_columns_than_rows():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(38, 39))).add_prefix("gene")
    study = Study("ill", n_resamples=2).fit(simulated(38).join(noise))
    assert "41 term(s)" in study.skipped_["odds_ratios"]
    assert not study.findings_["adjusted"].any()
    assert study.findings_.loc["dose", "lower"] > 1
    assert study.selected_features_ is not None
    assert "full" not in study.validation_
    assert "Adjusted odds ratios: not run" in study.to_html()


def test_nothing_selected_with_warnings_as_notes_in_a_notebook():
    data = simulated().assign(constant=1.0)
    study = Study("ill", features=["noise", "constant"]).fit(data)
    assert study.selected_features_ == []
    np.testing.assert_allclose(study.predict_proba(data)[:, 1], data["ill"].mean())
    assert "'constant'" in study.notes_["odds_ratios"][0]
    shown = study._repr_mimebundle_()["text/html"]
    assert shown.startswith("<iframe")
    assert "the lasso selected none" in shown
    assert "aliased" in shown


def test_a_unit_wider_than_the_data_is_pointed_out():
    data = simulated().eval("dose = dose / 1000")
    [note] = Study("ill", per={"dose": 1}).fit(data).notes_["flow"]
    assert "range of 'dose' is less than the unit" in note
    assert "flow" not in Study("ill").fit(data).notes_


def test_a_single_case_is_still_described_and_a_refit_starts_afresh():
    data = simulated(60).rename(columns={"dose": "a\x1b[2Jb"})
    study = Study("ill").fit(data).fit(data.assign(ill=[1] + [0] * 59))
    assert {"stability", "boosting", "undersample", "comparison"} <= set(study.skipped_)
    assert study.stability_ is None
    assert study.baseline_.attrs["groups"] == {"Controls": 59, "Cases": 1}
    assert "\x1b" not in study.to_text()
    assert "Stability: not run" in study.to_html()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"lab": [">1210.00", *map(str, range(59))]}, {}, r"'lab'.*'>1210.00'"),
        ({"sex": ["Male", "male"] * 30}, {}, "'Male' and 'male'"),
        ({"name": [f"p{row}" for row in range(60)]}, {}, "'name' looks like an ID"),
        ({"SUBJECT_ID": range(60)}, {}, "'SUBJECT_ID' looks like an ID"),
        ({"visit": pd.Timestamp("2020")}, {}, "'visit' holds dates"),
        ({"dose": np.inf}, {}, "'dose' holds infinity"),
        ({"ill": 0}, {}, "'ill' has only one class"),
        ({"ill": [0, 1, 2] * 20}, {}, "'ill' has 3 values"),
        ({"ill": ["dead", "alive"] * 30}, {}, "'ill'.*event="),
        ({"dose": np.nan, "noise": np.nan}, {}, "over 75% missing"),
        ({}, {"features": ["Dose"]}, "Did you mean 'dose'"),
        ({}, {"features": ["dose", "ill"]}, "'ill' is given as both"),
        ({}, {"exposure": "ill"}, "'ill' is given as exposure"),
        ({}, {"by": "dose"}, "'dose' holds 60 different"),
        ({}, {"time": "dose"}, "'dose' is negative"),
        ({}, {"per": {"dose": 0}}, "positive number for 'dose'"),
    ],
)
def test_bad_input_is_refused(columns, options, message, as_frame):
    with pytest.raises(InputError, match=message):
        Study("ill", **options).fit(as_frame(simulated(60).assign(**columns)))


def test_no_rows_are_refused(as_frame):
    with pytest.raises(InputError, match="no rows"):
        Study("ill").fit(as_frame(simulated()[:0]))
