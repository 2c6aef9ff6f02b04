"""Time resampling, the ranking and the study beside another version of skrisk.

    python -m benchmarks.resamples OTHER_CHECKOUT [name ...]

Each version runs in a process of its own, and compiles on a few resamples first.
"""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skrisk import RiskFactorStudy, validation
from skrisk.datasets import make_biobank_frame
from skrisk.linear_model import AdaptiveLassoLogistic, GroupLassoLogistic, Logistic
from skrisk.preprocessing import FrameImputer

Timed = Callable[[], Any]


def resampling(function: Any, model: Any) -> Timed:
    data = make_biobank_frame(50_000, 200, random_state=0)
    y = data.pop("case")
    run = partial(function, model, FrameImputer().fit_transform(data), y, random_state=0)
    run(n_resamples=3)
    return run


def ranking(model: Any, n_rows: int) -> Timed:
    """A thousand variables, in blocks of five that correlate at 0.8."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 1000)) + 2 * rng.normal(size=(n_rows, 200)).repeat(5, axis=1)
    y = X[:, :100:10].sum(axis=1) / 10 + rng.logistic(size=n_rows) > 1
    validation.rank_factors(model, X[:, :200], y)
    return partial(validation.rank_factors, model, X, y)


def study() -> Timed:
    data, model = make_biobank_frame(50_000, 200, random_state=0), RiskFactorStudy("case")
    model.set_params(random_state=0, n_resamples=2).fit(
        data.iloc[:, -60:].assign(case=data["case"])
    )
    return lambda: model.set_params(n_resamples=100).fit(data).to_html()


LASSOS = {"adaptive": AdaptiveLassoLogistic(), "group": GroupLassoLogistic(adaptive=True)}
WORK: dict[str, Callable[[], Timed]] = {
    **{
        f"{function.__name__}-{name}": partial(resampling, function, lasso)
        for function in (validation.bootstrap_validate, validation.stability)
        for name, lasso in LASSOS.items()
    },
    "ranking-lasso": partial(ranking, AdaptiveLassoLogistic(), 10_000),
    "ranking-full": partial(ranking, Logistic(), 20_000),
    "study": study,
}


def seconds(name: str, checkout: Path) -> float:
    command = [sys.executable, "-P", __file__, "--time", name]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(
        subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    )


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        warnings.simplefilter("ignore")
        timed = WORK[sys.argv[2]]()
        start = time.perf_counter()
        timed()
        print(time.perf_counter() - start)
    else:
        for name in sys.argv[2:] or WORK:
            own, other = (seconds(name, x) for x in (Path(__file__).parents[1], Path(sys.argv[1])))
            print(f"{name:32}{own:7.1f} s against {other:6.1f} s: {other / own:4.1f} times as fast")
