"""Weights and clusters in the metrics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from skrisk import follow_up, metrics
from skrisk.exceptions import InputError
from tests.metrics.test_follow_up import simulate
from tests.r_reference import assert_close


def figures(y, risk, **options):
    """The estimate, lower and upper limit of every metric."""
    auc, top = (
        metrics.auc_interval(y, risk, **options),
        metrics.risk_quantile_odds_ratio(y, risk, quantile=0.7, **options),
    )
    paired, line = (
        metrics.compare_auc(y, risk, risk.round(1), **options),
        metrics.calibration(y, risk, n_bins=2, **options),
    )
    benefit = metrics.net_benefit(y, risk, thresholds=0.2, intervals=True, **options)
    rows = [
        [auc.auc, auc.lower, auc.upper],
        [paired.difference, paired.lower, paired.upper],
        np.log([top.odds_ratio, top.lower, top.upper]),
        line.intervals,
        line.curve[["observed", "lower", "upper"]],
        metrics.classification_table(y, risk, **options).iloc[:, :3],
        benefit[["net_benefit", "lower", "upper"]],
    ]
    if options["horizon"]:
        c = metrics.concordance(y, risk, method="uno", **options)
        rows.append([c.estimate, c.lower, c.upper])
    return np.vstack(rows)


@pytest.fixture(params=[None, 2])
def sample(request):
    time, status, risk, is_case = simulate(900)
    return follow_up(time, status) if request.param else is_case, risk, request.param


def test_counts_are_repeated_rows(sample):
    y, risk, horizon = sample
    counts = np.arange(len(y)) % 4
    found = figures(y, risk, horizon=horizon, sample_weight=counts, weight_kind="counts")
    assert_close(found, figures(y.repeat(counts), risk.repeat(counts), horizon=horizon), 1e-9)


def test_copies_within_a_cluster_add_no_certainty(sample):
    y, risk, horizon = sample
    rows = np.arange(len(y)).repeat(5)
    found, expected = (
        figures(y[rows], risk[rows], horizon=horizon, cluster=rows),
        figures(y, risk, horizon=horizon),
    )
    assert_close(found[:, 0], expected[:, 0], 0.01)
    assert_close(np.ptp(found, axis=1) / np.ptp(expected, axis=1), 1, 0.1)


def test_survey_weights_have_no_scale_and_add_no_certainty(sample):
    y, risk, horizon = sample
    weights = np.random.default_rng(0).integers(2_000, 60_000, len(y))
    found = figures(y, risk, horizon=horizon, sample_weight=weights)
    assert_close(found, figures(y, risk, horizon=horizon, sample_weight=weights / 7.7), 1e-9)
    assert (np.ptp(found, axis=1) > 0.9 * np.ptp(figures(y, risk, horizon=horizon), axis=1)).all()


def test_weighted_curves_are_scikit_learns():
    *_, risk, y = simulate()
    risk, weights = risk.round(2), np.random.default_rng(0).uniform(0.1, 5, len(y))
    assert metrics.auc_interval(y, risk, sample_weight=weights).auc == pytest.approx(
        roc_auc_score(y, risk, sample_weight=weights)
    )
    table = metrics.roc_table(y, risk, sample_weight=weights)
    false, true, cuts = roc_curve(y, risk, sample_weight=weights, drop_intermediate=False)
    assert_close([1 - table["specificity"], table["sensitivity"]], [false, true], 1e-12)
    assert table.index.tolist() == cuts.tolist()
    assert_close(
        table["ppv"].iloc[:0:-1],
        precision_recall_curve(y, risk, sample_weight=weights)[0][:-1],
        1e-12,
    )


def test_the_cells_of_a_cross_table_are_counts_once_declared():
    y, test, counts = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [80, 20, 100, 300]])
    with pytest.raises(InputError, match="weight_kind"):
        metrics.classification_table(y, test, sample_weight=counts)
    table = metrics.classification_table(y, test, sample_weight=counts, weight_kind="counts")
    assert table.equals(metrics.classification_table(y.repeat(counts), test.repeat(counts)))


def test_cases_in_one_cluster_give_no_interval():
    *_, risk, y = simulate()
    cluster = np.where(y, -1, np.arange(len(y)))
    assert np.isnan(metrics.auc_interval(y, risk, cluster=cluster).lower)
    assert np.isnan(
        metrics.classification_table(y, risk, cluster=cluster).loc["sensitivity", "lower"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight is negative"),
        ({"sample_weight": [1, 0, 1, 0]}, "one class"),
        ({"sample_weight": [1, 1]}, "one per row"),
        ({"cluster": [1, 2, None, 2]}, "cluster is missing"),
        ({"weight_kind": "survey"}, "weight_kind"),
        ({"cluster": pd.Series([1, 1, 2, 2])[::-1]}, "index"),
    ],
)
def test_unusable_designs_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        metrics.auc_interval(pd.Series([0, 1, 0, 1]), [1, 2, 3, 4], **options)


def test_scores_in_another_order_are_refused():
    with pytest.raises(InputError, match="index of score"):
        metrics.auc_interval(pd.Series([0, 1, 0, 1]), pd.Series([1, 2, 3, 4])[::-1])


def test_survey_strata_narrow_every_interval_as_far_as_they_explain(sample):
    y, risk, horizon = sample
    is_case = y if horizon is None else (y["event"] == 1) & (y["time"] <= horizon)
    strata, weights = 2 * is_case + (risk > 0.25), 1 + np.arange(len(y)) % 3 / 2
    options = {"horizon": horizon, "sample_weight": weights}
    within, without = figures(y, risk, survey_strata=strata, **options), figures(y, risk, **options)
    assert_close(within[:, 0], without[:, 0], 1e-12)
    ratios = np.diff(within[:, 1:]) / np.diff(without[:, 1:])
    assert ratios.max() < 1.005
    assert np.median(ratios) < 0.7
    if horizon is None:
        terms = weights * ((y - risk) ** 2 - np.average((y - risk) ** 2, weights=weights))
        by_stratum = pd.Series(terms / weights.sum()).groupby(strata)
        margin = stats.t.ppf(0.975, len(y) - 4) * (by_stratum.var() @ by_stratum.size()) ** 0.5
        brier = metrics.calibration(y, risk, survey_strata=strata, **options).intervals.loc["brier"]
        assert brier["upper"] - brier["estimate"] == pytest.approx(margin)
