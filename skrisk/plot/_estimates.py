"""Estimates with their intervals, one to a row: forests, rankings, risks and rates."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from skrisk._options import documented
from skrisk._outcomes import MEASURES
from skrisk._terms import INTERCEPT
from skrisk._text import format_interval, format_value, with_unit
from skrisk._typing import Floats
from skrisk.epi import disclosable, format_table, term_labels
from skrisk.exceptions import InputError
from skrisk.plot import _canvas as canvas
from skrisk.plot._arguments import DRAWING, Labels, is_table, labelled, leading, require, wrong_kind
from skrisk.plot._canvas import COLOURS, GREY, SCALES, Axes, wrap
from skrisk.plot._rows import RATIOS, RowAxes, effect_axis
from skrisk.validation import FactorRanking

_MARKS = {"firth": "Firth", "bends": "non-linear"}
_ADJUSTED = {"color": COLOURS[0], "marker": "s"}
_CRUDE = {"color": COLOURS[1], "marker": "o", "markerfacecolor": "white"}


@documented(DRAWING)
def forest(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    crude: bool = True,
    labels: Labels = None,
    part: slice = slice(None),
) -> Axes:
    """Draw ratios, on a log scale, or mean differences, with their 95% confidence intervals.

    Reference levels and terms without an estimate keep their rows, and say so. An arrow marks
    an interval or estimate that runs off the axis; the figures beside it are never cut.

    Parameters
    ----------
    table : DataFrame
        From ``epi.odds_ratio_table``, ``epi.hazard_ratio_table`` or ``epi.exposure_table``, with
        or without subgroups, or a model's ``summary()``; or some of its rows. The intercept
        is left out. That of ``epi.subgroup_table`` is drawn with its cases by arm and its tests of
        interaction.
    crude : bool, default=True
        Draw the crude ratios too, if the table has them.
    labels : dict, optional
        Names to show in place of the columns', as in ``epi.format_table``. With any dict, even an
        empty one, terms are written as words.
    part : slice, optional
        Draw only these rows, on the axis of all: for a long table in several panels.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skrisk import datasets, epi, plot
    >>> table = epi.odds_ratio_table(datasets.load_nhanes(), "cancer", ["age", "sex"])
    >>> plot.forest(table, Figure(layout="constrained").add_subplot()).get_xlabel()
    'Odds ratio (log scale)'
    """
    ratio = next((name for name in RATIOS if is_table(table, [name])), None)
    # In a comparison of models, or a table of rates, lower and upper are not the ratio's.
    if (
        ratio is None
        or {"auc", f"{ratio}_lower"}.intersection(table.columns)
        or (table.index == INTERCEPT).all()
    ):
        expected = "a table such as odds_ratio_table's, or a model's summary(), unformatted"
        raise wrong_kind("forest", expected, table)
    if not (isinstance(part, slice) and len(table.iloc[part])):
        raise InputError(f"part must be a slice of some of the {len(table):,} rows, not {part!r}.")
    table = disclosable(table)
    if "arms" in table.attrs and "interaction_p" in table:
        return _subgroups(table, part, ratio, ax, labels)
    lines, has_crude = _lines(table.iloc[part], labels), f"crude_{ratio}" in table
    prefixes = ({"Crude": "crude_"} if crude and has_crude else {}) | {"Adjusted": ""}
    series = {name: _estimates(lines, ratio, prefix) for name, prefix in prefixes.items()}
    figures = [_line_figures(line, ratio) for line in lines.to_dict("records")]
    heading = ("Adjusted" if has_crude else RATIOS[ratio]) + " (95% CI)" * ("lower" in lines)
    legend = list(series) if len(series) > 1 else []
    rows = RowAxes.draw(
        ax, lines["label"], n_series=len(series), legend=legend, columns=[[heading, *figures]]
    )
    framed = _framed(_lines(table, None), ratio, prefixes.values())
    canvas.name_axes(rows.ax, effect_axis(rows.ax, "x", framed, ratio))
    entries = [
        (_draw_series(rows.ax, name, estimates, y), name)
        for (name, estimates), y in zip(series.items(), rows.dodged(len(series)), strict=True)
    ]
    _mark_rows(rows, lines, series, ratio)
    if legend:
        canvas.legend_below(rows.ax, entries)
    return rows.ax


def _subgroups(
    table: pd.DataFrame, part: slice, ratio: str, ax: Axes | None, labels: Labels
) -> Axes:
    """Each variable has a heading, beside which stands its test of interaction."""
    text = format_table(table, labels=labels).drop(columns="RERI (95% CI)", errors="ignore")
    names = text.index.get_level_values(0)
    tests = text.pop("p for interaction").groupby(names).transform("first")
    lines: list[tuple[str, int, list[str]]] = []
    shown = np.arange(len(table))[part]
    for at in shown:
        is_overall = table.index[at][:2] == ("All", "All")
        if not is_overall and (at == shown[0] or names[at] != names[at - 1]):
            lines.append((names[at], -1, [""] * text.shape[1] + [tests.iloc[at]]))
        lines.append((", ".join(text.index[at][1:]), at, [*text.iloc[at], ""]))
    row_names, positions, cells = zip(*lines, strict=True)
    headings = [*(_two_lines(x) for x in text.columns), "p for\ninteraction"]
    rows = RowAxes.draw(ax, row_names, columns=list(zip(headings, *cells, strict=True)), inches=2.6)
    table = table.assign(reference=False, sparse=False)
    canvas.name_axes(rows.ax, effect_axis(rows.ax, "x", _framed(table, ratio, [""]), ratio))
    is_heading = np.array(positions) < 0
    estimates = np.where(is_heading, np.nan, _estimates(table, ratio, "")[:, positions])
    _draw_series(rows.ax, "Adjusted", estimates, rows.y)
    rows.embolden(is_heading)
    return rows.ax


def _two_lines(heading: str) -> str:
    """Break before "(95% CI)", or before what is counted."""
    name, _, last = heading.rpartition(" (" if heading.endswith("CI)") else ", ")
    width = 22 if heading.endswith("CI)") else 12
    return f"{wrap(name, width, 3)}\n{'(' * last.endswith(')')}{last}"


def _lines(table: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """The rows to draw: the terms, under a heading for each subgroup."""
    lines: list[dict[str, Any]] = []
    subgroup, words = None, {} if labels is None else term_labels(table, labels)
    for key, row in zip(table.index, table.to_dict("records"), strict=True):
        *levels, term = key if table.index.nlevels > 1 else [key]
        if levels and levels != subgroup:
            subgroup = levels
            pairs = zip(table.index.names, levels, strict=False)
            label = ", ".join(
                str(level) if name in (None, "model") else f"{labelled(name, labels)}: {level}"
                for name, level in pairs
            )
            lines.append({"label": label, "is_heading": True, "reference": False})
        label = words.get(term) or with_unit(term, row.get("per", 1))
        if term != INTERCEPT:
            lines.append({"reference": False, **row, "label": label, "is_heading": False})
    return pd.DataFrame(lines)


def _framed(lines: pd.DataFrame, ratio: str, prefixes: Iterable[str]) -> Floats:
    """What the axis spans. A level with hardly a case may run off it, and not squeeze the rest."""
    is_sparse = lines.reindex(columns=["sparse"])["sparse"].eq(True)
    if not (is_sparse | lines["reference"] | lines[ratio].isna()).all():
        lines = lines[~is_sparse]
    return np.hstack([_estimates(lines, ratio, prefix) for prefix in prefixes])


def _estimates(lines: pd.DataFrame, ratio: str, prefix: str) -> Floats:
    """Rows of estimates, lower limits and upper limits; NaN for what is not estimated."""
    columns = lines.reindex(columns=[prefix + name for name in (ratio, "lower", "upper")])
    return np.where(lines["reference"], np.nan, columns.to_numpy(float).T)


def _line_figures(line: dict[str, Any], ratio: str) -> str:
    if line["is_heading"]:
        return ""
    if line["reference"] and not np.isnan(line[ratio]):
        return "reference"
    if line.get("withheld") and np.isnan(line[ratio]):
        return "withheld"
    if "lower" not in line and line.get("coef") == 0:
        return "not selected"
    text = format_interval(line[ratio], line.get("lower", np.nan), line.get("upper", np.nan))
    marks = [word for key, word in _MARKS.items() if line.get(key) and not np.isnan(line[ratio])]
    return ", ".join([text, *marks])


def _draw_series(ax: Axes, name: str, estimates: Floats, y: Floats) -> Any:
    style: dict[str, Any] = _CRUDE if name == "Crude" else _ADJUSTED
    left, right = ax.get_xlim()
    ax.hlines(y, *np.clip(estimates[1:], left, right), color=style["color"], lw=1.2, label=name)
    for edge, arrow, is_past in (left, "<", estimates < left), (right, ">", estimates > right):
        if (ends := y[is_past.any(axis=0)]).size:
            edges = np.full(len(ends), edge)
            ax.plot(edges, ends, arrow, color=style["color"], markersize=5, clip_on=False)
    inside = np.where((estimates[0] >= left) & (estimates[0] <= right), estimates[0], np.nan)
    return ax.plot(inside, y, linestyle="none", markersize=4.5, label=name, **style)[0]


def _mark_rows(rows: RowAxes, lines: pd.DataFrame, series: dict[str, Floats], ratio: str) -> None:
    """Mark headings, reference levels, and crude ratios that are missing beside adjusted ones."""
    ax = rows.ax
    rows.embolden(lines["is_heading"].to_numpy(bool))
    y = rows.y[lines["reference"] & lines[ratio].notna()]
    ax.plot(
        np.full(len(y), MEASURES[ratio].null), y, "D", color=GREY, markersize=3, label="Reference"
    )
    if "Crude" in series:
        is_lacking = np.isnan(series["Crude"][0]) & ~np.isnan(series["Adjusted"][0])
        style: dict[str, Any] = canvas.plain(0.75 * rows.font_size) | {
            "va": "center",
            "color": GREY,
        }
        for y in rows.dodged(2)[0, is_lacking]:
            ax.text(0.01, y, "no crude estimate", transform=ax.get_yaxis_transform(), **style)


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
    require(result, FactorRanking, "factor_ranking", "the result of validation.rank_factors")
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
    rows = RowAxes.draw(ax, names, legend=kinds, columns=[[heading, *figures]])
    entries = [
        (rows.intervals(values[at], name, colour, at=at, is_hollow=colour == GREY), name)
        for name, (at, colour) in kinds.items()
        if at.any()
    ]
    rows.ax.set_xlim(left=0)
    canvas.name_axes(rows.ax, f"Importance beyond noise ({SCALES[result.scale]}){note}")
    canvas.legend_below(rows.ax, entries)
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
        outcome = labelled(table.attrs.get("outcome", "the outcome"), labels)
        title = wrap(f"Standardised mean of {outcome}", 40, 3)
        return _draw_estimates(ax, table, columns, "Mean", title, labels)
    if not is_table(table, columns := ["risk", "risk_lower", "risk_upper"]):
        raise wrong_kind("standardized_risks", "the result of epi.standardized_risks", table)
    values, title = table[columns].to_numpy(float), canvas.by_time(table.attrs.get("horizon"))
    column = ["Risk, % (95% CI)", *(format_interval(*row, digits=1) for row in 100 * values)]
    names = _row_names(table, labels)
    ax = RowAxes.of_estimates(ax, names, values, column, f"Standardised risk{title}")
    ax.set_xlim(left=0)
    canvas.percent_ticks(ax.xaxis)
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
    title = f"Mean time free of the event{canvas.by_time(table.attrs['horizon'])} ({unit})"
    return _draw_estimates(ax, table, columns, "Mean", wrap(title, 40, 3), labels)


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
    # Rates per unit of time are tiny, so they are shown per a power of ten that makes them whole.
    largest = (table := disclosable(table))["rate"].max()
    factor = 1000.0 ** np.ceil(-np.log10(largest) / 3) if 0 < largest < 1 else 1
    unit = wrap(labelled(table.attrs.get("time", "time"), labels), 30, 1)
    title = f"Events per {factor * table.attrs.get('per', 1):,.10g} person-time\n({unit})"
    scaled = table.assign(**factor * table[columns])
    ax = _draw_estimates(ax, scaled, columns, "Rate", title, labels)
    ax.set_xlim(left=0)
    return ax


def _draw_estimates(
    ax: Axes | None, table: pd.DataFrame, columns: list[str], name: str, title: str, labels: Labels
) -> Axes:
    values = (table := disclosable(table))[columns].to_numpy(float)
    is_withheld = table.get("withheld", False) & np.isnan(values[:, 0])
    figures = np.where(is_withheld, "withheld", [format_interval(*row) for row in values]).tolist()
    names = _row_names(table, labels)
    return RowAxes.of_estimates(ax, names, values, [f"{name} (95% CI)", *figures], title)


def _row_names(table: pd.DataFrame, labels: Labels) -> list[str]:
    titles = [f"{labelled(name, labels)}: " if name else "" for name in table.index.names]
    keys = table.index if table.index.nlevels > 1 else zip(table.index, strict=True)
    return [
        ", ".join(title + format_value(level) for title, level in zip(titles, key, strict=True))
        for key in keys
    ]
