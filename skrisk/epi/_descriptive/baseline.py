"""Table 1: describe each variable by group."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns, is_complete
from skrisk._data import Column, Factor
from skrisk._options import TableOptions, documented
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._terms import require_distinct_terms
from skrisk._text import Noted, Notes, issued, listing
from skrisk._typing import Bools, TableLike
from skrisk.epi._descriptive.compare import (
    MAX_CELLS,
    design_notes,
)
from skrisk.epi._descriptive.describe import STATISTICS, Describer


@documented()
def baseline_table(
    data: TableLike,
    by: Columns | None,
    *,
    features: Columns | None = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """Describe each variable overall and by group, with a standardised difference and a test.

    Every variable uses the rows in which it is known. Factors get the chi-square test, or
    Fisher's where counts are small; numbers get Welch's test, or a rank test where skewed.
    With weights or clusters, factors get Rao and Scott's test and numbers a design-based t or F.

    Parameters
    ----------
    data : pandas or polars frame
    by : str, int, list or None
        The column, or columns, whose levels are the groups.
    features : list of str or int, optional
        The default is every other column. Columns of zeros and ones count as factors.

    Returns
    -------
    DataFrame
        A row per number and per level. ``n``, ``missing``, ``proportion`` (of the known values),
        ``mean``, ``sd``, ``median``, ``q1``, ``q3`` and ``se`` (of the proportion or mean)
        describe all rows, and ``n[group]`` and so on each group. Sampling weights apply to all
        but the counts. Per variable: ``skewed``, ``standardized_difference`` (absolute; the
        largest between two groups), ``p`` and the name of the ``test``. With two groups,
        ``difference`` is the second's proportion or mean minus the first's, with 95% limits
        ``lower`` and ``upper``. ``attrs`` has ``n``, ``groups`` (their sizes), ``rows_left_out``
        (for a missing group), ``weighted``, ``variables``, ``levels`` and
        ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"arm": list("aaabbb"), "age": [50, 60, 70, 60, 70, 80]})
    >>> epi.baseline_table(data, "arm")[["mean[a]", "mean[b]", "standardized_difference", "test"]]
          mean[a]  mean[b]  standardized_difference     test
    term
    age      60.0     70.0                      1.0  Welch t
    """
    cohort = Cohort.from_roles(
        data, features=features, indicators=True, groups={"by": by}, **options
    )
    return issued(*tabulate_baseline(cohort))


@documented()
def left_out_table(
    data: TableLike,
    required: Columns,
    *,
    features: Columns | None = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """Compare the rows that a complete-case analysis uses with those that it leaves out.

    Parameters
    ----------
    data : pandas or polars frame
    required : list of str or int
        Every column of the analysis, the outcome included.
    features : list of str or int, optional
        The columns to describe. The default is ``required``.

    Returns
    -------
    DataFrame
        A ``baseline_table`` with the groups "analysed" and "left out".

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"age": [50, 60, 70, 80], "bmi": [22, 31, None, None]})
    >>> epi.left_out_table(data, ["age", "bmi"]).loc["age", "difference"].item()
    20.0
    """
    read = partial(Cohort.from_roles, data, indicators=True, **options)
    cohort = read(features=required)
    is_analysed = is_complete(cohort.columns, cohort.n_rows)
    described = cohort if features is None else read(features=features)
    return issued(*tabulate_left_out(described, is_analysed))


def tabulate_left_out(cohort: Cohort, is_analysed: Bools) -> Noted[pd.DataFrame]:
    groups = Factor("rows", 1 - is_analysed, ("analysed", "left out"))
    return tabulate_baseline(replace(cohort, groups={"by": (groups,)}))


def tabulate_baseline(cohort: Cohort) -> Noted[pd.DataFrame]:
    """Table 1 of the features, by the cohort's groups ``by``."""
    cohort = cohort.complete(cohort.groups.get("by", ()))
    groups = cohort.grouping("by")
    rows = [(*row, column.name) for column in cohort.columns for row in _rows(column)]
    index = pd.Index([term for term, _, _ in rows], name="term")
    require_distinct_terms(index)
    describe = Describer(cohort, groups)
    # Threads that both met this circular package for the first time could find it half loaded.
    import_module("statsmodels.stats.oneway")
    with serial_blas():
        described = list(in_order(describe, cohort.columns, pays=cohort.n_rows >= LONG_ROWS))
    suffixes = ["", *(f"[{level}]" for level in groups.levels)]
    statistics = np.concatenate([x.statistics for x in described]).reshape(len(index), -1).T
    columns: dict[str, Any] = {
        name + suffix: values.round().astype(int) if name in ("n", "missing") else values
        for (suffix, name), values in zip(product(suffixes, STATISTICS), statistics, strict=True)
    }
    if len(groups.levels) == 2:
        limits = np.hstack([x.difference for x in described])
        columns |= zip(("difference", "lower", "upper"), limits, strict=True)
    comparisons = [(x.skewed, x.imbalance, *x.test[::-1]) for x in described for _ in x.statistics]
    names = "skewed", "standardized_difference", "p", "test"
    columns |= zip(names, map(list, zip(*comparisons, strict=True)), strict=True)
    table, (n, *sizes) = pd.DataFrame(columns, index), describe.sizes.round().astype(int).tolist()
    table.attrs = {
        "n": n,
        "groups": dict(zip(groups.levels, sizes, strict=True)),
        "rows_left_out": cohort.counts.rows_left_out,
        "weighted": not cohort.weights.are_frequencies,
        "variables": {term: name for term, _, name in rows},
        "levels": {term: level for term, level, _ in rows if level is not None},
        "notes": list(notes := _notes(describe)),
    }
    return table, notes


def _rows(column: Column) -> list[tuple[str, str | None]]:
    """Each of a column's rows in the table: its term, and its level."""
    if not (isinstance(column, Factor) and column.levels):
        return [(column.name, None)]
    return [(f"{column.name}[{level}]", level) for level in column.levels]


def _notes(describe: Describer) -> Notes:
    cohort, notes = describe.cohort, Notes()
    if n_left_out := cohort.counts.rows_left_out:
        notes.add(f"Left out {n_left_out:,} row(s) in which {describe.groups.name} is missing.")
    notes.extend(design_notes(cohort))
    if large := [column.name for column in cohort.columns if describe.is_too_large(column)]:
        notes.add(
            f"No standard errors or test for {listing(large)}: under a design, levels times groups "
            f"may be at most {MAX_CELLS:,}."
        )
    return notes
