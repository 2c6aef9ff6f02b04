"""Any report's order: findings, then the evidence and the methods, and supplements last."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from skrisk.study._plan import as_toml
from skrisk.study._report._checklists import Checklist, checklists
from skrisk.study._report._document import (
    Block,
    Document,
    Figure,
    Paragraph,
    Section,
    Table,
    numbered,
)
from skrisk.study._report._methods import OWN, references
from skrisk.study._report._words import Words, joined
from skrisk.study._results import StudyResults

_DEFINED = f'Each method that is {OWN} is defined in its manual, under "Our own methods".'
#: Each takes the results of its own kind of study.
Writer: TypeAlias = Callable[[Any, Words], Iterable[Block]]
Sentences: TypeAlias = Callable[[Any, Words], Iterable[str]]
#: By a section's title: what writes it, and the analyses whose notes belong in it.
Sections: TypeAlias = Mapping[str, tuple[Sequence[Writer], str]]


@dataclass(frozen=True)
class Outline:
    """What one kind of study reports. A section with nothing to say is left out.

    Attributes
    ----------
    command : str
        The study's name in a plan.
    title : str
        With places for the ``{outcome}`` and the ``{exposure}``.
    findings : list
        For each opening paragraph, its sentences and the keys of what it points to.
    evidence, supplement : dict
        Notes that belong to no section go to the last.
    methods : dict
        By topic. A checklist refers to one by its first word.
    brief : list
        What ``to_text`` shows after the findings.
    """

    command: str
    title: str
    findings: Sequence[tuple[Sentences, str]]
    evidence: Sections
    methods: Mapping[str, Sentences]
    checklists: Sequence[Checklist]
    supplement: Sections
    brief: Sequence[Writer]
    is_random: bool = True

    def document(self, results: StudyResults, plan: Mapping[str, Any]) -> Document:
        words, n_main = Words(results), len(self.evidence)
        sections = self._sections(results, words)
        evidence, supplement = numbered(sections[:n_main]), numbered(sections[n_main:], "S")
        blocks = [block for section in [*evidence, *supplement] for block in section.blocks]
        names = {block.key: block.name for block in blocks if not isinstance(block, Paragraph)}
        texts = {topic: " ".join(write(results, words)) for topic, write in self.methods.items()}
        if OWN in " ".join(texts.values()):
            texts["Software"] = f"{_DEFINED} {texts.get('Software', '')}"
        methods = [Paragraph(text, lead=f"{topic}.") for topic, text in texts.items() if text]
        topics = {topic.split()[0]: "Methods" for topic, text in texts.items() if text}
        lists = [*checklists(self.checklists, names | topics)]
        cited = " ".join(x.text for x in [*methods, *lists] if isinstance(x, Paragraph))
        sections = [
            Section("Findings", self._findings(results, words, names)),
            *evidence,
            Section("Methods", [*methods, Paragraph(as_toml(plan), "code")]),
            Section("References", [*references(cited)]),
            *supplement,
            *numbered([Section("Appendix: checklists", lists)], "A"),
        ]
        return Document(self.title.format(outcome=words.outcome, exposure=words.exposure), sections)

    def summary(self, results: StudyResults) -> list[Block]:
        """The findings, the main tables and every note."""
        words = Words(results)
        blocks = [block for write in self.brief for block in write(results, words)]
        return [
            *self._findings(results, words, {}),
            *blocks,
            *words.remarks(words.analyses, _footnotes(blocks)),
            *[Paragraph(f"Seed: {results.settings['random_state']}.")] * self.is_random,
        ]

    def _findings(
        self, results: StudyResults, words: Words, names: Mapping[str, str]
    ) -> list[Block]:
        paragraphs: list[Block] = []
        for write, keys in self.findings:
            if text := " ".join(write(results, words)):
                shown = [names[key] for key in keys.split() if key in names]
                paragraphs.append(Paragraph(text + f" See {joined(shown)}." * bool(shown)))
        return paragraphs + [Paragraph(words.not_run(), "skipped")] * bool(results.log.skipped)

    def _sections(self, results: StudyResults, words: Words) -> list[Section]:
        plan, sections = {**self.evidence, **self.supplement}, []
        placed = " ".join(analyses for _, analyses in plan.values()).split()
        for at, (title, (writers, analyses)) in enumerate(plan.items(), 1):
            blocks = [_reworded(x, words) for write in writers for x in write(results, words)]
            unplaced = [x for x in words.analyses if x not in placed and at == len(plan)]
            remarks = words.remarks([*analyses.split(), *unplaced], _footnotes(blocks))
            sections.append(Section(title, [*blocks, *remarks]))
        return sections


def _reworded(block: Block, words: Words) -> Block:
    def draw(panel: Any, ax: Any) -> None:
        figure = ax.figure
        panel(ax=ax)
        for text in figure.findobj(lambda x: hasattr(x, "set_text")):
            text.set_text(words.text(text.get_text()))

    if not isinstance(block, Figure):
        return block
    return replace(block, panels=[partial(draw, panel) for panel in block.panels])


def _footnotes(blocks: Sequence[Block]) -> str:
    return " ".join(note for block in blocks if isinstance(block, Table) for note in block.notes)
