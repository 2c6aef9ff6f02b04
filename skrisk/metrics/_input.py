"""What every metric shares: its outcome, weights and predictions, and its confidence intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skrisk._cohort import Cohort
from skrisk._data import require_aligned
from skrisk._inference import Estimates, critical_value
from skrisk._inference.performance import WeightedOutcome, read_risk, read_score
from skrisk._options import RowOptions, only
from skrisk._outcomes import kind_of
from skrisk._sampling import read_weights
from skrisk._typing import Bools, Floats, TableLike, VectorLike
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """The user's ``y``, and the ``cohort`` of those of its rows that have weight."""

    y: VectorLike
    cohort: Cohort
    horizon: float | None
    censoring: str | TableLike

    @classmethod
    def read(cls, y: VectorLike, predictions: Mapping[str, VectorLike], **design: Any) -> "Sample":
        """``design`` holds some of the ``MetricOptions``."""
        horizon, censoring = design.pop("horizon", None), design.pop("censoring", "conditional")
        require_aligned(y=y, **predictions, **only(RowOptions, design))
        outcome, design["event"] = kind_of(y).read_observed(y, design.get("event"))
        cohort = Cohort.read(None, outcome, outcomes="any", **design)
        return cls(y, cohort, horizon, censoring)

    @classmethod
    def read_for_values(
        cls, y: VectorLike, predictions: Mapping[str, Any], weights: VectorLike, **options: Any
    ) -> "Sample":
        """Where no variance is needed, whole numbers can count as people whatever they are."""
        kind = "sampling" if np.any(read_weights(weights, len(y)).values % 1) else "counts"
        return cls.read(y, predictions, sample_weight=weights, weight_kind=kind, **options)

    @cached_property
    def actual(self) -> WeightedOutcome:
        """Its weights for censoring are final once it has been ``given`` the predictions."""
        if (shared := self.shared) is None:
            return WeightedOutcome.of(self.cohort, self.horizon, self.censoring)
        return WeightedOutcome.of(self.cohort, self.horizon).given(shared)

    @cached_property
    def shared(self) -> Floats | None:
        """The predictions of the models that share a model of censoring, if any were passed."""
        if not np.ndim(self.censoring):
            return None
        if self.horizon is None:
            raise InputError("censoring is about the weights at a horizon. Give horizon= too.")
        require_aligned(y=self.y, censoring=self.censoring)
        columns = np.asarray(self.censoring).reshape(len(self.censoring), -1).T
        return np.column_stack([self.score(column, "censoring") for column in columns])

    def score(self, values: VectorLike, name: str) -> Floats:
        return read_score(values, name, len(self.y))[self.cohort.rows]

    def risk(self, values: VectorLike, name: str) -> Floats:
        return read_risk(values, name, len(self.y))[self.cohort.rows]


def limits(estimates: Estimates, low: float = -np.inf, high: float = np.inf) -> list[list[float]]:
    """Each estimate with its Wald interval, cut to the range from ``low`` to ``high``."""
    return list(np.clip([estimates.coef, *estimates.intervals()[:2]], low, high).T.tolist())


def proportion(actual: WeightedOutcome, part: Bools, whole: Bools) -> tuple[float, float, float]:
    """The share of ``whole`` that is in ``part``, with Wilson's interval; NaN if there are no rows.

    Under weights, clusters or censoring, the size in Wilson's formula is that of a simple sample
    with the same variance.
    """
    measure, counts = actual.share(part, whole), actual.counts * whole
    share, size, df = measure.value, counts.sum(), np.inf
    if np.isnan(share) or (actual.sampling.is_complex and actual.n_units(whole) < 2):
        return share, np.nan, np.nan
    if not actual.is_simple:
        variance = actual.estimates([measure], bessel=False).covariance.item()
        df = actual.sampling.take(whole).df
        if variance > 1e-20:
            size = share * (1 - share) / variance
        else:
            kish = size**2 / np.sum(counts**2 / actual.weights.people)
            size = min(kish, actual.n_units(whole))
    z = float(critical_value(df))
    centre = (share * size + z**2 / 2) / (size + z**2)
    margin = z * np.sqrt(size * share * (1 - share) + z**2 / 4) / (size + z**2)
    lower, upper = np.clip([centre - margin, centre + margin], [0, share], [share, 1]).tolist()
    return share, lower, upper
