import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skrisk import Cox, Logistic, follow_up, load_model, published_model, save_model, validation
from skrisk.exceptions import InputError, OutOfRangeWarning
from tests.model_file.models import PUBLISHED, cohort, fitted

X, _, TIME, CAUSE = cohort()
Y = (CAUSE == 1).astype(int)
COLUMNS = "age", "cholesterol", "hdl", "sbp", "treated", "smoker", "diabetes"


@pytest.mark.parametrize(
    ("logs", "treated_sbp", "flags", "survival", "mean", "person", "printed"),
    [
        (
            *([2.32888, 1.20904, -0.70833, 2.76157], 2.82263, [0.52873, 0.69154], 0.95012, 26.1931),
            *((61, 180, 47, 124, "no", 1, 0), 0.1048),
        ),
        (
            *([3.06117, 1.12370, -0.93263, 1.93303], 1.99881, [0.65451, 0.57367], 0.88936, 23.9802),
            *((53, 161, 55, 125, "yes", 0, 1), 0.1562),
        ),
    ],
    ids=["woman", "man"],
)
def test_framinghams_worked_examples(logs, treated_sbp, flags, survival, mean, person, printed):
    """D'Agostino et al. (2008), Circulation 117:743-753, table 2 and the appendix."""
    coefficients = dict(zip(COLUMNS, [*logs[:3], 0, {"no": 0, "yes": 0}, *flags], strict=True))
    coefficients["sbp", "treated"] = {"no": logs[3], "yes": treated_sbp}
    model = published_model(
        coefficients,
        powers=dict.fromkeys(COLUMNS[:4], (0,)),
        baseline_survival={10: survival},
        mean_predictor=mean,
    )
    risk = model.predict_risk(dict(zip(COLUMNS, person, strict=True)), 10)
    assert risk.item() == pytest.approx(printed, abs=5e-5)


def test_every_part_of_a_formula_is_as_written():
    age, log = X["age"] / 10, np.log(X["age"] / 10)
    first, second, lab = age**-2 - 0.03, age**-2 * log - 0.05, X["lab"] - 4
    smokes = X["smoker"] == "yes"
    eta = (
        -9 * first + 4 * second + 0.6 * lab + 0.2 * np.sqrt(X["per_day"]) + 0.4 * smokes
        + X["site"].map({"east": 0.1, "north": -0.2, "west": 0.7})
        + np.where(smokes, 2 * first - second, 0.5 * first)
        + lab * (0.3 * first + 0.1 * second)
        + 0.25 * (smokes & (X["site"] == "east"))
    )  # fmt: skip
    logistic = published_model(**PUBLISHED, intercept=-2)
    np.testing.assert_allclose(logistic.predict_proba(X)[:, 1], expit(eta - 2), rtol=1e-12)
    cox = published_model(**PUBLISHED, baseline_survival={4: 0.9, 1: 0.97}, mean_predictor=0.5)
    expected = 1 - np.array([0.97, 0.9]) ** np.exp(eta.to_numpy() - 0.5)[:, None]
    np.testing.assert_allclose(cox.predict_risk(X, [1, 4]), expected, rtol=1e-12)
    for window in {"times": 2}, {"times": 4, "start": 2}:
        with pytest.raises(InputError, match="no baseline survival at 2, only at 1, 4"):
            cox.predict_risk(X, **window)
    with pytest.warns(OutOfRangeWarning, match="'age'"):
        logistic.predict_proba(X.assign(age=999))


@pytest.mark.parametrize("horizon", [None, 4])
def test_it_is_validated_recalibrated_compared_and_saved(horizon, tmp_path):
    base = {"baseline_survival": {4: 0.7}} if horizon else {"intercept": 0}
    model, y = published_model(**PUBLISHED, **base), follow_up(TIME, Y) if horizon else Y
    result = validation.external_validate(model, X, y, horizon=horizon)
    assert result.summary().loc["observed_to_expected", "upper"] < 0.9
    path = save_model(result.recalibrated, tmp_path / "model.json")
    assert json.loads(path.read_text())["format"] == 2
    again = validation.external_validate(load_model(path), X, y, horizon=horizon).summary()
    assert again.loc["slope", "estimate"] == pytest.approx(1, abs=1e-6)
    models = {"paper": model, "own": Cox() if horizon else Logistic()}
    split = [(np.arange(300), np.arange(300, 600))]
    auc = validation.compare_models(models, X, y, cv=split, horizon=horizon).summary()["auc"]
    if not horizon:
        assert auc["paper"] == pytest.approx(
            roc_auc_score(Y[300:], model.predict_proba(X)[300:, 1])
        )
    assert auc["paper"] > 0.6


def test_levels_must_be_those_of_the_table():
    model = published_model({"smoker": {"no": 0, "yes": 1, "former": 0.5}}, intercept=-2)
    with pytest.raises(InputError, match="coefficient for 'former' in 'smoker', a level that the"):
        validation.external_validate(model, X, Y)
    with pytest.raises(InputError, match="in 'smoker', but the table has 'Yes'"):
        model.predict_proba({"smoker": "Yes"})


@pytest.mark.parametrize(("power", "value"), [(0, 0), (-1, 0), (0.5, -1)])
def test_a_value_without_a_logarithm_or_root_is_refused(power, value):
    model = published_model({"crp": 1}, powers={"crp": [power]}, intercept=0)
    with pytest.raises(InputError, match=r"'crp', which must therefore be (positive|zero or more)"):
        model.predict_proba([{"crp": 2}, {"crp": value}])


@pytest.mark.parametrize(
    ("coefficients", "options", "message"),
    [
        ({}, {}, "must be a dict by column"),
        ({"a": [1, 2]}, {}, "one number for each of its powers, needs 1"),
        ({"a": "1"}, {}, "finite numbers"),
        ({"a": {"x": np.nan}}, {}, "finite numbers"),
        ({"a": {1: 0, "1": 2}}, {}, "must be distinct"),
        ({"a": 1}, {"powers": {"b": [0]}}, "powers names 'b'"),
        ({"a": 1}, {"scales": {"a": 0}}, "scale must be positive"),
        ({"a": 1, ("a", "b"): 1}, {}, "an entry of their own"),
        ({"a": 1, "b": 1, ("a", "b"): 1, ("b", "a"): 1}, {}, "twice"),
        ({"a": 1, "b": {"x": 0, "y": 1}, ("a", "b"): {"z": 1}}, {}, "by the levels 'x', 'y'"),
        ({"a": 1}, {"intercept": None}, "either intercept="),
        ({"a": 1}, {"mean_predictor": 2}, "goes with baseline_survival"),
        ({"a": 1}, {"intercept": None, "baseline_survival": {10: 95}}, "between 0 and 1"),
    ],
)
def test_a_score_that_is_miscopied_is_refused(coefficients, options, message):
    with pytest.raises(InputError, match=message):
        published_model(coefficients, **{"intercept": 0} | options)


def test_a_loaded_model_takes_dicts(tmp_path):
    model, rows = fitted()["imputed"]
    loaded, rows = load_model(save_model(model, tmp_path / "model.json")), rows[:12]
    expected = model.predict_proba(rows)
    records = [{k: None if pd.isna(x) else x for k, x in row.items()} for _, row in rows.iterrows()]
    for table in records, rows.to_dict("list"):
        np.testing.assert_allclose(loaded.predict_proba(table), expected)
    np.testing.assert_allclose(np.vstack([loaded.predict_proba(x) for x in records]), expected)
    with pytest.raises(InputError, match="lacks the column"):
        loaded.predict_proba({"age": 60})
