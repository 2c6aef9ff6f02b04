"""Unpenalised logistic regression."""

from dataclasses import dataclass

import pandas as pd

from skrisk._options import ESTIMATES, MODEL_PARAMETERS, documented
from skrisk.linear_model import _diagnostics
from skrisk.linear_model._logistic_model import LogisticModel
from skrisk.linear_model._maximum_likelihood import MaximumLikelihoodModel


@documented(ESTIMATES, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class Logistic(MaximumLikelihoodModel, LogisticModel):
    """Logistic regression by maximum likelihood, with intervals, tests and diagnostics.

    Maximises ``l = sum(w * (y * eta - log(1 + exp(eta))))`` or, with Firth's correction,
    ``l + log(det(X'WX)) / 2``. A pickle holds no row or label: a loaded model predicts and gives
    its default ``summary``, and ``with_rows`` restores the rest.

    Parameters
    ----------
    firth : "auto" or bool, default="auto"
        Whether to use Firth's penalised likelihood. "auto" does so, with a warning, when the
        data are separated and maximum likelihood has no finite solution.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_terms)
        Log odds ratios of ``classes_[1]``, in the input's units; 0 for aliased terms.
    intercept_ : ndarray of shape (1,)
    classes_ : ndarray of shape (2,)
    loglik_, null_loglik_ : float
        The unpenalised log-likelihood of the fit and of the intercept alone.
    aic_, bic_ : float
        The n of BIC is the sum of frequency weights, or the effective sample size.

    References
    ----------
    Firth (1993), Biometrika 80, 27-38. Heinze and Schemper (2002), Statistics in Medicine 21,
    2409-2419. Pregibon (1981), Annals of Statistics 9, 705-724.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk.linear_model import Logistic
    >>> X = pd.DataFrame({"smoker": ["no", "no", "yes", "yes"]})
    >>> model = Logistic(weight_kind="counts").fit(X, [0, 1, 0, 1], [80, 20, 60, 40])
    >>> model.summary().round(3)
                  coef     se  odds_ratio  lower  upper      p
    term
    (Intercept) -1.386  0.250       0.250  0.153  0.408  0.000
    smoker[yes]  0.981  0.323       2.667  1.417  5.020  0.002
    """

    def diagnostics(self, *, event: object = None) -> pd.DataFrame:
        """Measure how badly each training row is fitted and how far it moves the fit.

        Parameters
        ----------
        event : label, optional
            As in ``summary``.

        Returns
        -------
        DataFrame
            One row per training row with positive weight, under its pandas label or its
            position: ``outcome`` (1 for the event), ``risk``, ``leverage``,
            ``pearson_residual``, ``deviance_residual``, ``standardized_residual`` (the deviance
            residual over ``sqrt(1 - leverage)``) and ``cooks_distance``.
        """
        rows = self._rows()
        columns = _diagnostics.row_diagnostics(rows.fits[0], self._event_sign(event))
        return pd.DataFrame(columns, rows.labels.copy())

    def dfbeta(self, *, event: object = None) -> pd.DataFrame:
        """Approximate each coefficient minus its value without each training row.

        Parameters
        ----------
        event : label, optional
            As in ``summary``.

        Returns
        -------
        DataFrame
            Rows as in ``diagnostics``, one column per term: Pregibon's one-step estimate,
            unscaled.
        """
        return super().dfbeta() * self._event_sign(event)
