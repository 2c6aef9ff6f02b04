"""Ratios, curves of follow-up, and the analyses of one exposure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from skrisk import epi
from skrisk._data import Numeric
from skrisk._terms import FEW_VALUES, Bands, Distribution
from skrisk.study._log import Log
from skrisk.study._participants import Participants
from skrisk.study._results import CASES_PER_TERM, Associations
from skrisk.study._tables import Tables

_COMFORTABLE_CASES_PER_TERM = 10
_BANDS = 4
# With more candidates, only the selected ones are checked as confounders, one by one.
_MOST_STRATIFIED = 25
_CRUDE_COLUMNS = "^(n|cases|person_time|reference|per|sparse|bends|crude_.*)$"


def estimate_ratios(tables: Tables, log: Log) -> pd.DataFrame | None:
    people = tables.people
    step = f"{people.roles.measure}s"
    with log.step(step):
        people.require_cases(1)
        table = tables.ratios(people.features)
        if not people.supports(_COMFORTABLE_CASES_PER_TERM):
            log.note(
                step,
                f"The rarer outcome has {people.n_rarer:,} rows for {people.n_terms:,} terms, "
                "fewer than ten per term, so the adjusted ratios are uncertain.",
            )
        return table
    # Without an adjusted model, each variable still has a ratio.
    singles = []
    for name in people.features:
        with log.step(f"{step}: {name}"):
            singles.append(tables.ratios([name]))
    if not singles:
        return None
    crude = pd.concat([table.filter(regex=_CRUDE_COLUMNS) for table in singles])
    crude.attrs = {"notes": [], "measure": people.roles.measure} | {
        key: {term: value for table in singles for term, value in table.attrs[key].items()}
        for key in ("variables", "levels", "curves")
    }
    return crude


def associate(
    tables: Tables, ratios: pd.DataFrame | None, selected: Sequence[str], log: Log
) -> Associations:
    people = tables.people
    if people.is_followed:
        found = _follow_up(people, Associations(hazard_ratios=ratios), log)
    else:
        found = Associations(odds_ratios=ratios, stratified=_stratify(tables, selected, log))
    return _one_exposure(tables, found, selected, log)


def _stratify(
    tables: Tables, selected: Sequence[str], log: Log
) -> dict[str, epi.StratifiedAnalysis]:
    people, analyses = tables.people, {}
    roles = people.roles
    if (exposure := roles.exposure) is None or people.X[exposure].nunique() != 2:
        return {}
    others = people.features if len(people.features) <= _MOST_STRATIFIED else selected
    for name in dict.fromkeys([roles.by, *others]):
        if name is not None and name != exposure:
            with log.step(f"stratified: {name}"):
                bands = _BANDS if _has_many_values(people, name, _BANDS) else None
                analyses[name] = epi.stratified_analysis(
                    tables.data, roles.outcome, exposure, name, quantiles=bands, **people.design
                )
    return analyses


def _follow_up(people: Participants, found: Associations, log: Log) -> Associations:
    """One minus Kaplan and Meier's curve is no risk where causes compete."""
    roles, curves, rates = people.roles, dict[str, Any](), {}
    kind = "cumulative_incidence" if roles.competing else "kaplan_meier"
    groupings: list[str | None] = [x for x in (roles.exposure, roles.by) if x is not None]
    for name in groupings or [None]:
        data, key = _banded(people, name), name or "all"
        options = {"by": name, **people.outcome_options, **people.design}
        with log.step(f"{kind}: {key}"):
            curves[key] = getattr(epi, kind)(data, **options)
        with log.step(f"rates: {key}"):
            rates[key] = epi.rate_table(data, **options)
    steps: dict[str, Any] = {kind: curves, "rates": rates}
    return replace(found, **steps)


def _one_exposure(
    tables: Tables, found: Associations, selected: Sequence[str], log: Log
) -> Associations:
    people = tables.people
    if (exposure := people.roles.exposure) is None:
        return found
    models = _adjustments(people, exposure, selected)
    fullest = next(reversed(models.values()), [])
    columns, shared = [exposure, *fullest], {"exposure": exposure, "adjust": fullest}
    with log.step("exposure_table"):
        table = tables.call(epi.exposure_table, columns, exposure=exposure, adjust=models)
        found = replace(found, exposure_table=table)
    if _has_many_values(people, exposure, FEW_VALUES):
        with log.step("dose_response"):
            found = replace(found, dose_response=tables.call(epi.dose_response, columns, **shared))
    if people.is_followed and people.roles.horizon is None:
        log.skipped["standardized_risks"] = "With delayed entry, risks need horizon=."
        return found
    with log.step("standardized_risks"):
        risks = tables.call(epi.standardized_risks, columns, horizon=people.roles.horizon, **shared)
        return replace(found, standardized_risks=risks)
    return found


def _adjustments(
    people: Participants, exposure: str, selected: Sequence[str]
) -> dict[str, list[str]]:
    """The selected variables, then all if the cases allow it."""
    chosen, every = ([x for x in names if x != exposure] for names in (selected, people.features))
    models = {"Selected variables": chosen} if chosen else {}
    if every != chosen and people.supports(CASES_PER_TERM):
        models["All variables"] = every
    return models


def _has_many_values(people: Participants, name: str, most: int) -> bool:
    values = people.data[name]
    return bool(values.dtype != "category" and values.nunique() > most)


def _banded(people: Participants, name: str | None) -> pd.DataFrame:
    """Curves need groups, so a number with many values is cut at its quartiles."""
    if name is None or not _has_many_values(people, name, FEW_VALUES):
        return people.data
    data, number = people.data.copy(deep=False), Numeric(name, people.X[name].to_numpy(float))
    bands = Bands.of_quantiles(Distribution.of(number, people.cohort.weights.people), _BANDS)
    data[name] = pd.Categorical.from_codes(bands.codes(data[name].to_numpy(float)), bands.labels)
    return data
