"""Read the user's file: one library call for each format, chosen by the file's ending.

Readers deliver the cells as they were saved. The input layer decides what each column is.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat

from skrisk._checks import refuse
from skrisk._command.grids import UNNAMED, read_delimited, read_spreadsheet
from skrisk._command.labelled import read_labelled
from skrisk._command.options import Section, flag, given
from skrisk._command.outputs import say, tell
from skrisk._command.request import FileTable, Request
from skrisk._data import Table
from skrisk.exceptions import InputError

_WHOLE_WITH_POINT = re.compile(r"-?[1-9]\d{0,14}\.0|0\.0")


def read_table(request: Request) -> FileTable:
    """The file's table, without its empty rows.

    The index is the same for the same row, whether or not the request is ``verbatim``.
    """
    path, table = request.path, _read(request)
    data = _without_blanks(table.data.reset_index(drop=True))
    if data.empty:
        raise InputError(f"'{path}' has no rows of data.")
    _refuse_second_header(data, request)
    if not request.verbatim:
        for name in data.select_dtypes(exclude=["number", "bool", "category"]):
            data[name] = _typed(data[name], request)
    return replace(table, data=data)


def read_aloud(request: Request, *, is_strict: bool = True) -> FileTable:
    """Say what was read and, if ``is_strict``, refuse a file that leaves questions open."""
    table = read_table(request)
    refuse(table.questions if is_strict else ())
    n_rows, n_columns = table.data.shape
    tell(request.options, f"Read {n_rows:,} rows and {n_columns:,} columns from {request.path}.")
    say(*table.notes)
    return table


def without_ignored(data: pd.DataFrame, ignored: list[str] | None) -> pd.DataFrame:
    return data.drop(columns=data.columns[Table(data).positions(ignored, "--ignore")])


def _read(request: Request) -> FileTable:
    if not (path := request.path).is_file():
        raise InputError(f"There is no file '{path}'.")
    name = path.name.lower()
    if (ending := next((x for x in _READERS if name.endswith(x)), None)) is None:
        raise InputError(f"'{path.name}' must end in one of {', '.join(_READERS)}.")
    read, flags = _READERS[ending]
    for option in given(request.options, Section.READING):
        if option not in (*flags, "ignore"):
            raise InputError(f"{flag(option)} does not apply to a {ending} file. Leave it out.")
    if not path.stat().st_size:
        raise InputError(f"'{path}' is empty. Export the table again.")
    try:
        return read(request)
    except ImportError as error:
        raise InputError(
            f"Reading a {ending} file needs an extra: pip install 'skrisk[files]'"
        ) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # Each library has errors of its own. Their later lines may quote a participant's row.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"'{path}' cannot be read as a {ending} file. {reason}") from error


def _without_blanks(data: pd.DataFrame) -> pd.DataFrame:
    """Spreadsheets leave spaces after names, and empty rows and columns around the table."""
    data, has_value = data.rename(columns=lambda name: str(name).strip()), data.notna().to_numpy()
    is_unnamed = np.array([name.startswith(UNNAMED) for name in data.columns], dtype=bool)
    rows, columns = has_value.any(axis=1), ~is_unnamed | has_value.any(axis=0)
    return data if rows.all() and columns.all() else data.loc[rows, columns]


def _refuse_second_header(data: pd.DataFrame, request: Request) -> None:
    """Exports that were pasted together may not have their columns in the same order."""
    named = [at for at, name in enumerate(data.columns) if not name.startswith(UNNAMED)]
    rows = np.arange(len(data))
    for at in named:
        if data.dtypes.iloc[at].kind != "O" or not len(rows):
            return
        rows = rows[data.iloc[rows, at].astype(str).str.strip().isin(data.columns).to_numpy()]
    if len(named) > 1 and len(rows):
        raise InputError(
            f"Row {rows[0] + 1:,} of the data in '{request.path}' repeats the column names, as if "
            "two tables were joined. Check that their columns agree, and delete that row."
        )


def _typed(cells: pd.Series, request: Request) -> pd.Series:
    """pandas writes the code 2 as 2.0 in a column that has missing values."""
    has_no_levels = request.factors.get(str(cells.name)) == ()
    if has_no_levels and all(_WHOLE_WITH_POINT.fullmatch(str(x)) for x in cells.dropna().unique()):
        return cells.astype(float)
    return cells.infer_objects()


def _read_parquet(request: Request) -> FileTable:
    """pandas makes an index of the columns that were one when it wrote the file."""
    # NumPy's dtypes would round long IDs in a column that has missing values.
    keywords = {"dtype_backend": "numpy_nullable"} if request.verbatim else {}
    data = pd.read_parquet(request.path, **keywords)
    indexes = [name for name in data.index.names if name is not None and name not in data]
    return FileTable(data.reset_index(indexes))


_MARKS = ("decimal", "thousands", "skip_rows", "na")
_CSV = read_delimited, ("sep", "encoding", *_MARKS)
_EXCEL = read_spreadsheet, ("sheet", *_MARKS)
#: By ending, the reader and the flags that it takes.
_READERS: dict[str, tuple[Callable[[Request], FileTable], tuple[str, ...]]] = {
    **{ending + packed: _CSV for packed in ("", ".gz") for ending in (".csv", ".tsv", ".txt")},
    ".parquet": (_read_parquet, ()),
    ".xlsx": _EXCEL,
    ".xls": _EXCEL,
    ".dta": (partial(read_labelled, pyreadstat.read_dta), ("encoding",)),
    ".sas7bdat": (partial(read_labelled, pyreadstat.read_sas7bdat), ("encoding",)),
    ".xpt": (partial(read_labelled, pyreadstat.read_xport), ("encoding",)),
    ".sav": (partial(read_labelled, pyreadstat.read_sav), ("encoding",)),
}
