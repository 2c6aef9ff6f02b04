"""The rule for small groups: no output describes fewer than five people by more than their count.

Counts, and what follows from counts alone, are shown. What was measured on so few is withheld,
and so is the next smallest group, since the total less all the others would give it away.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skrisk._typing import Bools
from skrisk.epi._descriptive.baseline import STATISTICS

FEWEST_DESCRIBED = 5
WITHHELD = "\N{EN DASH}"
_NOTE = (
    f"{WITHHELD} Withheld: it would describe fewer than {FEWEST_DESCRIBED} people, directly or by "
    "subtraction."
)
_COMPARISONS = ["difference", "lower", "upper", "standardized_difference", "p"]
_RATE_RATIOS = ["rate_ratio", "rate_ratio_lower", "rate_ratio_upper", "p"]
_AMOUNTS = {"person_time", "median", "mean_difference"}
_ESTIMATES = [
    prefix + name
    for prefix in ("", "crude_")
    for name in ("mean_difference", "rate_ratio", "se", "lower", "upper", "p")
]


def are_few(sizes: ArrayLike) -> Bools:
    """Which of these numbers of people are too small to describe."""
    return (np.asarray(sizes) > 0) & (np.asarray(sizes) < FEWEST_DESCRIBED)


def disclosable(table: pd.DataFrame) -> pd.DataFrame:
    """The table as it may be shown. A column ``withheld`` marks any rows with blanked cells."""
    if "withheld" in table:
        return table
    hidden = pd.DataFrame(False, pd.RangeIndex(len(table)), table.columns)
    if {"groups", "variables", "n"} <= table.attrs.keys():
        _mark_descriptions(table, hidden)
    elif {"n", "mean", "reference"} <= set(table.columns):
        _mark_means(table, hidden)
    elif "exposed_n" in table:
        _mark_contrasts(table, hidden)
    elif "n" in table and _AMOUNTS.intersection(table.columns):
        _mark_amounts(table, hidden)
    if not hidden.any(axis=None):
        return table
    shown = table.mask(hidden.to_numpy()).assign(withheld=hidden.any(axis=1).to_numpy())
    shown.attrs = {**table.attrs, "notes": [*table.attrs.get("notes", ()), _NOTE]}
    return shown


def _with_cover(sizes: ArrayLike) -> Bools:
    """The few among the parts of a total, and the smallest others that hide them in a sum."""
    sizes, hidden = np.asarray(sizes), are_few(sizes)
    others = np.flatnonzero(sizes >= FEWEST_DESCRIBED)
    if len(others) and are_few(sizes[hidden].sum()):
        hidden[others[sizes[others].argmin()]] = True
    return hidden


def _mark(hidden: pd.DataFrame, rows: ArrayLike, columns: list[str]) -> None:
    hidden.loc[np.asarray(rows), hidden.columns.isin(columns)] = True


def _mark_descriptions(table: pd.DataFrame, hidden: pd.DataFrame) -> None:
    """In Table 1, a variable describes those of a group in whom it is known."""
    sizes = {"": table.attrs["n"]} | {f"[{x}]": n for x, n in table.attrs["groups"].items()}
    missing = table.reindex(columns=[f"missing{x}" for x in sizes], fill_value=0).to_numpy()
    known = np.array(list(sizes.values())) - missing
    for at in np.flatnonzero(are_few(known).any(axis=1)):
        row, is_hidden = hidden.index == at, [are_few(known[at, 0]), *_with_cover(known[at, 1:])]
        for suffix in np.array(list(sizes))[is_hidden]:
            _mark(hidden, row, [name + suffix for name in STATISTICS if name != "missing"])
        _mark(hidden, row, _COMPARISONS)


def _mark_means(table: pd.DataFrame, hidden: pd.DataFrame) -> None:
    """A difference would give a withheld mean away."""
    outer = table.index.get_level_values(0) if table.index.nlevels > 1 else np.zeros(len(table))
    rows = table["n"].reset_index(drop=True).groupby(outer).transform(_with_cover).to_numpy(bool)
    _mark(hidden, rows, list(table.columns.difference(["n", "cases", "reference"])))
    against = pd.Series(rows & table["reference"].to_numpy()).groupby(outer).transform("any")
    _mark(hidden, against, [*table.filter(like="difference"), "p"])


def _mark_contrasts(table: pd.DataFrame, hidden: pd.DataFrame) -> None:
    """A difference in means, or a ratio of rates, measures the people on each side."""
    if table.attrs.get("measure") in ("mean_difference", "rate_ratio"):
        is_few = are_few(table[["exposed_n", "unexposed_n"]]).any(axis=1)
        _mark(hidden, is_few, [*_ESTIMATES, "estimate", "e_value", "e_value_limit"])


def _mark_amounts(table: pd.DataFrame, hidden: pd.DataFrame) -> None:
    """Person-time and outcomes add up over a variable's levels, and over a term's subgroups."""
    sizes, terms = table["n"].reset_index(drop=True), table.index.get_level_values(-1)
    # Of a continuous outcome, a row is sparse if it or its reference is few, as a flag's can be.
    is_sparse = np.asarray("mean_difference" in table and table.get("sparse", False))
    if not (are_few(sizes).any() or is_sparse.any()):
        return
    outer = [table.index.get_level_values(at) for at in range(table.index.nlevels - 1)]
    variables = pd.Index([table.attrs.get("variables", {}).get(term, "") for term in terms])
    rows = sizes.groupby([*outer, variables]).transform(_with_cover).to_numpy(bool)
    models = [x for x in outer if x.name == "model"]
    rows = rows | sizes.groupby([*models, terms]).transform(_with_cover).to_numpy(bool)
    _mark(hidden, rows, ["person_time"])
    if "median" in table:
        _mark(hidden, are_few(sizes), ["median", "lower", "upper"])
    if "rate" in table:
        _mark(hidden, rows, ["rate", "lower", "upper"])
        # Any ratio to a withheld reference, with its own rate, would give the reference's.
        _mark(hidden, rows | (rows & table.get("reference", True)).any(), _RATE_RATIOS)
    elif {"mean_difference", "rate_ratio"}.intersection(table.columns):
        is_reference = np.asarray(table.get("reference", False))
        against_few = pd.Series(rows & is_reference).groupby([*outer, variables]).transform("any")
        is_hidden = (rows | against_few | is_sparse) & ~is_reference
        _mark(hidden, is_hidden, _ESTIMATES)
        # The test of a whole variable may be that of its one withheld estimate.
        has_none = (is_hidden | is_reference).groupby([*outer, variables]).transform("all")
        _mark(hidden, has_none, ["variable_p", "crude_variable_p", "trend_p"])
