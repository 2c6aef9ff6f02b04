"""Impute once, so that all of a study's tables come from the same imputations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from skrisk._imputation import Completed, impute_cohort
from skrisk._imputation.chains import imputation_notes
from skrisk._terms import Splines
from skrisk._text.notes import Noted
from skrisk.epi.on_cohorts import Analysis, tabulate_ratios
from skrisk.study._participants import Participants
from skrisk.study._results import Description
from skrisk.study._steps import Log


@dataclass(frozen=True, eq=False)
class Tables:
    """Without ``imputed``, which the data may not support, each table uses its complete rows."""

    people: Participants
    imputed: Completed | None

    def completed(self, names: Sequence[str]) -> Completed:
        if self.imputed is not None and {*names} <= {*self.imputed.base.table.names}:
            return self.imputed.select(names)
        columns = {**self.people.columns, **{x.name: x for x in self.people.applicable()}}
        return Completed(self.people.cohort.with_columns(columns[x] for x in names).complete())

    def analysis(
        self, names: Sequence[str], *, by: Sequence[str] = (), splines: Splines = "auto"
    ) -> Analysis:
        """Models of these columns. Left to "auto", the splines are as the user asked."""
        if splines == "auto" and (asked := self.people.splines) is not None:
            splines = {name: asked[name] for name in names if name in asked}
        return Analysis.of(self.completed([*names, *by]).grouped(by), splines)

    def adjusting(
        self, exposure: str, others: Sequence[str], factors: Sequence[str] = ()
    ) -> Analysis:
        """Models of the exposure, as a line or by its levels, and of some of the ``others``."""
        names, asked = [*dict.fromkeys(others)], self.people.splines
        splines: Splines = "auto" if asked is None else {x: asked[x] for x in names if x in asked}
        return Analysis.of(self.completed([*names, exposure]).with_factors(factors), splines)

    def ratios(self, names: Sequence[str], **options: Any) -> Noted[pd.DataFrame]:
        return tabulate_ratios(self.analysis(names, **options))


def impute(
    people: Participants, description: Description, settings: Mapping[str, Any], log: Log
) -> tuple[Participants, Tables, Description]:
    """Keep the variables that remain, and impute their missing values or drop those rows."""
    people, imputed = people.using(description.features).analysed(settings["missing"]), None
    # The subgroups are imputed along with the candidates, but never for their own sake.
    names = people.features if people.is_complete.all() else people.columns
    with log.attempt("imputation"):
        cohort = people.cohort.with_columns(people.columns[name] for name in names)
        splines = [name for name in people.splines or () if name in names]
        pairs = [(*people.exposures, name) for name in people.roles.subgroups]
        # In a search among candidates, the seed is that of the resamples alone.
        seed = settings["random_state"] if people.roles.design else 0
        imputed = impute_cohort(
            cohort, splines=splines, interactions=pairs, random_state=seed, verbose=log.verbose
        )
        if imputed.n_missing:
            description = replace(description, n_imputations=len(imputed), chains=imputed.chains)
            texts = imputation_notes(imputed.skipped.values(), imputed.n_missing, len(imputed))
            log.note("imputation", *texts)
    return people, Tables(people, imputed), description
