"""Which generated cohorts each entry point must fit and which it must refuse.

No warning but ours is allowed, and polars must give what pandas gives.
"""

import re
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skrisk import (
    AdaptiveLassoLogistic,
    ElasticNetLogistic,
    GroupLassoLogistic,
    Logistic,
    ResampledClassifier,
    RobustLogistic,
    exceptions,
)
from skrisk.testing import COLUMN_KINDS, cohorts
from tests.entry_points import (
    ENTRY_POINTS,
    GROUP_BY_LAST,
    IMPUTE,
    SLOW,
    SPLIT_ROWS,
    TAKE_DATA,
    TAKE_MISSING,
    is_thorough,
    run,
    sampler,
)
from tests.frames import to_polars

# These mark with NaN what tiny or degenerate columns cannot give.
MAY_LACK_ESTIMATES = {*TAKE_DATA, "bootstrap_validate", "split_inference", "screen_interactions"}
OUR_WARNINGS = [getattr(exceptions, name) for name in exceptions.__all__ if "Warning" in name]
TOO_FEW = "too few cases|needs at least|resamples|rows per term"

ample = partial(cohorts, min_rows=120, max_rows=200, min_columns=2, prevalence=(0.25, 0.5))
small = partial(cohorts, min_rows=2, max_rows=60, degenerate=True)
FAMILIES = {
    "ordinary": ample(),
    "flags": ample(kinds=["boolean"]),
    "incomplete": ample(missing=True),
    "degenerate": ample(degenerate=True),
    "small": small(),
}


def examples(entry_point, count):
    """Each entry point gets cohorts of its own, so that the code they share meets many."""
    count = (2 if entry_point in SLOW else count) * settings().max_examples // 5
    return lambda test: seed(entry_point)(settings(max_examples=count)(test))


def result_or_message(function, *arguments):
    with warnings.catch_warnings():
        for category in (*OUR_WARNINGS, ConvergenceWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", "No features were selected")
        try:
            return function(*arguments)
        except exceptions.InputError as error:
            return str(error)


def faults(entry_point, X, y):
    """Yield a pattern of the message for each reason why the cohort must be refused."""
    if X.isna().any(axis=None) and entry_point not in TAKE_MISSING:
        yield "missing values"
    if entry_point in SPLIT_ROWS and y.sum() < 2:
        yield TOO_FEW
    if entry_point == "screen_interactions" and (X.nunique() > 1).sum() < 2:
        yield "no pair of columns"
    if entry_point in IMPUTE and X.isna().all().any():
        yield "no observed value"
    if entry_point == "dose_response" and len(X) < 4:
        yield "too few distinct values"
    if entry_point in GROUP_BY_LAST:
        yield from grouping_faults(entry_point, X)


def grouping_faults(entry_point, X):
    used = X.iloc[:, [0, -1] if entry_point == "stratified_analysis" else [-1]]
    n_values = used.nunique()
    if not n_values.all():
        yield "No row is complete|no observed value"
    if (used.nunique() > 20).any():
        yield "needs groups"
    if entry_point == "proportion_difference" and n_values.iloc[0] < 2:
        yield "one group"
    if entry_point == "stratified_analysis" and (X.shape[1] == 1 or n_values.iloc[0] != 2):
        yield "must have two values|both exposure and by"


def has_both_classes_at_each_level(X, y):
    factors = [name for name in X if name.startswith(("boolean", "text", "category", "flag"))]
    return all(y.groupby(X[name], observed=True).nunique().min() == 2 for name in factors)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_cohort_is_fitted_unless_it_has_a_stated_fault(entry_point, family):
    @examples(entry_point, 4)
    @given(FAMILIES[family])
    def check(cohort):
        result = result_or_message(run, entry_point, *cohort)
        reasons = list(faults(entry_point, *cohort))
        assert isinstance(result, str) or not reasons
        if isinstance(result, str):
            # Between one case and an ample cohort, it depends on how the rows are split.
            reasons += [TOO_FEW] * (family == "small" and entry_point in SPLIT_ROWS)
            assert any(re.search(reason, result) for reason in reasons), result
        elif entry_point not in MAY_LACK_ESTIMATES or (
            family in ("ordinary", "flags") and has_both_classes_at_each_level(*cohort)
        ):
            assert np.isfinite(result).all()
        if family == "incomplete" or is_thorough():
            from_polars = result_or_message(run, entry_point, *cohort, to_polars)
            assert from_polars == pytest.approx(result, abs=1e-6, nan_ok=True)

    check()


@pytest.mark.parametrize("entry_point", sorted({*ENTRY_POINTS} - {"FeatureScreen"}))
def test_a_survey_is_fitted_whatever_the_weights_scale_and_the_clusters_names(entry_point):
    kinds = ["boolean"] if entry_point in GROUP_BY_LAST else set(COLUMN_KINDS) - {"flag"}

    @examples(entry_point, 2)
    @given(ample(kinds=sorted(kinds), weights=True, clusters=True, max_columns=3))
    def check(cohort):
        weights, clusters = cohort.fit_params.values()
        results = [
            result_or_message(partial(run, entry_point, *cohort, **design))
            for design in (
                cohort.fit_params,
                {"sample_weight": 2000 * weights, "cluster": [f"F{x:03}" for x in clusters]},
            )
        ]
        assert not isinstance(results[0], str), results[0]
        if entry_point not in MAY_LACK_ESTIMATES or has_both_classes_at_each_level(*cohort):
            assert np.isfinite(results[0]).all()
        plain = result_or_message(run, entry_point, *cohort)
        # These tables have nothing to impute.
        if entry_point != "impute" and np.ptp(np.nan_to_num(plain)):
            assert not np.array_equal(results[0], plain), "The design was ignored."
        assert results[1] == pytest.approx(results[0], rel=1e-4, abs=1e-6, nan_ok=True)

    check()


MODELS_WITH_OPTIONS = {
    "firth": Logistic(firth=True),
    "leverage": RobustLogistic(leverage=True),
    "interactions": GroupLassoLogistic(alphas=8, interactions="all", adaptive=True),
    "max_features": ElasticNetLogistic(alphas=8, max_features=2),
    "unpenalised column": AdaptiveLassoLogistic(alphas=8, penalty_factor={0: 0}),
    "matched": ResampledClassifier(Logistic(), sampler(match=[0])),
}


@pytest.mark.parametrize("model", MODELS_WITH_OPTIONS.values(), ids=MODELS_WITH_OPTIONS)
@settings(max_examples=settings().max_examples * 4)
@given(small(), st.sampled_from([1, 0.3]))
def test_options_and_weights_give_finite_risks(model, cohort, unit):
    def risks():
        fitted = clone(model).fit(X, y, sample_weight=unit * (1 + np.arange(len(y)) % 3))
        if hasattr(fitted, "summary"):
            assert not np.isinf(fitted.summary()["coef"]).any()
        return fitted.predict_proba(X)

    X, y = cohort
    result = result_or_message(risks)
    if isinstance(result, str):
        # Matching needs a control in some case's stratum.
        assert isinstance(model, ResampledClassifier)
        assert not set(X.iloc[:, 0][y == 0]) & set(X.iloc[:, 0][y == 1])
        assert "The sample has no row of class" in result
    else:
        assert np.isfinite(result).all()
