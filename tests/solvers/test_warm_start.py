"""A wide fit that starts from an earlier one gives what it would have given alone."""

import numpy as np
import pytest
from joblib import parallel_config

from skrisk import AdaptiveLassoCox, AdaptiveLassoLogistic, Cox, Logistic, follow_up, validation
from skrisk._inference import Fit
from skrisk._solvers.families import CoxFamily, LogisticFamily
from skrisk._solvers.path import Basis, Penalty, Problem, source_of
from skrisk._solvers.pilot import fit_pilot
from skrisk._solvers.warm_start import LOW_PRECISION

N_ROWS, N_TERMS = 8_000, 160
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_ROWS, N_TERMS)) + RNG.normal(size=(N_ROWS, 1)) / 2 + 3
X[:, 1] = RNG.random(N_ROWS) < 0.2
Y = 1.0 * (RNG.logistic(size=N_ROWS) + X[:, 0] - X[:, 2] / 2 > 2.5)
TIME, ALL = RNG.integers(1, 500, N_ROWS).astype(float), np.ones(N_ROWS)
DRAWN = RNG.poisson(size=N_ROWS).astype(float)
both_families = pytest.mark.parametrize(
    "family", [LogisticFamily, lambda *x: CoxFamily(*x, time=TIME)], ids=["logistic", "Cox"]
)


@both_families
def test_a_resample_has_the_estimates_and_errors_of_a_fresh_fit(family):
    start = Fit.of_arrays(X, family(Y, ALL)).warm_start
    fresh = Fit.of_arrays(X, family(Y, DRAWN))
    warm = Fit.of_arrays(X, family(Y, DRAWN), start=start)
    np.testing.assert_allclose(warm.estimates.intervals(), fresh.estimates.intervals(), atol=1e-8)
    scored = Fit.of_arrays(X, family(Y, DRAWN), start=start, low_precision=True)
    assert scored.is_low_precision
    assert np.std(scored.linear_predictor - fresh.linear_predictor) < 2 * LOW_PRECISION


def test_a_column_whose_outlier_is_not_drawn_is_solved_as_well_as_the_others():
    spoilt, drawn = X.copy(), DRAWN.copy()
    spoilt[0, 3], drawn[0] = 1e3, 0
    start = Fit.of_arrays(spoilt, LogisticFamily(Y, ALL)).warm_start
    scored = Fit.of_arrays(spoilt, LogisticFamily(Y, drawn), start=start, low_precision=True)
    fresh = Fit.of_arrays(spoilt, LogisticFamily(Y, drawn))
    np.testing.assert_allclose(scored.coef[1:], fresh.coef[1:], atol=LOW_PRECISION)


def test_aliasing_and_separation_that_are_new_are_still_found():
    family = LogisticFamily(Y, ALL)
    start, copied, separated = Fit.of_arrays(X, family).warm_start, X.copy(), X.copy()
    copied[:, 2], separated[:, 1] = X[:, 0], np.maximum(X[:, 1], Y)
    assert np.flatnonzero(Fit.of_arrays(copied, family, start=start).aliased).tolist() == [2]
    assert Fit.of_arrays(separated, family, start=start, firth=False).separated


def pilot_of(matrix, family, **options):
    basis = Basis.build(source_of(matrix, N_ROWS), family, np.arange(N_TERMS), {})
    allowed, size = np.ones(N_TERMS, bool), family.weights.sum()
    return basis, fit_pilot(basis, allowed, size, needs_mle=False, precise=True, **options)


TABLES = {
    "regular": (X, Y, "mle"),
    "few cases": (X, Y * (np.arange(N_ROWS) % 10 == 0), "ridge"),
    "flag without cases": (np.column_stack([X[:, 1] * (1 - Y), X[:, 2:], X[:, 0]]), Y, "ridge"),
    "sum": (np.column_stack([X[:, :-1], X[:, 0] + X[:, 2]]), Y, "ridge"),
}


@both_families
@pytest.mark.parametrize(("matrix", "y", "kind"), TABLES.values(), ids=TABLES)
def test_a_resamples_pilot_needs_no_hessian_of_its_own(family, matrix, y, kind):
    start = pilot_of(matrix, family(y, ALL))[1].warm_start
    basis, fresh = pilot_of(matrix, family(y, DRAWN))
    for low_precision, error in (False, 1e-9), (True, LOW_PRECISION):
        warm = pilot_of(matrix, family(y, DRAWN), start=start, low_precision=low_precision)[1]
        assert warm.kind == fresh.kind == kind
        assert np.sqrt(np.mean((warm.theta - fresh.theta) ** 2)) < error
    np.testing.assert_allclose(warm.warm_start.cholesky, start.cholesky)
    if kind == "ridge":
        problem = Problem(basis, Penalty(np.zeros(N_TERMS), np.ones(N_TERMS)), 100)
        solved = problem.refine(fresh.warm_start.ridge, 0 * fresh.theta, 1e-9).thetas[0]
        np.testing.assert_allclose(fresh.theta, solved, atol=1e-8)


def test_the_kind_of_pilot_follows_the_resamples_own_cases():
    few, enough = (LogisticFamily(Y * (Y.cumsum() < 4 * N_TERMS + x), ALL) for x in (0, 1))
    ridge, mle = pilot_of(X, few)[1], pilot_of(X, enough)[1]
    assert (ridge.kind, mle.kind) == ("ridge", "mle")
    for family, other, own in (few, mle, ridge), (enough, ridge, mle):
        warm = pilot_of(X, family, start=other.warm_start, low_precision=True)[1]
        assert warm.kind == own.kind
        np.testing.assert_allclose(warm.theta, own.theta, atol=5 * LOW_PRECISION)


@pytest.mark.parametrize("model", [Logistic, Cox, AdaptiveLassoLogistic, AdaptiveLassoCox])
def test_a_bootstrap_has_the_same_figures_with_any_jobs(model):
    is_cox = model in (Cox, AdaptiveLassoCox)

    def replicates(**options):
        options |= {"n_resamples": 2, "horizon": 250 if is_cox else None, "random_state": 0}
        y = follow_up(TIME, Y) if is_cox else Y
        return validation.bootstrap_validate(model(), X, y, **options).replicates

    alone = replicates()
    with parallel_config(backend="threading"):
        assert replicates(n_jobs=2).equals(alone)


def test_a_start_from_firths_estimate_changes_no_result():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 3)), 1.0 * (rng.random(300) < 0.3)
    family, rare = LogisticFamily(y, np.ones(300)), np.arange(300) < 20
    start = Fit.of_arrays(np.column_stack([x, rare * (1 - y)]), family).warm_start
    assert start is not None
    for level, is_separated in (rare[::-1] * (1 - y), True), (rare, False):
        matrix = np.column_stack([x, level])
        warm, cold = Fit.of_arrays(matrix, family, start=start), Fit.of_arrays(matrix, family)
        assert warm.firth == cold.firth == is_separated
        np.testing.assert_allclose(warm.intervals(), cold.intervals(), atol=1e-6)
