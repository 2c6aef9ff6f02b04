"""The cost of the variance that is corrected for leverage, against the plain clustered fit.

python -m benchmarks.variances [n_rows]
"""

import sys
import time

import numpy as np

from skrisk import Cox, Linear, Logistic, follow_up


def best_seconds(model, X, y, cluster):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(X, y, cluster=cluster)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


if __name__ == "__main__":
    n_rows, rng = int(sys.argv[1]) if sys.argv[1:] else 500_000, np.random.default_rng(0)
    X, cluster = rng.normal(size=(n_rows, 50)), rng.integers(n_rows // 5, size=n_rows)
    effect = 0.3 * X[:, :5].sum(axis=1) + rng.normal(0, 0.5, n_rows // 5)[cluster]
    failure = rng.exponential(10 * np.exp(-effect))
    outcomes = {
        Logistic: failure < 1,
        Cox: follow_up(failure.clip(max=1), failure < 1),
        Linear: rng.normal(effect),
    }
    for model, y in outcomes.items():
        plain, corrected = (
            best_seconds(model(variance=x), X, y, cluster) for x in ("plain", "corrected")
        )
        print(
            f"{model.__name__}, {n_rows:,} x 50 in about {n_rows // 5:,} clusters: plain "
            f"{plain:.2f} s, corrected {corrected:.2f} s, ratio {corrected / plain:.2f}"
        )
