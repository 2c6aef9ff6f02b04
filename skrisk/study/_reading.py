"""Read the study's table once, so that bad input is refused before any step runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from skrisk._checks import Candidates, Question, identifiers, leaks
from skrisk._cohort import Cohort
from skrisk._data import Factor, Table, native_column, read_numbers, row_labels
from skrisk._data.assembly import as_categorical
from skrisk._options import FollowUpOptions, only
from skrisk._outcomes import TimeToEvent
from skrisk._sampling import read_clusters
from skrisk._terms import ModelTerms
from skrisk._typing import TableLike
from skrisk.exceptions import InputError
from skrisk.study._participants import Participants
from skrisk.study._results import Roles

MAX_PEOPLE = 5_000_000
_ROLES = ("outcome", "time", "entry", "by", "weights", "counts", "cluster", "survey_strata")


def read_participants(data: TableLike, options: Mapping[str, Any]) -> Participants:
    table = Table(data, "data")
    names = {
        role: None
        if options.get(role) is None
        else table.names[table.position(options[role], role)]
        for role in (*_ROLES, "exposure")
    }
    features = _candidates(table, names, options.get("features"))

    def no_risk_factors(candidates: Candidates) -> Iterator[Question]:
        candidates = replace(candidates, named={*candidates.named, *filter(None, names.values())})
        return chain(identifiers(candidates), leaks(candidates))

    cohort = Cohort.from_roles(
        data,
        checks=[no_risk_factors],
        features=None if options.get("features") is None else features,
        groups={"by": names["by"]},
        **{name: options[name] for name in ("outcome", "time", "per")},
        **only(FollowUpOptions, options),
    )
    cohort.require_cases()
    outcome = cohort.outcome
    roles = Roles(
        event=outcome.event_label,
        measure=outcome.measure,
        words=outcome.words,
        per=dict(cohort.per),
        horizon=_horizon(cohort, options),
        competing=outcome.causes[1:] if isinstance(outcome, TimeToEvent) else (),
        labels=_labels(table, options["labels"]),
        **names,  # type: ignore[arg-type]
    )
    declared = table.declaring(
        options["categorical_features"], options["reference"], options["missing_codes"]
    )
    people = Participants(
        _frame(declared, cohort, roles, features),
        cohort.with_columns([]),
        row_labels(table, np.arange(table.n_rows))[cohort.rows],
        roles,
        features,
        {table.names[at]: sorted(codes) for at, codes in declared.missing_codes.items()},
        _splines(table, options["splines"], cohort),
    )
    return people if roles.counts is None else _one_row_each(people)


def _candidates(table: Table, names: Mapping[str, str | None], features: Any) -> list[str]:
    """The exposure always, and the subgroups unless ``features`` omits them."""
    exposure = names["exposure"]
    if clashes := [role for role in _ROLES if exposure is not None and names[role] == exposure]:
        raise InputError(
            f"Column {exposure!r} is given as exposure, and also as {clashes[0]}. Remove it from "
            "one."
        )
    if features is None:
        taken = {names[role] for role in _ROLES if role != "by"}
        return [name for name in table.names if name not in taken]
    named = [table.names[at] for at in table.positions(features, "features")]
    return list(dict.fromkeys(named if exposure is None else [*named, exposure]))


def _horizon(cohort: Cohort, options: Mapping[str, Any]) -> float | None:
    """The user's, or a round time below the median follow-up, so that many outlast it."""
    if not isinstance(outcome := cohort.outcome, TimeToEvent):
        if options["horizon"] is not None:
            raise InputError("horizon is a time of follow-up, so it needs time= too.")
        return None
    if options.get("drop_flagged"):
        raise InputError("drop_flagged needs a robust logistic fit, so it cannot go with time=.")
    if options["horizon"] is not None:
        return outcome.read_horizon(options["horizon"])
    # Where events come late, risks at the median would rest on next to none.
    middle = max(np.median(outcome.time), np.quantile(outcome.time[outcome.is_case], 0.25))
    if outcome.entry is not None or not middle:
        return None
    step = 10 ** np.floor(np.log10(middle / 2))
    return float(f"{step * (np.ceil(middle / step) - 1):.12g}")


def _labels(table: Table, labels: Any) -> dict[str, str]:
    found = {table.names[at]: text for at, text in table.by_position(labels, "labels").items()}
    for name, text in found.items():
        if not (isinstance(text, str) and text.strip()):
            raise InputError(f"labels needs text for {name!r}, such as 'Age, years', not {text!r}.")
    return found


def _splines(table: Table, splines: Any, cohort: Cohort) -> dict[str, Any] | None:
    """By column, the knots that the user asked for; None to let the data decide."""
    if isinstance(splines, str) and splines == "auto":
        return None
    knots = table.by_position(splines, "splines") if isinstance(splines, Mapping) else {}
    named = {table.names[at]: knots.get(at, 4) for at in table.positions(splines, "splines")}
    ModelTerms.learn(cohort, splines=named)
    return named


def _frame(table: Table, cohort: Cohort, roles: Roles, features: list[str]) -> pd.DataFrame:
    """Every supplied row, without the label of any cluster."""
    cells: dict[str | None, Any] = {}
    for name in filter(None, [*features, roles.by]):
        position = table.position(name, "features")
        column = table.factor(position) if name == roles.by else table.column(position)
        stored = None if position in table.missing_codes else table.stored_column(position)
        if isinstance(column, Factor):
            cells[name] = as_categorical(column)
        else:
            cells[name] = (
                stored if stored is not None and stored.dtype.kind in "iu" else column.values
            )
    outcome = cohort.outcome
    codes, states = np.full(table.n_rows, -1), ["0", "1"]
    codes[cohort.rows] = outcome.cause if isinstance(outcome, TimeToEvent) else outcome.is_case
    if isinstance(outcome, TimeToEvent):
        states = [f"not {' or '.join(outcome.causes)}", *outcome.causes]
        for role, times in (roles.time, outcome.time), (roles.entry, outcome.entry):
            cells[role] = np.full(table.n_rows, np.nan)
            cells[role][cohort.rows] = times
    cells[roles.outcome] = pd.Categorical.from_codes(codes, states)
    if role := roles.weights or roles.counts:
        cells[role] = read_numbers(native_column(table, table.position(role, "weights")), role)
    for name in filter(None, [roles.cluster, roles.survey_strata]):
        if name not in cells:
            cells[name] = read_clusters(
                native_column(table, table.position(name, "cluster")), table.n_rows
            )
    cells.pop(None, None)
    return pd.DataFrame(cells, copy=False)


def _one_row_each(people: Participants) -> Participants:
    """Resamples and imputations treat people one by one, so counts are written out."""
    counts = people.data[people.roles.counts].to_numpy()
    if counts.sum() > MAX_PEOPLE:
        raise InputError(
            f"The counts in {people.roles.counts!r} add up to {counts.sum():,.0f} people; the "
            f"study's limit is {MAX_PEOPLE:,}. Use the tables of skrisk.epi, or if these are a "
            "survey's weights, give them as weights=."
        )
    rows = np.repeat(np.arange(len(counts)), counts.astype(int))
    data = people.data.drop(columns=people.roles.counts).take(rows).reset_index(drop=True)
    cohort = Cohort.from_roles(data, **people.outcome_options, **people.design)
    return replace(people, data=data, cohort=cohort, labels=pd.Index(rows[cohort.rows]))
