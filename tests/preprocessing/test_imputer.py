import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.simulations import cohorts
from benchmarks.simulations.missing import proxy_factors, proxy_is_selected
from skrisk import Logistic
from skrisk.exceptions import InputError, MissingCodeWarning, UnseenLevelWarning
from skrisk.preprocessing import FeatureScreen, FrameImputer


@pytest.fixture
def X():
    race = pd.Categorical(["white", "black", "black", None, "black"], ["white", "black", "unused"])
    columns = {"age": [50, None, 70, 90, 60], "race": race, "sex": ["m", "f", "", "m ", "m"]}
    return pd.DataFrame(columns | {"lab": [" 1.5", "2.5\t", None, "9", "2"]}, list("vwxyz"))


@parametrize_with_checks([FrameImputer(), FrameImputer(strategy="simple")])
def test_passes_the_checks(estimator, check):
    if check.func.__name__ == "check_sample_weight_equivalence_on_sparse_data":
        pytest.skip("scikit-learn 1.6 runs this check though the tags refuse sparse input")
    check(estimator)


def test_numbers_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((40, 3)) < 0.3, np.nan, rng.normal(size=(40, 3)))
    expected = SimpleImputer(strategy="median").fit_transform(X)
    np.testing.assert_allclose(FrameImputer(strategy="simple").fit_transform(X), expected)


def test_keeps_the_frame_and_its_reference_levels(X, as_frame):
    given = as_frame(X.copy())
    filled = FrameImputer(strategy="simple").fit_transform(given)
    assert type(filled) is type(given)
    assert given.equals(as_frame(X))
    assert [list(filled[name])[at] for name, at in zip(X, [1, 3, 2, 2], strict=True)] == [
        *(65, "black", "m", 2.25)
    ]
    model = Logistic(firth=True).fit(filled[["race", "sex"]], [0, 1, 0, 1, 0])
    assert list(model.term_names_) == ["race[black]", "sex[m]"]


def test_keeps_the_index(X):
    assert FrameImputer().fit_transform(X).index.equals(X.index)


def test_new_rows_get_the_training_values(X):
    blank = pd.DataFrame(np.nan, [0], X.columns)
    for strategy, age, lab in [("simple", 65, 2.25), ("regression", 67.5, 3.75)]:
        filled = FrameImputer(strategy=strategy).fit(X).transform(blank)
        assert filled.iloc[0].tolist() == pytest.approx([age, "black", "m", lab])


def test_a_new_level_reaches_the_model(X):
    model = make_pipeline(FrameImputer(), Logistic(firth=True)).fit(X[["sex"]], [0, 1, 0, 1, 0])
    with pytest.warns(UnseenLevelWarning, match="'x'"):
        model.predict_proba(pd.DataFrame({"sex": ["x", None]}))


def test_codes_are_filled_with_a_code():
    X = pd.DataFrame({"site": [1, 1, 2, 4, 7, 9, None]})
    assert FrameImputer(categorical_features=["site"]).fit_transform(X)["site"].iloc[-1] == "1"


def test_a_column_without_training_values_is_zero(X):
    assert (FrameImputer().fit(X.assign(sex=None)).transform(X)["sex"] == 0).all()


def test_refuses_text_among_numbers(X):
    with pytest.raises(InputError, match=r"'age'.*'>80'"):
        FrameImputer().fit(X).transform(X.assign(age=">80"))


def chain(n_rows=3000, n_columns=6, lost=0.2):
    """Normal columns, of which neighbours correlate at 0.7; and their covariance."""
    rng, at = np.random.default_rng(0), np.arange(n_columns)
    covariance = 0.7 ** np.abs(at - at[:, None])
    values = rng.multivariate_normal(0.0 * at, covariance, n_rows)
    return pd.DataFrame(values).add_prefix("x").mask(rng.random(values.shape) < lost), covariance


def test_a_number_gets_its_conditional_mean_given_whatever_is_known():
    X, covariance = chain()
    new = X[:200]
    expected = new.to_numpy(copy=True)
    for row, gone in zip(expected, new.isna().to_numpy(), strict=True):
        given = np.linalg.solve(covariance[np.ix_(~gone, ~gone)], row[~gone])
        row[gone] = covariance[np.ix_(gone, ~gone)] @ given
    errors = (FrameImputer().fit(X).transform(new) - expected).to_numpy()[new.isna()]
    assert np.sqrt(np.mean(errors**2)) < 0.1


def test_one_incomplete_number_gets_least_squares_in_any_units():
    data = cohorts.proxy(np.random.default_rng(0), lost=0)
    gone = data["proxy"] > 0.5
    line = np.polyfit(data["proxy"][~gone], data["lab"][~gone], 1)
    X = data.drop(columns="y").assign(lab=1e-8 * data["lab"].mask(gone), proxy=data["proxy"] + 1e9)
    imputer = FrameImputer().fit(X)
    assert imputer.predictors_["lab"] == ["proxy"]
    found = 1e8 * imputer.transform(X)["lab"][gone]
    np.testing.assert_allclose(found, np.polyval(line, data["proxy"][gone]), atol=1e-5)


def test_a_factor_gets_its_likeliest_level_and_predicts_numbers(as_frame):
    rng = np.random.default_rng(0)
    bmi = rng.normal(27, 5, 2000)
    band = pd.cut(bmi, [0, 25, 30, 99], labels=["normal", "over", "obese"])
    X = pd.DataFrame({"bmi": bmi, "band": band})
    imputer = FrameImputer().fit(as_frame(X))
    new = pd.DataFrame({"bmi": [20, 27, 35, None, None], "band": [None] * 3 + ["normal", "obese"]})
    filled = imputer.transform(as_frame(new))
    assert list(filled["band"]) == ["normal", "over", "obese", "normal", "obese"]
    means = X.groupby("band", observed=True)["bmi"].mean()[["normal", "obese"]]
    np.testing.assert_allclose(filled["bmi"].to_numpy()[3:], means)


@pytest.mark.parametrize("generator", [cohorts.proxy, proxy_factors])
def test_a_proxy_is_not_selected(generator):
    assert sum(proxy_is_selected(generator, seed) for seed in range(10)) <= 1
    assert sum(proxy_is_selected(generator, seed, "simple") for seed in range(4)) >= 2


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.OutOfRangeWarning")
def test_fills_stay_within_natural_limits():
    x, new = np.linspace(0, 1, 100), pd.DataFrame({"x": [-9, 9], "other": np.nan})
    for other, expected in [(10 * x, [0, 95]), (1.0 * (x > 0.5), [0, 1])]:
        imputer = FrameImputer().fit(pd.DataFrame({"x": x - 0.5, "other": other}))
        np.testing.assert_allclose(imputer.transform(new)["other"], expected)


def test_its_state_is_plain_data_that_needs_few_columns():
    X = chain(n_columns=12)[0]
    X["band"] = pd.cut(X["x11"], [-9, 0, 1, 9], labels=["low", "middle", "high"])
    X["x0"] = X["x0"].fillna(999).where(X["band"] != "low")
    imputer = FrameImputer(missing_codes={"x0": [999]}, blanks={"x0": "not applicable"}).fit(X)
    assert imputer.notes_
    for wanted in (["x0"], ["band", "x5"], list(X)):
        loaded = FrameImputer.from_data(json.loads(json.dumps(imputer.to_data(wanted))))
        assert len(loaded.feature_names_in_) <= 5 * len(wanted)
        found = loaded.transform(X[loaded.feature_names_in_])
        pd.testing.assert_frame_equal(found[wanted], imputer.transform(X)[wanted], check_exact=True)
    assert len(pickle.dumps(imputer)) < X.memory_usage().sum() / 10


def test_wide_tables_find_the_same_neighbours():
    X = chain(n_rows=600, n_columns=40, lost=0)[0]
    X = X.join(pd.DataFrame(np.zeros((600, 1500))).add_prefix("z"))
    assert set(FrameImputer().fit(X).predictors_["x20"]) == {"x19", "x21"}


@pytest.mark.parametrize("strategy", ["regression", "simple"])
def test_counts_equal_repeated_rows(strategy):
    X, counts = chain(300)[0], np.arange(300) % 4
    weighted = FrameImputer(strategy=strategy, weight_kind="counts").fit(X, sample_weight=counts)
    repeated = FrameImputer(strategy=strategy).fit(X.loc[X.index.repeat(counts)])
    np.testing.assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


@pytest.mark.parametrize("make", [FrameImputer, FeatureScreen])
@pytest.mark.parametrize(("name", "code"), [("age", 999), ("age", -9), ("sex", "?")])
def test_missing_codes_are_warned_of_unless_declared(make, name, code):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(60, 9, 400).round(), "sex": rng.choice(["f", "m"], 400)})
    coded, blank = (X.assign(**{name: X[name].mask(X.index < 12, x)}) for x in (code, None))
    with pytest.warns(MissingCodeWarning, match=rf"'{name}' holds.*missing_codes="):
        make().fit(coded)
    real = make(missing_codes={name: []}).fit_transform(coded)
    assert list(real[name]) == list(coded[name])
    declared = make(missing_codes={name: [code]})
    if make is FrameImputer:
        pd.testing.assert_frame_equal(declared.fit_transform(coded), make().fit_transform(blank))
    else:
        assert declared.set_params(max_missing=0).fit(coded).dropped_["missing"][name] == 0.03


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_declared_levels_keep_their_order_after_set_output(X, output, as_frame):
    filled = FrameImputer().set_output(transform=output).fit_transform(as_frame(X))
    assert type(filled).__module__.startswith(output)
    model = Logistic(firth=True).fit(filled[["race"]], [0, 1, 0, 1, 0])
    assert list(model.term_names_) == ["race[black]"]


def test_arrow_columns_with_gaps(X):
    arrow = X.assign(flag=[True, None, False, True, True]).convert_dtypes(dtype_backend="pyarrow")
    filled = FrameImputer().fit_transform(arrow)
    pd.testing.assert_frame_equal(filled[list(X)], FrameImputer().fit_transform(X))
    assert filled["flag"].iloc[1] == "True"


def test_skops_keeps_the_screen_and_the_imputer():
    skops = pytest.importorskip("skops.io")
    X = cohorts.skipped_question(np.random.default_rng(0), 500).join(chain(500)[0]).eval("z = x0")
    pipeline = make_pipeline(
        FeatureScreen(blanks={"per_day": "not applicable"}),
        FrameImputer(missing_codes={"x1": [999]}),
    ).fit(X)
    stored = skops.dumps(pipeline)
    loaded = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    pd.testing.assert_frame_equal(loaded.transform(X), pipeline.transform(X))
    assert loaded[0].dropped_["duplicate_of"].to_dict() == {"z": "x0"}
