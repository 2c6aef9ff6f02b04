"""Time a scan beside loops over one model at a time, on simulated tables with 10 covariates.

python -m benchmarks.scan [peers] [biobank]
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.run import PEERS
from benchmarks.tables import seconds
from skrisk import epi
from skrisk.datasets import make_biobank_frame

ADJUST = [f"z{at}" for at in range(10)]
N_LOOPED = 10
LOOPS = """
suppressMessages({ library(survival); library(SPAtest) })
data <- read.csv(commandArgs(TRUE)[1])
Z <- as.matrix(data[grep("^z", names(data))]); X <- as.matrix(data[grep("^x", names(data))])
each <- function(f) system.time(for (j in seq_len(ncol(X))) f(X[, j]))[["elapsed"]] / ncol(X)
null <- ScoreTest_wSaddleApprox_NULL_Model(data$y0 ~ Z)
saddle <- system.time(ScoreTest_SPA(t(X - min(X)), obj.null = null, minmac = 0))[["elapsed"]]
cat(each(function(x) glm.fit(cbind(1, Z, x), data$y0, family = binomial())), saddle / ncol(X),
    each(function(x) coxph(Surv(data$days, data$y0) ~ Z + x)))
"""


def outcomes(risk: np.ndarray, count: int, share: float, rng: np.random.Generator) -> dict:
    chance = expit(risk - risk.var() / 2 + np.log(share))
    return {f"y{at}": (rng.random(len(risk)) < chance).astype(np.int8) for at in range(count)}


def simulated(n_exposures: int, n_outcomes: int = 1, n_rows: int = 100_000) -> pd.DataFrame:
    """Every other exposure is a flag, and one in twenty matters."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(10, n_rows))
    x = 0.3 * z[0] + rng.normal(size=(n_exposures, n_rows))
    x[1::2] = x[1::2] > rng.uniform(0, 2, (n_exposures // 2, 1))
    risk = 0.2 * z.sum(axis=0) + 0.1 * x[::20].sum(axis=0)
    columns = dict(zip(ADJUST, z, strict=True)) | {f"x{at}": own for at, own in enumerate(x)}
    days = {"days": rng.integers(1, 4000, n_rows)}
    return pd.DataFrame(columns | days | outcomes(risk, n_outcomes, 0.01, rng))


def looped(data: pd.DataFrame, pairs: list[tuple[str, str]]) -> float:
    start = time.perf_counter()
    for outcome, exposure in pairs:
        sm.Logit(data[outcome], sm.add_constant(data[[*ADJUST, exposure]])).fit(disp=0)
    return (time.perf_counter() - start) / len(pairs)


def peers() -> None:
    data = simulated(480)
    names = [name for name in data if name.startswith("x")]
    scan = partial(epi.scan, outcomes="y0", exposures=names, adjust=ADJUST, splines=None)
    odds, hazards = (seconds(partial(scan, data, time=x)) / len(names) for x in (None, "days"))
    splined = seconds(partial(scan, data, splines="auto")) / len(names)
    print(f"skrisk, ms an exposure: {1e3 * odds:.2f}, {1e3 * splined:.2f} with splines")
    gaps = np.random.default_rng(1).random((len(names), len(data))) < 0.1
    incomplete = pd.DataFrame(
        dict(data) | {x: data[x].mask(gaps[at]) for at, x in enumerate(names)}
    )
    print(f"missing values: {seconds(partial(scan, incomplete)) / len(names) / odds:.1f} times")
    loop = looped(data, [("y0", name) for name in names[:N_LOOPED]])
    with tempfile.TemporaryDirectory() as folder:
        data.drop(columns=names[N_LOOPED:]).to_csv(path := Path(folder) / "table.csv", index=False)
        command = [PEERS / "glmnet/bin/Rscript", "-e", LOOPS, path]
        glm, saddle, cox = map(float, subprocess.check_output(command, text=True).split())
    rows = {"statsmodels": loop, "glm.fit": glm, "SPAtest": saddle, "coxph": cox}
    for peer, theirs in rows.items():
        ratio = theirs / (hazards if peer == "coxph" else odds)
        print(f"{peer}: {1e3 * theirs:.0f} ms, {ratio:.0f} times as long")
    data = simulated(1, 1000)
    many = [name for name in data if name.startswith("y")]
    ours = seconds(partial(scan, data, outcomes=many, exposures="x0"), 1) / len(many)
    ratio = looped(data, [(name, "x0") for name in many[:N_LOOPED]]) / ours
    print(f"1,000 outcomes: {1e3 * ours:.1f} ms each; statsmodels {ratio:.0f} times as long")


def biobank() -> None:
    data = make_biobank_frame(500_000, 941, missing=0, random_state=0).drop(columns="case")
    adjust, names = list(data)[:10], list(data)[10:]
    risk = 0.3 * data[[name for name in data if name.startswith("number")][::40]].sum(axis=1)
    cancers = outcomes(risk.to_numpy(), 13, 0.01, np.random.default_rng(0))
    data = pd.concat([data, pd.DataFrame(cancers)], axis=1)
    scan = partial(epi.scan, data, exposures=names, adjust=adjust)
    taken = seconds(partial(scan, [f"y{at}" for at in range(13)]), 1)
    tracemalloc.start()
    scan([f"y{at}" for at in range(13)], exposures=names[:128])
    share = tracemalloc.get_traced_memory()[1] / data.memory_usage().sum()
    print(f"13 x 931 on 500,000 rows: {taken:.0f} s; extra memory {share:.2f} of the table")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["peers", "biobank"]:
        {"peers": peers, "biobank": biobank}[name]()
