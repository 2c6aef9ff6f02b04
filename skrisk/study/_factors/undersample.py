"""The published protocol: a model of a representative undersample, overall and by subgroup."""

from dataclasses import replace
from typing import Any

import pandas as pd

from skrisk import metrics, validation
from skrisk._pipelines import fit_with
from skrisk._terms import INTERCEPT
from skrisk.exceptions import InputError
from skrisk.inspection import Importance, pdp_importance
from skrisk.sampling import RepresentativeUnderSampler, ResampledClassifier
from skrisk.study._factors.results import CASES_PER_TERM, Selection, Subgroups, Undersample
from skrisk.study._pipelines import Models
from skrisk.study._steps import Log
from skrisk.study._tables import Tables

_LEAST_CASES = 10
_SHORTLIST = 6


def _chosen(selection: Selection, models: Models) -> list[str]:
    return list(dict.fromkeys([*(selection.selected_features or []), *models.people.exposures]))


def fit_undersample(models: Models, selection: Selection, log: Log) -> Undersample:
    people, found, chosen = models.people, Undersample(), _chosen(selection, models)
    supports_all = people.supports(CASES_PER_TERM)
    with log.attempt("undersample"):
        if not (supports_all or chosen):
            raise InputError(
                "No variable was selected, and there are too few cases or controls for a "
                f"model of all {people.n_terms:,} terms."
            )
        ranked = models if supports_all else models.on(people.using(chosen))
        ranked.people.require_cases(1, _LEAST_CASES)
        fitted, sampler, model = _fit(ranked)
        whole = fit_with(ranked.plain(), ranked.X, people.y, **people.fitting)
        fits = {"whole cohort": whole.summary(), "undersample": model.summary()}
        ratios = pd.concat(fits, axis=1).drop(INTERCEPT, errors="ignore")
        found = Undersample(
            fitted,
            sampler,
            sampler.balance_,
            _importance(fitted, ranked, scale="logit"),
            _importance(fitted, ranked, horizon=models.horizon),
            ratios,
        )
    if not people.roles.measure.survives_undersampling:
        return found
    with log.attempt("classification"):
        # Variables chosen on all rows would flatter held-out figures, so the lasso is refitted.
        model = models.plain() if supports_all else models.lasso()
        return replace(found, classification=_classify(models, model))
    return found


def _fit(models: Models) -> tuple[Any, Any, Any]:
    """The pipeline for raw rows, its sampler, and the model of the sample."""
    people, seed = models.people, models.loop["random_state"]
    if people.roles.measure.survives_undersampling:
        fitted = models.fitted(ResampledClassifier(models.plain(), random_state=seed))
        return fitted, fitted["model"].sampler_, fitted["model"].estimator_
    # All events stay, and the others are weighted up, so that hazards are those of the cohort.
    sampler, (weights, cluster) = (
        RepresentativeUnderSampler(random_state=seed),
        people.fitting.values(),
    )
    X, y = sampler.fit_resample(models.X, people.y, sample_weight=weights, cluster=cluster)
    model = models.plain().set_params(weight_kind="sampling")
    fit_with(model, X, y, weights=sampler.sample_weight_, cluster=sampler.cluster_)
    return models.for_raw_rows(model), sampler, model


def _importance(fitted: Any, models: Models, **options: Any) -> Importance:
    weights = models.people.fitting["weights"]
    return pdp_importance(fitted["model"], models.X, sample_weight=weights, **options)


def _classify(models: Models, model: Any) -> pd.DataFrame:
    both = {"whole": models.training(model), "sample": models.training(ResampledClassifier(model))}
    held_out = models.validate(validation.compare_models, both)
    design = {"sample_weight": held_out.sample_weight, "cluster": held_out.groups}
    cuts: dict[str, tuple[str, dict[str, Any]]] = {
        "whole cohort, cut at 0.5": ("whole", {"threshold": 0.5}),
        "whole cohort, cut at the prevalence": ("whole", {}),
        "undersampled": ("sample", {}),
    }
    tables = {
        label: metrics.classification_table(held_out.y, held_out.predictions[name], **cut, **design)
        for label, (name, cut) in cuts.items()
    }
    return pd.concat(tables, names=["model"])


def compare_subgroups(
    models: Models, tables: Tables, selection: Selection, undersample: Undersample, log: Log
) -> Subgroups:
    people = models.people
    if (by := people.roles.by) is None:
        return Subgroups()
    chosen = [name for name in _chosen(selection, models) if name != by]
    ranking = [] if undersample.importance is None else undersample.importance.importances.index
    others = [name for name in ranking if name != by and name not in chosen]
    shortlist = people.using(chosen + others[: max(0, _SHORTLIST - len(chosen))])
    levels = people.data[by].array[people.cohort.rows]
    is_case = pd.Series(people.cohort.outcome.events.astype(int))
    sizes = is_case.groupby(levels, observed=True).agg(n="size", cases="sum")
    sizes.index = pd.Index(list(sizes.index), name=by)
    if not shortlist.features:
        log.skipped["subgroups"] = "No variable was selected or ranked."
        return Subgroups(sizes)
    fits, ranked, ratios = {}, {}, None
    for level in sizes.index:
        with log.attempt(f"subgroups: {level}"):
            members = shortlist.where(levels == level)
            members.require_cases(CASES_PER_TERM, _LEAST_CASES)
            fits[level] = _fit(own := models.on(members))[0]
            ranked[level] = _importance(fits[level], own, scale="logit")
    if chosen:
        with log.attempt(f"subgroup_{people.roles.measure.name}s"):
            people.using(chosen).require_cases(1)
            ratios = tables.ratios(chosen, by=by)
    return Subgroups(sizes, fits, ranked, ratios)
