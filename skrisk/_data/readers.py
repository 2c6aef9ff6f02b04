"""Take one column's cells out of NumPy, pandas, or any library that narwhals knows."""

import datetime
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skrisk._data.cells import (
    FINAL_LEVELS,
    Cells,
    as_numeric,
    date_error,
    interpret,
    no_variable,
    with_limits_as_values,
)
from skrisk._data.columns import Column, Numeric
from skrisk._data.text import is_number
from skrisk._solvers.rows.partitions import refuse_gathering
from skrisk._typing import Floats, VectorLike
from skrisk.exceptions import InputError


def read_vector(
    values: VectorLike,
    name: str,
    kind: str = "auto",
    codes: Collection[str] = (),
) -> Column:
    """Read a series, list or 1-D array.

    ``kind`` is "auto", "factor", "numeric", "days" for numbers or durations, or "assay" for numbers
    with detection limits. The labels in ``codes`` stand for missing values.
    """
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        stored = _from_pandas(
            name, values if isinstance(values, pd.Series) else pd.Series(values), kind
        )
    elif nw.dependencies.is_into_series(values) or isinstance(values, nw.Series):
        stored = _from_narwhals(name, nw.from_native(values, series_only=True), kind)
    else:
        array = keeping_missing(values)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"{name} must hold one value per row, but has shape {array.shape}.")
        stored = _from_array(name, array, kind)
    if isinstance(stored, Cells):
        stored = with_limits_as_values(stored, codes) if kind == "assay" else stored
        kind = "numeric" if kind in ("days", "assay") else kind
        return interpret(name, stored, kind=kind, codes=codes)
    if numbers := [float(code) for code in codes if is_number(code)]:
        stored = np.where(np.isin(stored, np.array(numbers, stored.dtype)), np.nan, stored)
    return as_numeric(name, stored)


def read_numbers(values: VectorLike, name: str, kind: str = "numeric") -> Floats:
    """A new float64 array, with NaN where missing."""
    column = read_vector(values, name, kind)
    assert isinstance(column, Numeric)
    return column.values.astype(float)


def require_aligned(**inputs: Any) -> None:
    """Rows are paired by position, which pandas objects in different orders would not expect."""
    indexed = [(k, x.index) for k, x in inputs.items() if isinstance(x, pd.Series | pd.DataFrame)]
    for name, index in indexed[1:]:
        first, own = indexed[0]
        is_other = len(index) == len(own) and not index.equals(own)
        if is_other and index.isin(own).all() and own.isin(index).all():
            raise InputError(
                f"The index of {name} has the same labels as that of {first}, in another order. "
                "Rows are paired by position: to pair them by label pass "
                f"{name}.loc[{first}.index], and if the order is right pass {name}.to_numpy()."
            )


def is_dask(values: object) -> bool:
    return type(values).__module__.startswith("dask.")


def keeping_missing(values: Any) -> Any:
    """Convert to an array without unmasking cells or turning NaN into the text "nan"."""
    if is_dask(values):
        refuse_gathering()
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "fiu" else object), np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def _from_array(name: str, values: Any, kind: str) -> Floats | Cells:
    if values.dtype == object and kind == "days":
        is_duration = any(isinstance(cell, datetime.timedelta) for cell in values[:1000])
        values = pd.to_timedelta(values).to_numpy() if is_duration else values
    if values.dtype.kind == "m" and kind == "days":
        if np.datetime_data(values.dtype)[0] in ("M", "Y"):
            values = values.astype("timedelta64[s]")
        return np.asarray(values / np.timedelta64(1, "D"))
    if values.dtype.kind in "mM":
        raise date_error(name)
    if values.dtype.kind in "fiu" and kind != "factor":
        # float32 holds small integers exactly, in half the memory.
        is_narrow = values.dtype == np.float32 or values.dtype.itemsize <= 2
        return np.asarray(values, np.float32 if is_narrow else float)
    if values.dtype.kind == "f":
        as_numeric(name, values)
    return _factorize(name, values)


def _factorize(name: str, values: Any) -> Cells:
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "biu"
    if is_whole and len(values) and values.min() == 0 and values.max() == 1:
        # The commonest outcome needs no hash table.
        first = values[0]
        return Cells(
            (values != first).astype(np.intp), np.array([first, not first], values.dtype).tolist()
        )
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        is_stata = [isinstance(cell, pd.io.stata.StataMissingValue) for cell in values]
        if not any(is_stata):
            raise _nested_error(name) from None
        return _factorize(name, np.where(is_stata, None, values))
    # As a Python float, float32's 0.1 would be named 0.10000000149011612.
    return Cells(codes, list(distinct) if distinct.dtype == np.float32 else distinct.tolist())


def _nested_error(name: str) -> InputError:
    advice = "Split it into plain columns, or drop it."
    return no_variable(name, "holds lists or other nested values", advice)


def _from_pandas(name: str, series: Any, kind: str) -> Floats | Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_array(name, series.to_numpy(), kind)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.int32)
        cells = Cells(codes, dtype.categories.tolist(), True, True, bool(dtype.ordered))
        if isinstance(mark := dtype.categories.name, tuple):
            return replace(cells, is_final=True, order=mark)
        return replace(cells, is_final=mark == FINAL_LEVELS)
    if str(dtype).startswith("dictionary"):
        return _from_pandas(name, series.array.__arrow_array__().to_pandas(), kind)
    if dtype.kind == "m" and kind == "days":
        return _from_array(name, series.astype("timedelta64[us]").to_numpy(), kind)
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        raise date_error(name)
    if dtype.kind in "fiu" and kind != "factor":
        is_narrow = dtype.kind != "f" and dtype.itemsize <= 2
        return np.asarray(series.to_numpy(np.float32 if is_narrow else float, na_value=np.nan))
    return _factorize(name, series)


def _from_narwhals(name: str, series: Any, kind: str) -> Floats | Cells:
    dtype = series.dtype
    if dtype.is_temporal() and not (dtype == nw.Duration and kind == "days"):
        raise date_error(name)
    if dtype.is_nested():
        raise _nested_error(name)
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _from_pandas(name, series.to_native().to_pandas(), kind)
    if dtype.is_decimal():
        series = series.cast(nw.Float64)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return _from_array(name, series.to_numpy(), kind)
    text = series.cast(nw.String)
    # Only an Enum declares an order; a polars Categorical's depends on what else was loaded.
    is_enum = dtype == nw.Enum
    values = list(dtype.categories) if is_enum else text.drop_nulls().unique().sort().to_list()
    codes = np.full(len(text), -1)
    if values:
        positions = text.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32)
        codes = positions.fill_null(-1).to_numpy()
    return Cells(codes, values, dtype != nw.String, is_enum)
