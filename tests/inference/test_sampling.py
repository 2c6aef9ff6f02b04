import numpy as np
import pytest
from scipy import sparse

from skrisk._sampling import Sampling, Survey, Weights


def ones(n_rows):
    return Weights(np.ones(n_rows), True)


def by_definition(influence, survey):
    totals = np.zeros((len(survey.stratum_of_unit), influence.shape[1]))
    np.add.at(totals, survey.unit_of_row, influence)
    within = (
        totals[survey.stratum_of_unit == stratum] for stratum in np.unique(survey.stratum_of_unit)
    )
    return sum(len(part) * np.cov(part.T) for part in within)


@pytest.mark.parametrize("form", ["whole", "blocks", "sparse"])
def test_units_may_be_single_empty_or_spread_over_blocks(form):
    rng = np.random.default_rng(0)
    influence = rng.normal(1, size=(200, 3))
    survey = Survey(ones(200), rng.integers(120, size=200), np.arange(130) % 7, has_clusters=True)
    given = {
        "whole": influence,
        "blocks": np.array_split(influence, 5),
        "sparse": sparse.csr_array(influence),
    }[form]
    expected = by_definition(influence, survey)
    np.testing.assert_allclose(survey.variance(given), expected)
    np.testing.assert_allclose(survey.variance(given, diagonal=True), expected.diagonal())


def test_counts_are_repeated_rows():
    values, counts = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 4
    np.testing.assert_allclose(
        Sampling(Weights(1.0 * counts, True)).variance(values * counts[:, None]),
        Sampling(ones(counts.sum())).variance(np.repeat(values, counts, axis=0)),
    )


def stratified():
    """Eight strata of two or three clusters, each of five rows."""
    strata = np.repeat(np.arange(8), [2, 3] * 4)
    return Survey(ones(100), np.repeat(np.arange(20), 5), strata, has_clusters=True)


def test_the_bootstrap_within_strata_has_the_variance_of_the_design():
    rng, survey = np.random.default_rng(0), stratified()
    values = rng.normal(size=100) + 3 * survey.strata
    totals = [survey.resample(rng) @ values for _ in range(4000)]
    assert np.var(totals) == pytest.approx(survey.variance(values[:, None]).item(), rel=0.08)
    assert np.mean(totals) == pytest.approx(values.sum(), abs=0.7)


def test_a_cluster_drawn_twice_is_two_clusters():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    survey, values = Sampling.of(ones(100), clusters), rng.normal(size=(100, 2))
    times = survey.resample(rng)
    rows = np.repeat(np.arange(100), times.astype(int))
    copy = np.concatenate([np.arange(count) for count in times.astype(int)])
    written_out = Sampling.of(
        ones(100), np.unique(clusters[rows] + 20 * copy, return_inverse=True)[1]
    )
    drawn = survey.drawn(times)
    np.testing.assert_allclose(
        drawn.variance((values * times[:, None])[times > 0]), written_out.variance(values[rows])
    )
    assert drawn.df == written_out.df == 19


def test_halves_split_every_stratum():
    survey = stratified()
    parts = survey.folds(2, np.zeros(100), np.random.default_rng(0))
    assert len(set(zip(survey.strata, parts, strict=True))) == 16
    assert len(set(zip(survey.units, parts, strict=True))) == 20
