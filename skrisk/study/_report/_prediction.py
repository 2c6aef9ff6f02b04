"""The selected model: how well it predicts, and its equation."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from skrisk import plot
from skrisk._text import p_phrase
from skrisk.study._report._cells import flat, intervals, written
from skrisk.study._report._document import Block, Figure, Paragraph, Row, Table
from skrisk.study._report._words import Words, joined, with_interval
from skrisk.study._results import HasValidation
from skrisk.validation import BootstrapValidation, ModelComparison

METRICS = {
    "auc": "AUC",
    "concordance": "Concordance (Harrell's C)",
    "r2": "R\N{SUPERSCRIPT TWO}",
    "d2": "Deviance explained",
    "brier": "Brier score",
    "rmse": "Root mean squared error",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
}
#: By ``BootstrapValidation.method``, how its estimate comes about.
ESTIMATORS = {
    ".632+": "the .632+ estimator",
    "out_of_bag": "the out-of-bag mean",
    "corrected": "the optimism-corrected estimator",
}


def discrimination(measures: pd.Index) -> tuple[str, str]:
    """The measure of discrimination and its name: without a horizon there is no AUC."""
    names = {"auc": "AUC", "r2": METRICS["r2"], "d2": "deviance explained"}
    return next((x for x in names.items() if x[0] in measures), ("concordance", "concordance"))


def bootstrap(results: HasValidation, words: Words) -> Iterator[Block]:
    found = results.validation
    if not found.validation and found.comparison is None:
        return
    has_full = "full" in found.validation or (
        found.comparison is not None and "full" in found.comparison.summary().index
    )
    yield Paragraph(
        "The reduced model is the lasso's, and its selection was repeated in every resample."
        + " The full model has every candidate and no penalty." * has_full
    )
    if found.validation:
        yield _bootstrap(found.validation, words)


def cross_validation(results: HasValidation, words: Words) -> Iterator[Block]:
    if (result := results.validation.comparison) is None:
        return
    column, name = discrimination(result.summary().columns)
    notes = [
        f"On the same held-out rows, the reduced model's {name} minus the full model's was "
        f"{with_interval(row.difference, row.lower, row.upper, 3)}, {p_phrase(row.p)}."
        for row in result.differences.itertuples()
    ]
    yield comparison_table(result, *notes)
    if column == "auc":
        yield from _curves(result, words)


def _bootstrap(results: Mapping[str, BootstrapValidation], words: Words) -> Table:
    rows, headings = [], ["Measure", "Apparent", "Optimism-\ncorrected", "Out of bag"]
    for name, result in results.items():
        table = result.summary()
        columns = [written(table[x], "z.3f") for x in ("apparent", "corrected", "out_of_bag")]
        rows.append(Row([f"{name.capitalize()} model", *[""] * 4], is_bold=True))
        for metric, *cells in zip(table.index, *columns, intervals(table, digits=3), strict=True):
            rows.append(Row([METRICS[metric], *cells], depth=1))
    methods = joined([ESTIMATORS[x] for x in dict.fromkeys(x.method for x in results.values())])
    note = f"The last column is the one to report, and comes from {methods}."
    numbers = pd.concat({name: x.summary() for name, x in results.items()}, names=["model"])
    caption = f"Bootstrap validation of the predictions{words.validated_by}"
    return Table("validation", caption, [*headings, "Validated\n(95% CI)"], rows, [note], numbers)


def comparison_table(result: ModelComparison, *notes: str) -> Table:
    table = result.summary()
    column, name = discrimination(table.columns)
    cells = {
        "Variables,\nmean": written(table["n_variables"], ".1f"),
        f"{name[0].upper()}{name[1:]} (95% CI)": intervals(table, column, 3),
    }
    if column == "auc":
        cells["Average\nprecision"] = written(table["average_precision"], ".3f")
        cells["Brier\nscore"] = written(table["brier"], ".4f")
    if column != "concordance":
        cells["Calibration\nslope"] = written(table["slope"], "z.2f")
    text = pd.DataFrame(cells).rename(str.capitalize)
    return flat("cross_validation", "Cross-validation", text, "Model", *notes, numbers=table)


def _curves(result: ModelComparison, words: Words) -> Iterator[Figure]:
    held_out, reduced = f"{words.by_horizon} on held-out rows", result.summary().loc["reduced"]
    auc = with_interval(reduced["auc"], reduced["lower"], reduced["upper"], 3)
    caption = f"ROC curves{held_out}. The reduced model's AUC was {auc}."
    yield Figure("roc", caption, [partial(plot.roc, result)])
    caption = f"Observed against predicted risk{held_out}, with 95% confidence intervals."
    if pd.notna((slope := result.calibration("reduced").intervals.loc["slope"]).iloc[0]):
        caption += f" The reduced model's slope was {with_interval(*slope)}; 1 is ideal."
    yield Figure("calibration", caption, [partial(plot.calibration, result)])
    useful = useful_thresholds(result.net_benefit("reduced"), "reduced model")
    caption = f"Net benefit of acting on the risks{held_out}. {useful}."
    yield Figure("net_benefit", caption, [partial(plot.decision_curve, result)])


def useful_thresholds(benefit: pd.DataFrame, model: str) -> str:
    """The longest run of thresholds at which the model beats both plain strategies."""
    is_better = benefit["net_benefit"] > benefit["treat_all"].clip(lower=0) + 1e-9
    if not is_better.any():
        return f"At no threshold did the {model} beat both treating all and treating none"
    runs = (~is_better).cumsum()[is_better]
    longest = runs.index[runs == runs.mode()[0]]
    return (
        f"The {model} beat both treating all and treating none at thresholds from "
        f"{longest.min():.2g} to {longest.max():.2g}"
    )
