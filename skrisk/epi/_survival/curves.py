"""Kaplan-Meier curves of survival, and Aalen-Johansen curves of risk under competing causes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from skrisk._cohort import Cohort, Columns, RowCounts
from skrisk._data import read_numbers
from skrisk._inference import ChiSquare, critical_value
from skrisk._inference.life_table import LifeTable
from skrisk._inference.logrank import (
    MAX_DESIGN_GROUPS,
    MAX_GRAY_GROUPS,
    expected_events,
    gray,
    logrank,
)
from skrisk._options import COLUMNS, FollowUpOptions, documented
from skrisk._outcomes import TIME_TOLERANCE, TimeToEvent, read_moment
from skrisk._sampling import Sampling
from skrisk._text import Noted, issued, listing, require_choice
from skrisk._typing import ColumnKey, Floats, TableLike, VectorLike
from skrisk.epi._descriptive.compare import cohort_notes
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
    passed = np.searchsorted(steps, times + slack, "right")
    ahead = np.searchsorted(steps, times - slack)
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
        """The standard error and confidence limits of a chance of being ``free`` of the event."""
        df = self.sampling.df
        is_known = (free > 1e-12) & ((df > 0) | (free == 1))
        se = np.where(is_known, np.sqrt(variance), np.nan) * (free < 1)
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
        self.whole = LifeTable.of(outcome, cohort.weights.counts, self.start)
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
        sizes = {
            "n": groups.counts(people).round().astype(int),
            "events": groups.counts(people * self.outcome.y).round().astype(int),
            "expected": expected_events(self.whole.weighted(people), groups),
        }
        return asdict(cohort.counts) | {
            "curves": pd.DataFrame(columns, index),
            "groups": pd.DataFrame(sizes | by_group, self.index),
            "logrank": self._test(),
            "time": self.outcome.time_name,
            "start": self.start,
            "_notes": tuple(self.notes),
        }

    def _test(self) -> ChiSquare:
        sampling, n_groups = self.cohort.sampling, len(self.index)
        if sampling.is_complex and n_groups > MAX_DESIGN_GROUPS:
            self.notes.add(f"No log-rank test: under a design it takes {MAX_DESIGN_GROUPS} groups.")
        elif (
            sampling.is_complex and sampling.domain_sizes(self.groups.codes, n_groups)[0].min() < 2
        ):
            self.notes.add("No log-rank test, and no intervals for a group within one cluster.")
        elif n_groups > 1:
            return logrank(self.whole, self.groups, sampling)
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
        advice = "Begin at a time when more have entered, as start= does for a curve."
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
    slack = TIME_TOLERANCE * min(time, float(np.ptp(outcome.time)))
    is_close = np.abs(outcome.time - time) <= slack
    return float(outcome.time.max(initial=time, where=is_close))


@dataclass(frozen=True, eq=False)
class KaplanMeier(Curves):
    """Survival curves by group; without ``by`` there is one group, "all".

    Attributes
    ----------
    curves : DataFrame
        By group and time (``start``, then each time at which a row enters or leaves):
        ``at_risk`` just before it, ``events``, ``censored``, and from then on ``survival``, its
        ``se``, ``lower`` and ``upper``.
    groups : DataFrame
        By group: ``n``, ``events``, ``expected`` (were the hazards equal), and the ``median``
        time with its interval ``lower`` to ``upper``; NaN where a curve stays above one half.
    logrank : ChiSquare
        ``chisq``, ``df`` and ``p``; NaN with fewer than two groups at risk.
    time : str
        The name of the time column.
    start : float
        Where the curves begin.
    n, cases, rows_left_out, cases_left_out : int
    """

    _ESTIMATE = _EVENT_FREE = "survival"


@documented(COLUMNS)
def kaplan_meier(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    start: float | None = None,
    interval: str = "log-log",
    **options: Unpack[FollowUpOptions],
) -> KaplanMeier:
    """Estimate survival by Kaplan and Meier's (1958) product limit, and compare groups.

    Parameters
    ----------
    outcome : str or int
        Whether follow-up ended in the event. For competing causes, use ``cumulative_incidence``.
    start : float, optional
        Begin the curves here, among those without an event by then.
    interval : {"log-log", "log"}, default="log-log"
        The scale of the pointwise 95% intervals, from Greenwood's variance or the design's. R's
        default is "log".

    Returns
    -------
    KaplanMeier

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [1, 2, 2, 3], "died": [1, 1, 0, 1]})
    >>> epi.kaplan_meier(data, "years", "died").at(2)[["at_risk", "survival"]]
                at_risk  survival
    group time
    all   2.0         3       0.5
    """
    require_choice("interval", interval, ("log-log", "log"))
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*estimate_survival(cohort, start, interval))


def estimate_survival(
    cohort: Cohort, start: float | None = None, interval: str = "log-log"
) -> Noted[KaplanMeier]:
    followed = Followed(cohort, start)
    refuse_competing(followed.outcome)
    curves = [_survival(member, interval) for member in followed.members]
    pairs = list(zip(followed.members, curves, strict=True))
    medians = {
        name: [_median(x.life.times, curve[source]) for x, curve in pairs]
        for name, source in {"median": "survival", "lower": "lower", "upper": "upper"}.items()
    }
    return KaplanMeier(**followed.fields(curves, **medians)), followed.notes


def refuse_competing(outcome: TimeToEvent) -> None:
    if outcome.has_competing:
        raise InputError(
            f"The outcome {outcome.name!r} has {len(outcome.causes) + 1} "
            "values, so some rows end in a competing cause, and Kaplan-Meier would overstate the "
            "risk. Use cumulative_incidence. For survival free of every cause, make them one event."
        )


def _survival(group: Group, interval: str) -> dict[str, Any]:
    life, counts = group.life, group.counts()
    del counts["competing"]
    variance = life.jackknife(group.sampling) if group.sampling.is_complex else life.greenwood()
    se, lower, upper = group.limits(life.survival, variance, interval)
    return counts | {"survival": life.survival, "se": se, "lower": lower, "upper": upper}


def _median(times: Floats, curve: Floats) -> float:
    """Where a curve first reaches one half; the middle of a stretch at exactly one half."""
    reached, passed = times[curve <= 0.5 + 1e-9], times[curve < 0.5 - 1e-9]
    if not len(reached):
        return np.nan
    return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


@dataclass(frozen=True, eq=False)
class CumulativeIncidence(Curves):
    """Curves of risk by group; without ``by`` there is one group, "all".

    Attributes
    ----------
    curves : DataFrame
        By group and time (``start``, then each time at which a row enters or leaves):
        ``at_risk`` just before it, ``events``, ``competing`` events, ``censored``, and from then
        on the ``incidence``, its ``se``, ``lower`` and ``upper``, and ``event_free``, the chance
        of no event of any cause.
    groups : DataFrame
        By group: ``n``, ``events``, ``expected`` (were the hazards equal) and ``competing``.
    logrank : ChiSquare
        The test that the event's cause-specific hazard is the same in all groups.
    gray : ChiSquare
        Gray's (1988) test that its cumulative incidence is, as by R's ``cuminc``: ``chisq``, ``df``
        and ``p``. The curves can differ through a competing cause alone. NaN above 20 groups.
    time : str
        The name of the time column.
    start : float
        Where the curves begin.
    n, cases, rows_left_out, cases_left_out : int
    """

    gray: ChiSquare

    _ESTIMATE, _EVENT_FREE = "incidence", "event_free"


@documented(COLUMNS)
def cumulative_incidence(
    data: TableLike,
    time: ColumnKey,
    outcome: ColumnKey,
    by: Columns | None = None,
    *,
    start: float | None = None,
    **options: Unpack[FollowUpOptions],
) -> CumulativeIncidence:
    """Estimate the risk of the event by Aalen and Johansen's (1978) method.

    Standard errors are the infinitesimal jackknife's, as in R's ``survfit``, and the pointwise 95%
    intervals are made on the complementary log-log scale. Without a competing cause, the risk is
    one minus Kaplan-Meier's survival.

    Parameters
    ----------
    start : float, optional
        Begin the curves here, among those without an event by then.

    Returns
    -------
    CumulativeIncidence

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import epi
    >>> data = pd.DataFrame({"years": [1, 2, 3, 4], "status": [2, 1, 0, 1]})
    >>> epi.cumulative_incidence(data, "years", "status").at(3)[["at_risk", "incidence"]]
                at_risk  incidence
    group time
    all   3.0         2       0.25
    """
    cohort = Cohort.from_roles(data, outcome=outcome, time=time, groups={"by": by}, **options)
    return issued(*estimate_incidence(cohort, start))


def estimate_incidence(cohort: Cohort, start: float | None = None) -> Noted[CumulativeIncidence]:
    followed = Followed(cohort, start)
    curves = [_incidence(member) for member in followed.members]
    competing = [curve["competing"].sum() for curve in curves]
    fields, test = followed.fields(curves, competing=competing), ChiSquare()
    if fields["logrank"].df and len(curves) <= MAX_GRAY_GROUPS:
        test = gray(followed.whole, followed.groups, followed.cohort.sampling)
    return CumulativeIncidence(**fields, gray=test), followed.notes


def _incidence(group: Group) -> dict[str, Any]:
    life = group.life
    se, lower, upper = group.limits(1 - life.incidence, life.jackknife(group.sampling), "log-log")
    estimates = {"incidence": life.incidence, "se": se, "lower": 1 - upper, "upper": 1 - lower}
    return group.counts() | estimates | {"event_free": life.survival}
