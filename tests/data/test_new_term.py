"""A kind of term that skrisk does not know needs only its own few lines. Data are simulated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from skrisk import Cox, GroupLassoLogistic, Logistic, epi, follow_up
from skrisk._terms import MainTerm
from skrisk.inspection import pdp_importance


@dataclass(frozen=True, eq=False)
class Hinge(MainTerm):
    """A line whose slope changes at one value."""

    at: float

    @property
    def coef_names(self):
        return [self.name, f"{self.name} over {self.at:g}"]

    def expand(self, values):
        x = np.asarray(values[self.name], dtype=float)
        return np.column_stack([x, np.maximum(x - self.at, 0)])


rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(40, 80, 1500), "smoker": rng.integers(2, size=1500)})
BY_HAND = X.assign(over=(X["age"] - 60).clip(lower=0))[["age", "over", "smoker"]]
Y = (rng.logistic(size=1500) < BY_HAND @ [-0.08, 0.25, 0.8] + 3).astype(int)
HINGE = {"age": Hinge("age", 60)}


@pytest.mark.parametrize("model", [Logistic, Cox])
def test_a_fit(model):
    y = follow_up(np.arange(1, len(Y) + 1), Y) if model is Cox else Y
    found, expected = model(splines=HINGE).fit(X, y), model().fit(BY_HAND, y)
    assert list(found.term_names_) == ["age", "age over 60", "smoker"]
    np.testing.assert_allclose(found.summary(), expected.summary(), rtol=1e-6)
    np.testing.assert_allclose(found.predict(X), expected.predict(BY_HAND), rtol=1e-6)
    assert found.term_tests()["df"].to_dict() == {"age": 2, "smoker": 1}
    assert found.linearity_test().loc["age", "chisq"] == pytest.approx(
        expected.term_tests().loc["over", "lr_chisq"]
    )


def test_a_table():
    table = epi.odds_ratio_table(X.assign(y=Y), "y", list(X), splines=HINGE)
    expected = Logistic().fit(BY_HAND, Y).summary()
    columns = ["odds_ratio", "lower", "upper"]
    np.testing.assert_allclose(
        table.loc["smoker", columns].astype(float), expected.loc["smoker", columns], rtol=1e-6
    )


def test_a_lasso_path_and_partial_dependence():
    lasso, expected = GroupLassoLogistic(splines=HINGE).fit(X, Y), Logistic().fit(BY_HAND, Y)
    assert lasso.shapes_.to_dict() == {"age": "curve", "smoker": "line"}
    assert not lasso.coef_path_[0].any()
    np.testing.assert_allclose(lasso.coef_, expected.coef_, rtol=1e-6)
    curve = pdp_importance(lasso, X).curves["age"]
    assert curve.loc[curve["prediction"].idxmin(), "value"] == pytest.approx(60, abs=1)
