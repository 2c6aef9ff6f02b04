"""Where the report covers the items of the reporting guidelines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from skrisk.study._report._document import Block, Paragraph, Row, Table


class Checklist(NamedTuple):
    name: str
    citation: str
    items: Mapping[str, tuple[str, str]]


# Each item's topic, and the keys of the tables and figures, or the methods' topics, that cover it.
_STROBE = {
    "11": ("Handling of quantitative variables", "Associations Estimation shapes dose_response"),
    "12a": ("Statistical methods, and control of confounding", "Associations Estimation"),
    "12b": ("Methods for subgroups and interactions", "Subgroups"),
    "12c": ("How missing data were addressed", "Missing"),
    "12d": ("Loss to follow-up, matching, or the sampling strategy", "Follow-up Sampling"),
    "12e": ("Sensitivity analyses", "robust Sensitivity"),
    "13a, 13c": ("Numbers at each stage, and a flow diagram", "flow"),
    "14a": ("Characteristics of the participants", "characteristics"),
    "14b": ("Missing data for each variable", "characteristics missing"),
    "14c": ("Follow-up time", "rates_1 curves_1"),
    "15": ("Numbers of outcome events", "flow exposure ratios"),
    "16a": ("Unadjusted and adjusted estimates, with their precision", "exposure ratios"),
    "16c": ("Absolute risks", "risks curves_1"),
    "17": ("Other analyses", "ranking subgroup_ratios stratified robust by_subgroup sensitivity"),
}
_CONSORT = {
    "21a": ("Statistical methods to compare the groups", "Estimation"),
    "21b": ("Who was analysed, and in which group", "Design flow"),
    "21c": ("How missing data were handled", "Missing"),
    "21d": ("Methods for additional analyses", "Subgroups Sensitivity"),
    "22a, 22b": ("By group, the numbers randomised, left out and analysed", "flow"),
    "25": ("Baseline characteristics by group", "characteristics"),
    "26": ("Numbers analysed, results by group, and the effect", "exposure risks curves_1"),
    "28": ("Ancillary analyses", "by_subgroup sensitivity"),
}
_TRIPOD = {
    "7": ("Preparation and checks of the data", "Design"),
    "9a": ("The candidate predictors, and any screening", "Design characteristics"),
    "10": ("Whether the sample was large enough", "sample_size"),
    "11": ("How missing data were handled, and why rows were left out", "Missing"),
    "12a": ("Which rows served to develop, and which to evaluate", "Validation"),
    "12b": ("The form in which predictors entered", "Model Ranking"),
    "12c": ("The kind of model, how it was built, and its internal validation", "Model Validation"),
    "12e": ("The measures of performance, and comparisons of models", "Validation"),
    "12f, 24": ("Updating of the model, and its result", "updating"),
    "12g": ("How the evaluated predictions were computed", "equation"),
    "13": ("Methods for class imbalance, such as undersampling", "Imbalance balance"),
    "14": ("What was done about fairness", "by_subgroup"),
    "15": ("What the model gives, and any threshold", "Model equation"),
    "16, 20c": ("Differences between development and evaluation data", "populations"),
    "20a, 21": ("Flow of participants, and their numbers and events", "flow"),
    "20b": ("Characteristics, with missing data", "characteristics missing"),
    "22": ("The model in full", "equation"),
    "23a": (
        "Performance with confidence intervals, also in subgroups",
        "performance validation cross_validation calibration by_subgroup",
    ),
    "26": ("Limitations", "Limitations"),
}
STROBE = Checklist("STROBE", "von Elm et al. 2007", _STROBE)
CONSORT = Checklist("CONSORT", "Hopewell et al. 2025", _CONSORT)
TRIPOD = Checklist("TRIPOD+AI", "Collins et al. 2024", _TRIPOD)


def checklists(lists: Sequence[Checklist], places: Mapping[str, str]) -> Iterator[Block]:
    """``places`` names each table, figure and topic of the methods that the report has, by key."""
    cited = " and ".join(f"{x.name} ({x.citation})" for x in lists)
    yield Paragraph(
        f"The items of {cited} that this analysis can supply. The others are the authors' to "
        "write: the aims, setting, eligibility, definitions and measurement of the variables, "
        "sources of bias, how the study's size came about, interpretation, ethics and funding."
    )
    for name, _, items in lists:
        rows = []
        for number, (topic, keys) in items.items():
            found = dict.fromkeys(places[key] for key in keys.split() if key in places)
            rows.append(Row([number, topic, ", ".join(found) or "Not covered by this run"]))
        yield Table(
            name.lower().replace("+", "_"),
            f"{name} items",
            ["Item", "Topic", "Where"],
            rows,
            is_prose=True,
        )
