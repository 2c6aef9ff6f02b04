"""Importance in any model, from how its curves vary between random halves of the cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._data import Numeric, stored_cells
from skrisk._inference import Estimates
from skrisk._pipelines import Refitter, UntraceableError, half
from skrisk._typing import Floats
from skrisk.inspection import Importance, pdp_importance
from skrisk.validation._engine import Loop, Resampling
from skrisk.validation._hierarchy import Group, Hierarchy
from skrisk.validation._noise import CurveVariance, Size
from skrisk.validation._tracing import Trace

# Averaging over so few rows adds a little to the noise, which errs on the safe side.
_PDP_ROWS = 100


@dataclass(frozen=True, eq=False)
class HalfCurves:
    """By position, the ``curves`` of the whole cohort's model and then of each refit, as rows."""

    hierarchy: Hierarchy
    shown: Importance
    curves: list[Floats]

    @classmethod
    def of(
        cls,
        hierarchy: Hierarchy,
        refitter: Refitter,
        cohorts: Sequence[Cohort],
        shown: Importance,
        options: dict[str, Any],
        n_resamples: int,
        loop: Loop,
    ) -> tuple[Self, Resampling]:
        """``shown`` has the curves that ``options`` gave."""
        refits, resampling = loop.run(_Refits(refitter, cohorts, options), n_resamples, "Ranking")
        curves = []
        for name in cohorts[0].table.names:
            whole = shown.curves[name]["prediction"].to_numpy()
            own = np.array([whole, *(x.get(name, 0 * whole) for x in refits.values())])
            # Measuring from one point keeps a flat curve exactly flat.
            curves.append(own - own[:, :1])
        return cls(hierarchy, shown, curves), resampling

    @property
    def cohort(self) -> Cohort:
        return self.hierarchy.cohort

    def p_values(self) -> dict[Group, float]:
        variances = {group: self._variance(group) for group in self.hierarchy.parts}
        # An unstable model's wiggles are not in the mean of its refits.
        return {group: x.p(min(x.value, steady)) for group, (x, steady) in variances.items()}

    def size(self, group: Group) -> Size:
        return self._variance(group)[0].size()

    def _variance(self, group: Group) -> tuple[CurveVariance, float]:
        """That of the whole cohort's curve, and that of the refits' mean curve."""
        if len(group) == 1:
            grid, curves = self._grid(group[0]), self.curves[group[0]]
            shares = grid["weight"].to_numpy() * grid["value"].notna().to_numpy()
            shares /= shares.sum() or 1
        else:
            curves = self.hierarchy.own_part(group, np.transpose(sum(map(self._by_row, group)))).T
            shares = self.cohort.weights.shares
        curves, count = curves - (curves @ shares)[:, None], len(curves) - 1
        # With the curves themselves as a basis, the first is the estimate and the rest its spread.
        products, covariance = curves * shares @ curves.T, np.zeros((count + 1, count + 1))
        covariance[1:, 1:] = (np.eye(count) - 1 / count) / (count - 1)
        estimates = Estimates(np.eye(count + 1)[0], covariance)
        df = min(count, self.cohort.sampling.n_units) - 1
        return CurveVariance.of(estimates, products, df), max(float(products[1:, 1:].mean()), 0)

    def _grid(self, position: int) -> pd.DataFrame:
        return self.shown.curves[self.cohort.table.names[position]]

    def _by_row(self, position: int) -> Floats:
        """The curves at each row's own value."""
        table, values = self.cohort.table, self._grid(position)["value"]
        if values.dtype.kind == "f":
            column = table.read(position, "numeric")
            assert isinstance(column, Numeric)
            return np.array([np.interp(column.values, values, x) for x in self.curves[position]])
        cells = stored_cells(table, position)
        return self.curves[position][:, pd.Index(values).get_indexer(cells.values)[cells.codes]]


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
