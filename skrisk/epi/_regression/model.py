"""One model of a table, fitted to each completed cohort and pooled by Rubin's rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit, Pooled
from skrisk._terms import ModelTerms
from skrisk._text import Notes
from skrisk._typing import Floats

#: Further estimates from each fit, to be pooled too.
Extra = Callable[[Fit, ModelTerms, Cohort], Sequence[Estimates]]


@dataclass(frozen=True, eq=False)
class Effect:
    """What a table shows of one variable.

    ``estimates`` has a column per coefficient, and rows for the estimate, its standard error,
    its lower and upper limit, the p-value and the fraction of missing information.
    """

    estimates: Floats
    variable_p: float
    firth: bool
    has_reference: bool


@dataclass(frozen=True, eq=False)
class Model:
    """``fit`` is kept only where there is one cohort, for its likelihood ratios.

    ``unreferenced`` names the terms that have nothing to be compared with.
    """

    design: ModelTerms
    slopes: Estimates
    notes: Notes
    unreferenced: frozenset[str]
    extras: Mapping[str, list[Estimates]] = field(default_factory=dict)
    fit: Fit | None = None
    firth: bool = False
    loglik: float = np.nan

    @classmethod
    def blank(cls, design: ModelTerms, notes: Notes) -> "Model":
        return cls(design, unknown(design.n_coefs), notes, frozenset(design.names))

    def slice_of(self, name: str) -> slice:
        return self._slices[name]

    @cached_property
    def _slices(self) -> dict[str, slice]:
        return {x.name: own for x, own in zip(self.design.terms, self.design.slices, strict=True)}

    def effects(self, names: Iterable[str]) -> dict[str, Effect]:
        """A variable with one coefficient has one p-value, that of its interval."""
        slices, slopes, fit = {name: self.slice_of(name) for name in names}, self.slopes, self.fit
        limits = slopes.intervals()
        if fit is not None and fit.firth:
            # Profiles are slow, so only the span of these terms gets them.
            ends = [end for own in slices.values() for end in (own.start, own.stop)]
            span = slice(min(ends, default=0), max(ends, default=0))
            limits[:, span] = fit.intervals(only=span)
        fmi = slopes.fmi if isinstance(slopes, Pooled) else 0 * np.abs(slopes.coef)
        estimates = np.vstack([slopes.coef, slopes.se, limits, fmi])
        joint = {name: own for name, own in slices.items() if self._n_tested(own) > 1}
        tests = map(slopes.test, joint.values()) if fit is None else fit.tests(joint.values())
        joint_p, effects = {name: x.p for name, x in zip(joint, tests, strict=True)}, {}
        for name, own in slices.items():
            found, has_reference = estimates[:, own], name not in self.unreferenced
            p = joint_p.get(name, float(np.fmin.reduce(found[4], initial=np.nan)))
            found = found if has_reference else found * np.nan
            effects[name] = Effect(found, p, self.firth, has_reference)
        return effects

    def _n_tested(self, own: slice) -> int:
        is_absent = np.isnan(self.slopes.coef) if self.fit is None else self.fit.aliased
        return int(np.count_nonzero(~is_absent[own]))


def unknown(size: int) -> Estimates:
    return Estimates(np.full(size, np.nan), np.full((size, size), np.nan))
