"""Put columns that have been read back together as a table."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skrisk._data.carried import carrying
from skrisk._data.cells import FINAL_LEVELS
from skrisk._data.columns import Column, Factor, Numeric
from skrisk._data.sklearn_private import output_config
from skrisk._data.table import Table
from skrisk._typing import TableLike
from skrisk.exceptions import InputError


def as_categorical(factor: Factor) -> pd.Categorical:
    """A categorical that reads back with the same reference and order."""
    order = factor.order or ()
    is_displaced = factor.levels[: len(order)] != order
    levels = pd.Index(factor.levels, name=order if is_displaced else FINAL_LEVELS)
    is_ordered = len(order) > 2 and not is_displaced
    return pd.Categorical.from_codes(factor.codes.copy(), levels, ordered=is_ordered)


def as_pandas(columns: Iterable[Column], index: Any = None) -> pd.DataFrame:
    """A new frame of floats and categoricals, which reads back as the same columns."""
    cells, blanks = {}, dict[str, str]()
    for x in columns:
        cells[x.name] = x.values.copy() if isinstance(x, Numeric) else as_categorical(x)
        blanks |= {x.name: x.blanks} if x.blanks else {}
    return carrying(pd.DataFrame(cells, index, copy=False), blanks=blanks)


def shaped_like(table: Table, columns: Iterable[Column]) -> TableLike:
    """The same kind of table as ``table``, with its labels, holding these complete columns."""
    if table.is_pandas:
        frame, labels = as_pandas(columns, table.source.index), table.source.columns
        if len(added := frame.columns[table.n_columns :]):
            # scikit-learn refuses names of which only some are text.
            labels = labels.append(added) if table.has_names else pd.RangeIndex(frame.shape[1])
        return frame.set_axis(labels, axis=1)
    if not table.is_frame:
        return as_pandas(columns).to_numpy()
    backend = nw.get_native_namespace(table.source)
    # narwhals.from_dict would turn an Enum into a Categorical, which has no order of levels.
    whole = nw.from_native(table.source, eager_only=True)
    return whole.with_columns([_series(column, backend) for column in columns]).to_native()


def with_categoricals(table: Table) -> Table:
    """A frame with its factors as categoricals, so that any of its rows read as all of them do."""
    factors = {}
    for position in table.possible_factors() if table.is_frame else ():
        # Columns that are no variables are for the estimator to judge.
        with suppress(InputError):
            if isinstance(column := table.read(position), Factor):
                factors[position] = column
    if not factors:
        return table
    if not table.is_pandas:
        frame = nw.from_native(table.source, eager_only=True)
        columns = [_series(factor, frame.implementation) for factor in factors.values()]
        return Table(frame.with_columns(columns).to_native())
    # This copy shares the other columns only where pandas copies on writing.
    source = table.source.assign()
    for position, factor in factors.items():
        source.isetitem(position, as_categorical(factor))
    return Table(source)


def as_configured(transformer: Any, output: TableLike) -> TableLike:
    """Convert a frame as ``set_output`` asks; scikit-learn would lose the order of levels."""
    wanted = output_config("transform", transformer)["dense"]
    if wanted == "default" or not nw.dependencies.is_into_dataframe(output) or not output.shape[1]:
        return output
    frame = nw.from_native(output, eager_only=True)
    if frame.implementation == nw.Implementation.from_string(wanted):
        return output
    table, kinds = Table(output), frame.schema.dtypes()
    factors = [
        table.factor(at) for at, kind in enumerate(kinds) if kind in (nw.Categorical, nw.Enum)
    ]
    if wanted == "pandas":
        return frame.to_pandas().assign(**as_pandas(factors))
    converted = nw.from_native(frame.to_polars(), eager_only=True)
    return converted.with_columns([_series(x, "polars") for x in factors]).to_native()


def _series(column: Column, backend: Any) -> Any:
    if isinstance(column, Numeric):
        return nw.new_series(column.name, column.values.copy(), backend=backend)
    labels = np.array([*column.levels, None], dtype=object)[column.codes].tolist()
    return nw.new_series(column.name, labels, nw.Enum(column.levels), backend=backend)
