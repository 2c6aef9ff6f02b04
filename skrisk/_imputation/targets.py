"""Columns as the imputation sees them: predictors, and incomplete ones with a draw of each."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._imputation.features import (
    Curvature,
    Feature,
    Level,
    Line,
    Score,
    State,
    blocks,
    cross_products,
    least_squares,
    predictions,
    restricted,
    spaced,
)
from skrisk._imputation.levels import draw_levels
from skrisk._imputation.matching import RowWeights, match
from skrisk._inference import group_totals
from skrisk._typing import Bools, Floats, Ints

# As predictors, rarer levels than these count as the commonest.
_MOST_LEVELS = 100
_MOST_RESPONSES = 8
# Enough values for a centre, a spread and the shape of a curve.
_SHAPE_VALUES = 5000
_SMALL_CLUSTER = 12
# A column is a trait of its cluster if it never varies there, though by chance so many rows would.
_FEWEST_DISAGREEMENTS = 5
# Sweeps before the last only give the next one its start, for which so many known rows suffice.
_EARLY_ROWS = 15_000


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """``values`` are numbers or codes. A factor or flag has ``levels``, the commonest first."""

    name: str
    values: NDArray[Any]
    typical: float
    levels: NDArray[Any] | None
    main: list[Feature]
    curvatures: list[Feature]

    @classmethod
    def of(cls, position: int, column: Column, *, as_line: bool = False) -> "CodedColumn":
        if isinstance(column, Factor):
            counts = column.counts()
            order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            return cls._of_levels(position, column.name, column.codes, order)
        values = np.ascontiguousarray(column.values)
        known = values[~missing] if (missing := column.missing).any() else values
        low, high = known.min(), known.max()
        n_low, n_high = np.count_nonzero(known == low), np.count_nonzero(known == high)
        if low == high or (n_low + n_high == len(known) and not as_line):
            order = np.unique([low, high])[:: 1 if n_low >= n_high else -1]
            return cls._of_levels(position, column.name, values, order)
        line = Line(position, float(known.mean(dtype=float)), float(known.std(dtype=float)))
        some = known[:: len(known) // _SHAPE_VALUES + 1]
        curvatures = [Curvature.learn(line, some, is_u=is_u) for is_u in (True, False)]
        return cls(
            column.name, values, line.centre, None, [(line,)], [(x,) for x in curvatures if x]
        )

    @classmethod
    def _of_levels(
        cls, position: int, name: str, values: NDArray[Any], levels: NDArray[Any]
    ) -> "CodedColumn":
        main: list[Feature] = [
            (Level(position, float(x)),) for x in levels[1:_MOST_LEVELS].tolist()
        ]
        return cls(name, values, levels[0].item() if len(levels) else -1, levels, main, [])

    @property
    def missing(self) -> Bools:
        return np.asarray(
            np.isnan(self.values) if self.values.dtype.kind == "f" else self.values < 0
        )

    @cached_property
    def responses(self) -> list[Feature]:
        """What a model of this variable predicts: its mean and spread, or its levels."""
        if self.levels is None or len(self.main) <= _MOST_RESPONSES:
            return [*self.main, *self.curvatures[:1]]
        # What tells many levels apart also predicts a few arbitrary scores of them.
        scores = np.random.default_rng(0).normal(size=(_MOST_RESPONSES, self.levels.max() + 1))
        return [(Score(self.main[0][0].column, by_code),) for by_code in scores]

    def plugged(self, rows: Ints | slice = slice(None)) -> NDArray[Any]:
        """A copy of some rows, with a typical value for each missing one."""
        return np.where(self.missing[rows], self.typical, self.values[rows])

    def ranks(self, values: NDArray[Any]) -> Ints:
        """Each value's position in ``levels``."""
        assert self.levels is not None
        if len(self.levels) <= 2:
            return np.asarray(values != self.levels[0]).view(np.int8)
        table = np.zeros(self.levels.max() + 1, dtype=np.int16)
        table[self.levels] = np.arange(len(self.levels))
        return np.asarray(table[values])


@dataclass(frozen=True, eq=False)
class Context:
    """Complete columns that predict but are never imputed.

    Attributes
    ----------
    outcome : list
        In every model: the outcome, or each cause and its cumulative hazard.
    modifiers : list of Numeric
        Their product with a column carries its interactions. The first is the outcome less what
        is expected of it.
    design : list
        The weight and the strata.
    clusters : array of int or None
        Each row's cluster or matched set.
    """

    outcome: list[Column]
    modifiers: list[Column]
    design: list[Column]
    clusters: Ints | None

    @classmethod
    def of(cls, cohort: Cohort) -> "Context":
        outcome, strata = cohort.outcome, cohort.strata
        clusters = cohort.sampling.clusters
        known, modifiers, design = outcome.imputation_predictors(cohort.weights, strata)
        if (sets := outcome.matched_sets(strata)) is not None:
            clusters = np.unique(sets.codes, return_inverse=True)[1]
        if clusters is not None:
            known.append(mean_of_others(modifiers[0], np.ones(cohort.n_rows), clusters))
        if not cohort.weights.are_frequencies:
            known.append(np.log(cohort.weights.values))
        if (codes := cohort.sampling.strata) is not None:
            design.append(Factor("strata", codes, tuple(map(str, range(codes.max() + 1)))))
        return cls(
            [Numeric("outcome", np.asarray(values, dtype=float)) for values in known],
            [Numeric("modifier", values) for values in modifiers],
            design,
            clusters,
        )


def mean_of_others(values: Floats, known: Floats, clusters: Ints) -> Floats:
    """The mean of the other known rows of a row's cluster, shrunk as if one more were average."""
    centred = (values - np.average(values, weights=known)) * known
    sums, sizes = (np.bincount(clusters, amounts)[clusters] for amounts in (centred, known))
    # Means without the own row would sort a large cluster's donors by their values.
    is_small = sizes <= _SMALL_CLUSTER
    return np.asarray((sums - is_small * centred) / (sizes - is_small * known + 1))


@dataclass(frozen=True, eq=False)
class Draw:
    """A chain's values, random numbers and weights, and where its last fits ended."""

    state: list[NDArray[Any]]
    rows: RowWeights
    clusters: Ints | None
    rng: np.random.Generator
    last: dict[int, dict[Feature, Floats]] = field(default_factory=dict)


@dataclass(eq=False)
class Target:
    """The column at ``position``, whose ``missing`` rows get the values of ``known`` ones.

    ``first`` are its predictors in the first sweep, which sees only columns that are imputed by
    then, and ``later`` those in the others. A trait has one value in each cluster; other columns
    may lean on the rest of their cluster.
    """

    position: int
    variable: CodedColumn
    missing: Ints
    not_asked: Ints
    first: list[Feature] = field(default_factory=list)
    later: list[Feature] = field(default_factory=list)
    is_trait: bool = False
    leans_on_cluster: bool = False

    @property
    def known(self) -> Bools:
        known = ~self.variable.missing
        known[self.not_asked] = False
        return known

    def is_constant_within(self, clusters: Ints) -> bool:
        rows = np.flatnonzero(self.known)
        rows = rows[np.argsort(clusters[rows], kind="stable")]
        values, is_pair = self.variable.values[rows], np.diff(clusters[rows]) == 0
        shares = np.unique(values, return_counts=True)[1] / len(values)
        by_chance = is_pair.sum() * (1 - shares @ shares)
        disagrees = is_pair & (values[1:] != values[:-1])
        return bool(by_chance >= _FEWEST_DISAGREEMENTS and not disagrees.any())

    def resembles_its_cluster(self, state: State, clusters: Ints) -> bool:
        """Whether the rest of the cluster adds to the predictors.

        Where these already tell the clusters apart, its mean would give away a row's own value,
        with a negative coefficient.
        """
        known, responses = self.known, self.variable.responses
        features, state = self._with_cluster_means(self.later, state, known, clusters)
        products = cross_products([*features, *responses], state, known)
        coef, _ = least_squares(products, len(features))
        return bool(np.trace(coef[:, len(self.later) :]) > 0)

    def draw(self, chain: Draw, *, is_first: bool, is_last: bool) -> Ints:
        """For each missing row, a known row whose value it takes."""
        features, known = self.first if is_first else self.later, self.known
        state: State = chain.state
        if not self.variable.main:
            return np.full(len(self.missing), known.argmax())
        if chain.clusters is not None and self.is_trait:
            return self._draw_by_cluster(features, chain, chain.clusters)
        if chain.clusters is not None and self.leans_on_cluster:
            features, state = self._with_cluster_means(features, state, known, chain.clusters)
        rows = replace(chain.rows, weights=chain.rows.weights * known)
        if is_last or len(known) < 2 * (_EARLY_ROWS + len(self.missing)):
            return self._draw(features, state, rows, self.missing, chain)
        used = np.append(spaced(known, _EARLY_ROWS), self.missing)
        state = restricted([*features, *self.variable.responses], state, used)
        missing = np.arange(len(used) - len(self.missing), len(used))
        return used[self._draw(features, state, rows.take(used), missing, chain)]

    def _draw(
        self, features: list[Feature], state: State, rows: RowWeights, missing: Ints, chain: Draw
    ) -> Ints:
        variable, weights = self.variable, rows.weights
        if variable.levels is None:
            return match(features, variable.responses, state, rows, missing, chain.rng)
        codes, known = variable.ranks(state[self.position]), np.flatnonzero(weights > 0)
        holders = np.full(len(variable.levels), known[0])
        holders[codes[known]] = known
        totals = np.bincount(codes, weights, len(holders)).astype(float)
        last = chain.last.setdefault(self.position, {})
        drawn = draw_levels(features, state, codes, weights, totals, missing, last, chain.rng)
        return holders[drawn]

    def _with_cluster_means(
        self, features: list[Feature], state: State, known: Bools, clusters: Ints
    ) -> tuple[list[Feature], State]:
        responses = self.variable.responses
        values = predictions(responses, state, np.eye(len(responses)))
        means = [mean_of_others(own, known * 1.0, clusters) for own in values]
        added = [(Line(len(state) + at),) for at in range(len(means))]
        return [*features, *added], [*state, *means]

    def _draw_by_cluster(self, features: list[Feature], chain: Draw, clusters: Ints) -> Ints:
        """Copy a trait within its cluster, or draw it once from the cluster's mean predictors."""
        sizes, rows = np.bincount(clusters), np.flatnonzero(self.known)
        holders = np.full(len(sizes), -1)
        holders[clusters[rows]] = rows
        if len(missing := np.flatnonzero(holders < 0)):
            totals = sum(
                group_totals(block.T, clusters[own], len(sizes))
                for own, block in blocks(features, chain.state)
            )
            # The trait keeps its position, which its responses refer to.
            trait = chain.state[self.position][holders]
            state = [trait] * (self.position + 1) + list((totals / sizes[:, None]).T[1:])
            means: list[Feature] = [(Line(at),) for at in range(self.position + 1, len(state))]
            weights = np.bincount(clusters, chain.rows.weights) / sizes * (holders >= 0)
            units = RowWeights(weights.astype(np.float32), chain.rows.luck[holders], sizes < 0)
            chain.last.pop(self.position, None)
            drawn = self._draw([(), *means], state, units, missing, chain)
            holders[missing] = holders[drawn]
        return holders[clusters[self.missing]]
