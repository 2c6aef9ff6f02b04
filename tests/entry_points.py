"""Every public entry point that takes a table, as a function from a cohort to its main numbers.

The numbers are estimates, never just positions or flags, so that a fault can spoil them. Each
function passes on its ``design``: weights and clusters, by the names that its entry point uses.
"""

import numpy as np
from hypothesis import settings

from skrisk import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    Cox,
    ElasticNetCox,
    ElasticNetLogistic,
    FeatureScreen,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
    PDPImportance,
    PDPSelector,
    RepresentativeUnderSampler,
    ResampledClassifier,
    RiskFactorStudy,
    RobustLogistic,
    epi,
    follow_up,
    linear_model,
    pdp_importance,
    study,
    validation,
)
from skrisk.preprocessing import FrameImputer


def sampler(**options):
    return RepresentativeUnderSampler(n_candidates=10, random_state=0, **options)


def years_of(y):
    return 7.0 - np.arange(len(y)) % 7


CLASSIFIERS = {
    "Logistic": Logistic,
    "RobustLogistic": RobustLogistic,
    "AdaptiveLassoLogistic": lambda: AdaptiveLassoLogistic(alphas=8),
    "GroupLassoLogistic": lambda: GroupLassoLogistic(alphas=8, criterion="aic"),
    "ElasticNetLogistic": lambda: ElasticNetLogistic(alphas=8, cv=2),
    "ResampledClassifier": lambda: ResampledClassifier(Logistic(), sampler()),
}
COX_MODELS = {
    "Cox": Cox,
    "AdaptiveLassoCox": lambda: AdaptiveLassoCox(alphas=8, criterion="aic"),
    "GroupLassoCox": lambda: GroupLassoCox(alphas=8, criterion="aic"),
    "ElasticNetCox": lambda: ElasticNetCox(alphas=8, cv=2),
}


def _risks(make):
    return lambda X, y, **design: make().fit(X, y, **design).predict_proba(X)


def _risks_in_time(make):
    def run(X, y, **design):
        return make().fit(X, follow_up(years_of(y), y), **design).predict_risk(X, [3, 6])

    return run


def _grouped(design):
    return {"groups" if key == "cluster" else key: value for key, value in design.items()}


def _weighted(design):
    return {"sample_weight": design.get("sample_weight")}


def _compare(X, y, **design):
    models = {"plain": Logistic(), "firth": Logistic(firth=True)}
    found = validation.compare_models(models, X, y, cv=2, random_state=0, **_grouped(design))
    return found.fold_aucs


def _resampling(function, column, **options):
    def run(X, y, **design):
        found = function(Logistic(), X, y, random_state=0, **options, **_grouped(design))
        return found.summary()[column].sort_index()

    return run


def _split(X, y, **design):
    model, design = GroupLassoLogistic(alpha=0.02), _grouped(design)
    found = validation.split_inference(model, X, y, n_splits=2, random_state=0, **design)
    return found.variables["p"]


def _interactions(X, y, **design):
    return validation.screen_interactions(X, y, n_pairs=1, random_state=0, **_grouped(design)).auc


def _external(X, y, **design):
    found = validation.external_validate(Logistic().fit(X, y), X, y, **_grouped(design))
    return found.summary().loc[["auc", "brier"], "estimate"]


def _shares(X, y, **design):
    categories = {position: position for position in range(X.shape[1])}
    return validation.coefficient_shares(Logistic().fit(X, y, **design), X, categories)["total"]


def _points(X, y, **design):
    found = epi.points_table(Logistic().fit(X, y), X, y, **_weighted(design))
    return [*found.discrimination, *found.risks["risk"]]


def _balance(X, y, **design):
    fitted = sampler().fit(X, y, **design)
    return [*fitted.sample_indices_, *fitted.balance_["p"]]


def _screen(X, y):
    return FeatureScreen(max_correlation=0).fit(X).dropped_["correlation"].dropna()


def _filled(X, y, **design):
    return _risks(Logistic)(FrameImputer().fit_transform(X, **_weighted(design)), y, **design)


def _importance(X, y, **design):
    return pdp_importance(Logistic().fit(X, y), X, **_weighted(design)).importances


def _importance_score(X, y, **design):
    return PDPImportance(0)(Logistic().fit(X, y), X, y, **_weighted(design))


def _selector(X, y, **design):
    return PDPSelector(Logistic(), max_features=1).fit(X, y, **design).importances_


TAKE_X_AND_Y = {
    **{name: _risks(make) for name, make in CLASSIFIERS.items()},
    **{name: _risks_in_time(make) for name, make in COX_MODELS.items()},
    "RepresentativeUnderSampler": _balance,
    "FeatureScreen": _screen,
    "FrameImputer": _filled,
    "pdp_importance": _importance,
    "PDPImportance": _importance_score,
    "PDPSelector": _selector,
    "bootstrap_validate": _resampling(validation.bootstrap_validate, "apparent", n_resamples=2),
    "stability": _resampling(validation.stability, "importance_upper", n_resamples=2),
    "rank_factors": _resampling(validation.rank_factors, "upper"),
    "split_inference": _split,
    "confirm_with_boosting": _resampling(validation.confirm_with_boosting, "p"),
    "screen_interactions": _interactions,
    "compare_models": _compare,
    "external_validate": _external,
    "coefficient_shares": _shares,
    "points_table": _points,
}


def _estimated(table):
    """The p-values, without the rows of reference levels."""
    return table["p"][~table["reference"]]


def _baseline(data, names, **design):
    return epi.baseline_table(data, "y", features=names, **design)["p"]


def _left_out(data, names, **design):
    return epi.left_out_table(data, "entry", features=names, **design)["p"]


def _odds_ratios(data, names, **design):
    return _estimated(epi.odds_ratio_table(data, "y", names, **design))


def _hazard_ratios(data, names, **design):
    return _estimated(epi.hazard_ratio_table(data, "years", "y", names, **design))


def _imputed(data, names, **design):
    frame = epi.impute(data, "y", names, n_imputations=1, **design)[0]
    return _risks(Logistic)(frame[names], np.asarray(frame["y"]))


def _curve(data, names, **design):
    return epi.dose_response(data, "y", "dosage", names, **design).curve["se"]


def _exposure(data, names, **design):
    table = epi.exposure_table(data, "y", "exposed", {"Adjusted": names}, **design)
    return _estimated(table)


def _standardized(data, names, **design):
    return epi.standardized_risks(data, "y", "exposed", names, **design)["risk_se"]


def _study(data, names, **design):
    found = RiskFactorStudy("y", features=names, n_resamples=2, random_state=0, **design).fit(data)
    return [np.nan] if "odds_ratios" in found.skipped_ else _estimated(found.odds_ratios_)


def _survival(data, names, **design):
    return epi.kaplan_meier(data, "years", "y", names[-1], **design).curves["survival"]


def _incidence(data, names, **design):
    return epi.cumulative_incidence(data, "years", "y", names[-1], **design).curves["incidence"]


def _rates(data, names, **design):
    return epi.rate_table(data, "years", "y", names[-1], **design)["rate"]


def _difference(data, names, **design):
    return epi.proportion_difference(data, "y", names[-1], **design)["p"][1:]


def _stratified(data, names, **design):
    found = epi.stratified_analysis(data, "y", names[0], names[-1], **design)
    return found.mantel_haenszel.odds_ratio


# These get one table, with the columns that ``run`` adds. The last feature forms the groups.
TAKE_DATA = {
    "baseline_table": _baseline,
    "left_out_table": _left_out,
    "odds_ratio_table": _odds_ratios,
    "hazard_ratio_table": _hazard_ratios,
    "impute": _imputed,
    "dose_response": _curve,
    "exposure_table": _exposure,
    "standardized_risks": _standardized,
    "kaplan_meier": _survival,
    "cumulative_incidence": _incidence,
    "rate_table": _rates,
    "proportion_difference": _difference,
    "stratified_analysis": _stratified,
    "RiskFactorStudy": _study,
}
ENTRY_POINTS = [*TAKE_X_AND_Y, *TAKE_DATA]


def _means(name, **options):
    def run(X, y):
        return getattr(linear_model, name)(**options).fit(X, y + np.arange(len(y)) % 3).predict(X)

    return run


def _additive_cox(X, y):
    return linear_model.AdditiveCox().fit(X, follow_up(years_of(y), y)).predict(X)


def _exposure_study(data, names):
    found = study.ExposureStudy("y", "exposed", {"Adjusted": names}).fit(data)
    return _estimated(found.exposure_table_)


def _prediction_study(data, names):
    found = study.PredictionStudy("y", names, model=Logistic(), n_resamples=2, random_state=0)
    return found.fit(data).model_.predict_proba(data[names])


# These read their tables as one of the above does, so they meet each kind of cell once.
TWINS_OF_X_AND_Y = {
    "Linear": _means("Linear"),
    "Poisson": _means("Poisson"),
    **{
        penalty + family: _means(penalty + family, alphas=8, criterion="aic")
        for penalty in ("AdaptiveLasso", "GroupLasso", "ElasticNet")
        for family in ("Linear", "Poisson")
    },
    "AdditiveLogistic": _risks(linear_model.AdditiveLogistic),
    "AdditiveCox": _additive_cox,
}
TWINS_OF_DATA = {
    "mean_difference_table": lambda d, names: _estimated(
        epi.mean_difference_table(d, "dosage", names)
    ),
    "rate_ratio_table": lambda d, names: _estimated(
        epi.rate_ratio_table(d, "y", names, person_time="years")
    ),
    "risk_ratio_table": lambda d, names: _estimated(epi.risk_ratio_table(d, "y", names)),
    "restricted_mean": lambda d, names: epi.restricted_mean(d, "years", "y", names[-1], horizon=4)[
        "p"
    ].dropna(),
    "scan": lambda d, names: epi.scan(d, ["y"], names)["p"].dropna(),
    "standardized_means": lambda d, names: epi.standardized_means(d, "dosage", "exposed", names)[
        "mean_se"
    ],
    "subgroup_table": lambda d, names: epi.subgroup_table(
        d, "y", "exposed", names[:1], adjust=names[1:]
    )["p"].dropna(),
    "ExposureStudy": _exposure_study,
    "PredictionStudy": _prediction_study,
    "ScanStudy": lambda d, names: study.ScanStudy(["y"], names).fit(d).results_["p"].dropna(),
}
TWINS = [*TWINS_OF_X_AND_Y, *TWINS_OF_DATA]

SAMPLERS = {"RepresentativeUnderSampler"}
ADJUST = {"dose_response", "exposure_table", "standardized_risks"}
IMPUTE = {*ADJUST, "odds_ratio_table", "hazard_ratio_table", "impute", "rank_factors"}
TAKE_MISSING = {
    *TAKE_DATA,
    *SAMPLERS,
    *IMPUTE,
    "FeatureScreen",
    "FrameImputer",
    "screen_interactions",
}
DESCRIBE_TIME = {"kaplan_meier", "cumulative_incidence", "rate_table"}
FOLLOW = {*COX_MODELS, *DESCRIBE_TIME, "hazard_ratio_table"}
GROUP_BY_LAST = {*DESCRIBE_TIME, "proportion_difference", "stratified_analysis"}
SPLIT_ROWS = {
    "ElasticNetLogistic",
    "ElasticNetCox",
    "bootstrap_validate",
    "stability",
    "rank_factors",
    "split_inference",
    "confirm_with_boosting",
    "screen_interactions",
    "compare_models",
}
SLOW = {"RiskFactorStudy", "confirm_with_boosting"}


def is_thorough():
    """Whether ``--hypothesis-profile=long`` asks for every entry point on every table."""
    return settings().max_examples > 5


def run(entry_point, X, y, convert=lambda frame: frame, **design):
    """Call an entry point on a pandas cohort, passed through ``convert``."""
    if call := (TAKE_X_AND_Y | TWINS_OF_X_AND_Y).get(entry_point):
        found = call(convert(X), np.asarray(y), **design)
        return np.asarray(found, dtype=float)
    row, years = np.arange(len(X)), years_of(y)
    data = X.assign(y=np.asarray(y), years=years, entry=np.where(years > 2, 1, np.nan), **design)
    data = data.assign(dosage=row * 5 % 31, exposed=row % 3 == 0)
    roles = {"weights" if name == "sample_weight" else name: name for name in design}
    call = (TAKE_DATA | TWINS_OF_DATA)[entry_point]
    return np.asarray(call(convert(data), list(X), **roles), dtype=float)
