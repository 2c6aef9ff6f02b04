"""The one walk through pipelines, searches and meta-estimators."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from skrisk._typing import Seed, TableLike


def own_params(part: Any) -> dict[str, Any]:
    return part.get_params(deep=False) if hasattr(part, "get_params") else {}


def parts(value: Any) -> Iterator[Any]:
    """Every estimator and splitter that a fit of ``value`` would use, also in a search's grid."""
    if isinstance(value, type | str | bytes | FrozenEstimator) or hasattr(value, "is_frozen"):
        return
    if hasattr(value, "get_params") or hasattr(value, "get_n_splits"):
        yield value
        value = own_params(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item)


def seeded(original: Any, seed: Seed | np.random.Generator) -> Any:
    """Copy an estimator or splitter, and seed each ``random_state`` inside it that is None."""
    copy = clone(original, safe=False)
    for part in parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = (
                int(seed.integers(2**31)) if isinstance(seed, np.random.Generator) else seed
            )
        # Working in place would change the user's table, and with it every later resample.
        if getattr(part, "copy", True) is False:
            part.copy = True
    return copy


@dataclass(frozen=True, eq=False)
class Chain:
    """A fitted estimator as the steps that a new row passes through.

    Attributes
    ----------
    transformers : list
        In order. Samplers change only training rows, so they are not among them.
    model : estimator
        The last step.
    wrappers : list of (int, estimator)
        What shifts the model's risks or cuts them, as ``ResampledClassifier`` does, with the
        number of transformers that come before it.
    """

    transformers: list[Any]
    model: Any
    wrappers: list[tuple[int, Any]]

    @classmethod
    def of(cls, fitted: Any) -> "Chain":
        found: list[Any] = []
        wrappers = []
        for layer in _layers(fitted):
            if _is_wrapper(layer):
                wrappers.append((len(found), layer))
            else:
                found.append(layer)
        return cls(found[:-1], found[-1], wrappers)

    def transform(self, X: TableLike) -> TableLike:
        """The rows as the model sees them."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def steps(fitted: Any) -> list[Any]:
    """The steps that act on a new row; none for "drop", "passthrough" or a sampler."""
    return [layer for layer in _layers(fitted) if not _is_wrapper(layer)]


def leaves(estimator: Any) -> list[Any]:
    """The steps of a pipeline, and of any inside it, that are fitted; else the estimator alone."""
    if isinstance(estimator, Pipeline):
        return [leaf for _, step in estimator.steps for leaf in leaves(step)]
    return [] if is_idle(estimator) else [estimator]


def members(model: Any) -> list[Any]:
    """The fitted estimators through which a calibrated, voting or stacked model sees its input."""
    found = [pair.estimator for pair in getattr(model, "calibrated_classifiers_", [])]
    if not getattr(model, "passthrough", False):
        found += getattr(model, "named_estimators_", {}).values()
    return [member for member in found if steps(member)]


def is_ours(part: Any) -> bool:
    return type(part).__module__.startswith("skrisk.")


def keeps_cells(transformer: Any) -> bool:
    """Whether it only picks columns or imputes, as selectors and all of skrisk's own do."""
    is_plain = is_ours(transformer) and not getattr(transformer, "indicators_", None)
    return is_plain or isinstance(transformer, SelectorMixin)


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


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def is_idle(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _layers(fitted: Any) -> Iterator[Any]:
    if isinstance(fitted, FrozenEstimator):
        yield from _layers(fitted.estimator)
    elif hasattr(fitted, "best_estimator_"):
        yield from _layers(fitted.best_estimator_)
    elif isinstance(fitted, Pipeline):
        for step in leaves(fitted):
            yield from _layers(step)
    elif not (is_idle(fitted) or is_sampler(fitted)):
        yield fitted
        if _is_wrapper(fitted):
            yield from _layers(fitted.estimator_)


def _is_wrapper(fitted: Any) -> bool:
    is_threshold = isinstance(fitted, FixedThresholdClassifier | TunedThresholdClassifierCV)
    return is_threshold or hasattr(fitted, "correction_")
