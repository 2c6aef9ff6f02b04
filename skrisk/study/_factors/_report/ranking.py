"""Which variables matter: the ranking, the selection, the undersample and the subgroups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from skrisk import plot
from skrisk.study._factors.results import CASES_PER_TERM, FactorResults
from skrisk.study._report._cells import (
    ABSENT,
    PAGE_LINES,
    flat,
    intervals,
    lines_of,
    p_values,
    side_by_side,
    written,
    yes_no,
)
from skrisk.study._report._document import Block, Figure, Paragraph, Table
from skrisk.study._report._words import Words, counted

# With more subgroups than this, they are a table's rows and not its columns, and are not drawn.
_MOST_SUBGROUPS = 7
_BALANCE_ROWS = {
    "(time)": "Follow-up time",
    "(entry)": "Time of entry",
    "(cause)": "Competing events",
    "(weight)": "Sampling weight",
}
_GROUPS = (
    'Variables joined by "or" nearly stand in for one another. They are significant together, but '
    "none is given the others, so they share a rank and a joint importance."
)
_SCALES = {
    "probability": "risk",
    "logit": "log odds",
    "mean": "mean outcome",
    "log_hazard": "log hazard",
}


def n_that_fit(variables: pd.Index, words: Words, least_lines: float = 1) -> int:
    """How many of the first variables a plot with one to a row can name on a page."""
    lines = [max(lines_of(words.name(x)), least_lines) for x in variables]
    return max(int((pd.Series(lines).cumsum() <= PAGE_LINES).sum()), 1)


def ranking(results: FactorResults, words: Words) -> Iterator[Block]:
    if (result := results.selection.ranking) is not None:
        table = result.summary()
        caption = (
            "Importance of each variable beyond that expected by chance, with 95% confidence "
            f"intervals. After correction for multiple testing, {table['rank'].count():,} of "
            f"{counted(len(table), 'variable')} reached significance. Ranks whose intervals "
            "overlap could change places in another sample."
        )
        caption += f" {_GROUPS}" * bool(table["group"].count())
        most = n_that_fit(table.index, words)
        draw = partial(plot.factor_ranking, result, max_features=most, labels=words.labels)
        yield Figure("ranking_plot", caption, [draw])
    yield from ranking_table(results, words)


def ranking_table(results: FactorResults, words: Words) -> Iterator[Table]:
    result, sampled = results.selection.ranking, results.undersample.importance
    cells, notes, numbers = {}, [], pd.DataFrame()
    if result is not None:
        numbers, digits = result.summary(), 3 if result.scale == "probability" else 2
        text = "{:.{n}f} ({:.{n}f} to {:.{n}f})"
        rows = numbers[["importance", "lower", "upper"]].to_numpy()
        cells["Rank"] = written(numbers["rank"], ".0f").replace(ABSENT, "none")
        if named := [group for group in result.groups if len(group) > 1]:
            members = {x: " or ".join(map(words.name, group)) for group in named for x in group}
            cells["Group"] = pd.Series(members).reindex(numbers.index, fill_value="")
        cells["Importance\n(95% CI)"] = pd.Series(
            [text.format(*x, n=digits) for x in rows], numbers.index
        )
        notes.append(
            "Importance is the standard deviation of a variable's effect on the "
            f"{_SCALES[result.scale]} in the whole cohort, less its expected value under no "
            "association. A variable that is not significant after correction for multiple "
            "testing has no rank."
        )
        notes += [_GROUPS] * bool(named)
    if sampled is not None:
        values = sampled.importances
        numbers = pd.concat([numbers, values.rename("undersample_importance")], axis=1, sort=False)
        cells["Undersample:\nrank"] = written(values.rank(ascending=False, method="min"), ".0f")
        cells["Undersample:\nimportance"] = written(values, ".2f")
        notes.append(
            f"The published ranking from one undersample, on the {words.scale}, has no interval, "
            "and chance alone puts it above zero, most of all for a factor with many levels."
        )
    if cells:
        table = pd.DataFrame(cells, numbers.index).fillna(ABSENT)
        ranked = [] if result is None else numbers["rank"].dropna().index
        caption = "Ranking of the variables"
        yield flat(
            "ranking", caption, table, "Variable", *notes, numbers=numbers, bold=ranked, words=words
        )


def selection_table(results: FactorResults, words: Words) -> Iterator[Table]:
    selection, found = results.selection, results.findings
    if selection.selected_features is None:
        return
    cells = {"Selected": yes_no(found["selected"])}
    notes = [
        "Selected: kept by the lasso on the whole cohort. A variable that was not selected may "
        "still be associated with the outcome: a weak or a correlated one is easily missed."
    ]
    if shapes := {x: shape for x, shape in selection.shapes.items() if shape != "none"}:
        cells["Shape"] = pd.Series(shapes).reindex(found.index, fill_value="")
        notes.append("Shape: whether the lasso kept a linear term (line) or a spline (curve).")
    if selection.stability is not None:
        cells["Stability"] = written(found["stability"], ".0%")
        notes.append("Stability: the share of refits on random halves that kept it.")
    if selection.boosting is not None:
        cells["Confirmed"] = yes_no(found["confirmed"])
        cells["Boosting p"] = p_values(selection.boosting.summary()["p_adjusted"])
        notes.append(
            "Confirmed: it beat its shuffled copies in gradient boosting; p is corrected for "
            "multiple testing."
        )
    if selection.stand_ins:
        notes.append(
            "Not selected, as they only stood in for missing values: "
            f"{words.names(selection.stand_ins)}."
        )
    kept, table = selection.selected_features, pd.DataFrame(cells, found.index).fillna(ABSENT)
    caption = f"Selection on the whole cohort: {len(kept):,} of {counted(len(found), 'variable')}"
    yield flat(
        "selection", caption, table, "Variable", *notes, numbers=found, bold=kept, words=words
    )


def selection_paths(results: FactorResults, words: Words) -> Iterator[Block]:
    model, stable = results.selection.selector, results.selection.stability
    if model is not None and len(model.alphas_) > 1 and model.alphas_.any():
        caption = (
            "Above, the lasso's coefficients per standard deviation of each term as the penalty "
            f"falls; below, the criterion that chose the penalty of {model.alpha_:.3g}."
        )
        paths = partial(plot.coefficient_path, model, labels=words.labels)
        yield Figure("paths", caption, [paths, partial(plot.criterion_path, model)])
    if stable is not None:
        shares = stable.summary()["frequency"]
        caption = (
            "How often each variable was selected in a random half of the cohort. "
            f"{(shares >= 0.5).sum():,} of {len(shares):,} reached half of the refits."
        )
        most = n_that_fit(shares.index, words)
        draw = partial(plot.stability, stable, max_features=most, labels=words.labels)
        yield Figure("stability", caption, [draw])


def undersample(results: FactorResults, words: Words) -> Iterator[Block]:
    sample = results.undersample
    yield from undersample_sentences(results, words)
    if sample.balance is not None and len(sample.balance):
        differences = sample.balance["standardized_difference"].sort_values(ascending=False)
        caption = (
            "Balance of the undersample against the class that it comes from. "
            f"{(differences > 0.1).sum():,} of {len(differences):,} differences exceed 0.1."
        )
        most = n_that_fit(differences.index, words)
        labels = _BALANCE_ROWS | words.labels
        draw = partial(plot.balance, sample.balance, max_features=most, labels=labels)
        yield Figure("balance", caption, [draw])
    yield from classification_table(results, words)
    if (table := sample.undersampled_ratios) is not None:
        fits = {name.capitalize(): table[name] for name in table.columns.unique(0)}
        widening = (fits["Undersample"]["se"] / fits["Whole cohort"]["se"]).median()
        note = (
            f"Adjusted {words.ratio}s (95% CI), with missing values singly imputed. The median "
            f"standard error in the undersample is {widening:.2f} times that in the whole cohort. "
            "Report the ratios of the main text."
        )
        caption = f"{words.ratio.capitalize()}s in the whole cohort and in the undersample"
        model = getattr(sample.undersampled["model"], "estimator_", sample.undersampled["model"])
        yield from side_by_side("undersample_ratios", caption, fits, model.design_, results, note)


def undersample_sentences(results: FactorResults, words: Words) -> Iterator[Paragraph]:
    fitted, sampler = results.undersample.undersampled, results.undersample.sampler
    if sampler is None:
        return
    n_drawn = sum(sampler.sampling_strategy_.values())
    text = (
        f"The undersample has every row of the rarer outcome, and {n_drawn:,} of the other."
        if results.roles.measure.survives_undersampling
        else f"The undersample has every event, and {n_drawn:,} other rows that stand for the rest."
    )
    if (balance := results.undersample.balance) is not None and len(balance):
        text += (
            " Its largest standardised difference from the class that was reduced is "
            f"{balance['standardized_difference'].max():.3f}; below 0.1 is usually negligible."
        )
    if len(fitted["columns"].names) < len(results.description.features):
        text += (
            f" With fewer than {CASES_PER_TERM} {words.case}s per term, its model has only the "
            "selected variables and any exposure. Its intervals ignore that selection."
        )
    yield Paragraph(text)


def classification_table(results: FactorResults, words: Words) -> Iterator[Table]:
    if (table := results.undersample.classification) is None:
        return
    percent = 100 * table[["estimate", "lower", "upper"]]
    cells = intervals(percent, digits=0).unstack("model")[table.index.unique("model")]
    names = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
    cells = cells.loc[list(names)].rename(index=names)
    cells.columns = [name.capitalize().replace(", ", ",\n") for name in cells.columns]
    note = (
        f"Per cent (95% CI), in held-out rows of the whole cohort{words.by_horizon}. PPV and NPV: "
        "positive and negative predictive value."
    )
    caption = "Classification before and after undersampling"
    yield flat("classification", caption, cells, "Measure", note, numbers=table)


def subgroup_ranking(results: FactorResults, words: Words) -> Iterator[Block]:
    sizes, ranked = results.subgroups.subgroups, results.subgroups.subgroup_importance
    if sizes is None:
        return
    by, n_rows = words.name(results.roles.by), results.description.flow.loc["analysed", "rows"]
    cells = sizes.map("{:,.0f}".format).rename(
        columns={"n": "Rows", "cases": f"{words.case.title()}s"}
    )
    if results.undersample.undersampled is not None or ranked:
        cells["Ranked"] = yes_no(sizes.index.to_series().isin(list(ranked)))
    unknown = n_rows - sizes["n"].sum()
    notes = [f"{counted(unknown, 'row')} had no known subgroup."] * bool(unknown > 0)
    yield flat("subgroups", f"Subgroups of {by}", cells, by, *notes, numbers=sizes)
    yield from subgroup_ranking_table(results, words)
    if (
        0 < len(ranked) <= _MOST_SUBGROUPS
        and (overall := results.undersample.importance) is not None
    ):
        names = next(iter(ranked.values())).importances.index
        leading = overall.importances[overall.importances.index.isin(names)]
        most = n_that_fit(leading.index, words, 0.3 * len(ranked) + 0.8)
        result = replace(overall, importances=leading, subgroups=ranked)
        yield Figure(
            "subgroup_ranking_plot",
            f"Importance within subgroups of {by}, on the {words.scale}.",
            [partial(plot.importance, result, max_features=most, labels=words.labels)],
        )


def subgroup_ranking_table(results: FactorResults, words: Words) -> Iterator[Table]:
    if not (ranked := results.subgroups.subgroup_importance):
        return
    by = words.name(results.roles.by)
    numbers = pd.DataFrame({level: result.importances for level, result in ranked.items()})
    numbers = numbers.loc[numbers.mean(axis=1).sort_values(ascending=False, kind="stable").index]
    cells, corner = numbers.apply(written, spec=".2f").rename(words.name), "Variable"
    if len(ranked) > max(_MOST_SUBGROUPS, len(cells)):
        cells, corner = cells.T, by
    note = (
        f"The standard deviation of each variable's effect on the {words.scale}. Each subgroup has "
        "its own undersample. Chance alone gives larger values in smaller subgroups."
    )
    caption = f"Ranking after undersampling, by {by}"
    yield flat("subgroup_ranking", caption, cells, corner, note, numbers=numbers)
