import tracemalloc

import numpy as np
import pytest
from scipy.optimize import OptimizeResult, linprog
from scipy.special import expit

from benchmarks import hard_data
from skrisk._inference import Fit
from skrisk._solvers.families import LogisticFamily
from skrisk._solvers.newton import separation


def fit_logistic(X, y, weights, firth=False, offset=None, **options):
    return Fit.of_arrays(X, LogisticFamily(1.0 * y, weights, offset=offset), firth=firth, **options)


def simulate(n_rows, n_columns, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = rng.random(n_rows) < expit(strength * (X[:, 0] - X[:, 1]) - 1)
    return X, y.astype(float), np.ones(n_rows)


def from_counts(*cells):
    """Rows of (x, y, count)."""
    x, y, counts = np.array(cells, dtype=float).T
    return x[:, None], y, counts


def score(X, y, weights, fit, offset=0):
    residual = weights * (y - expit(fit.coef[0] + X @ fit.coef[1:] + offset))
    return np.append(residual.sum(), residual @ X)


def test_scale_and_shift_change_nothing():
    X, y, weights = simulate(500, 3)
    scale = np.array([1e-8, 1e8, 1])
    clean, awkward = fit_logistic(X, y, weights), fit_logistic(X * scale + [0, 0, 1e9], y, weights)
    assert awkward.converged
    np.testing.assert_allclose(awkward.coef[1:] * scale, clean.coef[1:], atol=1e-6)
    np.testing.assert_allclose(
        awkward.model_covariance.diagonal()[1:] * scale**2,
        clean.model_covariance.diagonal()[1:],
        rtol=1e-6,
    )


def test_later_dependent_columns_are_aliased():
    X, y, weights = simulate(300, 2)
    one_hot = np.eye(3)[np.arange(300) % 3]
    noise = np.where(y, 0.1 + 0.2, 0.3)
    full = np.column_stack([noise, X, X @ [2, 3] + 1e9, one_hot, np.zeros(300)])
    fit = fit_logistic(full, y, weights)
    assert np.flatnonzero(fit.aliased).tolist() == [0, 3, 6, 7]
    reduced = fit_logistic(full[:, ~fit.aliased], y, weights)
    np.testing.assert_allclose(fit.coef[np.append(True, ~fit.aliased)], reduced.coef)
    assert not fit.coef[1:][fit.aliased].any()
    assert np.isnan(fit.slopes.se[fit.aliased]).all()


def test_no_columns_offset_and_zero_weights():
    X, y, weights = simulate(200, 2)
    weights[::3] = 0
    fit = fit_logistic(X[:, :0], y, weights, offset=5 * X[:, 0] + 40)
    assert abs(score(X[:, :0], y, weights, fit, 5 * X[:, 0] + 40)[0]) < 1e-8
    kept = weights > 0
    np.testing.assert_allclose(
        fit_logistic(X, y, weights).coef, fit_logistic(X[kept], y[kept], weights[kept]).coef
    )


@pytest.mark.parametrize("seed", range(5))
def test_more_columns_than_rows(seed):
    X, y, weights = simulate(15, 30, seed)
    fit = fit_logistic(X, y, weights, firth="auto")
    assert (fit.separated, fit.firth, fit.converged, fit.aliased.sum()) == (True, True, True, 16)
    np.testing.assert_allclose(expit(fit.coef[0] + X @ fit.coef[1:]), 0.25 + y / 2, atol=1e-7)


@pytest.mark.parametrize("controls", [1e3, 1e6, 1e9])
def test_rare_outcome_with_a_near_certain_group(controls):
    fit = fit_logistic(*from_counts((0, 0, controls), (0, 1, 50), (1, 0, 1), (1, 1, 99)))
    assert fit.converged
    assert fit.coef[1] == pytest.approx(np.log(99 * controls / 50), rel=1e-6)
    assert fit_logistic(*from_counts((0, 0, controls), (0, 1, 50), (1, 1, 3))).separated


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
def test_a_well_predicted_outlier_is_not_separation(outlier):
    X, y, weights = simulate(300, 2)
    X[0, 0], y[0] = outlier, 1
    fit = fit_logistic(X, y, weights)
    assert (fit.converged, fit.separated) == (True, False)
    np.testing.assert_allclose(fit.coef, fit_logistic(X[1:], y[1:], weights[1:]).coef, rtol=1e-7)


def test_separation_agrees_with_the_dual_programme():
    verdicts = []
    for seed in range(150):
        X, y, weights = simulate(25, 4, seed, strength=2)
        X[:, 2:] = X[:, 2:] > 0.8
        X = X.round() if seed % 2 else X
        signed = np.column_stack([np.ones(25), X]) * (2 * y - 1)[:, None]
        overlap = linprog(np.ones(25), A_eq=signed.T, b_eq=np.zeros(5), bounds=(1, None)).success
        fit = fit_logistic(X, y, weights, firth="auto")
        assert (fit.separated, fit.converged) == (not overlap, True)
        verdicts.append(overlap)
    assert 30 < sum(verdicts) < 120


def test_firth_converges_where_rounding_hides_the_last_gains():
    X, y, weights = simulate(10_000, 4, seed=2)
    X[:, 3] = (np.arange(10_000) < 30) * (1 - y)
    fit = fit_logistic(X, X[:, 0] > X[:, 1], weights, firth="auto")
    assert (fit.separated, fit.converged) == (True, True)


def test_separating_columns_are_the_needed_ones():
    X, y, _ = simulate(400, 6)

    def causes(outcome):
        return np.flatnonzero(fit_logistic(X, outcome, np.ones(400)).separating).tolist()

    assert causes(X[:, 2] > 0.3) == [2]
    assert causes(X[:, 1] > X[:, 4]) == [1, 4]
    level = np.where(y == 1, 1 + np.arange(400) % 2, np.arange(400) % 3)
    X[:, 3], X[:, 4], X[:, 5] = level == 1, level == 2, y * (np.arange(400) < 30)
    assert causes(y) == [3, 4, 5]


def test_large_input_is_not_copied():
    X, y, weights = simulate(60_000, 120)
    X = X.astype(np.float32)
    X.flags.writeable = False
    # Compiling takes memory too.
    fit_logistic(X, y, weights)
    tracemalloc.start()
    fit = fit_logistic(X, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert np.abs(score(X, y, weights, fit)).max() < 1e-5


@pytest.mark.parametrize("seed", [70, 106, 202, 232])
def test_firth_does_not_overshoot_on_rare_strong_exposures(seed):
    X, y = hard_data.simulate("rare indicators", 20_000, 10, seed)
    fit = fit_logistic(X, y, np.ones(len(y)), firth=True)
    terms = np.column_stack([np.ones(len(y)), X])
    risks = expit(terms @ fit.coef)
    whitened = np.linalg.qr(terms * np.sqrt(risks * (1 - risks))[:, None]).Q
    modified_score = terms.T @ (y - risks + (whitened**2).sum(axis=1) * (0.5 - risks))
    assert fit.converged
    np.testing.assert_allclose(modified_score, 0, atol=1e-6)


@pytest.mark.parametrize("status", [1, 2, 4])
def test_an_unsolved_programme_is_not_read_as_an_answer(status, monkeypatch):
    calls = []

    def unsolved(cost, **_):
        calls.append(cost)
        return OptimizeResult(x=np.zeros(len(cost)), status=status, success=False, message="")

    monkeypatch.setattr(separation, "linprog", unsolved)
    X, y, weights = simulate(300, 3)
    X[:, 2] = np.where(y, 0, np.maximum(X[:, 2], 0))
    fit = fit_logistic(X, y, weights, firth="auto")
    assert (fit.firth, fit.separating.tolist()) == (True, [False, False, True])
    X[0, 0], y[0] = 1e6, 1
    fit = fit_logistic(X[:, :2], y, weights)
    assert calls
    assert (fit.separated, fit.converged) == (False, True)
