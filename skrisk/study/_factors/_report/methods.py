"""The methods of this study of risk factors, as sentences for a manuscript."""

from collections.abc import Iterator

from skrisk._pipelines import Chain
from skrisk.study._factors.results import FactorResults
from skrisk.study._report import _methods
from skrisk.study._report._methods import OWN, exposure, over_time
from skrisk.study._report._words import Words, joined


def associations(results: FactorResults, words: Words) -> Iterator[str]:
    table = results.ratios
    if table is not None:
        model = "cause-specific " * bool(results.roles.competing) + results.roles.measure.regression
        kind = "Crude and mutually adjusted" if words.measure in table else "Crude"
        yield f"{kind} {words.ratio}s came from {model}, on the whole cohort, before any selection."
        yield from _methods.standard_errors(results)
        if curves := table.attrs.get("curves"):
            yield (
                f"Restricted cubic splines (Durrleman and Simon 1989) were used for "
                f"{words.names(curves)}; other continuous variables entered as linear terms."
            )
            if results.settings.get("splines") == "auto":
                yield (
                    f"By a procedure that is {OWN}, a variable got a spline if it tested as "
                    "non-linear, or if a missed non-linearity could confound another variable."
                )
        elif results.settings.get("splines") == "auto" and table["per"].notna().any():
            yield (
                "In them every continuous variable was a linear term, as no test of non-linearity "
                "was significant after correction for multiple testing."
            )
        yield from _methods.sparse_data(table, words)
        if "proportional_hazards" in table.attrs:
            yield (
                "Proportional hazards were tested on Schoenfeld residuals (Grambsch and "
                "Therneau 1994)."
            )
    if (table := results.exposure.exposure_table) is not None:
        if len(table.attrs["models"]) > 1:
            yield f"The estimates for {words.exposure} were adjusted for every other candidate."
        if curves := [*table.attrs["splines"].values()][-1]:
            yield f"In its models, {words.names(curves)} entered as restricted cubic splines."
    yield from over_time(results.over_time)
    yield from exposure(results.exposure, words, has_curves=bool(results.selection.curves))
    if results.checks.robust is not None:
        yield "A robust refit served as a sensitivity check (Bianco and Yohai 1996)."


def subgroups(results: FactorResults, words: Words) -> Iterator[str]:
    if results.subgroups.subgroup_interactions is not None:
        yield (
            f"Every candidate was tested for interaction with {words.name(results.roles.by)} by a "
            "score test, adjusted for the selected variables and corrected for multiple testing "
            "(Holm 1979)."
        )
    if results.subgroups.subgroup_ratios is not None:
        yield f"The model was also fitted within each level of {words.name(results.roles.by)}."
    if results.stratified:
        yield "The exposure was tested for interaction with one other variable at a time."
    if not all(result.is_modelled for result in results.stratified.values()):
        yield "Its ratio was pooled over the strata of each factor (Mantel and Haenszel 1959)."


def selection(results: FactorResults, words: Words) -> Iterator[str]:
    selection = results.selection
    if selection.ranking is not None:
        yield (
            "Variables were ranked by the spread of their partial dependence (Friedman 2001) in "
            "the whole cohort, less its expected value under no association. This importance, its "
            f"confidence interval and its test are {OWN}. Correlated variables were tested in "
            "groups first (Meinshausen 2008), and those that were not significant at a "
            "family-wise error rate of 5% were given no rank."
        )
    if selection.selector is not None:
        yield _methods.lasso(selection.selector)
    if selection.selector is not None and words.measure == "risk_ratio":
        yield "Selection, ranking and prediction used logistic models."
    if selection.shapes and results.settings.get("splines") == "auto":
        yield "Each continuous variable could be dropped, or kept as a linear term or a spline."
    if selection.selector is not None and results.description.n_imputations > 1:
        yield from _barring(results, words)
    if selection.stability is not None:
        halves = len(selection.stability.selections)
        yield (
            f"The selection was repeated on {halves:,} random halves (Meinshausen and "
            "Bühlmann 2010)."
        )
    if selection.boosting is not None:
        yield (
            "Gradient boosting (Friedman 2001) tested each variable against shuffled copies of "
            f"it, at a family-wise error rate of 5%. That test is {OWN}."
        )
    if results.undersample.importance is not None:
        within = ", and within each subgroup" * bool(results.subgroups.subgroup_importance)
        yield (
            f"A second ranking came from one representative undersample{within} (Meysami et "
            f"al. 2023). The swaps of rows that refine its balance are {OWN}."
        )
    if results.checks.set_aside is not None:
        yield (
            "Rows that the robust fit flagged were set aside from training, afresh in each "
            "resample."
        )


def _barring(results: FactorResults, words: Words) -> Iterator[str]:
    selection = results.selection
    yield (
        f"By a rule that is {OWN}, a selected variable or spline was barred, and the lasso run "
        "again, if it had p > 0.05 after multiple imputation."
    )
    barred = [words.names(selection.stand_ins)] * bool(selection.stand_ins)
    barred += [f"the spline of {words.name(name)}" for name in selection.straightened]
    yield (
        f"That barred {joined(barred)}, and was repeated in every resample, on five imputations."
        if barred
        else "Nothing was barred, so resamples repeated the lasso alone."
    )


def validation(results: FactorResults, words: Words) -> Iterator[str]:
    found = results.validation
    if found.validation:
        yield from _methods.bootstrap([*found.validation.values()][-1], words)
    if found.calibration is not None:
        yield (
            "Cross-validation gave discrimination, calibration and net benefit (Vickers and "
            "Elkin 2006)."
        )
    if found.validation or found.comparison is not None:
        yield from _methods.follow_up_validation(results, words)
    if full := found.validation.get("full"):
        splines = Chain.of(full.estimator).model.splines
        shape = f"splines for {words.names(splines)}" if splines else "linear terms only"
        yield f"The validated model of every variable had {shape}, the same in each resample."


def limitations(results: FactorResults, words: Words) -> Iterator[str]:
    if results.log.skipped:
        yield words.not_run()
    yield (
        "The adjusted model holds every candidate, mediators included. Confidence intervals and "
        "p-values are not corrected for multiple testing unless stated. Validation was internal."
    )
    if results.roles.has_cases:
        yield "Predicted risks hold only where the outcome is as common as it is here."
