"""Stata, SPSS and SAS files."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from skrisk import epi
from skrisk._command import main
from skrisk.study._report import _html
from tests.command.cohort import COHORT, HEALTH, N, assert_ratios

NUMBERS = COHORT.astype(float)
UNANSWERED = NUMBERS.assign(age=NUMBERS["age"].mask(COHORT.index < 30, 98))
ANSWERED = NUMBERS.assign(age=NUMBERS["age"].mask(COHORT.index < 30))
DAYS = pd.Series(np.datetime64("2015-01-01", "us") + np.arange(N).astype("m8[D]")).mask(
    COHORT.index == 4
)


def test_declared_missing_values_are_missing(ratios):
    declared = {"variable_value_labels": {"age": {98: "Refused"}}, "missing_ranges": {"age": [98]}}
    pyreadstat.write_sav(UNANSWERED, "a.sav", **declared)
    assert_ratios(ratios("a.sav"), ANSWERED)


@pytest.mark.parametrize("labels", [{999: "Refused"}, {79: "79 or older"}])
def test_a_few_labels_leave_a_variable_continuous(labels, ratios, capsys):
    COHORT.to_stata("a.dta", value_labels={"age": labels}, write_index=False)
    assert_ratios(ratios("a.dta"))
    assert ("79 or older" in capsys.readouterr().out) == (79 in labels)


def test_a_label_that_says_missing_is_asked_about(ratios, refusal):
    UNANSWERED.to_stata("a.dta", value_labels={"age": {98: "Don't know"}}, write_index=False)
    assert "--missing-codes age=98" in refusal("a.dta --outcome ill").replace("'", "")
    for code in "98", "Don't know":
        assert_ratios(ratios("a.dta", "--missing-codes", f"age={code}"), ANSWERED)
    real = ratios("a.dta", "--missing-codes", "age=")
    assert_ratios(real, UNANSWERED, missing_codes={"age": []})


def test_labels_give_the_order_of_levels_and_the_reports_words(folder, monkeypatch):
    monkeypatch.setattr(_html, "_source", lambda draw: "")
    names = {"health": "Self-rated health", "age": "Age at entry"}
    labels = {"variable_value_labels": {"health": HEALTH}, "column_labels": names}
    pyreadstat.write_sav(NUMBERS, "a.sav", **labels)
    main(
        [
            "a.sav",
            "-q",
            "--outcome",
            "ill",
            "--exposure",
            "health",
            "--n-resamples",
            "2",
            "--labels",
            "age=Years",
        ]
    )
    report = (folder / "report.html").read_text(encoding="utf-8")
    first_table = report[report.index("<table") :]
    places = [first_table.index(level) for level in HEALTH.values()]
    assert places == sorted(places)
    assert "Self-rated health" in report
    assert "Age at entry" not in report
    assert "for trend" in report


def test_codes_that_share_a_label_stay_apart(studied, ratios):
    COHORT.to_stata("a.dta", value_labels={"health": HEALTH | {2: "Fair"}}, write_index=False)
    health = studied("a.dta")[1]["health"]
    assert list(health.cat.categories) == ["Very good", "Fair (2)", "Fair (3)", "Bad"]
    assert health.cat.ordered
    expected = epi.odds_ratio_table(
        COHORT, "ill", list(COHORT)[:3], splines=None, categorical_features=["health"]
    )
    np.testing.assert_allclose(ratios("a.dta")["odds_ratio"], expected["odds_ratio"])


def test_a_nominal_variable_has_no_order_and_no_is_the_reference(studied, ratios):
    labels = {"health": HEALTH, "smoker": {1: "Yes", 2: "No"}}
    data = NUMBERS.assign(smoker=2 - NUMBERS["smoker"])
    pyreadstat.write_sav(
        data, "a.sav", variable_value_labels=labels, variable_measure={"health": "nominal"}
    )
    assert not studied("a.sav")[1]["health"].cat.ordered
    assert ratios("a.sav").loc["smoker[Yes]", "odds_ratio"] > 1


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "dta", "sav", "xpt"])
def test_dates_are_the_same_from_every_format(ending, studied, refusal):
    data, path = NUMBERS.assign(seen=DAYS.dt.date.where(DAYS.notna(), None)), f"a.{ending}"
    data["enrolled"] = datetime.date(2014, 12, 31)
    if ending in ("dta", "sav", "xpt"):
        getattr(pyreadstat, f"write_{ending}".replace("xpt", "xport"))(data, path)
    else:
        getattr(data, f"to_{ending}".replace("xlsx", "excel"))(path, index=False)
    cohort = studied(path, "--start", "enrolled", "--events", "a=seen", "--close", "2016-12-31")[1]
    days = np.where(DAYS.isna(), 731, 1 + COHORT.index)
    np.testing.assert_array_equal(cohort.data["a_years"], days / 365.25)
    assert "'seen' holds dates" in refusal(f"{path} --outcome ill")


@pytest.mark.parametrize(
    ("ending", "display", "stored"),
    [("dta", "%tdDD/NN/CCYY", 21915), ("dta", "%tm", 720), ("xpt", "DDMMYYS10.", 21915)],
)
def test_a_date_may_have_any_display_format(ending, display, stored, studied):
    write = pyreadstat.write_dta if ending == "dta" else pyreadstat.write_xport
    data = NUMBERS.assign(seen=np.where(COHORT.index, stored, np.nan))
    write(data, f"a.{ending}", variable_format={"seen": display})
    seen = studied(f"a.{ending}")[1]["seen"]
    assert pd.to_datetime(seen.dropna()).tolist() == [datetime.datetime(2020, 1, 1)] * (N - 1)


@pytest.mark.parametrize("version", [5, 8])
def test_transport_files(version, ratios, studied):
    pyreadstat.write_xport(NUMBERS, "a.xpt", file_format_version=version)
    assert_ratios(ratios("a.xpt"))
    narrow = pd.DataFrame({"ill": [0.0, 1] * 6 + [1], "town": ["Breda 12"] * 12 + [""]})
    pyreadstat.write_xport(narrow, "b.xpt", file_format_version=version)
    assert studied("b.xpt")[1]["ill"].tolist() == narrow["ill"].tolist()


def test_a_transport_file_does_not_record_its_encoding(folder, studied, refusal):
    pyreadstat.write_xport(NUMBERS.assign(town="Zurich"), "a.xpt")
    (path := folder / "a.xpt").write_bytes(path.read_bytes().replace(b"Zurich", b"Z\xfcrich"))
    assert "--encoding cp1252" in refusal("a.xpt --outcome ill")
    for encoding in "cp1252", "latin-1":
        assert set(studied("a.xpt", "--encoding", encoding)[1]["town"]) == {"Zürich"}
