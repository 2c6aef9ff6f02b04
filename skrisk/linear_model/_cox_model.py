"""What every Cox model shares: a follow-up outcome, and predictions of hazards and risks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skrisk._cohort import Cohort, Columns
from skrisk._data import is_dask, read_numbers, row_labels
from skrisk._inference import Fit, Hazards, Predictor, fit_baseline, require_followed
from skrisk._inference.performance import concordance
from skrisk._outcomes import TimeToEvent, read_moment
from skrisk._text import require_choice
from skrisk._typing import Floats, TableLike, VectorLike
from skrisk.exceptions import InputError
from skrisk.linear_model._base import LinearModel
from skrisk.linear_model._logistic_model import INTERVAL_COLUMNS


class SurvivalFunction:
    """One row's chance of not having had the event, as a step function of time.

    Call it with a time or an array of times. As in scikit-survival, ``x`` holds the times of the
    steps, ``y`` the values there, and ``domain`` the times that it takes.
    """

    def __init__(self, hazards: Hazards, relative: Floats) -> None:
        self._hazards, self._relative = hazards, relative
        self.x, self.domain = hazards.times, (0.0, hazards.last)

    @property
    def y(self) -> Floats:
        return np.asarray(self(self.x))

    def __call__(self, times: VectorLike | float) -> Floats | float:
        wanted = _read_times(times)
        require_followed(self._hazards, wanted)
        survival = 1 - self._hazards.risks(self._relative[:, None], wanted, None, 0)[0]
        return survival if np.ndim(times) else float(survival[0])


@dataclass(kw_only=True, repr=False, eq=False)
class CoxModel(LinearModel):
    """A model whose log hazards, one for each cause, are linear in its terms."""

    _outcome_kind = TimeToEvent
    ties: str = "efron"
    strata: Columns | None = None

    def _as_declared(self, cohort: Cohort) -> Cohort:
        require_choice("ties", self.ties, ("efron", "breslow"))
        return super()._as_declared(cohort)

    def _predictor(self, cohort: Cohort, coefs: Floats, fits: Sequence[Fit] = ()) -> Predictor:
        families = [fit.family for fit in fits] or self._families(cohort)
        eta = np.array([self.design_.linear_predictor(cohort.table, coef) for coef in coefs])
        baseline = fit_baseline(cohort, families, eta, fits)
        return replace(super()._predictor(cohort, coefs, fits), baseline=baseline)

    def _cause(self, cause: int) -> int:
        """A cause's position, from its number."""
        check_is_fitted(self)
        n_causes = len(self.predictor_.coef)
        if not (isinstance(cause, Integral) and 1 <= cause <= n_causes):
            raise InputError(
                f"cause must be 1 for the event, or the number of a competing cause in y['cause']; "
                f"this model has {n_causes}, so it cannot be {cause!r}."
            )
        return int(cause) - 1

    def predict(self, X: TableLike) -> Floats:
        """Return the event's log relative hazard, which is higher for an earlier event."""
        if is_dask(X):
            return self._lazily(self.predict, X, np.empty(0))
        table = self._read_features(X)
        return self.predictor_.linear_predictor(table)

    def predict_risk(
        self, X: TableLike, times: VectorLike | float, *, start: float | None = None, cause: int = 1
    ) -> Floats:
        """Predict the absolute risk of the event; with competing causes, its cumulative incidence.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_features)
        times : float or array-like of shape (n_times,)
            On the scale of the follow-up, and not past its end. Durations are read as days.
        start : float, optional
            Give the risk of those who have had no event by this time.
        cause : int, default=1
            1 for the event, or the number of a competing cause in ``y["cause"]``.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
        """
        if is_dask(X):
            method = partial(
                self.predict_risk, times=times, start=start, cause=self._cause(cause) + 1
            )
            return self._lazily(method, X, np.empty((0, len(_read_window(times, start)[0]))))
        table = self._read_features(X)
        return self.predictor_.risks(table, *_read_window(times, start), self._cause(cause))

    def predict_interval(
        self, X: TableLike, times: VectorLike | float, *, start: float | None = None, cause: int = 1
    ) -> pd.DataFrame:
        """Predict risks with 95% intervals. A penalised model has none.

        As in R's ``survfit``, they are symmetric in ``-log(1 - risk)``; with sampling weights or
        clusters, in the logarithm of that.

        Parameters
        ----------
        X, times, start, cause
            As in ``predict_risk``.

        Returns
        -------
        DataFrame
            By row and time: ``risk``, ``se``, ``lower`` and ``upper``.
        """
        table, window = self._read_features(X), _read_window(times, start)
        found = self.predictor_.risk_intervals(table, *window, self._cause(cause))
        rows = row_labels(table, np.arange(table.n_rows)).to_flat_index()
        index = pd.MultiIndex.from_product([rows, window[0]], names=[rows.name or "row", "time"])
        return pd.DataFrame(found.reshape(4, -1).T, index, INTERVAL_COLUMNS)

    def predict_survival_function(self, X: TableLike, return_array: bool = False) -> NDArray[Any]:
        """Predict one minus ``predict_risk`` as a function of time, as scikit-survival does.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_features)
        return_array : bool, default=False
            Return the values at ``unique_times_``.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_unique_times)
            One callable for each row, which takes times.
        """
        table = self._read_features(X)
        if return_array:
            return 1 - self.predictor_.risks(table, self.unique_times_)
        relative, functions = self.predictor_.relative_hazards(table), np.empty(table.n_rows, "O")
        for hazards, rows in self.predictor_.by_stratum(table):
            functions[rows] = [SurvivalFunction(hazards, relative[:, row]) for row in rows]
        return functions

    @property
    def unique_times_(self) -> Floats:
        """The times at which a risk rises, as far as every stratum was followed."""
        assert self.predictor_.baseline is not None
        strata = self.predictor_.baseline.strata.values()
        times = np.unique(np.concatenate([[], *(hazards.times for hazards in strata)]))
        return times[times <= min((hazards.last for hazards in strata), default=0)]

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Return Harrell's concordance of ``predict`` with ``y``, among pairs of one stratum.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_features)
        y : structured array of shape (n_rows,)
            From ``skrisk.follow_up``.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        table = self._read_features(X)
        cohort = Cohort.read(
            table, y, outcomes=TimeToEvent, sample_weight=sample_weight, weight_kind="sampling"
        ).declaring(None, strata=self.predictor_.strata_positions or None)
        eta = self.predictor_.linear_predictor(table)[cohort.rows]
        strata = None if cohort.strata is None else cohort.strata.codes
        return concordance(cohort.outcome, eta, cohort.weights.values, strata=strata).value

    def summary(self, *, interval: str | None = None, cause: int = 1) -> pd.DataFrame:
        """Tabulate coefficients and hazard ratios by term.

        Parameters
        ----------
        interval : {"wald", "profile"}, optional
            As for ``Logistic``.
        cause : int, default=1
            1 for the event, or the number of a competing cause in ``y["cause"]``.

        Returns
        -------
        DataFrame
            By term: ``coef`` and ``hazard_ratio`` and, unless the model is penalised, ``se``, the
            95% confidence interval ``lower`` to ``upper``, and ``p``.
        """
        return self._summary(cause=self._cause(cause), interval=interval)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _read_times(times: VectorLike | float) -> Floats:
    wanted = read_numbers(times if np.ndim(times) else pd.Series([times]), "times", "days")
    if not np.all(wanted >= 0):
        raise InputError("times must be zero or more, in the unit of the follow-up, and known.")
    return wanted


def _read_window(times: VectorLike | float, start: float | None) -> tuple[Floats, float | None]:
    wanted, first = _read_times(times), None if start is None else read_moment(start, "start")
    if first is not None and np.any(wanted < first):
        raise InputError(
            f"times must not be before start={first:g}. Both are on the scale of the follow-up: "
            "for the next five years, pass start + 5."
        )
    return wanted, first
