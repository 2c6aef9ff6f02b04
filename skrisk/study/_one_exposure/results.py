"""What the study of one exposure found, step by step."""

from dataclasses import dataclass

import pandas as pd

from skrisk.study._exposure import ExposureEffects, RiskOverTime
from skrisk.study._results import StudyResults


@dataclass(frozen=True, eq=False)
class Survival:
    proportional_hazards_p: float | None = None
    restricted_mean: pd.DataFrame | None = None
    subdistribution_table: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class ExposureResults(StudyResults):
    baseline_by_outcome: pd.DataFrame | None
    arms: pd.DataFrame | None
    exposure: ExposureEffects
    over_time: RiskOverTime
    survival: Survival
    subgroups: pd.DataFrame | None
    weighted: dict[str, pd.DataFrame]
    sensitivity: pd.DataFrame

    @property
    def main_table(self) -> pd.DataFrame | None:
        return self.exposure.exposure_table
