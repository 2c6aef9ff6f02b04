"""The study names correlated variables together, and its findings agree with its selection."""

import re

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations import grouping
from skrisk import RiskFactorStudy


def fitted(data, **options):
    study = RiskFactorStudy("y", n_resamples=4, random_state=0, **options).fit(data)
    return study, " ".join(study.to_text().split())


@pytest.mark.parametrize("order", [1, -1])
def test_weight_and_bmi_are_both_named(order):
    data = grouping.weight_and_bmi(np.random.default_rng(0), 1500, 0.98).iloc[:, ::order]
    study, text = fitted(data, labels={"bmi": "BMI"})
    found = study.findings_.loc[["bmi", "weight"]]
    assert (found["rank"] == 1).all()
    assert (found["group"] == "bmi or weight").all()
    assert "only BMI or weight was significant" in text
    assert re.search("(BMI|weight) also stood in for (BMI|weight)", text)
    assert "ratio was" not in text


def test_no_interval_that_includes_no_effect_is_quoted():
    """The wards differ, but none of them clearly from the small reference."""
    rng = np.random.default_rng(0)
    ward = np.repeat(["a", "b", "c"], [60, 700, 700])
    y = np.concatenate([np.arange(n) < cases for n, cases in [(60, 12), (700, 105), (700, 182)]])
    data = pd.DataFrame({"ward": ward, "noise": rng.normal(size=len(y)), "y": y.astype(int)})
    study, text = fitted(data, reference={"ward": "a"})
    assert study.findings_.loc["ward", "lower"] < 1 < study.findings_.loc["ward", "upper"]
    assert "only ward was significant" in text
    assert "ratio was" not in text
