"""Read a CSV file. DuckDB splits it into text, and is left nothing to guess."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import duckdb

from skrisk._command.header import TOP_ROWS, column_names, header_position, title_notes
from skrisk._command.request import FileTable, Request
from skrisk._command.spelling import with_numbers
from skrisk.exceptions import InputError

# Commas come last, as they also stand in names and numbers.
_SEPARATORS = "\t;|,"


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
