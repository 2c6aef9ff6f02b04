"""Error rates of a scan: its far tail, its false discovery rate, and its level for every measure.

python -m benchmarks.simulations.scan [exact_tail] [far_tail] [false_discoveries] [levels]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import hypergeom

from skrisk import epi


def _followed(rng, rates, name):
    failure, end = rng.exponential(1 / rates), rng.uniform(0.5, 1.5, len(rates))
    return {name: failure < end, f"{name}_time": np.minimum(failure, end)}


def exact_tail(rng=None, sizes=(20_000, 50_000, 100_000, 500_000)):
    """As ``far_tail``, for crude odds ratios, summed exactly over the number of exposed cases."""
    found = {}
    for n in sizes:
        cases, exposed = n // 100, n // 200
        both = np.arange(int(exposed / 100 + 6 * (exposed / 100) ** 0.5) + 5)
        counts = np.array([both, cases - both, exposed - both, n - cases - exposed + both]).T
        cells = {"y": [1, 1, 0, 0] * len(both), "x": [1, 0, 1, 0] * len(both), "n": counts.ravel()}
        data = pd.DataFrame(cells).assign(table=pd.Categorical(both.repeat(4)))
        p = epi.scan(data, "y", "x", counts="n", by="table", missing_codes={"n": []})["p"]
        chances = hypergeom.pmf(p.index.get_level_values(0).astype(int), n, cases, exposed)
        found[n] = {level: chances @ (p < level) / level for level in (0.05, 1e-3, 1e-4)}
    return pd.DataFrame(found).T


def far_tail(rng, n_cohorts=4, n_rows=100_000, n_outcomes=50, n_exposures=500):
    """Null p-values below each level, over those expected: 1% are cases, and 0.5% are exposed."""
    found = {"odds_ratio": [], "hazard_ratio": []}
    for _ in range(n_cohorts):
        z, outcomes = rng.normal(size=n_rows), [f"y{at}" for at in range(n_outcomes)]
        chance = 0.005 * np.exp(0.3 * z - 0.045)
        flags = {
            f"x{at}": 1 * (rng.random(n_rows) < chance).astype(np.int8) for at in range(n_exposures)
        }
        columns = {"z": z} | flags
        for name in outcomes:
            columns |= _followed(rng, 0.01 * np.exp(0.5 * z - 0.125), name)
        data = pd.DataFrame(columns)
        for measure, time in zip(found, [None, [f"{x}_time" for x in outcomes]], strict=True):
            found[measure] += [
                epi.scan(data, outcomes, list(flags), "z", time=time, splines=None)["p"]
            ]
    p = pd.DataFrame({measure: pd.concat(x).to_numpy() for measure, x in found.items()})
    return pd.DataFrame(
        {level: (p < level).mean() / level for level in (0.05, 1e-3, 1e-4)} | {"pairs": p.count()}
    )


def false_discoveries(rng, n_cohorts=300, n_rows=2000):
    """Exposures correlate at 0.64 in blocks of ten. Only the first block goes with an outcome."""
    shares = {"no association": [], "one block of six": []}
    for _ in range(n_cohorts):
        z, blocks = rng.normal(size=n_rows), rng.normal(size=(6, n_rows))
        x = 0.8 * blocks.repeat(10, axis=0) + 0.6 * rng.normal(size=(60, n_rows))
        data = pd.DataFrame(x.T + 0.3 * z[:, None]).add_prefix("x").assign(z=z)
        for name, effect in zip(shares, (0, 0.4), strict=True):
            data["y"] = rng.random(n_rows) < expit(-2.5 + 0.5 * z + effect * blocks[0])
            is_found = epi.scan(data, "y", None, "z", splines=None)["q"].to_numpy() < 0.05
            shares[name].append(is_found[10 * bool(effect) :].sum() / max(is_found.sum(), 1))
    return pd.DataFrame(shares).agg(["mean", "sem"]).T


def levels(rng, n_cohorts=100, n_rows=1500, n_clusters=60):
    """The share of null p-values below 0.05, for continuous, rare, common and factor exposures."""
    measures = {
        "odds_ratio": ("ill", {}),
        "hazard_ratio": ("ill", {"time": "ill_time"}),
        "risk_ratio": ("ill", {}),
        "rate_ratio": ("falls", {"person_time": "observed"}),
        "mean_difference": ("gain", {}),
    }
    designs = {"plain": {}, "weights": {"weights": "w"}, "clusters": {"cluster": "site"}}
    designs["both"], rows = designs["weights"] | designs["clusters"], []
    for _ in range(n_cohorts):
        for design, roles in designs.items():
            site, z = rng.integers(n_clusters, size=n_rows), rng.normal(size=n_rows)
            shared = 0.5 * rng.normal(size=(9, n_clusters))[:, site] * ("cluster" in roles)
            x, eta = 0.3 * z + shared[1:] + rng.normal(size=(8, n_rows)), 0.4 * z + shared[0]
            data = pd.DataFrame(x[:3].T).add_prefix("continuous")
            data = data.assign(rare0=x[3] > 2, rare1=x[4] > 2, common=x[5] > 0)
            data = data.assign(
                **{
                    f"factor{at}": pd.cut(x[at], [-99, -0.5, 0.5, 99], labels=[*"abc"])
                    for at in (6, 7)
                }
            )
            exposures, observed = list(data), rng.uniform(0.5, 2, n_rows)
            data = data.assign(
                z=z,
                site=site,
                w=rng.lognormal(0, 0.5, n_rows),
                observed=observed,
                falls=rng.poisson(observed * np.exp(eta) * rng.gamma(2, 0.25, n_rows)),
                gain=eta + rng.normal(size=n_rows) * np.exp(0.3 * x[0]),
                **_followed(rng, 0.12 * np.exp(eta), "ill"),
            )
            for measure, (outcome, own) in measures.items():
                options = {"measure": measure, "splines": None, "missing_codes": {"falls": []}}
                options |= own | roles
                found = epi.scan(data, outcome, exposures, "z", **options)
                rows += [
                    (measure, design, p < 0.05) for p in found.groupby("exposure")["p"].first()
                ]
    table = pd.DataFrame(rows, columns=["measure", "design", "rejects"])
    return table.pivot_table("rejects", "measure", "design", sort=False)


if __name__ == "__main__":
    for experiment in exact_tail, far_tail, false_discoveries, levels:
        if experiment.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(
                experiment.__doc__,
                experiment(np.random.default_rng(0)).round(3),
                sep="\n",
                flush=True,
            )
