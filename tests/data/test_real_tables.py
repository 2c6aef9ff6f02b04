"""Tables as people really load them, at every public entry point."""

import inspect
from decimal import Decimal
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, logit

import skrisk
from skrisk import (
    FeatureScreen,
    Logistic,
    PDPImportance,
    PDPSelector,
    RiskFactorStudy,
    epi,
    metrics,
    pdp_importance,
    plot,
)
from skrisk.exceptions import InputError, MissingCodeWarning, UnseenLevelWarning
from skrisk.preprocessing import FrameImputer
from tests.entry_points import (
    CLASSIFIERS,
    DESCRIBE_TIME,
    ENTRY_POINTS,
    FOLLOW,
    GROUP_BY_LAST,
    SAMPLERS,
    SLOW,
    TAKE_DATA,
    TAKE_MISSING,
    TWINS,
    is_thorough,
    run,
    sampler,
)
from tests.frames import LIBRARIES

N = 160
rng = np.random.default_rng(0)
X = pd.DataFrame({"sex": rng.choice(["female", "male"], N), "dose": rng.integers(9, 17, N) / 4})
Y = (rng.random(N) < expit((X["sex"] == "male") + 1.5 * X["dose"] - 5.8)).to_numpy(int)
ODD = np.arange(N) % 2 == 1
DATES = pd.date_range("2020-01-01", periods=N)

IGNORE_Y = {"FeatureScreen"}
# Their y only splits the rows into groups.
GROUP_BY_Y = {"baseline_table", "left_out_table"}
# A proportion or a survival curve is defined without any case.
DESCRIBE_Y = {*DESCRIBE_TIME, "proportion_difference"}

every_entry_point = pytest.mark.parametrize("entry_point", ENTRY_POINTS)
every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)


def cases(argument, table):
    return pytest.mark.parametrize(argument, table.values(), ids=table)


def spread(argument, table, libraries=tuple(LIBRARIES)):
    """Every entry point on a third of the pairs of table and library, each on another third."""
    pairs = [(name, library) for name in table for library in libraries]
    chosen = [
        pytest.param(entry, table[name], LIBRARIES[library], id=f"{entry}-{name}-{library}")
        for turn, entry in enumerate(ENTRY_POINTS)
        for at, (name, library) in enumerate(pairs, turn)
        if is_thorough() or at % (6 if entry in SLOW else 3) == 0
    ]
    return pytest.mark.parametrize(("entry_point", argument, "as_frame"), chosen)


def with_cell(column, cell):
    return X[column].astype(str).mask(X.index == 3, cell)


@cache
def clean_result(entry_point):
    return run(entry_point, X, Y)


def assert_as_clean(entry_point, changes, convert):
    table = X.assign(**changes)
    before = table.copy(deep=True)
    found = run(entry_point, table, Y, convert)
    np.testing.assert_allclose(found, clean_result(entry_point), rtol=1e-5, atol=1e-6)
    pd.testing.assert_frame_equal(table, before)


def test_every_public_name_that_takes_a_table_is_an_entry_point():
    packages = [
        "epi",
        "inspection",
        "linear_model",
        "preprocessing",
        "sampling",
        "study",
        "validation",
    ]
    found = {
        name
        for package in (getattr(skrisk, name) for name in packages)
        for name, value in ((name, getattr(package, name)) for name in package.__all__)
        if {"X", "data"} & set(inspect.signature(getattr(value, "fit", value)).parameters)
    }
    # A base class, a model that is born fitted, and a result. build_cohort has its own test below.
    others = {"PenalizedModel", "Recalibrated", "BuiltCohort", "build_cohort"}
    assert found - others <= {*ENTRY_POINTS, *TWINS}


@pytest.mark.parametrize("entry_point", TWINS)
def test_twins_read_tables_by_the_same_rules(entry_point):
    as_frame = [*LIBRARIES.values()][TWINS.index(entry_point) % 2]
    assert clean_result(entry_point).size
    assert np.isfinite(clean_result(entry_point)).all()
    padded = {"dose": X["dose"].astype(str) + "\t", "sex": X["sex"].mask(ODD, X["sex"] + " ")}
    assert_as_clean(entry_point, padded, as_frame)
    for column, message in [
        (with_cell("dose", "3,5"), "'dose'.*'3,5'"),
        (with_cell("sex", "Male"), "'dose'.*letter case"),
        (X["dose"].mask(X.index == 3, np.inf), "'dose'.*infinity"),
        (DATES, "'dose'.*dates"),
    ]:
        with pytest.raises(InputError, match=message):
            run(entry_point, X.assign(dose=column), Y, as_frame)
    with pytest.raises(InputError, match="no rows"):
        run(entry_point, X[:0], Y[:0], as_frame)


def test_build_cohort_reads_padded_dates_and_names_spoilt_ones(as_frame):
    def years(start):
        data = as_frame(pd.DataFrame({"start": start, "ill": DATES + pd.Timedelta(days=400)}))
        built = epi.build_cohort(data, start="start", events={"y": "ill"}, close="2030-01-01")
        return np.asarray(built.data["y_years"])

    text = pd.Series(DATES.strftime("%Y-%m-%d "))
    np.testing.assert_allclose(years(text), np.full(N, 400 / 365.25))
    with pytest.raises(InputError, match="'start'"):
        years(text.mask(X.index == 3, "2020-13-45"))


@every_entry_point
def test_the_result_is_finite_and_follows_the_data(entry_point):
    clean, other = (
        clean_result(entry_point),
        run(entry_point, X.assign(dose=X["dose"][::-1].to_numpy()), Y),
    )
    assert clean.size
    assert np.isfinite(clean).all()
    assert clean.shape != other.shape or not np.allclose(clean, other, atol=0)


@spread(
    "changes",
    {
        "padding": {
            "dose": X["dose"].astype(str) + "\t",
            "sex": X["sex"].mask(ODD, X["sex"] + " "),
        },
        "scale 1e-8, unused level": {
            "dose": X["dose"] * 1e-8,
            "sex": pd.Categorical(X["sex"], ["unknown", "female", "other", "male"]),
        },
        "scale 1e8, boolean": {"dose": X["dose"] * 1e8, "sex": X["sex"] == "male"},
        "mean 1e9, declared genotypes": {
            "dose": X["dose"] + 1e9,
            "sex": pd.Categorical(X["sex"].map({"female": "AA", "male": "Aa"})),
        },
        "float32, markup": {
            "dose": X["dose"].astype("float32"),
            "sex": X["sex"].map({"female": "<script>", "male": "a$b$ 体重"}),
        },
    },
)
def test_the_same_data_in_another_form_gives_the_same_result(entry_point, changes, as_frame):
    assert_as_clean(entry_point, changes, as_frame)


@spread(
    "changes",
    {
        "nullable": X.convert_dtypes(),
        "arrow": X.convert_dtypes(dtype_backend="pyarrow"),
        "objects": {"dose": X["dose"].map(Decimal), "sex": X["sex"].astype(object)},
        "sparse, dictionary": {
            "dose": X["dose"].astype("Sparse[float]"),
            "sex": pd.arrays.ArrowExtensionArray(
                pa.DictionaryArray.from_arrays(
                    1 * (X["sex"] == "male").to_numpy(), ["female", "male"]
                )
            ),
        },
    },
    ["pandas"],
)
def test_pandas_dtypes_give_the_same_result(entry_point, changes, as_frame):
    assert_as_clean(entry_point, changes, as_frame)


@pytest.mark.parametrize("entry_point", [name for name in ENTRY_POINTS if name not in TAKE_DATA])
def test_read_only_arrays_give_the_result_of_the_frame(entry_point):
    def read_only(frame):
        array = frame.to_numpy(float, copy=True)
        array.flags.writeable = False
        return array

    numbers = X.assign(sex=(X["sex"] == "male") * 1.0).set_axis(["x0", "x1"], axis=1)
    found = run(entry_point, numbers, Y, read_only)
    np.testing.assert_allclose(found, run(entry_point, numbers, Y), atol=1e-6)


@spread(
    "fault",
    {
        "bound": (with_cell("dose", ">1210.00"), "'dose'.*'>1210.00'"),
        "n/a": (with_cell("dose", "n/a"), "'dose'.*'n/a'"),
        "comma": (with_cell("dose", "3,5"), "'dose'.*'3,5'"),
        "letter case": (with_cell("sex", "Male"), "'dose'.*('Male' and 'male'|'male' and 'Male')"),
        "infinity": (X["dose"].mask(X.index == 3, np.inf), "'dose'.*infinity.*Replace"),
    },
)
def test_spoilt_cells_are_named(entry_point, fault, as_frame):
    column, message = fault
    if entry_point in SAMPLERS:
        # It takes whatever RandomUnderSampler takes, and leaves the cells for the model to name.
        sample, _ = (fitted := sampler()).fit_resample(as_frame(X.assign(dose=column)), Y)
        assert list(sample["dose"]) == list(column[fitted.sample_indices_])
        return
    with pytest.raises(InputError, match=message):
        run(entry_point, X.assign(dose=column), Y, as_frame)


@spread(
    "fault",
    {
        "ID": ([f"P{row:04}" for row in range(N)], "'extra'.*ID.*Drop"),
        "date": (DATES, "'extra'.*dates.*Convert"),
        "date as text": (DATES.strftime("%d/%m/%Y"), "'extra'.*dates.*Convert"),
    },
)
def test_ids_and_dates_are_refused_except_by_the_sampler(entry_point, fault, as_frame):
    column, message = fault
    if entry_point in SAMPLERS:
        assert_as_clean(entry_point, {"extra": column}, as_frame)
        return
    with pytest.raises(InputError, match=message):
        run(entry_point, X.assign(extra=column), Y, as_frame)


@pytest.mark.parametrize("entry_point", sorted({*ENTRY_POINTS} - SAMPLERS))
@cases(
    "column",
    {"999": X["dose"].mask(X.index < 9, 999), "?": X["sex"][::-1].mask(ODD, "?").to_numpy()},
)
def test_codes_for_missing_values_never_pass_in_silence(entry_point, column):
    refuses = entry_point in TAKE_DATA
    # Warnings are errors here. A function that refits may report the model's as a failure.
    with pytest.raises(InputError if refuses else (InputError, MissingCodeWarning)) as raised:
        run(entry_point, X.assign(dose=column), Y)
    assert raised.match("'dose' holds (999|'\\?').*missing_codes=")


@every_entry_point
def test_empty_text_is_missing(entry_point):
    as_frame = [*LIBRARIES.values()][ENTRY_POINTS.index(entry_point) % 2]
    table = X.assign(sex=with_cell("sex", " "))
    if entry_point in TAKE_MISSING:
        expected = run(entry_point, X.assign(sex=with_cell("sex", None)), Y)
        np.testing.assert_allclose(run(entry_point, table, Y, as_frame), expected)
        return
    with pytest.raises(InputError, match=r"missing.*'sex' \(1\)"):
        run(entry_point, table, Y, as_frame)


@every_entry_point
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scales_that_cannot_be_squared_never_change_a_result(entry_point, scale):
    if entry_point in {*SAMPLERS, *GROUP_BY_LAST, "FeatureScreen"}:
        assert_as_clean(entry_point, {"dose": X["dose"] * scale}, lambda frame: frame)
        return
    with pytest.raises(InputError, match=r"'dose'.*Rescale"):
        run(entry_point, X.assign(dose=X["dose"] * scale), Y)


@every_entry_point
def test_no_rows(entry_point, as_frame):
    with pytest.raises(InputError, match="no rows"):
        run(entry_point, X[:0], Y[:0], as_frame)


@pytest.mark.parametrize(
    "entry_point", sorted({*ENTRY_POINTS} - IGNORE_Y - GROUP_BY_Y - DESCRIBE_Y)
)
def test_one_class(entry_point, as_frame):
    with pytest.raises(InputError, match=r"one class|no event"):
        run(entry_point, X, 0 * Y, as_frame)


@pytest.mark.parametrize(
    "entry_point", sorted({*ENTRY_POINTS} - IGNORE_Y - GROUP_BY_Y - SAMPLERS - FOLLOW)
)
def test_three_classes(entry_point, as_frame):
    with pytest.raises(InputError, match=r"3 (classes|values).*Recode"):
        run(entry_point, X, Y + ODD, as_frame)


@cases(
    "call",
    {
        **{
            name: lambda X, w, make=make: make().fit(X, Y, sample_weight=w)
            for name, make in CLASSIFIERS.items()
        },
        "PDPSelector": lambda X, w: PDPSelector(Logistic()).fit(X, Y, sample_weight=w),
        "pdp_importance": lambda X, w: pdp_importance(Logistic().fit(X, Y), X, sample_weight=w),
        "PDPImportance": lambda X, w: PDPImportance(0)(Logistic().fit(X, Y), X, Y, sample_weight=w),
    },
)
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, 1e308])
def test_unusable_weights(call, weight, as_frame):
    with pytest.raises(InputError, match="sample_weight"):
        call(as_frame(X), np.where(ODD, weight, 1))


@every_classifier
def test_a_new_level_gets_the_average_training_effect(name, as_frame):
    # With equal classes, a sample is the whole table.
    rows = np.r_[np.flatnonzero(Y), np.flatnonzero(1 - Y)[: Y.sum()]]
    model = CLASSIFIERS[name]().fit(as_frame(X.iloc[rows]), Y[rows])
    known = X.iloc[rows].assign(dose=3.0)
    with pytest.warns(UnseenLevelWarning, match="'sex'.*'other'"):
        risk = model.predict_proba(as_frame(known.assign(sex="other")))[:, 1]
    expected = logit(model.predict_proba(as_frame(known))[:, 1]).mean()
    np.testing.assert_allclose(logit(risk), expected)


@cases(
    "make",
    {
        **CLASSIFIERS,
        "PDPSelector": lambda: PDPSelector(Logistic()),
        "FeatureScreen": FeatureScreen,
        "FrameImputer": FrameImputer,
    },
)
@pytest.mark.parametrize("columns", [["dose", "sex"], ["sex"]], ids=["reordered", "missing"])
def test_other_columns_after_fitting(make, columns, as_frame):
    model, table = make().fit(as_frame(X), Y), as_frame(X[columns])
    calls = [
        getattr(model, name)
        for name in ("predict", "predict_proba", "transform")
        if hasattr(model, name)
    ]
    if hasattr(model, "predict_proba"):
        calls.append(lambda table: pdp_importance(model, table))
    for call in calls:
        with pytest.raises(ValueError, match="feature names should match"):
            call(table)


@pytest.mark.parametrize(
    "metric",
    [
        metrics.auc_interval,
        metrics.calibration,
        metrics.net_benefit,
        metrics.risk_quantile_odds_ratio,
        lambda y, risk: metrics.classification_table(y, risk, threshold=0.5),
        lambda y, risk: metrics.compare_auc(y, risk, np.arange(len(y))),
    ],
)
def test_metrics_read_columns_by_the_same_rules(metric, as_frame):
    def call(y, risk):
        frame = as_frame(pd.DataFrame({"y": y, "risk": risk}))
        return repr(metric(frame["y"], frame["risk"]))

    risk = X["dose"] / 8
    text = risk.astype(str) + "\t"
    assert call(np.where(Y, "Yes ", "no"), text) == call(Y, risk)
    for y, score, message in [
        (Y, text.mask(ODD, "n/a"), "'n/a'"),
        (Y, text.mask(ODD, ""), "missing"),
        (Y, risk.mask(ODD, np.inf), "infinity"),
        (Y, DATES, "dates"),
        (0 * Y, risk, "one class"),
        (Y + ODD, risk, "3 values"),
        (Y[:0], risk[:0], "0 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            call(y, score)


def test_the_sampler_returns_ids_and_dates_as_they_came(as_frame):
    table = as_frame(
        X.assign(id=2**53 + np.arange(N), code=[f"P{row}" for row in range(N)], day=DATES)
    )
    fitted = sampler()
    sample, _ = fitted.fit_resample(table, Y)
    for name in table.columns:
        assert sample[name].dtype == table[name].dtype
        assert list(sample[name]) == [list(table[name])[row] for row in fitted.sample_indices_]


def test_names_stay_text_in_tables_plots_and_the_report(as_frame, tmp_path):
    table = X.assign(sex=X["sex"].replace("male", r"a$\b$"))
    data = as_frame(table.set_axis(["<script>", "体重"], axis=1).assign(y=Y))
    odds_ratios = epi.odds_ratio_table(data, "y", ["<script>"])
    assert r"<script>[a$\b$]" in odds_ratios.index
    figure = plot.forest(odds_ratios).figure
    figure.canvas.draw()
    plt.close(figure)
    RiskFactorStudy("y", n_resamples=2, random_state=0).fit(data).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert all(text in page for text in ("&lt;script&gt;", r"a$\b$", "体重"))
