"""How often a drug without effect is significant, when its confounder needs a declaration.

python -m benchmarks.simulations.declarations [number of cohorts]
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.simulations import cohorts
from skrisk import epi

EXPERIMENTS = {
    "unmeasured site": (cohorts.unmeasured_site, {"blanks": {"bmi": "unmeasured"}}),
    "unmeasured factor": (cohorts.unmeasured_grade, {"blanks": {"grade": "unmeasured"}}),
    "detection limit": (cohorts.detection_limit, {"detection_limits": ["troponin"]}),
}


def drug(draw, declaration: dict[str, object], n_cohorts: int, **sizes: int) -> dict[str, float]:
    """The drug's geometric mean odds ratio, which should be 1, and its false-positive rate."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(n_cohorts):
        data = draw(rng, **sizes)
        table = epi.odds_ratio_table(data, "y", data.columns.drop("y"), **declaration)
        rows.append(table.loc["drug", ["odds_ratio", "p"]])
    runs = pd.DataFrame(rows, dtype=float)
    return {
        "odds ratio": np.exp(np.log(runs["odds_ratio"]).mean()),
        "p < 0.05": (runs["p"] < 0.05).mean(),
    }


if __name__ == "__main__":
    n_cohorts = int(sys.argv[1]) if sys.argv[1:] else 300
    for name, experiment in EXPERIMENTS.items():
        figures = pd.Series(drug(*experiment, n_cohorts)).round(3).to_dict()
        print(f"{name}, {n_cohorts} cohorts: {figures}", flush=True)
