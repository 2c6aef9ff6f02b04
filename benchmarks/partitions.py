"""Fit simulated Parquet files that the workers cannot hold: ``python -m benchmarks.partitions``.

It prints each fit's passes over the partitions, and the bytes that the client sent and received.
"""

import pickle
import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask
import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import skrisk
from benchmarks.workloads import followed
from skrisk._solvers.rows import partitions

N_FILES, ROWS_A_FILE, N_COLUMNS, WORKER_BYTES = 40, 50_000, 100, 790_000_000
MODELS = (
    skrisk.Logistic(),
    skrisk.ElasticNetLogistic(l1_ratio=1, criterion="bic"),
    skrisk.ElasticNetCox(l1_ratio=1, criterion="bic"),
)


def write(folder: Path) -> None:
    data = followed(N_FILES * ROWS_A_FILE, N_COLUMNS, 0.05, seed=0)
    for part in range(N_FILES):
        rows = slice(part * ROWS_A_FILE, (part + 1) * ROWS_A_FILE)
        frame = pd.DataFrame(data["X"][rows]).add_prefix("x")
        frame = frame.assign(case=data["y"][rows] > 0, days=data["time"][rows])
        frame.to_parquet(folder / f"{part:03}.parquet", index=False)


def traffic(model: Any, X: Any, y: Any) -> Counter:
    """Fit, and count what passes through the functions by which skrisk reaches the partitions."""
    counts: Counter = Counter()
    compress, owner = partitions.zlib.compress, partitions.Partitions

    def sending(*arguments: Any) -> bytes:
        message = compress(*arguments)
        counts["sent"] += len(message)
        return message

    def counting(method: Any) -> Any:
        def call(*arguments: Any) -> Any:
            result = method(*arguments)
            counts.update(passes=1, received=len(pickle.dumps(result)))
            return result

        return call

    with (
        patch.object(partitions.zlib, "compress", sending),
        patch.multiple(owner, each=counting(owner.each), total=counting(owner.total)),
    ):
        model.fit(X, y)
    return counts


def main() -> None:
    n_rows, options = (
        N_FILES * ROWS_A_FILE,
        {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    )
    size = n_rows * N_COLUMNS * 8
    print(
        f"{n_rows:,} x {N_COLUMNS}: {size / 1e6:,.0f} MB; 2 workers of {WORKER_BYTES / 1e6:.0f} MB"
    )
    with (
        # Imports alone fill most of so small a worker, which once paused might never resume. One
        # that passes its limit is still stopped.
        dask.config.set({"distributed.worker.memory.pause": False}),
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **options
        ) as cluster,
        Client(cluster),
    ):
        write(Path(folder))
        frame = dd.read_parquet(folder)
        X = frame.drop(columns=["case", "days"])
        for model in MODELS:
            tracemalloc.start()
            start, is_cox = time.perf_counter(), hasattr(model, "ties")
            y = skrisk.follow_up(frame["days"], frame["case"]) if is_cox else frame["case"]
            counts = traffic(model, X, y)
            seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{type(model).__name__:20}{counts['passes']:4} passes, {seconds:4.0f} s, "
                f"sent {counts['sent'] / 1e6:.2f} MB, received {counts['received'] / 1e6:.2f} MB, "
                f"client's peak {peak / n_rows:.0f} bytes a row ({peak / size:.2f} of the table)",
                flush=True,
            )


if __name__ == "__main__":
    main()
