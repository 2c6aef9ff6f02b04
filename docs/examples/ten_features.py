"""Scan 13 simulated cancers, then set a 10-feature elastic net against tree ensembles for each.

Needs the examples extra: pip install "skrisk[examples]"
"""

import argparse
import random
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn_genetic import GASearchCV
from sklearn_genetic.space import Continuous, Integer
from xgboost import XGBClassifier

from skrisk import (
    ElasticNetLogistic,
    PDPSelector,
    RepresentativeUnderSampler,
    epi,
    plot,
    published_model,
)
from skrisk.datasets import make_biobank
from skrisk.validation import compare_models


def search_spaces(n_trees: int, seed: int) -> dict[str, tuple[Any, dict[str, Any]]]:
    common = {"n_estimators": n_trees, "random_state": seed}
    # Leaf sizes are shares of the rows, so that they carry over from the sample to the cohort.
    forest = {"min_samples_leaf": Continuous(0.001, 0.02), "max_features": Continuous(0.05, 0.3)}
    adaboost = {
        "learning_rate": Continuous(0.2, 1.5),
        "n_estimators": Integer(n_trees // 2, n_trees),
    }
    xgboost = {
        "learning_rate": Continuous(0.05, 0.5),
        "max_depth": Integer(1, 4),
        "subsample": Continuous(0.5, 1.0),
    }
    return {
        "random forest": (RandomForestClassifier(**common), forest),
        "AdaBoost": (AdaBoostClassifier(**common), adaboost),
        "XGBoost": (XGBClassifier(**common), xgboost),
    }


def tuned_ensembles(X: Any, y: Any, args: argparse.Namespace) -> dict[str, Any]:
    """Choose columns and settings on a balanced sample of the training rows, which is cheap."""
    X, y = RepresentativeUnderSampler(random_state=args.seed).fit_resample(X, y)
    booster = XGBClassifier(n_estimators=args.trees, max_depth=2, learning_rate=0.1)
    selector = PDPSelector(booster, max_features=args.keep).fit(X, y)
    # The genetic search has no seed of its own: it draws from both global generators.
    random.seed(args.seed)
    np.random.seed(args.seed)  # noqa: NPY002
    models = {}
    for name, (model, space) in search_spaces(args.trees, args.seed).items():
        search = GASearchCV(
            model,
            param_grid=space,
            scoring="roc_auc",
            population_size=args.population,
            generations=args.generations,
            verbose=False,
        ).fit(selector.transform(X), y)
        models[name] = make_pipeline(FrozenEstimator(selector), search.best_estimator_)
    return models


def simulated(args: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The variables, the cancers and their true coefficients: the same sizes, on other columns."""
    X, _, coef = make_biobank(
        args.rows, args.columns, as_frame=True, return_coef=True, random_state=args.seed
    )
    rng, names = (
        np.random.default_rng(args.seed),
        [f"cancer {at + 1}" for at in range(args.cancers)],
    )
    truth = pd.DataFrame({name: rng.permutation(coef) for name in names}, X.columns)
    liability = X @ truth + rng.logistic(size=(args.rows, args.cancers))
    return X, liability > liability.quantile(1 - args.prevalence), truth


def compared(X: Any, y: Any, coef: pd.Series, split: Any, args: argparse.Namespace) -> Any:
    # In QCancer's role: a score made elsewhere, which knows every second of the largest effects.
    known = coef[coef.abs().nlargest(20).index[::2]]
    intercept = np.log(args.prevalence / (1 - args.prevalence)) - X[known.index].mean() @ known
    models = {
        "full elastic net": ElasticNetLogistic(scoring="roc_auc"),
        "10-feature elastic net": ElasticNetLogistic(max_features=10),
        **tuned_ensembles(X.iloc[split[0]], y.iloc[split[0]], args),
        "published score": published_model(known.to_dict(), intercept=intercept),
        "true model": (X @ coef).to_numpy(),
    }
    # Every estimator is fitted afresh on all the training rows.
    return compare_models(models, X, y, cv=[split], random_state=args.seed)


def main(argv: list[str] | None = None) -> dict[str, pd.DataFrame]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cancers", type=int, default=13)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--prevalence", type=float, default=0.03)
    parser.add_argument("--keep", type=int, default=30, help="columns for the ensembles")
    parser.add_argument("--trees", type=int, default=50, help="the most trees in an ensemble")
    parser.add_argument("--population", type=int, default=3, help="of the genetic search")
    parser.add_argument("--generations", type=int, default=1, help="of the genetic search")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figures", type=Path, help="a folder for the plots")
    args = parser.parse_args(argv)

    X, cancers, truth = simulated(args)
    split = train_test_split(np.arange(args.rows), test_size=0.3, random_state=args.seed)
    # The first two columns stand for age and sex.
    scan = epi.scan(X.join(cancers).iloc[split[0]], list(cancers), None, adjust=["x0", "x1"])
    found = scan[scan["q"] < 0.05]
    are_causes = pd.Series([truth.loc[x, cancer] != 0 for cancer, x in found.index], found.index)
    results = {x: compared(X, 1 * cancers[x], truth[x], tuple(split), args) for x in cancers}
    if args.figures:
        args.figures.mkdir(parents=True, exist_ok=True)
        for draw, result in (plot.heat_map, scan), (plot.roc, results["cancer 1"]):
            figure = Figure(layout="constrained")
            draw(result, ax=figure.subplots())
            figure.savefig(args.figures / f"{draw.__name__}.png")
    every = pd.concat({x: result.summary() for x, result in results.items()})
    shown = every[["n_variables", "auc", "odds_ratio", "slope"]].astype(float)
    return {
        "scan": are_causes.groupby("outcome", sort=False).agg(discoveries="size", causes="sum"),
        "AUC by cancer": every["auc"].unstack(sort=False),
        "means over the cancers": shown.groupby(level=1, sort=False).mean(),
    }


if __name__ == "__main__":
    for title, table in main().items():
        print(f"\n{title}\n{table.round(3).to_string()}")
