"""The bundled extracts of NHANES 2017-2018 and of the NHANES I Epidemiologic Follow-up Study."""

from importlib.resources import files
from typing import Any, Literal, overload

import pandas as pd
from numpy.typing import NDArray

from skrisk._outcomes import follow_up

# The first level of each factor is its reference.
_NHANES_LEVELS = {
    "sex": ["female", "male"],
    "race": ["white", "black", "hispanic", "asian", "other"],
    "education": ["below high school", "high school", "some college", "college"],
    "marital_status": ["partnered", "never married", "separated", "widowed"],
    "insured": ["no", "yes"],
    "smoking": ["never", "former", "current"],
    "activity": ["inactive", "moderate", "vigorous"],
    "diabetes": ["no", "borderline", "yes"],
}
_NHEFS_LEVELS = {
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
def load_nhanes(return_X_y: Literal[False] = False) -> pd.DataFrame: ...
@overload
def load_nhanes(return_X_y: Literal[True]) -> tuple[pd.DataFrame, pd.Series]: ...
def load_nhanes(return_X_y: bool = False) -> pd.DataFrame | tuple[pd.DataFrame, pd.Series]:
    """Load cancer history and 20 possible risk factors of 5,263 US adults.

    The rows are participants of the National Health and Nutrition Examination Survey (NHANES)
    2017-2018, aged 20 or over, who were examined and said whether they had ever been told that
    they had cancer; 551 had. The data are cross-sectional and unweighted: a variable may have
    changed after the diagnosis, and no figure from them describes the US population.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return the variables and the outcome apart.

    Returns
    -------
    data : DataFrame of shape (5263, 21)
        ``cancer`` (0 or 1), ``age``, ``sex``, ``race``, ``education``, ``marital_status``,
        ``income``, ``insured``, ``bmi``, ``smoking``, ``alcohol``, ``fiber``, ``activity``,
        ``sitting``, ``sleep``, ``diabetes``, ``cholesterol``, and blood ``selenium``,
        ``cadmium``, ``lead`` and ``mercury``. Factors are categorical, and the survey's missing
        values are kept. With ``return_X_y``, a tuple of the 20 variables and ``cancer``.

    References
    ----------
    National Center for Health Statistics, Centers for Disease Control and Prevention. National
    Health and Nutrition Examination Survey, 2017-2018. Public domain. Taken from Russ Poldrack's
    ``nhanes`` package, version 0.5.1.

    Examples
    --------
    >>> from skrisk.datasets import load_nhanes
    >>> X, y = load_nhanes(return_X_y=True)
    >>> X.shape, int(y.sum())
    ((5263, 20), 551)
    """
    data = _read("nhanes.csv", _NHANES_LEVELS)
    return (data.drop(columns="cancer"), data["cancer"]) if return_X_y else data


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
    data = _read("nhefs.csv", _NHEFS_LEVELS)
    if not return_X_y:
        return data
    return data.drop(columns=["death", "years"]), follow_up(data["years"], data["death"])


def _read(name: str, levels: dict[str, list[str]]) -> pd.DataFrame:
    with (files("skrisk.datasets") / name).open("rb") as file:
        return pd.read_csv(file, dtype={key: pd.CategoricalDtype(x) for key, x in levels.items()})
