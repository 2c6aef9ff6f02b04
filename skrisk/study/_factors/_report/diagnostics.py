"""Checks of the full model. They count rows, and never show one."""

from collections.abc import Iterator

import pandas as pd

from skrisk._text import p_phrase
from skrisk.study._factors.results import FactorResults
from skrisk.study._report._cells import ABSENT, flat, p_values, side_by_side, written
from skrisk.study._report._document import Block, Paragraph
from skrisk.study._report._words import Words, counted


def diagnostics(results: FactorResults, words: Words) -> Iterator[Block]:
    checks = results.checks
    yield from _assumptions(results, words)
    if len(checks.summaries) > 1 and checks.robust is not None:
        outliers, rows = checks.robust.flag_counts_[["outlier", "rows"]].sum()
        note = (
            "Adjusted odds ratios (95% CI), with any missing values singly imputed. A large "
            "change means that few rows drive the estimate. The robust fit found "
            f"{counted(outliers, 'outlier')} among {rows:,} rows; they remain in every table of "
            "ratios."
        )
        fits = {f"{name.capitalize()} fit": summary for name, summary in checks.summaries.items()}
        caption = "Sensitivity to outlying rows"
        yield from side_by_side("robust", caption, fits, checks.robust.design_, results, note)
    if checks.set_aside is not None:
        controls, cases = checks.set_aside["flagged"]
        yield Paragraph(
            f"As requested, the {counted(controls, 'control')} and {counted(cases, 'case')} that "
            "the robust fit flagged, as outliers or for extreme values of the variables, were set "
            "aside from the training rows of the prediction models."
        )


def _assumptions(results: FactorResults, words: Words) -> Iterator[Block]:
    checks, table = results.checks, results.ratios
    cells, numbers, notes = {}, {}, []
    if checks.vif is not None:
        numbers["se_inflation"] = checks.vif["se_inflation"]
        cells["Variance\ninflation"] = written(checks.vif["vif"], ".2f")
        cells["SE\ninflation"] = written(checks.vif["se_inflation"], ".2f")
        notes.append(
            "Standard error (SE) inflation by collinearity is comparable between variables."
        )
    if table is not None and words.measure in table:
        tests = table.groupby(table.index.map(table.attrs["variables"]), sort=False).first()
        if "bend_p" in tests and tests["bend_p"].notna().any():
            numbers["bend_p"] = tests["bend_p"]
        elif checks.linearity is not None:
            numbers["bend_p"] = checks.linearity["p"]
        if "bend_p" in numbers:
            cells["p for\nnon-linearity"] = p_values(numbers["bend_p"])
            notes.append("No p is corrected for multiple testing.")
        if "variable_ph_p" in tests:
            numbers["proportional_hazards_p"] = tests["variable_ph_p"]
            cells["p for non-proportional\nhazards"] = p_values(tests["variable_ph_p"])
            overall = p_phrase(table.attrs["proportional_hazards"]["p"])
            notes.append(f"Test of proportional hazards for the whole model: {overall}.")
    if cells:
        text = pd.DataFrame(cells).reindex(results.description.features).fillna(ABSENT)
        caption, values = "Assumptions of the model of every candidate", pd.DataFrame(numbers)
        yield flat("assumptions", caption, text, "Variable", *notes, numbers=values, words=words)
