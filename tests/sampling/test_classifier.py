import json
import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.combine import SMOTETomek
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import NearMiss, RandomUnderSampler
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.simulations.sampling import rare_disease, risks, sites_and_ages
from skrisk import ElasticNetLogistic, load_model, save_model
from skrisk._data import Table
from skrisk.exceptions import InputError, SamplingWarning, UnseenLevelWarning
from skrisk.linear_model import Logistic
from skrisk.sampling import RepresentativeUnderSampler, ResampledClassifier

WHOLE_ROWS = "The sampler draws whole rows, so a weight of 2 is not two rows."


@parametrize_with_checks(
    [ResampledClassifier(LogisticRegression())],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": WHOLE_ROWS,
        "check_sample_weight_equivalence_on_sparse_data": WHOLE_ROWS,
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_risks_in_the_simulated_trial():
    means = pd.DataFrame([risks(seed) for seed in range(4)]).mean()
    assert means["mean risk, uncorrected"] > 0.45
    assert means[["mean risk", "mean risk, matched"]].tolist() == pytest.approx(
        [0.063] * 2, rel=0.05
    )
    assert min(means["sensitivity"], means["specificity"]) > 0.5
    assert abs(means["male log odds ratio, matched, one shift"]) < 0.1
    whole = means["male log odds ratio, whole cohort"]
    assert means["male log odds ratio, matched"] == pytest.approx(whole, abs=0.05)
    assert means["AUC, matched"] > means["AUC, whole cohort"] - 0.015
    assert means["AUC, matched, one shift"] < means["AUC, whole cohort"] - 0.04


def test_weights_follow_their_rows():
    y = np.array([1, 0] * 6)
    X = np.zeros((12, 1))
    model = ResampledClassifier(DummyClassifier()).fit(X, y, sample_weight=np.where(y, 9, 1))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.9)
    assert model.threshold_ == pytest.approx(0.9)


@pytest.mark.parametrize("sampler", [None, RandomUnderSampler(), RandomOverSampler()])
def test_weighted_fit_and_risk(cohort, sampler):
    X, y = cohort[0][["age", "bmi"]], cohort[1]
    weights = np.random.default_rng(0).uniform(0, 2, len(y)) * (1 + y.to_numpy())
    model = ResampledClassifier(Logistic(), sampler, random_state=0).fit(X, y, weights)
    rows = model.sampler_.sample_indices_
    direct = Logistic().fit(X.iloc[rows], y.iloc[rows], weights[rows])
    np.testing.assert_allclose(model.estimator_.coef_, direct.coef_)
    risk = np.average(model.predict_proba(X)[:, 1], weights=weights)
    assert risk == pytest.approx(np.average(y, weights=weights), rel=0.05)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_end_of_a_pipeline(cohort, routing):
    X, y = cohort[0][["age", "bmi"]], cohort[1]
    weights = 1 + np.arange(len(y)) % 5
    expected = ResampledClassifier(Logistic(), random_state=0).fit(X, y, weights).predict_proba(X)
    with config_context(enable_metadata_routing=routing):
        steps = [StandardScaler(), Logistic()]
        if routing:
            steps = [step.set_fit_request(sample_weight=True) for step in steps]
        model = ResampledClassifier(make_pipeline(*steps), random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-6)


@pytest.mark.parametrize("labels", [["well", "ill"], [False, True]])
@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(),
        SMOTETomek(),
        RandomOverSampler(),
        RepresentativeUnderSampler(sampling_strategy=0.25),
    ],
)
def test_other_samplers_give_the_cohorts_risk(cohort, sampler, labels):
    X, y = cohort[0][["age", "bmi"]].to_numpy(), np.array(labels)[cohort[1]]
    model = ResampledClassifier(Logistic(), sampler, random_state=0).fit(X, y)
    case = list(model.classes_).index(labels[1])
    assert model.predict_proba(X)[:, case].mean() == pytest.approx(0.1, rel=0.05)
    assert 0.3 < np.mean(model.predict(X) == labels[1]) < 0.6


def test_each_stratum_gets_its_own_risk(as_frame):
    site = np.repeat(["a", "b", None, "a", "b", None], [10, 5, 5, 10, 125, 45])
    X, y = pd.DataFrame({"site": site}), np.arange(200) < 20
    model = ResampledClassifier(DummyClassifier(), RepresentativeUnderSampler(match=["site"]))
    model.fit(as_frame(X), y)
    new = as_frame(pd.DataFrame({"site": ["b", None, "a", "unseen"]}))
    with pytest.warns(UnseenLevelWarning):
        risk = model.predict_proba(new)[:, 1]
    np.testing.assert_allclose(risk[:3], [5 / 130, 0.1, 0.5])
    assert risk[0] < risk[3] < risk[1]
    model.fit(as_frame(X), y, sample_weight=np.where(y, 1, 1 + np.arange(200) % 2))
    assert model.prevalence_ == pytest.approx(20 / 290)


def test_a_short_stratum_is_not_shifted():
    X = np.repeat([0, 1, 0, 1], [6, 4, 2, 36])[:, None]
    sampler = RepresentativeUnderSampler(match=[0])
    with pytest.warns(SamplingWarning):
        model = ResampledClassifier(DecisionTreeClassifier(), sampler).fit(X, np.arange(48) < 10)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.75, 0.1])


def test_threshold_seed_clone_and_pickle(cohort):
    X, y = cohort[0][["age", "bmi"]], cohort[1]
    forest = RandomForestClassifier(3)
    model = ResampledClassifier(forest, threshold=0.2, random_state=0).fit(X, y)
    risk = model.predict_proba(X)
    assert forest.random_state is None
    assert not hasattr(model, "decision_function")
    np.testing.assert_array_equal(model.predict(X), risk[:, 1] >= 0.2)
    np.testing.assert_array_equal(clone(model).fit(X, y).predict_proba(X), risk)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), risk)


@pytest.mark.parametrize(
    ("estimator", "sampler", "message"),
    [
        (Logistic(), SMOTE(), "cannot follow the rows through SMOTE"),
        (KNeighborsClassifier(), None, "KNeighborsClassifier does not take sample_weight"),
        (Logistic(), RepresentativeUnderSampler(sampling_strategy={0: 0}), "no row of class 0"),
    ],
)
def test_impossible_fits_are_refused(cohort, estimator, sampler, message):
    X, y = cohort[0][["age", "bmi"]], cohort[1]
    with pytest.raises(InputError, match=message):
        ResampledClassifier(estimator, sampler).fit(X, y, np.ones(len(y)))


def test_sampler_in_a_parallel_search(cohort, as_frame):
    X, y = cohort
    steps = [("sample", RepresentativeUnderSampler(random_state=0)), ("model", Logistic())]
    grid = {"sample__match": [None, ["age", "sex"]]}
    search = GridSearchCV(Pipeline(steps), grid, scoring="roc_auc", cv=2, n_jobs=2)
    assert search.fit(as_frame(X), y).best_params_ == {"sample__match": None}


def test_sampler_in_balanced_bagging(cohort):
    X, y = cohort[0][["age", "bmi"]].to_numpy(), cohort[1]
    sampler = RepresentativeUnderSampler(n_candidates=20)
    bag = BalancedBaggingClassifier(Logistic(), 3, sampler=sampler, random_state=0).fit(X, y)
    assert bag.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("estimator", "sampler"),
    [
        (DecisionTreeClassifier(), None),
        (DecisionTreeClassifier(), SMOTE()),
        (DecisionTreeClassifier(), RepresentativeUnderSampler(match=[0])),
        (KNeighborsClassifier(3), RandomUnderSampler()),
        (RandomForestClassifier(15), None),
        (GaussianNB(), None),
        (LogisticRegression(class_weight="balanced"), RandomUnderSampler(sampling_strategy=0.1)),
        (Logistic(class_weight="balanced"), RandomUnderSampler(sampling_strategy=0.1)),
        (Logistic(), NearMiss()),
    ],
)
def test_any_model_gives_the_prevalence_in_new_rows(estimator, sampler):
    (X, y), (new, _) = rare_disease(0), rare_disease(1)
    model = ResampledClassifier(estimator, sampler, random_state=0).fit(X, y)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)
    assert model.slope_ > 0


def test_a_logistic_model_keeps_the_exact_shift():
    X, y = rare_disease(0)
    model = ResampledClassifier(make_pipeline(StandardScaler(), Logistic())).fit(X, y)
    assert (model.slope_, model.offset_) == (1, pytest.approx(logit(y.mean())))


def test_a_tree_on_noise_gives_everyone_the_prevalence():
    X, y = rare_disease(0)[0], rare_disease(1)[1]
    model = ResampledClassifier(DecisionTreeClassifier(), random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], y.mean(), rtol=0.2)


@pytest.mark.parametrize("cases_first", [False, True])
def test_strata_without_cases_follow_the_trend(cases_first):
    X, y, truth = sites_and_ages(0)
    labels, event = (np.where(y, "case", "control"), 0) if cases_first else (y, 1)
    sampler = RepresentativeUnderSampler(match=["age", "site"], n_candidates=10)
    model = ResampledClassifier(Logistic(), sampler, random_state=0).fit(X, labels)
    risk = model.predict_proba(X)[:, event]
    is_caseless = pd.Series(y).groupby([X["age"], X["site"]]).transform("sum") == 0
    assert is_caseless.mean() > 0.3
    assert risk[is_caseless].mean() == pytest.approx(truth[is_caseless].mean(), rel=0.3)
    assert risk.mean() == pytest.approx(y.mean(), rel=0.15)
    with pytest.warns(UnseenLevelWarning):
        new = model.predict_proba(pd.DataFrame({"age": [30, 70], "site": "new", "marker": 0}))
    assert np.diff(logit(new[:, event])) == pytest.approx(0.07 * 40, rel=0.25)


@pytest.mark.parametrize(
    ("labels", "event"),
    [(["control", "case"], None), (["well", "ill"], None), ([2, 1], None), (["b", "a"], "a")],
)
def test_the_threshold_cuts_the_risk_of_the_event(cohort, labels, event):
    X, y = cohort
    expected = ResampledClassifier(Logistic(), threshold=0.15, random_state=0).fit(X, y)
    model = clone(expected).set_params(event=event).fit(X, np.array(labels)[y])
    np.testing.assert_array_equal(model.predict(X), np.array(labels)[expected.predict(X)])
    assert (model.event_, model.prevalence_) == (labels[1], pytest.approx(y.mean()))
    with pytest.raises(InputError, match="event='other'"):
        model.set_params(event="other").fit(X, np.array(labels)[y])
    assert model.event_ == labels[1]


def test_the_default_sampler_can_be_tuned(cohort):
    model = ResampledClassifier(Logistic(), random_state=0)
    search = GridSearchCV(model, {"sampler__match": [["sex"]]}, cv=2).fit(*cohort)
    assert len(search.best_estimator_.stratum_offsets_) == 2
    assert model.sampler is None


@pytest.mark.parametrize("asks", ["nobody", "inner", "outer"])
def test_weights_and_clusters_are_routed_to_the_model(cohort, asks):
    X, y = cohort
    design = {"sample_weight": 1.5 + np.arange(len(y)) % 3, "cluster": np.arange(len(y)) // 10}
    split = [(rows := np.arange(len(y)), rows)]
    with config_context(enable_metadata_routing=True):
        model = ResampledClassifier(Logistic(), random_state=0)
        if asks != "nobody":
            asking = model if asks == "outer" else model.estimator
            asking.set_fit_request(sample_weight=True, cluster=True)
        found = cross_validate(model, X, y, cv=split, params=design, return_estimator=True)
    fitted = found["estimator"][0]
    kept = fitted.sampler_.sample_indices_
    direct = Logistic().fit(X.iloc[kept], y.iloc[kept], *(x[kept] for x in design.values()))
    pd.testing.assert_frame_equal(fitted.estimator_.summary(), direct.summary())


@pytest.mark.parametrize("sampler", [None, SMOTE(), RandomOverSampler()])
def test_a_pickle_holds_no_row(sampler):
    sizes = []
    for n_rows in (2000, 8000):
        X, y = rare_disease(0, n_rows)
        X = pd.DataFrame(X, [f"patient{row}" for row in range(n_rows)]).add_prefix("x")
        model = ResampledClassifier(Logistic(), sampler, random_state=0).fit(X, y)
        sizes.append(len(stored := pickle.dumps(model)))
        assert b"patient" not in stored
    assert sizes[1] < sizes[0] + 100
    np.testing.assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))
    assert sampler is not None or len(model.sampler_.sample_indices_) == model.n_kept_


@pytest.mark.parametrize("match", [None, ["age", "sex"]])
def test_skops_and_plain_data_keep_the_risks(cohort, match):
    X, y = cohort
    model = ResampledClassifier(Logistic(), random_state=0).set_params(sampler__match=match)
    risk, correction = model.fit(X, y).predict_proba(X), model.correction_
    names = list(X)[::-1]
    loaded = correction.from_data(json.loads(json.dumps(correction.to_data())), names)
    log_odds = loaded.log_odds(model.estimator_.predict_proba(X), Table(X[names]))
    np.testing.assert_array_equal(expit(log_odds), risk[:, 1])
    skops = pytest.importorskip("skops.io")
    stored = skops.dumps(model)
    again = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    np.testing.assert_array_equal(again.predict_proba(X), risk)
    pd.testing.assert_frame_equal(again.sampler_.balance_, model.sampler_.balance_)


@pytest.mark.parametrize("match", [["age"], ["site", "age", "marker"]])
def test_a_number_keeps_its_effect_within_a_wide_band(match):
    sampler, rises = RepresentativeUnderSampler(match=match, n_candidates=10), []
    for rng in map(np.random.default_rng, range(6)):
        ages, sites = rng.integers(20, 85, 30_000), rng.choice([*"abc"], 30_000)
        X = pd.DataFrame({"age": ages, "site": sites, "marker": rng.normal(size=30_000)})
        y = rng.random(30_000) < expit(-6 + 0.09 * (ages - 50) + 0.5 * X["marker"])
        risk = ResampledClassifier(Logistic(), sampler, random_state=0).fit(X, y).predict_proba(X)
        # The youngest tenth of the cases reaches past 50.
        rises.append(np.log(risk[(ages >= 35) & (ages < 50), 1].mean() / risk[ages < 35, 1].mean()))
    assert np.mean(rises) == pytest.approx(0.09 * 15, abs=0.35)


@pytest.mark.filterwarnings("ignore:Logistic kept no variable")
def test_no_columns_give_the_prevalence(cohort):
    X, y = np.empty((3000, 0)), cohort[1]
    np.testing.assert_allclose(
        ResampledClassifier(Logistic()).fit(X, y).predict_proba(X)[:, 1], 0.1
    )


def test_an_overfitted_logistic_model_is_recalibrated():
    rng, ratios = np.random.default_rng(0), []
    for seed in range(3):
        X, y = rng.normal(size=(5000, 20)), rng.random(5000) < 0.07
        model = ResampledClassifier(Logistic(firth=True), RandomUnderSampler(), random_state=seed)
        risk = model.fit(X[:700], y[:700]).predict_proba(X[700:])
        ratios.append(log_loss(y[700:], risk) / log_loss(y[700:], np.full(4300, y[:700].mean())))
    assert max(ratios) < 1.03


@pytest.mark.parametrize("n_cases", [31, 47, 60, 83])
def test_a_model_that_kept_nothing_flags_nobody(n_cases, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(500, 2)), np.arange(500) < n_cases
    model = ResampledClassifier(ElasticNetLogistic(alpha=10), RandomUnderSampler(), random_state=0)
    with pytest.warns(UserWarning, match="kept no variable"):
        model.fit(X, y)
    assert not model.predict(X).any()
    assert not load_model(save_model(model, tmp_path / "model.json")).predict(X).any()
