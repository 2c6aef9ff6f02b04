"""The outline of the report on risk factors."""

from skrisk.study._factors._report import associations, diagnostics, findings, methods, ranking
from skrisk.study._factors._report.equation import equation
from skrisk.study._report import Outline, _exposure, _methods, _participants, _prediction
from skrisk.study._report._checklists import STROBE, TRIPOD

OUTLINE = Outline(
    study="RiskFactorStudy",
    title="Factors associated with {outcome}",
    findings=[
        (_participants.findings, "flow characteristics"),
        (_exposure.findings, "exposure dose_response risks"),
        (findings.factors, "ranking_plot ratios shapes"),
        (findings.model, "selection validation"),
        (findings.cautions, ""),
    ],
    evidence={
        "Participants": ([_participants.participants], "flow baseline screen"),
        "The exposure": ([_exposure.effects], "exposure_table dose_response standardized_risks"),
        "Associations": ([associations.every_variable], "odds_ratios hazard_ratios curves"),
        "Ranking and selection": ([ranking.ranking], "ranking selection stability boosting"),
        "Risk over time": ([_exposure.over_time], "kaplan_meier cumulative_incidence rates"),
        "Subgroups": (
            [ranking.subgroup_ranking, associations.subgroup_ratios],
            "subgroups subgroup_odds_ratios subgroup_hazard_ratios",
        ),
        "Prediction": ([_prediction.performance, equation], "validation comparison"),
    },
    methods={
        "Design": _methods.design,
        "Missing values": _methods.missing_values,
        "Associations": methods.associations,
        "Ranking and selection": methods.selection,
        "Validation": _methods.validation,
        "Limitations": methods.limitations,
        "Software": _methods.software,
    },
    checklists=[STROBE, TRIPOD],
    supplement={
        "Supplement: missing values": ([_participants.missing_values], "left_out imputation"),
        "Supplement: confounding": ([associations.confounding], "stratified"),
        "Supplement: the lasso": ([ranking.selection_paths], ""),
        "Supplement: undersampling": ([ranking.undersample], "undersample classification"),
        "Diagnostics": ([diagnostics.diagnostics], "diagnostics robust set_aside"),
    },
    brief=[
        _exposure.table_2,
        ranking.selection_table,
        associations.brief_ratios,
        ranking.undersample_sentences,
        ranking.classification_table,
        ranking.ranking_table,
        ranking.subgroup_ranking_table,
    ],
)
