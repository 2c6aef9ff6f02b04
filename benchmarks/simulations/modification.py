"""How often a study finds a drug with opposite effects by sex, and any interaction that is false.

python -m benchmarks.simulations.modification [number of cohorts]
"""

import sys

import numpy as np

from benchmarks.simulations import cohorts
from skrisk import RiskFactorStudy

if __name__ == "__main__":
    n_cohorts, rng = int(sys.argv[1]) if sys.argv[1:] else 100, np.random.default_rng(0)
    study, found = RiskFactorStudy("y", time="years", by="sex", n_resamples=2, random_state=0), []
    for _ in range(n_cohorts):
        significant = study.fit(cohorts.by_sex(rng)).subgroup_interactions_["significant"]
        found.append([significant["drug"], significant.drop("drug").any()])
    drug, other = np.mean(found, axis=0)
    print(f"In {n_cohorts} cohorts, the drug: {drug:.1%}; any other variable: {other:.1%}")
