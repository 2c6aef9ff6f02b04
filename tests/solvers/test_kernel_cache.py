"""A cache of compiled kernels that is damaged or cannot be written only costs time."""

from pathlib import Path

import numba
import pytest

from skrisk._solvers.kernels.jit import compiled


def twice(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "cut", "unwritable"])
def test_a_kernel_is_compiled_again(suffix, damage, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled(twice)(1) == 2
    (path,) = Path(tmp_path).rglob(f"*.{suffix}")
    if damage == "unwritable":
        # Unlike permissions, a folder in the file's place stops the superuser too.
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(path.read_bytes()[: 40 * (damage == "cut")])
    assert compiled(twice)(2) == 4
    assert (again := compiled(twice))(3) == 6
    assert bool(again.stats.cache_hits) == (damage != "unwritable")
