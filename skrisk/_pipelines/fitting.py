"""Fit any estimator, handing weights and clusters to each of its steps that takes them."""

from inspect import signature
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skrisk._outcomes import kind_of
from skrisk._pipelines.walk import is_idle, is_sampler, own_params, parts
from skrisk._typing import Floats, Ints, TableLike, VectorLike
from skrisk.exceptions import InputError


def fit_with(
    estimator: Any,
    X: TableLike,
    y: VectorLike,
    *,
    weights: Floats | None = None,
    cluster: Ints | None = None,
) -> Any:
    """Fit ``estimator`` in place and return it. Its last step has to take any ``weights``."""
    has_design = weights is not None or cluster is not None or _needs_weights(y)
    if has_design and any(is_sampler(step) for _, step in getattr(estimator, "steps", ())):
        return _fit_through_samplers(estimator, X, y, weights, cluster)
    estimator.fit(X, y, **_keywords(estimator, weights, cluster, is_last=True))
    return estimator


def _needs_weights(y: VectorLike) -> bool:
    """Whether only weights undo a sampler's work, as no offset does in a hazard."""
    return not kind_of(y).measures[0].survives_undersampling


def splits_by_group(cv: Any) -> bool:
    is_splitter = hasattr(cv, "split") and hasattr(cv, "get_metadata_routing")
    return is_splitter and bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def _keywords(
    estimator: Any, weights: Floats | None, cluster: Ints | None, *, is_last: bool
) -> dict[str, Any]:
    """The keywords of ``estimator.fit`` that take the weights and clusters to its parts."""
    if is_idle(estimator) or (weights is None and cluster is None):
        return {}
    is_routed = get_config()["enable_metadata_routing"]
    if isinstance(estimator, Pipeline) and not is_routed:
        return _step_keywords(estimator, weights, cluster, is_last)
    accepted, params = signature(estimator.fit).parameters, own_params(estimator)
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    found: dict[str, Any] = {}
    if "cluster" in accepted:
        found["cluster"] = cluster
    elif is_routed:
        wanted = get_routing_for_object(estimator).consumes("fit", ["cluster"])
        found = dict.fromkeys(wanted, cluster)
        if any(splits_by_group(own_params(part).get("cv")) for part in _without_cluster(estimator)):
            found["groups"] = cluster
    elif splits_by_group(params.get("cv")):
        found["groups"] = cluster
    if not is_routed and {"estimator", "refit", "error_score"} <= set(params):
        # A search passes keywords on to the estimator that it tunes.
        found |= _keywords(params["estimator"], weights, cluster, is_last=is_last)
    elif "sample_weight" in accepted or (is_last and is_open):
        found["sample_weight"] = weights
    elif is_last and weights is not None:
        raise InputError(
            f"{type(estimator).__name__} does not take sample_weight. Use an estimator that does, "
            "or leave the weights out."
        )
    return {key: value for key, value in found.items() if value is not None}


def _without_cluster(estimator: Any) -> list[Any]:
    fitted = (part for part in parts(estimator) if hasattr(part, "fit"))
    return [part for part in fitted if "cluster" not in signature(part.fit).parameters]


def _step_keywords(
    pipeline: Any, weights: Floats | None, cluster: Ints | None, is_last: bool
) -> dict[str, Any]:
    found, last = dict[str, Any](), pipeline.steps[-1][1]
    for name, step in pipeline.steps:
        if is_sampler(step):
            # Only ``fit_with`` can follow rows through a sampler, and a search does not call it.
            if weights is not None:
                raise _lost_weights(step, "inside another estimator")
            break
        own = _keywords(step, weights, cluster, is_last=is_last and step is last)
        found |= {f"{name}__{key}": value for key, value in own.items()}
    return found


def _fit_through_samplers(
    pipeline: Any, X: TableLike, y: VectorLike, weights: Floats | None, cluster: Ints | None
) -> Any:
    """imbalanced-learn's pipeline would hand later steps the weights of rows that are gone."""
    for _, step in pipeline.steps[:-1]:
        if is_sampler(step):
            accepted = signature(step.fit_resample).parameters
            given = {"sample_weight": weights, "cluster": cluster}
            X, y = step.fit_resample(X, y, **{key: given[key] for key in given if key in accepted})
            rows = getattr(step, "sample_indices_", None)
            if rows is None and weights is not None:
                raise _lost_weights(step, "that does not set sample_indices_")
            weights = None if weights is None else weights[rows]
            if _needs_weights(y):
                weights = getattr(step, "sample_weight_", weights)
            cluster = None if cluster is None or rows is None else cluster[rows]
        elif not is_idle(step):
            X = step.fit_transform(X, y, **_keywords(step, weights, cluster, is_last=False))
    fit_with(pipeline.steps[-1][1], X, y, weights=weights, cluster=cluster)
    return pipeline


def _lost_weights(sampler: Any, where: str) -> InputError:
    return InputError(
        f"sample_weight cannot follow the rows through {type(sampler).__name__}, a sampler "
        f"{where}. Use ResampledClassifier with a sampler that keeps whole rows, or leave the "
        "weights out."
    )
