"""Steps for any study with an exposure or follow-up: Table 2, risks, and survival curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from skrisk import epi
from skrisk._data import Numeric
from skrisk._terms import FEW_VALUES, Bands, Distribution
from skrisk.study._participants import Participants
from skrisk.study._steps import Log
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
    tables: Tables, adjustments: Mapping[str, list[str]], log: Log
) -> ExposureEffects:
    """``adjustments`` are the models' confounders by title. Curves and risks use the last."""
    people, found = tables.people, ExposureEffects()
    if (exposure := people.roles.exposure) is None:
        return found
    fullest = [[], *adjustments.values()][-1]
    columns, shared = [exposure, *fullest], {"exposure": exposure, "adjust": fullest}
    with log.attempt("exposure_table"):
        every = [exposure, *(name for names in adjustments.values() for name in names)]
        table = tables.call(epi.exposure_table, every, exposure=exposure, adjust=adjustments)
        found = replace(found, exposure_table=table)
    if people.has_many_values(exposure, FEW_VALUES):
        with log.attempt("dose_response"):
            found = replace(found, dose_response=tables.call(epi.dose_response, columns, **shared))
    if people.roles.entry and people.roles.horizon is None:
        log.skipped["standardized_risks"] = "With delayed entry, risks need horizon=."
        return found
    with log.attempt("standardized_risks"):
        risks = tables.call(epi.standardized_risks, columns, horizon=people.roles.horizon, **shared)
        return replace(found, standardized_risks=risks)
    return found


def follow_over_time(people: Participants, log: Log) -> RiskOverTime:
    """One minus Kaplan and Meier's curve is no risk where causes compete."""
    roles, curves, rates = people.roles, dict[str, Any](), {}
    kind = "cumulative_incidence" if roles.competing else "kaplan_meier"
    groupings: list[str | None] = [x for x in (roles.exposure, roles.by) if x is not None]
    for name in (groupings or [None]) if roles.time else []:
        data, key = _banded(people, name), name or "all"
        options = {"by": name, **people.outcome_options, **people.design}
        with log.attempt(f"{kind}: {key}"):
            curves[key] = getattr(epi, kind)(data, **options)
        with log.attempt(f"rates: {key}"):
            rates[key] = epi.rate_table(data, **options)
    return RiskOverTime(rates=rates, **{kind: curves})


def _banded(people: Participants, name: str | None) -> pd.DataFrame:
    if name is None or not people.has_many_values(name, FEW_VALUES):
        return people.data
    data, column = people.data.copy(deep=False), Numeric(name, people.X[name].to_numpy(float))
    bands = Bands.of_quantiles(Distribution.of(column, people.cohort.weights.people), N_BANDS)
    data[name] = pd.Categorical.from_codes(bands.codes(data[name].to_numpy(float)), bands.labels)
    return data
