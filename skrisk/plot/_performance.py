"""Discrimination, calibration and net benefit of one model or several."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skrisk import metrics
from skrisk._options import documented
from skrisk._text import format_interval
from skrisk.exceptions import InputError
from skrisk.plot import _canvas as canvas
from skrisk.plot._arguments import DRAWING, is_table, require, wrong_kind
from skrisk.plot._canvas import COLOURS, GREY, GUIDE, Axes, Entry
from skrisk.plot._rows import RowAxes
from skrisk.validation import ExternalValidation, ModelComparison

_COMPARISON = "the result of validation.compare_models"
_COMPARED = {"auc": "AUC", "concordance": "Concordance", "r2": "R²", "d2": "D²"}
_UNIT = (-0.01, 1.01)
# Each figure's name and decimals.
_EXTERNAL = {
    "auc": ("AUC", 3),
    "brier": ("Brier score", 3),
    "slope": ("Calibration slope", 2),
    "intercept": ("Calibration intercept", 2),
    "observed_to_expected": ("Observed / expected", 2),
}


@documented(DRAWING)
def roc(result: ModelComparison, ax: Axes | None = None) -> Axes:
    """Draw each model's ROC curve on the held-out rows.

    The curves pool the folds. The legend has the result's AUCs, which are means over folds.

    Parameters
    ----------
    result : ModelComparison
        From ``validation.compare_models``, which also takes fixed scores.
    """
    table = _summary(result, "roc")
    ax, entries = canvas.curve_axes(ax, list(table.index)), []
    for number, (name, auc) in enumerate(zip(table.index, _figures(table), strict=True)):
        points = result.roc(name)
        false, true = 1 - points["specificity"], points["sensitivity"]
        (line,) = ax.plot(false, true, label=str(name), **canvas.line_style(number))
        entries.append((line, canvas.legend_name(name, f"AUC {auc}")))
    (chance,) = ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    canvas.name_axes(ax, "1 - specificity", "Sensitivity" + canvas.by_time(result.horizon))
    canvas.legend_beside(ax, [*entries, (chance, "Chance")])
    return ax


@documented(DRAWING)
def precision_recall(result: ModelComparison, ax: Axes | None = None) -> Axes:
    """Draw each model's precision against its recall on the held-out rows.

    Parameters
    ----------
    result : ModelComparison
        From ``validation.compare_models``, which also takes fixed scores.
    """
    table = _summary(result, "precision_recall")
    ax, entries = canvas.curve_axes(ax, list(table.index)), []
    for number, name in enumerate(table.index):
        points = result.roc(name)
        # Where no one is called positive there is no precision, so the first step is extended.
        recall, precision = points["sensitivity"], points["ppv"].bfill()
        (line,) = ax.step(
            recall, precision, where="pre", label=str(name), **canvas.line_style(number)
        )
        average = table.loc[name, "average_precision"]
        entries.append((line, canvas.legend_name(name, f"Average precision {average:.3f}")))
    chance = ax.axhline(precision.iloc[-1], **GUIDE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    canvas.name_axes(ax, "Recall (sensitivity)", "Precision (positive predictive value)")
    canvas.legend_beside(ax, [*entries, (chance, "Prevalence")])
    return ax


@documented(DRAWING)
def calibration(
    result: ModelComparison | metrics.Calibration | Mapping[Any, metrics.Calibration],
    ax: Axes | None = None,
) -> Axes:
    """Draw the observed share of cases, with its 95% interval, by group of predicted risk.

    Parameters
    ----------
    result : ModelComparison, Calibration or dict of Calibration
        From ``validation.compare_models`` or ``metrics.calibration``; a dict is by model name.
        Models whose scores are not risks are left out, and the legend says so.
    """
    models = _by_model(
        result, "calibration", metrics.calibration, lambda x: isinstance(x, metrics.Calibration)
    )
    ax, entries = canvas.curve_axes(ax, list(models)), []
    for number, (name, fit) in enumerate(models.items()):
        if fit is None:
            entries.append(_left_out(name))
            continue
        slope = format_interval(*fit.intervals.loc["slope"])
        entries.append(
            (_draw_groups(ax, fit, name, number), canvas.legend_name(name, f"Slope {slope}"))
        )
    horizon = result.horizon if isinstance(result, ModelComparison) else None
    canvas.legend_beside(ax, [*entries, _draw_ideal(ax, horizon)])
    return ax


@documented(DRAWING)
def external_validation(result: ExternalValidation, ax: Axes | None = None) -> Axes:
    """Draw a model's calibration in another cohort, with the figures of its validation beside it.

    Parameters
    ----------
    result : ExternalValidation
        From ``validation.external_validate``. ``decision_curve`` takes its ``net_benefit``.
    """
    require(result, ExternalValidation, "external_validation", "the result of external_validate")
    table = result.summary()[["estimate", "lower", "upper"]]
    figures = [
        (canvas.swatch(), f"{name}\n{format_interval(*table.loc[row], digits=digits)}")
        for row, (name, digits) in _EXTERNAL.items()
    ]
    ax = canvas.curve_axes(ax, ["Smooth curve", *(text for _, text in figures)])
    dots = _draw_groups(ax, result.calibration, "Model", 0)
    entries: list[Entry] = [(dots, "Groups of risk")]
    if len(smooth := result.smooth_calibration.set_index("predicted")):
        dots.set_linestyle("none")
        (line,) = ax.plot(smooth["observed"], label="Smooth", color=COLOURS[1])
        band = canvas.shade(ax, smooth.index, smooth["lower"], smooth["upper"], COLOURS[1])
        error = f"Mean error {result.calibration_error['ici']:.3f}"
        entries.append(((band, line), canvas.legend_name("Smooth curve", error)))
    canvas.legend_beside(ax, [*entries, _draw_ideal(ax, result.horizon), *figures])
    return ax


def _draw_groups(ax: Axes, fit: metrics.Calibration, name: object, number: int) -> Any:
    curve, style = fit.curve, canvas.marker_style(number) | canvas.line_style(number)
    ax.vlines(curve["predicted"], curve["lower"], curve["upper"], style["color"], lw=0.7)
    return ax.plot(curve["predicted"], curve["observed"], label=str(name), **style)[0]


def _draw_ideal(ax: Axes, horizon: float | None) -> Entry:
    top = max(ax.dataLim.x1, ax.dataLim.y1)
    ideal = ax.axline((0, 0), slope=1, **GUIDE)
    ax.set(xlim=(-0.02 * top, 1.04 * top), ylim=(-0.02 * top, 1.04 * top))
    canvas.name_axes(
        ax, f"Predicted risk{canvas.by_time(horizon)}", f"Observed risk{canvas.by_time(horizon)}"
    )
    return ideal, "Ideal"


@documented(DRAWING)
def decision_curve(
    result: ModelComparison | pd.DataFrame | Mapping[Any, pd.DataFrame], ax: Axes | None = None
) -> Axes:
    """Draw net benefit by risk threshold, beside treating everyone and treating no one.

    The vertical axis ends a little below 0, where a strategy already does net harm, and the
    horizontal one a little past the last threshold at which any model has a benefit.

    Parameters
    ----------
    result : ModelComparison, DataFrame or dict of DataFrame
        From ``validation.compare_models`` or ``metrics.net_benefit``; a dict is by model name,
        for the same rows and, at a horizon, with all the models' risks as ``censoring``. Models
        whose scores are not risks are left out, and the legend says so.
    """
    columns = ["net_benefit", "treat_all"]
    models = _by_model(
        result, "decision_curve", metrics.net_benefit, lambda x: is_table(x, columns)
    )
    everyone, of_everyone = _treat_all([table for table in models.values() if table is not None])
    ax, entries = canvas.curve_axes(ax, [*models, of_everyone]), []
    for number, (name, table) in enumerate(models.items()):
        if table is None:
            entries.append(_left_out(name))
            continue
        benefit, marker = table["net_benefit"].sort_index(), "o" if len(table) < 10 else None
        (line,) = ax.plot(benefit, label=str(name), marker=marker, **canvas.line_style(number))
        if "lower" in table:
            limits = table.sort_index()
            canvas.shade(
                ax,
                limits.index,
                limits["lower"],
                limits["upper"],
                canvas.line_style(number)["color"],
            )
        entries.append((line, canvas.legend_name(name)))
    (treat_all,) = ax.plot(everyone, color=GREY, linewidth=1, label="Treat all", zorder=1)
    treat_none = ax.axhline(0, label="Treat none", **GUIDE)
    if (top := ax.dataLim.y1) > 0:
        ax.set_ylim(-0.25 * top, 1.05 * top)
        best = pd.concat([x["net_benefit"] for x in models.values() if x is not None])
        if len(useful := best.index[best > 0.02 * top]):
            ax.set_xlim(right=min(ax.get_xlim()[1], max(1.5 * useful.max(), 2 * best.index.min())))
    canvas.name_axes(ax, "Risk threshold", "Net benefit")
    canvas.legend_beside(ax, [*entries, (treat_all, of_everyone), (treat_none, "Treat none")])
    return ax


@documented(DRAWING)
def model_comparison(result: ModelComparison, ax: Axes | None = None) -> Axes:
    """Draw each model's held-out AUC with its 95% interval.

    Without a horizon it is the concordance, and for regressors the explained share (R² or D²).
    Intervals may overlap although two models differ: the paired tests are in ``differences``.

    Parameters
    ----------
    result : ModelComparison
        From ``validation.compare_models``.
    """
    table = _summary(result, "model_comparison")
    column, name = next((column, name) for column, name in _COMPARED.items() if column in table)
    values = table[[column, "lower", "upper"]].to_numpy(float)
    figures = [f"{name} (95% CI)", *_figures(table, column)]
    title = f"{name} on held-out rows{canvas.by_time(result.horizon)}"
    return RowAxes.of_estimates(ax, table.index, values, figures, title)


def _summary(result: ModelComparison, function: str) -> pd.DataFrame:
    require(result, ModelComparison, function, f"{_COMPARISON}, which also takes fixed scores")
    table = result.summary()
    if "auc" not in table and function != "model_comparison":
        remedy = (
            "Give compare_models a horizon" if "concordance" in table else "Regressors give none"
        )
        raise InputError(f"plot.{function} needs risks of an event by some time. {remedy}.")
    return table


def _figures(table: pd.DataFrame, column: str = "auc") -> list[str]:
    return [format_interval(*row, digits=3) for row in table[[column, "lower", "upper"]].to_numpy()]


def _by_model(
    result: object, function: str, metric: Callable[..., Any], is_result: Callable[[object], bool]
) -> dict[Any, Any]:
    """The metric's result by model; None for a model that gives no risks."""
    if isinstance(result, ModelComparison):
        _summary(result, function)
        if not result.gives_risks.any():
            raise InputError(
                f"plot.{function} needs risks, but no model gives any. Compare a model with "
                "predict_proba, or a fixed score within 0 and 1."
            )
        return {
            name: getattr(result, metric.__name__)(name) if are_risks else None
            for name, are_risks in result.gives_risks.items()
        }
    models = dict(result) if isinstance(result, Mapping) and result else {"Model": result}
    for given in models.values():
        if not is_result(given):
            expected = f"{_COMPARISON} or of metrics.{metric.__name__}, or a dict of the latter"
            raise wrong_kind(function, expected, given)
    return models


def _left_out(name: object) -> Entry:
    return canvas.swatch(), canvas.legend_name(name, "Not drawn: gives no risks")


def _treat_all(tables: list[pd.DataFrame]) -> tuple[pd.Series, str]:
    """The line and its name. Tables of one cohort differ in it if their censoring weights do."""
    benefits = pd.concat([table["treat_all"] for table in tables]).groupby(level=0)
    if np.allclose(benefits.min(), benefits.max()):
        return benefits.first(), "Treat all"
    risks = [table.attrs.get("crude_risk", np.nan) for table in tables]
    if not np.allclose(risks, risks[0]):
        raise InputError(
            "The tables differ in treat_all, so they come from different cohorts. Draw each "
            "cohort's decision curve on its own axes."
        )
    return benefits.mean(), "Treat all\nMean over the censoring models"
