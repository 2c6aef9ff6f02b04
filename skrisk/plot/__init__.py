"""Plots of results. Each takes a result and an optional ``ax``, and returns the axes."""

from skrisk.plot._diagnostics import (
    coefficient_path,
    criterion_path,
    imputation_chains,
    influence,
    schoenfeld_residuals,
)
from skrisk.plot._effects import contributions, dose_response, effects, shapes
from skrisk.plot._estimates import (
    factor_ranking,
    forest,
    rates,
    restricted_mean,
    standardized_risks,
)
from skrisk.plot._flow import flow
from skrisk.plot._performance import (
    calibration,
    decision_curve,
    external_validation,
    model_comparison,
    precision_recall,
    roc,
)
from skrisk.plot._scan import heat_map, manhattan, p_value_quantiles, volcano
from skrisk.plot._survival import cumulative_incidence, kaplan_meier
from skrisk.plot._variables import balance, importance, overlap, partial_dependence, stability

__all__ = [
    "balance",
    "calibration",
    "coefficient_path",
    "contributions",
    "criterion_path",
    "cumulative_incidence",
    "decision_curve",
    "dose_response",
    "effects",
    "external_validation",
    "factor_ranking",
    "flow",
    "forest",
    "heat_map",
    "importance",
    "imputation_chains",
    "influence",
    "kaplan_meier",
    "manhattan",
    "model_comparison",
    "overlap",
    "p_value_quantiles",
    "partial_dependence",
    "precision_recall",
    "rates",
    "restricted_mean",
    "roc",
    "schoenfeld_residuals",
    "shapes",
    "stability",
    "standardized_risks",
    "volcano",
]
