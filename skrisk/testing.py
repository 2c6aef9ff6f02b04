"""Hypothesis strategies for cohorts, to test code that takes a table and an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skrisk._outcomes import follow_up as followed
from skrisk._typing import Floats, Ints
from skrisk.exceptions import InputError

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError(
        "skrisk.testing needs Hypothesis. Install it with: pip install hypothesis"
    ) from error

__all__ = ["COLUMN_KINDS", "SimulatedCohort", "cohorts"]

#: The kinds of ordinary column, simplest first.
COLUMN_KINDS = ("float", "integer", "boolean", "text", "category", "score", "code", "year", "flag")
_DEGENERATE_KINDS = ("constant", "one_level", "copy", "separating", "rare", "tiny", "huge", "far")
_LEVELS = np.array(["a", "b", "c", "d"])
_CODES = np.array([6, 1, 36, 12, 48, 2])
# Shrinking can take out each of so many rows singly, and in longer tables every so-manieth.
_REMOVABLE_ROWS = 64


class SimulatedCohort(tuple[pd.DataFrame, Any]):
    """What :func:`cohorts` draws. It unpacks to ``X, y``, and prints as one table.

    Attributes
    ----------
    X : DataFrame
        Columns named by kind and position.
    y : Series or structured array
        0 and 1, or the outcome of a follow-up.
    fit_params : dict
        ``sample_weight`` and ``cluster``, if they were asked for.
    data : DataFrame
        All of these as columns, for the tables: ``y``, and ``time``, ``entry``, ``sample_weight``
        and ``cluster`` if there are any. With follow-up, ``y`` is 2 for a competing cause.
    """

    X: pd.DataFrame
    y: pd.Series | NDArray[np.void]
    fit_params: dict[str, NDArray[Any]]
    data: pd.DataFrame

    @classmethod
    def _of(cls, X: pd.DataFrame, roles: dict[str, NDArray[Any]]) -> Self:
        y = pd.Series(roles["y"], name="y")
        if "time" in roles:
            y = followed(roles["time"], roles["y"], event=1, censored=0, entry=roles.get("entry"))
        cohort = cls((X, y))
        cohort.X, cohort.y, cohort.data = X, y, X.assign(**roles)
        cohort.fit_params = {x: roles[x] for x in ("sample_weight", "cluster") if x in roles}
        return cohort

    def __repr__(self) -> str:
        return f"\n{self.data.to_string(max_rows=60)}\n"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))


def cohorts(
    *,
    min_rows: int = 10,
    max_rows: int = 100,
    min_columns: int = 1,
    max_columns: int = 5,
    prevalence: float | tuple[float, float] = (0.1, 0.5),
    min_cases: int = 1,
    kinds: Sequence[str] = COLUMN_KINDS,
    missing: bool = False,
    degenerate: bool = False,
    follow_up: bool = False,
    competing: bool = False,
    entry: bool = False,
    weights: bool = False,
    clusters: bool = False,
) -> st.SearchStrategy[SimulatedCohort]:
    """Draw simulated cohorts, which shrink to a few rows and columns of short values.

    Parameters
    ----------
    min_rows, max_rows : int, default=10, 100
        The range of the number of rows; at least 2.
    min_columns, max_columns : int, default=1, 5
        The range of the number of columns; at least 1.
    prevalence : float or (float, float), default=(0.1, 0.5)
        The share of cases, or its range. It is rounded to whole rows, leaving at least one
        control.
    min_cases : int, default=1
        The least number of cases or events. Cohorts get enough rows to hold them.
    kinds : sequence of str, default=COLUMN_KINDS
        Any of "float", "integer", "boolean", "text", "category", "score" (0 to 7, mostly low),
        "code" (whole numbers that stand for categories), "year" (a calendar year) and "flag" (1
        in about 4% of the rows). A column may be related to the outcome.
    missing : bool, default=False
        Let a column lack some or all of its values. Integers and booleans then become nullable.
    degenerate : bool, default=False
        Also draw columns that are constant, have one level, copy another, separate the classes,
        are non-zero in one row, have a scale of 1e-8 or 1e8, or have a mean of 1e9.
    follow_up : bool, default=False
        Make ``y`` a time to an event, in whole numbers, so with ties.
    competing, entry : bool, default=False
        With ``follow_up``, end some rows by a competing cause; let some enter late.
    weights : bool, default=False
        Add sampling weights, which are smaller for cases.
    clusters : bool, default=False
        Put the rows in at least two clusters, of up to five rows that resemble each other.

    Returns
    -------
    SearchStrategy of SimulatedCohort
        Each unpacks to ``X, y``, and has any weights and clusters in ``fit_params``.

    Examples
    --------
    >>> from hypothesis import find
    >>> from skrisk.testing import cohorts
    >>> X, y = find(cohorts(prevalence=0.2), lambda cohort: True)
    >>> X.shape, int(y.sum())
    ((10, 1), 2)
    """
    low, high = prevalence if isinstance(prevalence, Sequence) else (prevalence, prevalence)
    if not 0 < low <= high < 1:
        raise InputError(f"prevalence must lie between 0 and 1, lowest first, not {prevalence!r}.")
    if not (2 <= min_rows <= max_rows and 1 <= min_columns <= max_columns):
        raise InputError(
            "cohorts needs 2 <= min_rows <= max_rows and 1 <= min_columns <= max_columns, but got "
            f"{min_rows} to {max_rows} rows and {min_columns} to {max_columns} columns."
        )
    if not kinds or not set(kinds) <= set(COLUMN_KINDS):
        raise InputError(f"kinds must list some of {COLUMN_KINDS}, not {kinds!r}.")
    least_rows = min_rows if min_cases == 1 else max(min_rows, ceil(min_cases / high))
    if not (min_cases >= 1 and least_rows <= max_rows):
        raise InputError(
            f"min_cases must be at least 1, and fit in {max_rows} rows at a prevalence of {high}, "
            f"but is {min_cases}. Change it, or raise max_rows or prevalence."
        )
    if (competing or entry) and not follow_up:
        raise InputError("competing and entry describe a follow-up. Pass follow_up=True too.")
    seed = st.integers(0, 2**16)
    column = st.tuples(
        st.sampled_from([*kinds, *(_DEGENERATE_KINDS if degenerate else ())]),
        st.sampled_from([0.0, 0.5, 1.0, -1.0]),
        st.sampled_from([0.0, 0.0, 0.0, 0.1, 0.5, 1.0] if missing else [0.0]),
        seed,
    )
    # With a seed of its own, a column keeps its cells when shrinking takes another one out.
    distinct_columns = st.lists(
        column, min_size=min_columns, max_size=max_columns, unique_by=itemgetter(-1)
    )

    @st.composite
    def simulated_cohorts(draw: st.DrawFn) -> SimulatedCohort:
        columns = draw(distinct_columns)
        share, rows = draw(st.floats(low, high)), _NumberedRows.draw(draw, least_rows, max_rows)
        n_rows = len(rows.numbers)
        y = 1 * (rows.ranks("y") < np.clip(round(share * n_rows), min_cases, n_rows - 1))
        roles: dict[str, NDArray[Any]] = {"y": y}
        if follow_up:
            roles |= _times(rows, y, competing, entry)
        if weights:
            roles["sample_weight"] = 0.5 + (2 - y) * (rows.ranks("weight") % 4)
        if clusters:
            roles["cluster"] = np.arange(n_rows) // min(draw(st.integers(2, 5)), n_rows // 2)
        return SimulatedCohort._of(_features(rows, columns, y, roles.get("cluster")), roles)

    return simulated_cohorts()


@dataclass(frozen=True)
class _NumberedRows:
    """Numbered rows, whose cells stay as they are when shrinking takes other rows or columns out.

    Cells come from seeds: drawn one by one, they would be mostly ties, and slow to shrink.
    """

    numbers: Ints
    seed: int

    @classmethod
    def draw(cls, draw: st.DrawFn, least: int, most: int) -> Self:
        seed, n_rows = draw(st.integers(0, 2**16)), draw(st.integers(least, most))
        # A row stays unless it draws 0, which is rare but is what shrinking tries.
        stays = [draw(st.integers(0, 99)) > 0 for _ in range(min(n_rows, _REMOVABLE_ROWS))]
        is_kept = np.resize(stays, n_rows)
        kept_first = np.argsort(~is_kept, kind="stable")
        return cls(np.sort(kept_first[: max(least, is_kept.sum())]), seed)

    def normal(self, purpose: str) -> Floats:
        rng = np.random.default_rng([self.seed, *purpose.encode()])
        return rng.normal(size=int(self.numbers[-1]) + 1)[self.numbers]

    def ranks(self, purpose: str) -> Ints:
        return np.argsort(np.argsort(self.normal(purpose)))


def _times(rows: _NumberedRows, y: Ints, competing: bool, entry: bool) -> dict[str, NDArray[Any]]:
    time = np.ceil(np.exp(2.5 + 0.7 * rows.normal("time") - 0.5 * y)).astype(int)
    roles: dict[str, NDArray[Any]] = {"time": time}
    if competing:
        others = np.where(y, np.inf, rows.normal("cause"))
        roles["y"] = np.where(others <= max(others.min(), -0.5), 2, y)
    if entry:
        roles["entry"] = time // 3 * (rows.normal("entry") > 0)
    return roles


def _features(
    rows: _NumberedRows,
    columns: list[tuple[str, float, float, int]],
    y: Ints,
    clusters: Ints | None,
) -> pd.DataFrame:
    X: dict[str, pd.Series] = {}
    for position, (kind, effect, missing_share, seed) in enumerate(columns):
        purpose = str(seed)
        latent = rows.normal(purpose)
        if clusters is not None:
            latent = 0.8 * latent + 0.6 * rows.normal(f"cluster {purpose}")[clusters]
        is_copy = kind == "copy" and X
        values = [*X.values()][-1] if is_copy else pd.Series(_values(kind, latent + effect * y, y))
        if missing_share:
            nullable = {"i": "Int64", "b": "boolean"}.get(values.dtype.kind, values.dtype)
            is_missing = rows.ranks(f"gaps {purpose}") < missing_share * len(y)
            values = values.astype(nullable).mask(is_missing)
        X[f"{kind}_{position}"] = values
    return pd.DataFrame(X)


def _values(kind: str, latent: Any, y: Any) -> Any:
    numbers, labels = latent.round(2), _LEVELS[np.digitize(latent, [-0.5, 0.3, 1.2])]
    return {
        "float": numbers,
        "integer": (50 + 10 * latent).astype(int),
        "boolean": latent > 0.3,
        "text": labels,
        "category": pd.Categorical(labels, categories=_LEVELS[::-1]),
        "score": np.clip(np.round(1.5 + 2 * latent), 0, 7).astype(int),
        "code": _CODES[np.digitize(latent, [-1, -0.5, 0, 0.5, 1])],
        "year": (2007 + 6 * latent).astype(int),
        "flag": (latent >= np.quantile(latent, 0.96)).astype(int),
        "constant": np.full(len(y), 0.1),
        "one_level": np.full(len(y), "a"),
        "copy": numbers,
        "separating": y.astype(float),
        "rare": (np.arange(len(y)) == latent.argmax()).astype(int),
        "tiny": numbers * 1e-8,
        "huge": numbers * 1e8,
        "far": numbers + 1e9,
    }[kind]
