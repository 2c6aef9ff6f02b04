"""Confounding and effect modification of one exposure by a third variable."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns, crossed
from skrisk._data import Column, Factor, Numeric
from skrisk._imputation import Completed
from skrisk._inference.estimands import (
    compare_risks,
    differences,
    log_odds,
    logarithms,
    reri,
)
from skrisk._options import MissingOptions, documented
from skrisk._outcomes import Binary
from skrisk._terms import Bands, Distribution, ModelTerms
from skrisk._text import Noted, issued, listing
from skrisk._typing import ColumnKey, TableLike, VectorLike
from skrisk.epi._descriptive.compare import (
    MAX_CELLS,
    design_notes,
)
from skrisk.epi._impute import first_table, read_completed
from skrisk.epi._stratified.cells import CountedCells, EstimatedCells
from skrisk.epi._stratified.model import ModelledCells
from skrisk.epi._stratified.result import StratifiedAnalysis
from skrisk.exceptions import InputError

Cells: TypeAlias = CountedCells | EstimatedCells | ModelledCells
_CELLS = ["exposed_cases", "exposed_controls", "unexposed_cases", "unexposed_controls"]


@documented()
def stratified_analysis(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    exposure: ColumnKey,
    by: Columns,
    *,
    quantiles: int | VectorLike | None = None,
    correct: bool = True,
    **options: Unpack[MissingOptions],
) -> StratifiedAnalysis:
    """Check whether a third variable confounds or modifies the effect of an exposure.

    Confounding is judged against the standardised marginal odds ratio. The pooled one of Mantel
    and Haenszel (1959) differs from the crude even without confounding, whenever the third
    variable is a strong risk factor.

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of completed ones
    outcome : str or int
        A column with two values.
    exposure : str or int
        A column with two values; the reference level is the unexposed one.
    by : str, int or list
        The column, or columns, whose levels are the strata.
    quantiles : int or list of float, optional
        Cut ``by``, one number, into so many bands, or at these shares. Within the bands it is then
        adjusted for as a spline, by logistic models, in every figure but the crude odds ratio.
    correct : bool, default=True
        Whether chi-square tests, Mantel and Haenszel's among them, have a continuity correction.
    reference : dict, optional
        The unexposed level, and the reference stratum of RERI, by column.

    Returns
    -------
    StratifiedAnalysis

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> cells = pd.MultiIndex.from_product([["old", "young"], [0, 1], [0, 1]])
    >>> rows = cells.repeat([50, 50, 200, 200, 360, 40, 90, 10])
    >>> data = rows.to_frame(index=False, name=["age", "coffee", "ill"])
    >>> result = epi.stratified_analysis(data, "ill", "coffee", "age")
    >>> round(result.crude.odds_ratio, 2), result.mantel_haenszel.odds_ratio, result.verdict
    (3.3, 1.0, 'confounding')
    """
    roles: dict[str, Any] = {"outcome": outcome, **options}
    missing = roles.pop("missing")
    is_cut = quantiles is not None
    named = Cohort.from_roles(
        first_table(data).source,
        groups={"exposure": exposure} | ({} if is_cut else {"by": by}),
        features=by if is_cut and by is not None else ...,
        **roles,
    )
    factors = [column.name for role in named.groups.values() for column in role]
    numbers = [column.name for column in named.columns if isinstance(column, Numeric)]
    if is_cut and not len(numbers) == len(named.columns) == 1:
        raise InputError("quantiles cuts a number, so by must name one numeric column.")
    if len(named.groups["exposure"]) != 1 or len(names := factors + numbers) < 2:
        raise InputError("Name one column as exposure, and at least one as by.")
    completed = read_completed(
        data,
        missing=missing,
        features=names,
        interactions=[(names[0], name) for name in names[1:]],
        **roles | {"categorical_features": factors},
    )
    return issued(*stratify(completed, names[0], names[1:], quantiles, correct))


def stratify(
    completed: Completed,
    exposure: str,
    by: Sequence[str],
    quantiles: int | VectorLike | None = None,
    correct: bool = True,
) -> Noted[StratifiedAnalysis]:
    factors = [exposure, *by] if quantiles is None else [exposure]
    completed = completed.select([exposure, *by]).with_factors(factors)
    cohort, cohorts = completed.first, list(completed)
    cohort.require_cases()
    bands = None if quantiles is None else _bands(completed.observed, quantiles)
    versions = zip(*(each.columns for each in cohorts), strict=True)
    exposed, *others = (_stacked(column, bands) for column in versions)
    notes = completed.notes()
    notes.extend(design_notes(cohort))
    if len(exposed.levels) != 2:
        raise InputError(
            f"The exposure {exposed.name!r} must have two values, but the complete rows have "
            f"{listing(exposed.levels)}. Recode it, or use odds_ratio_table with by=."
        )
    strata = crossed(others, len(exposed.codes))
    codes = (4 * strata.codes + 2 * exposed.codes).reshape(
        len(cohorts), -1
    ) + cohort.outcome.require(Binary, "A stratified analysis").is_case
    people = np.mean(
        [np.bincount(x, cohort.weights.people, 4 * len(strata.levels)) for x in codes], 0
    )
    tallied: CountedCells | EstimatedCells = CountedCells(people.reshape(-1, 2, 2), correct)
    if cohort.sampling.is_complex or len(cohorts) > 1:
        _require_few_strata(strata)
        tallied = EstimatedCells.of(cohort, list(codes), len(strata.levels))
    cells: Cells = tallied
    if bands is not None:
        curve = ModelTerms.learn(completed.observed, splines="auto").main[1]
        cells = ModelledCells.of(tallied, cohorts, strata, curve)
        notes.add(
            f"Within its bands, {strata.name} is adjusted for as a curve, so the pooled and the "
            "strata's odds ratios are those of logistic models."
        )
    index, (interaction, method) = pd.Index(strata.levels, name=strata.name), cells.homogeneity()
    table = pd.DataFrame(people.reshape(-1, 4)[:, ::-1].round().astype(int), index, _CELLS)
    result = StratifiedAnalysis(
        **asdict(cohort.counts),
        exposure=f"{exposed.name}[{exposed.levels[1]}]",
        unexposed=f"{exposed.name}[{exposed.levels[0]}]",
        by=strata.name,
        crude=cells.crude(),
        mantel_haenszel=cells.mantel_haenszel(),
        strata=table.join(pd.DataFrame(map(asdict, cells.by_stratum()), index)),
        standardized=_standardized(cells),
        associations=pd.DataFrame(cells.associations(), ["exposure", "outcome"], ["test", "p"]),
        interaction=interaction,
        interaction_method=method,
        reri=_excess_risks(cells).set_axis(index[1:]),
        n_imputations=len(cohorts),
        is_modelled=bands is not None,
        _notes=tuple(notes),
    )
    return result, notes


def _standardized(cells: Cells) -> pd.DataFrame:
    """Risks had nobody, or everybody, been exposed, and their contrasts."""
    index = ["risk_unexposed", "risk_exposed", "risk_difference", "risk_ratio", "odds_ratio"]
    table = pd.DataFrame(np.nan, pd.Index(index, name="measure"), ["estimate", "lower", "upper"])
    if cells.counts.sum(axis=2).all(axis=1).any():
        risks, *contrasts = compare_risks(cells.standardized_risks()).values()
        table.iloc[:] = np.column_stack([risks, *(x[:, 1] for x in contrasts)])[[0, 2, 3]].T
    return table


def _excess_risks(cells: Cells) -> pd.DataFrame:
    """RERI of each later stratum against the first, from risk ratios and from odds ratios."""
    rows, names = [], ["reri", "lower", "upper"]
    for stratum in range(1, len(cells.counts)):
        risks = cells.risks_at(np.array([0, 1, 2 * stratum, 2 * stratum + 1]))
        rows.append(
            np.ravel(
                [reri(differences(scale(risks)))[[0, 2, 3]] for scale in (logarithms, log_odds)]
            )
        )
    table = pd.DataFrame(rows, columns=names + [f"odds_{name}" for name in names], dtype=float)
    if isinstance(cells, EstimatedCells):
        table.iloc[np.minimum(cells.df[1:], cells.df[0]) == 0, [1, 2, 4, 5]] = np.nan
    return table


def _bands(observed: Cohort, quantiles: int | VectorLike) -> Bands:
    number = observed.columns[1]
    assert isinstance(number, Numeric)
    return Bands.of_quantiles(Distribution.of(number, observed.weights.people), quantiles)


def _stacked(versions: Sequence[Column], bands: Bands | None) -> Factor:
    """One column's completed versions end to end, as levels."""
    first = versions[0]
    cells = np.concatenate([x.codes if isinstance(x, Factor) else x.values for x in versions])
    if isinstance(first, Factor):
        return replace(first, codes=cells.astype(int))
    assert bands is not None
    return Factor(first.name, bands.codes(cells.astype(float)), bands.labels)


def _require_few_strata(strata: Factor) -> None:
    if len(strata.levels) > (most := MAX_CELLS // 4):
        raise InputError(
            f"{strata.name!r} makes {len(strata.levels):,} strata; with weights, clusters or "
            f"imputation the limit is {most:,}. Pool them, pass missing='drop' if that is the "
            "cause, or use odds_ratio_table with matched=."
        )
