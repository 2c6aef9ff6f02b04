"""Estimators that can be fitted on a cohort that has been read, and on its resamples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from skrisk._cohort import Cohort
from skrisk._solvers.warm_start import WarmStarts
from skrisk._text import Notes
from skrisk._typing import Floats

#: From rows of how often each of the cohort's rows is drawn: a model for each resample, which may
#: only predict, or None for one that needs a fit of its own.
FitTogether: TypeAlias = Callable[[Floats], list[Any]]


@dataclass(frozen=True)
class FitReport:
    """What a fit has to tell its user, and what it hands on to similar fits.

    ``share`` prepares to fit resamples together, and gives None if they would gain nothing.
    """

    notes: Notes = field(default_factory=Notes)
    starts: WarmStarts = field(default_factory=dict)
    share: Callable[[], FitTogether | None] | None = None


class CohortStep:
    """An estimator that ``_pipelines.fit_cohort`` fits without making or reading a frame."""

    def _fit_cohort(
        self, cohort: Cohort, starts: WarmStarts, *, low_precision: bool = False
    ) -> FitReport:
        """Do all that ``fit`` does after reading. In ``low_precision`` it may then only predict."""
        raise NotImplementedError

    def _transform_cohort(self, cohort: Cohort) -> Cohort:
        """The cohort with the features that ``transform`` would give."""
        raise NotImplementedError

    def _pass_on(self, cohort: Cohort) -> Cohort:
        """What a pipeline's next step is fitted on. A sampler leaves rows out here."""
        return self._transform_cohort(cohort)
