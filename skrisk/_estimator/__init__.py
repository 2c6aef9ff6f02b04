"""What scikit-learn's conventions ask of every estimator."""

from skrisk._estimator.cohort_step import CohortStep, FitReport, FitTogether
from skrisk._estimator.conventions import (
    Classifier,
    accuracy,
    all_or_nothing,
    read_features,
    refuse_design_features,
)
from skrisk._estimator.selector import FrameSelectorMixin
