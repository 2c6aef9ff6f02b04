"""One exposure beside its confounders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._terms import Bands, Distribution, FactorTerm, read_values
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._impute import first_table
from skrisk.epi._regression.analysis import Analysis
from skrisk.exceptions import InputError


def name_columns(
    data: TableLike | Sequence[TableLike],
    exposure: ColumnKey,
    adjust: Mapping[str, Any],
    options: Mapping[str, Any],
) -> tuple[str, dict[str, list[str]]]:
    """The exposure's name, and the names of each model's other columns."""
    table = first_table(data)
    own, by = table.position(exposure, "exposure"), table.positions(options.get("by"), "by")
    if own in by:
        raise InputError(
            f"Column {table.names[own]!r} is given as both exposure and by. Remove it from one."
        )
    return table.names[own], {
        title: [table.names[at] for at in table.positions(keys, "adjust") if at not in (own, *by)]
        for title, keys in adjust.items()
    }


def read_value(value: Any, name: str) -> float:
    if np.ndim(value):
        raise InputError(f"{name} must be one number.")
    return float(read_values(value, name)[0])


def distribution(analysis: Analysis, name: str) -> Distribution | None:
    """The exposure's observed values, or None if it is a factor."""
    cohort = analysis.completed.observed
    column = cohort.columns[cohort.table.names.index(name)]
    return Distribution.of(column, cohort.weights.people) if isinstance(column, Numeric) else None


def with_bands(analysis: Analysis, bands: Bands, against: float | None = None) -> Analysis:
    """The analysis with the number as a factor, whose reference band holds ``against``."""
    first = bands.labels[0 if against is None else bands.codes(np.array([against]))[0]]

    def banded(column: Column) -> Column:
        if column.name != bands.name or not isinstance(column, Numeric):
            return column
        return bands.factor(column.values).with_first(first)

    def step(cohort: Cohort) -> Cohort:
        return cohort.with_columns(map(banded, cohort.columns))

    completed = analysis.completed.then(step)
    factor = completed.select([bands.name]).first.columns[0]
    assert isinstance(factor, Factor)
    return replace(analysis, completed=completed).with_term(FactorTerm.learn(factor))
