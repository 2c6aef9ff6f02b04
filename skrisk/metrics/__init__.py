"""Discrimination, calibration and clinical usefulness of risk predictions, with intervals."""

from skrisk.metrics._calibration import Calibration, calibration
from skrisk.metrics._decisions import (
    QuantileOddsRatio,
    classification_table,
    net_benefit,
    risk_quantile_odds_ratio,
    roc_table,
)
from skrisk.metrics._discrimination import (
    AUCComparison,
    AUCInterval,
    Concordance,
    auc_interval,
    compare_auc,
    concordance,
)
from skrisk.metrics._scorers import Scorer, get_scorer

__all__ = [
    "AUCComparison",
    "AUCInterval",
    "Calibration",
    "Concordance",
    "QuantileOddsRatio",
    "Scorer",
    "auc_interval",
    "calibration",
    "classification_table",
    "compare_auc",
    "concordance",
    "get_scorer",
    "net_benefit",
    "risk_quantile_odds_ratio",
    "roc_table",
]
