"""Read a file as a saved model needs it, and copy its cells beside the model's risks."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skrisk import LoadedModel
from skrisk._checks import Question, refuse, suspected_codes
from skrisk._command.files import read_aloud, read_table, without_ignored
from skrisk._command.grids import UNNAMED
from skrisk._command.request import FileTable, Request
from skrisk._data import Column, Numeric, Table, codes_outside, label_of
from skrisk._model_file import Input, model_inputs
from skrisk._text import listing
from skrisk.exceptions import InputError

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")


def request_for(model: LoadedModel, request: Request) -> Request:
    """Add the model's columns to a request."""
    inputs, codes = model_inputs(model.flat), dict(request.options.missing_codes or {})
    for own in inputs:
        if own.missing_codes and codes.get(own.column) != []:
            codes[own.column] = [*own.missing_codes, *codes.get(own.column, ())]
    factors = {x.column: x.levels for x in inputs if x.levels is not None}
    return replace(
        request,
        options=Namespace(**vars(request.options) | {"missing_codes": codes}),
        needs=request.needs or model.flat.columns,
        factors={**request.factors, **factors},
        continuous=set(model.flat.columns) - factors.keys(),
        used={*model.flat.columns, *request.words},
    )


def read_for(request: Request, model: object) -> FileTable:
    """For a saved model, make the declared codes missing, and refuse any others."""
    if not isinstance(model, LoadedModel):
        return read_aloud(request)
    table = read_aloud(request := request_for(model, request))
    data, ignored = table.data.copy(deep=False), request.options.ignore or ()
    if absent := [name for name in model.flat.columns if name not in data or name in ignored]:
        raise InputError(
            f"'{request.path}' has no column {listing(absent, 10)}, which the model needs. Its "
            f"columns are {listing((x for x in data if x not in ignored), 10)}."
        )
    declared = Table(data).by_position(request.options.missing_codes, "missing_codes")
    for at, codes in declared.items():
        cells, labels = data.iloc[:, at], set(map(label_of, codes))
        missing = [value for value in cells.unique() if label_of(value) in labels]
        data[cells.name] = cells.mask(cells.isin(missing))
    refuse(_questions(data, model, request))
    return replace(table, data=data)


def _columns(data: pd.DataFrame, model: LoadedModel) -> Iterator[tuple[Input, Column]]:
    inputs = model_inputs(model.flat)
    assays = [own.column for own in inputs if own.has_detection_limits]
    table = Table(data).declaring(None, None, detection_limits=assays)
    for own in inputs:
        kind = "numeric" if own.levels is None else "factor"
        yield own, table.read(table.names.index(own.column), kind)


def _questions(data: pd.DataFrame, model: LoadedModel, request: Request) -> Iterator[Question]:
    for own, column in _columns(data, model):
        if request.missing_codes(own.column) != [] and (codes := _new_codes(column, own)):
            seen = f"holds {', '.join(codes)}, which looks like a code for a missing value"
            yield request.code_question(own.column, seen, codes)


def _new_codes(column: Column, known: Input) -> list[str]:
    if isinstance(column, Numeric):
        outside = codes_outside(column, known.range) if known.range else ()
        codes = [*suspected_codes(column), *map(label_of, outside)]
        return list(dict.fromkeys(codes))
    if not known.levels:
        return []
    levels = list(dict.fromkeys([*known.levels, *column.spelt_as(known.levels).used().levels]))
    codes = suspected_codes(column.recoded(levels))
    # Levels that are numbered can have the codes of any number.
    with suppress(ValueError):
        numbers = np.array(levels, dtype=float)
        seen = numbers[: len(known.levels)]
        codes += map(label_of, codes_outside(Numeric("", numbers), (seen.min(), seen.max())))
    return [code for code in dict.fromkeys(codes) if code not in known.levels]


def imputed_shares(data: pd.DataFrame, model: LoadedModel) -> Iterator[str]:
    """A line for each column whose missing values the model allows for."""
    handled = "were imputed" if model.flat.imputer else "have an effect of their own"
    for own, column in _columns(data, model):
        if own.takes_missing and (count := int(column.missing.sum())):
            share = f"{count:,} of {len(data):,} rows ({count / len(data):.1%})"
            yield f"Missing values of {own.column!r} {handled} in {share}."


def copy_with(risks: pd.Series, request: Request, output: Path) -> pd.DataFrame:
    """The file's cells as they were saved, beside the risks of the rows of ``read_table``."""
    table = read_table(replace(request, verbatim=True))
    cells = without_ignored(table.data, request.options.ignore)
    for name, column in cells.items():
        if column.dtype == np.float32:
            cells[name] = column.astype(str).astype(float)
        elif table.is_all_text and output.suffix.lower() == ".xlsx":
            cells[name] = _as_spreadsheet_numbers(column, request.missing_marks)
    cells = pd.concat([cells, risks.reindex(cells.index)], axis=1).reset_index(drop=True)
    return cells.rename(columns=lambda name: "" if name.startswith(UNNAMED) else name)


def _as_spreadsheet_numbers(text: pd.Series, marks: Sequence[str]) -> pd.Series:
    """A column stays text if a number would show any of its cells otherwise: 007, 410.10."""
    numbers: dict[str, float] = {}
    for cell in set(text.dropna()) - set(marks):
        try:
            numbers[cell] = int(cell) if _WHOLE.fullmatch(cell) else float(cell)
        except ValueError:
            return text
        if repr(numbers[cell]) != cell or not np.isfinite(numbers[cell]):
            return text
    return pd.Series([numbers.get(cell, cell) for cell in text], text.index, dtype=object)
