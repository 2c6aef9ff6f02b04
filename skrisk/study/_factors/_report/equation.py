"""The selected model's equation, in full, so that a reader can compute its risks."""

from collections.abc import Iterator
from dataclasses import replace

from skrisk._pipelines import FlatModel
from skrisk.study._factors.results import FactorResults
from skrisk.study._report._document import Block
from skrisk.study._report._equation import IMPUTES, equation_table
from skrisk.study._report._words import Words


def equation(results: FactorResults, words: Words) -> Iterator[Block]:
    terms, model = results.selection.equation, results.selection.selector
    if terms is None or terms.empty:
        return
    note = (
        "The coefficients are for the terms that the lasso selected"
        f"{', refitted without a penalty' if model.refit_ else ''}: use them to predict, not to "
        "describe associations."
    )
    table = equation_table("Equation of the reduced model", FlatModel(model.predictor_), words)
    yield replace(table, notes=[note, *table.notes, IMPUTES], numbers=terms)
