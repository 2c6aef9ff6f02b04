import numpy as np
import pytest

from skrisk._cohort import Cohort
from skrisk._inference import Estimates, Fit, pool
from skrisk._terms import ModelTerms
from tests.r_reference import assert_close, each_case, load


@each_case("pooled")
def test_rubins_rules_match_mice(case):
    options, expected, fits = case["options"], case["results"], []
    for _, data in load(case).groupby(options["imputation"]):
        cohort = Cohort.from_roles(
            data, outcome=case["outcome"], time=options.get("time"), features=case["features"]
        )
        design = ModelTerms.learn(cohort)
        fits.append(Fit.of(design, cohort))
    assert fits[0].complete_df == expected["df_complete"]
    pooled = pool((fit.estimates for fit in fits), fits[0].complete_df)
    found = {"coef": pooled.coef, "se": pooled.se, "df": pooled.interval_df, "fmi": pooled.fmi}
    found |= zip(["lower", "upper", "p"], pooled.intervals(), strict=True)
    for name, values in found.items():
        assert_close(values, list(expected[name].values()), 1e-7)
    slopes = pooled.take(slice(-design.n_coefs, None))
    for name, stored in expected["d1"].items():
        test = slopes.test(design.slices[design.names.index(name)])
        found = [test.chisq / test.df, test.df2, test.p]
        assert_close(found, [stored["f"], stored["df2"], stored["p"]], 1e-7)


@pytest.fixture
def imputations():
    rng = np.random.default_rng(0)
    return [
        Estimates(rng.normal(1, 0.3, 3), np.diag(rng.uniform(0.1, 0.2, 3)), 40) for _ in "abcde"
    ]


def test_contrasts_pool_as_coefficients_do(imputations):
    contrasts = np.array([[1.0, -1, 0], [0, 2, 1]])
    before = pool(each.transformed(contrasts) for each in imputations)
    after = pool(imputations).transformed(contrasts)
    np.testing.assert_allclose(after.intervals(), before.intervals())
    assert after.test().p == pytest.approx(before.test().p)
    assert after.test([0]).p == pytest.approx(after.intervals()[2, 0])


def test_equal_imputations_add_nothing(imputations):
    one = Estimates(imputations[0].coef, imputations[0].covariance)
    pooled = pool([one] * 5)
    np.testing.assert_allclose(pooled.intervals(), one.intervals())
    assert pooled.test().p == pytest.approx(one.test().p)


@pytest.mark.parametrize("df", [3, 6, 12, np.inf])
@pytest.mark.parametrize("n_imputations", [2, 5])
def test_few_degrees_of_freedom_still_give_a_test(imputations, df, n_imputations):
    test = pool(imputations[:n_imputations], df).test()
    assert 0 < test.df2 < df
    assert 0 < test.p < 1
