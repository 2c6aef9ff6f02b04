"""What a prediction study found."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator

from skrisk.epi import SampleSize
from skrisk.study._results import StudyResults
from skrisk.validation import BootstrapValidation, ExternalValidation, ModelComparison

#: The names of the models that are compared.
MODEL, TEN, BOOSTING = "model", "ten variables", "gradient boosting"


@dataclass(frozen=True, eq=False)
class Internal:
    """The model, and what the study's own rows say of it. For a fixed model that is external."""

    model: Any
    validation: BootstrapValidation | ExternalValidation | None = None
    held_out: ExternalValidation | None = None
    comparison: ModelComparison | None = None
    ten_features: list[str] | None = None
    sample_size: SampleSize | None = None


@dataclass(frozen=True, eq=False)
class External:
    """``populations`` sets the second cohort's characteristics beside the first one's."""

    external: ExternalValidation | None = None
    populations: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class PredictionResults(StudyResults):
    internal: Internal
    external: External

    @property
    def kind(self) -> str:
        return kind_of_model(self.settings["model"])

    @property
    def judged(self) -> dict[str, ExternalValidation]:
        """By what the report calls them, the figures of rows that the model had not seen."""
        first = "Validation" if self.kind == "fixed" else "Cross-validation"
        found = {first: self.internal.held_out, "External validation": self.external.external}
        return {name: result for name, result in found.items() if result is not None}

    def attributes(self) -> dict[str, Any]:
        named, held_out = super().attributes(), self.internal.held_out
        if self.kind == "fixed" and self.external.external is None:
            named["external_"] = held_out
        return named | {"subgroups_": held_out and held_out.subgroups}


def kind_of_model(model: Any) -> str:
    """One of the study's own three, "fixed" if it is never refitted, or else "estimator"."""
    if model is None or isinstance(model, str):
        return model or "additive"
    is_fixed = hasattr(model, "is_frozen") or isinstance(model, FrozenEstimator)
    return "fixed" if is_fixed else "estimator"
