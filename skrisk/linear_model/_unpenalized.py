"""What the unpenalised models share: their estimates, caveats, and rows that are never stored."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skrisk._cohort import Cohort
from skrisk._data import row_labels
from skrisk._data.sklearn_private import StrOptions
from skrisk._inference import Estimates, Fit
from skrisk._sampling import VARIANCES, Sampling, Weights
from skrisk._solvers.rows.partitions import refuse_gathering
from skrisk._terms import Interactions, Splines
from skrisk._text import Notes, require_choice
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.linear_model._base import LinearModel


@dataclass(frozen=True)
class RowResults:
    """Everything by row that a model holds: each cause's fit, the labels, and other results."""

    fits: list[Fit]
    labels: pd.Index
    by_row: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True, repr=False, eq=False)
class UnpenalizedModel(LinearModel):
    """A linear model that reports standard errors."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearModel._parameter_constraints,
        "splines": ["array-like", str, Mapping, None],
        "interactions": [StrOptions({"all"}), "array-like", None],
        "variance": [StrOptions(set(VARIANCES))],
    }
    splines: Splines = None
    interactions: Interactions = None
    variance: str = "auto"

    def _as_declared(self, cohort: Cohort) -> Cohort:
        sampling = cohort.sampling.with_variance(self.variance)
        return super()._as_declared(replace(cohort, sampling=sampling))

    def _repeating(self, sampling: Sampling, weights: Weights) -> Sampling:
        """Whatever the estimates do, standard errors count each row once."""
        return replace(sampling, weights=weights)

    def _store_estimates(self, cohort: Cohort, fits: list[Fit]) -> Notes:
        """Keep each cause's estimates and the event's caveats, and return the notes on all."""
        fit, coefs = fits[0], np.array([fit.coef for fit in fits])
        terms = fit.likelihood.terms
        self._store_fit(cohort, coefs, terms.column_sd, fits, terms.column_means)
        self._training: RowResults | None = RowResults(fits, row_labels(cohort.table, cohort.rows))
        self._coefs = np.array([fit.estimates.coef for fit in fits])
        # Firth's profile intervals are slow, so they wait until they are needed.
        self._profiles: list[Floats | None] = [None if x.firth else np.empty(0) for x in fits]
        self.aliased_terms_ = self.term_names_[fit.aliased].tolist()
        self.separating_features_ = fit.separating_terms(self.design_)
        self.separated_, self.firth_, self.converged_ = fit.separated, fit.firth, fit.converged
        notes = fit.notes(self.design_)
        for cause, other in enumerate(fits[1:], 2):
            if other.family.y.any():
                notes.extend(other.notes(self.design_), f"For competing cause {cause}: ")
        return notes

    @property
    def covariance_(self) -> Floats:
        """That of the event's coefficients, in the order of ``summary``."""
        assert self.predictor_.covariance is not None
        return np.asarray(self.predictor_.covariance[0])

    def _rows(self, *, sums_suffice: bool = False) -> RowResults:
        check_is_fitted(self)
        if self._training is None:
            raise InputError(
                "This needs the training rows, which a saved or copied model does not hold. Pass "
                "them again: model.with_rows(X, y)."
            )
        # The rows of a large table are not copied, so they may have changed.
        fit = self._training.fits[0]
        if fit.likelihood.terms.is_partitioned and not sums_suffice:
            refuse_gathering()
        if fit.likelihood.terms.is_large and not np.isclose(
            fit.evaluation.loglik, fit.loglik, 1e-11
        ):
            raise InputError(
                "This needs the training rows, and X has changed since the fit. Pass the rows as "
                "they were: model.with_rows(X, y)."
            )
        return self._training

    def with_rows(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        cluster: VectorLike | None = None,
        **others: VectorLike,
    ) -> Self:
        """Give a loaded model its training rows back, for tests, profiles and diagnostics.

        Parameters
        ----------
        X, y, sample_weight, cluster, **others
            What was passed to ``fit``.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        again = clone(self).fit(X, y, sample_weight, cluster, **others)
        pairs = (again._coefs, self._coefs), (again.covariance_, self.covariance_)
        if not all(a.shape == b.shape and np.allclose(a, b, 1e-6, 1e-12, True) for a, b in pairs):
            raise InputError(
                "These are not the rows that the model was fitted on. Pass the same X, y, "
                "sample_weight and cluster, or call fit."
            )
        self._training = again._training
        return self

    def _inferences(self, cause: int, interval: str | None) -> tuple[Estimates, Floats]:
        require_choice("interval", "wald" if interval is None else interval, ("wald", "profile"))
        stored = self.predictor_.estimates(cause)
        estimates = Estimates(self._coefs[cause], stored.covariance, stored.df)
        if interval == "profile":
            return estimates, _profile(self._rows(sums_suffice=True).fits[cause])
        if interval is None and (profile := self._default_profile(cause)).size:
            return estimates, profile
        return estimates, estimates.intervals()

    def _default_profile(self, cause: int) -> Floats:
        """Empty where the default intervals are Wald's."""
        if (found := self._profiles[cause]) is None:
            fit = self._rows(sums_suffice=True).fits[cause]
            found = self._profiles[cause] = fit.intervals(intercept=True)
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Leave out every row and label, once the default summary no longer needs them."""
        if getattr(self, "_training", None) is None:
            return dict(super().__getstate__())
        with suppress(InputError):
            for cause in range(len(self._profiles)):
                self._default_profile(cause)
        return {**super().__getstate__(), "_training": None}


def _profile(fit: Fit) -> Floats:
    if not fit.has_likelihood_ratios:
        raise InputError(
            "interval='profile' needs a finite maximum. Refit with firth='auto'."
            if fit.is_infinite
            else "interval='profile' is not valid with sampling weights, class_weight or clusters, "
            "nor needed in a linear model. Use interval='wald', or weight_kind='counts' if the "
            "weights count people."
        )
    return fit.intervals("profile", intercept=True)
