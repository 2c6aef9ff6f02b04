"""Find the column names among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from skrisk._command.request import Request
from skrisk._text import listing
from skrisk.exceptions import InputError

#: The rows, not counting empty ones, among which the header is sought.
TOP_ROWS = 25
#: The start of the name that a column without one is given.
UNNAMED = "Unnamed: "
_VALUE = re.compile(r"-?\d[\d.,:/ _-]*")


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
