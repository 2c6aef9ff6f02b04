"""A fitted model made from its predictor alone, as a model file needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._inference import Predictor
from skrisk.linear_model._base import LinearModel
from skrisk.linear_model._cox_model import CoxModel
from skrisk.linear_model._logistic_model import LogisticModel
from skrisk.linear_model._regression_model import ContinuousModel, CountModel

_MODELS: dict[str, type[LinearModel]] = {
    "logistic": LogisticModel,
    "cox": CoxModel,
    "linear": ContinuousModel,
    "poisson": CountModel,
}


def bare_model(family: str, predictor: Predictor, classes: NDArray[Any] | None) -> LinearModel:
    model, names = _MODELS[family](), predictor.design.names
    model._adopt(predictor)
    model.n_features_in_ = len(names)
    if names:
        model.feature_names_in_ = np.array(names, dtype=object)
    if classes is not None:
        model.classes_ = classes
    return model
