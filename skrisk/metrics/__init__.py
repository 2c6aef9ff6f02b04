"""Discrimination, calibration and clinical usefulness of risk predictions, with intervals."""

from skrisk.metrics._auc import AUCComparison, AUCInterval, auc_interval, compare_auc
from skrisk.metrics._calibration import Calibration, calibration
from skrisk.metrics._classification import classification_table, roc_table
from skrisk.metrics._concordance import Concordance, concordance
from skrisk.metrics._net_benefit import net_benefit
from skrisk.metrics._risk_quantile import QuantileOddsRatio, risk_quantile_odds_ratio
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
