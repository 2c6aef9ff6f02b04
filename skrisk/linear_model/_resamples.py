"""Refit a linear model on a block of resamples, by passes over the rows that serve them all."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._solvers.path import Basis
from skrisk._solvers.resamples import Resample, SharedFits, can_share, is_large
from skrisk._solvers.threads import in_order
from skrisk._typing import Floats


def has_fixed_terms(model: Any) -> bool:
    """Whether every resample has the terms of the whole cohort: no knots go by its quantiles."""
    splines = model.splines
    return not model.design_.splines or (
        isinstance(splines, Mapping) and all(np.ndim(knots) for knots in splines.values())
    )


def drawn_copies(
    model: Any, cohort: Cohort, block: Floats
) -> tuple[list[Any], list[Cohort], list[list[Resample]] | None]:
    """For each resample a copy of a fitted model, and its cohort; and by cause, the likelihoods.

    Those are None if a resample lacks a competing cause.
    """
    cohort = replace(cohort, outcome=cohort.outcome.as_estimators_read())
    copies = [copy(model) for _ in block]

    def draw(at: int) -> tuple[Cohort, list[Resample]]:
        drawn, rows = copies[at]._as_declared(cohort.drawn(block[at])), np.flatnonzero(block[at])
        return drawn, [Resample(rows, family) for family in model._families(drawn)]

    cohorts, causes = zip(*in_order(draw, range(len(block))), strict=True)
    count = len(model.predictor_.coef)
    if any(sum(x.family.n_cases > 0 for x in own) != count for own in causes):
        return copies, list(cohorts), None
    return copies, list(cohorts), list(map(list, zip(*causes, strict=True)))


@dataclass(frozen=True, eq=False)
class _Cause:
    """The whole cohort's model and, if that is Firth's, the gradient of its penalty."""

    shared: SharedFits
    theta: Floats
    pull: Floats | None

    @classmethod
    def of(cls, fit: Fit, basis: Basis) -> Self:
        intercept = (fit.model[0] + fit.model[1:] @ basis.centre) * fit.family.has_intercept
        theta = np.append(intercept, (fit.model[1:] * basis.sd) @ basis.transform)
        shared = SharedFits.of(basis, np.ones(len(basis.sizes), bool), theta)
        if not fit.firth:
            return cls(shared, theta, None)
        gradient = shared.at([Resample(np.arange(len(basis.source)), basis.family)], theta)[1]
        return cls(shared, theta, -gradient[0] * basis.family.weights.sum())

    def fit(self, resamples: Sequence[Resample], *, always_firth: bool) -> list[Floats | None]:
        """Firth's penalty is replaced by its tangent, which it all but is in a large cohort."""
        totals = np.array([resample.family.weights.sum() for resample in resamples])
        pulls = None if self.pull is None else self.pull / totals[:, None]
        thetas, are_found = self.shared.maxima(resamples, self.theta, 0 * totals, pulls)
        are_found &= always_firth | (self.shared.lack_cases(resamples) == (pulls is not None))
        intercepts, coefs = self.shared.basis.to_input(thetas)
        coefs = np.column_stack([intercepts, coefs])[
            :, int(not resamples[0].family.has_intercept) :
        ]
        return [coef if is_found else None for coef, is_found in zip(coefs, are_found, strict=True)]


@dataclass(frozen=True, eq=False)
class SharedMaxima:
    """Fits a block of resamples of an unpenalised model; see ``FitTogether``."""

    model: Any
    causes: list[_Cause]

    @classmethod
    def of(cls, model: Any, cohort: Cohort, fits: Sequence[Fit]) -> Self | None:
        is_regular = all(x.converged and not (x.is_infinite or x.aliased.any()) for x in fits)
        if cohort.table.is_partitioned or not (is_regular and has_fixed_terms(model)):
            return None
        source, labels = model.design_.source(cohort.table), np.arange(model.design_.n_coefs)
        if not is_large(source):
            return None
        bases = [Basis.build(source, x, labels, {}) for x in model._families(cohort)]
        if not all(map(can_share, bases)):
            return None
        return cls(model, list(map(_Cause.of, fits, bases)))

    def __call__(self, cohort: Cohort, block: Floats) -> list[Any]:
        copies, cohorts, resamples = drawn_copies(self.model, cohort, block)
        if resamples is None:
            return [None] * len(block)
        always = self.model.firth != "auto" and bool(self.model.firth)
        pairs = zip(self.causes, resamples, strict=True)
        found = list(zip(*(x.fit(own, always_firth=always) for x, own in pairs), strict=True))

        def store(at: int) -> Any:
            if any(coef is None for coef in found[at]):
                return None
            copies[at]._store_fit(cohorts[at], found[at], self.causes[0].shared.basis.sd)
            return copies[at]

        return list(in_order(store, range(len(block))))
