import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from skrisk import ExposureStudy, epi
from skrisk.exceptions import InputError

# fmt: off
PEOPLE = pd.DataFrame.from_dict({
    "censored":       (50, "2010-01-01", "2014-01-01", None,         None,         None),
    "case":           (60, "2010-01-01", "2019-01-01", "2018-01-01", None,         "2019-01-01"),
    "dies":           (70, "2010-01-01", "2014-01-01", None,         "2010-06-15", "2014-01-01"),
    "prevalent":      (55, "2010-01-01", "2018-01-01", "2010-01-01", "2014-01-01", None),
    "found at death": (80, "2010-01-01", "2014-01-01", "2014-01-01", None,         "2014-01-01"),
    "after close":    (45, "2016-12-31", "2023-01-01", "2021-01-01", None,         "2022-01-01"),
    "leaves early":   (66, "2010-01-01", "2010-07-20", None,         None,         None),
    "young":          (30, "2010-01-01", "2009-01-01", None,         None,         None),
    "never entered":  (41, None,         None,         None,         None,         None),
    "enters late":    (42, "2021-03-01", "2023-01-01", None,         None,         None),
}, orient="index", columns=["age", "enrolled", "seen", "diagnosed", "struck", "died"])
# fmt: on
DATES = list(PEOPLE)[1:]
OPTIONS = {
    "start": "enrolled",
    "end": "seen",
    "events": {"cancer": "diagnosed", "stroke": "struck"},
    "competing": "died",
    "close": "2020-12-31",
    "exclude": {"Under 40": "age < 40"},
}
NAN, DAY = np.nan, 1 / 365.25


def build(data=PEOPLE, **changes):
    return epi.build_cohort(data, **OPTIONS | changes)


def spelt(spelling):
    return PEOPLE.assign(**{x: spelling(pd.to_datetime(PEOPLE[x])) for x in DATES})


def test_each_person_has_the_status_and_time_worked_out_by_hand():
    before, cohort = PEOPLE.copy(), build()
    expected = {
        "age": [50, 60, 70, 55, 80, 45, 66],
        "cancer": [0, 1, 2, NAN, 1, 0, 0],
        "cancer_years": [4, 8, 4, NAN, 4, 4, 200 * DAY],
        "stroke": [0, 2, 1, 1, 2, 0, 0.0],
        "stroke_years": [4, 3287 * DAY, 165 * DAY, 4, 4, 4, 200 * DAY],
    }
    assert_frame_equal(cohort.data, pd.DataFrame(expected, PEOPLE.index[:7]))
    assert cohort.flow["rows"].to_dict() == {
        "supplied": 10,
        "Under 40": 9,
        "No date of entry": 8,
        "Entered on or after the close": 7,
        "Prevalent cancer": 6,
        "Prevalent stroke": 7,
    }
    assert cohort.flow_of("stroke")["excluded"].tolist() == [0, 1, 1, 1, 0]
    assert cohort.times == {"cancer": "cancer_years", "stroke": "stroke_years"}
    assert_frame_equal(epi.build_cohort(PEOPLE, **cohort.plan).data, cohort.data)
    assert_frame_equal(PEOPLE, before)


def test_a_lag_moves_everybodys_start():
    cohort = build(lag=1)
    assert "from 1 year after 'enrolled' to the event or, if earlier, 'died' or" in cohort.notes[0]
    assert "leaves early" not in cohort.data.index
    np.testing.assert_allclose(cohort.data["cancer_years"], [3, 7, 3, NAN, 3, 3])
    np.testing.assert_array_equal(cohort.data["stroke"], [0, 2, NAN, 1, 2, 0])
    assert cohort.flow_of("stroke")["rows"].tolist() == [10, 9, 8, 7, 6, 6, 5]


def test_death_may_be_an_outcome_too():
    data = build(events={"died": "died"}).data
    assert data["died"].tolist() == [0, 1, 1, 0, 1, 0, 0]


SPELLINGS = {
    "datetimes": lambda x: x + pd.Timedelta(hours=23),
    "time zone": lambda x: x.dt.tz_localize("Asia/Tokyo"),
    "date objects": lambda x: x.dt.date,
    "some typed as text": lambda x: x.astype(object).where(
        x.dt.year != 2014, x.dt.strftime("%d %b %Y")
    ),
    "categories": lambda x: x.astype("category"),
    "numbers": lambda x: x.dt.strftime("%Y%m%d").astype(float),
    **{
        pattern: lambda x, pattern=pattern: x.dt.strftime(pattern)
        for pattern in ("%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d")
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_the_spelling_of_dates_does_not_matter(spelling):
    cohort = build(spelt(spelling), close=datetime.date(2020, 12, 31))
    assert_frame_equal(cohort.data, build().data)


def test_polars_gives_polars():
    data = pl.DataFrame(PEOPLE.astype(object).where(PEOPLE.notna(), None).to_dict("list"))
    found = build(data.with_columns(pl.col("enrolled", "died").str.to_date())).data
    assert found["cancer"].null_count() == 1
    assert_frame_equal(found.to_pandas(), build().data.reset_index(drop=True))


def test_the_order_of_day_and_month_is_never_guessed():
    data = pd.DataFrame({"a": ["01/02/2020"], "b": ["01/03/2020"], "c": [None]})
    options = {"start": "a", "end": "b", "events": {"ill": "c"}}
    with pytest.raises(InputError, match=r"'a', 'b' could be day-first or month-first.*date_order"):
        epi.build_cohort(data, **options)
    for order, days in ("day-first", 29), ("month-first", 1):
        cohort = epi.build_cohort(data, **options, date_order=order)
        assert cohort.data["ill_years"].tolist() == [days / 365.25]
    with pytest.raises(InputError, match="'b' cannot be month-first"):
        epi.build_cohort(data.assign(b="13/03/2020"), **options, date_order="month-first")
    with pytest.raises(InputError, match="'b' can only be day-first, and some in 'a'"):
        epi.build_cohort(data.assign(a="01/13/2020", b="13/03/2020"), **options)


def test_an_event_after_the_last_contact_does_not_count_unsaid():
    with pytest.warns(UserWarning, match=r"In 1 row\(s\), 'struck' is after 'seen'"):
        cohort = build(PEOPLE.assign(struck=["2015-01-01", *PEOPLE["struck"][1:]]))
    assert cohort.data.loc["censored", ["stroke", "stroke_years"]].tolist() == [0, 4]


def with_cell(name, value):
    return PEOPLE.assign(**{name: [value, *PEOPLE[name][1:]]})


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (
            with_cell("died", "2013-01-01").assign(struck="2013-01-02"),
            {},
            "'struck' is after the d",
        ),
        (with_cell("seen", "2009-12-31"), {}, "'seen' is before 'enrolled'; the first is row 1 "),
        (with_cell("seen", None), {"close": None}, "'seen' is blank.*close="),
        (with_cell("seen", "9999-12-31"), {"close": None}, "over 130 years"),
        (with_cell("seen", "2014-02-30"), {}, "'seen' should hold dates"),
        (with_cell("seen", "01/01/14"), {}, "four digits"),
        (PEOPLE.assign(seen=41640), {}, "give numbers from a spreadsheet"),
        (PEOPLE.assign(cancer=1), {}, "'cancer', which the table has already"),
        (PEOPLE, {"close": "01/02/2020"}, "close needs a date such as"),
        (PEOPLE, {"close": None, "end": None}, "needs an end"),
        (PEOPLE, {"start": None}, "start="),
        (PEOPLE, {"start": "enroled"}, "Did you mean 'enrolled'"),
        (PEOPLE, {"lag": -1}, "lag is in years"),
        (PEOPLE, {"exclude": ["age > 0"]}, "No row is left after the exclusion 'age > 0'"),
    ],
)
def test_impossible_input_is_refused(data, changes, message):
    with pytest.raises(InputError, match=message):
        build(data, **changes)


TRAITS = pd.DataFrame(
    {
        "age (y)": [30, 40, 50, NAN],
        "arm": ["Lev", "Lev+5FU", "it's none", None],
        "stage": pd.Categorical(["I", "II", "III", "I"], ["I", "II", "III"], ordered=True),
        "flag": [True, False, True, False],
        "dose": np.float32([0.1, 0.2, 0.3, 0.1]),
        "born": ["1950-01-01", "1960-01-01", "1970-01-01", None],
    }
)


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("age (y) < 40", [1, 2, 3]),
        ("`age (y)`<=40", [2, 3]),
        ("age (y) != 40", [1, 3]),
        ("age (y) is missing", [0, 1, 2]),
        ("arm is not missing", [3]),
        ("arm == Lev", [1, 2, 3]),
        ("arm = 'Lev+5FU'", [0, 2, 3]),
        ("arm != it's none", [2, 3]),
        ("stage >= II", [0, 3]),
        ("flag == true", [1, 3]),
        ("dose == 0.1", [1, 2]),
        ("born > 1960-01-01", [0, 1, 3]),
    ],
)
def test_conditions(condition, left):
    assert epi.build_cohort(TRAITS, exclude=[condition]).data.index.tolist() == left


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("dose < 1 or dose > 2", "needs a number"),
        ("dose < __import__('os').getpid()", "needs a number"),
        ("dose * 2 > 1", r"'dose \* 2', which is not a column"),
        ("arm == lev", "one of .*'Lev'"),
        ("arm < Lev", "no order"),
        ("flag", "is neither"),
        (len, "is neither"),
    ],
)
def test_anything_else_is_refused_and_never_run(condition, message):
    with pytest.raises(InputError, match=message):
        epi.build_cohort(TRAITS, exclude={"Criterion": condition})


def test_a_code_for_a_missing_value_excludes_nobody():
    data = pd.DataFrame({"age": [*range(30, 80), -9, -9, -9]})
    with pytest.raises(InputError, match="missing_codes"):
        epi.build_cohort(data, exclude=["age < 40"])
    cohort = epi.build_cohort(data, exclude=["age < 40"], missing_codes={"age": [-9]})
    assert len(cohort.data) == 43
    assert "3 row(s) were kept under 'age < 40', as their 'age' is missing" in cohort.notes[0]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_rate_counts_the_events_and_not_those_that_compete(library):
    rng = np.random.default_rng(0)
    drug, status = rng.integers(2, size=200), rng.integers(3, size=200)
    ended = pd.Series(pd.Timestamp("2011") + pd.to_timedelta(rng.integers(900, size=200), "D"))
    dates = {"diagnosed": ended.where(status == 1), "died": ended.where(status == 2)}
    data = pd.DataFrame({"drug": drug, "enrolled": pd.Timestamp("2010"), "seen": ended, **dates})
    cohort = build(library(data), events={"cancer": "diagnosed"}, exclude=None)
    years = np.asarray(cohort.data["cancer_years"])
    without, with_drug = np.bincount(drug, status == 1) / np.bincount(drug, years)
    study = ExposureStudy("cancer", "drug", measure="rate_ratio").fit(cohort)
    for table in study.exposure_table_, epi.scan(cohort, "cancer", "drug", measure="rate_ratio"):
        assert table["rate_ratio"].iloc[-1] == pytest.approx(with_drug / without)


def test_a_table_asks_for_the_cohorts_frame():
    with pytest.raises(InputError, match=r"pass \.data"):
        epi.baseline_table(build(), "cancer")
