"""The parts working together, inside scikit-learn's and imbalanced-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import Pipeline as SamplingPipeline
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from skrisk import (
    AdaptiveLassoLogistic,
    ElasticNetLogistic,
    GroupLassoLogistic,
    Logistic,
    PDPImportance,
    RepresentativeUnderSampler,
    ResampledClassifier,
)
from skrisk.datasets import load_nhanes
from tests.versions import IS_SKLEARN_1_6

TEXT = ["sex", "race", "smoking"]
each_model = pytest.mark.parametrize(
    "model",
    [AdaptiveLassoLogistic(), GroupLassoLogistic(), ElasticNetLogistic(alphas=20)],
    ids=lambda model: type(model).__name__,
)


@pytest.fixture
def cohort(as_frame):
    data = load_nhanes()[["cancer", "age", "bmi", *TEXT]].dropna()
    return as_frame(data.drop(columns="cancer").astype(dict.fromkeys(TEXT, str))), data["cancer"]


def sampler():
    return RepresentativeUnderSampler(n_candidates=20, random_state=0)


# The second penalty is meant to keep nothing.
@pytest.mark.filterwarnings("ignore:AdaptiveLassoLogistic kept no variable")
@pytest.mark.parametrize("style", ["imbalanced-learn", "scikit-learn"])
def test_a_parallel_search_records_auc_and_importance(cohort, style):
    if style == "imbalanced-learn":
        pipeline = SamplingPipeline([("sample", sampler()), ("model", GroupLassoLogistic())])
        grid = {"model__alpha": [0.01, 10]}
    else:
        pipeline = Pipeline([("model", ResampledClassifier(AdaptiveLassoLogistic(), sampler()))])
        grid = {"model__estimator__alpha": [0.001, 10]}
    scoring = {"auc": "roc_auc", "age": PDPImportance("age")}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="auc", cv=3, n_jobs=2).fit(*cohort)
    auc, age = search.cv_results_["mean_test_auc"], search.cv_results_["mean_test_age"]
    assert auc[0] > 0.78
    assert age[0] > 0.05
    assert (auc[1], age[1]) == (0.5, 0)


@each_model
def test_as_a_selecting_step(model, cohort):
    X, y = cohort
    pipeline = Pipeline([("select", clone(model)), ("model", Logistic())]).fit(X, y)
    kept = list(pipeline[0].selected_features_)
    assert {"age", "race"} <= set(kept)
    assert pipeline[0].transform(X).equals(X[kept])
    expected = Logistic().fit(X[kept], y).predict_proba(X[kept])
    np.testing.assert_array_equal(pipeline.predict_proba(X), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(X), expected)


@each_model
def test_behind_a_sparse_one_hot_encoder(model, cohort):
    X, y = cohort
    if IS_SKLEARN_1_6 and not isinstance(X, pd.DataFrame):
        pytest.skip("In 1.6, ColumnTransformer cannot stack polars and sparse columns.")
    encode = [("text", OneHotEncoder(), TEXT)]
    columns = ColumnTransformer(encode, remainder="passthrough", sparse_threshold=1)
    pipeline = Pipeline([("encode", columns), ("model", clone(model))]).fit(X, y)
    encoded = pipeline[0].transform(X)
    assert sparse.issparse(encoded)
    dense = clone(model).fit(encoded.toarray(), y).predict_proba(encoded.toarray())
    np.testing.assert_allclose(pipeline.predict_proba(X), dense, atol=1e-6)
    assert "remainder__age" in pipeline.get_feature_names_out()


def test_the_sampler_in_balanced_bagging():
    data = load_nhanes()[["cancer", "age", "bmi"]].dropna()
    X, y = data[["age", "bmi"]].to_numpy(), data["cancer"]
    bagging = BalancedBaggingClassifier(
        AdaptiveLassoLogistic(), 3, sampler=sampler(), random_state=0
    )
    assert roc_auc_score(y, bagging.fit(X, y).predict_proba(X)[:, 1]) > 0.75
