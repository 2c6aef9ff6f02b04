"""Label rows of a result as the user's table labels them."""

import pandas as pd

from skrisk._data.table import Table
from skrisk._typing import Ints


def row_labels(table: Table, positions: Ints) -> pd.Index:
    """A pandas table's own index; for other tables, the rows' ``positions`` in the input."""
    return table.index().copy(deep=True) if table.is_pandas else pd.Index(positions)
