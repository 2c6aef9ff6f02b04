"""``blanks`` and ``detection_limits``: asked for where needed, obeyed, and held to the table."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import cohorts, declarations
from skrisk import (
    AdditiveLogistic,
    FeatureScreen,
    PredictionStudy,
    RiskFactorStudy,
    ScanStudy,
    epi,
    load_model,
    save_model,
)
from skrisk._command import main
from skrisk.exceptions import InputError
from skrisk.preprocessing import FrameImputer

SITES = cohorts.unmeasured_site(np.random.default_rng(0), 600)
SMOKERS = cohorts.skipped_question(np.random.default_rng(0), 1500)[["smoker", "per_day", "y"]]
ASSAYS = cohorts.detection_limit(np.random.default_rng(0), 500)
ASSAYS.loc[:6, "troponin"] = "> 30"
SKIP = {"per_day": "not applicable"}


def study(data, **options):
    return RiskFactorStudy("y", n_resamples=2, random_state=0, **options).fit(data)


MODELS = {
    "ratios": lambda data, **x: epi.odds_ratio_table(data, "y", data.columns.drop("y"), **x),
    "exposure": lambda data, **x: epi.standardized_risks(
        data, "y", "drug", list(data.columns.drop(["y", "drug"])), **x
    ),
    "impute": partial(epi.impute, outcome="y"),
    "study": study,
}


@pytest.mark.parametrize("analyse", MODELS.values(), ids=MODELS)
def test_what_is_undeclared_is_asked_about(analyse):
    with pytest.raises(InputError, match=r"'bmi' is blank wherever 'site' is 'D', 'E'.*blanks="):
        analyse(SITES)
    with pytest.raises(InputError, match=r"'<3\.66'.*detection_limits=\['troponin'\]"):
        analyse(ASSAYS)


@pytest.mark.parametrize("analyse", [*MODELS.values(), partial(epi.baseline_table, by="y")])
@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"blanks": {"mbi": "unmeasured"}}, "'mbi', which is not a column"),
        ({"blanks": {"bmi": "skipped"}}, "'not applicable' or 'unmeasured'"),
        ({"blanks": {"noise0": "unmeasured"}}, "blanks names 'noise0', but"),
        ({"detection_limits": ["mbi"]}, "'mbi', which is not a column"),
        ({"detection_limits": ["noise0"]}, "'noise0', which holds no value"),
    ],
)
def test_a_declaration_has_to_be_true(analyse, declaration, message):
    data = SITES.assign(noise0=SITES["noise0"].mask(SITES["noise1"] > 1))
    with pytest.raises(InputError, match=message):
        analyse(data, **declaration)


@pytest.mark.parametrize("name", declarations.EXPERIMENTS)
def test_a_declared_confounder_leaves_a_useless_drug_useless(name):
    # The mean has a standard error of 0.04, and the wrong readings give 1.24 or more.
    found = declarations.drug(*declarations.EXPERIMENTS[name], 10)
    assert found["odds ratio"] == pytest.approx(1, abs=0.1)
    assert found["p < 0.05"] <= 0.2


def test_values_beyond_a_limit_are_substituted_and_counted(as_frame):
    by_hand = ASSAYS.replace({"troponin": {"<3.66": "1.83", "> 30": "30"}})
    expected = epi.odds_ratio_table(by_hand, "y", ["troponin", "drug"])
    table = as_frame(ASSAYS)
    found = epi.odds_ratio_table(table, "y", ["troponin", "drug"], detection_limits=["troponin"])
    pd.testing.assert_frame_equal(found, expected)
    below = (ASSAYS["troponin"] == "<3.66").sum()
    described = epi.baseline_table(table, "y", detection_limits="troponin")
    for notes in found.attrs["notes"], described.attrs["notes"]:
        assert any(f"{below} below" in note and "7 above" in note for note in notes)
    frame = epi.impute(table, "y", detection_limits=["troponin"])[0]
    np.testing.assert_allclose(frame["troponin"], by_hand["troponin"].astype(float))


def test_a_limit_is_no_code_though_a_code_beside_it_is():
    data, name = ASSAYS.replace({"troponin": {"> 30": ">9999"}}), "troponin"
    table = partial(epi.odds_ratio_table, outcome="y", features=name, detection_limits=name)
    assert table(data).loc["troponin", "n"] == len(data)
    with pytest.raises(InputError, match="holds 9999, which looks like a code"):
        table(data.replace({"troponin": {">9999": "9999"}}))


def test_a_scan_counts_the_limits_and_an_external_cohort_needs_none():
    declared = {"detection_limits": ["troponin"]}
    assert "7 above a detection limit" in ScanStudy(["y"], **declared).fit(ASSAYS).to_html()
    measured = ASSAYS[~ASSAYS["troponin"].str.contains("[<>]")]
    study = PredictionStudy("y", ["troponin"], model="full", n_resamples=2, **declared)
    assert study.fit(ASSAYS, measured).external_.n_rows == len(measured)


def test_a_saved_model_brings_its_declarations_to_a_study(tmp_path):
    data = ASSAYS.assign(drug=ASSAYS["drug"].mask(ASSAYS.index < 30, -9))
    declared = {"detection_limits": ["troponin"], "missing_codes": {"drug": [-9]}}
    X = data.drop(columns="y")
    save_model(model := AdditiveLogistic(**declared).fit(X, data["y"]), tmp_path / "model.json")
    study = PredictionStudy("y", model=load_model(tmp_path / "model.json")).fit(data)
    assert study.missing_.loc["drug", "missing"] == 30
    brier = np.mean((model.predict_proba(X)[:, 1] - data["y"]) ** 2)
    assert study.validation_.summary().loc["brier", "estimate"] == pytest.approx(brier)


def test_a_declared_pattern_may_follow_many_sites_or_an_age():
    rng = np.random.default_rng(0)
    site, age, (bmi, drinks) = *rng.integers(10, 50, (2, 1200)), rng.gamma(9, 3, (2, 1200))
    data = pd.DataFrame({"site": site, "age": age, "y": rng.integers(2, size=1200)})
    data = data.assign(
        bmi=np.where(site < 20, np.nan, bmi), drinks=np.where(age < 18, np.nan, drinks)
    )
    blanks = {"bmi": "unmeasured", "drinks": "not applicable"}
    frames = epi.impute(data, "y", cluster="site", blanks=blanks, n_imputations=1)
    assert frames.n_missing.to_dict() == {"bmi": (site < 20).sum()}
    assert frames[0]["drinks"][age < 18].nunique() == 1
    assert any("'site' is at one of 10 of its values" in note for note in frames.notes)


def test_a_complete_case_analysis_keeps_those_who_were_not_asked():
    table = partial(epi.odds_ratio_table, SMOKERS, "y", blanks=SKIP)
    dropped = table(["smoker", "per_day"], missing="drop")
    pd.testing.assert_frame_equal(dropped, table(["smoker", "per_day"]))
    with pytest.raises(InputError, match="blanks="):
        table(["smoker", "per_day"], missing="drop", blanks=None)
    with pytest.raises(InputError, match="Add 'smoker' to the model"):
        table(["per_day"])


def test_a_study_keeps_a_question_for_few_and_reports_its_declarations():
    data = SMOKERS[(SMOKERS["smoker"] == "no") | (SMOKERS.index % 2 == 0)]
    assert data["per_day"].isna().mean() > 0.75
    data = data.assign(troponin=np.resize(ASSAYS["troponin"], len(data)))
    fitted = study(data, blanks=SKIP, detection_limits=["troponin"])
    assert "per_day" in fitted.odds_ratios_.index.get_level_values(0)
    page = fitted.to_html()
    assert "below a detection limit" in page
    assert "declared not to apply" in page
    assert np.isfinite(fitted.predict_proba(data)).all()


def test_steps_of_a_pipeline_warn_and_go_on():
    X = SMOKERS.drop(columns="y")
    with pytest.warns(UserWarning, match="'per_day' is blank wherever.*blanks="):
        assert not FrameImputer().fit(X).notes_
    with pytest.warns(UserWarning, match="'per_day' is blank wherever.*blanks="):
        assert FeatureScreen(max_missing=0.5).fit(X).dropped_.index.tolist() == ["per_day"]
    kept = FeatureScreen(max_missing=0.5, blanks=SKIP).fit_transform(X)
    assert "not to apply" in FrameImputer().fit(kept).notes_[0]
    # A fold need not show the pattern.
    FrameImputer(blanks=SKIP).fit(X.dropna())


def test_the_command_asks_for_them_and_its_model_reads_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = SITES[["site", "bmi", "drug", "y"]].assign(troponin=np.resize(ASSAYS["troponin"], 600))
    data.to_csv("cohort.csv", index=False)
    run = ["cohort.csv", "--outcome", "y", "--n-resamples", "2", "-q", "--save-model", "model.json"]
    with pytest.raises(SystemExit, match=r"(?s)--detection-limits troponin.*--blanks bmi=unmeas"):
        main(run)
    main([*run, "--blanks", "bmi=unmeasured", "--detection-limits", "troponin"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "declared unmeasured" in page
    assert "were imputed" in page
    main(["score", "model.json", "cohort.csv", "-q"])
    assert pd.read_csv("risks.csv")["predicted_risk"].between(0, 1).all()
