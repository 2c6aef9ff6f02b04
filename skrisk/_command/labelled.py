"""Read Stata, SPSS and SAS files, with their labels, dates and declared missing values."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skrisk._command.request import FileTable, Request
from skrisk._data import absent_level, label_of, unknown_levels
from skrisk._text import listing
from skrisk.exceptions import InputError

# pyreadstat knows date formats only by their full names, such as %td and DATE9. For the others,
# by the start of the name: NumPy's unit, how many of them are a step, and the origin.
_DATE_FORMATS = {
    r"%-?t?d|(?i:DATE(?!TIME|AMPM)|DDMMYY|MMDDYY|YYMM|MMYY)": ("D", 1, "1960-01-01"),
    r"(?i:MONYY|YYMON|WORDDAT|WEEKDAT|.8601DA)": ("D", 1, "1960-01-01"),
    r"(?i:DATETIME|DATEAMPM|.8601DT)": ("s", 1, "1960-01-01"),
    r"%-?t[cC]": ("ms", 1, "1960-01-01"),
    r"%-?tm": ("M", 1, "1960-01"),
    r"%-?tq": ("M", 3, "1960-01"),
    r"%-?th": ("M", 6, "1960-01"),
    r"(?i:MOYR|QYR|WKYR)": ("s", 1, "1582-10-14"),
}


def read_labelled(read: Callable[..., Any], request: Request) -> FileTable:
    """``read`` is pyreadstat's function for the format."""
    encoding = request.options.encoding
    keywords: dict[str, Any] = {"encoding": encoding and codecs.lookup(encoding).name}
    if request.verbatim and request.path.suffix.lower() in (".dta", ".sav", ".sas7bdat"):
        keywords["user_missing"] = True
    try:
        with request.path.open("rb") as file:
            data, about = read(file, **keywords)
    except UnicodeError as error:
        raise InputError(
            f"'{request.path}' does not say how its text is encoded, and it is not UTF-8. Name "
            "the encoding: SAS on Windows often needs --encoding cp1252."
        ) from error
    table, columns = FileTable(data, _distinct(about.column_names_to_labels)), {}
    for name, cells in data.items():
        cells = _as_stored(cells, about.readstat_variable_types[name], request)
        cells = _with_dates(cells, about.original_variable_types[name] or "")
        if value_labels := about.variable_value_labels.get(name):
            is_ordered = about.variable_measure.get(name) != "nominal"
            cells = _labelled(cells, _distinct(value_labels), is_ordered, request, table)
        columns[name] = _without_points(cells) if request.verbatim else cells
    table.data = pd.DataFrame(columns)
    return table


def _as_stored(cells: pd.Series, stored_type: str, request: Request) -> pd.Series:
    """Undo pyreadstat's widening, which shows Stata's 27.1 as 27.100000381."""
    kind = pd.api.types.infer_dtype(cells)
    if stored_type == "string":
        return cells.mask(cells == "")
    if kind in ("integer", "integer-na", "floating", "mixed-integer-float", "empty"):
        return cells.astype(np.float32 if stored_type == "float" else float)
    # A lettered missing value comes without its point.
    return cells.map(lambda x: f".{x}" if isinstance(x, str) else x) if request.verbatim else cells


def _with_dates(cells: pd.Series, display_format: str) -> pd.Series:
    for pattern, (unit, step, origin) in _DATE_FORMATS.items():
        if cells.dtype.kind == "f" and re.match(pattern, display_format):
            steps = (step * cells.to_numpy(float)).astype(f"timedelta64[{unit}]")
            dates = (np.datetime64(origin) + steps).astype("datetime64[us]")
            return pd.Series(dates, cells.index, name=cells.name)
    return cells


def _without_points(cells: pd.Series) -> pd.Series:
    """These formats store every number as a float, but show the whole ones without a point."""
    if cells.dtype.kind not in "fO":
        return cells
    values = cells.astype(str).astype(float) if cells.dtype == np.float32 else cells
    shown = [int(x) if isinstance(x, float) and x.is_integer() else x for x in values]
    return pd.Series(shown, cells.index, dtype=object)


def _distinct(given: Mapping[Any, str | None]) -> dict[Any, str]:
    """Codes or columns that share a label stay apart: "Fair (2)" and "Fair (3)"."""
    labels = {code: label for code, text in given.items() if (label := label_of(text or ""))}
    counts = Counter(labels.values())
    return {
        code: text if counts[text] == 1 else f"{text} ({label_of(code)})"
        for code, text in labels.items()
    }


def _labelled(
    cells: pd.Series,
    labels: Mapping[Any, str],
    is_ordered: bool,
    request: Request,
    table: FileTable,
) -> pd.Series:
    """A factor if most of the values have a label, and otherwise the numbers themselves."""
    name, declared = str(cells.name), request.missing_codes(str(cells.name))
    if not request.verbatim:
        missing = set(map(label_of, declared or ()))
        spellings = {x: {label_of(x), labels.get(x)} for x in cells.dropna().unique()}
        cells = cells.mask(cells.isin([x for x, names in spellings.items() if names & missing]))
    codes = cells.dropna().unique().tolist()
    used = {code: labels[code] for code in codes if code in labels}
    unknown = unknown_levels(list(used.values()))
    if _is_factor(name, len(used) - len(unknown), len(codes) - len(unknown), labels, request):
        if request.verbatim:
            return cells.astype(object).map(lambda code: labels.get(code, code))
        return _as_factor(cells, {x: used.get(x, label_of(x)) for x in sorted(codes)}, is_ordered)
    if request.verbatim or not request.uses(name) or name in request.factors:
        return cells
    if unknown and declared != []:
        seen = f"has values labelled {listing(unknown)}, which the file does not declare missing"
        question = request.code_question(name, seen, (x for x in used if used[x] in unknown))
        table.questions.append(question)
    elif used:
        table.notes.append(
            f"Column {name!r} is read as numbers, without its labels ({listing(used.values())}). "
            "If it is a factor, name it in --categorical-features."
        )
    return cells


def _is_factor(
    name: str, n_labelled: int, n_values: int, labels: Mapping[Any, str], request: Request
) -> bool:
    if name not in request.factors:
        return name not in request.continuous and 2 * n_labelled > n_values
    # A model knows its levels by their labels or by their codes, as its training file had them.
    known = request.factors[name]
    return not known or not set(known).isdisjoint(labels.values())


def _as_factor(cells: pd.Series, levels: Mapping[Any, str], is_ordered: bool) -> pd.Series:
    """Levels are in the order of their codes, but 1 for yes and 2 for no is not an order."""
    text, order = cells.map(levels), list(dict.fromkeys(levels.values()))
    if absent_level(order) not in (None, *order[:1]):
        return text
    return text.astype(pd.CategoricalDtype(order, ordered=is_ordered))
