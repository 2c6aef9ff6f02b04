"""Code outcomes: class labels for estimators, a named event for tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skrisk._data.columns import SAS_ZERO, Factor, label_of, quote_levels
from skrisk._data.readers import is_dask, read_vector
from skrisk._data.states import evident_states, plain_state
from skrisk._solvers.rows.partitions import refuse_gathering
from skrisk._text import listing, without_values
from skrisk._typing import Bools, Floats, Ints, VectorLike
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Binary:
    """``y`` is 1.0 for a case, whose label is ``classes[event]``, and 0.0 for a control."""

    y: Floats
    classes: NDArray[Any] = field(default_factory=lambda: np.arange(2))
    event: int = 1
    name: str = "y"
    event_label: str = "1"

    @classmethod
    def read(
        cls, y: VectorLike, n_rows: int, weights: Floats, event: object, *, directed: bool
    ) -> "Binary":
        classes, second = binary_labels(y, n_rows, weights)
        at = event_position(classes, event) if directed else 1
        return cls(second if at else 1 - second, classes, at, event_label=label_of(classes[at]))

    @property
    def is_case(self) -> Bools:
        return np.asarray(self.y > 0)

    @property
    def labels(self) -> NDArray[Any]:
        """Each row's class, as estimators take it."""
        return np.asarray(self.classes[(self.y == self.event).astype(int)])

    def take(self, rows: Ints | Bools) -> "Binary":
        return replace(self, y=self.y[rows])


def is_follow_up(y: object) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def class_labels(y: VectorLike, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """Apply scikit-learn's label rules. Returns the sorted classes and each row's position."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if is_follow_up(y):
        raise InputError(
            "y is a follow-up outcome, and this needs two classes. Use the Cox twin of the model "
            "or, if everybody was followed equally long, pass the event alone."
        )
    if is_dask(y):
        refuse_gathering()
    if missing := int(np.count_nonzero(pd.isna(np.asarray(y)))):
        raise InputError(f"y is missing (NaN) in {missing:,} row(s). Drop those rows.")
    try:
        labels = column_or_1d(y, warn=True)
    except ValueError as error:
        raise InputError(f"y must hold one label per row: {without_values(error)}") from None
    if len(labels) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(labels):,}. Give "
            "one label per row."
        )
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype == np.float64:
        labels = np.where(labels == SAS_ZERO, 0, labels)
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError("y holds infinity. Give each row a class label.")
    codes, distinct = pd.factorize(labels)
    try:
        check_classification_targets(distinct[:20] if distinct.dtype.kind != "f" else labels)
        classes, positions = np.unique(distinct, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y must hold class labels of one type, but has {quote_levels(distinct.tolist())}. "
            f"{error}"
        ) from None
    return classes, positions[codes]


def binary_labels(
    y: VectorLike, n_rows: int, weights: Floats | None = None
) -> tuple[NDArray[Any], Floats]:
    """Return the two sorted classes and, per row, 1.0 for the second class and 0.0 otherwise."""
    classes, codes = class_labels(y, n_rows)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes):,} classes: "
            f"{quote_levels(classes.tolist())}. Recode it as event and non-event."
        )
    present = classes[np.bincount(codes, weights, len(classes)) > 0]
    if len(present) < 2:
        where = "" if len(classes) < 2 else " among rows with positive sample_weight"
        raise InputError(
            f"y has only one class{where}, {listing(present.tolist())}. Both cases and controls "
            "are needed."
        )
    return classes, codes.astype(float)


def event_position(classes: Sequence[object] | NDArray[Any], event: object, name: str = "y") -> int:
    """Find the event among an outcome's two values; ``None`` needs an evident coding."""
    labels = [label_of(value) for value in classes]
    is_event = _match_event(labels, event, name)
    return is_event.index(True)


def predicted_class(classes: NDArray[Any], event: object) -> object:
    """A model's class for the ``event`` of new rows, which need not be coded as its own were."""
    labels, wanted = [label_of(value) for value in classes], label_of(event)
    is_foreign = wanted not in labels and plain_state(wanted) is None
    return None if is_foreign and evident_states(labels) else event


def event_indicator(outcome: Factor | VectorLike, event: object, name: str = "y") -> Floats:
    """Return 1.0 for the event, 0.0 for the other value and NaN where the outcome is missing.

    ``outcome`` is a vector or a column read with ``kind="factor"``. An evident coding may show
    only one of its values: whether that is an error is for the caller to say.
    """
    column = outcome if isinstance(outcome, Factor) else read_vector(outcome, name, "factor")
    assert isinstance(column, Factor)
    is_event = _match_event(list(column.levels), event, column.name)
    return np.array([*is_event, np.nan], dtype=float)[column.codes]


def _match_event(labels: list[str], event: object, name: str) -> list[bool]:
    states = evident_states(labels)
    if states is None and len(labels) > 2:
        raise InputError(
            f"The outcome {name!r} has {len(labels):,} values: {quote_levels(labels)}. Recode it "
            "to two, event and non-event, with unknown outcomes as missing or in missing_codes=."
        )
    if event is None:
        if states is None:
            raise InputError(
                f"The outcome {name!r} is coded {listing(labels)}, so the event is not evident. "
                "Name the value that marks a case with event=."
            )
        return [state == 1 for state in states]
    wanted = label_of(event)
    state = states[labels.index(wanted)] if states and wanted in labels else plain_state(wanted)
    if states is not None and state is not None:
        return [own == state for own in states]
    if wanted not in labels:
        raise InputError(
            f"event={event!r} is not a value of the outcome {name!r}. Choose one of "
            f"{listing(labels)}."
        )
    return [label == wanted for label in labels]
