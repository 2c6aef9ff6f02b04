"""Write tables to a workbook or a CSV file, in which no text can act as a formula."""

import csv
import datetime
import math
import os
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skrisk._text import listing, replacing, text_width, writable_file
from skrisk.epi._output.disclosure import disclosable
from skrisk.exceptions import InputError

# Excel's limits.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _LONGEST_TITLE = 1_048_576, 16_384, 32_767, 31
_NOT_IN_TITLES = re.compile(r"[\[\]:*?/\\]|^'|'$")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A spreadsheet that splits at semicolons or tabs starts a new cell after one.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NEGATIVE_NUMBER = re.compile(r" *-[\d.,]*\d([eE][-+]?\d+)? *")
_WIDEST_COLUMN = 60
# Excel rounds whole numbers from here on.
_TOO_LONG = 10**15


def write_tables(
    path: str | os.PathLike[str], tables: pd.DataFrame | Mapping[str, pd.DataFrame]
) -> Path:
    """Write tables for a spreadsheet, with every name, level and label kept as text.

    pandas' ``to_excel`` and ``to_csv`` would let a level such as ``=SUM(A1)`` run as a formula.
    A file that is already there is replaced only once the new one is complete. What would
    describe fewer than five people by more than their count is left blank.

    Parameters
    ----------
    path : str or path
        Ending in ``.xlsx`` or ``.csv``.
    tables : DataFrame, or dict of DataFrames by sheet name
        Of numbers, or of text from ``format_table``. A workbook lists their notes on a last
        sheet. A CSV file holds one table, with an apostrophe before text that starts like a
        formula.

    Returns
    -------
    Path

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table = pd.DataFrame({"n": [3]}, pd.Index(["=1+1"], name="level"))
    ...     path = epi.write_tables(pathlib.Path(folder, "table.csv"), table)
    ...     path.read_text("utf-8-sig").split()
    ['level,n', "'=1+1,3"]
    """
    sheets = {"Table": tables} if isinstance(tables, pd.DataFrame) else tables
    is_mapping = isinstance(sheets, Mapping) and len(sheets) > 0
    if not (is_mapping and all(isinstance(x, pd.DataFrame) for x in sheets.values())):
        raise InputError(
            "tables must be a DataFrame, or a dict of them by sheet name. Pass one of a result's "
            "tables, such as result.curve."
        )
    target, suffix = writable_file(path), Path(path).suffix.lower()
    if suffix not in (".xlsx", ".csv"):
        raise InputError(f"path must end in .xlsx or .csv, not {Path(path).name!r}.")
    if suffix == ".csv" and len(sheets) > 1:
        raise InputError(
            f"A CSV file holds one table, but there are {listing(sheets)}. Name an .xlsx file."
        )
    sheets = {name: disclosable(table) for name, table in sheets.items()}
    with replacing(target) as draft:
        (_write_csv if suffix == ".csv" else _write_workbook)(draft, sheets)
    return target


def _rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    """The headings, then the body. Row numbers without a name are left out."""
    index, n_headings = table.index, table.columns.nlevels
    has_index = not (isinstance(index, pd.RangeIndex) and index.name is None)
    for level in range(n_headings):
        corner = index.names if level == n_headings - 1 else [None] * index.nlevels
        yield list(map(_cell, [*corner] * has_index + [*table.columns.get_level_values(level)]))
    for key, *values in table.itertuples(name=None):
        keys = list(key) if index.nlevels > 1 else [key]
        yield list(map(_cell, keys * has_index + values))


def _cell(value: Any) -> str | float | datetime.date | None:
    if pd.isna(value) is True or value is None:
        return None
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if isinstance(value, Real) and math.isfinite(value):
        return value if isinstance(value, int) else float(value)
    if isinstance(value, datetime.datetime) and value.tzinfo is None:
        return value.date() if value.time() == datetime.time() else value
    if type(value) is datetime.date:
        return value
    if isinstance(value, float) and value < 0:
        return "\N{MINUS SIGN}inf"
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", str(value))


def _write_csv(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    # Excel takes a file for UTF-8 only if it has the byte-order mark.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(map(_without_formula, row) for row in _rows(*sheets.values()))


def _without_formula(cell: object) -> object:
    is_text = isinstance(cell, str) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return _FORMULA_START.sub(r"\1'", str(cell)) if is_text else cell


def _write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.worksheets[0])
    notes = []
    for name, table in sheets.items():
        title = _add_sheet(book, str(name), table)
        notes += [(title, text) for text in table.attrs.get("notes", ())]
    if notes:
        _add_sheet(book, "Notes", pd.DataFrame(notes, columns=["sheet", "note"]))
    book.save(path)


def _add_sheet(book: Any, name: str, table: pd.DataFrame) -> str:
    from openpyxl.styles import Font

    n_headings = table.columns.nlevels
    if len(table) + n_headings > _MOST_ROWS or table.shape[1] + table.index.nlevels > _MOST_COLUMNS:
        raise InputError(f"Table {name!r} is larger than an Excel sheet. Write it as CSV.")
    sheet, bold = book.create_sheet(_title(name, book.sheetnames)), Font(bold=True)
    for row, values in enumerate(_rows(table), 1):
        for column, value in enumerate(values, 1):
            if isinstance(value, int) and abs(value) >= _TOO_LONG:
                value = str(value)
            cell = sheet.cell(row, column, value)
            if isinstance(value, float):
                # openpyxl would write 16 digits, and a float needs up to 17.
                cell.value, cell.data_type = repr(value), "n"
            elif isinstance(value, str):
                if len(value) > _MOST_CHARACTERS:
                    raise InputError(
                        f"Table {name!r} has text too long for Excel. Write it as CSV."
                    )
                # The prefix keeps the cell text even once somebody edits it.
                cell.data_type, cell.quotePrefix = "s", True
                size = sheet.column_dimensions[cell.column_letter]
                size.width = max(size.width, min(text_width(value) + 2, _WIDEST_COLUMN))
            if row <= n_headings:
                cell.font = bold
    sheet.freeze_panes = f"A{n_headings + 1}"
    return str(sheet.title)


def _title(name: str, taken: list[str]) -> str:
    """A name that Excel allows, and that no other sheet has in any letter case."""
    stem = _NOT_IN_TITLES.sub("_", _NOT_IN_XML.sub("_", name)[:_LONGEST_TITLE]) or "Table"
    title, used, count = stem, {x.casefold() for x in [*taken, "History"]}, 1
    while title.casefold() in used:
        count += 1
        title = f"{stem[: _LONGEST_TITLE - len(str(count)) - 1]} {count}"
    return title
