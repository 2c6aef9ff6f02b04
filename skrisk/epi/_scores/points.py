"""A whole-number score that a clinician can add up, from a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from skrisk._cohort import Cohort
from skrisk._data import Table, column_position
from skrisk._inference import require_followed
from skrisk._inference.performance import auc, concordance, dense_ranks
from skrisk._outcomes import Binary, TimeToEvent, event_position, predicted_class, read_moment
from skrisk._pipelines import FlatModel, flatten
from skrisk._sampling import read_weights
from skrisk._terms import Values
from skrisk._typing import Floats, Ints, TableLike, VectorLike
from skrisk.epi._scores.items import Item, effect_items, read_cuts, simulated_rows
from skrisk.exceptions import InputError

_MOST_POINTS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class PointsTable:
    """The result of :func:`points_table`.

    Attributes
    ----------
    points : DataFrame
        By variable and category, the whole number of ``points``.
    risks : DataFrame
        By total, the ``risk``; for a Cox model with strata, one column for each.
    discrimination : Series
        That of the ``model`` and of the ``points``, and what is ``lost``. Its name is the measure.
    unit : float
        The log odds ratio, or log hazard ratio, of one point.
    horizon : float or None
        The time by which a Cox model's risks are given.
    """

    points: pd.DataFrame
    risks: pd.DataFrame
    discrimination: pd.Series
    unit: float
    horizon: float | None
    _flat: FlatModel
    _items: list[Item]
    _notes: list[str] = field(default_factory=list)

    def score(self, X: TableLike) -> Ints:
        """Add up each row's points, after any imputation that the model has."""
        table = Table(self._flat.read(X)[0])
        return _totals(self._items, self._flat.predictor.design.read(table))

    def notes(self) -> list[str]:
        """What the figures rest on."""
        return list(self._notes)

    def __repr__(self) -> str:
        model, points, _ = self.discrimination
        parts = [self.points.to_string(), self.risks.to_string(float_format="{:.3f}".format)]
        loss = f"{self.discrimination.name}: {model:.3f} by the model, {points:.3f} by the points."
        return "\n\n".join([*parts, "\n".join([loss, *self._notes])])


def points_table(
    model: Any,
    X: TableLike | None = None,
    y: VectorLike | None = None,
    *,
    horizon: float | None = None,
    event: object = None,
    max_points: int = 10,
    cuts: Mapping[str, Sequence[float]] | None = None,
    sample_weight: VectorLike | None = None,
) -> PointsTable:
    """Turn a model into whole points for each category, and a table from their total to the risk.

    Continuous variables are cut at round values. Each category gets its effect, counted from the
    variable's lowest risk, in a common unit and rounded. Variables that interact share one item.

    Parameters
    ----------
    model : fitted estimator or pipeline
        Whatever ``save_model`` takes or ``load_model`` gives, unless it is matched.
    X : frame or array, optional
        Rows that set the bands and measure the loss. By default rows are simulated from the
        training means and spreads, as if the variables were independent.
    y : array-like, optional
        The outcome of ``X``. By default the loss is that expected if the model's risks are true.
    horizon : float, optional
        The time of a Cox model's risks; by default a round one within the follow-up.
    event : label, optional
        The class whose risk is scored. It defaults to 1, True or "yes".
    max_points : int, default=10
        The most points for one item. More lose less, and are harder to add.
    cuts : dict, optional
        Where a continuous variable's bands begin, as in ``{"age": [50, 65, 80]}``.
    sample_weight : array-like, optional
        The weights of the rows of ``X``.

    Returns
    -------
    PointsTable

    References
    ----------
    Sullivan, Massaro and D'Agostino (2004), Statistics in Medicine.

    Examples
    --------
    >>> from skrisk import Logistic, epi
    >>> from skrisk.datasets import load_nhanes
    >>> X, y = load_nhanes(return_X_y=True)
    >>> model = Logistic().fit(X[["age"]], y)
    >>> epi.points_table(model, X, y, max_points=4, cuts={"age": [40, 60]}).points
                             points
    variable category
    age      under 40             0
             40 to under 60       2
             60 or over           4
    """
    if (flat := flatten(model, "points_table")).regression:
        raise InputError("points_table scores risks. Pass a logistic or a Cox model.")
    event = getattr(model, "event", None) if event is None else event
    scored = event if y is None or flat.classes is None else predicted_class(flat.classes, event)
    design, (slopes, intercept) = flat.predictor.design, _event_line(flat, scored, horizon)
    if not (isinstance(max_points, Integral) and 1 <= max_points <= _MOST_POINTS):
        raise InputError(f"max_points must be a whole number from 1 to {_MOST_POINTS:,}.")
    values, weights, cohort = _rows(flat, X, y, sample_weight, event)
    items = effect_items(design, slopes, values, weights, _cuts_by_position(flat, cuts or {}))
    if not (unit := max((float(np.ptp(item.cells)) for item in items), default=0) / max_points):
        raise InputError("No variable changes the model's risk in these rows, so none has points.")
    items = [item.in_points(unit) for item in items]
    totals, eta = _totals(items, values), design.total_effect(values, slopes, len(weights))
    possible = np.arange(sum(int(item.cells.max()) for item in items) + 1)
    # Rounding must not move the average row.
    etas = unit * possible + np.average(eta - unit * totals, weights=weights)
    notes = []
    if flat.classes is None:
        horizon = _horizon(flat, horizon)
        others = _competing_predictors(flat, values, weights, totals, possible)
        risks = _cox_risks(flat, np.array([etas, *others]), horizon)
        if not any(risk.any() for risk in risks.values()):
            raise InputError(
                f"The model saw no event by horizon={horizon:g}, so every risk is zero. Choose a "
                "later one, in the unit of the follow-up."
            )
        if others:
            notes.append("Competing hazards are those typical of each total.")
    else:
        risks = {"risk": expit(etas + intercept)}
    if cohort is None:
        typical = np.interp(eta, etas, np.mean(list(risks.values()), axis=0))
        risk = typical if flat.classes is None else expit(eta + intercept)
        found = _expected_discrimination(risk, weights, eta, totals)
        rows = "simulated rows with independent variables" if X is None else "the rows of X"
        notes.append(f"The AUC is that expected in {rows}, if the model's risks are true.")
    else:
        found = _discrimination(cohort, eta, totals)
    points = pd.concat(
        {x.name: pd.DataFrame({"points": x.cells.ravel()}, x.labels) for x in items},
        names=["variable", "category"],
    )
    by_total = pd.DataFrame(risks, pd.Index(possible, name="points"))
    return PointsTable(points, by_total, found, unit, horizon, flat, items, notes)


def _event_line(flat: FlatModel, event: object, horizon: float | None) -> tuple[Floats, float]:
    """The slopes and intercept of the event's linear predictor."""
    slopes, intercept = flat.predictor.coef[0], flat.predictor.intercept
    if flat.classes is None:
        if event is not None:
            raise InputError("A Cox model's event was named in follow_up. Leave event out.")
        return slopes, intercept
    if horizon is not None:
        raise InputError("horizon is for a Cox model, but this one is logistic. Leave it out.")
    if flat.matched:
        raise InputError(
            "A matched ResampledClassifier has an offset for each stratum, which points cannot "
            "add up. Fit the model on the whole cohort, with the matched columns in it."
        )
    if line := flat.correction:
        slopes, intercept = line["slope"] * slopes, line["slope"] * intercept + line["offset"]
    sign = 1 if event_position(flat.classes, event) == 1 else -1
    return sign * slopes, sign * intercept


def _rows(
    flat: FlatModel, X: TableLike, y: VectorLike, sample_weight: VectorLike, event: object
) -> tuple[Values, Floats, Cohort | None]:
    predictor = flat.predictor
    if X is None:
        if y is not None or sample_weight is not None:
            raise InputError("y and sample_weight describe the rows of X. Pass X too.")
        return *simulated_rows(predictor), None
    table = Table(flat.read(X)[0], may_be_empty=True)
    if y is None:
        weights = read_weights(sample_weight, table.n_rows, "sampling").values
        return predictor.design.read(table), weights, None
    cohort = Cohort.read(
        table,
        y,
        outcomes=TimeToEvent if flat.classes is None else Binary,
        event=event,
        directed=flat.classes is not None,
        sample_weight=sample_weight,
        weight_kind="sampling",
    ).declaring(None, strata=predictor.strata_positions or None)
    return predictor.design.read(cohort.table), cohort.weights.values, cohort


def _cuts_by_position(flat: FlatModel, cuts: Mapping[str, Sequence[float]]) -> dict[int, Floats]:
    design, found = flat.predictor.design, {}
    if not isinstance(cuts, Mapping):
        raise InputError("cuts must be a dict by column, such as {'age': [50, 65]}.")
    for name, own in cuts.items():
        if (position := column_position(design.names, name, "cuts")) in design.factors:
            raise InputError(f"cuts names {name!r}, which is a factor. Its levels are its bands.")
        found[position] = read_cuts(name, own)
    return found


def _totals(items: list[Item], values: Values) -> Ints:
    return np.asarray(sum(item.of(values) for item in items))


def _horizon(flat: FlatModel, horizon: float | None) -> float:
    assert flat.predictor.baseline is not None
    strata, line = flat.predictor.baseline.strata.values(), flat.recalibration
    if not strata:
        raise InputError("The model's strata are matched sets, which give no absolute risks.")
    if horizon is None:
        last = min(hazards.last for hazards in strata)
        choices = 10 ** np.floor(np.log10(last)) * np.array([0.5, 1, 2, 5])
        return line.horizon if line else float(choices[choices < last][-1])
    horizon = read_moment(horizon, "horizon")
    if line and horizon != line.horizon:
        raise InputError(f"The model was recalibrated for a horizon of {line.horizon:g} alone.")
    return horizon


def _competing_predictors(
    flat: FlatModel, values: Values, weights: Floats, totals: Ints, possible: Ints
) -> list[Floats]:
    """Each competing cause's linear predictor, as a straight line in the total."""
    design, line = flat.predictor.design, np.column_stack([np.ones(len(totals)), totals])
    roots, found = np.sqrt(weights), []
    for coef in flat.predictor.coef[1:]:
        eta = design.total_effect(values, coef, len(totals))
        intercept, slope = np.linalg.lstsq(line * roots[:, None], eta * roots)[0]
        found.append(intercept + slope * possible)
    return found


def _cox_risks(flat: FlatModel, etas: Floats, horizon: float) -> dict[str, Floats]:
    baseline, line = flat.predictor.baseline, flat.recalibration
    times, risks = np.array([horizon]), {}
    assert baseline is not None
    for label, hazards in baseline.strata.items():
        require_followed(hazards, times)
        risk = hazards.risks(baseline.relative(etas), times, None, 0)[:, 0]
        name = label if flat.predictor.strata_positions else "risk"
        risks[name] = expit(line.intercept + line.slope * logit(risk)) if line else risk
    return risks


def _expected_discrimination(risk: Floats, weights: Floats, *scores: Floats | Ints) -> pd.Series:
    """Count each row as a case by its risk, and as a control by the rest."""
    shares = np.append(weights * risk, weights * (1 - risk))
    is_case = np.repeat([1, 0], len(risk))
    cohort = Cohort.read(None, is_case, sample_weight=shares, weight_kind="sampling")
    doubled: list[Any] = [np.tile(score, 2)[cohort.rows] for score in scores]
    return _discrimination(cohort, *doubled)


def _discrimination(cohort: Cohort, *scores: Floats | Ints) -> pd.Series:
    outcome, weights, floats = cohort.outcome, cohort.weights.values, np.array(scores, dtype=float)
    if (name := outcome.performance()[0]) == "concordance":
        strata = cohort.strata.codes if cohort.strata else None
        model, points = (concordance(outcome, x, weights, strata=strata).value for x in floats)
    else:
        model, points = (auc(outcome.events > 0, dense_ranks(x), weights) for x in floats)
    return pd.Series({"model": model, "points": points, "lost": model - points}, name=name)
