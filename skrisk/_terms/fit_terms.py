"""A design's terms for the path solver, as views of the caller's columns where possible."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._data.limits import MAX_INTERACTION_CELLS, require_square_fits
from skrisk._data.partitioned import PartitionedTable
from skrisk._data.table import Table
from skrisk._solvers.rows.sources import Product
from skrisk._terms.kinds import NumberTerm, Values
from skrisk._terms.model_terms import ModelTerms
from skrisk._typing import Floats, Ints, Matrix
from skrisk.exceptions import InputError


@dataclass(frozen=True)
class FitTerms:
    """``values`` is a matrix or the pieces of a source, not yet checked for NaN and infinity.

    Interactions multiply columns less their ``shifts``: with a large mean left in, a product
    could not be told from its parents.
    """

    design: ModelTerms
    table: Table
    values: Matrix | list[Any]
    shifts: Floats

    @classmethod
    def read(cls, design: ModelTerms, table: Table, given: Floats | None = None) -> "FitTerms":
        """The shifts are ``given`` for the partitions of one table, which must agree."""
        shifts = np.zeros(design.n_coefs)
        if isinstance(table, PartitionedTable):
            require_square_fits(design.n_coefs, "A fit on partitions", "Use fewer columns.")
            if design.pairs:
                shifts = table.in_largest(lambda part: cls.read(design, part).shifts)
            source = table.source_of(lambda x: cls.read(design, x, shifts).values, design.n_coefs)
            return cls(design, table, source, shifts)
        if table.is_sparse:
            return cls(design, table, design.matrix(table), shifts)
        if design.is_linear and (whole := table.stored_matrix()) is not None:
            return cls(design, table, whole, shifts)
        _require_products_fit(design, table.n_rows)
        values = _stored_values(design, table)
        pieces = [piece for term in design.main if term.width for piece in term.pieces(values)]
        shifted: dict[int, NDArray[Any]] = {}
        for position in {parent for pair in design.pairs for parent in pair}:
            columns, own = design.main[position].expand(values), design.slices[position]
            if position in design.factors:
                shifted[position] = np.ascontiguousarray(columns.T)
            else:
                shifts[own] = np.median(columns[:1000], axis=0) if given is None else given[own]
                shifted[position] = np.ascontiguousarray((columns - shifts[own]).T)
        pieces += [Product(x, z) for a, b in design.pairs for x in shifted[a] for z in shifted[b]]
        return cls(design, table, pieces, shifts)

    def parents(self) -> list[Ints]:
        """For each interaction, the terms of its two columns."""
        design = self.design
        return [np.r_[design.slices[a], design.slices[b]] for a, b in design.pairs]

    def unshifted(self, intercepts: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        """Rewrite models (rows), in place, for the products of the columns as they came."""
        design = self.design
        for block, (a, b) in enumerate(design.pairs, len(design.names)):
            left, right = design.slices[a], design.slices[b]
            s, t = self.shifts[left], self.shifts[right]
            products = coefs[:, design.slices[block]].reshape(len(coefs), len(s), len(t))
            coefs[:, left] -= products @ t
            coefs[:, right] -= s @ products
            intercepts += s @ products @ t
        return intercepts, coefs

    def unshifted_means(self, means: Floats) -> Floats:
        """Likewise the means of the terms."""
        design, means = self.design, means.copy()
        for block, (a, b) in enumerate(design.pairs, len(design.names)):
            left, right = design.slices[a], design.slices[b]
            s, t = self.shifts[left], self.shifts[right]
            added = np.outer(s, means[right] - t) + np.outer(means[left], t)
            means[design.slices[block]] += added.ravel()
        return means

    def not_finite_error(self, term: int) -> InputError:
        """Explain why a term's variance is not finite."""
        try:
            self.design.linear_predictor(self.table, np.zeros(self.design.n_coefs))
        except InputError as error:
            return error
        name = self.design.coef_names[term]
        return InputError(f"Column {name!r} holds numbers too large to square. Rescale it.")


def _stored_values(design: ModelTerms, table: Table) -> Values:
    """As ``design.read``, but plain numbers are neither converted nor checked."""
    values = {}
    for position, term in enumerate(design.main):
        if isinstance(term, NumberTerm) and (stored := table.stored_column(position)) is not None:
            values[term.name] = stored
    others = {at for at, term in enumerate(design.main) if term.width and term.name not in values}
    try:
        return values | design.read(table, others, as_stored=True)
    except InputError:
        # The message is to name every column with missing values.
        return design.read(table)


def _require_products_fit(design: ModelTerms, n_rows: int) -> None:
    n_products = design.n_coefs - int(design.starts[len(design.names)])
    if n_rows * n_products > MAX_INTERACTION_CELLS:
        raise InputError(
            f"interactions would add {n_products:,} terms of {n_rows:,} rows each; the limit is "
            f"{MAX_INTERACTION_CELLS:,} values. List the pairs of interest, or select main effects "
            "first."
        )
