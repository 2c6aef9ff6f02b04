"""SKRISK_POSTGRES, a psql connection string, adds that server to DuckDB and SQLite."""

import html
import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from skrisk import Cox, Logistic, export_model, follow_up, load_model, published_model
from skrisk._data import label_of
from skrisk.exceptions import InputError
from skrisk.preprocessing import FrameImputer
from tests.model_file.models import TIMES, cohort, risks

HERE = Path(__file__).parent
X, GAPS, TIME, CAUSE = cohort()
PUBLISHED = "format_2/published"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
NAME, LEVELS = "a\"b'); --</script>", ["it's", '<img src=x onerror="alert(1)">', "</script>\\"]


@cache
def models():
    """By name, a model and rows for it."""
    found = {}
    for path in sorted(HERE.glob("format_*/*.json")):
        model = load_model(path)
        found[f"{path.parent.name}/{path.stem}"] = (
            model,
            GAPS if model.__sklearn_tags__().input_tags.allow_nan else X,
        )
    assays = X[["lab", "age"]].assign(lab=X["lab"].astype(str).mask(X["lab"] < 3.5, "< 3.5"))
    assays.loc[X["lab"] > 5, "lab"] = ">=5"
    imputer = FrameImputer(detection_limits=["lab"])
    found["assay"] = make_pipeline(imputer, Logistic()).fit(assays, CAUSE == 1), assays
    # Columns that tell much about each other, each missing at random, and of every type.
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(X), 1)) + rng.normal(size=(len(X), 9))
    related = pd.DataFrame(values[:, :6]).add_prefix("x")
    related[NAME] = np.array(LEVELS, dtype=object)[np.digitize(values[:, 6], [-0.7, 0.7])]
    related["grade"] = np.digitize(values[:, 7], [-1, 1]).astype(float)
    related = related.mask(rng.random(related.shape) < 0.3).assign(flag=values[:, 8] > 0)
    imputer = FrameImputer(categorical_features=["grade"])
    found["related"] = make_pipeline(imputer, Logistic()).fit(related, CAUSE == 1), related
    spelt = {"dose": [0.5, 1, 2], "code": ["01", "10"], "flag": ["TRUE", "FALSE"]}
    spelt["health"] = ["very  good", "very good", "fair"]
    coded = pd.DataFrame({name: rng.choice(levels, len(X)) for name, levels in spelt.items()})
    imputed = make_pipeline(FrameImputer(), Logistic(categorical_features=["dose"]))
    coded.loc[::7, "dose"] = np.nan
    found["coded"] = imputed.fit(coded, CAUSE == 1), coded
    y = follow_up(TIME, CAUSE, event=1)
    found["strata"] = Cox(strata=["smoker", "site"]).fit(pd.concat([X] * 2), np.tile(y, 2)), X
    return found


NAMES = [f"{x.parent.name}/{x.stem}" for x in sorted(HERE.glob("format_*/*.json"))]
NAMES += ["assay", "related", "coded", "strata"]


def exported(model, path, **options):
    if not hasattr(model, "predict_proba"):
        options["horizon"] = TIMES[-1]
    elif isinstance(model.classes_[1], str):
        options["event"] = model.classes_[1]
    return export_model(model, path, **options).read_text(encoding="utf-8")


def in_duckdb(query, rows):
    with duckdb.connect() as database:
        database.from_df(rows).create("cohort")
        return database.execute(query).df()


def in_sqlite(query, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("cohort", database, index=False)
        return pd.read_sql(query, database)


def in_postgresql(query, rows):
    if "SKRISK_POSTGRES" not in os.environ:
        pytest.skip("needs a server")
    table = pd.io.sql.get_schema(
        rows, "cohort", dtype=dict.fromkeys(rows.select_dtypes(bool), "BOOLEAN")
    )
    table = table.replace("CREATE", "CREATE TEMPORARY").replace("REAL", "DOUBLE PRECISION")
    cells = rows.to_csv(index=False, header=False)
    script = f"{table};\nCOPY cohort FROM STDIN CSV;\n{cells}\\.\n{query};"
    command = ["psql", os.environ["SKRISK_POSTGRES"], "-qX", "--csv", "-v", "ON_ERROR_STOP=1"]
    return pd.read_csv(io.StringIO(subprocess.check_output(command, input=script, text=True)))


databases = pytest.mark.parametrize("run", [in_duckdb, in_sqlite, in_postgresql])


@databases
@pytest.mark.parametrize("name", NAMES)
def test_the_query_adds_the_models_risks(name, run, tmp_path):
    model, rows = models()[name]
    rows = rows[:80].reset_index(drop=True)
    found = run(exported(model, tmp_path / "risk.sql"), rows)
    assert list(found) == [*rows, "risk"]
    np.testing.assert_allclose(found["risk"], risks(model, rows), rtol=1e-10)


@databases
def test_odd_rows_get_the_models_answer_or_none(run, tmp_path):
    rows = X[:5].reset_index(drop=True)
    rows.loc[0, "age"], rows.loc[1, "site"], rows.loc[2, "site"] = np.nan, None, "south"
    rows.loc[3, "age"], rows.loc[4, "lab"] = 0, 1e9
    for name in "format_1/logistic", "format_1/competing", PUBLISHED:
        model = models()[name][0]
        found = run(exported(model, tmp_path / "risk.sql"), rows)["risk"].astype(float)
        assert found.isna().tolist() == [True, True, *[name == PUBLISHED] * 2, False]
        if name != PUBLISHED:
            with pytest.warns(UserWarning, match="levels that the training rows did not"):
                np.testing.assert_allclose(found[2:], risks(model, rows[2:]), atol=1e-12)


@databases
def test_numbers_may_be_stored_as_text_but_a_word_has_no_risk(run, tmp_path):
    model, rows = models()["format_2/indicators"]
    rows = rows[:4].assign(lab=[" 4.5", "", "4,5", "n/a"]).reset_index(drop=True)
    found = run(exported(model, tmp_path / "risk.sql"), rows)["risk"].astype(float)
    expected = risks(model, rows[:2].assign(lab=[4.5, np.nan]))
    np.testing.assert_allclose(found, [*expected, np.nan, np.nan], rtol=1e-10)


def in_browser(pages, folder):
    """Type each row into its page. Returns, by page and row, the risk and the text shown."""
    script = """<script>addEventListener("load", () => {
      const found = [...document.querySelectorAll("iframe")].map(frame => {
        const page = frame.contentDocument, output = page.querySelector("output");
        return JSON.parse(frame.dataset.rows).map(row => {
          for (const field of page.querySelectorAll("input, select")) {
            field.value = row[field.name] ?? "";
            field.dispatchEvent(new Event("input", {bubbles: true}));
          }
          return [output.dataset.value ?? "nan", page.body.innerText, page.images.length];
        });
      });
      document.body.textContent = JSON.stringify(found);
    })</script>"""
    frames = (
        f'<iframe srcdoc="{html.escape(page)}" data-rows="{html.escape(json.dumps(rows))}">'
        "</iframe>"
        for page, rows in pages
    )
    (path := folder / "pages.html").write_text(
        f"<meta charset=utf-8>{script}{''.join(frames)}", "utf-8"
    )
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = [BROWSER, *flags, f"--user-data-dir={folder / 'profile'}", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def typed(rows):
    return [
        {name: label_of(x) for name, x in row.items() if pd.notna(x) and x != 999}
        for row in rows.to_dict("records")
    ]


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_calculator_gives_the_models_risks_and_refuses_impossible_values(tmp_path):
    path, title = tmp_path / "risk.html", LEVELS[1]
    pages = [(exported(x, path, title=title), typed(rows[:12])) for x, rows in models().values()]
    [person], page = typed(X[:1]), pages[NAMES.index(PUBLISHED)][0]
    faults = {
        "from 18 to 100": {"age": "610"},
        "must be positive": {"age": "-5"},
        "zero or more": {"per_day": "-1"},
        "with a point": {"lab": "4,2"},
        "Required": {"site": ""},
    }
    *found, refused = in_browser([*pages, (page, [person | x for x in faults.values()])], tmp_path)
    for (model, rows), shown in zip(models().values(), found, strict=True):
        expected = risks(model, rows[:12])
        np.testing.assert_allclose([float(x[0]) for x in shown], expected, rtol=1e-10)
    _, text, n_images = found[NAMES.index("related")][0]
    assert all(own in text for own in (NAME, *LEVELS))
    assert re.search(r"Risk\n\d+\.\d%", text)
    assert not n_images
    for message, (risk, text, _) in zip(faults, refused, strict=True):
        assert (risk, message in text) == ("nan", True)
    assert not re.search(r"https?:|\b(src|href)=\"", page)


@pytest.mark.parametrize("ending", ["sql", "html"])
def test_an_export_holds_no_participants_value(ending, tmp_path):
    rows = X[["age", "lab"]] + np.random.default_rng(0).random((len(X), 2))
    time = TIME + rows["age"] / 1000
    model = make_pipeline(FrameImputer(), Cox()).fit(rows, follow_up(time, CAUSE, event=1))
    text = exported(model, tmp_path / f"risk.{ending}")
    numbers = np.array(re.findall(r"\d+\.\d+(?:e-?\d+)?", text), dtype=float)
    assert len(numbers) > 50
    assert not np.isin(numbers.round(6), np.append(rows, time).round(6)).any()
    assert "patient" not in text


def test_the_tables_name_stays_a_name(tmp_path):
    query = exported(
        published_model({"age": 0}, intercept=0), tmp_path / "a.sql", table='main.a"; b'
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute('CREATE TABLE "a""; b" AS SELECT 1 AS age')
        assert database.execute(query).fetchall() == [(1, 0.5)]


@pytest.mark.parametrize(
    ("name", "path", "options", "message"),
    [
        ("boosting", "a.sql", {}, "cannot hold the step HistGradientBoostingClassifier"),
        ("logistic", "a.json", {}, r"writes \.sql or \.html"),
        ("logistic", "a.sql", {"horizon": 5}, "horizon does not apply"),
        ("logistic", "a.sql", {"title": "A"}, r"for an \.html calculator"),
        ("logistic", "a.html", {"table": "a"}, r"an \.sql query"),
        ("logistic", "a.html", {"labels": {"Age": "Age"}}, "by the model's columns"),
        ("imputed", "a.sql", {}, "event"),
        ("cox", "a.sql", {}, "in horizon="),
        ("cox", "a.sql", {"horizon": 50}, "past the last follow-up"),
        ("recalibrated", "a.sql", {"horizon": 2}, "recalibrated for risks by 4"),
    ],
)
def test_what_cannot_be_exported_is_refused(name, path, options, message, tmp_path):
    model = (
        HistGradientBoostingClassifier() if name == "boosting" else models()[f"format_1/{name}"][0]
    )
    with pytest.raises(InputError, match=message):
        export_model(model, tmp_path / path, **options)
    assert not list(tmp_path.iterdir())


def test_sql_refuses_names_that_differ_only_in_case(tmp_path):
    with pytest.raises(InputError, match="'pH', 'PH'"):
        export_model(published_model({"pH": 1, "PH": 2}, intercept=0), tmp_path / "risk.sql")
