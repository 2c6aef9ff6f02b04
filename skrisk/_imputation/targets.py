"""An incomplete column: which rows lend values, which need them, and one draw of those."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._imputation.context import mean_of_others
from skrisk._imputation.features import (
    Feature,
    Line,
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
from skrisk._imputation.variables import CodedColumn
from skrisk._inference import group_totals
from skrisk._typing import Bools, Floats, Ints

# A column is a trait of its cluster if it never varies there, though by chance so many rows would.
_FEWEST_DISAGREEMENTS = 5
# Sweeps before the last only give the next one its start, for which so many known rows suffice.
_EARLY_ROWS = 15_000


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

    ``first`` are its predictors in the first sweep, which sees only columns that are filled by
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
