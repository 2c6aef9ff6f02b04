"""Chained equations: visit the incomplete columns in turn, each time drawing their gaps anew."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._checks import Skipped, fill_skipped, find_patterns
from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._data.columns import UNMEASURED
from skrisk._imputation.context import Context
from skrisk._imputation.matching import RowWeights
from skrisk._imputation.plan import PredictorPlan
from skrisk._imputation.targets import Draw, Target
from skrisk._imputation.variables import CodedColumn
from skrisk._typing import Floats, Ints


class Equations:
    """The imputation models of ``columns``: a cohort's features and groups."""

    def __init__(
        self,
        cohort: Cohort,
        columns: Sequence[Column],
        skipped: Sequence[Skipped],
        splines: Sequence[str],
        interactions: Sequence[Sequence[str]],
    ) -> None:
        self._weights, context = cohort.weights, Context.of(cohort)
        position = {column.name: at for at, column in enumerate(columns)}
        self._skips = {position[x.column]: (position[x.gate], x) for x in skipped}
        self.columns = fill_skipped(columns, skipped)
        groups = [position[x.name] for factors in cohort.groups.values() for x in factors]
        known = [*self.columns, *context.design, *context.outcome]
        variables = [CodedColumn.of(at, column) for at, column in enumerate(known)]
        for column in context.modifiers:
            variables.append(CodedColumn.of(len(variables), column, as_line=True))
        n_predictors = len(columns) + len(context.design)
        modifiers = list(range(len(known), len(variables)))
        barred, answered = defaultdict(list), defaultdict(list)
        for at, (gate, skip) in self._skips.items():
            barred[gate].append(at)
            if None not in skip.levels and columns[gate].missing.any():
                answered[gate].append(len(variables))
                blank = Numeric("blank", columns[at].missing.astype(np.float32))
                variables.append(CodedColumn.of(len(variables), blank))
        # A model of levels would draw those sites' effect from its prior, which is wide.
        of_levels = [x for at, x in enumerate(columns) if variables[at].levels is not None]
        for name, gate in _unmeasured(of_levels, [*columns, *context.design]):
            barred[position[name]].append(gate)
        self.plan = PredictorPlan(
            variables,
            predictors=list(range(n_predictors)),
            outcome=list(range(n_predictors, len(known))),
            modifiers=modifiers,
            groups=groups,
            splines=[position[name] for name in splines],
            interactions=[(position[a], position[b]) for a, b in interactions],
            barred=barred,
            answered=answered,
            outcome_of_rows=cohort.outcome,
            clusters=context.clusters,
        )
        self._row_type = np.min_scalar_type(cohort.n_rows)
        self.targets = self._targets(columns, groups)

    def _targets(self, columns: Sequence[Column], groups: Sequence[int]) -> list[Target]:
        """The most complete first, so that one sweep is exact where the gaps are nested."""
        targets = []
        for at, (given, filled) in enumerate(zip(columns, self.columns, strict=True)):
            if at not in groups and len(missing := np.flatnonzero(filled.missing)):
                not_asked = np.flatnonzero(given.missing & ~filled.missing)
                targets.append(Target(at, self.plan.variables[at], missing.astype("i"), not_asked))
        return sorted(targets, key=lambda target: len(target.missing) + len(target.not_asked))

    def run(
        self, n_sweeps: int, rng: np.random.Generator, on_visit: Callable[[], object]
    ) -> tuple[list[Ints], Floats]:
        """One chain's end: for each target, the rows whose values it takes.

        Also the mean and standard deviation of those values, shape (n_targets, n_sweeps, 2).
        """
        plan, state = self.plan, self._first_state()
        luck = self._luck(rng)
        weights = np.maximum(luck * self._weights.counts, 1e-12, dtype=np.float32)
        chain = Draw(state, RowWeights(weights, luck, plan.is_high), plan.clusters, rng)
        donors, trace = {}, np.empty((len(self.targets), n_sweeps, 2))
        for sweep in range(n_sweeps):
            for at, target in enumerate(self.targets):
                drawn = target.draw(chain, is_first=not sweep, is_last=sweep == n_sweeps - 1)
                drawn = self._obeying_gates(target, drawn, chain)
                state[target.position][target.missing] = values = target.variable.values[drawn]
                donors[at] = drawn.astype(self._row_type)
                trace[at, sweep] = values.mean(dtype=float), values.std(dtype=float)
                on_visit()
        return list(donors.values()), trace

    def _first_state(self) -> list[NDArray[Any]]:
        """Copies share one array: a thread's many small ones would not return to the system."""
        state = [variable.values for variable in self.plan.variables]
        for dtype in {target.variable.values.dtype for target in self.targets}:
            alike = [x for x in self.targets if x.variable.values.dtype == dtype]
            copies = np.empty((len(alike), len(state[0])), dtype)
            for target, values in zip(alike, copies, strict=True):
                values[:], state[target.position] = target.variable.plugged(), values
        return state

    def _luck(self, rng: np.random.Generator) -> Floats:
        """The Bayesian bootstrap, by cluster: fits that it weights are draws of the models."""
        people, clusters = self._weights.people, self.plan.clusters
        if clusters is None:
            drawn = rng.standard_gamma(people) / people
        else:
            drawn = rng.exponential(size=clusters.max() + 1)[clusters]
        return np.asarray(np.maximum(drawn, 1e-4), dtype=np.float32)

    def _obeying_gates(self, target: Target, donors: Ints, chain: Draw) -> Ints:
        """Keep an imputed gate, and the questions that it decides, in agreement."""
        for at, (gate, skipped) in self._skips.items():
            if at == target.position:
                current = _holding(self.columns[gate], chain.state[gate][target.missing])
                donors = np.where(skipped.is_closed(current), target.not_asked[0], donors)
            elif gate == target.position and None not in skipped.levels:
                is_closed = skipped.is_closed(self.columns[gate])
                is_wrong = is_closed[donors] & ~self.columns[at].missing[target.missing]
                if len(asked := np.flatnonzero(target.known & ~is_closed)):
                    donors[is_wrong] = chain.rng.choice(asked, np.count_nonzero(is_wrong))
        return donors

    def completed(self, donors: Sequence[Ints]) -> list[Column]:
        columns = list(self.columns)
        for target, rows in zip(self.targets, donors, strict=True):
            values = target.variable.values.copy()
            values[target.missing] = values[rows]
            columns[target.position] = _holding(columns[target.position], values)
        return columns


def _unmeasured(columns: Sequence[Column], gates: Sequence[Column]) -> list[tuple[str, int]]:
    """Each column that some sites lack, with the position of the sites among ``gates``."""
    names = [column.name for column in gates]
    return [
        (found.column, names.index(found.gate))
        for meaning in (UNMEASURED, None)
        for found in find_patterns([x for x in columns if x.blanks == meaning], gates)
    ]


def _holding(column: Column, values: Floats | Ints) -> Column:
    if isinstance(column, Factor):
        return replace(column, codes=np.asarray(values))
    return Numeric(column.name, np.asarray(values))
