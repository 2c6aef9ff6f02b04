"""The study of risk factors with each effect measure. The data are simulated."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from skrisk import RiskFactorStudy, epi, load_model, save_model
from skrisk.exceptions import InputError

FEATURES = ["age", "smoker", "sex", "noise"]
DECLARED = {
    "mean_difference": {"outcome": "pressure", "measure": "mean_difference"},
    "rate_ratio": {"outcome": "visits", "person_time": "years"},
    "risk_ratio": {"outcome": "ill", "measure": "risk_ratio"},
}


def simulated(n_rows=700):
    rng = np.random.default_rng(1)
    age, smoker, years = (
        rng.normal(size=n_rows),
        rng.random(n_rows) < 0.4,
        rng.uniform(1, 4, n_rows),
    )
    effect = 0.45 * age.clip(-2, 2) + 0.6 * smoker
    return pd.DataFrame(
        {
            "age": 50 + 10 * age,
            "smoker": np.where(smoker, "yes", "no"),
            "sex": rng.choice(["female", "male"], n_rows),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "years": years,
            "pressure": rng.normal(120 + 20 * effect, 10 + 5 * smoker),
            "visits": rng.poisson(years * np.exp(effect) * rng.gamma(2, 0.5, n_rows)),
            "ill": 1 * (rng.random(n_rows) < 0.22 * np.exp(effect)),
        }
    )


DATA = simulated()


@cache
def fitted(measure):
    options = {"exposure": "smoker", "by": "sex", "n_resamples": 4, "random_state": 0}
    return RiskFactorStudy(features=FEATURES, **DECLARED[measure], **options).fit(DATA)


@pytest.mark.parametrize("measure", DECLARED)
def test_every_step_runs_and_finds_the_factors(measure):
    study, declared = fitted(measure), dict(DECLARED[measure])
    assert not study.skipped_
    assert set(study.ranking_.ranked) == set(study.selected_features_) == {"age", "smoker"}
    declared.pop("measure", None)
    expected = getattr(epi, f"{measure}_table")(DATA, features=FEATURES, **declared)
    row = expected.loc["smoker[yes]"]
    assert study.findings_.loc["smoker", measure] == pytest.approx(row[measure], abs=row["se"] / 10)
    assert study.odds_ratios_ is None
    assert study.undersampled_ is None
    assert measure in getattr(study, f"subgroup_{measure}s_")
    first = {"mean_difference": "r2", "rate_ratio": "d2", "risk_ratio": "auc"}[measure]
    assert study.validation_["reduced"].summary().loc[first, "estimate"] > 0.1


@pytest.mark.parametrize("measure", DECLARED)
def test_the_report_speaks_of_its_own_measure(measure):
    sections = [x for x in fitted(measure)._report.document.sections if x.title != "References"]
    blocks = [block for section in sections[:-1] for block in section.blocks]
    text = " ".join(
        str(getattr(x, key, "")) for x in blocks for key in ("text", "caption", "notes")
    )
    assert "standard errors were robust" in text
    assert f"adjusted {measure.replace('_', ' ')}" in text
    foreign = "hazard|undersampl|" + ("odds ratios came" if measure == "risk_ratio" else "odds|AUC")
    foreign += r"|\bcases\b|\bratios?\b" * (measure == "mean_difference")
    assert not re.findall(f".{{40}}(?:{foreign}).{{20}}", text)
    assert pickle.loads(pickle.dumps(fitted(measure))).to_text() == fitted(measure).to_text()


@pytest.mark.parametrize("measure", ["mean_difference", "rate_ratio"])
def test_the_reduced_model_predicts_and_is_saved(measure, tmp_path):
    study = fitted(measure)
    loaded = load_model(save_model(study.pipeline_, tmp_path / "model.json"))
    np.testing.assert_allclose(loaded.predict(DATA), study.predict(DATA))
    if measure == "rate_ratio":
        assert study.predict(DATA) @ DATA["years"] == pytest.approx(DATA["visits"].sum())
    with pytest.raises(InputError, match="Use predict"):
        study.predict_proba(DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "pressure"}, "'pressure'.* measure='mean_difference'"),
        (DECLARED["rate_ratio"] | {"horizon": 2}, "needs time="),
        (DECLARED["mean_difference"] | {"drop_flagged": True}, "drop_flagged needs"),
    ],
)
def test_what_does_not_fit_the_outcome_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        RiskFactorStudy(features=FEATURES, **options).fit(DATA)
