"""Trace the columns that fitted transformers make back to those that they were given."""

import re
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from skrisk._data import Table
from skrisk._pipelines.walk import steps
from skrisk._typing import Matrix, TableLike
from skrisk.exceptions import InputError

_MARK = re.compile(r"<(\d+)>")


class UntraceableError(InputError):
    """A transformer does not tell which columns its output comes from."""


def column_origins(transformers: list[Any], data: TableLike) -> Matrix:
    """A sparse row per output column, with 1 for each column of ``data`` that it is made from."""
    origins = sparse.eye_array(data.shape[1], format="csr")
    for transformer in transformers:
        output = transformer.transform(data)
        origins = _origins(transformer, data, output) @ origins
        data = output
    return sparse.csr_array(origins > 0, dtype=float)


def _origins(transformer: Any, data: TableLike, output: TableLike) -> Matrix:
    """The sources of each column of ``output`` among the columns of ``data``."""
    identity = sparse.eye_array(data.shape[1], format="csr")
    if hasattr(transformer, "get_support"):
        return identity[np.flatnonzero(transformer.get_support())]
    if isinstance(transformer, FeatureUnion):
        parts = [part for _, part in transformer.transformer_list if part != "drop"]
        return sparse.vstack([column_origins(steps(part), data) for part in parts])
    if isinstance(transformer, ColumnTransformer):
        return sparse.vstack(
            [
                column_origins(steps(part), Table(data).take_columns(at)) @ identity[at]
                if _is_table(columns)
                else identity[at * width]
                for part, columns, at, width in _branches(transformer, data)
            ]
        )
    sources = _sources_by_name(transformer, data, output)
    if sources is None:
        if output.shape[1] == data.shape[1]:
            return identity
        raise UntraceableError(
            f"The columns made by {type(transformer).__name__} cannot be traced to its input. "
            "Give it get_feature_names_out (in a FunctionTransformer, feature_names_out=)."
        )
    starts = np.cumsum([0, *map(len, sources)])
    entries = (np.ones(starts[-1]), np.concatenate(sources), starts)
    return sparse.csr_array(entries, shape=(len(sources), data.shape[1]))


def _is_table(columns: Any) -> bool:
    """One bare name gives a transformer a vector, such as text to count the words of."""
    return not np.isscalar(columns)


def _branches(fitted: Any, data: TableLike) -> list[tuple[Any, Any, list[int], int]]:
    """Each branch with output: its transformer, its columns, their positions, and its width."""
    everything = range(data.shape[1])
    numbers = pd.DataFrame([everything], columns=getattr(fitted, "feature_names_in_", None))
    branches, rest = [], set(everything)
    for name, part, columns in fitted.transformers_:
        if name == "remainder":
            positions = sorted(rest)
        else:
            positions = np.ravel(_safe_indexing(numbers, columns, axis=1)).tolist()
        rest -= set(positions)
        made = fitted.output_indices_[name]
        if made.stop > made.start:
            branches.append((part, columns, positions, made.stop - made.start))
    return branches


def _sources_by_name(transformer: Any, data: TableLike, output: TableLike) -> list[Any] | None:
    everything = range(data.shape[1])
    given = list(getattr(transformer, "feature_names_in_", [f"x{at}" for at in everything]))
    has_names = hasattr(transformer, "get_feature_names_out")
    made = transformer.get_feature_names_out() if has_names else getattr(output, "columns", None)
    position = {name: at for at, name in enumerate(getattr(data, "columns", given))}
    position |= {name: at for at, name in enumerate(given)}
    if made is not None and all(name in position for name in made):
        return [[position[name]] for name in made]
    if not has_names:
        return None
    # "age_group_x" might come from "age" or "age_group"; marks in place of names leave no doubt.
    marked = copy(transformer)
    marked.feature_names_in_ = np.array([f"\0<{at}>" for at in everything], dtype=object)
    sources = [
        sorted({int(found[1]) for part in name.split("\0")[1:] if (found := _MARK.match(part))})
        for name in marked.get_feature_names_out(marked.feature_names_in_)
    ]
    if isinstance(transformer, FunctionTransformer) and not all(sources):
        return None
    return [found or everything for found in sources]
