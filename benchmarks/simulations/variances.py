"""Coverage of the tables' robust intervals, and false positives among few clusters.

python -m benchmarks.simulations.variances [n_cohorts]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from skrisk import epi

TRAITS = ["teaching", "volume", "staffing"]
#: By measure, the outcome's column and the options that declare it.
OUTCOMES = {
    "odds_ratio": ("ill", {}),
    "risk_ratio": ("ill", {}),
    "hazard_ratio": ("died", {"time": "years"}),
    "rate_ratio": ("visits", {"person_time": "years"}),
    "mean_difference": ("score", {}),
}
TRUTH = {"mean_difference": 2.0, "rate_ratio": 1.5, "risk_ratio": 1.5}


def tabulate(data, measure, features, **options):
    outcome, declared = OUTCOMES[measure]
    table = getattr(epi, f"{measure}_table")
    return table(data, outcome=outcome, features=features, **declared, **options)


def misspecified(rng, n_rows):
    """A fifth are exposed. Their spread is tripled, counts are overdispersed, and 40% fall ill."""
    age = rng.uniform(-1, 1, n_rows)
    exposed, years = 1 * (rng.random(n_rows) < expit(age - 1.5)), rng.uniform(0.5, 3, n_rows)
    ratio = 1.5**exposed * np.exp(0.3 * age)
    return pd.DataFrame(
        {
            "age": age,
            "exposed": exposed,
            "years": years,
            "score": rng.normal(2 * exposed + age, 1 + 2 * exposed),
            "visits": rng.poisson(years * ratio * rng.gamma(1, 1, n_rows)),
            "ill": 1 * (rng.random(n_rows) < 0.35 * ratio),
        }
    )


def coverage(measure, n_rows, n_cohorts):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(n_cohorts):
        row = tabulate(misspecified(rng, n_rows), measure, ["age", "exposed"]).loc["exposed"]
        covered += row["lower"] < TRUTH[measure] < row["upper"]
    return covered / n_cohorts


def hospitals(rng, count, n_rows=2500):
    """Hospitals of unequal size and risk. Age matters; three traits of the hospital do not."""
    size, age = rng.lognormal(0, 0.6, count), rng.normal(size=n_rows)
    at = rng.choice(count, n_rows, p=size / size.sum())
    traits = [1 * (rng.permutation(count) < count // 2), *rng.normal(size=(2, count))]
    effect, years = 0.5 * age + rng.normal(0, 0.4, count)[at], rng.uniform(1, 3, n_rows)
    failure = rng.exponential(10 * np.exp(-effect))
    return pd.DataFrame({name: x[at] for name, x in zip(TRAITS, traits, strict=True)}).assign(
        hospital=at,
        age=60 + 10 * age,
        ill=1 * (rng.random(n_rows) < expit(effect - 1.8)),
        died=1 * (failure < years),
        years=np.minimum(failure, years),
        visits=lambda x: rng.poisson(x["years"] * np.exp(effect)),
        score=rng.normal(effect),
    )


def false_positives(measure, count, n_cohorts, n_rows=2500, **options):
    """The share of the traits without an effect that have p < 0.05."""
    rng, p = np.random.default_rng(0), []
    for _ in range(n_cohorts):
        data = hospitals(rng, count, n_rows)
        with warnings.catch_warnings():
            # A trait that one hospital decides gets no standard error, and a warning.
            warnings.simplefilter("ignore")
            table = tabulate(data, measure, ["age", *TRAITS], cluster="hospital", **options)
        p += table.loc[TRAITS, "p"].dropna().tolist()
    return float(np.mean(np.array(p) < 0.05))


if __name__ == "__main__":
    n_cohorts = int(sys.argv[1]) if sys.argv[1:] else 1000
    for measure in TRUTH:
        shares = {n: coverage(measure, n, n_cohorts) for n in (150, 1000)}
        print(f"Coverage of the {measure}, by rows: {shares}", flush=True)
    for measure in OUTCOMES:
        shares = {x: round(false_positives(measure, x, n_cohorts // 3), 3) for x in (10, 20, 30)}
        print(f"False positives of the {measure}, by hospitals: {shares}", flush=True)
