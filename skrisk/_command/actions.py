"""What the command does beside studies: describe or score a table, or validate a saved model."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import skrisk
from skrisk import LoadedModel, load_model, plot, save_model
from skrisk._checks import OpenQuestionsError
from skrisk._cohort import Cohort
from skrisk._command.files import read_aloud, without_ignored
from skrisk._command.flags import complete_plan
from skrisk._command.options import STUDIES, Section, flag, given, options_of, settled
from skrisk._command.outputs import output_file, require_distinct, say, write_all
from skrisk._command.remedies import description, explained, write_first_plan
from skrisk._command.request import FileTable, Request
from skrisk._command.saved_model import copy_with, imputed_shares, read_for, request_for
from skrisk._command.studies import study
from skrisk._outcomes import event_position
from skrisk._text import format_interval, replacing
from skrisk.epi import write_tables
from skrisk.exceptions import InputError
from skrisk.validation import external_validate

_REPORTS = (".html", ".htm", ".docx")
# A model that gives no risks is judged by its family's measure.
_MEASURES = {"linear": "mean_difference", "poisson": "rate_ratio"}
#: By family: its outcome in words, and the options that only some families take.
_FAMILIES = {
    "logistic": ("a yes/no outcome", ["event"]),
    "cox": ("time to an event", ["time", "horizon", "event", "entry", "censored", "censoring"]),
    "linear": ("a continuous outcome", []),
    "poisson": ("a count", ["person_time"]),
}


def describe(options: Namespace) -> None:
    plan = output_file(options.plan, "--plan", ".toml")
    if plan is not None and plan.exists():
        raise InputError(f"'{options.plan}' exists, and a plan is never overwritten. Name another.")
    read = read_aloud(Request.of(options, options.outcome), is_strict=False)
    lines, questions = description(without_ignored(read.data, options.ignore), read.labels, options)
    questions = [*read.questions, *questions]
    asked = questions and explained(OpenQuestionsError.of(*questions), "factors")
    say(*lines, "", asked or "No open questions.")
    write_all(("Plan", plan, partial(write_first_plan, options=options, questions=questions)))


def score(options: Namespace) -> None:
    output = output_file(options.output, "--output", ".csv", ".xlsx")
    assert output is not None
    require_distinct([options.model, options.file], [output])
    model = _model(options)
    if options.event is not None and model.flat.classes is None:
        raise InputError("This model has no classes, so --event does not apply. Leave it out.")
    request = Request.of(options, None)
    data = without_ignored(read_for(request, model).data, options.ignore)
    name = "prediction" if model.flat.regression else "predicted_risk"
    if name in data:
        raise InputError(f"The table already has a {name}. Leave it out with --ignore.")
    if options.horizon is not None:
        values = model.predict_risk(data, [options.horizon])[:, 0]
    elif model.flat.regression:
        values = model.predict(data)
    else:
        values = model.predict_proba(data)[:, event_position(model.classes_, options.event)]
    copy = copy_with(pd.Series(values, data.index, name=name), request_for(model, request), output)
    what, style = ("prediction", ".4g") if model.flat.regression else ("risk", ".1%")
    say(*imputed_shares(data, model))
    say(f"The mean {what} of {len(data):,} rows is {values.mean():{style}}.")
    write_all((f"{what.title()}s", output, partial(write_tables, tables=copy)))


def _model(options: Namespace) -> LoadedModel:
    """The saved model, if the flags describe its kind of outcome."""
    model, typed = load_model(options.model), given(options)
    kind, taken = _FAMILIES[model.flat.family]
    for name in (x for _, own in _FAMILIES.values() for x in own if x in typed and x not in taken):
        raise InputError(f"This model is of {kind}, so {flag(name)} does not apply. Leave it out.")
    needed = (x for x in ("time", "horizon") if x in taken and x in options and x not in typed)
    if flags := " and ".join(map(flag, needed)):
        raise InputError(f"This model is of {kind}, and gives risks by some time. Add {flags}.")
    return model


def validate(options: Namespace) -> None:
    output = output_file(options.output, "--output", ".csv", ".xlsx", *_REPORTS)
    is_report = output is not None and output.suffix.lower() in _REPORTS
    if not is_report and (options.subgroups or options.labels):
        raise InputError("--subgroups and --labels are for a report. Add --output report.html.")
    picture = output_file(options.plot, "--plot", ".pdf", ".svg", ".png")
    model_file = output_file(options.save_model, "--save-model", ".json")
    require_distinct([options.model, options.file], [output, picture, model_file])
    model = _model(options)
    if model.flat.regression and (is_report or picture):
        raise InputError("A report and --plot judge risks, which this model does not give.")
    roles = {name: x for name, x in given(options, Section.OUTCOME).items() if name != "horizon"}
    if options.outcome is None:
        raise InputError("Name the outcome with --outcome.")
    table = read_for(Request.of(options, options.outcome), model)
    table.data = data = without_ignored(table.data, options.ignore)
    cohort = Cohort.from_roles(data, **roles, measure=_MEASURES.get(model.flat.family))
    y, event = cohort.outcome.labels, None
    if cohort.outcome.event_column is not None and hasattr(model, "predict_proba"):
        # The file need not code its outcome as the model's training rows did.
        at = _event_position(model, options)
        y, event = model.classes_[np.where(cohort.outcome.events, at, 1 - at)], model.classes_[at]
    result = external_validate(
        model,
        rows := data.iloc[cohort.rows],
        y,
        event=event,
        horizon=options.horizon,
        censoring=options.censoring or "conditional",
        sample_weight=None if options.weights is None else cohort.weights.values,
        weight_kind=None if options.weights is None else "sampling",
        groups=None if options.cluster is None else cohort.units,
        survey_strata=None if options.survey_strata is None else rows[options.survey_strata],
    )
    figures = result.summary()
    cases = "" if model.flat.regression else f", {cohort.n_cases:,} cases"
    say(*cohort.counts.notes(), f"{cohort.n_rows:,} rows{cases}.")
    say(*imputed_shares(rows, model))
    for name, row in figures[["estimate", "lower", "upper"]].iterrows():
        say(f"{name:<22}{format_interval(*row, digits=3)}")
    write_all(
        ("Report", output, partial(_report, model, table, options))
        if is_report
        else ("Table", output, partial(write_tables, tables=figures)),
        ("Plot", picture, partial(_draw, result)),
        ("Recalibrated model", model_file, lambda path: save_model(result.recalibrated, path)),
    )


def _report(model: LoadedModel, table: FileTable, options: Namespace, path: Path) -> None:
    """The prediction study of a fixed model, with the plan that repeats it as such."""
    settings = given(options, Section.OUTCOME, Section.STUDY)
    labels = {name: text for name, text in table.labels.items() if name in table.data}
    settings["labels"] = labels | settings.get("labels", {}) or None
    fitted = skrisk.PredictionStudy(model=model, random_state=0, **settings).fit(table.data)
    shared = {
        x: y for x, y in given(options).items() if x in options_of("develop") and x != "model"
    }
    own = {"model_file": options.model, "output": [options.output], "save_model": None}
    complete_plan(fitted.plan_, settled("develop", shared | own))
    fitted.report(path)


def _event_position(model: LoadedModel, options: Namespace) -> int:
    """A study's model has the event as class 1. Only other codings leave it to --event."""
    try:
        return event_position(model.classes_, None)
    except InputError:
        return event_position(model.classes_, options.event)


def _draw(result: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    plot.external_validation(result, figure.add_subplot())
    with replacing(path) as draft:
        figure.savefig(draft, dpi=300)


ACTIONS: dict[str, Callable[[Namespace], None]] = {
    **dict.fromkeys(STUDIES, study),
    "describe": describe,
    "score": score,
    "validate": validate,
}
