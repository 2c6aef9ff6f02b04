"""Arithmetic as plain data, which SQL and the calculator's script can both carry out.

An expression is a number, None for a missing value, the name of an input or of an earlier step,
or a list of an operation and its arguments:

- ``+``, ``*`` and ``and`` take any number of them; ``-``, ``/``, ``^``, ``<``, ``<=`` and ``=``
  take two; ``exp``, ``ln`` and ``missing`` take one.
- ``case`` takes conditions and values in turn, then the value if no condition holds.
- ``incidence`` takes a stratum's number and each cause's relative hazard.

Arithmetic with a missing value is missing, and a comparison with one does not hold.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

from skrisk._data.text import is_number
from skrisk._model_file.writing import Input

Expression: TypeAlias = float | str | list[Any] | None

#: Exponents are kept within this, far past certainty, as PostgreSQL refuses to overflow.
LARGEST_LOG = 200.0
# Databases limit the depth of an expression, to which each term of a plain sum adds.
_LONGEST_SUM = 50


def total(parts: Iterable[Expression]) -> Expression:
    listed = [part for part in parts if part != 0]
    if len(listed) > _LONGEST_SUM:
        starts = range(0, len(listed), _LONGEST_SUM)
        return total(total(listed[at : at + _LONGEST_SUM]) for at in starts)
    return ["+", *listed] if listed[1:] else listed[0] if listed else 0.0


def product(*parts: Expression) -> Expression:
    listed = [part for part in parts if part != 1]
    if 0 in listed:
        return 0.0
    return ["*", *listed] if listed[1:] else listed[0] if listed else 1.0


def case(branches: Iterable[tuple[Any, Expression]], otherwise: Expression) -> Expression:
    listed = list(chain.from_iterable(branches))
    return ["case", *listed, otherwise] if listed else otherwise


def clipped(name: str, low: float | None, high: float | None) -> Expression:
    ends = [(["<", name, low], low), (["<", high, name], high)]
    return case([end for end in ends if end[1] is not None], name)


def names_in(expression: Expression) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, list):
        for argument in expression[1:]:
            yield from names_in(argument)


def number_of(level: str) -> float | None:
    return float(level) if is_number(level) else {"False": 0.0, "True": 1.0}.get(level)


@dataclass(frozen=True)
class Variable:
    """A step that holds a number or, for a factor, a place among ``levels``; any other is last."""

    name: str
    levels: tuple[str, ...] | None = None

    def by_level(self, values: Mapping[str, Expression], other: Expression) -> Expression:
        """The value for the row's level, ``other`` for any other, and missing for none."""
        places: Mapping[str, float | None] = {x: at for at, x in enumerate(self.levels or ())}
        place = number_of if self.levels is None else places.get
        known = [
            (["=", self.name, at], x) for k, x in values.items() if (at := place(k)) is not None
        ]
        return case([*known, *[(["missing", self.name], None)] * (other is not None)], other)

    def number(self) -> Expression:
        if self.levels is None:
            return self.name
        return self.by_level({level: number_of(level) for level in self.levels}, None)


@dataclass(frozen=True)
class Regression:
    """Scores that impute the input ``target`` from standardised ``predictors``, given as formulas.

    A score is its intercept plus its slopes times the predictors, of which a missing one has its
    normal mean given the others. To condition on one predictor at a time, by Gaussian elimination,
    each of ``scores`` has under its name its intercept, then its covariance with each predictor.
    """

    target: str
    predictors: list[Expression]
    correlation: list[list[float]]
    scores: dict[str, list[float]]


@dataclass
class Formula:
    """The inputs, then the scores of ``regressions``, then ``steps`` in order, then the result.

    ``hazards`` has, for ``incidence``, each stratum's increments by event time and cause.
    """

    inputs: list[Input]
    regressions: list[Regression] = field(default_factory=list)
    steps: dict[str, Expression] = field(default_factory=dict)
    hazards: list[list[list[float]]] = field(default_factory=list)
    result: Expression = None

    def step(self, expression: Expression, stem: str = "value") -> str:
        """Give a value a name, under which it is worked out once."""
        self.steps[name := f"{stem}{len(self.steps) + 1}"] = expression
        return name

    def exp(self, exponent: Expression) -> Expression:
        return ["exp", clipped(self.step(exponent, "log"), -LARGEST_LOG, LARGEST_LOG)]

    def expit(self, log_odds: Expression) -> Expression:
        return ["/", 1.0, ["+", 1.0, self.exp(product(-1.0, log_odds))]]

    def logit(self, risk: Expression, low: float, high: float) -> Expression:
        kept = self.step(clipped(self.step(risk), low, high))
        return ["ln", ["/", kept, ["-", 1.0, kept]]]
