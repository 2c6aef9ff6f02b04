import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import clone, config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skrisk
from skrisk import (
    FeatureScreen,
    Logistic,
    PDPSelector,
    ResampledClassifier,
    RobustLogistic,
    follow_up,
    load_model,
    save_model,
    trusted_types,
)
from skrisk._model_file import files
from skrisk.exceptions import InputError, UnseenLevelWarning
from skrisk.preprocessing import FrameImputer
from skrisk.sampling import RepresentativeUnderSampler
from skrisk.validation import Recalibrated, external_validate
from tests.model_file.models import TIMES, cohort, fitted, risks

NAMES = ["logistic", "imputed", "matched", "cox", "competing", "recalibrated"]
X, GAPS, TIME, CAUSE = cohort()
Y, NUMBERS = CAUSE == 1, X[["noise", "age", "lab", "per_day"]]


@pytest.fixture
def again(tmp_path):
    return lambda model, **options: load_model(save_model(model, tmp_path / "m.json", **options))


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_predicts_from_its_columns_in_any_order(name, again, as_frame):
    model, rows = fitted()[name]
    loaded = again(model)
    needed = as_frame(rows[loaded.feature_names_in_[::-1]].assign(other="text"))
    for copy in loaded, again(loaded), pickle.loads(pickle.dumps(loaded)), clone(loaded):
        assert_same(risks(copy, needed), risks(model, rows))
    assert_same(risks(loaded, rows[:1]), risks(model, rows)[:1])
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(loaded.predict(needed), model.predict(rows))
        assert not hasattr(loaded, "predict_risk")
    else:
        assert_same(loaded.predict(needed), model.predict(rows))
        assert not hasattr(loaded, "predict_proba")


@pytest.mark.parametrize("name", ["logistic", "cox", "competing"])
def test_intervals_and_summaries_survive(name, again):
    model, times = fitted()[name][0], [TIMES] * (name != "logistic")
    loaded = again(model)
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    expected = model.predict_interval(X, *times)
    pd.testing.assert_frame_equal(loaded.predict_interval(X, *times), expected, rtol=1e-12)
    with pytest.raises(InputError, match="intervals=False"):
        again(model, intervals=False).predict_interval(X, *times)


def test_each_cause_and_a_later_start(again):
    model, options = fitted()["competing"][0], {"cause": 2, "start": 1}
    assert_same(again(model).predict_risk(X, [3], **options), model.predict_risk(X, [3], **options))


def test_strata_of_two_columns_in_either_order(again):
    rows, y = (
        X[["lab", "smoker"]].assign(old=np.where(X["age"] > 60, "yes", "no")),
        follow_up(TIME, Y),
    )
    first, second = (
        skrisk.Cox(strata=x).fit(rows, y) for x in (["smoker", "old"], ["old", "smoker"])
    )
    assert_same(again(second).predict_risk(rows, TIMES), first.predict_risk(rows, TIMES))


def test_only_columns_that_matter_are_needed(again):
    model = skrisk.GroupLassoLogistic(adaptive=True).fit(X, Y)
    assert list(again(model).feature_names_in_) == list(model.selected_features_) != list(X)
    with pytest.raises(InputError, match=r"lacks the column.*'lab'"):
        again(model).predict_proba(X.drop(columns="lab"))
    assert "noise" not in again(fitted()["imputed"][0]).feature_names_in_


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize(
    "model",
    [
        skrisk.RobustLogistic(),
        skrisk.ElasticNetLogistic(alpha=10),
        skrisk.AdaptiveLassoLogistic(),
        make_pipeline(FrameImputer(), skrisk.GroupLassoLogistic(alpha=10), Logistic()),
        make_pipeline(SelectKBest(k=3), FrameImputer(), SelectKBest(k=2), Logistic(splines=[1])),
        make_pipeline(skrisk.FeatureScreen(), ResampledClassifier(Logistic(), random_state=0)),
        ResampledClassifier(make_pipeline(SelectKBest(k=2), Logistic()), random_state=0),
        ResampledClassifier(Logistic(class_weight={True: 9}), random_state=0),
        ResampledClassifier(
            make_pipeline(FrameImputer(), SelectKBest(k=1), Logistic()),
            RepresentativeUnderSampler(match=[0], n_candidates=2),
            random_state=0,
        ),
        GridSearchCV(skrisk.ElasticNetLogistic(), {"alpha": [0.01, 0.1]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("rows", [NUMBERS, NUMBERS.to_numpy()], ids=["frame", "array"])
def test_other_models_and_pipelines(model, rows, again):
    model = clone(model).fit(rows, Y)
    assert_same(again(model).predict_proba(rows), model.predict_proba(rows))


def test_sparse_rows_and_a_global_output_setting(again):
    rows = sparse.csr_array(NUMBERS)
    model = skrisk.ElasticNetLogistic(alpha=0.01).fit(rows, Y)
    assert_same(again(model).predict_proba(rows), model.predict_proba(rows))
    model = fitted()["imputed"][0]
    with config_context(transform_output="polars"):
        found = again(model).predict_proba(GAPS)
    assert_same(found, model.predict_proba(GAPS))


def test_an_aliased_column_is_not_needed_and_a_new_level_is_averaged(again):
    with pytest.warns(skrisk.exceptions.AliasedTermsWarning):
        model = Logistic().fit(X.assign(months=12 * X["age"]), Y)
    new = X.assign(site="south")
    with pytest.warns(UnseenLevelWarning):
        found = again(model).predict_interval(new)
    with pytest.warns(UnseenLevelWarning):
        assert_same(found, model.predict_interval(new.assign(months=0)))


@pytest.mark.parametrize(("name", "event"), [("imputed", "case"), ("matched", None)])
def test_recalibrating_twice(name, event, again):
    model, rows = fitted()[name]
    moved = Recalibrated(Recalibrated(model, 0.4, 0.7, event=event), -0.2, 1.1, event=event)
    assert_same(again(moved).predict_proba(rows), moved.predict_proba(rows))


@pytest.mark.parametrize("name", ["logistic", "cox"])
def test_a_loaded_model_is_validated_recalibrated_and_saved(name, again):
    model = fitted()[name][0]
    y, options = (Y, {}) if name == "logistic" else (follow_up(TIME, Y), {"horizon": 4})
    found, expected = (external_validate(x, X, y, **options) for x in (again(model), model))
    pd.testing.assert_frame_equal(found.summary(), expected.summary())
    assert_same(risks(again(found.recalibrated), X), risks(found.recalibrated, X))
    assert again(model).score(X, y) == model.score(X, y)
    if name == "logistic":
        assert get_scorer("roc_auc")(again(model), X, y) == get_scorer("roc_auc")(model, X, y)


@pytest.mark.parametrize("name", NAMES)
def test_no_file_holds_a_row_or_a_label(name, tmp_path):
    text = save_model(fitted()[name][0], tmp_path / "m.json").read_text()
    assert "patient" not in text
    assert "record" not in text

    def longest(value):
        items = value.values() if isinstance(value, dict) else value
        return max([len(value), *map(longest, items)]) if isinstance(value, dict | list) else 0

    assert longest(json.loads(text)) < len(X) / 10


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (make_pipeline(StandardScaler(), Logistic()), "StandardScaler"),
        (ResampledClassifier(RandomForestClassifier(2)), "RandomForestClassifier"),
        (FixedThresholdClassifier(Logistic(), threshold=0.1), "FixedThresholdClassifier"),
        (make_pipeline(FrameImputer(), FrameImputer(), Logistic()), "FrameImputer"),
    ],
)
def test_a_step_that_the_format_cannot_hold_is_named(model, step, tmp_path):
    with pytest.raises(InputError, match=f"cannot hold the step {step}"):
        save_model(model.fit(NUMBERS, Y), tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_an_unfitted_model_is_refused(tmp_path):
    for model in Logistic(), ResampledClassifier(Logistic()):
        with pytest.raises(NotFittedError):
            save_model(model, tmp_path / "m.json")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = save_model(fitted()["cox"][0], tmp_path / "m.json")
    before, write = path.read_bytes(), Path.write_bytes

    def fill_the_disk(self, text):
        write(self, text[:50])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(fitted()["logistic"][0], path)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="intervals=False"):
        save_model(fitted()["logistic"][0], path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_skops_needs_no_other_types_than_those_that_are_published():
    skops = pytest.importorskip("skops.io")
    X, _, _, cause = cohort()
    selecting = make_pipeline(FeatureScreen(), PDPSelector(Logistic()), RobustLogistic())
    models = [model for model, _ in fitted().values()] + [selecting.fit(X[:300], cause[:300] == 1)]
    models += map(load_model, Path(__file__).parent.glob("format_2/*.json"))
    loaded = skops.loads(skops.dumps(models), trusted=trusted_types())
    np.testing.assert_array_equal(risks(loaded[0], X), risks(models[0], X))
