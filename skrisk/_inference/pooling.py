"""Rubin's rules: one set of estimates from those of several imputations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skrisk._inference.estimates import ChiSquare, Estimates, Positions, quadratic_test
from skrisk._typing import Floats


@dataclass(frozen=True, eq=False)
class Pooled(Estimates):
    """``covariance`` is the total, and ``df`` what one complete data set would have.

    ``deviations`` holds each imputation's coefficients less their mean, by row.
    """

    deviations: Floats = field(kw_only=True)

    @property
    def n_imputations(self) -> int:
        return len(self.deviations)

    def _added(self, at: Positions = slice(None)) -> Floats:
        """A root of the covariance that the missing values add: ``(1 + 1/m) B``."""
        m = self.n_imputations
        return np.asarray(self.deviations[:, at] * np.sqrt((1 + 1 / m) / max(m - 1, 1)))

    @property
    def missing_share(self) -> Floats:
        """The share of each variance that is due to the missing values; Rubin's lambda."""
        variance = self.se**2
        return np.asarray(np.square(self._added()).sum(axis=0) / np.where(variance, variance, 1))

    @property
    def interval_df(self) -> Floats:
        """Barnard and Rubin's (1999) degrees of freedom."""
        share = self.missing_share
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = _shrunk(self.df) * (1 - share)
            return np.asarray(1 / (share**2 / max(self.n_imputations - 1, 1) + 1 / observed))

    @property
    def fmi(self) -> Floats:
        """The fraction of each coefficient's information that is missing."""
        share = self.missing_share
        return np.asarray(share + (1 - share) * 2 / (self.interval_df + 3))

    def test(self, at: Positions = slice(None), *, hotelling: bool = False) -> ChiSquare:
        """The D1 test of Li, Raghunathan and Rubin (1991); for one coefficient, its t test."""
        kept = self.estimated(at)
        coef, size = self.coef[kept], len(kept)
        if size < 2:
            df2 = float(self.interval_df[kept].min(initial=np.inf))
            return ChiSquare(float(np.sum((coef / self.se[kept]) ** 2)), size, df2)
        added = self._added(kept)
        within = self.covariance[np.ix_(kept, kept)] - added.T @ added
        increase = sum(quadratic_test(row, within).chisq for row in added) / size
        test = Estimates(coef, within, self.df).test(hotelling=hotelling)
        df2 = _joint_df(size, self.n_imputations, increase, test.df2)
        return ChiSquare(test.chisq / (1 + increase), size, df2)

    def take(self, at: Positions) -> Self:
        return replace(super().take(at), deviations=self.deviations[:, at])

    def transformed(self, jacobian: Floats, value: Floats | None = None) -> Self:
        deviations = np.nan_to_num(self.deviations) @ jacobian.T
        return replace(super().transformed(jacobian, value), deviations=deviations)


def pool(imputations: Iterable[Estimates], df: float | None = None) -> Pooled:
    """Pool estimates; ``df`` is that of one complete data set, by default the least of theirs.

    A coefficient that any imputation leaves without an estimate has none.
    """
    coefs, dfs, within = [], [], np.zeros(())
    for estimates in imputations:
        coefs.append(estimates.coef)
        dfs.append(estimates.df)
        within = within + estimates.covariance
    mean = np.mean(coefs, axis=0)
    df = min(dfs) if df is None else df
    pooled = Pooled(mean, within / len(coefs), df, deviations=np.array(coefs) - mean)
    added = pooled._added()
    return replace(pooled, covariance=pooled.covariance + added.T @ added)


def pooled(estimates: Sequence[Estimates], df: float) -> Estimates:
    """The estimates of one complete cohort as they are, or those of several imputations pooled."""
    return estimates[0] if len(estimates) == 1 else pool(estimates, df)


def _shrunk(df: float) -> float:
    return df if np.isinf(df) else df * (df + 1) / (df + 3)


def _joint_df(size: int, n_imputations: int, increase: float, complete: float) -> float:
    """The denominator of D1: Reiter's (2007), where his expansion holds."""
    t, shrunk = size * (n_imputations - 1), _shrunk(complete)
    if not increase > 1e-12:
        return shrunk
    a = increase * t / max(t - 2, 1)
    c1, c2 = shrunk - 2 * (1 + a), shrunk - 4 * (1 + a)
    if t > 4 and 1 < c2 < np.inf:
        terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
        terms += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
        return 4 + 1 / (1 / c2 + a**2 / (t - 4) * terms)
    if t > 4:
        large_sample = 4 + (t - 4) * (1 + 1 / a) ** 2
    else:
        large_sample = t * (1 + 1 / size) * (1 + 1 / increase) ** 2 / 2
    # Combined as Barnard and Rubin do for one coefficient.
    return 1 / (1 / large_sample + (1 + increase) / max(shrunk, 1e-9))
