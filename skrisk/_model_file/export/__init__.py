"""A model for use without Python: one formula, written as an SQL query or as a calculator."""
