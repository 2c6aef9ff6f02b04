"""Importance in one of skrisk's linear models, from the covariance of its coefficients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from skrisk._cohort import Cohort
from skrisk._data import read_vector
from skrisk._inference import Estimates, Fit
from skrisk._inference.pooling import pooled
from skrisk._pipelines import keeps_cells, risk_by
from skrisk._terms import MainTerm, ModelTerms, NumberTerm
from skrisk._typing import Floats, Ints
from skrisk.inspection import Importance
from skrisk.validation._noise import CurveVariance, Size
from skrisk.validation._tracing import Trace
from skrisk.validation._variables import (
    Variable,
    declaring,
    fit_matrix,
    guarded_slopes,
    joint_test,
    variables_at,
)

# With fewer cases for each selected coefficient, their refit would share the selection's luck.
_CASES_PER_COEF = 10
# The luck of so few is no more than Holm's rule allows for.
_FEW_COEFS = 3
# With fewer cases, Wald's test can lose a strong effect altogether.
_FEW_CASES = 100
# The linear predictors are grouped into this many bins before risks are averaged over them.
_N_BINS = 256
_CELLS_AT_ONCE = 1 << 24


def used_terms(trace: Trace, cohort: Cohort) -> dict[int, MainTerm] | None:
    """By input column, the terms that the model uses; None if they do not tell all about it."""
    design = getattr(trace.model, "design_", None)
    if not isinstance(design, ModelTerms) or not all(map(keeps_cells, trace.transformers)):
        return None
    coef, terms = np.ravel(trace.model.coef_), {}
    if coef[design.starts[len(design.main)] :].any():
        return None
    for position, term, own in zip(trace.origins.indices, design.main, design.slices, strict=False):
        if coef[own].any():
            is_straight = term.is_nonlinear and not term.uses_nonlinearity(coef[own])
            terms[int(position)] = NumberTerm(term.name) if is_straight else term
    is_selected = any(hasattr(step, "get_support") for step in (*trace.transformers, trace.model))
    most = max(_FEW_COEFS, cohort.outcome.effective_size() / _CASES_PER_COEF)
    return None if is_selected and sum(term.width for term in terms.values()) > most else terms


def sizes_by_terms(
    trace: Trace, terms: dict[int, MainTerm], cohorts: Sequence[Cohort], shown: Importance
) -> dict[int, tuple[Size, float]]:
    """Each column's size and p-value, from an unpenalised fit of ``terms`` to each cohort.

    ``shown`` gives the grids and the scale.
    """
    first, design = declaring(cohorts[0], None, None, trace), ModelTerms(tuple(terms.values()))
    others = np.setdiff1d(range(first.table.n_columns), [*terms, *first.strata_positions])
    fit, slopes, steps = _fit(trace, terms, others, cohorts)
    eta = _level(trace, first, fit, shown.horizon)
    found = {}
    for (position, term), block in zip(terms.items(), design.slices, strict=True):
        basis, shares = _on_grid(term, shown.curves[first.table.names[position]])
        own = slopes.take(block)
        centred = basis - shares @ basis
        square = CurveVariance.of(own, centred.T * shares @ centred, own.interval_df.min())
        size, coef = square.size(), np.nan_to_num(own.coef)
        if shown.scale == "probability":
            values = {term.name: term.encode(first.table.read(position, term.reads))}
            rest = eta - term.effect(values, coef) + shares @ basis @ coef
            size = _Risks.of(rest, first).sizes(size, centred @ coef, shares)
        p = max(square.p(), joint_test(slopes, block)[1])
        if (
            len(cohorts) == 1
            and fit.has_likelihood_ratios
            and first.outcome.effective_size() < _FEW_CASES
        ):
            # So far out in its tail, the chi-square of a small cohort is a little too generous.
            test = replace(fit.ratio_tests([block])[0], df2=2 * first.outcome.effective_size())
            p = float(np.nan_to_num(test.p, nan=1))
        found[position] = size, p
    risks = _Risks.of(eta, first) if shown.scale == "probability" else None
    for variable, position, step in zip(variables_at(first, others), others, steps, strict=True):
        found[int(position)] = _unused(variable, step, first, risks), 1.0
    return found


def _fit(
    trace: Trace, terms: dict[int, MainTerm], others: Ints, cohorts: Sequence[Cohort]
) -> tuple[Fit, Estimates, list[Estimates]]:
    """The first fit; and the pooled slopes of ``terms``, and of each other column if added."""
    design, ties = ModelTerms(tuple(terms.values())), getattr(trace.model, "ties", "efron")
    first: Fit | None = None
    slopes, steps = [], []
    for completed in cohorts:
        cohort = declaring(completed, None, None, trace)
        used = cohort.with_columns(cohort.table.read(at, x.reads) for at, x in terms.items())
        fit = fit_matrix(
            design.source(used.table), used, ties, None if first is None else first.coef
        )
        first = first or fit
        slopes.append(guarded_slopes(fit, design.slices))
        steps.append(list(_steps(fit, cohort, others)))
    assert first is not None
    df = first.complete_df
    return first, pooled(slopes, df), [pooled(x, df) for x in zip(*steps, strict=True)]


def _steps(fit: Fit, cohort: Cohort, positions: Ints) -> Iterator[Estimates]:
    size = max(1, _CELLS_AT_ONCE // cohort.n_rows)
    for start in range(0, len(positions), size):
        variables = variables_at(cohort, positions[start : start + size])
        yield from fit.one_step(variable.expand() for variable in variables)


def _on_grid(term: MainTerm, curve: pd.DataFrame) -> tuple[Floats, Floats]:
    """The term's columns at the values of a partial dependence curve, and their shares."""
    values, shares = read_vector(curve["value"], term.name, term.reads), curve["weight"].to_numpy()
    return term.expand({term.name: term.encode(values)}), shares


def _unused(variable: Variable, step: Estimates, cohort: Cohort, risks: "_Risks | None") -> Size:
    """A column that the model left out has no importance, but the data bound what it could have."""
    term = variable.term
    metric = term.column_covariance(
        {term.name: term.encode(variable.column)}, cohort.weights.shares
    )
    size = CurveVariance.of(step, metric, min(step.interval_df, default=np.inf)).size()
    size = Size(upper=size.upper, noise=size.noise)
    return size if risks is None else risks.sizes(size, np.array([-1.0, 1.0]), np.full(2, 0.5))


def _level(trace: Trace, cohort: Cohort, fit: Fit, horizon: float | None) -> Floats:
    """The fit's log odds or, with the model's baseline, its log cumulative hazards."""
    if horizon is None:
        return fit.linear_predictor
    rows, shares = trace.transform(cohort.table.source), cohort.weights.shares
    risk = risk_by(trace.model, rows, horizon).clip(1e-300, 1 - 1e-16)
    # Each of the two linear predictors is known only up to a constant.
    change = fit.linear_predictor - trace.model.predict(rows)
    eta = np.log(-np.log1p(-risk)) + change - shares @ change
    shift = _Risks.of(eta, cohort).shift(np.zeros(1), np.ones(1), float(shares @ risk))
    return np.asarray(eta + shift)


@dataclass(frozen=True, eq=False)
class _Risks:
    """The rows' linear predictors without one variable, in bins with these ``weights``."""

    rest: Floats
    weights: Floats
    mean: Callable[[Floats], Floats]

    @classmethod
    def of(cls, rest: Floats, cohort: Cohort) -> "_Risks":
        rest, shares = rest.clip(-30, 30), cohort.weights.shares
        bins = ((rest - rest.min()) * (_N_BINS / (np.ptp(rest) or 1))).astype(int)
        weights, totals = np.bincount(bins, shares).astype(float), np.bincount(bins, shares * rest)
        kept = weights > 0
        return cls(totals[kept] / weights[kept], weights[kept], cohort.outcome.measure.mean)

    def curve(self, effects: Floats) -> Floats:
        return np.asarray(self.mean(np.add.outer(effects, self.rest)) @ self.weights)

    def shift(self, effects: Floats, shares: Floats, mean: float) -> float:
        """What has to be added to the effects for their mean risk to be ``mean``."""
        reach = 100 + np.abs(effects).max()
        return float(
            brentq(lambda x: shares @ self.curve(effects + x) - mean, -reach, reach, xtol=1e-6)
        )

    def sizes(self, size: Size, effects: Floats, shares: Floats) -> Size:
        """The risk's spread if the effects had each of these sizes, at the same mean risk."""
        shape = effects / (np.sqrt(shares @ effects**2) or 1)
        mean = float(shares @ self.curve(size.apparent * shape))

        def spread(t: float) -> float:
            curve = self.curve(t * shape + self.shift(t * shape, shares, mean))
            return float(np.sqrt(shares @ (curve - shares @ curve) ** 2))

        return Size(*(spread(t) if t > 0 else t for t in size))
