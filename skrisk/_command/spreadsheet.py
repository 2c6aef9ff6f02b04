"""Read a sheet of a workbook, with every cell of the type in which it was saved."""

from typing import Any

import duckdb
import pandas as pd

from skrisk._command.header import TOP_ROWS, column_names, header_position, title_notes
from skrisk._command.request import FileTable, Request
from skrisk._command.spelling import with_numbers
from skrisk._text import listing
from skrisk.exceptions import InputError


def read_spreadsheet(request: Request) -> FileTable:
    options = request.options
    with pd.ExcelFile(request.path) as book:
        sheets, visible = book.sheet_names, [x for x in book.sheet_names if _is_visible(book, x)]
        if (sheet := options.sheet or [*visible, *sheets][0]) not in sheets:
            raise InputError(
                f"--sheet names {sheet!r}, but the sheets of '{request.path}' are "
                f"{listing(sheets, 10)}."
            )
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    cells = cells.iloc[options.skip_rows :].fillna("")
    cells = cells[(cells != "").any(axis=1)]
    top = [list(map(str, row)) for row in cells.head(TOP_ROWS).to_numpy()]
    at = header_position(top, request) if top else 0
    names = {cell.strip() for row in top[at : at + 1] for cell in row}
    others = [name for name in visible if name != sheet]
    if others and (absent := [name for name in request.needs if name not in names]):
        raise InputError(
            f"Sheet {sheet!r} of '{request.path}' has no column {absent[0]!r}. If the data are on "
            f"another sheet ({listing(others, 10)}), name it with --sheet."
        )
    if not top:
        return FileTable(cells)
    data = cells.iloc[at + 1 :].set_axis(column_names(top[at:], request), axis=1)
    marks = [""] if request.verbatim else request.missing_marks
    data = data.mask(data.map(lambda cell: str(cell).strip()).isin(marks))
    if not request.verbatim:
        data = _with_typed_numbers(data, request)
    notes = [f"Sheet {sheet!r} was read, of {len(sheets)}."] * (len(sheets) > 1)
    return FileTable(data, notes=notes + title_notes(top[:at], cells.index[at] + 1))


def _is_visible(book: Any, sheet: str) -> bool:
    if book.engine == "xlrd":
        return not book.book.sheet_by_name(sheet).visibility
    return bool(book.book[sheet].sheet_state == "visible")


def _with_typed_numbers(data: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The marks apply to numbers that were saved as text, and to no other cell."""
    is_text = data.map(lambda cell: isinstance(cell, str))
    if not (names := list(data.columns[is_text.any()])):
        return data
    text = data[names].where(is_text[names]).astype("string")
    with duckdb.connect() as database:
        cells = database.from_df(text.set_axis([f"c{at}" for at in range(len(names))], axis=1))
        # Like semicolons, numbers saved as text are a sign of another country's marks.
        read = with_numbers(cells, names, request, separator=";")
    read = read.astype(object).set_axis(data.index).set_axis(names, axis=1)
    return data.mask(is_text, read.reindex(columns=data.columns))
