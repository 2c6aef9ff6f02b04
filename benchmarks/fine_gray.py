"""Time Fine and Gray's model beside R's cmprsk::crr, on 20,000 simulated rows.

python -m benchmarks.fine_gray PATH_OF_RSCRIPT [rows]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import seconds
from skrisk import epi

R_CODE = """
d <- read.csv(commandArgs(TRUE)[1])
took <- system.time(fit <- cmprsk::crr(d$time, d$cause, as.matrix(d[1:10])))
cat(took[["elapsed"]], fit$coef)
"""


def main() -> None:
    rng, n_rows = np.random.default_rng(0), int([*sys.argv, 20_000][2])
    X = pd.DataFrame(rng.normal(size=(n_rows, 10))).add_prefix("x")
    causes = rng.exponential(np.exp([2.5 - 0.5 * X["x0"], 2.5 - 0.3 * X["x1"]]))
    times = np.vstack([rng.uniform(1, 10, n_rows), causes])
    data = X.assign(time=times.min(axis=0), cause=times.argmin(axis=0))

    def table() -> pd.DataFrame:
        return epi.hazard_ratio_table(
            data, "time", "cause", list(X), hazard="subdistribution", splines=None
        )

    ours = seconds(table)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        printed = subprocess.check_output([sys.argv[1], "-e", R_CODE, path], text=True)
    theirs, *coef = map(float, printed.split())
    print(f"{n_rows:,} rows: the table {ours:.2f} s, crr {theirs:.1f} s: {theirs / ours:.0f} times")
    differences = np.abs(np.log(table()["hazard_ratio"]) - coef)
    print(f"largest difference in a coefficient: {differences.max():.1e}")


if __name__ == "__main__":
    main()
