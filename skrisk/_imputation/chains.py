"""Plan the multiple imputation of a cohort, and run a chain for each imputation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import ceil, log
from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from skrisk._checks import Skipped, find_skipped
from skrisk._cohort import Cohort
from skrisk._imputation.equations import Equations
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


class Chains:
    """Each chain has its own seed, so it gives the same imputation whenever it is run.

    Attributes
    ----------
    cohort : Cohort
        The rows that are completed: those given, or one for each person if rows had counts.
    skipped : list of Skipped
        The blanks that do not apply, which are the same in every imputation.
    imputed, missing : lists
        The incomplete columns, and the rows in which each is imputed.
    n_missing : dict
        By column, the number of imputed cells.
    seeds : array of int
        One for each imputation. With nothing to impute, "auto" makes one.
    """

    def __init__(
        self,
        cohort: Cohort,
        *,
        splines: Iterable[str] = (),
        interactions: Iterable[Sequence[str]] = (),
        n_imputations: int | str = "auto",
        n_sweeps: int | str = "auto",
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        asked = _read_count(n_imputations, "n_imputations"), _read_count(n_sweeps, "n_sweeps")
        _refuse_unobserved(cohort)
        if (cohort.weights.people != 1).any() and any(x.missing.any() for x in cohort.columns):
            cohort = _split_into_people(cohort)
        self.cohort, self._verbose = cohort, verbose
        groups = {x.name: x for factors in cohort.groups.values() for x in factors}
        columns = list(({x.name: x for x in cohort.columns} | groups).values())
        with serial_blas():
            skipped = find_skipped(columns, cohort.weights.values)
            self.skipped = skipped = [x for x in skipped if x.column not in groups]
            self._equations = Equations(cohort, columns, skipped, list(splines), list(interactions))
            if targets := self._equations.targets:
                with self._progress("Choosing predictors", 2 * len(targets) - 1) as bar:
                    self._equations.plan.choose_predictors(targets, bar.update)
        self.imputed = [self._equations.columns[target.position] for target in targets]
        self.missing = [target.missing for target in targets]
        self.n_missing = {
            target.variable.name: round(cohort.weights.people[target.missing].sum())
            for target in sorted(targets, key=lambda target: target.position)
        }
        share = max(
            (len(x.missing) / (cohort.n_rows - len(x.not_asked)) for x in targets), default=0
        )
        n_copies = asked[0] or _enough_imputations(share, cohort.n_rows * len(columns))
        self.seeds = check_random_state(random_state).randint(2**31 - 1, size=n_copies)
        # Each sweep leaves about the missing share of the start's error.
        enough = 1 if len(targets) < 2 else min(max(ceil(log(0.002) / log(share)), 3), 10)
        self._n_sweeps = asked[1] or enough
        n_bytes = np.min_scalar_type(cohort.n_rows).itemsize * sum(map(len, self.missing))
        room = max(_KEPT_BYTES_PER_CELL * cohort.n_rows * len(columns), _FEWEST_KEPT_BYTES)
        self.n_kept = min(room // max(n_bytes, 1), n_copies)
        self._kept: dict[int, list[Ints]] = {}
        self._traces: dict[int, Floats] = {}

    def donors(self, at: int) -> list[Ints]:
        """For each of ``imputed``, the rows whose values it takes in one imputation."""
        if at in self._kept:
            return self._kept[at]
        label, rng = f"Imputation {at + 1}/{len(self.seeds)}", np.random.default_rng(self.seeds[at])
        with serial_blas(), self._progress(label, self._n_sweeps * len(self.imputed)) as bar:
            donors, self._traces[at] = self._equations.run(self._n_sweeps, rng, bar.update)
        if len(self._kept) < self.n_kept:
            self._kept[at] = donors
        return donors

    def run(self, n_chains: int) -> list[list[Ints]]:
        """The ``donors`` of the first so many imputations, on several threads."""
        with serial_blas():
            pays = self.cohort.n_rows >= LONG_ROWS
            return list(in_order(self.donors, range(n_chains), pays=pays))

    def completed(self, donors: list[Ints]) -> Cohort:
        columns = self._equations.completed(donors)
        return self.cohort.with_columns(columns[: self.cohort.table.n_columns])

    def traces(self) -> pd.DataFrame:
        """The mean and standard deviation of the imputed values or codes after each sweep."""
        imputations, order = range(len(self.seeds)), [x.name for x in self.imputed]
        for at in set(imputations) - set(self._traces):
            self.donors(at)
        places = map(order.index, self.n_missing)
        shown = [at for at in places if len(self.missing[at]) >= _FEWEST_TRACED]
        index = pd.MultiIndex.from_product(
            [[order[at] for at in shown], np.add(imputations, 1), range(1, self._n_sweeps + 1)],
            names=["variable", "imputation", "sweep"],
        )
        values = np.stack([self._traces[at] for at in imputations], axis=1)[shown]
        return pd.DataFrame(values.reshape(-1, 2), index, ["mean", "sd"]).reset_index()

    def _progress(self, label: str, total: int) -> tqdm:
        return tqdm(desc=label, total=total, unit="model", disable=not self._verbose)


def imputation_notes(
    skipped: Iterable[Skipped], n_missing: Mapping[str, int], n_imputations: int
) -> list[str]:
    """``n_missing`` is empty where the imputations were made elsewhere."""
    notes = [x.note for x in skipped]
    if worst := sorted(n_missing, key=lambda name: -n_missing[name]):
        notes.append(
            f"{sum(n_missing.values()):,} missing value(s) in {listing(worst)} were imputed "
            f"{n_imputations} times by chained equations, assuming that they are missing at random."
        )
    elif n_imputations > 1:
        notes.append(f"Estimates are pooled over {n_imputations} imputations by Rubin's rules.")
    return notes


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


def _split_into_people(cohort: Cohort) -> Cohort:
    """People who share a row do not share its missing value."""
    counts = cohort.weights.values
    size = max(1, ceil(counts.sum() / max(_MOST_SPLIT_ROWS, 4 * len(counts))))
    n_pieces = np.ceil(counts / size).astype(int)
    rows = np.repeat(np.arange(len(counts)), n_pieces)
    pieces = np.full(len(rows), float(size))
    pieces[np.cumsum(n_pieces) - 1] = counts - size * (n_pieces - 1)
    split = cohort.take(rows)
    return replace(split, sampling=split.sampling.with_weights(pieces))


def _refuse_unobserved(cohort: Cohort) -> None:
    """Seen in cases or controls alone, a column's draws would show a precise ratio of 1."""
    if empty := [column.name for column in cohort.columns if column.missing.all()]:
        raise InputError(
            f"Column {listing(empty)} has no observed value, so it cannot be imputed. Drop it."
        )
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
