import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrisk import follow_up
from skrisk.exceptions import AliasedTermsWarning, InputError, SeparationWarning
from skrisk.linear_model import Cox, Logistic
from tests.r_reference import FOLDER, assert_close, cases, each_case, load


def values(mapping):
    return list(mapping.values())


def fitted(case, *, design=False):
    """Return R's model and its X. R takes weights as they are, whole or not."""
    data, options = load(case), case["options"]
    entry, weights, cluster = (
        data.get(options.get(key)) for key in ("entry", "weights", "cluster")
    )
    X = data[[*case["features"], *filter(None, [options.get("strata")])]]
    y = follow_up(data[options["time"]], data[options.get("cause", case["outcome"])], entry=entry)
    model = Cox(ties=options.get("ties", "efron"), strata=options.get("strata"), variance="plain")
    if design:
        return model.fit(X, y, weights, np.arange(len(y)) if cluster is None else cluster), X
    doubled = None if weights is None else weights * (2 if (weights % 1).any() else 1)
    return model.set_params(weight_kind="counts").fit(X, y, doubled), X


def doubling(case):
    """Halves become counts once doubled, which doubles the information."""
    return 2 if case["id"].startswith("retinopathy") else 1


def simulate(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 9, n_rows), "arm": rng.choice(list("abc"), n_rows)})
    time = rng.exponential(np.exp(-0.05 * (X["age"] - 60) - 0.5 * (X["arm"] == "b")))
    return X, follow_up(np.ceil(10 * np.minimum(time, 2)) / 10, time < 2)


@each_case("cox")
def test_estimates_match_coxph(case):
    model, expected, factor = fitted(case)[0], case["results"], doubling(case)
    table = model.summary()
    assert list(table.index) == list(expected["coef"])
    assert_close(table["coef"], values(expected["coef"]), 1e-7)
    assert_close(table["se"] * np.sqrt(factor), values(expected["se"]), 1e-7)
    gain = expected["loglik"] - expected["null_loglik"]
    assert_close(model.loglik_ - model.null_loglik_, factor * gain, 1e-7)
    chisq = [factor * test["wald"]["chisq"] for test in expected["term_tests"].values()]
    assert_close(model.term_tests()["wald_chisq"], chisq, 1e-7)


@each_case("cox")
def test_clustered_errors_are_those_of_coxph_with_the_usual_factor(case):
    model = fitted(case, design=True)[0]
    n_clusters = model.predictor_.df + 1
    found = model.summary()["se"] * np.sqrt(1 - 1 / n_clusters)
    assert_close(found, values(case["results"]["se_robust"]), 1e-7)


@each_case("cox")
@pytest.mark.parametrize("transform", ["km", "rank", "identity", "log"])
def test_proportional_hazards_match_cox_zph(case, transform):
    model = fitted(case)[0]
    for by, stored in {"variable": "zph_by_term", "term": "zph_by_column"}.items():
        expected = [doubling(case) * x["chisq"] for x in values(case["results"][stored][transform])]
        table = model.proportional_hazards_test(time_transform=transform, by=by)
        assert_close(table["chisq"][: len(expected)], expected, 1e-7)


def test_rows_of_start_and_stop_keep_the_plain_test_of_proportional_hazards():
    case = cases("cox")["heart_start_stop_cluster"]
    plain, clustered = (fitted(case, design=design)[0] for design in (False, True))
    assert_close(clustered.proportional_hazards_test(), plain.proportional_hazards_test(), 1e-9)


def test_repeated_visits_do_not_inflate_the_test_of_proportional_hazards():
    X, y = simulate()
    rows, model = np.arange(300).repeat(4), Cox(ties="breslow")
    once = model.fit(X, y, cluster=np.arange(300)).proportional_hazards_test(robust=True)
    assert_close(
        model.fit(X.iloc[rows], y[rows], cluster=rows).proportional_hazards_test(), once, 1e-7
    )
    plain = model.fit(X, y).proportional_hazards_test()
    np.testing.assert_allclose(once["chisq"], plain["chisq"], rtol=0.3, atol=0.1)


@each_case("cox")
def test_risks_match_survfit(case):
    """The risk sets' means are stored by stretches of many events, which moves errors a little."""
    (model, X), expected, options = fitted(case), case["results"]["predicted"], case["options"]
    rows, window = (
        X.iloc[expected["rows"]],
        {"times": options["times"], "start": options.get("from")},
    )
    assert_close(model.predict_risk(rows, **window), expected["risk"], 1e-7)
    table = model.predict_interval(rows, **window)
    found = table["se"] * np.sqrt(doubling(case))
    np.testing.assert_allclose(found, np.ravel(expected["se"]), rtol=0.02)
    for side in ("lower", "upper") if doubling(case) == 1 else ():
        reaches = table[side] - table["risk"], np.ravel(expected[side]) - table["risk"]
        np.testing.assert_allclose(*reaches, rtol=0.02, atol=1e-7)


@pytest.mark.parametrize("name", ["pbc", "pbc_untied", "mgus2"])
@pytest.mark.parametrize("cause", [1, 2])
def test_competing_risks_match_risk_regression(name, cause):
    case = cases("competing")[name]
    (model, X), expected, times = fitted(case), case["results"], case["options"]["times"]
    for column, stored in expected["cause_specific"][str(cause)].items():
        assert_close(model.summary(cause=cause)[column], values(stored), 1e-7)
    rows = X.iloc[expected["predicted"]["rows"]]
    stored = expected["predicted"]["product_limit"][str(cause)]
    assert_close(model.predict_risk(rows, times, cause=cause), stored["risk"], 1e-7)
    # R's errors are a sandwich's and these the model's, which agree only if events are many.
    if cause == 1:
        ratio = model.predict_interval(rows, times)["se"] / np.ravel(stored["se"])
        assert np.median(ratio) == pytest.approx(1, abs=0.1)


def test_competing_risks_add_up_to_at_most_one_and_restart_at_start():
    model, X = fitted(cases("competing")["pbc"])
    extreme = X.assign(log_bili=3 * X["log_bili"])
    assert sum(model.predict_risk(extreme, 4000, cause=k) for k in (1, 2)).max() <= 1 + 1e-12
    first, other = (model.predict_risk(X[:9], [3000, 1000], cause=k) for k in (1, 2))
    expected = (first[:, 0] - first[:, 1]) / (1 - first[:, 1] - other[:, 1])
    assert_close(model.predict_risk(X[:9], 3000, start=1000)[:, 0], expected, 1e-12)


def test_a_cause_without_events_in_the_training_rows_changes_no_coefficient():
    X, y = simulate()
    status = np.where(np.arange(300) % 5, y["event"], 3 * y["event"])
    status[0] = 2
    y = follow_up(y["time"], status)[1:]
    model, alone = Cox().fit(X[1:], y), Cox().fit(X[1:], follow_up(y["time"], y["event"]))
    assert_close(model.coef_, alone.coef_, 1e-12)
    assert not model.predict_risk(X, 1, cause=2).any()
    assert (model.predict_interval(X, 1)["se"] > 0).all()


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_a_monotone_likelihood_gets_firths_estimates(ties):
    X, y = simulate(60)
    y["event"] &= X["arm"] != "c"
    with pytest.warns(SeparationWarning, match="'arm'.*Firth"):
        model = Cox(ties=ties).fit(X, y)
    likelihood = model._rows().fits[0].likelihood

    def loss(coef):
        point = likelihood.plain(np.append(0, coef))
        return -point.value - np.log(point.cholesky.diagonal()).sum()

    assert_close(model.coef_, minimize(loss, np.zeros(3), method="BFGS", tol=1e-9).x, 1e-4)
    assert 0 < model.summary().loc["arm[c]", "lower"] < model.summary().loc["arm[c]", "upper"] < 1
    with pytest.warns(SeparationWarning, match=r"blank.*'arm\[c\]'"):
        table = Cox(ties=ties, firth=False).fit(X, y).summary()
    rest = (X["arm"] != "c").to_numpy()
    assert_close(table[:2], Cox(ties=ties).fit(X[rest], y[rest]).summary(), 1e-6)
    assert table.loc["arm[c]"].isna().all()


def test_what_is_constant_within_strata_is_aliased():
    X, y = simulate()
    with pytest.warns(AliasedTermsWarning, match="'dose'"):
        model = Cox(strata="arm").fit(X.assign(dose=X["arm"].map({"a": 0.1, "b": 7.3, "c": 2})), y)
    plain = Cox(strata="arm").fit(X, y)
    assert_close(model.summary()[:1], plain.summary(), 1e-9)
    assert list(plain.term_tests().index) == ["age"]


def test_likelihood_ratios_and_profiles_agree_with_refits():
    X, y = simulate()
    model = Cox().fit(X, y)
    falls = [model.loglik_ - Cox().fit(X.drop(columns=name), y).loglik_ for name in X]
    assert_close(model.term_tests()["lr_chisq"], 2 * np.array(falls), 1e-7)
    profile = model.summary(interval="profile")
    assert profile.loc["age", "p"] == pytest.approx(model.term_tests().loc["age", "lr_p"])
    assert_close(profile, model.summary(), 0.02)


def test_residuals_match_r():
    """From ``resid(coxph(Surv(time, death) ~ age + sex, lung), type)``."""
    data = pd.read_csv(FOLDER / "data" / "lung.csv")
    model = Cox().fit(data[["age", "sex"]], follow_up(data["time"], data["death"]))
    scaled = model.schoenfeld_residuals()
    expected = [[0.04011950787, -2.847815804], [-0.0507845824, 1.367505853]]
    assert_close(scaled.loc[[5, 883]], expected, 1e-7)
    assert_close(np.square(scaled).sum(), [2.442802015, 777.571886944], 1e-7)
    assert_close(model.schoenfeld_residuals(scaled=False).sum(), [0, 0], 1e-7)
    assert_close(model.diagnostics()["deviance_residual"][:2], [0.010351378, -0.433353577], 1e-7)
    np.testing.assert_allclose(model.dfbeta().iloc[0], [-2.686575774e-06, 0.001346874235], 1e-5)


def test_a_drifting_hazard_ratio_is_found_and_drawn():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(2, size=2000), "z": rng.normal(size=2000)})
    # A Weibull shape of 2 against 1 makes the hazard ratio 2t, which passes 1 at 0.5.
    model = Cox().fit(X, follow_up(rng.weibull(1 + X["x"]), np.ones(2000)))
    curve = model.coef_over_time().loc["x"]
    assert curve.loc[:0.3, "upper"].max() < 0 < curve.loc[0.7:, "lower"].min()
    flat = model.coef_over_time().loc["z"]
    assert ((flat["lower"] < 0) & (flat["upper"] > 0)).mean() > 0.8
    assert model.proportional_hazards_test()["p"].lt(0.01).tolist() == [True, False, True]


def test_sparse_input_and_no_columns():
    X, y = simulate()
    dense = pd.get_dummies(X, drop_first=True, dtype=float).to_numpy()
    model, thin = Cox().fit(dense, y), sparse.csr_array(dense)
    assert_close(
        Cox().fit(thin, y).predict_interval(thin, 1), model.predict_interval(dense, 1), 1e-9
    )
    risks = Cox(ties="breslow").fit(dense[:, :0], y).predict_risk(dense[:, :0], 0.1)
    assert_close(risks, 1 - np.exp(-np.mean(y["time"] == 0.1)), 1e-12)


def test_survival_functions_are_one_minus_the_risks():
    X, y = simulate()
    model = Cox(strata="arm").fit(X, y)
    functions = model.predict_survival_function(X)
    assert_close(
        [f([0, 0.55, 2]) for f in functions], 1 - model.predict_risk(X, [0, 0.55, 2]), 1e-12
    )
    table = model.predict_survival_function(X, return_array=True)
    assert functions[3](model.unique_times_[4]) == pytest.approx(table[3, 4])
    assert_close(model.predict_risk(X, pd.Timedelta(hours=36)), model.predict_risk(X, 1.5), 0)


def test_scikit_survivals_scorers_run_a_search():
    metrics = pytest.importorskip("sksurv.metrics")
    X, y = simulate()
    X, times = X[["age"]], np.array([0.3, 0.6, 1])
    y["event"] &= y["time"] < 2
    model = make_pipeline(StandardScaler(), Cox())
    harrell = metrics.concordance_index_censored(y["event"], y["time"], model.fit(X, y).predict(X))
    assert model.score(X, y) == pytest.approx(harrell[0])
    scorers = [
        metrics.as_concordance_index_ipcw_scorer(model, tau=1.5),
        metrics.as_cumulative_dynamic_auc_scorer(model, times),
        metrics.as_integrated_brier_score_scorer(model, times),
    ]
    grid = {"estimator__cox__ties": ["efron", "breslow"]}
    scores = [
        GridSearchCV(x, grid, cv=2, error_score="raise").fit(X, y).best_score_ for x in scorers
    ]
    assert scores == pytest.approx([harrell[0], harrell[0], -0.21], abs=0.06)


def test_misuse_is_refused():
    X, y = simulate()
    model, sets = Cox(strata="arm").fit(X, y), X.assign(arm=np.arange(300) // 3)
    refusals = {
        "past the last follow-up": lambda: model.predict_risk(X, [1, 2.5]),
        "not extrapolated": lambda: model.predict_survival_function(X)[0](3),
        "before start": lambda: model.predict_risk(X, 1, start=1.5),
        "zero or more": lambda: model.predict_risk(X, [np.nan]),
        "'arm' has 1 strata": lambda: model.predict_risk(X.assign(arm="d"), 1),
        "like matched sets": lambda: Cox(strata="arm").fit(sets, y).predict_risk(sets, 1),
        "cause must be": lambda: model.summary(cause=2),
        "ties must be": lambda: Cox(ties="exact").fit(X, y),
        "follow_up": lambda: Cox().fit(X, y["event"]),
        "Cox": lambda: Logistic().fit(X, y),
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("empty", ["a", "c"])
def test_sandwich_errors_do_not_collapse_where_a_level_has_no_events(empty):
    X, y = simulate()
    y["event"] &= X["arm"] != empty
    plain, weighted = (Cox(firth=True).fit(X, y, w).summary() for w in (None, np.full(300, 1.5)))
    np.testing.assert_allclose(weighted["se"], plain["se"], rtol=0.15)
