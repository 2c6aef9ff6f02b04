"""A paper's Table 2: one exposure's ratios under several sets of confounders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Columns
from skrisk._data import Column, Factor
from skrisk._options import ExposureOptions, documented
from skrisk._terms import FEW_VALUES, Bands, MainTerm, Values
from skrisk._text import Noted, Notes, issued, listing
from skrisk._typing import ColumnKey, Floats, Ints, TableLike, VectorLike
from skrisk.epi._exposure.adjustment import distribution, read_exposure, read_value, with_bands
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.layout import Layout
from skrisk.epi._regression.nonlinearity import confounder_splines, spline_note
from skrisk.exceptions import InputError

CRUDE = "Crude"


@documented()
def exposure_table(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    exposure: ColumnKey,
    adjust: Mapping[str, Columns] | Columns | None = None,
    *,
    quantiles: int | VectorLike | None = None,
    cuts: VectorLike | None = None,
    against: float | None = None,
    **options: Unpack[ExposureOptions],
) -> pd.DataFrame:
    """Tabulate one exposure by level or quantile: crude and adjusted ratios, and their trend.

    Every model has the same rows. The test for trend scores each band by its median, and the
    levels of an ordered factor as 0, 1, 2, ...

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of them
    outcome : str or int
    exposure : str or int
        A factor, or a continuous variable, which is cut at its quartiles.
    adjust : dict or list, optional
        By the name of each model, all of its other columns. A list is one model, "Adjusted".
    quantiles : int or list of float, optional
        The number of bands of equal size, or the shares at which to cut.
    cuts : list of float, optional
        The values at which a new band starts, instead of quantiles.
    against : float, optional
        A value in the reference band. The default is the lowest band.

    Returns
    -------
    DataFrame
        By model, "Crude" first, and term; with ``by``, the subgroup comes before both. ``n``,
        ``cases``, ``person_time`` (if any), ``reference``, ``sparse``, the estimate under its
        ``measure``'s name, ``se``, ``lower``, ``upper``, ``p``, ``variable_p``, ``firth``, ``fmi``
        and ``trend_p``. ``attrs`` is as in ``odds_ratio_table``, with each model's columns in
        ``models``. ``format_table`` sets the models side by side.

    Examples
    --------
    >>> from skrisk import datasets, epi
    >>> table = epi.exposure_table(datasets.load_nhanes(), "cancer", "age", ["sex"], cuts=[50, 65])
    >>> table.loc["Adjusted"].index.tolist()
    ['age[<50]', 'age[50 to <65]', 'age[≥65]']
    """
    models = read_models(adjust)
    analysis, name, models = read_exposure(data, exposure, models, outcome=outcome, **options)
    return issued(*tabulate_exposure(analysis, name, models, quantiles, cuts, against))


def tabulate_exposure(
    analysis: Analysis,
    name: str,
    models: Mapping[str, Sequence[str]],
    quantiles: int | VectorLike | None = None,
    cuts: VectorLike | None = None,
    against: float | None = None,
) -> Noted[pd.DataFrame]:
    """``models`` has each model's other columns by its title. The crude one is added."""
    notes, models = analysis.notes(), {CRUDE: (), **models}
    analysis, scores = _with_levels(analysis, name, quantiles, cuts, against, notes)
    layout = Layout([analysis.terms[name]], {})
    models = {title: analysis.completed.with_gates([*x, name])[:-1] for title, x in models.items()}
    curves = {
        title: confounder_splines(analysis, [*names, name]) for title, names in models.items()
    }
    for title, names in models.items():
        if names:
            curved = f" {spline_note(curves[title])}" if curves[title] else ""
            lead = title if title == "Adjusted" else f"{title}: adjusted"
            notes.add(f"{lead} for {listing(names, 50)}.{curved}")

    def tabulate(subgroup: Analysis, notes: Notes) -> pd.DataFrame:
        described, tables = layout.describe(subgroup.completed).drop(columns="per"), {}
        for title, names in models.items():
            model = subgroup.fit(subgroup.design([*names, name], curves[title]))
            notes.extend(model.notes, f"{title}: ")
            ratios = layout.ratios(analysis.measure, model.effects([name]))
            if len(ratios) == len(scores) == 2:
                trend_p = ratios["p"].iloc[1]
            else:
                trend_p = _trend_p(subgroup, [*names, name], curves[title], scores)
            tables[title] = described.join(ratios).assign(trend_p=trend_p)
        return pd.concat(tables, names=["model"])

    attrs = layout.attrs | analysis.attrs | {"exposure": name, "models": models, "splines": curves}
    return analysis.tabulate(tabulate, notes, **attrs)


def nonproportionality_p(analysis: Analysis, name: str, adjust: Sequence[str]) -> float:
    """Grambsch and Therneau's test for the exposure alone, in its adjusted model."""
    design = analysis.design(names := [*adjust, name], confounder_splines(analysis, names))
    model = analysis.fit(design, {"test": lambda fit, *_: [fit.nonproportionality("km")]})
    return model.extras["test"][0].test(model.slice_of(name)).p if model.extras else np.nan


def read_models(adjust: Any) -> dict[str, Any]:
    """By title, the columns of each model, the crude one first."""
    if not isinstance(adjust, Mapping):
        adjust = {"Adjusted": adjust} if adjust is not None and np.size(adjust) else {}
    models = {CRUDE: (), **{str(title): columns for title, columns in adjust.items()}}
    if np.size(models[CRUDE]):
        raise InputError(f"adjust names a model {CRUDE!r}, which is the one without. Rename it.")
    return models


def _with_levels(
    analysis: Analysis,
    name: str,
    quantiles: int | VectorLike | None,
    cuts: VectorLike | None,
    against: float | None,
    notes: Notes,
) -> tuple[Analysis, dict[str, float]]:
    """The analysis with the exposure as a factor, and the scores of its ordered levels."""
    if (found := distribution(analysis, name)) is None:
        if not (quantiles is None and cuts is None and against is None):
            raise InputError(
                f"quantiles, cuts and against are for a continuous exposure, but {name!r} is a "
                "factor. Leave them out, and choose its reference level with reference=."
            )
        return analysis, _factor_scores(analysis.cohort.select([name]).columns[0], notes)
    if quantiles is not None and cuts is not None:
        raise InputError("Give quantiles or cuts, not both.")
    if name in analysis.declared:
        raise InputError(f"splines names the exposure {name!r}. For its curve, use dose_response.")
    if cuts is not None:
        bands = Bands.of_cuts(found, cuts)
    elif quantiles is None and len(np.unique(found.values)) <= FEW_VALUES:
        bands = Bands.of_values(found)
    else:
        bands = Bands.of_quantiles(found, 4 if quantiles is None else quantiles)
    if len(bands.labels) > 2:
        notes.add(f"The test for trend gives each band of {name!r} its median.")
    reference = None if against is None else read_value(against, "against")
    return with_bands(analysis, bands, reference), bands.medians(found)


def _factor_scores(factor: Column, notes: Notes) -> dict[str, float]:
    assert isinstance(factor, Factor)
    order = factor.levels if len(factor.levels) == 2 else factor.order or ()
    ordered = [level for level in order if level in factor.levels]
    if not ordered:
        notes.add(
            f"No test for trend, as the levels of {factor.name!r} have no order. To declare one, "
            "give the column an ordered categorical dtype."
        )
    elif len(factor.levels) > 2:
        notes.add(f"The test for trend scores {listing(ordered, 20)} as 0, 1 and so on.")
    return {level: float(at) for at, level in enumerate(ordered)}


@dataclass(frozen=True, eq=False)
class _Trend(MainTerm):
    """A slope across a factor's levels. One that has no score, such as "unknown", stands apart."""

    reads = "factor"
    contrasts: Floats

    @property
    def coef_names(self) -> list[str]:
        return [self.name + "*" * at for at in range(self.contrasts.shape[1])]

    def encode(self, column: Column) -> Ints:
        assert isinstance(column, Factor)
        return column.codes

    def expand(self, values: Values) -> Floats:
        return self.contrasts[values[self.name]]


def _trend_p(
    analysis: Analysis, names: list[str], curved: list[str], scores: Mapping[str, float]
) -> float:
    name = names[-1]
    factor = analysis.completed.select([name]).first.columns[0]
    assert isinstance(factor, Factor)
    if len(scores.keys() & set(factor.used().levels)) < 2:
        return np.nan
    apart = np.eye(len(factor.levels))[:, [level not in scores for level in factor.levels]]
    contrasts = np.column_stack([[scores.get(level, 0) for level in factor.levels], apart])
    analysis = analysis.with_term(_Trend(name, contrasts))
    return float(analysis.fit(analysis.design(names, curved)).effects([name])[name].estimates[4, 0])
