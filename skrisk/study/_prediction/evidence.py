"""The findings, tables and figures of a prediction study."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from skrisk import plot
from skrisk._pipelines import FlatModel, flatten
from skrisk._text import p_phrase
from skrisk.exceptions import InputError
from skrisk.study._prediction.results import MODEL, PredictionResults
from skrisk.study._report import _participants
from skrisk.study._report._cells import ABSENT, flat, intervals, written
from skrisk.study._report._document import Block, Figure, Panel, Paragraph, Row, Table
from skrisk.study._report._equation import equation_table
from skrisk.study._report._prediction import (
    ESTIMATORS,
    METRICS,
    comparison_table,
    discrimination,
    useful_thresholds,
)
from skrisk.study._report._words import Words, counted, joined, with_interval
from skrisk.validation import BootstrapValidation, ExternalValidation

# The usual least number of cases for a validation.
_ENOUGH_CASES = 100
_ERRORS = {"ici": "mean (ICI)", "e50": "median (E50)", "e90": "90th percentile (E90)"}


def _bootstrap(results: PredictionResults) -> BootstrapValidation | None:
    found = results.internal.validation
    return found if isinstance(found, BootstrapValidation) else None


def _figure(row: pd.Series, digits: int = 2) -> str:
    estimate, lower, upper = row
    return with_interval(estimate, lower, upper, digits)


def _flat(results: PredictionResults) -> FlatModel | None:
    """None for another library's model, which has no equation that skrisk could print."""
    with suppress(InputError):
        return flatten(results.internal.model, "The report")
    return None


def performance_findings(results: PredictionResults, words: Words) -> Iterator[str]:
    if (result := _bootstrap(results)) is not None:
        table = result.summary()[["estimate", "lower", "upper"]]
        column, name = discrimination(table.index)
        size = counted(len(results.description.features), "predictor")
        yield (
            f"With {size}, the model's {name}{words.by_horizon * (column == 'auc')} was "
            f"{_figure(table.loc[column], 3)} after bootstrap validation."
        )
    for title, judged in results.judged.items():
        table = judged.summary()
        figures = [
            f"the calibration slope {_figure(table.loc['slope'])}",
            f"observed over expected cases {_figure(table.loc['observed_to_expected'])}",
        ]
        yield (
            f"In {title.lower()}, among {counted(judged.n_rows, words.row)} with "
            f"{counted(judged.n_cases, words.case)}{words.by_horizon}, the AUC was "
            f"{_figure(table.loc['auc'], 3)}, {joined(figures)}."
        )


def comparison_findings(results: PredictionResults, words: Words) -> Iterator[str]:
    if (result := results.internal.comparison) is None:
        return
    table = result.summary()
    name = discrimination(table.columns)[1]
    for other, row in table.drop(MODEL).iterrows():
        change = _figure(row[["difference", "difference_lower", "difference_upper"]], 3)
        yield f"With {other} instead, the {name} changed by {change}, {p_phrase(row['p'])}."


def subgroup_findings(results: PredictionResults, words: Words) -> Iterator[str]:
    for title, judged in results.judged.items():
        if judged.subgroups is not None and len(aucs := judged.subgroups["auc"].dropna()) > 1:
            low, high = (
                f"{aucs[at]:.3f} ({words.name(at[0])}: {words.level(*at)})"
                for at in (aucs.idxmin(), aucs.idxmax())
            )
            yield f"Among subgroups in {title.lower()}, the AUC ranged from {low} to {high}."


def size_findings(results: PredictionResults, words: Words) -> Iterator[str]:
    if (needed := results.internal.sample_size) is not None:
        have = next(iter(results.judged.values())).n_rows
        yield (
            f"An unpenalised model of {counted(needed.parameters, 'coefficient')} would need "
            f"{counted(needed.rows, 'participant')}, and there were "
            f"{'' if have >= needed.rows else 'only '}{have:,}."
        )
    if (table := _instability(results)) is not None:
        points = 100 * table["absolute_difference"].mean()
        yield f"Between resamples, a person's risk moved by {points:.1f} points in 100 on average."
    for title, judged in results.judged.items():
        if judged.recalibrated is not None and judged.n_cases < _ENOUGH_CASES:
            yield f"{title} rests on fewer than {_ENOUGH_CASES} {words.case}s, and is imprecise."


def participants(results: PredictionResults, words: Words) -> Iterator[Block]:
    described = results.description
    if not words.is_complete_case:
        # Incomplete rows are analysed like any other, so they are no stage of the flow.
        flow = described.flow.copy()
        flow.loc["incomplete"] = 0
        results = replace(results, description=replace(described, flow=flow))
    return _participants.participants(results, words)


def _figures(judged: ExternalValidation) -> pd.DataFrame:
    table, errors = judged.summary(), judged.calibration_error
    if (found := judged.concordance) is not None:
        table.loc["concordance"] = found.estimate, found.lower, found.upper
    return pd.concat([table, errors.to_frame("estimate")])


def performance(results: PredictionResults, words: Words) -> Iterator[Block]:
    columns, notes = {name: _figures(x) for name, x in results.judged.items()}, []
    if (result := _bootstrap(results)) is not None:
        table = result.summary()
        apparent = table[["apparent"]].set_axis(["estimate"], axis=1)
        columns = {"Apparent": apparent, "Bootstrap": table.loc[:, "estimate":]} | columns
        notes = [f"Bootstrap figures are from {ESTIMATORS[result.method]}."]
    if not columns:
        return
    numbers = pd.concat(columns, names=["rows", "metric"])[["estimate", "lower", "upper"]]
    names = METRICS | {"observed_to_expected": "Observed / expected"}
    names |= {key: f"Calibration error, {text}" for key, text in _ERRORS.items()}
    text = intervals(numbers, digits=3).str.replace(" (", "\n(").unstack("rows")
    cells = text.reindex([x for x in names if x in text.index])[list(columns)].fillna(ABSENT)
    notes += [
        "In brackets, 95% confidence intervals. A slope of 1, an intercept of 0 and a ratio of 1 "
        "are ideal. The calibration error is the distance between a risk and the smooth curve."
    ]
    caption = f"Performance of the predictions{words.validated_by}"
    yield flat("performance", caption, cells.rename(names), "Measure", *notes, numbers=numbers)


def curves(results: PredictionResults, words: Words) -> Iterator[Block]:
    if not (judged := results.judged):
        return
    where = joined([name.lower() for name in judged])

    def panels(draw: Any, results: Iterable[Any]) -> list[Panel]:
        def panel(title: str, result: Any, ax: Any) -> None:
            draw(result, ax=ax).set_title(title * (len(judged) > 1), loc="left", fontsize=9)

        return [partial(panel, *pair) for pair in zip(judged, results, strict=True)]

    yield Figure(
        "calibration",
        f"Observed against predicted risk{words.by_horizon} in {where}: by tenth of risk and as a "
        "smooth curve, with 95% confidence intervals.",
        panels(plot.external_validation, judged.values()),
    )
    useful = [
        useful_thresholds(result.net_benefit, "model") + f" in {name.lower()}" * (len(judged) > 1)
        for name, result in judged.items()
    ]
    yield Figure(
        "net_benefit",
        f"Decision curve: the net benefit of acting on the risks in {where}. {'. '.join(useful)}.",
        panels(plot.decision_curve, (result.net_benefit for result in judged.values())),
    )


def comparison(results: PredictionResults, words: Words) -> Iterator[Block]:
    found = results.internal
    if found.comparison is not None and len(found.comparison.summary()) > 1:
        note = "The model has no more than ten predictors, so no shorter one was compared."
        if found.ten_features:
            note = f"In the whole cohort, the ten variables are {words.names(found.ten_features)}."
        is_known = found.ten_features or len(results.description.features) <= 10
        notes = ["Discrimination is the mean over the folds.", *[note] * bool(is_known)]
        yield comparison_table(found.comparison, *notes)


def subgroups(results: PredictionResults, words: Words) -> Iterator[Block]:
    tables = {x: y.subgroups for x, y in results.judged.items() if y.subgroups is not None}
    if not tables:
        return
    rows, blank = [], [""] * 4
    for title, table in tables.items():
        rows += [Row([title, *blank], is_bold=True)] * (len(tables) > 1)
        for name, own in table.groupby(level=0, sort=False):
            rows.append(Row([words.name(name), *blank]))
            cells = [
                written(own["cases"], ",.0f") + "/" + written(own["n"], ",.0f"),
                intervals(own, "auc", 3),
                *(intervals(own, x, prefix=f"{x}_") for x in ("slope", "observed_to_expected")),
            ]
            for (_, level), count, *figures in zip(own.index, *cells, strict=True):
                shown = figures if pd.notna(own.loc[(name, level), "auc"]) else [ABSENT] * 3
                rows.append(Row([words.level(name, level), count, *shown], depth=1))
    numbers = pd.concat(tables, names=["rows"])
    notes = [f"{ABSENT} {reason}" for reason in numbers["reason"].unique() if reason]
    headings = [
        f"{words.case.title()}s/\ntotal",
        "AUC",
        "Calibration\nslope",
        "Observed /\nexpected",
    ]
    caption = (
        f"Performance{words.by_horizon} within subgroups, in {joined([x.lower() for x in tables])}"
    )
    notes = ["In brackets, 95% confidence intervals.", *notes]
    yield Table("by_subgroup", caption, ["Subgroup", *headings], rows, notes, numbers)


def effects(results: PredictionResults, words: Words) -> Iterator[Block]:
    terms = [] if (model := _flat(results)) is None else model.predictor.design.main
    if any(term.takes_missing for term in terms):
        yield Figure(
            "effects",
            f"The effects of the strongest predictors on the {words.scale}, against the average "
            "participant. They add up, and the supplement lists them all.",
            [partial(plot.effects, results.internal.model, labels=words.labels)],
        )


def whole_model(results: PredictionResults, words: Words) -> Iterator[Block]:
    if (model := _flat(results)) is None:
        yield Paragraph("The model has no equation to print. Share the fitted estimator itself.")
    else:
        yield equation_table("The model", model, words)


def updating(results: PredictionResults, words: Words) -> Iterator[Block]:
    updates = {x: y.recalibrated for x, y in results.judged.items() if y.recalibrated is not None}
    if updates:
        numbers = pd.DataFrame(
            [[x.intercept, x.slope] for x in updates.values()],
            list(updates),
            ["intercept", "slope"],
        )
        cells = numbers.apply(written, spec="z.4f").rename(columns=str.capitalize)
        note = (
            "To fit that cohort, replace the log odds of each risk by the intercept plus the slope "
            "times those log odds. The AUC stays the same. The update has not been validated."
        )
        yield flat("updating", "Recalibration", cells, "Cohort", note, numbers=numbers)


def sample_size(results: PredictionResults, words: Words) -> Iterator[Block]:
    if (needed := results.internal.sample_size) is not None:
        aims = [
            "Shrinkage of at most 10%",
            "Optimism of at most 0.05 in R²",
            "Overall risk within 0.05",
        ]
        cells = written(needed.by_criterion, ",.0f").set_axis(aims).to_frame("Participants")
        note = (
            f"For {counted(needed.parameters, 'coefficient')}, a risk of {needed.prevalence:.1%} "
            f"and a Cox-Snell R² of {needed.r2:.3f}."
        )
        numbers = needed.by_criterion.to_frame()
        yield flat("sample_size", "The sample size needed", cells, "Aim", note, numbers=numbers)


def _instability(results: PredictionResults) -> pd.DataFrame | None:
    """None unless the model's predictions are risks."""
    result = _bootstrap(results)
    has_risks = result is not None and result.summary()["apparent"].notna().get("brier", False)
    return result.instability if result and has_risks else None


def instability(results: PredictionResults, words: Words) -> Iterator[Block]:
    if (table := _instability(results)) is not None:
        shown = table.apply(written, spec=".1%").set_axis(table.index + 1)
        cells = {
            "Predicted risk": shown["predicted"],
            "Middle 95% of the refits": shown["lower"] + " to " + shown["upper"],
            "Mean absolute difference": shown["absolute_difference"],
        }
        caption = f"How much a person's risk{words.by_horizon} varies between bootstrap refits"
        note = "Each figure is the mean over the participants in a group of predicted risk."
        yield flat("instability", caption, pd.DataFrame(cells), "Group", note, numbers=table)


def populations(results: PredictionResults, words: Words) -> Iterator[Block]:
    if (table := results.external.populations) is not None:
        caption = "The two cohorts side by side, unweighted"
        yield _participants.characteristics("populations", caption, table, words, by="(cohort)")
