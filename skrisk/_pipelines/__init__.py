"""Other people's estimators: what is inside them, and how to fit them on a study's rows."""

from skrisk._pipelines.fitting import fit_with, splits_by_group
from skrisk._pipelines.flat import (
    FlatModel,
    NamedColumns,
    Recalibration,
    flatten,
    without_intervals,
)
from skrisk._pipelines.origins import UntraceableError, column_origins
from skrisk._pipelines.predictions import (
    Recalibrated,
    event_scores,
    gives_risks,
    is_survival,
    predicted_kind,
    risk_by,
)
from skrisk._pipelines.refitting import (
    Prepared,
    Refitter,
    fit_cohort,
    transform_cohort,
)
from skrisk._pipelines.splits import fold_weights, half, holdout, partition
from skrisk._pipelines.walk import (
    Chain,
    holds_out_rows,
    is_ours,
    is_sampler,
    keeps_cells,
    members,
    own_params,
    parts,
    seeded,
    steps,
)
