"""A simulated cohort, and one fitted model for each part of the format."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skrisk import Cox, GroupLassoCox, GroupLassoLogistic, Logistic, ResampledClassifier, follow_up
from skrisk.preprocessing import FrameImputer
from skrisk.sampling import RepresentativeUnderSampler
from skrisk.validation import Recalibrated

TIMES = [1.0, 4.0]


@cache
def cohort(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(60, 10, n).round(), "noise": rng.normal(size=n).round(2)})
    X["lab"] = (0.07 * X["age"] + rng.normal(0, 0.7, n)).round(2)
    X["smoker"], X["site"] = rng.choice(["no", "yes"], n), rng.choice(["east", "north", "west"], n)
    X["per_day"] = np.where(X["smoker"] == "yes", rng.integers(1, 30, n), 0.0)
    eta = 0.8 * (X["lab"] - 4.2) + 0.7 * (X["site"] == "west") + 0.05 * X["per_day"]
    hazards = np.exp([eta, 0.05 * (X["age"] - 60)]) / 60
    times = np.ceil([rng.uniform(3, 9, n), *rng.exponential(1 / hazards)] * np.array(2)) / 2
    X.index = pd.Index([f"patient-{number}" for number in range(n)], name="record")
    gaps = X.assign(
        lab=X["lab"].mask(rng.random(n) < 0.2),
        age=X["age"].mask(rng.random(n) < 0.1, 999),
        site=X["site"].mask(rng.random(n) < 0.1),
        per_day=X["per_day"].mask(X["smoker"] == "no"),
    )
    return X, gaps, times.min(axis=0), times.argmin(axis=0)


@cache
def fitted():
    """By name, a model and the rows that it takes."""
    X, gaps, time, cause = cohort()
    y, words = cause == 1, np.where(cause == 1, "case", "control")
    censored, competing = follow_up(time, y), follow_up(time, cause, event=1)
    terms = {"splines": ["age"], "interactions": [("lab", "site")]}
    matched = RepresentativeUnderSampler(match=["smoker", "noise"], n_candidates=2)

    def imputed(*steps):
        return make_pipeline(
            FrameImputer(missing_codes={"age": [999]}, blanks={"per_day": "not applicable"}), *steps
        )

    def resampled(model, sampler=None):
        return ResampledClassifier(model, sampler, random_state=0)

    return {
        "logistic": (Logistic(**terms).fit(X, y, cluster=np.arange(len(X)) // 3), X),
        "imputed": (imputed(GroupLassoLogistic(), resampled(Logistic())).fit(gaps, words), gaps),
        "matched": (imputed(resampled(Logistic(), matched)).fit(gaps, y), gaps),
        "cox": (Cox(strata="smoker", **terms).fit(X, censored), X),
        "competing": (Cox().fit(X, competing), X),
        "recalibrated": (Recalibrated(GroupLassoCox().fit(X, competing), 0.3, 0.8, 4.0), X),
    }


def risks(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    return model.predict_risk(X, TIMES[-1:])[:, 0]


#: An invented score, with every part that a published one can have.
PUBLISHED = {
    "coefficients": {
        "age": [-9, 4],
        "lab": 0.6,
        "per_day": [0.2],
        "smoker": {"yes": 0.4, "no": 0},
        "site": {"east": 0.1, "north": -0.2, "west": 0.7},
        ("age", "smoker"): {"yes": [2, -1], "no": [0.5, 0]},
        ("lab", "age"): [0.3, 0.1],
        ("smoker", "site"): {"yes": {"east": 0.25}},
    },
    "powers": {"age": [-2, -2], "per_day": [0.5]},
    "scales": {"age": 10},
    "centres": {"age": [0.03, 0.05], "lab": 4},
    "ranges": {"age": (18, 100)},
}
