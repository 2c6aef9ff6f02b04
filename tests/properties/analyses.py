"""Every public analysis, as a function from one simulated cohort to what must not change.

That is its tests, selections, ranks and risks, by variable or by person and never by position.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

import skrisk
from skrisk import epi, follow_up, linear_model, metrics, validation
from skrisk.preprocessing import FrameImputer

CONTINUOUS = ["age", "year", "marker"]
FEATURES = [*CONTINUOUS, "score", "rare", "diet", "treated"]
HORIZON = 5


@cache
def simulated(seed, n=500):
    """With a calendar year, a skewed marker, a bounded score, a rare flag and a factor."""
    rng = np.random.default_rng(seed)
    z, diet = rng.normal(size=(2, n)), rng.choice(3, n, p=[0.5, 0.3, 0.2])
    data = pd.DataFrame(
        {
            "age": (60 + 9 * z[0]).round(1),
            "year": rng.integers(1995, 2020, n),
            "marker": np.exp(0.6 * z[1]).round(3),
            "score": rng.binomial(7, 0.4, n),
            "rare": 1 * (rng.permutation(n) < 0.04 * n),
            "diet": np.array(["fish", "meat", "plants"])[diet],
            "treated": 1 * (rng.random(n) < expit(0.5 * z[0])),
        }
    )
    eta = 0.7 * z[0] + 0.9 * data["treated"] + 0.8 * (diet == 1) - 0.04 * (data["year"] - 2007)
    failure, end = rng.exponential(30 * np.exp(-eta)), rng.uniform(4, 10, n)
    return data.assign(
        y=1 * (failure < end),
        years=np.minimum(failure, end).round(2) + 0.01,
        fold=rng.permutation(n) % 3,
        incomplete=data["marker"].mask(rng.random(n) < 0.15),
    )


@dataclass(frozen=True)
class Given:
    """The cohort as one user has it. The index of ``frame`` says who is who."""

    frame: pd.DataFrame
    convert: Callable = lambda frame: frame

    def among(self, names):
        return [name for name in self.frame if name in names]

    def table(self, names):
        return self.convert(self.frame[self.among(names)])

    def by_person(self, values):
        return np.asarray(values)[np.argsort(self.frame.index)]

    data = property(lambda self: self.convert(self.frame))
    names = property(lambda self: self.among(FEATURES))
    confounders = property(lambda self: self.among(["age", "year", "diet"]))
    X = property(lambda self: self.table(FEATURES))
    y = property(lambda self: self.frame["y"].to_numpy())
    followed = property(lambda self: follow_up(self.frame["years"].to_numpy(), self.y))
    folds = property(lambda self: list(PredefinedSplit(self.frame["fold"]).split()))

    def outcome(self, model):
        return self.followed if "Cox" in type(model).__name__ else self.y

    def fitted(self, model):
        return model.fit(self.X, self.outcome(model))

    def risks(self, model, X=None):
        X = self.X if X is None else X
        if hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(X))[:, 1]
        return np.ravel(np.asarray(model.predict_risk(X, [HORIZON])))


def _model(name, given, **options):
    if name.startswith("ElasticNet"):
        options["cv"] = given.folds
    model = given.fitted(getattr(linear_model, name)(**options))
    kept = np.isin(FEATURES, getattr(model, "selected_features_", FEATURES))
    return [*given.by_person(given.risks(model)), *kept]


def _linear(given):
    model = skrisk.Linear().fit(given.X, given.frame["years"])
    return [*given.by_person(model.predict(given.X)), *model.term_tests()["wald_p"].sort_index()]


def _poisson(given):
    model = skrisk.Poisson().fit(given.X, given.y, person_time=given.frame["years"])
    return [*given.by_person(model.predict(given.X)), *model.term_tests()["lr_p"].sort_index()]


def _selected(name, given):
    model, years = getattr(skrisk, name)(), given.frame["years"]
    model.set_params(cv=given.folds if name.startswith("ElasticNet") else None)
    model.fit(given.X, years) if "Linear" in name else model.fit(
        given.X, given.y, person_time=years
    )
    return [*given.by_person(model.predict(given.X)), *np.isin(FEATURES, model.selected_features_)]


def _sample(given):
    sampler = skrisk.RepresentativeUnderSampler(n_candidates=20, random_state=0)
    return np.sort(given.frame.index[given.fitted(sampler).sample_indices_])


def _resampled(given):
    sampler = skrisk.RepresentativeUnderSampler(n_candidates=20, random_state=0)
    return given.by_person(
        given.risks(given.fitted(skrisk.ResampledClassifier(skrisk.Logistic(), sampler)))
    )


def _imputer(given):
    X = given.table({*FEATURES, "incomplete"} - {"marker"})
    model = make_pipeline(FrameImputer(), skrisk.Logistic()).fit(X, given.y)
    return given.by_person(given.risks(model, X))


def _screen(given):
    screen = skrisk.FeatureScreen(max_correlation=0.9).fit(given.X)
    return np.isin(FEATURES, screen.get_feature_names_out())


def _importance(model, given, **options):
    found = skrisk.pdp_importance(given.fitted(model()), given.X, **options)
    return found.importances.sort_index()


def _selector(given):
    selector = given.fitted(skrisk.PDPSelector(skrisk.Logistic(), max_features=3))
    return np.isin(FEATURES, selector.get_feature_names_out())


def _validation(function, model, columns, given, **options):
    found = function(model := model(), given.X, given.outcome(model), random_state=0, **options)
    return found.summary()[columns].sort_index()


def _split(given):
    found = validation.split_inference(
        skrisk.GroupLassoLogistic(alpha=0.02), given.X, given.y, n_splits=3, random_state=0
    )
    return found.variables["p"].sort_index()


def _interactions(given):
    found = validation.screen_interactions(given.X, given.y, n_pairs=2, random_state=0)
    return np.sort(found.summary()["p"])


def _compare(given):
    models = {"plain": skrisk.Logistic(), "firth": skrisk.Logistic(firth=True)}
    return validation.compare_models(models, given.X, given.y, cv=given.folds).fold_aucs


def _external(model, given, **options):
    model = given.fitted(model())
    found = validation.external_validate(model, given.X, given.outcome(model), **options)
    return found.summary()["estimate"]


def _shares(given):
    categories = {name: "continuous" if name in CONTINUOUS else "other" for name in FEATURES}
    found = validation.coefficient_shares(given.fitted(skrisk.Logistic()), given.X, categories)
    return found["total"].sort_index()


def _points(given):
    return epi.points_table(given.fitted(skrisk.Logistic()), given.X, given.y).discrimination


def _metrics(model, given, **options):
    model = given.fitted(model())
    y, risk = given.outcome(model), given.risks(model)
    calibration = metrics.calibration(y, risk, **options)
    return [
        metrics.auc_interval(y, risk, **options).lower,
        metrics.compare_auc(y, risk, given.frame["age"].to_numpy(), **options).p,
        *(calibration.slope, calibration.brier),
        metrics.concordance(given.followed, risk).se,
        metrics.risk_quantile_odds_ratio(y, risk, quantile=0.8, **options).lower,
        *metrics.net_benefit(y, risk, thresholds=[0.2, 0.4], **options)["net_benefit"],
        *np.ravel(metrics.classification_table(y, risk, threshold=0.3, **options)["estimate"]),
        metrics.roc_table(y, risk, **options)["sensitivity"].mean(),
    ]


def _by_variable(table, column):
    return table[column].groupby(table.attrs["variables"]).first()


def _baseline(given):
    return _by_variable(epi.baseline_table(given.data, "y", features=given.names), "p")


def _left_out(given):
    return _by_variable(epi.left_out_table(given.data, "incomplete", features=given.names), "p")


def _ratios(table, *outcome, given):
    return _by_variable(table(given.data, *outcome, given.names), "variable_p")


def _pooled(given):
    names = given.among(["age", "year", "diet", "incomplete"])
    return _by_variable(epi.odds_ratio_table(given.data, "y", names), "variable_p")


def _dose_response(given, **options):
    found = epi.dose_response(given.data, "y", "marker", given.confounders, **options)
    return [found.overall_p, found.bend_p]


def _exposure(given, **options):
    adjust = {"Adjusted": given.confounders}
    return epi.exposure_table(given.data, "y", "treated", adjust, **options)["p"]


def _standardized(given, **options):
    found = epi.standardized_risks(given.data, "y", "treated", given.confounders, **options)
    return found[["risk", "risk_se"]]


def _weighted(given, **options):
    adjust = given.among(["age", "year"])
    found = epi.standardized_risks(given.data, "y", "diet", adjust, **options).sort_values("n")
    return [
        *np.ravel(found[["risk", "risk_se", "effective_n"]]),
        found.attrs["balance"]["after"]["age"],
    ]


def _means(given):
    found = epi.standardized_means(given.data, "years", "treated", given.confounders, method="aipw")
    return found[["mean", "mean_se"]]


def _subgroups(given):
    found = epi.subgroup_table(given.data, "y", "treated", ["diet", "age"], given.confounders)
    return np.sort(found[["p", "interaction_p"]][1:], axis=0)


def _scan(given, **options):
    exposures = given.among(["marker", "score", "rare", "diet", "treated", "incomplete"])
    found = epi.scan(given.data, "y", exposures, given.among(["age", "year"]), **options)
    return found.groupby("exposure")[["p", "q"]].first().sort_values("p").to_numpy()


def _fine_gray(given):
    frame = given.frame.assign(y=given.y * (1 + (given.frame["fold"] == 0)))
    table = epi.hazard_ratio_table(
        given.convert(frame), "years", "y", given.names, hazard="subdistribution"
    )
    gray = epi.cumulative_incidence(given.convert(frame), "years", "y", "diet").gray
    return [*_by_variable(table, "variable_p"), gray.p]


def _restricted_mean(given):
    return np.sort(epi.restricted_mean(given.data, "years", "y", "diet", horizon=HORIZON)["se"])


def _curves(table, given):
    return table(given.data, "years", "y", "diet").logrank.p


def _rates(given):
    return np.sort(epi.rate_table(given.data, "years", "y", "diet")["rate"])


def _difference(given):
    return epi.proportion_difference(given.data, "y", "treated")["p"]


def _stratified(given):
    found = epi.stratified_analysis(given.data, "y", "treated", "diet")
    return [found.mantel_haenszel.odds_ratio, found.mantel_haenszel.p]


def _study(given, **options):
    study = skrisk.RiskFactorStudy(
        "y", features=given.names, n_resamples=2, random_state=0, **options
    ).fit(given.data)
    ranking = study.ranking_.summary().sort_index()
    return [
        *np.isin(FEATURES, study.selected_features_),
        *np.ravel(ranking[["importance", "p"]]),
        *given.by_person(given.risks(study.pipeline_)),
    ]


def _exposure_study(given):
    study = skrisk.ExposureStudy("y", "treated", given.confounders, subgroups=["diet"])
    tests = study.fit(given.data).subgroups_["interaction_p"].iloc[-1]
    return [tests, *np.abs(np.log(study.sensitivity_["estimate"]))]


def _prediction(given):
    study = skrisk.PredictionStudy("y", given.names, n_resamples=2, random_state=0)
    external = study.fit(given.data, given.data).external_
    return [*given.by_person(given.risks(study.model_)), *external.calibration_error]


LOGISTIC, COX = skrisk.Logistic, skrisk.Cox
LASSOS = [
    f"{x}{y}" for x in ("AdaptiveLasso", "ElasticNet", "GroupLasso") for y in ("Logistic", "Cox")
]
REGRESSION_LASSOS = [x.replace("Logistic", "Linear").replace("Cox", "Poisson") for x in LASSOS]
MODELS = ["Logistic", "Cox", "RobustLogistic", "AdditiveLogistic", "AdditiveCox", *LASSOS]
IN_TIME = {"time": "years"}
_RATES = partial(epi.rate_ratio_table, person_time="years")
_ranking = partial(_validation, validation.rank_factors)
_bootstrap = partial(_validation, validation.bootstrap_validate, n_resamples=3)

ANALYSES = {
    **{name: partial(_model, name) for name in MODELS},
    "Logistic, splines": partial(_model, "Logistic", splines=["age", "year"]),
    "Logistic, Firth": partial(_model, "Logistic", firth=True),
    "Cox, interaction": partial(_model, "Cox", interactions=[("year", "treated")]),
    "RepresentativeUnderSampler": _sample,
    "ResampledClassifier": _resampled,
    "FrameImputer": _imputer,
    "FeatureScreen": _screen,
    "pdp_importance": partial(_importance, LOGISTIC),
    "pdp_importance, Cox": partial(_importance, COX),
    "PDPSelector": _selector,
    "rank_factors": partial(_ranking, LOGISTIC, ["importance", "p"]),
    "rank_factors, Cox": partial(_ranking, COX, ["importance", "p"]),
    "rank_factors, horizon": partial(_ranking, COX, ["importance", "p"], horizon=HORIZON),
    "bootstrap_validate": partial(_bootstrap, LOGISTIC, ["apparent", "estimate"]),
    "bootstrap_validate, Cox": partial(_bootstrap, COX, ["apparent", "estimate"], horizon=HORIZON),
    "stability": partial(
        _validation, validation.stability, skrisk.GroupLassoLogistic, "frequency", n_resamples=4
    ),
    "confirm_with_boosting": partial(_validation, validation.confirm_with_boosting, LOGISTIC, "p"),
    "split_inference": _split,
    "screen_interactions": _interactions,
    "compare_models": _compare,
    "external_validate": partial(_external, LOGISTIC),
    "external_validate, Cox": partial(_external, COX, horizon=HORIZON),
    "coefficient_shares": _shares,
    "points_table": _points,
    "metrics": partial(_metrics, LOGISTIC),
    "metrics, horizon": partial(_metrics, COX, horizon=HORIZON),
    "baseline_table": _baseline,
    "left_out_table": _left_out,
    "odds_ratio_table": lambda given: _ratios(epi.odds_ratio_table, "y", given=given),
    "hazard_ratio_table": lambda given: _ratios(epi.hazard_ratio_table, "years", "y", given=given),
    "risk_ratio_table": lambda given: _ratios(epi.risk_ratio_table, "y", given=given),
    "rate_ratio_table": lambda given: _ratios(_RATES, "y", given=given),
    "mean_difference_table": lambda given: _ratios(epi.mean_difference_table, "years", given=given),
    "Linear": _linear,
    "Poisson": _poisson,
    **{name: partial(_selected, name) for name in REGRESSION_LASSOS},
    "impute": _pooled,
    "dose_response": _dose_response,
    "dose_response, Cox": partial(_dose_response, **IN_TIME),
    "exposure_table": _exposure,
    "exposure_table, Cox": partial(_exposure, **IN_TIME),
    "standardized_risks": _standardized,
    "standardized_risks, Cox": partial(_standardized, **IN_TIME, horizon=HORIZON),
    "standardized_risks, weighted": partial(_weighted, method="ipw", target="overlap"),
    "standardized_risks, doubly robust": partial(
        _weighted, **IN_TIME, horizon=HORIZON, method="aipw"
    ),
    "standardized_means": _means,
    "subgroup_table": _subgroups,
    "scan": _scan,
    "scan, Cox": partial(_scan, **IN_TIME),
    "scan, robust": partial(_scan, measure="risk_ratio"),
    "hazard_ratio_table, Fine-Gray": _fine_gray,
    "restricted_mean": _restricted_mean,
    "kaplan_meier": partial(_curves, epi.kaplan_meier),
    "cumulative_incidence": partial(_curves, epi.cumulative_incidence),
    "rate_table": _rates,
    "proportion_difference": _difference,
    "stratified_analysis": _stratified,
    "ExposureStudy": _exposure_study,
    "PredictionStudy": _prediction,
    "RiskFactorStudy": _study,
    "RiskFactorStudy, Cox": partial(_study, **IN_TIME, horizon=HORIZON),
}
