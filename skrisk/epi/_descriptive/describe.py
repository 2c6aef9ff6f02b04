"""One variable's rows of Table 1: its statistics overall and by group, and their comparison."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._inference.estimands import (
    Estimand,
    differences,
    shares,
)
from skrisk._typing import Floats, Ints
from skrisk.epi._descriptive.compare import (
    MAX_CELLS,
    NO_TEST,
    agreeing,
    count_test,
    factor_imbalance,
    proportion_limits,
    rao_scott,
)
from skrisk.epi._descriptive.continuous import (
    GroupValues,
    is_skewed,
    mean_limits,
    number_imbalance,
    number_test,
)

STATISTICS = ("n", "missing", "proportion", "mean", "sd", "median", "q1", "q3", "se")


@dataclass(frozen=True, eq=False)
class VariableRows:
    """``statistics`` has shape (n_rows, 1 + n_groups, STATISTICS), the whole cohort first.

    ``difference`` has rows of estimates, lower and upper limits, which are NaN unless there are
    two groups.
    """

    statistics: Floats
    difference: Floats
    skewed: bool
    imbalance: float
    test: tuple[str, float]


@dataclass(frozen=True, eq=False)
class Describer:
    """Describes columns of ``cohort`` within ``groups``."""

    cohort: Cohort
    groups: Factor

    def __call__(self, column: Column) -> VariableRows:
        return self._factor(column) if isinstance(column, Factor) else self._number(column)

    @cached_property
    def sizes(self) -> Floats:
        """The people in the whole cohort, and in each group."""
        return _with_total(self.groups.counts(self.cohort.weights.people))

    @cached_property
    def _members(self) -> list[Ints]:
        order, ends = np.argsort(self.groups.codes, kind="stable"), np.cumsum(self.groups.counts())
        return np.split(order, ends[:-1].astype(int))

    def is_too_large(self, column: Column) -> bool:
        """Whether a factor has too many cells for design-based variances."""
        n_cells = len(self.groups.levels) * len(column.levels) if isinstance(column, Factor) else 0
        return self.cohort.sampling.is_complex and n_cells > MAX_CELLS

    def _statistics(self, n_rows: int, **columns: Floats) -> Floats:
        table = np.full((n_rows, len(self.sizes), len(STATISTICS)), np.nan)
        for name, values in columns.items():
            table[:, :, STATISTICS.index(name)] = values
        return table

    def _number(self, column: Numeric) -> VariableRows:
        values, weights = column.values.astype(float), self.cohort.weights
        parts = [values, weights.values, weights.people]
        samples = [GroupValues.of(*parts)]
        samples += [GroupValues.of(*(x[rows] for x in parts)) for rows in self._members]
        groups, skewed = samples[1:], is_skewed(samples[1:])
        n, mean, variance, q1, median, q3 = np.transpose(
            [(x.n, x.mean, x.variance, *x.quartiles()) for x in samples]
        )
        if not self.cohort.sampling.is_complex:
            se, test = np.sqrt(variance / n), number_test(groups, skewed=skewed)
            difference = mean_limits(*groups) if len(groups) == 2 else np.full(3, np.nan)
        else:
            se, difference, test = self._design_means(values - mean[0])
        statistics = self._statistics(
            1,
            n=n,
            missing=self.sizes - n,
            mean=mean,
            sd=variance**0.5,
            median=median,
            q1=q1,
            q3=q3,
            se=se,
        )
        imbalance = number_imbalance(groups)
        return VariableRows(statistics, difference[:, None], skewed, imbalance, test)

    def _design_means(self, values: Floats) -> tuple[Floats, Floats, tuple[str, float]]:
        """Standard errors, the difference, and the test of a linear model on the groups."""
        codes, n_groups = np.where(np.isnan(values), -1, self.groups.codes), len(self._members)
        difference, test = np.full(3, np.nan), NO_TEST
        if codes.max() < 0:
            return np.full(1 + n_groups, np.nan), difference, test
        overall = Estimand.ratios(self.cohort.sampling, np.minimum(codes, 0), 1, values).estimates
        means = Estimand.ratios(self.cohort.sampling, codes, n_groups, values).estimates
        if len(usable := np.flatnonzero(~np.isnan(means.se))) > 1:
            gaps = differences(means.take(usable))
            gaps = replace(gaps, df=gaps.df - len(gaps.coef))
            if not np.isnan(p := gaps.test().p):
                test = ("design t" if len(usable) == 2 else "design F", p)
            if n_groups == 2:
                difference = np.append(gaps.coef, gaps.intervals()[:2])
        return np.append(overall.se, means.se), difference, test

    def _factor(self, column: Factor) -> VariableRows:
        shape = n_groups, n_levels = len(self._members), max(len(column.levels), 1)
        cells = np.where(
            column.missing, -1, self.groups.codes.astype(np.int64) * n_levels + column.codes
        )
        people, weighted = (
            _with_total(np.bincount(cells + 1, x, n_groups * n_levels + 1)[1:].reshape(shape) * 1.0)
            for x in (self.cohort.weights.people, self.cohort.weights.values)
        )
        known = people.sum(axis=1)
        with np.errstate(invalid="ignore"):
            share = weighted.T / weighted.sum(axis=1)
            se = np.sqrt(share * (1 - share) / known)
        difference, test = np.full((3, n_levels), np.nan), NO_TEST
        if not self.cohort.sampling.is_complex:
            test = count_test(people[1:])
            if n_groups == 2:
                tables = np.stack([known[1:] - people[1:].T, people[1:].T], axis=2)
                difference = proportion_limits(tables, correct=True)
        elif self.is_too_large(column) or not known[0]:
            se = se * np.nan
        else:
            se, difference, test = self._design_shares(cells, shape)
        if n_levels == 2:
            difference = agreeing(difference, test[1])
        statistics = self._statistics(
            n_levels, n=people.T, missing=self.sizes - known, proportion=share, se=se
        )
        return VariableRows(statistics, difference, False, factor_imbalance(weighted[1:]), test)

    def _design_shares(
        self, cells: Ints, shape: tuple[int, int]
    ) -> tuple[Floats, Floats, tuple[str, float]]:
        """Standard errors by level and group, the differences, and Rao and Scott's test."""
        (n_groups, n_levels), positions = shape, np.arange(shape[0] * shape[1]).reshape(shape)
        totals = Estimand.totals(self.cohort.sampling, cells, positions.size).estimates
        overall = shares(totals.transformed(np.tile(np.eye(n_levels), n_groups)), n_levels)
        by_group = shares(totals, n_levels)
        usable = self.cohort.sampling.domain_sizes(cells // n_levels, n_groups)[0] > 1
        se = np.vstack([overall.se, np.where(usable[:, None], by_group.se.reshape(shape), np.nan)])
        difference = np.full((3, n_levels), np.nan)
        if n_groups == 2 and usable.all():
            gaps = by_group.transformed(np.kron([-1, 1], np.eye(n_levels)))
            difference = np.clip([gaps.coef, *gaps.intervals()[:2]], -1, 1)
        return se.T, difference, rao_scott(totals, positions[usable])


def _with_total(by_group: Floats) -> Floats:
    return np.concatenate([by_group.sum(axis=0, keepdims=True), by_group])
