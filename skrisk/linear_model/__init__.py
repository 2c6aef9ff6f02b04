"""Regression models that take a raw table and answer by variable."""

from skrisk.linear_model._additive import AdditiveCox, AdditiveLogistic
from skrisk.linear_model._bare import bare_model as bare_model
from skrisk.linear_model._cox import Cox
from skrisk.linear_model._logistic import Logistic
from skrisk.linear_model._penalized.adaptive_lasso import AdaptiveLassoCox, AdaptiveLassoLogistic
from skrisk.linear_model._penalized.base import PenalizedModel
from skrisk.linear_model._penalized.elastic_net import ElasticNetCox, ElasticNetLogistic
from skrisk.linear_model._penalized.group_lasso import GroupLassoCox, GroupLassoLogistic
from skrisk.linear_model._regressions import Linear, Poisson
from skrisk.linear_model._robust import RobustLogistic

__all__ = [
    "AdaptiveLassoCox",
    "AdaptiveLassoLogistic",
    "AdditiveCox",
    "AdditiveLogistic",
    "Cox",
    "ElasticNetCox",
    "ElasticNetLogistic",
    "GroupLassoCox",
    "GroupLassoLogistic",
    "Linear",
    "Logistic",
    "PenalizedModel",
    "Poisson",
    "RobustLogistic",
]
