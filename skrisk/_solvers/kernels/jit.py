"""How kernels are compiled: serial, free of the GIL and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function, **options: Any) -> _Function:
    """Sums may be reordered, which lets loops use vector instructions; NaN stays NaN."""
    options |= {"nogil": True, "fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        # Neither the package nor the home folder can be written to.
        return cast(_Function, numba.njit(**options)(function))


def inlined(function: _Function) -> _Function:
    """For a short kernel in another's loop, where counting references to arrays would dominate."""
    return compiled(function, forceinline=True)
