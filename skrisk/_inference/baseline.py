"""A Cox model's baseline hazards, and the absolute risks that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skrisk._outcomes import TIME_TOLERANCE
from skrisk._solvers.kernels.incidence import product_limit, product_limit_slopes
from skrisk._typing import Floats, Ints

# Relative hazards are cut at this logarithm, far past certainty, so that products stay finite.
_LARGEST_LOG = 300.0


@dataclass(frozen=True, eq=False)
class Hazards:
    """One stratum's hazards. ``variances``, ``stretches`` and ``means`` serve intervals, if any.

    Attributes
    ----------
    times : array of shape (n_times,)
        When an event of any cause occurred, ascending.
    increments, variances : arrays of shape (n_causes, n_times)
    last : float
        The end of follow-up.
    stretches : array of shape (n_times,)
        Each time's stretch, from 0.
    means : array of shape (n_causes, n_stretches, n_coefs)
        The terms' means among those at risk, averaged over a stretch of many events. The means at
        successive times would differ by one participant's row.
    is_tabulated : bool
        Whether the hazard is known only at ``times``, as a paper prints it.
    """

    times: Floats
    increments: Floats
    last: float
    variances: Floats | None = None
    stretches: Ints | None = None
    means: Floats | None = None
    is_tabulated: bool = False

    def steps_by(self, times: Floats | float | None) -> Ints:
        """The number of event times up to and including each time."""
        limit = -np.inf if times is None else np.multiply(times, 1 + TIME_TOLERANCE)
        return np.asarray(np.searchsorted(self.times, limit, side="right"))

    @cached_property
    def _cumulative(self) -> Floats:
        return np.append(0, np.cumsum(self.increments[0]))

    def risks(self, relative: Floats, times: Floats, start: float | None, cause: int) -> Floats:
        """Shape (n_rows, n_times), from relative hazards (n_causes, n_rows); causes from 0."""
        first, stops = int(self.steps_by(start)), self.steps_by(times)
        if len(self.increments) == 1:
            hazard = self._cumulative[stops] - self._cumulative[first]
            return np.asarray(-np.expm1(-np.outer(relative[0], hazard)))
        distinct, order = np.unique(stops - first, return_inverse=True)
        later = np.ascontiguousarray(self.increments[:, first:])
        return product_limit(np.ascontiguousarray(relative), later, cause, distinct)[:, order]

    def risk_variance(
        self,
        terms: Floats,
        relative: Floats,
        covariances: Sequence[Floats],
        window: slice,
        cause: int,
    ) -> Floats:
        """By the delta method, the variance of each row's risk over a window of the event times."""
        assert self.variances is not None
        assert self.stretches is not None
        assert self.means is not None
        increments, variances = self.increments[:, window], self.variances[:, window]
        stretches = self.stretches[window]
        if len(increments) == 1:
            # One cause's risk depends only on the sum of its increments.
            slope = relative[0] * np.exp(-relative[0] * increments.sum())
            pulls = np.outer(np.bincount(stretches, increments[0]), slope)[None]
            total = slope**2 * variances.sum()
        else:
            given = np.ascontiguousarray(relative), np.ascontiguousarray(increments), cause
            risks = product_limit(*given, np.array([len(stretches)])).ravel()
            steps = stretches, np.ascontiguousarray(variances)
            pulls, _, total = product_limit_slopes(*given, risks, 0 * risks, *steps, 0)
        for own, means, covariance in zip(pulls, self.means, covariances, strict=True):
            gradient = own.sum(axis=0)[:, None] * terms - own.T @ means[: len(own)]
            total += variance_along(gradient, covariance)
        return np.asarray(total)


@dataclass(frozen=True, eq=False)
class Baseline:
    """By stratum, the hazards of a row whose linear predictors are ``centres``, one per cause.

    Without strata there is the one key "all". Matched sets have no key: they give no risks.
    ``is_personal`` says that a stratum's label and event times may be those of one participant.
    """

    centres: Floats
    strata: Mapping[str, Hazards]
    is_personal: bool = False

    def relative(self, eta: Floats) -> Floats:
        """Relative hazards from linear predictors, both of shape (n_causes, n_rows)."""
        return np.exp(np.minimum(eta - self.centres[:, None], _LARGEST_LOG))


def variance_along(gradients: Floats, covariance: Floats) -> Floats:
    """Each row's ``g' V g``; NaN if it involves a coefficient of unknown variance."""
    variance = np.einsum("ij,ij->i", gradients @ np.nan_to_num(covariance), gradients)
    return np.where(gradients[:, np.isnan(covariance.diagonal())].any(axis=1), np.nan, variance)
