"""Plots of each effect measure."""

import pytest
from matplotlib.figure import Figure

from skrisk import ElasticNetLinear, Linear, datasets, epi, pdp_importance, plot, validation
from skrisk.exceptions import InputError
from tests.plot.conftest import bare_axes, texts

DATA = datasets.load_nhefs()


def axes():
    return Figure(layout="constrained").add_subplot()


@pytest.mark.parametrize(
    ("measure", "outcome", "name", "scale", "null"),
    [
        ("mean_difference", "weight_change", "Mean difference", "linear", 0),
        ("risk_ratio", "death", "Risk ratio (log scale)", "log", 1),
        ("rate_ratio", "death", "Rate ratio (log scale)", "log", 1),
    ],
)
def test_each_measure_has_its_own_axis(measure, outcome, name, scale, null):
    table = getattr(epi, f"{measure}_table")(DATA, outcome, ["sex", "quit_smoking"])
    ax = plot.forest(table, axes())
    points = {line.get_label(): line.get_xdata() for line in ax.lines}
    assert (ax.get_xlabel(), ax.get_xscale(), set(points["Reference"])) == (name, scale, {null})
    assert points["Adjusted"][1::2].tolist() == table[measure][1::2].tolist()
    assert ax.get_xlim()[0] < table["lower"].min() < table["upper"].max() < ax.get_xlim()[1]
    result = epi.dose_response(DATA, outcome, "age", measure=measure)
    ax = plot.dose_response(result, axes())
    assert (ax.get_ylabel(), ax.get_yscale()) == (name, scale)
    assert ax.get_ylim()[0] < result.curve.iloc[:, 0].min() < null < ax.get_ylim()[1]


def test_a_linear_model_is_drawn_and_a_table_of_rates_is_no_forest():
    X = DATA[["age", "sex"]]
    model = Linear().fit(X, DATA["bmi"])
    assert plot.forest(model.summary(), axes()).get_xlabel() == "Mean difference"
    ax = plot.partial_dependence(pdp_importance(model, X), "age", axes())
    assert ax.get_ylabel() == "Mean predicted outcome"
    with pytest.raises(InputError, match="forest"):
        plot.forest(epi.rate_table(DATA, "years", "death", "sex"), axes())


def test_no_plot_measures_fewer_than_five_people(cohort):
    data = cohort.assign(site=["few"] * 2 + ["small"] * 98 + ["large"] * 500)
    means = epi.mean_difference_table(data, "age", ["site"], reference={"site": "large"})
    assert texts(plot.forest(means, bare_axes()))[1:] == ["reference", "withheld", "withheld"]
    shown = texts(plot.rates(epi.rate_table(data, "years", "ill", by="site"), bare_axes()))
    assert shown.count("withheld") == 2


def test_the_plots_of_regressors_name_their_own_measures(cohort):
    X, y = cohort[["_dose$x$", "ill"]], cohort["age"]
    compared = validation.compare_models({"line": Linear()}, X, y, cv=2)
    assert plot.model_comparison(compared, bare_axes()).get_xlabel() == "R² on held-out rows"
    model = ElasticNetLinear(criterion="cv", cv=2).fit(X, y)
    assert "deviance" in plot.criterion_path(model, bare_axes()).get_ylabel()
