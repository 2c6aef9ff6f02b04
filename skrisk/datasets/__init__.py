"""A real survey, a real cohort with follow-up, and simulated cohorts."""

from skrisk.datasets._bundled import load_nhanes, load_nhefs
from skrisk.datasets._simulated import make_biobank, make_biobank_frame, make_cohort

__all__ = ["load_nhanes", "load_nhefs", "make_biobank", "make_biobank_frame", "make_cohort"]
