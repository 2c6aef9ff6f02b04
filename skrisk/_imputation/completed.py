"""A cohort without missing values: its complete rows, or one copy for each imputation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._checks import Skipped, fill_skipped, find_skipped
from skrisk._cohort import Cohort
from skrisk._data import Column, Factor, Numeric, label_of
from skrisk._imputation.chains import Chains, imputation_notes
from skrisk._text import Notes
from skrisk._typing import Ints
from skrisk.exceptions import InputError

# Imputations that agree by chance but for one, always the same, do not do so in this many cells.
_MOST_LONE_CELLS = 10


class Draws(NamedTuple):
    """The rows in which a column was imputed, and by imputation their values or codes."""

    rows: Ints
    cells: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Completed(Sequence[Cohort]):
    """The completed cohorts, each made when it is asked for. If none differs, there is one.

    Attributes
    ----------
    base : Cohort
        The first of them, before ``steps``.
    draws : dict
        The imputed cells of each feature or grouping column in which they differ.
    skipped : dict
        By column, the blanks that do not apply. They have been given their fixed value.
    n_missing : dict
        By column, the number of imputed cells, if they were imputed here.
    chains : DataFrame or None
        Likewise, the traces of the chains.
    steps : tuple of functions
        What is done to each cohort as it is made, such as taking a subgroup.
    """

    base: Cohort
    draws: Mapping[str, Draws] = field(default_factory=dict)
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    n_missing: Mapping[str, int] = field(default_factory=dict)
    chains: pd.DataFrame | None = None
    steps: tuple[Callable[[Cohort], Cohort], ...] = ()

    @classmethod
    def of(cls, cohorts: Iterable[Cohort], imputed: Mapping[str, Ints] | None = None) -> Self:
        """From cohorts that were completed elsewhere. Only one is held at a time.

        ``imputed`` has, by column, the rows of the input that are known to have been imputed.
        """
        remaining, changes, at = iter(cohorts), defaultdict(list), 0
        base = next(remaining)
        for at, cohort in enumerate(remaining, 1):
            _require_same_people(base, cohort, at)
            for first, other in zip(_named(base).values(), _named(cohort).values(), strict=True):
                cells = _cells(_coded_like(first, other))
                if len(rows := np.flatnonzero(cells != _cells(first)).astype(np.int32)):
                    changes[first.name].append((at, rows, cells[rows]))
        columns, draws = _named(base), {}
        for name, own in changes.items():
            known = np.flatnonzero(np.isin(base.rows, (imputed or {}).get(name, ())))
            rows = np.unique(np.concatenate([known, *(changed for _, changed, _ in own)]))
            draws[name] = Draws(rows, np.tile(_cells(columns[name])[rows], (at + 1, 1)))
            for number, changed, cells in own:
                draws[name].cells[number, np.searchsorted(rows, changed)] = cells
        return cls(base, draws)

    def require_shared_cells(self) -> None:
        """Refuse differences between the cohorts that no imputation would make."""
        for column in self.base.columns:
            if column.name in self.draws and _is_altered(_cells(column), *self.draws[column.name]):
                raise InputError(
                    f"The completed frames differ in the observed cells of {column.name!r}. They "
                    "must be copies of one table, in one order, with only its missing values "
                    "imputed."
                )

    def __len__(self) -> int:
        return next((len(draws.cells) for draws in self.draws.values()), 1)

    def __getitem__(self, index: Any) -> Any:
        if not (at := range(len(self))[index]):
            return self._stepped(self.base)

        def drawn(column: Any) -> Any:
            draws = self.draws.get(column.name)
            return column if draws is None else _with_cells(column, draws.rows, draws.cells[at])

        return self._with_each(drawn)

    def _with_each(self, changed: Callable[[Any], Any]) -> Cohort:
        groups = {role: tuple(map(changed, x)) for role, x in self.base.groups.items()}
        cohort = self.base.with_columns(map(changed, self.base.columns))
        return self._stepped(replace(cohort, groups=groups))

    def __iter__(self) -> Iterator[Cohort]:
        return map(self.__getitem__, range(len(self)))

    def _stepped(self, cohort: Cohort) -> Cohort:
        for step in self.steps:
            cohort = step(cohort)
        return cohort

    @cached_property
    def first(self) -> Cohort:
        return self._stepped(self.base)

    @cached_property
    def observed(self) -> Cohort:
        """The first cohort, without imputed values, or continuous ones that do not apply."""
        named = _named(self.base)

        def known(column: Any) -> Any:
            rows = self.draws[column.name].rows if column.name in self.draws else np.arange(0)
            is_numeric = isinstance(column, Numeric)
            if is_numeric and (skipped := self.skipped.get(column.name)):
                rows = np.append(rows, np.flatnonzero(skipped.is_closed(named[skipped.gate])))
            blank = np.array(np.nan if is_numeric else -1)
            return _with_cells(column, rows, blank) if len(rows) else column

        return self._with_each(known)

    def notes(self) -> Notes:
        """What was left out, declared not to apply, or imputed."""
        texts = imputation_notes(self.skipped.values(), self.n_missing, len(self))
        # A skip pattern's note goes on from the sentence that the cohort has on it.
        own = [x for x in self.first.notes if not any(text.startswith(x) for text in texts)]
        return Notes(dict.fromkeys([*own, *texts]))

    def select(self, names: Iterable[str]) -> Self:
        """Only these features, in this order."""
        base = self.base.select(names)
        kept = _named(base).keys()
        return replace(
            self,
            base=base,
            draws={name: x for name, x in self.draws.items() if name in kept},
            skipped={name: x for name, x in self.skipped.items() if {name, x.gate} <= kept},
            n_missing={name: n for name, n in self.n_missing.items() if name in kept},
        )

    def with_factors(self, names: Collection[str]) -> Self:
        """These features as factors; a numeric one gets a level for each of its values."""
        columns, draws = {x.name: x for x in self.base.columns}, dict(self.draws)
        for name in names:
            if isinstance(column := columns[name], Numeric):
                values = np.union1d(column.values, draws[name].cells if name in draws else [])
                codes, labels = np.searchsorted(values, column.values), map(label_of, values)
                columns[name] = Factor(name, codes, tuple(labels))
                if name in draws:
                    draws[name] = Draws(
                        draws[name].rows, np.searchsorted(values, draws[name].cells)
                    )
        return replace(self, base=self.base.with_columns(columns.values()), draws=draws)

    def grouped(self, by: Sequence[str]) -> Self:
        """These features as the groups ``by``, and no longer as features."""
        completed = self.with_factors(by)
        columns: dict[str, Any] = {x.name: x for x in completed.base.columns}
        groups = {**self.base.groups, "by": tuple(map(columns.pop, by))}
        base = replace(completed.base.with_columns(columns.values()), groups=groups)
        return replace(completed, base=base)

    def head(self, n_imputations: int) -> Self:
        draws = {name: Draws(x.rows, x.cells[:n_imputations]) for name, x in self.draws.items()}
        return replace(self, draws=draws)

    def then(self, step: Callable[[Cohort], Cohort]) -> Self:
        return replace(self, steps=(*self.steps, step))

    def with_gates(self, names: Iterable[str]) -> list[str]:
        """The names, after those of the features that say to whom they apply."""
        listed = list(names)
        gates = [self.skipped[name].gate for name in listed if name in self.skipped]
        needed = [x for x in dict.fromkeys(gates) if x not in listed and x in self.base.table.names]
        return self.with_gates([*needed, *listed]) if needed else listed


def complete_cases(cohort: Cohort) -> Completed:
    """Leave out the rows with missing values. Blanks that do not apply are none."""
    columns, n_features = list(_named(cohort).values()), cohort.table.n_columns
    if skipped := find_skipped(columns, cohort.weights.values):
        cohort = cohort.with_columns(fill_skipped(columns, skipped)[:n_features])
    return Completed(cohort.complete(), skipped={x.column: x for x in skipped})


def impute_cohort(cohort: Cohort, **options: Any) -> Completed:
    """Impute the features' missing values, if there are any; ``options`` are those of ``Chains``.

    Rows whose group is unknown are left out.
    """
    cohort = cohort.complete([factor for factors in cohort.groups.values() for factor in factors])
    if not any(column.missing.any() for column in cohort.columns):
        return Completed(cohort)
    cohort.require_cases()
    chains, draws = Chains(cohort, **options), {}
    donors = chains.run(len(chains.seeds))
    for column, rows, *taken in zip(chains.imputed, chains.missing, *donors, strict=True):
        cells = _cells(column)[np.array(taken)]
        if (cells != cells[0]).any():
            draws[column.name] = Draws(rows, cells)
    skipped = {x.column: x for x in chains.skipped}
    return Completed(chains.completed(donors[0]), draws, skipped, chains.n_missing, chains.traces())


def _named(cohort: Cohort) -> dict[str, Column]:
    groups = (factor for factors in cohort.groups.values() for factor in factors)
    return {column.name: column for column in (*cohort.columns, *groups)}


def _cells(column: Column) -> NDArray[Any]:
    return column.codes if isinstance(column, Factor) else column.values


def _with_cells(column: Column, rows: Ints, values: NDArray[Any]) -> Column:
    cells = _cells(column).copy()
    cells[rows] = values
    return (
        replace(column, codes=cells) if isinstance(column, Factor) else Numeric(column.name, cells)
    )


def _coded_like(first: Column, other: Column) -> Column:
    if isinstance(first, Numeric) and isinstance(other, Numeric):
        return other
    if (
        isinstance(first, Factor)
        and isinstance(other, Factor)
        and {*other.levels} <= {*first.levels}
    ):
        return other.recoded(first.levels)
    raise InputError(
        f"The completed frames differ in the kind or the levels of {first.name!r}. Impute a factor "
        "by its own levels, and a continuous variable by numbers."
    )


def _is_altered(cells: NDArray[Any], rows: Ints, versions: NDArray[Any]) -> bool:
    if len(rows) == len(cells):
        return True
    for odd in range(len(versions)) if len(versions) > 2 else ():
        others = np.delete(versions, odd, axis=0)
        if (others == others[0]).all():
            # A value that was drawn again and again would be some donor's too.
            has_donors = np.isin(others[0], np.delete(cells, rows)).all()
            return len(rows) >= _MOST_LONE_CELLS or not has_donors
    return False


def _require_same_people(first: Cohort, other: Cohort, at: int) -> None:
    ours, theirs = _fixed_parts(first), _fixed_parts(other)
    for name, values in ours.items():
        if values is not theirs.get(name) and not np.array_equal(values, theirs.get(name, ())):
            raise InputError(
                f"Completed frames 1 and {at + 1} differ in {name}. They must be copies of one "
                "table, in one order, with only its features' missing values imputed; outcomes are "
                "never imputed."
            )


def _fixed_parts(cohort: Cohort) -> dict[str, Any]:
    """What no imputation changes, by the words that an error has for it."""
    outcome = cohort.outcome
    parts: dict[str, Any] = {f"their rows with a known {outcome.name!r}": cohort.rows}
    parts |= {f"the {role} of {outcome.name!r}": x for role, x in outcome.columns().items()}
    parts["their columns"] = cohort.table.names
    parts["the weights or counts"] = cohort.weights.values
    parts |= {"the cluster": cohort.sampling.clusters, "the survey_strata": cohort.sampling.strata}
    if cohort.strata is not None:
        parts[f"the column {cohort.strata.name!r}"] = cohort.strata.codes
    return parts
