"""scikit-learn's accuracy, with the outcome read as ``fit`` reads it."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from skrisk._data.lazy_rows import in_fixed_order
from skrisk._data.readers import is_dask, require_aligned
from skrisk._outcomes.binary import class_labels
from skrisk._typing import TableLike, VectorLike


def accuracy(model: Any, X: TableLike, y: VectorLike, sample_weight: VectorLike | None) -> float:
    require_aligned(X=X, y=y, sample_weight=sample_weight)
    X, y, sample_weight = in_fixed_order(X, y, sample_weight)
    predicted = np.asarray(model.predict(X))
    if not is_dask(y):
        classes, codes = class_labels(y, len(predicted))
        y = classes[codes]
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


class Classifier(ClassifierMixin):
    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Return the share of rows whose class is predicted rightly."""
        return accuracy(self, X, y, sample_weight)
