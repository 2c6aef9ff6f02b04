"""When and how kernels are compiled: serial, free of the GIL and cached on disk.

Compiling takes seconds, so a small table is left to NumPy.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In a small table, the cells and those of their square are at most so many. Every row counts as
# some cells more, for its loss.
_SMALL_CELLS, _CELLS_A_ROW = 600_000, 32
# Python runs so many steps of a loop in about a fifth of the time that the first compiling takes.
_UNCOMPILED_STEPS = 1_000_000
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def is_small(n_rows: int, width: int = 1) -> bool:
    """Whether NumPy does the work on such a table, in place of kernels."""
    return n_rows * (width + _CELLS_A_ROW) + width**2 <= _SMALL_CELLS


class _OptionalCache(FunctionCache):
    """numba's own cache raises in every later run once a file is damaged or cannot be written."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise any error.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: _Function, **options: Any) -> _Function:
    """Sums may be reordered, which lets loops use vector instructions; NaN stays NaN."""
    kernel = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS | options)(function)
    # This fails where neither the package nor the home folder can be written to.
    with suppress(RuntimeError):
        kernel._cache = _OptionalCache(function)
    return cast(_Function, kernel)


def within_kernels(function: _Function, **options: Any) -> _Function:
    """A part of other kernels, which needs no entry from Python and no cache of its own."""
    options |= _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options)(function))


def inlined(function: _Function) -> _Function:
    """For a short part in a kernel's loop, where counting references to arrays would dominate."""
    return within_kernels(function, forceinline=True)


def compiled_when_busy(steps: Callable[..., int]) -> Callable[[_Function], _Function]:
    """Run a loop in Python until the ``steps`` of its calls add up to what is worth compiling.

    Nothing is reordered, so both ways give the same digits. Its parts are ``shared``.
    """

    def decorate(function: _Function) -> _Function:
        kernel, spent = compiled(function, fastmath=False), 0

        @wraps(function)
        def run(*arguments: Any) -> Any:
            nonlocal spent
            spent += steps(*arguments)
            return (function if spent <= _UNCOMPILED_STEPS else kernel)(*arguments)

        return cast(_Function, run)

    return decorate


def shared(function: _Function) -> _Function:
    """A plain Python function that kernels may call too."""
    return cast(_Function, register_jitable(function))
