"""The selected model's equation, in full, so that a reader can compute its risks."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from skrisk.study._factors.results import FactorResults
from skrisk.study._report._cells import flat
from skrisk.study._report._document import Block
from skrisk.study._report._words import Words

_INVERSE_LINKS = {
    "Logistic": "risk = 1 / (1 + exp(-score))",
    "Linear": "the score is the expected outcome",
    "Poisson": "rate = exp(score)",
}


def equation(results: FactorResults, words: Words) -> Iterator[Block]:
    terms, model = results.selection.equation, results.selection.selector
    if terms is None or terms.empty:
        return
    design = model.design_
    own = (name for term in design.terms for name in term.words(words.labels))
    names = dict(zip(design.coef_names, own, strict=True))
    cells = pd.DataFrame({"Coefficient": terms["coef"].map(_coefficient)}).rename(names)
    notes = [
        "The coefficients are for the terms that the lasso selected"
        f"{', refitted without a penalty' if model.refit_ else ''}: use them to predict, not to "
        "describe associations. The score is the sum of each coefficient times its term, in the "
        "table's own units; a level is 1 if it applies and 0 otherwise.",
        _from_score_to_risk(results, words),
        *_splines(design.splines.values(), terms.index, words),
        "The saved model also holds the rules that impute missing values.",
    ]
    yield flat("equation", "Equation of the reduced model", cells, "Term", *notes, numbers=terms)


def _from_score_to_risk(results: FactorResults, words: Words) -> str:
    baseline, horizon = results.selection.selector.predictor_.baseline, results.roles.horizon
    if baseline is None:
        return f"With the intercept added, {_INVERSE_LINKS[results.roles.words.model]}."
    if horizon is None or results.roles.competing:
        return "The score is the log of a relative hazard. The saved model turns it into a risk."
    hazards = baseline.strata["all"]
    total = _coefficient(hazards.increments[0, hazards.times <= horizon].sum())
    return f"Risk{words.by_horizon} = 1 - exp(-{total} exp(score {-baseline.centres[0]:+z.6f}))."


def _splines(splines: Iterable[Any], kept: pd.Index, words: Words) -> Iterator[str]:
    curves = [x for x in splines if kept.isin(x.coef_names[1:]).any()]
    if curves:
        yield (
            "For knots k(1) to k(m), and c(j) = max(x - k(j), 0)³, bend j is [c(j) - c(m-1) "
            "(k(m) - k(j)) / (k(m) - k(m-1)) + c(m) (k(m-1) - k(j)) / (k(m) - k(m-1))] / "
            "(k(m) - k(1))²."
        )
    for term in curves:
        yield f"Knots of {words.name(term.name)}: {', '.join(f'{x:.8g}' for x in term.knots)}."


def _coefficient(value: float) -> str:
    """Six significant digits, and never fewer than four decimals of a large intercept."""
    return f"{value:z.6g}" if abs(value) < 100 else f"{value:.4f}"
