"""`report.html`: one file that works offline, made of the sections that the loops leave."""

from importlib.resources import files

import jinja2
from filelock import FileLock
from plotly.offline import get_plotlyjs

from specloop.core.common.files import write_atomically
from specloop.core.common.store import REPORT, Half
from specloop.schemas.report import Section

_SECTION = "section.json"


def publish(half: Half, section: Section) -> None:
    """Replace this half's section, and write the report again with the other half's."""
    half.save_record(_SECTION, section)
    with FileLock(half.root / ".report.lock"):
        halves = (Half(half.root, "2des"), Half(half.root, "xas"))
        sections = [found for each in halves if (found := each.record(_SECTION, Section))]
        write_atomically(half.root / REPORT, page(half.root.resolve().name, sections).encode())


def page(name: str, sections: list[Section]) -> str:
    source = files("specloop.core.common").joinpath("data/report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True)
    return template.render(name=name, sections=sections, plotly=get_plotlyjs())
