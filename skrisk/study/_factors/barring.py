"""Bar from the lasso what multiple imputation does not support, in the cohort and its resamples.

The lasso sees singly imputed values. A variable can then stand in for what is missing in another,
and missingness that goes with the outcome can give one an effect, or non-linearity.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skrisk._pipelines import Chain
from skrisk._text import Notes
from skrisk._typing import Floats
from skrisk.study._pipelines import Models
from skrisk.study._tables import Tables

# The lasso asks for about p < 0.005, so what it rightly selects passes this after imputation.
_SUPPORTED = 0.05
_MOST_ROUNDS = 4
_RESAMPLED_IMPUTATIONS = 5


def fit_supported(models: Models, tables: Tables, notes: Notes) -> tuple[Any, Models]:
    """The lasso's pipeline, and models that repeat the barring in resamples if it barred any."""
    refitter = models.refitter(models.lasso(), notes)
    barred, fitted = models, refitter.model
    if tables.imputed is not None and len(tables.imputed) > 1:
        fitted, barred = _bar(models, tables, fitted, lambda x: x.refitter(x.lasso(), notes).model)
    pipeline = models.for_raw_rows(Chain.of(fitted).model)
    if tables.imputed is None or not (barred.banned or barred.straight):
        return pipeline, replace(models, selected=refitter)
    rng, rows = np.random.default_rng(0), models.people.cohort.rows
    few = tables.imputed.head(_RESAMPLED_IMPUTATIONS)

    def revise(model: Any, times: Floats) -> Any:
        def fit(own: Models) -> Any:
            return replace(refitter, estimator=own.training(own.lasso())).resample(times, rng)

        by_row = np.bincount(rows, times).astype(float)
        drawn = few.then(lambda cohort: cohort.drawn(by_row[cohort.rows]))
        return _bar(models, replace(tables, imputed=drawn), model, fit)[0]

    return pipeline, replace(barred, selected=replace(refitter, model=fitted, revise=revise))


def _bar(
    models: Models, tables: Tables, fitted: Any, fit: Callable[[Models], Any]
) -> tuple[Any, Models]:
    for _ in range(_MOST_ROUNDS):
        banned, straight = _unsupported(Chain.of(fitted).model, tables)
        if not (banned or straight):
            break
        models = replace(models, banned=models.banned + banned, straight=models.straight + straight)
        fitted = fit(models)
    return fitted, models


def _unsupported(lasso: Any, tables: Tables) -> tuple[list[str], list[str]]:
    """The selected variables, and the splines, that fail their pooled Wald test."""
    kept = lasso.selected_features_.tolist()
    if not kept or not tables.people.using(kept).supports(1):
        return [], []
    curved = [name for name, shape in getattr(lasso, "shapes_", {}).items() if shape == "curve"]
    gated = tables.imputed.with_gates(kept) if tables.imputed else kept
    analysis = tables.analysis(gated, splines={name: tables.people.knots[name] for name in curved})
    model = analysis.fit(analysis.design(kept, curved))

    def fails(name: str, first: int) -> bool:
        own = model.slice_of(name)
        return model.slopes.test(slice(own.start + first, own.stop)).p > _SUPPORTED

    banned = [name for name in kept if fails(name, 0)]
    return banned, [name for name in curved if name not in banned and fails(name, 1)]
