"""Which level is the reference, and which value the event."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

from skrisk import FeatureScreen, Logistic, epi, follow_up
from skrisk._data import read_vector
from skrisk._outcomes import event_indicator
from skrisk.exceptions import InputError

NO_AND_YES = [
    ("Unchecked", "Checked"),
    ("negative", "positive"),
    ("Absent", "Present"),
    ("unexposed", "exposed"),
    ("never", "ever"),
    ("no", "Yes"),
    ("N", "Y"),
    ("Not selected", "Selected"),
    ("non-smoker", "Smoker"),
    ("nonsmoker", "Smoker"),
    ("never smoker", "ever smoker"),
    ("No diabetes", "Diabetes"),
    ("without asthma", "with asthma"),
    ("HIV-", "HIV+"),
    ("2. No", "1. Yes"),
    ("nein", "ja"),
    ("-", "+"),
    ("-ve", "+ve"),
    ("Seronegative", "Seropositive"),
    ("Unimmunised", "Immunised"),
]


def two_by_two(no, yes):
    cells = pd.MultiIndex.from_product([[no, yes], [no, yes]]).repeat([80, 20, 50, 50])
    return cells.to_frame(index=False, name=["x", "y"])


@pytest.mark.parametrize(("no", "yes"), NO_AND_YES)
def test_the_absent_state_is_the_reference_and_the_other_the_event(no, yes, as_frame):
    table = epi.odds_ratio_table(as_frame(two_by_two(no, yes)), "y", ["x"])
    assert table.index.tolist() == [f"x[{no}]", f"x[{yes}]"]
    assert table["odds_ratio"].tolist() == pytest.approx([1, 4])
    assert table["cases"].tolist() == [20, 50]


@pytest.mark.parametrize(
    "y", [["stable", "unstable"], ["censored", "not censored"], ["type 0", "type 1"], ["F", "M"]]
)
def test_other_pairs_do_not_say_which_is_the_event(y):
    with pytest.raises(InputError, match="event="):
        event_indicator(y, None)


@pytest.mark.parametrize(
    "levels",
    [
        ["<40", "40-49", "50-64", "65+"],
        ["5-9", "10-14", "15-19"],
        ["under 18", "18 to 64", "65 or older"],
        ["≤ 5", "6 \u2013 10", "> 10"],
        ["(5, 10]", "(10, 20]", "(20, 100]"],
        ["(-inf, 5.5]", "(5.5, 10.0]", "(10.0, inf]"],
        ["Less than $9,999", "$10,000-$49,999", "$50,000-$99,999", "$100,000 or more"],
        ["<20k", "20k-50k", "100k+"],
        ["none", "1-9", "10-19", "20+", "Unknown"],
        ["0", "1-4", "5-9", "10+"],
        ["Age 5-9", "Age 10-14"],
        ["6-11 months", "1-2 years", "10+ years"],
        ["<18.5", "18.5-24.9", "25-29.9", ">=30"],
        ["5 mg", "10 mg", "20 mg"],
        ["[0,5)", "[5,10)", "[10,20)"],
        ["(-Inf,20]", "(20,100]", "(100,200]", "(200,1e+03]", "(1e+03, Inf]"],
        ["<.5", ".5-1", "1-2"],
        ["1st", "2nd", "3rd", "10th"],
        ["Low (<5)", "Medium (5-10)", "High (>10)"],
        ["Never smoked", "5-9", "10-19"],
        ["Non-drinker", "1-7 units", "8-14 units", "15+ units"],
        ["<100", "100-199", "200+", "Not measured"],
        ["5-9", "10-14", "Other"],
        ["Normal", "Abnormal"],
        ["White", "Unknown/Not reported"],
        ["Latino", "White", "DK/NA", "Decline to state", "Patient refused"],
        ["Female", "Male", "999"],
        ["no", "yes", "Don't know"],
        ["no", "borderline", "yes"],
        ["black", "white", "Refused", "Unknown"],
        ["never", "former", "current"],
        ["never smoked", "formerly smoked", "smokes", "Unknown"],
        ["Non-smoker", "Ex-smoker", "Current smoker"],
        ["None", "Mild", "Moderate", "Severe"],
        ["very low", "low", "high", "very high"],
        ["placebo", "active"],
        ["Control", "Aspirin", "Heparin"],
        ["site 1", "site 10", "site 2"],
    ],
    ids=" ".join,
)
def test_levels_in_their_order(levels):
    assert list(read_vector(levels[::-1] * 6, "x").levels) == levels


def test_a_declared_order_stands_unless_it_is_only_the_alphabets():
    def levels(*declared):
        return read_vector(pd.Categorical(declared * 3, declared), "x").levels

    assert levels("65+", "<40", "40-64") == ("65+", "<40", "40-64")
    assert levels("15-19", "5-9") == ("5-9", "15-19")
    assert levels("Refused", "high", "low") == ("low", "high", "Refused")
    assert levels("Checked", "Unchecked") == ("Unchecked", "Checked")
    assert levels("yes", "no") == ("yes", "no")
    assert read_vector(["b", "a"] * 3, "x").order is None


def test_a_rare_level_is_never_the_default_reference():
    assert read_vector(["a", *"bc" * 20], "x").levels == ("b", "a", "c")
    column = read_vector(["never", *["former", "current"] * 20], "x")
    assert (column.levels[0], column.order) == ("former", ("never", "former", "current"))


CELLS, DECLARED = ["mid", "high", "low"] * 20, ["low", "mid", "high"]


def dictionary():
    return pa.DictionaryArray.from_arrays([1, 2, 0] * 20, DECLARED)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.table({"x": dictionary()}),
        lambda: pa.table({"x": dictionary()}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda: pl.DataFrame({"x": CELLS}, {"x": pl.Enum(DECLARED)}),
        lambda: pd.DataFrame({"x": pd.Categorical(CELLS, DECLARED)}),
    ],
)
def test_the_first_declared_level_is_the_reference(make, output):
    model = make_pipeline(FeatureScreen().set_output(transform=output), Logistic())
    model.fit(make(), np.arange(60) % 4 == 0)
    assert list(model[-1].term_names_) == ["x[mid]", "x[high]"]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_control_character_is_quoted(dtype):
    with pytest.raises(InputError, match=r"'sex'.*ma\\x07le"):
        read_vector(pd.Series(["male", "female"] * 9 + ["ma\x07le"], dtype=dtype), "sex")


def test_a_tab_inside_a_word_makes_no_level():
    with pytest.raises(InputError, match="'ma le'"):
        read_vector(["male", "female"] * 9 + ["ma\tle"], "sex")


@pytest.mark.parametrize("convert", [float, str])
def test_a_measurement_with_one_label_is_no_factor(convert):
    ages = pd.Categorical([*map(convert, range(30, 70)), "70 or older"] * 9)
    with pytest.raises(InputError, match=r"'age'.*'70 or older'"):
        read_vector(ages, "age")


@pytest.mark.parametrize("other", [-1, "<1", "0-1"])
def test_a_signed_or_bounded_one_is_not_the_event(other):
    with pytest.raises(InputError, match="event="):
        event_indicator([0, other], None)


def test_a_negative_status_is_neither_the_event_nor_a_competing_cause():
    data = pd.DataFrame({"t": [1.0, 2, 3, 4], "s": [0, 1, -1, 1]})
    with pytest.raises(InputError, match="'-1'"):
        follow_up(data["t"], data["s"])
    assert follow_up(data["t"], data["s"], censored=[0, -1])["event"].tolist() == [0, 1, 0, 1]
    assert epi.rate_table(data, "t", "s", missing_codes={"s": [-1]})["cases"].tolist() == [2]
