"""Steps for any study with an exposure or follow-up: Table 2, risks, and survival curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from skrisk import epi
from skrisk._data import Factor
from skrisk._data.cells import as_factor
from skrisk._terms import FEW_VALUES, Bands, Distribution
from skrisk._text import Noted
from skrisk._typing import VectorLike
from skrisk.epi import on_cohorts
from skrisk.exceptions import InputError
from skrisk.study._participants import Participants
from skrisk.study._steps import Log, noting
from skrisk.study._tables import Tables

#: Where groups are needed, a continuous variable is cut at its quartiles.
N_BANDS = 4


@dataclass(frozen=True, eq=False)
class ExposureEffects:
    exposure_table: pd.DataFrame | None = None
    dose_response: epi.DoseResponse | None = None
    standardized_risks: pd.DataFrame | None = None
    standardized_means: pd.DataFrame | None = None

    @property
    def absolute(self) -> pd.DataFrame | None:
        risks = self.standardized_risks
        return self.standardized_means if risks is None else risks


@dataclass(frozen=True, eq=False)
class RiskOverTime:
    """Each is by the variable that defines the groups."""

    kaplan_meier: dict[str, epi.KaplanMeier] = field(default_factory=dict)
    cumulative_incidence: dict[str, epi.CumulativeIncidence] = field(default_factory=dict)
    rates: dict[str, pd.DataFrame] = field(default_factory=dict)


def main_model(adjustments: Mapping[str, list[str]]) -> list[str]:
    """Of the models' confounders by title, those of the last."""
    return [[], *adjustments.values()][-1]


def estimate_exposure(
    tables: Tables, adjustments: Mapping[str, list[str]], settings: Mapping[str, Any], log: Log
) -> ExposureEffects:
    people, found, main = tables.people, ExposureEffects(), main_model(adjustments)
    if (exposure := people.roles.exposure) is None:
        return found
    with log.attempt("exposure_table") as notes:
        people.using([*main, exposure]).require_cases(1)
        analysis = tables.adjusting(exposure, [x for names in adjustments.values() for x in names])
        table = on_cohorts.tabulate_exposure(
            analysis, exposure, adjustments, cuts=settings.get("cuts")
        )
        found = replace(found, exposure_table=noting(notes, *table))
    if found.exposure_table is None:
        return found
    if people.has_many_values(exposure, FEW_VALUES):
        with log.attempt("dose_response") as notes:
            curve = on_cohorts.fit_dose_response(tables.analysis([*main, exposure]), exposure, main)
            found = replace(found, dose_response=noting(notes, *curve))
    if people.roles.has_absolute(settings.get("prevalence")):
        name = "standardized_risks" if people.roles.has_cases else "standardized_means"
        with log.attempt(name) as notes:
            absolute: dict[str, Any] = {name: noting(notes, *standardize(tables, main, settings))}
            found = replace(found, **absolute)
    return found


def standardize(
    tables: Tables, adjust: list[str], settings: Mapping[str, Any]
) -> Noted[pd.DataFrame]:
    """The risks, or the means, at each level of the exposure."""
    (name,), roles = tables.people.exposures, tables.people.roles
    analysis = tables.analysis([*adjust, name])
    options = {x: settings[x] for x in ("method", "target", "prevalence") if x in settings}
    if roles.horizon is None and roles.entry:
        raise InputError("With delayed entry, risks need horizon=.")
    risks, notes = on_cohorts.standardize(analysis, name, adjust, horizon=roles.horizon, **options)
    # An attributable fraction needs declared confounders, and a level that all could have.
    if not adjust or roles.design in ("", "trial") or "n" not in risks:
        risks.attrs = {x: y for x, y in risks.attrs.items() if "attributable" not in x}
    return risks, notes


def follow_over_time(people: Participants, settings: Mapping[str, Any], log: Log) -> RiskOverTime:
    """One minus Kaplan and Meier's curve is no risk where causes compete."""
    roles, curves, rates = people.roles, dict[str, Any](), {}
    kind = "cumulative_incidence" if roles.competing else "kaplan_meier"
    estimate: Any = (
        on_cohorts.estimate_incidence if roles.competing else on_cohorts.estimate_survival
    )
    if not roles.time:
        return RiskOverTime()
    names, cuts = filter(None, (roles.exposure, roles.by)), settings.get("cuts")
    groupings: dict[str, tuple[Factor, ...]]
    groupings = {name: (as_groups(people, name, cuts),) for name in names}
    for name, by in (groupings or {"all": ()}).items():
        cohort = replace(people.cohort.with_columns([]), groups={"by": by})
        with log.attempt(f"{kind}: {name}") as notes:
            curves[name] = noting(notes, *estimate(cohort))
        with log.attempt(f"rates: {name}") as notes:
            rates[name] = noting(notes, *on_cohorts.tabulate_rates(cohort))
    return RiskOverTime(rates=rates, **{kind: curves})


def as_groups(people: Participants, name: str, cuts: VectorLike | None = None) -> Factor:
    """A variable's levels or, as in Table 2, its bands."""
    if isinstance(column := people.columns[name], Factor):
        return column
    if cuts is None and not people.has_many_values(name, FEW_VALUES):
        return as_factor(column)
    found = Distribution.of(column, people.cohort.weights.people)
    bands = Bands.of_quantiles(found, N_BANDS) if cuts is None else Bands.of_cuts(found, cuts)
    return bands.factor(column.values).used()
