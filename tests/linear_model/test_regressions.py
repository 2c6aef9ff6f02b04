"""Linear and Poisson regression. Data other than R's references are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import config_context
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrisk import Linear, Poisson, epi, follow_up
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from skrisk.preprocessing import FrameImputer
from tests.r_reference import assert_close, cases, load


def simulated(n_rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), n_rows), "age": rng.normal(50, 10, n_rows)})
    years, effect = rng.uniform(0.5, 4, n_rows), 0.03 * X["age"] + 0.5 * (X["site"] == "c")
    falls = rng.poisson(years * np.exp(effect - 2))
    return X.assign(years=years, falls=falls, score=rng.normal(10 * effect, 4))


DATA = simulated()
X, HALVES = DATA[["site", "age"]], (slice(150), slice(150, None))


def test_linear_gives_the_numbers_of_lm():
    case = cases("linear")["pbc_albumin"]
    data, expected = load(case), case["results"]
    model = Linear().fit(data[case["features"]], data[case["outcome"]])
    for column in ("coef", "se", "lower"):
        assert_close(model.summary()[column], list(expected[column].values()), 1e-8)
    np.testing.assert_allclose(model.summary()["p"], list(expected["p"].values()), rtol=1e-6)
    assert_close([model.r2_, model.sigma_], [expected["r2"], expected["sigma"]], 1e-9)


def test_poisson_gives_the_numbers_of_glm():
    case = cases("poisson")["mgus2_rate_ratio"]
    data, expected = load(case), case["results"]
    time = data[case["options"]["person_time"]]
    model = Poisson().fit(data[case["features"]], data[case["outcome"]], person_time=time)
    for column in ("coef", "se"):
        assert_close(model.summary()[column], list(expected[column].values()), 1e-6)
    assert model.dispersion_ == pytest.approx(expected["dispersion"], rel=1e-5)


def test_linear_tests_intervals_and_diagnostics():
    model, lm = Linear().fit(X, DATA["score"]), smf.ols("score ~ site + age", DATA).fit()
    assert_close([model.loglik_, model.aic_], [lm.llf, lm.aic + 2], 1e-9)
    expected = sm.stats.anova_lm(lm, typ=2)["PR(>F)"][:2]
    np.testing.assert_allclose(model.term_tests()["wald_p"], expected, rtol=1e-6)
    assert_close(model.predict_interval(X), lm.get_prediction(X).summary_frame().iloc[:, :4], 1e-8)
    found, influence = model.diagnostics(), lm.get_influence()
    assert_close(found["pearson_residual"], lm.resid, 1e-8)
    assert_close(found["standardized_residual"], influence.resid_studentized_internal, 1e-8)
    assert_close(found["cooks_distance"], influence.cooks_distance[0], 1e-8)
    assert_close(model.dfbeta(), influence.dfbeta, 1e-8)
    assert model.score(X, DATA["score"]) == pytest.approx(lm.rsquared)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e9)])
def test_the_outcomes_origin_and_unit_change_no_test(shift, unit):
    expected = Linear(splines=["age"]).fit(X, DATA["score"]).term_tests()["wald_chisq"]
    found = Linear(splines=["age"]).fit(X, shift + unit * DATA["score"]).term_tests()["wald_chisq"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_poisson_predicts_rates_and_counts():
    y, years = DATA["falls"], DATA["years"]
    model = Poisson().fit(X, y, person_time=years)
    glm = smf.glm("falls ~ site + age", DATA, family=sm.families.Poisson(), exposure=years).fit()
    assert_close(model.predict(X, person_time=years), glm.fittedvalues, 1e-8)
    assert_close(model.predict(X) * years, model.diagnostics()["fitted"], 1e-10)
    assert_close([model.loglik_, model.null_loglik_], [glm.llf, glm.llnull], 1e-8)
    expected = 1 - glm.deviance / glm.null_deviance
    assert model.score(X, y, person_time=years) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="scored without"):
        assert model.score(X, y) == pytest.approx(d2_tweedie_score(y, model.predict(X), power=1))
    loaded = pickle.loads(pickle.dumps(model)).with_rows(X, y, person_time=years)
    assert_close(loaded.term_tests(), model.term_tests(), 1e-9)


def test_person_time_goes_through_pipelines_and_folds():
    pipeline, given = make_pipeline(FrameImputer(), Poisson()), {"poisson__person_time": DATA.years}
    expected = Poisson().fit(X, DATA["falls"], person_time=DATA["years"])
    assert_close(pipeline.fit(X, DATA["falls"], **given).predict(X), expected.predict(X), 1e-9)
    with config_context(enable_metadata_routing=True):
        model = Poisson().set_fit_request(person_time=True).set_score_request(person_time=True)
        found = cross_val_score(model, X, DATA["falls"], params={"person_time": DATA.years}, cv=2)
    train, test = ({"X": X[x], "y": DATA.falls[x], "person_time": DATA.years[x]} for x in HALVES)
    assert found[1] == pytest.approx(Poisson().fit(**train).score(**test))


def test_a_saturated_linear_model_has_no_standard_errors():
    data = DATA.drop_duplicates("site")
    with pytest.warns(AliasedTermsWarning, match="as many coefficients as rows"):
        assert Linear().fit(data[["site"]], data["score"]).summary()["se"].isna().all()
    with pytest.warns(AliasedTermsWarning, match="as many coefficients as rows"):
        assert epi.mean_difference_table(data, "score", ["site"])["p"].isna().all()


def test_a_level_without_events_gets_firths_estimate():
    with pytest.warns(SeparationWarning, match="'arm'"):
        model = Poisson().fit(pd.DataFrame({"arm": ["a", "b"]}), [7, 0], person_time=[10, 20])
    # Firth's penalty adds half an event to each cell of a saturated model.
    assert model.summary().loc["arm[b]", "rate_ratio"] == pytest.approx((0.5 / 20) / (7.5 / 10))


@pytest.mark.parametrize(
    ("model", "y", "given", "message"),
    [
        (Poisson, DATA["falls"] - 1, {}, "'falls' is negative .* use Linear"),
        (Poisson, DATA["falls"], {"person_time": DATA.years * (X.age > 40)}, "is zero"),
        (Poisson, DATA["falls"], {"person_time": DATA.years[1:]}, "299 values for 300 rows"),
        (Poisson, 0 * DATA["falls"], {}, "no events"),
        (Linear, DATA["site"], {}, "'site'"),
        (Linear, DATA["score"].where(X.age > 40), {}, "score is missing"),
        (Linear, follow_up(DATA["years"], DATA["falls"] > 0), {}, "Cox twin"),
    ],
)
def test_bad_outcomes_are_refused(model, y, given, message):
    with pytest.raises(InputError, match=message):
        model().fit(X, y, **given)


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.SeparationWarning")
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.AliasedTermsWarning")
@parametrize_with_checks([Linear(), Poisson()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
