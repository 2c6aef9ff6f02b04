"""The report, written from the study's results alone.

An ``Outline`` makes one document of them, which ``_html``, ``_word`` and ``_export`` write out.
Those are imported late, so that importing skrisk loads neither matplotlib, jinja2 nor docx.
"""

from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, cast

import pandas as pd

from skrisk._text import replacing, require_writable, writable_file
from skrisk.epi import disclosable
from skrisk.exceptions import InputError
from skrisk.study._report._document import Block, Document, Figure, Section, Table
from skrisk.study._report._outline import Outline
from skrisk.study._report._terminal import as_text
from skrisk.study._results import StudyResults, shareable

__all__ = ["Outline", "Report", "export_folder", "report_file"]


class Report:
    """Pickled, it holds only what a reader sees: the text, the tables and the figures' files."""

    def __init__(self, outline: Outline, results: StudyResults, plan: dict[str, Any]) -> None:
        self.outline, self.results, self.plan = outline, results, plan

    @cached_property
    def _shown(self) -> Any:
        """No writer ever sees what would describe a handful of people."""
        return _disclosed(self.results)

    @cached_property
    def document(self) -> Document:
        return self.outline.document(self._shown, self.plan)

    @cached_property
    def text(self) -> str:
        return as_text(self.outline.summary(self._shown))

    def html(self, *, has_contents: bool = True) -> str:
        from skrisk.study._report._html import page

        return page(self.document, has_contents=has_contents)

    def write(self, path: str | PathLike[str]) -> Path:
        target = report_file(path)
        if target.suffix.lower() == ".docx":
            from skrisk.study._report._word import word_file

            content = word_file(self.document)
        else:
            content = self.html().encode()
        with replacing(target) as draft:
            draft.write_bytes(content)
        return target

    def export(self, folder: str | PathLike[str]) -> list[Path]:
        from skrisk.study._report._export import export_to

        target = export_folder(folder)
        target.mkdir(parents=True, exist_ok=True)
        return export_to(self.document, target)

    def __getstate__(self) -> dict[str, Any]:
        sections = [Section(x.title, [*map(_as_shown, x.blocks)]) for x in self.document.sections]
        # Drawing is slow, and the next pickle or report can use the same files.
        self.document = replace(self.document, sections=sections)
        return {"document": self.document, "text": self.text}


def _disclosed(value: Any) -> Any:
    """The results of the steps, with every table among them as it may be shared."""
    if is_dataclass(value) and type(value).__module__.startswith("skrisk.study"):
        parts = {x.name: _disclosed(getattr(value, x.name)) for x in fields(value)}
        return replace(cast(Any, value), **parts)
    if isinstance(value, dict):
        return {key: _disclosed(x) for key, x in value.items()}
    return disclosable(value) if isinstance(value, pd.DataFrame) else value


def _as_shown(block: Block) -> Block:
    from skrisk.study._report._figures import FORMATS, images

    if isinstance(block, Figure):
        return replace(block, panels=[images(panel, *FORMATS) for panel in block.panels])
    if isinstance(block, Table):
        return replace(block, numbers=shareable(block.numbers))
    return block


def report_file(path: str | PathLike[str]) -> Path:
    """The absolute path, refused early if no report could be written there."""
    target = writable_file(path)
    if target.suffix.lower() not in (".html", ".htm", ".docx"):
        raise InputError(
            f"A report's name must end in .html or .docx, and {target.name!r} does not."
        )
    return target


def export_folder(folder: str | PathLike[str]) -> Path:
    target = Path(folder).expanduser().resolve()
    if any(path.is_file() for path in (target, *target.parents)):
        raise InputError(f"{str(folder)!r} is a file, or lies within one. Name a folder.")
    require_writable(next(path for path in (target, *target.parents) if path.is_dir()))
    return target
