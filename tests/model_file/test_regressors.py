"""Files of linear and Poisson models. Those in ``format_2/regressors`` are never rewritten."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skrisk import (
    GroupLassoLinear,
    Linear,
    Poisson,
    epi,
    export_model,
    load_model,
    save_model,
    validation,
)
from skrisk.exceptions import InputError
from skrisk.preprocessing import FrameImputer

STORED = Path(__file__).parent / "format_2" / "regressors"

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(40, 80, 400).round(), "site": rng.choice(list("abc"), 400)})
EFFECT, YEARS = 0.04 * X["age"] + (X["site"] == "c") - 2, rng.uniform(1, 3, 400)
SCORES, COUNTS = rng.normal(10 * EFFECT, 4), rng.poisson(YEARS * np.exp(EFFECT))
MODELS = {
    "linear": lambda: Linear(splines=["age"]).fit(X, SCORES),
    "poisson": lambda: Poisson(interactions="all").fit(X, COUNTS, person_time=YEARS),
    "lasso": lambda: make_pipeline(FrameImputer(), GroupLassoLinear()).fit(X, SCORES),
    "recalibrated": lambda: (
        validation.external_validate(MODELS["poisson"](), X, 2 * COUNTS).recalibrated
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_file_and_a_query_predict_as_the_model_does(name, tmp_path):
    model = MODELS[name]()
    path = save_model(model, tmp_path / "model.json")
    assert json.loads(path.read_text())["format"] == 2
    np.testing.assert_allclose(load_model(path).predict(X), model.predict(X), rtol=1e-12)
    query = export_model(model, tmp_path / "model.sql").read_text()
    found = duckdb.connect().register("cohort", X).sql(query).df()["prediction"]
    np.testing.assert_allclose(found, model.predict(X), rtol=1e-9)


def test_a_loaded_model_of_rates_keeps_its_intervals_and_its_kind(tmp_path):
    model = MODELS["poisson"]()
    loaded = load_model(save_model(model, tmp_path / "model.json"))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.predict(X, person_time=YEARS).sum() == pytest.approx(COUNTS.sum())
    assert not hasattr(loaded, "predict_proba")
    table = validation.external_validate(loaded, X, COUNTS, person_time=YEARS).summary()
    assert table.loc["d2", "estimate"] == pytest.approx(model.score(X, COUNTS, person_time=YEARS))
    with pytest.raises(InputError, match="calculator shows risks"):
        export_model(loaded, tmp_path / "model.html")
    with pytest.raises(InputError, match="scores risks"):
        epi.points_table(model, X)


@pytest.mark.parametrize("name", ["linear", "poisson"])
def test_stored_files_predict_as_they_did(name):
    rows = pd.read_csv(STORED / "predictions.csv")
    found = load_model(STORED / f"{name}.json").predict(rows)
    np.testing.assert_allclose(found, rows[name], rtol=1e-12)
