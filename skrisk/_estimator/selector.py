"""Feature selection that returns the kind of table it was given."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skrisk._cohort import Cohort
from skrisk._data.assembly import as_configured
from skrisk._data.columns import Column, refuse_missing
from skrisk._data.table import Table
from skrisk._estimator.conventions import read_features
from skrisk._terms.model_terms import ModelTerms
from skrisk._text import warn
from skrisk._typing import TableLike
from skrisk.exceptions import InputError


class FrameSelectorMixin(SelectorMixin):
    """A selector that keeps frames and dtypes. Subclasses give ``_get_support_mask``."""

    @property
    def selected_features_(self) -> NDArray[Any]:
        """The names of the input columns that are kept, in input order."""
        check_is_fitted(self)
        return np.asarray(self.get_feature_names_out())

    def transform(self, X: TableLike) -> TableLike:
        """Keep the selected columns.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            The columns seen in ``fit``, in the same order.

        Returns
        -------
        frame, array or sparse matrix of shape (n_rows, n_selected)
            The same kind of table as ``X``, with its index and dtypes.
        """
        check_is_fitted(self)
        table = read_features(self, X, reset=False)
        if self._refuses_missing():
            _require_complete(table)
        kept = self.get_support(indices=True)
        if len(kept):
            return self._declared(table).carry(as_configured(self, table.take_columns(kept)), kept)
        warn(f"No features were selected by {type(self).__name__}.", UserWarning)
        # Outside pandas, a frame without columns loses its number of rows.
        if table.is_frame and not table.is_pandas:
            return np.empty((table.n_rows, 0))
        return table.take_columns(kept)

    def _transform_cohort(self, cohort: Cohort) -> Cohort:
        declared = replace(cohort, table=self._declared(cohort.table))
        return declared.keeping(self.get_support(indices=True).tolist())

    def _declared(self, table: Table) -> Table:
        """The table with those of the selector's declarations that later steps should know."""
        return table

    def _refuses_missing(self) -> bool:
        """As in scikit-learn, ``transform`` refuses what the selector could not be fitted on."""
        return not get_tags(self).input_tags.allow_nan


def _require_complete(table: Table) -> None:
    if not table.is_frame and all(table.stores_numbers()):
        # This checks an array or a sparse matrix in one pass, without a copy.
        ModelTerms.linear(table.names).matrix(table)
    else:
        refuse_missing(_variables(table))


def _variables(table: Table) -> Iterator[Column]:
    """Selection converts no cell, so columns that are not plain variables are passed over."""
    for position, stores_numbers in enumerate(table.stores_numbers()):
        try:
            yield table.read(position)
        except InputError:
            if stores_numbers:
                raise
