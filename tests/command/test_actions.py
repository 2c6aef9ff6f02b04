import inspect
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import skrisk
from benchmarks.simulations import cohorts
from skrisk import Cox, Logistic, RiskFactorStudy, datasets, follow_up, validation
from skrisk._command import main, studies
from skrisk._command.options import COMMANDS, STUDIES, Section, options_of
from skrisk.exceptions import InputError
from skrisk.study._report import _html

DATA = cohorts.late_drug(np.random.default_rng(0), n=700, rate=0.06).iloc[:, [0, 1, 2, -1]]


@pytest.fixture(autouse=True)
def cohort_file(folder, monkeypatch):
    # The report's tests draw the figures.
    monkeypatch.setattr(_html, "_source", lambda draw: "")
    DATA.assign(patient=[f"p{row}" for row in DATA.index]).to_csv("cohort.csv", index=False)


@pytest.mark.parametrize("command", STUDIES)
def test_every_option_of_a_study_is_a_flag(command):
    study = getattr(skrisk, COMMANDS[command].study)
    flags = options_of(command, Section.OUTCOME, Section.STUDY)
    assert {*flags, "verbose"} == set(inspect.signature(study).parameters)


def test_flags_hold_lists_and_dicts(studied):
    flags = "--per age=10 --per bmi=5 --missing-codes age=998,999 sex=? cost= --splines none"
    settings = studied("cohort.csv", *flags.split(), "--labels", "age=Age, a=b (y)")[0].get_params()
    assert settings["per"] == {"age": 10, "bmi": 5}
    assert settings["missing_codes"] == {"age": [998, 999], "sex": ["?"], "cost": []}
    assert (settings["splines"], settings["labels"]) == (None, {"age": "Age, a=b (y)"})


def test_a_file_gives_the_studys_findings_report_and_model(folder, refusal, capsys):
    flags = "--outcome y --time years --horizon 5 --ignore patient --n-resamples 2"
    main(f"cohort.csv {flags} -o paper.html --save-model model.json".split())
    printed = capsys.readouterr()
    study = RiskFactorStudy("y", time="years", horizon=5, n_resamples=2, random_state=0).fit(DATA)
    assert printed.out.startswith(study.to_text())
    assert printed.out.endswith(
        f"Report: {folder / 'paper.html'}\nModel: {folder / 'model.json'}\n"
    )
    assert "Read 700 rows and 5 columns" in printed.err
    assert "100%" in printed.err
    main(["score", "model.json", "cohort.csv", "--horizon", "5"])
    scored = pd.read_csv("risks.csv")
    assert list(scored) == [*DATA, "patient", "predicted_risk"]
    np.testing.assert_allclose(scored["predicted_risk"], study.predict_risk(DATA, [5])[:, 0])
    assert "--horizon" in refusal("score model.json cohort.csv")


def test_without_a_file_it_studies_the_bundled_cohort(folder, monkeypatch):
    small = datasets.load_nhanes().dropna()[:900]
    monkeypatch.setattr(studies, "load_nhanes", lambda: small)
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    main(["-q", "--n-resamples", "2", "--features", "age", "race", "--output", "体重.html"])
    terminal.seek(0)
    text = terminal.read()
    assert text.index("Selection on") < text.index("The undersample") < text.index("Ranking after")
    assert text.endswith("\\u4f53\\u91cd.html\n")
    assert "subgroups</h2>" in (folder / "体重.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("is_timed", [False, True])
def test_validate_gives_the_librarys_estimates(is_timed, folder, capsys):
    data = DATA.assign(
        y=DATA["y"].map({1: "ill", 0: "well"}), w=1 + DATA["drug"], ward=DATA.index % 40
    )
    pd.concat([data, data[:3].assign(y=None)]).to_csv("other.csv", index=False)
    X, y = DATA[["age"]], follow_up(DATA["years"], DATA["y"]) if is_timed else DATA["y"]
    model = (Cox() if is_timed else Logistic()).fit(X[:300], y[:300])
    skrisk.save_model(model, "model.json")
    flags = (
        "--outcome y --event ill --weights w --cluster ward"
        + " --time years --horizon 5" * is_timed
    )
    main(
        f"validate model.json other.csv {flags} -o v.csv --plot v.svg --save-model new.json".split()
    )
    design = {
        "sample_weight": data["w"],
        "groups": data["ward"],
        "horizon": 5 if is_timed else None,
    }
    expected = validation.external_validate(model, X, y, **design).summary()
    np.testing.assert_allclose(pd.read_csv("v.csv", index_col=0), expected)
    assert "Left out 3 of 703 rows" in capsys.readouterr().out
    assert "<svg" in (folder / "v.svg").read_text(encoding="utf-8")
    again = validation.external_validate(skrisk.load_model("new.json"), X, y, **design).summary()
    assert again.loc["slope", "estimate"] == pytest.approx(1, abs=0.1)


def test_a_models_own_coding_does_not_turn_the_risk_around(refusal, capsys):
    words = DATA.assign(y=np.where(DATA["y"], "case", "control"))
    words.to_csv("words.csv", index=False)
    skrisk.save_model(Logistic().fit(words[["age"]], words["y"]), "model.json")
    assert "--event" in refusal("score model.json words.csv")
    main(["score", "model.json", "words.csv", "--event", "case"])
    assert pd.read_csv("risks.csv")["predicted_risk"].mean() == pytest.approx(DATA["y"].mean())
    main(["validate", "model.json", "words.csv", "--outcome", "y", "--event", "case"])
    assert re.search(r"observed_to_expected +1\.000", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cohort.csv", "with --outcome"),
        ("absent.csv --outcome y", "no file 'absent.csv'"),
        ("cohort.csv --outcome y --time yeras", "Did you mean 'years'"),
        ("cohort.csv --outcome y", "'patient' looks like an ID"),
        ("cohort.csv --outcome y", "--ignore"),
        ("cohort.csv --outcome y -o cohort.csv", "must end in .html or .docx"),
        ("cohort.csv --outcome y -o .", "is a folder"),
        ("cohort.csv --outcome y --export cohort.csv", "is a file"),
        ("score cohort.csv cohort.csv -o ./cohort.csv", "never overwritten"),
        ("score cohort.csv cohort.csv", "cohort.csv"),
        ("--sep ;", "Put the file first"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, message, folder, refusal):
    before = (folder / "cohort.csv").read_bytes()
    assert message in refusal(command)
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


@pytest.mark.parametrize("flag", ["--n-jobs 0", "--n-resamples 1", "--per age", "--per age=ten"])
def test_a_bad_flag_is_named(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["cohort.csv", "--outcome", "y", *flag.split()])
    assert f"argument {flag.split()[0]}:" in capsys.readouterr().err


def test_an_input_is_safe_under_any_name(folder, refusal):
    (folder / "report.html").hardlink_to(folder / "cohort.csv")
    assert "never overwritten" in refusal("cohort.csv --outcome y")
    (folder / "cohort.csv").rename("tables.xlsx")
    assert "could overwrite" in refusal("tables.xlsx --outcome y -o other.html --export .")


def test_every_remedy_is_given_as_a_flag(refusal):
    data = DATA.rename(columns={"y": "ill", "age": "by (y)"}).drop(columns="years")
    data.iloc[:20, list(data).index("by (y)")] = 999
    data.assign(patient=[f"p{row}" for row in DATA.index]).to_csv("a.csv", index=False)
    message = refusal("a.csv --outcome ill")
    assert "2 questions" in message
    assert "matched" not in message
    codes = re.search(r"If it is, give (.*?)\. ", message)[1]
    assert codes == "--missing-codes 'by (y)=999'"
    assert "To leave it out, give --ignore patient." in message
    assert "give --cluster patient." in message


@pytest.mark.parametrize(
    ("keyword", "flag"),
    [
        ("missing_codes={'a]': [9, 'n/a'], 'b': []}", "--missing-codes 'a]=9,n/a' b="),
        ('missing="drop"', "--missing drop"),
        ("splines=None", "--splines none"),
        ("drop_flagged=True", "--drop-flagged"),
        ("time= or categorical_features", "--time or --categorical-features"),
        ("firth=True in 'by=sex' over time", "firth=True in 'by=sex' over time"),
    ],
)
def test_a_keyword_in_any_message_becomes_its_flag(keyword, flag, refusal, monkeypatch):
    def refuse(study, data):
        raise InputError(f"Pass {keyword}.")

    monkeypatch.setattr(RiskFactorStudy, "fit", refuse)
    assert refusal("cohort.csv --outcome y") == f"skrisk: error: Pass {flag}."


@pytest.mark.parametrize("command", [*STUDIES, "score", "validate"])
def test_the_help_lists_a_commands_options(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    listed = set(re.findall(r"--([a-z-]+)", capsys.readouterr().out))
    assert {"sep", "missing-codes", "output", "event"} <= listed
    assert ("weights" in listed) == (command != "score")


def test_python_m_gives_the_version():
    command = [sys.executable, "-m", "skrisk", "--version"]
    assert subprocess.check_output(command, text=True).strip() == f"skrisk {skrisk.__version__}"
