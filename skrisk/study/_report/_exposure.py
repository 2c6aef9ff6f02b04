"""One exposure's ratios and risks, and risk over time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from skrisk import plot
from skrisk._text import format_p, format_value, p_phrase
from skrisk.epi import CumulativeIncidence, KaplanMeier, are_few, disclosable, term_labels
from skrisk.study._exposure import ExposureEffects, RiskOverTime
from skrisk.study._report import _cells
from skrisk.study._report._cells import ABSENT, cases, flat, intervals, marks_key
from skrisk.study._report._document import Block, Figure, Paragraph, Row, Table
from skrisk.study._report._words import Words, joined, with_limits

MOST_DESCRIBED = 3
# Of more levels than this, the lowest and the highest risk are mostly chance.
_MOST_LEVELS = 6
_MOST_CURVES = 8


class HasExposure(Protocol):
    @property
    def exposure(self) -> ExposureEffects: ...

    @property
    def over_time(self) -> RiskOverTime: ...


def findings(results: HasExposure, words: Words) -> Iterator[str]:
    found = results.exposure
    if (curve := found.dose_response) is not None:
        yield f"{words.shape(curve)}."
    # Of a non-linear curve, its two ends against each other would mislead.
    if (table := found.exposure_table) is not None and not (curve and curve.bend_p < 0.05):
        yield _contrasts(table, words.exposure, words)
    if (risks := found.standardized_risks) is not None and len(risks) <= _MOST_LEVELS:
        risk = risks["risk"].dropna()
        if risk.nunique() > 1 and risk.index.dtype.kind == "f":
            # A few values of a continuous exposure do not span its risks.
            each = joined([f"{x:.1%} at {format_value(value)}" for value, x in risk.items()])
            yield f"The standardised risk{words.by_horizon} was {each}."
        elif risk.nunique() > 1:
            ends = risk.sort_values().iloc[[0, -1]].items()
            low, high = (f"{x:.1%} ({format_value(level)})" for level, x in ends)
            yield f"The standardised risk{words.by_horizon} ranged from {low} to {high}."


def _contrasts(table: pd.DataFrame, name: str, words: Words) -> str:
    """The last model's ratios: all of a few levels, or the highest of many that have an order."""
    models = table.index.unique(0)
    last, kind = table.loc[models[-1]], "crude" if len(models) == 1 else "adjusted"
    last.attrs, test = table.attrs, p_phrase(last["variable_p"].min())
    terms = last.index[~last["reference"] & ~last["sparse"] & last[words.measure].notna()]
    if len(terms) > MOST_DESCRIBED:
        terms = terms[-1:] if last["trend_p"].notna().any() else terms[:0]
    if not len(terms):
        return f"For the exposure, {name}, the {kind} test of any difference gave {test}."
    ratios = joined([quoted_ratio(term, last, words) for term in terms])
    return f"For the exposure, {name}, the {kind} {words.ratio} was {ratios}; overall {test}."


def quoted_ratio(term: str, table: pd.DataFrame, words: Words) -> str:
    """A term's ratio with what it compares; ``table`` holds the rows of its variable."""
    row, levels = table.loc[term], table.attrs["levels"]
    text = with_limits(row[words.measure], row["lower"], row["upper"])
    if term in levels:
        return f"{text} for {levels[term]} against {levels[table['reference'].idxmax()]}"
    if row["per"] == 1:
        return f"{text} per unit"
    # A term's words end in its unit, as "(per 10 years)".
    return f"{text} {term_labels(table, words.labels)[term].rpartition('(')[2][:-1]}"


def effects(results: HasExposure, words: Words) -> Iterator[Block]:
    found, name = results.exposure, words.exposure
    yield from table_2(results, words)
    if (curve := found.dose_response) is not None:
        caption = (
            f"Adjusted {words.ratio} by {name}, against a value of {format_value(curve.against)}, "
            f"with its 95% confidence band. {words.shape(curve)}."
        )
        yield Figure(
            "dose_response", caption, [partial(plot.dose_response, curve, labels=words.labels)]
        )
    if (risks := found.standardized_risks) is not None:
        title = f"Standardised risk{words.by_horizon}, by {name}"
        yield _risks(title, risks, name, words)
        draw = partial(plot.standardized_risks, risks, labels=words.labels)
        lowest, highest = 100 * risks["risk"].agg(["min", "max"])
        where = "At these values it" if risks.index.dtype.kind == "f" else "It"
        caption = (
            f"{title}, with 95% confidence intervals. "
            f"{where} ranged from {lowest:.1f}% to {highest:.1f}%."
        )
        yield Figure("risks_plot", caption, [draw])


def table_2(results: HasExposure, words: Words) -> Iterator[Table]:
    if (table := results.exposure.exposure_table) is None:
        return
    models = {model: table.loc[model] for model in table.index.unique(0)}
    first, short = next(iter(models.values())), "".join(x[0] for x in words.ratio.upper().split())
    ratios = {
        f"{x}\n{short} (95% CI)": _cells.ratios(own, words.measure) for x, own in models.items()
    }
    cells = pd.DataFrame(cases(first, words) | ratios)
    terms, levels = term_labels(table, words.labels), table.attrs["levels"]
    rows = [Row([levels.get(term) or terms[term], *own]) for term, *own in cells.itertuples()]
    # Of two levels, the test for trend is the same test.
    titles = {"variable_p": "p for any difference", "trend_p": "p for trend"}
    for column, title in (titles if len(first) > 2 else {"variable_p": "p"}).items():
        tests = [format_p(own[column].min()) for own in models.values()]
        if any(tests):
            rows.append(Row([title, "", *tests]))
    caption = f"{words.ratio.capitalize()}s by {words.exposure}, crude and adjusted"
    notes = [f"{short}: {words.ratio}.", *marks_key(cells), *words.notes(table)]
    yield Table("exposure", caption, [words.exposure, *cells.columns], rows, notes, table)


def _risks(caption: str, table: pd.DataFrame, name: str, words: Words) -> Table:
    percent, is_reference = 100 * table.select_dtypes("number"), table["reference"]
    difference = intervals(percent, "risk_difference", 1, "risk_difference_")
    ratio = intervals(table, "risk_ratio", 2, "risk_ratio_")
    cells = {
        "Risk, %\n(95% CI)": intervals(percent, "risk", 1, "risk_"),
        "Risk difference, points\n(95% CI)": difference.mask(is_reference, "0 (reference)"),
        "Risk ratio\n(95% CI)": ratio.mask(is_reference, "1 (reference)"),
    }
    notes = [
        "Each risk is the adjusted model's mean prediction if everyone had that level and kept "
        "their other values."
    ]
    fraction = [
        table.attrs.get(f"attributable_fraction{x}", np.nan) for x in ("", "_lower", "_upper")
    ]
    share, lower, upper = 100 * np.array(fraction)
    if not np.isnan(share):
        notes.append(
            "If the association were causal, the percentage of the risk attributable to not "
            f"having the reference level would be {with_limits(share, lower, upper, 1)}."
        )
    return flat(
        "risks",
        caption,
        pd.DataFrame(cells).rename(format_value),
        name,
        *notes,
        *words.notes(table),
        numbers=table,
    )


def over_time(results: HasExposure, words: Words) -> Iterator[Block]:
    found = results.over_time
    for at, result in enumerate((found.kaplan_meier | found.cumulative_incidence).values()):
        if are_few(result.groups["n"]).any():
            text = "No curves are drawn, as one would show the follow-up of fewer than five people."
            yield Paragraph(text, "note")
        elif len(result.groups) <= _MOST_CURVES:
            yield _curves(f"curves_{at + 1}", result, words)
        else:
            groups = f"{words.name(result.groups.index.name)} has {len(result.groups):,} groups"
            yield Paragraph(f"{groups}, too many to draw a curve for each.", "note")
    for at, table in enumerate(found.rates.values()):
        yield _rates(f"rates_{at + 1}", table, words)


def _curves(key: str, result: KaplanMeier | CumulativeIncidence, words: Words) -> Figure:
    is_survival, groups = isinstance(result, KaplanMeier), result.groups.index
    title = "Kaplan-Meier curves of survival free of the event"
    if not is_survival:
        title = "Cumulative incidence of the event, allowing for competing causes"
    by, test = "", []
    if len(groups) > 1:
        by = f" by {words.name(groups.name)},"
        test = [f"Unadjusted log-rank test of the hazards: {p_phrase(result.logrank.p)}."]
    sentences = [
        f"{title},{by} with 95% confidence intervals.",
        *test,
        *map(words.note, result.notes()),
    ]
    draw: Callable[..., object] = plot.kaplan_meier if is_survival else plot.cumulative_incidence
    return Figure(key, " ".join(sentences), [partial(draw, result, labels=words.labels)])


def _rates(key: str, table: pd.DataFrame, words: Words) -> Table:
    table = disclosable(table)
    scale = 1000 if table["rate"].max() < 1 else 1
    rates = intervals(scale * table[["rate", "lower", "upper"]], "rate")
    rates = rates.mask(table["person_time"].isna(), ABSENT)
    per = f"{scale * table.attrs['per']:,.10g}"
    cells = cases(table, words) | {f"Rate per {per}\n(95% CI)": rates}
    by = ""
    if len(table) > 1:
        by = f" by {words.name(table.index.name)}"
        ratio = intervals(table, "rate_ratio", prefix="rate_ratio_")
        ratio = ratio.mask(table["rate_ratio"].isna() & table.get("withheld", False), ABSENT)
        cells["Crude rate ratio\n(95% CI)"] = ratio.mask(table["reference"], "1 (reference)")
    unit = f"Person-time is in the unit of {words.name(table.attrs['time'])}."
    notes = unit, *words.notes(table)
    return flat(key, f"Incidence rates{by}", pd.DataFrame(cells), "Group", *notes, numbers=table)
