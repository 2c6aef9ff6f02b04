import numpy as np
import pytest
from scipy import sparse

from skrisk._inference import sandwich
from skrisk._sampling import Survey


def by_definition(influence, survey):
    totals = np.zeros((len(survey.strata), influence.shape[1]))
    np.add.at(totals, survey.units, influence)
    within = (totals[survey.strata == stratum] for stratum in np.unique(survey.strata))
    return sum(len(part) * np.cov(part.T) for part in within)


@pytest.mark.parametrize("form", ["whole", "blocks", "sparse"])
def test_units_may_be_single_empty_or_spread_over_blocks(form):
    rng = np.random.default_rng(0)
    influence = rng.normal(1, size=(200, 3))
    survey = Survey(rng.integers(120, size=200), np.arange(130) % 7, is_clustered=True)
    given = {
        "whole": influence,
        "blocks": np.array_split(influence, 5),
        "sparse": sparse.csr_array(influence),
    }[form]
    expected = by_definition(influence, survey)
    np.testing.assert_allclose(sandwich(given, survey), expected)
    np.testing.assert_allclose(sandwich(given, survey, diagonal=True), expected.diagonal())


def test_counts_are_repeated_rows():
    values, counts = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 4
    np.testing.assert_allclose(
        sandwich(values * counts[:, None], None, counts),
        sandwich(np.repeat(values, counts, axis=0), None),
    )
