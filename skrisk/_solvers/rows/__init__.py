"""Blocks of rows, served from the caller's data wherever it lies."""
