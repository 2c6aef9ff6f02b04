"""From dates and exclusion criteria to a cohort that can be analysed."""
