"""Time one contender once: ``python worker.py FOLDER CONTENDER THREADS``.

This runs in the peers' own environments too, so it needs only NumPy and SciPy. A contender takes
the data and returns the call to time, and a function from that call's result to a path or None.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse


def load(folder: Path) -> dict:
    data = json.loads((folder / "options.json").read_text())
    data |= {path.stem: np.load(path) for path in folder.glob("*.npy")}
    if "X" not in data:
        data["X"] = sparse.load_npz(folder / "X.npz")
    return data


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def main(folder: Path, name: str, threads: int) -> None:
    if name.startswith("skrisk"):
        from ours import contender
    else:
        from peers import CONTENDERS

        contender = CONTENDERS[name]
    data = load(folder) | {"threads": threads}
    # A shorter first call keeps imports and compiled code out of the timing.
    small = {key: data[key][:20_000] for key in ("X", "y", "time") if key in data}
    contender(data | small | {"alphas": data["alphas"][::4], "resamples": 4})[0]()
    call, to_path = contender(data)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    result = call()
    seconds, memory = time.perf_counter() - start, megabytes("VmHWM") - before
    if to_path is not None:
        np.column_stack(to_path(result)).tofile(folder / "path.bin")
    print(seconds, memory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
