"""Each family against its definition, written out row by row."""

import numpy as np
import pytest
from scipy import sparse

from skrisk._solvers.families import CoxFamily, LogisticFamily
from skrisk._solvers.path import Basis
from skrisk._solvers.path.loss import Loss
from skrisk._solvers.rows.sources import DenseSource, SmallSource, SparseSource

COEF = np.array([0.5, -0.3, 0.2])
SOURCES = {
    "small": lambda X: SmallSource(X, len(X)),
    "by row": lambda X: DenseSource(X, len(X)),
    "by column": lambda X: DenseSource(np.asfortranarray(X), len(X)),
    "sparse": lambda X: SparseSource(sparse.csr_array(X)),
}


def cohort(n=60):
    rng = np.random.default_rng(0)
    time = rng.integers(1, 12, n).astype(float)
    X, weights = rng.normal(size=(n, 3)), rng.choice([0, 0.5, 1, 2.5], n)
    extras = {"entry": time - rng.integers(1, 9, n), "strata": rng.choice([0, 1, 3], n)}
    return X, time, (rng.random(n) < 0.6).astype(float), weights, extras


def partial_loglik(family, eta):
    total, w, time = 0.0, family.weights, family.time
    strata = np.zeros(len(w)) if family.strata is None else family.strata
    entry = np.full(len(w), -np.inf) if family.entry is None else family.entry
    is_event = family.y * w > 0
    for stratum, t in set(zip(strata[is_event], time[is_event], strict=True)):
        at_risk = (strata == stratum) & (entry < t) & (t <= time)
        tied = at_risk & is_event & (time == t)
        gone = np.arange(tied.sum()) / tied.sum() * (family.ties == "efron")
        sums = w[at_risk] @ np.exp(eta[at_risk]) - gone * (w[tied] @ np.exp(eta[tied]))
        total += w[tied] @ eta[tied] - w[tied].mean() * np.log(sums).sum()
    return total


def slope(function, at):
    steps = 1e-5 * np.eye(len(at))
    return np.array([(function(at + step) - function(at - step)) / 2e-5 for step in steps])


def families():
    _, time, y, weights, extras = cohort()
    yield LogisticFamily(y, weights)
    for ties in "efron", "breslow":
        for names in (), ("entry",), ("strata",), ("entry", "strata"):
            yield CoxFamily(y, weights, time=time, ties=ties, **{key: extras[key] for key in names})


@pytest.mark.parametrize("family", list(families()))
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_derivatives_are_those_of_the_likelihood(family, layout):
    X = cohort()[0]

    def blocks():
        return [(rows, layout(X[rows])) for rows in (slice(0, 25), slice(25, 60))]

    found = family.at(X @ COEF)
    if isinstance(family, CoxFamily):
        assert found.loglik == pytest.approx(partial_loglik(family, X @ COEF), rel=1e-12)
    residuals = slope(lambda eta: family.at(eta).loglik, X @ COEF)
    np.testing.assert_allclose(found.residuals, residuals, atol=1e-7)
    hessian = slope(lambda coef: family.at(X @ coef).residuals @ X, COEF)
    np.testing.assert_allclose(found.information(blocks), -hessian, atol=1e-7)
    scores = sparse.vstack([sparse.csr_array(part) for _, part in found.scores(blocks)]).toarray()
    np.testing.assert_allclose(scores.sum(axis=0), found.residuals @ X, atol=1e-12)
    if getattr(family, "ties", None) != "efron":
        # A score residual is the gradient's derivative in the logarithm of the row's weight.
        def gradient(logs):
            return family.reweighted(family.weights * np.exp(logs)).at(X @ COEF).residuals @ X

        np.testing.assert_allclose(scores, slope(gradient, np.zeros(60)), atol=1e-7)


def test_counts_equal_repeated_rows_under_efrons_ties():
    X, time, y, weights, _ = cohort()
    counts = np.ceil(weights)
    rows = np.repeat(np.arange(60), counts.astype(int))
    counted = CoxFamily(y, counts, time=time, are_counts=True).at(X @ COEF)
    repeated = CoxFamily(y[rows], np.ones(len(rows)), time=time[rows]).at(X[rows] @ COEF)
    assert counted.loglik == pytest.approx(repeated.loglik)
    np.testing.assert_allclose(counted.residuals @ X, repeated.residuals @ X[rows])


@pytest.mark.parametrize("family", list(families()))
@pytest.mark.parametrize("layout", SOURCES)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-13), (np.float32, 2e-6)])
def test_many_models_at_once_equal_each_alone(family, layout, dtype, tol):
    X = cohort()[0] * (cohort()[0] > 0.3)
    basis = Basis.build(SOURCES[layout](X), family, np.array([0, 1, 1]), {})
    terms = np.vstack([block for _, block in basis.blocks(np.arange(3))()])
    terms = np.column_stack([np.full(60, family.has_intercept), terms])
    thetas = np.random.default_rng(1).normal(scale=0.3, size=(37, 4))
    thetas[:, 0] *= family.has_intercept
    loss, total = Loss(basis, np.arange(3), dtype, keep=True), family.weights.sum()
    alone = [family.at(terms @ theta) for theta in thetas]
    losses, gradients = loss.evaluate(thetas)
    np.testing.assert_allclose(losses, [-at.loglik / total for at in alone], atol=tol, rtol=0)
    expected = [-at.residuals @ terms / total for at in alone]
    np.testing.assert_allclose(gradients, expected, atol=tol, rtol=0)
    information = alone[0].information(lambda: [(slice(None), terms[:, 1:])])
    np.testing.assert_allclose(loss.hessian(thetas[0])[1:, 1:], information / total, atol=tol)
    others = family.reweighted(np.arange(60) % 3 // 2 * 1.5)
    expected = [-others.at(terms @ theta).loglik for theta in thetas]
    np.testing.assert_allclose(basis.losses(*basis.to_input(thetas), others.weights), expected)


@pytest.mark.parametrize("slope", [90.0, 1000.0])
def test_risks_beyond_a_precision_give_no_number_instead_of_a_wrong_one(slope):
    X, time, y, _, _ = cohort()
    family = CoxFamily(y, np.ones(60), time=time)
    basis = Basis.build(DenseSource(X, 60), family, np.arange(3), {})
    thetas = np.array([[0, slope], [0, 1.0]])
    for dtype, is_lost in (np.float32, True), (np.float64, slope > 100):
        losses, gradients = Loss(basis, np.array([0]), dtype, keep=False).evaluate(thetas)
        assert list(np.isnan(losses)) == list(np.isnan(gradients[:, 1])) == [is_lost, False]
