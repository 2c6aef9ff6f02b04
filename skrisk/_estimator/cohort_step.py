"""Estimators that can be fitted on a cohort that has been read, and on its resamples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

from skrisk._cohort import Cohort
from skrisk._solvers.warm_start import WarmStarts
from skrisk._text import Notes
from skrisk._typing import Floats


@dataclass(frozen=True)
class FitReport:
    """What a fit has to tell its user, and what it hands on to similar fits."""

    notes: Notes = field(default_factory=Notes)
    starts: WarmStarts = field(default_factory=dict)


class CohortStep:
    """An estimator that ``_pipelines.fit_cohort`` fits without making or reading a frame."""

    def _fit_cohort(
        self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool = False
    ) -> FitReport:
        """Do all that ``fit`` does after reading. In ``low_precision`` it may then only predict."""
        raise NotImplementedError

    def _fit_resamples(
        self, copies: Sequence[Self], cohort: Cohort, block: Floats, starts: WarmStarts
    ) -> list[Callable[[], FitReport]]:
        """Fit each unfitted copy on its row of ``block``, whose values multiply the weights.

        Work that the resamples can share belongs here. Each function that is returned then
        completes one copy, so that an error or a warning counts against that resample alone.
        """

        def fit(copy: Self, times: Floats) -> Callable[[], FitReport]:
            return lambda: copy._fit_cohort(cohort.drawn(times), starts, low_precision=True)

        return list(map(fit, copies, block))

    def _transform_cohort(self, cohort: Cohort) -> Cohort:
        """The cohort with the features that ``transform`` would give."""
        raise NotImplementedError

    def _pass_on(self, cohort: Cohort) -> Cohort:
        """What a pipeline's next step is fitted on. A sampler leaves rows out here."""
        return self._transform_cohort(cohort)
