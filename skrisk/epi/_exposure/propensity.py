"""Propensity scores: the weights that follow from them, and the checks of balance and overlap."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

from skrisk._cohort import Cohort
from skrisk._data import Factor, require_square_fits
from skrisk._solvers.kernels.squares import weighted_square
from skrisk._solvers.newton.ascent import Point, ascend, cholesky
from skrisk._terms import FactorTerm, ModelTerms
from skrisk._text import listing
from skrisk._typing import Floats, Ints
from skrisk.epi._descriptive.compare import GroupValues, factor_imbalance, mean_imbalance
from skrisk.exceptions import InputError

TARGETS = {"everyone": "everyone", "exposed": "the exposed", "overlap": "the overlap population"}
# Too little to show in an estimate, but enough for a maximum under aliasing or separation.
_RIDGE = 1e-11
# Somebody whose weight at a level would be so many times the usual one has next to no peer there.
_EXTREME_WEIGHT = 100
# The share of their confounders' distributions that two groups must have in common.
_LEAST_OVERLAP = 0.02
_N_BINS = 20


@dataclass(frozen=True, eq=False)
class Propensity:
    """A logistic model of the exposure, multinomial for more than two levels.

    ``codes`` are the rows' levels, from 0 without a break, and ``scores`` their chances of each.
    ``terms`` is the standardised model matrix, and ``covariance`` the inverse of the information.
    """

    codes: Ints
    shares: Floats
    terms: Floats
    scores: Floats
    covariance: Floats

    @classmethod
    def of(cls, design: ModelTerms, cohort: Cohort, codes: Ints) -> Self:
        """The strata of a Cox model are confounders too."""
        values, main, shares = design.read(cohort.table), list(design.terms), cohort.weights.shares
        if cohort.strata is not None:
            main.append(
                FactorTerm.learn(strata := Factor("", cohort.strata.codes, cohort.strata.levels))
            )
            values[strata.name] = strata.codes
        size, n_later = 1 + sum(term.width for term in main), int(codes.max())
        require_square_fits(size * n_later, "A propensity model", "Name fewer confounders.")
        terms = np.ones((len(codes), size), order="F")
        for at, column in enumerate((x for term in main for x in term.expand(values).T), 1):
            centred = column - shares @ column
            terms[:, at] = centred / np.sqrt(shares @ centred**2) if np.ptp(column) else 0
        has_level = codes[:, None] == np.arange(n_later + 1)

        def log_scores(coef: Floats) -> Floats:
            return np.asarray(
                log_softmax(np.pad(terms @ coef.reshape(-1, size).T, [(0, 0), (1, 0)]), 1)
            )

        def point(coef: Floats) -> Point:
            scores = np.exp(logs := log_scores(coef))
            blocks = np.empty((n_later, size, n_later, size))
            for j, k in zip(*np.triu_indices(n_later), strict=True):
                spread = scores[:, j + 1] * (scores[:, k + 1] if j < k else 1 - scores[:, k + 1])
                square = weighted_square(terms, shares * spread)
                blocks[j, :, k] = blocks[k, :, j] = -square if j < k else square
            information = blocks.reshape(len(coef), -1) + _RIDGE * np.eye(len(coef))
            gradient = ((has_level - scores)[:, 1:].T * shares @ terms).ravel() - _RIDGE * coef
            value = shares @ logs[has_level] - _RIDGE * coef @ coef / 2
            return Point(coef, float(value), gradient, cholesky(information))

        start, sizes = np.zeros((n_later, size)), shares @ has_level
        start[:, 0] = np.log(sizes[1:] / sizes[0])
        top = ascend(point, point(start.ravel()), tol=1e-13, max_iter=60, last_step=True)[0]
        return cls(codes, shares, terms, np.exp(log_scores(top.coef).clip(-100)), top.covariance)

    @property
    def has_level(self) -> Floats:
        return np.asarray(self.codes[:, None] == np.arange(self.scores.shape[1]), float)

    def tilt(self, target: str) -> tuple[Floats, Floats]:
        """Each row's part in the target, and its logarithm's slopes in the later log odds."""
        later = self.scores[:, 1:]
        if target == "exposed":
            tilt = later.sum(axis=1, keepdims=True)
            return tilt, self.scores[:, :1] * later / tilt
        if target == "overlap":
            tilt = 1 / np.sum(1 / self.scores, axis=1, keepdims=True)
            return tilt, tilt / later - later
        return np.ones((len(later), 1)), 0 * later

    def weights(self, target: str) -> tuple[Floats, Floats]:
        """By level, the inverse probability weights of its rows; and their slopes, as above."""
        (tilt, slopes), has_level = self.tilt(target), self.has_level
        return has_level * tilt / self.scores, slopes - (has_level - self.scores)[:, 1:]

    def influence(self, slopes: Floats) -> Floats:
        """Each row's, through this model, on a value with these slopes in the rows' log odds."""
        change = (self.covariance @ (slopes.T @ self.terms).ravel()).reshape(slopes.shape[1], -1)
        residuals = (self.has_level - self.scores)[:, 1:]
        return np.asarray(self.shares * np.sum(residuals * (self.terms @ change.T), axis=1))

    def require_overlap(self, name: str, confounders: list[str]) -> None:
        """Refuse an exposure of which no level is found among people like the reference's."""
        densities = self.scores / (self.shares @ self.has_level)
        if np.max(self.shares @ np.minimum(densities[:, 1:], densities[:, :1])) < _LEAST_OVERLAP:
            # The exposure is among them if a confounder applies at only some of its levels.
            others = [x for x in confounders if x != name]
            raise InputError(
                f"There is no overlap between the exposed and the others: {name!r} is all but "
                f"determined by {listing(others, 10)}, so nobody has a comparable person at "
                "another level. Remove from adjust whatever defines or follows from the exposure."
            )

    def unsupported(self, target: str) -> Floats:
        """By level, the share of the target that has next to no chance of it (positivity)."""
        tilt = self.tilt(target)[0]
        usual = self.shares @ tilt / (self.shares @ self.has_level)
        is_extreme = tilt / self.scores > _EXTREME_WEIGHT * usual
        return np.asarray(self.shares @ (tilt * is_extreme) / (self.shares @ tilt))

    def histograms(self, people: Floats) -> Floats:
        """By level, the participants in equal bins of the chance of any exposure."""
        bins = np.minimum((1 - self.scores[:, 0]) * _N_BINS, _N_BINS - 1).astype(int)
        return np.array([np.bincount(bins, people * x, _N_BINS) for x in self.has_level.T])


def imbalances(cohort: Cohort, names: list[str], weights: Floats) -> Floats:
    """Each variable's standardised difference, as in Table 1, between the columns of weights."""
    groups = [(np.flatnonzero(own), own * cohort.weights.values) for own in weights.T]
    found, people = [], cohort.weights.people
    for column in cohort.select(names).columns:
        if isinstance(column, Factor):
            found.append(factor_imbalance(np.array([column.counts(x) for _, x in groups])))
        else:
            values = column.values.astype(float)
            members = [GroupValues.of(values[at], x[at], people[at]) for at, x in groups]
            found.append(mean_imbalance(members))
    return np.array(found)
