"""Coverage of 95% intervals with clusters and informative weights, and tests with few cases.

The truth of each design is the fit to half a million rows of its population.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import pandas as pd

from skrisk import follow_up
from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._terms import ModelTerms
from skrisk.linear_model import Cox, Logistic, RobustLogistic

Events = dict[str, float]
PROFILE = np.array([[1.0, 0.5]])
HORIZON = 0.3


def population(rng: np.random.Generator, n_clusters: int) -> tuple[np.ndarray, ...]:
    """Clusters of 5 to 35 with a shared risk, one exposure by cluster and one by row."""
    cluster = np.repeat(np.arange(n_clusters), rng.integers(5, 36, n_clusters))
    treated, shared, level = np.arange(n_clusters) % 2, *rng.normal(0, 0.5, (2, n_clusters))
    X = np.column_stack([treated[cluster], level[cluster] + rng.normal(size=len(cluster))])
    time = rng.exponential(2 * np.exp(-X @ [0.4, 0.3] - shared[cluster]))
    return X, follow_up(np.minimum(time, 0.5), time < 0.5), cluster


def results(X: np.ndarray, y: np.ndarray, **design: np.ndarray) -> dict[str, pd.Series]:
    logistic = Logistic(variance="plain").fit(X, y["event"], **design)
    cox = Cox(variance="plain").fit(X, y, **design)
    found = {
        "Logistic, risk": logistic.predict_interval(PROFILE).iloc[0],
        "Cox, risk": cox.predict_interval(PROFILE, HORIZON).iloc[0],
    }
    for name, model in {"Logistic": logistic, "Cox": cox}.items():
        table = model.summary().iloc[:, 2:]
        found |= {f"{name}, by cluster": table.loc["x0"], f"{name}, by row": table.loc["x1"]}
    return found


@cache
def truths() -> dict[str, float]:
    found = results(*population(np.random.default_rng(1), 25_000)[:2])
    return {name: row.iloc[0] for name, row in found.items()}


def _covered(found: dict[str, pd.Series]) -> Events:
    return {name: x["lower"] <= truths()[name] <= x["upper"] for name, x in found.items()}


def clustered(rng: np.random.Generator, n_clusters: int) -> Events:
    X, y, cluster = population(rng, n_clusters)
    return _covered(results(X, y, cluster=cluster))


def sampled(rng: np.random.Generator, n_clusters: int | None) -> Events:
    """Rows are drawn by their outcome and exposure; without clusters, at most one from each."""
    X, y, cluster = population(rng, n_clusters or 1500)
    chance = np.where(y["event"], 0.9, 0.25 + 0.3 * (X[:, 1] > 0))
    is_drawn = rng.random(len(y)) < chance
    if n_clusters is None:
        is_drawn &= np.diff(cluster, prepend=-1) > 0
    design = {"sample_weight": 1 / chance[is_drawn]}
    design |= {"cluster": cluster[is_drawn]} if n_clusters else {}
    return _covered(results(X[is_drawn], y[is_drawn], **design))


def robust(rng: np.random.Generator, n_clusters: int) -> Events:
    X, y, cluster = population(rng, n_clusters)
    X[:, 0] = rng.permutation(n_clusters)[cluster] % 2
    test = Cox().fit(X, y, cluster=cluster).proportional_hazards_test()
    return {
        "RobustLogistic, null p < 0.05": (
            RobustLogistic().fit(X, y["event"], cluster=cluster).summary().loc["x0", "p"] < 0.05
        ),
        "proportional hazards, null p < 0.05": test.loc["x0", "p"] < 0.05,
    }


def few_cases(
    rng: np.random.Generator,
    n_rows: int,
    n_cases: int,
    n_terms: int,
    ratios: Iterable[str] = ("odds", "hazard"),
) -> Events:
    """The share of null terms with p < 0.05, by maximum likelihood and as the tables fit."""
    X, time = rng.normal(size=(n_rows, n_terms)), rng.permutation(n_rows) + 1.0
    X[:, ::2] = X[:, ::2] > 0.5
    is_case, found = rng.permutation(n_rows) < n_cases, {}
    for name in ratios:
        y = is_case if name == "odds" else follow_up(time, is_case)
        cohort = Cohort.read(X, y, outcomes="any")
        for method, firth in {"plain": "auto", "tables": "cautious"}.items():
            fit = Fit.of(ModelTerms.learn(cohort), cohort, firth=firth)
            found[f"{name} ratios, {method}"] = np.mean(fit.intervals()[2] < 0.05)
    return found


def main() -> None:
    experiments: dict[str, tuple[Callable[[np.random.Generator], Events], int]] = {
        "30 clusters": (partial(clustered, n_clusters=30), 1000),
        "200 clusters": (partial(clustered, n_clusters=200), 1000),
        "weights": (partial(sampled, n_clusters=None), 1000),
        "weights and 30 clusters": (partial(sampled, n_clusters=30), 1000),
        "weights and 200 clusters": (partial(sampled, n_clusters=200), 1000),
        "tests with 30 clusters": (partial(robust, n_clusters=30), 1000),
        "59 cases of 189, 40 terms": (partial(few_cases, n_rows=189, n_cases=59, n_terms=40), 50),
        "59 cases of 2,000, 40 terms": (
            partial(few_cases, n_rows=2000, n_cases=59, n_terms=40),
            25,
        ),
        "80 cases of 250, 20 terms": (partial(few_cases, n_rows=250, n_cases=80, n_terms=20), 200),
    }
    for title, (experiment, n_runs) in experiments.items():
        rng = np.random.default_rng(0)
        rates = pd.DataFrame([experiment(rng) for _ in range(n_runs)]).mean()
        print(f"\n{title}, {n_runs} simulated cohorts")
        print(rates.to_string(float_format="{:.1%}".format), flush=True)


if __name__ == "__main__":
    main()
