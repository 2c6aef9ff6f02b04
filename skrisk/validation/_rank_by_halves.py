"""Importance in any model, from how its curves vary between random halves of the cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._inference import Estimates
from skrisk._pipelines import Refitter, UntraceableError, half
from skrisk._typing import Floats
from skrisk.inspection import Importance, pdp_importance
from skrisk.validation._engine import Loop, Resampling
from skrisk.validation._noise import CurveVariance, Size
from skrisk.validation._tracing import Trace

# Averaging over so few rows adds a little to the noise, which errs on the safe side.
_PDP_ROWS = 100


def sizes_by_halves(
    refitter: Refitter,
    cohorts: Sequence[Cohort],
    shown: Importance,
    options: dict[str, Any],
    n_resamples: int,
    loop: Loop,
) -> tuple[dict[int, tuple[Size, float]], Resampling]:
    """Each column's size and p-value. ``shown`` has the curves that ``options`` gave."""
    first, found = cohorts[0], {}
    refits, resampling = loop.run(_Refits(refitter, cohorts, options), n_resamples, "Ranking")
    df = min(len(refits), first.sampling.n_units) - 1
    for position, name in enumerate(first.table.names):
        curve = shown.curves[name]
        flat = np.zeros(len(curve))
        found[position] = _judge(curve, np.array([x.get(name, flat) for x in refits.values()]), df)
    return found, resampling


@dataclass(frozen=True, eq=False)
class _Refits:
    """Halves take the imputations in turn, so their spread includes that between imputations."""

    refitter: Refitter
    cohorts: Sequence[Cohort]
    options: dict[str, Any]

    def __call__(self, number: int, rng: np.random.Generator) -> dict[str, Floats]:
        first, cohort = self.refitter, self.cohorts[number % len(self.cohorts)]
        own = (
            first if len(self.cohorts) == 1 else Refitter.of(first.estimator, cohort, first.starts)
        )
        model = own.resample(times := half(cohort, rng), rng)
        table, rows = first.cohort.table, np.flatnonzero(times)
        try:
            used = np.flatnonzero(Trace.on(model, cohort.table, rows).selected).tolist()
        except UntraceableError:
            used = list(range(table.n_columns))
        if not used:
            return {}
        result = pdp_importance(
            model, table.source, features=used, max_rows=_PDP_ROWS, **self.options
        )
        return {name: curve["prediction"].to_numpy() for name, curve in result.curves.items()}


def _judge(curve: pd.DataFrame, refits: Floats, df: float) -> tuple[Size, float]:
    shares = curve["weight"].to_numpy() * curve["value"].notna().to_numpy()
    shares /= shares.sum() or 1
    curves = np.vstack([curve["prediction"], refits])
    # Measuring from one point first keeps a flat curve exactly flat.
    curves -= curves[:, :1]
    curves -= (curves @ shares)[:, None]
    covariance = np.atleast_2d(np.cov(curves[1:].T))
    square = CurveVariance.of(Estimates(curves[0], covariance), np.diag(shares), df)
    # An unstable model's wiggles are not in the mean of its refits.
    return square.size(), square.p(min(square.value, shares @ curves[1:].mean(axis=0) ** 2))
