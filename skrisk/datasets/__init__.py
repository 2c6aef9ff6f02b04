"""A real survey, a real cohort with follow-up, and simulated cohorts."""

from skrisk.datasets._biobank import make_biobank, make_biobank_frame
from skrisk.datasets._bundled import load_nhanes, load_nhefs
from skrisk.datasets._trial import make_cohort

__all__ = ["load_nhanes", "load_nhefs", "make_biobank", "make_biobank_frame", "make_cohort"]
