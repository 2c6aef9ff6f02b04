"""What scikit-learn's conventions ask of every estimator."""

from skrisk._estimator.all_or_nothing import all_or_nothing
from skrisk._estimator.classifier import Classifier, accuracy
from skrisk._estimator.cohort_step import CohortStep, FitReport
from skrisk._estimator.input import read_features, refuse_design_features
from skrisk._estimator.selector import FrameSelectorMixin
