"""The E-value: how strong an unmeasured confounder would have to be."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from skrisk._outcomes import MEASURES
from skrisk._text import require_choice
from skrisk.exceptions import InputError


@dataclass(frozen=True)
class EValue:
    """The result of :func:`e_value`.

    Attributes
    ----------
    estimate : float
        The E-value of the estimate.
    limit : float
        That of the confidence limit nearer to no effect: 1 if the interval includes no effect,
        and NaN if that limit was not given.
    """

    estimate: float
    limit: float


def e_value(
    ratio: float,
    lower: float | None = None,
    upper: float | None = None,
    *,
    measure: str = "risk_ratio",
    rare: bool = False,
    sd: float | None = None,
) -> EValue:
    """Find the least strength of unmeasured confounding that could explain an estimate away.

    That is the risk ratio which a confounder would need with both exposure and outcome, beyond
    the measured ones: ``RR + sqrt(RR * (RR - 1))``, after inverting a protective ratio.

    Parameters
    ----------
    ratio : float
        The adjusted estimate. NaN gives NaN.
    lower, upper : float, optional
        Its confidence interval.
    measure : str, default="risk_ratio"
        Or "odds_ratio", "hazard_ratio", "rate_ratio" or "mean_difference".
    rare : bool, default=False
        Whether under about 15% have the outcome, so that an odds or hazard ratio stands for the
        risk ratio. Otherwise the risk ratio is ``sqrt(OR)``, or
        ``(1 - 0.5 ** sqrt(HR)) / (1 - 0.5 ** sqrt(1 / HR))``.
    sd : float, optional
        For a mean difference, the outcome's standard deviation. The risk ratio is then taken as
        ``exp(0.91 * difference / sd)``.

    Returns
    -------
    EValue

    References
    ----------
    VanderWeele and Ding (2017), Annals of Internal Medicine.

    Examples
    --------
    >>> from skrisk import epi
    >>> found = epi.e_value(3.9, 1.8, 8.7)
    >>> round(found.estimate, 2), round(found.limit, 2)
    (7.26, 3.0)
    """
    require_choice("measure", measure, MEASURES)
    is_difference = measure == "mean_difference"
    if is_difference != (sd is not None) or not (sd is None or (isinstance(sd, Real) and sd > 0)):
        raise InputError("sd is for measure='mean_difference', which needs a positive one.")
    given = [np.nan if x is None else x for x in (ratio, lower, upper)]
    if not all(isinstance(x, Real) for x in given):
        raise InputError("ratio, lower and upper must each be one number.")
    values = np.array(given, dtype=float)
    if not is_difference and (values[0] == 0 or np.any(values < 0)):
        raise InputError(f"A {measure} must be positive. Pass the ratio, not its logarithm.")
    if values[1] > values[0] or values[0] > values[2]:
        raise InputError("The estimate must lie between lower and upper. Check their order.")
    with np.errstate(divide="ignore", over="ignore"):
        if sd is not None:
            values = np.exp(0.91 * values / sd)
        elif measure == "odds_ratio" and not rare:
            values = np.sqrt(values)
        elif measure == "hazard_ratio" and not rare:
            values = (1 - 0.5 ** np.sqrt(values)) / (1 - 0.5 ** np.sqrt(1 / values))
        strengths = np.maximum(1 / values[[0, 2]] if values[0] < 1 else values[:2], 1)
        return EValue(*(strengths + np.sqrt(strengths * (strengths - 1))).tolist())
