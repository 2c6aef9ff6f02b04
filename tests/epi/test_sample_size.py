import json
from pathlib import Path

import pytest

from skrisk import epi
from skrisk.exceptions import InputError


def test_it_equals_pmsampsize():
    (case,) = json.loads((Path(__file__).parents[1] / "reference/sample_size.json").read_text())
    found = epi.sample_size(**case["options"])
    assert found.rows == case["results"]["rows"]
    assert found.by_criterion.tolist() == case["results"]["by_criterion"]


def test_each_criterion_can_decide():
    sizes = [epi.sample_size(*x) for x in [(12, 0.08, 0.06), (40, 0.5, 0.6), (2, 0.5, 0.3)]]
    assert [x.by_criterion.idxmax() for x in sizes] == ["shrinkage", "optimism", "overall risk"]
    assert sizes[2].rows == 385


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((0, 0.1, 0.1), "parameters"), ((5, 8, 0.1), "prevalence"), ((5, 0.02, 0.3), "below 0.178")],
)
def test_impossible_values_are_refused(arguments, name):
    with pytest.raises(InputError, match=name):
        epi.sample_size(*arguments)
