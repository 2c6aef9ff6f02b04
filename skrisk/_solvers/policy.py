"""The constants that decide which estimate is given. The others tune speed or precision."""

# Beyond so many coordinates a pilot is ridge, as one Hessian costs more than the whole path: where
# the cases are few for them, and where they are not.
MOST_COORDINATES, MOST_WITH_CASES = 2_000, 6_000
# With fewer cases a coordinate, ridge gives better weights than maximum likelihood.
CASES_PER_COORDINATE = 4
# Rows times squared coordinates at which Firth's fit takes about a second.
FIRTH_WORK = 1e9
# The ridge acts as a prior under which all terms together give the linear predictor this variance.
PRIOR_VARIANCE = 9.0
# The largest error of the approximate score, in standard errors, that still earns trust.
TRUSTED_ERROR = 1.0
# A column is aliased if it brings an eigenvalue of the correlation matrix below about this.
ALIAS_TOL = 1e-12
# A direction of a group with less variance than this is rounding error of collinear terms.
RANK_TOL = 1e-10
# With more terms, the exact search for separation takes many times as long as the fit.
MOST_SEARCHED_TERMS = 150
# The share of rows on which robust distances rest at first.
MCD_SUPPORT = 0.75
# The share of normal rows that are not flagged as outliers.
MCD_KEPT = 0.975
