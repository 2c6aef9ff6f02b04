"""Multiple imputation of a cohort, as a sequence of completed cohorts that are made on demand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil, log
from numbers import Integral
from typing import overload

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from skrisk._cohort import Cohort
from skrisk._data import Column
from skrisk._imputation.chain import ChainEnd, Equations
from skrisk._imputation.skipped import Skipped, find_skipped
from skrisk._solvers.threads import LONG_ROWS, in_order, serial_blas
from skrisk._text import listing
from skrisk._typing import Floats, Ints, Seed
from skrisk.exceptions import InputError

MOST_IMPUTATIONS = 1000
# Finished chains are kept in up to two bytes for each cell of the table; the rest are run again.
_KEPT_BYTES_PER_CELL = 2
_FEWEST_KEPT_BYTES = 1 << 19
_LARGE_TABLE_CELLS = 2_000_000
# Counted rows are split into about so many at most, which then still stand for several people.
_MOST_SPLIT_ROWS = 200_000
# The mean of fewer imputed values would come close to showing a participant's.
_FEWEST_TRACED = 5


class Imputations(Sequence[Cohort]):
    """Completed copies of ``cohort``. Each has its own seed, so it is the same whenever it is made.

    Attributes
    ----------
    cohort : Cohort
        The rows that are completed: those given, or one for each person if rows had counts.
    skipped : list of Skipped
        The blanks that do not apply, which are the same in every copy.
    n_missing : dict
        By column, the number of imputed cells.
    """

    def __init__(
        self,
        cohort: Cohort,
        equations: Equations,
        skipped: list[Skipped],
        seeds: Ints,
        n_sweeps: int,
        verbose: bool,
    ) -> None:
        self.cohort, self.skipped, self.n_sweeps = cohort, skipped, n_sweeps
        self._equations, self._seeds, self._verbose = equations, seeds, verbose
        people = cohort.weights.people
        by_position = sorted(equations.targets, key=lambda target: target.position)
        self.n_missing = {x.variable.name: round(people[x.missing].sum()) for x in by_position}
        n_bytes = np.min_scalar_type(cohort.n_rows).itemsize
        n_bytes *= sum(len(target.missing) for target in by_position)
        room = _KEPT_BYTES_PER_CELL * cohort.n_rows * len(equations.columns)
        self._n_kept = max(room, _FEWEST_KEPT_BYTES) // max(n_bytes, 1)
        self._kept: dict[int, ChainEnd] = {}
        self._traces: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self._seeds)

    @overload
    def __getitem__(self, index: int) -> Cohort: ...
    @overload
    def __getitem__(self, index: slice) -> list[Cohort]: ...
    def __getitem__(self, index: int | slice) -> Cohort | list[Cohort]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        columns = self._equations.completed(self._chain(index))
        return self.cohort.with_columns(columns[: self.cohort.table.n_columns])

    def __iter__(self) -> Iterator[Cohort]:
        return (self[at] for at in range(len(self)))

    def donors(self, index: int) -> dict[str, tuple[Ints, Ints]]:
        """By column, the rows that were imputed and the rows whose values they took."""
        pairs = zip(self._equations.targets, self._chain(index).donors, strict=True)
        return {target.variable.name: (target.missing, donors) for target, donors in pairs}

    def prepare(self) -> None:
        """Run now as many chains as will be kept."""
        with serial_blas():
            chains = range(min(len(self), self._n_kept))
            list(in_order(self._chain, chains, pays=self.cohort.n_rows >= LONG_ROWS))

    def _chain(self, index: int) -> ChainEnd:
        index = range(len(self))[index]
        if index in self._kept:
            return self._kept[index]
        rng, label = (
            np.random.default_rng(self._seeds[index]),
            f"Imputation {index + 1}/{len(self)}",
        )
        total = self.n_sweeps * len(self._equations.targets)
        with serial_blas(), _progress(label, total, self._verbose) as bar:
            chain = self._equations.run(self.n_sweeps, rng, bar.update)
        self._traces[index] = chain.trace
        if len(self._kept) < self._n_kept:
            self._kept[index] = chain
        return chain

    @property
    def chains(self) -> pd.DataFrame:
        """The mean and standard deviation of the imputed values or codes after each sweep."""
        traces = [
            self._traces[at] if at in self._traces else self._chain(at).trace
            for at in range(len(self))
        ]
        targets = self._equations.targets
        shown = [at for at, target in enumerate(targets) if len(target.missing) >= _FEWEST_TRACED]
        shown.sort(key=lambda at: targets[at].position)
        names = [targets[at].variable.name for at in shown]
        index = pd.MultiIndex.from_product(
            [names, range(1, len(self) + 1), range(1, self.n_sweeps + 1)],
            names=["variable", "imputation", "sweep"],
        )
        values = np.stack(traces, axis=1)[shown].reshape(-1, 2)
        return pd.DataFrame(values, index, ["mean", "sd"]).reset_index()

    @property
    def notes(self) -> list[str]:
        notes = [skipped.note for skipped in self.skipped]
        if self.n_missing:
            worst = sorted(self.n_missing, key=lambda name: -self.n_missing[name])
            notes.append(
                f"{sum(self.n_missing.values()):,} missing value(s) in {listing(worst)} were "
                f"imputed {len(self)} times by chained equations, assuming that they are missing "
                "at random."
            )
        return notes


def impute_cohort(
    cohort: Cohort,
    *,
    splines: Iterable[str] = (),
    interactions: Iterable[Sequence[str]] = (),
    auxiliary: Iterable[Column] = (),
    n_imputations: int | str = "auto",
    n_sweeps: int | str = "auto",
    random_state: Seed = 0,
    verbose: bool = False,
) -> Imputations:
    """Plan the imputation of a cohort's features. Without gaps to draw, "auto" is one copy."""
    asked = _read_count(n_imputations, "n_imputations"), _read_count(n_sweeps, "n_sweeps")
    columns = [*cohort.columns, *auxiliary]
    if empty := [column.name for column in columns if column.missing.all()]:
        raise InputError(
            f"Column {listing(empty)} has no observed value, so it cannot be imputed. Drop it."
        )
    _refuse_one_sided(cohort)
    if (cohort.weights.people != 1).any() and any(column.missing.any() for column in columns):
        cohort, rows = _split_into_people(cohort)
        columns = [column.take(rows) for column in columns]
    groups = [factor for factors in cohort.groups.values() for factor in factors]
    columns = list({column.name: column for column in [*columns, *groups]}.values())
    with serial_blas():
        names = {factor.name for factor in groups}
        skipped = [x for x in find_skipped(columns, cohort.weights.values) if x.column not in names]
        equations = Equations(cohort, columns, skipped, list(splines), list(interactions))
        if targets := equations.targets:
            with _progress("Choosing predictors", 2 * len(targets) - 1, verbose) as bar:
                equations.plan.choose_predictors(targets, bar.update)
    share = max((len(x.missing) / (cohort.n_rows - len(x.not_asked)) for x in targets), default=0)
    n_copies = asked[0] or _enough_imputations(share, cohort.n_rows * len(columns))
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_copies)
    # Each sweep leaves about the missing share of the start's error.
    enough = 1 if len(targets) < 2 else min(max(ceil(log(0.002) / log(share)), 3), 10)
    return Imputations(cohort, equations, skipped, seeds, asked[1] or enough, verbose)


def _read_count(value: object, name: str) -> int | None:
    if isinstance(value, str) and value == "auto":
        return None
    is_count = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_count and 1 <= (count := int(value)) <= MOST_IMPUTATIONS):  # type: ignore[call-overload]
        raise InputError(
            f"{name} must be 'auto' or a whole number from 1 to {MOST_IMPUTATIONS:,}, not "
            f"{value!r}."
        )
    return int(count)


def _enough_imputations(share: float, n_cells: int) -> int:
    """One for each percent that is missing, after White, Royston and Wood (2011)."""
    if not share:
        return 1
    count = min(max(round(100 * share), 10), 40)
    return count if n_cells <= _LARGE_TABLE_CELLS else count // 2


def _split_into_people(cohort: Cohort) -> tuple[Cohort, Ints]:
    """People who share a row do not share its missing value."""
    counts = cohort.weights.values
    size = max(1, ceil(counts.sum() / max(_MOST_SPLIT_ROWS, 4 * len(counts))))
    n_pieces = np.ceil(counts / size).astype(int)
    rows = np.repeat(np.arange(len(counts)), n_pieces)
    pieces = np.full(len(rows), float(size))
    pieces[np.cumsum(n_pieces) - 1] = counts - size * (n_pieces - 1)
    split = cohort.take(rows)
    return replace(split, weights=replace(split.weights, values=pieces)), rows


def _progress(label: str, total: int, verbose: bool) -> tqdm:
    return tqdm(desc=label, total=total, unit="model", disable=not verbose)


def _refuse_one_sided(cohort: Cohort) -> None:
    """Draws would copy the other side's values, and so show a precise ratio of 1."""
    has_event = cohort.outcome.events > 0
    for column in cohort.columns:
        known = ~column.missing
        for rows, who in (has_event, "with"), (~has_event, "without"):
            # With few rows on that side it may be chance, and their interval is wide anyway.
            if not (known & rows).any() and rows.sum() * known.sum() >= 10 * (~rows).sum():
                raise InputError(
                    f"Column {column.name!r} has no observed value in any row {who} the event, so "
                    "its link to the outcome is unknown and it cannot be imputed. Drop it."
                )
