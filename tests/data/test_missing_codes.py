"""Codes for missing values are refused or declared; real values pass."""

import io

import numpy as np
import pandas as pd
import pytest

from skrisk._checks import suspected_codes, warn_of_codes
from skrisk._cohort import Cohort
from skrisk._data import Table, read_vector
from skrisk.exceptions import InputError, MissingCodeWarning

DRAWS = {
    "age": lambda rng, n: rng.integers(20, 86, n),
    "bmi": lambda rng, n: rng.normal(27, 4, n).round(1),
    "cost": lambda rng, n: rng.lognormal(5, 1.3, n).round(),
    "days": lambda rng, n: rng.lognormal(1.5, 1, n).round(),
    "count": lambda rng, n: rng.poisson(2.5, n),
    "visits": lambda rng, n: rng.negative_binomial(1, 0.1, n),
    "rare": lambda rng, n: rng.negative_binomial(0.2, 0.3, n),
    "change": lambda rng, n: rng.normal(0, 3, n).round(),
    "z": lambda rng, n: rng.normal(size=n).round(2),
    "scale": lambda rng, n: rng.integers(-2, 3, n),
    "sign": lambda rng, n: rng.choice([-1, 0, 1], n),
    "percent": lambda rng, n: np.minimum(rng.normal(95, 3, n), 99).round(),
    "flag": lambda rng, n: rng.integers(2, size=n),
    "question": lambda rng, n: rng.integers(1, 3, n),
    "likert": lambda rng, n: rng.integers(1, 6, n),
    "tumours": lambda rng, n: rng.choice([1, 1, 1, 2, 2, 3, 4, 5, 6, 8], n),
    "years": lambda rng, n: rng.permutation(n) % 25 - 5,
    "doses": lambda rng, n: rng.choice([1, 2, 4, 8], n),
}


def with_codes(kind, codes, each=6):
    values = DRAWS[kind](np.random.default_rng(0), 400).astype(float)
    values[: each * len(codes)] = np.repeat(codes, each)
    return values


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize(
    ("kind", "codes", "each"),
    [
        *(("age", [code], 12) for code in (999, 99, 7777, 888, 9999, -9, -99, -1)),
        ("age", [999], 1),
        ("age", [-99, 997, 999], 3),
        ("bmi", [99.9], 2),
        ("cost", [-9], 5),
        ("cost", [999999], 5),
        ("count", [77, 99], 3),
        ("count", [-3, -1], 6),
        ("count", [-3, -2, -1], 6),
        ("count", [-5, -4, -3, -2, -1], 6),
        ("age", [-3, -2, -1], 40),
        ("flag", [-1], 40),
        ("flag", [-3, -2, -1], 50),
        ("flag", [-818, -121], 6),
        ("bmi", [-818, -121], 6),
        ("days", [-9999999], 1),
        ("bmi", [-9999999], 4),
        ("change", [-99], 3),
        ("question", [7, 9], 3),
        ("question", [9], 1),
        ("question", [-1], 6),
        ("z", [-9], 6),
        ("z", [9], 6),
        ("likert", [7, 9], 3),
        ("likert", [8, 9], 3),
    ],
)
def test_codes_are_found(kind, codes, each, dtype):
    column = read_vector(with_codes(kind, codes, each).astype(dtype), "x")
    assert list(map(float, suspected_codes(column))) == codes


def test_a_typing_error_does_not_hide_a_code():
    values = np.append(with_codes("age", [999], 30), 1300)
    assert suspected_codes(read_vector(values, "x")) == ["999"]
    with pytest.warns(MissingCodeWarning, match="holds 999"):
        warn_of_codes(Table(values[:, None]))


@pytest.mark.parametrize("kind", DRAWS)
def test_real_values_pass(kind):
    rng = np.random.default_rng(1)
    columns = (read_vector(DRAWS[kind](rng, n), "x") for n in (40, 150, 400, 3000) * 100)
    assert sum(bool(suspected_codes(column)) for column in columns) <= 1


def read(data, **options):
    return Cohort.from_roles(data, features=None, **options).columns[0]


def test_numbers_are_refused_until_declared(as_frame):
    data = as_frame(pd.DataFrame({"age": with_codes("age", [-9, 999])}))
    with pytest.raises(InputError, match=r"'age' holds -9, 999.*missing_codes="):
        read(data)
    with pytest.raises(InputError, match=r"holds -9, .*'age': \[999, -9\]"):
        read(data, missing_codes={"age": [999]})
    assert read(data, missing_codes={"age": [999, -9]}).missing.sum() == 12
    assert read(data, missing_codes={"age": []}).values.max() == 999
    with pytest.warns(MissingCodeWarning, match="'age' holds -9, 999"):
        warn_of_codes(Table(data))


@pytest.mark.parametrize("mark", ["?", "NA", ".", "n/a", "..", "#VALUE!", "-9", "999"])
def test_marks_among_levels_are_refused_until_declared(mark, as_frame):
    data = as_frame(pd.DataFrame({"race": ["black", "white", mark] * 9}))
    with pytest.raises(InputError, match=r"'race'.*missing_codes="):
        read(data)
    assert read(data, missing_codes={"race": mark}).levels == ("black", "white")
    assert read(data, missing_codes={"race": []}).levels == ("black", "white", mark)


def test_declared_marks_leave_numbers():
    for cells in ["1.5", "NA"] * 9, pd.Categorical([*range(30, 60), "NA"] * 9):
        column = read(pd.DataFrame({"x": cells}), missing_codes={"x": ["NA"]})
        assert np.isnan(column.values).sum() == 9


def test_statas_lettered_values_are_missing():
    file = io.BytesIO()
    pd.DataFrame({"x": [1.5, np.nan, 3.0] * 5}).to_stata(file, write_index=False)
    data = pd.read_stata(io.BytesIO(file.getvalue()), convert_missing=True)
    np.testing.assert_array_equal(read(data).values, [1.5, np.nan, 3.0] * 5)
    assert read_vector(["1.5", ".a", "3"], "x").missing.tolist() == [False, True, False]
