"""Read the user's file: one library call for each format, chosen by the file's ending."""

import io
from argparse import Namespace
from collections.abc import Callable, Iterable
from itertools import dropwhile, islice
from pathlib import Path

import pandas as pd

from skrisk._command.options import FLAGS, READING
from skrisk._data import SAS_ZERO, Table
from skrisk._text import listing
from skrisk.exceptions import InputError

_NO_NAME = r"column\d+|Unnamed: \d+"
_VALUE = r"-?\d[\d.,:/ _-]*"
_TITLE_ROWS = 20
_EMPTY_CELLS = ',;|" \t\n'


def read_table(path: Path, options: Namespace, needs: Iterable[str] = ()) -> pd.DataFrame:
    """The file's table, without its empty rows. ``needs`` are names that its header must have."""
    if not path.is_file():
        raise InputError(f"There is no file '{path}'.")
    if (ending := path.suffix.lower()) not in _READERS:
        raise InputError(f"'{path.name}' must end in one of {', '.join(_READERS)}.")
    read, flags = _READERS[ending]
    for flag in READING:
        if flag not in (*flags, "ignore") and getattr(options, flag) is not None:
            raise InputError(f"{FLAGS[flag]} does not apply to a {ending} file. Leave it out.")
    if not path.stat().st_size:
        raise InputError(f"'{path}' is empty. Export the table again.")
    try:
        data = _without_blanks(read(path, options))
    except ImportError as error:
        raise InputError(
            f"Reading a {ending} file needs an extra: pip install 'skrisk[files]'"
        ) from error
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:
        # Each library has errors of its own. Their later lines may quote a participant's row.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"'{path}' cannot be read as a {ending} file. {reason}") from error
    _require_header(data, path, needs, flags)
    ignored = Table(data, f"'{path.name}'").positions(options.ignore, "--ignore")
    return data.drop(columns=data.columns[ignored])


def _without_blanks(data: pd.DataFrame) -> pd.DataFrame:
    """Spreadsheets leave spaces after names, and empty rows and columns around the table."""
    data = data.rename(columns=lambda name: str(name).strip())
    is_unnamed = data.columns.str.fullmatch(_NO_NAME)
    data = data.loc[:, ~is_unnamed | data.notna().any().to_numpy()]
    return data.dropna(how="all").reset_index(drop=True)


def _require_header(
    data: pd.DataFrame, path: Path, needs: Iterable[str], flags: Iterable[str]
) -> None:
    if data.empty:
        raise InputError(f"'{path}' has no rows of data.")
    if "sep" in flags and data.shape[1] == 1:
        raise InputError(
            f"'{path}' does not split into columns. Every line needs as many fields as the header: "
            "check for stray separators, quotes and notes, or give --sep and --skip-rows."
        )
    if "sheet" in flags and data.shape[1] == 1:
        raise InputError(f"That sheet of '{path}' has one column. Name another with --sheet.")
    absent = [name for name in needs if name not in data]
    if "skip_rows" in flags and data.head(_TITLE_ROWS).isin(absent).any(axis=None):
        raise InputError(
            f"The column names of '{path}' are not in its first row. Give the number of rows "
            "above them, empty ones included, with --skip-rows."
        )
    # The library's message would list these "names", which are a participant's values.
    if absent and "skip_rows" in flags and data.columns.str.fullmatch(_VALUE).mean() > 0.25:
        raise InputError(
            f"'{path}' has no column {absent[0]!r}, and its first full row looks like values. "
            "Every column needs a name: from R, write the table with row.names = FALSE."
        )


def _read_csv(path: Path, options: Namespace) -> pd.DataFrame:
    import duckdb

    try:
        with path.open(encoding=options.encoding or "utf-8-sig") as file:
            after_title = islice(file, options.skip_rows, None)
            lines = dropwhile(lambda line: not line.strip(_EMPTY_CELLS), after_title)
            text = "".join(line for line in lines if not line.isspace())
    except UnicodeError as error:
        raise InputError(
            f"'{path}' is not {options.encoding or 'UTF-8'} text. Name its encoding: Excel on "
            "Windows often needs --encoding cp1252, and its Unicode text --encoding utf-16."
        ) from error
    data = duckdb.connect().read_csv(
        io.BytesIO(text.encode()),
        header=True,
        sep=options.sep,
        decimal=options.decimal or ".",
        thousands=options.thousands,
        na_values=_missing_marks(options),
        # Left to itself, DuckDB drops rows that start with #, and types by the first rows.
        comment="",
        sample_size=-1,
        auto_type_candidates=["BIGINT", "DOUBLE", "VARCHAR"],
    )
    return _refusing_points(data.df(), options)


def _read_excel(path: Path, options: Namespace) -> pd.DataFrame:
    return pd.read_excel(
        path,
        options.sheet or 0,
        skiprows=options.skip_rows,
        na_values=_missing_marks(options),
        keep_default_na=False,
    )


def _read_parquet(path: Path, options: Namespace) -> pd.DataFrame:
    """pandas makes an index of the columns that were one when it wrote the file."""
    data = pd.read_parquet(path)
    return data.reset_index([x for x in data.index.names if x is not None and x not in data])


def _read_sas(path: Path, options: Namespace) -> pd.DataFrame:
    return pd.read_sas(path, encoding=options.encoding or "utf-8").replace(SAS_ZERO, 0.0)


def _read_spss(path: Path, options: Namespace) -> pd.DataFrame:
    """pandas sorts the labels by the alphabet, which must not pass for a declared order."""
    data = pd.read_spss(path)
    labelled = data.select_dtypes("category")
    words = [x for x in labelled if labelled[x].cat.categories.inferred_type == "string"]
    return data.astype(dict.fromkeys(words, object))


def _missing_marks(options: Namespace) -> list[str]:
    return ["", *(options.na or ["NA"])]


def _refusing_points(data: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    """With decimal commas, 1.234 is left as text, which the library would read as a fraction."""
    if options.decimal == ",":
        texts = data.select_dtypes(exclude="number").astype(str)
        pointed = [
            x for x in texts if texts[x].str.fullmatch(r"\s*-?\d+(\.\d{3})+(,\d+)?\s*").any()
        ]
        if pointed:
            raise InputError(
                f"The decimal mark is a comma, but numbers in {listing(pointed)} have points. If "
                "those mark thousands, add --thousands ."
            )
    return data


_CSV = _read_csv, ("sep", "decimal", "thousands", "encoding", "skip_rows", "na")
_EXCEL = _read_excel, ("skip_rows", "na", "sheet")
_SAS = _read_sas, ("encoding",)
#: By ending, the reader and the flags that it takes.
_READERS: dict[str, tuple[Callable[[Path, Namespace], pd.DataFrame], tuple[str, ...]]] = {
    ".csv": _CSV,
    ".tsv": _CSV,
    ".txt": _CSV,
    ".parquet": (_read_parquet, ()),
    ".xlsx": _EXCEL,
    ".xls": _EXCEL,
    ".dta": (lambda path, _: pd.read_stata(path), ()),
    ".sas7bdat": _SAS,
    ".xpt": _SAS,
    ".sav": (_read_spss, ()),
}
