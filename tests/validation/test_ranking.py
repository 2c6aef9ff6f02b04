import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.simulations import cohorts
from skrisk import epi
from skrisk.datasets import load_nhanes
from skrisk.exceptions import InputError, MissingCodeWarning
from skrisk.inspection import pdp_importance
from skrisk.linear_model import AdaptiveLassoLogistic, Cox, GroupLassoLogistic, Logistic
from skrisk.preprocessing import FrameImputer
from skrisk.validation import rank_factors
from tests.r_reference import assert_close
from tests.validation.cohorts import normals, simulated


def ranking(model, generator, seed, **options):
    X, y = simulated(generator, seed)
    groups = X.pop("patient_id") if "patient_id" in X else None
    return rank_factors(model, X, y, groups=groups, random_state=0, **options)


@pytest.mark.parametrize(
    ("generator", "model", "true", "false"),
    [
        (cohorts.centres, Logistic(), {"smoker"}, "centre"),
        (cohorts.u_shape, Logistic(splines=["bmi"]), {"bmi"}, "pill"),
        (cohorts.late_drug, Cox(), {"age"}, "drug"),
        (cohorts.visits, Logistic(), {"pressure"}, "trait0"),
        (cohorts.proxy, Logistic(), {"lab"}, "proxy"),
        (cohorts.missing_lab, Logistic(), {"lab", "smoker"}, "noise0"),
    ],
)
def test_a_true_factor_leads_and_the_false_one_has_no_rank(generator, model, true, false):
    ranked = [ranking(model, generator, seed).ranked for seed in range(5)]
    assert sum(bool(true & set(names[:1])) for names in ranked) >= 4
    assert not any(false in names for names in ranked)


def test_one_coefficient_has_walds_limits_and_p():
    X, y = normals(600)
    X[:, 0] = X[:, 0] > 0
    table = rank_factors(Logistic(), X, y, scale="logit").summary()
    row, fit = table.loc["x0"], Logistic().fit(X, y).summary().loc["x0"]
    coef, se = X[:, 0].std() * fit[["coef", "se"]]
    expected = [np.sqrt(coef**2 - se**2), coef - 1.96 * se, coef + 1.96 * se, coef, se]
    assert_close(row[["importance", "lower", "upper", "apparent", "noise"]], expected, 1e-4)
    assert row["p"] == pytest.approx(fit["p"])
    assert table["rank"].notna().equals(table["lower"] > 0)
    assert table["importance"].between(table["lower"], table["upper"]).all()


@pytest.mark.parametrize(
    ("generator", "model", "options"),
    [(cohorts.u_shape, Logistic(splines=["bmi"]), {}), (cohorts.late_drug, Cox(), {"horizon": 5})],
)
def test_the_apparent_importance_is_that_of_partial_dependence(generator, model, options):
    X, y = simulated(generator, 0)
    table = rank_factors(model, X, y, **options).summary()
    expected = pdp_importance(model.fit(X, y), X, **options).importances
    np.testing.assert_allclose(table["apparent"], expected[table.index], rtol=1e-3)


def test_limits_cover_a_factors_true_importance():
    effects, covered = np.linspace(-0.6, 0.6, 8), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        codes = rng.integers(8, size=1000)
        y = effects[codes] + rng.logistic(size=1000) > 1
        X = pd.DataFrame({"level": pd.Categorical(codes)})
        row = rank_factors(Logistic(), X, y, scale="logit").summary().iloc[0]
        covered.append(row["lower"] < effects.std() < row["upper"])
    assert np.mean(covered) >= 0.9


def test_sex_in_nhanes_is_within_noise():
    data = load_nhanes().dropna(subset="cancer")[["cancer", "age", "sex", "race"]]
    table = rank_factors(Logistic(), data.drop(columns="cancer"), data["cancer"]).summary()
    assert table["rank"].dropna().to_dict() == {"age": 1, "race": 2}
    assert table.loc["sex", "lower"] == 0 < table.loc["sex", "upper"] < table.loc["age", "lower"]


def test_a_lasso_ranks_what_it_selects_and_bounds_the_rest(as_frame):
    X, y = simulated(cohorts.u_shape, 0)
    model = make_pipeline(FrameImputer(), GroupLassoLogistic(adaptive=True, splines="auto"))
    result = rank_factors(model, as_frame(X), y.to_numpy())
    assert (result.ranked, result.resampling) == (["bmi", "smoker"], None)
    assert result.summary().loc["pill", "importance"] == 0 < result.summary().loc["pill", "upper"]


def test_informative_gaps_earn_no_rank_and_completed_frames_are_pooled():
    (X, y), rng = normals(2000, 2), np.random.default_rng(1)
    data = pd.DataFrame(X, columns=["a", "b"]).assign(kind=rng.choice([*"pqr"], 2000), y=y)
    data["kind"] = data["kind"].mask(rng.random(2000) < 0.1 + 0.5 * y)
    model, features = make_pipeline(FrameImputer(), Logistic()), ["a", "b", "kind"]
    frames = epi.impute(data, "y", features, n_imputations=5)
    pooled = rank_factors(model, frames, y, features=features)
    assert (
        sorted(pooled.ranked)
        == sorted(rank_factors(model, data[features], y, random_state=0).ranked)
        == ["a", "b"]
    )
    single = rank_factors(model, frames[0], y, features=features)
    assert pooled.summary().loc["kind", "noise"] > 1.1 * single.summary().loc["kind", "noise"]
    assert pooled.n_imputations == 5
    with pytest.raises(InputError, match="features="):
        rank_factors(model, frames, data["y"])


def test_few_rows_and_many_columns():
    ranked = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(38, 40))
        y = 3 * X[:, 0] + rng.logistic(size=38) > 0
        ranked += rank_factors(AdaptiveLassoLogistic(), X, y, n_resamples=10, random_state=0).ranked
    assert ranked.count("x0") >= 9
    assert len(ranked) - ranked.count("x0") <= 2


def test_what_no_half_selects_has_no_rank():
    class WholeCohortOnly(LogisticRegression):
        def fit(self, X, y):
            super().fit(X, y).coef_[0, 1] *= len(y) == 300
            return self

    assert rank_factors(WholeCohortOnly(), *normals(p=2), n_resamples=8).ranked == ["x0"]


def test_codes_for_missing_values_are_taken_from_the_imputer_or_warned_of():
    X, y = normals(600, 2)
    X = pd.DataFrame({"age": np.where(np.arange(600) % 20, (60 + 8 * X[:, 0]).round(), 999)})
    model = make_pipeline(FrameImputer(missing_codes={"age": [999]}), Logistic())
    result = rank_factors(model, X, y, scale="logit", random_state=0)
    assert result.summary().loc["age", "importance"] == pytest.approx(0.85, abs=0.25)
    with pytest.warns(MissingCodeWarning, match="'age'"):
        rank_factors(Logistic(), X, y)


def test_halves_agree_with_the_covariance():
    X, y = normals(1500, 3)
    exact = rank_factors(Logistic(), X, y).summary()
    result = rank_factors(LogisticRegression(), X, y, n_resamples=60, random_state=0)
    assert result.ranked == exact.index[:2].tolist()
    columns = ["importance", "lower", "upper"]
    np.testing.assert_allclose(result.summary()[columns][:2], exact[columns][:2], rtol=0.06)


def test_boosting_gives_a_centre_no_rank():
    X, y = simulated(cohorts.centres, 0, odds_ratio=3)
    model = HistGradientBoostingClassifier(
        max_iter=8, max_depth=3, categorical_features="from_dtype"
    )
    assert rank_factors(
        model, X[["smoker", "centre", "noise0"]], y, n_resamples=12, random_state=0
    ).ranked == ["smoker"]


def test_sparse_input_and_an_empty_selection():
    X, y = normals()
    assert sorted(rank_factors(AdaptiveLassoLogistic(), sparse.csr_array(X), y).ranked) == [
        "x0",
        "x1",
    ]
    table = rank_factors(AdaptiveLassoLogistic(), *normals(effect=0)).summary()
    assert table["rank"].isna().all()
    assert (table["upper"] > 0).all()


@pytest.mark.filterwarnings("ignore::skrisk.exceptions.AliasedTermsWarning")
def test_degenerate_columns_have_no_rank():
    X, y = normals(p=2)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(same=1.0, level="x", copy=X[:, 0])
    assert sorted(rank_factors(Logistic(), X, y).groups) == [["a", "copy"], ["b"]]


@pytest.mark.parametrize(
    "options",
    [{"alpha": 2}, {"scale": "odds"}, {"n_resamples": 2}, {"horizon": 1}, {"features": ["age"]}],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        rank_factors(Logistic(), *normals(), **options)


def test_the_main_columns_are_attributes_too():
    X = np.random.default_rng(0).normal(size=(200, 2))
    ranking = rank_factors(Logistic(), X, X.sum(axis=1) + np.tile([-2, 2], 100) > 0)
    for name in "importance", "lower", "upper", "rank":
        assert getattr(ranking, name).equals(ranking.summary()[name])
