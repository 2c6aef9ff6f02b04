import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.simulations.importance import right_rankings, with_outlier, with_rare_exposure
from skrisk.exceptions import InputError
from skrisk.inspection import PDPImportance, PDPSelector, _dependence, pdp_importance
from skrisk.linear_model import GroupLassoLogistic, Logistic
from skrisk.preprocessing import FrameImputer
from skrisk.sampling import RepresentativeUnderSampler, ResampledClassifier
from tests.r_reference import assert_close, each_case, load_xy
from tests.versions import IS_SKLEARN_1_6, faulty_checks


class Formula(ClassifierMixin, BaseEstimator):
    """A fitted classifier of which nothing is known but its predictions."""

    classes_ = np.array([0, 1])

    def __init__(self, risk):
        self.risk = risk

    def predict_proba(self, X):
        risk = np.asarray(self.risk(X))
        return np.column_stack([1 - risk, risk])


def hidden(model):
    return Formula(lambda X: model.predict_proba(X)[:, 1])


def cohort(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(50, 70, n),
            "bmi": rng.normal(27, 4, n),
            "smoking": pd.Categorical.from_codes(rng.integers(3, size=n), ["no", "ex", "now"]),
            "sex": rng.choice(["f", "m"], n),
            "noise": rng.normal(size=n),
        }
    )
    log_odds = -1.8 + 0.2 * (X.age - 60) + 0.2 * (X.bmi - 27) + 1.5 * (X.smoking == "now")
    return X, (rng.random(n) < expit(log_odds)).astype(int)


def encoded(*steps):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["smoking", "sex"]), (StandardScaler(), ["age", "bmi"])
    )
    return make_pipeline(encoder, *steps)


def by_direct_averaging(model, X, name):
    """The standard deviation of the curve over every row's own value."""
    codes = pd.factorize(X[name], use_na_sentinel=False)[0]
    _, donors, counts = np.unique(codes, return_index=True, return_counts=True)
    cells = (X[name].iloc[[row] * len(X)].set_axis(X.index) for row in donors)
    curve = [model.predict_proba(X.assign(**{name: cell}))[:, 1].mean() for cell in cells]
    return np.repeat(curve, counts).std()


@each_case("firm")
@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("wrap", [lambda model: model, hidden], ids=["linear", "any"])
def test_firm_agrees_with_r(case, scale, wrap, as_frame):
    X, y, _ = load_xy(case)
    X = as_frame(X)
    result = pdp_importance(wrap(Logistic().fit(X, y)), X, method="firm", scale=scale)
    for name, expected in case["results"]["features"].items():
        assert_close(result.curves[name]["prediction"], expected["pd"][scale], 1e-8)
        assert_close(result.importances[name], expected["importance"][scale], 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        Logistic(),
        GroupLassoLogistic(alpha=0.002, interactions=[("age", "sex")]),
        ResampledClassifier(Logistic(), random_state=0),
        ResampledClassifier(Logistic(), RepresentativeUnderSampler(match=["sex"]), random_state=0),
        ResampledClassifier(Logistic(class_weight="balanced"), random_state=0),
        make_sampling_pipeline(RepresentativeUnderSampler(random_state=0), Logistic()),
        make_pipeline(PDPSelector(Logistic(), max_features=3), Logistic()),
        GridSearchCV(encoded(LogisticRegression()), {}, cv=2),
        encoded(PolynomialFeatures(), LogisticRegression()),
    ],
    ids=[
        "plain",
        "pairs",
        "resampled",
        "matched",
        "balanced",
        "sampler",
        "selector",
        "search",
        "squares",
    ],
)
def test_shortcuts_equal_prediction_and_direct_averaging(model):
    X, y = cohort()
    model.fit(X, y)
    for options in ({"scale": "logit", "method": "firm"}, {}):
        fast, slow = (pdp_importance(one, X, **options) for one in (model, hidden(model)))
        for name in X:
            assert_close(fast.curves[name]["prediction"], slow.curves[name]["prediction"], 1e-10)
    for name in ("age", "smoking", "sex"):
        assert_close(fast.importances[name], by_direct_averaging(model, X, name), 1e-12)


@pytest.mark.parametrize("strategy", ["simple", "regression"])
def test_an_imputer_keeps_the_shortcut(strategy, monkeypatch, as_frame):
    X, y = cohort()
    X = as_frame(
        X.assign(bmi=X.bmi.mask(X.index % 5 == 0), smoking=X.smoking.mask(X.index % 7 == 0))
    )
    steps = FrameImputer(strategy=strategy), PDPSelector(Logistic(), max_features=3)
    model = make_pipeline(*steps, Logistic(splines=["bmi"])).fit(X, y)
    slow = pdp_importance(hidden(model), X).importances
    monkeypatch.delattr(_dependence.PartialDependence, "_by_prediction")
    fast = pdp_importance(model, X).importances
    assert_close(fast[slow.index], slow, 1e-12 if strategy == "simple" else 2e-3)
    assert fast["noise"] == 0


def test_a_sample_of_rows_gives_nearly_the_same():
    X, y = cohort(2000)
    model, weights = Logistic().fit(X, y), 1 + 3 * y
    exact = pdp_importance(model, X, sample_weight=weights).importances
    quick = pdp_importance(hidden(model), X, sample_weight=weights, max_rows=200).importances
    np.testing.assert_allclose(quick[exact.index], exact, rtol=0.05)


def test_a_selectors_pickle_holds_no_row():
    sizes = []
    for n in (200, 4000):
        X, y = cohort(n)
        selector = PDPSelector(Logistic(), max_features=2).fit(
            X.rename(index="id{}".format), y.to_numpy()
        )
        sizes.append(len(stored := pickle.dumps(selector)))
        assert b"id17" not in stored
    assert sizes[1] < sizes[0] + 100


def test_linear_models_need_no_prediction_per_value(monkeypatch):
    X, y = cohort()
    monkeypatch.delattr(_dependence.PartialDependence, "_by_prediction")
    for model in (Logistic(), encoded(LogisticRegression()), ResampledClassifier(Logistic())):
        assert pdp_importance(model.fit(X, y), X).importances["age"] > 0.05


@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(random_state=0)])
def test_an_unused_column_scores_exactly_zero(model, scale):
    X, y = cohort(401)
    pipeline = encoded(model).fit(X, y)
    for estimator in (pipeline, hidden(pipeline)):
        scores = pdp_importance(estimator, X, scale=scale).importances
        assert scores["noise"] == 0
        assert scores.is_monotonic_decreasing
        assert scores["age"] > 0


@pytest.mark.parametrize("simulate", [with_outlier, with_rare_exposure])
def test_rankings_hold_where_the_published_measure_fails(simulate):
    assert right_rankings(simulate, 8) == right_rankings(simulate, 8, scale="logit") == 8
    assert right_rankings(simulate, 8, method="firm") < 8


def test_coding_does_not_change_the_score(as_frame):
    X, y = cohort()
    smokes = X.pop("smoking") == "now"
    codings = [smokes, smokes.astype(int), np.where(smokes, "yes", "no")]
    tables = [as_frame(X.assign(smokes=coding)) for coding in codings]
    scores = [pdp_importance(Logistic().fit(one, y), one).importances["smokes"] for one in tables]
    assert_close(scores, [scores[0]] * 3, 1e-9)


def test_boosting_on_awkward_columns_equals_direct_averaging():
    X, y = cohort(1000)
    rng = np.random.default_rng(1)
    X = X.drop(columns="sex").assign(
        bmi=X.bmi.round().mask(rng.random(1000) < 0.1 + 0.1 * y),
        smoking=X.smoking.mask(rng.random(1000) < 0.1),
        noise=np.where(rng.random(1000) < 0.01 + 0.1 * y, rng.exponential(size=1000), 0),
    )
    model = HistGradientBoostingClassifier(max_iter=8, max_depth=4).fit(X, y)
    for name, score in pdp_importance(model, X).importances.items():
        assert score == pytest.approx(by_direct_averaging(model, X, name), rel=1e-9)
        assert score > 0


@pytest.mark.parametrize("share_zero", [0, 0.96, 0.995])
def test_quantiles_stand_for_the_distribution(share_zero):
    rng = np.random.default_rng(0)
    x = rng.exponential(size=20_000) * (rng.random(20_000) > share_zero)
    model = LogisticRegression().fit(x[:, None], rng.random(20_000) < expit(x - 3))
    score = pdp_importance(model, x[:, None]).importances["x0"]
    assert score == pytest.approx(model.predict_proba(x[:, None])[:, 1].std(), rel=0.06)


def test_columns_arrive_as_they_came(as_frame):
    n = 70
    X = pd.DataFrame(
        {
            "id": 2**60 + np.arange(n),
            "name": pd.Series([f"p{row}" for row in range(n)], dtype=object),
            "seen": pd.date_range("2020-01-01", periods=n, tz="UTC"),
            "count": pd.array([1, 2, None, 4, 5] * 14, dtype="Int8"),
            "flag": pd.array([True, None] * 35, dtype="boolean"),
            "snp": ["AA", "Aa", "aa", None, ">5"] * 14,
            "visits": [[row] for row in range(n)],
            "empty": np.nan,
            "<b>体重": np.linspace(0, 1, n, dtype=np.float32),
        }
    )
    X = as_frame(X.set_axis(["row"] * n))
    before = repr(X)

    def risk(batch):
        assert list(batch.dtypes) == list(X.dtypes)
        assert set(batch["id"]) <= set(X["id"])
        return 0.1 + 0.5 * np.asarray(batch["seen"] > X["seen"].to_list()[34])

    scores = pdp_importance(Formula(risk), X).importances
    assert scores["seen"] == pytest.approx(0.25)
    assert not scores.drop("seen").any()
    assert repr(X) == before


@pytest.mark.parametrize("method", ["weighted", "firm"])
def test_arrays_and_sparse_matrices_agree(method):
    X = np.random.default_rng(0).poisson(1, (200, 3)) ** 2
    X.flags.writeable = False
    model = LogisticRegression().fit(X, X[:, 0] + np.arange(200) % 5 > 3)
    expected = pdp_importance(model, X, method=method).importances
    for table in (X, X.tolist(), sparse.csr_array(X), sparse.csc_matrix(X)):
        for estimator in (model, hidden(model)):
            assert_close(
                pdp_importance(estimator, table, method=method).importances, expected, 1e-12
            )


def test_batches_are_bounded(monkeypatch):
    X, y = cohort(60)
    model, sizes = Logistic().fit(X[["age", "sex"]], y), []
    spy = Formula(lambda X: sizes.append(len(X)) or model.predict_proba(X)[:, 1])
    monkeypatch.setattr(_dependence, "_BATCH_CELLS", 100)
    scores = [pdp_importance(one, X[["age", "sex"]]).importances for one in (spy, model)]
    assert_close(*scores, 1e-12)
    assert max(sizes[1:]) == 50


def test_units_and_extreme_log_odds():
    X, y = cohort()
    moved = X.assign(age=X.age + 10**9, bmi=X.bmi * -1e-8)
    scores = [pdp_importance(Logistic().fit(one, y), one).importances for one in (X, moved)]
    assert_close(*scores, 1e-6)
    model = Logistic().fit(X, y)
    model.coef_[0, -1] = 1e4
    assert_close(*(pdp_importance(one, X).importances for one in (model, hidden(model))), 1e-12)


def test_weights_equal_repeated_rows():
    X, y = cohort()
    model, weights = Logistic().fit(X, y), np.arange(len(X)) % 4
    expected = pdp_importance(model, X.loc[X.index.repeat(weights)]).importances
    for estimator, scaled in [(model, weights), (hidden(model), weights / 7)]:
        assert_close(
            pdp_importance(estimator, X, sample_weight=scaled).importances, expected, 1e-12
        )


def test_subgroups_are_ranked_on_their_own_rows(as_frame):
    X, y = cohort()
    model = Logistic().fit(as_frame(X), y)
    expected = pdp_importance(model, as_frame(X[X.sex == "m"])).importances
    for by in ("sex", 3, as_frame(X)["sex"]):
        result = pdp_importance(model, as_frame(X), by=by)
        assert list(result.by_subgroup) == ["f", "m"]
        assert result.subgroups["m"].importances.equals(expected)


def test_event_chooses_the_curves():
    X, y = cohort()
    labels = np.where(y, "case", "control")
    result = pdp_importance(Logistic().fit(X, labels), X, features="age", event="case")
    assert result.event == "case"
    assert result.curves["age"]["prediction"].is_monotonic_increasing


def test_integer_coded_factors_keep_their_levels():
    X, y = cohort()
    X["smoking"] = X.smoking.cat.codes**3
    model = Logistic(categorical_features=["smoking"]).fit(X, y)
    for estimator, declared in [(model, None), (hidden(model), ["smoking"])]:
        result = pdp_importance(estimator, X, method="firm", categorical_features=declared)
        assert result.curves["smoking"]["value"].tolist() == [0, 1, 8]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "shap"},
        {"scale": "odds"},
        {"features": ["agee"]},
        {"features": []},
        {"horizon": 5},
        {"max_rows": 0},
        {"by": "bmi"},
        {"by": [1, 2]},
        {"sample_weight": -np.ones(400)},
    ],
)
def test_bad_options_are_named(options):
    X, y = cohort()
    with pytest.raises(InputError, match=next(iter(options))):
        pdp_importance(Logistic().fit(X, y), X, **options)


def test_unsuitable_estimators():
    X, y = cohort()
    with pytest.raises(ValueError, match="same order"):
        pdp_importance(Logistic().fit(X, y), X.iloc[:, ::-1])
    with pytest.raises(NotFittedError):
        pdp_importance(Logistic(), X)
    with pytest.raises(InputError, match="classifier"):
        pdp_importance(encoded(KMeans(2, random_state=0)).fit(X, y), X)
    with pytest.raises(InputError, match="binary"):
        pdp_importance(encoded(LogisticRegression()).fit(X, X.smoking), X)
    margins = encoded(LinearSVC()).fit(X, y)
    with pytest.raises(InputError, match="scale='logit'"):
        pdp_importance(margins, X)
    assert pdp_importance(margins, X, scale="logit").importances["age"] > 0.1


def test_scorer_in_a_parallel_search_with_a_sampler(as_frame):
    X, y = cohort()
    pipeline = make_sampling_pipeline(RepresentativeUnderSampler(random_state=0), Logistic())
    scoring = {"auc": "roc_auc", "age": PDPImportance("age")}
    grid = {"representativeundersampler__refine": [False]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="auc", cv=KFold(2), n_jobs=2)
    search.fit(as_frame(X), y)
    pipeline.set_params(**search.best_params_).fit(as_frame(X[200:]), y[200:])
    expected = by_direct_averaging(pipeline, X[:200], "age")
    assert search.cv_results_["split0_test_age"][0] == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
def test_scorer_in_a_weighted_search(routing):
    if not routing and IS_SKLEARN_1_6:
        pytest.skip("Searches pass weights to scorers without routing from scikit-learn 1.7.")
    X, y = cohort()
    model, weights = Logistic(), 1 + np.arange(len(X)) % 5
    scorer = pickle.loads(pickle.dumps(PDPImportance("age")))
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {}, scoring={"age": scorer}, refit=False, cv=KFold(2))
        search.fit(X, y, sample_weight=weights)
    model.fit(X[200:], y[200:], weights[200:])
    expected = by_direct_averaging(model, X.loc[X.index[:200].repeat(weights[:200])], "age")
    assert search.cv_results_["split0_test_age"][0] == pytest.approx(expected)


@parametrize_with_checks(
    [PDPSelector(LogisticRegression(), max_features=2, step=2)],
    expected_failed_checks=faulty_checks,
)
def test_selector_passes_the_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("step", [None, 1, 0.3])
@pytest.mark.parametrize(
    "model",
    [Logistic(), Logistic(reference={"sex": "m"}), encoded(LogisticRegression())],
    ids=["plain", "reference", "pipeline"],
)
def test_selector_keeps_the_true_columns_and_the_frame(model, step, as_frame):
    X, y = cohort()
    X = as_frame(X)
    selector = PDPSelector(model, max_features=3, step=step).fit(X, y, np.arange(400) % 3)
    assert selector.selected_features_.tolist() == ["age", "bmi", "smoking"]
    assert selector.transform(X).equals(X[["age", "bmi", "smoking"]])
    assert selector.ranking_.max() == (3 if step else 2)


def test_recursion_does_not_shift_positions():
    X, y = cohort(2000)
    # The effect of these codes is not monotone, so they are lost if read as numbers.
    codes = np.array([0, 2, 1])[X.smoking.cat.codes]
    X = np.column_stack([X.noise, codes, X.bmi.round(-1) % 20, X.age])
    selector = PDPSelector(Logistic(categorical_features=[1]), max_features=2, step=1).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1, 3]


def test_selector_never_keeps_an_unused_column(as_frame):
    X, y = cohort()
    assert "noise" not in PDPSelector(encoded(LogisticRegression())).fit(X, y).selected_features_
    X = as_frame(X[["age", "bmi"]])
    selector = PDPSelector(DecisionTreeClassifier(ccp_alpha=1)).fit(X, y)
    with pytest.warns(UserWarning, match="No features"):
        assert selector.transform(X).shape == (400, 0)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_selector_follows_set_output(output, as_frame):
    X, y = cohort()
    selector = PDPSelector(Logistic(), max_features=3).set_output(transform=output)
    kept = selector.fit_transform(as_frame(X), y)
    assert type(kept).__module__.startswith(output)
    assert list(kept.columns) == ["age", "bmi", "smoking"]
    assert kept["smoking"].to_list() == X.smoking.to_list()


def test_selector_keeps_sparse_input_sparse():
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.3, (200, 4)))
    kept = PDPSelector(LogisticRegression(), max_features=1).fit_transform(X, X.toarray()[:, 2] > 0)
    assert (kept != X[:, [2]]).nnz == 0


def test_selector_takes_missing_values_if_its_estimator_does(as_frame):
    X, y = cohort()
    X = X[["age", "bmi"]]
    holed = as_frame(X.assign(bmi=X.bmi.mask(X.index < 3)))
    imputing = make_pipeline(SimpleImputer(), LogisticRegression())
    assert PDPSelector(imputing).fit_transform(holed, y).equals(holed)
    with pytest.raises(InputError, match=r"'bmi' \(3\)"):
        PDPSelector(Logistic()).fit(X, y).transform(holed)


def test_a_recalibrated_undersample_has_the_curves_of_its_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 30))
    y = X[:, 0] + rng.logistic(size=1500) > 3
    model = ResampledClassifier(Logistic(), random_state=0).fit(X, y)
    assert model.slope_ < 0.9
    # One row would be far too few, if the curve had no closed form.
    curve = pdp_importance(model, X, features=[0], max_rows=1).curves["x0"].iloc[::12]
    expected = [
        model.predict_proba(np.column_stack([np.full(1500, value), X[:, 1:]]))[:, 1].mean()
        for value in curve["value"]
    ]
    np.testing.assert_allclose(curve["prediction"], expected, rtol=1e-8)
