"""The ratios of every variable, overall and within subgroups, and checks for confounding."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import pandas as pd

from skrisk import plot
from skrisk._text import format_interval, format_p, p_phrase
from skrisk.epi import StratifiedAnalysis, format_table
from skrisk.study._factors.results import FactorResults, main_estimates
from skrisk.study._report import _cells
from skrisk.study._report._cells import (
    PAGE_LINES,
    flat,
    lines_of,
    marks_key,
    nested,
    p_values,
    term_words,
)
from skrisk.study._report._document import Block, Figure, Table
from skrisk.study._report._words import Words, counted

_MOST_FOREST_ROWS = 150
_PANEL_CURVES = 12
_MOST_INTERACTIONS = 20
_MOST_STRATA_TABLES = 4


def every_variable(results: FactorResults, words: Words) -> Iterator[Block]:
    if (table := results.ratios) is not None:
        yield _ratio_table(table, words)
        kind = "Adjusted" if words.measure in table else "Crude"
        yield _forest(
            f"{kind} {words.ratio}s with 95% confidence intervals.", main_estimates(table), words
        )


def brief_ratios(results: FactorResults, words: Words) -> Iterator[Table]:
    if results.ratios is not None:
        yield _ratio_table(results.ratios, words, is_brief=True)


def _ratio_table(table: pd.DataFrame, words: Words, *, is_brief: bool = False) -> Table:
    """``is_brief`` leaves out the counts and the crude ratios."""
    cells, is_adjusted = {} if is_brief else _cells.cases(table, words), words.measure in table
    if not (is_brief and is_adjusted):
        cells[f"Crude {words.ratio}\n(95% CI)"] = _cells.ratios(table, words.measure, "crude_")
    if is_adjusted:
        cells[f"Adjusted {words.ratio}\n(95% CI)"] = _cells.ratios(table, words.measure)
        caption = f"{'Adjusted' if is_brief else 'Crude and adjusted'} {words.ratio}s"
        note = "Each variable is adjusted for all the others, before any selection."
    else:
        caption, note = f"Crude {words.ratio}s", "No estimate is adjusted for the other variables."
    text = pd.DataFrame(cells | {"p": p_values(main_estimates(table)["variable_p"])})
    notes = [
        note,
        "Estimates for continuous variables are per unit unless stated. p tests the whole "
        f"variable{', adjusted' * is_adjusted}.",
        *marks_key(text),
        *words.notes(table),
    ]
    rows = nested(table, text, words, once={"p"})
    return Table("ratios", caption, ["Variable", *text.columns], rows, notes, table)


def _forest(caption: str, table: pd.DataFrame, words: Words) -> Figure:
    """Long tables are drawn in panels that each fit a page, and keep a factor whole if they can."""
    estimated = table[~table["reference"] & table[words.measure].notna()]
    null, terms = words.roles.measure.null, counted(len(estimated), "term")
    n_clear = ((estimated["lower"] > null) | (estimated["upper"] < null)).sum()
    caption += f" The interval excludes {null:g} for {n_clear:,} of {terms}."
    if len(table) > (most := _MOST_FOREST_ROWS):
        table, caption = table[:most], f"{caption} The first {most} rows are drawn."
    lines = pd.Series(map(lines_of, table.index.map(term_words(table, words))))
    variables = lines.groupby(table.index.map(table.attrs["variables"]))
    above = lines.cumsum() - lines
    is_small = variables.transform("sum") < PAGE_LINES / 4
    above = above.mask(is_small, above - variables.cumsum() + lines).round(6)
    panel = above * math.ceil(lines.sum() / PAGE_LINES) // lines.sum()
    edges = [*panel.drop_duplicates().index, len(table)]
    draw = partial(
        plot.forest, words.with_levels(table), crude=False, labels=words.term_labels(table)
    )
    return Figure("forest", caption, [partial(draw, part=slice(*x)) for x in pairwise(edges)])


def shapes(results: FactorResults, words: Words) -> Iterator[Figure]:
    if not (curves := results.selection.curves):
        return
    nonlinear = [name for name, curve in curves.items() if curve.bend_p < 0.05]
    caption = (
        f"Each selected continuous variable's adjusted {words.ratio} against the marked value, "
        "with a 95% confidence band, above its distribution. Each is drawn as a spline, whatever "
        "term it has in the tables. Before correction for multiple testing, the "
        f"test for non-linearity has p < 0.05 for {words.names(nonlinear) or 'none'}."
    )
    each = list(curves.values())
    parts = [each[at : at + _PANEL_CURVES] for at in range(0, len(each), _PANEL_CURVES)]
    yield Figure("shapes", caption, [partial(plot.shapes, x, labels=words.labels) for x in parts])


def modifiers(results: FactorResults, words: Words) -> Iterator[str]:
    if (tests := results.subgroups.subgroup_interactions) is None or tests["p"].isna().all():
        return
    by, found = words.name(results.roles.by), tests.index[tests["significant"]]
    what = f"The association of {words.names(found)}" if len(found) else "No association"
    yield f"{what} differed significantly by {by}, after correction for multiple testing."


def subgroup_ratios(results: FactorResults, words: Words) -> Iterator[Block]:
    if (tests := results.subgroups.subgroup_interactions) is not None:
        shown = tests[: max(_MOST_INTERACTIONS, tests["significant"].sum())]
        cells = (
            shown[["p", "p_adjusted"]].apply(_cells.p_values).set_axis(["p", "Holm's p"], axis=1)
        )
        caption = f"Tests of interaction with {words.name(results.roles.by)}"
        notes = [f"The smallest p-values of {len(tests):,}."] * (len(shown) < len(tests))
        yield flat("interactions", caption, cells, "Variable", *notes, numbers=tests, words=words)
    if (table := results.subgroups.subgroup_ratios) is None:
        return
    ratio = {f"Adjusted {words.ratio}\n(95% CI)": _cells.ratios(table, words.measure)}
    cells = pd.DataFrame(_cells.cases(table, words) | ratio)
    note = (
        "The selected variables, any exposure and any variable with a significant interaction, "
        "adjusted for each other within each subgroup. The intervals ignore the selection, so "
        "they are descriptive."
    )
    caption = f"{words.ratio.capitalize()}s within subgroups of {words.name(results.roles.by)}"
    notes, rows = [note, *marks_key(cells), *words.notes(table)], nested(table, cells, words)
    yield Table("subgroup_ratios", caption, ["Variable", *cells.columns], rows, notes, table)


def confounding(results: FactorResults, words: Words) -> Iterator[Block]:
    if not (analyses := results.stratified):
        return
    yield _stratified(analyses, words)
    modifiers = [x for x, y in analyses.items() if x == results.roles.by or y.effect_modification]
    modifiers.sort(key=lambda name: analyses[name].interaction_p)
    for at, name in enumerate(modifiers[:_MOST_STRATA_TABLES]):
        result = analyses[name]
        caption = f"The exposure within strata of {words.name(name)}"
        notes = f"Interaction: {p_phrase(result.interaction_p)}.", *map(words.note, result.notes())
        cells, corner = format_table(result.strata), words.name(name)
        yield flat(f"strata_{at + 1}", caption, cells, corner, *notes, numbers=result.strata)


def _stratified(analyses: Mapping[str, StratifiedAnalysis], words: Words) -> Table:
    rows = {}
    for name, result in analyses.items():
        crude, pooled = result.crude, result.mantel_haenszel
        rows[name] = {
            "Crude": format_interval(crude.odds_ratio, crude.lower, crude.upper),
            "Standardised": format_interval(*result.standardized.loc["odds_ratio"]),
            "Pooled": format_interval(pooled.odds_ratio, pooled.lower, pooled.upper),
            "p for\ninteraction": format_p(result.interaction_p),
            "Evidence of": result.verdict,
        }
    note = (
        "Odds ratios (95% CI), one third variable at a time. The pooled ratio is Mantel and "
        "Haenszel's for a factor; a continuous variable is adjusted for as a spline. Confounding "
        "means that the crude and the standardised ratio differ by over 10%, and the strata differ "
        "in exposure. The tests are not corrected for multiple testing."
    )
    cells = pd.DataFrame.from_dict(rows, orient="index")
    caption = "The exposure's odds ratio, allowing for each other variable in turn"
    return flat("stratified", caption, cells, "Third variable", note, words=words)
