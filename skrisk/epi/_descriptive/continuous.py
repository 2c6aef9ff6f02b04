"""Describe a continuous variable by group, and compare groups of independent people on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from skrisk._inference import ChiSquare, wald_interval
from skrisk._sampling import quantiles
from skrisk._typing import Floats
from skrisk.epi._descriptive.compare import NO_TEST

_QUARTILES = np.array([0.25, 0.5, 0.75])
# The exact Mann-Whitney test takes time in proportion to the square of the number of pairs.
_MOST_EXACT_PAIRS, _MOST_EXACT_GROUP = 4_000, 8


@dataclass(frozen=True, eq=False)
class GroupValues:
    """The known values in one group, whose ``weights`` add up to ``n``, its number of people."""

    values: Floats
    weights: Floats
    n: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, people: Floats) -> "GroupValues":
        known = ~np.isnan(values)
        n, weights = float(people @ known), weights[known]
        return cls(values[known], weights * (n / weights.sum()) if n else weights, n)

    @cached_property
    def mean(self) -> float:
        """Exact for a constant: the plain mean of many 0.1s is not 0.1."""
        if not self.n:
            return np.nan
        return float(self.values[0] + self.weights @ (self.values - self.values[0]) / self.n)

    @cached_property
    def variance(self) -> float:
        squares = self.weights @ np.square(self.values - self.mean)
        return float(squares / (self.n - 1)) if self.n > 1 else np.nan

    def quartiles(self) -> Floats:
        """Those of the rows repeated by their weights, interpolated as by NumPy and R."""
        if not self.n:
            return np.full(3, np.nan)
        if np.all(self.weights == 1):
            return quantiles(self.values, _QUARTILES)
        order, (part, whole) = np.argsort(self.values), np.modf((self.n - 1) * _QUARTILES)
        at = np.searchsorted(np.cumsum(self.weights[order]), [whole + 1e-9, whole + 1 + 1e-9])
        low, high = self.values[order[at.clip(max=len(order) - 1)]]
        return np.asarray(low + part * (high - low))


def number_imbalance(groups: Sequence[GroupValues]) -> float:
    """The largest difference of two means, over the root of their mean variance."""
    by_group = [(group.mean, group.variance) for group in groups if group.n > 1]
    if len(by_group) < 2:
        return np.nan
    means, variances = np.transpose(by_group)
    gaps = np.abs(means - means[:, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(gaps, gaps / np.sqrt((variances + variances[:, None]) / 2), 0).max())


def is_skewed(groups: Sequence[GroupValues]) -> bool:
    """Whether the skewness within groups exceeds 1 in size."""
    if not (groups := [group for group in groups if group.variance > 0]):
        return False
    residuals = np.concatenate([group.values - group.mean for group in groups])
    weights = np.concatenate([group.weights for group in groups])
    residuals /= np.sqrt(np.average(residuals**2, weights=weights))
    return bool(abs(np.average(residuals**2 * residuals, weights=weights)) > 1)


def number_test(groups: Sequence[GroupValues], *, skewed: bool) -> tuple[str, float]:
    """Compare means by Welch's test; ranks if skewed, or if some group does not vary."""
    from statsmodels.stats.oneway import anova_generic

    groups = [group for group in groups if group.n]
    if len(groups) < 2 or not np.ptp(np.concatenate([group.values for group in groups])):
        return NO_TEST
    if skewed or not all(group.variance > 0 for group in groups):
        return "Mann-Whitney" if len(groups) == 2 else "Kruskal-Wallis", _rank_test(groups)
    summaries = np.transpose([(group.mean, group.variance, group.n) for group in groups])
    p = float(anova_generic(*summaries, use_var="unequal").pvalue)
    return "Welch t" if len(groups) == 2 else "Welch ANOVA", p


def _rank_test(groups: Sequence[GroupValues]) -> float:
    """SciPy's rank tests take no counts, and stall on a few rows against very many."""
    weights, sizes = np.concatenate([x.weights for x in groups]), np.array([x.n for x in groups])
    ranks = np.unique(np.concatenate([x.values for x in groups]), return_inverse=True)[1]
    ties, n, is_pair = np.bincount(ranks, weights), sizes.sum(), len(groups) == 2
    is_small = is_pair and sizes.min() <= _MOST_EXACT_GROUP and sizes.prod() <= _MOST_EXACT_PAIRS
    if is_small and ties.max() == 1:
        return float(stats.mannwhitneyu(*(x.values for x in groups), method="exact").pvalue)
    centred = np.cumsum(ties) - ties / 2 - n / 2
    members = np.repeat(np.arange(len(groups)), [len(x.values) for x in groups])
    excess = np.abs(np.bincount(members, weights * centred[ranks])) - 0.5 * is_pair
    chisq = np.sum(excess.clip(min=0) ** 2 / sizes) / (ties @ centred**2 / (n - 1))
    return ChiSquare(float(chisq), len(groups) - 1).p


def mean_limits(first: GroupValues, second: GroupValues) -> Floats:
    """The second mean minus the first, with Welch's 95% limits."""
    if min(first.n, second.n) < 2 or not first.variance + second.variance:
        return np.full(3, np.nan)
    squares = np.array([first.variance / first.n, second.variance / second.n])
    df = 1 / np.sum((squares / squares.sum()) ** 2 / [first.n - 1, second.n - 1])
    difference = second.mean - first.mean
    return np.array([difference, *wald_interval(difference, squares.sum() ** 0.5, df)[:2]])
