"""The strata of a matched design, and how many rows of each class to keep in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from skrisk._data import Column, Factor, Numeric, Table
from skrisk._terms import FactorTerm
from skrisk._text import warn
from skrisk._typing import Bools, Floats, Ints
from skrisk.exceptions import SamplingWarning

_MOST_BINS = 10
_CASES_PER_STRATUM = 5
_FINE_SHARES = np.arange(1, 16) / 16
_TAIL_SHARES = np.array([0.0125, 0.025, 0.05])


@dataclass(frozen=True, eq=False)
class _ByLevel:
    reads: ClassVar[str] = "factor"
    term: FactorTerm

    def __len__(self) -> int:
        return len(self.term.levels)

    def codes(self, column: Column) -> Ints:
        assert isinstance(column, Factor)
        return np.where(column.missing, 0, 1 + self.term.encode(column) if column.levels else 0)

    def to_data(self) -> dict[str, Any]:
        return {"levels": list(self.term.levels), "cuts": None}


@dataclass(frozen=True, eq=False)
class _ByBin:
    reads: ClassVar[str] = "numeric"
    cuts: Floats

    def __len__(self) -> int:
        return len(self.cuts)

    def codes(self, column: Column) -> Ints:
        assert isinstance(column, Numeric)
        return np.where(column.missing, 0, 1 + np.searchsorted(self.cuts, column.values))

    def to_data(self) -> dict[str, Any]:
        return {"levels": None, "cuts": self.cuts.tolist()}


_Rule: TypeAlias = _ByLevel | _ByBin


@dataclass(frozen=True, eq=False)
class Strata:
    """The combinations of levels and bins that the training rows have.

    ``rules`` holds, by column position, a factor's levels or a variable's cut points. A row's code
    is 0 if it is missing, and otherwise counts the levels or bins from 1; a new level comes last.
    """

    names: list[str]
    rules: dict[int, _Rule]
    combinations: Ints

    @classmethod
    def fine_to_coarse(cls, columns: dict[int, Column], is_case: Bools) -> Iterator["Strata"]:
        """Yield ways to stratify, with ever fewer cuts in the tails of binned variables."""
        rules: dict[int, _Rule] = {}
        many_valued: dict[int, Numeric] = {}
        for position, column in columns.items():
            if isinstance(column, Factor):
                rules[position] = _ByLevel(FactorTerm.learn(column))
            elif len(distinct := _distinct(column)) <= _MOST_BINS:
                rules[position] = _ByBin(distinct[:-1] / 2 + distinct[1:] / 2)
            else:
                many_valued[position] = column
        n_exact = prod(
            len(np.unique(rule.codes(columns[at])[is_case])) for at, rule in rules.items()
        )
        for shares in _cut_shares(int(is_case.sum()) / n_exact, len(many_valued)):
            cuts = {at: _ByBin(_cuts(x, is_case, shares)) for at, x in many_valued.items()}
            ordered = {at: (rules | cuts)[at] for at in columns}
            yield cls._among([*columns.values()], ordered)

    @classmethod
    def _among(cls, columns: list[Column], rules: dict[int, _Rule]) -> Self:
        codes = [rule.codes(x) for rule, x in zip(rules.values(), columns, strict=True)]
        distinct = pd.MultiIndex.from_arrays(codes).unique().sort_values()
        return cls([x.name for x in columns], rules, distinct.to_frame().to_numpy(copy=True))

    def finer(self, at: int, table: Table) -> Self:
        """Cut the variable matched in place ``at`` also at the quantiles of all rows."""
        columns, (position, rule) = self.read(table), [*self.rules.items()][at]
        column = columns[at]
        assert isinstance(column, Numeric)
        assert isinstance(rule, _ByBin)
        more = _cuts(column, np.ones(table.n_rows, dtype=bool), _FINE_SHARES)
        return self._among(columns, self.rules | {position: _ByBin(np.union1d(rule.cuts, more))})

    @property
    def sizes(self) -> list[int]:
        """The number of codes of each column."""
        return [2 + len(rule) for rule in self.rules.values()]

    def read(self, table: Table) -> list[Column]:
        return [table.read(position, rule.reads) for position, rule in self.rules.items()]

    def codes(self, table: Table) -> Ints:
        """Shape (n_rows, n_matched)."""
        return np.column_stack([x.codes(table.read(at, x.reads)) for at, x in self.rules.items()])

    def find(self, codes: Ints) -> Ints:
        """Each row's stratum, or -1 for a combination that no training row had."""
        known, asked = (pd.MultiIndex.from_arrays(x.T) for x in (self.combinations, codes))
        return np.asarray(known.get_indexer(asked))

    def of(self, table: Table) -> Ints:
        return self.find(self.codes(table))

    def to_data(self) -> dict[str, Any]:
        columns = [
            {"column": name} | rule.to_data()
            for name, rule in zip(self.names, self.rules.values(), strict=True)
        ]
        return {"columns": columns, "strata": self.combinations.tolist()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any], names: list[str]) -> Self:
        rules: dict[int, _Rule] = {
            names.index(x["column"]): _ByBin(np.array(x["cuts"], dtype=float))
            if x["levels"] is None
            else _ByLevel(FactorTerm(x["column"], tuple(x["levels"]), np.zeros(len(x["levels"]))))
            for x in data["columns"]
        }
        return cls([names[at] for at in rules], rules, np.array(data["strata"], dtype=int))


def _distinct(column: Numeric) -> Floats:
    return np.unique(column.values[~column.missing]).astype(float)


def _cut_shares(n_cases: float, n_columns: int) -> list[Floats]:
    """Where to cut the cases: at deciles, or less finely if strata would hold too few of them."""
    if not n_columns:
        return [np.zeros(0)]
    n_strata = n_cases / _CASES_PER_STRATUM
    n_bins = int(np.clip(n_strata ** (1 / n_columns), 2, _MOST_BINS))
    # Cases and controls differ most inside the open-ended outer bins, so those are split further.
    tails = _TAIL_SHARES[_TAIL_SHARES * n_strata >= n_bins ** (n_columns - 1)]
    return [
        np.concatenate([tails[low:], np.arange(1, n_bins) / n_bins, 1 - tails[high:]])
        for low, high in sorted(product(range(len(tails) + 1), repeat=2), key=sum)
    ]


def _cuts(column: Numeric, is_case: Bools, shares: Floats) -> Floats:
    """Cut at the cases' quantiles, midway between neighbouring values, leaving no bin caseless."""
    cases = column.values[is_case & ~column.missing]
    if not len(cases):
        return np.zeros(0)
    distinct = _distinct(column)
    ranks = np.searchsorted(distinct, cases)
    quantiles, repeats = np.unique(
        np.quantile(ranks, shares, method="lower").astype(int), return_counts=True
    )
    # A value that fills a bin by itself is cut off from below too.
    after = np.union1d(quantiles, quantiles[repeats > 1] - 1)
    cases_below = np.searchsorted(np.sort(ranks), after, side="right")
    after = after[(np.diff(cases_below, prepend=0) > 0) & (cases_below < len(cases))]
    return np.asarray(distinct[after] / 2 + distinct[after + 1] / 2)


@dataclass(frozen=True)
class Allocation:
    """Each row's class and stratum, the class that is matched, and the rows asked by class.

    A class keeps at least ``fewest`` rows in each stratum where it has any.
    """

    codes: Ints
    strata: Ints
    cases: int
    asked: dict[int, int]
    fewest: int = 0

    @cached_property
    def available(self) -> Ints:
        """Rows by class and stratum."""
        shape = (self.codes.max() + 1, self.strata.max() + 1)
        cells = self.codes * shape[1] + self.strata
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    @cached_property
    def wanted(self) -> Ints:
        """Each asked total, shared among strata as the cases are, by largest remainders."""
        wanted, cases = self.available.copy(), self.available[self.cases]
        for code, total in self.asked.items():
            wanted[code], remainders = np.divmod(total * cases, cases.sum())
            wanted[code, np.argsort(-remainders, kind="stable")[: total - wanted[code].sum()]] += 1
        return wanted

    @cached_property
    def quotas(self) -> Ints:
        return np.minimum(np.maximum(self.wanted, self.fewest), self.available)

    @property
    def is_complete(self) -> bool:
        return bool(np.all(self.wanted <= self.available))

    def warn_of_shortage(self, labels: list[object]) -> None:
        for label, quotas, wanted in zip(labels, self.quotas, self.wanted, strict=True):
            if n_short := np.count_nonzero(quotas < wanted):
                warn(
                    f"Class {label!r} has fewer rows than the match needs in {n_short:,} of "
                    f"{np.count_nonzero(wanted):,} strata. All its rows there were taken, which "
                    f"gives {quotas.sum():,} in place of {wanted.sum():,}. For a full match, match "
                    "on fewer columns or ask for fewer controls.",
                    SamplingWarning,
                )
