"""The words that the report shares: for columns, terms, counts and the study's steps."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from skrisk._outcomes import MEASURES
from skrisk._text import format_interval, format_value, p_phrase
from skrisk.epi import DoseResponse, term_labels
from skrisk.study._report._document import Panel, Paragraph
from skrisk.study._results import StudyResults

_TIME_UNIT = re.compile(r"(?i)(year|month|week|day|hour|minute)s?(?![a-z])|\((\w+)\)$")
_ANSWERS = {"0": "no", "1": "yes"}
_STEPS = {
    "flow": "Data",
    "baseline": "Description of the participants",
    "screen": "Screening of the variables",
    "left_out": "Comparison with incomplete rows",
    **{f"{name}s": f"Adjusted {x.words}s" for name, x in MEASURES.items()},
    "robust": "Robust refit",
    "stratified": "Stratified analysis",
    "standardized_risks": "Standardised risks",
    "standardized_means": "Standardised means",
    "subgroup_table": "Subgroups",
    "sensitivity": "Sensitivity analysis",
    "subdistribution_table": "Fine and Gray's model",
    "exposure_table": "Estimates by exposure",
    "dose_response": "Dose-response curve",
    "kaplan_meier": "Kaplan-Meier curves",
    "set_aside": "Setting flagged rows aside",
    "boosting": "Confirmation by boosting",
    "undersample": "Undersampled model",
    "classification": "Sensitivity and specificity",
    "subgroups": "Ranking within subgroups",
    "subgroup_interactions": "Tests of interaction",
    **{f"subgroup_{name}s": f"{x.words.capitalize()}s by subgroup" for name, x in MEASURES.items()},
    "validation": "Bootstrap validation",
    "comparison": "Cross-validation",
}


def joined(names: Sequence[str], most: int = 10) -> str:
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    comma = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def with_interval(estimate: float, lower: float, upper: float, digits: int = 2) -> str:
    """Within a sentence: "1.80 (95% CI 1.40 to 2.30)"."""
    return format_interval(estimate, lower, upper, digits=digits).replace("(", "(95% CI ")


def in_percent(shares: Any, unit: str = "%") -> str:
    """An estimate and its confidence interval: "11.2% (95% CI 10.1 to 12.4)"."""
    estimate, lower, upper = (100 * float(x) for x in shares)
    return with_interval(estimate, lower, upper, 1).replace(" (", f"{unit} (")


def _near(value: float, values: pd.Index) -> str:
    """A curve's turning point, no more exactly than about a hundredth of its range."""
    digits = 1 - int(np.floor(np.log10(values.max() - values.min())))
    return f"{round(value, digits):z,.{max(digits, 0)}f}"


class Words:
    """How this study's columns and quantities are called."""

    def __init__(self, results: StudyResults) -> None:
        self._results, roles = results, results.roles
        self.roles, self.labels, self.measure = roles, roles.labels, roles.measure.name
        self.scale, self.case = roles.measure.scale, roles.words.case
        #: The absolute measure of a yes/no outcome.
        self.risk = "prevalence" if roles.design == "cross-sectional" else "risk"
        self.ratio = roles.measure.words.replace("risk", self.risk)
        self.crude = "unadjusted" if roles.design == "trial" else "crude"
        # A row in a cluster may be one of a person's visits.
        self.row = (
            "row" if roles.cluster and not (roles.counts or roles.survey_strata) else "participant"
        )
        self.flags = results.description.flags
        self.exposure = self.name(roles.exposure)
        #: The analyses that have a note, or did not run.
        self.analyses = [x.partition(": ")[0] for x in [*results.log.skipped, *results.log.notes]]
        outcome = self.name(roles.outcome)
        event = self.labels.get(f"{roles.outcome}={roles.event}", roles.event)
        #: "status = cancer", or only "cancer" if that is also the outcome's label.
        self.event = outcome if event in ("", outcome) else f"{outcome} = {event}"
        #: The outcome in a title, with its event unless that goes without saying.
        is_plain = event.casefold() in ("", "1", "true", "yes", outcome.casefold())
        self.outcome = outcome if is_plain else f"{outcome}: {event}"
        causes = [self.labels.get(f"{roles.outcome}={x}", x) for x in roles.competing]
        self.competing = f"{outcome} = {joined(causes)}"
        #: Whether every model left out the incomplete rows.
        self.is_complete_case = results.settings["missing"] == "drop"
        unit = _TIME_UNIT.search(self.name(roles.time or roles.person_time))
        #: " years", or nothing if neither the time's name nor its label says.
        self.time_unit = f" {f'{unit[1]}s'.lower() if unit[1] else unit[2]}" if unit else ""
        self.by_horizon = "" if roles.horizon is None else f" by {self.time(roles.horizon)}"
        #: With delayed entry, predictions are validated over all of follow-up.
        self.validated_by = "" if roles.entry else self.by_horizon

    def time(self, value: float) -> str:
        unit = re.sub(r"(?<=\w{3})s$", "", self.time_unit) if value == 1 else self.time_unit
        return f"{'time ' * (not unit)}{value:,.6g}{unit}"

    def name(self, column: object) -> str:
        return self.labels.get(str(column), str(column))

    def names(self, columns: Iterable[object]) -> str:
        return joined([self.name(column) for column in columns])

    def level(self, column: object, level: object) -> str:
        text = format_value(level)
        is_flag = column in self.flags
        return self.labels.get(f"{column}={text}", _ANSWERS.get(text, text) if is_flag else text)

    def flag_contrast(self, column: str) -> str:
        return f"{self.level(column, 1)} against {self.level(column, 0)}"

    def term_labels(self, table: pd.DataFrame) -> dict[str, str]:
        """The labels for a table's terms. A flag's one term compares its two values."""
        flags = (x for x in self.flags if x in table.attrs["variables"])
        return self.labels | {x: f"{self.name(x)}: {self.flag_contrast(x)}" for x in flags}

    def with_levels(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with words for the levels that it names. Its terms keep their names."""
        table = table.copy()
        for at, name in enumerate(table.index.names):
            levels = [x for x in table.index.unique(at) if isinstance(x, str)]
            table = table.rename({x: self.level(name, x) for x in levels}, level=at)
        if levels_of := table.attrs.get("levels"):
            columns = table.attrs["variables"]
            table.attrs["levels"] = {x: self.level(columns[x], y) for x, y in levels_of.items()}
        return table

    def drawing(self, plot: Callable[..., Any], result: object, **options: Any) -> Panel:
        return partial(plot, result, labels=self.labels, **options)

    def text(self, text: str) -> str:
        """One of the library's headings, with this study's word for a risk and its unit of time."""
        text = re.sub(r"^Risk(?= ratio|, %)", self.risk.capitalize(), text)
        text = text.replace("Standardised risk", f"Standardised {self.risk}")
        return re.sub(r"(?<= by )time ([\d.e+]+)$", lambda x: self.time(float(x[1])), text)

    def note(self, text: str) -> str:
        """Put words in place of the columns and terms that one of the library's notes quotes."""
        return re.sub(r"(?<!\w)'([^']+)'", lambda x: self._quoted.get(x[1], x[0]), text)

    @cached_property
    def _quoted(self) -> dict[str, str]:
        known = {
            name: self.name(name) for name in [*self._results.description.features, *self.labels]
        }
        if (table := self._results.main_table) is not None:
            terms = term_labels(self.with_levels(table), self.labels)
            known |= {term: f"'{terms[term]}'" for term in table.attrs["levels"] if term in terms}
        return known

    def notes(self, table: pd.DataFrame) -> list[str]:
        return [self.note(text) for text in table.attrs.get("notes", [])]

    def step(self, step: str) -> str:
        name, _, part = step.partition(": ")
        title = _STEPS.get(name, name.replace("_", " ").capitalize())
        if part and name[:-1] in MEASURES:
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
        curve, null = curve.rename(columns={self.measure: "ratio"}), self.roles.measure.null
        ratio, (first, last) = curve["ratio"], curve.iloc[[0, -1]].itertuples()
        scale = self.scale.removeprefix("log ").replace("risk", self.risk)
        risk = f"The {scale} {'were' if self.scale[-1] == 's' else 'was'}"
        if not result.bend_p < 0.05:
            way = "higher" if last.ratio > first.ratio else "lower"
            return f"{risk} {way} at higher values of {name}, with no evidence of non-linearity"
        test, slack = f"{p_phrase(result.bend_p)} for non-linearity", 1e-2 * null
        if min(first.lower, last.lower) > null >= ratio.min() - slack:
            return (
                f"{risk} lowest with {name} near {_near(ratio.idxmin(), ratio.index)}, and higher "
                f"at both ends ({test})"
            )
        if max(first.upper, last.upper) < null <= ratio.max() + slack:
            return (
                f"{risk} highest with {name} near {_near(ratio.idxmax(), ratio.index)}, and lower "
                f"at both ends ({test})"
            )
        ends = [
            f"{with_interval(x.ratio, x.lower, x.upper)} at {format_value(x.Index)}"
            for x in (first, last)
        ]
        return (
            f"The association with {name} was non-linear ({test}): against a value of "
            f"{format_value(result.against)}, the {self.ratio} was {ends[0]} and {ends[1]}"
        )
