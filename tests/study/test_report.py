import base64
import io
import re
import zipfile
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn import clone
from sklearn.exceptions import NotFittedError

from benchmarks.simulations import cohorts
from benchmarks.simulations.study import everything
from skrisk import RiskFactorStudy, epi
from skrisk.exceptions import InputError
from skrisk.study._report._document import Document, Figure, Paragraph, Section, Table
from skrisk.study._report._words import Words

SCRIPT, FORMULA, MATH, WEIGHT = "<script>alert(1)</script>", "=SUM(A1)", "a$b$", "体重"
LABELS = {"dose": "Dose (mg)", "ill": "Stroke", "site": FORMULA, "noise": "Bell\x07"}
pytestmark = pytest.mark.filterwarnings("ignore:No installed font")
Study = partial(RiskFactorStudy, n_resamples=3, random_state=0)


@pytest.fixture(scope="module")
def study():
    rng, n = np.random.default_rng(0), 700
    data = pd.DataFrame({"dose": rng.normal(70, 10, n), "noise": rng.normal(size=n)})
    data[WEIGHT] = rng.choice([MATH, SCRIPT], n)
    data["site"] = np.where(np.arange(n) < 2, "tiny", rng.choice([FORMULA, "north"], n))
    log_odds = 0.1 * (data["dose"] - 70) + 1.2 * (data[WEIGHT] == MATH) - 2
    data["ill"] = ((rng.logistic(size=n) < log_odds) | (data["site"] == "tiny")) * 1.0
    data.loc[10:49, "dose"] = data.loc[50:59, "ill"] = np.nan
    data.index = [f"patient-{row}" for row in range(n)]
    return Study("ill", exposure=WEIGHT, by="site", per={"dose": 10}, labels=LABELS).fit(data)


@pytest.fixture(scope="module")
def timed():
    options = {"time": "years", "event": 1, "horizon": 6, "cluster": "family", "weights": "weight"}
    data = everything(np.random.default_rng(0), families=400)
    return Study("y", features=["smoker", "pill"], exposure="bmi", **options).fit(data)


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    path = study.report(tmp_path_factory.mktemp("report") / "report.html")
    return path.read_text(encoding="utf-8")


def outline(study):
    return study._report.document


def blocks(study):
    return {x.key: x for x in outline(study).blocks() if hasattr(x, "key")}


def section(study, title):
    (found,) = (x for x in outline(study).sections if x.title == title)
    return " ".join(x.text for x in found.blocks if isinstance(x, Paragraph))


def parsed(page):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    sources = [x["src"].removeprefix("data:image/svg+xml;base64,") for _, x in tags if "src" in x]
    drawn = [x for svg in sources for x in ElementTree.XML(base64.b64decode(svg)).itertext()]
    return tags, texts, drawn


def in_a_sentence(row, measure):
    return epi.format_interval(*row[[measure, "lower", "upper"]]).replace("(", "(95% CI ")


def with_one_figure(study, monkeypatch):
    """Drawing is the slow part, and is the same for every figure."""
    document = outline(study)
    sections = [
        Section(x.title, [y for y in x.blocks if not isinstance(y, Figure) or y.key == "forest"])
        for x in document.sections
    ]
    monkeypatch.setattr(study._report, "document", replace(document, sections=sections))


def test_findings_come_first_and_all_but_a_few_exhibits_are_in_the_supplement(page, timed):
    titles = re.findall("<h2>(.*)</h2>", page)
    assert titles[:3] == ["Findings", "Participants", "The exposure"]
    main = [x.name for x in blocks(timed).values() if re.fullmatch(r"\w+ \d+", x.name)]
    assert sorted(main) == [f"Figure {x}" for x in "1234"] + [f"Table {x}" for x in "12345"]
    assert "<b>Table 1.</b> Characteristics" in page
    assert f"<b>Table 2.</b> Odds ratios by {WEIGHT}" in page
    assert "Ranking within subgroups (tiny): not run." in page


def test_the_page_is_self_contained_in_words_and_names_no_one(page):
    tags, texts, drawn = parsed(page)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    assert all(x["href"].startswith("#") for _, x in tags if "href" in x)
    assert {SCRIPT, MATH, FORMULA, "Dose (per 10 mg)", "Bell\\x07"} <= set(texts)
    assert {f"{WEIGHT}: {MATH}", "Dose (per 10 mg)"} <= set(drawn)
    assert not {"nan", "None", "<NA>", "NA"} & set(texts)
    assert not re.search(rf"patient-|leverage|(site|{WEIGHT})\[", " ".join(texts + drawn))


def test_the_findings_quote_the_tables(study):
    text, ratios = section(study, "Findings"), study.odds_ratios_
    assert text.startswith(f"Of 690 participants, {study.flow_.loc['analysed', 'cases']} (")
    assert f"{in_a_sentence(ratios.loc['dose'], 'odds_ratio')} per 10 mg" in text
    exposed = study.exposure_table_.iloc[-1]
    assert f"{in_a_sentence(exposed, 'odds_ratio')} for {MATH} against {SCRIPT}" in text
    assert f"they were Dose (mg) and {WEIGHT}." in text
    assert "tiny" not in text
    n_clear = ((ratios["lower"] > 1) | (ratios["upper"] < 1)).sum()
    assert f"excludes 1 for {n_clear} of 5 terms" in blocks(study)["forest"].caption


def test_levels_stand_under_their_variable_and_its_p(study):
    rows = {row.cells[0]: row for row in blocks(study)["ratios"].rows}
    own = study.odds_ratios_.loc[f"{WEIGHT}[{MATH}]"]
    assert rows[WEIGHT].cells[1:] == ["", "", "", epi.format_p(own["variable_p"])]
    assert (rows[WEIGHT].depth, rows[MATH].depth) == (0, 1)
    assert rows[MATH].cells[1] == f"{own['cases']}/{own['n']}"
    assert rows[MATH].cells[3].startswith(f"{own['odds_ratio']:.2f} ({own['lower']:.2f} to")
    assert rows[SCRIPT].cells[2:4] == ["1 (reference)"] * 2


def test_the_methods_say_what_this_run_did_and_cite_it(study, timed):
    only_timed = "Cox 1972", "Aalen and Johansen", "sampling weights", "400 clusters", "censoring"
    plain, other = section(study, "Methods"), section(timed, "Methods")
    assert all(text in other and text not in plain for text in only_timed)
    assert "independent and unweighted" in plain
    assert f"imputed {study.n_imputations_} times" in plain
    assert "used for bmi" in other
    for fitted, text in (study, plain), (timed, other):
        cited = set(re.findall(r"\(([^()]+) (\d{4})\)", text))
        assert len(cited) > 8
        assert all(f"{who} ({year})." in section(fitted, "References") for who, year in cited)
    assert "Cox (1972)" not in section(study, "References")


def test_the_checklists_point_to_what_the_report_has(study, timed):
    plain, other = (
        {x.cells[0]: x.cells[2] for x in blocks(y)["strobe"].rows} for y in (study, timed)
    )
    assert plain["14c"] == "Not covered by this run"
    assert other["14c"].startswith(blocks(timed)["rates_1"].name)
    assert plain["16a"] == "Table 2, Table 3"
    assert (plain["12d"], other["12d"]) == ("Not covered by this run", "Methods")
    assert (plain["12b"], other["12b"]) == ("Methods", "Not covered by this run")


def test_a_cohort_with_everything_has_its_curve_risks_and_flow(timed):
    found, text = blocks(timed), section(timed, "Findings")
    lowest = float(re.search(r"hazard was lowest with bmi near ([\d.]+)", text)[1])
    assert lowest == pytest.approx(27, abs=1.5)
    assert "competing event" in text
    assert re.search(r"risk by 6 years was \S+% at \S+, \S+% at \S+ and \S+% at", text)
    assert "by 6 years" in found["risks"].caption
    assert found["exposure"].headings[1] == "Events/\nperson-years"
    _, texts, drawn = parsed(timed.to_html())
    assert {"Cumulative incidence", "Hazard ratio (log scale)"} <= set(drawn)
    assert "odds" not in " ".join(texts + drawn).lower()


@pytest.mark.parametrize(
    ("effect", "said"),
    [
        (lambda z: 0.5 * z**2, "were lowest with x near"),
        (lambda z: -0.5 * z**2, "were highest with x near"),
        (lambda z: -0.5 * z, "were lower at higher values of x, with no evidence of non-linearity"),
        (lambda z: 1.5 * np.maximum(z, 0), "with x was non-linear"),
        (lambda z: 0 * z, "no clear association"),
    ],
)
def test_a_shape_is_called_what_it_is(effect, said, study):
    rng = np.random.default_rng(3)
    z = rng.normal(size=3000)
    data = cohorts._frame(rng, effect(z) - 1, noise=0, x=z)
    assert said in Words(study._report.results).shape(epi.dose_response(data, "y", "x"))


def test_the_printed_equation_gives_the_models_risks():
    data = everything(np.random.default_rng(1), families=500).dropna()
    data = data.assign(y=data["y"] == 1)
    study = Study("y", time="years", horizon=6, features=["bmi", "smoker"]).fit(data)
    table = blocks(study)["equation"]
    coef, notes = {x.cells[0]: float(x.cells[1]) for x in table.rows}, " ".join(table.notes)
    k = np.array(re.search(r"Knots of bmi: (.*?)\. ", notes)[1].split(", "), dtype=float)
    c = np.maximum(data[["bmi"]].to_numpy() - k, 0) ** 3
    score = coef["bmi"] * data["bmi"] + coef["smoker: Checked"] * (data["smoker"] == "Checked")
    for j in 0, 1:
        ends = (c[:, 3] * (k[2] - k[j]) - c[:, 2] * (k[3] - k[j])) / (k[3] - k[2])
        score += coef[f"bmi, spline term {j + 1}"] * (c[:, j] + ends) / (k[3] - k[0]) ** 2
    hazard, shift = map(float, re.search(r"exp\(-(\S+) exp\(score (\S+)\)\)", notes).groups())
    risks = 1 - np.exp(-hazard * np.exp(score + shift))
    np.testing.assert_allclose(risks, study.predict_risk(data, [6])[:, 0], rtol=1e-4)
    # A curve's first coefficient is no ratio.
    assert [x.cells[0] for x in blocks(study)["undersample_ratios"].rows] == ["smoker: Checked"]


def test_a_two_by_two_table_of_counts_has_a_report():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [200, 20, 100, 30]})
    text = section(Study("y", counts="n", exposure="x").fit(data), "Findings")
    assert text.startswith("Of 350 participants, 50 (14.3%)")
    assert "the crude odds ratio was 3.00 (95% CI 1.62 to 5.55) for yes against no" in text


def test_table_1_says_why_rows_are_left_out():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "t": rng.exponential(size=40), "y": [0, 1] * 20})
    data.loc[:2, "t"] = np.nan
    notes = blocks(Study("y", time="t", splines=None).fit(data))["characteristics"].notes
    assert "Left out 3 row(s) in which the outcome or follow-up is missing." in notes


def test_a_complete_case_study_says_how_many_it_analysed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=80), "y": ["gout", "none"] * 40})
    data["town"], data["joint"] = rng.choice(list("ABC"), 80), ["toe", None, "knee", None] * 20
    data.loc[:19, "x"] = np.nan
    options = {"event": "gout", "exposure": "town", "splines": None, "labels": {"y": "gout"}}
    study = Study("y", missing="drop", **options).fit(data)
    assert re.search(r"joint \(it is recorded [^.]*\)\.", section(study, "Participants"))
    assert blocks(study)["flow"].caption.endswith("Of 80 rows, 60 were analysed.")
    assert "the 60 with no missing value, who had 30 cases" in section(study, "Findings")
    assert "were cases (gout)." in section(study, "Findings")
    assert "Every model left out 20 incomplete rows" in section(study, "Methods")


def test_a_group_of_a_few_people_is_not_described():
    dose = np.append(123.456, np.random.default_rng(0).normal(size=59))
    study = Study("ill").fit(pd.DataFrame({"dose": dose, "ill": [1] + [0] * 59}))
    table = blocks(study)["characteristics"]
    assert (table.headings[3], *table.rows[0].cells[2:4]) == ("Cases\n(n=1)", *"\N{EN DASH}" * 2)
    assert not np.isclose(table.numbers.select_dtypes("number"), 123.456).any()
    assert "123.4" not in study.to_text() + " ".join(parsed(study.to_html())[1])


def test_word_has_the_same_text_and_tables(study, tmp_path, monkeypatch):
    with_one_figure(study, monkeypatch)
    document, path = outline(study), study.report(tmp_path / "report.DOCX")
    file = docx.Document(path)
    tables = [block for block in document.blocks() if isinstance(block, Table)]
    for table, written in zip(tables, file.tables, strict=True):
        expected = [table.headings, *(row.cells for row in table.rows)]
        cells = [[cell.text.replace("\\x07", "\x07") for cell in row.cells] for row in written.rows]
        assert cells == [list(row) for row in expected]
        assert sum(column.width.mm for column in written.columns) == pytest.approx(170, abs=1)
    headings = [x.text for x in file.paragraphs if x.style.name == "Heading 1"]
    assert headings == [x.title for x in document.sections]
    assert document.sections[0].blocks[0].text in [x.text for x in file.paragraphs]
    assert len(file.inline_shapes) == 1
    assert file.core_properties.created.timestamp() == pytest.approx(path.stat().st_mtime, abs=600)
    assert b"patient-" not in zipfile.ZipFile(path).read("word/document.xml")


def test_export_keeps_text_as_text_and_numbers_unrounded(study, tmp_path, monkeypatch):
    with_one_figure(study, monkeypatch)
    paths = study.export(folder := tmp_path / "new" / "paper")
    assert sorted(paths) == sorted(folder.iterdir())
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert FORMULA in [cell.value for cell in cells]
    assert not [cell for cell in cells if cell.data_type == "f"]
    assert book.sheetnames[:2] == ["Table 1", "Table 2"]
    assert not any(
        re.search(r'(^|,)"? *=', x.read_text("utf-8-sig"), re.M) for x in folder.glob("*.csv")
    )
    numbers = pd.read_csv(folder / "table_3_ratios_numbers.csv")
    np.testing.assert_allclose(numbers["odds_ratio"], study.odds_ratios_["odds_ratio"], rtol=1e-12)
    pdf, png, svg = (path.read_bytes() for path in sorted(folder.glob("figure_*_forest.*")))
    assert pdf.startswith(b"%PDF")
    assert imread(io.BytesIO(png)).shape[1] == 300 * 6.7
    assert "Dose (per 10 mg)" in ElementTree.XML(svg).itertext()


def test_a_failed_write_leaves_the_old_report(study, tmp_path, monkeypatch):
    def fail(path, content):
        path.touch()
        raise OSError("No space left")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(study._report, "document", Document("Empty", []))
    monkeypatch.setattr(type(path), "write_bytes", fail)
    with pytest.raises(OSError, match="No space"):
        study.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_text_lines_up_wide_letters(study):
    table = study.to_text().split("Selection on the whole cohort")[1].splitlines()
    (line,) = (line for line in table[:8] if line.startswith(WEIGHT))
    assert len(line) + len(WEIGHT) == len(table[1]) == len(table[2])
    assert "\x07" not in study.to_text()


def test_a_report_needs_a_fit_a_folder_and_a_known_ending(study, tmp_path):
    with pytest.raises(NotFittedError):
        clone(study).report(tmp_path / "report.html")
    assert "RiskFactorStudy" in clone(study)._repr_html_()
    with pytest.raises(InputError, match="does not exist"):
        study.report(tmp_path / "absent" / "report.html")
    with pytest.raises(InputError, match=r"must end in \.html or \.docx"):
        study.report(tmp_path / "report.pdf")
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="is a file"):
        study.export(tmp_path / "taken")
