"""The first steps: who was analysed, what is missing, and which candidates remain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skrisk import epi
from skrisk._checks import identifier_notes, restatements
from skrisk._data import Table, as_pandas
from skrisk._outcomes import TimeToEvent
from skrisk._text import listing
from skrisk.exceptions import InputError
from skrisk.preprocessing import FeatureScreen
from skrisk.study._participants import Participants
from skrisk.study._results import Description
from skrisk.study._steps import Log

_SIGNIFICANCE = 0.05


def describe(people: Participants, log: Log) -> Description:
    table, baseline, left_out = Table(people.X), None, None
    columns = [table.read(position) for position in range(table.n_columns)]
    log.note("flow", *identifier_notes(columns))
    others = (column for column in columns if column.name not in people.exposures)
    has_event = people.data[people.roles.outcome].cat.codes.to_numpy()[people.cohort.rows] > 0
    excluded = restatements(others, people.cohort.outcome.is_case, has_event)
    people = people.using(name for name in people.features if name not in excluded)
    with log.attempt("baseline"):
        baseline = _by_outcome(people, people.data[people.features])
    missing, screen = _missing(people, log), _screen(people, excluded, log)
    people = people.using(name for name in people.features if name not in excluded)
    if not people.features:
        raise InputError(
            "Every candidate variable is over 75% missing, or restates the outcome. Name other "
            "columns in features, or keep only the rows in which they were measured."
        )
    log.note("flow", *_unit_notes(people))
    if 0 < people.is_complete.sum() < people.cohort.n_rows:
        with log.attempt("left_out"):
            left_out = _complete_against_incomplete(people)
    found = Description(
        people.features, _flow(people), missing, baseline, screen, left_out, excluded
    )
    return _with_sample(found, people)


def _screen(people: Participants, excluded: dict[str, str], log: Log) -> FeatureScreen | None:
    """Fit the screen, and add what it drops to ``excluded``."""
    with log.attempt("screen"):
        screen = FeatureScreen().fit(people.X)
        for name, row in screen.dropped_.drop(people.exposures, errors="ignore").iterrows():
            excluded[name] = _screening_reason(row, people.roles.labels)
        return screen
    return None


def _screening_reason(row: pd.Series, labels: dict[str, str]) -> str:
    if row["reason"] == "missing":
        return "It is missing in over 75% of participants."
    return f"It nearly duplicates {labels.get(row['duplicate_of'], row['duplicate_of'])}."


def _in_words(people: Participants) -> pd.Categorical:
    """The outcome, since 1 may not be the user's own code."""
    codes = people.data[people.roles.outcome].cat.codes
    return pd.Categorical.from_codes(np.where(codes < 0, -1, codes == 1), people.roles.words.groups)


def _by_outcome(people: Participants, variables: pd.DataFrame) -> pd.DataFrame:
    """Table 1 of variables that have every supplied row."""
    # The table's note on the rows that it leaves out names this column.
    outcome, data = f"the {people.roles.words.unknown}", variables.copy(deep=False)
    data[outcome] = _in_words(people)
    for name in filter(None, people.design.values()):
        data[name] = people.data[name]
    return epi.baseline_table(data, outcome, features=list(variables), **people.design)


def _missing(people: Participants, log: Log) -> pd.DataFrame:
    is_case = people.cohort.outcome.is_case
    counts = [
        (is_missing.sum(), is_missing.mean(), is_missing[is_case].sum())
        for is_missing in (x.isna().to_numpy() for _, x in people.X.items())
    ]
    table = pd.DataFrame(
        counts, pd.Index(people.features, name="variable"), ["missing", "share", "cases"]
    )
    table["goes_with_outcome"] = False
    if incomplete := [column.name for column in people.columns() if column.missing.any()]:
        with log.attempt("missing"):
            tests = _by_outcome(people, people.data[incomplete].isna())
            p = tests["p"].groupby(tests.attrs["variables"]).first()
            table.loc[p.index, "goes_with_outcome"] = p < _SIGNIFICANCE / len(incomplete)
    return table


def _complete_against_incomplete(people: Participants) -> pd.DataFrame:
    outcome, rows = people.roles.outcome, people.cohort.rows
    data = as_pandas(people.columns())
    data.insert(0, outcome, _in_words(people)[rows])
    required = list(data)
    # Strata can lose clusters with the rows that are not analysed, and only means are compared.
    design = {role: name for role, name in people.design.items() if role != "survey_strata"}
    if people.roles.weights:
        data[people.roles.weights] = people.cohort.weights.values
    if people.roles.cluster:
        data[people.roles.cluster] = people.cohort.sampling.units
    return epi.left_out_table(data, required, **design)


def _flow(people: Participants) -> pd.DataFrame:
    cohort, weights = people.cohort, people.roles.weights
    n_weightless = 0 if weights is None else int((people.data[weights] == 0).sum())
    n_complete, n_cases = people.is_complete.sum(), cohort.outcome.y @ people.is_complete
    stages = {
        "supplied": (len(people.data), cohort.n_cases + cohort.left_out[1]),
        **({"no weight": (n_weightless, 0)} if n_weightless else {}),
        "outcome missing": cohort.left_out,
        "analysed": (cohort.n_rows, cohort.n_cases),
        "incomplete": (cohort.n_rows - n_complete, cohort.n_cases - n_cases),
        "complete": (n_complete, n_cases),
    }
    index = pd.Index(stages, name="stage")
    return pd.DataFrame(list(stages.values()), index, ["rows", "cases"]).astype(int)


def _with_sample(found: Description, people: Participants) -> Description:
    cohort, outcome = people.cohort, people.cohort.outcome
    if cohort.sampling.is_clustered:
        found = replace(found, n_clusters=int(cohort.sampling.units.max()) + 1)
    if people.roles.survey_strata:
        found = replace(found, n_strata=people.data[people.roles.survey_strata].nunique())
    if not isinstance(outcome, TimeToEvent):
        return found
    followed = outcome.time - (0 if outcome.entry is None else outcome.entry)
    return replace(
        found,
        person_time=float(followed.sum()),
        median_follow_up=float(np.median(followed)),
        n_competing=int(np.sum(outcome.cause > 1)),
    )


def _unit_notes(people: Participants) -> list[str]:
    """A ratio for a step that no two participants differ by looks absurdly large or small."""
    spans = {name: people.X[name].max() - float(people.X[name].min()) for name in people.units}
    if not (narrow := [name for name, span in spans.items() if 0 < span < people.units[name]]):
        return []
    return [
        f"The whole range of {listing(narrow)} is less than the unit of its ratio, which makes "
        "that ratio look extreme. Choose a smaller unit with per=."
    ]
