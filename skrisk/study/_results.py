"""What any study found. The report reads these, and never the study or its table."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Protocol

import pandas as pd

from skrisk._outcomes import MEASURES, EffectMeasure, Wording
from skrisk.epi import disclosable
from skrisk.metrics import Calibration
from skrisk.preprocessing import FeatureScreen
from skrisk.study._steps import Log
from skrisk.validation import BootstrapValidation, ModelComparison


@dataclass(frozen=True)
class Roles:
    """The columns by role, under their own names; ``event`` is the outcome's value in a case.

    ``design`` is empty if the study declares none. ``labels`` are by column, or "column=value".
    """

    outcome: str
    event: str
    measure: EffectMeasure
    words: Wording
    exposure: str | None = None
    by: str | None = None
    time: str | None = None
    entry: str | None = None
    weights: str | None = None
    counts: str | None = None
    cluster: str | None = None
    survey_strata: str | None = None
    matched: str | None = None
    person_time: str | None = None
    strata: str | None = None
    subgroups: tuple[str, ...] = ()
    design: str = ""
    has_cases: bool = True
    horizon: float | None = None
    competing: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)

    def has_absolute(self, prevalence: float | None) -> bool:
        """Whether there are risks or means to standardise. Rates and chosen cases give none."""
        is_sampled_by_outcome = self.design == "case-control" and prevalence is None
        return (self.has_cases or not self.measure.is_ratio) and not is_sampled_by_outcome


@dataclass(frozen=True, eq=False)
class Description:
    """Who was analysed.

    Attributes
    ----------
    excluded : dict
        In words, why each column that is no candidate was set aside.
    flags : tuple of str
        The numeric columns that hold only 0 and 1.
    outcome_mean : tuple or None
        The outcome's weighted mean or prevalence, with its confidence interval.
    n_people : int or None
        The participants, if some have several rows of start and stop.
    median_follow_up : float or None
        By the reverse Kaplan-Meier method; None if its curve stays above one half.
    is_corrected : bool
        Whether the models' standard errors allow for leverage.
    declared : tuple of str
        Sentences on the blanks and detection limits that the user declared.
    outliers : dict
        By column, how many values lie far from all others.
    """

    features: list[str]
    flow: pd.DataFrame
    missing: pd.DataFrame
    baseline: pd.DataFrame | None = None
    screen: FeatureScreen | None = None
    left_out: pd.DataFrame | None = None
    excluded: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    outcome_mean: tuple[float, float, float] | None = None
    n_people: int | None = None
    n_clusters: int | None = None
    n_strata: int | None = None
    person_time: float | None = None
    median_follow_up: float | None = None
    n_competing: int = 0
    is_corrected: bool = False
    declared: tuple[str, ...] = ()
    outliers: dict[str, int] = field(default_factory=dict)
    n_imputations: int = 0
    chains: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Validation:
    validation: dict[str, BootstrapValidation]
    comparison: ModelComparison | None = None
    calibration: Calibration | None = None
    net_benefit: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class StudyResults:
    """Each field is the result of a step. ``settings`` are the study's options, with its seed."""

    roles: Roles
    settings: dict[str, Any]
    log: Log
    description: Description

    @property
    def main_table(self) -> pd.DataFrame | None:
        """The table of estimates whose terms and units the rest of the report uses."""
        return None

    def attributes(self) -> dict[str, Any]:
        """The study's attributes: its own fields or, where one is a dataclass, the fields of that.

        Each stays None or empty if the data could not support it. One whose name ends in "ratios"
        takes the name of its measure.
        """
        named: dict[str, Any] = {}
        for name in [x.name for x in fields(self) if x.name not in ("roles", "settings", "log")]:
            named |= vars(part) if is_dataclass(part := getattr(self, name)) else {name: part}
        for name in [x for x in named if x.endswith("ratios")]:
            table, stem = named.pop(name), name.removesuffix("ratios")
            named |= dict.fromkeys(f"{stem}{measure}s" for measure in MEASURES)
            named[f"{stem}{self.roles.measure.name}s"] = table
        named |= {"notes": self.log.notes, "skipped": self.log.skipped}
        named |= {"seed": self.settings["random_state"], "horizon": self.roles.horizon}
        return {f"{name}_": value for name, value in named.items()}


class HasValidation(Protocol):
    @property
    def validation(self) -> Validation: ...


def shareable(value: Any) -> Any:
    """A table, a validation, or a dict of them, as it may be shared. Anything else is unchanged."""
    if isinstance(value, BootstrapValidation):
        return replace(value, predictions=value.predictions[:0].copy())
    if isinstance(value, dict):
        return {key: shareable(x) for key, x in value.items()}
    return disclosable(value) if isinstance(value, pd.DataFrame) else value
