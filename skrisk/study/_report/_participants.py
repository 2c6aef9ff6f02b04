"""Who was studied: the flow diagram, Table 1, missing values and follow-up."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from skrisk import plot
from skrisk._text import format_value
from skrisk.epi import are_few, disclosable, format_table
from skrisk.study._report._cells import flat, nested, written, yes_no
from skrisk.study._report._document import Block, Figure, Paragraph, Table
from skrisk.study._report._words import Words, counted, joined
from skrisk.study._results import StudyResults

_WIDE_SD = 3
_MOST_CHAINS = 12


def findings(results: StudyResults, words: Words) -> Iterator[str]:
    roles, described = results.roles, results.description
    rows, cases = described.flow.loc["analysed", ["rows", "cases"]]
    clusters = f" in {counted(described.n_clusters, 'cluster')}" if described.n_clusters else ""
    share = f"{cases / rows:.1%}" + ", unweighted" * (roles.weights is not None)
    state = roles.words.had_event
    yield f"Of {counted(rows, words.row)}{clusters}, {cases:,} ({share}) {state} ({words.event})."
    if described.median_follow_up is not None and described.person_time is not None:
        unit = words.time_unit or f" units of {words.name(roles.time)}"
        yield (
            f"The median follow-up was {format_value(described.median_follow_up)}{unit}, and the "
            f"total {format_value(described.person_time)}{unit}."
        )
    if described.n_competing:
        yield (
            f"Another {described.n_competing:,} had a competing event ({joined(roles.competing)})."
        )
    if words.is_complete_case and described.flow.loc["incomplete", "rows"]:
        rows, cases = described.flow.loc["complete", ["rows", "cases"]]
        yield (
            f"What follows rests on the {rows:,} with no missing value, who had "
            f"{counted(cases, words.case)}."
        )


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
    names = {
        "supplied": "supplied",
        "outcome missing": f"left out: {results.roles.words.unknown} unknown",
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
        "Categorical variables are n (%), and continuous ones mean (SD)"
        + (" or, where a range is given, median (quartiles)." if is_skewed.any() else "."),
        "Only observed values are described. SMD: standardised mean difference.",
        f"Tests: {', '.join(tests) or 'none'}.",
        *words.notes(table),
    ]
    if cells["Missing"].isin(["0", ""]).all():
        cells = cells.drop(columns="Missing")
    rows = nested(table, cells, words, once={"Missing", "SMD", "p"})
    headings = [x if x == "p" else x[:1].upper() + x[1:].replace(" (n=", "\n(n=") for x in cells]
    return Table(key, caption, ["Characteristic", *headings], rows, notes, table)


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
                f"The mean imputed value by iteration, for the {counted(drawn, 'variable')} "
                "with the most missing values. Each line is one imputation; chains that "
                "have converged show no trend.",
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
