"""Unpenalised Cox regression."""

from dataclasses import dataclass

import pandas as pd

from skrisk._options import ESTIMATES, MODEL_PARAMETERS, documented
from skrisk._text import require_choice
from skrisk.linear_model import _diagnostics
from skrisk.linear_model._cox_model import CoxModel
from skrisk.linear_model._maximum_likelihood import MaximumLikelihoodModel


@documented(ESTIMATES, MODEL_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class Cox(MaximumLikelihoodModel, CoxModel):
    """Cox regression by maximum partial likelihood, with absolute risks, tests and diagnostics.

    With competing causes, each cause's hazard gets its own coefficients, and every risk is a
    cumulative incidence. Attributes and tests describe the event's. A pickle holds no row or label.

    Parameters
    ----------
    firth : "auto" or bool, default="auto"
        Whether to add Firth's penalty. "auto" does so, with a warning, when the likelihood is
        monotone, as when a level has no events.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Log hazard ratios, in the input's units; 0 for aliased terms.
    loglik_, null_loglik_ : float
        The unpenalised log partial likelihood of the fit and of no terms.
    aic_, bic_ : float
        The n of BIC is the number of events.

    References
    ----------
    Cox (1972), Journal of the Royal Statistical Society B. Efron (1977), Journal of the American
    Statistical Association. Grambsch and Therneau (1994), Biometrika. Heinze and Schemper (2001),
    Biometrics.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrisk import follow_up
    >>> from skrisk.linear_model import Cox
    >>> X = pd.DataFrame({"dose": [3, 2, 3, 1, 2, 0, 1, 0]})
    >>> model = Cox().fit(X, follow_up(range(1, 9), [1, 1, 1, 1, 1, 1, 1, 0]))
    >>> bool(model.summary().loc["dose", "hazard_ratio"] > 1)
    True
    >>> model.predict_risk(X, [2, 5]).shape
    (8, 2)
    """

    def proportional_hazards_test(
        self, *, time_transform: str = "km", by: str = "variable", robust: bool | None = None
    ) -> pd.DataFrame:
        """Test for non-proportional hazards, by the exact score test of R's ``cox.zph``.

        Parameters
        ----------
        time_transform : {"km", "rank", "identity", "log"}, default="km"
            The scale of time along which hazard ratios may change.
        by : {"variable", "term"}, default="variable"
        robust : bool, optional
            Whether the variance allows for sampling weights and clusters, which R's does not. By
            default it does, unless the clusters only join rows of start and stop.

        Returns
        -------
        DataFrame
            By variable or term, and last for ``(All)``: ``chisq``, ``df`` and ``p``.
        """
        require_choice("by", by, ("variable", "term"))
        fit, design = self._rows().fits[0], self.design_
        scores = fit.nonproportionality(time_transform, robust=robust)
        groups = {x.name: at for x, at in zip(design.terms, design.slices, strict=True) if x.width}
        if by == "term":
            groups = {name: slice(at, at + 1) for at, name in enumerate(design.coef_names)}
        tests = map(scores.test, [*groups.values(), slice(None)])
        rows = [(test.chisq, test.df, test.p) for test in tests]
        return pd.DataFrame(rows, pd.Index([*groups, "(All)"], name=by), ["chisq", "df", "p"])

    def schoenfeld_residuals(self, *, scaled: bool = True) -> pd.DataFrame:
        """Compare the terms of each row that has the event with those of its risk set.

        Parameters
        ----------
        scaled : bool, default=True
            Scale them and add the coefficients, so that their mean at a time estimates the log
            hazard ratio at that time.

        Returns
        -------
        DataFrame
            One row per event, indexed by its time in ascending order, and one column per term.
        """
        times, values = _diagnostics.schoenfeld(self._rows().fits[0], scaled=scaled)
        return pd.DataFrame(values, pd.Index(times, name="time"), self._term_index())

    def coef_over_time(self, *, time_transform: str = "km") -> pd.DataFrame:
        """Smooth the scaled Schoenfeld residuals by a restricted cubic spline with four knots.

        Parameters
        ----------
        time_transform : {"km", "rank", "identity", "log"}, default="km"
            The scale of time on which the spline lies.

        Returns
        -------
        DataFrame
            By term and up to 100 event times: the log hazard ratio ``coef``, and its pointwise 95%
            confidence interval ``lower`` to ``upper``.
        """
        times, curves = _diagnostics.smoothed_schoenfeld(self._rows().fits[0], time_transform)
        index = pd.MultiIndex.from_product([self._term_index(), times], names=["term", "time"])
        return pd.DataFrame(curves.reshape(3, -1).T, index, ["coef", "lower", "upper"])

    def diagnostics(self) -> pd.DataFrame:
        """Measure how badly each training row is fitted.

        Returns
        -------
        DataFrame
            One row per training row with positive weight, under its pandas label or its position:
            ``outcome`` (1 for the event), the ``expected`` number of events,
            ``martingale_residual`` and ``deviance_residual``.
        """
        rows = self._rows()
        return pd.DataFrame(_diagnostics.hazard_diagnostics(rows.fits[0]), rows.labels.copy())
