"""Write the report as a Word file, with real headings, captions and tables that can be edited."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import docx
import numpy as np
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor

from skrisk._text import text_width
from skrisk._typing import Floats
from skrisk.study._report._document import Document, Figure, Paragraph, Row, Table, printable
from skrisk.study._report._figures import WIDTH, images

_TALLEST = Inches(8.6)
_SHORT_TABLE = 15
# In points: a cell's padding on each side, an indent, and the sizes that a table's text may take.
_PADDING, _INDENT, _TABLE_FONTS = 3, 9, (8.5, 8, 7.5, 7)
# The mean width of a letter, as a share of the font's size.
_LETTER = 0.56
# By name: the size, and the space before and after, in points.
_STYLES = {
    "Normal": (10, 0, 7),
    "Title": (18, 0, 10),
    "Heading 1": (13, 16, 6),
    "Caption": (9, 10, 5),
    "Table Text": (_TABLE_FONTS[0], 1, 1),
    "Table Note": (8, 4, 12),
    "Note": (9, 0, 6),
    "Code": (8.5, 0, 6),
    "Reference": (9, 0, 2),
}
_PARAGRAPHS = {"text": "Normal", "note": "Note", "skipped": "Note"}


def word_file(document: Document) -> bytes:
    file = _blank_file(printable(document.title))
    for section in document.sections:
        file.add_heading(section.title, 1)
        for block in section.blocks:
            if isinstance(block, Paragraph):
                style = _PARAGRAPHS.get(block.style, block.style.title())
                _add_paragraph(file, style, block.lead, block.text)
            elif isinstance(block, Table):
                _add_table(file, block)
            else:
                _add_figure(file, block)
    file.save(content := io.BytesIO())
    return content.getvalue()


def _blank_file(title: str) -> Any:
    file = docx.Document()
    properties, page = file.core_properties, file.sections[0]
    properties.title, properties.author, properties.comments = title[:255], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    properties.last_modified_by = ""
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(20)
    _define_styles(file.styles)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _element(_element(footer._p, "fldSimple", instr="PAGE"), "r")
    file.add_heading(title, 0)
    return file


def _define_styles(styles: Any) -> None:
    for name, (size, before, after) in _STYLES.items():
        style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        # A theme's font would override the one named here.
        style.element.get_or_add_rPr().get_or_add_rFonts().attrib.clear()
        style.font.name, style.font.size = "Courier New" if name == "Code" else "Arial", Pt(size)
        style.font.color.rgb = RGBColor(0, 0, 0)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after = Pt(before), Pt(after)
        spacing.line_spacing = 1.15 if name == "Normal" else 1
    styles["Caption"].font.bold = False
    styles["Caption"].paragraph_format.keep_together = True
    styles["Note"].paragraph_format.left_indent = Pt(12)
    hanging = styles["Reference"].paragraph_format
    hanging.left_indent, hanging.first_line_indent = Pt(16), Pt(-16)


def _element(parent: Any, tag: str, **attributes: object) -> Any:
    """Add what python-docx has no property for."""
    element = OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})
    parent.append(element)
    return element


def _add_paragraph(file: Any, style: str, lead: str, text: str) -> Any:
    paragraph = file.add_paragraph(style=style)
    if lead:
        paragraph.add_run(f"{printable(lead)} ").bold = True
    # Word would end a line between a minus sign and its number.
    for at, part in enumerate(re.split(r"(?<=[ (])-(?=\d)", printable(text))):
        if at:
            _element(paragraph.add_run()._r, "noBreakHyphen")
        paragraph.add_run(part)
    return paragraph


def _add_figure(file: Any, figure: Figure) -> None:
    for draw in figure.panels:
        paragraph = file.add_paragraph()
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        paragraph.paragraph_format.space_before = Pt(8)
        paragraph.paragraph_format.space_after = Pt(0)
        picture = paragraph.add_run().add_picture(io.BytesIO(images(draw, "png")["png"]))
        scale = min(1, _TALLEST / picture.height)
        picture.width, picture.height = int(scale * picture.width), int(scale * picture.height)
        picture._inline.docPr.set("descr", printable(figure.caption))
    paragraph.paragraph_format.keep_with_next = True
    _add_paragraph(file, "Caption", f"{figure.name}.", figure.caption)


def _add_table(file: Any, table: Table) -> None:
    caption = _add_paragraph(file, "Caption", f"{table.name}.", table.caption)
    caption.paragraph_format.keep_with_next = True
    size, widths = _fitted(table)
    grid = file.add_table(0, len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width)
    rows = [Row(table.headings), *table.rows]
    for at, row in enumerate(rows):
        is_heading, is_last = at == 0, at == len(rows) - 1
        is_above = is_heading or is_last or rows[at + 1].depth > row.depth
        added = grid.add_row()
        for tag in ["cantSplit", *["tblHeader"] * is_heading]:
            _element(added._tr.get_or_add_trPr(), tag)
        for column, (cell, text) in enumerate(zip(added.cells, row.cells, strict=True)):
            _frame_cell(cell, is_heading, is_last)
            paragraph = cell.paragraphs[0]
            # By its ID, since a style's name would be looked up anew for every cell.
            paragraph._p.style = "TableText"
            paragraph.paragraph_format.keep_with_next = is_above or len(rows) <= _SHORT_TABLE
            if column == 0:
                paragraph.paragraph_format.left_indent = Pt(_INDENT * row.depth)
            elif not table.is_prose:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            run = paragraph.add_run(printable(text))
            run.bold, run.font.size = is_heading or (row.is_bold and column == 0), Pt(size)
    _add_paragraph(file, "Table Note", "", " ".join(table.notes))


def _frame_cell(cell: Any, is_heading: bool, is_last: bool) -> None:
    """A journal's three rules: above and below the headings, and below the last row."""
    properties = cell._tc.get_or_add_tcPr()
    if is_heading or is_last:
        borders = _element(properties, "tcBorders")
        for side in ["top"] * is_heading + ["bottom"]:
            _element(borders, side, val="single", sz=6, color="000000")
    margins = _element(properties, "tcMar")
    for side in "left", "right":
        _element(margins, side, w=Pt(_PADDING).twips, type="dxa")
    if is_heading:
        _element(properties, "vAlign", val="bottom")


def _fitted(table: Table) -> tuple[float, Floats]:
    """The largest font at which no figure wraps, and the columns' widths, in points."""
    widths = np.transpose([_letters(table, at) for at in range(len(table.headings))])
    room, totals = 72 * WIDTH - 2 * _PADDING * widths.shape[1], widths.sum(axis=1)
    size = next((x for x in _TABLE_FONTS if totals[1] * _LETTER * x <= room), _TABLE_FONTS[-1])
    letters = np.array([np.interp(room / (_LETTER * size), totals, x) for x in widths.T])
    return size, room * letters / letters.sum() + 2 * _PADDING


def _letters(table: Table, column: int) -> tuple[float, float, float]:
    """The widths at which a column breaks no word, wraps no figure, and wraps nothing."""
    heading, cells = table.headings[column], [row.cells[column] for row in table.rows]
    indent = 0 if column else 2 * max((row.depth for row in table.rows), default=0)
    widest = _widest(cells) + indent
    # Bold letters are wider, and so are those of the font that stands in for a missing one.
    unbroken = min(max(1.15 * _widest(heading.split()), _widest(" ".join(cells).split())) + 1.5, 16)
    least = max(min(widest, 22), unbroken)
    return unbroken, least, max(least, widest, min(1.15 * text_width(heading), 18))


def _widest(texts: Sequence[str]) -> int:
    return max(map(text_width, texts), default=0)
