"""How many participants the development of a prediction model needs."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import entr

from skrisk.exceptions import InputError

# Both the optimism of Nagelkerke's R² and the error of the overall risk are to stay within this.
_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class SampleSize:
    """The result of :func:`sample_size`.

    Attributes
    ----------
    rows, cases : int
        The participants that meet all criteria, and the cases expected among them.
    by_criterion : Series
        The participants for ``shrinkage``, ``optimism`` and ``overall risk``.
    parameters, prevalence, r2 : float
        As given.
    """

    rows: int
    cases: int
    by_criterion: pd.Series
    parameters: float
    prevalence: float
    r2: float


def sample_size(
    parameters: float, prevalence: float, r2: float | None = None, *, shrinkage: float = 0.9
) -> SampleSize:
    """Find the least sample for developing a model of a binary outcome, as R's pmsampsize does.

    The sample must give an expected shrinkage of ``shrinkage`` or more, an optimism of at most
    0.05 in Nagelkerke's R², and the overall risk to within 0.05.

    Parameters
    ----------
    parameters : int
        The candidate coefficients, before any selection and without the intercept.
    prevalence : float
        The expected share of cases.
    r2 : float, optional
        The expected Cox-Snell R². The default is 15% of its maximum at this prevalence.
    shrinkage : float, default=0.9
        The calibration slope that an unpenalised model is to have in new rows.

    Returns
    -------
    SampleSize

    References
    ----------
    Riley et al. (2019), Statistics in Medicine 38, 1276-1296.

    Examples
    --------
    >>> sample_size(12, 0.08, 0.06).rows
    1740
    """
    _require_within("parameters", parameters, np.inf, "a number of coefficients")
    _require_within("prevalence", prevalence, 1, "a share")
    _require_within("shrinkage", shrinkage, 1, "a slope")
    most = float(-np.expm1(-2 * (entr(prevalence) + entr(1 - prevalence))))
    r2 = 0.15 * most if r2 is None else r2
    _require_within("r2", r2, min(most, shrinkage), "Cox and Snell's R² at this prevalence")
    slopes = np.array([shrinkage, r2 / (r2 + _MARGIN * most)])
    needed = [
        *(parameters / ((slopes - 1) * np.log1p(-r2 / slopes))),
        (1.96 / _MARGIN) ** 2 * prevalence * (1 - prevalence),
    ]
    criteria = pd.Index(["shrinkage", "optimism", "overall risk"], name="criterion")
    rows = pd.Series(np.ceil(needed).astype(int), criteria, name="rows")
    cases = int(np.ceil(rows.max() * prevalence - 1e-9))
    return SampleSize(int(rows.max()), cases, rows, parameters, prevalence, r2)


def _require_within(name: str, value: object, most: float, meaning: str) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < most):
        below = f" and below {most:.3g}" * (most < np.inf)
        raise InputError(f"{name} is {meaning}, so it must be above 0{below}, not {value!r}.")
