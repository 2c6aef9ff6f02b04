"""Keyword options that several functions share, each declared and documented once."""

from skrisk._options.arrays import (
    ESTIMATES,
    MODEL_PARAMETERS,
    PREDICTIONS,
    CaseOptions,
    MetricOptions,
    RowOptions,
)
from skrisk._options.documented import Option, documented, only
from skrisk._options.tables import (
    COLUMNS,
    CoxOptions,
    ExposureOptions,
    FollowUpOptions,
    HazardRatioOptions,
    ImputationOptions,
    MatchedOptions,
    MeasureOptions,
    MissingOptions,
    OddsRatioOptions,
    OutcomeOptions,
    RatioOptions,
    ReadingOptions,
    RegressionOptions,
    RestrictedMeanOptions,
    RiskOptions,
    SamplingOptions,
    ScanOptions,
    ScanStudyOptions,
    TableOptions,
    VarianceOptions,
)
