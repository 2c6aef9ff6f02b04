"""What the study of risk factors found, step by step."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from skrisk.epi import DoseResponse, StratifiedAnalysis
from skrisk.inspection import Importance
from skrisk.linear_model import Logistic, RobustLogistic
from skrisk.sampling import RepresentativeUnderSampler
from skrisk.study._exposure import ExposureEffects, RiskOverTime
from skrisk.study._results import StudyResults, Validation
from skrisk.validation import BoostingConfirmation, FactorRanking, Stability

#: With fewer cases per term than this, a model of every candidate is not ranked.
CASES_PER_TERM = 5
_FINDINGS = {
    **dict.fromkeys(["lower", "upper", "p"], float),
    "per": float,
    "adjusted": "boolean",
    "selected": "boolean",
    "shape": object,
    "stability": float,
    "confirmed": "boolean",
    **dict.fromkeys(["importance", "importance_lower", "importance_upper", "rank"], float),
    "group": object,
    "undersample_importance": float,
}


@dataclass(frozen=True, eq=False)
class Checks:
    robust: RobustLogistic | None = None
    set_aside: pd.DataFrame | None = None
    logistic: Logistic | None = None
    diagnostics: pd.DataFrame | None = None
    vif: pd.DataFrame | None = None
    linearity: pd.DataFrame | None = None
    summaries: dict[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Selection:
    pipeline: Any = None
    selector: Any = None
    selected_features: list[str] | None = None
    equation: pd.DataFrame | None = None
    shapes: dict[str, str] = field(default_factory=dict)
    curves: dict[str, DoseResponse] = field(default_factory=dict)
    stand_ins: list[str] = field(default_factory=list)
    straightened: list[str] = field(default_factory=list)
    stability: Stability | None = None
    boosting: BoostingConfirmation | None = None
    ranking: FactorRanking | None = None


@dataclass(frozen=True, eq=False)
class Undersample:
    undersampled: Any = None
    sampler: RepresentativeUnderSampler | None = None
    balance: pd.DataFrame | None = None
    importance: Importance | None = None
    partial_dependence: Importance | None = None
    undersampled_ratios: pd.DataFrame | None = None
    classification: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Subgroups:
    subgroups: pd.DataFrame | None = None
    subgroup_models: dict[str, Any] = field(default_factory=dict)
    subgroup_importance: dict[str, Importance] = field(default_factory=dict)
    subgroup_ratios: pd.DataFrame | None = None
    subgroup_interactions: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class FactorResults(StudyResults):
    ratios: pd.DataFrame | None
    stratified: dict[str, StratifiedAnalysis]
    exposure: ExposureEffects
    over_time: RiskOverTime
    checks: Checks
    selection: Selection
    undersample: Undersample
    subgroups: Subgroups
    validation: Validation

    @property
    def main_table(self) -> pd.DataFrame | None:
        return self.ratios

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"findings_": self.findings}

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A row per candidate: by rank, then the selected first, then by importance."""
        selection, measure = self.selection, self.roles.measure.name
        table = pd.DataFrame(index=pd.Index(self.description.features, name="variable"))
        if self.ratios is not None:
            table = table.join(_by_variable(self.ratios, measure))
        if selection.selected_features is not None:
            table["selected"] = table.index.isin(selection.selected_features)
            table["shape"] = pd.Series(selection.shapes, dtype=object)
        if selection.stability is not None:
            table["stability"] = selection.stability.summary()["frequency"]
        if selection.boosting is not None:
            table["confirmed"] = selection.boosting.summary()["confirmed"]
        if selection.ranking is not None:
            ranking = selection.ranking.summary()
            table = table.join(ranking[["importance", "rank", "group"]])
            table = table.join(ranking[["lower", "upper"]].add_prefix("importance_"))
        if self.undersample.importance is not None:
            table["undersample_importance"] = self.undersample.importance.importances
        kinds = {"term": object, measure: float, **_FINDINGS}
        table = table.reindex(columns=list(kinds)).astype(kinds)
        order = ["rank", "selected", "importance", "stability"]
        return table.sort_values(order, ascending=[True, False, False, False])


def _is_adjusted(ratios: pd.DataFrame) -> bool:
    return "lower" in ratios


def main_estimates(ratios: pd.DataFrame) -> pd.DataFrame:
    """The adjusted columns or, in a table without any, the crude ones under the same names."""
    if _is_adjusted(ratios):
        return ratios.drop(columns=ratios.filter(like="crude_").columns)
    return ratios.rename(columns=lambda name: name.removeprefix("crude_"))


def _by_variable(ratios: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Of a factor, the level that differs most surely from the reference, and is not tiny."""
    terms = main_estimates(ratios).query("not reference").reset_index()
    terms["variable"] = terms["term"].map(ratios.attrs["variables"])
    best = terms.sort_values(["sparse", "p"], kind="stable").drop_duplicates("variable")
    best = best.set_index("variable")
    return best[["term", measure, "lower", "upper", "per"]].assign(
        p=best["variable_p"], adjusted=_is_adjusted(ratios)
    )
