"""The input layer: the only place that knows frames, text, outcome codings and weights."""

from skrisk._design.all_or_nothing import all_or_nothing
from skrisk._design.assembly import as_configured, as_pandas, shaped_like
from skrisk._design.bands import FEW_VALUES, MOST_BANDS, Bands, Distribution, read_values, written
from skrisk._design.classifier import Classifier, accuracy
from skrisk._design.cohort import Cohort, RowCounts
from skrisk._design.columns import SAS_ZERO, Column, Factor, NotAVariableError, Numeric, label_of
from skrisk._design.design import INTERCEPT, Design, Interactions, require_distinct_terms
from skrisk._design.estimator_input import read_features, refuse_design_features
from skrisk._design.fit_terms import FitTerms
from skrisk._design.followed import TIME_TOLERANCE, FollowUp, follow_up
from skrisk._design.knots import Splines, quantile_knots
from skrisk._design.limits import MAX_LEVELS, require_square_fits
from skrisk._design.matched_sets import refuse_sets_as_factors, warn_of_sets
from skrisk._design.missing_codes import refuse_codes, warn_of_codes
from skrisk._design.outcome import (
    Binary,
    binary_labels,
    class_labels,
    event_indicator,
    event_position,
    is_follow_up,
    predicted_class,
)
from skrisk._design.partitioned import empty_like, gathered, lazily
from skrisk._design.readers import is_dask, read_numbers, read_vector, require_aligned
from skrisk._design.refill import refilled
from skrisk._design.roles import Columns, crossed, is_complete, read_strata
from skrisk._design.row_labels import row_labels
from skrisk._design.scales import require_usable_scale
from skrisk._design.selector import FrameSelectorMixin
from skrisk._design.substitution import native_column, stored_cells, with_cells, with_numbers
from skrisk._design.survey import Survey, read_clusters
from skrisk._design.table import MissingCodes, References, Table, column_position
from skrisk._design.table_views import ColumnTable
from skrisk._design.terms import (
    FactorTerm,
    InteractionTerm,
    MainTerm,
    NumberTerm,
    OmittedTerm,
    SplineTerm,
    Term,
    Values,
)
from skrisk._design.weights import Weights, quantiles, read_weights

__all__ = [
    "FEW_VALUES",
    "INTERCEPT",
    "MAX_LEVELS",
    "MOST_BANDS",
    "SAS_ZERO",
    "TIME_TOLERANCE",
    "Bands",
    "Binary",
    "Classifier",
    "Cohort",
    "Column",
    "ColumnTable",
    "Columns",
    "Design",
    "Distribution",
    "Factor",
    "FactorTerm",
    "FitTerms",
    "FollowUp",
    "FrameSelectorMixin",
    "InteractionTerm",
    "Interactions",
    "MainTerm",
    "MissingCodes",
    "NotAVariableError",
    "NumberTerm",
    "Numeric",
    "OmittedTerm",
    "References",
    "RowCounts",
    "SplineTerm",
    "Splines",
    "Survey",
    "Table",
    "Term",
    "Values",
    "Weights",
    "accuracy",
    "all_or_nothing",
    "as_configured",
    "as_pandas",
    "binary_labels",
    "class_labels",
    "column_position",
    "crossed",
    "empty_like",
    "event_indicator",
    "event_position",
    "follow_up",
    "gathered",
    "is_complete",
    "is_dask",
    "is_follow_up",
    "label_of",
    "lazily",
    "native_column",
    "predicted_class",
    "quantile_knots",
    "quantiles",
    "read_clusters",
    "read_features",
    "read_numbers",
    "read_strata",
    "read_values",
    "read_vector",
    "read_weights",
    "refilled",
    "refuse_codes",
    "refuse_design_features",
    "refuse_sets_as_factors",
    "require_aligned",
    "require_distinct_terms",
    "require_square_fits",
    "require_usable_scale",
    "row_labels",
    "shaped_like",
    "stored_cells",
    "warn_of_codes",
    "warn_of_sets",
    "with_cells",
    "with_numbers",
    "written",
]
