"""The report, written from the study's results alone.

``_outline`` makes one document of them, which ``_html``, ``_word`` and ``_export`` write out. Those
three are imported late, so that importing skrisk loads neither matplotlib, jinja2 nor docx.
"""

from os import PathLike
from pathlib import Path

from skrisk._text import replacing, require_writable, writable_file
from skrisk.exceptions import InputError
from skrisk.study._report._outline import document
from skrisk.study._report._terminal import as_text
from skrisk.study._results import StudyResults

__all__ = ["as_html", "as_text", "export", "export_folder", "report_file", "write"]


def as_html(results: StudyResults, *, has_contents: bool = True) -> str:
    from skrisk.study._report._html import page

    return page(document(results), has_contents=has_contents)


def write(results: StudyResults, path: str | PathLike[str]) -> Path:
    target = report_file(path)
    if target.suffix.lower() == ".docx":
        from skrisk.study._report._word import word_file

        content = word_file(document(results))
    else:
        content = as_html(results).encode()
    with replacing(target) as draft:
        draft.write_bytes(content)
    return target


def export(results: StudyResults, folder: str | PathLike[str]) -> list[Path]:
    from skrisk.study._report._export import export_to

    target = export_folder(folder)
    target.mkdir(parents=True, exist_ok=True)
    return export_to(document(results), target)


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
