"""Find codes such as 999 or "?" that stand for missing values."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from skrisk._data.columns import Column, Factor, label_of
from skrisk._data.partitioned import PartitionedTable
from skrisk._data.states import missing_marks
from skrisk._data.table import Table, is_settled
from skrisk._text import listing, warn
from skrisk._typing import Floats
from skrisk.exceptions import InputError, MissingCodeWarning

_HIGH = np.array(
    [7, 8, 9, 9.9, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
    + [10**n - less for n in range(2, 11) for less in (1, 2, 3, 4, 5)]
    + [(10**n - 1) // 9 * digit for n in range(2, 11) for digit in (6, 7, 8)]
)
_LOW = np.concatenate([_HIGH, [1, 2, 3, 4, 5, 6]])
# The rows at the end of a column that show how heavy its tail is.
_TAIL_ROWS = 20
# Minus the log of the chance that such a tail reaches the codes, past which they are refused.
_SURPRISE = 10.0
# Bare models look at about this many cells before they read a column whole.
_PREVIEW_CELLS = 100_000


def suspected_codes(column: Column) -> list[str]:
    """The values that look like codes for a missing answer, and unlike the column's others."""
    if isinstance(column, Factor):
        return missing_marks(column.levels)
    return [label_of(code) for code in _numeric_codes(column.values)]


def _numeric_codes(values: Floats) -> list[np.floating]:
    highest, lowest = (
        np.fmax.reduce(values, initial=-np.inf),
        np.fmin.reduce(values, initial=np.inf),
    )
    if not (_is_code(highest, _HIGH) or _is_code(-lowest, _LOW)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low, high = _n_negative_codes(distinct, counts), len(distinct)
    high -= _n_far_codes(distinct[low:].astype(float), counts[low:], _HIGH)
    if not low:
        low = _n_far_codes(-distinct[:high][::-1].astype(float), counts[:high][::-1], _LOW)
    return [*distinct[:low], *distinct[high:]]


def _is_code(values: Floats | float, codes: Floats) -> np.ndarray:
    """Also as float32 stores it."""
    with np.errstate(over="ignore"):
        return np.isin(np.float32(values), codes.astype(np.float32))


def _n_negative_codes(distinct: Floats, counts: np.ndarray) -> int:
    """Surveys give negative codes to quantities that cannot be negative."""
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    if not len(negative) or len(rest) < 2 or not _is_code(-negative, _LOW).all():
        return 0
    n_rows = counts[: len(negative)].sum()
    if negative[0] == -1:
        # Answers numbered from 1 leave a gap at zero, which a scale through -1 would not.
        is_scale = (len(rest) < 10 and rest[0] != 1) or (rest[0] < 1 and not (rest % 1).any())
    else:
        # A scale or a change runs through zero without a gap, or has many rows below it.
        is_common = n_rows > counts.sum() / 5 or len(negative) > 3
        is_scale = negative[0] > -10 and (-2 in negative or (is_common and len(negative) > 2))
    is_lone = counts[0] < 2 and negative[-1] > -7
    return 0 if is_scale or is_lone or -negative[0] == rest[-1] else len(negative)


def _n_far_codes(distinct: Floats, counts: np.ndarray, codes: Floats) -> int:
    """How many of the highest values are codes that the tail of the others would not reach."""
    run = int(np.argmin(np.append(_is_code(distinct[:1:-1][:12], codes), False)))
    for cut in range(len(distinct) - run, len(distinct)):
        rest, gap = distinct[:cut], distinct[cut] - distinct[cut - 1]
        step = rest[-1] - rest[-2]
        # One digit is a code only above the numbered answers to a question.
        is_answer = step == 1 and np.ptp(rest) == cut - 1 and (distinct[-1] > 7 or gap > 2)
        # Or where it repeats beyond a measurement whose own values hardly do.
        is_spike = (
            counts[cut] > 2 and cut > _TAIL_ROWS and (rest[-_TAIL_ROWS:] % 1 > 0).mean() > 0.7
        )
        if gap < 1.5 * step or (distinct[cut] < 10 and not (is_answer or is_spike)):
            continue
        # Hill's estimate of the tail's weight, plus what so few steps of the scale leave open.
        sizes = distinct - distinct[0] + step
        top = np.repeat(sizes[:cut], np.minimum(counts[:cut], _TAIL_ROWS))[-_TAIL_ROWS:]
        weight = np.log(top / top[0]).mean() + step / top[-1] / np.log(counts[cut - 1] + 2)
        surprise = counts[cut:] * np.log(sizes[cut:] / top[-1]) / weight
        if surprise.sum() > _SURPRISE and surprise[0] > _SURPRISE / 3:
            return len(distinct) - cut
    return 0


def refuse_codes(table: Table, positions: Iterable[int] | None = None) -> None:
    """Refuse suspected codes, unless ``missing_codes`` says that the column has none."""
    for position in range(table.n_columns) if positions is None else positions:
        is_real = table.missing_codes.get(position) == frozenset()
        if is_real or is_settled():
            continue
        if codes := suspected_codes(column := table.column(position, strict=False)):
            given = [*sorted(table.missing_codes.get(position, ())), *codes]
            literal = [code if isinstance(column, Factor) else _literal(code) for code in given]
            raise InputError(
                f"Column {column.name!r} holds {_quoted(column, codes)}, which looks like a code "
                f"for a missing value. If it is, pass missing_codes={ {column.name: literal} }; if "
                f"the values are real, pass missing_codes={ {column.name: []} }."
            )


def warn_of_codes(table: Table, strata: Collection[int] = ()) -> None:
    """For estimators, which take their input literally. Few rows of a large table are read."""
    if table.is_sparse or is_settled():
        return
    if isinstance(table, PartitionedTable):
        table.in_largest(partial(warn_of_codes, strata=strata))
        return
    numbers = np.setdiff1d(np.arange(table.n_columns), table.possible_factors())
    positions = table.possible_factors()
    if len(numbers):
        stride = 1 + table.n_rows // max(64, _PREVIEW_CELLS // len(numbers))
        cells = table.preview(np.arange(0, table.n_rows, stride), numbers)
        ends = _is_code(np.fmax.reduce(cells), _HIGH) | _is_code(-np.fmin.reduce(cells), _LOW)
        # A wide table of genotypes or counts can have thousands of columns that end so.
        positions += [
            int(numbers[at]) for at in np.flatnonzero(ends)[:200] if _numeric_codes(cells[:, at])
        ]
    # Strata may be the IDs of matched sets, which cannot be read as a variable.
    for position in (at for at in positions if at not in strata):
        if codes := suspected_codes(column := table.column(position, strict=False)):
            warn(
                f"Column {column.name!r} holds {_quoted(column, codes)}, which looks like a code "
                "for a missing value, and is used as it stands. If it is one, put a FrameImputer "
                "with missing_codes= before the model.",
                MissingCodeWarning,
            )


def _literal(code: str) -> object:
    return int(code) if code.lstrip("-").isdigit() else float(code) if code[-1:].isdigit() else code


def _quoted(column: Column, codes: list[str]) -> str:
    return listing(codes if isinstance(column, Factor) else map(_literal, codes))
