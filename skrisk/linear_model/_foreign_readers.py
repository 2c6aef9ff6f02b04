"""Stop other libraries from taking ``coef_`` for one slope per input column where it is not.

They ask for the attribute by name and offer no hook, so only the caller tells them apart.
"""

import sys
from typing import Any

from skrisk._terms import ModelTerms
from skrisk._text import listing
from skrisk.exceptions import InputError

_COLUMN_OPTIONS = ("categorical_features", "reference", "splines", "interactions", "strata")


def refuse_misreading(model: Any, design: ModelTerms) -> None:
    """To be called by the getter of ``coef_``."""
    reader = sys._getframe(2)
    module = reader.f_globals.get("__name__", "")
    if module.startswith("sklearn.feature_selection"):
        if reader.f_back and reader.f_back.f_globals.get("__name__", "").endswith("._rfe"):
            _refuse_named_columns(model)
        if not design.is_linear:
            # The selectors then read feature_importances_, which is by column.
            raise AttributeError(
                "coef_ is by term, and this model's terms are not its columns. Pass "
                "importance_getter='feature_importances_'."
            )
    if module.startswith("shap.") and not design.is_linear:
        raise InputError(
            "SHAP's linear explainer takes coef_ for one slope per column, but this model has "
            "factors, splines, interactions or strata. Pass a function, as in "
            "shap.KernelExplainer(model.decision_function, background), or fit on "
            "pd.get_dummies(X, drop_first=True, dtype=float)."
        )


def _refuse_named_columns(model: Any) -> None:
    options = [*_COLUMN_OPTIONS, "penalty_factor", "groups"]
    if named := [option for option in options if getattr(model, option, None) is not None]:
        raise InputError(
            f"RFE drops columns between fits, so {listing(named)} would come to mean other "
            "columns. Pass SelectFromModel(model, importance_getter='feature_importances_'), or "
            "select with the group lasso."
        )
