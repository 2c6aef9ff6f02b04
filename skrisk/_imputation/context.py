"""What every imputation model has to know besides the features: the outcome and the design."""

from dataclasses import dataclass

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._typing import Floats, Ints

_SMALL_CLUSTER = 12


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
