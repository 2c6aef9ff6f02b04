"""How kernels are compiled: serial, free of the GIL and cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
    options |= {"nogil": True, "fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
    kernel = numba.njit(**options)(function)
    # This fails where neither the package nor the home folder can be written to.
    with suppress(RuntimeError):
        kernel._cache = _OptionalCache(function)
    return cast(_Function, kernel)


def inlined(function: _Function) -> _Function:
    """For a short kernel in another's loop, where counting references to arrays would dominate."""
    return compiled(function, forceinline=True)
