"""Error rates, power and coverage of ``rank_factors`` on simulated cohorts.

Run ``python -m benchmarks.simulations.ranking``, optionally naming some of the parts: generators,
coverage, few_rows, other_models.
"""

import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.simulations import cohorts
from skrisk import follow_up
from skrisk.inspection import pdp_importance
from skrisk.linear_model import AdaptiveLassoLogistic, Cox, Logistic
from skrisk.preprocessing import FrameImputer
from skrisk.validation import rank_factors

#: The variables that have an effect.
GENERATORS = {
    cohorts.centres: {"smoker"},
    cohorts.u_shape: {"bmi", "smoker"},
    cohorts.late_drug: {"age"},
    cohorts.visits: {"pressure"},
    cohorts.missing_lab: {"lab", "smoker"},
    cohorts.proxy: {"lab"},
    cohorts.skipped_question: {"smoker", "per_day"},
}


def draw(generator: Any, seed: int) -> tuple[pd.DataFrame, Any, Any]:
    """The variables, the outcome and the clusters or None."""
    X = generator(np.random.default_rng(seed))
    y, groups = X.pop("y"), X.pop("patient_id") if "patient_id" in X else None
    if "per_day" in X:
        X = FrameImputer(blanks={"per_day": "not applicable"}).fit_transform(X)
    return X, follow_up(X.pop("years"), y) if "years" in X else y, groups


def generators(n_runs: int = 100) -> None:
    print(f"Of {n_runs} cohorts. Targets: a true factor first in 90%, any false one ranked in 5%")
    for generator, true in GENERATORS.items():
        model = {cohorts.late_drug: Cox(), cohorts.u_shape: Logistic(splines=["bmi"])}.get(
            generator, Logistic()
        )
        counts: Counter[str] = Counter()
        for seed in range(n_runs):
            X, y, groups = draw(generator, seed)
            ranked = rank_factors(model, X, y, groups=groups, random_state=seed).ranked
            counts.update(ranked)
            counts["a true one first"] += bool(true.intersection(ranked[:1]))
            counts["any false one"] += bool(set(ranked) - true)
        print(f"  {generator.__name__}:", dict(counts.most_common()))


def shapes(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, Any]:
    """A line, a curve, a flag and a factor with effects, and a factor without."""
    line, curve, flag, level = (
        *rng.normal(size=(2, n)),
        rng.random(n) < 0.3,
        rng.integers(8, size=n),
    )
    log_odds = 0.4 * line + 0.4 * np.abs(curve) + 0.9 * flag + 0.2 * level - 3
    X = pd.DataFrame({"line": line, "curve": curve, "flag": flag, "factor": pd.Categorical(level)})
    return X.assign(noise=pd.Categorical(rng.integers(20, size=n))), log_odds + rng.logistic(
        size=n
    ) > 0


def coverage(n_runs: int = 300) -> None:
    print(f"Limits that hold the true importance, of {n_runs} cohorts of 3,000 rows. Target: 0.95")
    rng, model = np.random.default_rng(0), Logistic(splines=["curve"])
    X, y = shapes(rng, 400_000)
    truth = pdp_importance(model.fit(X, y), X).importances
    truth["noise"] = 0
    tables = [
        rank_factors(model, *shapes(rng, 3000)).summary().loc[truth.index] for _ in range(n_runs)
    ]
    figures = {"true": truth, **(sum(tables) / n_runs)[["apparent", "importance"]]}
    figures["coverage"] = sum(truth.between(x["lower"], x["upper"]) for x in tables) / n_runs
    print(pd.DataFrame(figures).round(3))


def few_rows(n_runs: int = 60) -> None:
    print(f"A lasso on 38 rows and 40 columns, of {n_runs} cohorts. Target: a false rank in 5%")
    for effect in 0, 3:
        counts: Counter[str] = Counter()
        for seed in range(n_runs):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(38, 40))
            y, true = effect * X[:, 0] + rng.logistic(size=38) > 0, {"x0"} if effect else set()
            ranked = set(rank_factors(AdaptiveLassoLogistic(), X, y, random_state=seed).ranked)
            counts.update(
                {"the true one": int(bool(ranked & true)), "any false": int(bool(ranked - true))}
            )
        print(f"  effect {effect}:", dict(counts))


def other_models() -> None:
    print("Models that are refitted on halves, 1,000 rows. Target: any false rank in 5%")
    models = {LogisticRegression(): 20, RandomForestClassifier(20, min_samples_leaf=5): 10}
    for model, n_runs in models.items():
        counts: Counter[str] = Counter()
        for seed in range(n_runs):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame({"true": rng.integers(2, size=1000), "normal": rng.normal(size=1000)})
            X = X.assign(skewed=rng.lognormal(size=1000), rare=1 * (rng.random(1000) < 0.05))
            y = X["true"] + rng.logistic(size=1000) > 1.5
            counts.update(rank_factors(model, X, y, random_state=seed).ranked)
        print(f"  {type(model).__name__}, ranked of {n_runs}:", dict(counts))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in generators, coverage, few_rows, other_models:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
