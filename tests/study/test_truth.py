"""Cohorts on which a study used to miss, or misstate, what is known to be true."""

import pickle

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulations import cohorts
from skrisk import RiskFactorStudy, follow_up, metrics


def study(data, **options):
    return RiskFactorStudy("y", **{"n_resamples": 2, "random_state": 0} | options).fit(data)


def test_a_drug_with_opposite_effects_by_sex_is_found():
    fitted = study(cohorts.by_sex(np.random.default_rng(0), 3000), time="years", by="sex")
    assert "drug" not in fitted.selected_features_
    tests = fitted.subgroup_interactions_
    assert tests.index[tests["significant"]].tolist() == ["drug"]
    assert tests.loc["drug", "p_adjusted"] == len(tests) * tests.loc["drug", "p"]
    ratios = fitted.subgroup_hazard_ratios_["hazard_ratio"]
    assert ratios["male", "drug"] < 1 < ratios["female", "drug"]
    page = fitted.to_html()
    assert "The association of drug differed significantly by sex" in page
    assert "a Cox model of censoring" in page


def test_a_study_can_weight_for_censoring_by_the_kaplan_meier_curve():
    data = cohorts.dropout(np.random.default_rng(0), 400)[["frailty", "years", "y"]]
    fitted = study(data, time="years", censoring="marginal", splines=None)
    y, risk = follow_up(data["years"], data["y"]), fitted.predict_proba(data)[:, 1]
    marginal, conditional = (
        metrics.auc_interval(y, risk, horizon=fitted.horizon_, censoring=kind).auc
        for kind in ("marginal", "conditional")
    )
    apparent = fitted.validation_["reduced"].summary().loc["auc", "apparent"]
    assert abs(apparent - marginal) < 1e-9 < abs(apparent - conditional)
    assert "the Kaplan-Meier curve of censoring" in fitted.to_html()


def test_outliers_are_named_and_few_complete_rows_stop_no_check():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.lognormal(0, 0.3, (500, 8))).add_prefix("lab")
    y = rng.random(500) < expit(2 * data["lab0"] - 3)
    data = data.mask(rng.random(data.shape) < 0.35)
    data.loc[data["lab0"].dropna().index[:3], "lab0"] *= 88
    assert y[data.notna().all(axis=1)].sum() < 8
    fitted = study(data.assign(y=y), splines=None)
    assert "outliers, far from all other values, in lab0 (3)" in " ".join(fitted.to_text().split())
    assert not {"robust", "diagnostics"} & set(fitted.skipped_)
    assert len(fitted.diagnostics_) == fitted.robust_.flag_counts_["rows"].sum() == 500


def test_what_is_barred_is_decided_afresh_in_each_resample():
    """Most cases lack a value of little effect, so its imputed mean marks a case."""
    rng = np.random.default_rng(0)
    age, lab = rng.normal(size=(2, 1500))
    y = rng.random(1500) < expit(age + 0.1 * lab - 1.5)
    lab = np.where(rng.random(1500) < 0.02 + 0.6 * y, np.nan, lab)
    fitted = study(pd.DataFrame({"age": age, "lab": lab, "y": y}), n_resamples=12)
    assert (fitted.stand_ins_, fitted.selected_features_) == (["lab"], ["age"])
    # Barred once for all, it could be in no resample; never barred, it would be in all.
    aucs = fitted.validation_["reduced"].replicates["cohort", "auc"]
    assert 0 < (aucs != aucs.mode()[0]).mean() < 0.8
    methods = " ".join(fitted.to_html().split())
    assert "That barred lab, and was repeated in every resample" in methods
    assert "Chen and Chen" not in methods
    assert "van Buuren" not in methods
    assert len(pickle.dumps(fitted.stability_)) < 20_000
