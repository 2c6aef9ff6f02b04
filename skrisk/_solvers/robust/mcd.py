"""Robust distances by the reweighted minimum covariance determinant (Rousseeuw 1985).

scikit-learn's ``MinCovDet`` takes no weights and starts at random. Here the concentration steps
of Rousseeuw and Van Driessen (1999) start from fixed estimates, so the same rows are flagged
in every run, and weights equal repeated rows.
"""

import numpy as np
from scipy.special import chdtr, chdtri

from skrisk._solvers.kernels.squares import weighted_square
from skrisk._solvers.newton.ascent import cholesky, inverse_cholesky
from skrisk._solvers.policy import MCD_KEPT, MCD_SUPPORT
from skrisk._typing import Floats

_SEARCHED_ROWS = 20_000
_MAX_STEPS = 50


def distance_cutoff(n_columns: int) -> float:
    """The distance within which 97.5% of normal rows lie."""
    return float(np.sqrt(chdtri(n_columns, 1 - MCD_KEPT)))


def median_and_spread(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Weighted medians, and median absolute deviations, along the first axis."""
    median = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    deviations = np.abs(values - median)
    return median, np.quantile(deviations, 0.5, axis=0, weights=weights, method="inverted_cdf")


def robust_distances(X: Floats, weights: Floats) -> Floats:
    """Each row's Mahalanobis distance from the bulk; no column may be half constant."""
    rows = np.random.default_rng(0).permutation(len(X))[:_SEARCHED_ROWS]
    median, spread = median_and_spread(X[rows], weights[rows])
    scaled = (X - median) / np.where(spread, spread, 1)
    sample, shares = scaled[rows], weights[rows] / weights[rows].sum()
    starts = [
        _distances(sample, _moments(bounded, shares))
        for bounded in (sample, np.tanh(sample / 2), np.sign(sample))
    ]
    starts += [np.square(sample).sum(axis=1), np.abs(sample).max(axis=1)]
    raw = min((_concentrate(sample, shares, start) for start in starts), key=_log_determinant)
    cutoff, size = distance_cutoff(X.shape[1]) ** 2, X.shape[1]
    is_near = _distances(scaled, raw) * _shrinkage(size, MCD_SUPPORT) <= cutoff
    reweighted = _moments(scaled, weights * is_near)
    return np.asarray(np.sqrt(_distances(scaled, reweighted) * _shrinkage(size, MCD_KEPT)))


def _shrinkage(size: int, share: float) -> float:
    """The variance of the central ``share`` of a standard normal distribution."""
    return float(chdtr(size + 2, chdtri(size, 1 - share)) / share)


def _moments(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean, and the covariance's Cholesky factor, even if the rows lie in a plane."""
    shares = weights / weights.sum()
    mean = shares @ X
    return mean, cholesky(weighted_square(X - mean, shares) + 1e-8 * np.eye(len(mean)))


def _distances(X: Floats, moments: tuple[Floats, Floats]) -> Floats:
    return np.asarray(np.square((X - moments[0]) @ inverse_cholesky(moments[1]).T).sum(axis=1))


def _log_determinant(moments: tuple[Floats, Floats]) -> float:
    return float(np.log(moments[1].diagonal()).sum())


def _concentrate(X: Floats, shares: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """Refit on the nearest rows until the determinant stops falling."""
    lowest = np.inf
    for _ in range(_MAX_STEPS):
        edge = np.quantile(distances, MCD_SUPPORT + 1e-9, weights=shares, method="inverted_cdf")
        moments = _moments(X, shares * (distances <= edge))
        if _log_determinant(moments) > lowest - 1e-6:
            break
        lowest, distances = _log_determinant(moments), _distances(X, moments)
    return moments
