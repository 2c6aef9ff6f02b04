"""Detect complete and quasi-complete separation, and find the columns that cause it.

Maximum likelihood has no finite solution exactly when some direction raises the log odds of
some row's own outcome and lowers none (Albert and Anderson 1984). That is a linear programme
(Konis 2007), solved here on a growing subset of the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linprog

from skrisk._solvers.families import Family
from skrisk._solvers.newton.centred import CentredTerms
from skrisk._solvers.policy import MOST_SEARCHED_TERMS
from skrisk._typing import Bools, Floats, Ints

# Margins are on a scale where rows and directions have a largest entry of one.
_ROUNDING = 1e-10
_CLEAR_MARGIN = 1e-7
_MOST_COLUMNS_PRUNED = 16


@dataclass(frozen=True)
class Separation:
    """The ``columns`` of ``X`` that cause separation, and the ``rows`` predicted perfectly."""

    columns: Bools
    rows: Bools


class _UndecidedError(ArithmeticError):
    """The linear programme was not solved, which says nothing about separation."""


class _Cone:
    """The directions that lower no row's margin, among rows with positive weight."""

    def __init__(self, terms: CentredTerms, sign: Floats) -> None:
        self.terms, self.sign = terms, sign * (terms.weights > 0)
        deviations = np.sort(np.abs(terms.take(terms.sample_rows)), axis=0)
        typical, overall = deviations[3 * len(deviations) // 4], np.sqrt(terms.moments[1])
        self.scale = np.where(typical > 0, typical, np.where(overall, overall, 1))

    def _normalised(self, rows: slice | Ints, block: Floats) -> Floats:
        scaled = block / self.scale
        return np.asarray(scaled * (self.sign[rows] / np.abs(scaled).max(axis=1))[:, None])

    def _blocks(self) -> Iterator[Floats]:
        return (self._normalised(rows, block) for rows, block in self.terms.blocks())

    def margins(self, direction: Floats) -> Floats:
        unit = direction / (np.abs(direction).max() or 1)
        return np.concatenate([block @ unit for block in self._blocks()])

    def search(self) -> Floats | None:
        """A separating direction, if there is one."""
        total = np.sum([block.sum(axis=0) for block in self._blocks()], axis=0)
        batch = max(200, 3 * self.terms.size)
        rows = np.flatnonzero(self.sign)
        rows = rows[:: len(rows) // batch + 1]
        while True:
            solution = linprog(
                -total,
                A_ub=-self._normalised(rows, self.terms.take(rows)),
                b_ub=np.zeros(len(rows)),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": _ROUNDING, "presolve": False},
            )
            if not solution.success:
                raise _UndecidedError(solution.message)
            direction = solution.x
            # A separating direction would be stretched to the bounds.
            if np.abs(direction).max() < 0.5:
                return None
            margins = self.margins(direction)
            violated = np.setdiff1d(np.flatnonzero(margins < -_ROUNDING), rows)
            if not violated.size:
                return np.asarray(direction) if margins.max() > _CLEAR_MARGIN else None
            rows = np.append(rows, violated[np.argsort(margins[violated])[:batch]])


def _is_binary(family: Family) -> bool:
    return family.has_intercept and bool(family.unbounded.all(where=family.weights > 0))


def is_searchable(terms: CentredTerms, family: Family) -> bool:
    """Whether the linear programme applies, and is quick."""
    is_at_hand = not (terms.is_sparse or terms.is_partitioned)
    return _is_binary(family) and terms.size <= MOST_SEARCHED_TERMS and is_at_hand


def is_separated(terms: CentredTerms, family: Family, guesses: list[Floats]) -> bool | None:
    """Whether a separating direction exists, or None if that is not known.

    It is asked only where Newton's steps stay long. A right guess saves the linear programme.
    """
    if not family.has_intercept:
        return None
    if not _is_binary(family):
        # A count's positive rows must stay where they are, so a direction has to escape them all.
        return not terms.independent(terms.cross(terms.weights * (family.unbounded == 0))).all()
    sign = family.unbounded * (terms.weights > 0)
    for guess in (x / np.abs(x).max() for x in guesses if np.isfinite(x).all() and x.any()):
        # Along indicators, the true direction is in whole numbers.
        for direction in guess, guess.round(2):
            margins = sign * terms.times(direction)
            if margins.min() >= 0 < margins.max():
                return True
    if not is_searchable(terms, family):
        return None
    try:
        return _Cone(terms, sign).search() is not None
    except _UndecidedError:
        return None


def explain_separation(X: Any, sign: Floats, weights: Floats, columns: Ints) -> Separation | None:
    """Find, among ``columns``, few that account for every perfectly predicted row.

    Under complete separation any column can be added to a separating direction, so the
    columns of one such direction would say little.
    """
    try:
        return _explain(X, sign, weights, columns)
    except _UndecidedError:
        return None


def _explain(X: Any, sign: Floats, weights: Floats, columns: Ints) -> Separation:
    remaining = 1.0 * (weights > 0)
    found = np.zeros(X.shape[1], dtype=bool)

    def cone_of(chosen: Ints) -> _Cone:
        terms = CentredTerms(X, remaining, chosen)
        return _Cone(terms.subset(terms.independent(terms.gram())), sign)

    for column in columns:
        values = CentredTerms(X, weights, np.array([column])).times(np.arange(2.0))
        predicted = _predicted_by_threshold(values, sign * weights)
        found[column] = predicted.any()
        remaining[predicted] = 0
    while len(np.unique(sign[remaining > 0])) == 2:
        cone = cone_of(np.flatnonzero(found))
        if (direction := cone.search()) is None:
            cone = cone_of(columns)
            if (direction := cone.search()) is None:
                break
            cone, direction = _fewest_columns(cone, direction)
            found[cone.terms.columns[np.abs(direction[1:]) > _ROUNDING]] = True
        remaining = np.where(cone.margins(direction) > _CLEAR_MARGIN, 0, remaining)
    else:
        remaining[:] = 0
    return Separation(found, remaining == 0)


def _predicted_by_threshold(values: Floats, sign: Floats) -> Bools:
    cases, controls = values[sign > 0], values[sign < 0]
    for low, high in ((controls, cases), (cases, controls)):
        if low.size and high.size and low.max() <= high.min():
            return np.asarray((values < high.min()) | (values > low.max()))
    return np.zeros(len(values), dtype=bool)


def _fewest_columns(cone: _Cone, direction: Floats) -> tuple[_Cone, Floats]:
    """Keep the direction's largest columns that still separate, then drop the needless ones."""
    X, weights, sign = cone.terms.X, cone.terms.weights, cone.sign
    ranked = cone.terms.columns[np.argsort(-np.abs(direction[1:]), kind="stable")]

    def narrowed(columns: Ints) -> tuple[_Cone, Floats] | None:
        smaller = _Cone(CentredTerms(X, weights, np.sort(columns)), sign)
        found = smaller.search()
        return None if found is None else (smaller, found)

    best, count = None, 1
    while best is None and count < len(ranked):
        count *= 2
        best = narrowed(ranked[:count])
    best = best or (cone, direction)
    if count <= _MOST_COLUMNS_PRUNED:
        for column in ranked[:count][::-1]:
            best = narrowed(np.setdiff1d(best[0].terms.columns, column)) or best
    return best
