"""Read the outcome, weights, clusters and predictions that every metric takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort
from skrisk._data import require_aligned
from skrisk._inference.performance import WeightedOutcome, read_risk, read_score
from skrisk._options import CaseOptions
from skrisk._outcomes import kind_of
from skrisk._sampling import read_weights
from skrisk._typing import Floats, VectorLike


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
        survey_strata: VectorLike | None = None,
    ) -> "Sample":
        require_aligned(y=y, **predictions, sample_weight=sample_weight, cluster=cluster)
        outcome, event = kind_of(y).read_observed(y, event)
        # Undeclared weights are counts where the rows are the cells of a cross table.
        cells = (
            {name: np.asarray(x) for name, x in predictions.items() if np.shape(x) == outcome.shape}
            if sample_weight is not None
            else {}
        )
        cohort = Cohort.read(
            pd.DataFrame(cells) if cells and weight_kind is None else None,
            outcome,
            event=event,
            outcomes="any",
            sample_weight=sample_weight,
            weight_kind=weight_kind,
            cluster=cluster,
            survey_strata=survey_strata,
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
    def actual(self) -> WeightedOutcome:
        return WeightedOutcome.of(self.cohort, self.horizon)

    def score(self, values: VectorLike, name: str) -> Floats:
        return read_score(values, name, len(self.y))[self.cohort.rows]

    def risk(self, values: VectorLike, name: str) -> Floats:
        return read_risk(values, name, len(self.y))[self.cohort.rows]
