"""Fits and distances that resist outliers."""
