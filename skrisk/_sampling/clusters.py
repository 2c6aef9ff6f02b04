"""Read the labels of clusters, such as families or centres, and of a survey's strata."""

from typing import cast

import numpy as np
import pandas as pd

from skrisk._data.columns import Factor
from skrisk._data.readers import read_vector
from skrisk._typing import Ints, VectorLike
from skrisk.exceptions import InputError


def read_clusters(labels: VectorLike, n_rows: int, name: str = "groups") -> Ints:
    """Number the clusters by first appearance. Unlike a factor's levels, they may be any IDs."""
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must hold one label for each of the {n_rows:,} rows, but has shape "
            f"{values.shape}. Pass the column itself, such as data['family']."
        )
    codes, distinct = pd.factorize(
        values if values.dtype.kind in "fiu" else np.asarray(labels, "O")
    )
    if distinct.dtype == object:
        stripped = [(x.strip() or None) if isinstance(x, str) else x for x in distinct]
        merged, distinct = pd.factorize(pd.Series(stripped, dtype=object))
        codes = np.append(merged, -1)[codes]
    if missing := int(np.count_nonzero(codes < 0)):
        raise InputError(f"{name} is missing in {missing:,} row(s). Give every row a label.")
    if len(distinct) < 2:
        raise InputError(f"{name} has one label for all rows. Leave it out, or give several.")
    return np.asarray(codes)


def read_survey_strata(labels: VectorLike, n_rows: int) -> Factor:
    if np.shape(labels) != (n_rows,):
        raise InputError(
            f"survey_strata must hold one label for each of the {n_rows:,} rows, but has shape "
            f"{np.shape(labels)}. Pass the column itself, such as data['stratum']."
        )
    name = getattr(labels, "name", None) or "survey_strata"
    return cast(Factor, read_vector(labels, str(name), "factor"))
