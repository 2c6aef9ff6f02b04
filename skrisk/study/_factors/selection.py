"""Select variables, check the selection, and rank the candidates."""

from dataclasses import replace
from typing import Any

from imblearn.pipeline import Pipeline

from skrisk import epi, validation
from skrisk._cohort import Cohort
from skrisk._terms import FEW_VALUES, INTERCEPT
from skrisk._text import Notes
from skrisk.epi.on_cohorts import fit_dose_response
from skrisk.preprocessing import FrameImputer
from skrisk.study._factors.results import CASES_PER_TERM, Selection
from skrisk.study._pipelines import Models
from skrisk.study._steps import Log, noting
from skrisk.study._tables import Tables

# The lasso asks for about p < 0.005, so what it rightly selects passes this after imputation.
_SUPPORTED = 0.05
_MOST_ROUNDS = 4
# With more terms, a model of all of them ranks no more factors than the lasso's, only slower.
_MOST_RANKED_TERMS = 100
_MOST_CURVES = 12


def select(models: Models, tables: Tables, log: Log) -> tuple[Selection, Models]:
    """The selection, and the models without what stood in for missing values."""
    found = Selection()
    with log.attempt("selection") as notes:
        pipeline = models.fitted(models.lasso(), notes)
        for _ in range(_MOST_ROUNDS if not tables.people.is_complete.all() else 0):
            banned, straight = _unsupported(pipeline["model"], tables)
            if not (banned or straight):
                break
            models = replace(
                models, banned=models.banned + banned, straight=models.straight + straight
            )
            pipeline = models.fitted(models.lasso(), notes)
        model, terms = pipeline["model"], pipeline["model"].summary()
        is_shown = (terms["coef"] != 0) | (terms.index == INTERCEPT)
        kept = model.selected_features_.tolist()
        found = Selection(
            pipeline, model, kept, terms[is_shown], _shapes(model, models), stand_ins=models.banned
        )
    splines = [name for name, shape in found.shapes.items() if shape == "curve"]
    return found, replace(models, curves=[*models.curves, *splines])


def _unsupported(lasso: Any, tables: Tables) -> tuple[list[str], list[str]]:
    """The selected variables, and the splines, that do not hold under multiple imputation.

    The lasso sees singly imputed values. A variable can then stand in for what is missing in
    another, and missingness that goes with the outcome can give one an effect, or non-linearity.
    """
    kept = lasso.selected_features_.tolist()
    if not kept or not tables.people.using(kept).supports(1):
        return [], []
    curved = [name for name, shape in getattr(lasso, "shapes_", {}).items() if shape == "curve"]
    knots = {name: (tables.people.splines or {}).get(name, 4) for name in curved}
    table, _ = tables.ratios(kept, splines=knots)
    p = table[["variable_p", "bend_p"]].groupby(table.attrs["variables"]).first()
    banned = [name for name in kept if p.loc[name, "variable_p"] > _SUPPORTED]
    return banned, [x for x in curved if x not in banned and p.loc[x, "bend_p"] > _SUPPORTED]


def _shapes(lasso: Any, models: Models) -> dict[str, str]:
    """Each continuous variable is "none", a "line" or a "curve"."""
    people, kept = models.people, set(lasso.selected_features_)
    continuous = [name for name in people.features if name not in set(people.factors)]
    lines = {name: "line" if name in kept else "none" for name in continuous}
    return lines | dict(getattr(lasso, "shapes_", {}))


def check_selection(selection: Selection, models: Models, tables: Tables, log: Log) -> Selection:
    """Add stability, confirmation, the ranking, and the dose-response curves."""
    found, people, lasso = selection, models.people, models.training(models.lasso())
    with log.attempt("stability") as notes:
        stable = models.validate(
            validation.Stability, lasso, n_resamples=models.n_resamples, notes=notes
        )
        found = replace(found, stability=stable)
    with log.attempt("boosting") as notes:
        # Boosting is to see the missing values, to keep them from confirming a variable.
        steps = getattr(lasso, "steps", [("model", lasso)])
        imputing = Pipeline([("impute", FrameImputer()), *steps])
        boosted = models.validate(
            validation.BoostingConfirmation, imputing, people.cohort.renumbered(), notes=notes
        )
        found = replace(found, boosting=boosted)
    with log.attempt("ranking") as notes:
        found = replace(found, ranking=_rank(models, tables, notes))
    return replace(found, curves=_curves(found, tables, log))


def _rank(models: Models, tables: Tables, notes: Notes) -> validation.FactorRanking:
    people = models.people
    takes_all = people.supports(CASES_PER_TERM) and people.n_terms <= _MOST_RANKED_TERMS
    model = models.plain() if takes_all else models.lasso()
    cohorts = tables.completed(people.features).then(Cohort.renumbered)
    ranking: validation.FactorRanking = models.validate(
        validation.FactorRanking, model, cohorts, horizon=models.horizon, notes=notes
    )
    return ranking


def _curves(found: Selection, tables: Tables, log: Log) -> dict[str, epi.DoseResponse]:
    """Each selected continuous variable's, given the other selected ones; splines first."""
    kept, curves = found.selected_features or [], {}
    ranked = [] if found.ranking is None else found.ranking.ranked
    continuous = [
        x for x in dict.fromkeys([*ranked, *kept]) if found.shapes.get(x, "none") != "none"
    ]
    continuous = [name for name in continuous if tables.people.n_values(name) > FEW_VALUES]
    for name in sorted(continuous, key=lambda name: found.shapes[name] != "curve")[:_MOST_CURVES]:
        with log.attempt(f"curves: {name}") as notes:
            others = [other for other in kept if other != name]
            curves[name] = noting(
                notes, *fit_dose_response(tables.analysis([*others, name]), name, others)
            )
    return curves
