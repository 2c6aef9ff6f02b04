import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skrisk import epi
from skrisk._command import main
from skrisk._command.files import read_table
from skrisk._command.options import parse
from skrisk._data import Table

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "dose": rng.normal(27, 4, 80).round(1),
        "income": rng.integers(1_000, 90_000, 80),
        "town": rng.choice(["Zürich", "Bern, city", "None"], 80),
        "ill": rng.integers(2, size=80),
    }
)
DATA.loc[[3, 7], "dose"] = np.nan
CSV = DATA.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV.splitlines(keepends=True)
COMMAS = DATA.to_csv(index=False, sep=";", decimal=",")
POINTS = DATA.assign(income=DATA["income"].map("{:_}".format).str.replace("_", "."))
PADDED_TITLE = "My cohort,,,\n\n" + CSV


def assert_reads(path, *flags):
    data = read_table(path, parse([str(path), *flags])[1], ["ill"])
    assert list(data) == list(DATA)
    assert_frame_equal(epi.baseline_table(data, "ill"), epi.baseline_table(DATA, "ill"))


def saved(folder, content, name="cohort.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def refusal(path, *flags):
    with pytest.raises(SystemExit) as stop:
        main([str(path), "--outcome", "ill", "-o", str(path.parent / "report.html"), *flags])
    assert stop.value.code.startswith("skrisk: error: ")
    assert not (path.parent / "report.html").exists()
    return stop.value.code


SAME = {
    "plain": CSV,
    "semicolons": DATA.to_csv(index=False, sep=";"),
    "tabs": DATA.to_csv(index=False, sep="\t"),
    "byte-order mark": "\ufeff" + CSV,
    "Windows": CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 9),
    "empty rows": "".join([HEADER, *LINES[:5], "\n", "  \n", ",,,\n", *LINES[5:], ",,,\n\n"]),
    "empty rows first": ",,,\n\n,,,\n" + CSV,
    "title": "My cohort, 2020\n\n" + CSV,
    "Excel's separator line": "sep=,\n" + CSV,
    "separator at the end": CSV.replace("\n", ",\n"),
    "spaces in the header": "dose ,income , town,ill \n" + "".join(LINES),
    "from R": DATA.to_csv(index=False, na_rep="NA"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_csv_as_people_save_it_needs_no_flag(content, tmp_path):
    assert_reads(saved(tmp_path, content))


AMBIGUOUS = {
    "decimal commas": (COMMAS, [], "--decimal ,"),
    "thousands": (
        POINTS.to_csv(index=False, sep=";", decimal=","),
        ["--decimal", ","],
        "--thousands .",
    ),
    "old encoding": (CSV.encode("cp1252"), [], "--encoding cp1252"),
    "Unicode text": (CSV.encode("utf-16"), [], "--encoding utf-16"),
    "padded title": (PADDED_TITLE, [], "--skip-rows 2"),
    "own mark": (DATA.to_csv(index=False, na_rep="n/a"), [], "--na n/a"),
}


@pytest.mark.parametrize(("content", "given", "remedy"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_csv_names_the_flag_that_reads_it(content, given, remedy, tmp_path):
    path = saved(tmp_path, content)
    assert remedy.split()[0] in refusal(path, *given)
    assert_reads(path, *given, *remedy.split())


def test_a_name_is_no_pattern_and_a_row_is_no_comment(tmp_path):
    saved(tmp_path, HEADER + "".join(LINES[:9]), "wave1.csv")
    assert_reads(saved(tmp_path, CSV, "wave[1].csv"))
    path = saved(tmp_path, "bed,ill\n" + "#1,0\nA,1\nB,0\n" * 5)
    assert len(read_table(path, parse([str(path)])[1])) == 15


@pytest.mark.parametrize("ending", ["xlsx", "XLSX", "dta", "parquet", "sav", "xpt"])
def test_other_formats_give_the_same_table(ending, tmp_path):
    path = tmp_path / f"cohort.{ending.lower()}"
    if ending in ("sav", "xpt"):
        library = pytest.importorskip("pyreadstat")
        options = {"file_format_version": 5} if ending == "xpt" else {}
        (library.write_xport if options else library.write_sav)(DATA, str(path), **options)
    elif ending == "dta":
        DATA.to_stata(path, write_index=False, version=118)
    else:
        (DATA.to_parquet if ending == "parquet" else DATA.to_excel)(path, index=False)
    assert_reads(path.rename(path.with_suffix(f".{ending}")))


@pytest.mark.parametrize("header", ["", HEADER], ids=["no names", "none for R's row names"])
def test_a_row_taken_for_the_header_is_not_quoted(header, tmp_path):
    rows = [f"{number},{line}" for number, line in enumerate(LINES)]
    message = refusal(saved(tmp_path, header + "".join(rows)))
    assert "looks like values" in message
    assert repr(str(DATA["income"][0])) not in message


def test_a_parquet_files_index_is_a_column(tmp_path):
    DATA.set_index("dose").to_parquet(path := tmp_path / "cohort.parquet")
    assert_reads(path)


def test_the_zeros_of_a_transport_file_are_zeros(tmp_path):
    path = tmp_path / "cohort.xpt"
    pytest.importorskip("pyreadstat").write_xport(DATA, str(path), file_format_version=5)
    assert read_table(path, parse([str(path)])[1])["ill"].tolist() == DATA["ill"].tolist()


def test_a_readers_reason_is_passed_on(tmp_path):
    labels = {"ill": {0: "unsure", 1: "unsure"}}
    DATA.to_stata(path := tmp_path / "cohort.dta", version=118, value_labels=labels)
    assert "labels for column ill are not unique" in refusal(path)


def test_an_id_gets_a_remedy_in_flags(tmp_path):
    message = refusal(saved(tmp_path, DATA.to_csv(index_label="id")))
    assert "leave it out with --ignore" in message
    assert "name it in --features" in message


def test_a_workbook_with_notes_first_needs_its_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "cohort.xlsx") as book:
        pd.DataFrame({"Notes": ["Exported in May"]}).to_excel(book, index=False)
        DATA.to_excel(book, sheet_name="data", index=False)
    assert "--sheet" in refusal(path)
    assert_reads(path, "--sheet", "data")


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.csv", "", [], "is empty"),
        ("a.csv", HEADER, [], "has no rows"),
        ("a.csv", "".join([HEADER, *LINES[:5], "1,2,3,4,5\n", *LINES[5:]]), [], "as many fields"),
        ("a.csv", CSV, ["--encoding", "klingon"], "unknown encoding"),
        ("a.csv", CSV, ["--ignore", "Town"], "Did you mean 'town'"),
        ("a.csv", CSV.replace("ill", "Ill", 1), [], "Did you mean 'Ill'"),
        ("a.json", CSV, [], "must end in one of .csv"),
        ("a.dta", CSV, ["--sep", ";"], "--sep does not apply"),
        *[(f"a.{x}", CSV, [], "cannot be read") for x in ("xlsx", "dta", "parquet", "sas7bdat")],
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_message(name, content, flags, message, tmp_path):
    assert message in refusal(saved(tmp_path, content, name), *flags)


def test_a_missing_reader_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "pip install 'skrisk[files]'" in refusal(saved(tmp_path, CSV, "a.sav"))


def test_spss_labels_are_ordered_as_words_and_not_by_the_alphabet(tmp_path):
    path, codes = tmp_path / "cohort.sav", pd.DataFrame({"smoked": [0.0, 1, 1, None] * 5, "y": 1})
    labels = {"smoked": {0: "Never", 1: "Ever"}}
    pytest.importorskip("pyreadstat").write_sav(codes, str(path), variable_value_labels=labels)
    smoked = Table(read_table(path, parse([str(path)])[1])).column(0)
    assert (smoked.levels, smoked.missing.sum()) == (("Never", "Ever"), 5)
