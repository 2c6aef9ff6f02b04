"""The study on cohorts that are censored, incomplete, curved or clustered."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.simulations import cohorts
from benchmarks.simulations.study import CASES, everything, run, verdict
from skrisk import Logistic, RiskFactorStudy, epi
from skrisk.datasets import make_biobank_frame
from skrisk.exceptions import InputError

Study = partial(RiskFactorStudy, "y", n_resamples=2, random_state=0)


def draw(generator, **options):
    return generator(np.random.default_rng(0), **options)


@cache
def fitted(name):
    return run(name, 0, **({"exposure": "bmi", "by": "smoker"} if name == "everything" else {}))


@pytest.mark.parametrize("name", CASES)
def test_a_true_factor_leads_and_the_false_ones_are_nowhere(name):
    study = fitted(name)
    found = verdict(name, study.findings_)
    assert found["true ranked first"]
    assert found["true selected"] == 1
    assert found["false selected"] == found["false ranked"] == found["false confirmed"] == 0
    assert not study.skipped_


def test_follow_up_gives_hazards_and_risks_by_a_horizon():
    study, data = fitted("late_drug"), draw(cohorts.late_drug)
    assert study.odds_ratios_ is None
    assert study.findings_.loc["drug", "lower"] < 1 < study.findings_.loc["drug", "upper"]
    risk = study.predict_proba(data)[:, 1]
    np.testing.assert_allclose(risk, study.predict_risk(data, [study.horizon_])[:, 0])
    survival = epi.kaplan_meier(data, "years", "y").at(study.horizon_)["survival"].item()
    assert risk.mean() == pytest.approx(1 - survival, rel=0.05)
    assert data["y"].to_numpy()[study.sampler_.sample_indices_].sum() == data["y"].sum()


def test_everything_at_once_gives_the_tables_of_the_parts():
    study, data = fitted("everything"), draw(everything)
    design = {"cluster": "family", "weights": "weight"}
    expected = epi.hazard_ratio_table(data, "years", "y", study.features_, **design)
    pd.testing.assert_frame_equal(study.hazard_ratios_, expected)
    assert study.findings_.loc["bmi", "shape"] == "curve"
    assert study.dose_response_.bend_p < 0.001
    assert study.curves_["bmi"].curve["ratio"].iloc[[0, -1]].min() > 1.5
    assert study.exposure_table_.index.unique(0).tolist() == ["Crude", "All variables"]
    assert study.standardized_risks_["risk"].between(0, 0.3).all()
    assert (list(study.cumulative_incidence_), study.kaplan_meier_) == (["bmi", "smoker"], {})
    assert study.n_clusters_ == 900


def test_a_curve_is_shown_as_one():
    shapes = fitted("u_shape").findings_["shape"]
    assert (shapes["bmi"], shapes["smoker"], shapes["noise0"]) == ("curve", "line", "none")


def test_gaps_that_go_with_the_outcome_are_pointed_out():
    missing = fitted("informative_gaps").missing_
    assert missing.index[missing["goes_with_outcome"]].tolist() == ["noise0", "ward"]


def test_a_question_that_did_not_apply_loses_no_row():
    study = fitted("skipped_question")
    assert (study.flow_.loc["incomplete", "rows"], study.n_imputations_) == (0, 0)


def test_dropping_rows_and_curves_gives_the_plain_model():
    data = draw(cohorts.missing_lab, n=1500)
    plain = {"missing": "drop", "splines": None}
    study = Study(**plain).fit(data)
    expected = epi.odds_ratio_table(data, "y", study.features_, **plain)
    pd.testing.assert_frame_equal(study.odds_ratios_, expected)
    assert len(study.comparison_.predictions) == len(data.dropna())


def test_a_null_exposure_tied_to_age_is_adjusted_for_all_of_age():
    rng = np.random.default_rng(0)
    age = rng.normal(size=12_000)
    data = pd.DataFrame({"age": 60 + 10 * age, "drug": rng.random(len(age)) < expit(2.5 * age)})
    data["y"] = rng.random(len(age)) < expit(-1.5 + 1.5 * age)
    pooled = Study(exposure="drug").fit(data).stratified_["age"].mantel_haenszel
    truth = Logistic().fit(data[["age", "drug"]], data["y"]).summary()["odds_ratio"].iloc[-1]
    assert pooled.odds_ratio == pytest.approx(truth, rel=0.05)
    quartiles = data.assign(age=pd.qcut(age, 4, labels=False))
    by_quartile = epi.stratified_analysis(quartiles, "y", "drug", "age").mantel_haenszel
    assert by_quartile.odds_ratio > 1.1 * truth


def test_delayed_entry_removes_the_bias_of_joining_older():
    rng, n = np.random.default_rng(0), 3000
    exposed = rng.integers(2, size=n)
    entry = rng.uniform(40, 55, n) + 12 * exposed
    death = np.log(np.exp(0.08 * entry) + rng.exponential(size=n) * 0.08 / 2e-4) / 0.08
    data = pd.DataFrame({"exposed": exposed, "entry": entry, "age": np.minimum(death, entry + 20)})
    study = Study(time="age", entry="entry").fit(data.assign(y=death < entry + 20))
    assert study.findings_.loc["exposed", "lower"] < 1 < study.findings_.loc["exposed", "upper"]
    assert (study.selected_features_, study.horizon_, study.skipped_) == ([], None, {})


def test_counts_are_people():
    data = draw(cohorts.centres, n=600, levels=3)[["smoker", "centre", "y"]]
    counted = Study(counts="count").fit(data.value_counts().reset_index())
    expected = epi.odds_ratio_table(data, "y", ["smoker", "centre"])
    pd.testing.assert_frame_equal(counted.odds_ratios_, expected)
    assert counted.flow_.loc["analysed", "rows"] == 600


@pytest.mark.parametrize(
    "name_them",
    [
        lambda data: data,
        lambda data: data.rename(columns={"patient_id": "k"}),
        lambda data: data.rename(columns={"patient_id": "k"}).sample(frac=1, random_state=0),
        lambda data: data.rename(columns={"patient_id": "k"}).eval("k = k * 7919 % 10007"),
        lambda data: data.assign(patient_id="P" + data["patient_id"].astype(str)),
        lambda data: data[["patient_id", "pressure", "y"]].rename(columns={"patient_id": "MRN"}),
        lambda data: data.assign(patient_id=data["patient_id"].mask(data.index < 3)),
        lambda data: data[:600].astype({"patient_id": "category"})[["patient_id", "y"]],
        lambda data: (
            data[:600].astype({"patient_id": "category"}).rename(columns={"patient_id": "k"})
        ),
        lambda data: data[["pressure", "y"]].assign(k=np.arange(len(data)) * 3 + 5001),
    ],
)
def test_an_id_is_refused_under_any_name(name_them):
    with pytest.raises(InputError, match=r"'(k|MRN|patient_id)' looks like an ID.*cluster="):
        Study().fit(name_them(draw(cohorts.visits)))


def test_whole_measurements_and_their_functions_are_no_ids():
    rng, n = np.random.default_rng(0), 400
    data = pd.DataFrame({"age": np.sort(rng.integers(20, 90, n)), "y": rng.integers(2, size=n)})
    data["log_age"], data["frailty index"] = np.log(data["age"]), rng.integers(40, size=n)
    data["cost"] = rng.lognormal(9, 1, n).round()
    assert {"age", "frailty index", "cost"} <= set(Study().fit(data).features_)


@pytest.mark.parametrize("blank", [None, "alive"])
def test_a_cause_of_death_is_set_aside(blank):
    data = draw(cohorts.centres, n=800, levels=2)
    causes = np.resize(["cancer", "heart", "other"], len(data))
    study = Study().fit(data.assign(cause=np.where(data["y"], causes, blank)))
    assert "cause" not in study.findings_.index
    assert "outcome" in study.excluded_["cause"]


def test_declared_codes_are_missing_in_tables_and_in_new_rows():
    data = draw(cohorts.proxy, n=800, lost=0.05).round(2)
    coded = data.fillna(999)
    with pytest.raises(InputError, match="'lab' holds 999"):
        Study().fit(coded)
    study, clean = Study(missing_codes={"lab": [999]}).fit(coded), Study().fit(data)
    pd.testing.assert_frame_equal(study.findings_, clean.findings_)
    np.testing.assert_allclose(study.predict_proba(coded), clean.predict_proba(data))


def test_the_pipeline_holds_no_row():
    data = draw(cohorts.proxy, n=3000).rename(index="patient-{}".format)
    stored = pickle.dumps(Study().fit(data).pipeline_)
    assert b"patient-" not in stored
    assert not any(value.tobytes() in stored for value in data["noise0"].to_numpy()[:200])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 2}, "needs time="),
        ({"entry": "years"}, "need time="),
        ({"time": "years", "horizon": 99}, "horizon"),
        ({"time": "years", "drop_flagged": True}, "needs a robust logistic fit"),
        ({"labels": {"Age": "Age"}}, "Did you mean 'age'"),
        ({"labels": {"age": 3}}, "text for 'age'"),
        ({"splines": ["drug"]}, "'drug'"),
        ({"weights": "noise0"}, "'noise0' is negative"),
        ({"weights": "age", "features": ["age"]}, "'age' is given as both"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Study(**options).fit(draw(cohorts.late_drug, n=200))


def test_a_flag_with_gaps_gets_no_curve_and_costs_no_step():
    data = make_biobank_frame(1500, 12, prevalence=0.03, random_state=0)
    data["flag5"] = data["flag5"].where(data["flag5"].isna(), data["number0"] > 0.3)
    data["flag5"] = data["flag5"].mask(data.index % 7 == 0, 0)
    study = Study().fit(data.rename(columns={"case": "y"}))
    assert study.pipeline_["impute"].transform(data[study.features_])["flag5"].nunique() > 20
    assert "flag5" not in study.pipeline_["model"].splines
    assert "ranking" not in study.skipped_
