"""Steps for any study with an exposure or follow-up: Table 2, risks, and survival curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from skrisk import epi
from skrisk._data import Factor
from skrisk._data.cells import as_factor
from skrisk._terms import FEW_VALUES, Bands, Distribution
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


@dataclass(frozen=True, eq=False)
class RiskOverTime:
    """Each is by the variable that defines the groups."""

    kaplan_meier: dict[str, epi.KaplanMeier] = field(default_factory=dict)
    cumulative_incidence: dict[str, epi.CumulativeIncidence] = field(default_factory=dict)
    rates: dict[str, pd.DataFrame] = field(default_factory=dict)


def estimate_exposure(
    tables: Tables, adjustments: Mapping[str, list[str]], settings: Mapping[str, Any], log: Log
) -> ExposureEffects:
    """``adjustments`` are the models' confounders by title. Curves and risks use the last."""
    people, found = tables.people, ExposureEffects()
    if (exposure := people.roles.exposure) is None:
        return found
    main = [[], *adjustments.values()][-1]
    with log.attempt("exposure_table") as notes:
        people.using([*main, exposure]).require_cases(1)
        every = dict.fromkeys(name for names in adjustments.values() for name in names)
        analysis = tables.analysis([*every, exposure])
        table = on_cohorts.tabulate_exposure(
            analysis, exposure, adjustments, cuts=settings.get("cuts")
        )
        found = replace(found, exposure_table=noting(notes, *table))
    if found.exposure_table is None:
        return found
    analysis = tables.analysis([*main, exposure])
    if people.has_many_values(exposure, FEW_VALUES):
        with log.attempt("dose_response") as notes:
            curve = noting(notes, *on_cohorts.fit_dose_response(analysis, exposure, main))
            found = replace(found, dose_response=curve)
    with log.attempt("standardized_risks") as notes:
        if (horizon := people.roles.horizon) is None and people.roles.entry:
            raise InputError("With delayed entry, risks need horizon=.")
        risks = noting(
            notes, *on_cohorts.standardize_risks(analysis, exposure, main, horizon=horizon)
        )
        # Only confounders that somebody declared make an attributable fraction mean anything.
        if not settings.get("adjust") or people.roles.design == "trial":
            risks.attrs = {x: y for x, y in risks.attrs.items() if "attributable" not in x}
        return replace(found, standardized_risks=risks)
    return found


def follow_over_time(people: Participants, log: Log) -> RiskOverTime:
    """One minus Kaplan and Meier's curve is no risk where causes compete."""
    roles, curves, rates = people.roles, dict[str, Any](), {}
    kind = "cumulative_incidence" if roles.competing else "kaplan_meier"
    estimate: Any = (
        on_cohorts.estimate_incidence if roles.competing else on_cohorts.estimate_survival
    )
    groupings = {x: (as_groups(people, x),) for x in (roles.exposure, roles.by) if x and roles.time}
    for name, by in (groupings or {"all": ()}).items() if roles.time else ():
        cohort = replace(people.cohort.with_columns([]), groups={"by": by})
        with log.attempt(f"{kind}: {name}") as notes:
            curves[name] = noting(notes, *estimate(cohort))
        with log.attempt(f"rates: {name}") as notes:
            rates[name] = noting(notes, *on_cohorts.tabulate_rates(cohort))
    return RiskOverTime(rates=rates, **{kind: curves})


def as_groups(people: Participants, name: str) -> Factor:
    if isinstance(column := people.columns[name], Factor):
        return column
    if not people.has_many_values(name, FEW_VALUES):
        return as_factor(column)
    bands = Bands.of_quantiles(Distribution.of(column, people.cohort.weights.people), N_BANDS)
    return Factor(name, bands.codes(column.values), tuple(bands.labels)).used()
