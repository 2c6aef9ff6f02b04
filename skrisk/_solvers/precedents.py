"""Start a wide fit from an earlier one on much the same rows, such as a resample's from the whole.

With thousands of terms a Hessian costs as much as fifty gradients. The earlier fit's is close
enough to climb by, so that exact gradients reach the new maximum in a few passes.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from skrisk._solvers.newton.ascent import Objective, Point, ascend
from skrisk._typing import Floats

#: The error of the linear predictors in a refit that is only scored; the paths have the same.
REFIT_ERROR = 1e-3
#: From this error, one more step reaches that one, and needs no pass to confirm it.
CLIMB_ERROR = 4 * REFIT_ERROR
# Columns whose spreads differ by more than this factor are not the same columns.
_LIKENESS = 1.5
# A fitting Hessian gains nearly a digit a step.
_MOST_STEPS = 24
# A row's linear predictor that moves further may be on its way to infinity.
_FARTHEST = 3.0
# Each holds a square of the terms.
_MOST_KEPT = 4


@dataclass(frozen=True, eq=False)
class Precedent:
    """A regular maximum. It serves problems of the same ``kind`` whose ``spreads`` are alike."""

    kind: Hashable
    spreads: Floats
    coef: Floats
    root: Floats
    ridge: float = 0.0


_kept: ContextVar[list[Precedent] | tuple[Precedent, ...]] = ContextVar("kept", default=())


@contextmanager
def keeping() -> Iterator[None]:
    """Within this context, wide fits leave precedents for later ones."""
    token = _kept.set(kept if isinstance(kept := _kept.get(), list) else list(kept))
    try:
        yield
    finally:
        _kept.reset(token)


@contextmanager
def only(precedents: Sequence[Precedent]) -> Iterator[None]:
    """Offer these and keep no other, so that a resample's fit never depends on another's."""
    token = _kept.set(tuple(precedents))
    try:
        yield
    finally:
        _kept.reset(token)


def current() -> tuple[Precedent, ...]:
    return tuple(_kept.get())


def are_kept() -> bool:
    return isinstance(_kept.get(), list)


def keep(precedent: Precedent) -> None:
    if isinstance(kept := _kept.get(), list):
        kept[:] = [precedent, *kept][:_MOST_KEPT]


def find(kind: Hashable, spreads: Callable[[], Floats]) -> Precedent | None:
    """``spreads`` may cost a pass, so it is called only if there is a candidate."""
    for found in _kept.get():
        if found.kind == kind:
            own = spreads()
            if np.all((own < _LIKENESS * found.spreads) & (found.spreads < _LIKENESS * own)):
                return found
    return None


def climb(
    objective: Objective, start: Floats, tol: float, largest_move: Callable[[Floats], float] | None
) -> Point | None:
    """The maximum, if it is found quickly and near ``start``; else the fit has to start afresh."""
    if not np.isfinite((first := objective(start)).value):
        return None
    top, converged = ascend(objective, first, tol=tol, max_iter=_MOST_STEPS, memory=_MOST_STEPS)
    is_far = converged and largest_move and not largest_move(top.coef - start) < _FARTHEST
    return top if converged and not is_far else None
