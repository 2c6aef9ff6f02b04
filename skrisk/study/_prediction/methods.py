"""The methods of a prediction study, as paragraphs for a manuscript."""

from collections.abc import Iterator

from skrisk._pipelines import Chain, is_sampler, own_params, parts
from skrisk.study._prediction.results import BOOSTING, TEN, PredictionResults
from skrisk.study._report import _methods
from skrisk.study._report._methods import OWN
from skrisk.study._report._words import Words, counted, joined
from skrisk.validation import BootstrapValidation

_ADDITIVE = (
    f"The model was a penalised additive {{}}, which is {OWN}. Each continuous predictor had a "
    "piecewise linear curve with up to 16 knots near its quantiles, made of a line in its normal "
    "score and up to six cosine waves, and each categorical one an effect for every level. Ridge "
    "penalties on the lines, the waves and the effects of missing values were estimated by "
    "empirical Bayes (MacKay 1992), so nothing was tuned and no predictor was dropped."
)
_MODELS = {
    "additive": _ADDITIVE,
    "full": "The model was {} on every predictor, without selection or a penalty.",
    "selected": "The model was {} on the predictors that a lasso selected.",
}


def missing_values(results: PredictionResults, words: Words) -> Iterator[str]:
    flow, model = results.description.flow["rows"], results.internal.model
    yield from _methods.what_was_missing(results, words, "predictor")
    if not (incomplete := flow["incomplete"]):
        return
    if words.is_complete_case:
        yield f"Left out were {counted(incomplete, 'row')} with a missing predictor."
    elif results.kind in ("fixed", "estimator") and "impute" not in getattr(
        model, "named_steps", ()
    ):
        yield f"The model applied its own rule to the {counted(incomplete, 'incomplete row')}."
    elif results.kind == "additive":
        yield (
            f"The {counted(incomplete, 'incomplete row')} were kept, and each incomplete "
            "predictor had an effect of being missing."
        )
    else:
        yield (
            f"The missing values of {counted(incomplete, 'row')} were singly imputed from the "
            "other predictors, without the outcome, as they are in new rows."
        )


def model(results: PredictionResults, words: Words) -> Iterator[str]:
    roles, last = results.roles, Chain.of(results.internal.model).model
    if results.kind == "fixed":
        yield "The model was fixed beforehand, and was applied as it stood."
    elif results.kind == "estimator":
        named = " ".join(repr(results.settings["model"]).split())
        yield f"The authors specified the model, as {named}."
    else:
        regression = "Cox regression" if roles.time else "logistic regression"
        yield _MODELS[results.kind].format(regression)
        if results.kind == "selected":
            yield _methods.lasso(last)
        if splines := last.design_.splines:
            yield (
                f"Restricted cubic splines were allowed for {words.names(splines)} (Durrleman and "
                "Simon 1989)."
            )
        if roles.competing:
            yield "Each competing event had such a model, and risks are cumulative incidences."
    yield f"It gives the probability of the outcome{words.by_horizon}; no threshold was chosen."


def validation(results: PredictionResults, words: Words) -> Iterator[str]:
    found = results.internal
    if isinstance(result := found.validation, BootstrapValidation):
        yield "All rows served to develop the model."
        yield from _methods.bootstrap(result, words)
        if results.judged:
            yield "The refits also gave the instability of each risk (Riley and Collins 2023)."
    if found.comparison is not None:
        others = {
            TEN: "an additive model of the first ten predictors to enter a lasso",
            BOOSTING: "gradient boosting of trees with eight leaves, stopped early (Friedman 2001)",
        }
        compared = [text for name, text in others.items() if name in found.comparison.predictions]
        against = f", and compared the model in the same folds with {' and with '.join(compared)}"
        yield f"Five-fold cross-validation gave held-out predictions{against * bool(compared)}."
        if words.roles.time and BOOSTING in found.comparison.predictions:
            yield f"The trees learnt who had the event{words.by_horizon}, weighted for censoring."
    if results.external.external is not None:
        yield "The model was then applied unchanged to an external cohort."
    if results.judged:
        yield (
            "Discrimination was measured by the AUC, and clinical value by net benefit (Vickers "
            "and Elkin 2006). Calibration was measured by its slope, by observed over expected "
            "cases, and by a restricted cubic spline of the predicted log odds, with the mean "
            "distance from that curve (Austin and Steyerberg 2019)."
        )
    yield from _methods.follow_up_validation(results, words)


def subgroups(results: PredictionResults, words: Words) -> Iterator[str]:
    if any(result.subgroups is not None for result in results.judged.values()):
        yield (
            f"To check fairness, performance was measured by {words.names(words.roles.subgroups)}, "
            "wherever there were ten cases and ten controls. The model was not altered for it."
        )


def sample_size(results: PredictionResults, words: Words) -> Iterator[str]:
    if results.internal.sample_size is not None:
        yield (
            "All available rows were used. The least size for an unpenalised model of a binary "
            f"outcome{words.by_horizon} was calculated afterwards (Riley et al. 2019), from the "
            "R² of the held-out risks or, if that was not positive, from 15% of its maximum."
        )


def imbalance(results: PredictionResults, words: Words) -> Iterator[str]:
    if results.kind == "fixed":
        return
    used = [
        type(part).__name__
        for part in parts(results.settings["model"])
        if is_sampler(part) or "sampler" in own_params(part) or own_params(part).get("class_weight")
    ]
    yield (
        f"The classes were resampled or weighted, by {joined(used)}, anew in every refit."
        if used
        else "The classes were neither resampled nor weighted, which would distort the risks."
    )


def limitations(results: PredictionResults, words: Words) -> Iterator[str]:
    if results.kind != "fixed" and results.external.external is None:
        yield "Validation was internal, and says nothing of other places or times."
    if results.kind == "additive" and results.description.missing["missing"].any():
        yield (
            "The effect of a missing value reflects who was measured in this setting, and may not "
            "hold in another."
        )
    yield "The effects of the predictors serve prediction, and are not estimates of causal effects."
