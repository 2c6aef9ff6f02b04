"""The simulated workloads, their peers, and the speed-up that each is meant to reach."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from skrisk.datasets import make_biobank

Data = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    """``peers`` has the one that was fastest when last measured first."""

    title: str
    task: str
    make: Callable[[int], Data]
    peers: tuple[str, ...]
    target: float
    options: dict[str, float] = field(default_factory=dict)
    min_ratio: float = 0.01


def biobank(n: int, p: int, prevalence: float, seed: int) -> Data:
    X, y = make_biobank(n, p, prevalence=prevalence, random_state=seed)
    return {"X": X, "y": y.astype(float)}


def followed(n: int, p: int, event_share: float, seed: int) -> Data:
    """The biobank's columns and effects, with exponential times in whole days over ten years."""
    X, _, coef = make_biobank(n, p, return_coef=True, random_state=seed)
    rng = np.random.default_rng(seed)
    onset, last_seen = rng.exponential(size=n) / np.exp(X @ coef), rng.uniform(365, 3650, n)
    onset /= np.quantile(onset / last_seen, event_share)
    time = np.ceil(np.minimum(onset, last_seen))
    return {"X": X, "y": (onset <= last_seen).astype(float), "time": time}


def amounts(family: str, n: int, p: int, seed: int) -> Data:
    """The biobank's columns and effects, with normal errors or with about one event in two rows."""
    X, _, coef = make_biobank(n, p, return_coef=True, random_state=seed)
    rng, eta = np.random.default_rng(seed), X @ coef
    if family == "gaussian":
        return {"X": X, "y": rng.normal(eta, 2 * eta.std()), "family": family}
    rates = np.exp(eta / 2)
    return {"X": X, "y": rng.poisson(rates / rates.mean() / 2).astype(float), "family": family}


def factors(seed: int, n: int = 20_000) -> Data:
    """200 uniform factors of 3 to 6 levels as indicators; the first ten matter."""
    rng = np.random.default_rng(seed)
    levels = rng.integers(3, 7, size=200)
    X = np.hstack([np.eye(count)[rng.integers(count, size=n), 1:] for count in levels])
    groups = np.repeat(np.arange(200), levels - 1)
    effects = X @ (rng.normal(scale=0.5, size=len(groups)) * (groups < 10))
    y = rng.random(n) < expit(effects - effects.mean() - 2.5)
    return {"X": X, "y": y.astype(float), "groups": groups}


def indicators(seed: int, n: int = 100_000, p: int = 5_000) -> Data:
    """Diagnosis-like indicators, each present in 1% of rows; the first 40 matter."""
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, p), density=0.01, format="csc", random_state=rng)
    X.data[:] = 1
    y = rng.random(n) < expit(X[:, :40] @ (2 * (-0.95) ** np.arange(40)) - 3)
    return {"X": X, "y": y.astype(float)}


def trial(seed: int) -> Data:
    """Age, BMI and three 0/1 variables for 1,464 cases and 21,781 controls."""
    rng = np.random.default_rng(seed)
    n = 1_464 + 21_781
    numbers = rng.normal([67, 28], [7, 5], size=(n, 2))
    X = np.column_stack(
        [numbers[:, 0].round(), numbers[:, 1], rng.random((n, 3)) < [0.5, 0.07, 0.5]]
    )
    return {"X": X, "y": rng.permutation(np.arange(n) < 1_464).astype(float)}


_small, _tall = partial(biobank, 25_000, 40, 0.06), partial(biobank, 100_000, 931, 0.02)
_fast = ("adelie", "glmnet")
_cox = (*_fast, "scikit-survival")
WORKLOADS = {
    "small": Workload("lasso path, 25,000 x 40", "path", _small, (*_fast, "skglm", "saga"), 8),
    "tall": Workload("lasso path, 100,000 x 931", "path", _tall, _fast, 10),
    "groups": Workload(
        "group path, 20,000 rows, 200 factors",
        "path",
        factors,
        ("adelie", "grpreg", "group-lasso"),
        8,
    ),
    "wide": Workload(
        "lasso path, 500 x 20,000",
        "path",
        partial(biobank, 500, 20_000, 0.3),
        _fast,
        2,
        min_ratio=0.05,
    ),
    "sparse": Workload("lasso path, 100,000 x 5,000, 1% filled", "path", indicators, _fast, 3),
    "cox-small": Workload(
        "Cox lasso path, 25,000 x 40",
        "path",
        partial(followed, 25_000, 40, 0.06),
        ("scikit-survival", *_fast),
        4,
    ),
    "cox-tall": Workload(
        "Cox lasso path, 100,000 x 931", "path", partial(followed, 100_000, 931, 0.03), _cox, 8
    ),
    "cox-wide": Workload(
        "Cox lasso path, 500 x 20,000",
        "path",
        partial(followed, 500, 20_000, 0.3),
        _cox,
        2,
        min_ratio=0.05,
    ),
    **{
        f"{name}-{size}": Workload(
            f"{name} lasso path, {n:,} x {p:,}",
            "path",
            partial(amounts, family, n, p),
            _fast,
            2,
            min_ratio=0.05 if p > n else 0.01,
        )
        for name, family in (("linear", "gaussian"), ("poisson", "poisson"))
        for size, n, p in (("small", 25_000, 40), ("tall", 100_000, 931), ("wide", 500, 20_000))
    },
    "coxph": Workload(
        "Cox model and its table, 500,000 x 50",
        "wald",
        partial(followed, 500_000, 50, 0.06),
        ("survival",),
        3,
    ),
    "cv": Workload(
        "10-fold elastic net, 100,000 x 931", "cv", _tall, _fast[::-1], 4, {"l1_ratio": 0.5}
    ),
    "ten": Workload(
        "max_features=10, 350,000 x 931",
        "ten",
        partial(biobank, 350_000, 931, 0.02),
        ("glmnet",),
        3,
        {"l1_ratio": 0.5},
    ),
    "bootstrap": Workload("200 bootstrap refits, 25,000 x 40", "bootstrap", _small, ("glmnet",), 4),
    "sampler": Workload("sampler, 1,464 of 21,781", "sampler", trial, ("scipy",), 50),
    "importance": Workload("importance, 25,000 x 40", "importance", _small, ("scikit-learn",), 10),
    "wald": Workload(
        "Wald table, 500,000 x 50", "wald", partial(biobank, 500_000, 50, 0.06), ("statsmodels",), 3
    ),
}
