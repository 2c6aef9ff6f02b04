"""The methods of this run, as paragraphs for a manuscript, and the works that they cite."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import pandas as pd

from skrisk._version import __version__
from skrisk.study._exposure import ExposureEffects, RiskOverTime
from skrisk.study._report._document import Paragraph
from skrisk.study._report._prediction import ESTIMATORS
from skrisk.study._report._words import Words, counted, joined
from skrisk.study._results import StudyResults
from skrisk.validation import BootstrapValidation

_TARGETS = {"everyone": "everyone", "exposed": "the exposed", "overlap": "the overlap population"}
_METHODS = {
    "regression": "the g-formula (Greenland 2004)",
    "ipw": "inverse probability weighting (Lunceford and Davidian 2004)",
    "aipw": "the doubly robust estimator (Bang and Robins 2005)",
}
_PACKAGES = ("scikit-learn", "imbalanced-learn", "numpy", "scipy", "pandas")
#: What the methods say of one that has not been published.
OWN = "skrisk's own"


def references(text: str) -> Iterator[Paragraph]:
    """The works that this text cites, as "Firth 1993"."""
    works = files("skrisk.study._report") / "templates" / "references.txt"
    for work in works.read_text(encoding="utf-8").splitlines():
        if work.partition(")")[0].replace("(", "") in text:
            yield Paragraph(work, "reference")


def design(results: StudyResults, words: Words) -> Iterator[str]:
    roles, described = results.roles, results.description
    yield f"The outcome was {words.event}, analysed as {roles.words.kind}."
    if described.screen is not None:
        n_screened = len(described.features) + len(described.excluded)
        yield (
            f"Of {counted(n_screened, 'variable')}, {len(described.features):,} passed "
            "a screen for near-duplicates, for over 75% missing values and for restating the "
            "outcome."
        )
    yield from independence(results, words)


def independence(results: StudyResults, words: Words) -> Iterator[str]:
    if (roles := results.roles).counts:
        yield f"The frequency weights were those in {words.name(roles.counts)}."
    if not (roles.weights or roles.cluster or roles.survey_strata or roles.matched):
        yield "Participants were treated as independent and unweighted."


def follow_up(results: StudyResults, words: Words) -> Iterator[str]:
    if not (roles := results.roles).time:
        return
    entry = f", with delayed entry at {words.name(roles.entry)}" if roles.entry else ""
    yield f"The time scale was {words.name(roles.time)}{entry}."
    yield "Those whose follow-up ended without an event were censored at that time."
    if roles.competing:
        yield f"Other events ({words.competing}) were taken to compete with the outcome."
    if results.description.median_follow_up is not None:
        yield "Median follow-up is by the reverse Kaplan-Meier method (Schemper and Smith 1996)."


def sampling(results: StudyResults, words: Words, *, has_ratios: bool = True) -> Iterator[str]:
    roles, described, strata = results.roles, results.description, results.roles.survey_strata
    design = {
        f"the sampling weights in {words.name(roles.weights)}": roles.weights,
        f"{described.n_clusters or 0:,} clusters of {words.name(roles.cluster)}": roles.cluster,
        f"{described.n_strata or 0:,} strata of {words.name(strata)}": strata,
    }
    if parts := [text for text, column in design.items() if column]:
        yield (
            f"Estimates allowed for {joined(parts)}, with robust (sandwich) standard errors and "
            "the design's degrees of freedom (Binder 1983)."
        )
    if parts and has_ratios and described.is_corrected:
        adapted = f", in an adaptation to Cox's model that is {OWN}" * bool(roles.time)
        yield (
            "The models' standard errors were corrected for leverage (Mancl and DeRouen 2001)"
            f"{adapted}."
        )
    if roles.matched:
        yield f"Every model was conditional on the matched sets in {words.name(roles.matched)}."


def declarations(results: StudyResults, words: Words) -> Iterator[str]:
    if coded := [
        name for name, codes in (results.settings.get("missing_codes") or {}).items() if codes
    ]:
        yield f"Declared codes in {words.names(coded)} were read as missing."
    yield from map(words.note, results.description.declared)


def what_was_missing(results: StudyResults, words: Words, variable: str) -> Iterator[str]:
    """The declared codes and unknown outcomes, and if so, that no ``variable`` was incomplete."""
    described, wording = results.description, results.roles.words
    yield from declarations(results, words)
    if unknown := described.flow.loc["outcome missing", "rows"]:
        yield (f"Left out were {counted(unknown, 'row')} with an unknown {wording.unknown}.")
    if not described.flow.loc["incomplete", "rows"]:
        apart = "Apart from that, no" if described.declared else "No"
        yield f"{apart} {variable} had a missing value."


def missing_values(results: StudyResults, words: Words) -> Iterator[str]:
    described, wording = results.description, results.roles.words
    yield from what_was_missing(results, words, "variable in the models")
    if not (incomplete := described.flow.loc["incomplete", "rows"]):
        return
    if described.n_imputations:
        yield (
            f"The missing values of {counted(incomplete, 'row')} were imputed "
            f"{described.n_imputations} times by chained equations, from the other variables and "
            f"{wording.imputed_from}, assuming that they were missing at random. The imputation "
            f"models are {OWN}, and not those of mice: any continuous variable was matched on "
            "its predicted mean and spread, and non-linear terms and interactions predicted where "
            "the data showed them. Estimates were pooled by Rubin's rules (Rubin 1987)."
        )
        if not results.roles.design:
            yield "Prediction models used single imputation, from the other variables alone."
    elif words.is_complete_case:
        yield (
            f"Every model left out {counted(incomplete, 'incomplete row')}, so that the whole "
            f"cohort here means the {described.flow.loc['complete', 'rows']:,} complete ones."
        )
    else:
        yield f"The adjusted ratios left out {counted(incomplete, 'incomplete row')}."


def standard_errors(results: StudyResults) -> Iterator[str]:
    if results.roles.measure.needs_sandwich:
        how = ", corrected for leverage (Mancl and DeRouen 2001)" * results.description.is_corrected
        yield f"Their standard errors were robust (sandwich) ones{how}."


def sparse_data(table: pd.DataFrame, words: Words) -> Iterator[str]:
    if table.filter(like="firth").eq(True).any(axis=None):
        yield "Where data were sparse, estimates were penalised (Firth 1993), and are marked."
        if words.roles.time:
            yield (
                "Where that was for want of events, under four for each coefficient, the "
                f"variances were widened by a factor that is {OWN}."
            )


def over_time(found: RiskOverTime) -> Iterator[str]:
    if found.kaplan_meier:
        yield "Survival was estimated by the product-limit method (Kaplan and Meier 1958)."
    if found.cumulative_incidence:
        yield "Risks over time are cumulative incidences (Aalen and Johansen 1978)."


def exposure(found: ExposureEffects, words: Words, *, has_curves: bool = False) -> Iterator[str]:
    if found.dose_response is not None or has_curves:
        yield "The curves in the figures are restricted cubic splines (Durrleman and Simon 1989)."
    if (table := found.absolute) is not None and table.attrs["adjust"]:
        what = f"{words.risk.capitalize()}s{words.by_horizon}" if "risk" in table else "Means"
        whom, how = _TARGETS[table.attrs["target"]], _METHODS[table.attrs["method"]]
        yield f"{what} were standardised to {whom} by {how}."
    if table is not None and words.roles.time and "n" in table and table.attrs["method"] != "ipw":
        yield f"For risks{words.by_horizon}, each level of exposure had its own baseline hazard."


def lasso(selector: Any) -> str:
    is_grouped = "adaptive" in selector.get_params()
    kind = "group lasso (Wang and Leng 2008)" if is_grouped else "lasso (Zou 2006)"
    return (
        f"Variables were selected by the adaptive {kind}, at the penalty whose unpenalised refit "
        f"was best by a criterion that is {OWN}, a variant of the extended Bayesian information "
        "criterion."
    )


def bootstrap(result: BootstrapValidation, words: Words) -> Iterator[str]:
    source = result.citation.partition(")")[0].replace("(", "")
    yield (
        f"Predictions were validated on {result.resampling.n_resamples:,} bootstrap "
        f"resamples by {ESTIMATORS[result.method]} ({source}). In each, the model was fitted "
        "afresh, with any selection and choice of splines that it makes. The confidence "
        f"intervals of these estimates, from the spread over resamples, are {OWN}."
    )
    if words.roles.cluster:
        yield "Folds and resamples kept clusters whole."


def follow_up_validation(results: StudyResults, words: Words) -> Iterator[str]:
    if not words.roles.time:
        return
    if words.validated_by:
        source = f"{OWN}: a Cox model of censoring on the normal scores of the predictions"
        if results.settings["censoring"] == "marginal":
            source = "the Kaplan-Meier curve of censoring"
        yield (
            f"Risks{words.by_horizon} were judged with inverse probability of censoring weights "
            f"(Gerds and Schumacher 2006). Their source is {source}."
        )
    events = "the events up to then" if words.validated_by else "all of follow-up"
    yield f"Concordance was measured over {events} (Harrell, Lee and Mark 1996)."


def software(results: StudyResults, words: Words) -> Iterator[str]:
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield f"skrisk {__version__}, Python {platform.python_version()}, {versions}."
    yield "This plan repeats the study, with skrisk run. Its keys are also the keywords in Python:"
