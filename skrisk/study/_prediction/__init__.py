"""The development and validation of a prediction model."""
