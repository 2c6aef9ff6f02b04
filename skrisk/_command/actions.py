"""What the command does: run a study, score a table, or validate a saved model."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skrisk import LoadedModel, RiskFactorStudy, load_model, plot, save_model
from skrisk._cohort import Cohort
from skrisk._command.files import read_table
from skrisk._command.options import FLAGS, OUTCOME, READING, STUDY
from skrisk._outcomes import event_position
from skrisk._text import format_interval, replacing, writable_file
from skrisk.datasets import load_nhanes
from skrisk.epi import write_tables
from skrisk.exceptions import InputError
from skrisk.study import export_folder, report_file
from skrisk.validation import external_validate

_PAIRS = ("per", "reference", "labels", "missing_codes")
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
    reports = [report_file(path) for path in options.output or ["report.html"]]
    model_file = _optional_file(options.save_model, "--save-model", ".json")
    folder = None if options.export is None else export_folder(options.export)
    _require_distinct([options.file], [*reports, model_file])
    settings = _settings(options)
    if options.file is None:
        data, settings = _bundled(options, settings)
    else:
        source = Path(options.file).resolve()
        if source.parent == folder and source.name.lower().startswith(_EXPORTED):
            raise InputError(f"--export could overwrite '{options.file}'. Name another folder.")
        data = _read(options, _outcome(options))
    _tell(options, "Running the study. The first run takes longer, as it compiles the solvers.")
    fitted = RiskFactorStudy(**settings, verbose=not options.quiet).fit(data)
    print(f"{fitted.to_text()}\n", flush=True)
    for path in reports:
        print(f"Report: {fitted.report(path)}", flush=True)
    if folder is not None:
        print(f"Tables and figures: {len(fitted.export(folder))} files in {folder}", flush=True)
    if model_file is not None:
        if fitted.pipeline_ is None:
            raise InputError(f"There is no model to save. {fitted.skipped_['selection']}")
        save_model(fitted.pipeline_, model_file)
        print(f"Model: {model_file}")


def _settings(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in OUTCOME | STUDY}
    settings = {name: value for name, value in given.items() if value is not None}
    settings |= {name: dict(settings[name]) for name in _PAIRS if name in settings}
    if settings.get("splines") in (["auto"], ["none"]):
        settings["splines"] = "auto" if settings["splines"] == ["auto"] else None
    return settings


def _bundled(options: Namespace, settings: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    if flags := [FLAGS[name] for name in READING if getattr(options, name) is not None]:
        raise InputError(f"{flags[0]} is about a file, and none is named. Put the file first.")
    if "outcome" in settings:
        defaults: dict[str, Any] = {}
        print("NHANES 2017-2018 (cross-sectional, unweighted), as no file is named.\n", flush=True)
    else:
        taken = [settings.get(role) for role in ("exposure", "cluster", "survey_strata")]
        defaults = {name: value for name, value in _NHANES.items() if value not in taken}
        print("Cancer history in NHANES 2017-2018 (cross-sectional, unweighted).\n", flush=True)
    if not {"features", "outcome", "categorical_features", *OUTCOME} & set(settings):
        defaults["per"] = _NHANES_UNITS | settings.pop("per", {})
    defaults["labels"] = _NHANES_LABELS | settings.pop("labels", {})
    return load_nhanes(), defaults | settings


def score(options: Namespace) -> None:
    output = _optional_file(options.output, "--output", ".csv", ".xlsx")
    assert output is not None
    _require_distinct([options.model, options.file], [output])
    model = load_model(options.model)
    data = _read(options, model.feature_names_in_)
    is_timed = hasattr(model, "predict_risk")
    if is_timed != (options.horizon is not None):
        raise InputError(
            "This model is of time to an event. Say by when the risks are with --horizon."
            if is_timed
            else "This model has no follow-up, so --horizon does not apply. Leave it out."
        )
    if options.event is not None and is_timed:
        raise InputError("This model's event is fixed, so --event does not apply. Leave it out.")
    if "predicted_risk" in data:
        raise InputError("The table already has a predicted_risk. Leave it out with --ignore.")
    if is_timed:
        risks = model.predict_risk(data, [options.horizon])[:, 0]
    else:
        risks = model.predict_proba(data)[:, event_position(model.classes_, options.event)]
    write_tables(output, data.assign(predicted_risk=risks))
    print(f"The mean risk of {len(data):,} rows is {np.mean(risks):.1%}.\nRisks: {output}")


def validate(options: Namespace) -> None:
    output = _optional_file(options.output, "--output", ".csv", ".xlsx")
    picture = _optional_file(options.plot, "--plot", ".pdf", ".svg", ".png")
    model_file = _optional_file(options.save_model, "--save-model", ".json")
    _require_distinct([options.model, options.file], [output, picture, model_file])
    model, data = load_model(options.model), _read(options, _outcome(options))
    roles = {name: getattr(options, name) for name in OUTCOME if name != "horizon"}
    cohort = Cohort.from_roles(data, **roles)
    y, event = cohort.outcome.labels, None
    if options.time is None and hasattr(model, "predict_proba"):
        # The file need not code its outcome as the model's training rows did.
        at = _event_position(model, options)
        y, event = model.classes_[np.where(cohort.outcome.is_case, at, 1 - at)], model.classes_[at]
    result = external_validate(
        model,
        data.iloc[cohort.rows],
        y,
        event=event,
        horizon=options.horizon,
        sample_weight=None if options.weights is None else cohort.weights.values,
        weight_kind=None if options.weights is None else "sampling",
        groups=None if options.cluster is None else cohort.units,
    )
    table = result.summary()
    print(*cohort.counts.notes(), f"{cohort.n_rows:,} rows, {cohort.n_cases:,} cases.", sep="\n")
    for name, row in table[["estimate", "lower", "upper"]].iterrows():
        print(f"{name:<22}{format_interval(*row, digits=3)}")
    if output is not None:
        write_tables(output, table)
        print(f"Table: {output}")
    if picture is not None:
        _draw(result, picture)
        print(f"Plot: {picture}")
    if model_file is not None:
        save_model(result.recalibrated, model_file)
        print(f"Recalibrated model: {model_file}")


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


def _read(options: Namespace, needs: Iterable[str]) -> pd.DataFrame:
    data = read_table(Path(options.file), options, needs)
    _tell(options, f"Read {len(data):,} rows and {data.shape[1]:,} columns from {options.file}.")
    return data


def _tell(options: Namespace, progress: str) -> None:
    if not options.quiet:
        print(progress, file=sys.stderr, flush=True)


def _optional_file(path: str | None, flag: str, *endings: str) -> Path | None:
    if path is None:
        return None
    if (target := writable_file(path)).suffix.lower() not in endings:
        raise InputError(f"{flag} must end in {' or '.join(endings)}, and {path!r} does not.")
    return target


def _require_distinct(inputs: Iterable[str | None], outputs: Iterable[Path | None]) -> None:
    """Links and letter case can give a file several names, so the files are compared."""
    sources = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output is not None and output.exists() and any(map(output.samefile, sources)):
            raise InputError(
                f"'{output}' is an input, and is never overwritten. Name another file."
            )


ACTIONS: dict[str, Callable[[Namespace], None]] = {
    "study": study,
    "score": score,
    "validate": validate,
}
