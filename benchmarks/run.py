"""Time skrisk beside its peers on simulated data (Linux): ``python -m benchmarks.run``.

Each run is a process of its own, and contenders take turns. A contender is tried on one thread
and on all, and keeps the faster.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.contenders.ours import elastic_net
from benchmarks.optimality import worst_violation
from benchmarks.workloads import WORKLOADS, Data, Workload
from skrisk import ElasticNetCox, GroupLassoLogistic, follow_up

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("SKRISK_PEERS", HERE / ".peers"))
PROGRAMS = {
    "glmnet": PEERS / "glmnet/bin/Rscript",
    "grpreg": PEERS / "grpreg/bin/Rscript",
    "survival": PEERS / "glmnet/bin/Rscript",
    "adelie": PEERS / "adelie/bin/python",
    "skglm": PEERS / "skglm/bin/python",
    "group-lasso": PEERS / "skglm/bin/python",
}
SERIAL = ("grpreg", "saga", "scipy", "skglm", "scikit-survival", "survival")
BRESLOW = ("glmnet", "scikit-survival")
# A peer this slow is not the one to beat, and is neither repeated nor waited for.
SLOW = ("grpreg", "saga", "skglm", "group-lasso")


@dataclass
class Entry:
    name: str
    threads: int
    seconds: list[float] = field(default_factory=list)
    megabytes: float = np.nan
    violation: float = np.nan
    note: str = ""
    checkout: Path = HERE.parent

    @property
    def typical(self) -> float:
        return median(self.seconds or [np.inf])


def prepare(workload: Workload, seed: int, folder: Path) -> Data:
    """Make the data and the shared grid, and write them for Python and for R."""
    data = workload.make(seed)
    X, y, l1_ratio = data["X"], data["y"], workload.options.get("l1_ratio", 1.0)
    family = data.pop("family", "binomial")
    model = elastic_net(family)(alphas=1, l1_ratio=l1_ratio, criterion="bic")
    if "groups" in data:
        model = GroupLassoLogistic(alphas=1, groups=data["groups"], dof="count", criterion="bic")
    outcome = y
    if "time" in data:
        model = ElasticNetCox(alphas=1, l1_ratio=l1_ratio, criterion="bic")
        outcome = follow_up(data["time"], y)
    data["alphas"] = model.fit(X, outcome).alpha_ * np.geomspace(1, workload.min_ratio, 100)
    data["folds"] = np.arange(len(y)) % 10
    options = {"l1_ratio": l1_ratio, "resamples": 200}
    words = {"task": workload.task, "family": family}
    (folder / "options.json").write_text(json.dumps(options | words))
    (folder / "task.txt").write_text(f"{workload.task}\n{family}\n")
    arrays = dict(data)
    if sparse.issparse(X):
        sparse.save_npz(folder / "X.npz", arrays.pop("X"), compressed=False)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    if sparse.issparse(X):
        arrays |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    for name, values in (arrays | options).items():
        np.ravel(values, order="F").astype(float, copy=False).tofile(folder / f"{name}.bin")
    return data | options | words


def run_once(entry: Entry, folder: Path, data: Data, cap: float) -> None:
    program = PROGRAMS.get(entry.name, Path(sys.executable))
    if not program.exists():
        entry.note = "missing"
        return
    worker = HERE / "contenders" / ("worker.R" if program.name == "Rscript" else "worker.py")
    # Settings that pin an older BLAS kernel would slow every contender.
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment["OMP_NUM_THREADS"] = str(entry.threads)
    environment["PYTHONPATH"] = str(entry.checkout)
    (folder / "path.bin").unlink(missing_ok=True)
    command = [program, worker, folder, entry.name, str(entry.threads)]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=cap)
    except subprocess.TimeoutExpired:
        entry.note = f"stopped after {cap:.0f} s"
        return
    if done.returncode:
        entry.note = "failed: " + done.stderr.strip().splitlines()[-1]
        return
    seconds, entry.megabytes = map(float, done.stdout.split()[-2:])
    entry.seconds.append(seconds)
    if len(entry.seconds) == 1 and (folder / "path.bin").exists():
        path = np.fromfile(folder / "path.bin").reshape(-1, data["X"].shape[1] + 2)
        entry.violation = worst_violation(
            data["X"], data["y"], path[:, 0], path[:, 1], path[:, 2:],
            l1_ratio=data["l1_ratio"], groups=data.get("groups"), time=data.get("time"),
            ties="breslow" if entry.name in BRESLOW else "efron", family=data["family"],
        )  # fmt: skip


def thread_counts(name: str, workload: Workload) -> list[int]:
    is_serial = name in SERIAL or (name == "glmnet" and workload.task in ("path", "ten"))
    return [1] if is_serial else sorted({1, os.cpu_count() or 1})


def contest(workload: Workload, arguments: argparse.Namespace) -> tuple[list[Entry], float]:
    rivals, peers = [], workload.peers[: arguments.peers]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = prepare(workload, arguments.seed, folder)
        contenders = [(name, HERE.parent) for name in ("skrisk", *peers)]
        contenders += [("skrisk-beside", arguments.beside)] * bool(arguments.beside)
        for name, checkout in contenders:
            counts = thread_counts(name, workload)
            tried = [Entry(name, threads, checkout=checkout) for threads in counts]
            for entry in tried:
                run_once(entry, folder, data, arguments.cap if name in SLOW else 1800)
            # One run cannot tell close thread counts apart.
            quickest = min(entry.typical for entry in tried)
            rivals.append([entry for entry in tried if entry.typical <= 1.5 * quickest])
        for _ in range(arguments.repeats - 1):
            for entry in chain.from_iterable(rivals):
                if not entry.note and entry.name not in SLOW:
                    run_once(entry, folder, data, 1800)
    entries = [min(tried, key=lambda entry: entry.typical) for tried in rivals]
    return entries, one_pass(data["X"]) if workload.task == "path" else np.nan


def one_pass(X: np.ndarray) -> float:
    """The seconds that one thread needs to multiply the table by 100 coefficient vectors."""
    coefs = np.ones((X.shape[1], 100))
    with threadpool_limits(1):
        return median(timeit.repeat(lambda: X @ coefs, number=1, repeat=3))


def report(workload: Workload, entries: list[Entry], pass_seconds: float) -> None:
    ours = median(entries[0].seconds or [np.nan])
    print(f"\n{workload.title} (target: {workload.target:g} times the fastest peer)")
    print(" " * 19 + "threads  runs   seconds   ratio  passes  peak MB  violation")
    for entry in entries:
        line = entry.note
        if not line:
            seconds = median(entry.seconds)
            line = f"{entry.threads:8}{len(entry.seconds):6}{seconds:10.3f}{seconds / ours:8.1f}"
            line += f"{seconds / pass_seconds:8.1f}{entry.megabytes:9.0f}{entry.violation:11.1e}"
        print(f"  {entry.name:16}{line.replace('nan', '  -')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cap", type=float, default=60, help="seconds allowed to a slow peer")
    parser.add_argument("--peers", type=int, help="run only so many of the fastest peers, or 0")
    parser.add_argument("--beside", type=Path, help="another checkout of skrisk, to time as well")
    arguments = parser.parse_args()
    for name in arguments.workloads or WORKLOADS:
        report(WORKLOADS[name], *contest(WORKLOADS[name], arguments))


if __name__ == "__main__":
    main()
