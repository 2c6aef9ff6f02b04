"""The report on one exposure: what a paper of its design prints."""

import re
from collections.abc import Iterator
from functools import partial

import pandas as pd

from skrisk import plot
from skrisk.epi import are_few, format_table
from skrisk.study._one_exposure import wording
from skrisk.study._one_exposure.results import ExposureResults
from skrisk.study._report import Outline, _exposure, _methods, _participants
from skrisk.study._report._cells import flat, intervals, written
from skrisk.study._report._checklists import CONSORT, STROBE
from skrisk.study._report._document import Block, Figure, Paragraph, Row, Table
from skrisk.study._report._words import Words, counted, joined

_MOST_ARMS = 4


def outline(design: str) -> Outline:
    is_trial = design == "trial"
    return Outline(
        command="exposure",
        title=(
            "Effect of {exposure} on {outcome}: a randomised trial"
            if is_trial
            else f"Association of {{exposure}} with {{outcome}}: a {design} study"
        ),
        findings=[
            (wording.participants, "flow characteristics"),
            (wording.main_result, "exposure risks curves_1 dose_response"),
            (wording.interactions, "by_subgroup"),
            (wording.robustness, "sensitivity"),
            (wording.cautions, ""),
        ],
        evidence={
            "Participants": ([participants], "flow baseline"),
            "Main results": (
                [
                    _exposure.table_2,
                    _exposure.absolute_table,
                    _exposure.curves,
                    _exposure.dose_response,
                ],
                "exposure_table standardized_risks standardized_means dose_response kaplan_meier "
                "cumulative_incidence proportional_hazards",
            ),
            "Subgroups": ([forest], ""),
            "Sensitivity analyses": ([sensitivity], "sensitivity"),
        },
        methods={
            "Design": wording.design,
            "Follow-up": _methods.follow_up,
            "Sampling": _methods.sampling,
            "Missing values": _methods.missing_values,
            "Estimation": wording.estimation,
            "Subgroups": wording.subgroups,
            "Sensitivity analyses": wording.sensitivity,
            "Software": _methods.software,
        },
        checklists=[CONSORT if is_trial else STROBE],
        supplement={
            "Supplement: participants": (
                [by_exposure, _participants.missing_values],
                "left_out imputation missing",
            ),
            "Supplement: follow-up": (
                [_exposure.rates, survival],
                "rates restricted_mean subdistribution_table",
            ),
            "Supplement: subgroups": ([subgroup_table], "subgroup_table"),
            "Supplement: weighting": ([weighting], ""),
        },
        brief=[_exposure.table_2, _exposure.absolute_table, subgroup_table, sensitivity],
    )


def participants(results: ExposureResults, words: Words) -> Iterator[Block]:
    yield _participants.flow(results, words) if results.arms is None else _consort(results, words)
    if (table := results.baseline_by_outcome) is not None:
        caption = "Characteristics of the cases and controls"
        yield _participants.characteristics("characteristics", caption, table, words, by="")
    else:
        yield from _table_1("characteristics", results, words)


def by_exposure(results: ExposureResults, words: Words) -> Iterator[Table]:
    if results.baseline_by_outcome is not None:
        yield from _table_1("by_exposure", results, words)


def _table_1(key: str, results: ExposureResults, words: Words) -> Iterator[Table]:
    if (table := results.description.baseline) is not None:
        kind = "Baseline characteristics" if results.arms is not None else "Characteristics"
        caption = f"{kind} of the participants, by {words.exposure}"
        yield _participants.characteristics(key, caption, table, words, by=words.roles.exposure)


def _consort(results: ExposureResults, words: Words) -> Figure:
    """The exclusions before randomisation, and then each arm's own losses."""
    assert results.arms is not None
    arms, flow = words.with_levels(results.arms), results.description.flow
    earlier = flow["rows"].iloc[1 : flow.index.get_loc("outcome missing")].loc[lambda x: x > 0]
    sizes = {"assessed": flow.loc["supplied", "rows"]} if len(earlier) else {}
    sizes |= {_participants.left_out(stage): n for stage, n in earlier.items()}
    sizes["randomised"] = (total := arms["randomised"].sum())
    stages = pd.DataFrame({"rows": sizes, "cases": 0})
    for arm, (randomised, analysed, cases) in arms.T.to_dict("list").items():
        lost = f", {randomised - analysed:,} left out for missing values" * (analysed < randomised)
        name = f"arm: {arm}: {randomised:,} allocated{lost}. Analysed:"
        stages.loc[name] = analysed, cases * words.roles.has_cases
    if len(arms) > _MOST_ARMS:
        stages = stages.iloc[: -len(arms)]
        stages.loc["analysed"] = arms["analysed"].sum(), 0
    share = "all" if arms["analysed"].sum() == total else f"{arms['analysed'].sum():,}"
    caption = f"Flow of participants. Of {total:,} randomised, {share} were analysed."
    return Figure("flow", caption, [partial(plot.flow, stages)])


def _worded(table: pd.DataFrame, words: Words) -> pd.DataFrame:
    """The table of subgroups, with words for their levels and for those of the exposure."""
    keys = [(group, words.level(group, level), *term) for group, level, *term in table.index]
    shown = words.with_levels(
        table.set_axis(pd.MultiIndex.from_tuples(keys, names=table.index.names))
    )
    shown.attrs["arms"] = [words.level(words.roles.exposure, x) for x in table.attrs["arms"]]
    return shown


def forest(results: ExposureResults, words: Words) -> Iterator[Figure]:
    if (table := results.subgroups) is not None:
        kind = "adjusted" if table.attrs["adjust"] else words.crude
        caption = (
            f"{kind.capitalize()} {words.ratio}s for {wording.contrast(table, words)} within "
            "subgroups, with 95% confidence intervals. Each p tests interaction, and is not "
            "corrected for multiple testing."
        )
        yield Figure("by_subgroup", caption, [words.drawing(plot.forest, _worded(table, words))])


def subgroup_table(results: ExposureResults, words: Words) -> Iterator[Table]:
    if (table := results.subgroups) is None:
        return
    text, rows = format_table(_worded(table, words), labels=words.labels), []
    for at, ((group, *names), *cells) in enumerate(text.itertuples()):
        if at and group != text.index[at - 1][0]:
            rows.append(Row([group, *[""] * len(cells)]))
        rows.append(Row([", ".join(names), *cells], int(table.index[at][:2] != ("All", "All"))))
    notes = ["RERI: relative excess risk due to interaction."] * bool(table["reri"].notna().any())
    headings = [re.sub(r",? (?=\(95%|cases/N|N$|interaction)", "\n", words.text(x)) for x in text]
    caption = f"{words.ratio.capitalize()}s for {wording.contrast(table, words)}, by subgroup"
    yield Table(
        "subgroups", caption, ["Subgroup", *headings], rows, notes + words.notes(table), table
    )


def sensitivity(results: ExposureResults, words: Words) -> Iterator[Table]:
    table = words.with_levels(results.sensitivity)
    if len(table.index.unique(0)) == 1 and "e_value" not in table:
        return
    cells = {
        "n": written(table["n"], ",.0f"),
        "Measure": table["measure"].map(partial(wording.measure, words=words)).str.capitalize(),
        "Estimate\n(95% CI)": intervals(table),
    }
    notes = words.notes(table)
    if results.weighted and words.roles.measure.is_ratio:
        notes.append(
            "Weighted and doubly robust ratios are marginal: they compare whole populations, where "
            "the others compare people with the same confounders."
        )
    if "e_value" in table:
        e_values = [written(table[x], ".2f") for x in ("e_value", "e_value_limit")]
        cells["E-value\n(for the CI)"] = (e_values[0] + " (" + e_values[1] + ")").where(
            table["e_value"].notna(), ""
        )
        notes.append(
            "E-value: the risk ratio that an unmeasured confounder would need with both exposure "
            "and outcome to explain away the estimate, or to make its interval include no effect."
        )
    rows, above = [], None
    for key, *own in pd.DataFrame(cells).itertuples():
        analysis, *term = key if isinstance(key, tuple) else [key]
        name = wording.analysis(analysis, table, words)
        if term and analysis != above:
            rows.append(Row([name, *own[:2], *[""] * (len(own) - 2)]))
        level = [table.attrs["levels"][term[0]], "", "", *own[2:]] if term else None
        rows.append(Row(level, 1) if level else Row([name, *own]))
        above = analysis
    caption = f"Sensitivity analyses for {wording.contrast(table, words)}"
    yield Table("sensitivity", caption, ["Analysis", *cells], rows, notes, results.sensitivity)


def survival(results: ExposureResults, words: Words) -> Iterator[Table]:
    found = results.survival
    if (table := found.subdistribution_table) is not None:
        caption = f"Subdistribution hazard ratios (Fine and Gray) by {words.exposure}"
        yield _exposure.by_model("subdistribution", caption, table, words)
    if (table := found.restricted_mean) is not None:
        text = format_table(words.with_levels(table), digits=2 * int(table["mean"].max() < 100))
        caption = (
            f"{words.crude.capitalize()} restricted mean time free of the event, up to "
            f"{words.time(table.attrs['horizon'])}"
        )
        notes = table.attrs["notes"][-1:] * ("withheld" in table)
        yield flat("restricted_mean", caption, text, words.exposure, *notes, numbers=table)


def weighting(results: ExposureResults, words: Words) -> Iterator[Block]:
    if (table := results.weighted.get("weighted")) is None:
        return
    if are_few(table["n"]).any():
        text = "Balance and overlap are not drawn, as they would describe fewer than five people."
        yield Paragraph(text, "note")
        return
    table, after = words.with_levels(table), pd.Series(table.attrs["balance"]["after"])
    level = partial(words.level, words.roles.exposure)
    table.attrs["overlap"] = {level(x): y for x, y in table.attrs["overlap"].items()}
    caption = (
        "Balance of the confounders before and after inverse probability weighting. After it, "
        f"{(after > 0.1).sum():,} of {counted(len(after), 'standardised difference')} exceeded 0.1."
    )
    yield Figure("balance", caption, [words.drawing(plot.balance, table)])
    sizes = joined([f"{n:,.0f} for {x}" for x, n in table["effective_n"].dropna().items()])
    caption = f"Overlap of the propensity scores. The effective sample size was {sizes}."
    yield Figure("overlap", caption, [words.drawing(plot.overlap, table)])
