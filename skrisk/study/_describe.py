"""The first steps: who was analysed, what is missing, and which candidates remain."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from skrisk._checks import identifier_notes, restatements
from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric
from skrisk._data.cells import as_factor
from skrisk._pipelines import fit_cohort
from skrisk._text import listing
from skrisk._typing import Bools
from skrisk.epi.on_cohorts import tabulate_baseline, tabulate_left_out
from skrisk.exceptions import InputError
from skrisk.preprocessing import FeatureScreen
from skrisk.study._participants import Participants
from skrisk.study._results import Description
from skrisk.study._steps import Log

_SIGNIFICANCE = 0.05


def describe(people: Participants, log: Log) -> Description:
    cohort, baseline, left_out, excluded = people.cohort, None, None, {}
    log.note("flow", *identifier_notes(cohort.columns))
    if (is_case := cohort.outcome.needed_rows().get("cases")) is not None:
        others = (column for column in cohort.columns if column.name not in people.exposures)
        excluded = restatements(others, is_case, is_case | _has_competing_event(cohort))
    people = people.using(name for name in people.features if name not in excluded)
    with log.attempt("baseline"):
        baseline = _by_outcome(people.cohort, people.cohort.columns)
    missing, screen = _missing(people, log), _screen(people, excluded, log)
    people = people.using(name for name in people.features if name not in excluded)
    if not people.features:
        raise InputError(
            "Every candidate variable is over 75% missing, or restates the outcome. Name other "
            "columns in features, or keep only the rows in which they were measured."
        )
    log.note("flow", *_unit_notes(people.cohort))
    if 0 < people.is_complete.sum() < cohort.n_rows:
        with log.attempt("left_out"):
            left_out = _complete_against_incomplete(people)
    found = Description(
        people.features, _flow(people), missing, baseline, screen, left_out, excluded
    )
    return _with_sample(found, cohort)


def _screen(people: Participants, excluded: dict[str, str], log: Log) -> FeatureScreen | None:
    """Fit the screen, and add what it drops to ``excluded``."""
    with log.attempt("screen") as notes:
        screen: FeatureScreen = fit_cohort(FeatureScreen(), people.cohort, notes)
        for name, row in screen.dropped_.drop(people.exposures, errors="ignore").iterrows():
            excluded[name] = _screening_reason(row, people.roles.labels)
        return screen
    return None


def _screening_reason(row: pd.Series, labels: dict[str, str]) -> str:
    if row["reason"] == "missing":
        return "It is missing in over 75% of participants."
    return f"It nearly duplicates {labels.get(row['duplicate_of'], row['duplicate_of'])}."


def _has_competing_event(cohort: Cohort) -> Bools:
    events = [outcome.events for outcome in cohort.outcome.competing().values()]
    return np.asarray(sum(events, np.zeros(cohort.n_rows)) > 0)


def _outcome_groups(cohort: Cohort, name: str) -> Factor:
    """In words, since 1 may not be the user's own code."""
    return Factor(name, cohort.outcome.is_high.astype(int), cohort.outcome.words.groups)


def _described(cohort: Cohort, columns: Iterable[Column]) -> Cohort:
    """Table 1 counts the values of a flag, and gives no mean of them."""

    def is_flag(column: Numeric) -> bool:
        return bool(np.isin(known := column.values[~column.missing], (0, 1)).all() and known.size)

    return cohort.with_columns(
        as_factor(x) if isinstance(x, Numeric) and is_flag(x) else x for x in columns
    )


def _by_outcome(cohort: Cohort, columns: Iterable[Column]) -> pd.DataFrame:
    # The table's note on the rows that were left out names the groups' column.
    groups = _outcome_groups(cohort, f"the {cohort.outcome.words.unknown}")
    return tabulate_baseline(replace(_described(cohort, columns), groups={"by": (groups,)}))[0]


def _missing(people: Participants, log: Log) -> pd.DataFrame:
    cohort, is_case = people.cohort, people.cohort.outcome.events > 0
    counts = [(x.missing.sum(), x.missing.mean(), x.missing[is_case].sum()) for x in cohort.columns]
    table = pd.DataFrame(
        counts, pd.Index(people.features, name="variable"), ["missing", "share", "cases"]
    )
    table["goes_with_outcome"] = False
    if incomplete := [people.columns[x.name] for x in people.applicable() if x.missing.any()]:
        with log.attempt("missing"):
            tests = _by_outcome(cohort, (Numeric(x.name, 1.0 * x.missing) for x in incomplete))
            p = tests["p"].groupby(tests.attrs["variables"]).first()
            table.loc[p.index, "goes_with_outcome"] = p < _SIGNIFICANCE / len(incomplete)
    return table


def _complete_against_incomplete(people: Participants) -> pd.DataFrame:
    columns = [_outcome_groups(people.cohort, people.roles.outcome), *people.applicable()]
    cohort = replace(_described(people.cohort, columns), left_out=(0, 0))
    return tabulate_left_out(cohort, people.is_complete)[0]


def _flow(people: Participants) -> pd.DataFrame:
    cohort, weightless = people.cohort, (people.n_weightless, 0)
    analysed = np.array([cohort.n_rows, cohort.n_cases])
    complete = people.is_complete.sum(), np.count_nonzero(cohort.outcome.events[people.is_complete])
    stages = {
        "supplied": analysed + cohort.left_out + weightless,
        **({"no weight": weightless} if people.n_weightless else {}),
        "outcome missing": cohort.left_out,
        "analysed": analysed,
        "incomplete": analysed - complete,
        "complete": complete,
    }
    index = pd.Index(stages, name="stage")
    return pd.DataFrame(np.array(list(stages.values()), int), index, ["rows", "cases"])


def _with_sample(found: Description, cohort: Cohort) -> Description:
    sampling, followed = cohort.sampling, cohort.outcome.totals().get("person_time")
    return replace(
        found,
        n_clusters=sampling.n_units if sampling.is_clustered else None,
        n_strata=None if sampling.strata is None else len(np.unique(sampling.strata)),
        person_time=None if followed is None else float(followed.sum()),
        median_follow_up=None if followed is None else float(np.median(followed)),
        n_competing=int(_has_competing_event(cohort).sum()),
    )


def _unit_notes(cohort: Cohort) -> list[str]:
    """A ratio for a step that no two participants differ by looks absurdly large or small."""
    scaled = (x for x in cohort.columns if isinstance(x, Numeric) and x.name in cohort.per)
    spans = {x.name: np.ptp(x.values[~x.missing]) for x in scaled if not x.missing.all()}
    if not (narrow := [name for name, span in spans.items() if 0 < span < cohort.per[name]]):
        return []
    return [
        f"The whole range of {listing(narrow)} is less than the unit of its ratio, which makes "
        "that ratio look extreme. Choose a smaller unit with per=."
    ]
