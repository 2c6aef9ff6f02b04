"""How often the default study is right on cohorts that mislead a textbook analysis.

    python -m benchmarks.simulations.study [cohorts] [name ...]

Stability and validation do not enter these findings, so they get the fewest resamples.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulations import cohorts
from skrisk import RiskFactorStudy


def everything(rng, families=900, each=3):
    """Censored, incomplete, curved and clustered at once, with weights and a competing cause.

    BMI bends and smoking doubles the hazard. The pill, the drug and the trait do nothing.
    """
    family = np.repeat(np.arange(families), each)
    n = len(family)
    z, smoker, late = rng.normal(size=n), rng.integers(2, size=n), rng.random(n) < 0.5
    frailty = rng.normal(0, 0.5, families)[family]
    failure = rng.exponential(np.exp(4.2 - 0.4 * z**2 - np.log(2) * smoker - frailty))
    other, end = rng.exponential(80, n), np.where(late, rng.uniform(1, 4, n), rng.uniform(8, 14, n))
    years = np.minimum.reduce([failure, other, end])
    return pd.DataFrame(
        {
            "family": 1000 + family,
            "weight": rng.integers(2000, 6000, families)[family],
            "bmi": np.where(rng.random(n) < 0.1 + 0.15 * smoker, np.nan, 27 + 4 * z).round(1),
            "smoker": np.where(smoker, "Checked", "Unchecked"),
            "pill": (rng.random(n) < expit(-2 + z**2)).astype(int),
            "drug": (rng.random(n) < np.where(late, 0.8, 0.1)).astype(int),
            "trait": rng.normal(size=families)[family].round(2),
            "years": years.round(3),
            "y": np.select([years == failure, years == other], [1, 2], 0),
        }
    )


def informative_gaps(rng, n=4000):
    """A number and a factor do nothing, but are missing far more often in cases."""
    data = cohorts.proxy(rng, n, lost=0).drop(columns="proxy")
    data["ward"] = rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    for name in "noise0", "ward":
        data[name] = data[name].mask(rng.random(n) < np.where(data["y"], 0.5, 0.1))
    return data


# The generator, the study's options, the true factors and the planted false ones.
CASES = {
    "late_drug": (cohorts.late_drug, {"time": "years"}, ["age"], ["drug"]),
    "u_shape": (cohorts.u_shape, {}, ["bmi"], ["pill"]),
    "missing_lab": (cohorts.missing_lab, {}, ["lab", "smoker"], ["noise0"]),
    "proxy": (cohorts.proxy, {}, ["lab"], ["proxy"]),
    "scattered": (cohorts.scattered, {}, ["true0", "true1", "true2"], ["noise0"]),
    "skipped_question": (
        cohorts.skipped_question,
        {"blanks": {"per_day": "not applicable"}},
        ["smoker", "per_day"],
        ["noise0"],
    ),
    "visits": (cohorts.visits, {"cluster": "patient_id"}, ["pressure"], ["trait0"]),
    "centres": (cohorts.centres, {}, ["smoker"], ["centre"]),
    "informative_gaps": (informative_gaps, {}, ["lab"], ["noise0", "ward"]),
    "everything": (
        everything,
        {"time": "years", "cluster": "family", "weights": "weight"},
        ["bmi"],
        ["pill", "drug", "trait"],
    ),
}


def run(name, seed, **more):
    generate, options, _, _ = CASES[name]
    study = RiskFactorStudy("y", n_resamples=2, random_state=seed, **options, **more)
    return study.fit(generate(np.random.default_rng(seed)))


def verdict(name, findings):
    _, _, true, false = CASES[name]
    planted = findings.loc[false]
    return {
        "true ranked first": bool(findings.loc[true, "rank"].min() == 1),
        "true selected": findings.loc[true, "selected"].mean(),
        "false selected": planted["selected"].mean(),
        "false ranked": planted["rank"].notna().mean(),
        "false confirmed": planted["confirmed"].mean(),
        "false p < 0.05": (planted["p"] < 0.05).mean(),
    }


def rates(name, n_cohorts):
    verdicts = [verdict(name, run(name, seed).findings_) for seed in range(n_cohorts)]
    return pd.DataFrame(verdicts).astype(float).mean()


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        print(
            name,
            rates(name, int(sys.argv[1]) if sys.argv[1:] else 40).round(2).to_dict(),
            flush=True,
        )
