"""Bias, coverage and error rates of weighting, subgroups and standardised risks.

python -m benchmarks.simulations.causal [experiment ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulations.cohorts import _frame
from benchmarks.simulations.tables import Figures, covers
from skrisk import epi

METHODS = ("regression", "ipw", "aipw")


def _flag(rng, eta):
    return 1 * (rng.random(len(eta)) < expit(eta))


def surgery(rng, n=3000):
    """Surgery triples the hazard for a year, then halves it. attrs has the risk differences."""
    z = rng.normal(size=n)
    operated, base, draw = _flag(rng, -0.4 * z), 0.08 * np.exp(0.5 * z), rng.exponential(size=n)
    first, then = base * np.where(operated, 3, 1), base * np.where(operated, 0.5, 1)
    failure, end = (
        np.where(draw < first, draw / first, 1 + (draw - first) / then),
        rng.uniform(4, 10, n),
    )
    data = pd.DataFrame({"age": 65 + 8 * z, "surgery": operated, "time": np.minimum(failure, end)})
    data["y"] = failure <= end
    data.attrs["difference"] = {
        t: float(np.mean(np.exp(-base * t) - np.exp(-base * (2.5 + 0.5 * t)))) for t in (1, 8)
    }
    return data


def mild_bend(rng, n=3000, bend=0.12):
    """Risk accelerates mildly with age. A drug without effect is given to the old."""
    z = rng.normal(size=n)
    eta = -2.4 + 0.5 * z + bend * z**2
    return _frame(rng, eta, noise=9, age=60 + 10 * z, drug=_flag(rng, -3 + 2.5 * z))


def case_control(rng, each=800):
    """Cases and controls from a population with risks of 1.2% and, for smokers, 3.6%."""
    z, smoker = rng.normal(size=100 * each), 1 * (rng.random(100 * each) < 0.3)
    eta = -4.45 + np.log(3) * smoker + 0.4 * z
    everyone = _frame(rng, eta, noise=0, smoker=smoker, age=60 + 8 * z)
    data = everyone.groupby("y").head(each)
    data.attrs["prevalence"] = float(everyone["y"].mean())
    data.attrs["risks"] = [expit(-4.45 + np.log(x) + 0.4 * z).mean() for x in (1, 3)]
    return data


def one_model_wrong(rng, wrong, n=1000):
    """The effect is 1. A square and a product confound it, in the model that is ``wrong``."""
    a, b = rng.uniform(-2, 2, (2, n))
    hidden = a**2 + a * b
    x = _flag(rng, 0.7 * (a + b) + (0.5 * hidden - 1.5 if wrong == "exposure" else -1))
    y = x + a + b + rng.normal(size=n) + (wrong == "outcome") * (1 + 0.3 * a) * hidden
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y})


def double_robustness(rng: np.random.Generator) -> Figures:
    figures = {}
    for wrong in ("neither", "outcome", "exposure"):
        data = one_model_wrong(rng, wrong)
        for method in METHODS:
            table = epi.standardized_means(data, "y", "x", ["a", "b"], method=method, splines=None)
            figures[f"{wrong} wrong, {method}: bias"] = table["mean_difference"].iloc[1] - 1
            figures[f"{wrong} wrong, {method}: coverage"] = covers(
                table.iloc[1], 1, "mean_difference_"
            )
    return figures


def weighting(rng: np.random.Generator) -> Figures:
    """Coverage of risk differences in 1,000 rows; the clusters are 20 sites with own effects."""
    z, grid = rng.normal(size=1000), np.random.default_rng(0).normal(size=(2, 200_000))
    x, site = _flag(rng, 0.8 * z), np.arange(1000) % 20
    times = np.vstack(
        [rng.uniform(1, 6, 1000), rng.exponential(np.exp([2 - 0.5 * x - 0.6 * z, 2 - 0.4 * z]))]
    )
    data = pd.DataFrame({"x": x, "z": z, "t": times.min(axis=0), "cause": times.argmin(axis=0)})
    data = data.assign(y=_flag(rng, 0.7 * x + z - 1.5), site=site)
    data["varied"] = _flag(rng, (0.7 + 0.5 * rng.normal(size=20)[site]) * x + z - 1.5)
    data["partly"] = data["z"].mask(rng.random(1000) < 0.1 + 0.2 * data["y"])
    gains, score = expit(grid[0] - 0.8) - expit(grid[0] - 1.5), expit(0.8 * grid[0])
    varied = np.mean(expit(grid[0] - 0.8 + 0.5 * grid[1]) - expit(grid[0] - 1.5))
    own, other = np.exp(np.array([[-2], [-1.5]]) + 0.6 * grid[0]), np.exp(0.4 * grid[0] - 2)
    incidences = (own / (own + other) * -np.expm1(-3 * (own + other))).mean(axis=1)
    runs = {
        "everyone": ("y", "z", {}, gains.mean()),
        "exposed": ("y", "z", {"target": "exposed"}, np.average(gains, weights=score)),
        "overlap": ("y", "z", {"target": "overlap"}, np.average(gains, weights=score - score**2)),
        "imputed": ("y", "partly", {}, gains.mean()),
        "clusters": ("varied", "z", {"cluster": "site"}, varied),
        "competing": ("cause", "z", {"time": "t", "horizon": 3}, np.diff(incidences).item()),
    }
    figures = {}
    for name, (outcome, adjust, options, truth) in runs.items():
        for method in METHODS[1:]:
            table = epi.standardized_risks(data, outcome, "x", adjust, method=method, **options)
            figures[f"{name}, {method}"] = covers(table.iloc[1], truth, "risk_difference_")
    return figures


def interaction(rng: np.random.Generator) -> Figures:
    """The share with p < 0.05, where the effect is the same but the confounding opposite."""
    z, sign, site = rng.normal(size=1500), rng.choice([-1, 1], 1500), np.arange(1500) % 30
    x = _flag(rng, z)
    eta, varied = 0.5 * x + sign * z, x * rng.normal(size=30)[site]
    data = pd.DataFrame({"x": x, "z": z, "group": sign > 0, "site": site, "y": _flag(rng, eta - 1)})
    data["change"] = eta + varied + rng.normal(size=1500)
    runs = {
        "odds ratio": ("y", {}),
        "30 clusters": ("change", {"measure": "mean_difference", "cluster": "site"}),
    }
    tables = {
        k: epi.subgroup_table(data, y, "x", "group", "z", **own) for k, (y, own) in runs.items()
    }
    return {name: table["interaction_p"].iloc[-1] < 0.05 for name, table in tables.items()}


def crossing_hazards(rng: np.random.Generator) -> Figures:
    data, figures = surgery(rng), {}
    for horizon, truth in data.attrs["difference"].items():
        row = epi.standardized_risks(
            data, "y", "surgery", "age", time="time", horizon=horizon
        ).iloc[1]
        figures[f"{horizon} years: bias, points"] = 100 * (row["risk_difference"] - truth)
        figures[f"{horizon} years: coverage"] = covers(row, truth, "risk_difference_")
    return figures


def mild_nonlinearity(rng: np.random.Generator) -> Figures:
    """The share in which the drug has p < 0.05."""
    data = mild_bend(rng)
    others = data.columns.drop(["y", "drug"]).tolist()
    tables = {
        "lines": epi.exposure_table(data, "y", "drug", others, splines=None),
        "exposure_table": epi.exposure_table(data, "y", "drug", others),
        "odds_ratio_table": epi.odds_ratio_table(data, "y", [*others, "drug"]),
    }
    return {name: table["p"].iloc[-1] < 0.05 for name, table in tables.items()}


def prevalence(rng: np.random.Generator) -> Figures:
    data = case_control(rng)
    table = epi.standardized_risks(data, "y", "smoker", "age", prevalence=data.attrs["prevalence"])
    low, high = data.attrs["risks"]
    return {
        **{f"risk of {level}, %": 100 * risk for level, risk in table["risk"].items()},
        "attributable fraction": table.attrs["attributable_fraction"],
        "coverage of the ratio": covers(table.iloc[1], high / low, "risk_ratio_"),
    }


EXPERIMENTS = (
    double_robustness,
    weighting,
    interaction,
    crossing_hazards,
    mild_nonlinearity,
    prevalence,
)
N_RUNS = 400


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    for experiment in EXPERIMENTS:
        if experiment.__name__ in sys.argv[1:] or not sys.argv[1:]:
            rng = np.random.default_rng(0)
            runs = pd.DataFrame([experiment(rng) for _ in range(N_RUNS)]).astype(float)
            print(f"{experiment.__name__}, means of {N_RUNS} cohorts")
            print(runs.mean().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
