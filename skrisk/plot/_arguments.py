"""Checks that a plot was given the kind of result that it draws."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import pandas as pd

from skrisk._terms import ModelTerms
from skrisk._text import listing
from skrisk.exceptions import InputError

Labels: TypeAlias = Mapping[Any, str] | None
_SHARED = """
    Parameters
    ----------
    max_features : int or None, default=50
        Draw only the leading variables. The axis label says if some are left out.
    labels : dict, optional
        Names to show in place of the columns'.
    ax : matplotlib Axes, optional
        {}. By default a new figure, sized to the content.

    Returns
    -------
    {}
    """
#: The shared parts of the docstrings: of a plot on one pair of axes, and of one in small panels.
DRAWING = _SHARED.format("The axes to draw on", "matplotlib Axes")
PANELS = _SHARED.format("The panels take its place", "list of matplotlib Axes")


def labelled(name: object, labels: Labels) -> str:
    if not isinstance(labels, Mapping | None):
        raise InputError(f"labels must be a dict by column name, not {type(labels).__name__}.")
    return str((labels or {}).get(name, name))


def term_words(design: ModelTerms, labels: Labels) -> dict[str, str]:
    """Each coefficient's name in words, or as it is if there are no ``labels``."""
    if labels is None:
        return {name: name for name in design.coef_names}
    known = {name: labelled(name, labels) for name in design.names}
    words = (word for term in design.terms for word in term.words(known))
    return dict(zip(design.coef_names, words, strict=True))


def wrong_kind(function: str, expected: str, given: object) -> InputError:
    found = type(given).__name__
    if isinstance(given, pd.DataFrame):
        found = f"a table of {len(given):,} rows with columns {listing(given.columns) or 'none'}"
    return InputError(f"plot.{function} takes {expected}, but got {found}.")


def require(given: object, kind: type, function: str, expected: str) -> None:
    if not isinstance(given, kind):
        raise wrong_kind(function, expected, given)


def is_table(given: object, columns: Iterable[str]) -> bool:
    """Whether this is a table with these numeric columns and at least one row."""
    if not isinstance(given, pd.DataFrame) or given.empty:
        return False
    return set(columns) <= set(given.select_dtypes(["number", "bool"]).columns)


def leading(table: pd.DataFrame, max_features: int | None) -> tuple[pd.DataFrame, str]:
    """The first rows, and a line for the axis label if that leaves some out."""
    if not (max_features is None or (isinstance(max_features, Integral) and max_features > 0)):
        raise InputError(f"max_features must be a positive count or None, not {max_features!r}.")
    shown = table.iloc[:max_features]
    note = f"\n(top {len(shown):,} of {len(table):,} variables)"
    return shown, note if len(shown) < len(table) else ""
