from . import (
    datasets,
    epi,
    exceptions,
    inspection,
    linear_model,
    metrics,
    plot,
    preprocessing,
    sampling,
    study,
    validation,
)
from ._model_file import LoadedModel, load_model, save_model
from ._outcomes import follow_up
from ._version import __version__
from .inspection import PDPImportance, PDPSelector, pdp_importance
from .linear_model import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    AdditiveCox,
    AdditiveLogistic,
    Cox,
    ElasticNetCox,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    Linear,
    Logistic,
    Poisson,
    RobustLogistic,
)
from .preprocessing import FeatureScreen
from .sampling import RepresentativeUnderSampler, ResampledClassifier
from .study import RiskFactorStudy

__all__ = [
    "AdaptiveLassoCox",
    "AdaptiveLassoLogistic",
    "AdditiveCox",
    "AdditiveLogistic",
    "Cox",
    "ElasticNetCox",
    "ElasticNetLogistic",
    "FeatureScreen",
    "GroupLassoCox",
    "GroupLassoLogistic",
    "Linear",
    "LoadedModel",
    "Logistic",
    "PDPImportance",
    "PDPSelector",
    "Poisson",
    "RepresentativeUnderSampler",
    "ResampledClassifier",
    "RiskFactorStudy",
    "RobustLogistic",
    "__version__",
    "datasets",
    "epi",
    "exceptions",
    "follow_up",
    "inspection",
    "linear_model",
    "load_model",
    "metrics",
    "pdp_importance",
    "plot",
    "preprocessing",
    "sampling",
    "save_model",
    "study",
    "validation",
]
