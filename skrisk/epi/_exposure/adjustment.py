"""One exposure beside its confounders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._terms import Bands, Distribution, FactorTerm, read_values
from skrisk._typing import ColumnKey, TableLike
from skrisk.epi._impute import first_table
from skrisk.epi._regression.analysis import Analysis
from skrisk.exceptions import InputError


def read_exposure(
    data: TableLike | Sequence[TableLike],
    exposure: ColumnKey,
    adjust: Mapping[str, Any],
    others: Sequence[str] = (),
    *,
    is_curved: bool = False,
    **options: Any,
) -> tuple[Analysis, str, dict[str, list[str]]]:
    """The analysis of these columns, the exposure's name, and each model's confounders."""
    table = first_table(data)
    own, by = table.position(exposure, "exposure"), table.positions(options.get("by"), "by")
    name = table.names[own]
    if own in by:
        raise InputError(f"Column {name!r} is given as both exposure and by. Remove it from one.")
    models = {title: table.positions(keys, "adjust") for title, keys in adjust.items()}
    if any(own in positions for positions in models.values()):
        raise InputError(
            f"The exposure {name!r} is among its own confounders. Remove it from adjust."
        )
    names = {title: [table.names[at] for at in x if at not in by] for title, x in models.items()}
    features = list(dict.fromkeys([*chain(*names.values()), *others, name]))
    analysis = Analysis.read(data, features=features, curved=[name] * is_curved, **options)
    return analysis, name, names


def read_value(value: Any, name: str) -> float:
    if np.ndim(value):
        raise InputError(f"{name} must be one number.")
    return float(read_values(value, name)[0])


def distribution(analysis: Analysis, name: str) -> Distribution | None:
    """A variable's observed values, or None if it is a factor. It must have several."""
    cohort = analysis.completed.observed
    column = cohort.columns[cohort.table.names.index(name)]
    if not analysis.terms[name].width:
        raise InputError(f"Column {name!r} has one value, so there is nothing to compare.")
    return Distribution.of(column, cohort.weights.people) if isinstance(column, Numeric) else None


def with_bands(analysis: Analysis, bands: Bands, against: float | None = None) -> Analysis:
    """The analysis with the variable as a factor, whose reference band holds ``against``."""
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


def split_by(analysis: Analysis, name: str, bands: Bands | None) -> Analysis:
    """The analysis by the levels, or ``bands``, of one feature, which stays a feature too."""
    completed, key = analysis.completed, f"({name})"
    column: Any = completed.base.select([name]).columns[0]
    groups = replace(column if bands is None else bands.factor(column.values), name=key)
    draws = dict(completed.draws)
    if own := draws.get(name):
        draws[key] = own if bands is None else own._replace(cells=bands.codes(own.cells))
    base = replace(completed.base, groups={"by": (groups,)})
    return replace(analysis, completed=replace(completed, base=base, draws=draws))
