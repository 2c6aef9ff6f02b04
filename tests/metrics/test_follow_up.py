"""Metrics of censored outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from skrisk import follow_up, metrics
from skrisk._inference import Z
from skrisk.exceptions import InputError
from tests.r_reference import assert_close, cases, each_case, load

AT_A_HORIZON = pytest.mark.parametrize(
    "metric",
    [
        metrics.auc_interval,
        metrics.calibration,
        metrics.classification_table,
        metrics.net_benefit,
        metrics.risk_quantile_odds_ratio,
        metrics.roc_table,
    ],
)


def stored(case):
    data, options = load(case), case["options"]
    return data, follow_up(data[options["time"]], data[options.get("cause", case["outcome"])])


def simulate(n=600, seed=0, competing=0.1):
    """Times, statuses, the true risks by time 2, and who has the event by then."""
    rng = np.random.default_rng(seed)
    hazard = 0.15 * np.exp(rng.normal(0, 0.8, n))
    total = hazard + competing
    ends, cause = rng.exponential(1 / total), np.where(rng.random(n) < hazard / total, 1, 2)
    close, risk = rng.uniform(0, 5, n), hazard / total * -np.expm1(-2 * total)
    return np.minimum(ends, close), cause * (ends < close), risk, (ends <= 2) & (cause == 1)


@each_case("survival_metrics")
def test_auc_and_brier_agree_with_riskregression(case):
    (data, y), expected, horizon = stored(case), case["results"], case["options"]["horizon"]
    options = {"horizon": horizon, "censoring": "marginal"}
    for name in case["features"]:
        auc = metrics.auc_interval(y, data[name], **options)
        keys = "estimate", "se", "lower", "upper"
        assert_close(
            [auc.auc, auc.se, auc.lower, auc.upper],
            [expected["auc"][name][key] for key in keys],
            1e-8,
        )
        brier = metrics.calibration(y, data[name], **options).intervals.loc["brier"]
        assert_close(brier, [expected["brier"][name][key] for key in brier.index], 1e-8)
    paired = metrics.compare_auc(y, data["full"], data["coarse"], **options)
    for key in ("difference", "se", "lower", "upper", "p"):
        assert_close(getattr(paired, key), expected["auc"]["paired"][key], 1e-8)


@pytest.mark.parametrize("name", ["gbsg", "mgus2_heavy_ties"])
@pytest.mark.parametrize("method", ["harrell", "uno"])
def test_concordance_agrees_with_survival(name, method):
    case = cases("survival_metrics")[name]
    data, y = stored(case)
    for key, horizon in {method: None, f"{method}_to_horizon": case["options"]["horizon"]}.items():
        options = {"censoring": "marginal"} if horizon else {}
        for score in case["features"]:
            found, expected = (
                metrics.concordance(y, data[score], method=method, horizon=horizon, **options),
                case["results"][key][score],
            )
            assert_close([found.estimate, found.se], [expected["estimate"], expected["se"]], 1e-8)
            assert found.upper == pytest.approx(found.estimate + Z * found.se)


def test_concordance_with_entry_causes_weights_and_clusters_counts_every_pair():
    rng = np.random.default_rng(0)
    entry, status, score, cluster = rng.integers([6, 3, 9, 40], size=(150, 4)).T
    time, weights = entry + rng.integers(1, 6, 150), rng.uniform(0.5, 3, 150)
    lasts = (time > time[:, None]) | ((time == time[:, None]) & (status != 1))
    pairs = np.outer(weights * (status == 1), weights) * lasts * (entry < time[:, None])
    agreement = (np.sign(score[:, None] - score) + 1) / 2
    expected = np.sum(pairs * agreement) / pairs.sum()
    excess = pairs * (agreement - expected) / pairs.sum()
    totals = pd.Series(excess.sum(axis=0) + excess.sum(axis=1)).groupby(cluster).sum()
    y = follow_up(time, status, entry=entry)
    found = metrics.concordance(y, score, sample_weight=weights, cluster=cluster)
    assert_close([found.estimate, found.se], [expected, totals.std() * len(totals) ** 0.5], 1e-12)


def test_concordance_without_pairs_or_variance_says_so():
    assert "no pair" in metrics.concordance(follow_up([1, 2], [0, 1]), [1, 2]).reason
    perfect = metrics.concordance(follow_up([1, 2, 3], [1, 1, 1]), [3, 2, 1])
    assert perfect.estimate == 1
    assert np.isnan(perfect.lower)


def test_censored_metrics_find_what_the_uncensored_outcome_shows():
    time, status, risk, is_case = simulate(60_000)
    y, options = follow_up(time, status), {"horizon": 2}
    for figure, tolerance in [
        (lambda y, **x: metrics.auc_interval(y, risk, **x).auc, 0.005),
        (lambda y, **x: metrics.calibration(y, risk, **x).intervals["estimate"], 0.03),
        (lambda y, **x: metrics.calibration(y, risk, **x).curve["observed"], 0.012),
        (lambda y, **x: metrics.classification_table(y, risk, **x)["estimate"], 0.01),
        (lambda y, **x: metrics.net_benefit(y, risk, thresholds=[0.1, 0.3], **x), 0.005),
        (lambda y, **x: metrics.risk_quantile_odds_ratio(y, risk, **x).odds_ratio, 0.08),
    ]:
        assert_close(figure(y, **options), figure(is_case), tolerance)


def test_a_score_that_only_knows_the_length_of_follow_up_does_not_discriminate():
    rng = np.random.default_rng(0)
    is_early = rng.random(20_000) < 0.5
    failure = rng.exponential(15, len(is_early))
    close = np.where(is_early, 12, rng.uniform(1.5, 3, len(is_early)))
    assert roc_auc_score(failure < close, is_early) > 0.7
    y = follow_up(np.minimum(failure, close), failure < close)
    assert metrics.auc_interval(y, is_early, horizon=1.5).auc == pytest.approx(0.5, abs=0.015)


def test_a_study_that_closes_at_the_horizon_is_a_yes_no_outcome():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-1, 1, 400))
    failure = rng.exponential(-5 / np.log1p(-risk))
    y = follow_up(np.minimum(failure, 5), failure < 5)
    found, expected = (
        metrics.calibration(y, risk, horizon=5),
        metrics.calibration(failure < 5, risk),
    )
    assert_close(found.intervals["estimate"], expected.intervals["estimate"], 1e-10)
    assert_close(found.curve, expected.curve, 1e-10)
    assert metrics.auc_interval(y, risk, horizon=5).auc == pytest.approx(
        roc_auc_score(failure < 5, risk)
    )


def test_intervals_at_a_horizon_cover_the_truth():
    *_, risk, is_case = simulate(200_000)
    truth = [
        1,
        0,
        0,
        np.mean(risk * (1 - risk)),
        roc_auc_score(is_case, risk),
        is_case[risk >= 0.25].mean(),
    ]
    covered = []
    for seed in range(1, 301):
        time, status, risk, _ = simulate(500, seed)
        y = follow_up(time, status)
        auc = metrics.auc_interval(y, risk, horizon=2)
        table = metrics.classification_table(y, risk, threshold=0.25, horizon=2)
        limits = metrics.calibration(y, risk, horizon=2, n_bins=1).intervals[["lower", "upper"]]
        lower, upper = np.vstack(
            [limits, [auc.lower, auc.upper], table.loc["ppv", ["lower", "upper"]]]
        ).T
        covered.append((lower <= truth) & (truth <= upper))
    assert np.mean(covered, axis=0).min() >= 0.91
    assert np.mean(covered) <= 0.98


def test_a_group_that_nobody_follows_to_the_horizon_has_no_observed_risk():
    y = follow_up([1, 1.5, 1.8, 1, 3, 4], [1, 0, 0, 1, 0, 1])
    curve = metrics.calibration(y, [0.2] * 3 + [0.4] * 3, horizon=2).curve
    assert_close(curve["observed"], [np.nan, 1 / 3], 1e-12)


def test_durations_are_days():
    time, status, risk, _ = simulate()
    y = follow_up(pd.to_timedelta(time, unit="D"), status)
    found = metrics.auc_interval(y, logit(risk), horizon=pd.Timedelta(hours=48))
    assert found.auc == pytest.approx(
        metrics.auc_interval(follow_up(time, status), risk, horizon=2).auc
    )


@AT_A_HORIZON
@pytest.mark.parametrize(
    ("horizon", "message"),
    [
        (None, "horizon="),
        (9, "past the last"),
        (1e-9, "no events"),
        (-1, "one time"),
        ([1, 2], "one time"),
        (np.nan, "one time"),
    ],
)
def test_unusable_horizons_are_refused(metric, horizon, message):
    time, status, risk, _ = simulate()
    with pytest.raises(InputError, match=message):
        metric(follow_up(time, status), risk, horizon=horizon)


@AT_A_HORIZON
def test_outcomes_that_do_not_fit_a_horizon_are_refused(metric):
    time, status, risk, is_case = simulate()
    with pytest.raises(InputError, match="follow_up"):
        metric(is_case, risk, horizon=2)
    with pytest.raises(InputError, match="delayed entry"):
        metric(follow_up(time, status, entry=time / 2), risk, horizon=2)
    with pytest.raises(InputError, match="event"):
        metric(follow_up(time, status), risk, horizon=2, event=2)


def test_concordance_refuses_what_it_cannot_judge():
    time, status, risk, is_case = simulate()
    with pytest.raises(InputError, match="auc_interval"):
        metrics.concordance(is_case, risk)
    with pytest.raises(InputError, match="method"):
        metrics.concordance(follow_up(time, status), risk, method="somers")
    with pytest.raises(InputError, match="delayed entry"):
        metrics.concordance(follow_up(time, status, entry=time / 2), risk, method="uno")
