"""Coefficients and the criterion along a penalised model's path."""

from itertools import compress

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from skrisk._options import documented
from skrisk._typing import Bools, Floats
from skrisk.exceptions import InputError
from skrisk.linear_model import PenalizedModel
from skrisk.plot._arguments import DRAWING, Labels, term_words, wrong_kind
from skrisk.plot._canvas import (
    GREY,
    GUIDE,
    PALE,
    Axes,
    Entry,
    curve_axes,
    legend_beside,
    legend_name,
    line_style,
    name_axes,
    shade,
)
from skrisk.plot._text import wrap

_MOST_NAMED = 10


@documented(DRAWING)
def coefficient_path(
    model: PenalizedModel, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Draw each term's coefficient as the penalty falls, and mark the chosen penalty.

    Coefficients are per standard deviation of their terms, so that their sizes compare. A spline
    is one line: about the standard deviation of its effect, signed by its trend. The first ten
    selected terms to enter are named; the others are grey.

    Parameters
    ----------
    model : an adaptive lasso, group lasso or elastic net
        Fitted, without a fixed ``alpha``.
    labels : dict, optional
        Names to show in place of the columns'. With any dict, terms are written as words.
    """
    _require_path(model, "coefficient_path")
    alphas, path = _smooth_path(model)
    names, path, is_selected = _standardized(model, path, labels)
    is_active = path != 0
    order = np.argsort(is_active.argmax(axis=0), kind="stable")
    named, unnamed = np.split(order[is_selected[order]], [_MOST_NAMED])
    ax = curve_axes(ax, [*(names[term] for term in named), "Chosen"])
    entries: list[Entry] = []
    for number, term in enumerate(named):
        name = names[term]
        (line,) = ax.plot(alphas, path[:, term], label=name, zorder=3, **line_style(number))
        entries.append((line, legend_name(name)))
    dropped = np.flatnonzero(~is_selected & is_active.any(axis=0))
    for terms, colour, name in (unnamed, GREY, "Also selected"), (dropped, PALE, "Not selected"):
        if terms.size:
            lines = ax.plot(alphas, path[:, terms], color=colour, linewidth=0.8)
            entries.append((lines[0], name))
    ax.axhline(0, color=GREY, linewidth=0.5, zorder=1)
    legend_beside(ax, [*entries, _draw_penalties(ax, model, "Coefficient per standard deviation")])
    return ax


@documented(DRAWING)
def criterion_path(model: PenalizedModel, ax: Axes | None = None) -> Axes:
    """Draw the criterion that chose the model as the penalty falls, and mark the choice.

    A cross-validated loss has a band of one standard error. Under ``max_features`` the
    criterion is the number of variables.

    Parameters
    ----------
    model : an adaptive lasso, group lasso or elastic net
        Fitted, without a fixed ``alpha``.
    """
    _require_path(model, "criterion_path")
    ax, style = curve_axes(ax, ["Chosen"]), line_style(0)
    values, entries = model.criterion_path_, []
    ax.plot(model.alphas_, values, marker="o", markersize=2.5, **style)
    if model.criterion_ == "max_features":
        name = "Number of variables"
    elif model.criterion_se_path_ is not None:
        name, se = _loss_name(model), model.criterion_se_path_
        band = shade(ax, model.alphas_, values - se, values + se, style["color"])
        entries = [(band, "One standard error")]
    else:
        name = (
            "Extended BIC of the refit" if model.criterion_ == "auto" else model.criterion_.upper()
        )
    ax.ticklabel_format(axis="y", useOffset=False)
    legend_beside(ax, [*entries, _draw_penalties(ax, model, name)])
    return ax


def _require_path(model: object, function: str) -> None:
    if not isinstance(model, PenalizedModel):
        expected = "a fitted adaptive lasso, group lasso or elastic net"
        raise wrong_kind(function, f"{expected} (of a pipeline, that step)", model)
    check_is_fitted(model)
    if len(model.alphas_) < 2 or not model.alphas_.any():
        raise InputError(
            f"The model was fitted at one penalty, {model.alpha_:.3g}, so it has no path to draw. "
            "Refit it with alpha=None and several alphas."
        )


def _loss_name(model: PenalizedModel) -> str:
    if (scoring := model.scoring) is None and not is_classifier(model):
        return f"Cross-validated {'deviance' if is_regressor(model) else 'partial-likelihood'} loss"
    if scoring in (None, "neg_log_loss"):
        return "Cross-validated log loss"
    return wrap(f"Cross-validated {scoring if isinstance(scoring, str) else 'score'}, negated", 45)


def _smooth_path(model: PenalizedModel) -> tuple[Floats, Floats]:
    """An LSA path is straight between its knots in alpha, so it curves on a log axis."""
    if getattr(model, "method_", None) != "lsa":
        return model.alphas_, model.coef_path_
    knots = model.alphas_[::-1]
    alphas = np.union1d(knots, np.geomspace(knots[knots > 0][0], knots[-1], 200))[::-1]
    return alphas, np.column_stack([np.interp(alphas, knots, x[::-1]) for x in model.coef_path_.T])


def _standardized(
    model: PenalizedModel, path: Floats, labels: Labels
) -> tuple[list[str], Floats, Bools]:
    """The lines to draw: their names, their heights, and whether each is in the chosen model."""
    design, chosen = model.design_, model.coef_.ravel()
    names, heights = list(term_words(design, labels).values()), path * model.term_scales_
    is_selected, is_drawn = chosen != 0, np.ones(len(chosen), dtype=bool)
    for term, at in zip(design.main, design.slices, strict=False):
        # A spline's columns are so alike that their huge coefficients would flatten the others.
        if (x := term.typical_values()) is not None:
            columns, first = term.expand({term.name: x}), at.start
            trend = (x - x.mean()) @ columns @ (chosen[at] if chosen[at].any() else path[-1, at])
            spread = np.std(columns @ path[:, at].T, axis=0) / x.std() * model.term_scales_[first]
            heights[:, first], is_selected[first] = np.copysign(spread, trend), chosen[at].any()
            names[first] += ", as a curve" * term.uses_nonlinearity(chosen[at])
            is_drawn[first + 1 : at.stop] = False
    return list(compress(names, is_drawn)), heights[:, is_drawn], is_selected[is_drawn]


def _draw_penalties(ax: Axes, model: PenalizedModel, y_name: str) -> Entry:
    """A falling log axis, whose last stretch is linear if the path ends at 0."""
    alphas = model.alphas_
    if alphas[-1] > 0:
        ax.set_xscale("log")
    else:
        # Useless terms enter many decades below the choice, and would take up most of the axis.
        end = max(alphas[alphas > 0][-1], model.alpha_ / 30)
        smallest, largest = np.floor(np.log10([end, alphas[0]]))
        step = (largest - smallest) // 6 + 1
        ax.set_xscale("symlog", linthresh=10**smallest, linscale=step / 2)
        ax.set_xticks([0, *10 ** np.arange(smallest, largest + 1, step)])
    ax.set_xmargin(0.02)
    ax.autoscale(axis="x")
    ax.xaxis.set_inverted(True)
    name_axes(ax, "Penalty, alpha (log scale)", y_name)
    line = ax.axvline(model.alpha_, label="Chosen", **GUIDE)
    line.set(color="black", zorder=4)
    return line, f"Chosen: alpha = {model.alpha_:.3g}"
