"""Mend the risks of a model whose probabilities are not those of its sample.

A deep tree says 0 or 1, class weights shift the odds again, and samplers such as SMOTE choose rows
by their values. No shift by the sampling fractions undoes any of these.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._pipelines import Chain, partition
from skrisk._solvers.families import LogisticFamily
from skrisk._text import Notes
from skrisk._typing import Bools, Floats
from skrisk.sampling._correction import Correction
from skrisk.sampling._under_sampler import RepresentativeUnderSampler

_N_FOLDS = 5
# The mean risk in the cohort may be off by this share before the model is fitted again.
_TOLERANCE = 0.05
# A chance this near 0 or 1 is a vote, not an estimate. Where there are any, all keep the margin.
_CERTAIN, _MARGIN = 1e-9, 1e-3
# A model that knows nothing keeps its order of the rows, not the reverse.
_LEAST_SLOPE = 0.01


def is_exact(sampler: Any, fitted: Any) -> bool:
    """Whether theory makes the shift right: a plain logistic model of rows drawn at random."""
    chain = Chain.of(fitted)
    model = chain.model
    is_logistic = hasattr(model, "predictor_") or isinstance(model, LogisticRegression)
    is_random = isinstance(
        sampler, RepresentativeUnderSampler | RandomUnderSampler | RandomOverSampler
    )
    return is_random and is_logistic and not getattr(model, "class_weight", None)


def is_off(correction: Correction, chances: Floats, cohort: Cohort) -> bool:
    """Whether the training rows, most of which the model has not seen, show wrong risks."""
    if min(cohort.n_cases, cohort.n_rows - cohort.n_cases) < 2 * _N_FOLDS:
        return False
    shares = cohort.weights.shares
    risk, share = (
        shares @ expit(correction.log_odds(chances, cohort.table)),
        shares @ cohort.outcome.y,
    )
    is_voting = np.mean(chances.min(axis=1) < _CERTAIN) > 0.5
    return bool(is_voting or abs(risk - share) > _TOLERANCE * min(share, 1 - share))


def recalibrated(
    correction: Correction,
    fit_without: Callable[[Bools], Any],
    cohort: Cohort,
    rng: np.random.Generator,
) -> Correction:
    """Fit a line to the log odds that each row gets from a model that has not seen it."""
    parts, chances = partition(cohort, _N_FOLDS, rng), np.empty((cohort.n_rows, 2))
    # Whatever the folds have to say about the data, the fit to all rows has said.
    with Notes().catching(), cohort.table.settling():
        for part in np.unique(parts):
            rows = np.flatnonzero(parts == part)
            chances[rows] = fit_without(parts == part).predict_proba(cohort.table.take_rows(rows))
    correction = replace(correction, margin=_MARGIN if chances.min() < _CERTAIN else _CERTAIN)
    score, offsets = correction.sample_log_odds(chances), correction.offsets(cohort.table)
    family = LogisticFamily(cohort.outcome.y, cohort.weights.counts)
    intercept, slope = Fit.of_arrays(score[:, None], family, offset=offsets).coef
    if not slope >= _LEAST_SLOPE:
        slope, nothing = _LEAST_SLOPE, np.empty((cohort.n_rows, 0))
        (intercept,) = Fit.of_arrays(nothing, family, offset=offsets + slope * score).coef
    return correction.moved(float(intercept), float(slope))
