"""One outcome against a block of exposures, each in a model of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor
from skrisk._inference import ChiSquare, Estimates, Fit
from skrisk._solvers.newton.added import Added, Additions
from skrisk._solvers.threads import serial_blas
from skrisk._terms import MainTerm, ModelTerms
from skrisk._typing import Bools, Floats
from skrisk.epi._output.disclosure import FEWEST_DESCRIBED
from skrisk.epi._regression.analysis import lacking_class
from skrisk.exceptions import InputError

#: A pair needs so many cases, and as many of whatever else its outcome needs.
FEWEST_CASES = 5
# The cells of the exposures that share their passes over the rows, and the most of those exposures.
_BATCH_CELLS, _BATCH = 1 << 22, 16
_ALIASED = "The exposure is determined by the adjustment variables."
_FEW = f"It would describe fewer than {FEWEST_DESCRIBED} participants."


@dataclass(frozen=True, eq=False)
class Pair:
    """``estimates`` has a column per coefficient: it, its standard error and its interval."""

    n: float
    cases: float
    estimates: Floats | None = None
    p: float = np.nan
    firth: bool = False
    reason: str = ""


@dataclass(frozen=True, eq=False)
class OutcomeScan:
    """``cohort`` has the outcome's rows and the adjustment variables, whose terms are ``terms``."""

    cohort: Cohort
    terms: ModelTerms
    firth: bool | Literal["auto"]
    ties: str

    def pairs(self, exposures: Sequence[tuple[Column, MainTerm]], n_rows: int) -> list[Pair]:
        """The exposures come with all ``n_rows`` of the input."""
        size, found = int(np.clip(_BATCH_CELLS // max(self.cohort.n_rows, 1), 4, _BATCH)), []
        with serial_blas():
            for start in range(0, len(exposures), size):
                batch = exposures[start : start + size]
                if self.cohort.n_rows < n_rows:
                    batch = [(column.take(self.cohort.rows), term) for column, term in batch]
                found += self._batch(batch)
        return found

    def _batch(self, exposures: Sequence[tuple[Column, MainTerm]]) -> Iterator[Pair]:
        known = [~x if (x := column.missing).any() else None for column, _ in exposures]
        pairs = [self._counted(x, rows) for (x, _), rows in zip(exposures, known, strict=True)]
        todo = [at for at, pair in enumerate(pairs) if not pair.reason]
        quick = {}
        if todo and self._additions:
            columns = [(_expanded(*exposures[at]), known[at]) for at in todo]
            quick = dict(zip(todo, self._additions.fit(columns), strict=True))
        for at, pair in enumerate(pairs):
            if models := quick.get(at):
                yield _from_models(pair, *models)
            else:
                yield pair if pair.reason else self._fitted(pair, *exposures[at], known[at])

    @cached_property
    def _amounts(self) -> Floats:
        """What each row adds to the participants, the cases and each kind of needed row."""
        outcome = self.cohort.outcome
        amounts = np.ones(len(outcome.y)), outcome.events, *outcome.needed_rows().values()
        return np.array(amounts) * self.cohort.weights.people

    @cached_property
    def _totals(self) -> Floats:
        return np.asarray(self._amounts.sum(axis=1))

    def _counted(self, column: Column, known: Bools | None) -> Pair:
        """The pair's counts, with the reason if they or the exposure allow no model."""
        n, cases, *needed = self._totals if known is None else self._amounts @ known
        reason = ""
        if column.name == self.cohort.outcome.name:
            reason = "The exposure is the outcome."
        elif column.name in self.terms.names:
            reason = _ALIASED
        elif min(needed) < FEWEST_CASES:
            kind = list(self.cohort.outcome.needed_rows())[np.argmin(needed)]
            reason = f"There are fewer than {FEWEST_CASES} {kind}."
        elif _is_constant(column):
            reason = "The exposure is constant."
        elif isinstance(column, Factor) and not (column.codes == 0).any():
            reason = "No row has the reference level. Choose another with reference=."
        return Pair(round(n), round(cases), reason=reason)

    def _fit(self, terms: ModelTerms, cohort: Cohort, start: Floats | None = None) -> Fit:
        family = cohort.family(self.ties, are_counts=cohort.weights.are_frequencies)
        return Fit.of(terms, cohort, family=family, firth=self.firth, start=start)

    @cached_property
    def _base(self) -> Fit:
        return self._fit(self.terms, self.cohort)

    @cached_property
    def _additions(self) -> Additions | None:
        """Shared passes give no sandwich and no penalty."""
        if self.cohort.sampling.is_robust or lacking_class(self.cohort):
            return None
        is_plain = self._base.converged and self._base.has_likelihood_ratios
        return Additions(self._base) if is_plain and not self._base.firth else None

    def _fitted(self, pair: Pair, column: Column, term: MainTerm, known: Bools | None) -> Pair:
        """The pair's model, fitted alone."""
        cohort = self.cohort if known is None else self.cohort.take(known)
        if lacking := lacking_class(cohort):
            return replace(pair, reason=f"There are no {lacking}.")
        column = column if known is None else column.take(known)
        terms, base = ModelTerms((*self.terms.main, term)), self._base
        start = None if base.separated else np.append(base.coef, np.zeros(term.width))
        try:
            fit = self._fit(terms, cohort.with_columns([*cohort.columns, column]), start)
        except InputError as error:
            return replace(pair, reason=str(error))
        own = terms.slices[-1]
        slopes = fit.slopes.take(own)
        if fit.aliased[own].all():
            return replace(pair, reason=_ALIASED)
        if fit.is_infinite and np.isnan(slopes.coef).all():
            return replace(pair, reason="The exposure separates the cases from the others.")
        if not (fit.converged or fit.is_infinite):
            return replace(pair, reason="The model did not converge.")
        if np.isnan(slopes.se).all():
            return replace(pair, reason="One cluster decides the estimate.")
        columns = _expanded(column, term)
        if fit.is_robust:
            null = base if known is None else self._fit(self.terms, cohort)
            test = null.score_test(columns.T)
        else:
            test = fit.ratio_tests([own])[0]
        ends = slopes.intervals()
        if fit.firth and (self.firth is True or fit.separating[own].any()):
            ends = fit.intervals(only=own)
        estimates = np.array([slopes.coef, slopes.se, *ends[:2]])
        if cohort.outcome.events.any():
            return replace(pair, estimates=estimates, p=test.p, firth=fit.firth)
        is_few = _has_few(columns, cohort.weights.people)
        estimates[:, is_few] = np.nan
        p = np.nan if is_few.all() else test.p
        return replace(pair, estimates=estimates, p=p, reason=_FEW if is_few.any() else "")


def _from_models(pair: Pair, null: Added, full: Added) -> Pair:
    slopes = Estimates(full.coef, full.covariance)
    test = ChiSquare(2 * (full.loglik - null.loglik), len(full.coef))
    estimates = np.array([slopes.coef, slopes.se, *slopes.intervals()[:2]])
    return replace(pair, estimates=estimates, p=test.p)


def _expanded(column: Column, term: MainTerm) -> Floats:
    """The term's columns in a new array, shape (width, n_rows)."""
    return np.array(term.expand({term.name: term.encode(column)}).T, order="C")


def _has_few(columns: Floats, people: Floats) -> Bools:
    """A difference of means would disclose so few: those at a level, or at the reference."""
    is_set = columns > columns.min(axis=1, keepdims=True)
    rest = (columns < columns.max(axis=1, keepdims=True)).all(axis=0)
    return np.asarray(np.minimum(is_set @ people, rest @ people) < FEWEST_DESCRIBED)


def _is_constant(column: Column) -> bool:
    if isinstance(column, Factor):
        return bool(np.count_nonzero(column.counts()) < 2)
    return bool(np.fmin.reduce(column.values) == np.fmax.reduce(column.values))
