"""From fits and influence values to intervals and tests, for every family and design."""

from skrisk._inference.baseline import Baseline, Hazards
from skrisk._inference.baseline_fit import fit_baseline
from skrisk._inference.estimates import (
    ChiSquare,
    Estimates,
    Positions,
    Z,
    critical_value,
    quadratic_test,
    wald_interval,
)
from skrisk._inference.fit import Fit
from skrisk._inference.pooling import Pooled, pool, pooled
from skrisk._inference.predictor import Predictor, require_followed
from skrisk._inference.proportionality import clock, require_time_transform, schoenfeld_residuals
from skrisk._solvers.kernels.group_sums import group_totals
