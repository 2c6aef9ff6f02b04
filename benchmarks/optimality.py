"""The worst violation of the optimality conditions, in float64 and independent of any solver."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

_ROWS = 5_000
_MEANS = {"binomial": expit, "gaussian": np.positive, "poisson": np.exp}


def _blocks(X: Any) -> Any:
    X = X.tocsr() if sparse.issparse(X) else X
    for start in range(0, X.shape[0], _ROWS):
        yield slice(start, start + _ROWS), X[start : start + _ROWS].astype(float)


def moments(X: Any, shares: Any) -> tuple[Any, Any]:
    """Weighted means and standard deviations of the columns."""
    mean = sum(shares[rows] @ block for rows, block in _blocks(X))
    if sparse.issparse(X):
        return mean, np.sqrt(np.maximum(0, shares @ X.astype(float).power(2) - mean**2))
    return mean, np.sqrt(sum(shares[rows] @ (block - mean) ** 2 for rows, block in _blocks(X)))


def cox_residuals(eta: Any, y: Any, time: Any, shares: Any, ties: str) -> Any:
    """The derivatives of the mean partial loss in ``eta`` (rows, models), event time by time."""
    risks = shares[:, None] * np.exp(eta - eta.max(axis=0))
    order = np.argsort(time)
    groups = np.split(order, np.flatnonzero(np.diff(time[order])) + 1)
    at_risk = np.cumsum([risks[rows].sum(axis=0) for rows in groups[::-1]], axis=0)[::-1]
    exposure, so_far = np.empty_like(risks), 0
    for rows, total in zip(groups, at_risk, strict=True):
        tied = rows[y[rows] * shares[rows] > 0]
        gone = np.arange(len(tied))[:, None] / max(1, len(tied)) * (ties == "efron")
        steps = shares[tied].sum() / max(1, len(tied)) / (total - gone * risks[tied].sum(axis=0))
        exposure[rows] = so_far = so_far + steps.sum(axis=0)
        exposure[tied] -= (gone * steps).sum(axis=0)
    return risks * exposure - (shares * y)[:, None]


def worst_violation(
    X: Any,
    y: Any,
    alphas: Any,
    intercepts: Any,
    coefs: Any,
    *,
    l1_ratio: float = 1.0,
    groups: Any = None,
    weights: Any = None,
    time: Any = None,
    ties: str = "efron",
    family: str = "binomial",
) -> float:
    """The largest violation over a path, as a share of the penalty.

    Columns are standardised. With ``groups``, a label per column, each group is orthonormalised
    and weighted by the root of its size. With ``time``, the loss is Cox's and ``y`` marks events.
    """
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / np.sum(weights)
    mean, sd = moments(X, shares)
    eta = np.vstack([block @ coefs.T + intercepts for _, block in _blocks(X)])
    if time is None:
        residuals = (_MEANS[family](eta) - y[:, None]) * shares[:, None]
    else:
        residuals = cox_residuals(eta, y, time, shares, ties)
    intercept_gradient = residuals.sum(axis=0)
    gradient = sum(block.T @ residuals[rows] for rows, block in _blocks(X))
    gradient -= np.outer(mean, intercept_gradient)
    if groups is None:
        varies = sd > 1e-12 * np.abs(mean)
        scale = sd[varies, None]
        parts = [((gradient[varies] / scale)[None], (coefs.T[varies] * scale)[None])]
    else:
        parts = [
            _whitened(X[:, members], shares, gradient[members], coefs.T[members])
            for members in (np.flatnonzero(groups == label) for label in np.unique(groups))
        ]
    worst = np.abs(intercept_gradient) / alphas
    for slope, theta in parts:
        l1 = alphas * l1_ratio * np.sqrt(len(theta))
        norm = np.linalg.norm(theta, axis=0)
        pull = slope + theta * (alphas * (1 - l1_ratio) + l1 / np.where(norm > 0, norm, 1))
        violation = np.linalg.norm(pull, axis=0) - l1 * (norm == 0)
        worst = np.maximum(worst, violation.max(axis=0, initial=0) / alphas)
    return float(worst.max())


def _whitened(block: Any, shares: Any, gradient: Any, coefs: Any) -> tuple[Any, Any]:
    block = block.toarray() if sparse.issparse(block) else block
    centred = block - shares @ block
    root = np.linalg.cholesky(centred.T @ (centred * shares[:, None]))
    return np.linalg.solve(root, gradient)[:, None], (root.T @ coefs)[:, None]
