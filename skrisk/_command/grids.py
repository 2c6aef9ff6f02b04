"""Read a CSV file or a sheet: find the column names, and leave the libraries nothing to guess.

DuckDB only splits a CSV file into text. A sheet's cells keep the type in which they were saved.
"""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import duckdb
import pandas as pd

from skrisk._command.request import FileTable, Request
from skrisk._command.spelling import with_numbers
from skrisk._text import listing
from skrisk.exceptions import InputError

#: The rows, not counting empty ones, among which the header is sought.
TOP_ROWS = 25
#: The start of the name that a column without one is given.
UNNAMED = "Unnamed: "
_VALUE = re.compile(r"-?\d[\d.,:/ _-]*")
# Commas come last, as they also stand in names and numbers.
_SEPARATORS = "\t;|,"


def header_position(rows: Sequence[Sequence[str]], request: Request) -> int:
    """The row with the needed names, if all above it have fewer cells, as titles do.

    Failing that, it is the first row with two cells. No row is skipped beyond ``--skip-rows``.
    """
    sizes = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(sizes):
        raise InputError(f"'{request.path}' has no rows of data.")
    needs = {name.casefold() for name in request.needs}
    for at, row in enumerate(rows):
        is_named = needs & {cell.strip().casefold() for cell in row}
        is_below_titles = sizes[at] > max(sizes[:at], default=0)
        if is_below_titles and (is_named or request.options.skip_rows is not None):
            return at
    return next((at for at, size in enumerate(sizes) if size > 1), sizes.index(max(sizes)))


def column_names(rows: Sequence[Sequence[str]], request: Request) -> list[str]:
    """The names in the first of ``rows`` as they were typed, without spaces around them."""
    names = [cell.strip() or f"{UNNAMED}{at}" for at, cell in enumerate(rows[0])]
    absent = [name for name in request.needs if name not in names]
    # Later messages would list these "names", which are a participant's values.
    if absent and sum(bool(_VALUE.fullmatch(name)) for name in names) > len(names) / 4:
        raise InputError(
            f"'{request.path}' has no column {absent[0]!r}, and its first row looks like values. "
            "Put a row of column names above the data."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        if len(absent) == len(request.needs) > 0:
            raise InputError(
                f"'{request.path}' has no column {absent[0]!r}, and its first row repeats a name. "
                "If the column names are in a later row, count those above it in --skip-rows."
            )
        raise InputError(
            f"'{request.path}' has several columns named {listing(repeated)}. Rename or delete "
            "the copies."
        )
    if _starts_with_words([row for row in rows[1:] if any(row)], request):
        raise InputError(
            f"The row below the column names of '{request.path}' has words where the other rows "
            "have numbers. If it holds units or descriptions, delete it; if its words mark missing "
            "values, name them in --na; if it holds the real names, give --skip-rows."
        )
    return names


def _starts_with_words(rows: Sequence[Sequence[str]], request: Request) -> bool:
    """Whether the first row has no number, and words in several columns of numbers."""
    n_columns = 0
    for column in zip(*rows, strict=False):
        first, *others = (cell.strip() for cell in column)
        if _VALUE.fullmatch(first):
            return False
        values = [cell for cell in others if cell not in request.missing_marks]
        is_numbers = len(values) > 2 and all(map(_VALUE.fullmatch, values))
        n_columns += is_numbers and first not in request.missing_marks
    return n_columns > 1


def title_notes(above: Sequence[Sequence[str]], number: int) -> list[str]:
    """Say that the rows ``above`` the header, which is row ``number``, were passed over."""
    if not any(cell.strip() for row in above for cell in row):
        return []
    return [f"The column names are in row {number}. The rows above it were taken for a title."]


def read_delimited(request: Request) -> FileTable:
    path, options = request.path, request.options
    n_skipped = options.skip_rows or 0
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opened(path, "rt", encoding=options.encoding or "utf-8-sig") as file:
            lines = islice(file, n_skipped, None)
            top = _top(lines)
            separator = _separator(top, options.sep)
            rows, last_lines = zip(*_split(top, separator) or [([], 0)], strict=True)
            at = header_position(rows, request)
            end = last_lines[at]
            body = _body(chain(top[end:], lines), separator)
    except UnicodeError as error:
        raise InputError(
            f"'{path}' is not {options.encoding or 'UTF-8'} text. Name its encoding: Excel on "
            "Windows often needs --encoding cp1252, and its Unicode text --encoding utf-16."
        ) from error
    names = column_names(rows[at:], request)
    try:
        with duckdb.connect() as database:
            cells = database.read_csv(
                body,
                auto_detect=False,
                header=False,
                columns={f"c{at}": "VARCHAR" for at in range(len(names))},
                sep=separator,
                quotechar='"',
                escapechar='"',
                comment="",
                na_values=[""] if request.verbatim else request.missing_marks,
            )
            if request.verbatim:
                data = cells.df()
            else:
                data = with_numbers(cells, names, request, separator)
    except duckdb.InvalidInputException as error:
        raise _line_error(str(error), request, len(names), n_skipped + end) from None
    notes = title_notes(rows[:at], n_skipped + end)
    return FileTable(data.set_axis(names, axis=1), notes=notes, is_all_text=True)


def _is_empty(line: str, separators: str) -> bool:
    return not line.strip(separators + " \t\n")


def _top(lines: Iterator[str]) -> list[str]:
    """The first lines, without the byte-order mark that an explicit encoding leaves."""
    top, n_full = [], 0
    while n_full < TOP_ROWS and (line := next(lines, "")):
        top.append(line.removeprefix("\ufeff"))
        n_full += not _is_empty(line, _SEPARATORS)
    return top


def _split(lines: Sequence[str], separator: str) -> list[tuple[list[str], int]]:
    """Each row's cells, and the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(cells, reader.line_num) for cells in reader]


def _separator(top: Sequence[str], given: str | None) -> str:
    """The one that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        widths = Counter(len(cells) for cells, _ in _split(top, separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    if given is None:
        best = max(_SEPARATORS, key=agreement)
        return best if agreement(best) else ","
    if len(separator := given.replace(r"\t", "\t")) != 1:
        raise InputError(f"--sep takes one character, not {given!r}.")
    return separator


def _body(lines: Iterable[str], separator: str) -> io.BytesIO:
    """UTF-8 with one kind of line end. Empty rows stay as blank lines, so that lines count."""
    body = io.BytesIO()
    body.writelines(b"\n" if _is_empty(line, separator) else line.encode() for line in lines)
    body.seek(0)
    return body


def _line_error(message: str, request: Request, width: int, header_line: int) -> InputError:
    """DuckDB's own message quotes a participant's row."""
    line = re.search(r"on Line: (\d+)", message)
    place = f"Line {header_line + int(line[1]):,}" if line else "A line"
    if "Expected Number of Columns" not in message:
        return InputError(
            f"{place} of '{request.path}' cannot be split into cells. Check that each quotation "
            "mark is closed, and that one within a quoted cell is doubled."
        )
    return InputError(
        f"{place} of '{request.path}' does not have as many fields as the header in line "
        f"{header_line}, which has {width:,}. Check it for a stray or missing separator, a note, "
        "or the start of a second table. If the header is misread, give --sep or --skip-rows; "
        "from R, write the table with row.names = FALSE."
    )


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
