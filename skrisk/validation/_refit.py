"""Fit a seeded copy of any estimator on some of a cohort's rows, and read its predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from skrisk._cohort import Cohort
from skrisk._pipelines import event_scores, fit_with, is_ours, is_sampler, own_params, parts, seeded
from skrisk._typing import Floats, Ints
from skrisk.exceptions import InputError


def refit(estimator: Any, cohort: Cohort, rows: Ints | None, rng: np.random.Generator) -> Any:
    """Fit a seeded copy on ``rows``, or on all."""
    if rows is None:
        return _fit(seeded(estimator, rng), cohort, cohort, cohort.sampling.units)
    return _fit(seeded(estimator, rng), cohort, cohort.take(rows), cohort.sampling.units[rows])


@contextmanager
def refit_drawn(
    estimator: Any, cohort: Cohort, counts: Ints, rng: np.random.Generator
) -> Iterator[Any]:
    """Fit a seeded copy on a resample that holds each row so many times.

    The resample is held while the copy is used: memory that lies free for long is slow to get back.
    """
    model = seeded(estimator, rng)
    if not cohort.sampling.is_complex and counts.max() > 1 and _takes_counts(model):
        # The same fit as on repeated rows, from 63% as many.
        part = cohort.take(rows := np.flatnonzero(counts))
        yield _fit(model, cohort, part, rows, counts[rows].astype(float))
        return
    part = cohort.take(rows := np.repeat(np.arange(len(counts)), counts))
    # A cluster that is drawn twice stands for two clusters of the population.
    copy = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    yield _fit(model, cohort, part, cohort.sampling.units[rows] + copy * cohort.n_rows)


def _fit(
    model: Any, cohort: Cohort, part: Cohort, units: Ints, counts: Floats | None = None
) -> Any:
    if part.outcome.lacking():
        raise InputError("The training rows have only one class.")
    weights = counts if part.weights.are_frequencies else part.weights.values
    for step in parts(model):
        if weights is not None and "weight_kind" in own_params(step):
            step.weight_kind = "sampling" if counts is None else "counts"
    cluster = units if cohort.sampling.is_clustered else None
    with cohort.table.settling():
        return fit_with(
            model, part.table.source, part.outcome.labels, weights=weights, cluster=cluster
        )


def _takes_counts(model: Any) -> bool:
    """Whether every step is one of skrisk's for which a weight of 2 is a repeated row."""
    steps = [part for part in parts(model) if not isinstance(part, Pipeline)]
    return bool(steps) and all(
        is_ours(step) and not is_sampler(step) and "estimator" not in own_params(step)
        for step in steps
    )


def predict_scores(model: Any, cohort: Cohort, horizon: float | None) -> Floats:
    """The risk of the event or, from a model without risks, a score that rises with it."""
    with cohort.table.settling():
        return event_scores(model, cohort.table.source, cohort.outcome.event_column, horizon)


def holds_out_rows(estimator: Any) -> bool:
    """Whether any part of the estimator tests itself on some of its own training rows."""
    return any(_holds_out(part) for part in parts(estimator))


def _holds_out(part: Any) -> bool:
    params = own_params(part)
    if "cv" in params and "criterion" in params:
        is_fixed = params.get("alpha") is not None or params.get("max_features") is not None
        return bool(params["criterion"] == "cv" and not is_fixed)
    if isinstance(part, SVC | NuSVC):
        return params.get("probability") is True
    stops_early = params.get("early_stopping", params.get("n_iter_no_change"))
    return "cv" in params or bool(stops_early and params.get("validation_fraction"))
