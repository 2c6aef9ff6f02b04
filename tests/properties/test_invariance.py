"""What should not matter does not: units, orders, names, references, libraries and partitions."""

import warnings
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from skrisk import exceptions
from skrisk._command.files import read_table
from skrisk._command.options import settled
from skrisk._command.request import Request
from tests.frames import to_polars
from tests.properties.analyses import (
    ANALYSES,
    CONTINUOUS,
    LASSOS,
    REGRESSION_LASSOS,
    Given,
    simulated,
)

SEEDS = range(1 if settings().max_examples <= 5 else 5)
MEASURED = [*CONTINUOUS, "incomplete"]


def shifted(data):
    return Given(data.assign(**{x: data[x] + 1e6 for x in MEASURED} | {"year": data.year - 2000}))


def rescaled(data):
    return Given(data.assign(age=data.age * 365.25, year=data.year * 1e6, marker=data.marker / 1e6))


def renamed(data):
    return Given(data.assign(diet="Eats " + data.diet.str.upper()))


def other_reference(data):
    return Given(data.assign(diet=pd.Categorical(data.diet, ["plants", "fish", "meat"])))


CHANGES = {
    "shifted": shifted,
    "rescaled": rescaled,
    "renamed levels": renamed,
    "reference": other_reference,
    "rows": lambda data: Given(data.sample(frac=1, random_state=0)),
    "columns": lambda data: Given(data[data.columns[::-1]]),
    "polars": lambda data: Given(data, to_polars),
    "arrow": lambda data: Given(data, lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")),
}

# The manual says that these draw rows by their position, as another seed would.
DRAW_ROWS = {
    *("RepresentativeUnderSampler", "ResampledClassifier", "impute", "stability"),
    *("bootstrap_validate", "split_inference", "confirm_with_boosting", "screen_interactions"),
}
# It says too that a penalty on each level's coefficient measures it from the reference.
FROM_REFERENCE = {
    *(x for x in LASSOS + REGRESSION_LASSOS if not x.startswith("Group")),
    "coefficient_shares",
}
# A points score cuts a variable at round values of its unit.
MAY_CHANGE = {"rows": DRAW_ROWS, "reference": FROM_REFERENCE, "rescaled": {"points_table"}}


def result(name, given):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", exceptions.SeparationWarning)
        return np.ravel(np.asarray(ANALYSES[name](given), dtype=float))


@cache
def plain_result(name, seed):
    found = result(name, Given(simulated(seed)))
    assert np.isfinite(found).mean() >= 0.5
    return found


def assert_same(name, seed, given):
    # The paths are solved to 1e-3 of each penalty; all else to many digits.
    is_path = name in LASSOS or name.startswith("RiskFactorStudy")
    tolerance = 1e-3 if is_path else 1e-5
    expected = plain_result(name, seed)
    np.testing.assert_allclose(result(name, given), expected, tolerance, tolerance / 100)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        (name, change)
        for name in ANALYSES
        for change in CHANGES
        if name.partition(",")[0] not in MAY_CHANGE.get(change, ())
    ],
)
def test_a_result_does_not_depend_on_how_the_table_is_written(name, change, seed):
    assert_same(name, seed, CHANGES[change](simulated(seed)))


@pytest.mark.parametrize("n_partitions", [1, 4])
@pytest.mark.parametrize("name", ["Logistic", "Cox", *LASSOS])
def test_a_model_does_not_depend_on_the_partitions(name, n_partitions):
    assert_same(name, 0, Given(simulated(0), lambda frame: dd.from_pandas(frame, n_partitions)))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.astype({"diet": "category"}).to_stata(path, write_index=False),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_result_does_not_depend_on_the_file_format(ending, tmp_path):
    """Every cell comes back, so an analysis of each kind is enough to try the dtypes."""
    WRITERS[ending](data := simulated(0), path := tmp_path / f"cohort.{ending}")
    read = read_table(Request(path, settled("factors", {}))).data
    pd.testing.assert_frame_equal(
        read.astype({"diet": str}), data.astype({"diet": str}), check_dtype=False, rtol=1e-15
    )
    for name in "GroupLassoLogistic", "Cox", "baseline_table", "impute", "exposure_table":
        assert_same(name, 0, Given(read))
