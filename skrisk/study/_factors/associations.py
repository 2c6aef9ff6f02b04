"""Every candidate's crude and adjusted ratio, and what the exposure is adjusted for."""

import pandas as pd

from skrisk import epi
from skrisk.epi import on_cohorts
from skrisk.study._exposure import N_BANDS
from skrisk.study._factors.results import Selection
from skrisk.study._participants import Participants
from skrisk.study._steps import Log, noting
from skrisk.study._tables import Tables

_COMFORTABLE_CASES_PER_TERM = 10
# With more candidates, only the selected ones are checked as confounders, one by one.
_MOST_STRATIFIED = 25
_CRUDE_COLUMNS = "^(n|cases|person_time|reference|per|sparse|bends|crude_.*)$"


def estimate_ratios(tables: Tables, log: Log) -> pd.DataFrame | None:
    people = tables.people
    step = f"{people.roles.measure.name}s"
    with log.attempt(step) as notes:
        people.require_cases(1)
        table = noting(notes, *tables.ratios(people.features))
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
        with log.attempt(f"{step}: {name}") as notes:
            singles.append(noting(notes, *tables.ratios([name])))
    if not singles:
        return None
    crude = pd.concat([table.filter(regex=_CRUDE_COLUMNS) for table in singles])
    crude.attrs = {"notes": [], "measure": people.roles.measure.name} | {
        key: {term: value for table in singles for term, value in table.attrs[key].items()}
        for key in ("variables", "levels", "curves")
    }
    return crude


def choose_adjustments(people: Participants, log: Log) -> dict[str, list[str]]:
    """Every other candidate: a lasso would drop a confounder that predicts little."""
    others = [name for name in people.features if name != people.roles.exposure]
    return {"All variables": others} if others else {}


def stratify(tables: Tables, selection: Selection, log: Log) -> dict[str, epi.StratifiedAnalysis]:
    """The odds ratio of an exposure with two values, allowing for one other variable at a time."""
    people, roles, analyses = tables.people, tables.people.roles, {}
    exposure, is_odds = roles.exposure, roles.measure.name == "odds_ratio"
    if exposure is None or not is_odds or people.n_values(exposure) != 2:
        return {}
    is_few = len(people.features) <= _MOST_STRATIFIED
    others = people.features if is_few else selection.selected_features or []
    for name in dict.fromkeys([roles.by, *others]):
        if name is not None and name != exposure:
            with log.attempt(f"stratified: {name}") as notes:
                bands = N_BANDS if people.has_many_values(name, N_BANDS) else None
                found = on_cohorts.stratify(
                    tables.completed([exposure, name]), exposure, [name], bands
                )
                analyses[name] = noting(notes, *found)
    return analyses
