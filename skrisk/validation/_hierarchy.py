"""Variables that nearly stand in for one another, tested in groups from the top down.

The procedure is Meinshausen's (2008), with the step-down of Mandozzi and Bühlmann (2016). Where no
variables are alike, it is Holm's.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from skrisk._cohort import Cohort
from skrisk._solvers.kernels.squares import weighted_square
from skrisk._solvers.path import Basis
from skrisk._terms import ModelTerms
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import InputError
from skrisk.validation._variables import standardised, variables_at

#: The positions of some columns, in ascending order.
Group: TypeAlias = tuple[int, ...]

# Variables are named together only above this correlation. Below it, a variable without an effect
# would too often be named beside a weak one, and neither hides the other much.
_LEAST_CORRELATION = 0.6
# Variables that leave less of each other's variance unexplained are copies, and are never parted.
_COPIES = 1e-6
# Chance correlations stay below a chi-square of twice their degrees of freedom plus this.
_CHANCE = 18
_COORDINATES_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The groups to test, down to single variables: each with its parts, which follow it."""

    cohort: Cohort
    parts: Mapping[Group, tuple[Group, ...]]

    @classmethod
    def around(cls, cohort: Cohort, used: Iterable[int]) -> Self:
        """The hierarchy of the ``used`` columns and of any that could stand in for one of them."""
        used, (basis, positions) = list(used), _basis(cohort)
        parts: dict[Group, tuple[Group, ...]] = {(at,): () for at in used}
        if basis is None or not (is_used := np.isin(positions, used)).any():
            return cls(cohort, parts)
        size, most = cohort.weights.sample_size, 1 - _LEAST_CORRELATION**2
        is_near = is_used | (_distances_to(basis, is_used, size) < most)
        if is_near.sum() > 1:
            groups: list[Group] = [(at,) for at in positions[is_near].tolist()]
            parts |= dict.fromkeys(groups, ())
            distances = squareform(_distances(basis, is_near, size), checks=False)
            for left, right, distance, _ in linkage(distances, "average"):
                if distance >= most:
                    break
                pair = groups[int(left)], groups[int(right)]
                groups.append(tuple(sorted(pair[0] + pair[1])))
                parts[groups[-1]] = pair if distance > _COPIES else ()
                for part in () if parts[groups[-1]] else pair:
                    del parts[part]
        return cls(cohort, dict(reversed(parts.items())))

    @property
    def positions(self) -> list[int]:
        return sorted({at for group in self.parts for at in group})

    def own_part(self, group: Group, values: Floats) -> Floats:
        """Columns of values by row, less what the group's other relatives explain of them.

        Total cholesterol holds HDL, whose part in the effect of total and LDL is mostly noise.
        """
        relatives = {*next(other for other in self.parts if group[0] in other)} - {*group}
        shares, variables = self.cohort.weights.shares, variables_at(self.cohort, sorted(relatives))
        known = np.hstack(
            [np.ones((len(shares), 1)), *(standardised(x.expand()) for x in variables)]
        )
        root = np.sqrt(shares)[:, None]
        return np.asarray(values - known @ np.linalg.lstsq(known * root, values * root)[0])

    def adjusted(self, p: Mapping[Group, float]) -> dict[Group, float]:
        """Each group's p-value, corrected for the family-wise error among all of the variables.

        A group is tested once the one above it is significant. It gets its members' share of the
        error rate, among the variables that have not yet been found significant.
        """
        below = {part for parts in self.parts.values() for part in parts}
        waiting = {group: p[group] / len(group) for group in self.parts if group not in below}
        n_variables = self.cohort.table.n_columns - len(self.cohort.strata_positions)
        found, level = {}, 0.0
        while waiting:
            group = min(waiting, key=waiting.__getitem__)
            found[group] = level = min(max(level, waiting.pop(group) * n_variables), 1.0)
            waiting |= {part: p[part] / len(part) for part in self.parts[group]}
            n_variables -= 0 if self.parts[group] else len(group)
        return found

    def reported(self, significant: set[Group]) -> list[Group]:
        """The smallest significant groups and, for the variables in none, the smallest of all."""
        named = [
            x for x in self.parts if x in significant and significant.isdisjoint(self.parts[x])
        ]
        taken = {at for group in named for at in group}
        return named + [x for x, parts in self.parts.items() if not parts and x[0] not in taken]


def _basis(cohort: Cohort) -> tuple[Basis | None, Ints]:
    """Orthonormal axes for each variable that varies, and those variables' positions."""
    table, positions = cohort.table, []
    for position in sorted({*range(table.n_columns)} - {*cohort.strata_positions}):
        try:
            if table.is_sparse or not table.column(position).missing.any():
                positions.append(position)
        except InputError:
            # IDs, dates and free text are for the estimator to judge.
            continue
    if len(positions) < 2:
        return None, np.arange(0)
    own = cohort if len(positions) == table.n_columns else cohort.keeping(positions)
    design = ModelTerms.learn(own, keep_empty_levels=True)
    basis = Basis.build(design.source(own.table), cohort.family(), design.term_of_coef, {})
    return basis, np.array(positions)[basis.labels]


def _distances_to(basis: Basis, is_used: Bools, size: float) -> Floats:
    """For each variable that is not used, its distance from the nearest that is."""
    distances, sizes = np.zeros(len(is_used)), basis.sizes
    if not len(others := np.flatnonzero(~is_used)):
        return distances
    blocks = basis.blocks(np.flatnonzero(np.repeat(is_used, sizes)))
    used = np.vstack([block * basis.shares[rows, None] for rows, block in blocks()])
    for part in np.array_split(others, -(-len(others) // _COORDINATES_AT_ONCE)):
        is_own = np.repeat(np.isin(np.arange(len(sizes)), part), sizes)
        blocks = basis.blocks(np.flatnonzero(is_own))
        cross = np.asarray(sum(used[rows].T @ block for rows, block in blocks()))
        distances[part] = _unexplained(cross, sizes[is_used], sizes[part], size).min(axis=0)
    return distances


def _distances(basis: Basis, chosen: Bools, size: float) -> Floats:
    """Between the chosen variables, as they are or given the others, whichever is less.

    Total and LDL cholesterol correlate at 0.87, but at 0.99 given the rest of the lipid panel.
    """
    sizes, blocks = basis.sizes[chosen], basis.blocks(np.flatnonzero(chosen.repeat(basis.sizes)))
    correlations = np.asarray(sum(weighted_square(x, basis.shares[rows]) for rows, x in blocks()))
    distances = _unexplained(correlations, sizes, sizes, size)
    if size <= sizes.sum() + 1:
        return distances
    partial = linalg.inv(correlations + 1e-4 * _COPIES * np.eye(sizes.sum()))
    for own in np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1]):
        values, vectors = np.linalg.eigh(partial[np.ix_(own, own)])
        whitening = vectors / np.sqrt(np.abs(values))
        partial[own] = whitening.T @ partial[own]
        partial[:, own] = partial[:, own] @ whitening
    return np.asarray(
        np.minimum(distances, _unexplained(partial, sizes, sizes, size - sizes.sum()))
    )


def _unexplained(correlations: Floats, down: Ints, across: Ints, size: float) -> Floats:
    """One less the mean squared canonical correlation of each pair of variables, of these widths.

    That is Pearson's for continuous variables and Cramér's V for factors. Like the adjusted R
    squared, it allows for chance in a sample of this ``size``.
    """
    squares = np.add.reduceat(correlations**2, np.cumsum(down) - down, axis=0)
    squares = np.add.reduceat(squares, np.cumsum(across) - across, axis=1)
    left = np.maximum(1 - squares / np.minimum.outer(down, across), 0)
    return np.asarray(left * (1 + (2 * np.maximum.outer(down, across) + _CHANCE) / size))
