"""Check the full model's assumptions, and validate the reduced model against it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from skrisk import linear_model, validation
from skrisk._cohort import Cohort
from skrisk._pipelines import fit_cohort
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

    def complete_rows() -> Cohort:
        people.having(people.applicable()).require_cases(1)
        return models.cohort.take(people.is_complete)

    with log.attempt("robust") as notes:
        found = Checks(fit_cohort(robust_model(), complete_rows(), notes))
    if drop_flagged:
        with log.attempt("set_aside") as notes:
            people.require_cases(1)
            counts = fit_cohort(robust_model(), models.cohort, notes).flag_counts_
            found = replace(found, set_aside=counts)
    with log.attempt("diagnostics") as notes:
        model = fit_cohort(models.plain(curved=False), complete_rows(), notes)
        labels = people.labels[people.cohort.rows[people.is_complete]]
        fits = {"maximum likelihood": model, "robust": found.robust}
        summaries: dict[str, pd.DataFrame] = {k: x.summary() for k, x in fits.items() if x}
        return replace(
            found,
            logistic=model,
            diagnostics=model.diagnostics().set_axis(labels),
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
        with log.attempt(f"validation: {name} model") as notes:
            validated[name] = models.validate(
                validation.BootstrapValidation,
                model,
                n_resamples=models.n_resamples,
                horizon=horizon,
                notes=notes,
            )
    found = Validation(validated)
    with log.attempt("comparison") as notes:
        compared = models.validate(validation.ModelComparison, both, horizon=horizon, notes=notes)
        found = Validation(validated, compared)
        if "auc" in models.people.cohort.outcome.performance(horizon):
            held_out = compared.calibration("reduced"), compared.net_benefit("reduced")
            found = Validation(validated, compared, *held_out)
    return found
