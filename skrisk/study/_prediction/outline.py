"""The outline of the report on a prediction model."""

from functools import partial

from skrisk.study._prediction import evidence, methods
from skrisk.study._report import Outline, _methods, _participants
from skrisk.study._report._checklists import TRIPOD

_OF_DEVELOPMENT = ("9a", "12a", "12b", "12c", "15", "22")


def outline(*, is_fixed: bool) -> Outline:
    aim = "Validation" if is_fixed else "Development and validation"
    items = {x: y for x, y in TRIPOD.items.items() if not (is_fixed and x in _OF_DEVELOPMENT)}
    return Outline(
        command="develop",
        title=f"{aim} of a model that predicts {{outcome}}",
        findings=[
            (_participants.findings, "flow characteristics"),
            (evidence.performance_findings, "performance calibration net_benefit"),
            (evidence.comparison_findings, "cross_validation"),
            (evidence.subgroup_findings, "by_subgroup"),
            (evidence.size_findings, "sample_size instability"),
        ],
        evidence={
            "Participants": ([evidence.participants], "flow baseline screen"),
            "Performance": (
                [evidence.performance, evidence.curves],
                "validation calibration external_validation",
            ),
            "Other models": ([evidence.comparison], "comparison"),
            "Subgroups": ([evidence.subgroups], ""),
            "The model": ([evidence.effects], "model"),
        },
        methods={
            "Design": _methods.design,
            "Follow-up": _methods.follow_up,
            "Sampling": partial(_methods.sampling, has_ratios=False),
            "Missing values": methods.missing_values,
            "Model": methods.model,
            "Validation": methods.validation,
            "Subgroups": methods.subgroups,
            "Size of the sample": methods.sample_size,
            "Imbalance": methods.imbalance,
            "Limitations": methods.limitations,
            "Software": _methods.software,
        },
        checklists=[TRIPOD._replace(items=items)],
        supplement={
            "Supplement: the model in full": ([evidence.whole_model, evidence.updating], ""),
            "Supplement: sample size and stability": (
                [evidence.sample_size, evidence.instability],
                "",
            ),
            "Supplement: the two cohorts": ([evidence.populations], "populations"),
            "Supplement: missing values": ([_participants.missing_values], "left_out"),
        },
        brief=[evidence.performance, evidence.comparison, evidence.subgroups],
    )
