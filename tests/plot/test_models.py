import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from skrisk import (
    AdaptiveLassoLogistic,
    ElasticNetLogistic,
    Logistic,
    RepresentativeUnderSampler,
    ResampledClassifier,
    metrics,
    pdp_importance,
    plot,
    validation,
)
from skrisk.exceptions import InputError
from tests.plot.conftest import AWKWARD, bare_axes, drawn, legend_names, row_names, texts

FULL = "_full a$b$"


def unwrapped(ax):
    return [name.replace("\n", " ") for name in row_names(ax)]


def test_roc_encloses_the_pooled_auc(comparison, ax):
    plot.roc(comparison, ax)
    for name, scores in comparison.predictions.items():
        x, y = drawn(ax, name).get_data()
        assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(comparison.outcome, scores))
    assert legend_names(ax)[0].startswith(
        f"{FULL}\nAUC {comparison.summary()['auc'].iloc[0]:.3f} ("
    )


def test_precision_recall_encloses_the_average_precision(comparison, ax):
    plot.precision_recall(comparison, ax)
    for name, average in comparison.summary()["average_precision"].items():
        recall, precision = drawn(ax, name).get_data()
        assert np.diff(recall) @ precision[1:] == pytest.approx(average)
    assert_allclose(ax.lines[-1].get_ydata(), comparison.outcome.mean())


def test_calibration_draws_risks_and_names_other_scores(comparison, ax):
    result = metrics.calibration(comparison.outcome, comparison.predictions[FULL])
    for given, name in (comparison, FULL), ({"a": result}, "a"), (result, "Model"):
        axes = plot.calibration(given, bare_axes())
        assert_allclose(drawn(axes, name).get_xydata(), result.curve[["predicted", "observed"]])
        limits = [ends[:, 1] for ends in axes.collections[0].get_segments()]
        assert_allclose(limits, result.curve[["lower", "upper"]])
    assert legend_names(plot.calibration(comparison, ax))[1] == "体重\nNot drawn: gives no risks"


def test_decision_curve_draws_the_three_strategies(comparison):
    table = metrics.net_benefit(comparison.outcome, comparison.predictions[FULL])
    for given, name in (comparison, FULL), ({"a": table}, "a"), (table, "Model"):
        ax = plot.decision_curve(given, bare_axes())
        assert_allclose(drawn(ax, name).get_xydata(), table["net_benefit"].reset_index())
        assert_allclose(drawn(ax, "Treat all").get_ydata(), table["treat_all"])
        assert_allclose(drawn(ax, "Treat none").get_ydata(), 0)
    other = metrics.net_benefit(comparison.outcome[::3], comparison.predictions[FULL][::3])
    with pytest.raises(InputError, match="different cohorts"):
        plot.decision_curve({"a": table, "b": other})


@pytest.mark.parametrize("draw", [plot.calibration, plot.decision_curve])
def test_scores_that_are_no_risks_are_refused(draw, X_y):
    with pytest.raises(InputError, match="needs risks"):
        draw(validation.compare_models({"age": "age"}, *X_y, random_state=0))


def test_model_comparison_draws_aucs_with_limits(comparison, ax):
    table = comparison.summary()
    plot.model_comparison(comparison, ax)
    assert row_names(ax) == list(table.index)
    assert_allclose(drawn(ax, "AUC (95% CI)").get_xdata(), table["auc"])
    limits = [ends[:, 0] for ends in ax.collections[0].get_segments()]
    assert_allclose(limits, table[["lower", "upper"]])
    assert texts(ax)[1] == "{auc:.3f} ({lower:.3f} to {upper:.3f})".format(**table.iloc[0])


def test_stability_draws_frequencies_and_says_what_it_leaves_out(stability, ax):
    table = stability.summary()
    plot.stability(stability, ax)
    assert unwrapped(ax) == list(table.index)
    for bars, rows in zip(ax.containers, [table["selected"], ~table["selected"]], strict=True):
        assert_allclose(bars.datavalues, table["frequency"][rows])
        assert_allclose([bar.get_center()[1] for bar in bars], ax.get_yticks()[rows])
    assert "top 2 of 4" in plot.stability(stability, bare_axes(), max_features=2).get_xlabel()
    with pytest.raises(InputError, match="max_features"):
        plot.stability(stability, max_features=0)


def test_an_lsa_path_passes_through_its_knots_to_alpha_zero(lasso, X_y, ax):
    plot.coefficient_path(lasso, ax)
    alphas, coefs = drawn(ax, "age").get_data()
    assert_allclose(
        coefs[np.isin(alphas, lasso.alphas_)], lasso.coef_path_[:, 0] * X_y[0]["age"].std(ddof=0)
    )
    assert ax.get_xlim()[0] > lasso.alphas_[0] > alphas[-1] == 0 > ax.get_xlim()[1]
    assert drawn(ax, "Chosen").get_xdata()[0] == lasso.alpha_
    assert set(legend_names(ax)[:-2]) == set(lasso.term_names_[lasso.coef_[0] != 0])


def test_criterion_path_names_what_chose_the_model(lasso, X_y):
    by_folds = ElasticNetLogistic(alphas=5, cv=2).fit(*X_y)
    by_count = ElasticNetLogistic(alphas=5, max_features=2).fit(*X_y)
    names = ["Extended BIC of the refit", "Number of variables", "Cross-validated log loss"]
    for model, name in zip([lasso, by_count, by_folds], names, strict=True):
        ax = plot.criterion_path(model, bare_axes())
        assert_allclose(ax.lines[0].get_data(), [model.alphas_, model.criterion_path_])
        assert (ax.get_ylabel(), drawn(ax, "Chosen").get_xdata()[0]) == (name, model.alpha_)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(max(model.criterion_path_ + model.criterion_se_path_))


@pytest.mark.parametrize("draw", [plot.coefficient_path, plot.criterion_path])
def test_paths_need_a_fitted_path(draw, X_y):
    with pytest.raises(NotFittedError):
        draw(AdaptiveLassoLogistic())
    with pytest.raises(InputError, match="alpha=None"):
        draw(AdaptiveLassoLogistic(alpha=0.01, method="lsa").fit(*X_y))


def test_balance_puts_the_worst_first(X_y):
    sampler = RepresentativeUnderSampler(n_candidates=5, refine=False, random_state=0)
    with pytest.raises(InputError, match="fit_resample"):
        plot.balance(sampler)
    model = ResampledClassifier(Logistic(), sampler).fit(*X_y)
    expected = model.sampler_.balance_["standardized_difference"].sort_values(ascending=False)
    for given in model, model.sampler_, model.sampler_.balance_:
        ax = plot.balance(given, bare_axes())
        assert unwrapped(ax) == list(expected.index)
        assert_allclose(drawn(ax, "Class 0").get_xdata(), expected)


def test_balance_has_a_marker_per_class_and_names_gaps(ax):
    columns = {"standardized_difference": [0.2, 0.05, 0.1, np.inf], "class": list("aabb")}
    plot.balance(pd.DataFrame(columns, list("xyxy")), ax)
    assert row_names(ax) == ["y (no finite value)", "x"]
    assert_allclose(drawn(ax, "Class b").get_xdata(), [np.nan, 0.1])
    assert legend_names(ax) == ["Class a", "Class b", "Usual limit"]


def test_importance_overall_and_by_subgroup(model, X_y, ax):
    result = pdp_importance(model, X_y[0], by="group", scale="logit")
    plot.importance(result, ax)
    assert unwrapped(ax) == list(result.importances.index)
    assert_allclose(ax.containers[0].datavalues, result.importances)
    for level in AWKWARD:
        assert_allclose(drawn(ax, level).get_xdata(), result.by_subgroup[level])
    assert len({line.get_marker() for line in ax.lines}) == len(AWKWARD)
    assert (legend_names(ax), ax.get_xlabel()) == (
        ["Overall", *AWKWARD],
        "Importance (log odds)",
    )


def test_partial_dependence_of_a_number_and_a_factor(model, X_y, ax):
    result = pdp_importance(model, X_y[0], by="group")
    plot.partial_dependence(result, "age", ax)
    for name, part in {"Overall": result, **result.subgroups}.items():
        assert_allclose(drawn(ax, name).get_xydata(), part.curves["age"][["value", "prediction"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "Mean predicted risk")
    ax = plot.partial_dependence(result, "group", bare_axes())
    assert row_names(ax) == [f"group: {level}" for level in result.curves["group"]["value"]]
    own = result.subgroups["a$b$"].curves["group"].set_index("value")["prediction"]
    assert_allclose(drawn(ax, "a$b$").get_xdata(), own.reindex(result.curves["group"]["value"]))
    with pytest.raises(InputError, match="'age'"):
        plot.partial_dependence(result, "height")


def test_partial_dependence_shows_missing_values(ax):
    X = pd.DataFrame({"x": [1, 2, 3, np.nan] * 5})
    tree = DecisionTreeClassifier().fit(X, X["x"].isna())
    plot.partial_dependence(pdp_importance(tree, X), "x", ax)
    assert_allclose(drawn(ax, "Overall").get_ydata(), 0)
    assert drawn(ax, "(missing)").get_ydata()[0] == 1 < ax.get_ylim()[1]
    result = pdp_importance(tree, X, categorical_features=["x"])
    ax = plot.partial_dependence(result, "x", bare_axes())
    assert row_names(ax) == ["x: 1", "x: 2", "x: 3", "x: (missing)"]
    assert_allclose(drawn(ax, "Overall").get_xdata(), [0, 0, 0, 1])
