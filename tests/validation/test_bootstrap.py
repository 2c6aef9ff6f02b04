import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skrisk._cohort import Cohort
from skrisk._inference.performance import WeightedOutcome, risk_figures
from skrisk._pipelines import holds_out_rows
from skrisk.exceptions import InputError
from skrisk.linear_model import (
    AdaptiveLassoLogistic,
    ElasticNetLogistic,
    GroupLassoLogistic,
    Logistic,
)
from skrisk.metrics import auc_interval, calibration
from skrisk.sampling import ResampledClassifier
from skrisk.validation import bootstrap_validate
from tests.r_reference import assert_close, each_case, load_xy
from tests.validation.cohorts import clinic, encoded, families, normals


def auc(estimator, X, y, n_resamples=20, **options):
    result = bootstrap_validate(estimator, X, y, n_resamples=n_resamples, random_state=0, **options)
    return result.summary().loc["auc"]


@each_case("validate")
def test_agrees_with_rms(case):
    X, y, _ = load_xy(case)
    table = bootstrap_validate(Logistic(), X, y, random_state=0).summary()
    assert table.index.tolist() == ["auc", "brier", "slope", "intercept"]
    assert list(table) == ["apparent", "corrected", "out_of_bag", "estimate", "lower", "upper"]
    for metric, stored in case["results"]["bootstrap"].items():
        assert_close(table.loc[metric, "apparent"], stored["apparent"], 1e-7)
        tolerance = 4 * stored["mc_se"] * np.sqrt(1 + 1000 / 200)
        assert_close(table.loc[metric, "corrected"], stored["corrected"], tolerance)
    assert table.loc["auc", "estimate"] == pytest.approx(table.loc["auc", "corrected"], abs=0.015)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


@pytest.mark.parametrize("slope", [1, 0.1, 8, -1])
def test_weighted_figures_equal_those_of_repeated_rows(slope):
    X, y = normals()
    risk = expit(slope * X[:, 0].round(1))
    counts = np.random.default_rng(0).poisson(size=len(y))
    y_copies, copies = np.repeat(y, counts), np.repeat(risk, counts)
    line = calibration(y_copies, copies)
    expected = [roc_auc_score(y_copies, copies), line.brier, line.slope, line.intercept]
    assert_close(
        risk_figures(WeightedOutcome.of(Cohort.read(X, y)), risk, counts[None] * 1.0, True)[0],
        expected,
        1e-8,
    )


def test_a_regression_gets_the_published_632_plus_and_limits_of_the_right_width():
    X, y = normals(1500)
    result = bootstrap_validate(Logistic(), X, y, n_resamples=400, random_state=0)
    table = result.summary()
    assert (result.method, result.citation[:20]) == (".632+", "Efron and Tibshirani")
    risk = result.predictions["apparent"].to_numpy()
    for metric, chance in {"auc": 0.5, "brier": np.mean((y[:, None] - risk) ** 2)}.items():
        apparent, out = table.loc[metric, ["apparent", "out_of_bag"]]
        weight = 0.632 / (1 - 0.368 * (out - apparent) / (chance - apparent))
        assert table.loc[metric, "estimate"] == pytest.approx(apparent + weight * (out - apparent))
    widths, line = table["upper"] - table["lower"], calibration(y, risk).intervals
    for metric in ("slope", "intercept"):
        assert widths[metric] == pytest.approx(np.ptp(line.loc[metric]), rel=0.15)
    delong = auc_interval(y, result.predictions["apparent"])
    assert widths["auc"] == pytest.approx(delong.upper - delong.lower, rel=0.15)


@pytest.mark.parametrize("method", ["corrected", "out_of_bag"])
def test_another_estimator_can_lead(method):
    table = bootstrap_validate(Logistic(), *normals(), n_resamples=5, method=method).summary()
    np.testing.assert_allclose(table["estimate"], table[method])


def test_counts_as_weights_give_the_refits_of_repeated_rows():
    X, y = normals()
    as_counts, as_rows = (
        bootstrap_validate(model, X, y, n_resamples=4, random_state=0).replicates
        for model in (Logistic(), make_pipeline(FunctionTransformer(), Logistic()))
    )
    pd.testing.assert_frame_equal(as_counts, as_rows, atol=1e-7)


def test_a_forest_on_random_labels_is_at_chance():
    figure = auc(RandomForestClassifier(15), *normals(600, effect=0), n_resamples=10)
    assert figure["corrected"] > 0.85
    assert figure["estimate"] == pytest.approx(0.5, abs=0.05)
    assert figure["lower"] < 0.5 < figure["upper"]


@pytest.mark.parametrize("model", [DecisionTreeClassifier(random_state=0), KNeighborsClassifier()])
def test_a_memorising_model_with_signal_is_not_flattered(model):
    (X, y), (X_new, y_new) = normals(1500), normals(10_000, seed=1)
    truth = roc_auc_score(y_new, model.fit(X, y).predict_proba(X_new)[:, 1])
    figure = auc(model, X, y)
    assert figure["lower"] < truth < figure["upper"] < figure["corrected"]


def test_selecting_from_500_noise_columns_is_at_chance():
    figure = auc(make_pipeline(SelectKBest(k=10), Logistic()), *normals(300, 500, effect=0))
    assert figure["apparent"] > 0.7
    assert figure["estimate"] == pytest.approx(0.5, abs=0.05)


class Suspicious(DummyClassifier):
    """Fails when asked to score a row that it was fitted on."""

    def fit(self, X, y):
        self.seen_ = np.asarray(X)[:, 0]
        return super().fit(X, y)

    def score(self, X, y):
        assert not np.isin(np.asarray(X)[:, 0], self.seen_).any()
        return 1.0


@pytest.mark.parametrize(
    "wrap", [lambda s: s, lambda s: make_pipeline(StandardScaler(), s), ResampledClassifier]
)
def test_copies_never_straddle_an_inner_split(wrap):
    search = GridSearchCV(Suspicious(), {}, cv=KFold(3, shuffle=True), error_score="raise")
    result = bootstrap_validate(wrap(search), *normals(100), n_resamples=4, random_state=0)
    assert result.distinct_rows
    assert result.resampling.n_failed == 0


def test_only_inner_splits_that_are_in_use_count():
    assert holds_out_rows(ElasticNetLogistic())
    assert holds_out_rows(make_pipeline(GroupLassoLogistic(criterion="cv"), Logistic()))
    assert holds_out_rows(HistGradientBoostingClassifier(early_stopping=True))
    assert not holds_out_rows(HistGradientBoostingClassifier(early_stopping=False))
    assert not holds_out_rows(ElasticNetLogistic(alpha=0.1))
    assert not holds_out_rows(ResampledClassifier(AdaptiveLassoLogistic()))


def test_distinct_rows_give_the_same_optimism():
    X, y = normals(300, 15)
    model = LogisticRegression()
    plain, searched = (auc(each, X, y, 100) for each in (model, GridSearchCV(model, {}, cv=2)))
    assert plain["apparent"] - plain["corrected"] > 0.02
    assert searched["corrected"] == pytest.approx(plain["corrected"], abs=0.008)


def test_groups_keep_relatives_together_and_reach_an_inner_splitter():
    X, y, groups = families()
    assert auc(KNeighborsClassifier(3), X, y)["estimate"] > 0.9
    search = GridSearchCV(KNeighborsClassifier(3), {}, cv=GroupKFold(2))
    figure = auc(make_pipeline(StandardScaler(), search), X, y, groups=[f"f{g}" for g in groups])
    assert figure["lower"] < 0.5 < figure["upper"]


def test_a_models_own_group_folds_get_the_clusters():
    X, y, groups = families()
    figure = auc(ElasticNetLogistic(cv=GroupKFold(3), alphas=5), X, y, 5, groups=groups)
    assert figure["lower"] <= 0.5 <= figure["upper"]


def test_resamples_read_factors_as_the_whole_table_does():
    X, y = normals(800, 2)
    rows = np.arange(800)
    stage = np.where(rows == 0, "3a", (rows % 3).astype(str))
    X = pd.DataFrame({"x": X[:, 0], "stage": stage, "site": [f"s{row % 150}" for row in rows]})
    model = GroupLassoLogistic(alpha=0.02)
    result = bootstrap_validate(model, X, y, n_resamples=6, random_state=0)
    assert result.resampling.n_failed == 0


def test_frames_with_text_and_missing_values(as_frame):
    X, y = clinic()
    assert auc(encoded(LogisticRegression(max_iter=500)), as_frame(X), y, 4)["estimate"] > 0.75


def test_sparse_input_and_models_without_risks():
    X, y = normals()
    table = bootstrap_validate(RidgeClassifier(), sparse.csr_array(X), y, n_resamples=5).summary()
    assert table.loc["auc", "estimate"] > 0.7
    assert table.drop("auc").isna().all(axis=None)


def test_the_event_is_named_and_sets_the_direction():
    X, y = normals()
    labels = np.where(y, "case", "control")
    with pytest.raises(InputError, match="event="):
        bootstrap_validate(Logistic(), X, labels)
    named, coded = (
        bootstrap_validate(Logistic(), X, outcome, event=event, n_resamples=5, random_state=0)
        for outcome, event in ((labels, "case"), (y, None))
    )
    pd.testing.assert_frame_equal(named.summary(), coded.summary())
    pd.testing.assert_frame_equal(named.predictions, coded.predictions)


def test_an_empty_model_has_chance_auc_and_no_slope():
    table = bootstrap_validate(DummyClassifier(), *normals(), n_resamples=5).summary()
    assert (table.loc["auc"] == 0.5).all()
    assert table.loc["slope"].isna().all()
    X, y = normals(400, 10, effect=0)
    result = bootstrap_validate(
        AdaptiveLassoLogistic(criterion="bic"), X, y, n_resamples=20, random_state=0
    )
    table = result.summary()
    assert table.loc["auc", "out_of_bag"] != 0.5
    assert (table.loc["auc", ["estimate", "lower", "upper"]] == 0.5).all()
    assert table.loc["slope", ["out_of_bag", "estimate"]].isna().tolist() == [False, True]


def test_steps_that_work_in_place_leave_the_table_alone():
    X, y = normals()
    before = X.copy()
    auc(make_pipeline(StandardScaler(copy=False), Logistic()), X, y, 3)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (Logistic, {}, "instance"),
        (SelectKBest(), {}, "predict_proba"),
        (GridSearchCV(Logistic(), {}, cv=[([0], [1])]), {}, "row positions"),
        (Logistic(), {"n_resamples": 1}, "n_resamples"),
        (Logistic(), {"method": "blend"}, "method"),
        (Logistic(), {"horizon": 5}, "horizon needs times"),
        (Logistic(), {"n_jobs": 0}, "n_jobs"),
        (Logistic(), {"random_state": "a"}, "random_state"),
        (Logistic(), {"groups": [1, 2]}, "groups"),
        (Logistic(), {"groups": [None] + [1] * 299}, "groups is missing"),
    ],
)
def test_bad_options_are_refused(estimator, options, message):
    with pytest.raises(InputError, match=message):
        bootstrap_validate(estimator, *normals(), **options)
