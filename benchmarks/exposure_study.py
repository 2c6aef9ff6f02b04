"""Time the study of one exposure and both of its reports on a simulated cohort (Linux).

python -m benchmarks.exposure_study ROWS CONFOUNDERS [--follow-up] [--missing SHARE]

The targets are 15 s for 10,000 rows and 15 confounders, and 3 minutes and 3 GB for 500,000 and 30.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.study import peak_gigabytes, timing_steps
from skrisk import ExposureStudy


def simulated(n_rows: int, n_confounders: int, missing: float) -> pd.DataFrame:
    """A third each of continuous variables, flags and factors; three of them are incomplete."""
    rng = np.random.default_rng(0)
    columns, score = {}, np.zeros(n_rows)
    for at in range(n_confounders):
        z = rng.normal(size=n_rows)
        score += z / np.sqrt(n_confounders)
        level = pd.Categorical.from_codes(np.digitize(z, [-0.6, 0, 0.6]), list("abcd"))
        values = pd.Series([z, 1.0 * (z > 0.5), level][at % 3])
        columns[f"x{at}"] = values.mask(rng.random(n_rows) < missing * (at < 3))
    exposed = 1 * (rng.random(n_rows) < expit(score - 1))
    onset = rng.exponential(100 * np.exp(-0.4 * exposed - 0.6 * score))
    end = rng.uniform(5, 12, n_rows)
    return pd.DataFrame(columns).assign(
        exposed=exposed, case=1 * (onset < end), years=np.minimum(onset, end).round(3)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("confounders", type=int)
    parser.add_argument("--follow-up", action="store_true")
    parser.add_argument("--missing", type=float, default=0.05)
    given = parser.parse_args()
    names = [f"x{at}" for at in range(given.confounders)]
    follow_up = "years" if given.follow_up else None
    study = ExposureStudy("case", "exposed", names, subgroups=names[:5], time=follow_up)
    # A small study first keeps compiling out of the timing.
    study.fit(simulated(3000, given.confounders, given.missing))
    data = simulated(given.rows, given.confounders, given.missing)
    with timing_steps(Counter()), tempfile.TemporaryDirectory() as folder:
        start, used = time.perf_counter(), time.process_time()
        study.fit(data)
        fitted = time.perf_counter()
        for name in "report.html", "report.docx":
            study.report(Path(folder) / name)
        end = time.perf_counter()
    print(f"{study.n_imputations_} imputations, skipped {list(study.skipped_)}")
    print(
        f"fit {fitted - start:.1f} s, reports {end - fitted:.1f} s; in all {end - start:.1f} s, "
        f"{time.process_time() - used:.1f} CPU s and {peak_gigabytes():.1f} GB"
    )


if __name__ == "__main__":
    main()
