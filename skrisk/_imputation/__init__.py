"""Missing values: blanks that do not apply, and multiple imputation of the others."""

from skrisk._checks import Skipped, fill_skipped, find_skipped
from skrisk._imputation.chains import Chains, imputation_notes
from skrisk._imputation.completed import Completed, complete_cases, impute_cohort
from skrisk._imputation.features import spaced
from skrisk._imputation.levels import level_coefficients
from skrisk._imputation.plan import forward_selection
