"""Estimands: values with their influence values, and the contrasts between them.

An ``Estimand`` is of one completed cohort, whose sampling design gives its variance. ``pooled``
joins the ``estimates`` of several, and the contrasts then take either kind.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from skrisk._inference.estimates import Estimates, critical_value
from skrisk._inference.fit import Fit
from skrisk._sampling import Sampling
from skrisk._solvers.kernels.group_sums import group_totals
from skrisk._typing import Floats, Ints, Matrix

# Its exponential can still be squared.
_LARGEST_LOG = 300
_ALL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Estimand:
    """``influence``, shape (n_rows, n_values), is how far each row moves each of ``values``.

    It includes the row's weight. ``added`` is any covariance that it does not show.
    """

    values: Floats
    influence: Matrix
    sampling: Sampling
    added: Floats | float = 0.0

    @classmethod
    def mean(cls, columns: Floats, sampling: Sampling, within: Floats | float = 1.0) -> Self:
        """The mean of each column. ``within`` multiplies the weights: all, or each column's own.

        It can pick a target population, or hold inverse probabilities.
        """
        weights = sampling.weights.values[:, None] * within
        shares = weights / weights.sum(axis=0)
        values = np.sum(shares * columns, axis=0)
        return cls(values, shares * (columns - values), sampling)

    @classmethod
    def totals(cls, sampling: Sampling, cells: Ints, n_cells: int, groups: Ints) -> Self:
        """The weight in each cell, on the scale of the sample size. Code -1 is in none.

        Any correction for leverage is that of shares within the ``groups``.
        """
        weights = sampling.weights.counts
        totals = np.bincount(cells + 1, weights, n_cells + 1)[1:].astype(float)
        influence = _corrected(weights, sampling, groups, weights)
        return cls._by_group(totals, influence, cells, sampling)

    @classmethod
    def ratios(
        cls,
        sampling: Sampling,
        groups: Ints,
        n_groups: int,
        above: Floats,
        below: Floats | float = 1.0,
    ) -> Self:
        """By group, the total of ``above`` over that of ``below``: a mean, a risk or a rate."""
        weights = sampling.weights.counts
        above, below = (np.where(groups >= 0, x, 0) * weights for x in (above, below))
        sums, totals = (np.bincount(groups + 1, x, n_groups + 1)[1:] for x in (above, below))
        totals = np.where(totals > 0, totals, np.nan)
        influence: Floats = np.nan_to_num(
            (above - (sums / totals)[groups] * below) / totals[groups]
        )
        influence = _corrected(influence, sampling, groups, below)
        # A group within one cluster shows no variance.
        is_alone = sampling.domain_sizes(groups, n_groups)[0] < 2
        ratios = cls._by_group(sums / totals, influence, groups, sampling)
        return replace(ratios, added=np.diag(np.where(is_alone, np.nan, 0)))

    @classmethod
    def _by_group(cls, values: Floats, influence: Floats, codes: Ints, sampling: Sampling) -> Self:
        """Each row has influence on the one value that its code names."""
        rows = np.flatnonzero(codes >= 0)
        parts = influence[rows], codes[rows], np.arange(len(rows) + 1)
        return cls(values, sparse.csr_array(parts, (len(rows), len(values))), sampling.take(rows))

    def corrected(self, weights: Floats) -> Self:
        """Allow for leverage if the design says so: in a mean, a unit's share of the weights."""
        if not self.sampling.is_complex:
            return self
        units, weights = self.sampling.units, self.sampling.weights.values[:, None] * weights
        leverage = group_totals(weights, units, units.max() + 1)[units] / weights.sum(axis=0)
        # A mean of one unit shows no variance.
        is_alone = leverage.max(axis=0) > _ALL_LEVERAGE
        added = self.added + np.diag(np.where(is_alone, np.nan, 0) + 0 * self.values)
        influence = self.influence / _slack(leverage, self.sampling)
        return replace(self, influence=influence, added=added)

    def __add__(self, other: Self) -> Self:
        influence, added = self.influence + other.influence, self.added + other.added
        return replace(self, values=self.values + other.values, influence=influence, added=added)

    def allowing_for(self, fit: Fit, gradients: Floats) -> Self:
        """Add the uncertainty of a model of these rows, given each value's slopes in ``coef``."""
        if not fit.firth:
            return replace(self, influence=self.influence + fit.influence(gradients))
        # A level without cases has next to no residuals, but is far from certain.
        covariance = gradients @ np.nan_to_num(fit.estimates.covariance) @ gradients.T
        return replace(self, added=self.added + covariance)

    @property
    def estimates(self) -> Estimates:
        covariance = self.sampling.variance(self.influence) + self.added
        return Estimates(self.values, covariance, self.sampling.df)


def _slack(leverage: Floats, sampling: Sampling) -> Floats | float:
    """What influence is divided by. It takes the place of ``variance``'s factor for few units."""
    slack = np.where(leverage > _ALL_LEVERAGE, 1, 1 - leverage)
    return slack * np.sqrt(1 + 1 / max(sampling.df, 1)) if sampling.is_corrected else 1.0


def _corrected(influence: Floats, sampling: Sampling, groups: Ints, sizes: Floats) -> Floats:
    """The influence on each row's group, where a unit's leverage is its share of the ``sizes``."""
    if not (sampling.is_complex and sampling.is_corrected):
        return influence
    parts = np.unique(sampling.units * (int(groups.max()) + 2) + groups, return_inverse=True)[1]
    own, whole = (np.bincount(x, sizes)[x] for x in (parts, groups + 1))
    return np.asarray(influence / _slack(own / np.where(whole, whole, 1), sampling))


def differences(estimates: Estimates) -> Estimates:
    """Each later estimate less the first."""
    size = len(estimates.coef) - 1
    return estimates.transformed(np.column_stack([-np.ones(size), np.eye(size)]))


def logarithms(estimates: Estimates) -> Estimates:
    """Their ``differences`` are log ratios. A value that is not positive has none."""
    values = np.where(estimates.coef > 0, estimates.coef, np.nan)
    return estimates.transformed(np.diag(np.nan_to_num(1 / values)), np.log(values))


def log_odds(risks: Estimates) -> Estimates:
    """A risk of 0 or 1 has none."""
    risk = np.where((risks.coef > 0) & (risks.coef < 1 - 1e-14), risks.coef, np.nan)
    return risks.transformed(np.diag(np.nan_to_num(1 / (risk * (1 - risk)))), logit(risk))


def shares(totals: Estimates, n_levels: int) -> Estimates:
    """Each total's share of its run of ``n_levels``; zero where the run is empty."""
    runs = np.arange(len(totals.coef)) // n_levels
    sums = np.bincount(runs, totals.coef)[runs]
    sums = np.where(sums > 0, sums, np.inf)
    values = totals.coef / sums
    jacobian = (np.eye(len(runs)) - values[:, None] * (runs[:, None] == runs)) / sums[:, None]
    return totals.transformed(jacobian, values)


def against_first(estimates: Estimates, *, as_ratios: bool = False) -> Floats:
    """Rows of contrasts, standard errors, confidence limits and p-values, the reference first.

    ``as_ratios`` takes logarithms or log odds, and the standard errors stay on that scale.
    """
    later, reference = differences(estimates), [0 * estimates.coef[0] + 0.0, *np.full(4, np.nan)]
    rows = np.column_stack([reference, np.vstack([later.coef, later.se, later.intervals()])])
    if as_ratios:
        with np.errstate(over="ignore"):
            rows[[0, 2, 3]] = np.exp(rows[[0, 2, 3]])
    return rows


def compare_risks(risks: Estimates) -> dict[str, Floats]:
    """By measure, rows of estimates, standard errors, and lower and upper confidence limits.

    The limits of a risk are made on the logit scale.
    """
    logits, difference = log_odds(risks), against_first(risks)[:4]
    difference[2:] = difference[2:].clip(-1, 1)
    return {
        "risk": np.vstack([risks.coef, risks.se, expit(logits.intervals()[:2])]),
        "risk_difference": difference,
        "risk_ratio": against_first(logarithms(risks), as_ratios=True)[:4],
        "odds_ratio": against_first(logits, as_ratios=True)[:4],
    }


def reri(log_ratios: Estimates) -> Floats:
    """The relative excess risk due to interaction, its standard error and its confidence limits.

    The ratios are of one exposure alone, the other alone and both, against neither. The limits are
    recovered from those of each ratio (Zou 2008).
    """
    signs, ratios, se = np.array([-1, -1, 1]), np.exp(log_ratios.coef), log_ratios.se
    estimate, width = signs @ ratios + 1, critical_value(log_ratios.interval_df)
    # Each ratio's distance to its own limit, in that ratio's standard errors.
    reaches = (np.minimum(side * signs * se, _LARGEST_LOG) for side in (-width, width))
    slopes = [signs * ratios, *(ratios * np.expm1(x) / np.where(se, se, 1) for x in reaches)]
    error, below, above = (np.sqrt(np.abs(x @ log_ratios.covariance @ x)) for x in slopes)
    return np.array([estimate, error, estimate - below, estimate + above])
