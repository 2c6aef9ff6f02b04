"""Survival and cumulative incidence curves."""
