"""A model in full, so that a reader can compute its risks."""

from collections.abc import Iterator

import pandas as pd

from skrisk._pipelines import FlatModel
from skrisk._terms import INTERCEPT, Term
from skrisk._typing import Floats
from skrisk.study._report._document import Row, Table
from skrisk.study._report._words import Words

IMPUTES = "The saved model also holds the rules that impute missing values."
_INVERSE_LINKS = {
    "Logistic": "risk = 1 / (1 + exp(-score))",
    "Linear": "the score is the expected outcome",
    "Poisson": "rate = exp(score)",
}
_LINEAR = (
    "The score is the sum of each coefficient times its term, in the table's own units; a level "
    "is 1 if it applies and 0 otherwise."
)
_ADDITIVE = (
    "The score is the sum of each predictor's effect. Between two listed values the effect is "
    "interpolated linearly, and beyond the first and last it is constant. An unlisted level has 0."
)
_SPLINES = (
    "For knots k(1) to k(m), and c(j) = max(x - k(j), 0)³, spline term j is [c(j) - c(m-1) "
    "(k(m) - k(j)) / (k(m) - k(m-1)) + c(m) (k(m-1) - k(j)) / (k(m) - k(m-1))] / (k(m) - k(1))²."
)


def equation_table(caption: str, model: FlatModel, words: Words) -> Table:
    predictor, rows = model.predictor, []
    design, coef = predictor.design, predictor.coef[0]
    numbers = pd.DataFrame({"coef": coef}, pd.Index(design.coef_names, name="term"))
    if predictor.baseline is None:
        rows.append(Row([INTERCEPT, _coefficient(predictor.intercept)]))
        numbers.loc[INTERCEPT] = predictor.intercept
    is_additive = any(term.takes_missing for term in design.main)
    for term, own in zip(design.terms, design.slices, strict=True):
        rows += (_effects if is_additive else _coefficients)(term, coef[own], words)
    notes = [_ADDITIVE if is_additive else _LINEAR, _to_risk(model, words)]
    curved = [
        f"Knots of {words.name(term.name)}: {', '.join(f'{x:.8g}' for x in term.breakpoints)}."
        for term, own in zip(design.main, design.slices, strict=False)
        if term.uses_nonlinearity(coef[own])
    ]
    notes += [_SPLINES, *curved] * bool(curved)
    notes += [IMPUTES] * bool(model.imputer)
    headings = ["Predictor", "Effect at each value"] if is_additive else ["Term", "Coefficient"]
    numbers = numbers[(numbers["coef"] != 0) | (numbers.index == INTERCEPT)]
    return Table("equation", caption, headings, rows, notes, numbers, is_prose=is_additive)


def _coefficients(term: Term, coef: Floats, words: Words) -> Iterator[Row]:
    for name, value in zip(term.words(words.labels), coef, strict=True):
        if value:
            yield Row([name, _coefficient(value)])


def _effects(term: Term, coef: Floats, words: Words) -> Iterator[Row]:
    if term.width:
        points = [words.level(term.name, x[2:]) for x in term.words({term.name: ""})]
        # Neither a hyphen nor a plain space, at which a line could break, comes before an effect.
        effects = (f"\N{NO-BREAK SPACE}{x:z.4f}".replace("-", "\N{MINUS SIGN}") for x in coef)
        listed = map(":".join, zip(points, effects, strict=True))
        yield Row([words.name(term.name), "; ".join(listed)])


def _to_risk(model: FlatModel, words: Words) -> str:
    predictor, horizon = model.predictor, words.roles.horizon
    is_plain = model.correction is None and model.recalibration is None
    if (baseline := predictor.baseline) is None and is_plain:
        return f"With the intercept added, {_INVERSE_LINKS[words.roles.words.model]}."
    if not (
        baseline and horizon and is_plain and len(predictor.coef) == 1 and "all" in baseline.strata
    ):
        return "The saved model turns the score into a risk."
    hazards = baseline.strata["all"]
    total = _coefficient(float(hazards.increments[0, hazards.times <= horizon].sum()))
    return f"Risk{words.by_horizon} = 1 - exp(-{total} exp(score {-baseline.centres[0]:+z.6f}))."


def _coefficient(value: float) -> str:
    """Six significant digits, and never fewer than four decimals of a large intercept."""
    return f"{value:z.6g}" if abs(value) < 100 else f"{value:.4f}"
