"""What has two readings is asked about, all at once, and what has one is not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_set_output_transform_pandas

from skrisk import ExposureStudy, FeatureScreen, Logistic, RiskFactorStudy, ScanStudy, epi
from skrisk._checks import count_outliers, open_questions
from skrisk._data import Numeric, Table
from skrisk.exceptions import InputError, MissingCodeWarning
from skrisk.preprocessing import FrameImputer

N = 240
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"age": rng.integers(30, 80, N), "y": (rng.random(N) < 0.3).astype(int)})
NAMES = [
    f"{first} {last}"
    for first in ("Ada", "Bo", "Cy", "Di", "Éva")
    for last in ("King", "Li", "O'Neil", "Ruiz", "Sato", "van Dam", "Wolf", "Young")
]


def refusal(call, *arguments, **options):
    with pytest.raises(InputError) as raised:
        call(*arguments, **options)
    return raised.value


def test_one_message_has_every_question():
    data = DATA.assign(
        age=DATA["age"].mask(DATA.index < 9, 999),
        smoker=np.where(DATA.index < 20, -1, DATA.index % 2),
        seen=pd.Timestamp("2020"),
        sex=["male", "Male", "female"] * 80,
        patient_id=range(N),
    )
    error = refusal(RiskFactorStudy("y").fit, data)
    kinds = {"age": "codes", "smoker": "codes", "seen": "date", "sex": "cells", "patient_id": "id"}
    assert {question.column: question.kind for question in error.questions} == kinds
    assert all(repr(name) in str(error) for name in kinds)
    assert "missing_codes={'smoker': [-1]}" in str(error)
    assert list(error.questions) == open_questions(Table(data))
    assert len(refusal(epi.odds_ratio_table, data, "y", list(kinds)[:4]).questions) == 4


@pytest.mark.parametrize("first", [FrameImputer, FeatureScreen])
@pytest.mark.parametrize("kind", ["pandas", "polars", "array"])
def test_a_declaration_carries_on_to_later_steps(first, kind):
    X = pd.DataFrame({"empty": np.nan, "age": DATA["age"], "score": np.arange(N) % 4})
    X.loc[:9, "score"] = 7
    X = X if first is FeatureScreen else X.drop(columns="empty")
    polars = pytest.importorskip("polars")
    table = {"pandas": X, "polars": polars.from_pandas(X), "array": X.to_numpy()}[kind]
    with pytest.warns(MissingCodeWarning, match="holds 7"):
        scores = cross_val_score(make_pipeline(first(), Logistic()), table, DATA["y"], cv=2)
    assert np.isfinite(scores).all()
    declared = first(missing_codes={X.shape[1] - 1: []})
    make_pipeline(declared, FeatureScreen(), FrameImputer(), Logistic()).fit(table, DATA["y"])


@pytest.mark.filterwarnings("ignore:X .*feature names")
def test_the_imputer_follows_set_output():
    check_set_output_transform_pandas("FrameImputer", FrameImputer())


def test_a_birthplace_and_a_mid_arm_circumference_are_no_ids():
    state = rng.integers(1, 50, 1500)
    data = pd.DataFrame({"birthplace": state, "price": rng.normal(2, 0.2, 50)[state]})
    assert not open_questions(Table(data.assign(mid_arm=rng.normal(300, 30, 1500).round())))


def test_variables_that_share_only_a_code_are_both_kept():
    is_asked, answers = np.arange(2000) % 2 == 0, rng.random((2, 2000)) < 0.03
    X = pd.DataFrame(np.where(is_asked, answers, 2).T, columns=["diabetes", "hbp"])
    assert X.corr().min().min() > 0.95
    assert FeatureScreen().fit(X.assign(copy=X["hbp"])).dropped_.index.tolist() == ["copy"]


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_a_time_that_only_cases_have_is_refused(blank):
    data = DATA.assign(years=np.where(DATA["y"], rng.uniform(1, 9, N), blank))
    for error in (
        refusal(epi.hazard_ratio_table, data, "years", "y", ["age"]),
        refusal(epi.kaplan_meier, data, "years", "y"),
        refusal(RiskFactorStudy("y", time="years").fit, data),
    ):
        assert "'years' is blank or zero" in str(error)


@pytest.mark.parametrize(
    ("name", "values", "remedy"),
    [
        ("v7", np.where(DATA["y"], rng.uniform(0, 10, N), 10), "time='v7'"),
        ("futime", rng.uniform(0, 10 - 4 * DATA["y"]), "time='futime'"),
        ("grams", 2500 + rng.uniform(1, 900, N) * (1 - 2 * DATA["y"]), "defines the outcome"),
    ],
)
def test_what_follows_from_the_outcome_is_no_candidate(name, values, remedy):
    assert remedy in str(refusal(RiskFactorStudy("y").fit, DATA.assign(**{name: values})))


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("spoil", [str, str.lower, "{}\x07".format])
def test_names_are_refused_and_never_quoted(dtype, spoil):
    cells = [spoil(NAMES[0]), *(NAMES * 6)[1:]]
    data = DATA.assign(who=pd.Series(cells, dtype=dtype))
    errors = [
        refusal(RiskFactorStudy("y").fit, data),
        refusal(RiskFactorStudy("y", features=["age", "who"]).fit, data),
        refusal(epi.baseline_table, data, "y"),
        refusal(Logistic().fit, data[["age", "who"]], data["y"]),
        refusal(epi.odds_ratio_table, data[:12], "who", ["age"]),
    ]
    for text in map(str, errors):
        assert "'who'" in text
        assert not any(name.casefold() in text.casefold() for name in NAMES)


def test_first_names_with_few_rows_each_are_refused_by_a_study():
    data = DATA.assign(who=[name.replace(" ", "").lower() for name in NAMES] * 6)
    assert "'who' looks like an ID" in str(refusal(RiskFactorStudy("y").fit, data))
    data["x"] = np.arange(len(data)) % 7 // 4
    studies = RiskFactorStudy("y", features=["who"]), ExposureStudy("y", "x", ["who"])
    for study in *studies, ScanStudy(["y"], ["who"]), ScanStudy(["y"], ["x"], ["who"]):
        assert "categorical_features=['who']" in str(refusal(study.fit, data))
    assert len(epi.scan(data, "y", "who", categorical_features="who")) == len(NAMES) - 1


@pytest.mark.parametrize("factor", [88, -88, 1000])
def test_a_few_values_in_another_unit_are_outliers_and_a_long_tail_is_not(factor):
    rng = np.random.default_rng(0)
    creatinine = rng.lognormal(0, 0.3, 3000)
    creatinine[:3] *= factor
    columns = {"creatinine": creatinine, "rare": 1.0 * (np.arange(3000) < 4)}
    columns |= {f"crp{at}": rng.lognormal(0, 0.8, 3000) for at in range(30)}
    assert count_outliers(Numeric(*x) for x in columns.items()) == {"creatinine": 3}
