"""The methods of this run, as paragraphs for a manuscript, and the works that they cite."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files

from skrisk._version import __version__
from skrisk.linear_model import GroupLassoCox, GroupLassoLogistic
from skrisk.study._report._document import Paragraph
from skrisk.study._report._prediction import ESTIMATORS
from skrisk.study._report._words import Words, counted, joined
from skrisk.study._results import StudyResults

_PACKAGES = ("scikit-learn", "imbalanced-learn", "numpy", "scipy", "pandas")


def methods(results: StudyResults, words: Words) -> Iterator[Paragraph]:
    topics = {
        "ModelTerms.": _design,
        "Missing values.": _missing_values,
        "Associations.": _associations,
        "Ranking and selection.": _selection,
        "Validation.": _validation,
        "Limits.": _limits,
        "Software.": _software,
    }
    for lead, write in topics.items():
        if text := " ".join(write(results, words)):
            yield Paragraph(text, lead=lead)
    yield Paragraph(_call(results), "code")


def references(text: str) -> Iterator[Paragraph]:
    """The works that this text cites, as "Firth 1993"."""
    works = files("skrisk.study._report") / "templates" / "references.txt"
    for work in works.read_text(encoding="utf-8").splitlines():
        if work.partition(")")[0].replace("(", "") in text:
            yield Paragraph(work, "reference")


def _design(results: StudyResults, words: Words) -> Iterator[str]:
    roles, described = results.roles, results.description
    outcome = f"The outcome was {words.event}"
    if roles.time is None:
        yield f"{outcome}, taken as present or absent."
    else:
        entry = f", with entry at {words.name(roles.entry)}" if roles.entry else ""
        yield f"{outcome}, followed on the time scale of {words.name(roles.time)}{entry}."
    if roles.competing:
        yield f"Its other values ({joined(roles.competing)}) were competing events."
    if described.screen is not None:
        yield (
            f"Of {counted(len(described.missing), 'variable')}, {len(described.features):,} passed "
            "a screen for near-duplicates and for over 75% missing values."
        )
    if roles.counts:
        yield f"Each row stood for the number of people in {words.name(roles.counts)}."
    strata = roles.survey_strata
    design = {
        f"the sampling weights in {words.name(roles.weights)}": roles.weights,
        f"{described.n_clusters or 0:,} clusters of {words.name(roles.cluster)}": roles.cluster,
        f"{described.n_strata or 0:,} strata of {words.name(strata)}": strata,
    }
    if parts := [text for text, column in design.items() if column]:
        yield (
            f"Estimates allowed for {joined(parts)}, with sandwich variances and the design's "
            "degrees of freedom (Binder 1983)."
        )
    else:
        yield "Participants were treated as independent and unweighted."
    if roles.cluster:
        yield "Folds and resamples kept clusters whole."


def _missing_values(results: StudyResults, words: Words) -> Iterator[str]:
    described, is_timed = results.description, results.roles.time is not None
    if coded := [
        name for name, codes in (results.settings.get("missing_codes") or {}).items() if codes
    ]:
        yield f"Declared codes in {words.names(coded)} were read as missing."
    if unknown := described.flow.loc["outcome missing", "rows"]:
        yield (
            f"Left out were {counted(unknown, 'row')} with an unknown "
            f"outcome{' or time' * is_timed}."
        )
    if not (incomplete := described.flow.loc["incomplete", "rows"]):
        yield "No candidate variable had a missing value."
    elif described.n_imputations:
        outcome = (
            "the event and the cumulative hazard (White and Royston 2009)"
            if is_timed
            else "the outcome"
        )
        yield (
            f"For the ratios, the missing values of {counted(incomplete, 'row')} were imputed "
            f"{described.n_imputations} times by chained equations (van Buuren and "
            f"Groothuis-Oudshoorn 2011), from the other variables and {outcome}, assuming that "
            "they were missing at random. Estimates were pooled by Rubin's rules (Rubin 1987). "
            "Prediction models filled them from the other variables alone."
        )
    elif words.is_complete_case:
        yield (
            f"Every model left out {counted(incomplete, 'incomplete row')}, so that the whole "
            f"cohort here means the {described.flow.loc['complete', 'rows']:,} complete ones."
        )
    else:
        yield f"The adjusted ratios left out {counted(incomplete, 'incomplete row')}."


def _associations(results: StudyResults, words: Words) -> Iterator[str]:
    found, table = results.associations, results.associations.ratios
    if table is not None:
        model = "logistic regression"
        if results.roles.time is not None:
            cause = "cause-specific " * bool(results.roles.competing)
            model = f"{cause}Cox regression (Cox 1972), with Efron's method for ties (Efron 1977)"
        kind = "Crude and mutually adjusted" if words.measure in table else "Crude"
        yield f"{kind} {words.ratio}s came from {model}, on the whole cohort, before any selection."
        if curves := table.attrs.get("curves"):
            yield (
                f"Restricted cubic splines (Durrleman and Simon 1989) were used for "
                f"{words.names(curves)}; any other number entered as a straight line."
            )
        elif results.settings.get("splines") == "auto" and table["per"].notna().any():
            yield "No number showed a clear bend, so each entered as a straight line."
        if table.filter(like="firth").eq(True).any(axis=None):
            yield "Where data were sparse, estimates were penalised (Firth 1993), and are marked."
        if "proportional_hazards" in table.attrs:
            yield (
                "Proportional hazards were tested on Schoenfeld residuals (Grambsch and "
                "Therneau 1994)."
            )
    if found.kaplan_meier:
        yield "Survival was estimated by the product-limit method (Kaplan and Meier 1958)."
    if found.cumulative_incidence:
        yield "Risks over time are cumulative incidences (Aalen and Johansen 1978)."
    if found.dose_response is not None or results.selection.curves:
        yield "The curves in the figures are restricted cubic splines (Durrleman and Simon 1989)."
    if found.standardized_risks is not None:
        yield (
            f"Risks{words.by_horizon} were standardised to the cohort by regression "
            "(Greenland 2004)."
        )
    if not all(result.is_modelled for result in found.stratified.values()):
        yield (
            "The exposure was also examined within strata of each factor (Mantel and "
            "Haenszel 1959)."
        )
    if results.checks.robust is not None:
        yield "A robust refit served as a sensitivity check (Bianco and Yohai 1996)."


def _selection(results: StudyResults, words: Words) -> Iterator[str]:
    selection = results.selection
    if selection.ranking is not None:
        yield (
            "Variables were ranked by the spread of their partial dependence (Friedman 2001) in "
            "the whole cohort, less what noise of the same shape would get; those that could not "
            "be told from noise were given no rank."
        )
    if selection.selector is not None:
        is_grouped = isinstance(selection.selector, GroupLassoLogistic | GroupLassoCox)
        lasso = "group lasso (Wang and Leng 2008)" if is_grouped else "lasso (Zou 2006)"
        yield (
            f"They were selected by the adaptive {lasso}, at the penalty whose unpenalised refit "
            "had the best extended Bayesian information criterion (Chen and Chen 2008)."
        ).replace("They", "Variables", selection.ranking is None)
    if selection.shapes and results.settings.get("splines") == "auto":
        yield "Each number could be dropped, kept as a line or kept as a curve."
    if selection.stability is not None:
        halves = len(selection.stability.selections)
        yield (
            f"The selection was repeated on {halves:,} random halves (Meinshausen and "
            "Bühlmann 2010)."
        )
    if selection.boosting is not None:
        yield (
            "Gradient boosting (Friedman 2001) tested each variable against shuffled copies of "
            "it, at a family-wise error rate of 5%."
        )
    if results.undersample.importance is not None:
        within = ", and within each subgroup" * bool(results.subgroups.subgroup_importance)
        yield (
            f"A second ranking came from one representative undersample{within} (Meysami et "
            "al. 2023)."
        )
    if results.checks.set_aside is not None:
        yield (
            "Rows that the robust fit flagged were set aside from training, afresh in each "
            "resample."
        )


def _validation(results: StudyResults, words: Words) -> Iterator[str]:
    found = results.validation
    if found.validation:
        result = list(found.validation.values())[-1]
        source = result.citation.partition(")")[0].replace("(", "")
        yield (
            f"Predictions were validated on {results.settings['n_resamples']:,} bootstrap "
            f"resamples by {ESTIMATORS[result.method]} ({source}), repeating the "
            "selection in each."
        )
    has_risks = results.roles.time is None or results.roles.horizon is not None
    if found.comparison is not None and has_risks:
        yield (
            "Cross-validation gave discrimination, calibration and net benefit (Vickers and "
            "Elkin 2006)."
        )
    if results.roles.time is not None and (found.validation or found.comparison is not None):
        yield (
            f"Risks{words.by_horizon} were judged with weights for censoring (Uno et al. 2007)."
            if has_risks
            else "They were judged by their concordance (Harrell, Lee and Mark 1996)."
        )


def _limits(results: StudyResults, words: Words) -> Iterator[str]:
    if results.skipped:
        yield words.not_run()
    yield (
        "The adjusted model holds every candidate, mediators included. Intervals and p-values are "
        "not corrected for their number unless stated. Validation was internal, and predicted "
        "risks hold only where the outcome is as common as it is here."
    )


def _software(results: StudyResults, words: Words) -> Iterator[str]:
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield f"skrisk {__version__}, Python {platform.python_version()}, {versions}."
    yield f"The seed was {results.settings['random_state']}. This call repeats the study:"


def _call(results: StudyResults) -> str:
    """Without the options that cannot change its results."""
    settings = {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in results.settings.items()
        if (value is not None or name == "splines") and name not in ("n_jobs", "verbose", "labels")
    }
    options = [repr(settings.pop("outcome")), *(f"{k}={v!r}" for k, v in settings.items())]
    return f"RiskFactorStudy({', '.join(options)}).fit(data)"
