"""Regression models that take a raw table and answer by variable."""

from skrisk.linear_model._additive import AdditiveCox, AdditiveLogistic
from skrisk.linear_model._bare import bare_model as bare_model
from skrisk.linear_model._cox import Cox
from skrisk.linear_model._logistic import Logistic
from skrisk.linear_model._penalized.adaptive_lasso import (
    AdaptiveLassoCox,
    AdaptiveLassoLinear,
    AdaptiveLassoLogistic,
    AdaptiveLassoPoisson,
)
from skrisk.linear_model._penalized.base import PenalizedModel
from skrisk.linear_model._penalized.elastic_net import (
    ElasticNetCox,
    ElasticNetLinear,
    ElasticNetLogistic,
    ElasticNetPoisson,
)
from skrisk.linear_model._penalized.group_lasso import (
    GroupLassoCox,
    GroupLassoLinear,
    GroupLassoLogistic,
    GroupLassoPoisson,
)
from skrisk.linear_model._regressions import Linear, Poisson
from skrisk.linear_model._robust import RobustLogistic

__all__ = [
    "AdaptiveLassoCox",
    "AdaptiveLassoLinear",
    "AdaptiveLassoLogistic",
    "AdaptiveLassoPoisson",
    "AdditiveCox",
    "AdditiveLogistic",
    "Cox",
    "ElasticNetCox",
    "ElasticNetLinear",
    "ElasticNetLogistic",
    "ElasticNetPoisson",
    "GroupLassoCox",
    "GroupLassoLinear",
    "GroupLassoLogistic",
    "GroupLassoPoisson",
    "Linear",
    "Logistic",
    "PenalizedModel",
    "Poisson",
    "RobustLogistic",
]
