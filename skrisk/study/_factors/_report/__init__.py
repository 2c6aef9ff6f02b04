"""The outline of the report on risk factors."""

from skrisk._outcomes import MEASURES
from skrisk.study._factors._report import associations, diagnostics, findings, methods, ranking
from skrisk.study._factors._report.equation import equation
from skrisk.study._report import Outline, _exposure, _methods, _participants, _prediction
from skrisk.study._report._checklists import STROBE, TRIPOD

OUTLINE = Outline(
    command="factors",
    title="Factors associated with {outcome}",
    findings=[
        (_participants.findings, "flow characteristics"),
        (_exposure.findings, "exposure dose_response risks"),
        (findings.factors, "ranking_plot ratios shapes"),
        (findings.model, "selection validation"),
        (associations.modifiers, "interactions subgroup_ratios"),
        (findings.cautions, ""),
    ],
    evidence={
        "Participants": ([_participants.participants], "flow baseline screen"),
        "The exposure": (
            [_exposure.table_2, _exposure.dose_response],
            "exposure_table dose_response",
        ),
        "Associations": ([associations.every_variable], " ".join(f"{x}s" for x in MEASURES)),
        "Ranking": ([ranking.ranking], "ranking"),
        "Prediction": ([_prediction.bootstrap], "validation"),
    },
    methods={
        "Design": _methods.design,
        "Follow-up": _methods.follow_up,
        "Sampling": _methods.sampling,
        "Missing values": _methods.missing_values,
        "Associations": methods.associations,
        "Subgroups": methods.subgroups,
        "Ranking and selection": methods.selection,
        "Validation": methods.validation,
        "Limitations": methods.limitations,
        "Software": _methods.software,
    },
    checklists=[STROBE, TRIPOD],
    supplement={
        "Supplement: missing values": ([_participants.missing_values], "left_out imputation"),
        "Supplement: absolute risks": (
            [_exposure.absolute_table, _exposure.absolute_plot, _exposure.curves, _exposure.rates],
            "standardized_risks kaplan_meier cumulative_incidence rates",
        ),
        "Supplement: shapes": ([associations.shapes], "curves"),
        "Supplement: subgroups": (
            [ranking.subgroup_ranking, associations.subgroup_ratios],
            " ".join(["subgroups subgroup_interactions", *(f"subgroup_{x}s" for x in MEASURES)]),
        ),
        "Supplement: confounding": ([associations.confounding], "stratified"),
        "Supplement: the lasso": (
            [ranking.selection_table, ranking.selection_paths],
            "selection stability boosting",
        ),
        "Supplement: prediction": ([_prediction.cross_validation, equation], "comparison"),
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
