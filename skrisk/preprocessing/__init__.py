"""Screen columns and impute missing values before modelling."""

from skrisk.preprocessing._imputer import FrameImputer
from skrisk.preprocessing._screen import FeatureScreen

__all__ = ["FeatureScreen", "FrameImputer"]
