"""The steps of the study, in order. Each returns a frozen result, and logs what it left out."""

from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn import clone

from skrisk import validation
from skrisk._data import Table
from skrisk._pipelines import fit_with
from skrisk._solvers.threads import serial_blas
from skrisk.linear_model import RobustLogistic
from skrisk.study._associations import associate, estimate_ratios
from skrisk.study._describe import describe
from skrisk.study._log import Log
from skrisk.study._participants import Participants
from skrisk.study._pipelines import Models
from skrisk.study._results import Checks, StudyResults, Validation
from skrisk.study._selection import check, select
from skrisk.study._tables import Tables, bending
from skrisk.study._undersample import compare_subgroups, undersample


def run(people: Participants, settings: dict[str, Any]) -> StudyResults:
    # The whole table has been checked, and no part of it is to be judged again.
    with Table(people.data).settling(), serial_blas():
        return _run(people, settings, Log(bool(settings["verbose"])))


def _run(people: Participants, settings: dict[str, Any], log: Log) -> StudyResults:
    description = describe(people, log)
    people = people.using(description.features)
    if settings["missing"] == "drop":
        people = people.where(people.is_complete)
        people.cohort.require_cases()
    tables = Tables.of(people, log)
    if (imputed := tables.imputed) is not None:
        description = replace(description, n_imputations=len(imputed), chains=imputed.chains)
    ratios = estimate_ratios(tables, log)
    models = Models.of(
        people,
        curves=bending(ratios),
        drop_flagged=False,
        n_resamples=settings["n_resamples"],
        loop={name: settings[name] for name in ("n_jobs", "random_state", "verbose")},
    )
    checks = check_the_full_model(models, settings["drop_flagged"], log)
    models = replace(models, drop_flagged=checks.set_aside is not None)
    selection, models = select(models, tables, log)
    bends = [name for name, shape in selection.shapes.items() if shape == "curve"]
    models = replace(models, curves=[*models.curves, *bends])
    selection, selected = check(selection, models, tables, log), selection.selected_features or []
    associations = associate(tables, ratios, selected, log)
    chosen = list(dict.fromkeys([*selected, *people.exposures]))
    sample = undersample(models, chosen, log)
    subgroups = compare_subgroups(models, tables, chosen, sample, log)
    steps = description, associations, checks, selection, sample, subgroups, validate(models, log)
    return StudyResults(people.roles, settings, log.notes, log.skipped, *steps)


def check_the_full_model(models: Models, drop_flagged: bool, log: Log) -> Checks:
    """Diagnostics are about rows as they were observed, so they use the complete ones."""
    people, found = models.people, Checks()
    if people.is_followed:
        return found
    complete, X = people.where(people.is_complete), models.X[people.is_complete]
    robust = RobustLogistic(weight_kind=people.weight_kind)
    with log.step("robust"):
        complete.require_cases(1)
        found = Checks(fit_with(clone(robust), X, complete.y, **complete.fitting))
    if drop_flagged:
        with log.step("set_aside"):
            people.require_cases(1)
            counts = fit_with(robust, models.X, people.y, **people.fitting).flag_counts_
            found = replace(found, set_aside=counts)
    with log.step("diagnostics"):
        complete.require_cases(1)
        model = fit_with(models.plain(curved=False), X, complete.y, **complete.fitting)
        fits = {"maximum likelihood": model, "robust": found.robust}
        summaries: dict[str, pd.DataFrame] = {k: x.summary() for k, x in fits.items() if x}
        return replace(
            found,
            logistic=model,
            vif=model.vif(),
            linearity=model.linearity_test(),
            summaries=summaries,
        )
    return found


def validate(models: Models, log: Log) -> Validation:
    horizon, validated = models.horizon, {}
    both = {"reduced": models.training(models.lasso())}
    with log.step("validation: full model"):
        models.people.require_cases(1)
        both = {"full": models.training(models.plain())} | both
    for name, model in both.items():
        with log.step(f"validation: {name} model"):
            validated[name] = models.validate(
                validation.bootstrap_validate,
                model,
                n_resamples=models.n_resamples,
                horizon=horizon,
            )
    found = Validation(validated)
    with log.step("comparison"):
        compared = models.validate(validation.compare_models, both, horizon=horizon)
        found = Validation(validated, compared)
        if horizon is not None or not models.people.is_followed:
            held_out = compared.calibration("reduced"), compared.net_benefit("reduced")
            found = Validation(validated, compared, *held_out)
    return found
