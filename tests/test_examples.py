"""Each reproduction, run at a small size, has the finding that its page reports."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skrisk import AdaptiveLassoLogistic
from skrisk.exceptions import InputError

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


def script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def run(name, options, *paths):
    return script(name)["main"]([*options.split(), *map(str, paths)])


def figures_in(folder):
    return sorted(file.stem for file in folder.glob("*.png"))


# At this size, one race's balanced sample has a single smoker.
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
def test_undersampling_gains_what_a_cut_at_the_prevalence_gains(tmp_path):
    tables = run("undersampling", "--rows 8000 --candidates 20 --figures", tmp_path)
    for cohort, least in {"simulated trial": 0.5, "NHANES": 0.65}.items():
        held_out = tables[f"{cohort}: held out"]
        whole, remedies = held_out.iloc[0], held_out.iloc[1:]
        assert whole["sensitivity"] == 0
        assert (remedies[["sensitivity", "specificity"]] > least).all(axis=None)
        cut = held_out.loc["all rows, cut at prevalence"]
        undersamples = remedies.drop("SMOTE")
        np.testing.assert_allclose(undersamples["sensitivity"], cut["sensitivity"], atol=0.05)
        # SMOTE's overfitted risks are recalibrated, which moves its cut along the same curve.
        both = held_out["sensitivity"] + held_out["specificity"]
        np.testing.assert_allclose(both[remedies.index], both[cut.name], atol=0.05)
        np.testing.assert_allclose(remedies["auc"], whole["auc"], atol=0.02)
        np.testing.assert_allclose(remedies["mean_risk"], whole["mean_risk"], rtol=0.05)
        assert (tables[f"{cohort}: distortion"] < 0.08).all(axis=None)
    in_sample = tables["NHANES: in sample"]
    assert (in_sample.loc["split, then balance", "cases"] == 0.5).all()
    sensitivity = in_sample["sensitivity"].unstack()[["white", "black", "hispanic"]]
    gap = sensitivity.max(axis=1) - sensitivity.min(axis=1)
    assert gap["balance, then split"] > 2 * gap["split, then balance"]
    assert (tables["NHANES: importance"].idxmax() == "age").all()
    white = tables["simulated trial: importance"]["weighted", "white"]
    assert list(white.nlargest(2).index) == ["age", "sex"]
    assert figures_in(tmp_path) == ["importance_nhanes", "importance_trial"]


def test_two_selected_snps_are_no_evidence_of_an_interaction(tmp_path):
    tables = run("protocol", "--studies 4 --resamples 5 --figures", tmp_path)
    shares = tables["share of studies that declare an interaction"]
    assert shares.loc["both SNPs selected (published rule)"].tolist() == [1, 1]
    assert shares.loc["interaction group kept"].to_dict() == {"no interaction": 0, "interaction": 1}
    for truth in shares:
        agreement = tables[f"{truth}: boosting"]["agreement"].to_dict()
        assert agreement == {"SOD2": "both", "SEPP1": "both", "noise": "neither"}
        products = tables[f"{truth}: group lasso"]["coef"].filter(like=":")
        assert (products != 0).tolist() == [truth == "interaction"] * 4
        coef = tables[f"{truth}: both codings"]["coef"].drop("(Intercept)")
        assert list(coef.index[coef != 0]) == ["SOD2 carrier[True]", "SEPP1 carrier[True]"]
    assert figures_in(tmp_path) == ["path_interaction", "path_no_interaction"]


# A docstring of sklearn-genetic-opt 0.12 warns when it is compiled.
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_ten_features_come_close_to_the_full_model(tmp_path):
    size = "--cancers 2 --rows 5000 --columns 30 --prevalence 0.15 --keep 15"
    search = "--trees 15 --population 2 --generations 1"
    table = run("ten_features", f"{size} {search} --figures", tmp_path)
    scan, table = table["scan"], table["means over the cancers"]
    assert (scan["causes"] >= 5).tolist() == [True, True]
    full, ten = table.loc[["full elastic net", "10-feature elastic net"], "auc"]
    ensembles = table.loc[["random forest", "AdaBoost", "XGBoost"]]
    assert table.loc["10-feature elastic net", "n_variables"] == 10
    assert table.loc["published score", "n_variables"] == 10
    assert table.loc["full elastic net", "n_variables"] > 10
    assert (ensembles["n_variables"] <= 15).all()
    assert ensembles["auc"].between(0.6, full).all()
    assert full - 0.04 < ten < full
    assert ten > table.loc["published score", "auc"]
    assert figures_in(tmp_path) == ["heat_map", "roc"]


@pytest.fixture
def ovarian_file(tmp_path):
    """A simulated file in the deposit's layout, with padded, censored and blank cells."""
    rng, n_rows = np.random.default_rng(0), 349
    cancer = rng.permutation(n_rows) < 171
    shifts = {"HE4": 1.5, "CA125": 1.2, "CEA": 1.0, "CA19-9": 0, "AFP": 0, "CA72-4": 0, "NEU": 0}
    shifts |= {f"LAB{number}#": 0 for number in range(42)}
    data = pd.DataFrame(
        {name: rng.lognormal(3 + 0.5 * shift * cancer, 0.5) for name, shift in shifts.items()}
    ).round(2)
    for name, share in {"CA72-4": 0.7, "NEU": 0.26, "HE4": 0.05, "CA125": 0.05}.items():
        data[name] = data[name].mask(rng.random(n_rows) < share)
    for name in ["AFP", "CA125", "CA19-9"]:
        data[name] = data[name].map("{:.2f}\t".format, na_action="ignore")
    data.loc[:2, "AFP"] = [">121.00\t", "<0.600", "3.58\t"]
    data.insert(0, "SUBJECT_ID", np.arange(n_rows) + 1)
    data.insert(19, "TYPE", 1 - cancer)
    data.to_csv(tmp_path / "simulated.csv", index=False)
    return tmp_path / "simulated.csv"


def test_ovarian_cells_are_cleaned_and_cancer_is_the_event(ovarian_file):
    raw = pd.read_csv(ovarian_file)
    with pytest.raises(InputError, match="AFP"):
        AdaptiveLassoLogistic().fit(raw[["AFP", "CEA"]], raw["TYPE"])
    X, y = script("ovarian")["load"](ovarian_file)
    assert X.shape == (349, 47)
    assert X["AFP"][:3].tolist() == [121, 0.6, 3.58]
    assert X["CA125"].isna().equals(raw["CA125"].isna())
    assert y.tolist() == (1 - raw["TYPE"]).tolist()


def test_ovarian_adaptive_lasso_matches_the_published_lasso_with_fewer_variables(
    ovarian_file, tmp_path
):
    tables = run("ovarian", "--splits 5 --figures", tmp_path, ovarian_file)
    means = tables["means over splits"]
    published, adaptive = means.loc["published lasso"], means.loc["adaptive lasso"]
    assert published["auc"] > 0.85
    assert adaptive["auc"] > published["auc"] - 0.01
    assert adaptive["variables"] < published["variables"] / 2
    kept = tables["share of splits that keep a variable"]
    assert (kept.loc[["HE4", "CA125", "CEA"]] == 1).all(axis=None)
    assert (tables["spread of accuracy"]["std"] > 0).all()
    assert figures_in(tmp_path) == ["accuracy"]


def test_ovarian_says_when_the_file_is_missing(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run("ovarian", "", tmp_path / "absent.csv")
    assert "absent.csv is not a file" in capsys.readouterr().err
