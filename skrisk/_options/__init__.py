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
    BaselineOptions,
    CoxOptions,
    ExposureOptions,
    FollowUpOptions,
    HazardRatioOptions,
    ImputationOptions,
    MatchedOptions,
    MeasureOptions,
    MissingOptions,
    OddsRatioOptions,
    ProportionOptions,
    RateOptions,
    RatioOptions,
    ReadingOptions,
    RegressionOptions,
    RiskOptions,
    SamplingOptions,
    ScanOptions,
    ScanStudyOptions,
    StratifiedOptions,
    TableOptions,
    VarianceOptions,
)
