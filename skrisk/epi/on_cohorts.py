"""The tables as functions of cohorts that have been read, for the studies. This is no public API.

Each returns its result and its notes, and issues no warning. The descriptive ones take a ``Cohort``
and its groups ``by``; the others take the ``Analysis`` of a ``Completed``, or that itself.
"""

from skrisk.epi._descriptive.baseline import tabulate_baseline, tabulate_left_out
from skrisk.epi._descriptive.crude import compare_proportions, tabulate_rates
from skrisk.epi._exposure.dose_response import fit_dose_response
from skrisk.epi._exposure.exposure_table import nonproportionality_p, read_models, tabulate_exposure
from skrisk.epi._exposure.standardized import require_overlap, standardize
from skrisk.epi._exposure.subgroups import tabulate_subgroups
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.ratios import tabulate_ratios
from skrisk.epi._scan.results import FALSE_DISCOVERY_RATE, categories_of, pairs_of, read_categories
from skrisk.epi._scan.table import Scan, Times
from skrisk.epi._stratified.analysis import stratify
from skrisk.epi._survival.curves import estimate_incidence, estimate_survival
from skrisk.epi._survival.restricted_mean import estimate_restricted_mean
