"""Bias and coverage of the metrics at a horizon, when those at high risk drop out sooner.

python -m benchmarks.simulations.censoring [number of cohorts]
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.simulations import cohorts
from skrisk import follow_up, metrics

HORIZON = 5


def figures(y, risk, **options) -> pd.DataFrame:
    """By figure, its estimate and confidence interval."""
    auc = metrics.auc_interval(y, risk, **options)
    table = metrics.calibration(y, risk, n_bins=1, **options).intervals
    table.loc["auc"] = auc.auc, auc.lower, auc.upper
    return table.drop("intercept")


def experiment(n_cohorts: int, censoring: str, **sizes: float) -> pd.DataFrame:
    """The truth is what a large cohort shows in which nobody drops out."""
    rng = np.random.default_rng(0)
    large = cohorts.dropout(rng, 200_000)
    truth = figures(large["failure"] <= HORIZON, large["risk"])["estimate"]
    estimates, covered = [], []
    for _ in range(n_cohorts):
        data = cohorts.dropout(rng, **sizes)
        y = follow_up(data["years"], data["y"])
        found = figures(y, data["risk"], horizon=HORIZON, censoring=censoring)
        estimates.append(found["estimate"])
        covered.append(truth.between(found["lower"], found["upper"]))
    means = {"mean": pd.DataFrame(estimates).mean(), "coverage": pd.DataFrame(covered).mean()}
    return pd.DataFrame({"truth": truth, **means})


if __name__ == "__main__":
    n_cohorts = int(sys.argv[1]) if sys.argv[1:] else 300
    for sizes in {"pull": 0.8}, {"pull": 0.8, "n": 500}, {"pull": 0.0}, {"pull": -0.5}:
        for censoring in "conditional", "marginal":
            table = experiment(n_cohorts, censoring, **sizes).round(3)
            print(f"\n{censoring}, {sizes}, {n_cohorts} cohorts\n{table}", flush=True)
