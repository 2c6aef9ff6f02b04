"""Who was studied: the flow diagram, Table 1, missing values and follow-up."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from skrisk import plot
from skrisk._text import p_phrase
from skrisk.epi import CumulativeIncidence, KaplanMeier, are_few, disclosable, format_table
from skrisk.study._report._cells import ABSENT, cases, flat, intervals, nested, written, yes_no
from skrisk.study._report._document import Block, Figure, Paragraph, Table
from skrisk.study._report._words import Words, counted, joined
from skrisk.study._results import StudyResults

_WIDE_SD = 3
_MOST_CHAINS = 12
_MOST_CURVES = 8


def participants(results: StudyResults, words: Words) -> Iterator[Block]:
    described = results.description
    last = "complete" if words.is_complete_case else "analysed"
    supplied, analysed = described.flow.loc[["supplied", last], "rows"]
    share = "all" if supplied == analysed else f"{analysed:,}"
    caption = f"Flow of participants. Of {counted(supplied, 'row')}, {share} were analysed."
    yield Figure("flow", caption, [partial(plot.flow, _stages(results, words))])
    if described.baseline is not None:
        caption = "Characteristics of the participants, by outcome"
        yield _characteristics("characteristics", caption, described.baseline, words)
    if described.excluded:
        reasons = [
            f"{words.name(name)} ({words.note(why[0].lower() + why[1:]).removesuffix('.')})"
            for name, why in described.excluded.items()
        ]
        yield Paragraph(f"Set aside before any modelling: {joined(reasons, 50)}.")


def _stages(results: StudyResults, words: Words) -> pd.DataFrame:
    described, flow = results.description, results.description.flow
    unknown = "outcome" if results.roles.time is None else "outcome or follow-up"
    names = {
        "supplied": "supplied",
        "outcome missing": f"left out: {unknown} unknown",
        "no weight": "left out: weight of zero",
        "analysed": "analysed",
    }
    if flow.loc["incomplete", "rows"] and described.n_imputations:
        imputed = f"{flow.loc['incomplete', 'rows']:,} of them with missing values imputed"
        names["analysed"] = f"analysed, {imputed}"
    elif flow.loc["incomplete", "rows"]:
        names["incomplete"] = "left out: a variable is missing"
        names["complete"] = "complete, for the adjusted ratios"
        if words.is_complete_case:
            names |= {"analysed": "described", "complete": "complete, and analysed"}
    stages = flow.reindex(list(names)).dropna()
    return stages[stages["rows"] > 0].rename(index=names)


def _characteristics(key: str, caption: str, table: pd.DataFrame, words: Words) -> Table:
    table = disclosable(table)
    text = format_table(table).set_axis(table.index)
    # Two decimals of a value that varies widely only crowd the table.
    is_wide, described = table["sd"] >= _WIDE_SD, text.filter(like="(n=").columns
    text.loc[is_wide, described] = format_table(table, digits=1)[described].to_numpy()[is_wide]
    tests = sorted(set(text.get("Test", ())) - {"", "none"})
    is_skewed = text["Statistic"].str.startswith("median")
    cells = text.drop(columns=["Statistic", "Test"], errors="ignore")
    notes = [
        "Levels are n (%). Numbers are mean (SD)"
        + (" or, where two limits are given, median (quartiles)." if is_skewed.any() else "."),
        "Only observed values are described. SMD: standardised mean difference.",
        f"Tests: {', '.join(tests) or 'none'}.",
        *words.notes(table),
    ]
    if cells["Missing"].isin(["0", ""]).all():
        cells = cells.drop(columns="Missing")
    rows = nested(table, cells, words, once={"Missing", "SMD", "p"})
    headings = [x if x == "p" else x[:1].upper() + x[1:].replace(" (n=", "\n(n=") for x in cells]
    return Table(key, caption, ["Characteristic", *headings], rows, notes, table)


def follow_up(results: StudyResults, words: Words) -> Iterator[Block]:
    found = results.associations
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
    sentences = [f"{title},{by} with 95% intervals.", *test, *map(words.note, result.notes())]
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


def missing_values(results: StudyResults, words: Words) -> Iterator[Block]:
    described = results.description
    counts = described.missing[described.missing["missing"] > 0]
    if len(counts):
        counts = counts.sort_values("missing", ascending=False, kind="stable")
        cells = {
            "Missing": written(counts["missing"], ",.0f"),
            "Share": written(counts["share"], ".1%"),
            f"Of which {words.case}s": written(counts["cases"], ",.0f"),
            "Goes with the outcome": yes_no(counts["goes_with_outcome"]),
        }
        note = "The last column says whether being missing is itself associated with the outcome."
        notes = note, *["Other variables are complete."] * (len(counts) < len(described.missing))
        table = pd.DataFrame(cells)
        yield flat(
            "missing", "Missing values", table, "Variable", *notes, numbers=counts, words=words
        )
    if described.left_out is not None:
        yield _characteristics(
            "incomplete", "Complete and incomplete rows", _renamed(described.left_out), words
        )
    if described.chains is not None and len(described.chains):
        # The mean of a few imputed values would show the people that they were borrowed from.
        n_missing = described.chains["variable"].map(counts["missing"])
        chains = described.chains[n_missing.notna() & ~are_few(n_missing)]
        order = np.argsort(-n_missing[chains.index].to_numpy(), kind="stable")
        if len(chains):
            drawn = min(chains["variable"].nunique(), _MOST_CHAINS)
            yield Figure(
                "chains",
                f"The mean of the imputed values by sweep, for the {counted(drawn, 'variable')} "
                "with the most gaps. Each line is one imputation; settled chains show no trend.",
                [partial(plot.imputation_chains, chains.iloc[order], labels=words.labels)],
            )


def _renamed(left_out: pd.DataFrame) -> pd.DataFrame:
    """With imputation no row is left out, so the groups are named by what they are."""
    names = {"analysed": "complete", "left out": "incomplete"}
    table = left_out.copy()
    for old, new in names.items():
        table.columns = table.columns.str.replace(f"[{old}]", f"[{new}]")
    table.attrs["groups"] = {names[group]: n for group, n in table.attrs["groups"].items()}
    return table
