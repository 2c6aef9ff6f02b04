"""Three small simulated cohorts, and what a study finds in them.

``results_0_2.json`` is the output of this file under skrisk 0.2.0.
"""

import json
import sys

import numpy as np
import pandas as pd

from skrisk import RiskFactorStudy

OPTIONS = {
    "missing": {"exposure": "smoker", "by": "sex", "per": {"age": 10}},
    "follow-up": {"time": "years", "exposure": "smoker", "horizon": 4},
    "survey": {"weights": "weight", "cluster": "family", "exposure": "age"},
}
TABLES = (
    "flow missing baseline odds_ratios hazard_ratios exposure_table standardized_risks "
    "subgroup_odds_ratios vif equation findings"
)


def simulated(kind, n_rows=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.normal(60, 10, n_rows), "noise": rng.normal(size=n_rows)})
    data["smoker"], data["sex"] = (rng.choice(x, n_rows) for x in (["no", "yes"], ["f", "m"]))
    score = 0.1 * (data["age"] - 60) + 1.2 * (data["smoker"] == "yes") - 1.5
    data["y"] = (rng.logistic(size=n_rows) < score).astype(int)
    if kind == "missing":
        data.loc[:39, "age"] = data.loc[40:49, "y"] = np.nan
    elif kind == "follow-up":
        event, end = 8 * rng.exponential(np.exp(-score)), rng.uniform(2, 10, n_rows)
        data["years"], data["y"] = np.minimum(event, end), (event < end).astype(int)
    else:
        data["weight"], data["family"] = rng.uniform(1, 4, n_rows), np.arange(n_rows) // 3
    return data


def fitted(kind, **options):
    study = RiskFactorStudy("y", n_resamples=8, random_state=0, **OPTIONS[kind], **options)
    return study.fit(simulated(kind))


def results(study):
    """By name, each table's figures as ``{column: {row: value}}``."""
    tables = {name: getattr(study, f"{name}_") for name in TABLES.split()}
    tables |= {f"validation {name}": x.summary() for name, x in study.validation_.items()}
    tables["comparison"] = study.comparison_.summary()
    if "smoker" in study.rates_:
        tables["rates"] = study.rates_["smoker"]
    return {
        name: {
            column: {str(row): float(x) for row, x in values.dropna().items()}
            for column, values in table.select_dtypes(["number", "boolean"]).items()
        }
        for name, table in tables.items()
        if table is not None
    }


if __name__ == "__main__":
    json.dump({kind: results(fitted(kind)) for kind in OPTIONS}, sys.stdout)
