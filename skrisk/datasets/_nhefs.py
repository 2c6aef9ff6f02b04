"""The bundled extract of the NHANES I Epidemiologic Follow-up Study."""

from importlib.resources import files
from typing import Any, Literal, overload

import pandas as pd
from numpy.typing import NDArray

from skrisk._outcomes import follow_up

# The first level of each factor is its reference.
_LEVELS = {
    "quit_smoking": ["no", "yes"],
    "sex": ["female", "male"],
    "race": ["white", "black or other"],
    "education": ["below high school", "high school", "some college", "college"],
    "marital_status": ["married", "never married", "separated", "widowed"],
    "alcohol": ["none", "rarely", "monthly", "weekly", "daily"],
    "exercise": ["much", "moderate", "little"],
    "activity": ["very active", "moderate", "inactive"],
    "asthma": ["no", "yes"],
    "bronchitis": ["no", "yes"],
}


@overload
def load_nhefs(return_X_y: Literal[False] = False) -> pd.DataFrame: ...
@overload
def load_nhefs(return_X_y: Literal[True]) -> tuple[pd.DataFrame, NDArray[Any]]: ...
def load_nhefs(return_X_y: bool = False) -> pd.DataFrame | tuple[pd.DataFrame, NDArray[Any]]:
    """Load ten years of follow-up for death, and 18 possible risk factors, of 1,629 US smokers.

    The rows are participants of the NHANES I Epidemiologic Follow-up Study (NHEFS) who smoked
    cigarettes at their examination in 1971 and were seen again in 1982. From 1983 through 1992,
    318 of them died.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return the variables and the outcome apart.

    Returns
    -------
    data : DataFrame of shape (1629, 20)
        ``death`` (0 or 1), ``years`` (to death, or 10), ``quit_smoking`` (by 1982), ``age``,
        ``sex``, ``race``, ``education``, ``marital_status``, ``cigarettes``, ``smoking_years``,
        ``alcohol``, ``exercise``, ``activity``, ``bmi``, ``weight_change``, ``cholesterol``,
        ``systolic``, ``diastolic``, ``asthma`` and ``bronchitis``. Factors are categorical, and
        missing values are kept. With ``return_X_y``, a tuple of the 18 variables and
        ``follow_up(years, death)``.

    References
    ----------
    National Center for Health Statistics, Centers for Disease Control and Prevention. NHANES I
    Epidemiologic Follow-up Study. As prepared by Hernán and Robins for their book Causal
    Inference: What If, and taken from Nick Huntington-Klein's ``causaldata`` package, version
    0.1.5 (MIT licence).

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> data = load_nhefs()
    >>> data.shape, int(data["death"].sum())
    ((1629, 20), 318)
    """
    dtypes = {name: pd.CategoricalDtype(levels) for name, levels in _LEVELS.items()}
    with (files("skrisk.datasets") / "nhefs.csv").open("rb") as file:
        data = pd.read_csv(file, dtype=dtypes)
    if not return_X_y:
        return data
    return data.drop(columns=["death", "years"]), follow_up(data["years"], data["death"])
