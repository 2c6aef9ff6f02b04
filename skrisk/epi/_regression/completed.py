"""A table's cohort without gaps: its complete rows, or one copy for each imputation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrisk._cohort import Cohort, RowCounts
from skrisk._data import Column, Factor, Numeric
from skrisk._imputation import Skipped, fill_skipped, find_skipped, impute_cohort
from skrisk._outcomes import TimeToEvent
from skrisk._text import listing
from skrisk._typing import Ints, TableLike
from skrisk.epi._impute import ImputedData
from skrisk.exceptions import InputError

# Imputations that agree by chance but for one, always the same, do not do so in this many cells.
_MOST_LONE_CELLS = 10

_Groups = Mapping[str, tuple[Factor, ...]]


@dataclass(frozen=True, eq=False)
class Completed:
    """Iterate for the cohorts. Only the cells in which they differ from ``base`` are kept.

    Attributes
    ----------
    changes : list of dict
        For each cohort, by column, those rows and their numbers or codes.
    groupings : list of dict
        Each cohort's groups, if they differ.
    skipped : dict
        By column, the blanks that do not apply. They have been filled.
    steps : tuple of functions
        What is done to each cohort as it is made, such as taking a subgroup.
    """

    base: Cohort
    changes: Sequence[Mapping[str, tuple[Ints, NDArray[Any]]]] = ({},)
    groupings: Sequence[_Groups] = ()
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    steps: tuple[Callable[[Cohort], Cohort], ...] = ()

    @classmethod
    def read(
        cls,
        data: TableLike | Sequence[TableLike],
        *,
        missing: str = "impute",
        curves: Callable[[Cohort], Iterable[str]] = lambda cohort: (),
        interactions: Iterable[Sequence[str]] = (),
        **roles: Any,
    ) -> Self:
        """Read one table or completed ones. The imputer keeps ``curves`` and ``interactions``."""
        if not (isinstance(missing, str) and missing in ("impute", "drop")):
            raise InputError(f"missing must be 'impute' or 'drop', not {missing!r}.")
        if are_frames(data):
            return cls._of_frames(data, missing, roles)
        cohort = Cohort.from_roles(data, **roles)
        if missing == "drop" or not any(column.missing.any() for column in cohort.columns):
            return cls(cohort.complete())
        cohort = cohort.complete(_group_columns(cohort.groups))
        cohort.require_cases()
        imputations = impute_cohort(cohort, splines=curves(cohort), interactions=interactions)
        skipped = {x.column: x for x in imputations.skipped}
        return replace(cls._of(imputations), skipped=skipped, remarks=imputations.notes)

    @classmethod
    def _of_frames(cls, frames: Sequence[TableLike], missing: str, roles: dict[str, Any]) -> Self:
        skipped = list(frames.skipped) if isinstance(frames, ImputedData) else []
        roles = {key: list(x) if isinstance(x, Iterator) else x for key, x in roles.items()}

        def cohorts() -> Iterator[Cohort]:
            for at, frame in enumerate(frames):
                cohort = Cohort.from_roles(frame, **roles)
                columns = [*cohort.columns, *_group_columns(cohort.groups)]
                names = {column.name for column in columns}
                skipped[:] = [x for x in skipped if {x.column, x.gate} <= names]
                if missing == "impute" and any(x.missing.any() for x in cohort.columns):
                    skipped.extend([] if at else find_skipped(columns, cohort.weights.values))
                    filled = fill_skipped(columns, skipped)[: cohort.table.n_columns]
                    _refuse_gaps(cohort := cohort.with_columns(filled), at)
                yield cohort.complete()

        completed = cls._of(cohorts())
        if not isinstance(frames, ImputedData):
            completed._require_shared_cells()
        remarks = [x.note for x in skipped]
        if len(completed) > 1:
            remarks.append(
                f"Estimates are pooled over {len(completed)} imputations by Rubin's rules."
            )
        return replace(completed, skipped={x.column: x for x in skipped}, remarks=remarks)

    @classmethod
    def _of(cls, cohorts: Iterable[Cohort]) -> Self:
        remaining = iter(cohorts)
        base = next(remaining)
        changes: list[dict[str, tuple[Ints, NDArray[Any]]]] = [{}]
        groupings, groups_differ = [base.groups], False
        for cohort in remaining:
            _require_same_people(base, cohort, len(changes))
            pairs = zip(base.columns, cohort.columns, strict=True)
            found = {first.name: _changed_cells(first, other) for first, other in pairs}
            changes.append({name: cells for name, cells in found.items() if len(cells[0])})
            groupings.append(_recoded_groups(base.groups, cohort.groups))
            pairs = zip(*map(_group_columns, (base.groups, groupings[-1])), strict=True)
            groups_differ |= any(len(_changed_cells(*pair)[0]) for pair in pairs)
        return cls(base, changes, groupings if groups_differ else ())

    def _require_shared_cells(self) -> None:
        """Refuse differences between frames that no imputation would make."""
        for column in self.base.columns:
            if column.name in self._varying and self._is_altered(column):
                raise InputError(
                    f"The completed frames differ in the observed cells of {column.name!r}. They "
                    "must be copies of one table, in one order, with only its gaps filled."
                )

    def _is_altered(self, column: Column) -> bool:
        rows, cells = self._imputed_rows(column.name), _cells(column)
        if len(rows) == len(cells):
            return True
        versions = np.array([_cells(self._column(column, x))[rows] for x in self.changes])
        for odd in range(len(versions)) if len(versions) > 2 else ():
            others = np.delete(versions, odd, axis=0)
            if (others == others[0]).all():
                # A value that was drawn again and again would be some donor's too.
                has_donors = np.isin(others[0], np.delete(cells, rows)).all()
                return len(rows) >= _MOST_LONE_CELLS or not has_donors
        return False

    @cached_property
    def _varying(self) -> set[str]:
        return {name for change in self.changes for name in change}

    def _imputed_rows(self, name: str) -> Ints:
        found = [change[name][0] for change in self.changes if name in change]
        return np.unique(np.concatenate([np.arange(0), *found]))

    def __len__(self) -> int:
        return len(self.changes) if self._varying or self.groupings else 1

    def __iter__(self) -> Iterator[Cohort]:
        return map(self._cohort, range(len(self)))

    def _cohort(self, at: int) -> Cohort:
        cohort = self.base.with_columns(
            self._column(x, self.changes[at]) for x in self.base.columns
        )
        return self._stepped(
            replace(cohort, groups=self.groupings[at]) if self.groupings else cohort
        )

    @staticmethod
    def _column(column: Column, change: Mapping[str, tuple[Ints, NDArray[Any]]]) -> Column:
        return _with_cells(column, *change[column.name]) if column.name in change else column

    def _stepped(self, cohort: Cohort) -> Cohort:
        for step in self.steps:
            cohort = step(cohort)
        return cohort

    @cached_property
    def first(self) -> Cohort:
        return self._stepped(self.base)

    @cached_property
    def observed(self) -> Cohort:
        """The first cohort, without the numbers that were imputed or do not apply."""
        named = {x.name: x for x in [*self.base.columns, *_group_columns(self.base.groups)]}

        def known(column: Column) -> Column:
            rows = self._imputed_rows(column.name)
            if skipped := self.skipped.get(column.name):
                rows = np.append(rows, np.flatnonzero(skipped.is_closed(named[skipped.gate])))
            is_blanked = isinstance(column, Numeric) and len(rows)
            return _with_cells(column, rows, np.array(np.nan)) if is_blanked else column

        return self._stepped(self.base.with_columns(map(known, self.base.columns)))

    @property
    def counts(self) -> RowCounts:
        return self.first.counts

    @property
    def notes(self) -> list[str]:
        return [*self.counts.notes(), *self.remarks]

    def select(self, names: Iterable[str]) -> Self:
        """Only these features. If none of them was imputed, there is one cohort."""
        base = self.base.select(names)
        changes = [{x: own[x] for x in base.table.names if x in own} for own in self.changes]
        return replace(self, base=base, changes=changes)

    def then(self, step: Callable[[Cohort], Cohort]) -> Self:
        return replace(self, steps=(*self.steps, step))

    def with_gates(self, names: Iterable[str]) -> list[str]:
        """The names, after those of the features that say to whom they apply."""
        listed = list(names)
        gates = [self.skipped[name].gate for name in listed if name in self.skipped]
        needed = [x for x in dict.fromkeys(gates) if x not in listed and x in self.base.table.names]
        return self.with_gates([*needed, *listed]) if needed else listed


def are_frames(data: object) -> bool:
    """Whether these are several tables, rather than one table or a list of its rows."""
    if isinstance(data, str | ImputedData) or not isinstance(data, Sequence):
        return isinstance(data, ImputedData)
    return len(data) > 0 and len(getattr(data[0], "shape", ())) == 2


def _group_columns(groups: _Groups) -> list[Column]:
    return [factor for factors in groups.values() for factor in factors]


def _cells(column: Column) -> NDArray[Any]:
    return column.codes if isinstance(column, Factor) else column.values


def _with_cells(column: Column, rows: Ints, values: NDArray[Any]) -> Column:
    cells = _cells(column).copy()
    cells[rows] = values
    return (
        replace(column, codes=cells) if isinstance(column, Factor) else Numeric(column.name, cells)
    )


def _like(first: Factor, other: Column) -> Factor:
    """``other``, coded by the levels of ``first``."""
    if isinstance(other, Factor) and other.levels == first.levels:
        return other
    if isinstance(other, Factor) and set(other.levels) <= set(first.levels):
        return other.recoded(first.levels)
    raise _kind_error(first.name)


def _kind_error(name: str) -> InputError:
    return InputError(
        f"The completed frames differ in the kind or the levels of {name!r}. Impute a factor by "
        "its own levels, and a number by numbers."
    )


def _changed_cells(first: Column, other: Column) -> tuple[Ints, NDArray[Any]]:
    if first.name != other.name or type(first) is not type(other):
        raise _kind_error(first.name)
    cells = _cells(_like(first, other) if isinstance(first, Factor) else other)
    rows = np.flatnonzero(cells != _cells(first)).astype(np.int32)
    return rows, cells[rows]


def _recoded_groups(first: _Groups, other: _Groups) -> _Groups:
    return {role: tuple(map(_like, factors, other[role])) for role, factors in first.items()}


def _refuse_gaps(cohort: Cohort, at: int) -> None:
    if incomplete := [column.name for column in cohort.columns if column.missing.any()]:
        raise InputError(
            f"Completed frame {at + 1} still has missing values in {listing(incomplete)}. Impute "
            "them too, or leave those rows out with missing='drop'."
        )


def _require_same_people(first: Cohort, other: Cohort, at: int) -> None:
    ours, theirs = _fixed_parts(first), _fixed_parts(other)
    for name, values in ours.items():
        if values is not theirs.get(name) and not np.array_equal(values, theirs.get(name, ())):
            raise InputError(
                f"Completed frames 1 and {at + 1} differ in {name}. They must be copies of one "
                "table, in one order, with only the gaps of its features filled; outcomes are "
                "never imputed."
            )


def _fixed_parts(cohort: Cohort) -> dict[str, Any]:
    """What no imputation changes, by the words that an error has for it."""
    outcome = cohort.outcome
    parts: dict[str, Any] = {f"their rows with a known {outcome.name!r}": cohort.rows}
    if isinstance(outcome, TimeToEvent):
        parts[f"the outcome {outcome.name!r}"] = outcome.cause
        parts[f"the time {outcome.time_name!r}"] = outcome.time
        parts["the entry time"] = outcome.entry
    else:
        parts[f"the outcome {outcome.name!r}"] = outcome.y
    parts["their columns"] = cohort.table.names
    parts["the weights or counts"] = cohort.weights.values
    parts |= {"the cluster": cohort.sampling.clusters, "the survey_strata": cohort.sampling.strata}
    if cohort.strata is not None:
        parts[f"the column {cohort.strata.name!r}"] = cohort.strata.codes
    return parts
