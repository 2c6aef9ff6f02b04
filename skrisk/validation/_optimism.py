"""From a bootstrap's figures to the published estimates of performance, with their intervals."""

import math

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from skrisk._inference import critical_value
from skrisk.exceptions import InputError

CITATIONS = {
    ".632+": "Efron and Tibshirani (1997), Journal of the American Statistical Association",
    "out_of_bag": "Efron (1983), Journal of the American Statistical Association",
    "corrected": "Harrell, Lee and Mark (1996), Statistics in Medicine",
}
_LINE = ["slope", "intercept"]
# A resample leaves out 1 / e of the rows, so it has this many distinct rows for each one left out.
_IN_PER_OUT = math.e - 1


def summarise(
    apparent: pd.Series,
    replicates: pd.DataFrame,
    method: str,
    distinct: bool,
    chance: pd.Series,
    df: float,
) -> pd.DataFrame:
    """``chance`` has the figures of predictions without information; ``df`` is the design's."""
    held_out, optimism = replicates["out_of_bag"], replicates["resample"] - replicates["cohort"]
    if held_out.iloc[:, 0].count() < 2:
        raise InputError(
            "Fewer than two resamples left out both a case and a control. Raise n_resamples or, "
            "with follow-up, choose a horizon that more rows reach."
        )
    inflation = _IN_PER_OUT if distinct else 1
    corrected = apparent - optimism.mean() * inflation
    out_of_bag, overfit = _centre(held_out), _overfit(apparent, _centre(held_out), chance)
    plus = (apparent + 0.632 / (1 - 0.368 * overfit) * (out_of_bag - apparent)).fillna(out_of_bag)
    estimate = {".632+": plus, "corrected": corrected, "out_of_bag": out_of_bag}[method]
    # The optimism varies as an apparent figure does about the truth, unless the model memorises
    # rows: then only the rows left out tell.
    memory = overfit if method != "out_of_bag" else pd.Series(1.0, apparent.index)
    count, outside = held_out.count().clip(lower=2), _variance(held_out)
    inside = (_variance(optimism) * inflation).fillna(outside)
    variance = (1 - memory) * inside + memory * outside + outside / count
    margin = critical_value(np.minimum(count - 1, df)) * np.sqrt(variance)
    table = pd.DataFrame({"apparent": apparent, "corrected": corrected, "out_of_bag": out_of_bag})
    table = table.assign(**_limits(estimate.fillna(out_of_bag), margin))
    if method == "out_of_bag":
        # Refits have seen 63% of the rows, so the truth can be as good as .632+ allows for that.
        table = table.assign(
            lower=np.fmin(table["lower"], plus), upper=np.fmax(table["upper"], plus)
        )
    return table


def _centre(figures: pd.DataFrame) -> pd.Series:
    """A nearly flat refit has a huge calibration slope, which would dominate a mean."""
    return figures.apply(lambda x: x.dropna().median() if x.name in _LINE else x.mean())


def _variance(figures: pd.DataFrame) -> pd.Series:
    """For the calibration line, likewise from quantiles: those 1.5 deviations from the middle."""
    variance = figures.var()
    for name in variance.dropna().index.intersection(_LINE):
        ends = np.quantile(figures[name].dropna(), ndtr([-1.5, 1.5]), method="normal_unbiased")
        variance[name] = (np.ptp(ends) / 3) ** 2
    return variance


def _overfit(apparent: pd.Series, out_of_bag: pd.Series, chance: pd.Series) -> pd.Series:
    """The share of the apparent lead over chance that is lost out of bag, from 0 to 1."""
    sign = np.where(apparent.index.isin(["brier", "rmse"]), -1, 1)
    lead = sign * (apparent - chance.reindex(apparent.index))
    rate = (sign * (apparent - out_of_bag) / lead.where(lead > 0)).clip(0, 1).fillna(0)
    rate[apparent.isna()] = 1
    # The intercept and the slope make one line, so they share a weight.
    return rate.mask(rate.index == "intercept", rate.get("slope"))


def _limits(estimate: pd.Series, margin: pd.Series) -> dict[str, pd.Series]:
    """Shares have intervals that are symmetric on the logit scale."""
    is_share = estimate.index.isin(["auc", "brier", "concordance"])
    estimate = estimate.mask(is_share, estimate.clip(0, 1))
    inside = estimate.where(is_share & (estimate > 0) & (estimate < 1))
    step, limits = margin / (inside * (1 - inside)), {"estimate": estimate}
    for name, sign in {"lower": -1, "upper": 1}.items():
        limit = expit(logit(inside) + sign * step).fillna(estimate + sign * margin)
        limit = limit.mask(is_share | (estimate.index == "rmse"), limit.clip(lower=0))
        limits[name] = limit.mask(is_share | estimate.index.isin(["r2", "d2"]), limit.clip(upper=1))
    return limits
