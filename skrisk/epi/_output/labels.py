"""Terms as words, with the user's labels in place of column names."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from skrisk._text import with_unit
from skrisk.exceptions import InputError

_ENDS_IN_UNIT = re.compile(r"(.*\S) \(([^()]+)\)", re.DOTALL)


def term_labels(table: pd.DataFrame, labels: Mapping[str, str] | None = None) -> dict[Any, str]:
    """Put each of a table's terms into words, such as "Race: black" or "Age (per 10 years)".

    Parameters
    ----------
    table : DataFrame
        A table of ``skrisk.epi`` or a model's ``summary()``, before ``format_table``.
    labels : dict, optional
        By column, the text to show for it. A last part in brackets is its unit.

    Returns
    -------
    dict
        By term, the words.

    Examples
    --------
    >>> from skrisk import datasets, epi
    >>> table = epi.odds_ratio_table(datasets.load_nhanes(), "cancer", ["age"], per={"age": 10})
    >>> epi.term_labels(table, {"age": "Age (years)"})
    {'age': 'Age (per 10 years)'}
    """
    labels = read_labels(labels)
    variables, levels = table.attrs.get("variables", {}), table.attrs.get("levels", {})
    terms = table.index.get_level_values(-1)
    words = {}
    for term, unit in zip(terms, table.get("per", [1] * len(table)), strict=True):
        variable = variables.get(term, term)
        label = labelled(variable, labels)
        if term in levels:
            words[term] = f"{label}: {levels[term]}"
        elif term != variable:
            # One of a spline's non-linear terms, or of an interaction's products.
            words[term] = term.replace(variable, label, 1)
        elif pd.notna(unit) and unit != 1 and (parts := _ENDS_IN_UNIT.fullmatch(label)):
            words[term] = f"{with_unit(parts[1], unit)[:-1]} {parts[2]})"
        else:
            words[term] = with_unit(label, unit)
    return words


def read_labels(labels: Mapping[str, str] | None) -> Mapping[str, str]:
    if not isinstance(labels, Mapping | None):
        raise InputError(f"labels must be a dict of text by column name, not {labels!r}.")
    return labels or {}


def labelled(name: Hashable, labels: Mapping[str, str]) -> str:
    return str(labels.get(str(name), name))
