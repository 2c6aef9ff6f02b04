"""Confounding and effect modification of one exposure by a third variable."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns, RowCounts, crossed
from skrisk._data import Column, Factor, Numeric
from skrisk._imputation import Completed
from skrisk._inference import ChiSquare
from skrisk._inference.estimands import compare_risks, differences, log_odds, logarithms, reri
from skrisk._options import StratifiedOptions, documented
from skrisk._outcomes import Binary
from skrisk._terms import Bands, Distribution, ModelTerms
from skrisk._text import Noted, format_interval, format_p, issued, listing
from skrisk._typing import ColumnKey, Floats, TableLike, VectorLike
from skrisk.epi._descriptive.compare import MAX_CELLS, design_notes
from skrisk.epi._impute import first_table, read_completed
from skrisk.epi._stratified.cells import CountedCells, EstimatedCells, ModelledCells, OddsRatio
from skrisk.exceptions import InputError

_SIGNIFICANCE = 0.05
_MATERIAL_CHANGE = 0.1
Cells: TypeAlias = CountedCells | EstimatedCells | ModelledCells
_CELLS = ["exposed_cases", "exposed_controls", "unexposed_cases", "unexposed_controls"]


@dataclass(frozen=True, eq=False)
class StratifiedAnalysis(RowCounts):
    """One exposure's effect, crude and within the strata of other variables.

    Attributes
    ----------
    exposure, unexposed, by : str
        The exposed term, such as ``smoke[yes]``, its reference, and the strata's name.
    crude, mantel_haenszel : OddsRatio
        With ``quantiles``, the second is the odds ratio of a logistic model.
    strata : DataFrame
        By stratum: ``exposed_cases``, ``exposed_controls``, ``unexposed_cases``,
        ``unexposed_controls``, ``odds_ratio``, ``lower``, ``upper``, ``p`` and ``firth``.
    standardized : DataFrame
        ``estimate``, ``lower`` and ``upper`` of ``risk_unexposed``, ``risk_exposed``,
        ``risk_difference``, ``risk_ratio`` and the marginal ``odds_ratio``, standardised to the
        cohort's mix of strata.
    associations : DataFrame
        ``p`` and ``test`` for the strata's association with the ``exposure``, and with the
        ``outcome`` among the unexposed.
    interaction : ChiSquare
        The test of equal odds ratios, named by ``interaction_method``.
    interaction_method : str
    reri : DataFrame
        By stratum, against the first: the relative excess risk due to interaction, ``reri``,
        ``lower`` and ``upper``. The ``odds_`` twins use odds ratios, for case-control studies.
    n_imputations : int
        The completed tables that were pooled; 1 if nothing was imputed. The counts in ``strata``
        are their rounded means.
    is_modelled : bool
        Whether the strata are bands of a continuous variable, also adjusted for as a spline.
    n, cases, rows_left_out, cases_left_out : int
    """

    exposure: str
    unexposed: str
    by: str
    crude: OddsRatio
    mantel_haenszel: OddsRatio
    strata: pd.DataFrame
    standardized: pd.DataFrame
    associations: pd.DataFrame
    interaction: ChiSquare
    interaction_method: str
    reri: pd.DataFrame
    n_imputations: int
    is_modelled: bool
    _notes: tuple[str, ...] = field(repr=False)

    @property
    def interaction_p(self) -> float:
        """The p-value of ``interaction``."""
        return self.interaction.p

    @property
    def change(self) -> float:
        """The crude odds ratio over the standardised marginal one, minus 1."""
        return float(self.crude.odds_ratio / self.standardized.loc["odds_ratio", "estimate"] - 1)

    @property
    def _differs(self) -> bool:
        return bool(abs(np.log1p(self.change)) > np.log1p(_MATERIAL_CHANGE))

    @property
    def confounding(self) -> bool:
        """Whether the two differ by over 10%, and the strata differ in exposure at p < 0.05."""
        return self._differs and bool(self.associations.loc["exposure", "p"] < _SIGNIFICANCE)

    @property
    def effect_modification(self) -> bool:
        """Whether ``interaction_p`` is below 0.05."""
        return self.interaction_p < _SIGNIFICANCE

    @property
    def verdict(self) -> str:
        """One of "confounding", "effect modification", "both", "neither" and "undetermined"."""
        if self.confounding:
            return "both" if self.effect_modification else "confounding"
        if self.effect_modification:
            return "effect modification"
        return "undetermined" if np.isnan([self.change, self.interaction_p]).any() else "neither"

    @property
    def conclusion(self) -> str:
        """The verdict and its grounds, in plain words."""
        finding = {
            "both": "show both confounding and effect modification",
            "neither": "show neither confounding nor effect modification",
            "undetermined": "are too sparse to settle confounding and effect modification",
        }.get(self.verdict, f"show {self.verdict}")
        return (
            f"For {self.exposure} against {self.unexposed}, the data {finding} by {self.by}. "
            f"{self._on_confounding()} {self._on_modification()} Whether {self.by} lies on the "
            "causal path from exposure to outcome is for you to judge; if it does, it is no "
            "confounder, and adjusting for it hides part of the effect."
        )

    def _on_confounding(self) -> str:
        if np.isnan(self.change):
            return "There is no standardised odds ratio to compare with the crude one."
        crude = format_interval(self.crude.odds_ratio, self.crude.lower, self.crude.upper)
        standardized = format_interval(*self.standardized.loc["odds_ratio"])
        text = (
            f"The crude odds ratio is {crude} and the standardised one {standardized}: they differ"
        )
        if not self._differs:
            return f"{text} by no more than 10%."
        if self.confounding:
            return f"{text} by over 10%."
        return f"{text} by over 10%, but the imbalance in exposure between strata may be chance."

    def _on_modification(self) -> str:
        if np.isnan(self.interaction_p):
            return "Too few strata have an odds ratio to compare them."
        p = f"interaction p {format_p(self.interaction_p)}"
        if self.effect_modification:
            return f"The odds ratio varies between strata ({p}), so report it for each."
        return f"The strata are compatible with one odds ratio ({p}), though that test is weak."

    def notes(self) -> list[str]:
        """Say what was left out, and explain every blank and every Firth estimate."""
        strata = self.strata
        one_sided = ~strata.iloc[:, :4].to_numpy().reshape(-1, 2, 2).any(axis=2).all(axis=1)
        caveats = {
            "Firth's odds ratio, as a cell is empty": strata["firth"],
            "No odds ratio, for lack of cases, controls, exposed or unexposed rows": (
                strata["odds_ratio"].isna()
            ),
            "No confidence interval, as the exposed or the unexposed lie within one cluster": (
                strata["odds_ratio"].notna() & strata["lower"].isna()
            ),
            "Not in the standardised risks, for lack of exposed or unexposed rows": (
                one_sided & (not self.is_modelled)
            ),
            "Given no effect in the standardised risks, for lack of exposed or unexposed rows": (
                one_sided & self.is_modelled
            ),
        }
        texts = [
            f"{text}: {listing(strata.index[where], 10)}."
            for text, where in caveats.items()
            if where.any()
        ]
        if np.isnan(self.mantel_haenszel.odds_ratio):
            texts.append("No Mantel-Haenszel odds ratio: empty cells make it zero or infinite.")
        if self.reri.isna().any(axis=None) or self.standardized.isna().any(axis=None):
            texts.append("Measures that rest on a group without cases or controls are blank.")
        return [*self._notes, *texts]


@documented()
def stratified_analysis(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    exposure: ColumnKey,
    by: Columns,
    *,
    quantiles: int | VectorLike | None = None,
    correct: bool = True,
    **options: Unpack[StratifiedOptions],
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
        Cut ``by``, a continuous variable, into so many bands, or at these shares. Within them it is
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
        raise InputError("With quantiles, by must name one numeric column.")
    if len(named.groups["exposure"]) != 1 or len(names := factors + numbers) < 2:
        raise InputError("Name one column as exposure, and at least one as by.")
    roles["categorical_features"] = factors
    completed = read_completed(
        data,
        missing=missing,
        features=names,
        interactions=[(names[0], name) for name in names[1:]],
        **roles,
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
    bands = None
    if quantiles is not None and isinstance(number := completed.observed.columns[1], Numeric):
        bands = Bands.of_quantiles(Distribution.of(number, cohort.weights.people), quantiles)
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
    is_case = cohort.outcome.require(Binary, "A stratified analysis").is_case
    codes = (4 * strata.codes + 2 * exposed.codes).reshape(len(cohorts), -1) + is_case
    people = np.mean(
        [np.bincount(x, cohort.weights.people, 4 * len(strata.levels)) for x in codes], 0
    )
    tallied: CountedCells | EstimatedCells = CountedCells(people.reshape(-1, 2, 2), correct)
    if cohort.sampling.is_complex or len(cohorts) > 1:
        if len(strata.levels) > (most := MAX_CELLS // 4):
            raise InputError(
                f"{strata.name!r} makes {len(strata.levels):,} strata; with weights, clusters or "
                f"imputation the limit is {most:,}. Pool them, pass missing='drop' if that is the "
                "cause, or use odds_ratio_table with matched=."
            )
        tallied = EstimatedCells.of(cohort, list(codes), len(strata.levels))
    cells: Cells = tallied
    if bands is not None:
        curve = ModelTerms.learn(completed.observed, splines="auto").main[1]
        cells = ModelledCells.of(tallied.counts, cohorts, strata, curve)
        notes.add(
            f"Within its bands, {strata.name} is adjusted for as a spline, so the pooled and the "
            "strata's odds ratios are those of logistic models."
        )
    index, (interaction, method) = pd.Index(strata.levels, name=strata.name), cells.homogeneity()
    table = pd.DataFrame(people.reshape(-1, 4)[:, ::-1].round().astype(int), index, _CELLS)
    result = StratifiedAnalysis(
        **asdict(cohort.counts),
        exposure=f"{exposed.name}[{exposed.levels[1]}]",
        unexposed=f"{exposed.name}[{exposed.levels[0]}]",
        by=strata.name,
        crude=tallied.crude(),
        mantel_haenszel=cells.mantel_haenszel(),
        strata=table.join(pd.DataFrame(map(asdict, cells.by_stratum()), index)),
        standardized=_standardized(cells, tallied.counts),
        associations=pd.DataFrame(tallied.associations(), ["exposure", "outcome"], ["test", "p"]),
        interaction=interaction,
        interaction_method=method,
        reri=_excess_risks(cells, len(index)).set_axis(index[1:]),
        n_imputations=len(cohorts),
        is_modelled=bands is not None,
        _notes=tuple(notes),
    )
    return result, notes


def _standardized(cells: Cells, counts: Floats) -> pd.DataFrame:
    """Risks had nobody, or everybody, been exposed, and their contrasts."""
    index = ["risk_unexposed", "risk_exposed", "risk_difference", "risk_ratio", "odds_ratio"]
    table = pd.DataFrame(np.nan, pd.Index(index, name="measure"), ["estimate", "lower", "upper"])
    if counts.sum(axis=2).all(axis=1).any():
        risks, *contrasts = compare_risks(cells.standardized_risks()).values()
        table.iloc[:] = np.column_stack([risks, *(x[:, 1] for x in contrasts)])[[0, 2, 3]].T
    return table


def _excess_risks(cells: Cells, n_strata: int) -> pd.DataFrame:
    """RERI of each later stratum against the first, from risk ratios and from odds ratios."""
    rows, names = [], ["reri", "lower", "upper"]
    for stratum in range(1, n_strata):
        risks = cells.risks_at(np.array([0, 1, 2 * stratum, 2 * stratum + 1]))
        ratios = (differences(scale(risks)) for scale in (logarithms, log_odds))
        rows.append(np.ravel([reri(x)[[0, 2, 3]] for x in ratios]))
    table = pd.DataFrame(rows, columns=names + [f"odds_{name}" for name in names], dtype=float)
    if isinstance(cells, EstimatedCells):
        table.iloc[np.minimum(cells.df[1:], cells.df[0]) == 0, [1, 2, 4, 5]] = np.nan
    return table


def _stacked(versions: Sequence[Column], bands: Bands | None) -> Factor:
    """One column's completed versions end to end, as levels."""
    first = versions[0]
    cells = np.concatenate([x.codes if isinstance(x, Factor) else x.values for x in versions])
    if isinstance(first, Factor):
        return replace(first, codes=cells.astype(int))
    assert bands is not None
    return Factor(first.name, bands.codes(cells.astype(float)), bands.labels)
