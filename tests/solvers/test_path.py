"""The optimality conditions, checked by code that shares nothing with the solver."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.hard_data import KINDS, days, path_violation, simulate
from benchmarks.optimality import worst_violation
from benchmarks.workloads import followed, indicators
from skrisk import (
    AdaptiveLassoLogistic,
    ElasticNetCox,
    ElasticNetLinear,
    ElasticNetLogistic,
    GroupLassoCox,
    GroupLassoLogistic,
    follow_up,
)
from skrisk._solvers.families import CoxFamily, LogisticFamily
from skrisk._solvers.newton.maximum import maximize
from skrisk._solvers.path import Basis, source_of
from skrisk._solvers.path.groups import Groups
from skrisk._solvers.pilot import fit_pilot
from skrisk._solvers.quasi_newton import quasi_newton
from skrisk.datasets import make_biobank


def lasso(**options):
    return ElasticNetLogistic(**{"l1_ratio": 1, "criterion": "bic", **options})


def assert_optimal(model, X, y, weights=None):
    assert path_violation(model, X, y, weights) <= 1e-3
    chosen = np.array([model.alpha_]), model.intercept_, model.coef_
    options = {"l1_ratio": getattr(model, "l1_ratio", 1), "groups": getattr(model, "groups", None)}
    assert worst_violation(X, y, *chosen, weights=weights, **options) <= 1e-8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(300, 20), (6000, 80)])
def test_hard_data_are_solved(kind, shape):
    X, y = simulate(kind, *shape)
    assert_optimal(lasso().fit(X, y), X, y)
    grouped = GroupLassoLogistic(groups=np.arange(shape[1]) // 4, dof="count", criterion="bic")
    assert_optimal(grouped.fit(X, y), X, y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [400, 4500])
def test_hard_data_are_solved_over_time(kind, n_rows):
    X, y = simulate(kind, n_rows, 40)
    time, weights = days(y), np.random.default_rng(0).uniform(0.2, 3, len(y))
    X = sparse.csr_array(X) if kind == "rare indicators" else X
    options = {"criterion": "bic", "alphas": 40}
    grouped = GroupLassoCox(groups=np.arange(40) // 4, dof="count", ties="breslow", **options)
    for model in ElasticNetCox(l1_ratio=0.9, **options), grouped:
        model.fit(X, follow_up(time, y), weights)
        assert path_violation(model, X, y, weights, time) <= 1e-3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_hard_data_are_solved_by_least_squares(kind, noise):
    X, rng = simulate(kind, 6000, 100)[0], np.random.default_rng(0)
    y = 50 + X[:, :30] / X[:, :30].std(axis=0).clip(0.01) @ rng.normal(size=30)
    y, weights = rng.normal(y, noise * y.std()), rng.uniform(0.2, 3, 6000)
    model = ElasticNetLinear(l1_ratio=1, criterion="bic", alphas=40).fit(X, y, weights)
    path = model.alphas_, model.intercept_path_, model.coef_path_
    assert worst_violation(X, y, *path, weights=weights, family="gaussian") <= 1e-3


@pytest.mark.parametrize("l1_ratio", [1, 0.02])
def test_a_wide_table_is_solved_over_time(l1_ratio):
    data = followed(40, 4100, 0.5, seed=0)
    X, y, time = data["X"], data["y"], data["time"]
    model = ElasticNetCox(l1_ratio=l1_ratio, criterion="bic", alphas=12).fit(X, follow_up(time, y))
    assert path_violation(model, X, y, time=time) <= 1e-3


def test_flags_as_floats_give_the_path_of_flags_as_bytes():
    X, y = make_biobank(12_000, 30, prevalence=0.2, random_state=0)
    flags = np.round(X)
    assert source_of(flags, len(X)).smallest.nbytes == flags.size
    np.testing.assert_array_equal(
        *(lasso().fit(x, y).coef_path_ for x in (flags, flags.astype("i1")))
    )
    for odd in 0.5, 128, np.nan:
        flags[-1, -1] = odd
        assert source_of(flags, len(X)).smallest.nbytes == flags.nbytes


@pytest.mark.parametrize(("n", "p", "seed"), [(200, 40, 331), (200, 80, 251)])
def test_small_moves_of_correlated_columns_do_not_stall_the_elastic_net(n, p, seed):
    X, y = simulate("correlated at 0.99", n, p, seed)
    assert_optimal(lasso(l1_ratio=0.5).fit(X, y), X, y)


def test_float32_solutions_that_hold_in_float64_raise_no_warning():
    X, y = simulate("correlated at 0.99", 1500, 240, 101)
    assert_optimal(
        GroupLassoLogistic(groups=np.arange(240) // 4, dof="count", criterion="bic").fit(X, y), X, y
    )


@pytest.mark.parametrize(
    ("n", "p", "l1_ratio"), [(8000, 400, 1), (8000, 400, 0.3), (100, 3000, 1), (60, 1500, 0.02)]
)
def test_working_sets_miss_nothing(n, p, l1_ratio):
    X, y = make_biobank(n, p, prevalence=0.2, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 3, n)
    assert_optimal(lasso(l1_ratio=l1_ratio).fit(X, y, weights), X, y, weights)


def test_ridge_is_solved():
    X, y = make_biobank(50, 1200, prevalence=0.4, random_state=0)
    assert_optimal(lasso(l1_ratio=0, alphas=10).fit(X, y), X, y)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("correlated", [False, True])
def test_sparse_paths_are_solved(grouped, correlated):
    data = indicators(0, n=6000, p=300)
    X, y = data["X"], data["y"]
    if correlated:
        X = X + 10 * X[:, np.arange(300) // 7]
    model = (
        GroupLassoLogistic(groups=np.arange(300) // 3, dof="count", criterion="bic")
        if grouped
        else lasso()
    )
    assert_optimal(model.set_params(alphas=40).fit(X, y), X, y)


def test_a_coarse_irregular_grid_is_solved():
    X, y = make_biobank(3000, 100, prevalence=0.1, random_state=0)
    model = lasso(alphas=[1e-6, 5.0, 0.01, 0.01, 0.0099]).fit(X, y)
    assert list(model.alphas_) == [5.0, 0.01, 0.01, 0.0099, 1e-6]
    assert_optimal(model, X, y)


def test_stopping_early_is_never_silent():
    X, y = simulate("near separation", 500, 20)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        lasso(max_iter=1).fit(X, y)


def test_a_model_that_is_not_a_number_never_counts_as_solved():
    groups, one = Groups(np.array([1, 2]), np.ones((3, 2)), 0.0), np.ones(1)
    broken, zero = np.array([[0, np.nan, 0]]), np.zeros((1, 3))
    assert groups.worst(zero, zero, one, one) == 0
    assert groups.worst(broken, zero, one, one) == np.inf
    assert groups.worst(zero, broken, one, one) == np.inf


def test_no_group_gets_a_step_long_enough_to_diverge():
    roots = np.random.default_rng(0).normal(size=(5000, 4, 4))
    blocks = roots @ roots.transpose(0, 2, 1)
    groups = Groups(np.full(5000, 4), np.ones((3, 5000)), 0.0)
    shares = groups.kernel_arguments(blocks.reshape(-1, 4))[1] / np.linalg.eigvalsh(blocks)[:, -1]
    assert shares.min() > 0.5
    assert np.median(shares) == pytest.approx(1, abs=0.01)


def test_threads_change_no_digit_and_are_given_back():
    X, y = make_biobank(20_000, 150, random_state=0)
    paths = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            before = threadpool_info()
            paths.append(lasso().fit(X, y).coef_path_)
            assert threadpool_info() == before
    np.testing.assert_array_equal(*paths)


LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "frame": pd.DataFrame,
    "frame of columns": lambda X: pd.concat([pd.Series(column) for column in X.T], axis=1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dense_fit_needs_a_fraction_of_its_inputs_memory(layout):
    X, y = make_biobank(60_000, 200, random_state=0)
    table = LAYOUTS[layout](X)
    model = lasso(alphas=30)
    model.fit(table[:3000], y[:3000])
    tracemalloc.start()
    with threadpool_limits(2):
        model.fit(table, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * np.asarray(table).nbytes
    assert path_violation(model, np.asarray(table), y) <= 1e-3


def test_sparse_input_is_not_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((50_000, 2_500), density=0.001, format="csr", random_state=rng)
    y = rng.random(50_000) < 0.2
    for model in lasso(alphas=5), AdaptiveLassoLogistic(alphas=5, criterion="bic"):
        tracemalloc.start()
        model.fit(X, y).predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.1 * 8 * np.prod(X.shape)


def test_a_large_problem_without_a_maximum_gets_a_ridge_pilot():
    X, y = make_biobank(4000, 160, prevalence=0.3, random_state=0)
    separating = np.column_stack([X[:, 1:], y * (np.arange(4000) < 100)])
    aliased = np.column_stack([X[:, :-1], X[:, 0] + X[:, 10]])
    grouped = GroupLassoLogistic(groups=np.arange(160) // 4, criterion="bic", alphas=3)
    for model in AdaptiveLassoLogistic(alphas=3), grouped:
        assert [model.fit(x, y).pilot_ for x in (X, separating, aliased)] == [
            "mle",
            "ridge",
            "ridge",
        ]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_a_wide_ridge_pilot_is_the_ridge_estimate(layout):
    X, y = make_biobank(150, 400, prevalence=0.3, random_state=0)
    basis = Basis.build(
        source_of(layout(X), 150), LogisticFamily(1.0 * y, np.ones(150)), np.arange(400), {}
    )
    pilot = fit_pilot(basis, np.ones(len(basis.sizes), bool), 150, needs_mle=True, precise=True)
    Z = (X - basis.centre) * basis.scale @ basis.transform
    residuals = y - 1 / (1 + np.exp(-pilot.theta[0] - Z @ pilot.theta[1:]))
    np.testing.assert_allclose(
        residuals @ Z / 150, pilot.warm_start.ridge * pilot.theta[1:], atol=1e-8
    )


@pytest.mark.parametrize("is_cox", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "separated level", "separating sum", "nearly aliased"])
def test_quasi_newton_finds_newtons_estimate_exactly_where_that_exists(kind, is_cox):
    X, y = simulate(kind if kind in KINDS else "plain", 5000, 24)
    rows, time = np.arange(5000), days(y)
    if kind == "separated level":
        X[:, 0] = (y == 0) & (rows % 50 == 0)
    elif kind == "separating sum":
        X[:, 0] = X[:, 1] + ((y == 0) & (rows % 50 == 0))
    elif kind == "nearly aliased":
        X[:, 0] = X[:, 1] + 1e-3 * X[:, 0]
    family = CoxFamily(y, np.ones(5000), time=time) if is_cox else LogisticFamily(y, np.ones(5000))
    basis = Basis.build(source_of(X, 5000), family, np.arange(24), {})
    top, newton = quasi_newton(basis, np.arange(len(basis.sizes)), error=1e-10), maximize(X, family)
    assert (top is None) == newton.separated
    if not newton.separated:
        found = basis.to_input(top.coef[None])[1][0]
        np.testing.assert_allclose(found, newton.model[1:], rtol=1e-6, atol=1e-8)


def test_verbose_shows_progress(capsys):
    X, y = make_biobank(500, 10, prevalence=0.3, random_state=0)
    ElasticNetLogistic(verbose=True).fit(X, y)
    shown = capsys.readouterr().err
    assert "100/100" in shown
    assert "Folds" in shown
