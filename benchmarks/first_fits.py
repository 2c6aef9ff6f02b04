"""First fits, small fits and predictions beside scikit-learn: ``python -m benchmarks.first_fits``.

All data are simulated.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import skrisk
from benchmarks.scaling import seconds

TABLE = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1000, 15))).add_prefix("x")
X[list("abcde")] = rng.choice(["low", "middle", "high", "unknown"], (1000, 5))
y = 1 * (rng.logistic(size=1000) + X["x0"] - X["x1"] / 2 + (X["a"] == "high") > 2)
"""
THEIRS = """
from sklearn.linear_model import LogisticRegression
LogisticRegression().fit(pd.get_dummies(X), y)
"""
OURS = {
    "the sampler": "skrisk.RepresentativeUnderSampler().fit_resample(X, y)",
    "adaptive lasso": "skrisk.AdaptiveLassoLogistic().fit(X, y)",
    "group lasso": "skrisk.GroupLassoLogistic().fit(X, y)",
    "PDPImportance": "skrisk.PDPImportance('x0')(skrisk.Logistic().fit(X, y), X, y)",
}


def new_processes(*arguments: str, count: int = 1) -> list[float]:
    """The seconds of each of several runs, the first with an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
        command = [sys.executable, *(x.replace("FOLDER", cache) for x in arguments)]
        return [
            seconds(partial(subprocess.run, command, check=True, **options), 1)
            for _ in range(count)
        ]


def first_results() -> None:
    theirs = min(new_processes("-c", TABLE + THEIRS, count=3))
    for name, code in (OURS | {"all four": "\n".join(OURS.values())}).items():
        ours = min(new_processes("-c", f"{TABLE}import skrisk\n{code}")[0] for _ in range(2))
        print(f"First result, 1,000 x 20, {name}: {ours - theirs:.1f} s more than scikit-learn")
    first, later = new_processes("-m", "skrisk", "--output", "FOLDER/report.html", count=2)
    print(f"skrisk on NHANES: {first:.0f} s at first, {later:.0f} s later")


def table(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 1 * (rng.logistic(size=n_rows) + X[:, :3] @ [1, -0.7, 0.4] > 0.8)


def small_fits() -> None:
    tables = [table(300, 10, seed) for seed in range(20)]
    for theirs, ours in (
        (LogisticRegression(), skrisk.AdaptiveLassoLogistic()),
        (LogisticRegression(), skrisk.GroupLassoLogistic()),
        (LogisticRegressionCV(), skrisk.ElasticNetLogistic()),
    ):
        a, b = (seconds(lambda x=x: [x.fit(*own) for own in tables], 5) for x in (ours, theirs))
        print(f"{ours!r}, 300 x 10: {50 * a:.1f} ms, {a / b:.2f} of the time of {theirs!r}")


def predictions() -> None:
    X, y = table(1_000_000, 20, 0)
    for name, rows in {"array": X, "float32": X.astype("f4"), "frame": pd.DataFrame(X)}.items():
        models = [x.fit(rows[:2000], y[:2000]) for x in (skrisk.Logistic(), LogisticRegression())]
        a, b = (seconds(partial(model.predict_proba, rows), 7) for model in models)
        print(f"Predicting 1,000,000 x 20, {name}: {a / b:.2f} of scikit-learn's time")


def growth_in_columns() -> None:
    rng, shares = np.random.default_rng(0), 0.65 ** np.arange(12)
    X = pd.DataFrame(rng.choice(12, (20_000, 400), p=shares / shares.sum()))
    y, X = rng.logistic(size=len(X)) + (X.iloc[:, :5] == 0).sum(axis=1) > 4, X.astype("category")
    model = skrisk.GroupLassoLogistic(adaptive=True)
    few, many = (seconds(partial(model.fit, X.iloc[:, :count], y)) for count in (40, 400))
    print(f"Group lasso, 20,000 rows: 400 factors take {many / few:.1f} times as long as 40")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    for part in first_results, small_fits, predictions, growth_in_columns:
        part()
