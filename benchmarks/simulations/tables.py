"""Bias, coverage and error rates of the ratio tables and the tables of one exposure.

python -m benchmarks.simulations.tables [experiment ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.exceptions import SeparationWarning

Figures = dict[str, float]


def covers(row: pd.Series, truth: float, prefix: str = "") -> bool:
    return bool(row[f"{prefix}lower"] <= truth <= row[f"{prefix}upper"])


def table_of(data: pd.DataFrame, **options: object) -> pd.DataFrame:
    return epi.odds_ratio_table(data, "y", data.columns.drop("y"), **options)


def u_shape(rng: np.random.Generator) -> Figures:
    data = cohorts.u_shape(rng)
    gaps = data.assign(bmi=data["bmi"].mask(rng.random(len(data)) < 0.3))
    tables = {
        "lines": table_of(data, splines=None),
        "default": table_of(data),
        "gaps": table_of(gaps),
    }
    figures = {}
    for name, table in tables.items():
        figures[f"{name}: curve found"] = table.loc["bmi", "bends"]
        figures[f"{name}: pill's odds ratio"] = table.loc["pill", "odds_ratio"]
        figures[f"{name}: pill's p < 0.05"] = table.loc["pill", "p"] < 0.05
    return figures


def straight(rng: np.random.Generator) -> Figures:
    """The share of tables with any curve, where every effect is a line."""
    figures = {}
    for n_rows, n_numbers, kind in (
        (5000, 3, "normal"),
        (5000, 40, "normal"),
        (1000, 10, "lognormal"),
    ):
        X = getattr(rng, kind)(size=(n_rows, n_numbers))
        y = rng.logistic(size=n_rows) < 0.4 * (X[:, 0] - X[:, 1]) - 2.3
        table = table_of(pd.DataFrame(X).add_prefix("x").assign(y=y))
        figures[f"{n_rows} rows, {n_numbers} {kind}"] = table["bends"].any()
    data = pd.DataFrame(X).add_prefix("x").assign(t=rng.exponential(np.exp(-0.2 * X[:, 0])))
    data = data.assign(y=data["t"] < 0.2, t=data["t"].clip(upper=0.2))
    figures["hazard ratios"] = epi.hazard_ratio_table(data, "t", "y", data.columns[:10])[
        "bends"
    ].any()
    visits = cohorts.visits(rng, 30)
    clustered = epi.odds_ratio_table(visits, "y", visits.columns[1:-1], cluster="patient_id")
    return figures | {"30 clusters": clustered["bends"].any()}


def gaps(rng: np.random.Generator) -> Figures:
    data = cohorts.missing_lab(rng)
    imputed, dropped = (table_of(data, missing=x).loc["smoker"] for x in ("impute", "drop"))
    skipped = table_of(
        cohorts.skipped_question(rng), per={"per_day": 10}, blanks={"per_day": "not applicable"}
    )
    return {
        "dropped: odds ratio": dropped["odds_ratio"],
        "imputed: odds ratio": imputed["odds_ratio"],
        "imputed: coverage": covers(imputed, 2),
        "not asked: coverage of smoking": covers(skipped.loc["smoker[yes]"], 2),
        "not asked: coverage of amount": covers(skipped.loc["per_day"], 1.5),
    }


def scattered(rng: np.random.Generator) -> Figures:
    table = table_of(cohorts.scattered(rng))
    is_found = table["p"] < 0.05
    return {
        "power": is_found.filter(like="true").mean(),
        "null p < 0.05": is_found.filter(like="noise").mean(),
        "any curve": table["bends"].any(),
    }


def few_cases(rng: np.random.Generator) -> Figures:
    """59 cases, and 40 terms without an effect."""
    data = pd.DataFrame(rng.normal(size=(189, 40))).add_prefix("x").assign(y=np.arange(189) < 59)
    tables = {"default": table_of(data), "firth=False": table_of(data, firth=False)}
    return {f"{name}: p < 0.05": (table["p"] < 0.05).mean() for name, table in tables.items()}


def matched(rng: np.random.Generator) -> Figures:
    """200 sets of one case and two controls; the exposure doubles the odds."""
    x = 1 * (rng.logistic(size=(200, 3)) < rng.normal(size=(200, 1)))
    y = np.argmax(np.log(2) * x + rng.gumbel(size=x.shape), axis=1)[:, None] == np.arange(3)
    data = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "set": np.arange(600) // 3})
    row = epi.odds_ratio_table(data, "y", "x", matched="set").iloc[0]
    return {"odds ratio": row["odds_ratio"], "coverage": covers(row, 2)}


def one_exposure(rng: np.random.Generator) -> Figures:
    """1,000 rows with a confounder; for follow-up, it also drives a competing cause."""
    z, grid = rng.normal(size=1000), np.random.default_rng(0).normal(size=200_000)
    x = 1 * (rng.logistic(size=1000) < z)
    causes = rng.exponential(np.exp([2 - 0.5 * x - 0.6 * z, 2 - 0.4 * z]))
    times = np.vstack([rng.uniform(1, 6, 1000), causes])
    data = pd.DataFrame({"x": x, "z": z, "t": times.min(axis=0), "cause": times.argmin(axis=0)})
    data["y"] = rng.logistic(size=1000) < 0.7 * x + z - 1.5
    data["gappy"] = data["z"].mask(rng.random(1000) < 0.15 + 0.3 * data["y"])
    risks = np.array([expit(0.7 * level + grid - 1.5).mean() for level in (0, 1)])
    fraction = (
        1 - risks[0] / (expit(grid) * expit(grid - 0.8) + expit(-grid) * expit(grid - 1.5)).mean()
    )
    own, other = np.exp(np.array([[-2], [-1.5]]) + 0.6 * grid), np.exp(0.4 * grid - 2)
    incidences = (own / (own + other) * -np.expm1(-3 * (own + other))).mean(axis=1)
    tables = {
        "yes/no": (epi.standardized_risks(data, "y", "x", "z"), risks),
        "imputed": (epi.standardized_risks(data, "y", "x", "gappy"), risks),
        "competing": (
            epi.standardized_risks(data, "cause", "x", "z", time="t", horizon=3),
            incidences,
        ),
    }
    figures = {}
    for name, (table, (low, high)) in tables.items():
        truths = {"risk": high, "risk_difference": high - low, "risk_ratio": high / low}
        figures |= {f"{name}: {k}": covers(table.iloc[1], v, f"{k}_") for k, v in truths.items()}
    found = pd.Series(tables["yes/no"][0].attrs)
    figures["attributable fraction"] = covers(found, fraction, "attributable_fraction_")
    curve = epi.dose_response(data, "y", "z", "x", at=[1.5], against=0).curve
    return figures | {"dose-response": covers(curve.iloc[0], np.exp(1.5))}


EXPERIMENTS = {
    u_shape: 100,
    straight: 300,
    gaps: 150,
    scattered: 20,
    few_cases: 50,
    matched: 500,
    one_exposure: 400,
}


def main() -> None:
    warnings.simplefilter("ignore", SeparationWarning)
    for experiment, n_runs in EXPERIMENTS.items():
        if experiment.__name__ in sys.argv[1:] or not sys.argv[1:]:
            rng = np.random.default_rng(0)
            runs = pd.DataFrame([experiment(rng) for _ in range(n_runs)]).astype(float)
            print(f"{experiment.__name__}, means of {n_runs} cohorts")
            print(runs.mean().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
