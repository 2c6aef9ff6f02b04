"""An outcome, a term and a design that skrisk does not know work everywhere. Data are simulated."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Lasso

from skrisk import epi, validation
from skrisk._cohort import Cohort
from skrisk._imputation import Completed
from skrisk._inference.performance import WeightedOutcome
from skrisk._outcomes import EffectMeasure, Outcome, Wording
from skrisk._sampling import Sampling
from skrisk._solvers.families import Evaluation, Family
from skrisk._terms import MainTerm
from skrisk.epi.on_cohorts import Analysis, fit_dose_response, tabulate_exposure, tabulate_ratios
from skrisk.exceptions import InputError
from skrisk.linear_model._maximum_likelihood import MaximumLikelihoodModel
from skrisk.linear_model._penalized.elastic_net import ElasticNet
from skrisk.linear_model._regression_model import RegressionModel


@dataclass(frozen=True)
class Normal(Family):
    has_dispersion = True

    def evaluate(self, eta):
        residuals = self.weights * (self.y - eta)
        return Evaluation(-residuals @ (self.y - eta) / 2, residuals, self.weights)


@dataclass(frozen=True, eq=False)
class Score(Outcome):
    measures = (
        EffectMeasure("score_difference", "mean", "least squares", Normal, np.positive, False),
    )
    words = Wording("a score", "Score")
    y: np.ndarray

    @classmethod
    def from_y(cls, y, weights, event, *, directed):
        return cls(np.asarray(y, dtype=float))

    @classmethod
    def from_columns(cls, columns, event, censored):
        column = columns.read("outcome", "numeric")
        return cls(np.nan_to_num(column.values), name=column.name)


@dataclass(frozen=True, eq=False)
class LogTerm(MainTerm):
    @property
    def coef_names(self):
        return [self.name]

    def expand(self, values):
        return np.log(values[self.name])[:, None]


class OfScores(RegressionModel):
    _outcome_kind = Score

    def _learn_terms(self, cohort):
        terms = super()._learn_terms(cohort)
        return replace(
            terms, main=tuple(LogTerm("dose") if x.name == "dose" else x for x in terms.main)
        )


class ScoreModel(MaximumLikelihoodModel, OfScores):
    pass


class ScoreLasso(ElasticNet, OfScores):
    pass


def simulated(n_rows=300):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "site": rng.choice(list("abc"), n_rows),
            "age": rng.normal(50, 10, n_rows),
            "dose": rng.lognormal(size=n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    mean = 100 + 5 * (data["site"] == "c") + 0.8 * data["age"] + 8 * np.log(data["dose"])
    return data.assign(score=rng.normal(mean, 15), family=np.arange(n_rows) // 3)


DATA, FEATURES = simulated(), ["site", "age", "dose", "noise"]
LM = smf.ols("score ~ site + age + np.log(dose) + noise", DATA).fit()
PLAIN = {"splines": None, "missing": "drop"}


def analysis(data=DATA, **options):
    return Analysis.read(data, outcome="score", features=FEATURES, kind=Score, **options)


def test_a_fit_has_the_standard_errors_and_t_tests_of_least_squares():
    model = ScoreModel().fit(DATA[FEATURES], DATA["score"])
    expected = np.column_stack([LM.params, LM.bse, LM.conf_int(), LM.pvalues])
    found = model.summary()[["score_difference", "se", "lower", "upper", "p"]]
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    np.testing.assert_allclose(model.predict(DATA[FEATURES]), LM.fittedvalues)


def test_clusters_give_it_robust_standard_errors():
    model = ScoreModel(variance="plain").fit(DATA[FEATURES], DATA["score"], cluster=DATA["family"])
    robust = LM.get_robustcov_results("cluster", groups=DATA["family"], use_correction=False)
    np.testing.assert_allclose(model.summary()["se"], robust.bse * (100 / 99) ** 0.5, rtol=1e-7)


def test_a_table_has_its_measure_and_f_tests():
    table, _ = tabulate_ratios(analysis(**PLAIN).with_term(LogTerm("dose")))
    assert table.attrs["measure"] == "score_difference"
    assert "cases" not in table
    assert table.loc["site[a]", "score_difference"] == 0
    expected = np.column_stack([LM.params, LM.bse, LM.conf_int(), LM.pvalues])[1:]
    found = table.loc[~table["reference"], ["score_difference", "se", "lower", "upper", "p"]]
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    assert table.loc["site[b]", "variable_p"] == pytest.approx(LM.f_test(np.eye(6)[1:3]).pvalue)


def test_a_table_imputes_and_finds_the_non_linearity():
    data = DATA.assign(age=DATA["age"].mask(DATA["score"] > DATA["score"].quantile(0.7)))
    data.loc[::2, "age"] = DATA["age"]
    table, _ = tabulate_ratios(analysis(data, per=1))
    assert table.attrs["n_imputations"] > 1
    assert list(table.attrs["curves"]) == ["dose"]
    age = table.loc["age"]
    assert age["score_difference"] == pytest.approx(LM.params["age"], abs=LM.bse["age"])
    assert age["fmi"] > 0.05


def test_an_exposure_is_tabulated_and_drawn_on_its_own_scale():
    table, _ = tabulate_exposure(analysis(**PLAIN), "site", {"Crude": []})
    means = DATA.groupby("site")["score"].mean()
    np.testing.assert_allclose(table["score_difference"], means - means["a"], atol=1e-9)
    curve = fit_dose_response(analysis(**PLAIN), "age", ["site"])[0].curve["score_difference"]
    assert np.polyfit(curve.index, curve, 1)[0] == pytest.approx(
        smf.ols("score ~ site + age", DATA).fit().params["age"], abs=0.1
    )


def test_a_lasso_path_is_that_of_least_squares():
    X = DATA[FEATURES[1:]]
    model = ScoreLasso(l1_ratio=1, tol=1e-12).fit(X, DATA["score"])
    terms = X.assign(dose=np.log(X["dose"])).to_numpy()
    for alpha, coef in zip(model.alphas_[::10], model.coef_path_[::10], strict=True):
        lasso = Lasso(alpha, tol=1e-12).fit(terms / terms.std(axis=0), DATA["score"])
        np.testing.assert_allclose(coef * terms.std(axis=0), lasso.coef_, atol=1e-4)


@pytest.mark.parametrize("criterion", ["auto", "bic", "cv"])
def test_a_model_is_chosen_from_the_path(criterion):
    model = ScoreLasso(criterion=criterion).fit(DATA[FEATURES[1:]], DATA["score"])
    assert {"age", "dose"} <= set(model.selected_features_)
    assert criterion != "auto" or "noise" not in model.selected_features_


def test_it_is_ranked_and_validated():
    X, y = DATA[FEATURES], DATA["score"]
    assert set(validation.rank_factors(ScoreModel(), X, y).ranked) == {"site", "age", "dose"}
    table = validation.bootstrap_validate(ScoreModel(), X, y, n_resamples=5, random_state=0)
    assert table.summary().loc["r2", "apparent"] == pytest.approx(LM.rsquared)


class ThreeQuartersOfThePopulation(Sampling):
    is_robust = is_complex = True

    def variance(self, influence, *, diagonal=False):
        return super().variance(influence, diagonal=diagonal) / 4


def test_a_new_design_reaches_tables_and_metrics():
    cohort = Cohort.from_roles(DATA, outcome="score", features=FEATURES, kind=Score)
    cohort = replace(cohort, sampling=ThreeQuartersOfThePopulation(cohort.weights))
    table, _ = tabulate_ratios(Analysis.of(Completed(cohort), None).with_term(LogTerm("dose")))
    np.testing.assert_allclose(table["se"].dropna(), LM.HC0_se[1:] / 2, rtol=1e-7)
    actual = WeightedOutcome.at(cohort)
    mean = actual.estimates([actual.mean(cohort.outcome.y)])
    assert mean.se[0] == pytest.approx(DATA["score"].sem(ddof=0) / 2)


def test_what_suits_another_kind_is_refused():
    with pytest.raises(InputError, match="'odds_ratio' does not fit 'score', which is a score"):
        analysis(measure="odds_ratio")
    with pytest.raises(InputError, match="needs a follow-up outcome, but 'score' is a score"):
        epi.on_cohorts.estimate_survival(analysis().cohort)
    with pytest.raises(InputError, match="matched is for a yes/no outcome"):
        analysis(matched="family")
