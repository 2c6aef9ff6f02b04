"""Analyses of one exposure beside its confounders."""
