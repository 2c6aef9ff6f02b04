"""The words that the report shares: for columns, terms, counts and the study's steps."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from skrisk._text import format_interval, format_value, p_phrase
from skrisk.epi import DoseResponse, term_labels
from skrisk.study._report._document import Paragraph
from skrisk.study._results import StudyResults

_TIME_UNIT = re.compile(r"(?i)(?<![a-z])(years|months|weeks|days|hours)(?![a-z])")
_STEPS = {
    "flow": "Data",
    "baseline": "Description of the participants",
    "screen": "Screening of the variables",
    "left_out": "Comparison with incomplete rows",
    "odds_ratios": "Adjusted odds ratios",
    "hazard_ratios": "Adjusted hazard ratios",
    "robust": "Robust refit",
    "stratified": "Stratified analysis",
    "standardized_risks": "Standardised risks",
    "dose_response": "Dose-response curve",
    "kaplan_meier": "Kaplan-Meier curves",
    "set_aside": "Setting flagged rows aside",
    "boosting": "Confirmation by boosting",
    "undersample": "Undersampled model",
    "classification": "Sensitivity and specificity",
    "subgroups": "Ranking within subgroups",
    "subgroup_odds_ratios": "Odds ratios within subgroups",
    "subgroup_hazard_ratios": "Hazard ratios within subgroups",
    "validation": "Bootstrap validation",
    "comparison": "Cross-validation",
}


def joined(names: Sequence[str], most: int = 10) -> str:
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    comma = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def with_limits(estimate: float, lower: float, upper: float, digits: int = 2) -> str:
    """Within a sentence: "1.80 (95% CI 1.40 to 2.30)"."""
    return format_interval(estimate, lower, upper, digits=digits).replace("(", "(95% CI ")


def _near(value: float, values: pd.Index) -> str:
    """A curve's turning point, no more exactly than about a hundredth of its range."""
    digits = 1 - int(np.floor(np.log10(values.max() - values.min())))
    return f"{round(value, digits):z,.{max(digits, 0)}f}"


class Words:
    """How this study's columns and quantities are called."""

    def __init__(self, results: StudyResults) -> None:
        self._results, roles = results, results.roles
        self.roles, self.labels, self.measure = roles, roles.labels, roles.measure.name
        self.ratio, self.scale, self.case = (
            roles.measure.words,
            roles.measure.scale,
            roles.words.case,
        )
        # A row in a cluster may be one of a person's visits.
        self.row = "row" if roles.cluster and not roles.counts else "participant"
        self.exposure = self.name(roles.exposure)
        #: The analyses that have a note, or did not run.
        self.analyses = [x.partition(": ")[0] for x in [*results.log.skipped, *results.log.notes]]
        outcome = self.name(roles.outcome)
        #: "status = cancer", or only "cancer" if that is also the outcome's label.
        self.event = outcome if outcome == roles.event else f"{outcome} = {roles.event}"
        #: Whether every model left out the incomplete rows.
        self.is_complete_case = results.settings["missing"] == "drop"
        unit = _TIME_UNIT.search(self.name(roles.time))
        #: " years", or nothing if neither the time's name nor its label says.
        self.time_unit = f" {unit[1].lower()}" if unit else ""
        self.by_horizon = ""
        if roles.horizon is not None:
            self.by_horizon = f" by {'time ' * (not unit)}{roles.horizon:,.6g}{self.time_unit}"

    def name(self, column: object) -> str:
        return self.labels.get(str(column), str(column))

    def names(self, columns: Iterable[object]) -> str:
        return joined([self.name(column) for column in columns])

    def note(self, text: str) -> str:
        """Put words in place of the columns and terms that one of the library's notes quotes."""
        return re.sub(r"(?<!\w)'([^']+)'", lambda x: self._quoted.get(x[1], x[0]), text)

    @cached_property
    def _quoted(self) -> dict[str, str]:
        known = {
            name: self.name(name) for name in [*self._results.description.features, *self.labels]
        }
        if (table := self._results.main_table) is not None:
            terms = term_labels(table, self.labels)
            known |= {term: f"'{terms[term]}'" for term in table.attrs["levels"] if term in terms}
        return known

    def notes(self, table: pd.DataFrame) -> list[str]:
        return [self.note(text) for text in table.attrs.get("notes", [])]

    def step(self, step: str) -> str:
        name, _, part = step.partition(": ")
        title = _STEPS.get(name, name.replace("_", " ").capitalize())
        if part and name.endswith("_ratios"):
            title = title.replace("Adjusted", "Crude")
        return f"{title} ({self.name(part)})" if part else title

    def remarks(self, steps: Iterable[str], shown: str = "") -> list[Paragraph]:
        """Why these steps did not run, and their warnings unless they are already ``shown``."""
        log, wanted = self._results.log, set(steps)
        said = [(step, f"not run. {reason}", True) for step, reason in log.skipped.items()]
        said += [(step, text, False) for step, texts in log.notes.items() for text in texts]
        titles: dict[tuple[str, bool], list[str]] = {}
        for step, text, is_skipped in said:
            if step.partition(": ")[0] in wanted and (text := self.note(text)) not in shown:
                titles.setdefault((text, is_skipped), []).append(self.step(step))
        return [
            Paragraph(f"{joined(names, 4)}: {text}", "skipped" if is_skipped else "note")
            for (text, is_skipped), names in titles.items()
        ]

    def not_run(self) -> str:
        skipped = self._results.log.skipped
        steps = dict.fromkeys(step.partition(": ")[0] for step in skipped)
        titles = [self.step(step) + ("" if step in skipped else " (in part)") for step in steps]
        return f"Steps that these data could not support: {'; '.join(titles)}."

    def shape(self, result: DoseResponse) -> str:
        """What a curve does, claiming only the rises and falls that its tests and band support."""
        name, curve = self.name(result.exposure), result.curve.sort_index()
        if not result.overall_p < 0.05:
            test = p_phrase(result.overall_p)
            return f"There was no clear association with {name} as a spline ({test})"
        ratio, (first, last) = curve["ratio"], curve.iloc[[0, -1]].itertuples()
        risk = f"The {self.scale.removeprefix('log ')} {'were' if self.scale[-1] == 's' else 'was'}"
        if not result.bend_p < 0.05:
            way = "higher" if last.ratio > first.ratio else "lower"
            return f"{risk} {way} at higher values of {name}, with no evidence of non-linearity"
        test = f"{p_phrase(result.bend_p)} for non-linearity"
        if min(first.lower, last.lower) > 1 > ratio.min() - 1e-2:
            return (
                f"{risk} lowest with {name} near {_near(ratio.idxmin(), ratio.index)}, and higher "
                f"at both ends ({test})"
            )
        if max(first.upper, last.upper) < 1 < ratio.max() + 1e-2:
            return (
                f"{risk} highest with {name} near {_near(ratio.idxmax(), ratio.index)}, and lower "
                f"at both ends ({test})"
            )
        ends = [
            f"{with_limits(x.ratio, x.lower, x.upper)} at {format_value(x.Index)}"
            for x in (first, last)
        ]
        return (
            f"The association with {name} was non-linear ({test}): against a value of "
            f"{format_value(result.against)}, the {self.ratio} was {ends[0]} and {ends[1]}"
        )
