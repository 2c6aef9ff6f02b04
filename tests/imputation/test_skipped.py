import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import cohorts
from skrisk import Logistic, epi
from skrisk._checks.skip_patterns import find_patterns
from skrisk._cohort import Cohort
from skrisk.datasets import load_nhanes
from skrisk.preprocessing import FrameImputer

N = 2000
SKIP = {"per_day": "not applicable"}


def gates(data):
    columns = Cohort.from_roles(data, features=None).columns
    return {x.column: (x.gate, *x.levels) for x in find_patterns(columns, columns)}


def questionnaire(rng):
    ever, births = rng.random(N) < 0.5, rng.poisson(2, N)
    now = pd.Series(np.where(rng.random(N) < 0.4, "yes", "no")).where(ever)
    return pd.DataFrame(
        {
            "ever": np.where(ever, 1, 2),
            "now": now,
            "per_day": pd.Series(rng.gamma(5, 3, N)).where((now == "yes") & (rng.random(N) > 0.1)),
            "births": births,
            "first_birth": pd.Series(rng.normal(27, 4, N)).where(births > 0),
            "y": rng.integers(2, size=N),
        }
    )


def test_gates_may_be_codes_zeros_and_nested():
    data = questionnaire(np.random.default_rng(0))
    expected = {"now": ("ever", 2), "per_day": ("now", "no", None), "first_birth": ("births", 0)}
    assert gates(data) == expected
    data.loc[data.index[data["births"] == 0][0], "first_birth"] = 30
    assert gates(data) == expected


@pytest.mark.parametrize("seed", range(10))
def test_gaps_at_random_or_in_blocks_are_not_skips(seed):
    rng = np.random.default_rng(seed)
    n = [30, 100, 1000][seed % 3]
    data = pd.DataFrame(rng.geometric(0.6, (n, 20)).clip(max=5)).add_prefix("x")
    gone = rng.random((n, 20)) < np.linspace(0.05, 0.6, 20)
    gone[:, 5:10] = gone[:, [5]]
    assert not gates(data.mask(gone))


def test_a_real_survey_has_no_false_skips():
    assert not gates(load_nhanes())


@pytest.mark.parametrize("how", ["impute", "FrameImputer"])
def test_both_effects_are_estimated(how):
    data = cohorts.skipped_question(np.random.default_rng(0), 20_000)[["smoker", "per_day", "y"]]
    if how == "impute":
        (filled,) = frames = epi.impute(data, "y", blanks=SKIP)
        notes = frames.notes
    else:
        imputer = FrameImputer(blanks=SKIP).fit(data)
        filled, notes = imputer.transform(data), imputer.notes_
    assert "'per_day' is blank wherever 'smoker' is 'no'" in notes[0]
    coef = Logistic().fit(filled[["smoker", "per_day"]], data["y"]).coef_.ravel()
    np.testing.assert_allclose(np.exp(coef * [1, 10]), [2, 1.5], rtol=0.1)


def test_only_those_asked_lend_values(as_frame):
    data = questionnaire(np.random.default_rng(0))
    blanks = dict.fromkeys(["now", "per_day", "first_birth"], "not applicable")
    frames = epi.impute(as_frame(data), "y", blanks=blanks, n_imputations=2)
    per_day, is_asked = frames[0]["per_day"].to_numpy(), data["now"] == "yes"
    assert frames.n_missing.to_dict() == {"per_day": (is_asked & data["per_day"].isna()).sum()}
    assert set(per_day[is_asked]) == set(data["per_day"].dropna())
    np.testing.assert_allclose(per_day[~is_asked], data["per_day"].mean())
    assert list(frames[0]["now"]) == list(data["now"].fillna("no"))


def test_an_imputed_gate_agrees_with_its_question():
    rng = np.random.default_rng(0)
    data = cohorts.skipped_question(rng)
    frame = epi.impute(
        data.assign(smoker=data["smoker"].mask(rng.random(4000) < 0.2)), "y", blanks=SKIP
    )[0]
    assert (frame["smoker"][data["per_day"].notna()] == "yes").all()
    assert frame["per_day"][frame["smoker"] == "no"].nunique() == 1
    assert (frame["per_day"][frame["smoker"] == "yes"] % 1 == 0).all()
    assert (frame["smoker"] == "yes").mean() == pytest.approx(0.3, abs=0.02)
