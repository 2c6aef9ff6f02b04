"""Families that exist only as a few lines of NumPy work in every solver. Data are simulated."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.linear_model import Lasso

from skrisk._inference import Fit
from skrisk._solvers.families import Evaluation, Family, LogisticFamily
from skrisk._solvers.lsa import LeastSquaresApproximation
from skrisk._solvers.path import Basis, Penalty, Problem, source_of
from skrisk._solvers.pilot import fit_pilot
from skrisk._solvers.rows.partitions import PartitionedSource, Partitions
from skrisk.linear_model._penalized.criteria import Criterion
from skrisk.linear_model._penalized.formulation import Formulation


@dataclass(frozen=True)
class Gaussian(Family):
    has_dispersion = True

    def evaluate(self, eta):
        residuals = self.weights * (self.y - eta)
        return Evaluation(-residuals @ (self.y - eta) / 2, residuals, self.weights)


@dataclass(frozen=True)
class Poisson(Family):
    def evaluate(self, eta):
        mean, weights = np.exp(eta), self.weights
        return Evaluation(
            weights @ (self.y * eta - mean), weights * (self.y - mean), weights * mean
        )


#: By name: the outcome's unit and origin, or the mean count.
CASES = {
    "Gaussian": (1.0, 0.0),
    "tiny units": (1e-12, 0.0),
    "huge units": (1e9, 0.0),
    "far from zero": (1.0, 1e6),
    "Poisson": 2.0,
    "rare counts": 0.2,
    "huge counts": 1e6,
}
every_case = pytest.mark.parametrize("case", CASES)


def simulated(case, n_rows=600, n_terms=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_terms)) + rng.normal(size=(n_rows, 1)) / 2
    X[:, 1] = rng.random(n_rows) < 0.3
    eta, offset = X[:, :3] @ [0.5, -0.8, 0.3], np.log(rng.uniform(0.2, 3, n_rows))
    weights = rng.integers(0, 3, n_rows).astype(float)
    if np.ndim(CASES[case]):
        unit, origin = CASES[case]
        y = origin + unit * (eta + offset + rng.normal(size=n_rows))
        return X, Gaussian(y, weights, offset=unit * offset)
    return X, Poisson(1.0 * rng.poisson(CASES[case] * np.exp(eta + offset)), weights, offset=offset)


def reference(X, family):
    rows = np.repeat(np.arange(len(X)), family.weights.astype(int))
    y, terms, offset = family.y[rows], sm.add_constant(X[rows]), family.offset[rows]
    if family.has_dispersion:
        return sm.OLS(y - offset, terms).fit()
    return sm.GLM(y, terms, sm.families.Poisson(), offset).fit(tol=1e-13, tol_criterion="params")


def basis_of(X, family):
    source = X if isinstance(X, PartitionedSource) else source_of(X, X.shape[0])
    return Basis.build(source, family, np.arange(X.shape[1]), {})


def lasso(basis):
    return Problem(basis, Penalty(np.ones(len(basis.sizes)), np.zeros(len(basis.sizes))), 100)


@every_case
def test_newtons_method_agrees_with_statsmodels(case):
    X, family = simulated(case)
    fit, expected = Fit.of_arrays(X, family), reference(X, family)
    assert fit.converged
    assert not fit.separated
    np.testing.assert_allclose((fit.coef - expected.params) / expected.bse, 0, atol=1e-6)
    np.testing.assert_allclose(fit.estimates.se, expected.bse, rtol=1e-6)
    np.testing.assert_allclose(fit.intervals()[2], expected.pvalues[1:], rtol=1e-4, atol=1e-300)
    if family.has_dispersion:
        joint = expected.f_test(np.eye(7)[4:]).pvalue
    else:
        fall = expected.llf - reference(X[:, :3], family).llf
        joint = sm.stats.stattools.stats.chi2.sf(2 * fall, 3)
    assert fit.tests([[3, 4, 5]])[0].p == pytest.approx(joint, rel=1e-3)


def test_counts_that_are_all_zero_in_a_level_are_separated():
    X, family = simulated("Poisson")
    family = replace(family, y=family.y * (1 - X[:, 1]))
    assert np.flatnonzero(Fit.of_arrays(X, family, firth=False).separating).tolist() == [1]
    # In a model of levels alone, Firth's penalty adds half an event to each.
    fit = Fit.of_arrays(X[:, 1:2], family)
    levels = X[:, 1].astype(int)
    events, time = (
        np.bincount(levels, family.weights * x) for x in (family.y, np.exp(family.offset))
    )
    np.testing.assert_allclose(np.cumsum(fit.coef), np.log((events + 0.5) / time), atol=1e-6)


def test_zeros_of_a_continuous_outcome_separate_nothing():
    X, family = simulated("Gaussian", 8000, 160)
    family = replace(family, y=family.y * (1 - X[:, 1]))
    assert not Fit.of_arrays(X, family).separated
    assert (
        fit_pilot(basis_of(X, family), np.ones(160, bool), 8000, needs_mle=False, precise=True).kind
        == "mle"
    )


@every_case
@pytest.mark.parametrize("shape", [(600, 6), (5000, 160)], ids=["small", "large"])
def test_the_pilot_is_the_maximum(case, shape):
    X, family = simulated(case, *shape)
    basis, fit = basis_of(X, family), Fit.of_arrays(X, family)
    pilot = fit_pilot(basis, np.ones(shape[1], bool), shape[0], needs_mle=True, precise=True)
    assert pilot.kind == "mle"
    errors = basis.to_input(pilot.theta[None])[1][0] - fit.slopes.coef
    np.testing.assert_allclose(errors / family.scale, 0, atol=1e-7)


@every_case
@pytest.mark.parametrize(
    ("shape", "layout"),
    [((600, 6), np.asarray), ((4000, 40), np.asarray), ((80, 200), sparse.csc_array)],
    ids=["small", "float32", "wide"],
)
def test_a_lasso_path_is_optimal(case, shape, layout):
    X, family = simulated(case, *shape)
    problem = lasso(basis := basis_of(layout(X), family))
    path = problem.path(problem.alpha_max * np.geomspace(1, 0.05, 20), 1e-3)
    assert path.converged.all()
    assert path.iterations.max() < 25
    Z = (X - basis.centre) * basis.scale
    for alpha, theta in zip(path.alphas, path.thetas, strict=True):
        residuals = family.at(theta[0] + Z @ theta[1:]).residuals / family.weights.sum()
        pulls, signs = residuals @ Z / alpha, np.sign(theta[1:])
        violations = np.where(signs, np.abs(pulls - signs), np.abs(pulls) - 1)
        assert max(violations.max(), abs(residuals.sum()) / alpha) < 1e-3


def test_the_path_and_its_approximation_are_scikit_learns_lasso():
    X, family = simulated("Gaussian")
    problem = lasso(basis := basis_of(X, family))
    pilot = fit_pilot(basis, np.ones(6, bool), 600, needs_mle=True, precise=True)
    approximation = LeastSquaresApproximation(basis, problem.penalty, pilot.theta)
    alphas, Z = np.array([0.3, 0.1, 0.01]), (X - basis.centre) * basis.scale
    fits = [Lasso(x, tol=1e-14).fit(Z, family.y - family.offset, family.weights) for x in alphas]
    expected = [[fit.intercept_, *fit.coef_] for fit in fits]
    for solver in problem, approximation:
        np.testing.assert_allclose(solver.path(alphas, 1e-9).thetas, expected, atol=1e-8)


@every_case
def test_the_approximation_refits_its_intercepts(case):
    X, family = simulated(case)
    problem = lasso(basis := basis_of(X, family))
    pilot = fit_pilot(basis, np.ones(6, bool), 600, needs_mle=True, precise=True)
    solver = LeastSquaresApproximation(basis, problem.penalty, pilot.theta)
    for theta in solver.recalibrated(solver.path(solver.knots, 0).thetas):
        at = family.at(theta[0] + (X - basis.centre) * basis.scale @ theta[1:])
        assert abs(at.residuals.sum() / at.curvature.sum()) < 1e-7 * family.scale


@pytest.mark.parametrize(
    "case", ["Gaussian", "tiny units", "huge units", "far from zero", "Poisson"]
)
@pytest.mark.parametrize("name", ["auto", "bic"])
def test_criteria_choose_the_true_terms_in_any_units(case, name):
    X, family = simulated(case, 2000, 20)
    basis = basis_of(X, family := family.reweighted(np.ones(2000)))
    pilot = fit_pilot(basis, np.ones(20, bool), 2000, needs_mle=True, precise=True)
    penalty = Penalty(np.ones(20), np.ones(20) / 100).divided_by(pilot.sizes, 1.0)
    whole = Formulation(Problem(basis, penalty, 100), 2000)
    path = whole.solver.path(whole.grid(50, None), 1e-3)
    chosen = path.thetas[Criterion(name, whole).choose(path, 1e-3)[0]]
    assert np.flatnonzero(chosen[1:]).tolist() == [0, 1, 2]


def test_a_logistic_path_takes_an_offset():
    X, counts = simulated("rare counts")
    family = LogisticFamily(1.0 * (counts.y > 0), counts.weights, offset=counts.offset)
    problem = lasso(basis := basis_of(X, family))
    found = np.append(*basis.to_input(problem.path(np.zeros(1), 1e-9).thetas))
    expected = sm.GLM(
        family.y,
        sm.add_constant(X),
        sm.families.Binomial(),
        family.offset,
        freq_weights=family.weights,
    )
    np.testing.assert_allclose(found, expected.fit(tol=1e-12).params, atol=1e-7)


@pytest.mark.parametrize("case", ["huge units", "Poisson"])
def test_partitions_give_the_same_fit_and_path(case):
    dask = pytest.importorskip("dask")
    X, family = simulated(case)
    with dask.config.set(scheduler="synchronous"):
        parts = Partitions([dask.delayed(x) for x in np.split(X, [250])], [250, 350])
        spread = PartitionedSource(parts.mapped(lambda x: source_of(x, len(x))), 6)
        fits = [Fit.of_arrays(x, family).intervals() for x in (X, spread)]
        problems = [lasso(basis_of(x, family)) for x in (X, spread)]
        alphas = problems[0].alpha_max * np.array([0.5, 0.3])
        paths = [problem.path(alphas, 1e-9).thetas / family.scale for problem in problems]
    np.testing.assert_allclose(*fits, rtol=1e-6)
    np.testing.assert_allclose(*paths, atol=1e-7)
