import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit, pooled
from skrisk._inference.estimands import Estimand, compare_risks, differences, logarithms, reri
from skrisk._solvers.kernels.incidence import product_limit, product_limit_slopes
from skrisk._terms import ModelTerms


def weighted_means(data):
    """The mean of y had nobody, or everybody, been treated, by inverse probability weighting."""
    cohort = Cohort.from_roles(
        data, outcome="treated", features=["x"], weights="w", cluster="site", variance="plain"
    )
    fit = Fit.of(ModelTerms.learn(cohort), cohort)
    p, treated = expit(fit.coef[0] + fit.coef[1] * data["x"].to_numpy()), cohort.outcome.y
    inverse = np.column_stack([(1 - treated) / (1 - p), treated / p])
    means = Estimand.mean(data[["y"]].to_numpy(), cohort.sampling, inverse)
    slopes = (means.influence * np.column_stack([p, p - 1])).T @ data.assign(one=1)[["one", "x"]]
    return means.allowing_for(fit, slopes.to_numpy())


def test_influence_values_are_the_derivatives_in_the_weights():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "w": rng.uniform(1, 3, 200)})
    data["treated"], data["site"] = rng.random(200) < expit(data["x"]), np.arange(200) % 10
    data["y"] = data["x"] + data["treated"] + rng.normal(size=200)
    means, step = weighted_means(data), 1e-4
    moved = [
        weighted_means(data.assign(w=data["w"] * (1 + step * (data["site"] == site)))).values
        for site in range(10)
    ]
    by_site = (np.array(moved) - means.values) / step
    assert_allclose(means.estimates.covariance, 10 * np.cov(by_site.T), rtol=2e-3)
    assert means.estimates.df == 9


def test_contrasts_of_two_risks_are_the_textbook_ones():
    risk, n = np.array([0.1, 0.3]), 100
    risks = Estimates(risk, np.diag(risk * (1 - risk) / n))
    found = {name: rows[:2, 1] for name, rows in compare_risks(risks).items()}
    assert_allclose(found["risk_difference"], [0.2, np.sqrt((0.09 + 0.21) / n)])
    assert_allclose(found["risk_ratio"], [3, np.sqrt(1 / 10 + 1 / 30 - 2 / n)])
    assert_allclose(found["odds_ratio"], [27 / 7, np.sqrt(1 / 10 + 1 / 90 + 1 / 30 + 1 / 70)])
    both = pooled([risks, Estimates(np.array([0.1, 0.4]), risks.covariance)], np.inf)
    assert_allclose(compare_risks(both)["risk_difference"][:2, 1], [0.25, np.sqrt(0.003 + 0.0075)])


def test_a_risk_of_zero_has_a_difference_but_no_ratio():
    found = compare_risks(Estimates(np.array([0, 0.2]), np.diag([0, 0.01])))
    assert_allclose(found["risk_difference"][:2, 1], [0.2, 0.1])
    assert np.isnan([found["risk_ratio"], found["odds_ratio"]]).all()


def test_reri_has_the_delta_method_error_and_in_large_samples_its_interval():
    risks = Estimates(np.array([0.1, 0.2, 0.3, 0.6]), 1e-10 * np.eye(4))
    estimate, se, lower, upper = reri(differences(logarithms(risks)))
    assert_allclose([estimate, se], [2, 1e-5 * np.sqrt(3 * 10**2 + 10**2)])
    assert_allclose([estimate - lower, upper - estimate], 1.95996 * se, rtol=1e-3)


@pytest.mark.parametrize("largest", [0.05, 0.9], ids=["small hazards", "hazards over one"])
def test_the_product_limit_has_the_slopes_of_finite_differences(largest):
    rng, step = np.random.default_rng(0), 1e-7
    relative, increments = rng.uniform(0.2, 2, (2, 300)), rng.uniform(0, largest, (2, 6))
    shares = rng.dirichlet(np.ones(300))

    def risks(relative, increments):
        return product_limit(relative, increments, 0, np.array([6])).ravel()

    base = risks(relative, increments)
    steps = np.arange(6) // 2, 0 * increments
    by_row, by_increment, _ = product_limit_slopes(relative, increments, 0, base, shares, *steps, 1)
    moved = [risks(relative * (1 + step * x[:, None]), increments) for x in np.eye(2)]
    assert_allclose(by_row.sum(axis=1), (moved - base) / step, atol=1e-6)
    moved = [risks(relative, increments + step * x.reshape(2, 6)) for x in np.eye(12)]
    assert_allclose(by_increment.ravel(), (moved - base) @ shares / step, atol=1e-6)
