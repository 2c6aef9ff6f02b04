"""The tables of ``skrisk.epi`` on the study's rows, all from the same imputations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from skrisk import epi
from skrisk.study._participants import Participants
from skrisk.study._results import Description
from skrisk.study._steps import Log

_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Tables:
    """``imputed`` is None if nothing was imputed."""

    people: Participants
    imputed: epi.ImputedData | None

    @classmethod
    def of(cls, people: Participants, log: Log) -> "Tables":
        if people.is_complete.all():
            return cls(people, None)
        with log.attempt("imputation"):
            # Tables read small integers as float32; so converted, all frames can share them.
            kinds = people.data.dtypes[people.features]
            small = {
                x: "float32"
                for x, kind in kinds.items()
                if kind.kind in "iu" and kind.itemsize <= 2
            }
            imputed = epi.impute(
                people.data.astype(small),
                features=list(dict.fromkeys(filter(None, [*people.features, people.roles.by]))),
                splines=list(people.splines or ()),
                verbose=log.verbose,
                **people.outcome_options,
                **people.design,
            )
            # The flow already tells of the rows without an outcome.
            log.note("imputation", *(x for x in imputed.notes if not x.startswith("Left out")))
            return cls(people, imputed)
        return cls(people, None)

    @property
    def data(self) -> Any:
        return self.people.data if self.imputed is None else self.imputed

    def completed(self) -> Any:
        """The analysed rows' candidates: a frame, or a sequence of completed ones."""
        return self.people.X if self.imputed is None else _Analysed(self.imputed, self.people)

    def call(
        self, table: Callable[..., _Result], columns: Iterable[str], **options: Any
    ) -> _Result:
        """Call a table that adjusts, whose models hold these ``columns``."""
        people, names = self.people, set(columns)
        knots = {name: knots for name, knots in (people.splines or {}).items() if name in names}
        options.setdefault("splines", "auto" if people.splines is None else knots or None)
        used = [*names, *filter(None, [people.roles.by])]
        data = people.data if self.imputed is None else self.imputed.only(used)
        return table(data, **people.outcome_options, **people.design, **options)

    def ratios(self, features: Sequence[str], **options: Any) -> pd.DataFrame:
        """Odds ratios or, with follow-up, hazard ratios."""
        table: Any = getattr(epi, f"{self.people.roles.measure.name}_table")
        per = {name: unit for name, unit in self.people.units.items() if name in features}
        return self.call(table, features, features=features, per=per, **options)


@dataclass(frozen=True)
class _Analysed(Sequence[pd.DataFrame]):
    imputed: epi.ImputedData
    people: Participants

    def __len__(self) -> int:
        return len(self.imputed)

    def __getitem__(self, index: Any) -> Any:
        return self.people.analysed(self.imputed[index])


def impute(
    people: Participants, description: Description, settings: Mapping[str, Any], log: Log
) -> tuple[Participants, Tables, Description]:
    """Keep the variables that remain, and impute their missing values or drop those rows."""
    people = people.using(description.features)
    if settings["missing"] == "drop":
        people = people.where(people.is_complete)
        people.cohort.require_cases()
    if (imputed := (tables := Tables.of(people, log)).imputed) is not None:
        description = replace(description, n_imputations=len(imputed), chains=imputed.chains)
    return people, tables, description
