"""The tables of an epidemiological paper, each from a raw frame in one call."""

from skrisk._inference import ChiSquare
from skrisk._text import format_interval, format_p
from skrisk.epi._building.cohort import BuiltCohort, build_cohort
from skrisk.epi._descriptive.baseline import baseline_table, left_out_table
from skrisk.epi._descriptive.crude import proportion_difference, rate_table
from skrisk.epi._exposure.dose_response import DoseResponse, dose_response
from skrisk.epi._exposure.e_value import EValue, e_value
from skrisk.epi._exposure.exposure_table import exposure_table
from skrisk.epi._exposure.standardized import standardized_means, standardized_risks
from skrisk.epi._exposure.subgroups import subgroup_table
from skrisk.epi._impute import ImputedData, impute
from skrisk.epi._output.disclosure import are_few as are_few
from skrisk.epi._output.disclosure import disclosable as disclosable
from skrisk.epi._output.format import format_table
from skrisk.epi._output.labels import term_labels
from skrisk.epi._output.write import write_tables
from skrisk.epi._regression.ratios import (
    hazard_ratio_table,
    mean_difference_table,
    odds_ratio_table,
    rate_ratio_table,
    risk_ratio_table,
)
from skrisk.epi._sample_size import SampleSize, sample_size
from skrisk.epi._scan.table import scan
from skrisk.epi._scores.points import PointsTable, points_table
from skrisk.epi._stratified.analysis import StratifiedAnalysis, stratified_analysis
from skrisk.epi._stratified.cells import OddsRatio
from skrisk.epi._survival.curves import (
    CumulativeIncidence,
    KaplanMeier,
    cumulative_incidence,
    kaplan_meier,
)
from skrisk.epi._survival.restricted_mean import restricted_mean

__all__ = [
    "BuiltCohort",
    "ChiSquare",
    "CumulativeIncidence",
    "DoseResponse",
    "EValue",
    "ImputedData",
    "KaplanMeier",
    "OddsRatio",
    "PointsTable",
    "SampleSize",
    "StratifiedAnalysis",
    "baseline_table",
    "build_cohort",
    "cumulative_incidence",
    "dose_response",
    "e_value",
    "exposure_table",
    "format_interval",
    "format_p",
    "format_table",
    "hazard_ratio_table",
    "impute",
    "kaplan_meier",
    "left_out_table",
    "mean_difference_table",
    "odds_ratio_table",
    "points_table",
    "proportion_difference",
    "rate_ratio_table",
    "rate_table",
    "restricted_mean",
    "risk_ratio_table",
    "sample_size",
    "scan",
    "standardized_means",
    "standardized_risks",
    "stratified_analysis",
    "subgroup_table",
    "term_labels",
    "write_tables",
]
