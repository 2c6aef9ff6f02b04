"""Read the outcome, weights, clusters and predictions that every metric takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._data import require_aligned
from skrisk._inference.performance import Truth, read_risk, read_score, require_complete
from skrisk._options import CaseOptions
from skrisk._outcomes import event_indicator, is_follow_up
from skrisk._sampling import read_weights
from skrisk._typing import Floats, VectorLike
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """The user's ``y``, and the ``cohort`` of those of its rows that have weight."""

    y: VectorLike
    cohort: Cohort
    horizon: float | None

    @classmethod
    def read(
        cls,
        y: VectorLike,
        predictions: Mapping[str, VectorLike],
        *,
        event: object = None,
        horizon: float | None = None,
        sample_weight: VectorLike | None = None,
        weight_kind: str | None = None,
        cluster: VectorLike | None = None,
    ) -> "Sample":
        require_aligned(y=y, **predictions, sample_weight=sample_weight, cluster=cluster)
        outcome = y if (is_followed := is_follow_up(y)) else _read_cases(y, event)
        # Undeclared weights are counts where the rows are the cells of a cross table.
        cells = (
            {name: np.asarray(x) for name, x in predictions.items() if np.shape(x) == outcome.shape}
            if sample_weight is not None
            else {}
        )
        cohort = Cohort.read(
            pd.DataFrame(cells) if cells and weight_kind is None else None,
            outcome,
            event=event if is_followed else None,
            outcomes="any",
            sample_weight=sample_weight,
            weight_kind=weight_kind,
            cluster=cluster,
        )
        return cls(y, cohort, horizon)

    @classmethod
    def read_for_values(
        cls,
        y: VectorLike,
        predictions: Mapping[str, VectorLike],
        sample_weight: VectorLike | None,
        **options: Unpack[CaseOptions],
    ) -> "Sample":
        """Where no variance is needed, whole numbers can count as people whatever they are."""
        kind = "sampling" if np.any(read_weights(sample_weight, len(y)).values % 1) else "counts"
        return cls.read(y, predictions, sample_weight=sample_weight, weight_kind=kind, **options)

    @cached_property
    def truth(self) -> Truth:
        return Truth.of(self.cohort, self.horizon)

    def score(self, values: VectorLike, name: str) -> Floats:
        return read_score(values, name, len(self.y))[self.cohort.rows]

    def risk(self, values: VectorLike, name: str) -> Floats:
        return read_risk(values, name, len(self.y))[self.cohort.rows]


def _read_cases(y: VectorLike, event: object) -> VectorLike:
    """Read labels by the rules for a table's outcome, which forgive more than an estimator's."""
    indicator = event_indicator(y, event)
    require_complete(np.isnan(indicator), "y", len(indicator))
    n_cases = int(indicator.sum())
    if n_cases in (0, len(indicator)):
        raise InputError(
            f"y has {n_cases:,} cases in {len(indicator):,} rows, so at most one class. Both "
            "cases and controls are needed."
        )
    return indicator == 1
