"""What the command does: run a study, describe or score a table, or validate a saved model."""

import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import skrisk
from skrisk import LoadedModel, load_model, plot, save_model
from skrisk._checks import OpenQuestionsError, refuse
from skrisk._cohort import Cohort
from skrisk._command.files import read_table, without_ignored
from skrisk._command.first_plan import description, write_first_plan
from skrisk._command.options import COMMANDS, STUDIES, Section, flag, given, options_of, settled
from skrisk._command.outputs import output_file, require_distinct, say, write_all
from skrisk._command.plans import complete_plan
from skrisk._command.remedies import explained
from skrisk._command.request import FileTable, Request
from skrisk._command.saved_model import copy_with, imputed_shares, request_for, without_codes
from skrisk._outcomes import event_position
from skrisk._text import format_interval, replacing
from skrisk.datasets import load_nhanes
from skrisk.epi import BuiltCohort, build_cohort, write_tables
from skrisk.exceptions import InputError
from skrisk.study import export_folder, report_file
from skrisk.validation import external_validate

# Without these options, a study takes every column.
_CANDIDATES = ("features", "exposures")
_REPORTS = (".html", ".htm", ".docx")
_EXPORTED = ("tables.xlsx", "table_", "figure_", "captions.txt")
# The bundled cohort's study, with units in which its odds ratios can be read.
_NHANES: dict[str, Any] = {"outcome": "cancer", "by": "race"}
_NHANES_UNITS = {"age": 10, "bmi": 5, "fiber": 10, "sitting": 60, "cholesterol": 40, "selenium": 25}
_NHANES_LABELS = {
    "cancer": "cancer history",
    "age": "age (years)",
    "marital_status": "marital status",
    "income": "income over the poverty line",
    "bmi": "BMI (kg/m²)",
    "alcohol": "alcohol (g/day)",
    "fiber": "fiber (g/day)",
    "sitting": "sitting (min/day)",
    "sleep": "sleep (hours)",
    "cholesterol": "cholesterol (mg/dL)",
    **{metal: f"{metal} (µg/L)" for metal in ("selenium", "cadmium", "mercury")},
    "lead": "lead (µg/dL)",
}


def study(options: Namespace) -> None:
    reports = [report_file(path) for path in options.output]
    model_file = output_file(given(options).get("save_model"), "--save-model", ".json")
    folder = None if options.export is None else export_folder(options.export)
    further = given(options, Section.FURTHER)
    require_distinct([options.file, *further.values()], [*reports, model_file])
    kind, settings = getattr(skrisk, str(COMMANDS[options.command].study)), _settings(options)
    if options.file is None:
        table, settings = _bundled(options, settings)
    for name, parameter in signature(kind).parameters.items():
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"Name the {name} with {flag(name)}.")
    if options.file is not None:
        source = Path(options.file).resolve()
        if source.parent == folder and source.name.lower().startswith(_EXPORTED):
            raise InputError(f"--export could overwrite '{options.file}'. Name another folder.")
        if "model_file" in further:
            if "model" in settings:
                raise InputError("--model-file is the model, so leave --model out.")
            settings["model"] = load_model(options.model_file)
        table = _study_table(options, settings, options.file)
    data = _cohort(table.data.reset_index(drop=True), options)
    columns = data.data if isinstance(data, BuiltCohort) else data
    labels = {name: text for name, text in table.labels.items() if name in columns}
    if labels := labels | settings.get("labels", {}):
        settings["labels"] = labels
    if codes := settings.get("missing_codes"):
        gone = set(table.data) - set(columns)
        settings["missing_codes"] = {name: x for name, x in codes.items() if name not in gone}
    cohorts = [data]
    if "external" in further:
        # Of the second table only the study's columns are taken, so none has to be ignored.
        whole = Namespace(**vars(options) | {"ignore": None})
        second = _study_table(whole, settings, options.external, table.data)
        cohorts.append(_cohort(second.data.reset_index(drop=True), whole))
    _tell(options, "Running the study. The first run takes longer, as it compiles the solvers.")
    fitted = kind(**settings, verbose=not options.quiet).fit(*cohorts)
    complete_plan(fitted.plan_, options)
    say(fitted.to_text(), "")
    write_all(
        *(("Report", path, fitted.report) for path in reports),
        ("Tables and figures", folder, fitted.export),
        ("Model", model_file, partial(_save_pipeline, fitted)),
    )


def _save_pipeline(fitted: Any, path: Path) -> None:
    if (model := fitted.model_ if hasattr(fitted, "model_") else fitted.pipeline_) is None:
        raise InputError(f"There is no model to save. {fitted.skipped_['selection']}")
    save_model(model, path)


def _study_table(
    options: Namespace, settings: dict[str, Any], file: str, like: pd.DataFrame | None = None
) -> FileTable:
    """A second file is read as the first was, and any file as a saved model needs it."""
    request = replace(_study_request(options, settings), path=Path(file))
    if like is not None:
        used = like.columns if request.used is None else request.used
        request = replace(request, used=set(used), continuous=set(like.select_dtypes("number")))
    if not isinstance(model := settings.get("model"), LoadedModel):
        return _read(request)
    table = _read(request := request_for(model, request, list(_words(given(options)))))
    return replace(table, data=without_codes(table.data, model, request))


def _settings(options: Namespace) -> dict[str, Any]:
    settings = given(options, Section.OUTCOME, Section.STUDY)
    if (splines := settings.get("splines")) in (["auto"], ["none"]):
        settings["splines"] = "auto" if splines == ["auto"] else None
    elif isinstance(splines, dict):
        are_counts = {name: len(x) == 1 and x[0].is_integer() for name, x in splines.items()}
        settings["splines"] = {k: int(x[0]) if are_counts[k] else x for k, x in splines.items()}
    return settings


def _study_request(options: Namespace, settings: dict[str, Any]) -> Request:
    """A study that names all of its variables is asked nothing about the file's other columns."""
    request = _request(options, list(filter(None, [options.start or settings.get("outcome")])))
    takes_all = [
        name not in settings for name in _CANDIDATES if name in options_of(options.command)
    ]
    return (
        request
        if any(takes_all) or options.exclude
        else replace(request, used=_words(given(options)))
    )


def _words(value: object) -> set[str]:
    """Every text in an option's value, and so every column that it names."""
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return {str(value)} if not isinstance(items, list) else set().union(*map(_words, items))


def _cohort(data: pd.DataFrame, options: Namespace) -> pd.DataFrame | BuiltCohort:
    """Columns are ignored only after the exclusions, which may need them."""
    if not (keywords := given(options, Section.COHORT)):
        return without_ignored(data, options)
    kept = without_ignored(data, options).columns
    built = build_cohort(data, **keywords, missing_codes=options.missing_codes)
    ignored = data.columns.difference([*kept, *built.times])
    return replace(built, data=built.data.drop(columns=ignored, errors="ignore"))


def _bundled(options: Namespace, settings: dict[str, Any]) -> tuple[FileTable, dict[str, Any]]:
    if flags := list(map(flag, given(options, Section.READING))):
        raise InputError(f"{flags[0]} is about a file, and none is named. Put the file first.")
    if "outcome" in settings:
        defaults: dict[str, Any] = {}
        say("NHANES 2017-2018 (cross-sectional, unweighted), as no file is named.", "")
    else:
        taken = [settings.get(role) for role in ("exposure", "cluster", "survey_strata")]
        defaults = {name: value for name, value in _NHANES.items() if value not in taken}
        say("Cancer history in NHANES 2017-2018 (cross-sectional, unweighted).", "")
    changes = {"features", "categorical_features", *options_of(options.command, Section.OUTCOME)}
    if changes.isdisjoint(settings):
        defaults["per"] = _NHANES_UNITS | settings.pop("per", {})
    defaults["labels"] = _NHANES_LABELS | settings.pop("labels", {})
    return FileTable(load_nhanes()), defaults | settings


def describe(options: Namespace) -> None:
    plan = output_file(options.plan, "--plan", ".toml")
    if plan is not None and plan.exists():
        raise InputError(f"'{options.plan}' exists, and a plan is never overwritten. Name another.")
    read = _read(_request(options, list(filter(None, [options.outcome]))), is_strict=False)
    lines, questions = description(without_ignored(read.data, options), read.labels, options)
    questions = [*read.questions, *questions]
    say(*lines, "")
    say(
        explained(OpenQuestionsError.of(*questions), "factors")
        if questions
        else "No open questions."
    )
    write_all(("Plan", plan, partial(write_first_plan, options=options, questions=questions)))


def score(options: Namespace) -> None:
    output = output_file(options.output, "--output", ".csv", ".xlsx")
    assert output is not None
    require_distinct([options.model, options.file], [output])
    model = load_model(options.model)
    needs_horizon = hasattr(model, "predict_risk")
    if needs_horizon != (options.horizon is not None):
        raise InputError(
            "This model is of time to an event. Say by when the risks are with --horizon."
            if needs_horizon
            else "This model has no follow-up, so --horizon does not apply. Leave it out."
        )
    if options.event is not None and needs_horizon:
        raise InputError("This model's event is fixed, so --event does not apply. Leave it out.")
    request = request_for(model, _request(options, []))
    data = without_codes(_read(request).data, model, request)
    if "predicted_risk" in data:
        raise InputError("The table already has a predicted_risk. Leave it out with --ignore.")
    if needs_horizon:
        risks = model.predict_risk(data, [options.horizon])[:, 0]
    else:
        risks = model.predict_proba(data)[:, event_position(model.classes_, options.event)]
    copy = copy_with(pd.Series(risks, data.index, name="predicted_risk"), request, output)
    say(*imputed_shares(data, model), f"The mean risk of {len(data):,} rows is {risks.mean():.1%}.")
    write_all(("Risks", output, partial(write_tables, tables=copy)))


def validate(options: Namespace) -> None:
    output = output_file(options.output, "--output", ".csv", ".xlsx", *_REPORTS)
    is_report = output is not None and output.suffix.lower() in _REPORTS
    if not is_report and (options.subgroups or options.labels):
        raise InputError("--subgroups and --labels are for a report. Add --output report.html.")
    picture = output_file(options.plot, "--plot", ".pdf", ".svg", ".png")
    model_file = output_file(options.save_model, "--save-model", ".json")
    require_distinct([options.model, options.file], [output, picture, model_file])
    model = load_model(options.model)
    roles = {name: x for name, x in given(options, Section.OUTCOME).items() if name != "horizon"}
    used = [*roles.values(), *(options.subgroups or ())]
    table = _read(request := request_for(model, _request(options, _outcome(options)), used))
    data = without_codes(table.data, model, request)
    cohort = Cohort.from_roles(data, **roles)
    y, event = cohort.outcome.labels, None
    if cohort.outcome.event_column is not None and hasattr(model, "predict_proba"):
        # The file need not code its outcome as the model's training rows did.
        at = _event_position(model, options)
        y, event = model.classes_[np.where(cohort.outcome.events, at, 1 - at)], model.classes_[at]
    result = external_validate(
        model,
        data.iloc[cohort.rows],
        y,
        event=event,
        horizon=options.horizon,
        censoring=options.censoring or "conditional",
        sample_weight=None if options.weights is None else cohort.weights.values,
        weight_kind=None if options.weights is None else "sampling",
        groups=None if options.cluster is None else cohort.units,
    )
    figures = result.summary()
    say(*cohort.counts.notes(), f"{cohort.n_rows:,} rows, {cohort.n_cases:,} cases.")
    say(*imputed_shares(data.iloc[cohort.rows], model))
    for name, row in figures[["estimate", "lower", "upper"]].iterrows():
        say(f"{name:<22}{format_interval(*row, digits=3)}")
    write_all(
        ("Report", output, partial(_report, model, replace(table, data=data), options))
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


def _outcome(options: Namespace) -> list[str]:
    if options.outcome is None:
        raise InputError("Name the outcome's column with --outcome.")
    return [options.outcome]


def _request(options: Namespace, needs: list[str]) -> Request:
    declared, factors = options_of(options.command), []
    for name, value in given(options).items():
        if declared[name].names_factors:
            factors += value if isinstance(value, list) else [value]
    return Request(Path(options.file), options, needs, dict.fromkeys(factors, ()))


def _read(request: Request, *, is_strict: bool = True) -> FileTable:
    table = read_table(request)
    refuse(table.questions if is_strict else ())
    n_rows, n_columns = table.data.shape
    _tell(request.options, f"Read {n_rows:,} rows and {n_columns:,} columns from {request.path}.")
    say(*table.notes)
    return table


def _tell(options: Namespace, progress: str) -> None:
    if not options.quiet:
        say(progress, to=sys.stderr)


ACTIONS: dict[str, Callable[[Namespace], None]] = {
    **dict.fromkeys(STUDIES, study),
    "describe": describe,
    "score": score,
    "validate": validate,
}
