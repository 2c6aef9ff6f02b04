import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.simulations import cohorts
from skrisk import Cox, GroupLassoLogistic, epi, follow_up, plot, validation
from skrisk.exceptions import InputError
from tests.plot.conftest import AWKWARD, bare_axes, drawn, legend_names, row_names, texts
from tests.plot.test_epi import intervals

LABELS = {"age": "Age (years)", "group": "Arm", "years": "Follow-up"}


@pytest.mark.parametrize(
    ("low", "high"), [(0.999, 1.002), (0.9, 1.3), (0.55, 1.6), (1.2, 3.4), (0.2, 9), (0.004, 300)]
)
def test_a_ratio_axis_has_a_few_round_ticks_around_one(low, high, ax):
    table = pd.DataFrame({"odds_ratio": [low, high], "lower": low, "upper": high}, ["a", "b"])
    ticks = plot.forest(table, ax).get_xticks()
    assert 3 <= len(ticks) <= 8
    assert np.isclose(ticks, 1).any()
    assert all(len(label.get_text()) <= 6 for label in ax.get_xticklabels())


def test_a_level_with_hardly_a_case_does_not_squeeze_the_forest(ax):
    rows = [[1.3, 1.1, 1.5, False], [40, 2, 900, True]]
    plot.forest(pd.DataFrame(rows, ["a", "b"], ["odds_ratio", "lower", "upper", "sparse"]), ax)
    assert ax.get_xlim()[1] < 2
    assert texts(ax)[-1] == "40.00 (2.00 to 900.00)"


def test_parts_of_a_forest_share_its_axis(cohort):
    table = epi.odds_ratio_table(cohort, "ill", ["age", "group"])
    whole, part = (plot.forest(table, bare_axes(), part=x) for x in (slice(None), slice(1)))
    assert (row_names(part), part.get_xlim()) == (["age"], whole.get_xlim())


def test_a_spline_is_one_line_of_a_path_on_the_scale_of_the_others(ax):
    data = cohorts.u_shape(np.random.default_rng(0))
    X = data[["bmi", "smoker"]]
    model = GroupLassoLogistic(adaptive=True, splines="auto").fit(X, data["y"])
    plot.coefficient_path(model, ax)
    at = np.argmin(np.abs(model.alphas_ - model.alpha_))
    central = X[X["bmi"].between(*X["bmi"].quantile([0.05, 0.95]))].assign(smoker=0)
    spread = model.decision_function(central).std() * X["bmi"].std() / central["bmi"].std()
    assert abs(drawn(ax, "bmi, as a spline").get_ydata()[at]) == pytest.approx(spread, rel=0.15)
    assert drawn(ax, "smoker").get_ydata()[at] == pytest.approx(
        model.coef_path_[at, -1] / 2, rel=0.01
    )


def test_forest_draws_each_model_of_an_exposure_table_in_words(cohort, ax):
    table = epi.exposure_table(cohort, "ill", "group", {"Model 1": ["age"]})
    plot.forest(table, ax, labels=LABELS)
    levels = [f"Arm: {level}" for level in AWKWARD]
    assert row_names(ax) == ["Crude", *levels, "Model 1", *levels]
    assert_allclose(intervals(ax, "Adjusted"), table[["lower", "upper"]].dropna())


def test_dose_response_draws_the_curve_its_band_and_its_reference(cohort, ax):
    result = epi.dose_response(cohort, "ill", "age", time="years")
    plot.dose_response(result, ax, labels=LABELS)
    assert_allclose(drawn(ax, "Hazard ratio").get_xydata(), result.curve["ratio"].reset_index())
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(
        [band.min(), band.max()], [result.curve["lower"].min(), result.curve["upper"].max()]
    )
    assert_allclose(ax.lines[-1].get_xydata(), [[result.against, 1]])
    assert (ax.get_xlabel(), ax.get_yscale()) == ("Age (years)", "log")
    assert f"Non-linearity p = {result.bend_p:.3f}" in legend_names(ax)[0]


def test_dose_response_by_subgroup_and_as_panels(cohort, ax):
    result = epi.dose_response(cohort, "ill", "age", by="group")
    plot.dose_response(result, ax)
    for level in AWKWARD:
        assert_allclose(drawn(ax, level).get_ydata(), result.curve.loc[level, "ratio"])
    with pytest.raises(InputError, match="without by="):
        plot.shapes([result])
    curves = [epi.dose_response(cohort, "ill", name) for name in ("age", "_dose$x$")]
    for panel, curve in zip(plot.shapes(curves, bare_axes()), curves, strict=True):
        assert_allclose(drawn(panel, "Odds ratio").get_ydata(), curve.curve["ratio"])
        assert panel.get_title() == curve.exposure


def test_standardized_risks_and_rates_draw_their_intervals(cohort, ax):
    risks = epi.standardized_risks(cohort, "ill", "group", ["age"])
    plot.standardized_risks(risks, ax, labels=LABELS)
    assert row_names(ax) == [f"Arm: {level}" for level in AWKWARD]
    assert_allclose(intervals(ax, "Risk, % (95% CI)"), risks[["risk_lower", "risk_upper"]])
    assert texts(ax)[1].startswith(f"{100 * risks['risk'].iloc[0]:.1f} (")
    rates = epi.rate_table(cohort, "years", "ill", "group")
    ax = plot.rates(rates, bare_axes(), labels=LABELS)
    assert_allclose(intervals(ax, "Rate (95% CI)"), 1000 * rates[["lower", "upper"]])
    assert ax.get_xlabel() == "Events per 1,000 person-time\n(Follow-up)"


def test_cumulative_incidence_rises_from_its_start(cohort, ax):
    data = cohort.assign(ill=cohort["ill"].mask(cohort.index % 7 == 0, 2))
    data = data.assign(exit=data["age"] + data["years"])
    result = epi.cumulative_incidence(data, "exit", "ill", event=1, entry="age", start=50)
    plot.cumulative_incidence(result, ax)
    points = drawn(ax, "all").get_xydata()
    assert_allclose(points, [[50, 0], *result.curves.loc["all", "incidence"].items()])
    at_risk = [sum((data["age"] < x) & (data["exit"] >= x)) for x in ax.get_xticks()]
    assert texts(ax)[1:] == list(map(str, at_risk))


def test_chains_have_a_panel_per_variable_and_a_line_per_imputation(imputed, ax):
    panels = plot.imputation_chains(imputed, ax, statistic="sd", labels=LABELS)
    assert {panel.get_title() for panel in panels} == {"Age (years)", "_dose$x$"}
    chains = imputed.chains[imputed.chains["variable"] == imputed.chains["variable"].iloc[0]]
    expected = chains.pivot(index="imputation", columns="sweep", values="sd")
    assert_allclose([line.get_ydata() for line in panels[0].lines], expected)


def test_schoenfeld_residuals_scatter_about_the_coefficient(cox, ax):
    (panel,) = plot.schoenfeld_residuals(cox, ax, terms="age")
    assert_allclose(
        drawn(panel, "Residuals").get_xydata(), cox.schoenfeld_residuals()["age"].reset_index()
    )
    assert_allclose(drawn(panel, "Smooth").get_ydata(), cox.coef_over_time().loc["age", "coef"])
    assert_allclose(panel.lines[-1].get_ydata(), cox.coef_[0])
    with pytest.raises(InputError, match="'age'"):
        plot.schoenfeld_residuals(cox, terms=["height"])


def test_a_ranking_numbers_only_what_can_be_told_from_noise(ranking, ax):
    table = ranking.summary()
    plot.factor_ranking(ranking, ax)
    assert {name[:3] for name in row_names(ax)[:2]} == {"1. ", "2. "}
    assert "group" in row_names(ax)
    assert_allclose(intervals(ax, "Ranked"), table[["lower", "upper"]][:2])
    assert_allclose(drawn(ax, "Not significant: no rank").get_xdata(), table["importance"][2:])


def test_external_validation_shows_its_estimates(external, ax):
    plot.external_validation(external, ax)
    assert_allclose(
        drawn(ax, "Model").get_xydata(), external.calibration.curve[["predicted", "observed"]]
    )
    auc = epi.format_interval(*external.summary().loc["auc"], digits=3)
    assert f"AUC\n{auc}" in legend_names(ax)


def test_performance_with_follow_up_and_weights_is_the_results_own(cohort):
    X, y = cohort[["age"]], follow_up(cohort["years"], cohort["ill"])
    weights = np.where(cohort["age"] > 60, 3.5, 1)
    result = validation.compare_models(
        {"cox": Cox()}, X, y, horizon=4, sample_weight=weights, cv=2, random_state=0
    )
    ax = plot.roc(result, bare_axes())
    assert_allclose(drawn(ax, "cox").get_ydata(), result.roc("cox")["sensitivity"])
    ax = plot.calibration(result, bare_axes())
    assert_allclose(drawn(ax, "cox").get_ydata(), result.calibration("cox").curve["observed"])
    assert ax.get_ylabel() == "Observed risk by time 4"
    for draw in plot.decision_curve, plot.precision_recall:
        assert np.isfinite(drawn(draw(result, bare_axes()), "cox").get_xydata()).all()


def test_flow_sets_those_left_out_aside(flow, ax):
    plot.flow(flow, ax)
    boxes = {text.get_text(): text.get_position() for text in ax.texts if text.get_text()}
    assert list(boxes) == [
        "Seen\nn = 1,200; cases: 90",
        "Left out: no outcome\nn = 200",
        "Analysed\nn = 1,000; cases: 90",
    ]
    first, aside, last = boxes.values()
    assert first[0] == last[0] < aside[0]
    assert first[1] < aside[1] < last[1]
