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
from skrisk.study._report._words import Words, counted, in_percent, joined, with_interval
from skrisk.study._results import StudyResults

_WIDE_SD = 3
_MOST_CHAINS = 12


def findings(results: StudyResults, words: Words) -> Iterator[str]:
    roles, described = results.roles, results.description
    yield _size_and_outcome(results, words)
    if described.person_time is not None:
        unit = words.time_unit or f", on the scale of {words.name(roles.time or roles.person_time)}"
        total, median = format_value(described.person_time), described.median_follow_up
        yield (
            f"The total follow-up was {total}{unit}."
            if median is None
            else f"The median follow-up was {format_value(median)}{words.time_unit}, and the total "
            f"{total}{unit}."
        )
    if described.n_competing:
        yield (f"Another {described.n_competing:,} had a competing event ({words.competing}).")
    if words.is_complete_case and described.flow.loc["incomplete", "rows"]:
        rows, cases = described.flow.loc["complete", ["rows", "cases"]]
        had = f", who had {counted(cases, words.case)}" * roles.has_cases
        yield f"What follows rests on the {rows:,} with no missing value{had}."
    if outliers := described.outliers:
        shown = [f"{words.name(name)} ({count:,})" for name, count in outliers.items()]
        yield (
            f"There are outliers, far from all other values, in {joined(shown)}. They were kept, "
            "and can hide an effect or make it look non-linear: check their units."
        )


def _size_and_outcome(results: StudyResults, words: Words) -> str:
    roles, described = results.roles, results.description
    rows, cases = described.flow.loc["analysed", ["rows", "cases"]]
    people = counted(rows, words.row)
    if described.n_people:
        people = f"{counted(described.n_people, 'participant')} with {counted(rows, 'row')}"
    if described.n_clusters not in (None, described.n_people):
        people += f" in {counted(described.n_clusters or 0, 'cluster')}"
    mean, weighted = described.outcome_mean, "weighted " * (roles.weights is not None)
    if roles.design == "case-control" or roles.matched:
        return f"There were {counted(cases, 'case')} ({words.event}) among {people}."
    if mean and not roles.has_cases:
        return f"Among {people}, the {weighted}mean of {words.event} was {with_interval(*mean)}."
    if mean and (weighted or roles.design == "cross-sectional"):
        share = in_percent(mean)
        return (
            f"The {weighted}{words.risk if roles.design else 'prevalence'} ({words.event}) was "
            f"{share}, from {counted(cases, words.case)} among {people}."
        )
    share = "" if weighted else f" ({cases / (described.n_people or rows):.1%})"
    return f"Of {people}, {cases:,}{share} {roles.words.had_event} ({words.event})."


def participants(results: StudyResults, words: Words) -> Iterator[Block]:
    described = results.description
    yield flow(results, words)
    if described.baseline is not None:
        caption = "Characteristics of the participants, by outcome"
        yield characteristics("characteristics", caption, described.baseline, words)
    if described.excluded:
        reasons = [
            f"{words.name(name)} ({words.note(why[0].lower() + why[1:]).removesuffix('.')})"
            for name, why in described.excluded.items()
        ]
        yield Paragraph(f"Set aside before any modelling: {joined(reasons, 50)}.")


def flow(results: StudyResults, words: Words) -> Figure:
    last = "complete" if words.is_complete_case else "analysed"
    supplied, analysed = results.description.flow.loc[["supplied", last], "rows"]
    share = "all" if supplied == analysed else f"{analysed:,}"
    caption = f"Flow of participants. Of {counted(supplied, 'row')}, {share} were analysed."
    return Figure("flow", caption, [partial(plot.flow, stages(results, words))])


def left_out(stage: str) -> str:
    """The box of an exclusion that came before any look at the outcome."""
    return f"left out: {'weight of zero' if stage == 'no weight' else stage.partition(': ')[2]}"


def stages(results: StudyResults, words: Words) -> pd.DataFrame:
    described, flow = results.description, results.description.flow.copy()
    earlier = flow.index[1 : flow.index.get_loc("outcome missing")]
    if len(earlier) or not results.roles.has_cases:
        # Nobody looked at the outcome of those who were excluded first.
        flow.loc["supplied" if results.roles.has_cases else flow.index, "cases"] = 0
    names = {
        "supplied": "supplied",
        **{stage: left_out(stage) for stage in earlier},
        "outcome missing": f"left out: {results.roles.words.unknown} unknown",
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
    return flow.loc[list(names)].query("rows > 0").rename(index=names)


def characteristics(
    key: str, caption: str, table: pd.DataFrame, words: Words, *, by: str | None = None
) -> Table:
    """With ``by``, which names the groups' column, there are no tests, as the guidelines advise."""
    table = disclosable(table)
    text = format_table(table).set_axis(table.index)
    # Two decimals of a value that varies widely only crowd the table.
    is_wide, described = table["sd"] >= _WIDE_SD, text.filter(like="(n=").columns
    text.loc[is_wide, described] = format_table(table, digits=1)[described].to_numpy()[is_wide]
    tests = sorted(set(text.get("Test", ())) - {"", "none"})
    is_skewed = text["Statistic"].str.startswith("median")
    cells = text.drop(columns=["Statistic", "Test", *["p"] * (by is not None)], errors="ignore")
    notes = [
        "Categorical variables are n (%), and continuous ones mean (SD)"
        + (" or, where a range is given, median (quartiles)." if is_skewed.any() else "."),
        "Only observed values are described. SMD: standardised mean difference.",
        *[f"Tests: {', '.join(tests) or 'none'}."] * (by is None),
        *words.notes(table),
    ]
    if cells["Missing"].isin(["0", ""]).all():
        cells = cells.drop(columns="Missing")
    rows = nested(table, cells, words, once={"Missing", "SMD", "p"})
    parts = (x.rpartition(" (n=") for x in cells)
    headings = [f"{words.level(by, group)}\n(n={x}" if group else x for group, _, x in parts]
    headings = [x if x == "p" else x[:1].upper() + x[1:] for x in headings]
    return Table(key, caption, ["Characteristic", *headings], rows, notes, table)


def missing_values(results: StudyResults, words: Words) -> Iterator[Block]:
    described = results.description
    counts = described.missing[described.missing["missing"] > 0]
    if len(counts):
        counts = counts.sort_values("missing", ascending=False, kind="stable")
        cells = {
            "Missing": written(counts["missing"], ",.0f"),
            "Share": written(counts["share"], ".1%"),
        }
        if results.roles.has_cases:
            cells[f"Of which {words.case}s"] = written(counts["cases"], ",.0f")
        cells["Goes with the outcome"] = yes_no(counts["goes_with_outcome"])
        note = "The last column says whether being missing is itself associated with the outcome."
        notes = note, *["Other variables are complete."] * (len(counts) < len(described.missing))
        table = pd.DataFrame(cells)
        yield flat(
            "missing", "Missing values", table, "Variable", *notes, numbers=counts, words=words
        )
    if described.left_out is not None:
        yield characteristics(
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
