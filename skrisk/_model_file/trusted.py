"""The types that a fitted model is made of, for loaders that take only those they are told of."""

from importlib import import_module

from sklearn.base import BaseEstimator

_PUBLIC = "linear_model", "preprocessing", "sampling", "inspection"
# These define what estimators hold. All of it is plain data.
_PARTS = (
    *("_terms.kinds", "_terms.model_terms", "_inference.predictor", "_inference.baseline"),
    *("_checks.skip_patterns", "preprocessing._fill", "sampling._correction", "sampling._strata"),
    *("_pipelines.flat", "_pipelines.predictions", "_model_file.loaded"),
)


def trusted_types() -> list[str]:
    """List the types of skrisk that skops, and MLflow through it, must trust to load a model.

    Returns
    -------
    list of str
        The estimators and their fitted parts, under this release's names.

    Examples
    --------
    >>> from skrisk import trusted_types
    >>> "skrisk.linear_model._logistic.Logistic" in trusted_types()
    True
    """
    found = set()
    for name in (*_PUBLIC, *_PARTS):
        module = import_module(f"skrisk.{name}")
        classes = (x for x in vars(module).values() if isinstance(x, type))
        for own in (x for x in classes if x.__module__.startswith(module.__name__)):
            if name in _PARTS or issubclass(own, BaseEstimator):
                found.add(f"{own.__module__}.{own.__qualname__}")
    return sorted(found)
