"""Checks of a model and its variables on resamples, with every step refitted inside each."""

from skrisk._pipelines import Recalibrated
from skrisk.validation._boosting import BoostingConfirmation, confirm_with_boosting
from skrisk.validation._bootstrap import BootstrapValidation, bootstrap_validate
from skrisk.validation._comparison import ModelComparison, compare_models
from skrisk.validation._engine import Resampling
from skrisk.validation._external import ExternalValidation, external_validate
from skrisk.validation._external_means import ExternalRegression
from skrisk.validation._interactions import InteractionScreen, screen_interactions
from skrisk.validation._ranking import FactorRanking, rank_factors
from skrisk.validation._split_inference import SplitInference, split_inference
from skrisk.validation._stability import Stability, stability
from skrisk.validation._subgroups import subgroup_levels as subgroup_levels
from skrisk.validation._tracing import coefficient_shares

__all__ = [
    "BoostingConfirmation",
    "BootstrapValidation",
    "ExternalRegression",
    "ExternalValidation",
    "FactorRanking",
    "InteractionScreen",
    "ModelComparison",
    "Recalibrated",
    "Resampling",
    "SplitInference",
    "Stability",
    "bootstrap_validate",
    "coefficient_shares",
    "compare_models",
    "confirm_with_boosting",
    "external_validate",
    "rank_factors",
    "screen_interactions",
    "split_inference",
    "stability",
]
