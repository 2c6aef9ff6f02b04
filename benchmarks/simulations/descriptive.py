"""Coverage of the metrics' and the descriptive tables' intervals under clusters and weights.

python -m benchmarks.simulations.descriptive [--cohorts 1000]

A population of clusters shares frailties and covariates. Each cohort samples clusters, and then
keeps every row with an event but only half of the others, which the weights undo. The truth is
the same figure in one very large cohort.
"""

import argparse

import numpy as np
import pandas as pd

from skrisk import epi, follow_up, metrics

DESIGN = {"weights": "weight", "cluster": "cluster"}
PLAIN = DESIGN | {"variance": "plain"}
HORIZON = 3


def cohort(rng, n_clusters, size):
    who = np.repeat(np.arange(n_clusters), size)

    def clustered(share):
        own = rng.normal(size=len(who))
        return share * rng.normal(size=n_clusters)[who] + np.sqrt(1 - share**2) * own

    score, exposed, old = clustered(0.5), clustered(0.5) > 0, clustered(0.5) > 0
    frailty = 0.5 * rng.normal(size=n_clusters)[who]
    hazard = 0.06 * np.exp(0.7 * score + 0.5 * exposed + 0.4 * old + frailty)
    times = [
        rng.uniform(0, 8, len(who)),
        rng.exponential(1 / hazard),
        rng.exponential(15, len(who)),
    ]
    status = np.argmin(times, axis=0)
    columns = {
        "cluster": who,
        "years": np.min(times, axis=0),
        "status": status,
        "ill": status == 1,
        "risk": -np.expm1(-0.28 * np.exp(0.7 * score)),
        "score": score,
        "exposed": exposed,
        "old": old,
        "unrelated": clustered(0.5) > 0,
        "band": np.digitize(clustered(0.5), [-0.5, 0.5]).astype(str),
        "weight": np.where(status == 1, 1.0, 2.0),
    }
    return pd.DataFrame(columns)[(status == 1) | (rng.random(len(who)) < 0.5)]


def intervals(data):
    """By figure, its estimate and limits."""
    y, risk, three = (
        follow_up(data["years"], data["status"]),
        data["risk"],
        ["estimate", "lower", "upper"],
    )
    design = {"sample_weight": data["weight"], "cluster": data["cluster"]}
    at = design | {"horizon": HORIZON}
    auc, timed = (
        metrics.auc_interval(data["ill"], risk, **design),
        metrics.auc_interval(y, risk, **at),
    )
    c, line = metrics.concordance(y, risk, **design), metrics.calibration(y, risk, n_bins=1, **at)
    strata = epi.stratified_analysis(data, "ill", "exposed", "old", **PLAIN)
    pooled = strata.mantel_haenszel
    rates = epi.rate_table(data, "years", "status", "exposed", **PLAIN).iloc[1]
    difference = ["difference", "lower", "upper"]
    rows = {
        "AUC": [auc.auc, auc.lower, auc.upper],
        "AUC at a horizon": [timed.auc, timed.lower, timed.upper],
        "concordance": [c.estimate, c.lower, c.upper],
        "calibration slope": line.intervals.loc["slope"],
        "Brier score": line.intervals.loc["brier"],
        "sensitivity": metrics.classification_table(y, risk, threshold=0.3, **at).loc[
            "sensitivity", three
        ],
        "difference of means": epi.baseline_table(data, "ill", features="score", **PLAIN).loc[
            "score", difference
        ],
        "difference of proportions": epi.proportion_difference(
            data, "ill", "exposed", **PLAIN
        ).iloc[1][difference],
        "Mantel-Haenszel odds ratio": [pooled.odds_ratio, pooled.lower, pooled.upper],
        "standardised risk ratio": strata.standardized.loc["risk_ratio"],
        "cumulative incidence": epi.cumulative_incidence(data, "years", "status", **DESIGN)
        .at(HORIZON)
        .iloc[0][["incidence", "lower", "upper"]],
        "rate": rates[["rate", "lower", "upper"]],
        "rate ratio": rates[["rate_ratio", "rate_ratio_lower", "rate_ratio_upper"]],
    }
    return pd.DataFrame(np.array(list(rows.values()), dtype=float), list(rows), three)


def null_p_values(data):
    return {
        "Rao-Scott test keeps a true null": epi.baseline_table(
            data, "unrelated", features="band", **PLAIN
        )["p"].iloc[0],
        "log-rank test keeps a true null": epi.cumulative_incidence(
            data, "years", "status", "band", **DESIGN
        ).logrank.p,
    }


def designs(n_cohorts):
    rng, columns = np.random.default_rng(0), {}
    truth = intervals(cohort(rng, 200_000, 5))["estimate"]
    for n_clusters, size in [(30, 60), (200, 10)]:
        right = []
        for _ in range(n_cohorts):
            found = intervals(data := cohort(rng, n_clusters, size))
            covers = truth.between(found["lower"], found["upper"])
            right.append(pd.concat([covers, pd.Series(null_p_values(data)) >= 0.05]))
        columns[f"{n_clusters} clusters"] = 100 * pd.DataFrame(right).mean()
    print(pd.DataFrame(columns).round(1))


def null_exposure(rng, lost, n_rows=3000):
    """Whether each interval covers no effect, for an exposure that only goes with age."""
    age = rng.normal(size=n_rows)
    exposed, ill = rng.logistic(size=(2, n_rows)) < [2 * age, 1.5 * age - 1.5]
    age[rng.random(n_rows) < lost * np.where(exposed & ill, 2, 1)] = np.nan
    data = pd.DataFrame({"age": age, "exposed": exposed, "ill": ill})
    result = epi.stratified_analysis(data, "ill", "exposed", "age", quantiles=4)
    limits = {
        "pooled odds ratio": (result.mantel_haenszel.lower - 1, result.mantel_haenszel.upper - 1),
        "a band's odds ratio": result.strata[["lower", "upper"]].iloc[2] - 1,
        "standardised difference": result.standardized.loc["risk_difference", ["lower", "upper"]],
        "RERI": result.reri[["lower", "upper"]].iloc[0],
    }
    covers = {
        name: np.nan if np.isnan(lower) else float(lower <= 0 <= upper)
        for name, (lower, upper) in limits.items()
    }
    return covers | {
        "RERI is blank": np.isnan(covers["RERI"]),
        "no false modification": not result.effect_modification,
    }


def bands(n_cohorts):
    rng, columns = np.random.default_rng(0), {}
    for title, lost in {"complete": 0, "a fifth of ages imputed": 0.17}.items():
        columns[title] = (
            100 * pd.DataFrame([null_exposure(rng, lost) for _ in range(n_cohorts)]).mean()
        )
    print(pd.DataFrame(columns).round(1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--bands", action="store_true", help="stratify by quartiles of age instead")
    options = parser.parse_args()
    (bands if options.bands else designs)(options.cohorts)


if __name__ == "__main__":
    main()
