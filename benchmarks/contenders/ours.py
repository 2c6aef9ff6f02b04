"""skrisk's entry for each task: the public call on the raw data, input checks included."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

import skrisk
from skrisk.validation import bootstrap_validate


def elastic_net(family: str) -> type:
    """From R's name of the family."""
    name = {"binomial": "Logistic", "gaussian": "Linear", "poisson": "Poisson"}[family]
    return getattr(skrisk, f"ElasticNet{name}")


def contender(data: dict) -> tuple:
    X, y, task, alphas = data["X"], data["y"], data["task"], data["alphas"]
    if task == "sampler":
        sampler = skrisk.RepresentativeUnderSampler(categorical_features=[2, 3, 4], random_state=0)
        return lambda: sampler.fit_resample(X, y), None
    if task == "importance":
        fitted = LogisticRegression().fit(X, y)
        return lambda: skrisk.pdp_importance(fitted, X), None
    if "time" in data:
        return cox(data)
    if task == "wald":
        return lambda: skrisk.Logistic().fit(X, y).summary(), None
    model = elastic_net(data["family"])(alphas=alphas, l1_ratio=data["l1_ratio"], criterion="bic")
    if task == "bootstrap":
        options = {"n_resamples": data["resamples"], "n_jobs": data["threads"], "random_state": 0}
        return lambda: bootstrap_validate(model, X, y, **options), None
    if task == "cv":
        model.set_params(criterion="cv", cv=PredefinedSplit(data["folds"][: len(y)]))
    if task == "ten":
        model.set_params(max_features=10)
    if "groups" in data:
        model = skrisk.GroupLassoLogistic(alphas=alphas, groups=data["groups"])
    return lambda: model.fit(X, y), lambda fit: (fit.alphas_, fit.intercept_path_, fit.coef_path_)


def cox(data: dict) -> tuple:
    X, y = data["X"], skrisk.follow_up(data["time"], data["y"])
    if data["task"] == "wald":
        return lambda: skrisk.Cox().fit(X, y).summary(), None
    model = skrisk.ElasticNetCox(alphas=data["alphas"], l1_ratio=data["l1_ratio"], criterion="bic")
    return lambda: model.fit(X, y), lambda fit: (fit.alphas_, 0 * fit.alphas_, fit.coef_path_)
