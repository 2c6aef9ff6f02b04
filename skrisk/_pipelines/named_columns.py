"""A pipeline's first step, which lets it take any table that has its columns."""

from collections.abc import Sequence
from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from skrisk._data import Table
from skrisk._typing import TableLike, VectorLike


class NamedColumns(TransformerMixin, BaseEstimator):
    """Take these columns by name from any table, whatever else it holds."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def fit(self, X: TableLike, y: VectorLike | None = None) -> Self:
        return self

    def transform(self, X: TableLike) -> TableLike:
        table = Table(X, "data")
        chosen = table.take_columns([table.position(name, "The model") for name in self.names])
        if table.is_frame and not table.is_pandas:
            return chosen
        return pd.DataFrame(chosen).set_axis(self.names, axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return True
