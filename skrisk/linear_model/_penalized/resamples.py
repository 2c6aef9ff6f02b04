"""The models that "auto" chooses in many resamples, from a few passes over the cohort's rows.

Shared passes give each resample's pilot and gradient. An approximate path then shows the groups
and the penalties among which the choice lies. That short stretch is solved and judged as in a
separate refit, on those groups alone, and a last shared pass confirms that no other belongs in it.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skrisk._cohort import Cohort
from skrisk._solvers.path import Basis, Penalty
from skrisk._solvers.pilot import Pilot, is_small, ridge_of, tries_maximum
from skrisk._solvers.resamples import STEP, Approximation, Resample, SharedFits
from skrisk._solvers.rows.sources import DenseSource
from skrisk._solvers.threads import in_order
from skrisk._solvers.warm_start import WarmStart
from skrisk._text import Notes
from skrisk._typing import Bools, Floats, Ints
from skrisk.linear_model._penalized.criteria import Criterion
from skrisk.linear_model._penalized.formulation import Formulation
from skrisk.linear_model._penalized.search import Choice
from skrisk.linear_model._penalized.training import Training

# An approximate path is off by about a step. The groups that enter within so many steps after the
# last penalty that matters are kept too.
_SPARE_STEPS = 2
# A group that was left out may exceed its limit by this share, which is the pilot's own error.
_SLACK = 1.02


@dataclass(frozen=True, eq=False)
class _Shortlist:
    """A resample's ``groups`` that can matter, from the penalty ``high`` down to ``low``.

    ``theta`` is about its model at the first. It and ``pilot`` are in the whole cohort's basis.
    """

    groups: Bools
    high: float
    low: float
    theta: Floats
    penalty: Penalty
    pilot: Pilot | None


@dataclass(frozen=True, eq=False)
class Chosen:
    """A resample's model.

    Attributes
    ----------
    coef : in the input's units, with the intercept first if there is one
    is_kept : by term of the model matrix, whether it was selected
    sizes : by column, the standard deviation of its effect
    penalised, limits : in the whole cohort's basis, the path's model and the largest gradient
        that each group may have there
    """

    coef: Floats
    is_kept: Bools
    sizes: Floats
    penalised: Floats
    limits: Floats


@dataclass(frozen=True, eq=False)
class SharedSearch:
    """One cause's search, as the fitted ``model`` of the whole cohort made it."""

    model: Any
    training: Training
    shared: SharedFits
    penalty: Penalty
    pilot: Pilot | None
    theta: Floats
    top: float

    @classmethod
    def of(cls, model: Any, training: Training, choice: Choice, theta: Floats) -> Self:
        whole, pilot = choice.whole, choice.whole.pilot
        start = pilot.warm_start if pilot else None
        allowed = pilot.allowed if pilot else whole.solver.penalty.is_allowed
        shared = SharedFits.of(whole.basis, allowed, pilot.theta if pilot else theta, start)
        return cls(model, training, shared, whole.solver.penalty, pilot, theta, choice.path.alphas[0])

    @property
    def basis(self) -> Basis:
        return self.shared.basis

    def choose(self, cohorts: Sequence[Cohort], resamples: Sequence[Resample]) -> list[Chosen | None]:
        """Each resample's model; None for one that needs a separate refit."""
        sizes = [cohort.weights.sample_size for cohort in cohorts]
        pilots = self._pilots(resamples, sizes)
        gradients = self.shared.gradients(resamples, self.theta[None])
        lists = {
            at: self._shortlist(pilot, gradients[at], sizes[at], resamples[at])
            for at, pilot in pilots.items()
        }
        rests = self._rests(lists)

        def solve(at: int) -> Chosen | None:
            return self._solve(cohorts[at], resamples[at], lists[at], rests.get(at))

        found = {at: x for at, x in zip(lists, in_order(solve, list(lists)), strict=True) if x}
        if found:
            thetas = np.array([chosen.penalised for chosen in found.values()])
            norms = self.basis.norms(self.shared.gradients([resamples[at] for at in found], thetas)[:, 1:])
            pairs = zip(found.items(), norms, strict=True)
            found = {at: x for (at, x), own in pairs if np.all(own <= _SLACK * x.limits)}
        return [found.get(at) for at in range(len(resamples))]

    def _pilots(self, resamples: Sequence[Resample], sizes: list[float]) -> dict[int, Pilot | None]:
        """By number, for the resamples whose pilots ``fit_pilot`` would find near the whole's."""
        if (whole := self.pilot) is None:
            return dict.fromkeys(range(len(resamples)))
        basis, size = self.basis, len(self.shared.coordinates)
        pairs = [(resample.family, n) for resample, n in zip(resamples, sizes, strict=True)]
        tries = np.array([tries_maximum(*x, size, needs_mle=whole.needs_mle) for x in pairs])
        lacks = self.shared.lack_cases(resamples) | whole.warm_start.lacks_maximum
        ridges = np.array([ridge_of(*pair, size) for pair in pairs]) * (lacks | ~tries)
        thetas, are_found = self.shared.maxima(resamples, whole.theta, ridges)
        # Few terms get Firth's estimate under separation.
        are_found &= ~(tries & lacks & [is_small(len(x.rows), size) for x in resamples])
        return {
            at: whole.moved(basis, thetas[at], "ridge" if ridges[at] else "mle")
            for at in np.flatnonzero(are_found).tolist()
        }

    def _shortlist(
        self, pilot: Pilot | None, gradient: Floats, size: float, resample: Resample
    ) -> _Shortlist:
        penalty, basis = self.penalty, self.basis
        if pilot and self.pilot:
            change = pilot.sizes / np.maximum(self.pilot.sizes, 1e-100)
            penalty = penalty.divided_by(change, self.model._pilot_power)
        solver = Approximation(self.shared, penalty, self.theta, gradient)
        criterion = Criterion("auto", Formulation(solver, size))
        allowed = self.pilot.allowed if self.pilot else penalty.is_allowed
        path = solver.sketch(2 * self.top, allowed, criterion.is_hopeless)
        first, last = criterion.contenders(path, solver.refit_losses)
        groups = basis.norms(path.thetas[first : last + _SPARE_STEPS + 2, 1:]).any(axis=0)
        # The first to enter sets the grid, and a spline's non-linear part needs its linear one.
        groups |= penalty.is_free | criterion.whole.first_to_enter(path, 0, 3)
        high, low = path.alphas[first] / STEP, path.alphas[last] * STEP
        return _Shortlist(groups, high, low, path.thetas[first], penalty, pilot)

    def _rests(self, lists: dict[int, _Shortlist]) -> dict[int, Floats]:
        """What the other groups add to each pilot's linear predictors, if an expansion needs it."""
        if not (lists and self.model._expands_at_pilot):
            return {}
        is_out = (np.append(False, ~x.groups.repeat(self.basis.sizes)) for x in lists.values())
        thetas = [x.pilot.theta * own for x, own in zip(lists.values(), is_out, strict=True) if x.pilot]
        etas = self.shared.loss().predictors(np.array(thetas)[:, self.shared.places])
        return dict(zip(lists, etas, strict=True))

    def _solve(
        self, cohort: Cohort, resample: Resample, shortlist: _Shortlist, rest: Floats | None
    ) -> Chosen | None:
        model, whole_basis, groups = self.model, self.basis, shortlist.groups
        part = _Part.of(self, resample, groups, rest)
        basis, is_listed = part.basis, np.isin(part.basis.labels, whole_basis.labels[groups])
        if not np.array_equal(basis.sizes[is_listed], whole_basis.sizes[groups]):
            # A level was not drawn.
            return None
        pilot = shortlist.pilot
        others = shortlist.penalty[~groups & shortlist.penalty.is_allowed]
        training = replace(self.training, cohort=cohort, family=resample.family, notes=Notes())
        training = replace(training, low_precision=True, left_out=others)
        if pilot:
            theta = part.from_whole(pilot.theta, 1.0)
            training = replace(training, pilot=pilot.moved(basis, theta, pilot.kind))
        factors = np.where(is_listed, np.append(training.factors, 0)[basis.labels], np.inf)
        whole = model._formulate(training, basis, factors, cohort.weights.sample_size, None)
        whole = replace(whole, left_out=others)
        grid = model._grid(whole)
        first = max(np.count_nonzero(grid > shortlist.high) - 1, 0)
        alphas = grid[first : max(np.count_nonzero(grid >= shortlist.low), first) + 1]
        path = whole.stretch(alphas, part.from_whole(shortlist.theta, 0.0), model.tol)
        choice = Choice.by(Criterion("auto", whole), path, model.tol)
        theta = model._finish(training, choice)[0]
        if training.notes.categories:
            return None
        penalised = part.to_whole(whole.for_prediction(choice.theta[None])[0])
        limits = np.where(groups, np.inf, alphas[choice.index] * shortlist.penalty.l1)
        intercept, coef = whole_basis.to_input((final := part.to_whole(theta))[None])
        is_kept = whole_basis.to_input(penalised[None])[1][0] != 0
        coefs = training.in_input_units(intercept, coef)[0]
        return Chosen(coefs, is_kept, part.sizes(coef[0], model.design_.term_of_coef), penalised, limits)
