"""A scan's table by pair and by category, for its plots and its report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from skrisk._text import listing
from skrisk.exceptions import InputError

#: A pair whose ``q`` is below this is a discovery.
FALSE_DISCOVERY_RATE = 0.05
_OTHER = "Other"


def pairs_of(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each pair: a factor's levels share their test."""
    keys = results.index.to_frame(index=False).assign(term=results["exposure"].to_numpy())
    return results[~keys.duplicated().to_numpy()]


def read_categories(categories: Any, known: set[str]) -> dict[str, str]:
    """By column, its category."""
    if not isinstance(categories, Mapping):
        raise InputError(
            "categories must be a dict of lists, such as {'Diet': ['fiber', 'alcohol']}, not "
            f"{type(categories).__name__}."
        )
    found: dict[str, str] = {}
    for category, columns in categories.items():
        names = [str(x) for x in columns] if pd.api.types.is_list_like(columns) else [str(columns)]
        if others := [name for name in names if name not in known or name in found]:
            raise InputError(
                f"categories lists {listing(others)} under {category!r}. List only the scan's "
                "exposures or outcomes, each under one category."
            )
        found |= dict.fromkeys(names, str(category))
    return found


def categories_of(results: pd.DataFrame, categories: Mapping[str, Any]) -> pd.Series:
    """Each row's category: that of its exposure, or else that of its outcome."""
    outcomes, exposures = results.index.get_level_values(-2), results["exposure"]
    own = read_categories(categories, {*outcomes, *exposures})
    names = [own.get(x, own.get(y, _OTHER)) for x, y in zip(exposures, outcomes, strict=True)]
    order = list(dict.fromkeys([*own.values(), _OTHER]))
    return pd.Series(pd.Categorical(names, order), results.index).cat.remove_unused_categories()
