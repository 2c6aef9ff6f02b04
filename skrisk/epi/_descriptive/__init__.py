"""Table 1, proportions and rates."""
