"""Outcomes, weights and designs, read once for every entry point."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skrisk import AdaptiveLassoLogistic, Cox, Logistic, follow_up
from skrisk._cohort import Cohort
from skrisk._data import Table, read_vector
from skrisk._outcomes import TimeToEvent
from skrisk._terms import ModelTerms
from skrisk._text import replacing
from skrisk.exceptions import InputError
from skrisk.metrics import auc_interval
from tests.r_reference import assert_close, each_case, load

TIMES = [1, 2, 3]


@pytest.mark.parametrize(
    ("status", "options", "causes"),
    [
        ([0, 1, 0], {}, [0, 1, 0]),
        ([0, 1, 0], {"event": 0}, [1, 0, 1]),
        ([1, 1, 1], {}, [1, 1, 1]),
        ([1, 2, 1], {"event": 2}, [0, 1, 0]),
        ([1, 2, 1], {"censored": 1}, [0, 1, 0]),
        ([1, 2, 1], {"event": 1, "censored": 0}, [1, 2, 1]),
        ([0, 1, 2], {}, [0, 1, 2]),
        ([0, 1, 2], {"event": 2}, [0, 2, 1]),
        (["censored", "relapse", "death"], {"event": "relapse"}, [0, 1, 2]),
        (["alive", "lost", "dead"], {"censored": ["alive", "lost"]}, [0, 0, 1]),
    ],
)
def test_status_codings(status, options, causes):
    y = follow_up(TIMES, status, **options)
    assert Cohort.read(None, y, outcomes="any").outcome.cause.tolist() == causes
    assert y.dtype.names == ("event", "time", "cause")[: 2 + (2 in causes)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"status": [1, 2, 1]}, "event="),
        ({"status": [1, 2, 3], "event": 2}, "censored="),
        ({"status": [0, 1, None]}, "'status' is missing"),
        ({"status": ["no", "yes", "unknown"]}, "competing cause"),
        ({"status": [0, 1]}, "differ in length"),
        ({"time": pd.Series([1, -2, 3], name="years")}, "'years' is negative"),
        ({"entry": [0, 2.5, 0]}, "not after the entry"),
        ({"time": pd.to_datetime(["2020-01-01"] * 3)}, "dates"),
    ],
)
def test_bad_follow_up(arguments, message):
    with pytest.raises(InputError, match=message):
        follow_up(**{"time": TIMES, "status": [0, 1, 0], **arguments})


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pl.Series, lambda x: pd.Series(x, dtype="duration[s][pyarrow]")],
)
def test_durations_are_days(convert):
    durations = convert([datetime.timedelta(hours=36), datetime.timedelta(days=400)])
    assert follow_up(durations, [0, 1])["time"].tolist() == [1.5, 400]


def test_each_kind_of_outcome_is_refused_where_the_other_is_needed():
    X = np.eye(3)
    with pytest.raises(InputError, match="Cox"):
        Cohort.read(X, follow_up(TIMES, [0, 1, 0]))
    with pytest.raises(InputError, match="follow_up"):
        Cohort.read(X, [0, 1, 0], outcomes=TimeToEvent)
    with pytest.raises(InputError, match="no events"):
        Cohort.read(X, follow_up(TIMES, [0, 0, 0]), outcomes=TimeToEvent)


def test_undeclared_weights_never_count_for_more_than_the_rows():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"x": rng.integers(2, size=300)}), rng.integers(2, size=300)
    for weights in rng.integers(2000, 60000, 300), 1 + 8 * y, np.full(300, 2):
        assert Cohort.read(X, y, sample_weight=weights).weights.sample_size <= 300.001
    declared = Cohort.read(X, y, sample_weight=np.full(300, 2), weight_kind="counts")
    assert (declared.weights.sample_size, declared.sampling.is_complex) == (600, False)


def test_a_cross_table_must_say_that_it_holds_counts():
    with pytest.raises(InputError, match="weight_kind"):
        Cohort.read([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[80, 20, 60, 40])


@pytest.mark.parametrize("n_rows", [30, 45, 46])
def test_no_standard_error_takes_undeclared_weights_for_counts(n_rows):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(n_rows, 1)), np.arange(n_rows) % 2, rng.integers(1, 10, n_rows)
    found, declared = (
        (
            *Logistic(weight_kind=kind).fit(X, y, weights).summary().loc["x0", ["se", "p"]],
            auc_interval(y, X[:, 0], sample_weight=weights, weight_kind=kind).se,
        )
        for kind in (None, "sampling")
    )
    np.testing.assert_allclose(found, declared, rtol=1e-6)


@pytest.fixture
def survey():
    rows = np.arange(48)
    columns = {"stratum": rows // 16, "psu": rows // 8 % 2, "w": 1.5, "x": rows % 5}
    return pd.DataFrame({**columns, "y": rows % 3 == 0})


DESIGN = {"outcome": "y", "weights": "w", "cluster": "psu", "survey_strata": "stratum"}


def test_clusters_are_nested_in_strata_and_rows_are_a_domain(survey, as_frame):
    cohort = Cohort.from_roles(as_frame(survey), features=None, **DESIGN)
    assert (cohort.table.names, cohort.sampling.df) == (["x"], 3)
    domain = cohort.take(np.arange(32)).sampling
    assert (domain.df, len(domain.stratum_of_unit)) == (2, 6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[8:], "Stratum '0' of survey_strata 'stratum' has one cluster"),
        (lambda data: data.assign(w=data["w"].mask(data["y"])), "'w' is negative or missing"),
        (lambda data: data.assign(psu=data["psu"].mask(data["y"])), "'psu' is missing"),
    ],
)
def test_bad_designs(survey, change, message):
    with pytest.raises(InputError, match=message):
        Cohort.from_roles(change(survey), features=["x"], **DESIGN)


def test_a_design_column_is_no_feature(survey):
    with pytest.raises(InputError, match="'psu' is given as both cluster and features"):
        Cohort.from_roles(survey, features=["x", "psu"], **DESIGN)


def test_the_same_labels_in_another_order_are_refused(survey):
    with pytest.raises(InputError, match="index of y"):
        Cohort.read(survey[["x"]], survey["y"][::-1])
    assert Cohort.read(survey[["x"]], survey["y"].set_axis(range(100, 148))).n_cases == 16


def test_zeros_of_a_sas_file_and_booleans_stored_as_objects():
    flags = np.array([5.397605346934028e-79, 1] * 9)
    assert read_vector(flags, "x").values.tolist() == [0, 1] * 9
    assert Cohort.read(None, flags).outcome.classes.tolist() == [0, 1]
    assert Cohort.from_roles(pd.DataFrame({"y": flags}), outcome="y").n_cases == 9
    assert Cohort.read(None, pd.Series(flags == 1, dtype=object), directed=True).n_cases == 9


@pytest.mark.parametrize(
    "cells",
    [
        [f"Smith-{row}" for row in range(50)],
        [*map(str, range(50)), "Smith, called 555-0100"],
        [*map(str, range(50)), "Smith"],
    ],
)
def test_no_error_quotes_a_cell_that_could_name_somebody(cells):
    data = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    for roles in {"outcome": "y", "features": ["x"]}, {"outcome": "x"}:
        with pytest.raises(InputError, match="'x'") as error:
            Cohort.from_roles(data, **roles)
        assert "Smith" not in str(error.value)


def test_a_header_that_was_never_split():
    with pytest.raises(InputError, match=r"separator.*sep=';'"):
        Table(pd.DataFrame({"age;cancer": ["50;1", "60;0"]})).position("cancer", "outcome")


@each_case("splines")
def test_default_knots_are_rs_quantiles(case):
    names = case["options"]["splines"]
    design = ModelTerms.learn(Cohort.from_roles(load(case), features=names), splines=names)
    for term in design.main:
        assert_close(term.knots, case["results"]["splines"][term.name]["quantile_knots"], 1e-9)


def test_counts_place_knots_as_repeated_rows_do():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "n": rng.integers(1, 9, 60)})
    counted = Cohort.from_roles(data, features=["x"], counts="n")
    repeated = Cohort.from_roles(data.loc[data.index.repeat(data["n"])], features=["x"])
    knots = [ModelTerms.learn(each, splines="auto").main[0].knots for each in (counted, repeated)]
    np.testing.assert_allclose(*knots)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "report.html").write_text("old")

    def fail():
        with replacing(path) as draft:
            draft.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("role", ["cluster", "weights", "strata", "features", "reference"])
@pytest.mark.parametrize("cells", [[0, 1] * 10, ["PT-1", "PT-2"] * 10])
@pytest.mark.parametrize("wrap", [pd.Series, np.array, list])
def test_values_in_place_of_a_name_are_neither_quoted_nor_read_as_positions(role, cells, wrap):
    data = pd.DataFrame({"a": [1, 2] * 10, "b": [3, 4] * 10})
    with pytest.raises(InputError, match=f"{role} .*column") as refusal:
        Cohort.from_roles(data, **{role: wrap(cells)})
    assert "PT-" not in str(refusal.value)


def test_months_between_dates_are_read_as_days():
    months = np.array(["2021-01", "2022-01"], "M8[M]") - np.datetime64("2020-01")
    assert follow_up(months, [1, 0])["time"] == pytest.approx([365.2425, 730.485])


def test_a_models_clusters_and_weights_are_no_features(as_frame):
    rng = np.random.default_rng(0)
    cells = {"x": rng.normal(size=60), "w": rng.uniform(1, 2, 60), "home": list("abcdef") * 10}
    X, y = as_frame(pd.DataFrame(cells)), rng.random(60) < 0.5
    for model in Logistic(), AdaptiveLassoLogistic():
        for cluster in X["home"], cells["home"]:
            with pytest.raises(InputError, match="'home' is both a column of X and cluster"):
                model.fit(X, y, cluster=cluster)
        with pytest.raises(InputError, match="'w' is both a column of X and sample_weight"):
            model.fit(X, y, sample_weight=X["w"])
    model = Cox(strata="home").fit(X, follow_up(rng.random(60), y), cluster=X["home"])
    assert list(model.term_names_) == ["x", "w"]
