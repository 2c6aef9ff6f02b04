"""Pair the columns of a Dask frame, whose rows may come in another order at each evaluation."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._data.readers import is_dask
from skrisk._typing import TableLike, VectorLike
from skrisk.exceptions import InputError

# So many evenly spaced rows of a partition show whether its order has changed.
_MARKED_ROWS = 256
_REMEDY = "Call persist() on the whole frame, and take X, y and the weights from the result."


class _Derived(np.ndarray):
    """What ``make`` gave for one evaluation of lazy ``columns``. A part or a copy forgets them."""

    columns: Sequence[VectorLike] = ()
    make: Callable[..., NDArray[Any]]


def derived(make: Callable[..., NDArray[Any]], *columns: VectorLike) -> NDArray[Any]:
    """``make(*columns)`` in memory, such that ``in_fixed_order`` can still pair it with a frame."""
    if not any(map(_has_no_order, columns)):
        return make(*map(_gathered, columns))
    beside = next(filter(is_dask, columns))
    beside = beside.to_frame() if _is_series(beside) else beside
    array = make(*_from_one_evaluation(beside, columns)[1]).view(_Derived)
    array.columns, array.make = columns, make
    return array


def in_fixed_order(X: TableLike, *vectors: VectorLike) -> tuple[Any, ...]:
    """A lazy ``X`` that gives the same rows in every pass, then ``vectors`` in memory."""
    if not is_dask(X):
        return X, *vectors
    sources = [x.columns if isinstance(x, _Derived) else () for x in vectors]
    if not (any(sources) or any(map(_has_no_order, (X, *vectors)))):
        return X, *map(_gathered, vectors)
    columns = [own or [x] for x, own in zip(vectors, sources, strict=True)]
    X, found = _from_one_evaluation(X, [column for own in columns for column in own])
    computed = iter(found)
    return X, *(
        x.make(*(next(computed) for _ in own)) if own else next(computed)
        for x, own in zip(vectors, sources, strict=True)
    )


def _from_one_evaluation(X: TableLike, columns: Sequence[VectorLike]) -> tuple[Any, list[Any]]:
    """Dask holds the rows, and a partition that it has to make again is checked."""
    from dask.base import compute
    from dask.dataframe.utils import make_meta
    from dask.delayed import delayed

    given = {f"(column {at})": x for at, x in enumerate(columns) if _has_rows(x)}
    if not (hasattr(X, "assign") and all(map(_is_series, given.values()))):
        raise InputError(
            "These Dask rows have no fixed order, as after merge or shuffle, so they cannot be "
            f"paired with an array or a computed column. {_REMEDY}"
        )
    joined = X.assign(**given).persist()
    marks = compute(*map(delayed(_order_mark), joined.to_delayed()))
    joined = joined.map_partitions(_unchanged, marks, meta=make_meta(joined))
    values = joined[list(given)].compute().reset_index(drop=True)
    return joined[list(X.columns)], [
        values[f"(column {at})"].rename(x.name) if _has_rows(x) else x
        for at, x in enumerate(columns)
    ]


def _has_rows(values: object) -> bool:
    return not (values is None or np.isscalar(values))


def _is_series(values: object) -> bool:
    return is_dask(values) and hasattr(values, "to_frame")


def _gathered(values: VectorLike) -> VectorLike:
    if not is_dask(values):
        return values
    found = values.compute()
    return found.reset_index(drop=True) if isinstance(found, pd.Series) else found


def _has_no_order(values: Any) -> bool:
    """Whether it is lazy, and is shuffled or comes out differently in two evaluations."""
    if not is_dask(values):
        return False
    from dask.base import compute
    from dask.delayed import delayed

    chunks = (
        list(np.ravel(values.to_delayed())) if hasattr(values, "chunks") else values.to_delayed()
    )
    # A shuffle waits at a barrier for its pieces, and keeps them in the order of their arrival.
    if any("barrier" in str(key) for key in chunks[0].dask):
        return True
    probed = [chunks[at] for at in {0, len(chunks) // 2, len(chunks) - 1}]
    first, second = (compute(*map(delayed(_order_mark), probed)) for _ in range(2))
    return bool(first != second)


def _order_mark(chunk: TableLike) -> int:
    """A number that changes with a partition's rows or with their order."""
    rows = slice(None, None, 1 + len(chunk) // _MARKED_ROWS)
    cells = np.asarray(chunk.iloc[rows] if hasattr(chunk, "iloc") else chunk[rows])
    return zlib.crc32(repr(cells.tolist()).encode() if cells.dtype.hasobject else cells.tobytes())


def _unchanged(chunk: pd.DataFrame, marks: Sequence[int], partition_info: Any = None) -> Any:
    if _order_mark(chunk) != marks[partition_info["number"]]:
        raise InputError(
            "Dask lost a shuffled partition, and made it again in another order. Fit again, or "
            "write the frame to Parquet and read it back."
        )
    return chunk
