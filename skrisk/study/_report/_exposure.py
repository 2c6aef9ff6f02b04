"""One exposure's ratios and risks, and risk over time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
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
from skrisk.study._report._words import Words, counted, in_percent, joined, with_interval
from skrisk.study._results import Description

MOST_DESCRIBED = 3
# Of more levels than this, the lowest and the highest risk are mostly chance.
_MOST_LEVELS = 6
_MOST_CURVES = 8


class HasExposure(Protocol):
    @property
    def description(self) -> Description: ...

    @property
    def exposure(self) -> ExposureEffects: ...

    @property
    def over_time(self) -> RiskOverTime: ...


def findings(results: HasExposure, words: Words) -> Iterator[str]:
    found, name = results.exposure, words.roles.exposure
    if (curve := found.dose_response) is not None:
        yield f"{words.shape(curve)}."
    if (table := found.exposure_table) is None:
        return
    # Of a non-linear curve, its two ends against each other would mislead.
    if not (curve and curve.bend_p < 0.05):
        yield _contrasts(table, words)
    if confounders := [*table.attrs["models"].values()][-1]:
        yield f"Adjustment was for {words.names(confounders)}."
    n_missing, share = results.description.missing.loc[name, ["missing", "share"]]
    if n_missing and results.description.n_imputations:
        yield (
            f"The exposure was imputed in {counted(n_missing, words.row)} ({share:.1%}), who are "
            "in the estimates but not in the counts."
        )
    if (absolute := found.absolute) is not None and len(absolute) <= _MOST_LEVELS:
        yield from _absolute(words.with_levels(absolute), words)


def _contrasts(table: pd.DataFrame, words: Words) -> str:
    """The last model's ratios: all of a few levels, or the highest of many that have an order."""
    models = table.index.unique(0)
    last, kind = table.loc[models[-1]], words.crude if len(models) == 1 else "adjusted"
    last.attrs, test = table.attrs, p_phrase(last["variable_p"].min())
    terms = last.index[~last["reference"] & last[words.measure].notna()]
    # Among several levels, one with a handful of cases has the wildest ratio, and says the least.
    terms = terms[~last.loc[terms, "sparse"]] if len(terms) > 1 else terms
    if len(terms) > MOST_DESCRIBED:
        terms = terms[-1:] if last["trend_p"].notna().any() else terms[:0]
    subject = f"For the {'treatment' if words.roles.design == 'trial' else 'exposure'}"
    if not len(terms):
        return f"{subject}, {words.exposure}, the {kind} test of any difference gave {test}."
    levels = words.with_levels(last).attrs["levels"]
    each = (with_interval(*last.loc[term, [words.measure, "lower", "upper"]]) for term in terms)
    ratios = joined([f"{text} for {levels[term]}" for text, term in zip(each, terms, strict=True)])
    ratios += f"{',' * (len(terms) > 1)} against {levels[last['reference'].idxmax()]}"
    test = f"overall {test}" if len(last) > 2 else test
    return f"{subject}, {words.exposure}, the {kind} {words.ratio} was {ratios}; {test}."


def _absolute(table: pd.DataFrame, words: Words) -> Iterator[str]:
    is_risk = "risk" in table
    if len(known := table["risk" if is_risk else "mean"].dropna()) < 2:
        return
    where, spec = "at" if table.index.dtype.kind == "f" else "for", ".1%" if is_risk else "z.2f"
    each = joined([f"{x:{spec}} {where} {format_value(level)}" for level, x in known.items()])
    difference = ""
    if len(table) == 2 and is_risk:
        limits = table[[f"risk_difference{x}" for x in ("", "_lower", "_upper")]].iloc[1]
        difference = f", a difference of {in_percent(limits, ' percentage points')}"
    yield f"The {_absolute_name(table, words)} was {each}{difference}."


def _absolute_name(table: pd.DataFrame, words: Words) -> str:
    kind = "standardised" if table.attrs["adjust"] else words.crude
    return f"{kind} {words.risk}{words.by_horizon}" if "risk" in table else f"{kind} mean"


def quoted_ratio(term: str, table: pd.DataFrame, words: Words) -> str:
    """A term's ratio with what it compares; ``table`` holds the rows of its variable."""
    row, levels = table.loc[term], words.with_levels(table).attrs["levels"]
    text = with_interval(row[words.measure], row["lower"], row["upper"])
    if term in levels:
        return f"{text} for {levels[term]} against {levels[table['reference'].idxmax()]}"
    if term in words.flags:
        return f"{text} for {words.flag_contrast(term)}"
    if row["per"] == 1:
        return f"{text} per unit"
    # A term's words end in its unit, as "(per 10 years)".
    return f"{text} {term_labels(table, words.labels)[term].rpartition('(')[2][:-1]}"


def dose_response(results: HasExposure, words: Words) -> Iterator[Figure]:
    if (curve := results.exposure.dose_response) is not None:
        kind = "adjusted" if curve.adjust else words.crude
        caption = (
            f"{kind.capitalize()} {words.ratio} by {words.exposure}, against a value of "
            f"{format_value(curve.against)}, with its 95% confidence band. {words.shape(curve)}."
        )
        yield Figure("dose_response", caption, [words.drawing(plot.dose_response, curve)])


def table_2(results: HasExposure, words: Words) -> Iterator[Table]:
    if (table := results.exposure.exposure_table) is not None:
        kinds = f", {words.crude} and adjusted" * (len(table.attrs["models"]) > 1)
        caption = f"{words.ratio.capitalize()}s by {words.exposure}{kinds}"
        yield by_model("exposure", caption, table, words)


def by_model(key: str, caption: str, table: pd.DataFrame, words: Words) -> Table:
    """An ``exposure_table``, with its models side by side."""
    models = {model: table.loc[model] for model in table.index.unique(0)}
    first, short = next(iter(models.values())), "".join(x[0] for x in words.ratio.upper().split())
    names = [words.crude.capitalize(), *list(models)[1:]]
    ratios = {
        f"{name}\n{short} (95% CI)": _cells.ratios(own, words.measure)
        for name, own in zip(names, models.values(), strict=True)
    }
    cells = pd.DataFrame(cases(first, words) | ratios)
    levels = words.with_levels(table).attrs["levels"]
    rows = [Row([levels[term], *own]) for term, *own in cells.itertuples()]
    # Of two levels, the test for trend is the same test.
    titles = {"variable_p": "p for any difference", "trend_p": "p for trend"}
    for column, title in (titles if len(first) > 2 else {"variable_p": "p"}).items():
        tests = [format_p(own[column].min()) for own in models.values()]
        if any(tests):
            rows.append(Row([title, "", *tests]))
    notes = [f"{short}: {words.ratio}.", *marks_key(cells), *words.notes(table)]
    return Table(key, caption, [words.exposure, *cells.columns], rows, notes, table)


def absolute_table(results: HasExposure, words: Words) -> Iterator[Table]:
    if (table := results.exposure.absolute) is None:
        return
    # By column: its heading, its factor, and its decimals.
    risk = words.risk.capitalize()
    shown = {
        "mean": ("Mean", 1, 2),
        "mean_difference": ("Mean difference", 1, 2),
        "risk": (f"{risk}, %", 100, 1),
        "risk_difference": (f"{risk} difference, points", 100, 1),
        "risk_ratio": (f"{risk} ratio", 1, 2),
    }
    cells = {}
    for name, (heading, factor, digits) in ((x, y) for x, y in shown.items() if x in table):
        scaled = (factor * table.filter(like=name)).assign(withheld=table.get("withheld", False))
        own = intervals(scaled, name, digits, f"{name}_")
        nulls = table[name].map("{:g} (reference)".format)
        cells[f"{heading}\n(95% CI)"] = own.mask(
            table["reference"] & table[name].notna() & ("_" in name), nulls
        )
    text = pd.DataFrame(cells).rename(partial(words.level, words.roles.exposure))
    caption = f"{_absolute_name(table, words).capitalize()}, by {words.exposure}"
    notes = *_absolute_notes(table, words), *words.notes(table)
    yield flat("risks", caption, text, words.exposure, *notes, numbers=table)


def _absolute_notes(table: pd.DataFrame, words: Words) -> Iterator[str]:
    if table.attrs["adjust"]:
        yield "Each is what would be expected if all had that level and kept their other values."
    if not words.roles.design and "risk" in table:
        yield "They do not hold if participants were chosen by their outcome."
    parts = [table.attrs.get(f"attributable_fraction{x}", np.nan) for x in ("", "_lower", "_upper")]
    if parts[0] > 0:
        yield (
            "If the association were causal, the population attributable fraction would be "
            f"{in_percent(parts)}."
        )


def absolute_plot(results: HasExposure, words: Words) -> Iterator[Figure]:
    if (table := results.exposure.absolute) is not None:
        title = _absolute_name(table, words).capitalize()
        caption = f"{title}, by {words.exposure}, with 95% confidence intervals."
        draw = words.drawing(plot.standardized_risks, words.with_levels(table))
        yield Figure("risks_plot", caption, [draw])


def curves(results: HasExposure, words: Words) -> Iterator[Block]:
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


def rates(results: HasExposure, words: Words) -> Iterator[Table]:
    for at, table in enumerate(results.over_time.rates.values()):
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
    shown = {name: words.with_levels(getattr(result, name)) for name in ("curves", "groups")}
    return Figure(key, " ".join(sentences), [words.drawing(draw, replace(result, **shown))])


def _rates(key: str, table: pd.DataFrame, words: Words) -> Table:
    table = words.with_levels(disclosable(table))
    scale = 1000 if table["rate"].max() < 1 else 1
    rates = intervals(scale * table[["rate", "lower", "upper"]], "rate")
    rates = rates.mask(table["person_time"].isna(), ABSENT)
    per = f"{scale * table.attrs['per']:,.10g}"
    cells = cases(table, words) | {f"Rate per {per}\n(95% CI)": rates}
    by = ""
    if len(table) > 1:
        by = f" by {words.name(table.index.name)}"
        ratio = intervals(table, "rate_ratio", prefix="rate_ratio_")
        cells["Crude rate ratio\n(95% CI)"] = ratio.mask(table["reference"], "1 (reference)")
    unit = f"Person-time is in the unit of {words.name(table.attrs['time'])}."
    notes = unit, *words.notes(table)
    return flat(key, f"Incidence rates{by}", pd.DataFrame(cells), "Group", *notes, numbers=table)
