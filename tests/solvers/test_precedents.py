"""A wide fit that starts from an earlier one gives what it would have given alone."""

import numpy as np
import pytest
from joblib import parallel_config

from skrisk import (
    AdaptiveLassoCox,
    AdaptiveLassoLogistic,
    Cox,
    GroupLassoCox,
    GroupLassoLogistic,
    Logistic,
    follow_up,
    validation,
)
from skrisk._solvers import climber, precedents
from skrisk.datasets import make_biobank_frame
from skrisk.exceptions import AliasedTermsWarning, SeparationWarning
from skrisk.linear_model._penalized import adaptive_lasso

DATA = make_biobank_frame(16_000, 90, prevalence=0.2, missing=0, follow_up=True, random_state=0)
X, Y = DATA.drop(columns=["case", "days"]), DATA["case"].to_numpy()
FOLLOWED = follow_up(DATA["days"], Y)
ROWS = np.flatnonzero(np.random.default_rng(0).random(len(Y)) < 0.7)


@pytest.fixture
def climbs(monkeypatch):
    """For each climb from a precedent, whether it was accepted."""
    found, climb = [], precedents.climb

    def watched(*arguments):
        found.append((top := climb(*arguments)) is not None)
        return top

    monkeypatch.setattr(precedents, "climb", watched)
    return found


def after_the_whole(model, y, part):
    with precedents.keeping():
        model().fit(X, y)
        return model().fit(part, y[ROWS])


@pytest.mark.parametrize(("model", "y"), [(Logistic, Y), (Cox, FOLLOWED)], ids=["logistic", "Cox"])
def test_estimates_and_errors_are_those_of_a_fresh_fit(model, y, climbs):
    warm, fresh = after_the_whole(model, y, X.iloc[ROWS]), model().fit(X.iloc[ROWS], y[ROWS])
    assert climbs == [True]
    np.testing.assert_allclose(warm.summary(), fresh.summary(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("lasso", "y"), [(GroupLassoLogistic, Y), (GroupLassoCox, FOLLOWED)], ids=["logistic", "Cox"]
)
def test_the_adaptive_lasso_selects_as_a_fresh_fit_does(lasso, y, climbs):
    def model():
        return lasso(adaptive=True, splines="auto")

    warm, fresh = after_the_whole(model, y, X.iloc[ROWS]), model().fit(X.iloc[ROWS], y[ROWS])
    assert climbs == [True]
    assert list(warm.selected_features_) == list(fresh.selected_features_)
    np.testing.assert_allclose(warm.coef_, fresh.coef_, atol=1e-7)


def with_few_cases(y):
    is_kept = np.arange(len(Y)) % 10 == 0
    return X, Y * is_kept if y is Y else follow_up(DATA["days"], Y * is_kept)


def with_a_flag_that_no_case_has(y):
    return X.assign(flag1=X["flag1"] * (1 - Y)), y


def with_a_sum(y):
    return X.assign(flag1=X["number0"].astype(float) + X["number2"]), y


@pytest.mark.parametrize("table", [with_few_cases, with_a_flag_that_no_case_has, with_a_sum])
@pytest.mark.parametrize(
    ("lasso", "y"), [(AdaptiveLassoLogistic, Y), (AdaptiveLassoCox, FOLLOWED)], ids=["odds", "Cox"]
)
def test_a_ridge_pilot_is_climbed_to_and_serves_the_resamples(lasso, y, table, climbs, monkeypatch):
    pilots, fit_pilot = [], adaptive_lasso.fit_pilot

    def watched(*arguments, **options):
        pilots.append(fit_pilot(*arguments, **options))
        return pilots[-1]

    def validate():
        model = lasso(splines="auto")
        validation.bootstrap_validate(model, *table(y), n_resamples=2, random_state=0)

    monkeypatch.setattr(adaptive_lasso, "fit_pilot", watched)
    validate()
    assert climbs == [True, True]
    monkeypatch.setattr("skrisk._solvers.pilot._CLIMBED_ROWS", np.inf)
    validate()
    assert [pilot.kind for pilot in pilots] == ["ridge"] * 6
    climbed, solved = np.split(np.array([pilot.theta for pilot in pilots]), 2)
    np.testing.assert_allclose(climbed[0], solved[0], atol=1e-8)
    errors = np.sqrt(np.mean((climbed - solved)[1:] ** 2, axis=1))
    assert errors.max() < precedents.REFIT_ERROR


def test_a_resample_with_cases_enough_has_its_own_maximum_as_pilot():
    model = AdaptiveLassoLogistic(splines="auto")
    enough = 4 * len(model.fit(X, Y).term_names_)
    with precedents.keeping():
        assert model.fit(X, Y * (Y.cumsum() < enough)).pilot_ == "ridge"
        model._only_predicts = True
        assert model.fit(X, Y * (Y.cumsum() <= enough)).pilot_ == "mle"


def test_resamples_of_collinear_terms_need_no_hessian_to_show_it(monkeypatch):
    made, at = [], climber._Factors.at
    monkeypatch.setattr(climber._Factors, "at", lambda *x, **k: made.append(1) or at(*x, **k))
    model = AdaptiveLassoLogistic(splines="auto")
    model.fit(*with_a_sum(Y))
    for_the_whole = len(made)
    validation.stability(model, *with_a_sum(Y), n_resamples=2, random_state=0)
    assert len(made) == 2 * for_the_whole > 0


def test_halves_with_too_few_cases_start_their_ridge_from_the_maximum(climbs, monkeypatch):
    model, y = AdaptiveLassoLogistic(splines="auto"), Y * (np.arange(len(Y)) % 3 == 0)
    climbed = validation.stability(model, X, y, n_resamples=2, random_state=0)
    assert (climbed.estimator.pilot_, climbs) == ("mle", [True, True])
    assert model.fit(X[::2], y[::2]).pilot_ == "ridge"
    monkeypatch.setattr(precedents, "find", lambda *_: None)
    fresh = validation.stability(model, X, y, n_resamples=2, random_state=0)
    assert climbed.selections.equals(fresh.selections)


def test_a_column_that_has_become_a_copy_is_still_found():
    part = X.iloc[ROWS].assign(number2=lambda x: x["number0"])
    with pytest.warns(AliasedTermsWarning, match="number2"):
        assert after_the_whole(Logistic, Y, part).aliased_terms_ == ["number2"]


def test_separation_is_still_found():
    part = X.iloc[ROWS].assign(flag1=lambda x: np.maximum(x["flag1"], Y[ROWS]))
    with pytest.warns(SeparationWarning, match="flag1"):
        assert after_the_whole(Logistic, Y, part).separated_


@pytest.mark.parametrize(("model", "y"), [(Logistic, Y), (Cox, FOLLOWED)], ids=["logistic", "Cox"])
def test_a_bootstrap_has_the_figures_of_fresh_fits_with_any_jobs(model, y, climbs, monkeypatch):
    def replicates(**options):
        options |= {"n_resamples": 2, "horizon": 1500 if model is Cox else None, "random_state": 0}
        return validation.bootstrap_validate(model(), X, y, **options).replicates

    warm = replicates()
    assert climbs == [True, True]
    with parallel_config(backend="threading"):
        assert replicates(n_jobs=2).equals(warm)
    monkeypatch.setattr(precedents, "find", lambda *_: None)
    np.testing.assert_allclose(warm, replicates(), atol=1e-3)
