"""The additive models beside their peers: ``python -m benchmarks.additive WHAT``.

``tables FOLDER...`` takes every CSV file in the folders, with the outcome in ``y``, and compares
``AdditiveLogistic`` with ridge regression and explainable boosting in the same folds. ``weak``
simulates many small effects. ``survival`` compares ``AdditiveCox`` with scikit-survival's elastic
net and forest. ``500000x200``, or any such size, times one fit of a simulated biobank.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.run import PEERS
from skrisk import AdditiveCox, AdditiveLogistic, follow_up, metrics
from skrisk.datasets import load_nhefs, make_biobank_frame

# It runs in its own environment, on one core, and writes each fold's risks and CPU seconds.
EXPLAINABLE_BOOSTING = """
import json, sys, time, warnings
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
warnings.simplefilter("ignore")
data, found = pd.read_csv(sys.argv[1], keep_default_na=False, na_values=""), []
y = data.pop("y")
for train, test in json.load(open(sys.argv[2])):
    start = time.process_time()
    model = ExplainableBoostingClassifier(interactions=0, outer_bags=2, n_jobs=1)
    model.fit(data.iloc[train], y.iloc[train])
    seconds = time.process_time() - start
    found.append([model.predict_proba(data.iloc[test])[:, 1].tolist(), seconds])
print(json.dumps(found))
"""
REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "data"


def encoded(model: Any) -> Any:
    """After the usual preparation: median filling, scaling and one-hot encoding."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, model)


def ridge() -> Any:
    grid, cv = {"C": np.logspace(-4, 4, 10)}, StratifiedKFold(shuffle=True, random_state=0)
    model = LogisticRegression(max_iter=500)
    return encoded(GridSearchCV(model, grid, scoring="neg_log_loss", cv=cv))


def folds(y: Any) -> list[Any]:
    cv = RepeatedStratifiedKFold(n_splits=5, n_repeats=3 if len(y) < 1000 else 1, random_state=0)
    return list(cv.split(y, y))


def held_out(model: Any, X: pd.DataFrame, y: Any) -> Iterator[tuple[Any, float]]:
    for train, test in folds(y):
        start = time.process_time()
        model.fit(X.iloc[train], y[train])
        seconds = time.process_time() - start
        yield model.predict_proba(X.iloc[test])[:, 1], seconds


def boosted(path: Path, y: Any) -> Any:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([[rows.tolist() for rows in split] for split in folds(y)], file)
        file.flush()
        command = [PEERS / "interpret" / "bin" / "python", "-c", EXPLAINABLE_BOOSTING, path]
        return json.loads(subprocess.check_output([*map(str, command), file.name]))


def figures(found: Any, y: Any) -> dict[str, float]:
    (risks, seconds), tests = zip(*found, strict=True), [y[test] for _, test in folds(y)]
    return {
        "auc": np.mean(list(map(roc_auc_score, tests, risks))),
        "log loss": np.mean(list(map(log_loss, tests, risks))),
        "slope": metrics.calibration(np.concatenate(tests), np.concatenate(risks)).slope,
        "seconds": np.mean(seconds),
    }


def tables(*folders: str) -> None:
    rows = {}
    for path in sorted(path for folder in folders for path in Path(folder).glob("*.csv")):
        X = pd.read_csv(path, keep_default_na=False, na_values="")
        y = X.pop("y").to_numpy()
        AdditiveLogistic().fit(X, y)
        found = {"additive": held_out(AdditiveLogistic(), X, y), "ridge": held_out(ridge(), X, y)}
        if (PEERS / "interpret").exists():
            found["explainable boosting"] = boosted(path, y)
        rows |= {(name, path.stem): figures(own, y) for name, own in found.items()}
    table = pd.DataFrame(rows).T.sort_index()
    means = table.groupby(level=0).mean()
    print(table.round(3), means.assign(ratio=means["seconds"] / means["seconds"].iloc[0]).round(4))


def weak(n_cohorts: int = 10) -> None:
    """Thirty effects of 0.12 and ten of nothing in 3,000 rows, judged on 20,000 new ones."""
    rows = []
    for rng in map(np.random.default_rng, range(n_cohorts)):
        X = pd.DataFrame(rng.normal(size=(23_000, 40))).add_prefix("x")
        y = (0.12 * X.iloc[:, :30].sum(axis=1) + rng.logistic(size=len(X)) > 2.15).to_numpy()
        for name, model in {"additive": AdditiveLogistic(), "ridge": ridge()}.items():
            risk = model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
            slope = metrics.calibration(y[3000:], risk).slope
            rows.append({"model": name, "auc": roc_auc_score(y[3000:], risk), "slope": slope})
    print(pd.DataFrame(rows).groupby("model").mean().round(3))


def followed() -> Iterator[tuple[str, pd.DataFrame, Any]]:
    from sksurv import datasets

    yield "nhefs", *load_nhefs(return_X_y=True)
    for name in "gbsg2", "whas500", "veterans_lung_cancer", "aids":
        yield name, *getattr(datasets, f"load_{name}")()
    data = pd.read_csv(REFERENCE / "pbc.csv")
    y = follow_up(data["time"], data["death"])
    yield "pbc", data.drop(columns=["time", "time_rank", "death", "cause"]), y


def survival() -> None:
    """Harrell's concordance in five folds, repeated on small tables."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxnetSurvivalAnalysis

    grid = {"alphas": [[alpha] for alpha in np.logspace(-3, -0.5, 8)]}
    forest = RandomSurvivalForest(min_samples_leaf=10, low_memory=True, random_state=0)
    models = {
        "additive": AdditiveCox(),
        "elastic net": encoded(GridSearchCV(CoxnetSurvivalAnalysis(), grid, cv=3)),
        "forest": encoded(forest),
    }
    rows = {}
    for name, X, y in followed():
        rows[name] = {
            label: np.mean(
                [
                    model.fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
                    for train, test in folds(y[y.dtype.names[0]])
                ]
            )
            for label, model in models.items()
        }
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3))


def large(n_rows: int, n_columns: int) -> None:
    for model in AdditiveLogistic(), AdditiveCox():
        is_cox = hasattr(model, "predict_risk")
        X = make_biobank_frame(n_rows, n_columns, follow_up=is_cox, random_state=0)
        y = follow_up(X.pop("days"), X.pop("case")) if is_cox else X.pop("case")
        start, cpu = time.perf_counter(), time.process_time()
        model.fit(X, y)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{model}: {seconds:.1f} s ({cpu:.1f} of CPU); peak so far {peak:.1f} GB, with X")
        del X


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    what, *arguments = sys.argv[1:]
    if what[0].isdigit():
        large(*map(int, what.split("x")))
    else:
        with threadpool_limits(1):
            {"tables": tables, "weak": weak, "survival": survival}[what](*arguments)
