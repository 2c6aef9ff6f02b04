"""Write the report as one self-contained HTML page."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from skrisk.study._report._document import Document, Panel, printable
from skrisk.study._report._figures import images


def page(document: Document, *, has_contents: bool) -> str:
    environment = Environment(
        loader=PackageLoader("skrisk.study._report"),
        autoescape=True,
        finalize=lambda value: printable(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("report.html")
    return template.render(document=document, has_contents=has_contents, source=_source)


def _source(draw: Panel) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(images(draw, "svg")["svg"]).decode()
