"""Input that would give a wrong answer without a word, or show participants' values."""

import numpy as np
import pandas as pd
import pytest

from skrisk import AdaptiveLassoCox, Cox, Logistic, ResampledClassifier, epi, follow_up
from skrisk.exceptions import InputError

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=200), "y": np.tile([0, 1], 100)})


@pytest.mark.parametrize("side", [0, 1])
def test_a_column_seen_on_one_side_of_the_outcome_is_not_imputed(side):
    with pytest.raises(InputError, match="'x' has no observed value in any row with"):
        epi.odds_ratio_table(DATA.assign(x=DATA["x"].mask(DATA["y"] == side)), "y", ["x"])


@pytest.mark.parametrize("shape", [list, np.array, pd.Series, lambda cells: {"name": cells}])
def test_what_is_no_table_is_not_quoted(shape):
    with pytest.raises(InputError, match="must be a table") as error:
        Logistic().fit(shape(["Ada", "Bob"] * 40), [0, 1] * 40)
    assert "Ada" not in str(error.value)


def test_table_one_asks_for_the_table_with_its_gaps():
    with pytest.raises(InputError, match="not completed frames"):
        epi.baseline_table([DATA, DATA], "y")


def test_a_model_warns_of_matched_pairs_as_a_factor():
    X = DATA[["x"]].assign(pair=pd.Categorical(DATA.index // 2))
    with pytest.warns(UserWarning, match="matched='pair'"):
        Logistic(firth=False).fit(X, DATA["y"])


@pytest.mark.parametrize("model", [Cox, AdaptiveLassoCox])
def test_strata_may_be_ids_in_text(model):
    X = pd.DataFrame({"x": RNG.normal(size=600), "twins": np.arange(600) // 2})
    y = follow_up(RNG.exponential(np.exp(-X["x"])), np.ones(600))
    named = X.assign(twins="T" + X["twins"].astype(str))
    found, expected = (model(strata="twins").fit(table, y).predict(table) for table in (named, X))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("model", [Logistic(), ResampledClassifier(Logistic(), random_state=0)])
def test_score_reads_the_outcome_as_fit_does(model):
    X, y = DATA[["x"]], DATA["y"].astype(bool).astype(object)
    assert model.fit(X, y).score(X, y) == np.mean(model.predict(X) == y)
    with pytest.raises(InputError, match="index"):
        model.score(X, y[::-1])


def test_points_need_a_horizon_by_which_there_are_events():
    model = Cox().fit(DATA[["x"]], follow_up(np.arange(200) + 10, DATA["y"]))
    with pytest.raises(InputError, match="no event by horizon=5"):
        epi.points_table(model, horizon=5)


def test_decimal_commas_are_named():
    with pytest.raises(InputError, match="decimal commas"):
        Logistic().fit(DATA[["x"]].map(lambda x: f"{x:.2f}".replace(".", ",")), DATA["y"])


@pytest.mark.parametrize("transform", ["km", "rank"])
def test_counts_give_the_test_of_proportional_hazards_of_repeated_rows(transform):
    data = DATA.assign(days=np.arange(200) % 37 + 1, n=np.arange(200) % 37 // 9 + 1)
    options = {"features": ["x"], "time_transform": transform, "splines": None}
    counted = epi.hazard_ratio_table(data, "days", "y", counts="n", **options)
    repeated = epi.hazard_ratio_table(
        data.loc[data.index.repeat(data["n"])], "days", "y", **options
    )
    assert counted["ph_p"].item() == pytest.approx(repeated["ph_p"].item())
