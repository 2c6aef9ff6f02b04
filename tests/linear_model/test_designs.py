"""Weights, clusters and curves in the unpenalised models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

from benchmarks.simulations import designs
from skrisk import follow_up
from skrisk._cohort import Cohort
from skrisk._inference import Fit
from skrisk._terms import ModelTerms
from skrisk.exceptions import AliasedTermsWarning, InputError
from skrisk.linear_model import Cox, Logistic, RobustLogistic
from tests.r_reference import assert_close, cases, each_case, load, load_xy

MODELS = [Logistic, RobustLogistic, Cox]


def values(mapping):
    return list(mapping.values())


def simulate(estimator, n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n_rows), "sex": rng.choice(["f", "m"], n_rows)})
    time = rng.exponential(np.exp(-0.7 * X["age"]))
    return X, follow_up(np.minimum(time, 0.5), time < 0.5) if estimator is Cox else time < 0.5


@each_case("survey")
def test_survey_fits_match_svyglm_and_svycoxph(case):
    data, options, expected = load(case), case["options"], case["results"]
    cohort = Cohort.from_roles(
        data,
        outcome=case["outcome"],
        time=options.get("time"),
        features=case["features"],
        weights=options["weights"],
        cluster=options["psu"],
        survey_strata=options["strata"],
    )
    if domain := options.get("domain"):
        cohort = cohort.take((data[domain["column"]] == domain["level"]).to_numpy())
    fit = Fit.of(design := ModelTerms.learn(cohort), cohort)
    coef, se = (np.array(values(expected[x])) for x in ("coef", "se"))
    df = expected["design_df"]
    assert_close([fit.estimates.coef, fit.estimates.se], [coef, se], 1e-7)
    assert_close(fit.estimates.intervals()[2], 2 * stats.t.sf(np.abs(coef / se), df), 1e-7)
    for test, stored in zip(fit.tests(design.slices), values(expected["term_tests"]), strict=True):
        p = stats.f.sf(stored["f"], stored["df1"], df)
        assert_close([test.chisq / test.df, test.p], [stored["f"], p], 1e-7)


@each_case("clustered")
def test_clustered_errors_match_vcovcl(case):
    model = Logistic(variance="plain").fit(
        *load_xy(case), cluster=load(case)[case["options"]["cluster"]]
    )
    table, expected = model.summary(), case["results"]
    assert_close([table["coef"], table["se"]], [values(expected[x]) for x in ("coef", "se")], 1e-7)
    reach = stats.t.ppf(0.975, expected["n_clusters"] - 1) * table["se"]
    assert_close(np.log(table["upper"]), table["coef"] + reach, 1e-9)
    tests = model.term_tests()
    assert_close(tests["wald_chisq"], [x["chisq"] for x in values(expected["term_tests"])], 1e-7)
    assert tests["lr_p"].isna().all()


@each_case("splines")
def test_splines_match_rms(case):
    (X, y, _), expected = load_xy(case), case["results"]
    time = case["options"].get("time")
    knots = {name: curve["knots"] for name, curve in expected["splines"].items()}
    model = (Cox if time else Logistic)(splines=knots)
    table = model.fit(X, follow_up(load(case)[time], y) if time else y).summary()
    for name in ("coef", "se"):
        assert_close(table[name], [expected[name][term] for term in table.index], 1e-6)
    assert_close(model.loglik_, expected["loglik"], 1e-6)
    for name, curve in expected["splines"].items():
        assert_close(model.term_tests().loc[name, "wald_chisq"], curve["overall"]["chisq"], 1e-6)
        rows = X.iloc[[0] * (len(curve["grid"]) + 1)].assign(
            **{name: [curve["reference"], *curve["grid"]]}
        )
        eta = model.predict(rows) if time else model.decision_function(rows)
        assert_close(eta[1:] - eta[0], curve["contrast"], 1e-6)


@pytest.mark.parametrize("estimator", MODELS)
def test_interactions_are_products_of_terms(estimator):
    X, y = simulate(estimator)
    model = estimator(interactions=[("age", "sex")]).fit(X, y)
    by_hand = estimator().fit(X.assign(product=X["age"] * (X["sex"] == "m")), y)
    assert model.summary().index[-1] == "age:sex[m]"
    assert_close(model.summary(), by_hand.summary(), 1e-8)


@pytest.mark.parametrize("estimator", [Logistic, Cox])
def test_the_test_of_a_line_is_that_of_its_splines_bend(estimator):
    X, y = simulate(estimator)
    line, curve = estimator().fit(X, y), estimator(splines=["age"]).fit(X, y)
    assert_close(line.linearity_test(), curve.linearity_test(), 1e-7)
    assert line.linearity_test()["chisq"].item() == pytest.approx(
        2 * (curve.loglik_ - line.loglik_)
    )


@pytest.mark.parametrize("estimator", MODELS)
@pytest.mark.parametrize("variance", ["plain", "corrected"])
def test_copies_within_clusters_add_no_certainty(estimator, variance):
    X, y = simulate(estimator)
    options = {"variance": variance} | ({"ties": "breslow"} if estimator is Cox else {})
    model, times = estimator(splines={"age": [-1, 0, 1]}, **options), [0.2] * (estimator is Cox)
    rows, weights = np.tile(np.arange(400), 3), 1.5 + np.arange(400) % 3
    once = model.fit(X, y, weights).summary(), model.predict_interval(X, *times)
    thrice = model.fit(X.iloc[rows], np.asarray(y)[rows], weights[rows], rows)
    assert_close(thrice.summary(), once[0], 1e-7)
    assert_close(thrice.predict_interval(X, *times), once[1], 1e-3)


@pytest.mark.parametrize("estimator", MODELS)
def test_undeclared_whole_weights_are_sampling_weights(estimator):
    X, y = simulate(estimator)
    weights = np.random.default_rng(1).integers(2000, 60000, 400)
    table = estimator().fit(X, y, weights).summary()
    assert_close(estimator(weight_kind="sampling").fit(X, y, weights / 7.3).summary(), table, 1e-7)
    assert (
        estimator(weight_kind="counts").fit(X, y, weights).summary()["se"] < table["se"] / 99
    ).all()


@pytest.mark.parametrize("estimator", [Logistic, RobustLogistic])
def test_class_weight_is_a_sampling_weight(estimator):
    X, y = simulate(estimator)
    model = estimator(class_weight={True: 9}).fit(X, y)
    assert_close(model.summary(), estimator().fit(X, y, np.where(y, 9.0, 1)).summary(), 1e-9)
    odds = {True: (1 - y.mean()) / y.mean()}
    balanced = estimator(class_weight="balanced").fit(X, y)
    assert_close(balanced.summary(), estimator(class_weight=odds).fit(X, y).summary(), 1e-8)
    for wrong in ({"case": 2}, {True: -1}, "even"):
        with pytest.raises(InputError, match="class_weight must be"):
            estimator(class_weight=wrong).fit(X, y)


def test_class_weight_leaves_a_table_of_counts_its_people():
    model = Logistic(weight_kind="counts", class_weight={1: 9})
    row = model.fit([[0], [0], [1], [1]], [0, 1, 0, 1], [80, 20, 60, 40]).summary().loc["x0"]
    woolf = np.sqrt(1 / 80 + 1 / 20 + 1 / 60 + 1 / 40)
    assert_close(row[["odds_ratio", "se"]], [8 / 3, woolf], 1e-9)


@pytest.mark.parametrize("estimator", MODELS)
@pytest.mark.parametrize("as_factor", [False, True])
def test_a_level_in_one_cluster_has_no_standard_error(estimator, as_factor):
    (X, y), centre = simulate(estimator, 1200), np.arange(1200) % 20
    X["treated"] = pd.Categorical(centre) if as_factor else 1.0 * (centre == 3)
    with pytest.warns(AliasedTermsWarning, match="No standard error for 'treated"):
        table = estimator().fit(X, y, cluster=centre).summary()
    assert table["coef"].notna().all()
    assert (table["p"].isna() == table.index.str.startswith("treated")).all()


@pytest.mark.parametrize("ensemble", [AdaBoostClassifier, BaggingClassifier])
def test_default_instances_work_in_ensembles(ensemble):
    X, y = simulate(Logistic)
    model = ensemble(Logistic(), n_estimators=4, random_state=0).fit(X[["age"]], y)
    assert model.score(X[["age"]], y) > 0.62


def test_intervals_of_risks_are_those_of_the_log_odds():
    X, y = load_xy(cases("glm")["birthwt"])[:2]
    model, blank = (
        Logistic().fit(X[["race"]], y),
        X[["race"]][X["race"] == X["race"].cat.categories[0]],
    )
    odds = model.summary().loc["(Intercept)", ["odds_ratio", "lower", "upper"]]
    found = model.predict_interval(blank).iloc[0]
    assert_close(found[["risk", "lower", "upper"]], odds / (1 + odds), 1e-12)
    assert found["se"] == pytest.approx(np.sqrt(found["risk"] * (1 - found["risk"]) / len(blank)))
    assert model.predict_interval(blank, event=0).iloc[0]["lower"] == pytest.approx(
        1 - found["upper"]
    )


def test_intervals_cover_with_few_clusters():
    rng = np.random.default_rng(0)
    covered = pd.DataFrame([designs.clustered(rng, 30) for _ in range(100)]).mean()
    assert covered.between(0.87, 0.995).all(), covered
