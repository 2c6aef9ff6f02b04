import html
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from skrisk import ExposureStudy, epi
from skrisk._command import main
from skrisk._command.options import options_of
from skrisk.study._report import _html
from tests.command.cohort import COHORT, N
from tests.command.conftest import Stop

STORED = Path(__file__).parent / "plans" / "exposure.toml"
PLAN = STORED.read_text(encoding="utf-8")
FLAGS = """exposure data/visits.csv --outcome cancer --exposure smoker --subgroups sex --horizon 5
    --ignore consent --sep ; --missing-codes age=999 --per age=10 --splines age=3 --random-state 7
    --adjust 'Model 1=age' 'Model 2=age,sex' --labels 'age=Age (years)' smoker=1=smokes
    --start enrolled --end seen --competing died --close 2020-12-31 --lag 0.5
    --date-order day-first --events cancer=diagnosed
    --exclude 'Under 40=age < 40' 'No consent=consent == no'"""
OPTIONS = {
    "adjust": {"Model 1": ["age"], "Model 2": ["age", "sex"]},
    "subgroups": ["sex"],
    "horizon": 5,
    "missing_codes": {"age": [999]},
    "per": {"age": 10},
    "splines": {"age": 3},
    "labels": {"age": "Age (years)", "smoker=1": "smokes"},
    "random_state": 7,
}


def simulate():
    """Every date is the second of a month, and so could be read either way."""
    rng = np.random.default_rng(0)
    data = COHORT[["age", "smoker"]].assign(sex=rng.choice(["f", "m"], N), consent="yes")
    data.loc[:5, "age"], data.loc[6:12, "consent"] = 999, "no"
    ill, dies = rng.exponential(200 / (1 + data["smoker"])), rng.exponential(400, N)
    last = np.minimum(dies, 140)
    months = {"enrolled": 0 * last, "seen": last, "died": np.where(dies < 140, dies, np.nan)}
    for name, after in (months | {"diagnosed": np.where(ill < last, ill, np.nan)}).items():
        data[name] = np.datetime64("2010-01") + after.astype("m8[M]") + np.timedelta64(1, "D")
    return data


VISITS = simulate()
BUILT = epi.build_cohort(
    VISITS,
    **tomllib.loads(PLAN)["cohort"],
    missing_codes=OPTIONS["missing_codes"],
)


@pytest.fixture(autouse=True)
def files(folder, monkeypatch):
    monkeypatch.setattr(_html, "_source", lambda draw: "")
    (folder / "data").mkdir()
    VISITS.to_csv("data/visits.csv", sep=";", date_format="%d/%m/%Y", index=False)
    shutil.copy(STORED, "plan.toml")


def printed_plan(page):
    return html.unescape(re.search(r">(study = [^<]*)<", page)[1])


@pytest.mark.parametrize("arguments", ["run plan.toml", FLAGS], ids=["plan", "flags"])
def test_a_stored_plan_and_its_flags_mean_this_study(arguments, started):
    study, cohort = started(*shlex.split(arguments), "-q")
    expected = ExposureStudy("cancer", "smoker", **OPTIONS, verbose=False)
    assert study.get_params() == expected.get_params()
    rows = BUILT.data.drop(columns="consent").astype({"age": float, "smoker": float})
    assert_frame_equal(cohort.data, rows)
    assert_frame_equal(cohort.flow, BUILT.flow)


def test_a_reports_plan_repeats_it_and_names_no_folder(folder, monkeypatch, capsys):
    monkeypatch.chdir("data")
    main(["run", "../plan.toml", "-q", "--missing", "drop"])
    first = (folder / "paper.html").read_text(encoding="utf-8")
    assert "No consent" in first
    assert folder.name not in first
    Path("again.toml").write_text(printed_plan(first), encoding="utf-8")
    main(["run", "again.toml"])
    assert Path("paper.html").read_text(encoding="utf-8") == first


def test_a_study_in_python_prints_a_plan_that_repeats_it(capsys):
    options = {"splines": None, "event": True, "reference": {"health": 2}, "per": {"age": 10}}
    data = COHORT.astype({"ill": bool})
    study = ExposureStudy("ill", "health", ("age",), categorical_features="health", **options)
    Path("python.toml").write_text(printed_plan(study.fit(data).to_html()), encoding="utf-8")
    data.to_csv("cohort.csv", index=False)
    main(["run", "python.toml", "-q"])
    assert capsys.readouterr().out.startswith(study.to_text())


def test_flags_after_a_plan_add_to_it(started):
    study, _ = started("run", "plan.toml", "--horizon", "2", "--labels", "sex=Sex")
    assert (study.horizon, list(study.labels)) == (2, ["age", "smoker=1", "sex"])


@pytest.mark.parametrize("condition", ["smoker=1", "smoker == 1", "smoker>=1", "Smokes=smoker=1"])
def test_an_exclusion_needs_no_words_of_its_own(condition, started):
    _, cohort = started(
        *shlex.split(FLAGS)[:2],
        "--outcome",
        "sex",
        "--exposure",
        "age",
        "--exclude",
        condition,
        "sex is missing",
    )
    assert set(cohort.data["smoker"]) == {0}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("subgroups", "subgruops", "'subgruops'. That is no option. Did you mean 'subgroups'?"),
        ("random_state", "random-state", "Did you mean 'random_state'?"),
        ("[cohort]", "[cohorts]", "Did you mean 'cohort'?"),
        ("competing", "competeing", "in [cohort]. That is no option. Did you mean 'competing'?"),
        ("horizon", "lag", "It belongs under [cohort]."),
        ("lag =", "horizon =", "It belongs above the first [heading]."),
        ("horizon", "n_resamples", "an option of the study 'factors'"),
        ('"exposure"', '"os.system"', 'study = "factors" or "exposure"'),
        ("horizon = 5", 'horizon = "2 + 3"', "For horizon in 'plan.toml', give a number"),
        ('"cancer"', '["cancer", "death"]', "give one COLUMN"),
        ('"cancer"', "cancer", "line 3"),
        ("file =", "# file =", "names no table"),
        ('exposure = "smoker"', "", "Name the exposure with --exposure"),
        ("date_order", "# date_order", "--date-order day-first or --date-order month-first"),
        ("age < 40", "age < open('x', 'w')", "needs a number"),
        ('end = "seen"\ncompeting = "died"', 'competing = "enrolled"', "after the death"),
        ('["age"]', '["smoker"]', "among its own confounders"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_cause(old, new, message, folder, refusal):
    Path("plan.toml").write_text(PLAN.replace(old, new, 1), encoding="utf-8")
    assert message in refusal("run plan.toml")
    assert {path.name for path in folder.iterdir()} == {"data", "plan.toml"}


SCALARS = st.sampled_from(
    [0, -1, 10**18, 0.5, np.nan, np.inf, True, "", "\0", "age", "none", "a=b", "x" * 300, "~a/b"]
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(SCALARS.map(str), SCALARS)
VALUES |= st.sampled_from([[[]], [{}], {"age": {}}, {"age": []}, {"age": [[1]]}])


@st.composite
def damaged_plans(draw):
    if draw(st.integers(0, 3)) == 0:
        at, text = draw(st.integers(0, len(PLAN))), PLAN.encode()
        return text[:at] + draw(st.binary(max_size=3)) + text[at + draw(st.integers(0, 20)) :]
    plan = tomllib.loads(PLAN)
    table = draw(st.sampled_from([plan, plan, plan["cohort"], plan["cohort"]["exclude"]]))
    keys = [*table, *(options_of("exposure") if table is plan else ())]
    table[draw(st.sampled_from(keys))] = draw(VALUES)
    return tomli_w.dumps(plan).encode()


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=damaged_plans())
def test_a_damaged_plan_reaches_the_study_or_gets_one_message(text, folder, monkeypatch):
    def stop(study, data):
        raise Stop

    monkeypatch.setattr(ExposureStudy, "fit", stop)
    Path("plan.toml").write_bytes(text)
    with pytest.raises((Stop, SystemExit)) as stopped:
        main(["run", "plan.toml", "-q"])
    assert stopped.type is Stop or stopped.value.code.startswith("skrisk: error: ")
    assert {path.name for path in folder.iterdir()} == {"data", "plan.toml"}


def test_describe_writes_a_plan_whose_comments_answer_its_questions(refusal, capsys):
    data = COHORT.assign(
        **{'pack "years"': (COHORT["age"] / 3).where(COHORT["smoker"] == 1)},
        age=COHORT["age"].mask(COHORT.index < 9, 999),
        patient=[f"Person {row}" for row in COHORT.index],
        seen=VISITS["seen"],
        town=np.where(COHORT.index % 2, "Bern", "Zürich"),
    )
    data.to_csv("data/a.csv", index=False, sep="|")
    command = "describe data/a.csv --outcome ill --exposure smoker --sep | --plan data/first.toml"
    main(command.split())
    shown = capsys.readouterr().out
    assert re.search(r"town +factor +0 +'Bern' \(reference\), 'Zürich'", shown)
    assert re.search(r"health +continuous +0 +1, 2, 3, 4\n.*patient +ID.*seen +dates", shown, re.S)
    assert "5 questions" in shown
    text = (path := Path("data/first.toml")).read_text(encoding="utf-8")
    assert "Person" not in shown + text
    assert tomllib.loads(text)["file"] == "a.csv"
    assert "never overwritten" in refusal(command)

    text = re.sub(r"# (.*# If (it is|it is to|it does not|they stand)\b(?! a ).*)", r"\1", text)
    path.write_text(text, encoding="utf-8")
    plan = tomllib.loads(text)
    assert (plan["missing_codes"], plan["ignore"]) == ({"age": [999]}, ["patient", "seen"])
    assert plan["categorical_features"] == ["health"]
    assert plan["blanks"] == {'pack "years"': "not applicable"}
    main(["run", str(path), "-q", "--adjust", "age", "--missing", "drop"])
    assert Path("data/report.html").exists()


def test_a_study_is_not_asked_about_columns_that_it_does_not_use(started, refusal, capsys):
    data = COHORT.assign(bmi=np.where(COHORT.index % 20, 20 + COHORT.index % 17, 77))
    data.to_stata("a.dta", value_labels={"bmi": {77: "Refused"}}, write_index=False)
    command = "exposure a.dta --outcome ill --exposure smoker --adjust age"
    assert isinstance(started(*command.split())[1], pd.DataFrame)
    assert "'Refused'" in refusal(f"{command} bmi")
    main(["describe", "a.dta"])
    assert "--missing-codes bmi=77" in capsys.readouterr().out
