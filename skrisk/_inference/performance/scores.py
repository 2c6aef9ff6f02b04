"""Read the predictions that are to be judged."""

from numbers import Real

import numpy as np

from skrisk._data import Numeric, read_vector
from skrisk._typing import Bools, Floats, VectorLike
from skrisk.exceptions import InputError


def read_score(score: VectorLike, name: str, n_rows: int) -> Floats:
    if getattr(score, "shape", ())[1:] == (2,):
        raise InputError(
            f"{name} has two columns. Pass only the event's, such as predict_proba(X)[:, 1]."
        )
    column = read_vector(score, name, "numeric")
    assert isinstance(column, Numeric)
    require_complete(column.missing, name, n_rows)
    return np.asarray(column.values, dtype=float)


def read_risk(risk: VectorLike, name: str, n_rows: int) -> Floats:
    values = read_score(risk, name, n_rows)
    if values.min() < 0 or values.max() > 1:
        raise InputError(
            f"{name} must hold probabilities, but runs from {values.min():g} to {values.max():g}. "
            "Pass the event's column of predict_proba."
        )
    return values


def require_complete(missing: Bools, name: str, n_rows: int) -> None:
    if len(missing) != n_rows:
        raise InputError(
            f"{name} has {len(missing):,} values and y has {n_rows:,}. Give one per row."
        )
    if missing.any():
        raise InputError(f"{name} is missing (NaN) in {missing.sum():,} row(s). Drop those rows.")


def require_upper_quantile(quantile: object) -> None:
    if not (isinstance(quantile, Real) and 0.5 <= float(quantile) < 1):
        raise InputError(
            f"quantile must be at least 0.5 and below 1, not {quantile!r}. The top 5% is 0.95."
        )
