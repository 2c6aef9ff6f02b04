"""The study's rows and candidates, in the forms that the tables and the models take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, is_complete
from skrisk._data import Column, Table
from skrisk._imputation import fill_skipped, find_skipped
from skrisk._terms import ModelTerms, SplineTerm
from skrisk._typing import Bools, VectorLike
from skrisk.exceptions import InputError
from skrisk.study._results import Roles


@dataclass(frozen=True, eq=False)
class Participants:
    """Who is analysed, with which candidates.

    Attributes
    ----------
    data : DataFrame
        Every supplied row, since a survey's design needs them all. The outcome's categories are
        no event, the event and any other causes; it is missing in rows that are not analysed.
    cohort : Cohort
        The outcome and design of the analysed rows.
    labels : Index
        The user's labels of those rows.
    missing_codes : dict
        The user's, by column name. In ``data`` they are missing already.
    splines : dict or None
        The knots that the user asked for, by column name; None if the data decide.
    """

    data: pd.DataFrame
    cohort: Cohort
    labels: pd.Index
    roles: Roles
    features: list[str]
    missing_codes: dict[str, list[str]]
    splines: dict[str, Any] | None

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.analysed(self.data)

    def analysed(self, data: pd.DataFrame) -> pd.DataFrame:
        """The candidates in the analysed rows of ``data``, or of a completed copy of it."""
        X = data[self.features]
        return (X if len(X) == len(self.labels) else X.take(self.cohort.rows)).set_axis(self.labels)

    @property
    def y(self) -> VectorLike:
        return self.cohort.outcome.labels

    @property
    def outcome_options(self) -> dict[str, Any]:
        """The tables' keywords for the outcome."""
        roles = self.roles
        censored, event, *_ = self.data[roles.outcome].cat.categories
        follow_up = {"time": roles.time, "entry": roles.entry, "event": event, "censored": censored}
        return {"outcome": roles.outcome} | (follow_up if roles.time else {})

    @property
    def design(self) -> dict[str, Any]:
        """The tables' keywords for the sampling design."""
        return {name: getattr(self.roles, name) for name in ("weights", "cluster", "survey_strata")}

    @property
    def fitting(self) -> dict[str, Any]:
        """The keywords of ``fit_with``."""
        cohort = self.cohort
        return {
            "weights": None if self.roles.weights is None else cohort.weights.values,
            "cluster": cohort.sampling.clusters,
        }

    @property
    def weight_kind(self) -> str | None:
        return None if self.roles.weights is None else "sampling"

    @property
    def resampling(self) -> dict[str, Any]:
        """The validation functions' keywords for the sampling design."""
        weights, cluster = self.fitting.values()
        return {"sample_weight": weights, "weight_kind": self.weight_kind, "groups": cluster}

    @property
    def exposures(self) -> list[str]:
        return [] if self.roles.exposure is None else [self.roles.exposure]

    @property
    def n_rarer(self) -> int:
        """The number of cases or, for a binary outcome, of controls if they are fewer."""
        return round(self.cohort.outcome.effective_size())

    @cached_property
    def factors(self) -> list[str]:
        kinds = self.data.dtypes
        return [name for name in self.features if kinds[name] == "category"]

    @cached_property
    def n_terms(self) -> int:
        sizes = {name: self.X[name].nunique() - 1 for name in self.factors}
        return sum(max(sizes.get(name, 1), 0) for name in self.features)

    @cached_property
    def knots(self) -> dict[str, list[float]]:
        """Those of each possible spline, by its observed values: an imputed flag has many."""
        asked, cohort = self.splines, Cohort.read(self.X, self.y, outcomes="any")
        wanted = "auto" if asked is None else {x: asked[x] for x in self.features if x in asked}
        terms = ModelTerms.learn(cohort, splines=wanted).main
        return {term.name: term.knots.tolist() for term in terms if isinstance(term, SplineTerm)}

    @property
    def units(self) -> dict[str, float]:
        return {name: unit for name, unit in self.roles.per.items() if name in self.features}

    def columns(self) -> list[Column]:
        """The candidates, with a value wherever a blank means "does not apply"."""
        table = Table(self.X)
        columns = [table.read(position) for position in range(table.n_columns)]
        return list(fill_skipped(columns, find_skipped(columns, self.cohort.weights.values)))

    @cached_property
    def is_complete(self) -> Bools:
        return is_complete(self.columns(), self.cohort.n_rows)

    def using(self, features: Iterable[str]) -> "Participants":
        """The same rows with only these candidates, in their original order."""
        wanted = set(features)
        return replace(self, features=[name for name in self.features if name in wanted])

    def where(self, rows: Bools) -> "Participants":
        """Analyse only these of the analysed rows."""
        if rows.all():
            return self
        data, outcome = self.data.copy(deep=False), self.data[self.roles.outcome].array.copy()
        outcome[self.cohort.rows[~rows]] = np.nan
        data[self.roles.outcome] = outcome
        return replace(self, data=data, cohort=self.cohort.take(rows), labels=self.labels[rows])

    def has_many_values(self, name: str, most: int) -> bool:
        values = self.data[name]
        return bool(values.dtype != "category" and values.nunique() > most)

    def supports(self, per_term: int) -> bool:
        return self.n_rarer >= per_term * self.n_terms

    def require_cases(self, per_term: int, least: int = 1) -> None:
        """Refuse an unpenalised model that these rows cannot support."""
        if self.n_rarer < (needed := max(least, per_term * self.n_terms)):
            kinds = self.cohort.outcome.needed_rows()
            have = " and ".join(f"{rows.sum():,} {name}" for name, rows in kinds.items())
            raise InputError(
                f"A model of {self.n_terms:,} term(s) needs at least {needed:,} "
                f"{' and as many '.join(kinds)}, and the {self.cohort.n_rows:,} usable rows have "
                f"{have}."
            )
