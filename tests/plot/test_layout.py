import io
import warnings
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from skrisk import AdditiveLogistic, RepresentativeUnderSampler, epi, pdp_importance, plot
from skrisk._text import text_width
from skrisk.exceptions import InputError
from skrisk.plot._canvas import plain, wrap
from tests.plot.conftest import AWKWARD, LONG, bare_axes


@pytest.fixture(autouse=True)
def allow_missing_glyphs_without_a_cjk_font():
    with warnings.catch_warnings():
        if plain()["fontfamily"] == matplotlib.rcParams["font.family"]:
            warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@pytest.fixture(scope="module")
def arguments(cohort, X_y, model, lasso, comparison, stability, request):
    sampler = RepresentativeUnderSampler(n_candidates=5, refine=False, random_state=0)
    sampler.fit_resample(*X_y)
    importance = pdp_importance(model, X_y[0], by="group")
    curve = epi.dose_response(cohort, "ill", LONG)
    scan = epi.scan(cohort, "ill", list(X_y[0]))
    return dict.fromkeys(plot.__all__, (comparison,)) | {
        **dict.fromkeys(["volcano", "manhattan", "heat_map", "p_value_quantiles"], (scan,)),
        "cumulative_incidence": (epi.cumulative_incidence(cohort, "years", "ill", "group"),),
        "contributions": (model.contributions(X_y[0]).iloc[0],),
        "dose_response": (curve,),
        "effects": (AdditiveLogistic().fit(*X_y),),
        "external_validation": (request.getfixturevalue("external"),),
        "factor_ranking": (request.getfixturevalue("ranking"),),
        "flow": (request.getfixturevalue("flow"),),
        "imputation_chains": (request.getfixturevalue("imputed"),),
        "rates": (epi.rate_table(cohort, "years", "ill", "group"),),
        "schoenfeld_residuals": (request.getfixturevalue("cox"),),
        "shapes": ([curve] * 3,),
        "standardized_risks": (epi.standardized_risks(cohort, "ill", "group", ["age"]),),
        "overlap": (epi.standardized_risks(cohort, "ill", "group", ["age"], method="ipw"),),
        "restricted_mean": (epi.restricted_mean(cohort, "years", "ill", "group", horizon=5),),
        "balance": (sampler,),
        "coefficient_path": (lasso,),
        "criterion_path": (lasso,),
        "forest": (epi.odds_ratio_table(cohort, "ill", list(X_y[0])),),
        "importance": (importance,),
        "influence": (model,),
        "kaplan_meier": (epi.kaplan_meier(cohort, "years", "ill", "group"),),
        "partial_dependence": (importance, LONG),
        "stability": (stability,),
    }


def assert_legible(*panels):
    """No text leaves the figure or touches another."""
    canvas, items = FigureCanvasAgg(panels[0].figure), []
    canvas.draw()
    for ax in panels:
        items += [*ax.texts, ax.title, ax.xaxis.label, ax.yaxis.label, ax.get_legend()]
        for axis in (ax.xaxis, ax.yaxis) * ax.axison:
            low, high = sorted(axis.get_view_interval())
            items += [x.label1 for x in axis.get_major_ticks() if low <= x.get_loc() <= high]
    boxes = [
        # An annotation's own extent would include its leader line.
        (Text if isinstance(item, Text) else type(item)).get_window_extent(item, canvas.renderer)
        for item in items
        if item is not None and not (isinstance(item, Text) and not item.get_text())
    ]
    assert all(ax.figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-0.5).overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("name", plot.__all__)
def test_a_bare_figure_is_legible_and_leaves_global_state_alone(name, arguments, ax):
    settings, figures = matplotlib.rcParams.copy(), pyplot.get_fignums()
    figure, result = ax.figure, getattr(plot, name)(*arguments[name], ax=ax)
    assert (result if isinstance(result, list) else [result]) == figure.axes
    assert_legible(*figure.axes)
    assert (matplotlib.rcParams, pyplot.get_fignums()) == (settings, figures)


@pytest.mark.parametrize("name", plot.__all__)
def test_wrong_arguments_are_named(name, arguments):
    draw, rest, figures = getattr(plot, name), arguments[name][1:], pyplot.get_fignums()
    for wrong in None, {}, [1, 2], pd.DataFrame({"a": [1]}):
        with pytest.raises(InputError, match=f"plot.{name} takes"):
            draw(wrong, *rest)
    with pytest.raises(InputError, match="ax must be"):
        draw(*arguments[name], ax=Figure())
    assert pyplot.get_fignums() == figures


def test_fifty_rows_get_the_height_they_need():
    names = [f"{LONG} {number}" if number % 10 == 0 else f"x{number}" for number in range(50)]
    table = pd.DataFrame({"odds_ratio": 2.0, "lower": 1.5, "upper": 3.0}, names)
    own = plot.forest(table)
    pyplot.close(own.figure)
    assert_legible(own)
    grown = plot.forest(table, bare_axes(figsize=(9, 3))).figure
    assert grown.get_figheight() == own.figure.get_figheight() > 10


def test_a_figure_with_other_axes_keeps_its_size():
    table = pd.DataFrame({"odds_ratio": 2.0}, [f"x{number}" for number in range(30)])
    figure = Figure(figsize=(9, 5), layout="constrained")
    assert_legible(plot.forest(table, figure.subplots(1, 2)[0]))
    assert figure.get_figheight() == 5


@pytest.mark.parametrize("name", ["forest", "kaplan_meier", "importance"])
def test_names_stay_text_in_svg(name, arguments, ax):
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        getattr(plot, name)(*arguments[name], ax=ax).figure.savefig(file, format="svg")
    written = [node.text for node in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]
    assert all(level in written or f"group[{level}]" in written for level in AWKWARD)


@pytest.mark.parametrize("lines", [1, 3])
@pytest.mark.parametrize("name", [LONG * 9, "x" * 500, "体重" * 200], ids=["words", "word", "wide"])
def test_an_overlong_name_keeps_both_ends(name, lines):
    text = wrap(f"A{name}[yes]", 30, lines)
    assert (text[0], text[-5:], text.count("\n"), text.count("…")) == ("A", "[yes]", lines - 1, 1)
    assert text_width(text) <= 30
