"""How the input layer reads columns, outcomes and weights, and where its limits lie."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from skrisk import (
    FeatureScreen,
    GroupLassoLogistic,
    Logistic,
    RobustLogistic,
    epi,
)
from skrisk._cohort import Cohort
from skrisk._data import Factor, NotAVariableError, Numeric, Table, label_of, read_vector
from skrisk._outcomes import event_indicator
from skrisk._sampling import read_weights
from skrisk._terms import ModelTerms
from skrisk.exceptions import InputError
from tests.entry_points import CLASSIFIERS


def read(cells, as_frame, dtype=None):
    return Table(as_frame(pd.DataFrame({"x": cells}, dtype=dtype))).read(0)


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3a"],
        ["0", "1", "2", "3", "4+"],
        ["0", "1", "2", ">=3"],
        ["1", "2", "3", "4 or more", "unknown"],
        ["I", "II", "IIIa"],
        ["0", "0.5 mg", "10 mg"],
        ["<18", ">=18"],
        ["<18", "18-64", "65+"],
        ["18 thru 24", "25 thru 34"],
        ["0/0", "0/1", "1/1"],
        ["01", "02", "10"],
        ["no", "yes", "n/a"],
        [f"{age}-{age + 3} years" for age in range(0, 100, 4)],
        [f"{code:02} {chr(65 + code)}shire" for code in range(25)],
        [f"{letter}{code}.9" for letter in "EIJ" for code in range(10, 60)],
    ],
    ids=lambda levels: " ".join(levels[:5]),
)
def test_labels_are_a_factor(levels, as_frame):
    column = read(levels * 6, as_frame)
    assert [column.levels[code] for code in column.codes] == levels * 6


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "n/a"],
        ["1", "2", "3,5"],
        ["1", "2", ">1210.00"],
        ["3.5", ">1210.00"],
        ["0.3", "0.4", "<0.1", "<0.2", ">9"],
        ["1,200", "950"],
        ["12%", "15.5%"],
        ["\u22121.5", "2"],
        [*map(str, range(60, 90)), "90+"],
        [f"{weight} kg" for weight in range(50, 90)],
        [f"{high}/{low}" for high in range(110, 140) for low in range(70, 80)],
    ],
    ids=lambda cells: " ".join(cells[-3:]),
)
def test_spoilt_numbers_are_never_a_factor(cells, as_frame):
    with pytest.raises(InputError, match="'x' should hold numbers"):
        read(cells * 10, as_frame)


@pytest.mark.parametrize(
    "cells",
    [
        [f"P{row}" for row in range(10)],
        [f"P{row // 3}" for row in range(600)],
        [f"{row:05}" for row in range(50)],
        [str(2**53 + row) for row in range(50)],
        [f"P{row}" for row in range(30_000)],
        ["2020-01-31", "2020-02-01 10:30"] * 9,
        ["31JAN2020", "1 Feb 2020", "March 3, 2020"] * 9,
        [[1], [2, 3]],
    ],
    ids=lambda cells: str(cells[-1]),
)
def test_ids_dates_and_lists_are_no_variables(cells, as_frame):
    with pytest.raises(NotAVariableError, match="'x'"):
        read(cells, as_frame)


@pytest.mark.parametrize(
    "cells",
    [
        [" 1.5\t", "2", ""],
        ["\ufeff1.5", "2e0\u00a0", None],
        [Decimal("1.50"), Decimal("2.00"), None],
    ],
)
def test_numbers_in_other_types(cells, as_frame):
    np.testing.assert_array_equal(read(cells, as_frame).values, [1.5, 2, np.nan])


@pytest.mark.parametrize("variant", ["Male", "male.", "\uff4dale"])
def test_two_spellings_of_a_level_are_refused_unless_declared(variant, as_frame):
    cells = ["male", "female", variant] * 3
    with pytest.raises(InputError, match="differ only"):
        read(cells, as_frame)
    assert len(read(cells, as_frame, "category").levels) == 3


def test_many_distinct_numbers_as_text(as_frame):
    values = np.arange(12_000) / 8
    np.testing.assert_array_equal(read(values.astype(str), as_frame).values, values)


def test_small_tables_and_parts_of_a_categorical_are_factors(as_frame):
    assert read(["a", "b", "c"], as_frame).levels == ("a", "b", "c")
    centres = [f"centre {row % 150}" for row in range(400)]
    assert len(read(centres, as_frame, "category").levels) == 150
    stages = pd.Categorical(["1", "2", "1"], ["1", "2", "3a"])
    assert read(stages, as_frame).levels == ("1", "2")


def test_levels_are_ordered_and_named_as_written():
    assert read_vector([10, 9, 2.0], "x", "factor").levels == ("2", "9", "10")
    assert read_vector(np.float32([0.1, 0.2]), "x", "factor").levels == ("0.1", "0.2")
    assert read_vector(
        pd.Series(["b", "a"], dtype=pd.CategoricalDtype(["b", "a"])), "x"
    ).levels == ("b", "a")
    assert {label_of(two) for two in (2, 2.0, " 2", Decimal("2.0"), b"2")} == {"2"}
    assert label_of("e\u0301") == "\u00e9"


def test_other_containers():
    columns = {"age": [40.0, None, 60.0], "sex": ["m", "f", None]}
    age, sex = (Table(pa.table(columns)).read(position) for position in range(2))
    assert isinstance(age, Numeric)
    assert isinstance(sex, Factor)
    assert (age.missing.tolist(), sex.codes.tolist()) == ([False, True, False], [1, 0, -1])
    assert Table(np.ma.masked_equal([[1], [-9]], -9)).read(0).missing.tolist() == [False, True]
    assert Table([["a", 1.5], ["b", np.nan]]).read(1).missing.tolist() == [False, True]
    with pytest.raises(InputError, match="collect"):
        Table(pl.LazyFrame(columns))


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("dtype", ["float16", "longdouble", ">f8", "uint8"])
def test_unusual_array_types(name, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (80, 2))
    y = rng.normal(X[:, 0], 60) > 130
    expected = CLASSIFIERS[name]().fit(X * 1.0, y).predict_proba(X * 1.0)
    found = CLASSIFIERS[name]().fit(X.astype(dtype), y).predict_proba(X.astype(dtype))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e-100, 1e-30, 1e30, 1e100, 1e160, 1e200])
def test_extreme_scales_are_fitted_or_refused(name, scale):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    y, scaled = rng.normal(X["a"]) > 0.5, X * [scale, 1]
    if not 1e-101 < scale < 1e101:
        with pytest.raises(InputError, match=r"'a'.*Rescale"):
            CLASSIFIERS[name]().fit(scaled, y)
        return
    expected = CLASSIFIERS[name]().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        CLASSIFIERS[name]().fit(scaled, y).predict_proba(scaled), expected, atol=1e-6
    )


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_one_huge_value_is_refused(name, convert):
    X = np.arange(400.0)[:, None]
    X[4] = 1e200
    with pytest.raises(InputError, match=r"'x0'.*Rescale"):
        CLASSIFIERS[name]().fit(convert(X), np.arange(400) % 4 == 0)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "a"], "several columns named 'a'"),
        (["race", "race[b]"], r"Several terms.*'race\[b\]'"),
        (["race", "(Intercept)"], "Several terms.*Intercept"),
        (["race", 1], "astype"),
        (pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")]), "MultiIndex"),
    ],
)
def test_column_names_that_would_be_confused(names, message):
    X = pd.DataFrame({0: ["a", "b"] * 4, 1: range(8)}).set_axis(names, axis=1)
    with pytest.raises(InputError, match=message):
        Logistic().fit(X, [0, 0, 1, 1] * 2)


def test_options_name_columns_or_say_what_is_near():
    table = Table(pd.DataFrame({"Age ": [1, 2], "race": [3, 1]}))
    cohort = Cohort.read(table, [0, 1]).declaring([-1], {"race": 3})
    assert ModelTerms.learn(cohort).coef_names == ["Age ", "race[1]"]
    with pytest.raises(InputError, match="Did you mean 'Age '"):
        table.position("age", "features")


@pytest.mark.parametrize("y", [[0, 1], [False, True], ["No", "YES "], ["0.0", "1.0"]])
def test_evident_events(y):
    assert event_indicator(y, None).tolist() == [0, 1]


@pytest.mark.parametrize("y", [[1, 2], ["alive", "dead"], ["control", "case"]])
def test_other_events_have_to_be_named(y):
    assert event_indicator(y, y[0]).tolist() == [1, 0]
    with pytest.raises(InputError, match="event="):
        event_indicator(y, None)


def test_counts_are_people_and_other_weights_have_kishs_size():
    assert read_weights([1.0, 3.0], 2, "counts").sample_size == 4
    assert read_weights([0.5, 1.5], 2).sample_size == pytest.approx(1.6)


def too_large():
    y = np.arange(6000) % 2
    codes = pd.DataFrame({f"c{at}": np.arange(6000) % 2000 for at in range(6)})
    levels = {"categorical_features": list(codes)}
    wide = np.broadcast_to(np.arange(6000.0)[:, None], (6000, 10_001))
    tall = np.broadcast_to(np.arange(200_000.0)[:, None], (200_000, 300))
    data = codes.assign(y=y, years=1)
    return {
        "levels": (lambda: Logistic(categorical_features=[0]).fit(wide[:, :1], y), "2,000"),
        "Logistic": (lambda: Logistic(**levels).fit(codes, y), "10,000"),
        "RobustLogistic": (lambda: RobustLogistic().fit(wide, y), "10,000"),
        "FeatureScreen": (lambda: FeatureScreen().fit(wide), "10,000"),
        "odds ratios": (lambda: epi.odds_ratio_table(data, "y", list(codes), **levels), "10,000"),
        "hazard ratios": (
            lambda: epi.hazard_ratio_table(data, "years", "y", list(codes), **levels),
            "10,000",
        ),
        "interaction terms": (
            lambda: GroupLassoLogistic(interactions="all").fit(sparse.eye(6000), y),
            "50,000",
        ),
        "interaction values": (
            lambda: GroupLassoLogistic(interactions="all").fit(tall, np.arange(200_000) % 2),
            "250,000,000",
        ),
    }


@pytest.mark.parametrize(("call", "limit"), too_large().values(), ids=too_large())
def test_limits_are_enforced_before_allocating(call, limit):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=limit):
            call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
