"""Find candidates that only restate the outcome, such as a cause of death."""

from collections.abc import Iterable

import numpy as np

from skrisk._data import Column, Factor
from skrisk._outcomes import Binary, TimeToEvent
from skrisk._typing import Bools

# Fewer rows on either side could look so by chance.
_LEAST_ROWS = 10
# Room for slips in the records: a recorded cause of death for somebody who is alive.
_SLIPS = 0.02


def restatements(columns: Iterable[Column], outcome: Binary | TimeToEvent) -> dict[str, str]:
    """By column, why it is a consequence of the outcome and no risk factor."""
    sides = {"cases": outcome.is_case, "those without the event": ~outcome.is_case}
    if isinstance(outcome, TimeToEvent) and outcome.has_competing:
        sides["those whose follow-up ended in an event"] = outcome.cause > 0
    reasons = {}
    for column in columns:
        for who, rows in sides.items():
            if reason := _reason(column, rows, who):
                reasons[column.name] = reason
                break
    return reasons


def _reason(column: Column, rows: Bools, who: str) -> str | None:
    if _is_confined(~column.missing, rows, least_share=0.2):
        return f"It is recorded almost only for {who}, so it follows from the outcome."
    # The others may share one filler, such as 0 or "alive", in place of a blank.
    values = column.codes if isinstance(column, Factor) else column.values
    if (~rows).any():
        others = np.sort(values[np.flatnonzero(~rows)[:101]])
        if _is_confined((values != others[len(others) // 2]) & ~column.missing, rows, 0.95):
            return f"It sets {who} apart almost without exception, so it restates the outcome."
    return None


def _is_confined(is_set: Bools, rows: Bools, least_share: float) -> bool:
    """Whether at least this share of ``rows`` has a value, and next to none of the others."""
    n_rows, n_inside = np.count_nonzero(rows), np.count_nonzero(is_set & rows)
    n_others, n_outside = len(rows) - n_rows, np.count_nonzero(is_set) - n_inside
    if (
        n_inside < max(_LEAST_ROWS, least_share * n_rows)
        or n_others * n_inside < _LEAST_ROWS * n_rows
    ):
        return False
    return bool(n_outside / n_others <= _SLIPS * n_inside / n_rows and n_outside <= n_inside / 4)
