"""Turn numeric tables into the text that journals print."""

import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skrisk._outcomes import MEASURES
from skrisk._terms import written
from skrisk._text import (
    format_interval,
    format_mean,
    format_number,
    format_p,
    format_small_p,
    with_unit,
)
from skrisk.epi._exposure.dose_response import DoseResponse
from skrisk.epi._output.disclosure import WITHHELD, disclosable
from skrisk.epi._output.labels import labelled, read_labels, term_labels
from skrisk.epi._output.subgroups import subgroup_text
from skrisk.exceptions import InputError

# Plain ``lower`` and ``upper`` belong to the first of these that has no limits under its own name.
_ESTIMATES = {
    "estimate": "estimate",
    "auc": "AUC",
    "observed": "observed",
    "odds_ratio": "odds ratio",
    "hazard_ratio": "hazard ratio",
    "mean_difference": "mean difference",
    "ratio": "ratio",
    "difference": "difference",
    "reri": "RERI",
    "median": "median",
    "mean": "mean",
    "survival": "survival",
    "incidence": "cumulative incidence",
    "rate": "rate",
    "rate_ratio": "rate ratio",
    "risk": "risk",
    "risk_difference": "risk difference",
    "risk_ratio": "risk ratio",
    "importance": "importance",
    "se": "SE",
}
_P_VALUES = {
    "p": "p",
    "variable_p": "p for variable",
    "p_adjusted": "p, corrected for multiplicity",
    "lr_p": "likelihood-ratio p",
    "wald_p": "Wald p",
    "bend_p": "p for non-linearity",
    "trend_p": "p for trend",
    "variable_ph_p": "p for proportional hazards",
}
_BY_VARIABLE = {"Crude p for variable", "Adjusted p for variable"}
_BY_VARIABLE |= {_P_VALUES[name] for name in ("variable_p", "variable_ph_p", "trend_p")}
_MARKS = ("firth", "reference", "per", "ph_p", "sparse", "bends", "withheld")
# A reference row has a figure of its own in these.
_ABSOLUTE = ("rate", "risk", "mean")
_VARIANTS = {"crude_": "crude ", "odds_": "odds-based "}
_TIME_UNITS = ("years", "months", "weeks", "days")
_SIDES = ("lower", "upper")


def format_table(
    table: pd.DataFrame | DoseResponse,
    *,
    digits: int = 2,
    labels: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Write a table in journal form, for ``write_tables``, ``to_html`` or ``to_latex``.

    What would describe fewer than five people by more than their count is withheld.

    Parameters
    ----------
    table : DataFrame or DoseResponse
        Any table of ``skrisk.epi``, or the ``summary()`` of a model or a validation.
    digits : int, default=2
        Decimals of estimates and intervals. Percentages get one fewer.
    labels : dict, optional
        By column, the text to show for it, such as ``{"age": "Age (years)"}``. With any dict,
        even an empty one, terms become words: "race: black" for ``race[black]``.

    Returns
    -------
    DataFrame
        Text, with each estimate and its interval in one cell. ``attrs["notes"]`` holds the
        footnotes.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> table = pd.DataFrame({"odds_ratio": 1.8, "lower": 1.4, "upper": 2.3, "p": 1e-5}, ["smoker"])
    >>> epi.format_table(table)
            Odds ratio (95% CI)       p
    smoker  1.80 (1.40 to 2.30)  <0.001
    """
    table = table.curve if isinstance(table, DoseResponse) else table
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"table must be a DataFrame, not {type(table).__name__}. Pass one of the result's "
            "tables, such as result.strata."
        )
    if not (isinstance(digits, Integral) and 0 <= digits <= 15):
        raise InputError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    table, words = disclosable(table), read_labels(labels)
    index, notes = _index(table, labels), []
    if {"skewed", "standardized_difference", "missing"} <= set(table):
        rows = [_baseline_cells(row, table.attrs, digits) for row in table.to_dict("records")]
        text = _once_a_variable(pd.DataFrame(rows, index), table, {"Missing", "SMD", "p", "Test"})
    elif "interaction_p" in table and "arms" in table.attrs:
        text = subgroup_text(
            table, _heading(_words(table.attrs["measure"], table.attrs)), digits, words
        )
    elif {"trend_p", "n"} <= set(table) and "model" in table.index.names:
        text = _side_by_side(table.set_axis(index), digits)
    else:
        shown, scales = _prepared(table)
        owners = _limit_prefixes(shown.columns)
        rows = [_estimate_cells(row, owners, digits, scales) for row in shown.to_dict("records")]
        text = _once_a_variable(pd.DataFrame(rows, index), table, _BY_VARIABLE)
        notes = _summaries(table.attrs, digits)
        if "hazard" in table.attrs:
            own = _words("hazard_ratio", table.attrs)
            text.columns = [_heading(re.sub("[Hh]azard ratio", own, x)) for x in text.columns]
    text.index.names = [name and labelled(name, words) for name in text.index.names]
    text.attrs = deepcopy(table.attrs)
    if notes:
        text.attrs["notes"] = [*notes, *text.attrs.get("notes", ())]
    return text


def _words(measure: str, attrs: Mapping[Any, Any]) -> str:
    return f"{attrs.get('hazard', '')} {_ESTIMATES[measure]}".strip()


def _heading(text: str) -> str:
    return text if text[:2] in ("p", "p ", "p,") else text[:1].upper() + text[1:]


def _index(table: pd.DataFrame, labels: Mapping[str, str] | None) -> pd.Index:
    """The index, with its terms in words, or at least with their units."""
    *levels, last = (table.index.get_level_values(at) for at in range(table.index.nlevels))
    if last.name == table.attrs.get("exposure", "") and last.dtype.kind == "f":
        terms = written(last.to_numpy())
    elif labels is not None and last.name in ("term", "variable", "feature", None):
        terms = list(last.map(term_labels(table, labels)))
    elif "per" in table and not table.empty:
        terms = [with_unit(*pair) for pair in zip(last, table["per"], strict=True)]
    else:
        return table.index.copy()
    if levels:
        return pd.MultiIndex.from_arrays([*levels, terms], names=table.index.names)
    return pd.Index(terms, name=last.name)


def _once_a_variable(text: pd.DataFrame, table: pd.DataFrame, names: set[str]) -> pd.DataFrame:
    """Blank these cells in a row of the same variable and subgroup as the row above."""
    variables, text = table.attrs.get("variables", {}), text.fillna("")
    keys = [key if isinstance(key, tuple) else (key,) for key in table.index]
    owners = [(key[:-1], variables.get(key[-1], at)) for at, key in enumerate(keys)]
    for name in names.intersection(text):
        text.loc[[at > 0 and x == owners[at - 1] for at, x in enumerate(owners)], name] = ""
    return text


def _prepared(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, tuple[float, str]]]:
    """The columns worth printing and, for some estimates, a factor and the words for its unit."""
    hidden, scales, attrs = ["crude_fmi"], {}, table.attrs
    if "against" in attrs:
        is_reference = table.index.get_level_values(-1) == attrs["against"]
        table = table.assign(reference=is_reference).rename(columns={"ratio": attrs["measure"]})
    if "reference" in table:
        hidden += [name for name in table if str(name).rpartition("_")[2] == "se"]
    if "q" in table and "reason" in table:
        hidden += ["se", "exposure", *["reason"] * (not any(table["reason"]))]
    if "fmi" in table and not table["fmi"].gt(0).any():
        hidden.append("fmi")
    if "bends" in table and not table["bends"].any():
        hidden.append("bend_p")
    if "risk_difference_lower" in table:
        scales = {"risk": (100.0, ", %"), "risk_difference": (100.0, ", points")}
    if "rate" in table and "per" in attrs and (largest := table["rate"].max()) > 0:
        factor = 10.0 ** max(0, -np.floor(np.log10(largest))) if attrs["per"] == 1 else 1.0
        time = attrs["time"].lower()
        unit = f"person-{time}" if time in _TIME_UNITS else "units of person-time"
        scales = {"rate": (factor, f" per {factor * attrs['per']:,g} {unit}")}
    return table.drop(columns=hidden, errors="ignore"), scales


def _summaries(attrs: Mapping[Any, Any], digits: int) -> list[str]:
    """Footnotes for the results that are not rows."""

    def by_subgroup(*keys: str) -> list[tuple[str, list[Any]]]:
        if not isinstance(value := attrs[keys[0]], Mapping) or "before" in value:
            return [("", [attrs[key] for key in keys])]
        return [(f" ({x})", [attrs[key][x] for key in keys]) for x in attrs[keys[0]]]

    notes = []
    if "horizon" in attrs and "attributable_fraction" in attrs:
        notes.append(f"Risks are from time {attrs['start']:g} to time {attrs['horizon']:g}.")
    if "attributable_fraction" in attrs:
        keys = (f"attributable_fraction{part}" for part in ("", "_lower", "_upper"))
        for where, values in by_subgroup(*keys):
            text = format_interval(*(100 * x for x in values), digits=max(digits - 1, 0))
            notes.append(f"Attributable fraction{where}, %: {text}.")
    for where, (balance,) in by_subgroup("balance") if "balance" in attrs else ():
        if balance and balance["after"]:
            before, after = (format_number(max(x.values()), digits) for x in balance.values())
            notes.append(
                f"Largest standardised difference{where}: {before} before weighting, {after} after."
            )
    if "overall_p" in attrs:
        for where, values in by_subgroup("overall_p", "bend_p"):
            overall, curve = (format_p(p) or "not estimable" for p in values)
            notes.append(f"p for any association{where}: {overall}; p for non-linearity: {curve}.")
    return notes


def _side_by_side(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Table 2: a column per model, and under each subgroup's levels the test for trend."""
    measure = next(name for name in MEASURES if name in table)
    names = [name for name in table.index.names if name != "model"]
    position, rows = table.index.names.index("model"), dict[tuple[Any, ...], dict[str, str]]()
    trends = dict[tuple[Any, ...], dict[str, str]]()
    for key, row in zip(table.index, table.to_dict("records"), strict=True):
        heading = f"{key[position]}: {_words(measure, table.attrs)} (95% CI)"
        cells = rows.setdefault((*key[:position], key[-1]), _sizes(row, measure))
        if "person_time" in row:
            cells["Person time"] = _amount(row["person_time"], digits)
        cells[heading] = _estimate(row, measure, "", digits)
        trends.setdefault(key[:position], {})[heading] = format_p(row["trend_p"])
    ordered: dict[tuple[Any, ...], dict[str, str]] = {}
    for group, trend in trends.items():
        ordered |= {key: cells for key, cells in rows.items() if key[:-1] == group}
        ordered |= {(*group, "p for trend"): trend} if any(trend.values()) else {}
    index = pd.MultiIndex.from_tuples(list(ordered), names=names)
    return pd.DataFrame(
        list(ordered.values()), index if position else index.get_level_values(0)
    ).fillna("")


def _limit_prefixes(names: Collection[Any]) -> dict[str, str]:
    """By estimate, the prefix of the ``lower`` and ``upper`` columns that are its own."""
    candidates = [(name, f"{name}_") for name in names]
    candidates += [(prefix + stem, prefix) for prefix in ("", *_VARIANTS) for stem in _ESTIMATES]
    owners: dict[str, str] = {}
    for name, prefix in candidates:
        is_free = name not in owners and prefix not in owners.values()
        if is_free and all(column in names for column in (name, *(prefix + x for x in _SIDES))):
            owners[name] = prefix
    return owners


def _sizes(row: Mapping[Any, Any], measure: object) -> dict[str, str]:
    if "cases" not in row:
        return {"N": f"{row['n']:,.0f}"}
    heading = "Events/N" if measure == "rate_ratio" else "Cases/N"
    return {heading: f"{row['cases']:,.0f}/{row['n']:,.0f}"}


def _amount(value: float, digits: int) -> str:
    if np.isnan(value):
        return WITHHELD
    return f"{value:,.0f}" if value >= 100 else format_number(value, digits)


def _estimate_cells(
    row: dict[Any, Any], owners: dict[str, str], digits: int, scales: dict[str, tuple[float, str]]
) -> dict[str, str]:
    is_counted = "n" in row and ("cases" in row or "crude_p" in row or "mean" in row or "q" in row)
    cells = _sizes(row, "rate_ratio" if "crude_rate_ratio" in row else None) if is_counted else {}
    used = {prefix + side for prefix in owners.values() for side in _SIDES}
    used |= {"cases", "n"} if cells else set()
    for name, value in row.items():
        variant = next((x for x in _VARIANTS if f"{x}lower" in row and str(name).startswith(x)), "")
        stem = str(name).removeprefix(variant)
        label = _VARIANTS.get(variant, "adjusted " * (f"crude_{name}" in row))
        words = _ESTIMATES.get(stem, stem.replace("_", " "))
        if name in owners:
            # Other limits under a column's own name may be a range of refits.
            kind = "CI" if stem in _ESTIMATES else "interval"
            factor, unit = scales.get(name, (1, ""))
            own = max(digits - 1, 0) if factor == 100 and name != "rate" else digits
            heading = _heading(f"{label}{words}{unit} (95% {kind})")
            cells[heading] = _estimate(row, name, owners[name], own, factor)
        elif name in ("p", "q") and "q" in row:
            cells[name] = format_small_p(value)
        elif stem in _P_VALUES:
            cells[_heading(label + _P_VALUES[stem])] = format_p(value)
        elif name == "fmi":
            cells["Missing information"] = "" if np.isnan(value) else f"{value:.0%}"
        elif name == "effective_n":
            cells["Effective N"] = "" if np.isnan(value) else f"{value:,.0f}"
        elif name == "rank":
            cells["Rank"] = "" if pd.isna(value) else f"{value:g}"
        elif name == "person_time":
            cells["Person time"] = _amount(value, digits)
        elif stem not in _MARKS and name not in used:
            text = format_number(value, digits) if isinstance(value, float) else str(value)
            cells[_heading(label + words)] = text
    return cells


def _estimate(
    row: Mapping[Any, Any], name: str, prefix: str, digits: int, factor: float = 1
) -> str:
    value, lower, upper = (factor * row[x] for x in (name, f"{prefix}lower", f"{prefix}upper"))
    if np.isnan(value) and row.get("withheld"):
        return WITHHELD
    if np.isnan(value):
        return "not reached" if name == "median" else "not estimable"
    if row.get("reference") and name not in _ABSOLUTE:
        return f"{value:g} (reference)"
    marks = {"Firth": row.get(f"{prefix}firth"), "average slope": row.get("bends")}
    text = format_interval(value, lower, upper, digits=digits)
    return ", ".join([text, *(mark for mark, applies in marks.items() if applies)])


def _baseline_cells(row: dict[Any, Any], attrs: dict[Any, Any], digits: int) -> dict[str, str]:
    groups = [name[2:-1] for name in row if name.startswith("n[")]
    sizes = {f"[{group}]": size for group, size in attrs.get("groups", {}).items()}
    columns = {"": "Overall"} | {f"[{group}]": group for group in groups if len(groups) > 1}
    cells = {"Statistic": "n (%)"}
    if np.isnan(row["n"]):
        cells["Statistic"] = ""
    elif np.isnan(row["proportion"]):
        cells["Statistic"] = "median (quartiles)" if row["skewed"] else "mean (SD)"
    for suffix, title in columns.items():
        size = sizes.get(suffix) if suffix else attrs.get("n")
        heading = title + suffix if size is None else f"{title} (n={size:,})"
        cells[heading] = _description(row, suffix, digits)
    cells["Missing"] = f"{row['missing']:,}"
    if len(groups) > 1:
        imbalance = row["standardized_difference"]
        cells["SMD"] = "" if np.isnan(imbalance) else format_number(imbalance, digits)
        cells |= {"p": format_p(row["p"]), "Test": row["test"]}
    return cells


def _description(row: dict[Any, Any], suffix: str, digits: int) -> str:
    if np.isnan(row[f"n{suffix}"]):
        return WITHHELD
    if not np.isnan(share := row[f"proportion{suffix}"]):
        return f"{row[f'n{suffix}']:,.0f} ({share:.1%})"
    if not row[f"n{suffix}"]:
        return ""
    if row["skewed"]:
        return format_interval(*(row[x + suffix] for x in ("median", "q1", "q3")), digits=digits)
    return format_mean(row[f"mean{suffix}"], row[f"sd{suffix}"], digits, (row["mean"], row["sd"]))
