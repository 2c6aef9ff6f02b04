"""score and validate: the model's columns are read as it knows them, and the rest is copied."""

import csv
import datetime
import html
import re

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from sklearn.pipeline import make_pipeline

from skrisk import AdditiveLogistic, Linear, Logistic, Poisson, save_model
from skrisk._command import main
from skrisk.preprocessing import FrameImputer
from tests.command.cohort import COHORT, HEALTH, N

X, Y = COHORT.drop(columns="ill"), COHORT["ill"]
ICD = np.array(["250.0", "250.00", "410.10", "401.9"])[COHORT["health"] - 1]


def saved(X=X, imputes=True, **options):
    model = make_pipeline(*[FrameImputer(**options)] * imputes, Logistic()).fit(X, Y)
    save_model(model, "model.json")
    return model


def risks(file, *flags):
    main(["score", "model.json", file, *flags])
    return pd.read_csv("risks.csv")["predicted_risk"]


def cells(path):
    if path.endswith("xlsx"):
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("imputes", [False, True])
@pytest.mark.parametrize("spelling", [("FALSE", "TRUE"), ("false", "true"), ("0.0", "1.0")])
def test_booleans_are_the_same_levels_in_any_spelling(spelling, imputes, capsys):
    booleans = X.astype({"smoker": bool})
    expected = saved(booleans, imputes).predict_proba(booleans)[:, 1]
    X.assign(smoker=np.array(spelling)[X["smoker"]]).to_csv("a.csv", index=False)
    np.testing.assert_allclose(risks("a.csv"), expected)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("code", ["250.0", "250.00", "410.10"])
def test_a_code_is_matched_as_it_was_typed(code):
    coded = X.assign(health=pd.Categorical(ICD))
    expected = saved(coded).predict_proba(coded)[code == ICD, 1]
    coded[code == ICD].to_csv("a.csv", index=False)
    np.testing.assert_allclose(risks("a.csv"), expected)


@pytest.mark.parametrize("known_by", ["number", "code", "label"])
def test_a_labelled_column_is_read_as_the_model_knows_it(known_by):
    health = X["health"].map(HEALTH) if known_by == "label" else X["health"]
    own = X.assign(health=health if known_by == "number" else health.astype("category"))
    expected = saved(own).predict_proba(own)[:, 1]
    X.to_stata("a.dta", value_labels={"health": HEALTH}, write_index=False)
    np.testing.assert_allclose(risks("a.dta"), expected)


def test_every_cell_of_a_csv_file_is_written_back():
    saved()
    typed = X.astype(str).assign(
        age=X["age"].astype(str).mask(X.index == 2, "NA"),
        icd=ICD,
        record=[f"1{row:019}" for row in range(N)],
        centre="01",
        change="-1.50",
        exact="0.30000000000000004",
        note='at "home",\n\nsince May',
    )
    typed.rename(columns={"centre": ""}).to_csv("a.csv", index=False)
    for output in "b.csv", "b.xlsx":
        main(["score", "model.json", "a.csv", "-o", output])
    assert [row[:-1] for row in cells("b.csv")] == cells("a.csv")
    book = [row[:-1] for row in cells("b.xlsx")[1:]]
    assert [list(map(str, row)) for row in book] == cells("a.csv")[1:]
    assert list(map(type, book[0])) == [int, int, int, str, str, str, str, float, str]


def test_every_cell_of_a_workbook_is_written_back():
    saved()
    day = datetime.datetime(2020, 1, 31)
    data = X.assign(centre="01", count="12", seen=day, flag=True, bmi=27.5, mark="NA")
    data.to_excel("a.xlsx", index=False)
    for output in "b.csv", "b.xlsx":
        main(["score", "model.json", "a.xlsx", "-o", output])
    assert [row[:-1] for row in cells("b.xlsx")] == cells("a.xlsx")
    assert cells("b.csv")[1][3:-1] == ["01", "12", "2020-01-31", "True", "27.5", "NA"]


def test_declared_missing_values_are_imputed_and_written_back(capsys):
    model, is_unknown = saved(), X.index < 30
    data = X.astype(float).assign(age=X["age"].mask(is_unknown, 999).astype(float))
    pyreadstat.write_sav(data, "a.sav", missing_ranges={"age": [999]})
    expected = model.predict_proba(X.assign(age=X["age"].mask(is_unknown)))[:, 1]
    np.testing.assert_allclose(risks("a.sav"), expected)
    assert cells("risks.csv")[1][0] == "999"
    assert "'age' were imputed in 30 of 300 rows (10.0%)" in capsys.readouterr().out


def test_a_row_of_missing_marks_keeps_its_place():
    expected = saved().predict_proba(X[:4])[:, 1]
    lines = X[:4].to_csv(index=False).splitlines()
    with open("a.csv", "w") as file:
        print(*lines[:3], "NA,NA,NA", "", *lines[3:], sep="\n", file=file)
    np.testing.assert_allclose(risks("a.csv"), np.insert(expected, 2, np.nan))


@pytest.mark.parametrize("command", ["score model.json a.csv", "validate model.json a.csv"])
@pytest.mark.parametrize(("name", "code"), [("age", 999), ("age", -9), ("health", 9)])
def test_codes_are_refused_until_they_are_declared(command, name, code, refusal, capsys):
    saved(X.astype({"health": "category"}))
    COHORT.assign(**{name: COHORT[name].mask(COHORT.index == 7, code)}).to_csv("a.csv", index=False)
    command += " --outcome ill" * command.startswith("validate")
    assert f"--missing-codes {name}={code}" in refusal(command).replace("'", "")
    main(f"{command} --missing-codes {name}={code}".split())
    assert f"{name!r} were imputed in 1 of 300 rows (0.3%)" in capsys.readouterr().out
    main(f"{command} --missing-codes {name}=".split())
    assert "imputed" not in capsys.readouterr().out


def test_a_blank_or_absent_column_is_named(refusal, capsys):
    saved()
    X.assign(age=None).to_csv("a.csv", index=False)
    risks("a.csv")
    printed = capsys.readouterr()
    assert "'age' were imputed in 300 of 300 rows (100.0%)" in printed.out
    assert "warning: Column 'age'" in printed.err
    assert "has no column 'age', which the model" in refusal("score model.json a.csv --ignore age")


@pytest.mark.parametrize("is_additive", [False, True])
def test_a_model_keeps_what_was_declared_of_its_columns(is_additive, capsys):
    crp = (X["age"] / 7).round(1).astype(str).mask(X["age"] < 40, "<5.7")
    data = X.assign(age=X["age"].mask(X.index < 15, 999), crp=crp)
    declared = {"missing_codes": {"age": [999]}, "detection_limits": ["crp"]}
    if is_additive:
        save_model(model := AdditiveLogistic(**declared).fit(data, Y), "model.json")
    else:
        model = saved(data, add_indicator=True, **declared)
    data.to_csv("a.csv", index=False)
    np.testing.assert_allclose(risks("a.csv"), model.predict_proba(data)[:, 1])
    assert "in 15 of 300 rows" in capsys.readouterr().out


def test_develop_saves_a_model_on_which_validate_writes_a_report(folder, capsys, refusal):
    COHORT.assign(patient=range(N)).to_csv("a.csv", index=False)
    COHORT[::2].to_csv("b.csv", index=False)
    flags = "--outcome ill --ignore patient --model full --external b.csv --n-resamples 2"
    main(f"develop a.csv {flags} --save-model model.json -q".split())
    developed = " ".join(capsys.readouterr().out.split())
    auc = re.search(r"In external validation, .*? the AUC was (\S+)", developed)[1]
    main(
        [
            "validate",
            "model.json",
            "b.csv",
            "--outcome",
            "ill",
            "--subgroups",
            "smoker",
            "-o",
            "fixed.html",
        ]
    )
    assert re.search(rf"auc +{auc}", capsys.readouterr().out)
    page = (folder / "fixed.html").read_text(encoding="utf-8")
    assert f"the AUC was {auc}" in page
    plan = html.unescape(re.search(r"(?s)study = .*?(?=</)", page)[0])
    (folder / "plan.toml").write_text(plan)
    main(["run", "plan.toml"])
    assert (folder / "fixed.html").read_text(encoding="utf-8") == page
    assert "--output report.html" in refusal("validate model.json b.csv --subgroups smoker")


@pytest.mark.parametrize("kind", [Linear, Poisson])
def test_a_regressor_is_scored_and_validated(kind, refusal):
    data, time = COHORT.assign(years=1 + X["smoker"]), {"person_time": 1 + X["smoker"]}
    model = kind().fit(X[["age"]], X["health"], **time if kind is Poisson else {})
    save_model(model, "model.json")
    data.to_csv("a.csv", index=False)
    main(["score", "model.json", "a.csv"])
    np.testing.assert_allclose(pd.read_csv("risks.csv")["prediction"], model.predict(X[["age"]]))
    command = "validate model.json a.csv --outcome health" + " --person-time years" * (
        kind is Poisson
    )
    main(f"{command} -o v.csv".split())
    assert pd.read_csv("v.csv", index_col=0).loc["slope", "estimate"] == pytest.approx(1)
    assert "risk" in refusal(f"{command} -o v.html")
