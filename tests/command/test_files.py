import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from skrisk import epi
from skrisk._command import main
from tests.command.cohort import COHORT, N, assert_ratios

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


@pytest.fixture
def assert_reads(studied):
    def check(path, *flags):
        data = studied(path, *flags)[1]
        assert list(data) == list(DATA)
        assert_frame_equal(epi.baseline_table(data, "ill"), epi.baseline_table(DATA, "ill"))

    return check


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
    "padded title": PADDED_TITLE,
    "two rows of names": "Exposure,,Place,\n" + CSV,
    "old Mac line ends": CSV.replace("\n", "\r"),
    "spaces after separators": DATA.to_csv(index=False, sep=";").replace(";", "; "),
    "Excel's separator line": "sep=,\n" + CSV,
    "separator at the end": CSV.replace("\n", ",\n"),
    "spaces in the header": "dose ,income , town,ill \n" + "".join(LINES),
    "from R": DATA.to_csv(index=False, na_rep="NA"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_csv_as_people_save_it_needs_no_flag(content, tmp_path, assert_reads):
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
    "full row of titles": ("a,b,c,d\n\n" + CSV, [], "--skip-rows 2"),
    "points among whole numbers": (
        POINTS.assign(dose=DATA["dose"].astype("string").str.replace(".", ",")).to_csv(
            index=False, sep=";"
        ),
        [],
        "--decimal , --thousands .",
    ),
    "own mark": (DATA.to_csv(index=False, na_rep="n/a"), [], "--na n/a"),
}


@pytest.mark.parametrize(("content", "given", "remedy"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_csv_names_the_flag_that_reads_it(
    content, given, remedy, tmp_path, assert_reads
):
    path = saved(tmp_path, content)
    assert remedy.split()[0] in refusal(path, *given)
    assert_reads(path, *given, *remedy.split())


def test_a_name_is_no_pattern_and_a_row_is_no_comment(tmp_path, assert_reads, studied):
    saved(tmp_path, HEADER + "".join(LINES[:9]), "wave1.csv")
    assert_reads(saved(tmp_path, CSV, "wave[1].csv"))
    path = saved(tmp_path, "bed,ill\n" + "#1,0\nA,1\nB,0\n" * 5)
    assert len(studied(path)[1]) == 15


@pytest.mark.parametrize("ending", ["xlsx", "XLSX", "dta", "parquet", "sav", "xpt"])
def test_other_formats_give_the_same_table(ending, tmp_path, assert_reads):
    path = tmp_path / f"cohort.{ending.lower()}"
    if ending in ("sav", "xpt"):
        options = {"file_format_version": 5} if ending == "xpt" else {}
        (pyreadstat.write_xport if options else pyreadstat.write_sav)(DATA, str(path), **options)
    elif ending == "dta":
        DATA.to_stata(path, write_index=False, version=118)
    else:
        (DATA.to_parquet if ending == "parquet" else DATA.to_excel)(path, index=False)
    assert_reads(path.rename(path.with_suffix(f".{ending}")))


@pytest.mark.parametrize("header", ["", HEADER], ids=["no names", "none for R's row names"])
def test_a_row_taken_for_the_header_is_not_quoted(header, tmp_path):
    rows = [f"{number},{line}" for number, line in enumerate(LINES)]
    message = refusal(saved(tmp_path, header + "".join(rows)))
    assert ("row.names = FALSE" if header else "looks like values") in message
    assert repr(str(DATA["income"][0])) not in message


def test_a_parquet_files_index_is_a_column(tmp_path, assert_reads):
    DATA.set_index("dose").to_parquet(path := tmp_path / "cohort.parquet")
    assert_reads(path)


def test_an_id_gets_a_remedy_in_flags(tmp_path):
    message = refusal(saved(tmp_path, DATA.to_csv(index_label="id")))
    assert "--ignore" in message
    assert "name it in --features" in message


def test_a_workbook_with_a_codebook_first_needs_its_sheet(tmp_path, assert_reads):
    with pd.ExcelWriter(path := tmp_path / "cohort.xlsx") as book:
        pd.DataFrame({"variable": list(DATA), "meaning": "as named"}).to_excel(book, index=False)
        DATA.to_excel(book, sheet_name="data", index=False)
    assert "--sheet" in refusal(path)
    assert_reads(path, "--sheet", "data")


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.csv", "", [], "is empty"),
        ("a.csv", HEADER, [], "has no rows"),
        ("a.csv", "".join([HEADER, *LINES[:5], "1,2,3,4,5\n", *LINES[5:]]), [], "Line 7 of"),
        ("a.csv", "".join(["\n", HEADER, *LINES[:5], "\n1,2\n", *LINES[5:]]), [], "Line 9 of"),
        ("a.csv", CSV + '1,2,"Bern,0\n', [], "quotation mark"),
        ("a.csv", CSV + DATA.iloc[:, ::-1].to_csv(index=False), [], "Row 81 of the data"),
        ("a.csv", "".join([HEADER, "mg,CHF,,\n", *LINES]), [], "units or descriptions"),
        ("a.csv", CSV.replace("town", "dose"), [], "several columns named 'dose'"),
        ("a.csv", CSV, ["--thousands", "."], "other than the decimal mark"),
        ("a.csv.gz", CSV, [], "cannot be read"),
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
    monkeypatch.setattr(pd, "read_parquet", lambda path: __import__("absent_library"))
    assert "pip install 'skrisk[files]'" in refusal(saved(tmp_path, CSV, "a.parquet"))


def test_a_compressed_file(folder, assert_reads):
    assert_reads(saved(folder, gzip.compress(CSV.encode()), "cohort.csv.gz"))


def test_an_apostrophe_is_no_quotation_mark(ratios):
    towns = [{50: "'t Zand", 250: "at parents'"}.get(row, "Breda") for row in range(N)]
    COHORT.assign(town=towns).to_csv("a.csv", index=False)
    assert_ratios(ratios("a.csv", "--ignore", "town"))


@pytest.mark.parametrize("n_rows", [3, 200])
def test_two_exports_in_one_file_are_refused_by_the_line(n_rows, folder):
    parts = COHORT[:n_rows], COHORT[n_rows:].assign(bmi=27)
    text = "".join(part.to_csv(index=False, lineterminator="\n") for part in parts)
    assert f"Line {n_rows + 2} of" in refusal(saved(folder, text))


def test_skipped_rows_are_mentioned(folder, studied, capsys):
    studied(saved(folder, PADDED_TITLE), "-q")
    assert "column names are in row 3" in capsys.readouterr().out


def test_names_stay_as_they_were_typed(studied):
    (data := COHORT.assign(NA=135, pH=7.4, PH=1)).to_csv("a.csv", index=False)
    assert list(studied("a.csv")[1]) == list(data)


def test_a_hidden_sheet_is_passed_over(ratios, capsys):
    with pd.ExcelWriter("a.xlsx") as book:
        COHORT[:120].to_excel(book, sheet_name="old", index=False)
        COHORT.to_excel(book, sheet_name="final", index=False, startrow=2, startcol=1)
    book = openpyxl.load_workbook("a.xlsx")
    book.active, book["old"].sheet_state, book["final"]["A1"] = 1, "hidden", "My cohort"
    book.save("a.xlsx")
    assert_ratios(ratios("a.xlsx"))
    assert "Sheet 'final' was read" in capsys.readouterr().out


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_codes_stay_text(ending, ratios, studied):
    coded = COHORT.assign(
        smoker=np.array(["01", "10"])[COHORT["smoker"]],
        health=np.array(["250.0", "250.00", "410.10", "401.9"])[COHORT["health"] - 1],
        record=[f"1{row:019}" for row in range(N)],
    )
    (coded.to_csv if ending == "csv" else coded.to_excel)(path := f"a.{ending}", index=False)
    table = ratios(path, "--ignore", "record", "--categorical-features", "health")
    assert_ratios(table, coded.drop(columns="record"), categorical_features=["health"])
    assert len(table.filter(like="health[", axis=0)) >= 3
    assert studied(path)[1]["record"].nunique() == N


def test_a_factors_whole_numbers_have_no_point(ratios):
    COHORT.astype(float).to_csv("a.csv", index=False)
    table = ratios("a.csv", "--categorical-features", "health", "--reference", "health=2")
    assert_ratios(table, categorical_features=["health"], reference={"health": 2})


def test_marks_that_contradict_the_flags_are_refused(folder, studied):
    data = COHORT.assign(cost="1.250,5", bmi=np.array(["27.5", "23.25", "30"])[COHORT.index % 3])
    data.to_csv(path := folder / "a.csv", index=False, sep=";")
    flags = "--decimal", ",", "--thousands", "."
    message = refusal(path, *flags)
    assert "'bmi'" in message
    assert "--thousands" in message
    assert set(studied(path, *flags, "--ignore", "bmi")[1]["cost"]) == {1250.5}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_points_that_may_mark_thousands_need_a_flag(ending, folder, studied):
    data, path = COHORT.assign(cost=["1.250", "42.850", "900"] * (N // 3)), folder / f"a.{ending}"
    data.to_csv(path, index=False, sep=";") if ending == "csv" else data.to_excel(path, index=False)
    assert "In 'cost'" in refusal(path)
    thousands = studied(path, "--decimal", ",", "--thousands", ".")[1]
    assert thousands["cost"][:3].tolist() == [1250, 42850, 900]
    assert studied(path, "--decimal", ".")[1]["cost"][:3].tolist() == [1.25, 42.85, 900]


def test_marks_apply_in_a_column_that_also_holds_words(studied):
    COHORT.assign(crp=["1.250", "<3,5", "ND"] * (N // 3)).to_csv("a.csv", index=False, sep=";")
    crp = studied("a.csv", "--decimal", ",", "--thousands", ".")[1]["crp"]
    assert crp[:3].tolist() == ["1250", "<3.5", "ND"]
