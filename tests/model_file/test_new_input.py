"""Fitted and loaded models know roughly what they were fitted on, and no participant's extreme."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

from skrisk import Cox, GroupLassoLogistic, Logistic, follow_up, load_model, save_model
from skrisk.exceptions import BlankColumnWarning, InputError, OutOfRangeWarning
from skrisk.preprocessing import FrameImputer
from tests.model_file.models import cohort, fitted, risks


@pytest.mark.parametrize("name", ["logistic", "matched", "cox", "competing", "recalibrated"])
@pytest.mark.parametrize("value", [999, -9, 250.5])
def test_a_value_far_outside_the_training_range_is_named(name, value, tmp_path):
    model, X = fitted()[name]
    changed = X.copy()
    changed.iloc[3, X.columns.get_loc("lab")] = value
    for each in model, load_model(save_model(model, tmp_path / "model.json")):
        risks(each, X)
        with pytest.warns(OutOfRangeWarning, match="Column 'lab' holds (999|-9|values),"):
            risks(each, changed)


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("model", [Logistic(), GroupLassoLogistic()])
def test_codes_are_noticed_in_every_kind_of_table(model, convert):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1500), rng.integers(0, 61, 1500)])
    model.fit(convert(X), rng.logistic(size=1500) < X[:, 1] / 20 - 2)
    for row, value in (0, -9), (1499, 99), (700, 999):
        changed = X.copy()
        changed[row, 1] = value
        with pytest.warns(OutOfRangeWarning, match=f"'x1' holds {value}, .* about 0 to 80"):
            model.predict_proba(convert(changed))
    model.predict_proba(convert(X * 1.5 - 0.25))


def test_a_wholly_blank_column_is_named_but_one_blank_row_is_not(tmp_path):
    model, X = fitted()["imputed"]
    for each in model, load_model(save_model(model, tmp_path / "model.json")):
        with pytest.warns(BlankColumnWarning, match="'lab' is blank in all 600 rows"):
            each.predict_proba(X.assign(lab=np.nan))
        each.predict_proba(X.head(1).assign(lab=np.nan))
        each.predict_proba(X[X["smoker"] == "no"])


def test_no_extreme_is_stored(tmp_path):
    X, _, _, cause = cohort()
    X = X[["lab"]].copy()
    X.iloc[:2, 0] = [-3.4567, 23.4567]
    model = make_pipeline(FrameImputer(), Logistic()).fit(X, cause == 1)
    assert ".4567" not in save_model(model, tmp_path / "model.json").read_text()
    assert np.float64(23.4567).tobytes() not in pickle.dumps(model)


@pytest.mark.parametrize("n_patients", [8, 40])
def test_strata_that_are_patients_are_not_saved(n_patients, tmp_path):
    X, _, time, cause = (x[: 12 * n_patients] for x in cohort())
    X = X[["lab"]].assign(patient=[f"Name {at // 12}" for at in range(len(X))])
    model = Cox(strata="patient").fit(X, follow_up(time, cause > 0))
    with pytest.raises(InputError, match="strata of 'patient' are so small") as caught:
        save_model(model, tmp_path / "model.json")
    assert "Name" not in str(caught.value)
    assert not list(tmp_path.iterdir())
