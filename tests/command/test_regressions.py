"""The flags of continuous outcomes and counts."""

import pytest

from skrisk import Linear, published_model, save_model
from tests.command.cohort import COHORT


@pytest.fixture(autouse=True)
def file(folder):
    COHORT.to_csv("a.csv", index=False)
    save_model(Linear().fit(COHORT[["smoker"]], COHORT["age"]), "model.json")


def test_the_study_of_factors_takes_the_measure_and_person_time(started):
    study, _ = started("a.csv", "--outcome", "age", "--measure", "mean_difference")
    assert study.measure == "mean_difference"
    study, _ = started("a.csv", "--outcome", "health", "--person-time", "age")
    assert study.person_time == "age"


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("score model.json a.csv", "--event 1"),
        ("score model.json a.csv", "--horizon 5"),
        ("validate model.json a.csv --outcome age", "--plot a.pdf"),
        ("validate model.json a.csv --outcome age", "--person-time health"),
        ("validate model.json a.csv --outcome age", "--time health"),
        ("validate model.json a.csv --outcome age", "--censoring marginal"),
    ],
)
def test_a_linear_model_refuses_the_flags_of_risks_and_rates(command, flag, refusal):
    assert flag.split()[0] in refusal(f"{command} {flag}")


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ({"intercept": -3}, "--time age --horizon 5", "yes/no outcome, so --time does not"),
        ({"baseline_survival": {5: 0.9}}, "--person-time age", "so --person-time does not"),
        ({"baseline_survival": {5: 0.9}}, "", "Add --time and --horizon"),
    ],
)
def test_the_flags_of_a_validation_must_fit_the_model(kind, flags, message, refusal):
    save_model(published_model({"age": 0.01}, **kind), "model.json")
    assert message in refusal(f"validate model.json a.csv --outcome health {flags}")
