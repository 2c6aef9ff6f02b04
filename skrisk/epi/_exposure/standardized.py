"""Risks standardised to the cohort, by level of one exposure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns
from skrisk._data import Numeric, read_vector
from skrisk._inference import Estimates, Fit
from skrisk._inference.estimands import (
    compare_risks,
)
from skrisk._options import RiskOptions, documented
from skrisk._outcomes import TimeToEvent
from skrisk._terms import FEW_VALUES, MOST_BANDS, Bands, ModelTerms, read_values
from skrisk._text import Noted, Notes, issued
from skrisk._typing import Bools, ColumnKey, Floats, TableLike, VectorLike
from skrisk.epi._exposure.adjustment import distribution, name_columns, with_bands
from skrisk.epi._exposure.mean_risks import cox_risks, logistic_risks
from skrisk.epi._regression.analysis import Analysis
from skrisk.epi._regression.layout import Layout
from skrisk.epi._regression.model import unknown
from skrisk.epi._regression.nonlinearity import curve_note, shared_curves
from skrisk.exceptions import AliasedTermsWarning, InputError

_PARTS = ("", "_se", "_lower", "_upper")


@documented()
def standardized_risks(
    data: TableLike | Sequence[TableLike],
    outcome: ColumnKey,
    exposure: ColumnKey,
    adjust: Columns = (),
    *,
    at: VectorLike | None = None,
    interactions: Iterable[Sequence[ColumnKey]] | None = None,
    horizon: float | None = None,
    start: float | None = None,
    **options: Unpack[RiskOptions],
) -> pd.DataFrame:
    """Estimate the risk had everybody each level of an exposure, and compare the levels.

    Each risk is the mean of a logistic or Cox model's predictions over all rows, with the
    exposure set to that level. The variance also counts the rows as a sample. With competing
    causes, a risk is a cumulative incidence. Each subgroup of ``by`` is standardised to itself, and
    ``matched`` is refused.

    Parameters
    ----------
    data : pandas or polars frame, or a sequence of them
    outcome : str or int
    exposure : str or int
        A factor or a number.
    adjust : list of str or int, optional
    at : array-like, optional
        The values of a numeric exposure, the reference first. The default is its quartiles, or
        all its values if it has at most five.
    interactions : list of pairs, optional
        Columns whose products enter the model, such as ``[("smoking", "age")]``.
    horizon : float, optional
        The time by which risks are wanted; needed with ``time``.
    start : float, optional
        Risks are for those without an event by then. The default is the first entry.

    Returns
    -------
    DataFrame
        By level, or with ``by`` by subgroup and level: ``n`` and ``cases`` (for a factor),
        ``reference``, and ``risk``, ``risk_difference`` and ``risk_ratio``, each with ``_se``,
        ``_lower`` and ``_upper``. ``risk_ratio_se`` is that of the logarithm. ``attrs`` has the
        counts and notes of ``odds_ratio_table``, the ``observed_risk``, and the
        ``attributable_fraction`` with the same three suffixes: the share of cases that would be
        spared if everybody had the reference level. With ``by`` these are dicts by subgroup.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> cells = {"smoker": ["no", "no", "yes", "yes"], "ill": [0, 1, 0, 1], "n": [90, 10, 70, 30]}
    >>> table = epi.standardized_risks(pd.DataFrame(cells), "ill", "smoker", counts="n")
    >>> table["risk"].round(2).tolist(), round(table.attrs["attributable_fraction"], 2)
    ([0.1, 0.3], 0.5)
    """
    name, models = name_columns(data, exposure, {"": adjust}, options)
    if options.get("matched") is not None:
        raise InputError(
            "Matched sets have no risks, as their cases were chosen. Use exposure_table."
        )
    names = [*models[""], name]
    analysis = Analysis.read(
        data, outcome=outcome, features=names, interactions=interactions, **options
    )
    return issued(*standardize_risks(analysis, name, models[""], at, start, horizon))


def standardize_risks(
    analysis: Analysis,
    name: str,
    adjust: Sequence[str],
    at: VectorLike | None = None,
    start: float | None = None,
    horizon: float | None = None,
) -> Noted[pd.DataFrame]:
    names, notes = [*adjust, name], analysis.notes()
    window = _read_window(analysis.cohort, start, horizon)
    # Unlike ratios, mean risks gain nothing from shrinkage where cases are few.
    analysis, values = _with_settings(replace(analysis, is_plain=True), name, at)
    curved = shared_curves(analysis, names)
    if curved:
        notes.add(curve_note(curved))

    def tabulate(subgroup: Analysis, notes: Notes) -> pd.DataFrame:
        return _Standardizer(subgroup, name, values, window, notes).table(names, curved)

    times = {} if window is None else {"start": max(window[0], 0.0), "horizon": window[1]}
    return analysis.tabulate(tabulate, notes, exposure=name, adjust=list(adjust), **times)


def _read_window(
    cohort: Cohort, start: object, horizon: float | None
) -> tuple[float, float] | None:
    if start is None and horizon is None:
        cohort.outcome.require_risks(None)
        return None
    outcome = cohort.outcome.require(TimeToEvent, "start" if horizon is None else "horizon")
    outcome.require_risks(horizon)
    first = -np.inf if outcome.entry is None else float(outcome.entry.min())
    window = first if start is None else _read_time(start, "start"), _read_time(horizon, "horizon")
    if not first <= window[0] < window[1] or window[1] <= 0:
        raise InputError(
            "horizon must be positive and after start, and start no earlier than the first entry."
        )
    if window[1] > _last_time(cohort):
        raise InputError(
            f"horizon={window[1]:g} is past the last follow-up in {outcome.time_name!r}"
            f"{'' if cohort.strata is None else ' of some stratum'}. Choose an earlier one."
        )
    if outcome.entry is not None and cohort.sampling.is_clustered:
        entries, exits = (
            cohort.sampling.units + 1j * times for times in (outcome.entry, outcome.time)
        )
        if (
            np.isin(entries, exits).sum()
            > 0.5 * (cohort.n_rows - cohort.sampling.units.max() - 1)
            > 0
        ):
            raise InputError(
                "Rows of start and stop cannot be standardised, as each person has several. Keep "
                "one row a person, with the values at entry."
            )
    return window


def _read_time(value: object, name: str) -> float:
    column = read_vector([value], name, "days")
    if not isinstance(column, Numeric) or len(column.values) != 1 or column.missing.any():
        raise InputError(f"{name} must be one time.")
    return float(column.values[0])


def _last_time(cohort: Cohort) -> float:
    """The time to which every stratum has somebody followed."""
    time = cohort.outcome.require(TimeToEvent, "horizon").time
    strata = np.zeros(cohort.n_rows) if cohort.strata is None else cohort.strata.codes
    return float(pd.Series(time).groupby(strata).max().min())


def _with_settings(
    analysis: Analysis, name: str, at: VectorLike | None
) -> tuple[Analysis, Floats | None]:
    """The values to which a number is set, or None once the exposure is a factor."""
    found = distribution(analysis, name)
    if found is None and at is not None:
        raise InputError(f"at is for a number, but {name!r} is a factor. Choose its reference=.")
    if found is None:
        return analysis, None
    if at is not None:
        if len(values := pd.unique(read_values(at, "at"))) > MOST_BANDS:
            raise InputError(f"at has {len(values):,} values; the limit is {MOST_BANDS}.")
        return analysis, values
    if len(np.unique(found.values)) <= FEW_VALUES and name not in analysis.declared:
        return with_bands(analysis, Bands.of_values(found)), None
    quartiles = np.unique(found.quantiles([0.25, 0.5, 0.75]))
    # Where one value, such as a dose of zero, holds most rows, compare it with the others' median.
    others = found.values[found.values != quartiles[0]]
    return analysis, quartiles if len(quartiles) > 1 else np.append(quartiles, np.median(others))


@dataclass(frozen=True)
class _Standardizer:
    """The risks of one subgroup."""

    analysis: Analysis
    name: str
    values: Floats | None
    window: tuple[float, float] | None
    notes: Notes

    def table(self, names: list[str], curved: list[str]) -> pd.DataFrame:
        table, analysis = self._described(), self.analysis
        risks = unknown(len(table) + 1)
        if self.window is not None and self.window[1] > _last_time(analysis.cohort):
            self.notes.add("No risks: nobody is followed to the horizon.", AliasedTermsWarning)
        else:
            model = analysis.fit(analysis.design(names, curved), {"risks": self._risks})
            self.notes.extend(model.notes)
            risks = model.extras.get("risks", [risks])[0]
        return _with_contrasts(table, risks)

    def _described(self) -> pd.DataFrame:
        term = self.analysis.terms[self.name]
        if term.is_continuous:
            table = pd.DataFrame(index=pd.Index(self.values, name=self.name))
            return table.assign(reference=np.arange(len(table)) == 0)
        table = Layout([term], {}).describe(self.analysis.completed)[["n", "cases", "reference"]]
        return table.set_axis(pd.Index(term.level_rows.values(), name=self.name))

    def _risks(self, fit: Fit, design: ModelTerms, cohort: Cohort) -> list[Estimates]:
        """The risk at each setting, and last with the exposure as it is."""
        observed, position = design.read(cohort.table), design.names.index(self.name)
        codes = np.arange(design.main[position].width + 1)
        settings: Any = codes if self.values is None else self.values
        versions = [observed | {self.name: np.full(cohort.n_rows, x)} for x in settings]
        if self.window is None:
            risks = logistic_risks(fit, design, cohort, [*versions, observed]).estimates
        else:
            fits = [fit, *self._competing(design, cohort)]
            risks = cox_risks(fits, design, cohort, [*versions, observed], self.window).estimates
        is_known = self._is_known(fit, design.slices[position], observed[self.name], settings)
        return [replace(risks, coef=np.where(np.append(is_known, True), risks.coef, np.nan))]

    def _is_known(self, fit: Fit, own: slice, exposure: Floats, settings: Floats) -> Bools:
        """A level needs rows, and an effect that the other columns do not determine."""
        is_estimated = np.isfinite(fit.slopes.coef[own])
        if self.values is not None:
            return np.full(len(settings), is_estimated[0])
        has_rows = np.isin(settings, exposure)
        return np.asarray(has_rows & (is_estimated.sum() >= has_rows.sum() - 1))

    def _competing(self, design: ModelTerms, cohort: Cohort) -> Iterable[Fit]:
        for label, own in cohort.competing().items():
            if not own.n_cases:
                continue
            fit = Fit.of(
                design, cohort, family=self.analysis.family(own), firth=self.analysis.firth
            )
            if fit.separated:
                self.notes.extend(fit.notes(design), f"Competing cause {label!r}: ")
            yield fit


def _with_contrasts(table: pd.DataFrame, risks: Estimates) -> pd.DataFrame:
    measures = compare_risks(risks)
    for name in ("risk", "risk_difference", "risk_ratio"):
        table[[name + part for part in _PARTS]] = measures[name].T[:-1]
    # The last ratio is that of the risk as observed to the reference's.
    ratio, se, lower, upper = measures["risk_ratio"][:, -1]
    with np.errstate(divide="ignore"):
        fraction = np.array([1 - 1 / ratio, se / ratio, 1 - 1 / lower, 1 - 1 / upper]).tolist()
    table.attrs = {f"attributable_fraction{x}": y for x, y in zip(_PARTS, fraction, strict=True)}
    table.attrs["observed_risk"] = float(risks.coef[-1])
    return table
