"""Check the full model's assumptions, and validate the reduced model against it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn import clone

from skrisk import linear_model, validation
from skrisk._pipelines import fit_with
from skrisk.study._factors.results import Checks
from skrisk.study._participants import Participants
from skrisk.study._pipelines import Models
from skrisk.study._results import Validation
from skrisk.study._steps import Log


def prepare_models(
    people: Participants, ratios: pd.DataFrame | None, settings: Mapping[str, Any], log: Log
) -> tuple[Models, Checks]:
    """The models, with the splines that the ratios needed, and the checks of the full one."""
    models = Models.of(
        people,
        curves=[] if ratios is None else list(ratios.attrs.get("curves", ())),
        drop_flagged=False,
        n_resamples=settings["n_resamples"],
        loop={name: settings[name] for name in ("n_jobs", "random_state", "verbose")},
    )
    checks = _check_the_full_model(models, settings["drop_flagged"], log)
    return replace(models, drop_flagged=checks.set_aside is not None), checks


def _check_the_full_model(models: Models, drop_flagged: bool, log: Log) -> Checks:
    """Diagnostics are about rows as they were observed, so they use the complete ones."""
    people, found = models.people, Checks()
    if not (robust_model := getattr(linear_model, f"Robust{people.roles.words.model}", None)):
        return found
    complete, X = people.where(people.is_complete), models.X[people.is_complete]
    robust = robust_model(weight_kind=people.weight_kind)
    with log.attempt("robust"):
        complete.require_cases(1)
        found = Checks(fit_with(clone(robust), X, complete.y, **complete.fitting))
    if drop_flagged:
        with log.attempt("set_aside"):
            people.require_cases(1)
            counts = fit_with(robust, models.X, people.y, **people.fitting).flag_counts_
            found = replace(found, set_aside=counts)
    with log.attempt("diagnostics"):
        complete.require_cases(1)
        model = fit_with(models.plain(curved=False), X, complete.y, **complete.fitting)
        fits = {"maximum likelihood": model, "robust": found.robust}
        summaries: dict[str, pd.DataFrame] = {k: x.summary() for k, x in fits.items() if x}
        return replace(
            found,
            logistic=model,
            diagnostics=model.diagnostics(),
            vif=model.vif(),
            linearity=model.linearity_test(),
            summaries=summaries,
        )
    return found


def validate(models: Models, log: Log) -> Validation:
    horizon, validated = models.horizon, {}
    both = {"reduced": models.training(models.lasso())}
    with log.attempt("validation: full model"):
        models.people.require_cases(1)
        both = {"full": models.training(models.plain())} | both
    for name, model in both.items():
        with log.attempt(f"validation: {name} model"):
            validated[name] = models.validate(
                validation.bootstrap_validate,
                model,
                n_resamples=models.n_resamples,
                horizon=horizon,
            )
    found = Validation(validated)
    with log.attempt("comparison"):
        compared = models.validate(validation.compare_models, both, horizon=horizon)
        found = Validation(validated, compared)
        if "auc" in models.people.cohort.outcome.performance(horizon):
            held_out = compared.calibration("reduced"), compared.net_benefit("reduced")
            found = Validation(validated, compared, *held_out)
    return found
