"""What terms learn from all of a Dask table's partitions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skrisk._data.columns import missing_error
from skrisk._data.partitioned import PartitionedTable
from skrisk._data.scales import require_usable_scale
from skrisk._data.table import Table
from skrisk._terms.kinds import FactorTerm, MainTerm, OmittedTerm
from skrisk._typing import Floats


def checked_on_all_rows(
    table: PartitionedTable, main: Sequence[MainTerm], weights: Floats
) -> list[MainTerm]:
    """Refuse missing values anywhere, and give each factor its levels' true shares."""
    found = table.total(partial(_tallied, main), weights)
    if (missing := found[: len(main)]).any():
        raise missing_error(
            {main[at].name: int(missing[at]) for at in np.flatnonzero(missing).tolist()}
        )
    sizes = [len(term.levels) if isinstance(term, FactorTerm) else 0 for term in main]
    counts = np.split(found[len(main) :], np.cumsum(sizes)[:-1])
    return [
        replace(term, shares=own / own.sum()) if isinstance(term, FactorTerm) else term
        for term, own in zip(main, counts, strict=True)
    ]


def _tallied(main: Sequence[MainTerm], table: Table, weights: Floats) -> Floats:
    """Each column's missing values, then the weight of each factor's levels."""
    missing, counts = np.zeros(len(main)), []
    for at, term in enumerate(main):
        if not isinstance(term, OmittedTerm):
            require_usable_scale(column := table.read(at, term.reads), may_be_tiny=True)
            missing[at] = np.count_nonzero(column.missing)
        if isinstance(term, FactorTerm):
            counts.append(np.bincount(term.encode(column) + 1, weights, len(term.levels) + 1)[1:])
    return np.concatenate([missing, *counts])
