"""Points scores."""
