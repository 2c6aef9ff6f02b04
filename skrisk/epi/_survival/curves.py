"""What Kaplan-Meier and cumulative incidence curves share: risk sets, limits and the test."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, RowCounts
from skrisk._data import read_numbers
from skrisk._inference import ChiSquare, critical_value
from skrisk._inference.life_table import LifeTable
from skrisk._inference.logrank import MAX_DESIGN_GROUPS, expected_events, logrank
from skrisk._outcomes import TIME_TOLERANCE, TimeToEvent, read_moment
from skrisk._sampling import Sampling
from skrisk._text import listing
from skrisk._typing import Floats, VectorLike
from skrisk.epi._descriptive.compare import (
    cohort_notes,
)
from skrisk.exceptions import InputError

# An early event among fewer people than this moves the whole curve by over a tenth.
_FEW_AT_RISK = 10


@dataclass(frozen=True, eq=False)
class Curves(RowCounts):
    """Step functions of time by group."""

    curves: pd.DataFrame
    groups: pd.DataFrame
    logrank: ChiSquare
    time: str
    start: float
    _notes: tuple[str, ...] = field(repr=False)

    #: The columns of ``curves`` with the estimate, and with the chance of no event of any kind.
    _ESTIMATE: ClassVar[str]
    _EVENT_FREE: ClassVar[str]

    def at(self, times: VectorLike) -> pd.DataFrame:
        """Read the curves at given times.

        Parameters
        ----------
        times : number or array-like

        Returns
        -------
        DataFrame
            By group and time: ``at_risk``, the curve, ``se``, ``lower`` and ``upper``. The curve
            is NaN before ``start``, and past a group's last follow-up unless nobody is left.
        """
        asked = read_numbers(times if np.ndim(times) else pd.Series([times]), "times", "days")
        if not (asked.size and asked.min() >= 0):
            raise InputError("times must hold at least one number, and none below zero.")
        names = ["at_risk", self._ESTIMATE, "se", "lower", "upper"]
        table = self.curves[[*names, self._EVENT_FREE]].to_numpy(float)
        steps = self.curves.index.get_level_values("time").to_numpy()
        starts = np.flatnonzero(steps == self.start)[1:]
        parts = zip(np.split(steps, starts), np.split(table, starts), strict=True)
        found = np.vstack([_read_steps(*part, asked) for part in parts])
        index = pd.MultiIndex.from_product([self.groups.index, pd.Index(asked, name="time")])
        return pd.DataFrame(found, index, names).astype({"at_risk": int})

    def at_risk(self, times: VectorLike) -> pd.DataFrame:
        """Count those still followed at given times, with a row per group and a column per time."""
        counts = self.at(times)["at_risk"]
        columns = counts.loc[self.groups.index[0]].index
        return pd.DataFrame(
            counts.to_numpy().reshape(len(self.groups), -1), self.groups.index, columns
        )

    def notes(self) -> list[str]:
        """Say what was left out, how the design enters, and where a curve is unreliable."""
        return list(self._notes)


def _read_steps(steps: Floats, table: Floats, times: Floats) -> Floats:
    """A time that is only a rounding error away from a step is on it."""
    slack = TIME_TOLERANCE * np.minimum(times, np.ptp(steps))
    passed, ahead = (
        np.searchsorted(steps, times + slack, "right"),
        np.searchsorted(steps, times - slack),
    )
    found = table[passed - 1, :-1]
    found[(passed == 0) | ((ahead == len(steps)) & (table[-1, -1] > 0))] = np.nan
    found[:, 0] = np.append(table[:, 0], 0)[ahead] * (passed > 0)
    return found


@dataclass(frozen=True, eq=False)
class Group:
    """One group's life table, with its weights and in people."""

    life: LifeTable
    people: LifeTable
    sampling: Sampling

    def counts(self) -> dict[str, Any]:
        rows = self.people.at_risk, *self.people.ends[[1, 2, 0]]
        names = "at_risk", "events", "competing", "censored"
        return {name: row.round().astype(int) for name, row in zip(names, rows, strict=True)}

    def limits(
        self, free: Floats, variance: Floats, interval: str
    ) -> tuple[Floats, Floats, Floats]:
        """The standard error and 95% limits of a chance of being ``free`` of the event."""
        df = self.sampling.df
        se = np.where((free > 1e-12) & ((df > 0) | (free == 1)), np.sqrt(variance), np.nan) * (
            free < 1
        )
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            reach = np.outer([-1, 1], critical_value(max(df, 1)) * se / free)
            is_log = interval == "log"
            lower, upper = free * np.exp(reach) if is_log else free ** np.exp(reach / np.log(free))
        return se, lower, np.minimum(upper, 1)


class Followed:
    """A cohort's follow-up from ``start`` on, by the groups of its role "by"."""

    def __init__(self, cohort: Cohort, start: object) -> None:
        self.cohort = cohort = cohort.complete(cohort.groups.get("by", ()))
        outcome = cohort.outcome.require(TimeToEvent, "A curve over time")
        self.notes, self.start = cohort_notes(cohort), _read_start(start, outcome)
        if start is not None and not (is_later := outcome.time > self.start).all():
            n_gone = round(float(cohort.weights.people @ ~is_later))
            self.notes.add(f"Left out {n_gone:,} row(s) whose follow-up ends by {self.start:g}.")
            self.cohort = cohort = cohort.take(is_later)
            outcome = outcome.take(is_later)
        self.outcome, self.groups = outcome, cohort.grouping("by")
        self.index = pd.Index(self.groups.levels, name=self.groups.name)
        self.members = list(self._members())
        if self.outcome.entry is not None:
            self._note_thin_starts()

    def _members(self) -> Iterator[Group]:
        weights, sampling = self.cohort.weights.counts, self.cohort.sampling
        people, order = self.cohort.weights.people, np.argsort(self.groups.codes, kind="stable")
        for rows in np.split(order, np.cumsum(self.groups.counts()[:-1]).astype(int)):
            life = LifeTable.of(self.outcome.take(rows), weights[rows], self.start)
            yield Group(life, life.weighted(people[rows]), sampling.take(rows))

    def fields(self, curves: list[dict[str, Any]], **by_group: Any) -> dict[str, Any]:
        """The fields of ``Curves``, from each group's columns and further figures by group."""
        cohort, groups, people = self.cohort, self.groups, self.cohort.weights.people
        steps = [member.life.times for member in self.members]
        labels = self.index.repeat([len(x) for x in steps])
        index = pd.MultiIndex.from_arrays(
            [labels, np.concatenate(steps)], names=[groups.name, "time"]
        )
        columns = {name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]}
        whole = LifeTable.of(self.outcome, cohort.weights.counts, self.start)
        sizes = {
            "n": groups.counts(people).round().astype(int),
            "events": groups.counts(people * self.outcome.y).round().astype(int),
            "expected": expected_events(whole.weighted(people), groups),
        }
        return asdict(cohort.counts) | {
            "curves": pd.DataFrame(columns, index),
            "groups": pd.DataFrame(sizes | by_group, self.index),
            "logrank": self._test(whole),
            "time": self.outcome.time_name,
            "start": self.start,
            "_notes": tuple(self.notes),
        }

    def _test(self, whole: LifeTable) -> ChiSquare:
        sampling, n_groups = self.cohort.sampling, len(self.index)
        if sampling.is_complex and n_groups > MAX_DESIGN_GROUPS:
            self.notes.add(f"No log-rank test: under a design it takes {MAX_DESIGN_GROUPS} groups.")
        elif (
            sampling.is_complex and sampling.domain_sizes(self.groups.codes, n_groups)[0].min() < 2
        ):
            self.notes.add("No log-rank test, and no limits for a group within one cluster.")
        elif n_groups > 1:
            return logrank(whole, self.groups, sampling)
        return ChiSquare()

    def _note_thin_starts(self) -> None:
        """With delayed entry, a few early rows can decide the whole curve."""
        thin, emptied = [], []
        for label, member in zip(self.index, self.members, strict=True):
            at_risk = member.people.at_risk
            is_early = np.arange(len(at_risk)) < at_risk.argmax()
            has_end = member.people.ends[1:].any(axis=0)
            thin += [label] * bool(np.any(is_early & has_end & (at_risk < _FEW_AT_RISK)))
            emptied += [label] * bool(np.any(member.life.survival[:-1] == 0))
        advice = "Pass start= to begin the curves at a time when more have entered."
        if emptied:
            text = (
                f"In {listing(emptied)}, all who were at risk had an event before others entered."
            )
            self.notes.add(f"{text} {advice}", UserWarning)
        elif thin:
            text = f"In {listing(thin)}, early events fall among fewer than {_FEW_AT_RISK} people."
            self.notes.add(f"{text} {advice}")


def _read_start(start: object, outcome: TimeToEvent) -> float:
    if start is None:
        return 0.0
    time = read_moment(start, "start")
    if time >= outcome.time.max():
        raise InputError(
            f"start={time:g} is not before the last follow-up in {outcome.time_name!r}. Choose an "
            "earlier one, in the same unit."
        )
    # A row that ends a rounding error after start ends at it.
    is_close = np.abs(outcome.time - time) <= TIME_TOLERANCE * min(
        time, float(np.ptp(outcome.time))
    )
    return float(outcome.time.max(initial=time, where=is_close))
