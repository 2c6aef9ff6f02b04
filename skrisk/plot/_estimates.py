"""Estimates with their intervals, one to a row: rankings, risks and rates."""

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk._text import format_interval, format_value
from skrisk._typing import Floats
from skrisk.epi import disclosable
from skrisk.plot._arguments import DRAWING, Labels, is_table, labelled, leading, wrong_kind
from skrisk.plot._canvas import COLOURS, GREY, Axes, legend_below, name_axes, percent_ticks
from skrisk.plot._rows import RowAxes
from skrisk.plot._text import SCALES, by_time, wrap
from skrisk.validation import FactorRanking


@documented(DRAWING)
def factor_ranking(
    result: FactorRanking,
    ax: Axes | None = None,
    *,
    max_features: int | None = 50,
    labels: Labels = None,
) -> Axes:
    """Draw each variable's importance beyond noise, with its 95% interval and its rank.

    A variable that is not significant after correction for multiple testing is grey and hollow,
    and has no rank. A group that shares a rank has one row, as in "bmi or waist".

    Parameters
    ----------
    result : FactorRanking
        From ``validation.rank_factors``.
    """
    if not isinstance(result, FactorRanking):
        raise wrong_kind("factor_ranking", "the result of validation.rank_factors", result)
    members = {group[0]: group for group in result.groups}
    others = [name for group in result.groups for name in group[1:]]
    table, note = leading(result.summary().drop(others), max_features)
    values = table[["importance", "lower", "upper"]].to_numpy(float)
    digits = 3 if result.scale == "probability" else 2
    figures = ["{:.{n}f} ({:.{n}f} to {:.{n}f})".format(*row, n=digits) for row in values]
    names = [
        ("" if np.isnan(rank) else f"{rank:.0f}. ")
        + " or ".join(labelled(x, labels) for x in members.get(name, [name]))
        for name, rank in table["rank"].items()
    ]
    is_ranked, heading = table["rank"].notna().to_numpy(), "Importance (95% CI)"
    kinds = {"Ranked": (is_ranked, COLOURS[0]), "Not significant: no rank": (~is_ranked, GREY)}
    rows = RowAxes.draw(ax, names, legend=kinds, figures=[heading, *figures])
    rows.stripe()
    rows.write_beside(heading, figures)
    entries = [
        (rows.intervals(values[at], name, colour, at=at, is_hollow=colour == GREY), name)
        for name, (at, colour) in kinds.items()
        if at.any()
    ]
    rows.ax.set_xlim(left=0)
    name_axes(rows.ax, f"Importance beyond noise ({SCALES[result.scale]}){note}")
    legend_below(rows.ax, entries)
    return rows.ax


@documented(DRAWING)
def standardized_risks(
    table: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Draw the standardised risk or mean at each level of an exposure, with its 95% interval.

    Parameters
    ----------
    table : DataFrame
        From ``epi.standardized_risks`` or ``epi.standardized_means``, with or without subgroups.
    """
    if is_table(table, columns := ["mean", "mean_lower", "mean_upper"]):
        title = (
            f"Standardised mean of {labelled(table.attrs.get('outcome', 'the outcome'), labels)}"
        )
        return _means(table, columns, title, ax, labels)
    if not is_table(table, columns := ["risk", "risk_lower", "risk_upper"]):
        raise wrong_kind("standardized_risks", "the result of epi.standardized_risks", table)
    values = table[columns].to_numpy(float)
    figures = [format_interval(*row, digits=1) for row in 100 * values]
    ax = RowAxes.of_estimates(ax, _row_names(table, labels), values, "Risk, % (95% CI)", figures).ax
    ax.set_xlim(left=0)
    percent_ticks(ax.xaxis)
    name_axes(ax, "Standardised risk" + by_time(table.attrs.get("horizon")))
    return ax


@documented(DRAWING)
def restricted_mean(table: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw each group's restricted mean survival time with its 95% interval.

    Parameters
    ----------
    table : DataFrame
        From ``epi.restricted_mean``.
    """
    if not (is_table(table, columns := ["mean", "lower", "upper"]) and "time" in table.attrs):
        raise wrong_kind("restricted_mean", "the result of epi.restricted_mean", table)
    unit = wrap(labelled(table.attrs["time"], labels), 30, 1)
    title = f"Mean time free of the event{by_time(table.attrs['horizon'])} ({unit})"
    return _means(table, columns, title, ax, labels)


def _means(
    table: pd.DataFrame, columns: list[str], title: str, ax: Axes | None, labels: Labels
) -> Axes:
    values = disclosable(table)[columns].to_numpy(float)
    figures = _figures(table, values)
    ax = RowAxes.of_estimates(ax, _row_names(table, labels), values, "Mean (95% CI)", figures).ax
    name_axes(ax, wrap(title, 40, 3))
    return ax


@documented(DRAWING)
def rates(table: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw each group's incidence rate with its 95% interval.

    Parameters
    ----------
    table : DataFrame
        From ``epi.rate_table``.
    """
    if not is_table(table, columns := ["rate", "lower", "upper"]):
        raise wrong_kind("rates", "the result of epi.rate_table", table)
    values = disclosable(table)[columns].to_numpy(float)
    # Rates per unit of time are tiny, so they are shown per a power of ten that makes them whole.
    largest = np.fmax.reduce(values[:, 0])
    factor = 1000.0 ** np.ceil(-np.log10(largest) / 3) if 0 < largest < 1 else 1
    values = factor * values
    figures = _figures(table, values)
    ax = RowAxes.of_estimates(ax, _row_names(table, labels), values, "Rate (95% CI)", figures).ax
    ax.set_xlim(left=0)
    unit = wrap(labelled(table.attrs.get("time", "time"), labels), 30, 1)
    name_axes(ax, f"Events per {factor * table.attrs.get('per', 1):,.10g} person-time\n({unit})")
    return ax


def _figures(table: pd.DataFrame, values: Floats) -> list[str]:
    is_withheld = disclosable(table).get("withheld", False) & np.isnan(values[:, 0])
    return np.where(is_withheld, "withheld", [format_interval(*row) for row in values]).tolist()


def _row_names(table: pd.DataFrame, labels: Labels) -> list[str]:
    titles = [f"{labelled(name, labels)}: " if name else "" for name in table.index.names]
    keys = table.index if table.index.nlevels > 1 else zip(table.index, strict=True)
    return [
        ", ".join(title + format_value(level) for title, level in zip(titles, key, strict=True))
        for key in keys
    ]
